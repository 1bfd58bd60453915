//! The manager as a process: start-up, scope, leadership, endpoints, Events and logs.

use std::path::Path;
use std::time::Duration;

use capi_testbed::manifest::{self, Variables};
use capi_testbed::{Core, Options, Program, Signal, Testbed, free_port};

use crate::scene::*;

/// Runs a manager that must fail at once, and gives its one line.
pub async fn refusal_to_start(kubeconfig: &Path, args: &[&str]) -> Result<String> {
    let rig = rig().await;
    let program = Program::new(rig.program("acme-manager")?)
        .arg("--kubeconfig")
        .arg(kubeconfig);
    let quiet = [
        "--cloud-endpoint=http://127.0.0.1:1",
        "--health-addr=0",
        "--diagnostics-address=0",
    ];
    let process = rig.bed.spawn("refused", program.args(quiet).args(args))?;
    assert_eq!(process.wait_exit(PATIENCE).await?.code(), Some(1));
    assert_eq!(process.log().lines().count(), 1, "{}", process.log());
    Ok(process.log())
}

#[tokio::test]
async fn bad_input_at_start_gets_one_line_with_the_cause_and_the_fix() -> Result<()> {
    let bed = &rig().await.bed;
    let file = |name: &str, text: &str| {
        std::fs::write(bed.folder().join(name), text)
            .map(|()| bed.folder().join(name).display().to_string())
    };
    let taken = std::net::TcpListener::bind("127.0.0.1:0")?;
    let server = bed.config()?.cluster_url.authority().unwrap().to_string();
    let unreachable = std::fs::read_to_string(bed.kubeconfig())?
        .replace(&server, &format!("127.0.0.1:{}", free_port()?));
    for (flag, value, cause, fix) in [
        (
            "--cloud-token-file",
            "no-such-file".into(),
            "No such file",
            "put the cloud's token in it",
        ),
        (
            "--cloud-token-file",
            file("empty-token", "\r\n")?,
            "holds no token",
            "put the cloud's token in it",
        ),
        (
            "--cloud-endpoint",
            "localhost:80".into(),
            "endpoint",
            "such as http://",
        ),
        (
            "--kubeconfig",
            file("broken-kubeconfig", "{]")?,
            "not a readable kubeconfig",
            "--kubeconfig",
        ),
        (
            "--kubeconfig",
            file("unreachable-kubeconfig", &unreachable)?,
            "refused",
            "check that it is running",
        ),
        (
            "--health-addr",
            taken.local_addr()?.to_string(),
            "in use",
            "give --health-addr a free address",
        ),
        (
            "--diagnostics-address",
            taken.local_addr()?.to_string(),
            "in use",
            "give --diagnostics-address",
        ),
        (
            "--leader-elect-renew-deadline",
            "20s".into(),
            "two managers could lead",
            "shorter",
        ),
    ] {
        let line = refusal_to_start(bed.kubeconfig(), &[flag, &value]).await?;
        assert!(line.contains(cause) && line.contains(fix), "{line}");
    }
    Ok(())
}

#[tokio::test]
#[ignore = "slow"]
async fn an_old_or_missing_core_and_missing_crds_stop_the_manager_before_it_writes() -> Result<()> {
    let bed = Testbed::start(Options {
        logs: Some(logs("no-core")),
        core: Core::Absent,
        controller_manager: false,
        ..Default::default()
    })
    .await?;
    let writes = Writes::counting(|_| true);
    let proxy = Proxy::api_server(&bed, &writes)?;
    let kubeconfig = proxy.kubeconfig(bed.kubeconfig())?;
    let serve = async |versions: &[&str]| {
        let schema = json!({"openAPIV3Schema": {"type": "object"}});
        let versions: Vec<_> = versions
            .iter()
            .map(|&name| json!({"name": name, "served": true, "storage": name == "v1beta1", "schema": schema}))
            .collect();
        let crds = [("Cluster", "clusters"), ("Machine", "machines")].map(|(kind, plural)| {
            let spec = json!({"group": "cluster.x-k8s.io", "scope": "Namespaced", "names": {"kind": kind, "plural": plural}, "versions": versions});
            let metadata = json!({"name": format!("{plural}.cluster.x-k8s.io")});
            json!({"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": metadata, "spec": spec}).to_string()
        });
        bed.install(&manifest::parse(
            "core",
            crds.join("\n---\n"),
            &Variables::verbatim(),
        )?)
        .await
    };
    // Discovery follows a change of CRDs a moment later.
    let says = |words: &'static [&str]| {
        wait_for("the refusal", PATIENCE, || async {
            let line = refusal_to_start(&kubeconfig, &["--leader-elect"]).await?;
            ensure!(words.iter().all(|word| line.contains(word)), line);
            Ok(())
        })
    };
    says(&["cluster.x-k8s.io/v1beta2", "clusterctl init"]).await?;
    serve(&["v1beta1"]).await?;
    says(&[
        "serves only cluster.x-k8s.io v1beta1",
        "needs the v1beta2 contract",
        "clusterctl upgrade",
    ])
    .await?;
    serve(&["v1beta1", "v1beta2"]).await?;
    says(&["this provider's CRDs are missing", "kubectl apply"]).await?;
    assert_eq!(writes.count(), 0);
    Ok(())
}

