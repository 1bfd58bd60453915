//! The kinds that a simulated cluster stores: the built-in ones, and the shape that custom ones share with them.

use std::borrow::Cow;

type Text = Cow<'static, str>;

/// One kind, at one of its versions.
#[derive(Clone)]
pub struct Kind {
    pub group: Text,
    pub version: Text,
    pub name: Text,
    pub plural: Text,
    /// What its objects are stored under, at every version: a built-in kind's plural, or a custom kind's
    /// `PLURAL.GROUP`.
    pub resource: Text,
    /// Separated by spaces.
    pub short_names: Text,
    /// Separated by spaces.
    pub categories: Text,
    pub namespaced: bool,
    /// Whether `status` is a subresource.
    pub has_status: bool,
    /// Whether an object may have been stored at another version than this.
    pub has_versions: bool,
}

const CORE: &str = "";
const ADMISSION: &str = "admissionregistration.k8s.io";
const APPS: &str = "apps";
const FLOW_CONTROL: &str = "flowcontrol.apiserver.k8s.io";
const NETWORKING: &str = "networking.k8s.io";
pub const RBAC: &str = "rbac.authorization.k8s.io";
const STORAGE: &str = "storage.k8s.io";

pub const NAMESPACE: &Kind = &Kind::global(CORE, "Namespace", "namespaces")
    .short("ns")
    .with_status();
pub const NODE: &Kind = &Kind::global(CORE, "Node", "nodes")
    .short("no")
    .with_status();
pub const POD: &Kind = &Kind::namespaced(CORE, "Pod", "pods")
    .short("po")
    .with_status()
    .in_all();
pub const SECRET: &Kind = &Kind::namespaced(CORE, "Secret", "secrets");
pub const CONFIG_MAP: &Kind = &Kind::namespaced(CORE, "ConfigMap", "configmaps").short("cm");
pub const SERVICE: &Kind = &Kind::namespaced(CORE, "Service", "services")
    .short("svc")
    .with_status()
    .in_all();
pub const DAEMON_SET: &Kind = &Kind::namespaced(APPS, "DaemonSet", "daemonsets")
    .short("ds")
    .with_status()
    .in_all();
pub const DEPLOYMENT: &Kind = &Kind::namespaced(APPS, "Deployment", "deployments")
    .short("deploy")
    .with_status()
    .in_all();
pub const LEASE: &Kind = &Kind::namespaced("coordination.k8s.io", "Lease", "leases");
pub const DEFINITION: &Kind = &Kind::global(
    "apiextensions.k8s.io",
    "CustomResourceDefinition",
    "customresourcedefinitions",
)
.short("crd crds")
.with_status();

