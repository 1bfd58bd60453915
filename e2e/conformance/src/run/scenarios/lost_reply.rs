//! The cloud makes an instance, and its reply is lost. This runs alone, so every call and new instance is its own.
//!
//! No path or method says which call is the create: with SOAP, all are alike. So the harness tries those that could be.
//! A call is shown to be the one if there was no instance before it, and there is one after it, with no other call let
//! through in between.

use std::{collections::BTreeSet, sync::Arc};

use capi_testbed::proxy::{Moment, Trap, When, Write, Writes};
use parking_lot::Mutex;

use super::outage::BYPASSED;
use crate::{
    config::Key,
    report::Scrubber,
    rules::robust::LOST_REPLY_ONE_INSTANCE,
    run::{
        cloud::poll,
        lab::Lab,
        listing::some_of,
        scenario::Need,
        step::{Step, Stop},
    },
};

/// A provider that puts something new in each call would otherwise never get an answer.
const MOST_LOST_REPLIES: usize = 8;
const UNKNOWN_CREATE: &str = "no call that lost its reply was seen to make the instance; set instances.createdBy to text \
    that only the create has in its path or body";

scenarios! {
    "lost-reply" 2 [Need::Proxy, Need::Key(Key::List)] lost_reply => LOST_REPLY_ONE_INSTANCE;
}

/// Picks the calls that could be the create, and each only once.
#[derive(Clone)]
struct Suspects {
    signs: Vec<String>,
    tried: Arc<Mutex<BTreeSet<String>>>,
}

impl Suspects {
    fn hold_next(&self, writes: &Writes) -> Trap {
        let Self { signs, tried } = self.clone();
        let is_suspect = move |write: &Write| {
            let call = format!("{} {}", write.path, String::from_utf8_lossy(&write.body));
            signs.iter().any(|sign| call.contains(sign)) && tried.lock().insert(call)
        };
        writes.hold(When::next(is_suspect), Moment::Before)
    }
}

async fn lost_reply(lab: &Lab) -> Step {
    let rule = LOST_REPLY_ONE_INSTANCE;
    let writes = &lab.own()?.launched.faults.writes;
    let instances = lab.run.config.file.instances.as_ref();
    // Only a call that is known to be the create is worth a long wait.
    let (signs, patience) = match instances.and_then(|instances| instances.created_by.as_ref()) {
        Some(text) => (vec![text.0.clone()], lab.timeouts.react),
        None => {
            let mut signs = Scrubber::spellings(lab.run.bootstrap_marker.trim());
            signs.push(lab.named("machine"));
            (signs, lab.timeouts.quiet * 2)
        }
    };
    let suspects = Suspects {
        signs,
        tried: Arc::default(),
    };
    let cluster = lab.provision(&lab.cluster("cluster")).await?;
    let earlier = lab.instances_so_far().await?;
    let made = async || lab.instances_since(&earlier).await;

    let mut trap = suspects.hold_next(writes);
    let infra = lab.create(&lab.machine("machine", &cluster)).await?.infra;
    let within = lab.timeouts.provision;
    let mut has_hit = false;
    for _ in 0..MOST_LOST_REPLIES {
        let sprung = lab.awaiting(
            "a call that may be the create".into(),
            within,
            trap.sprung(within),
        );
        let call = tokio::select! {
            call = sprung => call?.ok(),
            _ = lab.wait(&infra, within, |seen| seen.provisioned) => None,
        };
        let Some(call) = call else { break };
        // Whatever this holds is broken off when it is dropped, so that no call gets past the next trap.
        let _others = writes.hold(When::every(|_| true), Moment::Before);
        lab.hold().await?;
        if !made().await?.is_empty() {
            break;
        }
        lab.note(format!("lose the reply to {} {}", call.method, call.path));
        std::mem::replace(&mut trap, suspects.hold_next(writes)).lose_reply();
        let is_answered = async || Ok(writes.recorded()[call.number - 1].status.is_some());
        lab.run
            .unless_cancelled(poll(lab.timeouts.react, is_answered, |answered| *answered))
            .await??;
        let is_new = |id: &String| !earlier.contains(id);
        let now = lab.instances_until("a new instance".into(), patience, |now| {
            now.ids().any(is_new)
        });
        has_hit = now.await?.ids().any(is_new);
        if has_hit {
            break;
        }
    }
    trap.release();
    if !has_hit {
        let why = if writes.count() == 0 {
            BYPASSED
        } else {
            UNKNOWN_CREATE
        };
        return Err(Stop::Skip(why.into()));
    }
    let provisioned = lab.require(rule, &infra, "provisioned", within, |seen| seen.provisioned);
    lab.nudging(&[&infra], provisioned).await?;
    lab.instance(&infra).await?;
    let made = made().await?;
    lab.check(
        rule,
        made.len() == 1,
        &infra,
        format!("its instances are {}", some_of(&made)),
    );
    Ok(())
}
