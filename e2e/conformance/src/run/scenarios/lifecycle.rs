//! The normal flow, and the delete flow.

use std::{
    collections::BTreeSet,
    time::{Duration, Instant},
};

use capi_testbed::builders;
use serde_json::{Value, json};

use crate::{
    config::Pair,
    lint::crd::Crd,
    report::Verdict::{NotApplicable, Skip},
    rules::{Rule, contract::*, robust::*},
    run::{
        history::invalid_address,
        lab::{HOLD_FINALIZER, Lab, both},
        snapshot::{Snapshot, items},
        step::{Step, Stop},
    },
};

const FOREIGN_KEY: &str = "capi-conformance/foreign";
/// A provider may rightly make a late write or two; one that churns writes in every round.
const QUIET_ROUNDS: usize = 4;

scenarios! {
    "cluster" 0 [] cluster =>
        CLUSTER_PROVISIONS, CLUSTER_FINALIZER, CLUSTER_ENDPOINT, CLUSTER_FAILURE_DOMAINS, CLUSTER_READY_CONDITION,
        CLUSTER_DELETES;
    "machine" 1 [] machine =>
        MACHINE_PROVISIONS, MACHINE_FINALIZER, MACHINE_PROVIDER_ID, PROVIDER_ID_FIRST, MACHINE_ADDRESSES,
        MACHINE_READY_CONDITION, OBSERVED_GENERATION, MACHINE_DELETES, MACHINE_DELETES_INSTANCE, SECRETS_NOT_IN_LOG,
        MANAGER_READS_V1BETA2;
    "deleting" 1 [] deleting => MACHINE_READY_DURING_DELETION;
    "at-rest" 2 [] at_rest =>
        QUIET_AT_REST, KEEPS_FOREIGN_METADATA, PROVIDER_ID_STABLE, PROVISIONED_STAYS, ENDPOINT_STABLE, CONDITIONS_VALID,
        SECRETS_NOT_IN_OBJECTS, READY_HAS_NO_MESSAGE;
    "control-plane" 2 [] control_plane => MACHINE_CONTROL_PLANE, MACHINE_PROVIDER_ID_UNIQUE;
    "placement" 2 [] placement => MACHINE_FAILURE_DOMAIN;
    "unknown-domain" 2 [] unknown_domain => UNKNOWN_FAILURE_DOMAIN;
}

async fn cluster(lab: &Lab) -> Step {
    let sample = lab.cluster("cluster");
    let Pair { core, infra } = lab.create(&sample).await?;
    lab.require(
        CLUSTER_PROVISIONS,
        &infra,
        "provisioned",
        lab.timeouts.provision,
        |seen| seen.provisioned,
    )
    .await?;
    check_finalizer(lab, CLUSTER_FINALIZER, &infra, |seen| seen.provisioned);

    // Before the wait for core, which cannot copy bad values and so would never finish.
    let now = lab.now(&infra)?;
    let domains = now.failure_domains();
    let sound = domains.len() <= 100
        && BTreeSet::from_iter(&domains).len() == domains.len()
        && domains.iter().all(|name| (1..=256).contains(&name.len()));
    match domains.as_slice() {
        [] => lab.record(
            CLUSTER_FAILURE_DOMAINS,
            NotApplicable,
            &infra,
            "the InfraCluster reports no failure domains",
        ),
        _ => lab.check(
            CLUSTER_FAILURE_DOMAINS,
            sound,
            &infra,
            format!("it reports {domains:?}"),
        ),
    }
    let given = sample.core["spec"]["controlPlaneEndpoint"].is_object();
    if now.endpoint().is_none()
        && (given
            || !Crd(&lab.run.infra_cluster.crd)
                .field("spec.controlPlaneEndpoint")
                .kept())
    {
        lab.record(
            CLUSTER_ENDPOINT,
            NotApplicable,
            &infra,
            "the endpoint comes from elsewhere",
        );
    } else {
        let valid = |seen: &Snapshot| {
            seen.endpoint().is_some_and(|(host, port)| {
                (1..=512).contains(&host.len()) && (1..=65535).contains(&port)
            })
        };
        lab.expect(
            CLUSTER_ENDPOINT,
            &infra,
            "given a valid endpoint",
            lab.timeouts.react,
            valid,
        )
        .await?;
    }
    lab.provisioned(&Pair {
        core: core.clone(),
        infra: infra.clone(),
    })
    .await?;
    lab.expect_condition(CLUSTER_READY_CONDITION, &infra, "Ready", |seen| {
        seen.is("Ready")
    })
    .await?;

    lab.delete(&core).await?;
    lab.require_gone(CLUSTER_DELETES, &infra).await
}

