//! PodDisruptionBudgets.
//!
//! Workloads make no Pods here, so a drain would find nothing to evict, and succeed. Their replicas therefore count as
//! healthy Pods that may be on any Node.

use http::StatusCode;
use serde_json::Value;

use super::selector::Selector;
use super::status::USE_REAL;
use super::{Call, Status};
use crate::cluster::kinds::{BUDGET, DEPLOYMENT, NODE, POD, REPLICA_SET, STATEFUL_SET};
use crate::cluster::kubelet::is_ready;
use crate::cluster::store::{Key, Store};

pub fn check_eviction(store: &Store, pod: &Value) -> Result<(), Status> {
    if pod["status"]["phase"] != "Running" || !pod["metadata"]["deletionTimestamp"].is_null() {
        return Ok(());
    }
    let namespace = Key::of(POD, pod).namespace;
    let covering: Vec<_> = budgets(store, &namespace)
        .filter(|budget| budget.selector.matches(pod))
        .collect();
    match &covering[..] {
        [] => Ok(()),
        [budget]
            if !is_ready(pod) && budget.spec["unhealthyPodEvictionPolicy"] == "AlwaysAllow" =>
        {
            Ok(())
        }
        [budget] if budget.spare(store) >= i64::from(is_ready(pod)) => Ok(()),
        // Cluster API knows this refusal by its first sentence.
        [budget] => Err(Status::new(
            StatusCode::TOO_MANY_REQUESTS,
            "TooManyRequests",
            format!(
                "Cannot evict pod as it would violate the pod's disruption budget. The budget {} allows no disruption.",
                budget.key.name
            ),
        )),
        _ => Err(Status::new(
            StatusCode::INTERNAL_SERVER_ERROR,
            "InternalError",
            "this Pod has more than one PodDisruptionBudget, so it cannot be evicted",
        )),
    }
}

/// A drain cordons a Node, and then lists its Pods. That list is refused if a Pod that would hold the drain is missing.
pub fn check_drain(store: &Store, call: &Call) -> Result<(), Status> {
    let mut terms = call.parameter("fieldSelector").split(',');
    let node = terms
        .find_map(|term| term.strip_prefix("spec.nodeName="))
        .filter(|_| call.kind == *POD);
    let node = node.and_then(|name| store.get(&Key::new(NODE, "", name)));
    if node.is_none_or(|node| node["spec"]["unschedulable"] != true) {
        return Ok(());
    }
    match budgets(store, &call.namespace)
        .find(|budget| budget.replicas(store) > 0 && budget.spare(store) < 1)
    {
        Some(Budget { key, .. }) => Err(Status::forbidden(format!(
            "the PodDisruptionBudget {}/{} allows no disruption, and this simulated cluster cannot tell whether its Pods \
             would be on this Node; relax the budget, or {USE_REAL}",
            key.namespace, key.name
        ))),
        None => Ok(()),
    }
}

struct Budget {
    key: Key,
    selector: Selector,
    spec: Value,
}

/// One with no selector covers nothing.
fn budgets<'a>(store: &'a Store, namespace: &'a str) -> impl Iterator<Item = Budget> {
    let all = store.objects(BUDGET, namespace);
    all.filter(|budget| budget["spec"]["selector"].is_object())
        .map(|budget| Budget {
            key: Key::of(BUDGET, &budget),
            selector: Selector::of(&budget["spec"]["selector"]),
            spec: budget["spec"].clone(),
        })
}

impl Budget {
    /// How many Pods the workloads that it covers would have.
    fn replicas(&self, store: &Store) -> i64 {
        [DEPLOYMENT, REPLICA_SET, STATEFUL_SET]
            .into_iter()
            .flat_map(|kind| store.objects(kind, &self.key.namespace))
            .filter(|workload| self.selector.matches(&workload["spec"]["template"]))
            .filter_map(|workload| workload["spec"]["replicas"].as_i64())
            .sum()
    }

    /// How many more Pods are healthy than it demands.
    fn spare(&self, store: &Store) -> i64 {
        let replicas = self.replicas(store);
        let pods = store.objects(POD, &self.key.namespace).filter(|pod| {
            self.selector.matches(pod)
                && is_ready(pod)
                && pod["metadata"]["deletionTimestamp"].is_null()
        });
        let healthy = replicas + pods.count() as i64;
        let amount = |field: &str| {
            let percent = || {
                self.spec[field]
                    .as_str()?
                    .strip_suffix('%')?
                    .parse::<u8>()
                    .ok()
            };
            let number = self.spec[field]
                .as_u64()
                .and_then(|n| u32::try_from(n).ok());
            number
                .map(i64::from)
                .or_else(|| Some((replicas * i64::from(percent()?) + 99) / 100))
        };
        let demanded = match (amount("minAvailable"), amount("maxUnavailable")) {
            (Some(least), _) if replicas > 0 || self.spec["minAvailable"].is_number() => least,
            (_, Some(most)) if replicas > 0 => (replicas - most).max(0),
            // As in Kubernetes, the other forms need a workload's size, and allow nothing without one.
            _ => healthy,
        };
        healthy - demanded
    }
}
