//! Pooled HTTP and HTTPS connections to providers. Redirects are not followed.

use std::{
    io,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll},
    time::Duration,
};

use bytes::Bytes;
use http::{
    HeaderValue, Request,
    header::{ACCEPT_ENCODING, AUTHORIZATION, CONTENT_TYPE, USER_AGENT},
};
use hyper::body::{Body, Frame, SizeHint};
use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder};
use hyper_util::{
    client::legacy::{Client, ResponseFuture, connect::HttpConnector},
    rt::{TokioExecutor, TokioTimer},
};
use parking_lot::Mutex;
use rustls::{ClientConfig, RootCertStore};
use secrecy::{ExposeSecret, SecretString};

const CONNECT_WITHIN: Duration = Duration::from_secs(10);
/// Shorter than providers' own idle timeouts, so that we seldom write to a connection that is closing.
const KEEP_IDLE: Duration = Duration::from_secs(50);

pub struct Upstream(Client<HttpsConnector<HttpConnector>, Delivery>);

/// A request body that tells whether it was ever handed to a connection. Until then the call is free.
#[derive(Clone)]
pub struct Envelope(Arc<Mutex<Option<Bytes>>>);

struct Delivery {
    envelope: Envelope,
    bytes_left: u64,
}

impl Upstream {
    pub fn new() -> anyhow::Result<Self> {
        // The bundled roots work in an empty container, and the system's admit a private authority.
        let mut roots = RootCertStore { roots: webpki_roots::TLS_SERVER_ROOTS.to_vec() };
        roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
        let tls = ClientConfig::builder_with_provider(rustls::crypto::aws_lc_rs::default_provider().into())
            .with_safe_default_protocol_versions()?
            .with_root_certificates(roots)
            .with_no_client_auth();

        let mut tcp = HttpConnector::new();
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        tcp.set_connect_timeout(Some(CONNECT_WITHIN));
        tcp.set_keepalive(Some(Duration::from_secs(30)));
        let connector = HttpsConnectorBuilder::new()
            .with_tls_config(tls)
            .https_or_http()
            .enable_http1()
            .wrap_connector(tcp);
        let mut client = Client::builder(TokioExecutor::new());
        Ok(Self(client.pool_timer(TokioTimer::new()).pool_idle_timeout(KEEP_IDLE).build(connector)))
    }

    /// Nothing is sent until the future is polled. None of the client's own headers are passed on.
    pub fn post(
        &self,
        url: String,
        api_key: Option<&SecretString>,
        body: Vec<u8>,
    ) -> http::Result<(ResponseFuture, Envelope)> {
        let mut request = Request::post(url)
            .header(CONTENT_TYPE, HeaderValue::from_static("application/json"))
            .header(ACCEPT_ENCODING, HeaderValue::from_static("identity"))
            .header(USER_AGENT, HeaderValue::from_static(concat!("spendgate/", env!("CARGO_PKG_VERSION"))));
        if let Some(key) = api_key {
            request = request.header(AUTHORIZATION, format!("Bearer {}", key.expose_secret()));
        }
        let bytes_left = body.len() as u64;
        let envelope = Envelope(Arc::new(Mutex::new(Some(body.into()))));
        Ok((self.0.request(request.body(Delivery { envelope: envelope.clone(), bytes_left })?), envelope))
    }
}

impl Envelope {
    /// `true` if the body had not been sent, and now never will be.
    pub fn withdraw(&self) -> bool {
        self.0.lock().take().is_some()
    }
}

impl Body for Delivery {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(mut self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<Option<io::Result<Frame<Bytes>>>> {
        if std::mem::take(&mut self.bytes_left) == 0 {
            return Poll::Ready(None);
        }
        let body = self.envelope.0.lock().take();
        Poll::Ready(Some(body.map(Frame::data).ok_or_else(|| io::Error::other("the call was withdrawn"))))
    }

    fn is_end_stream(&self) -> bool {
        self.bytes_left == 0
    }

    fn size_hint(&self) -> SizeHint {
        SizeHint::with_exact(self.bytes_left)
    }
}
