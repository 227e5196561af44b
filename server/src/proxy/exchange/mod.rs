//! One admitted call, from sending it to settling it. Every path through here ends in [`Exchange::end`].

mod stream;
mod whole;

use std::{error::Error, pin::pin, sync::Arc, time::Duration};

use axum::response::Response;
use bytes::Bytes;
use http::{
    HeaderMap,
    header::{CONTENT_ENCODING, CONTENT_TYPE},
};
use hyper_util::client::legacy::ResponseFuture;
use secrecy::SecretString;
use spendgate_domain::{
    config::OnDisconnect,
    price::Usage,
    settlement::{Outcome, Settlement},
};
use spendgate_store::ledger::{Admitted, Ticket};
use tokio::{
    sync::{mpsc, oneshot},
    time::{Instant, sleep_until},
};

use super::{
    Proxy,
    formats::{Format, Outbound, StreamMeter},
    provider_errors::Fault,
    upstream::Envelope,
};

/// So that a provider which never stops cannot keep a hold and a slot for ever.
const LONGEST_CALL: Duration = Duration::from_secs(3600);
/// The rest of the provider's headers describe the operator's account.
const PASSED_HEADERS: [&str; 4] = ["x-request-id", "retry-after", "retry-after-ms", "x-should-retry"];

enum Client {
    Waiting(oneshot::Sender<Response>),
    Reading(mpsc::Sender<Bytes>),
    Gone,
}

/// Why we stopped waiting for the provider.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Stop {
    Failed(Fault),
    /// The client left, and the provider is set to cancel.
    Cancelled,
}

/// How a call is settled, and what the client gets after that.
struct Ending(Settlement, Last);

enum Last {
    Answer(Response),
    Events(Bytes),
    Fault(Fault),
    Nothing,
}

pub struct Exchange {
    format: &'static dyn Format,
    ticket: Ticket,
    api_key: Option<Arc<SecretString>>,
    client: Client,
    give_up_at: Instant,
    passed_headers: HeaderMap,
}

impl Exchange {
    /// Runs the call as its own task, and returns as soon as there is a response to begin.
    pub fn start(
        proxy: &Proxy,
        format: &'static dyn Format,
        admitted: Admitted,
        outbound: Outbound,
    ) -> impl Future<Output = Response> + use<> {
        let Admitted { ticket, api_key } = admitted;
        let url = format!("{}{}", ticket.permit.provider.base_url, outbound.path);
        let request = proxy.upstream.post(url, api_key.as_deref(), outbound.body);
        let (reply, response) = oneshot::channel();
        let (client, give_up_at) = (Client::Waiting(reply), Instant::now() + LONGEST_CALL);
        let mut exchange =
            Self { format, ticket, api_key, client, give_up_at, passed_headers: HeaderMap::new() };
        proxy.calls.spawn(async move {
            let ending = match request {
                Ok((answer, envelope)) => exchange.converse(answer, envelope, outbound.stream_meter).await,
                Err(_) => Ending(Settlement::free(Outcome::NotSent), Last::Fault(Fault::Unreachable)),
            };
            exchange.end(ending).await;
        });
        async move { response.await.unwrap_or_else(|_| Fault::BrokeOff.response(format)) }
    }

    async fn converse(
        &mut self,
        answer: ResponseFuture,
        envelope: Envelope,
        meter: Option<Box<dyn StreamMeter>>,
    ) -> Ending {
        self.ticket.forwarding();
        let answer = self.wait_for(answer).await.and_then(|answer| {
            answer.map_err(|error| {
                let cause = std::iter::successors(Some(&error as &dyn Error), |error| (*error).source()).last();
                tracing::warn!(call = %self.ticket.id, "the provider's connection failed: {}", cause.unwrap_or(&error));
                Stop::Failed(Fault::BrokeOff)
            })
        });
        let (head, body) = match answer {
            Ok(answer) => answer.into_parts(),
            Err(stop) if envelope.withdraw() => {
                let fault =
                    if stop == Stop::Failed(Fault::TimedOut) { Fault::TimedOut } else { Fault::Unreachable };
                return Ending(Settlement::free(Outcome::NotSent), Last::Fault(fault));
            }
            Err(stop) => return self.unmetered(stop, false),
        };
        for name in PASSED_HEADERS {
            self.passed_headers.extend(
                head.headers.get(name).map(|value| (http::HeaderName::from_static(name), value.clone())),
            );
        }

        let says = |name, word: &str| {
            head.headers.get(name).map(|value| value.to_str().is_ok_and(|text| text.contains(word)))
        };
        match meter {
            _ if !head.status.is_success() => self.pass_on_error(head.status, body).await,
            _ if says(CONTENT_ENCODING, "identity") == Some(false) => {
                self.unmetered(Stop::Failed(Fault::Unreadable), false)
            }
            Some(meter) if says(CONTENT_TYPE, "application/json") != Some(true) => {
                self.relay_stream(body, meter).await
            }
            _ => self.pass_on_whole(head.status, body).await,
        }
    }

