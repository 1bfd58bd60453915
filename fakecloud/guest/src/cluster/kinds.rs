//! The kinds that a simulated cluster stores: the built-in ones, and the shape that custom ones share with them.

use std::borrow::Cow;

use k8s_openapi::api::admissionregistration::v1 as admission;
use k8s_openapi::api::apps::v1 as apps;
use k8s_openapi::api::core::v1 as core;
use k8s_openapi::api::flowcontrol::v1 as flow;
use k8s_openapi::api::networking::v1 as networking;
use k8s_openapi::api::rbac::v1 as rbac;
use k8s_openapi::api::storage::v1 as storage;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1 as extensions;
use k8s_openapi::kube_aggregator::pkg::apis::apiregistration::v1 as registration;
use k8s_openapi::schemars::{JsonSchema, Schema, SchemaGenerator};
use k8s_openapi::{Resource, api};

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
    /// Makes a built-in kind's schema. A custom kind's is in its definition.
    pub schema: Option<fn(&mut SchemaGenerator) -> Schema>,
}

pub const RBAC: &str = rbac::Role::GROUP;

pub const NAMESPACE: &Kind = &Kind::global::<core::Namespace>().short("ns").with_status();
pub const NODE: &Kind = &Kind::global::<core::Node>().short("no").with_status();
pub const POD: &Kind = &Kind::namespaced::<core::Pod>()
    .short("po")
    .with_status()
    .in_all();
pub const SECRET: &Kind = &Kind::namespaced::<core::Secret>();
pub const CONFIG_MAP: &Kind = &Kind::namespaced::<core::ConfigMap>().short("cm");
pub const SERVICE: &Kind = &Kind::namespaced::<core::Service>()
    .short("svc")
    .with_status()
    .in_all();
pub const DAEMON_SET: &Kind = &Kind::namespaced::<apps::DaemonSet>()
    .short("ds")
    .with_status()
    .in_all();
pub const DEPLOYMENT: &Kind = &Kind::namespaced::<apps::Deployment>()
    .short("deploy")
    .with_status()
    .in_all();
pub const LEASE: &Kind = &Kind::namespaced::<api::coordination::v1::Lease>();
pub const DEFINITION: &Kind = &Kind::global::<extensions::CustomResourceDefinition>()
    .short("crd crds")
    .with_status();
pub const BUDGET: &Kind = &Kind::namespaced::<api::policy::v1::PodDisruptionBudget>()
    .short("pdb")
    .with_status();
pub const LIMIT_RANGE: &Kind = &Kind::namespaced::<core::LimitRange>().short("limits");
pub const QUOTA: &Kind = &Kind::namespaced::<core::ResourceQuota>()
    .short("quota")
    .with_status();
pub const MUTATING_WEBHOOKS: &Kind = &Kind::global::<admission::MutatingWebhookConfiguration>();
pub const VALIDATING_WEBHOOKS: &Kind = &Kind::global::<admission::ValidatingWebhookConfiguration>();
pub const POLICY: &Kind = &Kind::global::<admission::ValidatingAdmissionPolicy>().with_status();
pub const POLICY_BINDING: &Kind = &Kind::global::<admission::ValidatingAdmissionPolicyBinding>();
pub const REPLICA_SET: &Kind = &Kind::namespaced::<apps::ReplicaSet>()
    .short("rs")
    .with_status()
    .in_all();
pub const STATEFUL_SET: &Kind = &Kind::namespaced::<apps::StatefulSet>()
    .short("sts")
    .with_status()
    .in_all();
