//! The clauses that every kind's plan has. Like the plans, they are pure functions.

use capi_provider_runtime::capi::Object;
use capi_provider_runtime::launch::{Failure, Record};
use capi_provider_runtime::reconcile::{self, Reason, Report};
use capi_provider_runtime::store::Kind;
use kube::api::ObjectMeta;

use super::{Claim, Life, Need, Search, Wait};
use crate::cloud::{Mark, Operation, Owned, State};
use crate::reasons;

/// A step that any kind may take.
#[derive(Clone, Debug, PartialEq)]
pub enum Chore {
    AddFinalizer,
    /// Keeps the credentials Secret of this name from being deleted, or left behind in a move.
    HoldSecret(String),
    /// Stores the launch record, and the finalizer, in one write.
    StoreRecord(Record),
    /// Creates an IPAddressClaim.
    Claim(Claim),
    /// Deletes one.
    Release(ObjectMeta),
    /// Tells the user of something that we must leave at the cloud.
    Warn(Report),
    RemoveFinalizer,
}

type Decision = reconcile::Decision<Chore>;

fn store(record: Record) -> Decision {
    Decision::act(Chore::StoreRecord(record))
}

/// The guard before a step that changes what runs.
///
/// We plan from caches and the periodic list, since an object at rest must cost nothing. But they
/// may not show a pause for a move, or that the cloud has given an id to a stranger. So before the
/// step, what it rests on is read anew, and the plan starts again.
pub fn carefully<Step, N: From<Need>>(
    life: &Life<impl Kind>,
    step: impl Into<Step>,
) -> Result<reconcile::Decision<Step>, N> {
    life.read_past_caches.need()?;
    Ok(reconcile::Decision::act(step))
}

/// Whatever must be done about an object's credentials before they are used.
///
/// An object keeps to its account, unless it `is_free`: it has nothing at the cloud, and never will.
pub fn tend_credentials(life: &Life<impl Kind>, is_free: bool) -> Result<Option<Chore>, Need> {
    let (current, offered) = (&life.credentials.current, &life.credentials.offered);

    // [secret-life] Any Secret can be named, so one is touched only once the cloud has accepted it.
    for name in life.unheld_secrets.need()? {
        let is_accepted = if current.source.secret() == Some(name) {
            life.account.need()?.is_ok()
        } else {
            matches!(life.offered_account.need()?, Some(Ok(_)))
        };
        if is_accepted {
            return Ok(Some(Chore::HoldSecret(name.clone())));
        }
    }

    let Some(mut record) = life.record().cloned() else {
        return Ok(None);
    };
    // [new-secret] If the new Secret does not work, or is another account's, the old one serves on.
    if let Some(offered) = offered
        && let Some(Ok(account)) = life.offered_account.need()?
        && (*account == record.account || is_free)
    {
        record.set_source(offered.source.clone());
        record.account = account.clone();
        return Ok(Some(Chore::StoreRecord(record)));
    }
    if is_free
        && !life.object.is_deleting()
        && let Ok(account) = life.account.need()?
        && *account != record.account
    {
        record.account = account.clone();
        return Ok(Some(Chore::StoreRecord(record)));
    }
    Ok(None)
}

/// [launch-once] Stores a new record, as `adjust` leaves it. That comes before any create. Whoever
/// repeats the create after a crash, even in another management cluster, then sends the same key.
pub fn begin_record(
    life: &Life<impl Kind>,
    adjust: impl FnOnce(Record) -> Record,
) -> Result<Decision, Need> {
    Ok(match life.account.need()? {
        Ok(account) => store(adjust(life.new_record(account))),
        Err(refused) => Decision::Report(refused.clone()),
    })
}

