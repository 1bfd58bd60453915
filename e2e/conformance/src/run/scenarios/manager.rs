//! Faults in the manager itself, and its flags. These run alone.

use std::time::Instant;

use capi_testbed::proxy::{Proxy, Writes};
use serde_json::Value;

use crate::{
    config::Pair,
    report::Verdict,
    rules::{Rule, contract::*, robust::*},
    run::{
        lab::{Lab, both},
        scenario::{BYPASSES_PROXY, Need},
        snapshot::Snapshot,
        step::{Step, describe},
    },
};

const WATCH_FILTER_LABEL: &str = "cluster.x-k8s.io/watch-filter";
const FILTER: &str = "conformance";

scenarios! {
    "restart" 2 [Need::Manager] restart => RESTART_CHANGES_NOTHING, SURVIVES_DROPPED_WATCHES;
    "flags" 3 [Need::Manager] flags => FLAG_NAMESPACE, FLAG_WATCH_FILTER;
}

async fn restart(lab: &Lab) -> Step {
    let (own, (cluster, settled)) = (lab.own()?, lab.running().await?);
    let as_before = lab.as_before(&settled.infra).await?;
    let writes = Writes::new();
    let proxy = Proxy::api_server(&own.launched.bed, &writes)?;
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

    if writes.count() == 0 {
        lab.record(
            SURVIVES_DROPPED_WATCHES,
            Verdict::Skip,
            &control.infra,
            BYPASSES_PROXY,
        );
    } else {
        lab.note("cut the manager's connections to the API server");
        proxy.cut_connections();
        let later = lab.create(&lab.machine("later", &cluster)).await?.infra;
        lab.expect(
            SURVIVES_DROPPED_WATCHES,
            &later,
            "provisioned",
            lab.timeouts.provision,
            served,
        )
        .await?;
    }
    lab.expect(
        RESTART_CHANGES_NOTHING,
        &settled.infra,
        "as it was",
        lab.timeouts.react,
        as_before,
    )
    .await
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
        match flags.try_with(&[rule], rule.id).await? {
            Ok(()) => {}
            Err(Trouble::Ended(why)) => lab.check_with_log(rule, &why),
            Err(Trouble::DidNotServe(infra)) => lab.check(
                rule,
                false,
                &infra,
                "the manager should serve this machine, and did not provision it",
            ),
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

/// Why the manager does not work with a flag.
enum Trouble {
    Ended(String),
    DidNotServe(Value),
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
    async fn try_with(&self, rules: &[&'static Rule], round: &str) -> Step<Result<(), Trouble>> {
        let (lab, own) = (self.lab, self.lab.own()?);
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
        let began = Instant::now();
        if let Err(error) = started.await {
            if began.elapsed() >= lab.timeouts.start {
                lab.ran_out(began, lab.timeouts.start);
            }
            return Ok(Err(Trouble::Ended(describe(&error))));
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
            served = lab.wait(&control.infra, lab.timeouts.provision, |seen| seen.provisioned) => served?.then_some(()).ok_or_else(|| Trouble::DidNotServe(control.infra.clone())),
            error = own.manager_end() => Err(Trouble::Ended(describe(&error))),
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
