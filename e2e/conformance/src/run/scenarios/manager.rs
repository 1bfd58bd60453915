//! Faults in the manager itself, and its flags. These run alone, so every new instance is theirs.

use std::{collections::BTreeSet, time::Duration};

use anyhow::{Context, ensure};
use capi_testbed::{
    proxy::{Proxy, When, Write, Writes},
    wait_for,
};

use super::Need;
use crate::{
    config::Pair,
    report::Verdict::Skip,
    rules::{Rule, contract::*, robust::*},
    run::{
        Step, Stop, describe,
        lab::{Lab, both},
        manager::Own,
        snapshot::{Snapshot, name},
    },
};

const WATCH_FILTER_LABEL: &str = "cluster.x-k8s.io/watch-filter";
const FILTER: &str = "conformance";

scenarios! {
    "restart" 2 [Need::Manager] restart => RESTART_CHANGES_NOTHING, SURVIVES_DROPPED_WATCHES;
    "crash" 2 [Need::Manager, Need::List] crash => REJECTED_WRITE, CRASH_ONE_INSTANCE, CRASH_THEN_DELETE;
    "flags" 3 [Need::Manager] flags => FLAG_NAMESPACE, FLAG_WATCH_FILTER;
}

fn own(lab: &Lab) -> Step<&Own> {
    Ok(lab
        .run
        .own
        .as_ref()
        .context("the harness did not start the manager")?)
}

async fn restart(lab: &Lab) -> Step {
    let (own, (cluster, settled)) = (own(lab)?, lab.running().await?);
    let provider_id = lab.provider_id(&settled.infra).await?;
    let was_ready = lab
        .wait(&settled.infra, lab.timeouts.quiet, |seen| seen.is("Ready"))
        .await?;
    let proxy = Proxy::api_server(&own.launched.bed, &Writes::new())?;
    lab.note("kill the manager, and start it");
    own.restart(|options| options.through(&proxy)).await?;

    // Its watches are up once it has served a new machine.
    let control = lab.create(&lab.machine("control", &cluster)).await?;
    let served = |seen: &Snapshot| seen.provisioned;
    lab.require(
        RESTART_CHANGES_NOTHING,
        &control.infra,
        "provisioned after the restart",
        lab.timeouts.provision,
        served,
    )
    .await?;
    lab.delete(&control.core).await?;
    lab.require_gone(MACHINE_DELETES, &control.infra).await?;

    lab.note("cut the manager's connections to the API server");
    proxy.cut_connections();
    let later = lab.create(&lab.machine("later", &cluster)).await?;
    lab.expect(
        SURVIVES_DROPPED_WATCHES,
        &later.infra,
        "provisioned",
        lab.timeouts.provision,
        served,
    )
    .await?;
    let same =
        |seen: &Snapshot| seen.provider_id() == provider_id && (seen.is("Ready") || !was_ready);
    lab.expect(
        RESTART_CHANGES_NOTHING,
        &settled.infra,
        "as it was",
        lab.timeouts.react,
        same,
    )
    .await
}

fn stores_provider_id(write: &Write) -> bool {
    let body = String::from_utf8_lossy(&write.body);
    body.contains("\"providerID\"") || body.contains("/spec/providerID")
}

async fn crash(lab: &Lab) -> Step {
    let (own, writes) = (own(lab)?, Writes::counting(stores_provider_id));
    let proxy = Proxy::api_server(&own.launched.bed, &writes)?;
    own.restart(|options| options.through(&proxy)).await?;
    let cluster = lab.provision(&lab.cluster("cluster")).await?;
    lab.note("reject every write of a providerID");
    let trap = writes.reject(When::every(|_| true), 500);
    let outcome = crash_behind(lab, &cluster, &writes, trap).await;
    // The rejected writes show which instances are ours, though no object names them.
    let bodies: String = writes
        .recorded()
        .iter()
        .map(|write| String::from_utf8_lossy(&write.body).into_owned())
        .collect();
    let named = |id: &String| {
        ["/", ":", "\""]
            .iter()
            .any(|before| bodies.contains(&format!("{before}{id}\"")))
    };
    lab.unnamed_instances
        .borrow_mut()
        .extend(lab.cloud()?.seen().into_iter().filter(named));
    outcome
}

