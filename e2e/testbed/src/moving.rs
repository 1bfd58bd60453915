//! A simulation of `clusterctl move`. Unlike the real one, it does not need Machines to have Nodes.

use std::collections::{HashMap, HashSet};

use anyhow::{Result, ensure};
use serde_json::{Map, Value, json};

use crate::{
    Objects, PATIENCE,
    builders::{API_VERSION, CLUSTERCTL_LABEL, DELETE_FOR_MOVE_ANNOTATION, MOVE_LABEL},
    objects::{group, items, text},
};

const HIERARCHY_LABEL: &str = "clusterctl.cluster.x-k8s.io/move-hierarchy";
const BLOCK_ANNOTATION: &str = "clusterctl.cluster.x-k8s.io/block-move";
/// Secrets named `<cluster>-<purpose>` belong to their cluster even with no owner reference.
const SECRET_PURPOSES: [&str; 6] = [
    "kubeconfig",
    "ca",
    "etcd",
    "sa",
    "proxy",
    "apiserver-etcd-client",
];

/// One namespace's move, whole ([`Move::across`], [`Move::in_place`]) or step by step. Internal to this workspace.
///
/// It takes what clusterctl takes: Clusters, what they own, and what is labelled to be moved.
pub struct Move {
    source: Objects,
    namespace: String,
    /// Owners first.
    moved: Vec<Value>,
    left: Vec<Value>,
}

impl Move {
    /// Moves the namespace's objects to another API server.
    pub async fn across(source: &Objects, target: &Objects, namespace: &str) -> Result<()> {
        let this = Self::pause(source, namespace).await?;
        this.create_on(target).await?;
        this.remove_from_source().await?;
        this.unpause_on(target).await
    }

    /// Replaces the namespace's objects with copies that have new UIDs and no status.
    pub async fn in_place(objects: &Objects, namespace: &str) -> Result<()> {
        let this = Self::pause(objects, namespace).await?;
        this.remove_from_source().await?;
        this.create_on(objects).await?;
        this.unpause_on(objects).await
    }

    /// Pauses the namespace's Clusters, and reads what is to be moved.
    pub async fn pause(source: &Objects, namespace: &str) -> Result<Self> {
        ensure!(!namespace.is_empty(), "name the namespace to move");
        for cluster in source.list(API_VERSION, "Cluster", namespace).await? {
            source
                .patch(&cluster, json!({"spec": {"paused": true}}))
                .await?;
        }
        Self::read(source, namespace).await
    }

    /// Reads what is to be moved, in a namespace whose Clusters are paused.
    pub async fn read(source: &Objects, namespace: &str) -> Result<Self> {
        let found = discover(source, namespace).await?;
        let mut left = Vec::from_iter(found.iter().map(|found| found.0.clone()));
        let moved = owners_first(select(found))?;
        left.retain(|object| moved.iter().all(|moved| uid(moved) != uid(object)));
        Ok(Self {
            source: source.clone(),
            namespace: namespace.to_owned(),
            moved,
            left,
        })
    }

    /// What is moved, as it was on the source.
    pub fn objects(&self) -> &[Value] {
        &self.moved
    }

    /// What clusterctl looks at in the namespace, and does not take.
    pub fn left_behind(&self) -> &[Value] {
        &self.left
    }

    /// The objects that ask clusterctl to wait, before it starts.
    pub fn blockers(&self) -> impl Iterator<Item = &Value> {
        let blocks = |object: &&Value| {
            object["metadata"]["annotations"]
                .get(BLOCK_ANNOTATION)
                .is_some()
        };
        self.moved.iter().filter(blocks)
    }

    /// Creates the copies, still paused. Finalizers are kept, and owner references get the new UIDs.
    pub async fn create_on(&self, target: &Objects) -> Result<()> {
        target.create_namespace(&self.namespace).await?;
        let mut new_uids = HashMap::<&str, Value>::new();
        for original in &self.moved {
            let mut copy = original.clone();
            copy.as_object_mut().map(|fields| fields.remove("status"));
            let kept = ["namespace", "name", "labels", "annotations", "finalizers"];
            copy["metadata"] = kept
                .into_iter()
                .map(|field| (field, original["metadata"][field].clone()))
                .collect();
            let owners = items(original, "/metadata/ownerReferences")
                .iter()
                .filter_map(|owner| {
                    let mut copy = owner.clone();
                    copy["uid"] = new_uids.get(text(owner, "/uid"))?.clone();
                    Some(copy)
                });
            copy["metadata"]["ownerReferences"] = owners.collect();
            new_uids.insert(
                uid(original),
                target.create(&copy).await?["metadata"]["uid"].take(),
            );
        }
        Ok(())
    }

    /// For each original, children first: [`Self::delete_for_move`], then its finalizers are removed.
    pub async fn remove_from_source(&self) -> Result<()> {
        for object in self.moved.iter().rev() {
            self.delete_for_move(object).await?;
            self.strip_finalizers(object).await?;
        }
        Ok(())
    }

