//! Ready-made bootstrap data, shaped like the kubeadm bootstrap provider's, for demos and tests that run without it.

use serde_json::{Value, json};

pub use crate::pki::Pem;
use crate::pki::{self, Failure};

const API_VERSION: &str = "kubeadm.k8s.io/v1beta4";

/// One cluster's fresh CAs and token. Any number of machines can join with the same data.
pub struct SampleCluster {
    name: String,
    endpoint: String,
    version: String,
    /// The init data declares it, and it never expires.
    pub token: String,
    pub ca_hash: String,
    pub ca: Pem,
    pub admin: Pem,
    pub etcd_ca: Pem,
    pub etcd_client: Pem,
}

impl SampleCluster {
    /// `endpoint` is a load balancer's `HOST:PORT`. `version` is for instances that name none, such as `v1.34.0`.
    pub fn new(name: &str, endpoint: &str, version: &str) -> Result<Self, Failure> {
        let (ca, etcd_ca) = (
            Pem::new_authority("kubernetes")?,
            Pem::new_authority("etcd-ca")?,
        );
        let random = uuid::Uuid::new_v4().simple().to_string();
        Ok(Self {
            name: name.into(),
            endpoint: endpoint.into(),
            version: version.into(),
            token: format!("{}.{}", &random[..6], &random[16..]),
            ca_hash: ca.authority()?.hash,
            admin: ca.client("kubernetes-admin", "system:masters")?,
            etcd_client: etcd_ca.client("etcd-client", "system:masters")?,
            ca,
            etcd_ca,
        })
    }

    /// For the first control-plane machine.
    pub fn init(&self) -> String {
        let cluster = json!({
            "apiVersion": API_VERSION,
            "kind": "ClusterConfiguration",
            "clusterName": self.name,
            "controlPlaneEndpoint": self.endpoint,
            "kubernetesVersion": self.version,
        });
        let tokens = json!([{"token": self.token, "ttl": "0s"}]);
        let init = json!({"apiVersion": API_VERSION, "kind": "InitConfiguration", "bootstrapTokens": tokens});
        cloud_config(
            "init",
            &format!("{cluster:#}\n---\n{init:#}"),
            &self.pki_files(),
        )
    }

    /// For the other control-plane machines.
    pub fn join_control_plane(&self) -> String {
        let mut join = self.join();
        join["controlPlane"] = json!({});
        cloud_config("join", &format!("{join:#}"), &self.pki_files())
    }

    pub fn join_worker(&self) -> String {
        cloud_config("join", &format!("{:#}", self.join()), &[])
    }

    /// The administrator's kubeconfig.
    pub fn kubeconfig(&self) -> String {
        pki::kubeconfig(&self.name, &self.endpoint, &self.ca, &self.admin)
    }

    fn join(&self) -> Value {
        let token = json!({"apiServerEndpoint": self.endpoint, "token": self.token, "caCertHashes": [self.ca_hash]});
        json!({"apiVersion": API_VERSION, "kind": "JoinConfiguration", "discovery": {"bootstrapToken": token}})
    }

    fn pki_files(&self) -> [(&str, &str); 4] {
        [
            ("/etc/kubernetes/pki/ca.crt", &self.ca.certificate),
            ("/etc/kubernetes/pki/ca.key", &self.ca.key),
            ("/etc/kubernetes/pki/etcd/ca.crt", &self.etcd_ca.certificate),
            ("/etc/kubernetes/pki/etcd/ca.key", &self.etcd_ca.key),
        ]
    }
}

fn cloud_config(verb: &str, configuration: &str, files: &[(&str, &str)]) -> String {
    const PATH: &str = "/run/kubeadm/kubeadm.yaml";
    let mut text = String::from("#cloud-config\nwrite_files:\n");
    for (path, content) in files.iter().chain([&(PATH, configuration)]) {
        text += &format!("- path: {path}\n  content: |\n");
        text.extend(content.lines().map(|line| format!("    {line}\n")));
    }
    text + &format!("runcmd:\n- kubeadm {verb} --config {PATH}\n")
}
