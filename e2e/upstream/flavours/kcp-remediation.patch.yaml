# The spec labels the machine that it wants replaced. The boots are held by boot_test.go.
base: cluster-template.yaml
patch:
  MachineHealthCheck/${CLUSTER_NAME}-control-plane:
    - {op: add, path: /spec/selector/matchLabels/mhc-test, value: fail}
    - op: replace
      path: /spec/checks
      value:
        nodeStartupTimeoutSeconds: 30
        unhealthyNodeConditions:
          - {type: e2e.remediation.condition, status: "False", timeoutSeconds: 10}
