//! A pool's life, with or without MachinePool Machines.

use std::{cell::Cell, collections::BTreeSet, time::Duration};

use anyhow::Context;
use capi_testbed::builders::{API_VERSION, PAUSED_ANNOTATION, PRE_TERMINATE_HOOK_PREFIX};
use kube::api::DeleteParams;
use serde_json::{Value, json};

use super::{cloud::check_user_data, moving};
use crate::{
    config::{Key, Pair},
    lint::crd::{Contract, Crd},
    report::Verdict,
    rules::pools::*,
    run::{
        cloud::poll,
        lab::{Lab, both},
        listing::some_of,
        pool::{NO_POOL_MACHINES, RunningPool, lives},
        scenario::Need,
        snapshot::{Snapshot, name},
        step::{Step, Stop},
    },
};

// Where a member is replaced there is room for one more, since the new one may come before the old one has gone.
scenarios! {
    "pool" 2 [Need::Pool] life =>
        POOL_PROVISIONS, POOL_REPORTS_PROVISIONED, POOL_PROVIDER_IDS, POOL_LIST_MATCHES_CLOUD, POOL_REPLICAS, POOL_MACHINES,
        POOL_GETS_BOOTSTRAP_DATA, POOL_DELETES, POOL_DELETES_MEMBERS;
    "pool-scale" 3 [Need::Pool] scale =>
        POOL_SCALES_UP, POOL_SCALES_DOWN, POOL_SCALES_TO_ZERO, POOL_LIST_MATCHES_CLOUD, POOL_REPLICAS, POOL_MACHINES,
        POOL_CAPACITY;
    "pool-loss" 3 [Need::Pool, Need::Key(Key::List), Need::Key(Key::Remove)] loss =>
        POOL_DROPS_LOST_MEMBER, POOL_REPLACES_LOST_MEMBER;
    "pool-machine" 3 [Need::Pool] delete_machine => POOL_MACHINE_DELETES;
    "pool-foreground" 3 [Need::Pool, Need::Key(Key::List)] foreground => POOL_FOREGROUND_DELETION;
    "pool-pause" 3 [Need::Pool] pause => POOL_PAUSE, POOL_PAUSE_ANNOTATION, POOL_PAUSED_CONDITION;
    "pool-move" 3 [Need::Pool] move_in_place => POOL_MOVE_SPARES_MEMBERS, POOL_MOVE_KEEPS_MEMBERS, POOL_MOVE_THEN_DELETE;
}

async fn life(lab: &Lab) -> Step {
    let cluster = lab.cluster_for_pools("cluster").await?;
    let pool = lab.provision(&lab.pool("pool", &cluster, 2)?).await?;
    let infra = &pool.infra;
    if lab.run.kind_of(infra).contract == Contract::V1Beta2 {
        let provisioned = |seen: &Snapshot| seen["status"]["initialization"]["provisioned"] == true;
        lab.expect(
            POOL_REPORTS_PROVISIONED,
            infra,
            "provisioned",
            lab.timeouts.react,
            provisioned,
        )
        .await?;
    } else {
        let why = "contract v1beta1 has only status.ready";
        lab.record(POOL_REPORTS_PROVISIONED, Verdict::NotApplicable, infra, why);
    }
    // Some clouds launch a few too many, and take back those that come last.
    lab.hold().await?;
    lab.check_list(&pool).await?;
    lab.check_no_unlisted(POOL_LIST_MATCHES_CLOUD, infra)
        .await?;

    // Deletion is judged even if the members cannot be seen.
    let members = lab.visible_members(infra).await;
    if let Ok(members) = &members {
        user_data(lab, &pool, members).await?;
    }
    lab.delete(&pool.core).await?;
    lab.require_gone(POOL_DELETES, infra).await?;
    lab.expect_members_gone(
        POOL_DELETES_MEMBERS,
        infra,
        &members?,
        "it had when it was deleted",
    )
    .await?;
    Ok(())
}

async fn user_data(lab: &Lab, pool: &Pair, members: &BTreeSet<String>) -> Step {
    let rule = POOL_GETS_BOOTSTRAP_DATA;
    let missing = [Key::List, Key::UserData]
        .into_iter()
        .find(|key| lab.run.need(*key).is_err());
    if pool.core["spec"]["template"]["spec"]["bootstrap"]["dataSecretName"] == "" {
        lab.record(
            rule,
            Verdict::NotApplicable,
            &pool.infra,
            "machinePoolSpec gives it no bootstrap data",
        );
    } else if let Some(key) = missing {
        lab.record(rule, Verdict::Skip, &pool.infra, key.missing());
    } else if lab.wants(rule) {
        let provider_id = members.first().context("the pool's list is empty")?;
        let id = instance(lab, provider_id).await?;
        check_user_data(lab, rule, &pool.infra, &id, provider_id).await?;
    }
    Ok(())
}

