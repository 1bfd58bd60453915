//! The four processes of a real cluster, and their private folder.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use ipnet::IpNet;
use kubernetes_programs::{PATIENCE, Process, Program, Programs, Scratch, free_port, wait_for};
use serde_json::{Value, json};
use tokio::net::{TcpStream, UnixListener};

use super::api::Api;
use crate::boot::{Init, arguments};
use crate::cluster::kinds::SERVICE_ACCOUNT;
use crate::pki::{Failure, Pem, kubeconfig};

/// The `extraArgs` that reach the programs. Others could make them read, write or listen anywhere on this host.
const API_SERVER_ARGUMENTS: [&str; 6] = [
    "default-not-ready-toleration-seconds",
    "default-unreachable-toleration-seconds",
    "disable-admission-plugins",
    "enable-admission-plugins",
    "feature-gates",
    "runtime-config",
];
const CONTROLLER_MANAGER_ARGUMENTS: [&str; 2] = ["feature-gates", "node-monitor-grace-period"];

#[derive(Clone)]
pub struct Paths {
    etcd: PathBuf,
    api_server: PathBuf,
    controller_manager: PathBuf,
    scheduler: PathBuf,
}

impl Paths {
    pub fn of(programs: Programs) -> Result<Self> {
        let (Some(controller_manager), Some(scheduler)) =
            (programs.controller_manager, programs.scheduler)
        else {
            bail!(
                "real clusters need kube-controller-manager and kube-scheduler beside {}; \
                 name a folder that has them too in KUBEBUILDER_ASSETS",
                programs.api_server.display()
            );
        };
        Ok(Self {
            etcd: programs.etcd,
            api_server: programs.api_server,
            controller_manager,
            scheduler,
        })
    }
}

/// What the programs take from `kubeadm init`'s data.
pub struct Settings {
    ca: Pem,
    admin: Pem,
    api_server: Pem,
    etcd_ca: String,
    /// Both etcd and its one client present it.
    etcd: Pem,
    service_account_key: Vec<u8>,
    pod_network: IpNet,
    api_server_arguments: Vec<String>,
    controller_manager_arguments: Vec<String>,
}

impl Settings {
    /// Like kubeadm, it makes the keys that the data lacks.
    pub fn new(init: &Init, hosts: Vec<String>) -> Result<Self, Failure> {
        let (ca, configuration) = (&init.control_plane.ca, &init.configuration);
        let etcd_ca = match &init.control_plane.etcd_ca {
            Some(given) => given.pem.clone(),
            None => Pem::new_authority("etcd-ca")?,
        };
        let service_account_key = match &init.service_account_key {
            Some(given) => given.clone(),
            None => rcgen::KeyPair::generate()
                .map(|key| key.serialize_pem() + &key.public_key_pem())?
                .into_bytes(),
        };
        let network = |field: &str, default| {
            configuration["networking"][field]
                .as_str()
                .unwrap_or(default)
        };
        let pod_network = network("podSubnet", "10.244.0.0/16")
            .split(',')
            .next()
            .unwrap_or_default();
        let mut api_server_arguments = allowed(&configuration["apiServer"], &API_SERVER_ARGUMENTS);
        api_server_arguments.extend([
            format!(
                "--service-cluster-ip-range={}",
                network("serviceSubnet", "10.96.0.0/12")
            ),
            format!(
                "--service-account-issuer=https://kubernetes.default.svc.{}",
                network("dnsDomain", "cluster.local")
            ),
        ]);
        Ok(Self {
            ca: ca.pem.clone(),
            admin: ca.pem.client("fakecloud", "system:masters")?,
            api_server: ca.pem.server("kube-apiserver", hosts)?,
            etcd: etcd_ca.server("etcd", vec!["127.0.0.1".into()])?,
            etcd_ca: etcd_ca.certificate,
            service_account_key,
            pod_network: pod_network.parse().or(Err(
                "networking.podSubnet is not a network such as 10.244.0.0/16",
            ))?,
            api_server_arguments,
            controller_manager_arguments: allowed(
                &configuration["controllerManager"],
                &CONTROLLER_MANAGER_ARGUMENTS,
            ),
        })
    }
}

