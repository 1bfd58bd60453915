# A cluster with a network in another region, a machine and a pool of two, all ready.
# Captured from de7dea9, as ../format_2.rs tells. Do not edit.
calls:
- path: /v1/networks
  key: pool-settled/c/1972b58a-f7b3-45a7-b6f2-a75f2180e806/network
  region: region-2
  request:
    name: c
    cidr: 10.0.0.0/16
    tags:
      capi.acme/cluster: c
      capi.acme/managed-by: acme-manager
      capi.acme/name: c
      capi.acme/namespace: pool-settled
      capi.acme/token: 1972b58a-f7b3-45a7-b6f2-a75f2180e806
  answer:
    id: net-a0d334deba000001
- path: /v1/networks
  key: pool-settled/c/1972b58a-f7b3-45a7-b6f2-a75f2180e806/zone-x
  region: region-2
  request:
    name: c
    cidr: 10.0.0.0/20
    subnet:
      network: net-a0d334deba000001
      zone: zone-x
    tags:
      capi.acme/cluster: c
      capi.acme/managed-by: acme-manager
      capi.acme/name: c
      capi.acme/namespace: pool-settled
      capi.acme/token: 1972b58a-f7b3-45a7-b6f2-a75f2180e806
  answer:
    id: net-a0d334deba000002
- path: /v1/networks
  key: pool-settled/c/1972b58a-f7b3-45a7-b6f2-a75f2180e806/zone-y
  region: region-2
  request:
    name: c
    cidr: 10.0.16.0/20
    subnet:
      network: net-a0d334deba000001
      zone: zone-y
    tags:
      capi.acme/cluster: c
      capi.acme/managed-by: acme-manager
      capi.acme/name: c
      capi.acme/namespace: pool-settled
      capi.acme/token: 1972b58a-f7b3-45a7-b6f2-a75f2180e806
  answer:
    id: net-a0d334deba000003
- path: /v1/load-balancers
  key: pool-settled/c/1972b58a-f7b3-45a7-b6f2-a75f2180e806
  region: region-2
  network: net-a0d334deba000001
  request:
    name: c
    tags:
      capi.acme/cluster: c
      capi.acme/managed-by: acme-manager
      capi.acme/name: c
      capi.acme/namespace: pool-settled
      capi.acme/token: 1972b58a-f7b3-45a7-b6f2-a75f2180e806
  answer:
    id: lb-a0d334deba000004
    port: 46253
- path: /v1/instances
  key: pool-settled/m/72e40d30-cdea-4da1-8741-143f17055890
  region: region-2
  network: net-a0d334deba000001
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
      a: b
      capi.acme/cluster: c
      capi.acme/managed-by: acme-manager
      capi.acme/name: m
      capi.acme/namespace: pool-settled
      capi.acme/token: 72e40d30-cdea-4da1-8741-143f17055890
      capi.acme/user-keys: a
  answer:
    id: i-a0d334deba000005
- path: /v1/groups
  key: pool-settled/p/73124ce3-2f49-4d1a-997a-dbd51e12a783
  region: region-2
  network: net-a0d334deba000001
  request:
    name: p
    template:
      description: e7bc0bf96311eda1.86c3b6a999eab28f
      zones: []
      instance:
        name: p
        instanceType: small
        image: acme-linux
        kubernetesVersion: v1.34.0
        diskGiB: 30
        publicIP: false
        spot: false
        userData: IyEvYmluL3NoCg==
        tags:
          a: b
          capi.acme/cluster: c
          capi.acme/managed-by: acme-manager
          capi.acme/name: p
          capi.acme/namespace: pool-settled
          capi.acme/token: 73124ce3-2f49-4d1a-997a-dbd51e12a783
          capi.acme/user-keys: a
    desiredSize: 2
    protectMembers: true
    tags:
      capi.acme/cluster: c
      capi.acme/managed-by: acme-manager
      capi.acme/name: p
      capi.acme/namespace: pool-settled
      capi.acme/token: 73124ce3-2f49-4d1a-997a-dbd51e12a783
  answer:
    id: grp-a0d334deba000006
    members:
    - id: i-a0d334deba000007
    - id: i-a0d334deba000008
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
    namespace: pool-settled
    uid: a159f2ff-7410-4a41-8450-c78e8c3cf9fd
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
    namespace: pool-settled
    uid: f6ed717f-955b-45ec-aeec-4f3b1b273df0
  type: Opaque
