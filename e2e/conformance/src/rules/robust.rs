//! Rules beyond the contract: faults that have been reported against real providers.

use super::Source::{self, Fault};

const MOVE: Source = Fault("move, pause and restore");
const MISJUDGING: Source = Fault("misjudging the instance");
const DELETION: Source = Fault("deletion that never ends");
const DUPLICATES: Source = Fault("duplicates, orphans and other people's instances");
const SHAPE: Source = Fault("the contract's shape");
const LOAD: Source = Fault("needless load");
const CONTROLLER: Source = Fault("the controller itself");

rules! { Run:
    RESUMES_WHEN_UNBLOCKED "resumes-when-unblocked" Robust CONTROLLER,
    "An object goes on once the owner, Cluster, infrastructure or bootstrap data that it waited for is there."
    "Watch Machines and Clusters, and map their events to your objects.";

    RESUMES_AFTER_PAUSE "resumes-after-pause" Robust MOVE,
    "An object goes on when its pause ends, with no other change to wake it."
    "Watch Clusters for `spec.paused`, and do not filter your own events by generation: annotations do not change it.";

    PROVIDER_ID_FIRST "provider-id-first" Robust SHAPE,
    "An InfraMachine has its providerID no later than it reports provisioned."
    "Write spec before status. Otherwise core puts the Machine off for 5 seconds.";

    PROVIDER_ID_STABLE "provider-id-stable" Robust SHAPE,
    "A providerID never changes or disappears once it is set."
    "Build it the same way every time, and never clear it. The Node's is immutable.";

    PROVISIONED_STAYS "provisioned-stays" Robust MISJUDGING,
    "`status.initialization.provisioned` never goes back once it is true."
    "Report later trouble in the `Ready` condition.";

    ENDPOINT_STABLE "endpoint-stable" Robust SHAPE,
    "A provisioned InfraCluster's endpoint never changes."
    "Keep the first: core copies it once, and certificates name it. Look for the balancer by tag before you create one, since a cached object may be older than your last write.";

    OBSERVED_GENERATION "observed-generation" Robust SHAPE,
    "A `Ready` condition that has an `observedGeneration` catches up with the object's generation."
    "Set it on every reconcile. Your own write of providerID raises the generation.";

    KEEPS_FOREIGN_METADATA "keeps-foreign-metadata" Robust SHAPE,
    "The provider leaves other people's labels and annotations on its objects."
    "Patch only your own keys. Never replace a whole map.";

    UNKNOWN_FAILURE_DOMAIN "unknown-failure-domain" Robust SHAPE,
    "A machine that names a failure domain which does not exist gets no instance."
    "Report it in a condition. Falling back to a default puts a whole control plane in one zone, in silence.";

    TEMPLATE_IMMUTABLE "template-immutable" Robust SHAPE,
    "A change to a machine template's spec is refused, also as a plain dry run or with the topology annotation alone."
    "Refuse it unless both signs are there. An edit in place rolls no machine, so the fleet drifts from its template.";

    QUIET_AT_REST "quiet-at-rest" Robust LOAD,
    "Settled objects are not written to, even when something makes the provider reconcile them."
    "Write only what differs. Sort lists, and keep times and request ids out of status.";

    CLUSTERS_SHARE_NAMESPACE "clusters-share-namespace" Robust DUPLICATES,
    "With two clusters in a namespace, pausing or deleting one leaves the other working."
    "Find a machine's Cluster by its `cluster.x-k8s.io/cluster-name` label, and keep shared things until their last user goes.";

    SAME_NAMES "same-names" Robust DUPLICATES,
    "Machines with the same names in two namespaces get an instance each, and deleting one spares the other's."
    "Identify instances by namespace and name together.";

    FOREIGN_INSTANCE "foreign-instance" Robust DUPLICATES,
    "Deleting an InfraMachine whose providerID names another machine's instance spares that instance."
    "Tag each instance with its machine, and check the tags before you delete. People copy YAML.";

    MOVE_THEN_DELETE "move-then-delete" Robust MOVE,
    "A moved cluster can be deleted, and its instance goes."
    "Find what to delete by what spec and metadata hold, never by UID or status.";

    NOTICES_STOP "notices-stop" Robust MISJUDGING,
    "An instance that is stopped at the cloud is reported, in `Ready`, `status.ready` or `failureReason`, or is started again."
    "Keep looking at provisioned instances. If you poll slowly, raise `timeouts.react`.";

    RECOVERS_AFTER_START "recovers-after-start" Robust MISJUDGING,
    "The machine is ready again, on the same instance, when a stopped instance is started."
    "Do not treat a stopped instance as a terminal failure.";

    NOTICES_REMOVAL "notices-removal" Robust MISJUDGING,
    "An instance that is removed at the cloud is reported, in `Ready`, `status.ready` or `failureReason`."
    "Keep looking at provisioned instances, and report a lost one. If you poll slowly, raise `timeouts.react`.";

    NO_REPLACEMENT "no-replacement" Robust MISJUDGING,
    "An instance that was removed at the cloud is not replaced."
    "Never create once providerID is set: the bootstrap data is spent. A MachineHealthCheck replaces the Machine.";

    DELETE_AFTER_REMOVAL "delete-after-removal" Robust DELETION,
    "A machine whose instance is already gone can be deleted."
    "Take the cloud's \"not found\" as the end of deletion.";

    DELETE_WITHOUT_MACHINE "delete-without-machine" Robust DELETION,
    "An InfraMachine and its instance go after their Machine was removed by force."
    "Handle deletion before you fetch the owner, from what the InfraMachine itself holds.";

    DELETE_WITHOUT_CLUSTER "delete-without-cluster" Robust DELETION,
    "An InfraMachine, its instance and the InfraCluster go after their Cluster was removed by force."
    "Handle deletion even when the Cluster is not found.";

    DELETE_INFRA_CLUSTER_FIRST "delete-infra-cluster-first" Robust DELETION,
    "Machines can be deleted after their InfraCluster was."
    "Keep the InfraCluster's finalizer until its machines are gone, or delete machines without it.";

    DELETE_EVERYTHING_AT_ONCE "delete-everything-at-once" Robust DELETION,
    "Deletion ends, and instances go, when everything in a namespace is deleted at once: Secrets and the InfraCluster first."
    "Need no bootstrap Secret to delete, and hold credentials and the InfraCluster with a finalizer while they are in use.";

    REJECTED_WRITE "rejected-write" Robust DUPLICATES,
    "A machine gets one instance, and its providerID, when each write that the manager makes for it fails once."
    "Create with an idempotency key, or look for the instance by tag before you create.";

    STALE_CACHE_ONE_INSTANCE "stale-cache-one-instance" Robust DUPLICATES,
    "A machine gets one instance when it is reconciled again before the manager's cache shows a write that it has made for it."
    "Create with an idempotency key, or look for the instance by tag before you create. A cached object may be older than your last write.";

    CRASH_ONE_INSTANCE "crash-one-instance" Robust DUPLICATES,
    "A machine gets one instance when the manager is killed just before any of its writes for it."
    "Derive the idempotency key or tag from what is stored, not from memory.";

    CRASH_THEN_DELETE "crash-then-delete" Robust DUPLICATES,
    "An instance goes with its machine even if its providerID was never stored."
    "With no providerID, look for the instance by tag or key before you remove the finalizer.";

    LOST_REPLY_ONE_INSTANCE "lost-reply-one-instance" Robust DUPLICATES,
    "A machine gets one instance when the cloud's reply to the create is lost."
    "Create with an idempotency key, or look for the instance by tag before you create.";

    SURVIVES_CLOUD_ERRORS "survives-cloud-errors" Robust MISJUDGING,
    "While the cloud answers 429 and 500, no instance is given up or replaced; afterwards creation and deletion go on."
    "Take only the cloud's own \"not found\" to mean gone. On any other error keep the finalizer, record no terminal failure, and retry.";

    RETRIES_SLOW_DOWN "retries-slow-down" Robust LOAD,
    "With four objects waiting on a failing cloud, calls fall to a third of their peak, or to five a second."
    "Return the error, so that the queue backs off. Do not requeue at a short fixed interval, or write a new status on each try.";

    RESTART_CHANGES_NOTHING "restart-changes-nothing" Robust CONTROLLER,
    "A settled machine keeps its providerID, and stays ready, when the manager restarts."
    "Keep nothing that matters only in memory.";

    SURVIVES_DROPPED_WATCHES "survives-dropped-watches" Robust CONTROLLER,
    "A new machine is provisioned after every connection to the API server was cut."
    "Start watches again when they end.";

    NO_LEAKED_INSTANCES "no-leaked-instances" Robust DUPLICATES,
    "Once every object of the run is gone, so is every instance that appeared during it."
    "Look for a path that creates twice, or drops the finalizer early. In a shared account, make `instances.list` show only this run's.";

    NO_LEAKED_RESOURCES "no-leaked-resources" Robust DUPLICATES,
    "Once every object of the run is gone, so is everything else that appeared at the cloud during it."
    "Delete a cluster's networks and balancers, and a machine's addresses and disks even when its instance is gone already.";

    SECRETS_NOT_IN_OBJECTS "secrets-not-in-objects" Robust CONTROLLER,
    "Bootstrap data and credentials are in no InfraMachine, InfraCluster or Event, plain or in base64."
    "Report a Secret's name only, and check what your cloud's errors quote.";

    SECRETS_NOT_IN_LOG "secrets-not-in-log" Robust CONTROLLER,
    "Bootstrap data and credentials are not in the manager's log, plain or in base64."
    "Log a Secret's name only, and never a whole request to the cloud.";
}