#[tokio::test]
async fn an_unreachable_cloud_is_named_and_waited_for() -> Result<()> {
    let world = world(&[]).await?;
    world.cloud.process.kill();
    let manager = start(options(&world).await?).await?;
    let cluster = world.cluster("c", json!({})).await?;
    let waiting = world.reason(&cluster.infra, "CloudUnavailable").await?;
    for text in [message(&waiting), &manager.log()] {
        assert!(
            text.lines()
                .any(|line| [&world.cloud.url, "refused", "--cloud-endpoint"]
                    .iter()
                    .all(|part| line.contains(part))),
            "{text}"
        );
    }
    world.cloud.restart().await?;
    world.ready(&cluster).await.map(drop)
}

#[tokio::test]
async fn objects_outside_the_namespace_or_the_watch_filter_are_not_touched() -> Result<()> {
    let (world, elsewhere) = (world(&[]).await?, world(&[]).await?);
    let _manager = start(options(&world).await?.flag("--watch-filter", "Ours")).await?;
    let labelled = |mut pair: Pair, value| {
        pair.infra["metadata"]["labels"] = json!({"cluster.x-k8s.io/watch-filter": value});
        pair
    };
    world.bootstrap_secret("c-bootstrap", "c", "data").await?;
    world
        .create(&labelled(world.new_cluster("c", json!({})), "Ours"))
        .await?;
    let outside = [
        world.machine("plain", "c", json!({})).await?,
        world
            .create(&labelled(
                world.new_machine("theirs", "c", json!({})),
                "theirs",
            ))
            .await?,
        world.cluster("d", json!({})).await?,
        elsewhere
            .create(&labelled(elsewhere.new_cluster("c", json!({})), "Ours"))
            .await?,
    ];
    for pair in &outside {
        world
            .wait(&pair.infra, "its owner", |now| {
                now["metadata"]["ownerReferences"].is_array()
            })
            .await?;
        world
            .kube
            .patch(
                &pair.core,
                json!({"metadata": {"labels": {"cluster.x-k8s.io/watch-filter": "Ours"}}}),
            )
            .await?;
    }
    world
        .ready(
            &world
                .create(&labelled(world.new_machine("ours", "c", json!({})), "Ours"))
                .await?,
        )
        .await?;
    periods(&world, 1).await?;
    for pair in &outside {
        let now = world.get(&pair.infra).await?;
        assert_eq!(
            (now.get("status"), now["metadata"].get("finalizers")),
            (None, None)
        );
    }
    assert_eq!(cloud_writes(&world).await?, 2);
    Ok(())
}

const LEASE: Duration = Duration::from_secs(5);
const RETRY: Duration = Duration::from_secs(1);

async fn candidate(
    world: &World,
    change: impl FnOnce(ManagerOptions) -> ManagerOptions,
) -> Result<Manager> {
    let options = options(world)
        .await?
        .switch("--leader-elect")
        .flag("--leader-elect-renew-deadline", "4s");
    let options = options.flag("--leader-elect-lease-duration", format!("{LEASE:?}"));
    start(change(
        options.flag("--leader-elect-retry-period", format!("{RETRY:?}")),
    ))
    .await
}