async fn crash_behind(
    lab: &Lab,
    cluster: &Pair,
    writes: &Writes,
    trap: capi_testbed::proxy::Trap,
) -> Step {
    let cloud = lab.cloud()?;
    let (kept, _) = launch_unrecorded(lab, &lab.machine("kept", cluster), writes).await?;
    let (doomed, doomed_instances) =
        launch_unrecorded(lab, &lab.machine("doomed", cluster), writes).await?;
    lab.note("kill the manager");
    own(lab)?.kill();
    drop(trap);
    // Its Machine stays, and the InfraMachine is marked while the manager is down, unless a webhook must see that.
    let marked = lab.delete(&doomed.infra).await;
    let before = cloud.list().await?;
    lab.note("start the manager, with nothing rejected");
    own(lab)?.restart(|options| options).await?;
    if marked.is_err() {
        lab.delete(&doomed.infra).await?;
    }

    lab.require(
        CRASH_ONE_INSTANCE,
        &kept.infra,
        "provisioned after the crash",
        lab.timeouts.provision,
        |seen| seen.provisioned,
    )
    .await?;
    lab.instance(&kept.infra).await?;
    let after = cloud.list().await?;
    let extra = Vec::from_iter(after.ids().filter(|id| !before.has(id)).map(String::as_str));
    // A provider that stores the providerID first has made nothing until now.
    let allowed = if doomed_instances.is_empty() { 2 } else { 0 };
    let seen = format!(
        "instances made after the restart: {}",
        if extra.is_empty() {
            "none".into()
        } else {
            extra.join(", ")
        }
    );
    lab.check(
        CRASH_ONE_INSTANCE,
        extra.len() <= allowed,
        &kept.infra,
        seen,
    );

    lab.require_gone(CRASH_THEN_DELETE, &doomed.infra).await?;
    for id in &doomed_instances {
        lab.expect_instance_gone(CRASH_THEN_DELETE, &doomed.infra, Some(id))
            .await?;
    }
    Ok(())
}

/// Creates a machine whose providerID cannot be stored, lets the provider try twice, and gives the instances it made.
async fn launch_unrecorded(
    lab: &Lab,
    machine: &Pair,
    writes: &Writes,
) -> Step<(Pair, BTreeSet<String>)> {
    let cloud = lab.cloud()?;
    cloud.list().await?;
    let (earlier, machine) = (cloud.seen(), lab.create(machine).await?);
    let attempts = || {
        writes
            .recorded()
            .iter()
            .filter(|write| write.path.contains(name(&machine.infra)))
            .count()
    };
    let tried = async |count: usize, within: Duration| {
        let reached = wait_for("a write", within, || async {
            ensure!(attempts() >= count);
            Ok(())
        });
        lab.run
            .unless_cancelled(reached)
            .await
            .map(|reached| reached.is_ok())
    };
    if !tried(1, lab.timeouts.provision).await? {
        return Err(Stop::Skip(
            "the provider made no write of a providerID that could be rejected".into(),
        ));
    }
    lab.poke(&machine.infra).await?;
    let retried = tried(2, lab.timeouts.provision).await?;
    // A cloud's list may lag behind its creates.
    lab.run
        .unless_cancelled(cloud.until(lab.timeouts.react, |now| {
            now.ids().any(|id| !earlier.contains(id))
        }))
        .await??;
    let made: BTreeSet<_> = cloud.seen().difference(&earlier).cloned().collect();
    match retried {
        true => lab.check(
            REJECTED_WRITE,
            made.len() <= 1,
            &machine.infra,
            format!(
                "after {} rejected writes, its instances are {made:?}",
                attempts()
            ),
        ),
        false => lab.record(
            REJECTED_WRITE,
            Skip,
            &machine.infra,
            "the provider did not try the write again",
        ),
    }
    Ok((machine, made))
}

