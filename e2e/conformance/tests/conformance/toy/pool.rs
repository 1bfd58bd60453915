//! The toy's pools. A group is the instances whose names start alike, and each member has a ToyMachine.

use std::{fs, sync::Arc, time::Duration};

use anyhow::Result;
use base64::{Engine, prelude::BASE64_STANDARD};
use capi_testbed::builders::{
    CLUSTER_NAME_LABEL, DELETE_FOR_MOVE_ANNOTATION, PAUSED_ANNOTATION, POOL_NAME_LABEL,
    PRE_TERMINATE_HOOK_PREFIX,
};
use serde_json::{Value, json};

use super::{
    API_VERSION, FINALIZER, Mistake::*, Toy, annotated, cloud, condition, has_finalizer,
    is_deleting, makes, owner, text,
};

pub async fn reconcile(toy: &Toy, pool: &Value) -> Result<()> {
    let has = |mistake| makes(pool, mistake);
    let cluster = toy.find(pool, "Cluster", cluster_name(pool));
    let moving = annotated(pool, DELETE_FOR_MOVE_ANNOTATION);
    let paused = (in_paused_cluster(toy, pool) && !has(PoolIgnoresPause))
        || (annotated(pool, PAUSED_ANNOTATION) && !has(PoolIgnoresAnnotation))
        || moving;
    if is_deleting(pool) && (!paused || (moving && has(PoolDeletesOnMove))) {
        return delete(toy, pool).await;
    }
    if paused {
        let conditions = (!has(PoolHasNoPaused)).then(|| condition(pool, "Paused", true, "Paused"));
        return toy.report(pool, json!({"conditions": conditions})).await;
    }
    let machine_pool =
        owner(pool, "MachinePool").and_then(|name| toy.find(pool, "MachinePool", name));
    let provisioned = cluster.is_some_and(|cluster| {
        cluster["status"]["initialization"]["infrastructureProvisioned"] == true
    });
    let Some(machine_pool) = machine_pool.filter(|_| provisioned && !has(PoolNeverReady)) else {
        return Ok(());
    };
    if !has_finalizer(pool) {
        return toy.set_finalizer(pool, true).await;
    }
    if has(PoolGoesByMembers) && members(toy, pool).iter().any(|it| has_not_looked_again(it)) {
        return Ok(());
    }
    let wanted = machine_pool["spec"]["replicas"].as_u64().unwrap() as usize;
    resize(toy, pool, &machine_pool, wanted).await?;
    if has_machines(pool) {
        follow_members(toy, pool, text(&machine_pool, "name")).await?;
    }
    report(toy, pool, wanted).await
}

/// Its instance is gone, and no event has ended its backoff.
fn has_not_looked_again(member: &Value) -> bool {
    !cloud::file(member, text(member, "name")).exists()
        && member["metadata"]["annotations"].is_null()
}

fn has_machines(pool: &Value) -> bool {
    ![
        PoolHasNoMachines,
        PoolReusesIds,
        PoolAbandonsMember,
        PoolListsOtherIds,
        PoolListsTooFew,
        PoolListsPhantom,
    ]
    .into_iter()
    .any(|mistake| makes(pool, mistake))
}

fn cluster_name(object: &Value) -> &str {
    object["metadata"]["labels"][CLUSTER_NAME_LABEL]
        .as_str()
        .unwrap_or_default()
}

fn in_paused_cluster(toy: &Toy, object: &Value) -> bool {
    let cluster = toy.find(object, "Cluster", cluster_name(object));
    cluster.is_some_and(|cluster| cluster["spec"]["paused"] == true)
}

fn group(pool: &Value) -> String {
    let key = if makes(pool, PoolKeysOnUid) {
        "uid"
    } else {
        "name"
    };
    format!("{}-{}", text(pool, "namespace"), text(pool, key))
}

/// Sorted.
fn instances(pool: &Value) -> Vec<String> {
    instances_of(pool, &group(pool))
}

fn instances_of(object: &Value, group: &str) -> Vec<String> {
    let prefix = format!("{group}-m");
    let files = fs::read_dir(cloud::file(object, "")).into_iter().flatten();
    let names = files.map(|entry| entry.unwrap().file_name().into_string().unwrap());
    let mut names = Vec::from_iter(names.filter(|name| name.starts_with(&prefix)));
    names.sort();
    names
}

