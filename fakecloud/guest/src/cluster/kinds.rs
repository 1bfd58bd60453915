//! The kinds that a simulated cluster stores. All are at version `v1` of their group.

pub struct Kind {
    pub group: &'static str,
    pub name: &'static str,
    pub plural: &'static str,
    pub short_names: &'static [&'static str],
    pub namespaced: bool,
    /// Whether `status` is a subresource.
    pub has_status: bool,
}

pub const NAMESPACE: &Kind = &Kind::new("", "Namespace", "namespaces", &["ns"]).with_status();
pub const NODE: &Kind = &Kind::new("", "Node", "nodes", &["no"]).with_status();
pub const POD: &Kind = &Kind::new("", "Pod", "pods", &["po"])
    .namespaced()
    .with_status();
pub const SECRET: &Kind = &Kind::new("", "Secret", "secrets", &[]).namespaced();
pub const CONFIG_MAP: &Kind = &Kind::new("", "ConfigMap", "configmaps", &["cm"]).namespaced();

pub const ALL: &[&Kind] = &[
    NAMESPACE,
    NODE,
    POD,
    SECRET,
    CONFIG_MAP,
    &Kind::new("", "Event", "events", &["ev"]).namespaced(),
    &Kind::new("", "PersistentVolume", "persistentvolumes", &["pv"]).with_status(),
    &Kind::new("", "Service", "services", &["svc"])
        .namespaced()
        .with_status(),
    &Kind::new("", "ServiceAccount", "serviceaccounts", &["sa"]).namespaced(),
    &Kind::new("apps", "DaemonSet", "daemonsets", &["ds"])
        .namespaced()
        .with_status(),
    &Kind::new("apps", "Deployment", "deployments", &["deploy"])
        .namespaced()
        .with_status(),
    &Kind::new(
        "rbac.authorization.k8s.io",
        "ClusterRole",
        "clusterroles",
        &[],
    ),
    &Kind::new(
        "rbac.authorization.k8s.io",
        "ClusterRoleBinding",
        "clusterrolebindings",
        &[],
    ),
    &Kind::new(
        "storage.k8s.io",
        "VolumeAttachment",
        "volumeattachments",
        &[],
    )
    .with_status(),
];

impl Kind {
    const fn new(
        group: &'static str,
        name: &'static str,
        plural: &'static str,
        short_names: &'static [&'static str],
    ) -> Self {
        Self {
            group,
            name,
            plural,
            short_names,
            namespaced: false,
            has_status: false,
        }
    }

    const fn namespaced(self) -> Self {
        Self {
            namespaced: true,
            ..self
        }
    }

    const fn with_status(self) -> Self {
        Self {
            has_status: true,
            ..self
        }
    }

    pub fn api_version(&self) -> String {
        if self.group.is_empty() {
            "v1".into()
        } else {
            format!("{}/v1", self.group)
        }
    }
}

impl PartialEq for Kind {
    fn eq(&self, other: &Self) -> bool {
        self.plural == other.plural
    }
}
