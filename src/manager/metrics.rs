//! Prometheus metrics. Every label comes from a fixed set: none holds an object's name or an error's text.

use std::time::Duration;

use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::metrics::{counter::Counter, family::Family, gauge::Gauge};
use prometheus_client::registry::Registry;

use crate::cloud::ErrorKind;
use crate::controller::Next;

type Labels<const N: usize> = [(&'static str, String); N];

pub struct Metrics {
    registry: Registry,
    reconciles: Family<Labels<2>, Counter>,
    reconcile_seconds: Family<Labels<1>, Histogram>,
    calls: Family<Labels<2>, Counter>,
    call_seconds: Family<Labels<1>, Histogram>,
    orphans: Family<Labels<1>, Gauge>,
}

impl Default for Metrics {
    fn default() -> Self {
        let seconds = || {
            Family::<_, _>::new_with_constructor(|| {
                Histogram::new(exponential_buckets(0.001, 4.0, 8))
            })
        };
        let (reconciles, calls, orphans) = Default::default();
        let (registry, reconcile_seconds, call_seconds) =
            (Registry::with_prefix("acme_manager"), seconds(), seconds());
        let mut it = Self {
            registry,
            reconciles,
            reconcile_seconds,
            calls,
            call_seconds,
            orphans,
        };
        it.registry.register(
            "reconciles",
            "Reconciles, by kind and result",
            it.reconciles.clone(),
        );
        it.registry.register(
            "reconcile_duration_seconds",
            "Time taken by reconciles",
            it.reconcile_seconds.clone(),
        );
        it.registry.register(
            "cloud_calls",
            "Calls to the cloud, by operation and result",
            it.calls.clone(),
        );
        it.registry.register(
            "cloud_call_duration_seconds",
            "Time taken by those calls",
            it.call_seconds.clone(),
        );
        it.registry.register(
            "orphans",
            "Cloud resources with our mark and no object",
            it.orphans.clone(),
        );
        it
    }
}

impl Metrics {
    pub fn reconciled(&self, kind: &str, next: Next, took: Duration) {
        self.reconciles
            .get_or_create(&[("kind", kind.into()), ("result", format!("{next:?}"))])
            .inc();
        self.reconcile_seconds
            .get_or_create(&[("kind", kind.into())])
            .observe(took.as_secs_f64());
    }

    pub fn called(&self, operation: &'static str, error: Option<ErrorKind>, took: Duration) {
        let result = error.map_or("Ok".into(), |kind| format!("{kind:?}"));
        self.calls
            .get_or_create(&[("operation", operation.into()), ("result", result)])
            .inc();
        self.call_seconds
            .get_or_create(&[("operation", operation.into())])
            .observe(took.as_secs_f64());
    }

    pub fn orphans(&self, kind: &'static str, count: usize) {
        self.orphans
            .get_or_create(&[("kind", kind.into())])
            .set(count.try_into().unwrap_or(i64::MAX));
    }

    pub fn encode(&self) -> String {
        let mut text = String::new();
        prometheus_client::encoding::text::encode(&mut text, &self.registry)
            .map_or(String::new(), |()| text)
    }
}
