//! What must be true at the cloud of a machine that says it is provisioned.

use anyhow::Context;
use capi_testbed::builders;
use serde_json::Value;
use sha2::{Digest, Sha256};

use crate::{
    config::{Key, Pair},
    report::Scrubber,
    rules::{Rule, contract::*},
    run::{
        cloud::{self, patiently, poll},
        lab::Lab,
        listing::{bare, some_of},
        scenario::Need,
        step::{Step, Stop},
    },
};

scenarios! {
    "user-data" 1 [Need::Key(Key::List), Need::Key(Key::UserData)] user_data => MACHINE_GETS_BOOTSTRAP_DATA;
    "endpoint" 2 [Need::Key(Key::List), Need::Key(Key::Targets)] endpoint => CONTROL_PLANE_JOINS_ENDPOINT, CONTROL_PLANE_LEAVES_ENDPOINT;
}

async fn user_data(lab: &Lab) -> Step {
    let cluster = lab.provision(&lab.cluster("cluster")).await?;
    let machine = lab.provision(&lab.machine("machine", &cluster)).await?;
    let id = lab.instance(&machine.infra).await?.unwrap_or_default();
    let provider_id = lab.provider_id(&machine.infra).await?;
    check_user_data(
        lab,
        MACHINE_GETS_BOOTSTRAP_DATA,
        &machine.infra,
        &id,
        &provider_id,
    )
    .await
}

pub(super) async fn check_user_data(
    lab: &Lab,
    rule: &'static Rule,
    infra: &Value,
    id: &str,
    provider_id: &str,
) -> Step {
    let hash = Sha256::digest(&lab.run.bootstrap_data);
    let hash = String::from_iter(hash.iter().map(|byte| format!("{byte:02x}")));
    let spellings = Scrubber::spellings(lab.run.bootstrap_marker.trim());
    // User data need not be text, and a provider may wrap it in its own.
    let is_ours = |printed: &Vec<u8>| {
        let printed = String::from_utf8_lossy(printed);
        printed.to_lowercase().contains(&hash)
            || spellings.iter().any(|spelling| printed.contains(spelling))
    };
    let read = async || {
        patiently(async || {
            cloud::on_instance(&lab.run.config, Key::UserData, id, provider_id).await
        })
        .await
    };
    let within = lab.timeouts.react;
    let printed = lab
        .awaiting(
            format!("the user data of {id}"),
            within,
            poll(within, read, is_ours),
        )
        .await??;
    let seen = match printed.trim_ascii().len() {
        _ if is_ours(&printed) => format!("the instance {id} has it"),
        0 => format!("the instance {id} has no user data"),
        bytes => format!(
            "the {bytes} bytes that instances.userData prints for {id} are neither the bootstrap data nor its SHA-256"
        ),
    };
    lab.check(rule, is_ours(&printed), infra, seen);
    Ok(())
}

/// Two machines, as in a rollout: a provider may rightly keep the last one behind the endpoint.
async fn endpoint(lab: &Lab) -> Step {
    let cluster = lab.provision(&lab.cluster("cluster")).await?;
    let has_endpoint = lab.wait(&cluster.core, lab.timeouts.react, |seen| {
        seen.endpoint().is_some()
    });
    if !has_endpoint.await? {
        return Err(Stop::Skip("the Cluster never got an endpoint".into()));
    }
    let now = lab.now(&cluster.core)?;
    let (host, port) = now.endpoint().context("the Cluster lost its endpoint")?;
    let port = port.to_string();
    let names = [("ENDPOINT_HOST", host), ("ENDPOINT_PORT", &port)];
    let targets =
        async || patiently(async || cloud::list(&lab.run.config, Key::Targets, &names).await).await;

    let in_control_plane = |role| {
        let Pair { core, infra } = lab.machine(role, &cluster);
        Pair {
            core: builders::control_plane(core),
            infra: builders::control_plane(infra),
        }
    };
    let (old, new) = lab
        .provision_both(&in_control_plane("old"), &in_control_plane("new"))
        .await?;
    let within = lab.timeouts.react;
    let mut ids = Vec::new();
    for machine in [&old, &new] {
        let id = bare(&lab.instance(&machine.infra).await?.unwrap_or_default()).to_owned();
        let joined = poll(within, &targets, |now| now.has(&id));
        let now = lab
            .awaiting(format!("{id} to be behind the endpoint"), within, joined)
            .await??;
        let seen = format!(
            "its instance is {id}, and behind {host}:{port} are: {}",
            some_of(now.ids())
        );
        lab.check(
            CONTROL_PLANE_JOINS_ENDPOINT,
            now.has(&id),
            &machine.infra,
            seen,
        );
        if !now.has(&id) {
            return Err(Stop::Failed(CONTROL_PLANE_JOINS_ENDPOINT));
        }
        ids.push(id);
    }

    // Core would first try to drain a Node that no one has made.
    lab.delete(&old.infra).await?;
    lab.require_gone(MACHINE_CONTROL_PLANE, &old.infra).await?;
    let left = poll(within, &targets, |now| !now.has(&ids[0]));
    let now = lab
        .awaiting(format!("{} to leave the endpoint", ids[0]), within, left)
        .await??;
    let seen = format!(
        "it had {}, and the machine that stays has {}; behind the endpoint are: {}",
        ids[0],
        ids[1],
        some_of(now.ids())
    );
    lab.check(
        CONTROL_PLANE_LEAVES_ENDPOINT,
        !now.has(&ids[0]) && now.has(&ids[1]),
        &old.infra,
        seen,
    );
    Ok(())
}