async fn machine(lab: &Lab) -> Step {
    let (_, Pair { core, infra }) = lab.running().await?;
    let react = lab.timeouts.react;
    check_finalizer(lab, MACHINE_FINALIZER, &infra, Snapshot::launched);
    let provider_id = lab.provider_id(&infra).await?;
    let in_order = lab
        .versions(&infra)
        .iter()
        .all(|seen| !seen.provisioned || !seen.provider_id().is_empty());
    lab.check(
        PROVIDER_ID_FIRST,
        in_order,
        &infra,
        format!(
            "providerID came {} provisioned",
            if in_order { "no later than" } else { "after" }
        ),
    );
    lab.expect_condition(MACHINE_READY_CONDITION, &infra, "Ready", |seen| {
        seen.is("Ready")
    })
    .await?;

    let now = lab.now(&infra)?;
    match (
        invalid_address(&now),
        items(&now["status"]["addresses"]).len(),
    ) {
        (Some(address), _) => lab.check(
            MACHINE_ADDRESSES,
            false,
            &infra,
            format!("it reports {address}"),
        ),
        (None, 0) => lab.record(
            MACHINE_ADDRESSES,
            NotApplicable,
            &infra,
            "the InfraMachine reports no addresses",
        ),
        (None, count) => lab.check(
            MACHINE_ADDRESSES,
            count <= 256,
            &infra,
            format!("it reports {count} addresses"),
        ),
    }
    if provider_id.len() > 512 {
        lab.check(
            MACHINE_PROVIDER_ID,
            false,
            &infra,
            format!("its providerID has {} characters", provider_id.len()),
        );
    } else {
        let copied = |seen: &Snapshot| !seen.provider_id().is_empty();
        lab.expect(
            MACHINE_PROVIDER_ID,
            &core,
            "given the providerID by core",
            react,
            copied,
        )
        .await?;
    }
    if now.condition("Ready")["observedGeneration"].is_null() {
        lab.record(
            OBSERVED_GENERATION,
            NotApplicable,
            &infra,
            "the Ready condition has no observedGeneration",
        );
    } else {
        let current = |seen: &Snapshot| {
            seen.condition("Ready")["observedGeneration"] == seen["metadata"]["generation"]
        };
        lab.expect(OBSERVED_GENERATION, &infra, "caught up", react, current)
            .await?;
    }

    let instance = lab.instance(&infra).await?;
    // So that the rule on leaks knows that the list can show something.
    lab.resources().await?;
    lab.delete(&core).await?;
    lab.require_gone(MACHINE_DELETES, &infra).await?;
    lab.expect_instance_gone(MACHINE_DELETES_INSTANCE, &infra, instance.as_deref())
        .await
}

/// A quick deletion shows nothing, so a finalizer of ours keeps the object in sight.
async fn deleting(lab: &Lab) -> Step {
    let cluster = lab.provision(&lab.cluster("cluster")).await?;
    let mut machine = lab.machine("machine", &cluster);
    machine.infra["metadata"]["finalizers"] = json!([HOLD_FINALIZER]);
    let Pair { core, infra } = lab.provision(&machine).await?;
    let is_ready = |seen: &Snapshot| seen.is("Ready");
    if lab.run.infra_machine.has_conditions()
        && !lab.wait(&infra, lab.timeouts.react, is_ready).await?
    {
        return Err(Stop::Skip("its Ready condition was never True".into()));
    }
    lab.delete(&core).await?;
    let let_go = |seen: &Snapshot| {
        seen.is_deleting()
            && items(&seen["metadata"]["finalizers"])
                .iter()
                .all(|name| name == HOLD_FINALIZER)
    };
    lab.require(
        MACHINE_DELETES,
        &infra,
        "let go by the provider",
        lab.timeouts.delete,
        let_go,
    )
    .await?;
    lab.expect_condition(
        MACHINE_READY_DURING_DELETION,
        &infra,
        "reported unready",
        |seen| !seen.is("Ready"),
    )
    .await
}

