//! `--kubernetes=real`. Like the programs that it needs, these tests are for Linux.

use std::collections::HashSet;
use std::fs;
use std::process::Command;
use std::time::{Duration, Instant};

use fakecloud_sdk::NodeReport;
use kubernetes_programs::{Program, Programs, Sources, wait_for};
use tempfile::TempDir;

use super::*;
use crate::fixtures::until;

const PATIENCE: Duration = Duration::from_secs(180);
const WEB: &str = r#"
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      tolerations: [{key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute, tolerationSeconds: 0}]
      initContainers: [{name: first, image: example.com/first}]
      containers: [{name: web, image: example.com/web}]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: web}
spec: {maxUnavailable: 0, selector: {matchLabels: {app: web}}}
"#;

/// A cloud with a temporary folder of its own.
struct Cloud {
    server: Server,
    temporary: TempDir,
}

impl Cloud {
    fn start(flags: &str) -> Self {
        let (mut command, temporary) = (fakecloud(), TempDir::new().unwrap());
        command
            .env("TMPDIR", temporary.path())
            .env_remove("TESTBED_KEEP");
        let flags = format!("--boot-time 0s --terminate-time 0s --kubernetes=real {flags}");
        Self {
            server: Server::start_with(command, &flags),
            temporary,
        }
    }

    /// The `/proc` entries of the programs that it has started, which all work in its folder.
    fn programs(&self) -> Vec<std::path::PathBuf> {
        let all = fs::read_dir("/proc")
            .unwrap()
            .flatten()
            .map(|entry| entry.path());
        all.filter(|process| {
            fs::read_link(process.join("cwd")).is_ok_and(|cwd| cwd.starts_with(&self.temporary))
        })
        .collect()
    }

    /// The address, as the kernel writes it, and the port of each socket on which they listen.
    fn listeners(&self) -> Vec<(String, u16)> {
        let files = self
            .programs()
            .into_iter()
            .flat_map(|process| fs::read_dir(process.join("fd")).unwrap());
        let open: HashSet<_> = files
            .filter_map(|file| fs::read_link(file.ok()?.path()).ok())
            .collect();
        let table = ["tcp", "tcp6"]
            .map(|name| fs::read_to_string(format!("/proc/net/{name}")).unwrap_or_default());
        let listener = |line: &str| {
            let row: Vec<_> = line.split_whitespace().collect();
            let (address, port) = row[1].split_once(':')?;
            let is_theirs = row[3] == "0A"
                && open.contains(std::path::Path::new(&format!("socket:[{}]", row[9])));
            is_theirs.then(|| (address.to_owned(), u16::from_str_radix(port, 16).unwrap()))
        };
        table.concat().lines().filter_map(listener).collect()
    }

    async fn is_left_empty(&self) {
        let is_empty = async || {
            self.programs().is_empty() && fs::read_dir(&self.temporary).unwrap().count() == 0
        };
        until("no program and no file is left", is_empty).await;
    }
}

impl Cluster {
    /// `settings` are fields for the ClusterConfiguration, each with a comma after it.
    async fn init(&self, settings: &str) -> Instance {
        let data = self
            .sample
            .init()
            .replace(r#""clusterName""#, &format!(r#"{settings} "clusterName""#));
        let first = self.launch("cp", data).await;
        self.register(&first).await;
        first
    }

    async fn node_is(&self, instance: &Instance, state: NodeState) -> NodeReport {
        let report = wait_for("the Node", PATIENCE, || async {
            let node = self.cloud.instance_node(&instance.id).await?;
            anyhow::ensure!(node.state == state, "{node:?}");
            Ok(node)
        });
        report.await.unwrap()
    }
}

/// kubectl and etcdctl, in a folder with one cluster's credentials.
struct Tools {
    programs: Programs,
    folder: TempDir,
}

impl Tools {
    async fn new(sample: &SampleCluster) -> Self {
        let folder = TempDir::new().unwrap();
        for (name, text) in [
            ("kubeconfig", &*sample.kubeconfig()),
            ("web.yaml", WEB),
            ("ca.crt", &sample.etcd_ca.certificate),
            ("etcd.crt", &sample.etcd_client.certificate),
            ("etcd.key", &sample.etcd_client.key),
        ] {
            fs::write(folder.path().join(name), text).unwrap();
        }
        let programs = Programs::find(&Sources::from_env()).await.unwrap();
        Self { programs, folder }
    }

    fn command(&self, line: &str) -> Command {
        let mut words = line.split_whitespace();
        let program = match words.next() {
            Some("etcdctl") => &self.programs.etcdctl,
            _ => &self.programs.kubectl,
        };
        let mut command = Command::new(program.as_ref().unwrap());
        command.args(words).current_dir(&self.folder).env_clear();
        command
            .env("HOME", self.folder.path())
            .env("KUBECONFIG", "kubeconfig");
        command
    }

