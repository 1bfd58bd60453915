//! What else stops working when Cluster API drops v1beta1. Only `lint --contract v1beta2` checks these.

use super::Source::{Machine, Versions};

rules! { Lint:
    V1BETA2_CORE_API "v1beta2-core-api" Must Versions,
    "No template or ClusterClass uses one of Cluster API's own kinds at v1beta1."
    "Write them at v1beta2, where a reference has `apiGroup` in place of `apiVersion`. The API server will refuse the old ones.";

    V1BETA2_FAILURE_FIELDS "v1beta2-failure-fields" Should Machine("InfraMachine: terminal failures"),
    "A kind that is still on contract v1beta1 does not count on `status.failureReason` or `status.failureMessage`."
    "Report failures in the `Ready` condition, which a MachineHealthCheck can act on. Core will ignore the two fields.";

    V1BETA2_CONDITIONS "v1beta2-conditions" Should Machine("InfraMachine: conditions"),
    "`status.conditions` is a list of `metav1.Condition`, with no `severity`, and there is no `status.v1beta2.conditions`."
    "Move to `metav1.Condition` in your next API version. Cluster API's old condition type and its helpers will be removed.";
}
