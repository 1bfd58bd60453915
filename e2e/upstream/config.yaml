# The `variables` and `intervals` of Cluster API's E2EConfig. A variable in the environment wins over one here.
variables:
  # The two adoption specs need 1.36 or later.
  KUBERNETES_VERSION: v1.36.1
  KUBERNETES_VERSION_UPGRADE_FROM: v1.35.0
  KUBERNETES_VERSION_UPGRADE_TO: v1.36.1
  ETCD_VERSION_UPGRADE_TO: 3.6.6-0
  COREDNS_VERSION_UPGRADE_TO: v1.12.1
  AUTOSCALER_WORKLOAD: autoscaler.yaml

# How long to wait, and how often to look.
# EDIT: a real cloud needs longer than the fake one.
intervals:
  default/wait-cluster: [3m, 2s]
  default/wait-control-plane: [6m, 2s]
  default/wait-worker-nodes: [5m, 2s]
  default/wait-machine-pool-nodes: [5m, 2s]
  default/wait-nodes-ready: [3m, 2s]
  default/wait-delete-cluster: [4m, 2s]
  default/wait-machine-upgrade: [6m, 2s]
  default/wait-control-plane-upgrade: [10m, 2s]
  default/wait-machine-deployment-upgrade: [6m, 2s]
  default/wait-machine-pool-upgrade: [6m, 2s]
  default/wait-machine-remediation: [5m, 2s]
  # Five polls in a row must agree.
  default/wait-resource-versions-become-stable: [4m, 10s]
  default/wait-resource-versions-remain-stable: [1m, 10s]
  autoscaler/wait-autoscaler: [5m, 2s]
  autoscaler/wait-controllers: [5m, 2s]
  node-drain/wait-deployment-available: [3m, 2s]
  node-drain/wait-machine-deleted: [4m, 2s]
  kcp-remediation/wait-machines: [5m, 2s]
  kcp-remediation/check-machines-stable: [10s, 2s]
  kcp-remediation/wait-machine-provisioned: [5m, 2s]