    fn try_run(&self, line: &str) -> Result<String, String> {
        let output = self.command(line).output().unwrap();
        let [out, error] =
            [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        if output.status.success() {
            Ok(out)
        } else {
            Err(error)
        }
    }

    #[track_caller]
    fn run(&self, line: &str) -> String {
        self.try_run(line).unwrap()
    }

    #[track_caller]
    fn is_refused(&self, line: &str, words: &str) {
        let error = self.try_run(line).unwrap_err();
        assert!(error.contains(words), "{line}: {error}");
    }
}

/// Waits for the one ready Pod of `web` to be on another Node than `old`, and gives that Node.
async fn web_leaves(cluster: &Cluster, old: &str) -> String {
    let moved = wait_for("a Pod on another Node", PATIENCE, || async {
        let path = "/api/v1/namespaces/default/pods?labelSelector=app%3Dweb";
        let list: Value = cluster.get(path).await?.json().await?;
        let is_ready = |pod: &&Value| {
            let mut conditions = pod["status"]["conditions"].as_array().into_iter().flatten();
            conditions.any(|it| it["type"] == "Ready" && it["status"] == "True")
        };
        let ready = list["items"].as_array().unwrap().iter().filter(is_ready);
        match ready
            .filter_map(|pod| pod["spec"]["nodeName"].as_str())
            .collect::<Vec<_>>()[..]
        {
            [node] if node != old => Ok(node.to_owned()),
            ref nodes => anyhow::bail!("ready on {nodes:?}"),
        }
    });
    moved.await.unwrap()
}

#[tokio::test]
#[ignore = "slow"]
async fn workloads_roll_out_hold_a_drain_and_leave_a_stopped_instance_and_all_ends_with_the_cluster()
 {
    let cloud = Cloud::start("");
    let cluster = Cluster::new(&cloud.server, "c").await;
    let tools = Tools::new(&cluster.sample).await;
    let hurry = r#""controllerManager": {"extraArgs": {"node-monitor-grace-period": "20s"}},"#;
    let mut instances = vec![cluster.init(hurry).await];
    for name in ["a", "b"] {
        instances.push(cluster.launch(name, cluster.sample.join_worker()).await);
    }
    for instance in &instances {
        cluster.node_is(instance, NodeState::Ready).await;
    }

    tools.run("kubectl apply --server-side -f web.yaml");
    tools.run("kubectl rollout status deployment web --timeout 2m");
    let first = web_leaves(&cluster, "").await;
    tools.is_refused("kubectl --as nobody get secrets -A", "cannot list resource");
    tools.is_refused("kubectl logs deployment/web", "runs no containers");

    tools.run("kubectl wait pdb web --for jsonpath={.status.currentHealthy}=1 --timeout 2m");
    let drain = format!("kubectl drain {first} --ignore-daemonsets --timeout");
    tools.is_refused(
        &format!("{drain} 2s"),
        "would violate the pod's disruption budget",
    );
    tools.run(r#"kubectl patch pdb web --patch {"spec":{"maxUnavailable":1}}"#);
    tools.run("kubectl wait pdb web --for jsonpath={.status.disruptionsAllowed}=1 --timeout 2m");
    tools.run(&format!("{drain} 2m"));
    let second = web_leaves(&cluster, &first).await;
    tools.run(&format!("kubectl uncordon {first}"));

    let stopped = instances.iter().find(|it| it.name == second).unwrap();
    cluster.cloud.stop_instance(&stopped.id).await.unwrap();
    tools.run("kubectl create job once --image example.com/once");
    assert_eq!(web_leaves(&cluster, &second).await, first);
    // Only its kubelet can say that the old Pod has ended.
    let pods = "kubectl get pods -l app=web --no-headers";
    until("the old Pod is evicted", async || {
        tools.run(pods).contains("Terminating")
    })
    .await;
    cluster.cloud.start_instance(&stopped.id).await.unwrap();
    until("the old Pod is gone", async || {
        tools.run(pods).lines().count() == 1
    })
    .await;
    tools.run(&format!(
        "kubectl wait node {second} --for condition=Ready --timeout 2m"
    ));
    tools.run("kubectl wait job once --for condition=Complete --timeout 2m");

    assert_eq!(cloud.programs().len(), 4);
    for instance in &instances {
        cloud.server.run(&["instances", "terminate", &instance.id]);
    }
    cloud.is_left_empty().await;
}

#[tokio::test]
#[ignore = "slow"]
async fn the_programs_are_private_and_limited_serve_a_growing_control_plane_and_end_with_a_killed_cloud()
 {
    let mut cloud = Cloud::start("--max-real-clusters 1");
    let broken = Cluster::new(&cloud.server, "broken").await;
    let first = broken
        .init(r#""apiServer": {"extraArgs": {"feature-gates": "Unheard=true"}},"#)
        .await;
    let reason = broken
        .node_is(&first, NodeState::Failed)
        .await
        .reason
        .unwrap();
    assert!(
        reason.contains("unrecognized feature gate: Unheard"),
        "{reason}"
    );
    cloud.is_left_empty().await;

    let (cluster, started) = (Cluster::new(&cloud.server, "c").await, Instant::now());
    let first = cluster
        .init(r#""apiServer": {"extraArgs": {"bind-address": "0.0.0.0"}},"#)
        .await;
    let other = Cluster::new(&cloud.server, "other").await;
    let refused = other
        .cloud
        .instance_node(&other.init("").await.id)
        .await
        .unwrap();
    assert!(
        refused.state == NodeState::Failed
            && refused.reason.unwrap().contains("--max-real-clusters")
    );
    cluster.node_is(&first, NodeState::Ready).await;
    println!("The first Node was ready after {:.1?}", started.elapsed());

    // The API server, and etcd for clients and for peers.
    let listeners = cloud.listeners();
    assert_eq!(listeners.len(), 3);
    let cas = [&cluster.sample.ca, &cluster.sample.etcd_ca]
        .map(|ca| Certificate::from_pem(ca.certificate.as_bytes()).unwrap());
    let anonymous = reqwest::Client::builder()
        .no_proxy()
        .tls_certs_only(cas)
        .build()
        .unwrap();
    let mut answers = Vec::new();
    for (address, port) in listeners {
        assert_eq!(address, "0100007F");
        let answer = anonymous
            .get(format!("https://127.0.0.1:{port}/api/v1/secrets"))
            .send()
            .await;
        answers.extend(answer.ok().map(|response| response.status()));
    }
    assert_eq!(answers, [403]);

    // As Cluster API adds a control-plane machine: a new token, then a look at etcd's members.
    let tools = Tools::new(&cluster.sample).await;
    let data = cluster
        .sample
        .join_control_plane()
        .replace(&cluster.sample.token, "abcdef.0123456789abcdef");
    let second = cluster.launch("cp-2", data).await;
    cluster.node_is(&second, NodeState::Waiting).await;
    tools.run(
        "kubectl create secret generic bootstrap-token-abcdef -n kube-system --type bootstrap.kubernetes.io/token \
         --from-literal token-id=abcdef --from-literal token-secret=0123456789abcdef \
         --from-literal usage-bootstrap-authentication=true",
    );
    cluster.node_is(&second, NodeState::Ready).await;
    tools.run("kubectl wait -n kube-system pod etcd-c-cp-2 --for condition=Ready --timeout 2m");
    let port = kubernetes_programs::free_port().unwrap();
    let forward = Program::new(tools.programs.kubectl.as_ref().unwrap())
        .args([
            "--kubeconfig=kubeconfig",
            "--cache-dir=cache",
            "-n=kube-system",
            "port-forward",
            "--address=127.0.0.1",
        ])
        .args(["etcd-c-cp-2", &format!("{port}:2379")])
        .current_dir(tools.folder.path())
        .spawn(tools.folder.path().join("log"))
        .unwrap();
    until("kubectl forwards the port", async || {
        forward.log().contains("Forwarding")
    })
    .await;
    let members = tools.run(&format!(
        "etcdctl --endpoints https://127.0.0.1:{port} --cacert ca.crt --cert etcd.crt --key etcd.key \
         --dial-timeout 60s --command-timeout 60s member list"
    ));
    assert!(
        members.contains("c-cp,") && members.contains("c-cp-2,"),
        "{members}"
    );

    tools.run("kubectl delete node c-cp-2");
    cluster.node_is(&second, NodeState::Deleted).await;

    cloud.server.process.kill().unwrap();
    cloud.is_left_empty().await;
}

#[test]
fn a_cloud_that_lacks_a_program_says_so_and_does_not_start() {
    let (server, assets) = (Server::instant(), TempDir::new().unwrap());
    for name in ["etcd", "kube-apiserver", "kube-controller-manager"] {
        fs::write(assets.path().join(name), "").unwrap();
    }
    let mut serve = fakecloud();
    serve.env("KUBEBUILDER_ASSETS", assets.path());
    serve.args([
        "serve",
        "--listen=127.0.0.1:0",
        "--kubernetes=real",
        "--token-file",
    ]);
    let output = serve.arg(&server.token_file).output().unwrap();
    assert!(
        !output.status.success()
            && String::from_utf8_lossy(&output.stderr).contains("kube-scheduler")
    );
}
