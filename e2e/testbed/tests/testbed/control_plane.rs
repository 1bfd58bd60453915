use std::time::Duration;

use capi_testbed::{Core, Options, Testbed, builders};
use serde_json::json;

use crate::fixtures::{TIMEOUT, bed, config_map, in_namespace, infra};

#[tokio::test]
#[ignore = "needs kube-controller-manager"]
async fn garbage_is_collected_for_a_new_kind_and_namespaces_end() {
    assert!(
        bed().await.has_controller_manager(),
        "the testbed has no kube-controller-manager; see docs/testbed.md"
    );
    let objects = in_namespace("garbage").await;
    let mut owner = infra("NewMachine", "garbage", "owner");
    owner["metadata"]["finalizers"].take();
    let owner = objects.create(&owner).await.unwrap();
    let mut owned = config_map("garbage", "owned");
    owned["metadata"]["ownerReferences"] = json!([{"apiVersion": owner["apiVersion"], "kind": "NewMachine", "name": "owner", "uid": owner["metadata"]["uid"]}]);
    objects.create(&owned).await.unwrap();
    objects.delete(&owner).await.unwrap();
    objects.wait_gone(&owned, TIMEOUT).await.unwrap();

    let namespace = objects.create_namespace("garbage").await.unwrap();
    objects.delete(&namespace).await.unwrap();
    objects.wait_gone(&namespace, TIMEOUT).await.unwrap();
}

#[tokio::test]
async fn a_timeout_says_what_was_last_seen() {
    let objects = in_namespace("timeout").await;
    let object = objects
        .create(&infra("NewMachine", "timeout", "m"))
        .await
        .unwrap();
    objects
        .patch_status(&object, json!({"reason": "Stuck"}))
        .await
        .unwrap();
    let error = objects
        .wait(&object, "ready", Duration::from_secs(5), |_| false)
        .await
        .unwrap_err()
        .to_string();
    assert!(
        error.contains("NewMachine timeout/m: ready") && error.contains("Stuck"),
        "{error}"
    );
}

#[tokio::test]
async fn the_audit_log_records_requests() {
    in_namespace("audited").await;
    let log = bed().await.audit_log().unwrap();
    let logged = || async {
        anyhow::ensure!(std::fs::read_to_string(log)?.contains("/api/v1/namespaces/audited"));
        Ok(())
    };
    capi_testbed::wait_for("an audit event", TIMEOUT, logged)
        .await
        .unwrap();
}

#[tokio::test]
async fn the_stand_in_outlives_an_api_server_restart_and_nothing_outlives_the_testbed() {
    let options = Options {
        core: Core::StandIn,
        controller_manager: false,
        ..Options::default()
    };
    let bed = Testbed::start(options).await.unwrap();
    let kept = bed
        .objects()
        .unwrap()
        .create(&config_map("default", "kept"))
        .await
        .unwrap();
    let before = bed.api_server().pid();
    bed.restart_api_server().await.unwrap();
    assert_ne!(bed.api_server().pid(), before);

    let objects = bed.objects().unwrap();
    assert_eq!(objects.get(&kept).await.unwrap(), Some(kept));
    let cluster = objects
        .create(&builders::cluster("default", "c", None))
        .await
        .unwrap();
    objects
        .wait(&cluster, "a phase", TIMEOUT, |now| {
            now["status"]["phase"].is_string()
        })
        .await
        .unwrap();

    let (folder, pids) = (
        bed.folder().to_owned(),
        [bed.api_server().pid(), bed.etcd().pid()],
    );
    drop(bed);
    assert!(!folder.exists() && !pids.into_iter().any(crate::process::is_running));
}

#[tokio::test]
async fn a_folder_without_cluster_apis_programs_is_refused_by_name() {
    let folder = tempfile::tempdir().unwrap();
    let core = Core::Real {
        folder: folder.path().into(),
        kubeadm: false,
    };
    let error = Testbed::start(Options {
        core,
        ..Options::default()
    })
    .await
    .err()
    .unwrap()
    .to_string();
    assert!(
        error.ends_with("lacks Cluster API's core-manager, core-components.yaml"),
        "{error}"
    );
}

#[tokio::test]
async fn etcd_answers_only_a_caller_with_its_certificate() {
    let bed = bed().await;
    let mut ps = std::process::Command::new("ps");
    let words = ps
        .args(["-ww", "-o", "args=", "-p", &bed.etcd().pid().to_string()])
        .output();
    let words = String::from_utf8(words.unwrap().stdout).unwrap();
    let read = |name: &str| std::fs::read(bed.folder().join(name)).unwrap();
    let identity =
        reqwest::Identity::from_pem(&[read("etcd.crt"), read("etcd.key")].concat()).unwrap();
    let client = || {
        reqwest::Client::builder()
            .no_proxy()
            .tls_danger_accept_invalid_certs(true)
    };
    let (owner, stranger) = (
        client().identity(identity).build().unwrap(),
        client().build().unwrap(),
    );
    for flag in ["--listen-client-urls=", "--listen-peer-urls="] {
        let url = words
            .split(' ')
            .find_map(|word| word.strip_prefix(flag))
            .unwrap();
        let answers = async |client: &reqwest::Client, url: &str| {
            let answer = client.get(format!("{url}/version")).send().await;
            answer.is_ok_and(|answer| answer.status().is_success())
        };
        assert!(answers(&owner, url).await);
        assert!(
            !answers(&stranger, url).await
                && !answers(&stranger, &url.replace("https", "http")).await
        );
    }
}
