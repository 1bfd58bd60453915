//! etcd, kube-apiserver and kube-controller-manager.

use std::{
    path::{Path, PathBuf},
    sync::atomic::{AtomicUsize, Ordering},
};

use anyhow::{Context, Result, ensure};
use k8s_openapi::api::{authentication::v1::TokenRequest, core::v1::ServiceAccount};
use kube::{Api, Client, Config};
use parking_lot::Mutex;
use serde_json::json;

use crate::{
    Objects, Options, PATIENCE, Process, Program, Programs, Scratch, free_port, logs::Logs,
    pki::Pki,
};

const AUDIT_POLICY: &str = r#"{"apiVersion": "audit.k8s.io/v1", "kind": "Policy",
    "omitStages": ["RequestReceived"], "rules": [{"level": "Metadata"}]}"#;
/// Where controller-runtime looks by default, below its temporary folder.
const CERTIFICATES: &str = "k8s-webhook-server/serving-certs";
/// Go collects garbage less often: more memory, less CPU.
const GOGC: &str = "300";

/// Whether setting an object's owner needs the right to delete that object. It does on few clusters.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Admission {
    Strict,
    Usual,
}

/// Fields drop in order: the processes go before their folder.
pub(crate) struct ControlPlane {
    controller_manager: Mutex<Option<Process>>,
    pub api_server: Process,
    pub etcd: Process,
    pub programs: Programs,
    pub access: Access,
    pub kubeconfig: PathBuf,
    pub audit_log: Option<PathBuf>,
    pub certificate_folder: PathBuf,
    files: AtomicUsize,
    pub logs: Logs,
    pub scratch: Scratch,
}

/// How to reach the API server.
pub(crate) struct Access {
    pub port: u16,
    pub pki: Pki,
    admin_token: String,
}

impl Access {
    pub fn url(&self) -> String {
        format!("https://127.0.0.1:{}", self.port)
    }

    pub fn config(&self) -> Result<Config> {
        let mut config = Config::new(self.url().parse()?);
        config.root_cert = Some(vec![self.pki.ca.der().to_vec()]);
        config.auth_info.token = Some(self.admin_token.clone().into());
        Ok(config)
    }

    pub fn kubeconfig(&self, server: &str, token: &str, namespace: &str) -> String {
        let cluster = json!({"server": server, "certificate-authority-data": self.pki.ca_bundle()});
        let context = json!({"cluster": "testbed", "user": "testbed", "namespace": namespace});
        let kubeconfig = json!({
            "apiVersion": "v1", "kind": "Config", "current-context": "testbed",
            "clusters": [{"name": "testbed", "cluster": cluster}],
            "users": [{"name": "testbed", "user": {"token": token}}],
            "contexts": [{"name": "testbed", "context": context}],
        });
        format!("{kubeconfig:#}")
    }
}

fn flag(name: &str, path: &Path) -> String {
    format!("{name}={}", path.display())
}

