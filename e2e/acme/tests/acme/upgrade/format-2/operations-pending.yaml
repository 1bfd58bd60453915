# The creates of a network, an instance and a group have each been answered with an operation that has not ended.
# Captured from de7dea9, as ../format_2.rs tells. Do not edit.
calls:
- path: /v1/networks
  key: operations-pending/n/3569d33b-f053-495d-baa6-0c7535c03396/network
  request:
    name: 'n'
    cidr: 10.0.0.0/16
    tags:
      capi.acme/cluster: 'n'
      capi.acme/managed-by: acme-manager
      capi.acme/name: 'n'
      capi.acme/namespace: operations-pending
      capi.acme/token: 3569d33b-f053-495d-baa6-0c7535c03396
  answer:
    operation:
      id: op-06bcf3f8c5000001
      progress: pending
- path: /v1/instances
  key: operations-pending/m/869c27ff-894e-41c2-94e7-d638e7e1fbb2
  request:
    name: m
    instanceType: small
    image: acme-linux
    kubernetesVersion: v1.34.0
    diskGiB: 20
    publicIP: false
    spot: false
    userData: IyEvYmluL3NoCg==
    tags:
      capi.acme/cluster: c
      capi.acme/managed-by: acme-manager
      capi.acme/name: m
      capi.acme/namespace: operations-pending
      capi.acme/token: 869c27ff-894e-41c2-94e7-d638e7e1fbb2
      capi.acme/user-keys: ''
  answer:
    operation:
      id: op-06bcf3f8c5000002
      progress: pending
- path: /v1/groups
  key: operations-pending/p/ea3eee8a-22a1-46a1-815a-926122c9eb80
  request:
    name: p
    template:
      description: ef7b8e28a0fb9824.ad13110b76c3e9d4
      zones: []
      instance:
        name: p
        instanceType: small
        image: acme-linux
        kubernetesVersion: v1.34.0
        diskGiB: 20
        publicIP: false
        spot: false
        userData: IyEvYmluL3NoCg==
        tags:
          capi.acme/cluster: c
          capi.acme/managed-by: acme-manager
          capi.acme/name: p
          capi.acme/namespace: operations-pending
          capi.acme/token: ea3eee8a-22a1-46a1-815a-926122c9eb80
          capi.acme/user-keys: ''
    desiredSize: 1
    protectMembers: true
    tags:
      capi.acme/cluster: c
      capi.acme/managed-by: acme-manager
      capi.acme/name: p
      capi.acme/namespace: operations-pending
      capi.acme/token: ea3eee8a-22a1-46a1-815a-926122c9eb80
  answer:
    operation:
      id: op-06bcf3f8c5000003
      progress: pending
objects:
- apiVersion: v1
  data:
    format: Y2xvdWQtY29uZmln
    value: IyEvYmluL3NoCg==
  kind: Secret
  metadata:
    labels:
      cluster.x-k8s.io/cluster-name: c
      clusterctl.cluster.x-k8s.io/move: ''
    name: c-bootstrap
    namespace: operations-pending
    uid: 51b52468-7804-4459-b293-0347f74b3280
  type: cluster.x-k8s.io/secret
- apiVersion: v1
  data:
    token: dGVhbS10b2tlbg==
  kind: Secret
  metadata:
    finalizers:
    - acme.infrastructure.cluster.x-k8s.io/cleanup
    labels:
      acme.infrastructure.cluster.x-k8s.io/credentials: acme-manager
      clusterctl.cluster.x-k8s.io/move: acme-manager
    name: credentials
    namespace: operations-pending
    uid: 6cd91bfb-2182-49c1-9fae-3f897b1ded9a
  type: Opaque
- apiVersion: v1
  data:
    format: Y2xvdWQtY29uZmln
    value: IyEvYmluL3NoCg==
  kind: Secret
  metadata:
    labels:
      cluster.x-k8s.io/cluster-name: 'n'
      clusterctl.cluster.x-k8s.io/move: ''
    name: n-bootstrap
    namespace: operations-pending
    uid: 4b2e1027-6f61-4253-9f04-7709289fcb72
  type: cluster.x-k8s.io/secret
