//! Prometheus metrics. No label holds a user, so their number does not grow with the app.

use std::{sync::atomic::AtomicU64, time::Duration};

use prometheus_client::{
    metrics::{
        counter::Counter,
        family::Family,
        gauge::Gauge,
        histogram::{Histogram, exponential_buckets},
    },
    registry::Registry,
};
use spendgate_domain::{money::Usd, period::Period, refusal::Code, settlement::Settlement};
use spendgate_store::{admin::Admin, ledger::Ledger};

pub const MEDIA_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

type Label = [(&'static str, &'static str); 1];
type Dollars = Gauge<f64, AtomicU64>;

pub struct Metrics {
    ledger: Ledger,
    calls: Family<Label, Counter>,
    refusals: Family<Label, Counter>,
    charged: Counter<f64, AtomicU64>,
    added_latency: Histogram,
    provider_latency: Histogram,
}

fn dollars(usd: Usd) -> f64 {
    usd.nanos() as f64 / 1e9
}

impl Metrics {
    pub fn new(ledger: Ledger) -> Self {
        Self {
            ledger,
            calls: Family::default(),
            refusals: Family::default(),
            charged: Counter::default(),
            added_latency: Histogram::new(exponential_buckets(0.0001, 3.0, 11)),
            provider_latency: Histogram::new(exponential_buckets(0.05, 2.0, 13)),
        }
    }

    pub fn refused(&self, code: Code) {
        self.refusals.get_or_create(&[("code", code.as_str())]).inc();
    }

    pub fn settled(&self, settlement: &Settlement, ours: Duration, providers: Duration) {
        self.calls.get_or_create(&[("outcome", settlement.outcome.as_str())]).inc();
        self.charged.inc_by(dollars(settlement.cost.usd));
        self.added_latency.observe(ours.as_secs_f64());
        self.provider_latency.observe(providers.as_secs_f64());
    }

    pub async fn render(&self, admin: &Admin) -> spendgate_store::Result<String> {
        let activity = admin.activity().await?;
        let (spend, held) = (Family::<Label, Dollars>::default(), Dollars::default());
        for period in Period::ALL {
            spend.get_or_create(&[("period", period.as_str())]).set(dollars(activity.meter[*period].usd));
        }
        held.set(dollars(activity.spend.today.held_usd));
        let gauge = |value: u64| {
            let gauge = Gauge::<i64>::default();
            gauge.set(value.cast_signed());
            gauge
        };

        let mut registry = Registry::with_prefix("spendgate");
        registry.register("calls", "Calls that this process settled", self.calls.clone());
        registry.register("refusals", "Calls that this process refused", self.refusals.clone());
        registry.register("charged_usd", "What this process charged", self.charged.clone());
        registry.register("spend_usd", "Everyone's settled spend in the running period", spend);
        registry.register("held_usd", "Held by running calls", held);
        registry.register("holds", "Running calls", gauge(activity.running_calls));
        registry.register(
            "queue_depth",
            "Requests waiting for the ledger",
            gauge(self.ledger.queue_depth() as u64),
        );
        registry.register(
            "added_latency_seconds",
            "Time spent admitting and settling a call",
            self.added_latency.clone(),
        );
        registry.register(
            "provider_latency_seconds",
            "Time from sending a call to its end",
            self.provider_latency.clone(),
        );
        let mut text = String::new();
        let _ = prometheus_client::encoding::text::encode(&mut text, &registry);
        Ok(text)
    }
}
