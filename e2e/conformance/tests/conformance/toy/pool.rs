//! The toy's pools. A group is the instances whose names start alike, and each member has a ToyMachine.

use std::{fs, sync::Arc, time::Duration};

use anyhow::Result;
use base64::{Engine, prelude::BASE64_STANDARD};
use capi_testbed::builders::{
    CLUSTER_NAME_LABEL, DELETE_FOR_MOVE_ANNOTATION, PAUSED_ANNOTATION, POOL_NAME_LABEL,
};
use serde_json::{Value, json};

use super::{
    API_VERSION, FINALIZER, Mistake::*, Toy, annotated, cloud, condition, has_finalizer,
    is_deleting, mistake, owner, text,
};

pub async fn reconcile(toy: &Toy, pool: &Value) -> Result<()> {
    let mistake = mistake(pool);
    let cluster = toy.find(pool, "Cluster", cluster_name(pool));
    let moving = annotated(pool, DELETE_FOR_MOVE_ANNOTATION);
    let paused = (in_paused_cluster(toy, pool) && mistake != PoolIgnoresPause)
        || (annotated(pool, PAUSED_ANNOTATION) && mistake != PoolIgnoresAnnotation)
        || moving;
    if is_deleting(pool) && (!paused || (moving && mistake == PoolDeletesOnMove)) {
        return delete(toy, pool).await;
    }
    if paused {
        let conditions =
            (mistake != PoolHasNoPaused).then(|| condition(pool, "Paused", true, "Paused"));
        return toy.report(pool, json!({"conditions": conditions})).await;
    }
    let machine_pool =
        owner(pool, "MachinePool").and_then(|name| toy.find(pool, "MachinePool", name));
    let provisioned = cluster.is_some_and(|cluster| {
        cluster["status"]["initialization"]["infrastructureProvisioned"] == true
    });
    let Some(machine_pool) = machine_pool.filter(|_| provisioned && mistake != PoolNeverReady)
    else {
        return Ok(());
    };
    if !has_finalizer(pool) {
        return toy.set_finalizer(pool, true).await;
    }
    let wanted = machine_pool["spec"]["replicas"].as_u64().unwrap() as usize;
    resize(toy, pool, &machine_pool, wanted).await?;
    if has_machines(pool) {
        follow_members(toy, pool, text(&machine_pool, "name")).await?;
    }
    report(toy, pool, wanted).await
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
    .contains(&mistake(pool))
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
    let key = if mistake(pool) == PoolKeysOnUid {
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
    let mistake = mistake(pool);
    let live = instances(pool);
    // The note is the size that was last asked for.
    let grows = match mistake {
        PoolNeverGrows => pool["status"]["note"].is_null() && live.is_empty(),
        PoolNeverReplaces | PoolListsPhantom => pool["status"]["note"] != json!(wanted.to_string()),
        PoolReusesIds => has_been_short_for_a_while(pool, live.len() < wanted)?,
        _ => true,
    };
    if grows && live.len() < wanted {
        let name = &machine_pool["spec"]["template"]["spec"]["bootstrap"]["dataSecretName"];
        let metadata = json!({"namespace": text(pool, "namespace"), "name": name});
        let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata});
        let secret = toy.objects.get(&secret).await?.unwrap_or_default();
        let data = secret["data"]["value"]
            .as_str()
            .filter(|_| mistake != PoolPassesNoUserData);
        let data = BASE64_STANDARD.decode(data.unwrap_or_default())?;
        toy.made.lock().insert(text(pool, "uid").to_owned());
        cloud::put(pool, &format!(".groups/{}", group(pool)), "")?;
        while instances(pool).len() < wanted {
            let name = |number: u32| format!("{}-m{number}", group(pool));
            // User data outlives its instance, and so keeps a number from being given again.
            let trace = |name: &String| {
                if mistake == PoolReusesIds {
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
    if mistake == PoolHidesSpare {
        cloud::put(pool, &format!("{}-spare", group(pool)), "running")?;
    }
    for instance in live.iter().skip(wanted) {
        match mistake {
            PoolNeverShrinks | PoolAbandonsMember => {}
            _ if has_machines(pool) && mistake != PoolMislabelsMembers => {
                delete_machine(toy, pool, instance).await?
            }
            _ => cloud::remove(pool, instance),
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
    let label = if mistake(pool) == PoolMislabelsMembers {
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
            "spec": {"mistake": pool["spec"]["mistake"], "cloud": pool["spec"]["cloud"], "providerID": format!("toy://{instance}")},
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
    let mistake = mistake(pool);
    let suffix = if mistake == PoolListsOtherIds {
        "-x"
    } else {
        ""
    };
    let mut ids = Vec::from_iter(
        instances(pool)
            .iter()
            .map(|instance| json!(format!("toy://{instance}{suffix}"))),
    );
    let listed = pool["spec"]["providerIDList"]
        .as_array()
        .cloned()
        .unwrap_or_default();
    match mistake {
        PoolListsTooFew => ids.truncate(1),
        PoolAbandonsMember => ids.truncate(wanted),
        PoolListsPhantom => ids.resize(wanted, json!("toy://phantom")),
        PoolListsLost | PoolReusesIds if listed.len() == wanted => ids.clone_from(&listed),
        _ => {}
    }
    if ids != listed {
        return toy
            .patch(pool, json!({"spec": {"providerIDList": ids}}))
            .await;
    }
    let replicas = match mistake {
        PoolMiscounts if ids.len() == 2 => Some(1),
        PoolOmitsZero if ids.is_empty() => Option::None,
        _ => Some(ids.len()),
    };
    let status = json!({
        "ready": true, "replicas": replicas, "note": wanted.to_string(),
        "initialization": (mistake != PoolOnlyReady).then(|| json!({"provisioned": true})),
        "infrastructureMachineKind": has_machines(pool).then_some("ToyMachine"),
        "conditions": condition(pool, "Ready", true, "Ready"),
    });
    toy.report(pool, status).await
}

async fn delete(toy: &Toy, pool: &Value) -> Result<()> {
    let mistake = mistake(pool);
    let leaves = mistake == PoolLeavesMembers
        || (mistake == PoolDeletesOnlyWhatItMade && !toy.made.lock().contains(text(pool, "uid")));
    if !leaves {
        for instance in instances(pool) {
            cloud::remove(pool, &instance);
        }
    }
    cloud::remove(pool, &format!("{}-spare", group(pool)));
    if mistake != PoolLeavesGroup {
        cloud::remove(pool, &format!(".groups/{}", group(pool)));
    }
    if mistake == PoolKeepsFinalizer {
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
    let mistake = mistake(member);
    let moving = annotated(member, DELETE_FOR_MOVE_ANNOTATION);
    if (moving || in_paused_cluster(toy, member)) && !(moving && mistake == MemberDeletesOnMove) {
        return Ok(());
    }
    if !is_deleting(member) {
        return toy
            .report(member, json!({"initialization": {"provisioned": true}}))
            .await;
    }
    let own = text(member, "name");
    match mistake {
        MemberLeavesInstance | PoolLeavesMembers | PoolDeletesOnlyWhatItMade => {}
        MemberRemovesNewest if has_finalizer(member) && cloud::file(member, own).exists() => {
            let (group, _) = own.rsplit_once("-m").unwrap();
            cloud::remove(member, &instances_of(member, group).pop().unwrap());
        }
        _ => cloud::remove(member, own),
    }
    toy.set_finalizer(member, false).await
}
