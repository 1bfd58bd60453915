//! Writes that are not stored: the API server rejects them, or the manager dies first.

use std::{collections::BTreeMap, mem::replace};

use capi_testbed::proxy::{Trap, Write};
use serde_json::Value;

use super::stage::{MOST_FAULTS, Stage, stores_provider_id};
use crate::{
    config::Key,
    rules::robust::*,
    run::{
        lab::Lab,
        listing::some_of,
        scenario::Need,
        snapshot::name,
        step::{Step, Stop},
    },
};

scenarios! {
    "rejected-write" 2 [Need::Manager, Need::Key(Key::List)] rejected_write => REJECTED_WRITE;
    "crash" 2 [Need::Manager, Need::Key(Key::List)] crash => CRASH_ONE_INSTANCE;
    "crash-delete" 1 [Need::Manager, Need::Key(Key::List)] crash_then_delete => CRASH_THEN_DELETE;
}

/// What two tries at one write have in common: all but the digits of their times and versions.
fn gist(write: &Write) -> String {
    let body = String::from_utf8_lossy(&write.body).replace(char::is_numeric, "");
    format!("{} {body}", write.path)
}

/// Loses each write once, and the first of a providerID twice, in case the provider tries again within one reconcile.
/// `lose` gets the trap that holds the write.
async fn lose_each_write(
    stage: &Stage<'_>,
    when: &str,
    lose: impl AsyncFn(Trap, &Write) -> Step,
) -> Step {
    let mut trap = stage.hold_after(0);
    let infra = stage.launch().await?.infra;
    let (mut has_hit, mut has_lost_id) = (false, false);
    let mut losses = BTreeMap::<String, usize>::new();
    for _ in 0..MOST_FAULTS {
        let Some(write) = stage.next_write(&trap, &infra).await? else {
            break;
        };
        match stage.require_one_at_most(&infra, when).await {
            Ok(exists) => has_hit |= exists || stores_provider_id(&write),
            Err(stop) => {
                trap.release();
                return Err(stop);
            }
        }
        let is_first_id = stores_provider_id(&write) && !replace(&mut has_lost_id, true);
        // A reconcile may need several writes in a row, so more are spared each time that one comes back.
        let times = losses.entry(gist(&write)).or_default();
        *times += 1;
        let next = stage.hold_after(if is_first_id { 0 } else { *times });
        lose(replace(&mut trap, next), &write).await?;
    }
    trap.release();
    stage.require_recovery(&infra, has_hit, when).await
}

async fn rejected_write(lab: &Lab) -> Step {
    let stage = Stage::set(lab, REJECTED_WRITE).await?;
    let reject = async |trap: Trap, write: &Write| {
        lab.note(format!("reject {} {}", write.method, write.path));
        trap.reject(500);
        Ok(())
    };
    lose_each_write(&stage, "after a failed write", reject).await
}

async fn crash(lab: &Lab) -> Step {
    let (stage, own) = (Stage::set(lab, CRASH_ONE_INSTANCE).await?, lab.own()?);
    let kill = async |trap: Trap, write: &Write| {
        lab.note(format!(
            "kill the manager, whose {} {} is lost",
            write.method, write.path
        ));
        own.kill();
        drop(trap);
        Ok(own.restart(|options| options.through(&stage.proxy)).await?)
    };
    lose_each_write(&stage, "after a crash", kill).await
}

/// Kills the manager at its first write after the instance was made, when it has recorded the least.
async fn crash_before_record(stage: &Stage<'_>) -> Step<Value> {
    let lab = stage.lab;
    let mut trap = stage.hold_after(0);
    let infra = stage.launch().await?.infra;
    for _ in 0..MOST_FAULTS {
        let Some(write) = stage.next_write(&trap, &infra).await? else {
            break;
        };
        // The list may lag, and a providerID is the last chance.
        let within = if stores_provider_id(&write) {
            lab.timeouts.react
        } else {
            lab.timeouts.quiet
        };
        let is_new = |id: &String| !stage.earlier.contains(id);
        let now = lab.instances_until("a new instance".into(), within, |now| now.ids().any(is_new));
        if now.await?.ids().any(is_new) {
            lab.note(format!(
                "kill the manager, whose {} {} is lost",
                write.method, write.path
            ));
            lab.own()?.kill();
            return Ok(infra);
        }
        replace(&mut trap, stage.hold_after(0)).release();
        if stores_provider_id(&write) {
            return Err(Stop::NotApplicable(
                "it stores the providerID before there is an instance".into(),
            ));
        }
    }
    Err(stage.miss())
}

async fn crash_then_delete(lab: &Lab) -> Step {
    let (stage, own) = (Stage::set(lab, CRASH_THEN_DELETE).await?, lab.own()?);
    let infra = crash_before_record(&stage).await?;
    // Its Machine stays, and the InfraMachine is marked while the manager is down. If a webhook must see that, a
    // manager serves the webhook and is not let store anything.
    if lab.delete(&infra).await.is_err() {
        let _trap = stage.hold_after(0);
        own.restart(|options| options.through(&stage.proxy)).await?;
        lab.delete(&infra).await?;
        own.kill();
    }
    own.restore().await?;
    lab.require_gone(CRASH_THEN_DELETE, &infra).await?;

    let is_ours = |id: &&String| !stage.earlier.contains(*id);
    let what = format!("the instance of {} to go", name(&infra));
    let now = lab
        .instances_until(what, lab.timeouts.delete, |now| {
            !now.ids().any(|id| is_ours(&id))
        })
        .await?;
    let left = Vec::from_iter(now.ids().filter(is_ours));
    let holds = left.is_empty();
    lab.check(
        CRASH_THEN_DELETE,
        holds,
        &infra,
        format!("it is gone; instances left: {}", some_of(left)),
    );
    Ok(())
}
