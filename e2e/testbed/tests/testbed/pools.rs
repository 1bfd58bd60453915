use capi_testbed::{Core, Move, Options, Testbed, builders};
use serde_json::{Value, json};

use crate::fixtures::{TIMEOUT, World, bed, infra, other_bed};

fn deleting(object: &Value) -> bool {
    object["metadata"]["deletionTimestamp"].is_string()
}

struct Pool {
    world: World,
    pool: Value,
    infra: Value,
}

impl Pool {
    async fn new(namespace: &str, name: &str) -> Self {
        let world = World::new(namespace, "New").await;
        let objects = &world.objects;
        let endpoint = json!({"controlPlaneEndpoint": {"host": "lb", "port": 1}});
        let provisioned = json!({"initialization": {"provisioned": true}});
        world
            .report(&world.infra_cluster, endpoint, provisioned)
            .await;
        if *bed().await.core() != Core::StandIn {
            // Real core does nothing for a pool until it can reach the workload cluster.
            let kubeconfig = std::fs::read(other_bed().await.kubeconfig()).unwrap();
            let secret = builders::kubeconfig_secret(namespace, "c", kubeconfig);
            objects.create(&secret).await.unwrap();
        }
        let infra = infra("NewMachinePool", namespace, "p");
        objects.create(&infra).await.unwrap();
        let pool = builders::machine_pool(namespace, name, "c", &infra, Some("data"), 2);
        let pool = objects.create(&pool).await.unwrap();
        let this = Self { world, pool, infra };
        let owned = |now: &Value| now["metadata"]["ownerReferences"].is_array();
        this.wait(&this.infra, owned).await;
        this.wait(&this.pool, owned).await;
        this
    }

    async fn wait(&self, object: &Value, holds: impl Fn(&Value) -> bool) -> Value {
        let objects = &self.world.objects;
        objects
            .wait(object, "a change", TIMEOUT, holds)
            .await
            .unwrap()
    }

    /// Reports a member as a provider does, and gives its Machine once that controls it.
    async fn member(&self, name: &str, label: &str) -> Value {
        let kind = json!({"infrastructureMachineKind": "NewMachine"});
        self.world.report(&self.infra, json!({}), kind).await;
        let namespace = self.pool["metadata"]["namespace"].as_str().unwrap();
        let mut member = infra("NewMachine", namespace, name);
        member["metadata"]["labels"] =
            json!({builders::POOL_NAME_LABEL: label, builders::CLUSTER_NAME_LABEL: "c"});
        self.world.objects.create(&member).await.unwrap();
        self.wait(&member, |now| {
            now["metadata"]["ownerReferences"][0]["kind"] == "Machine"
        })
        .await;
        self.world
            .now(&builders::machine(namespace, name, "c", &member, None))
            .await
    }
}

#[tokio::test]
async fn the_list_is_copied_only_while_the_pool_is_ready() {
    let it = Pool::new("pool-list", "p").await;
    let owned = it.world.now(&it.infra).await["metadata"].take();
    assert_eq!(
        owned["ownerReferences"][0]["uid"],
        it.pool["metadata"]["uid"]
    );
    assert_eq!(owned["ownerReferences"][0]["controller"], true);
    assert_eq!(owned["labels"][builders::CLUSTER_NAME_LABEL], "c");
    let provisioned =
        |now: &Value| now["status"]["initialization"]["infrastructureProvisioned"] == true;

    let two = json!({"providerIDList": ["x://1", "x://2"]});
    it.world
        .report(
            &it.infra,
            two.clone(),
            json!({"ready": true, "replicas": 2}),
        )
        .await;
    let copied = |now: &Value| {
        now["spec"]["providerIDList"] == two["providerIDList"] && now["status"]["replicas"] == 2
    };
    it.wait(&it.pool, |now| provisioned(now) && copied(now))
        .await;

    let unready = json!({"ready": false, "replicas": 0, "initialization": {"provisioned": true}});
    it.world.report(&it.infra, json!({}), unready).await;
    it.world
        .report(&it.infra, json!({"providerIDList": []}), json!({}))
        .await;
    assert!(copied(&it.wait(&it.pool, |now| !provisioned(now)).await));

    it.world
        .report(&it.infra, json!({}), json!({"ready": true}))
        .await;
    it.wait(&it.pool, |now| {
        now["spec"]["providerIDList"].is_null() && now["status"]["replicas"] == 0
    })
    .await;

    let mut old = it.pool.clone();
    old["apiVersion"] = "cluster.x-k8s.io/v1beta1".into();
    // Upstream's CRDs alone convert nothing.
    if Options::default().core_crds.is_none() {
        let old = it.world.now(&old).await;
        let reference = &old["spec"]["template"]["spec"]["infrastructureRef"];
        assert_eq!(
            reference["apiVersion"],
            "infrastructure.cluster.x-k8s.io/v1"
        );
        assert_eq!(old["status"]["infrastructureReady"], true);
    }
}

