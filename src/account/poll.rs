//! Once a period, lists each account: that is how we notice what stopped or vanished, and what has no object.

use std::collections::{BTreeMap, BTreeSet};

use futures::future::join_all;

use super::credentials::open;
use super::inventory::Inventory;
use crate::cloud::{Filter, Mark, ProviderId, State};
use crate::controller::{Context, Object, Record, Report};

/// The namespace and name of a Secret, or `None` for the manager's own credentials.
type Source = Option<(String, String)>;

/// A cloud resource that carries our mark, but that no object claims.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Orphan {
    kind: &'static str,
    account: String,
    id: String,
    made_for: String,
}

#[derive(Default)]
pub struct Poller {
    /// The account of the manager's own credentials. It is listed even when no object uses it.
    own_account: Option<String>,
    orphans: BTreeSet<Orphan>,
}

impl Poller {
    pub async fn poll(&mut self, ctx: &Context) {
        let mut accounts = accounts_in_use(ctx);
        if let Some(own) = self.own_account(ctx, &accounts).await {
            accounts.entry(own).or_default().insert(None);
        }
        let lists = join_all(accounts.iter().map(|(account, sources)| list(ctx, account, sources))).await;

        let mut orphans = BTreeSet::new();
        for (account, listed) in accounts.keys().zip(lists) {
            // Its token may have been changed for another account's.
            self.own_account.take_if(|own| listed.is_none() && own == account);
            let as_before = || self.orphans.iter().filter(|orphan| orphan.account == *account).cloned().collect();
            orphans.extend(listed.unwrap_or_else(as_before));
        }
        for Orphan { kind, account, id, made_for } in orphans.difference(&self.orphans) {
            tracing::warn!(
                account,
                id,
                made_for,
                "an orphaned {kind} has no object; delete it at the cloud if it is unwanted"
            );
        }
        for kind in ["instance", "load balancer"] {
            ctx.metrics.orphans(kind, orphans.iter().filter(|orphan| orphan.kind == kind).count());
        }
        self.orphans = orphans;

        ctx.accounts.retain(|account| accounts.contains_key(account));
        ctx.forget_idle_lanes();
        ctx.caches.clusters.all().iter().for_each(|cluster| ctx.queues.clusters.nudge(cluster.ns(), cluster.name()));
        ctx.caches.machines.all().iter().for_each(|machine| ctx.queues.machines.nudge(machine.ns(), machine.name()));
    }

    async fn own_account(&mut self, ctx: &Context, in_use: &BTreeMap<String, BTreeSet<Source>>) -> Option<String> {
        let recorded = in_use.iter().find(|(_, sources)| sources.contains(&None));
        self.own_account = recorded.map(|(account, _)| account.clone()).or(self.own_account.take());
        if self.own_account.is_none() && ctx.flags.cloud_token_file.is_some() {
            match async { Ok::<_, Report>(open(ctx, None, None)?.identity().await?) }.await {
                Ok(identity) => self.own_account = Some(identity.account),
                Err(error) => tracing::warn!("{}", error.message),
            }
        }
        self.own_account.clone()
    }
}

/// Each account that one of our objects has launched in, with the credentials that should reach it.
fn accounts_in_use(ctx: &Context) -> BTreeMap<String, BTreeSet<Source>> {
    let mut accounts = BTreeMap::<_, BTreeSet<_>>::new();
    let mut add = |namespace: &str, account: String, secret: Option<String>| {
        accounts.entry(account).or_default().insert(secret.map(|secret| (namespace.to_owned(), secret)));
    };
    for cluster in ctx.caches.clusters.all().iter().filter(|cluster| ctx.selects(&***cluster)) {
        if let Ok(Some(record)) = Record::of(&**cluster) {
            add(cluster.ns(), record.account, record.secret);
        }
    }
    for machine in ctx.caches.machines.all().iter().filter(|machine| ctx.selects(&***machine)) {
        if let Ok(Some(record)) = Record::of(&**machine) {
            add(machine.ns(), record.account, record.secret);
        } else if let Some(named) = machine.spec.provider_id.as_deref().and_then(ProviderId::parse) {
            add(machine.ns(), named.account.into(), ctx.cluster_secret(&**machine));
        }
    }
    accounts
}

/// Lists the account with the first credentials that work, and returns its orphans.
async fn list(ctx: &Context, account: &str, sources: &BTreeSet<Source>) -> Option<Vec<Orphan>> {
    let filter = ctx.flags.namespace().map_or(Filter::All, Filter::Namespace);
    for source in sources {
        let secret = source.as_ref().and_then(|(namespace, name)| ctx.caches.secrets.get(namespace, name));
        // The objects that need missing credentials say so themselves.
        if secret.is_some() == source.is_some()
            && let Ok(session) = open(ctx, secret.as_deref(), Some(account))
        {
            match session.refresh(filter).await {
                Ok(()) => return Some(orphans(ctx, account, &session.account.inventory.lock())),
                Err(error) => tracing::warn!(account, "the account was not listed. {}", Report::from(error).message),
            }
        }
    }
    ctx.accounts.list_failed(account);
    None
}

/// They are reported and never deleted: they may be another management cluster's, or wait for a restore.
fn orphans(ctx: &Context, account: &str, inventory: &Inventory) -> Vec<Orphan> {
    fn launched(object: &impl Object, mark: &Mark) -> bool {
        Record::of(object).is_ok_and(|record| record.is_some_and(|record| record.launched(object, Some(mark))))
    }
    let machine_claims = |id: &str, mark: &Mark| {
        ctx.caches.machines.get(&mark.namespace, &mark.name).is_some_and(|machine| {
            let named = machine.spec.provider_id.as_deref().and_then(ProviderId::parse);
            named.is_some_and(|named| named.id == id) || launched(&*machine, mark)
        })
    };
    let cluster_claims =
        |mark: &Mark| ctx.caches.clusters.get(&mark.namespace, &mark.name).is_some_and(|it| launched(&*it, mark));
    let orphan = |kind, id: &str, state: &State, mark: &Option<Mark>, claims: &dyn Fn(&Mark) -> bool| {
        let mark = mark.as_ref().filter(|mark| ctx.flags.namespace().is_none_or(|ours| ours == mark.namespace))?;
        let made_for = || format!("{}/{}", mark.namespace, mark.name);
        (state.is_live() && !claims(mark)).then(|| Orphan {
            kind,
            account: account.into(),
            id: id.into(),
            made_for: made_for(),
        })
    };
    let instances = inventory.instances.values();
    let instances = instances
        .filter_map(|it| orphan("instance", &it.id, &it.state, &it.mark, &|mark| machine_claims(&it.id, mark)));
    let balancers = inventory.balancers.values();
    instances
        .chain(balancers.filter_map(|it| orphan("load balancer", &it.id, &it.state, &it.mark, &cluster_claims)))
        .collect()
}