async fn instance(lab: &Lab, provider_id: &str) -> Step<String> {
    let found = lab.instances().await?.find(provider_id).cloned();
    Ok(found.with_context(|| format!("instances.list no longer shows {provider_id}"))?)
}

async fn scale(lab: &Lab) -> Step {
    let RunningPool { pool, .. } = lab.running_pool(1).await?;
    lab.scale(POOL_SCALES_UP, &pool, 2).await?;
    lab.await_machines(&pool).await?;
    lab.check_list(&pool).await?;
    lab.scale(POOL_SCALES_DOWN, &pool, 1).await?;
    lab.check_list(&pool).await?;

    // Last, since not every cloud has empty groups.
    lab.scale(POOL_SCALES_TO_ZERO, &pool, 0).await?;
    let counted = |seen: &Snapshot| seen["status"]["replicas"] == 0;
    lab.expect(
        POOL_SCALES_TO_ZERO,
        &pool.infra,
        "at status.replicas 0",
        lab.timeouts.react,
        counted,
    )
    .await?;
    lab.check_list(&pool).await?;
    capacity(lab, &pool.infra).await?;
    lab.scale(POOL_SCALES_TO_ZERO, &pool, 1).await
}

async fn capacity(lab: &Lab, infra: &Value) -> Step {
    if !Crd(&lab.run.kind_of(infra).crd)
        .field("status.capacity")
        .declared()
    {
        let why = "the pool's schema has no status.capacity";
        lab.record(POOL_CAPACITY, Verdict::NotApplicable, infra, why);
        return Ok(());
    }
    let has_both = |seen: &Snapshot| {
        ["cpu", "memory"]
            .iter()
            .all(|it| !seen["status"]["capacity"][it].is_null())
    };
    let what = "reporting cpu and memory";
    lab.expect(POOL_CAPACITY, infra, what, lab.timeouts.react, has_both)
        .await
}

async fn foreground(lab: &Lab) -> Step {
    let RunningPool { pool, .. } = lab.running_pool(2).await?;
    let (rule, infra, core) = (POOL_FOREGROUND_DELETION, &pool.infra, &pool.core);
    let members = lab.visible_members(infra).await?;
    let mut machines = lab.await_machines(&pool).await?;

    // A hook stands for a drain that takes long. A pool with no Machines has no drain.
    let hook = format!("{PRE_TERMINATE_HOOK_PREFIX}/capi-conformance");
    let held = machines.pop_first();
    if let Some((_, machine)) = &held {
        lab.annotate(machine, &hook, Some("")).await?;
    }
    let watch = async {
        // Only the garbage collector deletes this.
        let owner = json!({"apiVersion": core["apiVersion"], "kind": core["kind"], "name": name(core), "uid": core["metadata"]["uid"]});
        let metadata = json!({"namespace": lab.namespace, "name": lab.named("witness"), "ownerReferences": [owner]});
        let witness = lab
            .send(&json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata}))
            .await?;
        lab.note(format!(
            "delete MachinePool {} in the foreground",
            name(core)
        ));
        delete_as(lab, core, &DeleteParams::foreground()).await?;
        let within = lab.timeouts.react;
        let look = async || lab.run.call(lab.run.objects.get(&witness)).await;
        let collected = poll(within, look, Option::is_none);
        if lab
            .awaiting("the garbage collector".into(), within, collected)
            .await??
            .is_some()
        {
            // A delete that names no policy would leave the garbage collector's finalizer in place.
            delete_as(lab, core, &DeleteParams::background()).await?;
            return Err(Stop::Skip(
                "no garbage collector acted on the deletion".into(),
            ));
        }
        let Some((id, machine)) = &held else {
            return Ok(None);
        };
        // The other member is the control. A provider may also rightly wait for all its members.
        lab.wait(machine, within, Snapshot::is_deleting).await?;
        for other in machines.values() {
            lab.wait_gone(other, within).await?;
        }
        lab.hold().await?;
        Ok((!lives(&lab.instances().await?, id)).then_some(id))
    };
    // Whatever has happened, the hook must not keep the Machine from the clean-up.
    let ended_early = watch.await;
    if let Some((_, machine)) = &held
        && let Err(stop) = lab.annotate(machine, &hook, None).await
        && !lab.wait_gone(machine, lab.timeouts.react).await?
    {
        return Err(stop);
    }
    if let Some(id) = ended_early? {
        lab.check(
            rule,
            false,
            infra,
            format!("{id} ended while a hook held its Machine"),
        );
        return Err(Stop::Failed(rule));
    }
    lab.require_gone(rule, infra).await?;
    lab.expect_members_gone(rule, infra, &members, "it had when it was deleted")
        .await?;
    Ok(())
}

