//! Puts what a release left back into a namespace and a new cloud.
//!
//! Each file in `v0.1.0/` was captured from that release's manager and cloud. A fault held the call named `interrupted`,
//! and the manager was killed. The objects are as the API server then gave them, less their managed fields, resource
//! versions and creation times. The keys and requests are as they crossed the wire. Users have such objects, so the
//! files never change: a release that stores something new adds a folder.

use std::fs;

use acme_e2e::root;
use anyhow::{Context, Result};
use fakecloud_sdk::{Client, CreateInstance, CreateLoadBalancer, Operation, State};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::scene::{World, quick_cloud, rig};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Fixture {
    /// `default` is the account of the manager's own token, and `team` that of the Secret `credentials`.
    account: String,
    interrupted: Option<Operation>,
    /// The interrupted call, if it was a create.
    unanswered: Option<Create>,
    instances: Vec<Instance>,
    balancers: Vec<Balancer>,
    objects: Vec<Value>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Create {
    Instance {
        key: String,
        request: CreateInstance,
    },
    Balancer {
        key: String,
        request: CreateLoadBalancer,
    },
}

#[derive(Deserialize)]
struct Instance {
    id: String,
    state: State,
    key: String,
    request: CreateInstance,
}

#[derive(Deserialize)]
struct Balancer {
    id: String,
    port: u16,
    targets: Vec<String>,
    key: String,
    request: CreateLoadBalancer,
}

/// Text of the fixture's objects, and what stands for it in the new cloud.
struct Rename {
    old: String,
    new: String,
}

pub struct Restored {
    /// Its cloud is seen as the fixture's account.
    pub world: World,
    /// As in the fixture, with the new cloud's ids and ports.
    pub objects: Vec<Value>,
    pub interrupted: Option<Operation>,
    /// The journal's last entry, once all was restored.
    pub sequence: u64,
    unanswered: Option<Create>,
}

impl Restored {
    /// Marks and keys hold the namespace, so it is the one of the capture: the fixture's name.
    pub async fn from_fixture(name: &str) -> Result<Self> {
        let path = root().join(format!("e2e/acme/tests/acme/upgrade/v0.1.0/{name}.yaml"));
        let fixture: Fixture = serde_saphyr::from_str(&fs::read_to_string(path)?)?;
        let mut cloud = quick_cloud(&[]).await?;
        cloud.set_tokens(&[("team-token", "team")])?;
        if fixture.account == "team" {
            cloud.api = cloud.api_for("team-token");
        }

        let mut objects = serde_json::to_string(&fixture.objects)?;
        for Rename { old, new } in fill_cloud(&cloud.api, &fixture).await? {
            objects = objects.replace(&old, &new);
        }
        let objects: Vec<Value> = serde_json::from_str(&objects)?;
        let sequence = cloud.api.journal().await?.last_sequence;
        let world = rig().await.world(name, cloud).await?;
        fill_namespace(&world, &objects).await?;
        Ok(Self {
            world,
            objects,
            interrupted: fixture.interrupted,
            sequence,
            unanswered: fixture.unanswered,
        })
    }

    pub fn of_kinds(&self, kinds: &[&str]) -> impl Iterator<Item = &Value> {
        let objects = self.objects.iter();
        objects.filter(|object| kinds.iter().any(|kind| object["kind"] == *kind))
    }

    /// Sends the create that the released manager had sent when it was killed.
    pub async fn deliver_unanswered(&self) -> Result<()> {
        let api = &self.world.cloud.api;
        match &self.unanswered {
            Some(Create::Instance { key, request }) => {
                api.create_instance(key, request).await?;
            }
            Some(Create::Balancer { key, request }) => {
                api.create_load_balancer(key, request).await?;
            }
            None => {}
        }
        Ok(())
    }
}

/// Sends the released manager's own requests again, so that the cloud has its tags and remembers its keys.
async fn fill_cloud(api: &Client, fixture: &Fixture) -> Result<Vec<Rename>> {
    let mut renames = Vec::new();
    for instance in &fixture.instances {
        let made = api
            .create_instance(&instance.key, &instance.request)
            .await?
            .now()
            .context("the cloud gave an operation")?;
        if instance.state == State::Terminated {
            api.terminate_instance(&made.id).await?;
        }
        renames.push(Rename {
            old: instance.id.clone(),
            new: made.id,
        });
    }
    for balancer in &fixture.balancers {
        let made = api
            .create_load_balancer(&balancer.key, &balancer.request)
            .await?
            .now()
            .context("the cloud gave an operation")?;
        for target in &balancer.targets {
            let instance = renames.iter().find(|rename| rename.old == *target);
            let instance = instance.context("a target is no instance of the fixture")?;
            api.register(&made.id, &instance.new).await?;
        }
        renames.push(Rename {
            old: balancer.id.clone(),
            new: made.id,
        });
        renames.push(Rename {
            old: format!("\"port\":{}", balancer.port),
            new: format!("\"port\":{}", made.port),
        });
    }
    Ok(renames)
}

/// The API server chooses uids and times of deletion, so owners and deletions follow once every object is there.
pub async fn fill_namespace(world: &World, objects: &[Value]) -> Result<()> {
    let mut uids = Vec::new();
    for object in objects {
        let mut new = object.clone();
        for field in [
            "uid",
            "ownerReferences",
            "deletionTimestamp",
            "deletionGracePeriodSeconds",
        ] {
            new["metadata"][field].take();
        }
        let created = world.kube.create(&new).await?;
        if let Some(status) = object.get("status") {
            world.kube.patch_status(object, status.clone()).await?;
        }
        uids.push(created["metadata"]["uid"].clone());
    }
    for object in objects {
        let mut owners = object["metadata"]["ownerReferences"].clone();
        for owner in owners.as_array_mut().into_iter().flatten() {
            let index = objects
                .iter()
                .position(|it| it["metadata"]["uid"] == owner["uid"]);
            owner["uid"] = uids[index.context("an owner is no object of the fixture")?].clone();
        }
        if owners.is_array() {
            let patch = json!({"metadata": {"ownerReferences": owners}});
            world.kube.patch(object, patch).await?;
        }
    }
    for object in objects.iter().filter(|it| super::is_deleting(it)) {
        world.kube.delete(object).await?;
    }
    Ok(())
}
