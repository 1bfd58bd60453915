//! Infrastructure objects of any kind: finding them through their CRD's contract label, and owning them.

use std::{collections::HashMap, sync::Arc};

use anyhow::{Context as _, Result, ensure};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::{
    Api, ResourceExt,
    api::{ApiResource, DynamicObject, GroupVersionKind},
    core::Version,
    runtime::reflector::{ObjectRef, Store},
};
use parking_lot::Mutex;
use serde_json::json;

use super::{Context, Key, RETRY, Watched, is_deleting, key, namespace, write::Target};
use crate::{
    builders::{API_VERSION, CLUSTER_NAME_LABEL},
    objects::text,
};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Contract {
    V1Beta2,
    V1Beta1,
}

/// One watched kind.
pub(super) struct Kind {
    cache: Watched<DynamicObject>,
    /// Who to wake for a namespace and name. Owner references would not do: a new object has none.
    users: Arc<Mutex<HashMap<(String, String), Key>>>,
}

impl Kind {
    async fn filled(&self) -> Result<&Store<DynamicObject>> {
        tokio::time::timeout(RETRY * 10, self.cache.store.wait_until_ready())
            .await
            .context("cannot list its kind")??;
        Ok(&self.cache.store)
    }
}

pub(super) struct Infra {
    pub target: Target,
    pub contract: Contract,
    is_pool: bool,
    resource: ApiResource,
}

impl Infra {
    /// The object that an owner's `infrastructureRef` names. From then on, its changes wake the owner.
    pub async fn of(context: &Context, kind: &str, owner: &DynamicObject) -> Result<Option<Self>> {
        let pointer = match kind {
            "MachinePool" => "/spec/template/spec/infrastructureRef",
            _ => "/spec/infrastructureRef",
        };
        let Some(reference) = owner.data.pointer(pointer) else {
            return Ok(None);
        };
        let (namespace, name) = (namespace(owner), text(reference, "/name"));
        let group = text(reference, "/apiGroup");
        let infra_kind = text(reference, "/kind");
        let claim = claim(context, group, infra_kind)?;
        let resource =
            ApiResource::from_gvk(&GroupVersionKind::gvk(group, &claim.version, infra_kind));
        let watched = watch(context, &resource, claim.crd_uid);
        watched.users.lock().insert(
            (namespace.into(), name.into()),
            key(kind, namespace, &owner.name_any()),
        );
        let api = Api::namespaced_with(context.client.clone(), namespace, &resource);
        let object = match watched
            .filled()
            .await?
            .get(&ObjectRef::new_with(name, resource.clone()).within(namespace))
        {
            Some(cached) => Some(DynamicObject::clone(&cached)),
            // A finalizer must not go on the word of a cache.
            None if is_deleting(owner) => api.get_opt(name).await?,
            None => None,
        };
        Ok(object.map(|object| Self {
            target: Target { api, object },
            contract: claim.contract,
            is_pool: kind == "MachinePool",
            resource,
        }))
    }

    /// The cache of another kind in the same group, at this object's version. That is where core looks for members.
    pub async fn sibling_kind(
        &self,
        context: &Context,
        kind: &str,
    ) -> Result<Store<DynamicObject>> {
        let ApiResource { group, version, .. } = &self.resource;
        let resource = ApiResource::from_gvk(&GroupVersionKind::gvk(group, version, kind));
        let watched = watch(context, &resource, claim(context, group, kind)?.crd_uid);
        Ok(watched.filled().await?.clone())
    }

    /// There is no fallback from one contract's field to the other's.
    pub fn is_provisioned(&self) -> bool {
        let status = &self.target.object.data["status"];
        match self.contract {
            // Core reads this of a pool under either contract.
            _ if self.is_pool => status["ready"] == true,
            Contract::V1Beta2 => status["initialization"]["provisioned"] == true,
            Contract::V1Beta1 => status["ready"] == true,
        }
    }
}

/// What a kind's CRD says about the contract.
pub(super) struct Claim {
    contract: Contract,
    pub version: String,
    crd_uid: String,
}

pub(super) fn plural(kind: &str) -> String {
    ApiResource::from_gvk(&GroupVersionKind::gvk("", "", kind)).plural
}

pub(super) fn claim(context: &Context, group: &str, kind: &str) -> Result<Claim> {
    let name = format!("{}.{group}", plural(kind));
    let crd = context
        .crds
        .store
        .get(&ObjectRef::new(&name))
        .with_context(|| format!("there is no CRD {name}"))?;
    let read = |(contract, label): (Contract, &str)| {
        let versions = crd
            .labels()
            .get(label)?
            .split('_')
            .filter(|version| !version.is_empty());
        Some(Claim {
            contract,
            version: versions
                .max_by_key(|version| Version::parse(version).priority())?
                .to_owned(),
            crd_uid: crd.uid().unwrap_or_default(),
        })
    };
    let labels = [
        (Contract::V1Beta2, "cluster.x-k8s.io/v1beta2"),
        (Contract::V1Beta1, "cluster.x-k8s.io/v1beta1"),
    ];
    labels
        .into_iter()
        .find_map(read)
        .with_context(|| format!("{name} has no contract label"))
}

fn watch(context: &Context, resource: &ApiResource, crd_uid: String) -> Arc<Kind> {
    let version = resource.version.clone();
    let mut kinds = context.infra.lock();
    let watched = kinds.entry((crd_uid, version)).or_insert_with(|| {
        let users = Arc::<Mutex<HashMap<_, Key>>>::default();
        let (waiting, queues) = (users.clone(), context.queues.clone());
        let pools = context.pools.store.clone();
        let cache = Watched::new(
            Api::all_with(context.client.clone(), resource),
            resource.clone(),
            move |object: &DynamicObject| {
                queues.wake_pool_of(object, &pools);
                if let Some(user) = waiting
                    .lock()
                    .get(&(namespace(object).to_owned(), object.name_any()))
                {
                    queues.wake(user.clone());
                }
            },
        );
        Arc::new(Kind { cache, users })
    });
    watched.clone()
}

/// Adds the cluster-name label and an owner reference. Any owner but a Cluster is a controller, and takes over from the creator.
pub(super) async fn adopt(
    owned: &mut Target,
    kind: &str,
    owner: &DynamicObject,
    cluster: &str,
) -> Result<()> {
    let controls = (kind != "Cluster").then_some(true);
    let ours = OwnerReference {
        api_version: API_VERSION.into(),
        kind: kind.into(),
        name: owner.name_any(),
        uid: owner.uid().unwrap_or_default(),
        controller: controls,
        block_owner_deletion: controls,
    };
    let mut owners = owned.object.owner_references().to_vec();
    if !owners.contains(&ours) {
        owners.retain(|other| (&other.kind, &other.name) != (&ours.kind, &ours.name));
        if controls.is_some() {
            owners.retain(|other| {
                !["MachineSet", "KubeadmControlPlane"].contains(&other.kind.as_str())
            });
            ensure!(
                owners.iter().all(|other| other.controller != Some(true)),
                "its infrastructure has another controller"
            );
        }
        owners.push(ours);
    }
    owned.patch(json!({"metadata": {"ownerReferences": owners, "labels": {CLUSTER_NAME_LABEL: cluster}}})).await
}