fn check_finalizer(
    lab: &Lab,
    rule: &'static Rule,
    infra: &Value,
    needs_one: fn(&Snapshot) -> bool,
) {
    let had = lab
        .versions(infra)
        .iter()
        .find(|seen| needs_one(seen))
        .is_some_and(|seen| seen.has_finalizer());
    lab.check(
        rule,
        had,
        infra,
        if had { "it had one" } else { "it had none" },
    );
}

async fn at_rest(lab: &Lab) -> Step {
    let marked = |mut pair: Pair| {
        for map in ["labels", "annotations"] {
            pair.infra["metadata"][map][FOREIGN_KEY] = "kept".into();
        }
        pair
    };
    let hold_back = async |mut pair: Pair| {
        pair.infra["metadata"]["annotations"][builders::PAUSED_ANNOTATION] = "".into();
        lab.create_owned(&pair).await
    };
    let began = Instant::now();
    let held_cluster = hold_back(lab.cluster("held")).await?;
    let cluster = lab.provision(&marked(lab.cluster("cluster"))).await?;
    let held_machine = hold_back(lab.machine("held-machine", &cluster)).await?;
    let machine = lab
        .provision(&marked(lab.machine("machine", &cluster)))
        .await?;
    let within = lab.allowance(began).min(lab.timeouts.provision);
    both(
        wake_by_annotation(lab, &held_cluster, within, CLUSTER_DELETES),
        wake_by_annotation(lab, &held_machine, within, MACHINE_DELETES),
    )
    .await?;
    stay_quiet(lab, vec![&cluster.infra, &machine.infra]).await?;
    for infra in [&cluster.infra, &machine.infra] {
        let now = lab.now(infra)?;
        let lost = Vec::from_iter(
            ["labels", "annotations"]
                .into_iter()
                .filter(|map| now["metadata"][map][FOREIGN_KEY] != "kept"),
        );
        let seen = if lost.is_empty() {
            "it kept them".into()
        } else {
            format!("{FOREIGN_KEY} is gone from its {}", lost.join(" and "))
        };
        lab.check(KEEPS_FOREIGN_METADATA, lost.is_empty(), infra, seen);
    }
    Ok(())
}

/// A provider that sleeps through a change to an annotation would be quiet for that reason alone. So it must first go on
/// with an object that only an annotation held back.
async fn wake_by_annotation(
    lab: &Lab,
    held: &Pair,
    within: Duration,
    deletes: &'static Rule,
) -> Step {
    let asleep = lab.now(&held.infra)?;
    lab.kubelet.leave_until_awake(asleep.clone());
    lab.annotate(&held.infra, builders::PAUSED_ANNOTATION, None)
        .await?;
    if asleep.provisioned
        || !lab
            .wait(&held.infra, within, |seen| seen.provisioned)
            .await?
    {
        let why =
            "nothing showed that a change to an annotation makes the provider reconcile this kind";
        lab.record(QUIET_AT_REST, Skip, &held.infra, why);
    }
    lab.delete(&held.core).await?;
    lab.require_gone(deletes, &held.infra).await
}

async fn stay_quiet(lab: &Lab, mut restless: Vec<&Value>) -> Step {
    let began = Instant::now();
    for _ in 0..QUIET_ROUNDS {
        let mut poked = Vec::new();
        for infra in restless.drain(..) {
            poked.push((infra, lab.poke(infra).await?));
        }
        lab.catch_up().await?;
        for (infra, ours) in poked {
            if lab.now(infra)?["metadata"]["resourceVersion"] == ours["metadata"]["resourceVersion"]
            {
                lab.check(
                    QUIET_AT_REST,
                    true,
                    infra,
                    "no write followed a change to an annotation",
                );
            } else {
                restless.push(infra);
            }
        }
        if restless.is_empty() {
            break;
        }
    }
    for infra in restless {
        // A manager whose calls time out in a crowd reports that, and then takes it back.
        lab.ran_out(began, lab.timeouts.react);
        let seen =
            format!("it was written to after each of {QUIET_ROUNDS} changes to an annotation");
        lab.check(QUIET_AT_REST, false, infra, seen);
    }
    Ok(())
}