async fn resize(toy: &Toy, pool: &Value, machine_pool: &Value, wanted: usize) -> Result<()> {
    let has = |mistake| makes(pool, mistake);
    let live = instances(pool);
    // The note is the size that was last asked for.
    let grows = if has(PoolNeverGrows) {
        pool["status"]["note"].is_null() && live.is_empty()
    } else if has(PoolNeverReplaces) || has(PoolListsPhantom) {
        pool["status"]["note"] != json!(wanted.to_string())
    } else {
        !has(PoolReusesIds) || has_been_short_for_a_while(pool, live.len() < wanted)?
    };
    if grows && live.len() < wanted {
        let name = &machine_pool["spec"]["template"]["spec"]["bootstrap"]["dataSecretName"];
        let metadata = json!({"namespace": text(pool, "namespace"), "name": name});
        let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata});
        let secret = toy.objects.get(&secret).await?.unwrap_or_default();
        let data = secret["data"]["value"]
            .as_str()
            .filter(|_| !has(PoolPassesNoUserData));
        let data = BASE64_STANDARD.decode(data.unwrap_or_default())?;
        toy.made.lock().insert(text(pool, "uid").to_owned());
        cloud::put(pool, &format!(".groups/{}", group(pool)), "")?;
        while instances(pool).len() < wanted {
            let name = |number: u32| format!("{}-m{number}", group(pool));
            // User data outlives its instance, and so keeps a number from being given again.
            let trace = |name: &String| {
                if has(PoolReusesIds) {
                    name.clone()
                } else {
                    format!(".data/{name}")
                }
            };
            let instance = (0..)
                .map(name)
                .find(|name| !cloud::file(pool, &trace(name)).exists())
                .unwrap();
            cloud::put(pool, &format!(".data/{instance}"), &data)?;
            cloud::put(pool, &instance, "running")?;
        }
    }
    if has(PoolHidesSpare) {
        cloud::put(pool, &format!("{}-spare", group(pool)), "running")?;
    }
    let shrinks = !has(PoolNeverShrinks) && !has(PoolAbandonsMember);
    for instance in live.iter().skip(wanted).filter(|_| shrinks) {
        if has_machines(pool) && !has(PoolMislabelsMembers) {
            delete_machine(toy, pool, instance).await?;
        } else {
            cloud::remove(pool, instance);
        }
    }
    Ok(())
}

/// Long enough for a listing to show that a member was gone.
fn has_been_short_for_a_while(pool: &Value, is_short: bool) -> Result<bool> {
    let mark = format!(".short/{}", group(pool));
    if !is_short {
        cloud::remove(pool, &mark);
        return Ok(false);
    }
    cloud::put(pool, &mark, "")?;
    let since = cloud::file(pool, &mark).metadata()?.modified()?;
    Ok(since.elapsed()? >= Duration::from_secs(3))
}

/// One that core does not hold yet would only be made again.
async fn delete_machine(toy: &Toy, pool: &Value, instance: &str) -> Result<()> {
    match toy.find(pool, "Machine", instance) {
        Some(machine) if machine["metadata"]["finalizers"].is_array() && !is_deleting(&machine) => {
            toy.objects.delete(&machine).await
        }
        _ => Ok(()),
    }
}

fn members(toy: &Toy, pool: &Value) -> Vec<Arc<Value>> {
    let mut all = toy.all(text(pool, "namespace"), "ToyMachine");
    all.retain(|member| owner(member, "ToyMachinePool") == Some(text(pool, "name")));
    all
}

async fn follow_members(toy: &Toy, pool: &Value, pool_name: &str) -> Result<()> {
    let live = instances(pool);
    let label = if makes(pool, PoolMislabelsMembers) {
        "another"
    } else {
        pool_name
    };
    for instance in live
        .iter()
        .filter(|name| toy.find(pool, "ToyMachine", name).is_none())
    {
        let owner = json!({"apiVersion": API_VERSION, "kind": "ToyMachinePool", "name": text(pool, "name"), "uid": text(pool, "uid")});
        let member = json!({
            "apiVersion": API_VERSION, "kind": "ToyMachine",
            "metadata": {
                "namespace": text(pool, "namespace"), "name": instance, "finalizers": [FINALIZER], "ownerReferences": [owner],
                "labels": {POOL_NAME_LABEL: label, CLUSTER_NAME_LABEL: cluster_name(pool)},
            },
            "spec": {"mistakes": pool["spec"]["mistakes"], "cloud": pool["spec"]["cloud"], "providerID": format!("toy://{instance}")},
        });
        toy.objects.create(&member).await?;
    }
    for member in members(toy, pool) {
        let name = text(&member, "name");
        if !live.iter().any(|instance| instance == name) {
            delete_machine(toy, pool, name).await?;
        }
    }
    Ok(())
}