async fn delete_as(lab: &Lab, pool: &Value, params: &DeleteParams) -> Step {
    let deletion = async {
        let api = lab
            .run
            .objects
            .api(API_VERSION, "MachinePool", &lab.namespace);
        Ok(api.await?.delete(name(pool), params).await.map(drop)?)
    };
    Ok(lab.run.call(deletion).await?)
}

async fn loss(lab: &Lab) -> Step {
    let RunningPool { pool, .. } = lab.running_pool(2).await?;
    let infra = &pool.infra;
    let members = lab.visible_members(infra).await?;
    let lost = members.first().context("the pool's list is empty")?;
    let id = instance(lab, lost).await?;
    // A pool may learn of the loss from the member's InfraMachine, which has a queue and a backoff of its own.
    let objects = lab.members(&pool, Duration::ZERO).await?;
    let its_own = objects
        .iter()
        .filter(|it| it["spec"]["providerID"] == **lost);
    let concerned = Vec::from_iter(its_own.chain([infra]));
    lab.act_on(Key::Remove, &id, lost).await?;

    // A provider may list a member for as long as the cloud does. Some clouds bring it back under the same id.
    let was_down = Cell::new(false);
    lab.instances_until(format!("{id} to go"), lab.timeouts.delete, |now| {
        was_down.set(was_down.get() || !now.lives(&id));
        !now.has(&id) || (was_down.get() && now.lives(&id))
    })
    .await?;
    if !was_down.get() {
        return Err(Stop::Skip(
            "instances.list never shows that instances.remove has had an effect".into(),
        ));
    }
    let is_dropped = lab.until_idle(lab.timeouts.react, |history| {
        let now = history.now(infra);
        now.is_some_and(|seen| !seen.listed().contains(lost))
    });
    let is_back = async {
        while !lives(&lab.instances().await?, lost) {
            lab.hold().await?;
        }
        Ok(true)
    };
    let is_in_step = async {
        tokio::select! { dropped = is_dropped => dropped, back = is_back => back }
    };
    let rule = POOL_DROPS_LOST_MEMBER;
    let what = format!("in step with the cloud on {id}");
    let is_in_step = lab.timed(rule, infra, &what, is_in_step);
    if !lab.nudging(&concerned, is_in_step).await? {
        return Err(Stop::Failed(rule));
    }
    let rule = POOL_REPLACES_LOST_MEMBER;
    let what = "ready with a list of 2 again";
    lab.require(rule, infra, what, lab.timeouts.provision, |seen| {
        seen.is_ready_with(2)
    })
    .await?;
    lab.expect_members_live(rule, infra, &lab.now(infra)?.listed())
        .await
}

/// The newer member goes, and then the older, so that a provider which lets the cloud choose is not right by luck.
async fn delete_machine(lab: &Lab) -> Step {
    let RunningPool { pool, .. } = lab.running_pool(1).await?;
    if lab.now(&pool.infra)?.member_kind().is_empty() {
        return Err(Stop::NotApplicable(NO_POOL_MACHINES.into()));
    }
    let older = lab.visible_members(&pool.infra).await?;
    lab.scale(POOL_SCALES_UP, &pool, 2).await?;
    let newer = &lab.visible_members(&pool.infra).await? - &older;
    replace(lab, &pool, &newer).await?;
    replace(lab, &pool, &older).await
}

/// Deletes the Machine of the `doomed` member of a pool of two.
async fn replace(lab: &Lab, pool: &Pair, doomed: &BTreeSet<String>) -> Step {
    let (rule, infra) = (POOL_MACHINE_DELETES, &pool.infra);
    let spared = &lab.now(infra)?.listed() - doomed;
    let machines = lab.await_machines(pool).await?;
    let Some(machine) = doomed.first().and_then(|id| machines.get(id)) else {
        let why = "a member has no InfraMachine: see pool-machines";
        return Err(Stop::Skip(why.into()));
    };
    lab.delete(machine).await?;
    lab.nudging(&[infra], lab.require_gone(rule, machine))
        .await?;
    if !lab
        .expect_members_gone(rule, infra, doomed, "lost their Machine")
        .await?
    {
        return Err(Stop::Failed(rule));
    }
    let replaced = |seen: &Snapshot| seen.is_ready_with(2) && seen.listed().is_disjoint(doomed);
    lab.require(
        rule,
        infra,
        "ready with a new member",
        lab.timeouts.provision,
        replaced,
    )
    .await?;
    let listed = lab.now(infra)?.listed();
    let seen = format!(
        "{} kept its Machine, and the pool lists {}",
        some_of(&spared),
        some_of(&listed)
    );
    lab.check(rule, listed.is_superset(&spared), infra, seen);
    if !listed.is_superset(&spared) {
        return Err(Stop::Failed(rule));
    }
    lab.expect_members_live(rule, infra, &listed).await
}