pub const BUILT_IN: &[&Kind] = &[
    NAMESPACE,
    NODE,
    POD,
    SECRET,
    CONFIG_MAP,
    SERVICE,
    DAEMON_SET,
    DEPLOYMENT,
    LEASE,
    DEFINITION,
    &Kind::namespaced(CORE, "Endpoints", "endpoints").short("ep"),
    &Kind::namespaced(CORE, "Event", "events").short("ev"),
    &Kind::namespaced(CORE, "LimitRange", "limitranges").short("limits"),
    &Kind::global(CORE, "PersistentVolume", "persistentvolumes")
        .short("pv")
        .with_status(),
    &Kind::namespaced(CORE, "PersistentVolumeClaim", "persistentvolumeclaims")
        .short("pvc")
        .with_status(),
    &Kind::namespaced(CORE, "PodTemplate", "podtemplates"),
    &Kind::namespaced(CORE, "ReplicationController", "replicationcontrollers")
        .short("rc")
        .with_status()
        .in_all(),
    &Kind::namespaced(CORE, "ResourceQuota", "resourcequotas")
        .short("quota")
        .with_status(),
    &Kind::namespaced(CORE, "ServiceAccount", "serviceaccounts").short("sa"),
    &Kind::global(
        ADMISSION,
        "MutatingWebhookConfiguration",
        "mutatingwebhookconfigurations",
    ),
    &Kind::global(
        ADMISSION,
        "ValidatingWebhookConfiguration",
        "validatingwebhookconfigurations",
    ),
    &Kind::global(
        ADMISSION,
        "ValidatingAdmissionPolicy",
        "validatingadmissionpolicies",
    )
    .with_status(),
    &Kind::global(
        ADMISSION,
        "ValidatingAdmissionPolicyBinding",
        "validatingadmissionpolicybindings",
    ),
    &Kind::global("apiregistration.k8s.io", "APIService", "apiservices").with_status(),
    &Kind::namespaced(APPS, "ReplicaSet", "replicasets")
        .short("rs")
        .with_status()
        .in_all(),
    &Kind::namespaced(APPS, "StatefulSet", "statefulsets")
        .short("sts")
        .with_status()
        .in_all(),
    &Kind::namespaced(
        "autoscaling",
        "HorizontalPodAutoscaler",
        "horizontalpodautoscalers",
    )
    .short("hpa")
    .with_status()
    .in_all()
    .at("v2"),
    &Kind::namespaced(
        "autoscaling",
        "HorizontalPodAutoscaler",
        "horizontalpodautoscalers",
    )
    .short("hpa")
    .with_status()
    .in_all()
    .at("v1"),
    &Kind::namespaced("batch", "CronJob", "cronjobs")
        .short("cj")
        .with_status()
        .in_all(),
    &Kind::namespaced("batch", "Job", "jobs")
        .with_status()
        .in_all(),
    &Kind::global(
        "certificates.k8s.io",
        "CertificateSigningRequest",
        "certificatesigningrequests",
    )
    .short("csr")
    .with_status(),
    &Kind::namespaced("discovery.k8s.io", "EndpointSlice", "endpointslices"),
    &Kind::global(FLOW_CONTROL, "FlowSchema", "flowschemas").with_status(),
    &Kind::global(
        FLOW_CONTROL,
        "PriorityLevelConfiguration",
        "prioritylevelconfigurations",
    )
    .with_status(),
    &Kind::namespaced(NETWORKING, "Ingress", "ingresses")
        .short("ing")
        .with_status(),
    &Kind::global(NETWORKING, "IngressClass", "ingressclasses"),
    &Kind::namespaced(NETWORKING, "NetworkPolicy", "networkpolicies").short("netpol"),
    &Kind::global("node.k8s.io", "RuntimeClass", "runtimeclasses"),
    &Kind::namespaced("policy", "PodDisruptionBudget", "poddisruptionbudgets")
        .short("pdb")
        .with_status(),
    &Kind::global(RBAC, "ClusterRole", "clusterroles"),
    &Kind::global(RBAC, "ClusterRoleBinding", "clusterrolebindings"),
    &Kind::namespaced(RBAC, "Role", "roles"),
    &Kind::namespaced(RBAC, "RoleBinding", "rolebindings"),
    &Kind::global("scheduling.k8s.io", "PriorityClass", "priorityclasses").short("pc"),
    &Kind::global(STORAGE, "CSIDriver", "csidrivers"),
    &Kind::global(STORAGE, "CSINode", "csinodes"),
    &Kind::global(STORAGE, "StorageClass", "storageclasses").short("sc"),
    &Kind::global(STORAGE, "VolumeAttachment", "volumeattachments").with_status(),
];

impl Kind {
    const fn global(group: &'static str, name: &'static str, plural: &'static str) -> Self {
        Self {
            group: Cow::Borrowed(group),
            version: Cow::Borrowed("v1"),
            name: Cow::Borrowed(name),
            plural: Cow::Borrowed(plural),
            resource: Cow::Borrowed(plural),
            short_names: Cow::Borrowed(""),
            categories: Cow::Borrowed(""),
            namespaced: false,
            has_status: false,
            has_versions: false,
        }
    }

    const fn namespaced(group: &'static str, name: &'static str, plural: &'static str) -> Self {
        let mut kind = Self::global(group, name, plural);
        kind.namespaced = true;
        kind
    }

    const fn with_status(mut self) -> Self {
        self.has_status = true;
        self
    }

    const fn short(mut self, names: &'static str) -> Self {
        set(&mut self.short_names, names);
        self
    }

    /// `kubectl get all` lists it.
    const fn in_all(mut self) -> Self {
        set(&mut self.categories, "all");
        self
    }

    /// As one of several versions.
    const fn at(mut self, version: &'static str) -> Self {
        set(&mut self.version, version);
        self.has_versions = true;
        self
    }

    pub fn is_custom(&self) -> bool {
        self.resource != self.plural
    }

    /// Whether `scale` is a subresource.
    pub fn has_scale(&self) -> bool {
        matches!(
            &*self.resource,
            "deployments" | "replicasets" | "statefulsets"
        )
    }

    pub fn api_version(&self) -> String {
        if self.group.is_empty() {
            self.version.to_string()
        } else {
            format!("{}/{}", self.group, self.version)
        }
    }
}

/// An assignment would drop the old text, which a constant may not do. That is borrowed, so nothing leaks.
const fn set(field: &mut Text, text: &'static str) {
    std::mem::forget(std::mem::replace(field, Cow::Borrowed(text)));
}

/// Versions of one kind are equal.
impl PartialEq for Kind {
    fn eq(&self, other: &Self) -> bool {
        self.resource == other.resource
    }
}
