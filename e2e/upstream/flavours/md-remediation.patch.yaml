# The spec trips every health check of the cluster, and its one control-plane machine could not be replaced.
base: cluster-template.yaml
remove:
  - MachineHealthCheck/${CLUSTER_NAME}-control-plane
patch:
  MachineHealthCheck/${CLUSTER_NAME}-md-0:
    - op: replace
      path: /spec/checks/unhealthyNodeConditions
      value:
        - {type: e2e.remediation.condition, status: "False", timeoutSeconds: 10}
