//! The contract's rules that only a running provider can show.

use super::Source::{Cluster, Clusterctl, Machine};

rules! { Run:
    CLUSTER_WAITS_FOR_OWNER "cluster-waits-for-owner" Must Cluster("Normal resource"),
    "An InfraCluster that no Cluster owns is not provisioned."
    "Return early until the InfraCluster has an owner reference to a Cluster.";

    CLUSTER_EXTERNALLY_MANAGED "cluster-externally-managed" Should Cluster("Externally managed infrastructure"),
    "An InfraCluster annotated `cluster.x-k8s.io/managed-by` gets no finalizer, spec or status from the provider."
    "Return before any write. Look for an annotation: the contract's text says label, but Cluster API's code does not.";

    CLUSTER_FINALIZER "cluster-finalizer" Should Cluster("Normal resource"),
    "An InfraCluster has a finalizer by the time it is provisioned."
    "Store your finalizer before you create anything.";

    CLUSTER_PROVISIONS "cluster-provisions" Must Cluster("InfraCluster: initialization completed"),
    "An InfraCluster that a Cluster owns reports that it is provisioned, and core sees it."
    "Set `status.initialization.provisioned` (`status.ready` under contract v1beta1). If the cloud is just slow, raise `timeouts.provision`.";

    CLUSTER_ENDPOINT "cluster-endpoint" Must Cluster("InfraCluster: control plane endpoint"),
    "A provisioned InfraCluster gives a host and a port from 1 to 65535, unless its Cluster has them already."
    "Write `spec.controlPlaneEndpoint` before you report provisioned. If it comes from elsewhere, set it in the config's `clusterSpec`.";

    CLUSTER_FAILURE_DOMAINS "cluster-failure-domains" Must Cluster("InfraCluster: failure domains"),
    "Reported failure domains are at most 100, each with its own name of 1 to 256 characters."
    "Report each domain once. Core's API refuses anything else.";

    CLUSTER_READY_CONDITION "cluster-ready-condition" Should Cluster("InfraCluster: conditions"),
    "A provisioned InfraCluster has the condition `Ready`, and it is True."
    "Set it. Core shows it on the Cluster as `InfrastructureReady`.";

    CLUSTER_DELETES "cluster-deletes" Must Cluster("Deleted resource"),
    "An InfraCluster goes when its Cluster is deleted."
    "Remove your finalizer once the infrastructure is gone.";

    CLUSTER_PAUSE "cluster-pause" Should Cluster("InfraCluster: pausing"),
    "An InfraCluster is not provisioned while its Cluster has `spec.paused`."
    "Check the Cluster before you do anything else.";

    CLUSTER_PAUSE_ANNOTATION "cluster-pause-annotation" Should Cluster("InfraCluster: pausing"),
    "An InfraCluster annotated `cluster.x-k8s.io/paused` is not provisioned."
    "Check for the annotation, whatever its value, before you do anything else.";

    CLUSTER_PAUSED_CONDITION "cluster-paused-condition" Should Cluster("InfraCluster: pausing"),
    "An InfraCluster's `Paused` condition is True during a pause, and not after it."
    "Write the condition before you return, and watch Clusters for changes to `spec.paused`.";

    CLUSTER_PAUSE_HOLDS_DELETION "cluster-pause-holds-deletion" Should Cluster("InfraCluster: pausing"),
    "An InfraCluster that is deleted during a pause keeps its finalizer until the pause ends."
    "Check for a pause before you handle deletion. `clusterctl move` deletes paused objects whose infrastructure must live on.";

    MACHINE_WAITS_FOR_OWNER "machine-waits-for-owner" Must Machine("Normal resource"),
    "An InfraMachine that no Machine owns is not provisioned."
    "Return early until it has an owner reference to a Machine. Core creates the InfraMachine first.";

    MACHINE_WAITS_FOR_CLUSTER "machine-waits-for-cluster" Must Machine("Normal resource"),
    "An InfraMachine whose Cluster does not exist is not provisioned."
    "Return early when the Cluster in the `cluster.x-k8s.io/cluster-name` label is not found.";

    MACHINE_WAITS_FOR_INFRASTRUCTURE "machine-waits-for-infrastructure" Must Machine("Normal resource"),
    "An InfraMachine is not provisioned before its Cluster's infrastructure is."
    "Wait for the Cluster's `status.initialization.infrastructureProvisioned`. Core does not hold the InfraMachine back.";

    MACHINE_WAITS_FOR_BOOTSTRAP "machine-waits-for-bootstrap" Must Machine("Normal resource"),
    "An InfraMachine is not provisioned before its Machine has bootstrap data."
    "Wait for the Machine's `spec.bootstrap.dataSecretName`. An instance that boots without it never joins.";

    MACHINE_EXPLAINS_WAIT "machine-explains-wait" Should Machine("InfraMachine: conditions"),
    "An InfraMachine that waits for bootstrap data has a `Ready` condition that is not True and gives a reason."
    "Set `Ready` before each early return: it covers the machine's whole life.";

    MACHINE_FINALIZER "machine-finalizer" Must Machine("Normal resource"),
    "An InfraMachine has a finalizer by the time it has a providerID."
    "Store your finalizer before you create the instance.";

    MACHINE_PROVISIONS "machine-provisions" Must Machine("InfraMachine: initialization completed"),
    "An InfraMachine that waits for nothing reports that it is provisioned."
    "Set `status.initialization.provisioned` (`status.ready` under contract v1beta1). If the cloud is just slow, raise `timeouts.provision`.";

    MACHINE_CONTROL_PLANE "machine-control-plane" Must Machine("Normal resource"),
    "A control-plane machine is provisioned and deleted like any other."
    "Check what you do for machines labelled `cluster.x-k8s.io/control-plane`, such as registering with the load balancer.";

    MACHINE_PROVIDER_ID "machine-provider-id" Must Machine("InfraMachine: provider ID"),
    "A provisioned InfraMachine has a `spec.providerID` of at most 512 characters, and core copies it to the Machine."
    "Write the id that the instance's Node will have. A status update does not store `spec`.";

    MACHINE_PROVIDER_ID_UNIQUE "machine-provider-id-unique" Must Machine("InfraMachine: provider ID"),
    "Two machines of a cluster have different providerIDs."
    "Build the id from the instance's own. Core matches Nodes to Machines by it.";

    MACHINE_ADDRESSES "machine-addresses" Must Machine("InfraMachine: addresses"),
    "Each reported address has one of the five known types, and 1 to 256 characters."
    "Leave out empty addresses, and map your cloud's types to Cluster API's. Core's API refuses anything else.";

    MACHINE_FAILURE_DOMAIN "machine-failure-domain" Must Machine("InfraMachine: failure domain"),
    "A machine is placed in the failure domain that its Machine names."
    "Pass the Machine's `spec.failureDomain` to the cloud, and report the result in `status.failureDomain`.";

    MACHINE_READY_CONDITION "machine-ready-condition" Should Machine("InfraMachine: conditions"),
    "A provisioned InfraMachine has the condition `Ready`, and it is True."
    "Set it. Core shows it on the Machine as `InfrastructureReady`.";

    MACHINE_DELETES "machine-deletes" Must Machine("Deleted resource"),
    "An InfraMachine goes when its Machine is deleted."
    "Remove your finalizer once the instance is gone. If the cloud is just slow, raise `timeouts.delete`.";

    MACHINE_DELETES_INSTANCE "machine-deletes-instance" Must Machine("Deleted resource"),
    "A deleted machine's instance goes too."
    "Delete the instance, and keep the finalizer until the cloud says that it is gone.";

    MACHINE_DELETES_WHILE_WAITING "machine-deletes-while-waiting" Should Machine("Normal resource"),
    "An InfraMachine can be deleted while it has no owner, or its Cluster's infrastructure is not ready."
    "Handle deletion before the checks that hold up creation.";

    MACHINE_PAUSE "machine-pause" Should Machine("InfraMachine: pausing"),
    "An InfraMachine is not provisioned while its Cluster has `spec.paused`."
    "Check the Cluster before you do anything else. `clusterctl move` pauses only the Cluster.";

    MACHINE_PAUSE_ANNOTATION "machine-pause-annotation" Should Machine("InfraMachine: pausing"),
    "An InfraMachine annotated `cluster.x-k8s.io/paused` is not provisioned."
    "Check for the annotation, whatever its value, before you do anything else.";

    MACHINE_PAUSED_CONDITION "machine-paused-condition" Should Machine("InfraMachine: pausing"),
    "An InfraMachine's `Paused` condition is True during a pause, and not after it."
    "Write the condition before you return, and watch Clusters for changes to `spec.paused`.";

    MACHINE_PAUSE_HOLDS_DELETION "machine-pause-holds-deletion" Should Machine("InfraMachine: pausing"),
    "An InfraMachine that is deleted during a pause keeps its finalizer until the pause ends."
    "Check for a pause before you handle deletion. `clusterctl move` deletes paused objects whose instances must live on.";

    CONDITIONS_VALID "conditions-valid" Must Machine("InfraMachine: conditions"),
    "Every condition has a type, once, and the status True, False or Unknown."
    "Spell the status exactly so, and replace a condition where you now append it.";

    TEMPLATE_CLONES "template-clones" Must Machine("InfraMachineTemplate, InfraMachineTemplateList resource definition"),
    "An object that is copied from a template, as core copies it, is accepted and provisioned."
    "Make the template's defaults and validation agree with those of the kind that it makes.";

    TEMPLATE_DRY_RUN "template-dry-run" Should Machine("InfraMachineTemplate: support for SSA dry run"),
    "A change to a machine template is accepted in a dry run annotated `topology.cluster.x-k8s.io/dry-run`."
    "Skip the immutability check when the request is a dry run and has the annotation. ClusterClass needs this.";

    TEMPLATE_CAPACITY "template-capacity" Should Machine("InfraMachineTemplate: support cluster autoscaling from zero"),
    "A machine template whose schema has `status.capacity` reports `cpu` and `memory` there."
    "Reconcile templates, and write both. The autoscaler needs them to scale from zero.";

    MOVE_REBUILDS_STATUS "move-rebuilds-status" Must Clusterctl("Move"),
    "After a move, which gives objects new UIDs and no status, the InfraCluster and InfraMachine report provisioned again."
    "Derive all of status from spec, metadata and the cloud, on every reconcile.";

    FLAG_NAMESPACE "flag-namespace" Must Clusterctl("Controllers & Watching namespace"),
    "With `--namespace`, the manager serves that namespace and leaves the others alone."
    "Add the flag, and limit your watches to the namespace.";

    FLAG_WATCH_FILTER "flag-watch-filter" Should Machine("Multi tenancy"),
    "With `--watch-filter`, the manager serves objects with that `cluster.x-k8s.io/watch-filter` label and leaves the others alone."
    "Add the flag, and filter the events of every kind that you watch, or check the label in each reconcile.";
}