- apiVersion: infrastructure.cluster.x-k8s.io/v1alpha1
  kind: AcmeCluster
  metadata:
    annotations:
      acme.infrastructure.cluster.x-k8s.io/launch: '{"account":"team","balancer":"absent","secret":"credentials","token":"86895af3-1d35-4083-9271-7da94d7182c7"}'
    finalizers:
    - acme.infrastructure.cluster.x-k8s.io/cleanup
    labels:
      cluster.x-k8s.io/cluster-name: c
    name: c
    namespace: operations-pending
    ownerReferences:
    - apiVersion: cluster.x-k8s.io/v1beta2
      kind: Cluster
      name: c
      uid: a268beed-8421-4f80-bff5-aa05e5e43466
    uid: 37579ebd-0846-4ecc-9a81-299b004bdb26
  spec:
    controlPlaneEndpoint:
      host: api.example.com
      port: 443
    identityRef:
      name: credentials
  status:
    conditions:
    - lastTransitionTime: '2026-12-31T08:27:47Z'
      message: ''
      observedGeneration: 1
      reason: Ready
      status: 'True'
      type: Ready
    - lastTransitionTime: '2026-12-31T08:27:46Z'
      message: ''
      observedGeneration: 1
      reason: NotPaused
      status: 'False'
      type: Paused
    failureDomains:
    - controlPlane: true
      name: zone-a
    - controlPlane: true
      name: zone-b
    - controlPlane: true
      name: zone-c
    initialization:
      provisioned: true
    ready: true
- apiVersion: infrastructure.cluster.x-k8s.io/v1alpha1
  kind: AcmeCluster
  metadata:
    annotations:
      acme.infrastructure.cluster.x-k8s.io/launch: '{"account":"team","operation":"op-06bcf3f8c5000001","secret":"credentials","token":"3569d33b-f053-495d-baa6-0c7535c03396"}'
    finalizers:
    - acme.infrastructure.cluster.x-k8s.io/cleanup
    labels:
      cluster.x-k8s.io/cluster-name: 'n'
    name: 'n'
    namespace: operations-pending
    ownerReferences:
    - apiVersion: cluster.x-k8s.io/v1beta2
      kind: Cluster
      name: 'n'
      uid: 40d4dd31-d716-4f5f-a60c-d46ec23949e9
    uid: 01b0ecc6-a5f8-4a4b-8662-cc09516e247b
  spec:
    identityRef:
      name: credentials
    network: {}
  status:
    conditions:
    - lastTransitionTime: '2026-12-31T08:27:46Z'
      message: The cloud is at work.
      observedGeneration: 1
      reason: Provisioning
      status: 'False'
      type: Ready
    - lastTransitionTime: '2026-12-31T08:27:46Z'
      message: ''
      observedGeneration: 1
      reason: NotPaused
      status: 'False'
      type: Paused
    ready: false
- apiVersion: infrastructure.cluster.x-k8s.io/v1alpha1
  kind: AcmeMachine
  metadata:
    annotations:
      acme.infrastructure.cluster.x-k8s.io/launch: '{"account":"team","operation":"op-06bcf3f8c5000002","secret":"credentials","token":"869c27ff-894e-41c2-94e7-d638e7e1fbb2"}'
    finalizers:
    - acme.infrastructure.cluster.x-k8s.io/cleanup
    labels:
      cluster.x-k8s.io/cluster-name: c
    name: m
    namespace: operations-pending
    ownerReferences:
    - apiVersion: cluster.x-k8s.io/v1beta2
      blockOwnerDeletion: true
      controller: true
      kind: Machine
      name: m
      uid: b8c3ca80-ee91-4802-8e95-f900fdd01bd0
    uid: fb238d83-44f9-4be3-978d-76fa8440d3d2
  spec: {}
  status:
    conditions:
    - lastTransitionTime: '2026-12-31T08:27:46Z'
      message: The instance is being made.
      observedGeneration: 1
      reason: Provisioning
      status: 'False'
      type: Ready
    - lastTransitionTime: '2026-12-31T08:27:46Z'
      message: ''
      observedGeneration: 1
      reason: NotPaused
      status: 'False'
      type: Paused
    ready: false