/// What comes next for a resource that the object does not name yet.
#[derive(Debug, PartialEq)]
pub enum Making<'a, R> {
    /// We know of no create that took effect. Reads lag, so one may have: the same key makes it
    /// safe to send it again. With a resource, the create is to finish that one.
    Create(Option<&'a R>),
    /// End what a failed attempt has left behind.
    Discard(&'a R),
    /// The object is to name it, whatever state it is in.
    Made(&'a R),
    /// Wait, or go on to another attempt.
    Meanwhile(Decision),
}

/// `found` gives whatever bears the record's token. `is_sent` says that a repeat of the create would tell
/// us nothing, as when this reconcile has sent it. `what` is the resource's kind, for messages.
pub fn making<'a, R: Owned, N: From<Need>>(
    life: &Life<impl Kind>,
    record: &Record,
    what: &str,
    found: Result<&'a Vec<R>, N>,
    is_sent: bool,
) -> Result<Making<'a, R>, N> {
    let wait = |reason: Reason, message| Ok(Making::Meanwhile(Decision::report(reason, message)));
    let elsewhere = at_other_cloud(life, what);

    // [operation] At another cloud, the id in the record would be some other operation's.
    let operation = match elsewhere {
        None if record.operation.is_some() => life.operation.need()?.as_ref(),
        _ => None,
    };
    if operation == Some(&Operation::Pending) {
        return wait(Reason::PROVISIONING, format!("The {what} is being made."));
    }

    let found = found?;
    let live = found.iter().find(|it| it.state().is_live());
    let works = live.is_some_and(|it| matches!(it.state(), State::Pending | State::Running));

    // Only a new key can make another resource. So the key changes only when the cloud itself says
    // that the operation failed, and nothing of that attempt is left once reads have caught up.
    if let Some(Operation::Failed(cause)) = operation
        && !works
    {
        if let Some(wreck) = live {
            life.read_past_caches.need()?;
            return Ok(Making::Discard(wreck));
        }
        if life.is_over(Wait::NextAttempt(record.attempt))?
            && found.iter().all(|it| *it.state() == State::Terminated)
        {
            return Ok(Making::Meanwhile(store(record.clone().next_attempt())));
        }
        let message = format!("The cloud failed to make the {what}: {cause}. This is tried again.");
        return wait(reasons::OPERATION_FAILED, message);
    }

    match (live, elsewhere) {
        (Some(live), _) if *live.state() == State::Unfinished => {
            return Ok(Making::Create(Some(live)));
        }
        (Some(live), _) => return Ok(Making::Made(live)),
        (None, Some(report)) => return Ok(Making::Meanwhile(Decision::Report(report))),
        (None, None) => {}
    }
    let Some(ended) = found.last() else {
        return Ok(Making::Create(None));
    };

    // Only something that has ended bears the token. Either it was made and has been ended since,
    // or it is what is left of an operation that failed, and whose id we never heard. A repeat of
    // the create makes nothing new, and gives us that id.
    if !is_sent && (record.attempt > 0 || *life.has_operations.need()?) {
        return Ok(Making::Create(None));
    }
    // It may also be an earlier attempt's, and this attempt's may not show yet.
    if record.attempt > 0 && !life.is_over(Wait::Create(what.into()))? {
        return wait(Reason::PROVISIONING, format!("The {what} is being made."));
    }
    Ok(Making::Made(ended))
}

/// We have found a resource of ours, with this mark. `None` if the record already says all that follows from that.
pub fn note_sighting(
    life: &Life<impl Kind>,
    adopt: impl FnOnce(Record, &Mark) -> Record,
    mark: Option<&Mark>,
) -> Result<Option<Decision>, Need> {
    Ok(match (&life.stored_record, mark) {
        // [other-cloud] Either the cloud has moved, or the record is older than this field.
        (Ok(Some(record)), _) if record.cloud.as_ref() != Some(&life.address) => {
            let mut record = record.clone();
            record.cloud = Some(life.address.clone());
            Some(store(record))
        }
        // [lost-record] The mark has the token.
        (Ok(None), Some(mark)) if Record::can_adopt(mark) => {
            Some(begin_record(life, |record| adopt(record, mark))?)
        }
        _ => None,
    })
}

/// [other-cloud] What to say of a resource that is not found, if this is not the cloud that made it.
///
/// Another cloud may take the same credentials, and would say "not found" about all that we have.
pub fn at_other_cloud(life: &Life<impl Kind>, what: &str) -> Option<Report> {
    let (there, here) = (life.record()?.cloud.as_ref()?, &life.address);
    let annotation = life.names.launch_annotation;
    (there != here).then(|| {
        reasons::OTHER_CLOUD.because(format!(
            "The {what} belongs to the cloud at {there}, and the one at {here} does not have it. \
             Correct the address, in the manager's --cloud-endpoint or in the credentials. If the \
             two are the same cloud, take \"cloud\" out of the annotation {annotation}."
        ))
    })
}

