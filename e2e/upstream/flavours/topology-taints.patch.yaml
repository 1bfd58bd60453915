# Every machine starts with the two taints that ClusterClassRollout looks for.
base: cluster-template-topology.yaml
patch:
  Cluster/${CLUSTER_NAME}:
    - op: add
      path: /spec/topology/controlPlane/taints
      value: &taints
        - {key: pre-existing-on-initialization-taint, value: on-initialization-value, effect: PreferNoSchedule, propagation: OnInitialization}
        - {key: pre-existing-always-taint, value: always-value, effect: PreferNoSchedule, propagation: Always}
    - {op: add, path: /spec/topology/workers/machineDeployments/0/taints, value: *taints}