fn allowed(component: &Value, names: &[&str]) -> Vec<String> {
    let given = arguments(&component["extraArgs"]).filter(|(name, _)| names.contains(name));
    given
        .map(|(name, value)| format!("--{name}={value}"))
        .collect()
}

/// Fields drop in order: the processes go before their folder.
pub struct Servers {
    processes: Vec<Process>,
    folder: Scratch,
}

impl Servers {
    /// Also gives the socket to which the API server brings its connections to Nodes, Pods and Services.
    pub async fn start(paths: &Paths, settings: Settings) -> Result<(Self, Api, UnixListener)> {
        let mut this = Self {
            processes: Vec::new(),
            folder: Scratch::new()?,
        };
        let (etcd_port, port) = (free_port()?, free_port()?);
        let kubeconfig = kubeconfig(
            "real",
            &format!("127.0.0.1:{port}"),
            &settings.ca,
            &settings.admin,
        );
        let tunnel = this.write_files(&settings, &kubeconfig)?;
        let api = Api::new(&kubeconfig, port, settings.pod_network).await?;

        this.spawn(etcd(paths, etcd_port, free_port()?))?;
        this.wait("etcd", || async {
            Ok(TcpStream::connect(("127.0.0.1", etcd_port))
                .await
                .map(drop)?)
        })
        .await?;
        this.spawn(api_server(paths, port, etcd_port).args(&settings.api_server_arguments))?;
        // Not through `api`, whose library would log each failure as an error.
        let ca = reqwest::Certificate::from_pem(settings.ca.certificate.as_bytes())?;
        let probe = reqwest::Client::builder()
            .no_proxy()
            .tls_certs_only([ca])
            .build()?;
        this.wait("the API server", || async {
            probe
                .get(format!("https://127.0.0.1:{port}/readyz"))
                .send()
                .await?
                .error_for_status()?;
            Ok(())
        })
        .await?;
        this.spawn(controller_manager(paths).args(&settings.controller_manager_arguments))?;
        this.spawn(Program::new(&paths.scheduler).args(CLIENT_FLAGS))?;
        // Until it is there, Pods are refused.
        this.wait("the default ServiceAccount", || async {
            api.get(SERVICE_ACCOUNT, "default", "default")
                .await?
                .map(drop)
                .context("it is not there")
        })
        .await?;
        Ok((this, api, tunnel))
    }

    /// As a kubelet does for its static Pods.
    pub async fn keep_running(&self) {
        loop {
            tokio::time::sleep(Duration::from_secs(5)).await;
            for (process, ending) in self
                .processes
                .iter()
                .filter_map(|it| Some((it, ending(it)?)))
            {
                let error = process.restart().err().map(tracing::field::display);
                tracing::warn!(error, "{ending}; starting it again");
            }
        }
    }

    fn write_files(&self, settings: &Settings, kubeconfig: &str) -> Result<UnixListener> {
        let socket = self.folder.path().join("tunnel");
        let connection =
            json!({"proxyProtocol": "HTTPConnect", "transport": {"uds": {"udsName": socket}}});
        let egress = json!({
            "apiVersion": "apiserver.k8s.io/v1beta1", "kind": "EgressSelectorConfiguration",
            "egressSelections": [{"name": "cluster", "connection": connection}],
        });
        for (name, text) in [
            ("ca.crt", &*settings.ca.certificate),
            ("ca.key", &settings.ca.key),
            ("apiserver.crt", &settings.api_server.certificate),
            ("apiserver.key", &settings.api_server.key),
            ("etcd-ca.crt", &settings.etcd_ca),
            ("etcd.crt", &settings.etcd.certificate),
            ("etcd.key", &settings.etcd.key),
            ("kubeconfig", kubeconfig),
            ("egress.json", &egress.to_string()),
        ] {
            self.folder.write(name, text)?;
        }
        self.folder.write("sa.key", &settings.service_account_key)?;
        UnixListener::bind(&socket).with_context(|| {
            format!(
                "cannot listen at {}; set TMPDIR to a shorter path",
                socket.display()
            )
        })
    }

