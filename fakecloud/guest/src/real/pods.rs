//! The Pods on one Node. No container runs: each Pod is reported as if all had gone well.

use anyhow::Result;
use futures::StreamExt;
use futures::stream::BoxStream;
use kube::api::DynamicObject;
use kube::runtime::reflector::Store;
use serde_json::{Value, json};

use super::api::{Api, Event};
use super::kubelet::HEARTBEAT;
use crate::boot::items;
use crate::cluster::kinds::POD;
use crate::cluster::kubelet::{Kubelet, has_ended, holds, is_ready};
use crate::cluster::store::now;

pub async fn run(
    api: &Api,
    kubelet: &Kubelet,
    cache: &Store<DynamicObject>,
    mut events: BoxStream<'_, Event>,
) {
    let mut sweeps = tokio::time::interval(HEARTBEAT);
    loop {
        let pods = tokio::select! {
            Some(event) = events.next() => match event {
                Event::Apply(pod) | Event::InitApply(pod) => vec![pod.into()],
                _ => continue,
            },
            // For those whose last step failed.
            _ = sweeps.tick() => cache.state(),
        };
        for pod in pods {
            if let Err(error) = step(api, kubelet, &json!(*pod)).await {
                tracing::warn!(node = kubelet.name, pod = pod.metadata.name, %error, "cannot report a Pod");
            }
        }
    }
}

/// Takes the Pod one step on. The watch then brings it back for the next.
async fn step(api: &Api, kubelet: &Kubelet, pod: &Value) -> Result<()> {
    let metadata = &pod["metadata"];
    let is_deleted = !metadata["deletionTimestamp"].is_null();
    if has_ended(pod) {
        // With no grace left, only finalizers hold it.
        if is_deleted && metadata["deletionGracePeriodSeconds"] != 0 {
            api.delete(POD, pod).await?;
        }
        return Ok(());
    }
    let is_running = pod["status"]["phase"] == "Running";
    let is_job = items(&metadata["ownerReferences"]).any(|owner| owner["kind"] == "Job");
    let passes_gates =
        items(&pod["spec"]["readinessGates"]).all(|gate| holds(pod, &gate["conditionType"]));
    if is_deleted || is_running && is_job {
        api.patch_status(POD, pod, succeeded(pod)).await?;
    } else if !is_running || is_ready(pod) != passes_gates {
        api.patch_status(POD, pod, running(api, kubelet, pod, passes_gates))
            .await?;
    }
    Ok(())
}

fn running(api: &Api, kubelet: &Kubelet, pod: &Value, ready: bool) -> Value {
    let mut status = kubelet.running_status(pod);
    if status["podIP"].is_null() {
        let kept = pod["status"].get("podIP").cloned();
        status["podIP"] = kept.unwrap_or_else(|| json!(api.next_pod_address()));
    }
    status["startTime"] = pod["status"]
        .get("startTime")
        .cloned()
        .unwrap_or(now().into());
    status["initContainerStatuses"] = items(&pod["spec"]["initContainers"])
        .map(|spec| match spec["restartPolicy"] == "Always" {
            true => container(spec, true, json!({"running": {"startedAt": now()}})),
            false => container(spec, true, completed()),
        })
        .collect();
    status["conditions"] = conditions(&[
        ("Initialized", true),
        ("ContainersReady", true),
        ("Ready", ready),
    ]);
    status
}

fn succeeded(pod: &Value) -> Value {
    let ended = |field: &str| -> Value {
        items(&pod["spec"][field])
            .map(|spec| container(spec, false, completed()))
            .collect()
    };
    json!({
        "phase": "Succeeded",
        "conditions": conditions(&[("ContainersReady", false), ("Ready", false)]),
        "containerStatuses": ended("containers"),
        "initContainerStatuses": ended("initContainers"),
    })
}

fn container(spec: &Value, ready: bool, state: Value) -> Value {
    let started = state["running"].is_object();
    json!({"name": spec["name"], "image": spec["image"], "ready": ready, "started": started, "state": state})
}

fn completed() -> Value {
    json!({"terminated": {"exitCode": 0, "reason": "Completed", "finishedAt": now()}})
}

/// A Deployment counts `minReadySeconds` from the time in these.
fn conditions(all: &[(&str, bool)]) -> Value {
    let condition = |&(kind, holds): &(&str, bool)| json!({"type": kind, "status": if holds { "True" } else { "False" }, "lastTransitionTime": now()});
    all.iter().map(condition).collect()
}
