//! `clusterctl move`, but back into the same namespace: the provider cannot tell.

use std::cell::Cell;

use capi_testbed::Move;
use serde_json::Value;

use crate::{
    config::Pair,
    report::Verdict::{NotApplicable, Pass},
    rules::{contract::*, robust::*},
    run::{
        cloud::poll,
        lab::{Lab, both},
        snapshot::{Snapshot, name, text, title, uid},
        step::{Step, Stop},
    },
};

scenarios! {
    "move" 2 [] move_in_place =>
        MOVE_UNBLOCKS, MOVE_TAKES_CREDENTIALS, MOVE_OWNER_CHAIN, MOVE_SPARES_INSTANCE, MOVE_REBUILDS_STATUS,
        MOVE_KEEPS_IDENTITY, MOVE_THEN_DELETE;
}

/// Pauses the Cluster, and waits for as long as an object blocks the move.
pub(super) async fn prepare(
    lab: &Lab,
    elsewhere: &Lab,
    cluster: &Pair,
    machine: &Pair,
) -> Step<Move> {
    let run = &lab.run;
    let has_blocked = Cell::new(false);
    let read = async || {
        let moving = run.call(Move::read(&run.objects, &lab.namespace)).await?;
        has_blocked.set(has_blocked.get() || moving.blockers().next().is_some());
        Ok(moving)
    };
    read().await?;
    // Core must have stopped too before anything is read, or it would delete what the move deletes.
    lab.set_paused(cluster, true).await?;
    if !lab
        .wait(&machine.infra, lab.timeouts.quiet, |seen| seen.is("Paused"))
        .await?
    {
        elsewhere.provision(&elsewhere.cluster("later")).await?;
    }
    run.call(Move::pause(&run.objects, &lab.namespace)).await?;
    let within = lab.timeouts.react;
    let unblocked = poll(within, read, |moving| moving.blockers().next().is_none());
    let moving = lab
        .awaiting("block-move annotations to go".into(), within, unblocked)
        .await??;
    if let Some(blocker) = moving.blockers().next() {
        lab.check(
            MOVE_UNBLOCKS,
            false,
            blocker,
            format!("it still blocks the move after {within:?}"),
        );
        return Err(Stop::Failed(MOVE_UNBLOCKS));
    }
    let (verdict, seen) = match has_blocked.get() {
        true => (Pass, "what blocked the move let go in the pause"),
        false => (NotApplicable, "no object had the annotation"),
    };
    lab.record(MOVE_UNBLOCKS, verdict, &cluster.infra, seen);
    let moves = |infra: &Value| {
        moving
            .objects()
            .iter()
            .any(|moved| uid(moved) == uid(infra))
    };
    if !moves(&cluster.infra) || !moves(&machine.infra) {
        return Err(Stop::Skip(
            "a move would ignore the provider's CRDs: they lack the label clusterctl.cluster.x-k8s.io".into(),
        ));
    }
    Ok(moving)
}

fn same(a: &Value, b: &Value) -> bool {
    a["kind"] == b["kind"] && name(a) == name(b)
}

fn check_credentials(lab: &Lab, moving: &Move, cluster: &Pair) {
    let config = &lab.run.config;
    let mut given = config.namespace_objects(&lab.namespace);
    given.extend(config.cluster_objects(&lab.namespace, name(&cluster.core)));
    let secrets = Vec::from_iter(given.iter().filter(|object| object["kind"] == "Secret"));
    if secrets.is_empty() {
        let why = "the config's `objects` hold no Secret for a cluster or a namespace";
        lab.record(MOVE_TAKES_CREDENTIALS, NotApplicable, &cluster.infra, why);
    }
    for secret in secrets {
        let moves = moving.objects().iter().any(|moved| same(moved, secret));
        lab.check(
            MOVE_TAKES_CREDENTIALS,
            moves,
            secret,
            if moves { "it moves" } else { "it stays behind" },
        );
    }
}

