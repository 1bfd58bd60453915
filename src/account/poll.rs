//! Once a period, lists each account: that is how we notice what stopped or vanished, and what has no object.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use futures::future::join_all;

use super::credentials::{id_of, open};
use super::inventory::Inventory;
use super::{Key, Source};
use crate::cloud::{Filter, Mark, ProviderId};
use crate::controller::{Context, Object, Queue, Record, Report};

/// A live cloud resource that carries our mark, but that no object claims: its kind, id and former object.
pub type Orphan = (&'static str, String, String);

/// The objects that have launched in one account, and their credentials.
#[derive(Default)]
struct Users<'a> {
    sources: BTreeSet<Source>,
    objects: Vec<(&'a Queue, String, String)>,
}

/// One round. Rounds may overlap, so that an account whose list hangs holds up no other.
pub async fn poll(ctx: Arc<Context>) {
    let (ctx, accounts) = (&*ctx, users(&ctx));
    ctx.accounts.known.lock().retain(|key, account| match key {
        Key::Account(id) if accounts.contains_key(id) => true,
        _ => Arc::strong_count(account) > 1 || account.throttle.is_busy(),
    });
    let lists = join_all(
        accounts
            .iter()
            .map(|(account, users)| list(ctx, account, users)),
    );
    if let (_, Err(error)) = tokio::join!(lists, learn_own_account(ctx)) {
        tracing::warn!("{}", error.message);
    }
    let known = ctx.accounts.known.lock();
    for kind in ["instance", "load balancer"] {
        let count = |account: &super::Account| {
            account
                .orphans
                .lock()
                .iter()
                .filter(|it| it.0 == kind)
                .count()
        };
        ctx.metrics
            .orphans(kind, known.values().map(|account| count(account)).sum());
    }
}

fn users(ctx: &Context) -> BTreeMap<String, Users<'_>> {
    fn add<'a>(
        users: &mut Users<'a>,
        queue: &'a Queue,
        object: &impl Object,
        secret: Option<String>,
    ) {
        users
            .sources
            .insert(secret.map(|secret| (object.ns().into(), secret)));
        users
            .objects
            .push((queue, object.ns().into(), object.name().into()));
    }
    let (mut accounts, clusters, machines) =
        (BTreeMap::new(), &ctx.caches.clusters, &ctx.caches.machines);
    for cluster in clusters
        .all()
        .iter()
        .map(|it| &**it)
        .filter(|it| ctx.selects(*it))
    {
        if let Ok(Some(record)) = Record::of(cluster) {
            add(
                accounts.entry(record.account).or_default(),
                &clusters.queue,
                cluster,
                record.secret,
            );
        }
    }
    for machine in machines
        .all()
        .iter()
        .map(|it| &**it)
        .filter(|it| ctx.selects(*it))
    {
        if let Ok(Some(record)) = Record::of(machine) {
            add(
                accounts.entry(record.account).or_default(),
                &machines.queue,
                machine,
                record.secret,
            );
        } else if let Some(ProviderId { account, .. }) = machine
            .spec
            .provider_id
            .as_deref()
            .and_then(ProviderId::parse)
        {
            add(
                accounts.entry(account.into()).or_default(),
                &machines.queue,
                machine,
                ctx.cluster_secret(machine),
            );
        }
    }
    let mut own = ctx.accounts.own.lock();
    *own = accounts
        .iter()
        .find(|(_, users)| users.sources.contains(&None))
        .map(|(id, _)| id.clone())
        .or(own.take());
    own.iter().for_each(|own| {
        accounts
            .entry(own.clone())
            .or_default()
            .sources
            .extend([None])
    });
    accounts
}

async fn learn_own_account(ctx: &Context) -> Result<(), Report> {
    if ctx.flags.cloud_token_file.is_some() && ctx.accounts.own.lock().is_none() {
        let account = id_of(open(ctx, None, None)).await?;
        *ctx.accounts.own.lock() = Some(account);
    }
    Ok(())
}

/// Lists the account with the first credentials that work, then has its objects compared with the result.
async fn list(ctx: &Context, id: &str, users: &Users<'_>) {
    let account = ctx.accounts.get(Key::Account(id.into()), &ctx.flags);
    let Ok(_listing) = account.listing.try_lock() else {
        return;
    };
    let mut is_listed = false;
    for source in &users.sources {
        let secret = source
            .as_ref()
            .and_then(|(namespace, name)| ctx.caches.secrets.get(namespace, name));
        // The objects that need missing credentials say so themselves.
        let session = open(ctx, secret.as_deref(), Some(id))
            .ok()
            .filter(|_| secret.is_some() == source.is_some());
        let Some(session) = session.filter(|_| !is_listed) else {
            continue;
        };
        match session
            .refresh(ctx.flags.namespace().map_or(Filter::All, Filter::Namespace))
            .await
        {
            Ok(()) => is_listed = true,
            Err(error) => tracing::warn!(
                account = id,
                "the list failed. {}",
                Report::from(error).message
            ),
        }
    }
    if is_listed {
        let (found, mut known) = (
            orphans(ctx, &account.inventory.lock()),
            account.orphans.lock(),
        );
        for (kind, resource, made_for) in found.difference(&known) {
            tracing::warn!(
                account = id,
                made_for,
                "the {kind} {resource} is orphaned, unless its object was moved"
            );
        }
        *known = found;
    } else {
        account.inventory.lock().list_failed();
        // The manager's token may have been changed for another account's.
        ctx.accounts.own.lock().take_if(|own| own == id);
    }
    users
        .objects
        .iter()
        .for_each(|(queue, namespace, name)| queue.nudge(namespace, name));
}

/// They are reported and never deleted: they may be another management cluster's, or wait for a restore.
fn orphans(ctx: &Context, inventory: &Inventory) -> BTreeSet<Orphan> {
    fn launched(object: &impl Object, mark: &Mark) -> bool {
        Record::of(object)
            .is_ok_and(|record| record.is_some_and(|record| record.launched(object, Some(mark))))
    }
    let is_watched = |mark: &&Mark| {
        ctx.flags
            .namespace()
            .is_none_or(|ours| ours == mark.namespace)
    };
    let mut orphans = BTreeSet::new();
    for instance in inventory.instances.values().filter(|it| it.state.is_live()) {
        let Some(mark) = instance.mark.as_ref().filter(is_watched) else {
            continue;
        };
        let machine = ctx.caches.machines.get(&mark.namespace, &mark.name);
        let named = machine
            .as_ref()
            .and_then(|it| ProviderId::parse(it.spec.provider_id.as_deref()?));
        if named.is_none_or(|named| named.id != instance.id)
            && !machine.is_some_and(|it| launched(&*it, mark))
        {
            orphans.insert((
                "instance",
                instance.id.clone(),
                format!("{}/{}", mark.namespace, mark.name),
            ));
        }
    }
    for balancer in inventory.balancers.values().filter(|it| it.state.is_live()) {
        let Some(mark) = balancer.mark.as_ref().filter(is_watched) else {
            continue;
        };
        if !ctx
            .caches
            .clusters
            .get(&mark.namespace, &mark.name)
            .is_some_and(|it| launched(&*it, mark))
        {
            orphans.insert((
                "load balancer",
                balancer.id.clone(),
                format!("{}/{}", mark.namespace, mark.name),
            ));
        }
    }
    orphans
}
