//! One testbed for all tests, with the CRDs of two made-up providers. Tests play those providers themselves.

use std::{path::Path, time::Duration};

use capi_testbed::{
    Core, Objects, Options, Testbed, builders,
    manifest::{self, Manifest, Variables},
};
use serde_json::{Value, json};
use tokio::sync::OnceCell;

pub const TIMEOUT: Duration = Duration::from_secs(90);

pub fn parse(text: &str) -> Vec<Manifest> {
    manifest::parse("components.yaml", text, &Variables::strict()).unwrap()
}

pub async fn start(core: Core) -> Testbed {
    let name = std::thread::current()
        .name()
        .unwrap_or("testbed")
        .to_owned();
    let bed = Testbed::start(Options {
        core,
        audit: true,
        logs: Some(
            Path::new(env!("CARGO_TARGET_TMPDIR"))
                .join("logs")
                .join(name),
        ),
        ..Options::default()
    })
    .await
    .unwrap();
    let crd = |kind: &str, contract: &str| {
        let plural = format!("{}s", kind.to_lowercase());
        let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
        json!({
            "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
            "metadata": {
                "name": format!("{plural}.infrastructure.cluster.x-k8s.io"),
                "labels": {format!("cluster.x-k8s.io/{contract}"): "v1_v1alpha1"},
            },
            "spec": {
                "group": "infrastructure.cluster.x-k8s.io", "scope": "Namespaced", "names": {"kind": kind, "plural": plural},
                "versions": [{"name": "v1", "served": true, "storage": true, "subresources": {"status": {}}, "schema": schema}],
            },
        })
    };
    let kinds = [
        ("NewMachine", "v1beta2"),
        ("NewCluster", "v1beta2"),
        ("NewMachinePool", "v1beta2"),
        ("OldMachine", "v1beta1"),
        ("OldCluster", "v1beta1"),
    ];
    bed.install(&parse(
        &json!(kinds.map(|(kind, contract)| crd(kind, contract))).to_string(),
    ))
    .await
    .unwrap();
    bed
}

/// With `CAPI_PROGRAMS` set it runs real core, which shows that the stand-in's tests describe the real thing.
pub async fn bed() -> &'static Testbed {
    static BED: OnceCell<Testbed> = OnceCell::const_new();
    BED.get_or_init(|| start(Core::from_env())).await
}

/// A second API server, which is also a workload cluster and the target of moves.
pub async fn other_bed() -> &'static Testbed {
    static BED: OnceCell<Testbed> = OnceCell::const_new();
    BED.get_or_init(|| start(Core::from_env())).await
}

pub async fn in_namespace(namespace: &str) -> Objects {
    let objects = bed().await.objects().unwrap();
    objects.create_namespace(namespace).await.unwrap();
    objects
}

pub fn infra(kind: &str, namespace: &str, name: &str) -> Value {
    let metadata =
        json!({"namespace": namespace, "name": name, "finalizers": ["example.com/provider"]});
    json!({"apiVersion": "infrastructure.cluster.x-k8s.io/v1", "kind": kind, "metadata": metadata, "spec": {}})
}

pub fn config_map(namespace: &str, name: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"namespace": namespace, "name": name}})
}

/// A cluster `c` with a machine `m`, once core owns their infrastructure.
pub struct World {
    pub objects: Objects,
    pub cluster: Value,
    pub machine: Value,
    pub infra_cluster: Value,
    pub infra_machine: Value,
}

impl World {
    /// `age` is `New` or `Old`, for the contract.
    pub async fn new(namespace: &str, age: &str) -> Self {
        let objects = in_namespace(namespace).await;
        let infra_cluster = infra(&format!("{age}Cluster"), namespace, "c");
        let infra_machine = infra(&format!("{age}Machine"), namespace, "m");
        let cluster = objects
            .create(&builders::cluster(namespace, "c", Some(&infra_cluster)))
            .await
            .unwrap();
        let machine = builders::control_plane(builders::machine(
            namespace,
            "m",
            "c",
            &infra_machine,
            Some("data"),
        ));
        let machine = objects.create(&machine).await.unwrap();
        objects
            .create(&builders::bootstrap_secret(
                namespace,
                "data",
                "c",
                "#cloud-config",
            ))
            .await
            .unwrap();
        let mut world = Self {
            objects,
            cluster,
            machine,
            infra_cluster,
            infra_machine,
        };
        world.infra_cluster = world.create_owned(&world.infra_cluster).await;
        world.infra_machine = world.create_owned(&world.infra_machine).await;
        world
    }

    async fn create_owned(&self, object: &Value) -> Value {
        self.objects.create(object).await.unwrap();
        self.objects
            .wait(object, "an owner", TIMEOUT, |now| {
                now["metadata"]["ownerReferences"].is_array()
            })
            .await
            .unwrap()
    }

    pub async fn report(&self, object: &Value, spec: Value, status: Value) {
        self.objects
            .patch(object, json!({"spec": spec}))
            .await
            .unwrap();
        self.objects.patch_status(object, status).await.unwrap();
    }

    pub async fn phase(&self, object: &Value, phase: &str) -> Value {
        self.objects
            .wait(object, phase, TIMEOUT, |now| {
                now["status"]["phase"] == phase
            })
            .await
            .unwrap()
    }

    pub async fn now(&self, object: &Value) -> Value {
        self.objects.get(object).await.unwrap().unwrap()
    }
}