impl ControlPlane {
    /// Leaves the controller manager to [`Self::restart_controller_manager`].
    pub async fn start(
        programs: Programs,
        options: &Options,
        admission: Admission,
    ) -> Result<Self> {
        let scratch = Scratch::new()?;
        let logs = Logs::new(options.logs.as_deref(), &scratch)?;
        let etcd_keys = EtcdKeys::write(&scratch)?;
        let (etcd, etcd_port) = start_etcd(&programs, &scratch, &logs, &etcd_keys)?;
        let admin_token = format!("{:032x}", rand::random::<u128>());
        let access = Access {
            port: free_port()?,
            pki: Pki::generate()?,
            admin_token,
        };
        let kubeconfig = scratch.write(
            "kubeconfig",
            access.kubeconfig(&access.url(), &access.admin_token, "default"),
        )?;
        let certificate_folder = scratch.path().join(CERTIFICATES);
        std::fs::create_dir_all(&certificate_folder)?;
        let write = |name: &str, pem: String| scratch.write(&format!("{CERTIFICATES}/{name}"), pem);
        write("ca.crt", access.pki.ca.pem())?;
        let certificate = write("tls.crt", access.pki.certificate.pem())?;
        let key = write("tls.key", access.pki.key.serialize_pem())?;
        let signer = rcgen::KeyPair::generate()?;
        let signing_key = scratch.write(
            "service-accounts.pem",
            signer.serialize_pem() + &signer.public_key_pem(),
        )?;
        let tokens = scratch.write(
            "tokens.csv",
            format!("{},admin,admin,system:masters\n", access.admin_token),
        )?;

        let mut api_server = Program::new(&programs.api_server)
            .env("GOGC", GOGC)
            .args([
                format!("--etcd-servers=https://127.0.0.1:{etcd_port}"),
                flag("--etcd-cafile", &etcd_keys.ca),
                flag("--etcd-certfile", &etcd_keys.certificate),
                flag("--etcd-keyfile", &etcd_keys.key),
                format!("--secure-port={}", access.port),
                flag("--tls-cert-file", &certificate),
                flag("--tls-private-key-file", &key),
                flag("--token-auth-file", &tokens),
                flag("--service-account-key-file", &signing_key),
                flag("--service-account-signing-key-file", &signing_key),
            ])
            .args([
                "--bind-address=127.0.0.1",
                "--advertise-address=127.0.0.1",
                "--endpoint-reconciler-type=none",
                "--service-account-issuer=https://kubernetes.default.svc",
                "--service-cluster-ip-range=10.96.0.0/16",
                "--authorization-mode=RBAC",
                // Nothing makes each namespace's default account.
                "--disable-admission-plugins=ServiceAccount",
                "--allow-privileged",
                "--enable-priority-and-fairness=false",
                "--max-requests-inflight=0",
                "--max-mutating-requests-inflight=0",
                "--profiling=false",
            ]);
        if admission == Admission::Strict {
            api_server =
                api_server.arg("--enable-admission-plugins=OwnerReferencesPermissionEnforcement");
        }
        let audit_log = options.audit.then(|| scratch.path().join("audit.log"));
        if let Some(log) = &audit_log {
            let policy = flag(
                "--audit-policy-file",
                &scratch.write("audit-policy.json", AUDIT_POLICY)?,
            );
            api_server = api_server.args([
                &policy,
                &flag("--audit-log-path", log),
                "--audit-log-maxsize=100000",
            ]);
        }
        etcd.wait_for_port(etcd_port, PATIENCE).await?;
        let api_server = api_server.spawn(logs.of("kube-apiserver"))?;
        let (controller_manager, files) = Default::default();
        let plane = Self {
            controller_manager,
            api_server,
            etcd,
            programs,
            access,
            kubeconfig,
            audit_log,
            certificate_folder,
            files,
            logs,
            scratch,
        };
        plane.wait_ready().await?;
        Ok(plane)
    }

    pub async fn wait_ready(&self) -> Result<()> {
        let mut config = self.access.config()?;
        config.default_retry = false;
        let client = Client::try_from(config)?;
        // kube logs each failed connection as an error, so do not ask before it listens.
        self.api_server
            .wait_for_port(self.access.port, PATIENCE)
            .await?;
        let ready = || async {
            for path in ["/readyz", "/api/v1/namespaces/default"] {
                let status = client
                    .send(http::Request::get(path).body(Vec::new().into())?)
                    .await?
                    .status();
                ensure!(status.is_success(), "{path} answers {status}");
            }
            Ok(())
        };
        self.api_server
            .wait_until("kube-apiserver to be ready", PATIENCE, ready)
            .await
    }

    /// The garbage collector looks for new kinds only every 30 s, or when it starts. So call this after adding CRDs.
    pub fn restart_controller_manager(&self) -> Result<()> {
        let Some(path) = &self.programs.controller_manager else {
            return Ok(());
        };
        let program = Program::new(path).env("GOGC", GOGC).arg(flag("--kubeconfig", &self.kubeconfig)).args([
            "--controllers=garbage-collector-controller,namespace-controller,clusterrole-aggregation-controller",
            "--leader-elect=false",
            "--secure-port=0",
            "--kube-api-qps=500",
            "--kube-api-burst=1000",
        ]);
        let mut running = self.controller_manager.lock();
        *running = None;
        *running = Some(program.spawn(self.logs.of("kube-controller-manager"))?);
        Ok(())
    }