async fn control_plane(lab: &Lab) -> Step {
    let cluster = lab.provision(&lab.cluster("cluster")).await?;
    let Pair { core, infra } = lab.machine("control-plane", &cluster);
    let leader = lab
        .create(&Pair {
            core: builders::control_plane(core),
            infra: builders::control_plane(infra),
        })
        .await?;
    let worker = lab.provision(&lab.machine("worker", &cluster)).await?;
    lab.require(
        MACHINE_CONTROL_PLANE,
        &leader.infra,
        "provisioned",
        lab.timeouts.provision,
        |seen| seen.provisioned,
    )
    .await?;
    let (first, second) = (
        lab.provider_id(&leader.infra).await?,
        lab.provider_id(&worker.infra).await?,
    );
    lab.check(
        MACHINE_PROVIDER_ID_UNIQUE,
        first != second,
        &worker.infra,
        format!("it has {second}, and the other machine {first}"),
    );
    // Core would first try to drain a Node that no one has made.
    lab.delete(&leader.infra).await?;
    lab.require_gone(MACHINE_CONTROL_PLANE, &leader.infra).await
}

/// A provisioned cluster, and the first and last of its failure domains.
async fn cluster_with_domains(lab: &Lab) -> Step<(Pair, BTreeSet<String>)> {
    let cluster = lab.provision(&lab.cluster("cluster")).await?;
    let now = lab.now(&cluster.infra)?;
    let domains = now.failure_domains();
    let ends = BTreeSet::from_iter(
        [domains.first(), domains.last()]
            .into_iter()
            .flatten()
            .map(|name| name.to_string()),
    );
    if ends.is_empty() {
        Err(Stop::NotApplicable(
            "the InfraCluster reports no failure domains".into(),
        ))
    } else {
        Ok((cluster, ends))
    }
}

async fn create_in(lab: &Lab, role: &str, cluster: &Pair, domain: &str) -> Step<Pair> {
    let mut machine = lab.machine(role, cluster);
    machine.core["spec"]["failureDomain"] = domain.into();
    lab.note(format!(
        "Machine {} asks for the failure domain {domain}",
        lab.named(role)
    ));
    lab.create(&machine).await
}

async fn placement(lab: &Lab) -> Step {
    let (cluster, domains) = cluster_with_domains(lab).await?;
    let mut machines = Vec::new();
    for (role, domain) in ["first", "last"].into_iter().zip(&domains) {
        machines.push((create_in(lab, role, &cluster, domain).await?, domain));
    }
    for (machine, domain) in machines {
        lab.provisioned(&machine).await?;
        let place = |seen: &Snapshot| {
            seen["status"]["failureDomain"]
                .as_str()
                .or(seen["spec"]["failureDomain"].as_str())
                .map(str::to_owned)
        };
        // An old config's third column may be anything, so a zone counts only if the cluster offers it.
        let mut listed = None;
        if let Some(id) = lab.instance(&machine.infra).await? {
            let zone = lab.instances().await?.zone(&id).to_owned();
            listed = lab
                .now(&cluster.infra)?
                .failure_domains()
                .contains(&zone.as_str())
                .then_some(zone);
        }
        let schema = Crd(&lab.run.infra_machine.crd);
        if listed.is_none() && schema.field("status.failureDomain").declared() {
            lab.wait(&machine.infra, lab.timeouts.react, |seen| {
                place(seen).is_some()
            })
            .await?;
        }
        let reported = place(&*lab.now(&machine.infra)?);
        if listed.is_none() && reported.is_none() {
            let why = "the InfraMachine reports no status.failureDomain, and instances.list shows no zone";
            lab.record(MACHINE_FAILURE_DOMAIN, Skip, &machine.infra, why);
        }
        for (source, place) in [("its instance is in", listed), ("it reports", reported)] {
            if let Some(place) = place {
                let seen = format!("it asked for {domain}, and {source} {place}");
                lab.check(
                    MACHINE_FAILURE_DOMAIN,
                    place == *domain,
                    &machine.infra,
                    seen,
                );
            }
        }
    }
    Ok(())
}

async fn unknown_domain(lab: &Lab) -> Step {
    let (cluster, _) = cluster_with_domains(lab).await?;
    let lost = create_in(lab, "lost", &cluster, "no-such-domain").await?;
    lab.control(&lab.machine("control", &cluster)).await?;
    lab.check_held_back(
        UNKNOWN_FAILURE_DOMAIN,
        &lost.infra,
        "with a failure domain that does not exist",
    )
    .await?;
    Ok(())
}
