//! Prometheus metrics. Every label comes from a fixed set: none holds a name or an error's text.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use parking_lot::Mutex;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

type Labels<const N: usize> = [(&'static str, String); N];

pub struct Metrics {
    registry: Registry,
    reconciles: Family<Labels<2>, Counter>,
    reconcile_seconds: Family<Labels<1>, Histogram>,
    queue_depth: Family<Labels<1>, Gauge>,
    calls: Family<Labels<2>, Counter>,
    call_seconds: Family<Labels<1>, Histogram>,
    orphans: Family<Labels<1>, Gauge>,
    /// Every kind that has had a gauge of orphans, which must go back to zero.
    orphan_kinds: Mutex<BTreeSet<&'static str>>,
}

impl Metrics {
    pub fn new(manager: &str) -> Self {
        let seconds = || Histogram::new(exponential_buckets(0.001, 4.0, 8));
        let mut metrics = Self {
            registry: Registry::with_prefix(manager.replace('-', "_")),
            reconciles: Family::default(),
            reconcile_seconds: Family::new_with_constructor(seconds),
            queue_depth: Family::default(),
            calls: Family::default(),
            call_seconds: Family::new_with_constructor(seconds),
            orphans: Family::default(),
            orphan_kinds: Mutex::default(),
        };
        metrics.registry.register(
            "reconciles",
            "Reconciles, by kind and result",
            metrics.reconciles.clone(),
        );
        metrics.registry.register(
            "reconcile_duration_seconds",
            "Time taken by reconciles",
            metrics.reconcile_seconds.clone(),
        );
        metrics.registry.register(
            "queue_depth",
            "Objects that are due for a reconcile, and wait for their turn",
            metrics.queue_depth.clone(),
        );
        metrics.registry.register(
            "cloud_calls",
            "Calls to the cloud, by operation and result",
            metrics.calls.clone(),
        );
        metrics.registry.register(
            "cloud_call_duration_seconds",
            "Time taken by those calls",
            metrics.call_seconds.clone(),
        );
        metrics.registry.register(
            "orphans",
            "Cloud resources with our mark and no object",
            metrics.orphans.clone(),
        );
        metrics
    }

    pub fn reconciled(&self, kind: &str, result: &str, took: Duration) {
        let labels = [("kind", kind.into()), ("result", result.into())];
        self.reconciles.get_or_create(&labels).inc();
        let seconds = self
            .reconcile_seconds
            .get_or_create(&[("kind", kind.into())]);
        seconds.observe(took.as_secs_f64());
    }

    pub fn queue_depth(&self, kind: &str) -> Gauge {
        self.queue_depth
            .get_or_create_owned(&[("kind", kind.into())])
    }

    pub fn called(&self, operation: &str, result: &str, took: Duration) {
        let labels = [("operation", operation.into()), ("result", result.into())];
        self.calls.get_or_create(&labels).inc();
        let seconds = self
            .call_seconds
            .get_or_create(&[("operation", operation.into())]);
        seconds.observe(took.as_secs_f64());
    }

    pub fn set_orphans(&self, counts: &BTreeMap<&'static str, i64>) {
        let mut kinds = self.orphan_kinds.lock();
        kinds.extend(counts.keys());
        for &kind in kinds.iter() {
            let gauge = self.orphans.get_or_create(&[("kind", kind.into())]);
            gauge.set(counts.get(kind).copied().unwrap_or(0));
        }
    }

    pub fn encode(&self) -> Result<String, std::fmt::Error> {
        let mut text = String::new();
        prometheus_client::encoding::text::encode(&mut text, &self.registry)?;
        Ok(text)
    }
}