    pub fn objects(&self) -> Result<Objects> {
        Ok(Objects::new(Client::try_from(self.access.config()?)?))
    }

    /// A path in the scratch folder that no other call gets.
    pub fn new_path(&self, name: &str) -> PathBuf {
        self.scratch.path().join(format!(
            "{}-{}",
            self.files.fetch_add(1, Ordering::Relaxed),
            name.replace('/', "-")
        ))
    }

    /// Writes a kubeconfig that reaches `server` as a service account.
    pub async fn account_kubeconfig(
        &self,
        server: &str,
        namespace: &str,
        account: &str,
    ) -> Result<PathBuf> {
        let accounts = Api::<ServiceAccount>::namespaced(self.objects()?.client(), namespace);
        let request = json!({"spec": {"audiences": [], "expirationSeconds": 30 * 24 * 3600}});
        let request: TokenRequest = serde_json::from_value(request)?;
        let granted = accounts
            .create_token_request(account, &Default::default(), &request)
            .await?;
        let path = self.new_path(&format!("{account}.kubeconfig"));
        std::fs::write(
            &path,
            self.access.kubeconfig(
                server,
                &granted.status.context("no token was granted")?.token,
                namespace,
            ),
        )?;
        Ok(path)
    }
}

/// Loopback is open to every user of the host, and etcd holds the Secrets. So it takes only callers who have this
/// certificate, whose authority signs nothing else.
struct EtcdKeys {
    ca: PathBuf,
    certificate: PathBuf,
    key: PathBuf,
}

impl EtcdKeys {
    fn write(scratch: &Scratch) -> Result<Self> {
        let pki = Pki::generate()?;
        Ok(Self {
            ca: scratch.write("etcd-ca.crt", pki.ca.pem())?,
            certificate: scratch.write("etcd.crt", pki.certificate.pem())?,
            key: scratch.write("etcd.key", pki.key.serialize_pem())?,
        })
    }

    /// `prefix` is that of the flags for clients, or for peers.
    fn flags(&self, prefix: &str) -> [String; 4] {
        [
            flag(&format!("{prefix}trusted-ca-file"), &self.ca),
            flag(&format!("{prefix}cert-file"), &self.certificate),
            flag(&format!("{prefix}key-file"), &self.key),
            format!("{prefix}client-cert-auth"),
        ]
    }
}

fn start_etcd(
    programs: &Programs,
    scratch: &Scratch,
    logs: &Logs,
    keys: &EtcdKeys,
) -> Result<(Process, u16)> {
    let port = free_port()?;
    let (clients, peers) = (
        format!("https://127.0.0.1:{port}"),
        format!("https://127.0.0.1:{}", free_port()?),
    );
    let etcd = Program::new(&programs.etcd)
        .args([
            flag("--data-dir", &scratch.path().join("etcd")),
            format!("--listen-client-urls={clients}"),
            format!("--advertise-client-urls={clients}"),
            format!("--listen-peer-urls={peers}"),
            format!("--initial-advertise-peer-urls={peers}"),
            format!("--initial-cluster=default={peers}"),
        ])
        .args(keys.flags("--"))
        .args(keys.flags("--peer-"))
        // A lone member has nobody to wait for.
        .args(["--heartbeat-interval=50", "--election-timeout=250"])
        // As variables, since a version that lacks the setting then ignores it.
        .env("ETCD_UNSAFE_NO_FSYNC", "true")
        .env("ETCD_UNSUPPORTED_ARCH", "arm64")
        .env("GOGC", GOGC);
    Ok((etcd.spawn(logs.of("etcd"))?, port))
}
