//! Answers that are passed on event by event.

use std::{convert::Infallible, ops::ControlFlow, time::Duration};

use axum::{body::Body, response::IntoResponse};
use bytes::Bytes;
use http::header::{CACHE_CONTROL, CONTENT_TYPE};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use spendgate_domain::settlement::Settlement;
use tokio::sync::mpsc;

use super::{Client, Ending, Exchange, Last, Stop};
use crate::proxy::{
    formats::{Progress, Step, StreamMeter},
    provider_errors::{Fault, without_secret},
    sse::{Event, EventSplitter},
};

const LARGEST_EVENT_BYTES: usize = 8_000_000;
/// Few, so that a slow client slows the provider instead of filling memory.
const QUEUED_WRITES: usize = 4;
const TAIL_WITHIN: Duration = Duration::from_secs(2);

/// How a stream stopped.
enum Close {
    /// With its format's ending, which is held back until the call is settled.
    Ended(Bytes),
    /// With the provider's own error event.
    Failed(Last),
    Stopped(Stop),
}

impl Exchange {
    pub(super) async fn relay_stream(
        &mut self,
        mut body: Incoming,
        mut meter: Box<dyn StreamMeter>,
    ) -> Ending {
        let close = match self.begin_stream() {
            Ok(()) => self.pump(&mut body, &mut *meter).await.unwrap_or_else(Close::Stopped),
            Err(stop) => Close::Stopped(stop),
        };
        let Progress { usage, usage_is_final, unreported_output } = meter.progress();
        let permit = &self.ticket.permit;
        let Ending(estimate, last) = match close {
            Close::Ended(ending) => {
                // Reading to the body's end returns the connection to the pool.
                tokio::spawn(tokio::time::timeout(TAIL_WITHIN, async move {
                    while let Some(Ok(_)) = body.frame().await {}
                }));
                return Ending(self.completed(usage), Last::Events(ending));
            }
            Close::Failed(last) => {
                Ending(Settlement::broken(permit.model.prices(), permit.hold, usage, unreported_output), last)
            }
            Close::Stopped(Stop::Failed(Fault::BrokeOff)) => Ending(
                Settlement::broken(permit.model.prices(), permit.hold, usage, unreported_output),
                Last::Fault(Fault::BrokeOff),
            ),
            Close::Stopped(stop) => {
                self.unmetered(stop, unreported_output > 0 || usage.is_some_and(|usage| usage.output > 0))
            }
        };
        let exact = usage.filter(|_| usage_is_final);
        Ending(
            exact.map_or(estimate, |usage| {
                Settlement::reported(estimate.outcome, permit.model.prices(), usage)
            }),
            last,
        )
    }

    fn begin_stream(&mut self) -> Result<(), Stop> {
        let Client::Waiting(reply) = std::mem::replace(&mut self.client, Client::Gone) else { return Ok(()) };
        let (events, mut queued) = mpsc::channel(QUEUED_WRITES);
        let body = futures_util::stream::poll_fn(move |context| {
            queued.poll_recv(context).map(|next| next.map(Ok::<Bytes, Infallible>))
        });
        let headers = [(CONTENT_TYPE, "text/event-stream; charset=utf-8"), (CACHE_CONTROL, "no-cache")];
        // Without this, nginx in front would hold the events back.
        let unbuffered = [("x-accel-buffering", "no")];
        let response =
            (std::mem::take(&mut self.passed_headers), headers, unbuffered, Body::from_stream(body));
        self.client = Client::Reading(events);
        reply.send(response.into_response()).or_else(|_| self.client_left())
    }

    async fn pump(&mut self, body: &mut Incoming, meter: &mut dyn StreamMeter) -> Result<Close, Stop> {
        let mut splitter = EventSplitter::default();
        while let Some(data) = self.next_data(body).await? {
            splitter.push(&data);
            let mut passed = Vec::with_capacity(data.len());
            let flow = std::iter::from_fn(|| splitter.next_event())
                .try_for_each(|event| self.sort(event, meter, &mut passed));
            let sent = self.send(passed).await;
            if let ControlFlow::Break(close) = flow {
                return Ok(close);
            }
            sent?;
            if splitter.pending_bytes() > LARGEST_EVENT_BYTES {
                return Err(Stop::Failed(Fault::Unreadable));
            }
        }
        // A last event that lacks its blank line can still end the stream. Anything else is a torn piece.
        let tail =
            splitter.finish().map(|Event(bytes)| Event([bytes.trim_ascii_end(), b"\n\n"].concat().into()));
        let close = tail.and_then(|event| self.sort(event, meter, &mut Vec::new()).break_value());
        close.ok_or(Stop::Failed(Fault::BrokeOff))
    }

    /// Meters one event, and adds it to `passed` if the client should have it now.
    fn sort(&self, event: Event, meter: &mut dyn StreamMeter, passed: &mut Vec<u8>) -> ControlFlow<Close> {
        let data = event.data();
        match data.as_deref().map_or(Step::Pass, |data| meter.read(data)) {
            Step::Pass => passed.extend_from_slice(&event.0),
            Step::Hide => {}
            Step::End => return ControlFlow::Break(Close::Ended(event.0.clone())),
            Step::Error => {
                let error = serde_json::from_slice(&data.unwrap_or_default()).unwrap_or_default();
                let last = match Fault::of_answer(http::StatusCode::BAD_GATEWAY, Some(&error)) {
                    Some(fault) => Last::Fault(fault),
                    None => Last::Events(
                        self.format.error_event(&without_secret(&error, self.api_key.as_deref())),
                    ),
                };
                return ControlFlow::Break(Close::Failed(last));
            }
        }
        ControlFlow::Continue(())
    }

    async fn send(&mut self, events: Vec<u8>) -> Result<(), Stop> {
        let Client::Reading(client) = &self.client else { return Ok(()) };
        if events.is_empty() || client.send(events.into()).await.is_ok() {
            Ok(())
        } else {
            self.client_left()
        }
    }
}