async fn pause(lab: &Lab) -> Step {
    let (cluster, other) = both(
        lab.cluster_for_pools("paused"),
        lab.cluster_for_pools("other"),
    )
    .await?;
    lab.set_paused(&cluster, true).await?;
    lab.let_pause_arrive(&cluster.infra).await?;
    let paused = lab.create_owned(&lab.pool("paused", &cluster, 1)?).await?;
    let mut annotated = lab.pool("annotated", &other, 1)?;
    annotated.infra["metadata"]["annotations"][PAUSED_ANNOTATION] = "".into();
    let annotated = lab.create_owned(&annotated).await?;
    lab.control(&lab.pool("control", &other, 1)?).await?;
    lab.check_held_back(POOL_PAUSE, &paused.infra, "while its Cluster was paused")
        .await?;
    lab.check_held_back(
        POOL_PAUSE_ANNOTATION,
        &annotated.infra,
        "while it had the annotation",
    )
    .await?;

    let rule = POOL_PAUSED_CONDITION;
    let infra = &paused.infra;
    if !lab.run.kind_of(infra).has_conditions() {
        lab.check(rule, false, infra, "status.conditions is not in the schema");
        return Ok(());
    }
    lab.expect(rule, infra, "Paused", lab.timeouts.react, |seen| {
        seen.is("Paused")
    })
    .await?;
    lab.set_paused(&cluster, false).await?;
    let cleared = lab.expect(rule, infra, "unpaused", lab.timeouts.react, |seen| {
        !seen.is("Paused")
    });
    lab.nudging(&[infra], cleared).await?;
    // Until the list names its new member, that instance could be taken for another scenario's.
    lab.nudging(&[infra], lab.provisioned(&paused)).await
}

async fn move_in_place(lab: &Lab) -> Step {
    let run = &lab.run;
    let elsewhere = lab.neighbour().await?;
    let (RunningPool { cluster, pool }, control) =
        both(lab.running_pool(2), elsewhere.running_pool(1)).await?;
    let members = lab.visible_members(&pool.infra).await?;
    let moving = moving::prepare(lab, &elsewhere, &cluster, &pool).await?;
    moving::check_owner_chain(lab, &moving, &pool.infra);

    // A member's InfraMachine goes before the pool, as with clusterctl.
    let is_providers = |object: &&Value| run.is_pool(object) || run.is_member(object);
    let doomed = Vec::from_iter(moving.objects().iter().rev().filter(is_providers));
    let control_goes = async {
        elsewhere.delete(&control.pool.core).await?;
        elsewhere
            .require_gone(POOL_DELETES, &control.pool.infra)
            .await?;
        lab.hold().await?;
        // Before the target is unpaused, when whatever happens to a member can only be the source's doing.
        match run.cloud {
            Some(_) => lab.instances().await.map(Some),
            None => Ok(None),
        }
    };
    let listing = moving::carry_out(lab, &moving, &doomed, control_goes).await?;

    let cluster = lab.reread(&cluster).await?;
    let pool = lab.reread(&pool).await?;
    let infra = &pool.infra;
    if let Some(listing) = listing {
        let lost = Vec::from_iter(members.iter().filter(|id| !lives(&listing, id)));
        let spared = lost.is_empty();
        let seen = format!(
            "these members went with the source's deletion: {}",
            some_of(lost)
        );
        lab.check(POOL_MOVE_SPARES_MEMBERS, spared, infra, seen);
        if !spared {
            return Err(Stop::Failed(POOL_MOVE_SPARES_MEMBERS));
        }
    } else {
        lab.record(
            POOL_MOVE_SPARES_MEMBERS,
            Verdict::Skip,
            infra,
            Key::List.missing(),
        );
    }

    let rule = POOL_MOVE_KEEPS_MEMBERS;
    let rebuilt = async {
        lab.provisioned(&cluster).await?;
        lab.require(rule, infra, "ready again", lab.timeouts.provision, |seen| {
            seen.is_ready_with(2)
        })
        .await
    };
    lab.nudging(&[&cluster.infra, infra], rebuilt).await?;
    // The list came with the move, so a provider may be ready before it has written one of its own.
    lab.hold().await?;
    let listed = lab.now(infra)?.listed();
    let seen = format!(
        "it listed {}, and lists {}",
        some_of(&members),
        some_of(&listed)
    );
    lab.check(rule, listed == members, infra, seen);

    lab.delete(&cluster.core).await?;
    lab.require_gone(POOL_MOVE_THEN_DELETE, infra).await?;
    lab.expect_members_gone(
        POOL_MOVE_THEN_DELETE,
        infra,
        &listed,
        "it had when it was deleted",
    )
    .await?;
    lab.require_gone(POOL_MOVE_THEN_DELETE, &cluster.infra)
        .await
}