/// [lost-instance] Something that the object names does not show. `advice` is for when it is gone.
pub fn missing(life: &Life<impl Kind>, what: &str, advice: &str) -> Result<Decision, Need> {
    if let Some(report) = at_other_cloud(life, what) {
        return Ok(Decision::Report(report));
    }
    if life.is_over(Wait::Absence(what.into()))? {
        return fail(life, Failure::Gone(format!("The {what} is gone. {advice}")));
    }
    let message = format!("The cloud does not show the {what}. Looking again.");
    Ok(Decision::report(reasons::NOT_FOUND, message))
}

/// [failure] Stores that only deletion is left to do. It goes in the record, since a move loses the status.
pub fn fail(life: &Life<impl Kind>, failure: Failure) -> Result<Decision, Need> {
    let failed = |mut record: Record| {
        record.failure = Some(failure);
        record
    };
    match &life.stored_record {
        Ok(Some(record)) => Ok(store(failed(record.clone()))),
        Ok(None) => begin_record(life, failed),
        Err(damaged) => Ok(Decision::Report(damaged.clone())),
    }
}

/// What `fail` has stored, as the object reports it.
pub fn failure(life: &Life<impl Kind>) -> Option<Report> {
    Some(match life.record()?.failure.as_ref()? {
        Failure::Refused(message) => Reason::INVALID_SPEC.because(message),
        Failure::Gone(message) => reasons::GONE.because(message),
    })
}

/// How a deleted object knows of the resource that it is to end.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Sought {
    /// The object names it, and it is among those that were found.
    NamedAndFound,
    /// The object names it, and it is not.
    NamedAndMissing,
    /// A create may have been sent.
    Unnamed,
}

/// What is there to end. The id usually leads to it. The token must do so if the object was deleted
/// before we stored the id, or if someone gave it one of their own after our create.
///
/// `named` is the search by id, if the object has one, and `made` is whatever bears the token.
pub fn seek<'a, R, N>(
    named: &Option<Search<'a, R>>,
    made: Result<&'a Vec<R>, N>,
) -> Result<(&'a [R], Sought), N> {
    Ok(match named {
        Some(Search::Ours(ours)) => (std::slice::from_ref(*ours), Sought::NamedAndFound),
        Some(_) => (made?, Sought::NamedAndMissing),
        None => (made?, Sought::Unnamed),
    })
}

/// What comes next for the resources of a deleted object.
#[derive(Debug, PartialEq)]
pub enum Ending<'a, R> {
    End(&'a R),
    Wait(Report),
    /// We are sure that nothing is left, and that nothing is on its way.
    Over,
}

/// [no-leak] `found` is all of ours that the cloud shows.
pub fn ending<'a, R: Owned>(
    life: &Life<impl Kind>,
    what: &str,
    found: &'a [R],
    sought: Sought,
) -> Result<Ending<'a, R>, Need> {
    let wait = |message: String| Ok(Ending::Wait(reasons::DELETING.because(message)));
    if found.is_empty()
        && let Some(report) = at_other_cloud(life, what)
    {
        return Ok(Ending::Wait(report));
    }

    // [operation] It will make something, whether or not the object is still there.
    if sought == Sought::Unnamed && *life.operation.need()? == Some(Operation::Pending) {
        return wait(format!(
            "The {what} is still being made. It is ended once it is there."
        ));
    }

    if let Some(live) = found.iter().find(|it| it.state().is_live()) {
        // A move pauses the Cluster and then deletes this object, and the two reach us by
        // different watches. If we saw only the second, we would end what has been moved.
        life.read_past_caches.need()?;
        return Ok(Ending::End(live));
    }
    if let Some(going) = found.iter().find(|it| *it.state() == State::Terminating) {
        return wait(format!("The {} {} is ending.", going.kind(), going.id()));
    }

    // A create may be on its way, or hidden by reads that lag. One that has ended shows that
    // there is no other, unless it may be what a failed attempt has left behind. The record
    // cannot rule that out by its count alone, since one that was lost counts from nought again.
    let is_only_attempt = || -> Result<bool, Need> {
        Ok(life.record().is_none_or(|record| record.attempt == 0)
            && (*life.operation.need()? == Some(Operation::Succeeded)
                || !*life.has_operations.need()?))
    };
    let is_sure = match sought {
        Sought::NamedAndFound => true,
        Sought::NamedAndMissing => life.is_over(Wait::Absence(what.into()))?,
        Sought::Unnamed if !found.is_empty() && is_only_attempt()? => true,
        Sought::Unnamed => life.is_over(Wait::Create(what.into()))?,
    };
    if !is_sure {
        return wait(format!(
            "The cloud shows no {what}. Waiting out any create that is still on its way."
        ));
    }
    Ok(Ending::Over)
}