- apiVersion: infrastructure.cluster.x-k8s.io/v1alpha1
  kind: AcmeCluster
  metadata:
    annotations:
      acme.infrastructure.cluster.x-k8s.io/launch: '{"account":"team","scope":"region-2","secret":"credentials","token":"1972b58a-f7b3-45a7-b6f2-a75f2180e806"}'
    finalizers:
    - acme.infrastructure.cluster.x-k8s.io/cleanup
    labels:
      cluster.x-k8s.io/cluster-name: c
    name: c
    namespace: pool-settled
    ownerReferences:
    - apiVersion: cluster.x-k8s.io/v1beta2
      kind: Cluster
      name: c
      uid: ece41b44-2bf5-4f53-921c-4e672536655d
    uid: 72e1f296-50dd-4f50-8f17-b3654f8b116c
  spec:
    controlPlaneEndpoint:
      host: 127.0.0.1
      port: 46253
    identityRef:
      name: credentials
    network: {}
    region: region-2
  status:
    conditions:
    - lastTransitionTime: '2026-12-31T08:27:48Z'
      message: ''
      observedGeneration: 2
      reason: Ready
      status: 'True'
      type: Ready
    - lastTransitionTime: '2026-12-31T08:27:46Z'
      message: ''
      observedGeneration: 2
      reason: NotPaused
      status: 'False'
      type: Paused
    failureDomains:
    - controlPlane: true
      name: zone-x
    - controlPlane: true
      name: zone-y
    initialization:
      provisioned: true
    network:
    - id: net-a0d334deba000001
      kind: network
    - id: net-a0d334deba000002
      kind: subnet
      zone: zone-x
    - id: net-a0d334deba000003
      kind: subnet
      zone: zone-y
    ready: true
- apiVersion: infrastructure.cluster.x-k8s.io/v1alpha1
  kind: AcmeMachine
  metadata:
    annotations:
      acme.infrastructure.cluster.x-k8s.io/launch: '{"account":"team","scope":"region-2","secret":"credentials","token":"72e40d30-cdea-4da1-8741-143f17055890"}'
    finalizers:
    - acme.infrastructure.cluster.x-k8s.io/cleanup
    labels:
      cluster.x-k8s.io/cluster-name: c
    name: m
    namespace: pool-settled
    ownerReferences:
    - apiVersion: cluster.x-k8s.io/v1beta2
      blockOwnerDeletion: true
      controller: true
      kind: Machine
      name: m
      uid: 2b33462f-e52c-4b3e-874d-5a0e79ea4b97
    uid: 91612876-cfc8-4160-a1c0-bad8e02e1400
  spec:
    providerID: acme://team/zone-x/i-a0d334deba000005
    tags:
      a: b
  status:
    addresses:
    - address: 10.0.0.1
      type: InternalIP
    conditions:
    - lastTransitionTime: '2026-12-31T08:27:49Z'
      message: ''
      observedGeneration: 2
      reason: Ready
      status: 'True'
      type: Ready
    - lastTransitionTime: '2026-12-31T08:27:46Z'
      message: ''
      observedGeneration: 2
      reason: NotPaused
      status: 'False'
      type: Paused
    failureDomain: zone-x
    initialization:
      provisioned: true
    ready: true
- apiVersion: infrastructure.cluster.x-k8s.io/v1alpha1
  kind: AcmeMachine
  metadata:
    annotations:
      acme.infrastructure.cluster.x-k8s.io/launch: '{"account":"team","scope":"region-2","secret":"credentials","token":"176bfc03-ff9a-4b8a-ada6-f215af99622f"}'
    finalizers:
    - acme.infrastructure.cluster.x-k8s.io/cleanup
    labels:
      cluster.x-k8s.io/cluster-name: c
      cluster.x-k8s.io/pool-name: p
    name: p-3400ec718948
    namespace: pool-settled
    ownerReferences:
    - apiVersion: infrastructure.cluster.x-k8s.io/v1alpha1
      kind: AcmeMachinePool
      name: p
      uid: 1b209434-ceb7-4aea-b9c9-6a05c95c6b59
    - apiVersion: cluster.x-k8s.io/v1beta2
      blockOwnerDeletion: true
      controller: true
      kind: Machine
      name: p-3400ec718948
      uid: 283c6efc-05b1-4211-bc65-74b69c5ec450
    uid: a773ae9d-0d14-44ff-9ca0-5c8cc2eac29e
  spec:
    diskGiB: 30
    providerID: acme://team/zone-y/i-a0d334deba000008
    tags:
      a: b
  status:
    addresses:
    - address: 10.0.16.1
      type: InternalIP
    conditions:
    - lastTransitionTime: '2026-12-31T08:27:49Z'
      message: ''
      observedGeneration: 1
      reason: Ready
      status: 'True'
      type: Ready
    - lastTransitionTime: '2026-12-31T08:27:49Z'
      message: ''
      observedGeneration: 1
      reason: NotPaused
      status: 'False'
      type: Paused
    failureDomain: zone-y
    initialization:
      provisioned: true
    ready: true