    fn spawn(&mut self, program: Program) -> Result<()> {
        let log = self.folder.path().join(format!("{}.log", program.name()));
        // A proxy from this host's environment could not reach what they call.
        let program = program.current_dir(self.folder.path()).env("NO_PROXY", "*");
        self.processes.push(program.spawn(log)?);
        Ok(())
    }

    /// Fails at once if a process ends.
    async fn wait<F: Future<Output = Result<()>>>(
        &self,
        what: &str,
        check: impl Fn() -> F,
    ) -> Result<()> {
        let outcome = wait_for(what, PATIENCE, || async {
            match self.processes.iter().find_map(ending) {
                Some(ending) => Ok(Err(anyhow!(ending))),
                None => check().await.map(Ok),
            }
        });
        outcome.await?
    }
}

/// How the process ended, if it has.
fn ending(process: &Process) -> Option<String> {
    let status = process.exit_status()?;
    let log = process.log_tail();
    let last_words = log
        .lines()
        .rfind(|line| !line.trim().is_empty())
        .unwrap_or_default();
    Some(format!("{} ended ({status}): {last_words}", process.name()))
}

fn etcd(paths: &Paths, client_port: u16, peer_port: u16) -> Program {
    let [clients, peers] = [client_port, peer_port].map(|port| format!("https://127.0.0.1:{port}"));
    let tls = [
        "cert-file=etcd.crt",
        "key-file=etcd.key",
        "trusted-ca-file=etcd-ca.crt",
        "client-cert-auth",
    ];
    Program::new(&paths.etcd)
        .args([
            format!("--listen-client-urls={clients}"),
            format!("--advertise-client-urls={clients}"),
            format!("--listen-peer-urls={peers}"),
            format!("--initial-advertise-peer-urls={peers}"),
            format!("--initial-cluster=default={peers}"),
        ])
        .args(
            tls.iter()
                .flat_map(|flag| [format!("--{flag}"), format!("--peer-{flag}")]),
        )
        // A lone member has nobody to wait for, and its data goes with the cloud.
        .args([
            "--data-dir=data",
            "--heartbeat-interval=50",
            "--election-timeout=250",
        ])
        .env("ETCD_UNSAFE_NO_FSYNC", "true")
        .env("ETCD_UNSUPPORTED_ARCH", "arm64")
}

fn api_server(paths: &Paths, port: u16, etcd_port: u16) -> Program {
    Program::new(&paths.api_server)
        .arg(format!("--secure-port={port}"))
        .arg(format!("--etcd-servers=https://127.0.0.1:{etcd_port}"))
        .args([
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            // It would refuse to publish a loopback address.
            "--endpoint-reconciler-type=none",
            // The addresses of Nodes, Pods and Services are made up, and may be somebody's on this host's network.
            "--egress-selector-config-file=egress.json",
            "--kubelet-preferred-address-types=Hostname",
            "--etcd-cafile=etcd-ca.crt",
            "--etcd-certfile=etcd.crt",
            "--etcd-keyfile=etcd.key",
            "--tls-cert-file=apiserver.crt",
            "--tls-private-key-file=apiserver.key",
            "--client-ca-file=ca.crt",
            "--service-account-key-file=sa.key",
            "--service-account-signing-key-file=sa.key",
            "--enable-bootstrap-token-auth",
            "--authorization-mode=Node,RBAC",
            "--allow-privileged",
        ])
}

/// Neither the controller manager nor the scheduler listens at all.
const CLIENT_FLAGS: [&str; 3] = [
    "--kubeconfig=kubeconfig",
    "--leader-elect=false",
    "--secure-port=0",
];

fn controller_manager(paths: &Paths) -> Program {
    Program::new(&paths.controller_manager)
        .args(CLIENT_FLAGS)
        .args([
            "--controllers=*,tokencleaner",
            "--root-ca-file=ca.crt",
            "--cluster-signing-cert-file=ca.crt",
            "--cluster-signing-key-file=ca.key",
            "--service-account-private-key-file=sa.key",
            // It makes this folder, by default below /usr.
            "--flex-volume-plugin-dir=volume-plugins",
        ])
}
