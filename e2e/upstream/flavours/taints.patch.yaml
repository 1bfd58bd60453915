# Every machine starts with the two taints that KCPAndMachineDeploymentRollout looks for.
base: cluster-template.yaml
patch:
  KubeadmControlPlane/${CLUSTER_NAME}-control-plane:
    - op: add
      path: /spec/machineTemplate/spec/taints
      value: &taints
        - {key: pre-existing-on-initialization-taint, value: on-initialization-value, effect: PreferNoSchedule, propagation: OnInitialization}
        - {key: pre-existing-always-taint, value: always-value, effect: PreferNoSchedule, propagation: Always}
  MachineDeployment/${CLUSTER_NAME}-md-0:
    - {op: add, path: /spec/template/spec/taints, value: *taints}