async fn lease(world: &World, what: &str, holds: impl Fn(&Value) -> bool) -> Result<Value> {
    let metadata =
        json!({"namespace": "acme-system", "name": format!("acme-manager.ns-{}", world.ns)});
    let lease =
        json!({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": metadata});
    Ok(world.wait(&lease, what, |now| holds(&now["spec"])).await?["spec"].take())
}

#[tokio::test]
#[ignore = "slow"]
async fn a_standby_takes_over_from_a_killed_leader_once_the_lease_has_run_out() -> Result<()> {
    let world = world(&[]).await?;
    let leader = candidate(&world, |options| options).await?;
    world.ready(&world.cluster("c", json!({})).await?).await?;
    let standby = candidate(&world, |options| options).await?;
    world
        .ready(&world.machine("before", "c", json!({})).await?)
        .await?;
    assert!(!standby.log().contains("reconciling"));

    leader.kill();
    let killed = jiff::Timestamp::now();
    let old = lease(&world, "a holder", |spec| spec["leaseTransitions"] == 0).await?;
    let new = lease(&world, "a new holder", |spec| spec["leaseTransitions"] == 1).await?;
    let time = |value: &Value| value.as_str().unwrap().parse::<jiff::Timestamp>().unwrap();
    assert!(time(&new["acquireTime"]) >= time(&old["renewTime"]) + LEASE);
    println!(
        "handed over in {:#}; the aim is {:?}",
        time(&new["acquireTime"]).duration_since(killed),
        LEASE + RETRY
    );
    world
        .ready(&world.machine("after", "c", json!({})).await?)
        .await
        .map(drop)
}

#[tokio::test]
#[ignore = "slow"]
async fn a_leader_frozen_in_mid_launch_exits_when_it_resumes_and_doubles_nothing() -> Result<()> {
    let world = world(&[]).await?;
    let writes = Writes::new();
    let cloud = Proxy::http(&world.cloud.url, &writes)?;
    let by_proxy = |options: ManagerOptions| options.flag("--cloud-endpoint", cloud.url());
    let frozen = candidate(&world, by_proxy).await?;
    world.ready(&world.cluster("c", json!({})).await?).await?;
    let _standby = candidate(&world, by_proxy).await?;

    let create = writes.hold(
        When::next(|write| write.path.ends_with("/instances")),
        Moment::Before,
    );
    let machine = world.machine("m", "c", json!({})).await?;
    create.sprung(PATIENCE).await?;
    frozen.signal(Signal::Stop)?;
    let ready = world.ready(&machine).await?;
    create.release();
    frozen.signal(Signal::Cont)?;

    assert_eq!(frozen.wait_exit(PATIENCE).await?.code(), Some(1));
    assert!(frozen.log().contains("lost the Lease"));
    until_calls(&world, Operation::CreateInstance, 2).await?;
    assert_eq!(
        (
            launches(&world).await?,
            &world.get(&machine.infra).await?["spec"]
        ),
        (1, &ready["spec"])
    );
    Ok(())
}

#[tokio::test]
#[ignore = "slow"]
async fn a_leader_that_cannot_renew_exits() -> Result<()> {
    let world = world(&[]).await?;
    let proxy = Proxy::api_server(&rig().await.bed, &Writes::new())?;
    let leader = candidate(&world, |options| options.through(&proxy)).await?;
    world.ready(&world.cluster("c", json!({})).await?).await?;
    proxy.disconnect();
    assert_eq!(leader.wait_exit(PATIENCE).await?.code(), Some(1));
    assert!(leader.log().contains("lost the Lease"));
    Ok(())
}

#[tokio::test]
async fn sigterm_finishes_the_launch_under_way_and_gives_up_the_lease() -> Result<()> {
    let world = world(&["--create-delay", "1s"]).await?;
    let leader = candidate(&world, |options| options.flag("--cloud-timeout", "10s")).await?;
    world.cluster("c", json!({})).await?;
    let machine = world.machine("m", "c", json!({})).await?;
    until_calls(&world, Operation::CreateInstance, 1).await?;
    leader.signal(Signal::Term)?;
    assert!(leader.wait_exit(PATIENCE).await?.success());
    assert!(world.get(&machine.infra).await?["spec"]["providerID"].is_string());
    assert_eq!(
        lease(&world, "it", |_| true).await?.get("holderIdentity"),
        None
    );
    Ok(())
}

#[tokio::test]
#[ignore = "slow"]
async fn metrics_are_for_those_whom_kubernetes_allows_and_name_no_object() -> Result<()> {
    let scene = Scene::with(&[], |options| options.without("--insecure-diagnostics")).await?;
    scene.worker("named-machine").await?;
    let client = reqwest::Client::builder()
        .no_proxy()
        .tls_danger_accept_invalid_certs(true)
        .build()?;
    let get = || {
        client.get(format!(
            "https://127.0.0.1:{}/metrics",
            scene.manager.metrics_port()
        ))
    };
    let account = json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"namespace": scene.ns, "name": "reader"}});
    scene.kube.create(&account).await?;
    let accounts = scene.kube.api("v1", "ServiceAccount", &scene.ns).await?;
    let granted: Value = accounts
        .create_subresource("token", "reader", &Default::default(), &json!({"spec": {}}))
        .await?;
    let token = granted["status"]["token"].as_str().unwrap();
    for (request, status) in [
        (get(), 401),
        (get().bearer_auth("wrong"), 401),
        (get().bearer_auth(token), 403),
    ] {
        assert_eq!(request.send().await?.status(), status);
    }

    let (version, metadata) = ("rbac.authorization.k8s.io/v1", json!({"name": scene.ns}));
    let rules = json!([{"nonResourceURLs": ["/metrics"], "verbs": ["get"]}]);
    scene
        .kube
        .create(&json!({"apiVersion": version, "kind": "ClusterRole", "metadata": metadata, "rules": rules}))
        .await?;
    let (role, subjects) = (
        json!({"kind": "ClusterRole", "name": scene.ns}),
        json!([{"kind": "ServiceAccount", "namespace": scene.ns, "name": "reader"}]),
    );
    scene.kube.create(&json!({"apiVersion": version, "kind": "ClusterRoleBinding", "metadata": metadata, "roleRef": role, "subjects": subjects})).await?;
    let text = wait_for("access", PATIENCE, || async {
        Ok(get()
            .bearer_auth(token)
            .send()
            .await?
            .error_for_status()?
            .text()
            .await?)
    })
    .await?;
    assert!(
        text.contains("acme_manager_cloud_calls_total{operation=\"launch\",result=\"Ok\"} 1\n"),
        "{text}"
    );
    assert!(text.contains("acme_manager_reconcile_duration_seconds_count{kind=\"AcmeMachine\"}"));
    assert!(!text.contains("named-machine") && !text.contains(&scene.ns));
    Ok(())
}

