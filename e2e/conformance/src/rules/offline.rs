//! Rules that `lint` checks, from a provider's files alone.

use super::Source::{Cluster, Clusterctl, Code, Machine, Pool};

rules! { Lint:
    CRD_INSTALLABLE "crd-installable" Must Code("internal/contract/version.go"),
    "The CRD is `apiextensions.k8s.io/v1`, with one storage version and a schema for each version."
    "Regenerate the CRD with a current generator, and mark exactly one version as `storage: true`.";

    CRD_SCOPE "crd-scope" Must Machine("All resources: scope"),
    "The CRD is namespaced."
    "Set `spec.scope: Namespaced`. Core looks for the object in its Machine's or Cluster's namespace.";

    CRD_NAME "crd-name" Must Machine("InfraMachine, InfraMachineList resource definition"),
    "The CRD's name is the plural of its lower-case kind, a dot and its group."
    "Use the regular plural in `metadata.name` and `spec.names.plural`. Core computes the name and tries no other.";

    CRD_LIST_KIND "crd-list-kind" Must Machine("InfraMachine, InfraMachineList resource definition"),
    "The list kind is the kind followed by `List`."
    "Correct `spec.names.listKind`, or leave it out.";

    CRD_OBJECT_META "crd-object-meta" Must Machine("All resources: TypeMeta and ObjectMeta field"),
    "Where the schema declares `apiVersion`, `kind` and `metadata`, they have their standard types."
    "Embed `TypeMeta` and `ObjectMeta`, and give those three names to nothing else.";

    CRD_CONTRACT_LABEL "crd-contract-label" Must Machine("All resources: version"),
    "The CRD has a `cluster.x-k8s.io/v1beta2` or `cluster.x-k8s.io/v1beta1` label that is not empty."
    "Add the label `cluster.x-k8s.io/v1beta2: <your API version>`. If kustomize adds it, lint what `kustomize build` prints.";

    CRD_CONTRACT_VERSION "crd-contract-version" Must Machine("All resources: version"),
    "The CRD serves the version that core takes from the contract label, which is the highest."
    "Make the label's value your own API versions, joined by `_`. The contract's version goes in the key.";

    CRD_CONTRACT_ORDER "crd-contract-order" Should Machine("All resources: version"),
    "The contract label lists its highest version last."
    "Sort the list. The contract says that the last version wins, but core takes the highest.";

    CRD_STALE_LABELS "crd-stale-labels" Should Machine("All resources: version"),
    "Every other version in a contract label exists in the CRD too."
    "Remove the version, or the label. The contract asks for this, but today's core does not look.";

    CRD_STATUS_SUBRESOURCE "crd-status-subresource" Should Machine("InfraMachine, InfraMachineList resource definition"),
    "A kind that reports status has the status subresource."
    "Add `subresources: {status: {}}` (`+kubebuilder:subresource:status`). Without it, status updates get a 404.";

    CRD_CORE_RBAC "crd-core-rbac" Must Machine("All resources: API group"),
    "Outside the standard group, a ClusterRole labelled `cluster.x-k8s.io/aggregate-to-manager: \"true\"` lets core read and write the kind."
    "Ship such a role, with create, delete, get, list, patch, update and watch on the resource. A cluster template needs no create or delete.";

    CRD_CONTROL_PLANE_RBAC "crd-control-plane-rbac" Should Code("controlplane/kubeadm/config/rbac/aggregated_role.yaml"),
    "Outside the standard group, a ClusterRole labelled `kubeadm.controlplane.cluster.x-k8s.io/aggregate-to-manager: \"true\"` covers the InfraMachine and its template."
    "Add that label to the role that you ship for core. Without it, KubeadmControlPlane cannot make your machines.";

    FIELD_PROVIDER_ID "field-provider-id" Must Machine("InfraMachine: provider ID"),
    "An InfraMachine has the string `spec.providerID`."
    "Add the field, spelt exactly so. The API server drops what the schema lacks.";

    FIELD_PROVIDER_ID_OPTIONAL "field-provider-id-optional" Should Code("controllers/external/util.go"),
    "`spec.providerID` is not required."
    "Mark it optional. Core makes InfraMachines from a template, before any instance exists.";

    FIELD_MACHINE_PROVISIONED "field-machine-provisioned" Must Machine("InfraMachine: initialization completed"),
    "An InfraMachine has the boolean `status.initialization.provisioned` under contract v1beta2, or `status.ready` under v1beta1."
    "Add the field, or claim the contract that you implement. Core reads only that one, so Machines would wait for ever.";

    FIELD_ADDRESSES "field-addresses" Must Machine("InfraMachine: addresses"),
    "`status.addresses`, if there is one, is a list of `type` and `address` strings, with none but the five known types."
    "Use Cluster API's `MachineAddress`: Hostname, ExternalIP, InternalIP, ExternalDNS or InternalDNS.";

    FIELD_FAILURE_DOMAIN "field-failure-domain" Must Machine("InfraMachine: failure domain"),
    "An InfraMachine's `status.failureDomain` and `spec.failureDomain`, where they exist, are strings."
    "Make it a string, or rename it. Core cannot finish a Machine when it fails to read the field.";

    FIELD_SPEC_FAILURE_DOMAIN "field-spec-failure-domain" Should Machine("InfraMachine: failure domain"),
    "Under contract v1beta2, an InfraMachine has no `spec.failureDomain`."
    "Read the Machine's `spec.failureDomain`, and report in `status.failureDomain`. Core copies the deprecated field over the Machine's own.";

    FIELD_INTERRUPTIBLE "field-interruptible" Should Code("core/reconcilers/machine/machine_controller_noderef.go"),
    "`status.interruptible`, if there is one, is a boolean."
    "Make it a boolean, or rename it. Core reads it to label the Node.";

    FIELD_CONDITIONS "field-conditions" Should Machine("InfraMachine: conditions"),
    "An InfraMachine or InfraCluster has `status.conditions`."
    "Add a list of `metav1.Condition`. Core shows its `Ready` on the Machine or Cluster.";

    FIELD_CONDITIONS_SHAPE "field-conditions-shape" Should Machine("InfraMachine: conditions"),
    "`status.conditions`, if there is one, is a list whose items have the strings `type` and `status`."
    "Use `metav1.Condition`.";

    FIELD_FAILURE "field-failure" Must Machine("InfraMachine: terminal failures"),
    "`status.failureReason` and `status.failureMessage`, where they exist, are strings."
    "Make them strings, or remove them and use a condition.";

    FIELD_CLUSTER_PROVISIONED "field-cluster-provisioned" Must Cluster("InfraCluster: initialization completed"),
    "An InfraCluster has the boolean `status.initialization.provisioned` under contract v1beta2, or `status.ready` under v1beta1."
    "Add the field, or claim the contract that you implement. Core reads only that one, so Machines would wait for ever.";

    FIELD_ENDPOINT "field-endpoint" Must Cluster("InfraCluster: control plane endpoint"),
    "`spec.controlPlaneEndpoint`, if there is one, has the string `host` and the integer `port`."
    "Use Cluster API's `APIEndpoint`.";

    FIELD_FAILURE_DOMAINS "field-failure-domains" Must Cluster("InfraCluster: failure domains"),
    "`status.failureDomains`, if there is one, is a list of named items under contract v1beta2, or a map under v1beta1."
    "Use the shape of the contract that you claim. With the other, core never marks the Cluster provisioned, and Machines wait for ever.";

    FIELD_WRITABLE "field-writable" Must Machine("InfraMachine: provider ID"),
    "No CEL rule refuses the provider's write of `spec.providerID`, of a pool's list and replicas, or of the provisioned flag."
    "Freeze single fields, not the whole spec. To let a field be set once, write `!has(oldSelf.x) || self.x == oldSelf.x`.";

    FIELD_ENDPOINT_WRITABLE "field-endpoint-writable" Should Cluster("InfraCluster: control plane endpoint"),
    "No CEL rule refuses the provider's write of an optional `spec.controlPlaneEndpoint`."
    "Freeze single fields, not the whole spec. If the user always brings the endpoint, make it required.";

    FIELD_POOL_READY "field-pool-ready" Must Pool("InfraMachinePool: initialization completed"),
    "An InfraMachinePool has the boolean `status.ready`, under either contract."
    "Keep `status.ready` beside `status.initialization.provisioned`. For pools, core v1.14 reads only the first.";

    FIELD_POOL_PROVISIONED "field-pool-provisioned" Should Pool("InfraMachinePool: initialization completed"),
    "Under contract v1beta2, an InfraMachinePool has the boolean `status.initialization.provisioned`."
    "Add it beside `status.ready`. The contract asks for it, though core v1.14 does not read it yet.";

    FIELD_POOL_PROVIDER_IDS "field-pool-provider-ids" Must Pool("InfraMachinePool: providerIDList"),
    "An InfraMachinePool has `spec.providerIDList`, a list of strings."
    "Add the field. Core finds the pool's Nodes by it.";

    FIELD_POOL_REPLICAS "field-pool-replicas" Must Pool("InfraMachinePool: replicas"),
    "An InfraMachinePool has the integer `status.replicas`."
    "Add the field, and write it even when it is 0.";

    TEMPLATE_FOR_MACHINE "template-for-machine" Must Machine("InfraMachineTemplate, InfraMachineTemplateList resource definition"),
    "Each InfraMachine has a kind of the same name followed by `Template`."
    "Add the template's CRD. MachineDeployments and control planes make machines only from templates.";

    TEMPLATE_FOR_CLUSTER "template-for-cluster" Should Cluster("InfraClusterTemplate, InfraClusterTemplateList resource definition"),
    "Each InfraCluster has a kind of the same name followed by `Template`."
    "Add the template's CRD. ClusterClass needs it.";

    TEMPLATE_FOR_POOL "template-for-pool" Should Pool("InfraMachinePoolTemplate, InfraMachineTemplatePoolList resource definition"),
    "Under contract v1beta2, each InfraMachinePool has a kind of the same name followed by `Template`."
    "Add the template's CRD. ClusterClass needs it.";

    TEMPLATE_SHAPE "template-shape" Must Machine("InfraMachineTemplate, InfraMachineTemplateList resource definition"),
    "A template has the object `spec.template.spec`."
    "Nest the spec there. Core copies `spec.template` to make an object.";

    TEMPLATE_METADATA "template-metadata" Should Machine("InfraMachineTemplate, InfraMachineTemplateList resource definition"),
    "`spec.template.metadata`, if there is one, keeps labels and annotations."
    "Use Cluster API's `ObjectMeta`. For `metav1.ObjectMeta`, controller-gen writes an empty schema, and the API server drops both.";

    TEMPLATE_VERSION "template-version" Must Code("controllers/external/util.go"),
    "The kind that a template makes is served at the template's version."
    "Serve both kinds at the same version. Core gives the copy its template's `apiVersion`.";

    TEMPLATE_FIELDS "template-fields" Should Code("controllers/external/util.go"),
    "The kind that a template makes has every field of the template's spec, and requires none that the template lacks."
    "Generate both specs from one type. Otherwise the copy loses fields, or is refused.";

    TEMPLATE_CEL "template-cel" Should Machine("InfraMachineTemplate: support for SSA dry run"),
    "No CEL rule with `oldSelf` freezes a machine template's spec, or a field of it."
    "Use a webhook or a ValidatingAdmissionPolicy. A CRD's rule cannot see that a request is a topology dry run, so it blocks ClusterClass changes.";

    TEMPLATE_CAPACITY_FIELD "template-capacity-field" Should Machine("InfraMachineTemplate: support cluster autoscaling from zero"),
    "A machine template's `status.capacity`, if there is one, is a map of quantities, and `status.nodeInfo` holds strings."
    "Use `corev1.ResourceList`, and `architecture` and `operatingSystem` in `nodeInfo`.";

    COMPONENTS_ONE_NAMESPACE "components-one-namespace" Must Clusterctl("Target namespace"),
    "The components file holds at most one Namespace."
    "Keep one. clusterctl refuses to install a file with more.";

    COMPONENTS_HAS_NAMESPACE "components-has-namespace" Should Clusterctl("Target namespace"),
    "The components file holds a Namespace."
    "Add one. Without it, `clusterctl init` refuses unless the user gives `--target-namespace`.";

    COMPONENTS_READABLE "components-readable" Must Code("cmd/clusterctl/client/repository/components.go"),
    "clusterctl can read every object of the components file."
    "Correct what is named. clusterctl refuses the whole file over one such object.";

    COMPONENTS_IMAGES "components-images" Must Code("util/container/image.go"),
    "Every image has its canonical name, with the registry."
    "Write it whole, such as `example.com/team/manager:v1`; clusterctl refuses `controller:latest`. If your release sets the image, set it before you lint.";

    VARIABLES_VALID "variables-valid" Must Clusterctl("Variables"),
    "Every `${` in the components, a cluster template or a ClusterClass starts a variable that clusterctl can fill in."
    "Write `$${` for the text itself, also in comments and descriptions.";

    COMPONENTS_TARGET_NAMESPACE "components-target-namespace" Must Clusterctl("Target namespace"),
    "Every namespaced object of the components file is in the same namespace."
    "Move the object there. clusterctl does so at installation, whatever the file says.";

    COMPONENTS_MANAGER "components-manager" Must Clusterctl("Controllers & Watching namespace"),
    "A Deployment of the components file has a container called `manager`."
    "Rename the controller's container. clusterctl finds it by that name.";

    COMPONENTS_PROVIDER_LABEL "components-provider-label" Should Clusterctl("Labels"),
    "Every object of the components file has the label `cluster.x-k8s.io/provider`."
    "Add `cluster.x-k8s.io/provider: infrastructure-<name>` to each object.";

    METADATA_FORMAT "metadata-format" Must Clusterctl("Validation Rules"),
    "`metadata.yaml` is a `clusterctl.cluster.x-k8s.io/v1alpha3`, of no kind but `Metadata`, with at least one well-formed release series."
    "Add what is missing. clusterctl checks this since v1.11.";

    METADATA_CONTRACT "metadata-contract" Must Clusterctl("Metadata YAML"),
    "The release's series (the newest, unless its folder is named after a version) names a contract that clusterctl installs: v1beta2, or v1beta1 until v1.16."
    "Add a series for this release, with the contract that the CRDs claim.";

    METADATA_MATCHES_CRDS "metadata-matches-crds" Should Clusterctl("Metadata YAML"),
    "The CRDs have the label of the contract that the release's series names."
    "Name the contract that the CRDs claim. clusterctl goes by the metadata, and core by the labels.";

    CLUSTER_TEMPLATE_NAMESPACE "cluster-template-namespace" Must Clusterctl("Workload cluster templates"),
    "A `cluster-template*.yaml` file creates no Namespace, and puts all its objects in one."
    "Remove the Namespace, and leave `metadata.namespace` out or set it to `${NAMESPACE}`.";

    CLUSTER_TEMPLATE_VALID "cluster-template-valid" Must Clusterctl("Workload cluster templates"),
    "A cluster template or ClusterClass is YAML, and the provider's objects in it are at a served version, with their required fields, and values of the right type."
    "Bring the template up to date with the CRDs. The API server refuses the object.";

    CLUSTER_TEMPLATE_FIELDS "cluster-template-fields" Should Clusterctl("Workload cluster templates"),
    "Those objects have no field that their CRD lacks, and leave no required field to a webhook."
    "Bring the template up to date with the CRDs. `kubectl apply` refuses an unknown field, and other clients lose it.";

    CLUSTER_CLASS_NAME "cluster-class-name" Must Clusterctl("ClusterClass definitions"),
    "The file `clusterclass-NAME.yaml` holds the ClusterClass called NAME."
    "Rename the file or the class. Otherwise `clusterctl generate cluster` does not find it, and users must apply it themselves.";

    CLUSTER_CLASS_NAMESPACE "cluster-class-namespace" Must Clusterctl("ClusterClass definitions"),
    "A ClusterClass file creates no Namespace."
    "Remove it. The file must assume that the target namespace exists.";

    CLUSTER_CLASS_VARIABLES "cluster-class-variables" Should Clusterctl("ClusterClass definitions"),
    "A ClusterClass file has no `${VARIABLE}`."
    "Use the ClusterClass's own variables and patches. Many clusters share one class.";
}
