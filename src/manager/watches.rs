//! What we watch, and whom each change wakes. `docs/architecture.md` says which owner reference goes with each.

use std::sync::Arc;

use kube::runtime::watcher::Config;
use kube::{Api, Client, Resource};

use crate::account::secrets_of;
use crate::api::{AcmeCluster, AcmeMachine, CREDENTIALS_LABEL};
use crate::capi::{self, Cluster, Machine};
use crate::controller::{Change, Context, Object, Queue, Stored};

pub async fn run(ctx: Arc<Context>, client: Client) {
    fn api<K: Object>(ctx: &Context, client: &Client) -> Api<K> {
        ctx.flags.namespace().map_or_else(
            || Api::all(client.clone()),
            |name| Api::namespaced(client.clone(), name),
        )
    }
    // Small pages, since each is held whole, as text, while it is parsed.
    let (ctx, client, caches, all) = (&*ctx, &client, &ctx.caches, || {
        Config::default().page_size(100)
    });
    tokio::join!(
        caches
            .machines
            .watch(api(ctx, client), all(), |change| machine_changed(
                ctx, &change
            )),
        caches
            .clusters
            .watch(api(ctx, client), all(), |change| cluster_changed(
                ctx, &change
            )),
        caches
            .templates
            .watch(api(ctx, client), all(), |change| wake_itself(
                &ctx.caches.templates.queue,
                &change
            )),
        caches
            .core_machines
            .watch(api(ctx, client), all(), |change| core_machine_changed(
                ctx, &change
            )),
        caches
            .core_clusters
            .watch(api(ctx, client), all(), |change| core_cluster_changed(
                ctx, &change
            )),
        // By label, so that other people's Secrets cost us nothing.
        caches
            .secrets
            .watch(api(ctx, client), all().labels(CREDENTIALS_LABEL), |it| {
                secret_changed(ctx, it.object())
            }),
    );
}

pub async fn synced(ctx: &Context) {
    let caches = &ctx.caches;
    tokio::join!(
        caches.machines.synced(),
        caches.clusters.synced(),
        caches.templates.synced()
    );
    tokio::join!(
        caches.core_machines.synced(),
        caches.core_clusters.synced(),
        caches.secrets.synced()
    );
}

/// The generation alone would miss owners, finalizers and the pause annotation. A change to the status alone is
/// usually ours, and must not cut a backoff short.
fn wake_itself<K: Object>(queue: &Queue, change: &Change<'_, K>) {
    let is_edited = change.touches(|object| {
        let meta = object.meta();
        (
            &meta.uid,
            meta.generation,
            &meta.labels,
            &meta.annotations,
            &meta.finalizers,
            &meta.owner_references,
        )
    });
    let object = change.object();
    if is_edited {
        queue.wake(object.ns(), object.name())
    } else {
        queue.nudge(object.ns(), object.name())
    }
}

fn machine_changed(ctx: &Context, change: &Change<'_, Stored<AcmeMachine>>) {
    wake_itself(&ctx.caches.machines.queue, change);
    // Its cluster and its Secret may have been waiting for it to go.
    if let Change::Removed(machine) = *change {
        secrets_of(machine, None)
            .for_each(|secret| ctx.caches.secrets.queue.wake(machine.ns(), &secret));
        ctx.caches
            .clusters
            .wake_where(machine.ns(), Object::is_deleting);
    }
}

fn cluster_changed(ctx: &Context, change: &Change<'_, Stored<AcmeCluster>>) {
    wake_itself(&ctx.caches.clusters.queue, change);
    let cluster = change.object();
    if change.touches(|it| (&it.spec, capi::cluster_name(it))) {
        capi::cluster_name(cluster)
            .into_iter()
            .for_each(|name| wake_members(ctx, cluster.ns(), name));
        // It may have let go of a Secret.
        ctx.caches.secrets.wake_where(cluster.ns(), |_| true);
    }
}

fn core_machine_changed(ctx: &Context, change: &Change<'_, Stored<Machine>>) {
    let machine = change.object();
    if change.touches(|it| (&it.spec, &it.meta().labels))
        && let Some(name) = machine.spec.infrastructure_ref.to::<AcmeMachine>()
    {
        ctx.caches.machines.queue.wake(machine.ns(), name);
    }
}

/// A Cluster's conditions change all the time. Our view holds only its pause, its references and its readiness.
fn core_cluster_changed(ctx: &Context, change: &Change<'_, Stored<Cluster>>) {
    let cluster = change.object();
    if change.touches(|it| (&it.spec, it.infrastructure_provisioned())) {
        wake_members(ctx, cluster.ns(), cluster.name());
        if let Some(name) = cluster.spec.infrastructure_ref.to::<AcmeCluster>() {
            ctx.caches.clusters.queue.wake(cluster.ns(), name);
        }
    }
}

/// A corrected token takes effect at once, not after a backoff.
fn secret_changed(ctx: &Context, secret: &impl Object) {
    let (namespace, name) = (secret.ns(), secret.name());
    ctx.caches.secrets.queue.wake(namespace, name);
    ctx.caches.clusters.wake_where(namespace, |it| {
        secrets_of(it, it.secret()).any(|used| used == name)
    });
    let machines = &ctx.caches.machines;
    machines.wake_where(namespace, |it| {
        secrets_of(it, ctx.cluster_secret(it).as_deref()).any(|used| used == name)
    });
}

fn wake_members(ctx: &Context, namespace: &str, cluster: &str) {
    // A machine that core has not labelled yet may belong to any cluster.
    ctx.caches.machines.wake_where(namespace, |it| {
        capi::cluster_name(it).is_none_or(|name| name == cluster)
    });
    ctx.caches
        .templates
        .wake_where(namespace, |it| capi::cluster_name(it) == Some(cluster));
}
