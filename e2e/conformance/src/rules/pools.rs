//! The rules on a running InfraMachinePool. They apply only if the config gives a sample of one.

use super::Source::{self, Clusterctl, Code, Fault, Machine, Pool};

const PHASES: Source = Code("core/reconcilers/machinepool/machinepool_controller_phases.go");

rules! { Run:
    POOL_PROVISIONS "pool-provisions" Must PHASES,
    "An InfraMachinePool that waits for nothing sets `status.ready`."
    "Set it under either contract: for pools, core v1.14 reads nothing else. If the cloud is just slow, raise `timeouts.provision`.";

    POOL_REPORTS_PROVISIONED "pool-reports-provisioned" Should Pool("InfraMachinePool: initialization completed"),
    "Under contract v1beta2, a ready InfraMachinePool sets `status.initialization.provisioned` too."
    "Set it beside `status.ready`. The contract asks for it, though core v1.14 does not read it yet.";

    POOL_PROVIDER_IDS "pool-provider-ids" Must Pool("InfraMachinePool: providerIDList"),
    "A new pool's `spec.providerIDList` has a different id for each replica of its MachinePool."
    "Write the id that each member's Node will have. A status update does not store `spec`.";

    POOL_LIST_MATCHES_CLOUD "pool-list-matches-cloud" Must Pool("InfraMachinePool: providerIDList"),
    "Each id in a pool's list is a live instance, and the pool keeps no other, also after it has been scaled."
    "Build the list from what the cloud reports. An id in `instances.list` must be the providerID, or its last part.";

    POOL_REPLICAS "pool-replicas" Must Pool("InfraMachinePool: replicas"),
    "A pool's `status.replicas` is the number of its members, also after it has been scaled."
    "Write it on every reconcile, from what the cloud reports.";

    POOL_MACHINES "pool-machines" Must Pool("MachinePoolMachines support"),
    "A pool that sets `status.infrastructureMachineKind` has one InfraMachine with each member's providerID, and no other."
    "Keep one for each member, labelled `cluster.x-k8s.io/pool-name` and `cluster.x-k8s.io/cluster-name`. Core finds them by those labels.";

    POOL_GETS_BOOTSTRAP_DATA "pool-gets-bootstrap-data" Should PHASES,
    "A member's user data is, or holds, its MachinePool's bootstrap data."
    "Pass the `value` of the Secret in `spec.template.spec.bootstrap.dataSecretName` to the cloud. If your pools need none, set that name to \"\" in `machinePoolSpec`.";

    POOL_SCALES_UP "pool-scales-up" Must PHASES,
    "When its MachinePool asks for more replicas, a pool lists that many and is ready."
    "Read `spec.replicas` from the MachinePool, and watch it. Core writes no count to the InfraMachinePool.";

    POOL_SCALES_DOWN "pool-scales-down" Must PHASES,
    "When its MachinePool asks for fewer replicas, a pool lists that many and is ready."
    "Remove members, and take their ids off the list. Core never deletes a pool's Machines: that is for the provider.";

    POOL_SCALES_TO_ZERO "pool-scales-to-zero" Should PHASES,
    "At zero replicas a pool is ready, with an empty list and `status.replicas: 0`, and it can grow again."
    "Stay ready, and write the 0. Otherwise core keeps the last list, and the Nodes that it names.";

    POOL_CAPACITY "pool-capacity" Should Machine("InfraMachineTemplate: support cluster autoscaling from zero"),
    "A pool whose schema has `status.capacity` reports `cpu` and `memory` there, also at zero replicas."
    "Write both from the pool's spec, and not from a member. The autoscaler reads a pool as it reads a machine template.";

    POOL_DROPS_LOST_MEMBER "pool-drops-lost-member" Must Pool("InfraMachinePool: providerIDList"),
    "A member that was removed at the cloud leaves the pool's list."
    "Build the list from what the cloud reports, on every reconcile. Core deletes a Node only once its id has left.";

    POOL_REPLACES_LOST_MEMBER "pool-replaces-lost-member" Robust Fault("misjudging the instance"),
    "A pool that has lost a member returns to its size."
    "Compare the members that are alive with `spec.replicas`, unless the cloud's group does so itself.";

    POOL_MACHINE_DELETES "pool-machine-deletes" Should Pool("MachinePoolMachines support"),
    "Deleting the Machine of a pool's member removes that member and no other, and a new one takes its place."
    "When a member's InfraMachine is deleted, remove that very instance. Health checks and the autoscaler depend on it.";

    POOL_PAUSE "pool-pause" Should Pool("InfraMachinePool: pausing"),
    "An InfraMachinePool gets no member while its Cluster has `spec.paused`."
    "Check the Cluster before you do anything else. `clusterctl move` pauses only the Cluster.";

    POOL_PAUSE_ANNOTATION "pool-pause-annotation" Should Pool("InfraMachinePool: pausing"),
    "An InfraMachinePool annotated `cluster.x-k8s.io/paused` gets no member."
    "Check for the annotation, whatever its value, before you do anything else.";

    POOL_PAUSED_CONDITION "pool-paused-condition" Should Pool("InfraMachinePool: pausing"),
    "An InfraMachinePool's `Paused` condition is True during a pause, and not after it."
    "Write the condition before you return, and watch Clusters for changes to `spec.paused`.";

    POOL_MOVE_SPARES_MEMBERS "pool-move-spares-members" Must Clusterctl("Move"),
    "A pool's members live on when a move deletes its objects from the source."
    "Check for a pause before you handle deletion, for the pool and for each member's InfraMachine.";

    POOL_MOVE_KEEPS_MEMBERS "pool-move-keeps-members" Must Clusterctl("Move"),
    "After a move, which gives objects new UIDs and no status, a pool is ready again with the same members."
    "Find the group and its members by what spec and metadata hold, never by UID or status.";

    POOL_MOVE_THEN_DELETE "pool-move-then-delete" Robust Fault("move, pause and restore"),
    "A moved cluster with a pool can be deleted, and the members go."
    "Find what to delete by what spec and metadata hold, never by UID or status.";

    POOL_DELETES "pool-deletes" Must Code("core/reconcilers/machinepool/machinepool_controller.go"),
    "An InfraMachinePool goes when its MachinePool is deleted."
    "Remove your finalizer once the members are gone. If the cloud is just slow, raise `timeouts.delete`.";

    POOL_DELETES_MEMBERS "pool-deletes-members" Must Code("core/reconcilers/machinepool/machinepool_controller.go"),
    "A deleted pool's members go too."
    "Delete the group and its instances, and keep the finalizer until the cloud says that they are gone. Core removes none.";

    POOL_FOREGROUND_DELETION "pool-foreground-deletion" Robust Fault("deletion that never ends"),
    "When a MachinePool is deleted in the foreground, a member lives until core has finished with its Machine, and then all go."
    "The garbage collector deletes InfraMachines before the drain, and may take owners off them. End an instance only once its Machine's `Deleting` condition has the reason `WaitingForInfrastructureDeletion`.";
}
