//! Both images, each run as its Deployment says. It needs Docker, and in `ACME_BASE_IMAGE` the name of an image
//! that has this machine's C library. `.ci/run` makes one.

use std::net::SocketAddr;

use acme_e2e::rig::API_VERSION;
use base64::prelude::{BASE64_STANDARD, Engine};
use tokio::net::{TcpListener, TcpStream};

use super::*;

const TOKEN: &str = "a-token";
/// The name of the cloud's Service.
const CLOUD: &str = "fakecloud.fakecloud.svc";
const ACCOUNT: &str = "/var/run/secrets/kubernetes.io/serviceaccount";

fn docker<'a>(words: impl IntoIterator<Item = &'a str>) -> Result<String> {
    Ok(output(Command::new("docker").args(words))?.trim().into())
}

/// A network, and the images and containers that bear its name. Dropping it removes them all.
struct Node {
    name: String,
    files: Scratch,
}

impl Node {
    fn image(&self, program: &str) -> String {
        format!("example.com/acme/{program}:{}", self.name)
    }

    fn container(&self, program: &str) -> String {
        format!("{}-{program}", self.name)
    }

    /// Flags that put a file in a container as the kubelet does: root owns it, and all may read it.
    fn mount(&self, path: &str, content: impl AsRef<[u8]>) -> Result<String> {
        let file = self.files.write(&path.replace('/', "-"), content)?;
        fs::set_permissions(&file, fs::Permissions::from_mode(0o644))?;
        Ok(format!("--volume={}:{path}:ro", file.display()))
    }

    /// Starts the Deployment's container, and waits until its probes pass.
    async fn start(&self, objects: &[Manifest], name: &str, more: Vec<String>) -> Result<()> {
        let deployment = find(objects, "Deployment", name);
        let pod = &deployment["spec"]["template"]["spec"]["securityContext"];
        let container = container(objects, name);
        let own = &container["securityContext"];
        let mut flags = vec![
            format!("--name={}", self.container(name)),
            format!("--network={}", self.name),
            format!("--user={}:{}", pod["runAsUser"], pod["runAsGroup"]),
            format!("--read-only={}", own["readOnlyRootFilesystem"]),
            format!(
                "--security-opt=no-new-privileges={}",
                own["allowPrivilegeEscalation"] == false
            ),
            format!(
                "--entrypoint={}",
                String::from_iter(words(&container["command"]))
            ),
        ];
        flags.extend(words(&own["capabilities"]["drop"]).map(|it| format!("--cap-drop={it}")));
        for variable in container["env"].as_array().unwrap() {
            let field = variable["valueFrom"]["fieldRef"]["fieldPath"].as_str();
            let value = field.map_or(&variable["value"], |path| {
                path.split('.').fold(deployment, |object, key| &object[key])
            });
            let [name, value] = [&variable["name"], value].map(|it| it.as_str().unwrap());
            flags.push(format!("--env={name}={value}"));
        }
        flags.extend(more.into_iter().chain([self.image(name)]));
        let flags = flags.iter().map(String::as_str);
        docker(
            ["run", "--detach"]
                .into_iter()
                .chain(flags)
                .chain(words(&container["args"])),
        )?;

        let address = self.inspect(
            name,
            "{{range .NetworkSettings.Networks}}{{.IPAddress}}{{end}}",
        )?;
        let http = reqwest::Client::builder()
            .no_proxy()
            .timeout(PATIENCE)
            .build()?;
        for probe in ["livenessProbe", "readinessProbe"]
            .iter()
            .filter_map(|it| container.get(it))
        {
            let (get, ports) = (&probe["httpGet"], container["ports"].as_array().unwrap());
            let port = ports.iter().find(|it| it["name"] == get["port"]).unwrap();
            let path = get["path"].as_str().unwrap();
            let url = format!("http://{address}:{}{path}", port["containerPort"]);
            let pass = || async { Ok(http.get(&url).send().await?.error_for_status()?) };
            wait_for(&url, PATIENCE, pass).await?;
        }
        Ok(())
    }

    fn inspect(&self, program: &str, format: &str) -> Result<String> {
        docker(["inspect", "--format", format, &self.container(program)])
    }

    /// The state of each instance, from the client in the cloud's image.
    fn instances(&self) -> Result<Vec<Value>> {
        let cloud = self.container("fakecloud");
        let list = docker([
            "exec",
            &cloud,
            "fakecloud",
            "instances",
            "list",
            "-o",
            "json",
        ])?;
        let list: Vec<Value> = serde_json::from_str(&list)?;
        Ok(list.iter().map(|it| it["state"].clone()).collect())
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        for program in ["acme-manager", "fakecloud"] {
            let container = self.container(program);
            // The test harness shows this only after a failure.
            if let Ok(log) = Command::new("docker").args(["logs", &container]).output() {
                eprintln!("{program}:\n{}", String::from_utf8_lossy(&log.stderr));
            }
            _ = docker(["rm", "--force", &container]);
            _ = docker(["image", "rm", &self.image(program)]);
        }
        _ = docker(["network", "rm", &self.name]);
    }
}

/// The API server listens on loopback, which a container cannot reach. Gives a port of `host` that leads there.
async fn forward(host: &str, api_server: SocketAddr) -> Result<u16> {
    let listener = TcpListener::bind((host, 0)).await?;
    let port = listener.local_addr()?.port();
    tokio::spawn(async move {
        while let Ok((mut client, _)) = listener.accept().await {
            tokio::spawn(async move {
                let mut server = TcpStream::connect(api_server).await?;
                tokio::io::copy_bidirectional(&mut client, &mut server).await
            });
        }
    });
    Ok(port)
}