- apiVersion: infrastructure.cluster.x-k8s.io/v1alpha1
  kind: AcmeMachine
  metadata:
    annotations:
      acme.infrastructure.cluster.x-k8s.io/launch: '{"account":"team","scope":"region-2","secret":"credentials","token":"e16b19bf-4ca1-4b19-b7be-92498d289d60"}'
    finalizers:
    - acme.infrastructure.cluster.x-k8s.io/cleanup
    labels:
      cluster.x-k8s.io/cluster-name: c
      cluster.x-k8s.io/pool-name: p
    name: p-ed12f6d6b61e
    namespace: pool-settled
    ownerReferences:
    - apiVersion: infrastructure.cluster.x-k8s.io/v1alpha1
      kind: AcmeMachinePool
      name: p
      uid: 1b209434-ceb7-4aea-b9c9-6a05c95c6b59
    - apiVersion: cluster.x-k8s.io/v1beta2
      blockOwnerDeletion: true
      controller: true
      kind: Machine
      name: p-ed12f6d6b61e
      uid: 1f9c24ce-129a-4e2d-9f62-f75a26daf8c6
    uid: a93624b4-e043-4344-8e8a-1ecc0fb9306c
  spec:
    diskGiB: 30
    providerID: acme://team/zone-x/i-a0d334deba000007
    tags:
      a: b
  status:
    addresses:
    - address: 10.0.0.2
      type: InternalIP
    conditions:
    - lastTransitionTime: '2026-12-31T08:27:49Z'
      message: ''
      observedGeneration: 1
      reason: Ready
      status: 'True'
      type: Ready
    - lastTransitionTime: '2026-12-31T08:27:49Z'
      message: ''
      observedGeneration: 1
      reason: NotPaused
      status: 'False'
      type: Paused
    failureDomain: zone-x
    initialization:
      provisioned: true
    ready: true
- apiVersion: cluster.x-k8s.io/v1beta2
  kind: Cluster
  metadata:
    finalizers:
    - cluster.cluster.x-k8s.io
    name: c
    namespace: pool-settled
    uid: ece41b44-2bf5-4f53-921c-4e672536655d
  spec:
    controlPlaneEndpoint:
      host: 127.0.0.1
      port: 46253
    infrastructureRef:
      apiGroup: infrastructure.cluster.x-k8s.io
      kind: AcmeCluster
      name: c
  status:
    failureDomains:
    - controlPlane: true
      name: zone-x
    - controlPlane: true
      name: zone-y
    initialization:
      infrastructureProvisioned: true
    phase: Provisioned
- apiVersion: cluster.x-k8s.io/v1beta2
  kind: Machine
  metadata:
    finalizers:
    - machine.cluster.x-k8s.io
    labels:
      cluster.x-k8s.io/cluster-name: c
    name: m
    namespace: pool-settled
    ownerReferences:
    - apiVersion: cluster.x-k8s.io/v1beta2
      kind: Cluster
      name: c
      uid: ece41b44-2bf5-4f53-921c-4e672536655d
    uid: 2b33462f-e52c-4b3e-874d-5a0e79ea4b97
  spec:
    bootstrap:
      dataSecretName: c-bootstrap
    clusterName: c
    infrastructureRef:
      apiGroup: infrastructure.cluster.x-k8s.io
      kind: AcmeMachine
      name: m
    providerID: acme://team/zone-x/i-a0d334deba000005
    version: v1.34.0
  status:
    addresses:
    - address: 10.0.0.1
      type: InternalIP
    failureDomain: zone-x
    initialization:
      bootstrapDataSecretCreated: true
      infrastructureProvisioned: true
    phase: Provisioned
- apiVersion: cluster.x-k8s.io/v1beta2
  kind: Machine
  metadata:
    finalizers:
    - machine.cluster.x-k8s.io
    labels:
      cluster.x-k8s.io/cluster-name: c
      cluster.x-k8s.io/pool-name: p
    name: p-3400ec718948
    namespace: pool-settled
    ownerReferences:
    - apiVersion: cluster.x-k8s.io/v1beta2
      blockOwnerDeletion: true
      controller: true
      kind: MachinePool
      name: p
      uid: e31d5cdb-e206-4f4b-a342-4b57d529712c
    uid: 283c6efc-05b1-4211-bc65-74b69c5ec450
  spec:
    bootstrap:
      dataSecretName: ''
    clusterName: c
    infrastructureRef:
      apiGroup: infrastructure.cluster.x-k8s.io
      kind: AcmeMachine
      name: p-3400ec718948
    providerID: acme://team/zone-y/i-a0d334deba000008
  status:
    addresses:
    - address: 10.0.16.1
      type: InternalIP
    conditions:
    - lastTransitionTime: '2026-12-31T08:27:49Z'
      message: ''
      reason: Available
      status: 'True'
      type: Available
    - lastTransitionTime: '2026-12-31T08:27:49Z'
      message: ''
      reason: Ready
      status: 'True'
      type: Ready
    failureDomain: zone-y
    initialization:
      infrastructureProvisioned: true
    nodeRef:
      name: p-3400ec718948
    phase: Running