pub(super) fn check_owner_chain(lab: &Lab, moving: &Move, infra: &Value) {
    // On a real cluster, others put ConfigMaps and Secrets in every namespace.
    let is_providers = |object: &&Value| {
        let ours = lab.made.borrow().iter().any(|made| same(made, object));
        !ours && (text(&object["apiVersion"]) != "v1" || name(object).contains(&lab.id))
    };
    let stranded = Vec::from_iter(moving.left_behind().iter().filter(is_providers).map(title));
    let seen = match stranded.as_slice() {
        [] => "nothing that the provider made stays behind".to_owned(),
        _ => format!(
            "no owner leads from these to the Cluster: {}",
            stranded.join(", ")
        ),
    };
    lab.check(MOVE_OWNER_CHAIN, stranded.is_empty(), infra, seen);
}

/// Moves everything. The `watched` objects are deleted first, and keep their finalizers during `chance`, in which the
/// provider could do harm.
pub(super) async fn carry_out<T>(
    lab: &Lab,
    moving: &Move,
    watched: &[&Value],
    chance: impl Future<Output = Step<T>>,
) -> Step<T> {
    let run = &lab.run;
    lab.note("move: delete from the source");
    for object in watched {
        run.call(moving.delete_for_move(object)).await?;
    }
    // Not even an interrupt may end the move halfway: nothing would be left to delete the instance by.
    let outcome = chance.await;
    lab.broken.set(true);
    // The watched ones go in their turn. If they went first, the garbage collector would delete what they own as no move does.
    run.call(moving.remove_from_source()).await?;
    lab.note("move: create on the target, and unpause");
    run.call(moving.create_on(&run.objects)).await?;
    run.call(moving.unpause_on(&run.objects)).await?;
    lab.broken.set(false);
    outcome
}

async fn move_in_place(lab: &Lab) -> Step {
    let elsewhere = lab.neighbour().await?;
    let ((cluster, machine), (_, control)) = both(lab.running(), elsewhere.running()).await?;
    let instance = lab.instance(&machine.infra).await?;
    let provider_id = lab.provider_id(&machine.infra).await?;
    let endpoint = lab.now(&cluster.infra)?["spec"]["controlPlaneEndpoint"].clone();

    // The control for the pause is kept out of the namespace that moves.
    let moving = prepare(lab, &elsewhere, &cluster, &machine).await?;
    check_credentials(lab, &moving, &cluster);
    check_owner_chain(lab, &moving, &cluster.infra);
    let control_goes = async {
        elsewhere.delete(&control.core).await?;
        elsewhere
            .require_gone(MACHINE_DELETES, &control.infra)
            .await?;
        lab.hold().await
    };
    carry_out(lab, &moving, &[&machine.infra], control_goes).await?;

    let cluster = lab.reread(&cluster).await?;
    let machine = lab.reread(&machine).await?;
    let event = "the source's deletion";
    if !lab
        .check_instance_lives(
            MOVE_SPARES_INSTANCE,
            &machine.infra,
            instance.as_deref(),
            event,
        )
        .await?
    {
        return Err(Stop::Failed(MOVE_SPARES_INSTANCE));
    }
    for infra in [&cluster.infra, &machine.infra] {
        let within = lab.timeouts.provision;
        let rebuilt = lab.require(
            MOVE_REBUILDS_STATUS,
            infra,
            "provisioned again",
            within,
            |seen| seen.provisioned,
        );
        lab.nudging(&[infra], rebuilt).await?;
    }
    let same = |infra: &Value, field: &str, was: Value| -> Step {
        let now: &Snapshot = &*lab.now(infra)?;
        let seen = format!("{field} was {was}, and is {}", now["spec"][field]);
        lab.check(MOVE_KEEPS_IDENTITY, now["spec"][field] == was, infra, seen);
        Ok(())
    };
    same(&machine.infra, "providerID", provider_id.into())?;
    same(&cluster.infra, "controlPlaneEndpoint", endpoint)?;

    lab.provisioned(&cluster).await?;
    lab.delete(&cluster.core).await?;
    lab.require_gone(MOVE_THEN_DELETE, &cluster.infra).await?;
    lab.expect_all_gone(MOVE_THEN_DELETE, &machine.infra, instance.as_deref())
        .await
}