/// What the kubelet gives every Pod, so that the manager finds the API server with no kubeconfig.
async fn service_account(node: &Node, rig: &Rig) -> Result<Vec<String>> {
    let config: Value = serde_json::from_slice(&fs::read(rig.provider.kubeconfig().await?)?)?;
    let text = |pointer| config.pointer(pointer).and_then(Value::as_str).unwrap();
    let gateway = "{{(index .IPAM.Config 0).Gateway}}";
    let gateway = docker(["network", "inspect", "--format", gateway, &node.name])?;
    let server = text("/clusters/0/cluster/server").trim_start_matches("https://");
    let port = forward(&gateway, server.parse()?).await?;
    let authority =
        BASE64_STANDARD.decode(text("/clusters/0/cluster/certificate-authority-data"))?;
    Ok(vec![
        // It is the only name in the API server's certificate.
        node.mount("/etc/hosts", format!("{gateway} localhost\n"))?,
        "--env=KUBERNETES_SERVICE_HOST=localhost".into(),
        format!("--env=KUBERNETES_SERVICE_PORT={port}"),
        node.mount(&format!("{ACCOUNT}/ca.crt"), authority)?,
        node.mount(&format!("{ACCOUNT}/token"), text("/users/0/user/token"))?,
        node.mount(&format!("{ACCOUNT}/namespace"), "acme-system")?,
    ])
}

// With more threads, the forwarding goes on while the test waits for Docker.
#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Docker and ACME_BASE_IMAGE"]
async fn in_their_containers_the_programs_make_and_delete_a_machine_and_stop_cleanly() -> Result<()>
{
    let base = std::env::var("ACME_BASE_IMAGE").context("set ACME_BASE_IMAGE, as .ci/run does")?;
    let node = Node {
        name: format!("acme-test-{:08x}", rand::random::<u32>()),
        files: Scratch::new()?,
    };
    let flags = ["--base-image", &base, "--tag", &node.name];
    let printed = output(dev(["images", "--debug", "--engine=docker"]).args(flags))?;
    let names = ["acme-manager", "fakecloud"].map(|program| node.image(program));
    assert_eq!(Vec::from_iter(printed.lines()), names);
    docker(["network", "create", &node.name])?;

    let tokens = node.mount("/etc/fakecloud/tokens", TOKEN)?;
    let flags = vec![tokens, format!("--network-alias={CLOUD}")];
    node.start(&read("deploy/fakecloud.yaml")?, "fakecloud", flags)
        .await?;
    let rig = own_rig().await?;
    let variables = Variables::strict().set("ACME_CLOUD_ENDPOINT", format!("http://{CLOUD}:8080"));
    let components = manifest::read(root().join("deploy").join(dist::COMPONENTS), &variables)?;
    let flags = service_account(&node, &rig).await?;
    node.start(&components, "acme-manager", flags).await?;

    let kube = rig.bed.objects()?;
    let metadata = json!({"namespace": "default", "name": "a"});
    let ours = |kind: &str, spec: Value| json!({"apiVersion": API_VERSION, "kind": kind, "metadata": metadata, "spec": spec});
    let cluster = ours("AcmeCluster", json!({"identityRef": {"name": "a"}}));
    let infra = ours("AcmeMachine", json!({}));
    let machine = builders::machine("default", "a", "a", &infra, Some("data"));
    for object in [
        &json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": {"token": TOKEN}}),
        &builders::bootstrap_secret("default", "data", "a", "#!/bin/sh\n"),
        &cluster,
        &builders::cluster("default", "a", Some(&cluster)),
        &infra,
        &machine,
    ] {
        kube.create(object).await?;
    }
    let is_ready = |it: &Value| condition(it, "Ready")["status"] == "True";
    kube.wait(&infra, "Ready", PATIENCE, is_ready).await?;
    assert_eq!(node.instances()?, ["running"]);
    kube.delete(&machine).await?;
    kube.wait_gone(&infra, PATIENCE).await?;
    assert_eq!(node.instances()?, ["terminated"]);

    // A first process that does not handle SIGTERM never gets it. Docker kills it after ten seconds, and the code is 137.
    for program in ["acme-manager", "fakecloud"] {
        docker(["stop", &node.container(program)])?;
        assert_eq!(
            node.inspect(program, "{{.State.ExitCode}}")?,
            "0",
            "{program}"
        );
    }
    let leases = kube
        .list("coordination.k8s.io/v1", "Lease", "acme-system")
        .await?;
    let holder = leases[0]["spec"]["holderIdentity"].as_str();
    assert_eq!(holder.unwrap_or_default(), "");
    Ok(())
}

#[test]
#[ignore = "needs Docker"]
fn a_base_that_is_absent_is_not_pulled_and_one_that_cannot_run_the_program_gives_no_image()
-> Result<()> {
    let tag = format!("acme-test-{:08x}", rand::random::<u32>());
    let flags = ["--base-image", &tag, "--tag", &tag];
    let refusal = || {
        output(dev(["images", "--debug", "--engine=docker"]).args(flags))
            .unwrap_err()
            .to_string()
    };
    let error = refusal();
    assert!(error.contains("pull, load or import it"), "{error}");

    let scratch = Scratch::new()?;
    let empty = scratch.write("empty.tar", [0; 1024])?;
    docker(["import", empty.to_str().unwrap(), &tag])?;
    let error = refusal();
    docker(["image", "rm", &tag])?;
    assert!(error.contains("give a base with a glibc"), "{error}");
    assert!(!docker(["images"])?.contains(&tag));
    Ok(())
}