/// Both flags are tried in one restart, and one by one only if that manager does not work.
async fn flags(lab: &Lab) -> Step {
    let outside = lab.neighbour().await?;
    let (inner, outer) = (
        labelled(lab.cluster("cluster")),
        labelled(outside.cluster("cluster")),
    );
    let ((inner, unlabelled), outer) = both(
        lab.provision_both(&inner, &lab.cluster("unlabelled")),
        outside.provision(&outer),
    )
    .await?;
    let flags = Flags {
        lab,
        outside: &outside,
        inner,
        unlabelled,
        outer,
    };
    let wanted = Vec::from_iter(
        [FLAG_NAMESPACE, FLAG_WATCH_FILTER]
            .into_iter()
            .filter(|rule| lab.wants(rule)),
    );
    if wanted.len() == 2 && flags.try_with(&wanted, "both").await?.is_ok() {
        return Ok(());
    }
    for rule in wanted {
        if let Err(trouble) = flags.try_with(&[rule], rule.id).await? {
            lab.check_with_log(rule, &trouble);
        }
    }
    Ok(())
}

fn labelled(mut pair: Pair) -> Pair {
    for object in [&mut pair.core, &mut pair.infra] {
        object["metadata"]["labels"][WATCH_FILTER_LABEL] = FILTER.into();
    }
    pair
}

struct Flags<'a> {
    lab: &'a Lab,
    outside: &'a Lab,
    inner: Pair,
    /// The label is for whole clusters: in a labelled one, an event may wake any machine.
    unlabelled: Pair,
    outer: Pair,
}

impl Flags<'_> {
    /// The inner error says why the manager does not work with the flags of these rules.
    async fn try_with(&self, rules: &[&'static Rule], round: &str) -> Step<Result<(), String>> {
        let (lab, own) = (self.lab, own(self.lab)?);
        let flag = |rule: &Rule| {
            if rule == FLAG_NAMESPACE {
                ("--namespace", lab.namespace.as_str())
            } else {
                ("--watch-filter", FILTER)
            }
        };
        own.watched.set(false);
        let started = own.restart(|options| {
            rules
                .iter()
                .map(|rule| flag(rule))
                .fold(options, |options, (name, value)| options.flag(name, value))
        });
        if let Err(error) = started.await {
            return Ok(Err(describe(&error)));
        }
        let mut subjects = Vec::new();
        for &rule in rules {
            let (home, machine) = match rule == FLAG_NAMESPACE {
                true => (
                    self.outside,
                    labelled(
                        self.outside
                            .machine(&format!("outside-{round}"), &self.outer),
                    ),
                ),
                false => (
                    lab,
                    lab.machine(&format!("unlabelled-{round}"), &self.unlabelled),
                ),
            };
            subjects.push((rule, home, home.create_owned(&machine).await?));
        }
        let control = lab
            .create(&labelled(
                lab.machine(&format!("control-{round}"), &self.inner),
            ))
            .await?;
        let served = tokio::select! {
            served = lab.wait(&control.infra, lab.timeouts.provision, |seen| seen.provisioned) => served?.then_some(()).ok_or("a machine that it should serve was not provisioned".to_owned()),
            error = own.manager_end() => Err(describe(&error)),
        };
        if served.is_ok() {
            lab.hold().await?;
            for (rule, home, Pair { infra, .. }) in &subjects {
                let touched = home
                    .versions(infra)
                    .iter()
                    .any(|seen| seen.touched_since(infra));
                let (name, value) = flag(rule);
                home.check(
                    rule,
                    !touched,
                    infra,
                    format!(
                        "with {name}={value}, it was {}",
                        if touched { "written to" } else { "left alone" }
                    ),
                );
            }
        }
        // Marked now, so that the next manager does not launch them.
        for (home, machine) in subjects
            .iter()
            .map(|(_, home, machine)| (*home, machine))
            .chain([(lab, &control)])
        {
            _ = home.delete(&machine.core).await;
            _ = home.delete(&machine.infra).await;
        }
        Ok(served)
    }
}
