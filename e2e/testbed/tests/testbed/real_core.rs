//! Needs Cluster API's own programs in `CAPI_PROGRAMS`, with CAPD as `capd-manager` and `capd-components.yaml`.
//! They listen on every address, so run this in a network namespace.

use capi_testbed::{
    Core, ManagerOptions, Options, Testbed, builders,
    manifest::{self, Variables},
    proxy::{Proxy, Writes},
};
use serde_json::{Value, json};

use crate::fixtures::TIMEOUT;

#[tokio::test]
#[ignore = "needs CAPI_PROGRAMS"]
async fn real_capi_and_the_stand_in_both_take_capds_machine_to_provisioned() {
    let Core::Real { folder, .. } = Core::from_env() else {
        panic!("set CAPI_PROGRAMS")
    };
    let components =
        manifest::read(folder.join("capd-components.yaml"), &Variables::strict()).unwrap();
    for core in [
        Core::Real {
            folder: folder.clone(),
            kubeadm: false,
        },
        Core::StandIn,
    ] {
        let bed = Testbed::start(Options {
            core,
            ..Options::default()
        })
        .await
        .unwrap();
        let writes = Writes::new();
        let proxy = Proxy::api_server(&bed, &writes).unwrap();
        let no_docker = format!("unix://{}/absent", bed.folder().display());
        let options = ManagerOptions::new(folder.join("capd-manager"))
            .env("DOCKER_HOST", no_docker)
            .through(&proxy);
        let _manager = bed
            .install(&components)
            .await
            .unwrap()
            .start(options)
            .await
            .unwrap();

        let objects = bed.objects().unwrap();
        let dev = |kind: &str| {
            // CAPD needs a DevCluster to have an annotation.
            let metadata =
                json!({"namespace": "default", "name": "a", "annotations": {"any": "thing"}});
            let spec = json!({"backend": {"inMemory": {}}});
            json!({"apiVersion": "infrastructure.cluster.x-k8s.io/v1beta2", "kind": kind, "metadata": metadata, "spec": spec})
        };
        let (dev_cluster, dev_machine) = (dev("DevCluster"), dev("DevMachine"));
        let cluster = builders::cluster("default", "a", Some(&dev_cluster));
        let machine = builders::machine("default", "a", "a", &dev_machine, Some("unused"));
        for object in [&dev_cluster, &cluster, &dev_machine, &machine] {
            objects.create(object).await.unwrap();
        }
        let provisioned = |machine: &Value| machine["status"]["phase"] == "Provisioned";
        let machine = objects
            .wait(&machine, "Provisioned", TIMEOUT, provisioned)
            .await
            .unwrap();
        assert_eq!(machine["spec"]["providerID"], "in-memory://a");
        assert!(
            writes
                .recorded()
                .iter()
                .any(|write| write.is_to("devmachines"))
        );

        objects.delete(&cluster).await.unwrap();
        objects.wait_gone(&cluster, TIMEOUT).await.unwrap();
        assert_eq!(objects.get(&dev_machine).await.unwrap(), None);
    }
}