/// Failures that pass by themselves.
pub const OUTAGES: &[Reason] = &[Reason::CLOUD_UNAVAILABLE, Reason::THROTTLED];

/// [lost-record] For a deleted object that has no record. Most likely it never had one, and has made
/// nothing. But it may have lost it, so `recover` is given a new one, and gives back a record that
/// leads to something live, if there is such. `None` means that the object may go.
///
/// Credentials that have never worked must not keep the object for ever. Nor must a cloud that has
/// never answered. So a failure keeps it only if the same credentials have made the cluster's
/// balancer, which needs them again anyway, or if it `is_worth_waiting` for.
pub fn recover_for_deletion<N: From<Need>>(
    life: &Life<impl Kind>,
    is_worth_waiting: impl FnOnce(Reason) -> bool,
    recover: impl FnOnce(Record) -> Result<Option<Record>, N>,
) -> Result<Option<Decision>, N> {
    if !life.object.is_on_api_server() {
        return Ok(None);
    }
    let original = life.credentials.clusters_account.as_ref();
    let account = match life.account.need()? {
        Ok(account) => account,
        Err(failed) => {
            let waits = original.is_some() || is_worth_waiting(failed.reason);
            return Ok(waits.then(|| Decision::Report(failed.clone())));
        }
    };
    if let Some(record) = recover(life.new_record(account))? {
        return Ok(Some(store(record)));
    }
    // [no-leak] The token has been swapped since, and "not found" says nothing of the old account.
    if let Some(original) = original.filter(|it| *it != account) {
        let source = &life.credentials.current.source;
        let message = format!("Restore credentials for the account {original}, in {source}.");
        return Ok(Some(Decision::report(Reason::WRONG_ACCOUNT, message)));
    }
    // [no-leak] The record may have been lost just after a create was sent.
    let message = "There is no launch record. Waiting out any create that is still on its way.";
    let is_sure = life.is_over(Wait::Create("lost record".into()))?;
    Ok((!is_sure).then(|| Decision::report(reasons::DELETING, message)))
}

/// For a deleted machine or pool that names nothing by its id. `None` if its record leads on.
/// `is_barren` says that it never had bootstrap data, and so has made nothing.
pub fn without_id<R, N: From<Need>>(
    life: &Life<impl Kind>,
    is_barren: bool,
    has_answered_before: bool,
    made: Result<&Vec<R>, N>,
) -> Result<Option<Decision>, N> {
    let recover = |record| Ok::<_, N>((!made?.is_empty()).then_some(record));
    // [no-leak] If the cluster has been ready, even credentials that are refused now may have launched something.
    let is_worth_waiting = |reason| {
        has_answered_before && (OUTAGES.contains(&reason) || reason == Reason::CREDENTIALS_REFUSED)
    };
    let let_go = Decision::act(Chore::RemoveFinalizer);
    Ok(match &life.stored_record {
        Ok(Some(_)) => None,
        // Nothing else could lead us to what it has made.
        Err(damaged) => Some(Decision::Report(damaged.clone())),
        Ok(None) if is_barren => Some(let_go),
        Ok(None) => recover_for_deletion(life, is_worth_waiting, recover)?.or(Some(let_go)),
    })
}

/// [ownership] What to say of a live resource that the object names by its id, and that has no mark.
pub fn unmarked(resource: &impl Owned) -> Report {
    let (kind, id) = (resource.kind(), resource.id());
    reasons::NOT_OURS.because(format!(
        "The {kind} {id} has lost its mark, so it is left as it is. Give it its tags back, or \
         delete it at the cloud."
    ))
}
