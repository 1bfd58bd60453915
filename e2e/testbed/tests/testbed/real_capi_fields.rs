//! The stand-in beside real core, field by field, at each step of a cluster's life.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use capi_testbed::{Core, Objects, builders, wait_for};
use serde_json::{Value, json};

use crate::fixtures::{TIMEOUT, infra, start};

/// What is not compared, by the start of its line. `docs/testbed.md` says why the stand-in leaves some of it out.
const LEFT_OUT: &[&str] = &[
    "Cluster.status.controlPlane.",
    "Cluster.status.workers.",
    "Cluster.status.conditions ControlPlaneMachines",
    "Cluster.status.conditions Worker",
    "Cluster.status.conditions RemoteConnectionProbe",
    "Machine.status.conditions Paused",
    "MachinePool.status.conditions Paused",
    // Core sets these only after a reconcile with no error, and there is no workload cluster here.
    "Cluster.status.observedGeneration",
    "Machine.status.observedGeneration",
    "MachinePool.status.observedGeneration",
    // The stand-in sets it, and core v1.13 does so only for a Machine with a bootstrap config.
    "Machine.status.initialization.bootstrapDataSecretCreated",
];

/// A line for each value, and for each condition with its status.
fn flatten(path: String, value: &Value, lines: &mut BTreeSet<String>) {
    match value {
        Value::Array(all) if path.ends_with("conditions") => {
            let line =
                |it: &Value| format!("{path} {} {}", it["type"], it["status"]).replace('"', "");
            lines.extend(all.iter().map(line));
        }
        Value::Object(fields) => {
            for (name, field) in fields {
                flatten(format!("{path}.{name}"), field, lines);
            }
        }
        _ if path.ends_with("lastUpdated") || path.ends_with("failureMessage") => {
            _ = lines.insert(path)
        }
        _ => _ = lines.insert(format!("{path} = {value}")),
    }
}

async fn lines(objects: &Objects, of: &[&Value]) -> Result<BTreeSet<String>> {
    let mut lines = BTreeSet::new();
    for object in of {
        let now = objects.get(object).await?.unwrap_or_default();
        for part in [
            "/status",
            "/spec/providerID",
            "/spec/controlPlaneEndpoint",
            "/metadata/labels",
            "/metadata/finalizers",
        ] {
            let path = format!(
                "{}{}",
                object["kind"].as_str().unwrap(),
                part.replace('/', ".")
            );
            flatten(path, now.pointer(part).unwrap_or(&Value::Null), &mut lines);
        }
    }
    lines.retain(|line| !LEFT_OUT.iter().any(|start| line.starts_with(start)));
    Ok(lines)
}

#[tokio::test]
#[ignore = "needs Cluster API's programs in CAPI_PROGRAMS"]
async fn the_stand_in_sets_what_real_core_sets() -> Result<()> {
    let Core::Real { folder, .. } = Core::from_env() else {
        panic!("set CAPI_PROGRAMS");
    };
    let (real, stand_in) = tokio::join!(
        start(Core::Real {
            folder,
            kubeadm: false
        }),
        start(Core::StandIn)
    );
    let both = [real.objects()?, stand_in.objects()?];
    let infra_cluster = infra("NewCluster", "default", "c");
    let infra_machine = infra("NewMachine", "default", "m");
    let infra_pool = infra("NewMachinePool", "default", "p");
    let cluster = builders::cluster("default", "c", Some(&infra_cluster));
    let machine = builders::machine("default", "m", "c", &infra_machine, Some("data"));
    let pool = builders::machine_pool("default", "p", "c", &infra_pool, Some("data"), 1);
    let mut differences = Vec::new();
    let mut compare = async |step: &str| {
        let same = wait_for(step, TIMEOUT / 9, || async {
            let of = [&cluster, &machine, &pool];
            let (real, ours) = (lines(&both[0], &of).await?, lines(&both[1], &of).await?);
            ensure!(
                real == ours,
                "only core: {:#?}, only the stand-in: {:#?}",
                &real - &ours,
                &ours - &real
            );
            // Both could be as they were before the step.
            ensure!(
                real.iter().any(|line| line.contains(step)),
                "nothing has it"
            );
            Ok(())
        });
        differences.extend(same.await.err());
    };

    for objects in &both {
        for object in [
            &infra_cluster,
            &infra_machine,
            &infra_pool,
            &cluster,
            &machine,
            &pool,
        ] {
            objects.create(object).await?;
        }
    }
    compare("Machine.status.conditions InfrastructureReady False").await;

    for objects in &both {
        let endpoint = json!({"spec": {"controlPlaneEndpoint": {"host": "lb", "port": 1}}});
        objects.patch(&infra_cluster, endpoint).await?;
        objects
            .patch(&infra_machine, json!({"spec": {"providerID": "x://1"}}))
            .await?;
        let done = json!({
            "initialization": {"provisioned": true}, "failureDomains": [{"name": "a"}], "failureDomain": "a",
            "addresses": [{"type": "InternalIP", "address": "192.0.2.1"}],
        });
        objects.patch_status(&infra_cluster, done.clone()).await?;
        objects.patch_status(&infra_machine, done).await?;
    }
    compare("Machine.status.phase = \"Provisioned\"").await;

    for objects in &both {
        let ready = json!({"type": "Ready", "status": "False", "reason": "Gone", "lastTransitionTime": "2030-01-01T00:00:00Z"});
        let failed = json!({"conditions": [ready], "failureReason": "UpdateError", "failureMessage": "it is gone"});
        objects.patch_status(&infra_cluster, failed.clone()).await?;
        objects.patch_status(&infra_machine, failed).await?;
    }
    compare("Machine.status.deprecated.v1beta1.failureReason").await;

    for objects in &both {
        objects.delete(&machine).await?;
    }
    compare("Machine.status.conditions Deleting True").await;

    for objects in &both {
        objects
            .patch(&cluster, json!({"spec": {"paused": true}}))
            .await?;
    }
    compare("Cluster.status.conditions Paused True").await;
    assert!(differences.is_empty(), "{differences:#?}");
    Ok(())
}
