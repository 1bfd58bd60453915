//! Static addresses, which a machine claims from a pool of an IPAM provider.

use std::{collections::BTreeMap, time::Duration};

use capi_testbed::builders::IPAM_GROUP;
use serde_json::Value;

use super::moving;
use crate::{
    config::Pair,
    report::Verdict,
    rules::{
        addresses::*,
        contract::{MACHINE_DELETES, MOVE_REBUILDS_STATUS},
    },
    run::{
        cloud::poll,
        lab::Lab,
        listing::some_of,
        scenario::Need,
        snapshot::{Snapshot, items, name, text},
        step::{Step, Stop},
    },
};

scenarios! {
    "address" 2 [Need::Addresses] claim_and_release => ADDRESS_CLAIMED_FIRST, ADDRESS_RELEASED;
    "address-move" 1 [Need::Addresses] move_in_place => ADDRESS_SURVIVES_MOVE;
}

/// By the name of each claim: its address, or nothing while it has none.
type Claims = BTreeMap<String, String>;

pub fn names_pool(sample: &Value) -> bool {
    !pools(&mut sample.clone()).is_empty()
}

/// The contract does not say where a spec names its pools, only what a reference to one looks like.
fn pools(value: &mut Value) -> Vec<&mut Value> {
    if text(&value["apiGroup"]).contains("ipam") && value["name"].is_string() {
        return vec![value];
    }
    match value {
        Value::Object(fields) => fields.values_mut().flat_map(pools).collect(),
        Value::Array(items) => items.iter_mut().flat_map(pools).collect(),
        _ => Vec::new(),
    }
}

async fn read(lab: &Lab) -> anyhow::Result<Claims> {
    let (run, version) = (&lab.run, format!("{IPAM_GROUP}/v1beta2"));
    let list = |kind| run.call(run.objects.list(&version, kind, &lab.namespace));
    let (claims, addresses) = (list("IPAddressClaim").await?, list("IPAddress").await?);
    let entry = |claim: &Value| {
        let mut all = addresses.iter();
        let bound = all.find(|it| claim["status"]["addressRef"]["name"] == name(it));
        let address = bound.map_or("", |it| text(&it["spec"]["address"]));
        (name(claim).to_owned(), address.to_owned())
    };
    Ok(claims.iter().map(entry).collect())
}

/// Reads the namespace's claims until `holds`, or until the time is up.
async fn claims_until(
    lab: &Lab,
    what: &str,
    within: Duration,
    holds: impl Fn(&Claims) -> bool,
) -> Step<Claims> {
    let polled = poll(within, async || read(lab).await, holds);
    Ok(lab.awaiting(what.into(), within, polled).await??)
}

/// Provisions a machine, and gives the claims that have come with it. Its cluster may have some of its own.
async fn provision(lab: &Lab, cluster: &Pair) -> Step<(Pair, Claims)> {
    let earlier = read(lab).await?;
    let machine = lab.provision(&lab.machine("machine", cluster)).await?;
    let is_bound =
        |(name, address): (&String, &String)| earlier.contains_key(name) || !address.is_empty();
    let mut claims = claims_until(
        lab,
        "the claims to have addresses",
        lab.timeouts.react,
        |now| now.iter().all(is_bound),
    )
    .await?;
    claims.retain(|name, _| !earlier.contains_key(name));
    Ok((machine, claims))
}

async fn claim_and_release(lab: &Lab) -> Step {
    let rule = ADDRESS_CLAIMED_FIRST;
    let cluster = lab.provision(&lab.cluster("cluster")).await?;
    let clusters = read(lab).await?;
    let mut starved = lab.machine("starved", &cluster);
    let mut pools = pools(&mut starved.infra["spec"]);
    pools
        .iter_mut()
        .for_each(|it| it["name"] = "no-such-pool".into());
    let count = clusters.len() + pools.len();
    lab.note("a machine names a pool that does not exist");
    let starved = lab.create(&starved).await?.infra;
    let made = claims_until(
        lab,
        "a claim for each pool",
        lab.timeouts.provision,
        |now| now.len() >= count,
    )
    .await?;
    if made.len() == clusters.len() {
        lab.check(rule, false, &starved, "it made no claim");
        return Err(Stop::Failed(rule));
    }

    // This one is the control. The other has had its chance by the time that it is provisioned.
    let (machine, claims) = provision(lab, &cluster).await?;
    if claims.is_empty() {
        lab.check(
            rule,
            false,
            &machine.infra,
            "it is provisioned, and made no claim",
        );
        return Err(Stop::Failed(rule));
    }
    lab.hold().await?;
    let has_waited = !lab.versions(&starved).iter().any(|seen| seen.provisioned);
    let seen = if has_waited {
        "it waited"
    } else {
        "it went ahead"
    };
    lab.check(
        rule,
        has_waited,
        &starved,
        format!("{seen} while its claim had no address"),
    );
    let reports_all = |seen: &Snapshot| {
        let reported = items(&seen["status"]["addresses"]);
        claims
            .values()
            .all(|ip| reported.iter().any(|it| it["address"] == **ip))
    };
    let what = format!("reporting {}", some_of(claims.values()));
    lab.expect(rule, &machine.infra, &what, lab.timeouts.react, reports_all)
        .await?;

    lab.delete(&machine.core).await?;
    lab.require_gone(MACHINE_DELETES, &machine.infra).await?;
    let left = |now: &Claims| Vec::from_iter(claims.keys().filter(|it| now.contains_key(*it)));
    let now = claims_until(lab, "the claims to go", lab.timeouts.react, |now| {
        left(now).is_empty()
    })
    .await?;
    let seen = format!(
        "it is gone, and of its claims these are left: {}",
        some_of(left(&now))
    );
    lab.check(
        ADDRESS_RELEASED,
        left(&now).is_empty(),
        &machine.infra,
        seen,
    );
    Ok(())
}

async fn move_in_place(lab: &Lab) -> Step {
    let rule = ADDRESS_SURVIVES_MOVE;
    let elsewhere = lab.neighbour().await?;
    let cluster = lab.provision(&lab.cluster("cluster")).await?;
    let (machine, claims) = provision(lab, &cluster).await?;
    if claims.is_empty() {
        lab.record(
            rule,
            Verdict::Skip,
            &machine.infra,
            "it made no claim: see address-claimed-first",
        );
        return Ok(());
    }
    let before = read(lab).await?;
    let moving = moving::prepare(lab, &elsewhere, &cluster, &machine).await?;
    let is_claim = |it: &&Value| it["kind"] == "IPAddressClaim";
    let stranded = Vec::from_iter(moving.left_behind().iter().filter(is_claim).map(name));
    if !stranded.is_empty() {
        let seen = format!(
            "a move would leave these claims behind: {}",
            stranded.join(", ")
        );
        lab.check(rule, false, &machine.infra, seen);
        return Ok(());
    }
    moving::carry_out(lab, &moving, &[], async { Ok(()) }).await?;

    let infra = lab.reread(&machine).await?.infra;
    let within = lab.timeouts.provision;
    let rebuilt = lab.require(
        MOVE_REBUILDS_STATUS,
        &infra,
        "provisioned again",
        within,
        |seen| seen.provisioned,
    );
    lab.nudging(&[&infra], rebuilt).await?;
    lab.hold().await?;
    let after = claims_until(
        lab,
        "the claims to have their addresses",
        lab.timeouts.react,
        |now| *now == before,
    )
    .await?;
    let seen = format!("the claims were {before:?}, and are {after:?}");
    lab.check(rule, after == before, &infra, seen);
    Ok(())
}