async fn report(toy: &Toy, pool: &Value, wanted: usize) -> Result<()> {
    let has = |mistake| makes(pool, mistake);
    let suffix = if has(PoolListsOtherIds) { "-x" } else { "" };
    let mut ids = Vec::from_iter(
        instances(pool)
            .iter()
            .map(|instance| json!(format!("toy://{instance}{suffix}"))),
    );
    let listed = pool["spec"]["providerIDList"]
        .as_array()
        .cloned()
        .unwrap_or_default();
    if has(PoolListsTooFew) {
        ids.truncate(1);
    } else if has(PoolAbandonsMember) {
        ids.truncate(wanted);
    } else if has(PoolListsPhantom) {
        ids.resize(wanted, json!("toy://phantom"));
    } else if (has(PoolListsLost) || has(PoolReusesIds)) && listed.len() == wanted {
        ids.clone_from(&listed);
    }
    if ids != listed {
        return toy
            .patch(pool, json!({"spec": {"providerIDList": ids}}))
            .await;
    }
    let replicas = match ids.len() {
        2 if has(PoolMiscounts) => Some(1),
        0 if has(PoolOmitsZero) => None,
        count => Some(count),
    };
    let status = json!({
        "ready": true, "replicas": replicas, "note": wanted.to_string(),
        "initialization": (!has(PoolOnlyReady)).then(|| json!({"provisioned": true})),
        "capacity": (!has(PoolHasNoCapacity)).then(|| json!({"cpu": 2, "memory": "4Gi"})),
        "infrastructureMachineKind": has_machines(pool).then_some("ToyMachine"),
        "conditions": condition(pool, "Ready", true, "Ready"),
    });
    toy.report(pool, status).await
}

/// True while a hook holds the Machine of this instance.
fn is_held(toy: &Toy, object: &Value, instance: &str) -> bool {
    let machine = toy.find(object, "Machine", instance);
    let annotations = machine
        .as_ref()
        .and_then(|it| it["metadata"]["annotations"].as_object());
    let mut keys = annotations.into_iter().flat_map(|it| it.keys());
    keys.any(|key| key.starts_with(PRE_TERMINATE_HOOK_PREFIX)) && !makes(object, PoolSkipsDrain)
}

async fn delete(toy: &Toy, pool: &Value) -> Result<()> {
    let has = |mistake| makes(pool, mistake);
    if instances(pool).iter().any(|it| is_held(toy, pool, it)) {
        return Ok(());
    }
    let leaves = has(PoolLeavesMembers)
        || (has(PoolDeletesOnlyWhatItMade) && !toy.made.lock().contains(text(pool, "uid")));
    if !leaves {
        for instance in instances(pool) {
            cloud::remove(pool, &instance);
        }
    }
    cloud::remove(pool, &format!("{}-spare", group(pool)));
    if !has(PoolLeavesGroup) {
        cloud::remove(pool, &format!(".groups/{}", group(pool)));
    }
    if has(PoolKeepsFinalizer) {
        return Ok(());
    }
    // Their Machines are left to the garbage collector, or to the Cluster's deletion.
    for member in members(toy, pool) {
        toy.set_finalizer(&member, false).await?;
        toy.objects.delete(&member).await?;
    }
    toy.set_finalizer(pool, false).await
}

pub async fn reconcile_member(toy: &Toy, member: &Value) -> Result<()> {
    let has = |mistake| makes(member, mistake);
    let moving = annotated(member, DELETE_FOR_MOVE_ANNOTATION);
    if (moving || in_paused_cluster(toy, member)) && !(moving && has(MemberDeletesOnMove)) {
        return Ok(());
    }
    if !is_deleting(member) {
        return toy
            .report(member, json!({"initialization": {"provisioned": true}}))
            .await;
    }
    let own = text(member, "name");
    if is_held(toy, member, own) {
        return Ok(());
    }
    if has(MemberRemovesNewest) && has_finalizer(member) && cloud::file(member, own).exists() {
        let (group, _) = own.rsplit_once("-m").unwrap();
        cloud::remove(member, &instances_of(member, group).pop().unwrap());
    } else if ![
        MemberLeavesInstance,
        PoolLeavesMembers,
        PoolDeletesOnlyWhatItMade,
    ]
    .into_iter()
    .any(has)
    {
        cloud::remove(member, own);
    }
    toy.set_finalizer(member, false).await
}