- apiVersion: cluster.x-k8s.io/v1beta2
  kind: Machine
  metadata:
    finalizers:
    - machine.cluster.x-k8s.io
    labels:
      cluster.x-k8s.io/cluster-name: c
      cluster.x-k8s.io/pool-name: p
    name: p-ed12f6d6b61e
    namespace: pool-settled
    ownerReferences:
    - apiVersion: cluster.x-k8s.io/v1beta2
      blockOwnerDeletion: true
      controller: true
      kind: MachinePool
      name: p
      uid: e31d5cdb-e206-4f4b-a342-4b57d529712c
    uid: 1f9c24ce-129a-4e2d-9f62-f75a26daf8c6
  spec:
    bootstrap:
      dataSecretName: ''
    clusterName: c
    infrastructureRef:
      apiGroup: infrastructure.cluster.x-k8s.io
      kind: AcmeMachine
      name: p-ed12f6d6b61e
    providerID: acme://team/zone-x/i-a0d334deba000007
  status:
    addresses:
    - address: 10.0.0.2
      type: InternalIP
    conditions:
    - lastTransitionTime: '2026-12-31T08:27:49Z'
      message: ''
      reason: Available
      status: 'True'
      type: Available
    - lastTransitionTime: '2026-12-31T08:27:49Z'
      message: ''
      reason: Ready
      status: 'True'
      type: Ready
    failureDomain: zone-x
    initialization:
      infrastructureProvisioned: true
    nodeRef:
      name: p-ed12f6d6b61e
    phase: Running
- apiVersion: infrastructure.cluster.x-k8s.io/v1alpha1
  kind: AcmeMachinePool
  metadata:
    annotations:
      acme.infrastructure.cluster.x-k8s.io/launch: '{"account":"team","scope":"region-2","secret":"credentials","token":"73124ce3-2f49-4d1a-997a-dbd51e12a783"}'
    finalizers:
    - acme.infrastructure.cluster.x-k8s.io/cleanup
    labels:
      cluster.x-k8s.io/cluster-name: c
    name: p
    namespace: pool-settled
    ownerReferences:
    - apiVersion: cluster.x-k8s.io/v1beta2
      blockOwnerDeletion: true
      controller: true
      kind: MachinePool
      name: p
      uid: e31d5cdb-e206-4f4b-a342-4b57d529712c
    uid: 1b209434-ceb7-4aea-b9c9-6a05c95c6b59
  spec:
    providerID: grp-a0d334deba000006
    providerIDList:
    - acme://team/zone-x/i-a0d334deba000007
    - acme://team/zone-y/i-a0d334deba000008
    template:
      diskGiB: 30
      tags:
        a: b
  status:
    conditions:
    - lastTransitionTime: '2026-12-31T08:27:49Z'
      message: ''
      observedGeneration: 3
      reason: Ready
      status: 'True'
      type: Ready
    - lastTransitionTime: '2026-12-31T08:27:47Z'
      message: ''
      observedGeneration: 3
      reason: NotPaused
      status: 'False'
      type: Paused
    infrastructureMachineKind: AcmeMachine
    initialization:
      provisioned: true
    ready: true
    replicas: 2
- apiVersion: cluster.x-k8s.io/v1beta2
  kind: MachinePool
  metadata:
    finalizers:
    - machinepool.cluster.x-k8s.io
    labels:
      cluster.x-k8s.io/cluster-name: c
    name: p
    namespace: pool-settled
    ownerReferences:
    - apiVersion: cluster.x-k8s.io/v1beta2
      kind: Cluster
      name: c
      uid: ece41b44-2bf5-4f53-921c-4e672536655d
    uid: e31d5cdb-e206-4f4b-a342-4b57d529712c
  spec:
    clusterName: c
    providerIDList:
    - acme://team/zone-x/i-a0d334deba000007
    - acme://team/zone-y/i-a0d334deba000008
    replicas: 2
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
      infrastructureProvisioned: true
    phase: Running
    replicas: 2
