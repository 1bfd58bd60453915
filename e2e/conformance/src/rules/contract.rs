//! The contract's rules that only a running provider can show.

use super::Source::{Cluster, Clusterctl, Code, Machine, Versions};

rules! { Run:
    CLUSTER_WAITS_FOR_OWNER "cluster-waits-for-owner" Should Cluster("Normal resource"),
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

    CLUSTER_KEEPS_GIVEN_ENDPOINT "cluster-keeps-given-endpoint" Should Cluster("InfraCluster: control plane endpoint"),
    "When the Cluster has an endpoint already, its InfraCluster is provisioned and offers no other."
    "Read the Cluster's `spec.controlPlaneEndpoint` before you make a load balancer. Core never overwrites it, so nothing would use yours.";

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

    MACHINE_WAITS_FOR_OWNER "machine-waits-for-owner" Should Machine("Normal resource"),
    "An InfraMachine that no Machine owns gets no instance."
    "Return early until it has an owner reference to a Machine. Core creates the InfraMachine first.";

    MACHINE_WAITS_FOR_CLUSTER "machine-waits-for-cluster" Should Machine("Normal resource"),
    "An InfraMachine whose Cluster does not exist gets no instance."
    "Return early when the Cluster in the `cluster.x-k8s.io/cluster-name` label is not found.";

    MACHINE_WAITS_FOR_INFRASTRUCTURE "machine-waits-for-infrastructure" Should Machine("Normal resource"),
    "An InfraMachine gets no instance before its Cluster's infrastructure is provisioned."
    "Wait for the Cluster's `status.initialization.infrastructureProvisioned`. Core does not hold the InfraMachine back.";

    MACHINE_WAITS_FOR_BOOTSTRAP "machine-waits-for-bootstrap" Must Machine("Normal resource"),
    "An InfraMachine gets no instance before its Machine has bootstrap data."
    "Wait for the Machine's `spec.bootstrap.dataSecretName`. An instance that boots without it never joins.";

    MACHINE_EXPLAINS_WAIT "machine-explains-wait" Should Machine("InfraMachine: conditions"),
    "An InfraMachine that waits for bootstrap data has a `Ready` condition that is not True and gives a reason."
    "Set `Ready` before each early return: it covers the machine's whole life.";

    MACHINE_FINALIZER "machine-finalizer" Should Machine("Normal resource"),
    "An InfraMachine has a finalizer by the time it has a providerID."
    "Store your finalizer before you create the instance.";

    MACHINE_PROVISIONS "machine-provisions" Must Machine("InfraMachine: initialization completed"),
    "An InfraMachine that waits for nothing reports that it is provisioned."
    "Set `status.initialization.provisioned` (`status.ready` under contract v1beta1). If the cloud is just slow, raise `timeouts.provision`.";

    MACHINE_CONTROL_PLANE "machine-control-plane" Must Machine("Normal resource"),
    "A control-plane machine is provisioned and deleted like any other."
    "Check what you do for machines labelled `cluster.x-k8s.io/control-plane`, such as registering with the load balancer.";

    MACHINE_GETS_BOOTSTRAP_DATA "machine-gets-bootstrap-data" Should Machine("Normal resource"),
    "An instance's user data is, or holds, its Machine's bootstrap data."
    "Pass the `value` of the Secret in `spec.bootstrap.dataSecretName` to the cloud. If you compress it, make `instances.userData` undo that.";

    CONTROL_PLANE_JOINS_ENDPOINT "control-plane-joins-endpoint" Should Machine("Normal resource"),
    "A control-plane machine's instance is behind its cluster's endpoint."
    "Register it with the load balancer. Until then, nothing can reach the cluster.";

    CONTROL_PLANE_LEAVES_ENDPOINT "control-plane-leaves-endpoint" Should Machine("Deleted resource"),
    "A deleted control-plane machine's instance leaves the endpoint, and the others stay."
    "Deregister that instance before you remove the finalizer.";

    MACHINE_IN_EXTERNAL_CLUSTER "machine-in-external-cluster" Should Cluster("Externally managed infrastructure"),
    "A machine is provisioned and deleted in a cluster whose InfraCluster is externally managed."
    "Let `cluster.x-k8s.io/managed-by` stop only the InfraCluster's controller.";

    MACHINE_CHANGE_REFUSAL "machine-change-refusal" Should Code("controlplane/kubeadm/reconcilers/kubeadmcontrolplane/inplace_canupdatemachine.go"),
    "A change to an InfraMachine's spec is accepted, or refused as Invalid or Forbidden."
    "Return `apierrors.NewInvalid` from the webhook. On any other refusal, KubeadmControlPlane fails where it would roll out.";

    MACHINE_PROVIDER_ID "machine-provider-id" Must Machine("InfraMachine: provider ID"),
    "A provisioned InfraMachine has a `spec.providerID` of at most 512 characters, and core copies it to the Machine."
    "Write the id that the instance's Node will have. A status update does not store `spec`.";

    MACHINE_PROVIDER_ID_UNIQUE "machine-provider-id-unique" Must Code("core/reconcilers/machine/machine_controller_noderef.go"),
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

    MACHINE_READY_DURING_DELETION "machine-ready-during-deletion" Should Machine("InfraMachine: conditions"),
    "An InfraMachine's `Ready` is not True once the provider has deleted its instance."
    "Set `Ready` to False when deletion begins: it covers the machine's whole life.";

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
    "An InfraMachine gets no instance while its Cluster has `spec.paused`."
    "Check the Cluster before you do anything else. `clusterctl move` pauses only the Cluster.";

    MACHINE_PAUSE_ANNOTATION "machine-pause-annotation" Should Machine("InfraMachine: pausing"),
    "An InfraMachine annotated `cluster.x-k8s.io/paused` gets no instance."
    "Check for the annotation, whatever its value, before you do anything else.";

    MACHINE_PAUSED_CONDITION "machine-paused-condition" Should Machine("InfraMachine: pausing"),
    "An InfraMachine's `Paused` condition is True during a pause, and not after it."
    "Write the condition before you return, and watch Clusters for changes to `spec.paused`.";

    MACHINE_PAUSE_HOLDS_DELETION "machine-pause-holds-deletion" Should Machine("InfraMachine: pausing"),
    "An InfraMachine that is deleted during a pause keeps its finalizer and its instance until the pause ends."
    "Check for a pause before you handle deletion. `clusterctl move` deletes paused objects whose instances must live on.";

    CONDITIONS_VALID "conditions-valid" Should Machine("InfraMachine: conditions"),
    "Every condition has a type, once, and the status True, False or Unknown."
    "Spell the status exactly so, and replace a condition where you now append it.";

    READY_HAS_NO_MESSAGE "ready-has-no-message" Should Code("test/framework/cluster_helpers.go"),
    "A `Ready` condition that is True has an empty message."
    "Leave the message out. Core copies it to the Machine and the Cluster, and Cluster API's e2e specs fail on it.";

    TEMPLATE_CLONES "template-clones" Must Code("controllers/external/util.go"),
    "An object that is copied from a template, as core copies it, is accepted and provisioned."
    "Make the template's defaults and validation agree with those of the kind that it makes.";

    TEMPLATE_DRY_RUN "template-dry-run" Should Machine("InfraMachineTemplate: support for SSA dry run"),
    "A change to a machine template is accepted in a dry run annotated `topology.cluster.x-k8s.io/dry-run`."
    "Skip the immutability check when the request is a dry run and has the annotation. ClusterClass needs this.";

    TEMPLATE_CAPACITY "template-capacity" Should Machine("InfraMachineTemplate: support cluster autoscaling from zero"),
    "A machine template whose schema has `status.capacity` reports `cpu` and `memory` there."
    "Reconcile templates, and write both. The autoscaler needs them to scale from zero.";

    MOVE_UNBLOCKS "move-unblocks" Must Code("cmd/clusterctl/client/cluster/mover.go"),
    "Once its Cluster is paused, no object keeps the annotation `clusterctl.cluster.x-k8s.io/block-move`."
    "Remove the annotation when you have seen the pause. clusterctl does not start before that.";

    MOVE_OWNER_CHAIN "move-owner-chain" Must Clusterctl("OwnerReferences chain"),
    "Every object that the provider makes has owners that lead to the Cluster, so that it moves."
    "Give it an owner reference to the InfraMachine or InfraCluster that it was made for.";

    MOVE_TAKES_CREDENTIALS "move-takes-credentials" Should Clusterctl("Move"),
    "The Secrets in the config's `objects` move with the cluster."
    "Own the Secret, or label it `clusterctl.cluster.x-k8s.io/move`. If your templates add that label, add it in the config too.";

    MOVE_SPARES_INSTANCE "move-spares-instance" Must Clusterctl("Move"),
    "The instance lives on when a move deletes its InfraMachine from the source."
    "Check for a pause before you handle deletion, and never delete for an object annotated `clusterctl.cluster.x-k8s.io/delete-for-move`.";

    MOVE_KEEPS_IDENTITY "move-keeps-identity" Must Clusterctl("Move"),
    "After a move, the providerID and the endpoint are the same."
    "Find instances and load balancers by what spec and metadata hold, never by UID or status.";

    MOVE_REBUILDS_STATUS "move-rebuilds-status" Must Clusterctl("Move"),
    "After a move, which gives objects new UIDs and no status, the InfraCluster and InfraMachine report provisioned again."
    "Derive all of status from spec, metadata and the cloud, on every reconcile.";

    MANAGER_READS_V1BETA2 "manager-reads-v1beta2" Should Versions,
    "The manager asks for none of Cluster API's own kinds at v1beta1, which v1.16 (April 2027) is to stop serving."
    "Import `sigs.k8s.io/cluster-api/api/core/v1beta2`, and read `status.initialization` in place of `status.infrastructureReady`.";

    FLAG_NAMESPACE "flag-namespace" Must Clusterctl("Controllers & Watching namespace"),
    "With `--namespace`, the manager serves that namespace and leaves the others alone."
    "Add the flag, and limit your watches to the namespace.";

    FLAG_WATCH_FILTER "flag-watch-filter" Should Machine("Multi tenancy"),
    "With `--watch-filter`, the manager serves objects with that `cluster.x-k8s.io/watch-filter` label and leaves the others alone."
    "Add the flag, and filter the events of every kind that you watch, or check the label in each reconcile.";
}