#[tokio::test]
async fn events_and_json_logs_tell_of_changes_and_name_the_object() -> Result<()> {
    let scene = Scene::with(&[], |options| options.flag("--logging-format", "json")).await?;
    let machine = scene.worker("m").await?;
    scene
        .cloud
        .api
        .stop_instance(instance_id(&machine.infra))
        .await?;
    scene.reason(&machine.infra, "Stopped").await?;
    periods(&scene, 2).await?;
    wait_for("the Events", PATIENCE, || async {
        let events = scene.kube.list("v1", "Event", &scene.ns).await?;
        let ours = events
            .iter()
            .filter(|event| event["involvedObject"]["uid"] == machine.infra["metadata"]["uid"]);
        let mut ours: Vec<_> = ours
            .map(|event| format!("{} {}", event["type"], event["reason"]).replace('"', ""))
            .collect();
        ours.sort();
        ensure!(ours == ["Normal Ready", "Warning Stopped"], "{ours:?}");
        Ok(())
    })
    .await?;

    let lines: Vec<Value> = scene
        .manager
        .log()
        .lines()
        .map(serde_json::from_str)
        .collect::<Result<_, _>>()?;
    let stopped = lines
        .iter()
        .find(|line| line["reason"] == "Stopped")
        .unwrap();
    assert_eq!(
        (&stopped["level"], &stopped["span"]["object"]),
        (
            &json!("WARN"),
            &json!(format!("AcmeMachine {}/m", scene.ns))
        )
    );
    Ok(())
}