    /// Replaces all of an original's annotations with delete-for-move, as clusterctl does, and deletes it.
    pub async fn delete_for_move(&self, object: &Value) -> Result<()> {
        let Some(now) = self.source.get(object).await? else {
            return Ok(());
        };
        let old = now["metadata"]["annotations"]
            .as_object()
            .into_iter()
            .flat_map(Map::keys);
        let mut annotations: Value = old.map(|name| (name.clone(), Value::Null)).collect();
        annotations[DELETE_FOR_MOVE_ANNOTATION] = "".into();
        self.patch_metadata(object, json!({"annotations": annotations}))
            .await?;
        self.source.delete(object).await
    }

    /// Empties the finalizers of an original that is being deleted, and waits until it is gone.
    async fn strip_finalizers(&self, object: &Value) -> Result<()> {
        self.patch_metadata(object, json!({"finalizers": null}))
            .await?;
        self.source.wait_gone(object, PATIENCE).await
    }

    /// The provider or the garbage collector may remove the original at any time.
    async fn patch_metadata(&self, object: &Value, metadata: Value) -> Result<()> {
        let patched = self.source.patch(object, json!({"metadata": metadata}));
        match patched.await {
            Err(error) if self.source.get(object).await?.is_some() => Err(error),
            _ => Ok(()),
        }
    }

    pub async fn unpause_on(&self, target: &Objects) -> Result<()> {
        for cluster in self
            .moved
            .iter()
            .filter(|object| is_core(object, &["Cluster"]))
        {
            target
                .patch(cluster, json!({"spec": {"paused": false}}))
                .await?;
        }
        Ok(())
    }
}

fn uid(object: &Value) -> &str {
    text(object, "/metadata/uid")
}

fn owner_uids(object: &Value) -> impl Iterator<Item = &str> {
    items(object, "/metadata/ownerReferences")
        .iter()
        .map(|owner| text(owner, "/uid"))
}

fn is_core(object: &Value, kinds: &[&str]) -> bool {
    group(object) == "cluster.x-k8s.io" && kinds.contains(&text(object, "/kind"))
}

/// An object, and the labels of its CRD.
struct Candidate(Value, Value);

impl Candidate {
    fn labelled(&self, label: &str) -> bool {
        self.0["metadata"]["labels"]
            .get(label)
            .or(self.1.get(label))
            .is_some()
    }
}

async fn discover(source: &Objects, namespace: &str) -> Result<Vec<Candidate>> {
    let mut kinds = Vec::from(
        ["Secret", "ConfigMap"].map(|kind| ("v1".to_owned(), kind.to_owned(), Value::Null)),
    );
    for crd in source
        .list("apiextensions.k8s.io/v1", "CustomResourceDefinition", "")
        .await?
    {
        let labels = &crd["metadata"]["labels"];
        let stored = items(&crd, "/spec/versions")
            .iter()
            .find(|version| version["storage"] == true);
        if let Some(stored) = stored.filter(|_| {
            labels.get(CLUSTERCTL_LABEL).is_some() && crd["spec"]["scope"] == "Namespaced"
        }) {
            let api_version = format!("{}/{}", text(&crd, "/spec/group"), text(stored, "/name"));
            kinds.push((
                api_version,
                text(&crd, "/spec/names/kind").to_owned(),
                labels.clone(),
            ));
        }
    }
    let mut found = Vec::new();
    for (api_version, kind, labels) in kinds {
        let objects = source.list(&api_version, &kind, namespace).await?;
        found.extend(
            objects
                .into_iter()
                .map(|object| Candidate(object, labels.clone())),
        );
    }
    Ok(found)
}

fn select(all: Vec<Candidate>) -> Vec<Value> {
    let clusters = all.iter().filter(|found| is_core(&found.0, &["Cluster"]));
    let secret_names: HashSet<String> = clusters
        .flat_map(|cluster| {
            SECRET_PURPOSES
                .map(|purpose| format!("{}-{purpose}", text(&cluster.0, "/metadata/name")))
        })
        .collect();
    let mut tree = HashSet::new();
    let is_root = |found: &Candidate| {
        is_core(&found.0, &["Cluster", "ClusterClass"])
            || found.labelled(HIERARCHY_LABEL)
            || (found.0["kind"] == "Secret"
                && secret_names.contains(text(&found.0, "/metadata/name")))
    };
    loop {
        let known = tree.len();
        for found in &all {
            if is_root(found) || owner_uids(&found.0).any(|owner| tree.contains(owner)) {
                tree.insert(uid(&found.0).to_owned());
            }
        }
        if tree.len() == known {
            let moves =
                |found: &Candidate| tree.contains(uid(&found.0)) || found.labelled(MOVE_LABEL);
            return all.into_iter().filter(moves).map(|found| found.0).collect();
        }
    }
}

fn owners_first(mut rest: Vec<Value>) -> Result<Vec<Value>> {
    let mut ordered = Vec::new();
    while !rest.is_empty() {
        let waiting: HashSet<String> = rest.iter().map(|object| uid(object).to_owned()).collect();
        ordered.extend(rest.extract_if(.., |object| {
            !owner_uids(object).any(|owner| waiting.contains(owner))
        }));
        ensure!(rest.len() < waiting.len(), "owner references form a cycle");
    }
    Ok(ordered)
}