- apiVersion: cluster.x-k8s.io/v1beta2
  kind: Cluster
  metadata:
    finalizers:
    - cluster.cluster.x-k8s.io
    name: c
    namespace: operations-pending
    uid: a268beed-8421-4f80-bff5-aa05e5e43466
  spec:
    controlPlaneEndpoint:
      host: api.example.com
      port: 443
    infrastructureRef:
      apiGroup: infrastructure.cluster.x-k8s.io
      kind: AcmeCluster
      name: c
  status:
    failureDomains:
    - controlPlane: true
      name: zone-a
    - controlPlane: true
      name: zone-b
    - controlPlane: true
      name: zone-c
    initialization:
      infrastructureProvisioned: true
    phase: Provisioned
- apiVersion: cluster.x-k8s.io/v1beta2
  kind: Cluster
  metadata:
    finalizers:
    - cluster.cluster.x-k8s.io
    name: 'n'
    namespace: operations-pending
    uid: 40d4dd31-d716-4f5f-a60c-d46ec23949e9
  spec:
    infrastructureRef:
      apiGroup: infrastructure.cluster.x-k8s.io
      kind: AcmeCluster
      name: 'n'
  status:
    phase: Provisioning
- apiVersion: cluster.x-k8s.io/v1beta2
  kind: Machine
  metadata:
    finalizers:
    - machine.cluster.x-k8s.io
    labels:
      cluster.x-k8s.io/cluster-name: c
    name: m
    namespace: operations-pending
    ownerReferences:
    - apiVersion: cluster.x-k8s.io/v1beta2
      kind: Cluster
      name: c
      uid: a268beed-8421-4f80-bff5-aa05e5e43466
    uid: b8c3ca80-ee91-4802-8e95-f900fdd01bd0
  spec:
    bootstrap:
      dataSecretName: c-bootstrap
    clusterName: c
    infrastructureRef:
      apiGroup: infrastructure.cluster.x-k8s.io
      kind: AcmeMachine
      name: m
    version: v1.34.0
  status:
    initialization:
      bootstrapDataSecretCreated: true
    phase: Pending
- apiVersion: infrastructure.cluster.x-k8s.io/v1alpha1
  kind: AcmeMachinePool
  metadata:
    annotations:
      acme.infrastructure.cluster.x-k8s.io/launch: '{"account":"team","operation":"op-06bcf3f8c5000003","secret":"credentials","token":"ea3eee8a-22a1-46a1-815a-926122c9eb80"}'
    finalizers:
    - acme.infrastructure.cluster.x-k8s.io/cleanup
    labels:
      cluster.x-k8s.io/cluster-name: c
    name: p
    namespace: operations-pending
    ownerReferences:
    - apiVersion: cluster.x-k8s.io/v1beta2
      blockOwnerDeletion: true
      controller: true
      kind: MachinePool
      name: p
      uid: 0d2e62de-59ce-4152-aba8-a90fcf5542e8
    uid: 6e3dc4cd-d680-4efb-a595-dfeff2e326b8
  spec: {}
  status:
    conditions:
    - lastTransitionTime: '2026-12-31T08:27:46Z'
      message: The group is being made.
      observedGeneration: 1
      reason: Provisioning
      status: 'False'
      type: Ready
    - lastTransitionTime: '2026-12-31T08:27:46Z'
      message: ''
      observedGeneration: 1
      reason: NotPaused
      status: 'False'
      type: Paused
    infrastructureMachineKind: AcmeMachine
    ready: false
    replicas: 0
- apiVersion: cluster.x-k8s.io/v1beta2
  kind: MachinePool
  metadata:
    finalizers:
    - machinepool.cluster.x-k8s.io
    labels:
      cluster.x-k8s.io/cluster-name: c
    name: p
    namespace: operations-pending
    ownerReferences:
    - apiVersion: cluster.x-k8s.io/v1beta2
      kind: Cluster
      name: c
      uid: a268beed-8421-4f80-bff5-aa05e5e43466
    uid: 0d2e62de-59ce-4152-aba8-a90fcf5542e8
  spec:
    clusterName: c
    replicas: 1
    template:
      spec:
        bootstrap:
          dataSecretName: c-bootstrap
        clusterName: c
        infrastructureRef:
          apiGroup: infrastructure.cluster.x-k8s.io
          kind: AcmeMachinePool
          name: p
        version: v1.34.0
  status:
    initialization:
      bootstrapDataSecretCreated: true
      infrastructureProvisioned: false
    phase: Provisioning