#[tokio::test]
async fn a_member_gets_a_machine_even_if_the_name_of_its_pool_is_too_long_for_a_label() {
    let name = "p".repeat(64);
    let it = Pool::new("pool-members", &name).await;
    let machine = it.member("a", "hash_X-hqxQ_z").await;
    let owner = &machine["metadata"]["ownerReferences"][0];
    assert_eq!(owner["uid"], it.pool["metadata"]["uid"]);
    assert_eq!(owner["controller"], true);
    assert_eq!(machine["spec"]["bootstrap"], json!({"dataSecretName": ""}));
    assert_eq!(machine["status"].get("nodeRef"), None);

    let member = infra("NewMachine", "pool-members", "a");
    let provisioned = json!({"initialization": {"provisioned": true}});
    it.world
        .report(&member, json!({"providerID": "x://member"}), provisioned)
        .await;
    it.wait(&machine, |now| now["spec"]["providerID"] == "x://member")
        .await;
    if *bed().await.core() == Core::StandIn {
        let status = it.world.phase(&machine, "Running").await["status"].take();
        assert_eq!(status["nodeRef"]["name"], "a");
        let holds = |it: &Value| it["type"] == "Available" && it["status"] == "True";
        assert!(status["conditions"].as_array().unwrap().iter().any(holds));
    }
}

#[tokio::test]
async fn a_cluster_deletes_its_pool_and_waits_for_the_machines_that_the_pool_leaves() {
    let it = Pool::new("pool-deletion", "p").await;
    let machine = it.member("a", "p").await;
    let member = infra("NewMachine", "pool-deletion", "a");
    let objects = &it.world.objects;
    let release = async |object: &Value| {
        it.wait(object, deleting).await;
        assert!(!deleting(&it.world.now(&it.world.infra_cluster).await));
        let patch = json!({"metadata": {"finalizers": null}});
        objects.patch(object, patch).await.unwrap();
    };
    objects.delete(&it.world.cluster).await.unwrap();
    release(&it.world.infra_machine).await;
    objects.wait_gone(&it.world.machine, TIMEOUT).await.unwrap();
    assert!(!deleting(&it.world.now(&machine).await));
    release(&it.infra).await;
    objects.wait_gone(&it.pool, TIMEOUT).await.unwrap();
    release(&member).await;
    it.wait(&it.world.infra_cluster, deleting).await;
}

#[tokio::test]
async fn a_move_carries_a_pool_and_its_members() {
    let it = Pool::new("pool-move", "p").await;
    let machine = it.member("a", "p").await;
    Move::in_place(&it.world.objects, "pool-move")
        .await
        .unwrap();
    let pool = it.world.now(&it.pool).await;
    assert_ne!(pool["metadata"]["uid"], it.pool["metadata"]["uid"]);
    for owned in [&it.infra, &machine] {
        let owners = it.world.now(owned).await["metadata"]["ownerReferences"].take();
        assert_eq!(owners[0]["uid"], pool["metadata"]["uid"]);
    }
    let member = it.world.now(&infra("NewMachine", "pool-move", "a")).await;
    assert!(!deleting(&member));
}

#[tokio::test]
async fn without_pools_the_kind_is_not_served_and_a_cluster_is_still_deleted() {
    let options = Options {
        core: Core::StandIn,
        controller_manager: false,
        ..Options::default()
    };
    let bed = Testbed::start_without_pools(options).await.unwrap();
    let objects = bed.objects().unwrap();
    assert!(
        objects
            .list(builders::API_VERSION, "MachinePool", "default")
            .await
            .is_err()
    );
    let cluster = builders::cluster("default", "c", None);
    objects.create(&cluster).await.unwrap();
    let held = |now: &Value| now["metadata"]["finalizers"].is_array();
    objects
        .wait(&cluster, "a finalizer", TIMEOUT, held)
        .await
        .unwrap();
    objects.delete(&cluster).await.unwrap();
    objects.wait_gone(&cluster, TIMEOUT).await.unwrap();
}