    /// Settles first, so that a client which has read the end finds its slot free and its usage counted.
    async fn end(self, Ending(settlement, last): Ending) {
        let Self { format, ticket, client, passed_headers, .. } = self;
        if let Last::Fault(fault) = last {
            tracing::warn!(call = %ticket.id, provider = %ticket.permit.model.provider, ?fault, "the provider failed");
        }
        if settlement.cost.usd > ticket.permit.hold.usd {
            let (usd, held) = (settlement.cost.usd, ticket.permit.hold.usd);
            tracing::warn!(call = %ticket.id, model = %ticket.permit.model_id, %usd, %held, "a call cost more than its hold");
        }
        ticket.settle(settlement).await;
        match (client, last) {
            (Client::Waiting(reply), Last::Answer(mut response)) => {
                response.headers_mut().extend(passed_headers);
                drop(reply.send(response));
            }
            (Client::Waiting(reply), Last::Fault(fault)) => drop(reply.send(fault.response(format))),
            (Client::Reading(events), Last::Events(bytes)) => drop(events.send(bytes).await),
            (Client::Reading(events), Last::Fault(fault)) => {
                drop(events.send(format.error_event(&format.error_body(&fault.report()))).await);
            }
            _ => {}
        }
    }

    /// Waits for the provider, for no longer than its idle timeout, while watching for the client to leave.
    async fn wait_for<T>(&mut self, provider: impl Future<Output = T>) -> Result<T, Stop> {
        let deadline = self.give_up_at.min(Instant::now() + self.ticket.permit.provider.idle_timeout());
        let (mut provider, mut timeout) = (pin!(provider), pin!(sleep_until(deadline)));
        while Instant::now() < deadline {
            tokio::select! {
                biased;
                output = &mut provider => return Ok(output),
                () = self.client.leaves() => self.client_left()?,
                () = &mut timeout => break,
            }
        }
        Err(Stop::Failed(Fault::TimedOut))
    }

    /// By default the call is read to its end anyway: usage comes last, and the provider may bill for the rest.
    fn client_left(&mut self) -> Result<(), Stop> {
        self.client = Client::Gone;
        self.ticket.free_slot();
        match self.ticket.permit.provider.on_disconnect {
            OnDisconnect::Finish => Ok(()),
            OnDisconnect::Cancel => Err(Stop::Cancelled),
        }
    }

    /// For an answer that the provider finished.
    fn completed(&self, usage: Option<Usage>) -> Settlement {
        let permit = &self.ticket.permit;
        let outcome = if matches!(self.client, Client::Gone) { Outcome::ClientLeft } else { Outcome::Ok };
        match usage {
            Some(usage) => Settlement::reported(outcome, permit.model.prices(), usage),
            None => Settlement::whole_hold(Outcome::NoUsage, permit.hold, false),
        }
    }

    /// For a call that was sent, and whose cost we will never be told.
    fn unmetered(&self, stop: Stop, output_came: bool) -> Ending {
        let hold = self.ticket.permit.hold;
        let Stop::Failed(fault) = stop else {
            return Ending(Settlement::whole_hold(Outcome::ClientLeft, hold, false), Last::Nothing);
        };
        let outcome = if fault == Fault::TimedOut { Outcome::Timeout } else { Outcome::Broken };
        Ending(Settlement::whole_hold(outcome, hold, !output_came), Last::Fault(fault))
    }
}

impl Client {
    async fn leaves(&mut self) {
        match self {
            Self::Waiting(reply) => reply.closed().await,
            Self::Reading(events) => events.closed().await,
            Self::Gone => std::future::pending().await,
        }
    }
}