pub const SERVICE_ACCOUNT: &Kind = &Kind::namespaced::<core::ServiceAccount>().short("sa");
pub const CLUSTER_ROLE_BINDING: &Kind = &Kind::global::<rbac::ClusterRoleBinding>();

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
    &Kind::namespaced::<core::Endpoints>().short("ep"),
    &Kind::namespaced::<core::Event>().short("ev"),
    LIMIT_RANGE,
    &Kind::global::<core::PersistentVolume>()
        .short("pv")
        .with_status(),
    &Kind::namespaced::<core::PersistentVolumeClaim>()
        .short("pvc")
        .with_status(),
    &Kind::namespaced::<core::PodTemplate>(),
    &Kind::namespaced::<core::ReplicationController>()
        .short("rc")
        .with_status()
        .in_all(),
    QUOTA,
    SERVICE_ACCOUNT,
    MUTATING_WEBHOOKS,
    VALIDATING_WEBHOOKS,
    POLICY,
    POLICY_BINDING,
    &Kind::global::<registration::APIService>().with_status(),
    REPLICA_SET,
    STATEFUL_SET,
    &Kind::namespaced::<api::autoscaling::v2::HorizontalPodAutoscaler>()
        .short("hpa")
        .with_status()
        .in_all()
        .among_versions(),
    &Kind::namespaced::<api::autoscaling::v1::HorizontalPodAutoscaler>()
        .short("hpa")
        .with_status()
        .in_all()
        .among_versions(),
    &Kind::namespaced::<api::batch::v1::CronJob>()
        .short("cj")
        .with_status()
        .in_all(),
    &Kind::namespaced::<api::batch::v1::Job>()
        .with_status()
        .in_all(),
    &Kind::global::<api::certificates::v1::CertificateSigningRequest>()
        .short("csr")
        .with_status(),
    &Kind::namespaced::<api::discovery::v1::EndpointSlice>(),
    &Kind::global::<flow::FlowSchema>().with_status(),
    &Kind::global::<flow::PriorityLevelConfiguration>().with_status(),
    &Kind::namespaced::<networking::Ingress>()
        .short("ing")
        .with_status(),
    &Kind::global::<networking::IngressClass>(),
    &Kind::namespaced::<networking::NetworkPolicy>().short("netpol"),
    &Kind::global::<api::node::v1::RuntimeClass>(),
    BUDGET,
    &Kind::global::<rbac::ClusterRole>(),
    CLUSTER_ROLE_BINDING,
    &Kind::namespaced::<rbac::Role>(),
    &Kind::namespaced::<rbac::RoleBinding>(),
    &Kind::global::<api::scheduling::v1::PriorityClass>().short("pc"),
    &Kind::global::<storage::CSIDriver>(),
    &Kind::global::<storage::CSINode>(),
    &Kind::global::<storage::StorageClass>().short("sc"),
    &Kind::global::<storage::VolumeAttachment>().with_status(),
];

impl Kind {
    const fn global<R: Resource + JsonSchema>() -> Self {
        Self {
            group: Cow::Borrowed(R::GROUP),
            version: Cow::Borrowed(R::VERSION),
            name: Cow::Borrowed(R::KIND),
            plural: Cow::Borrowed(R::URL_PATH_SEGMENT),
            resource: Cow::Borrowed(R::URL_PATH_SEGMENT),
            short_names: Cow::Borrowed(""),
            categories: Cow::Borrowed(""),
            namespaced: false,
            has_status: false,
            has_versions: false,
            schema: Some(SchemaGenerator::subschema_for::<R>),
        }
    }

    const fn namespaced<R: Resource + JsonSchema>() -> Self {
        let mut kind = Self::global::<R>();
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

    const fn among_versions(mut self) -> Self {
        self.has_versions = true;
        self
    }

    pub fn is_custom(&self) -> bool {
        self.schema.is_none()
    }

    /// Whether `scale` is a subresource.
    pub fn has_scale(&self) -> bool {
        matches!(
            &*self.resource,
            "deployments" | "replicasets" | "statefulsets"
        )
    }

    /// Where its group and version are served, such as `apis/apps/v1`.
    pub fn root(&self) -> String {
        let api = if self.group.is_empty() { "api" } else { "apis" };
        format!("{api}/{}", self.api_version())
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
