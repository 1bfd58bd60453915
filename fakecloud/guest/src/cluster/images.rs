//! The images that kubeadm would choose, from a ClusterConfiguration. Nothing ever pulls them.

use serde_json::Value;

/// kubeadm's default, which Cluster API's own tests compare images with.
const REPOSITORY: &str = "registry.k8s.io";
const ETCD_TAG: &str = "3.6.4-0";
/// An old one, since Cluster API refuses to move CoreDNS to an earlier version.
const COREDNS_TAG: &str = "v1.11.1";

pub struct Images<'a> {
    pub configuration: &'a Value,
    /// Of Kubernetes.
    pub version: &'a str,
}

impl Images<'_> {
    /// For a part of Kubernetes itself, such as `kube-proxy`.
    pub fn kubernetes(&self, component: &str) -> String {
        // A tag cannot hold a plus.
        let tag = self.version.trim_start_matches('v').replace('+', "_");
        format!("{}/{component}:v{tag}", self.repository(&Value::Null))
    }

    pub fn etcd(&self) -> String {
        let settings = &self.configuration["etcd"]["local"];
        let tag = given(&settings["imageTag"]).unwrap_or(ETCD_TAG);
        format!("{}/etcd:{tag}", self.repository(settings))
    }

    pub fn coredns(&self) -> String {
        let settings = &self.configuration["dns"];
        let tag = given(&settings["imageTag"]).unwrap_or(COREDNS_TAG);
        match self.repository(settings) {
            REPOSITORY => format!("{REPOSITORY}/coredns/coredns:{tag}"),
            repository => format!("{repository}/coredns:{tag}"),
        }
    }

    /// A component's own settings come before the cluster's.
    fn repository<'a>(&'a self, settings: &'a Value) -> &'a str {
        given(&settings["imageRepository"])
            .or(given(&self.configuration["imageRepository"]))
            .unwrap_or(REPOSITORY)
            .trim_end_matches('/')
    }
}

fn given(value: &Value) -> Option<&str> {
    value.as_str().filter(|text| !text.is_empty())
}
