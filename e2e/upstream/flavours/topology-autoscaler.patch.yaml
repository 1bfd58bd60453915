# The workers' number is left to the Cluster Autoscaler.
base: cluster-template-topology.yaml
patch:
  Cluster/${CLUSTER_NAME}:
    - {op: remove, path: /spec/topology/workers/machineDeployments/0/replicas}
    - op: add
      path: /spec/topology/workers/machineDeployments/0/metadata
      value:
        annotations:
          cluster.x-k8s.io/cluster-api-autoscaler-node-group-min-size: "2"
          cluster.x-k8s.io/cluster-api-autoscaler-node-group-max-size: "5"
