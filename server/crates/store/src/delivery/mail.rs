//! Alerts by e-mail.

use std::time::Duration;

use lettre::{
    AsyncSmtpTransport, AsyncTransport, Tokio1Executor,
    message::{Mailbox, header::ContentType},
    transport::smtp::{self, authentication::Credentials},
};
use percent_encoding::percent_decode_str;
use spendgate_domain::{config::Channel, input::Invalid};
use url::Url;

type Transport = AsyncSmtpTransport<Tokio1Executor>;

pub struct Letter<'a> {
    pub id: &'a str,
    pub subject: String,
    pub text: String,
}

fn mailbox(field: &str, address: &str) -> Result<Mailbox, Invalid> {
    address
        .trim()
        .parse()
        .map_err(|_| Invalid::new(field, format!("{address:.100} is not an e-mail address")))
}

pub fn check(channel: &Channel) -> Result<(), Invalid> {
    mailbox("from", channel.from.as_deref().unwrap_or_default())?;
    channel.to.iter().try_for_each(|address| mailbox("to", address).map(drop))
}

pub async fn send(
    channel: &Channel,
    url: &Url,
    password: Option<&str>,
    letter: Letter<'_>,
    within: Duration,
) -> Result<(), String> {
    let from = mailbox("from", channel.from.as_deref().unwrap_or_default())
        .map_err(|invalid| invalid.to_string())?;
    let id = format!("<{}@{}>", letter.id, from.email.domain());
    let message = lettre::Message::builder()
        .from(from)
        .message_id(Some(id))
        .subject(letter.subject)
        .header(ContentType::TEXT_PLAIN);
    let message = channel
        .to
        .iter()
        .flat_map(|address| mailbox("to", address))
        .fold(message, |message, to| message.to(to));
    let message = message.body(letter.text).map_err(|error| error.to_string())?;
    let transport = transport(url, password).map_err(|error| cause(&error))?;
    let sent = tokio::time::timeout(within, transport.send(message)).await;
    sent.map_err(|_| format!("no answer came within {} seconds", within.as_secs()))?
        .map(drop)
        .map_err(|error| cause(&error))
}

/// `smtps` is TLS from the start, and `smtp` insists on STARTTLS. Only this machine may be spoken to in the clear.
fn transport(url: &Url, password: Option<&str>) -> Result<Transport, smtp::Error> {
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    let is_local =
        host == "localhost" || host.parse::<std::net::IpAddr>().is_ok_and(|address| address.is_loopback());
    let mut builder = match url.scheme() {
        _ if url.scheme() == "smtps" || url.port() == Some(465) => Transport::relay(host)?,
        _ if is_local => Transport::builder_dangerous(host)
            .tls(smtp::client::Tls::Opportunistic(smtp::client::TlsParameters::new(host.into())?)),
        _ => Transport::starttls_relay(host)?,
    };
    if let Some(port) = url.port() {
        builder = builder.port(port);
    }
    let decoded = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
    if !url.username().is_empty() {
        let password = password.map(String::from).or_else(|| url.password().map(decoded));
        builder =
            builder.credentials(Credentials::new(decoded(url.username()), password.unwrap_or_default()));
    }
    Ok(builder.build())
}

/// The server's own words are left out, like any receiver's.
fn cause(error: &smtp::Error) -> String {
    match error.status() {
        Some(code) if matches!(u16::from(code), 530 | 534 | 535) => {
            format!("the server refused the user name or password ({code})")
        }
        Some(code) => format!("the server answered {code}"),
        None if error.is_response() => "the server does not speak SMTP".into(),
        None => spendgate_net::root_cause(error),
    }
}
