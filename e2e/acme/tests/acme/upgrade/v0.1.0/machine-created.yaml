# The machine's instance exists, and its providerID is not stored.
# Captured from release 0.1.0, as ../fixture.rs tells. Do not edit.
account: team
interrupted: create-instance
unanswered:
  key: machine-created/control-plane/79cc8c7f-5709-4661-8a12-9a3b304d0c5a
  request:
    name: control-plane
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
      capi.acme/name: control-plane
      capi.acme/namespace: machine-created
      capi.acme/token: 79cc8c7f-5709-4661-8a12-9a3b304d0c5a
      capi.acme/user-keys: ''
instances:
- id: i-0301ca59bf000002
  state: running
  key: machine-created/control-plane/79cc8c7f-5709-4661-8a12-9a3b304d0c5a
  request:
    name: control-plane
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
      capi.acme/name: control-plane
      capi.acme/namespace: machine-created
      capi.acme/token: 79cc8c7f-5709-4661-8a12-9a3b304d0c5a
      capi.acme/user-keys: ''
balancers:
- id: lb-0301ca59bf000001
  port: 36519
  targets: []
  key: machine-created/c/758fe90d-6f2b-4d01-8648-10f09941a05b
  request:
    name: c
    tags:
      capi.acme/cluster: c
      capi.acme/managed-by: acme-manager
      capi.acme/name: c
      capi.acme/namespace: machine-created
      capi.acme/token: 758fe90d-6f2b-4d01-8648-10f09941a05b
objects:
- apiVersion: v1
  kind: Secret
  metadata:
    labels:
      cluster.x-k8s.io/cluster-name: c
      clusterctl.cluster.x-k8s.io/move: ''
    name: c-bootstrap
    namespace: machine-created
    uid: 2dd545fb-0d08-4fe9-a067-ad3ab3806b22
  data:
    format: Y2xvdWQtY29uZmln
    value: IyEvYmluL3NoCg==
  type: cluster.x-k8s.io/secret
- apiVersion: v1
  kind: Secret
  metadata:
    finalizers:
    - acme.infrastructure.cluster.x-k8s.io/cleanup
    labels:
      acme.infrastructure.cluster.x-k8s.io/credentials: acme-manager
      clusterctl.cluster.x-k8s.io/move: acme-manager
    name: credentials
    namespace: machine-created
    uid: a6c2d4dd-03a2-4403-978c-683e6f7ec5e6
  data:
    token: dGVhbS10b2tlbg==
  type: Opaque
- apiVersion: infrastructure.cluster.x-k8s.io/v1alpha1
  kind: AcmeCluster
  metadata:
    annotations:
      acme.infrastructure.cluster.x-k8s.io/launch: '{"account":"team","secret":"credentials","token":"758fe90d-6f2b-4d01-8648-10f09941a05b"}'
    finalizers:
    - acme.infrastructure.cluster.x-k8s.io/cleanup
    generation: 2
    labels:
      cluster.x-k8s.io/cluster-name: c
    name: c
    namespace: machine-created
    ownerReferences:
    - apiVersion: cluster.x-k8s.io/v1beta2
      kind: Cluster
      name: c
      uid: 1f56bd8c-2056-49cb-a027-19a50b6e5dfd
    uid: 7f890ab7-ef9c-48ce-b633-6d6e329b740f
  spec:
    controlPlaneEndpoint:
      host: 127.0.0.1
      port: 36519
    identityRef:
      name: credentials
  status:
    conditions:
    - lastTransitionTime: '2026-12-25T18:51:44Z'
      message: The load balancer is running.
      observedGeneration: 2
      reason: Ready
      status: 'True'
      type: Ready
    - lastTransitionTime: '2026-12-25T18:51:44Z'
      message: ''
      observedGeneration: 2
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
  kind: AcmeMachine
  metadata:
    annotations:
      acme.infrastructure.cluster.x-k8s.io/launch: '{"account":"team","secret":"credentials","token":"79cc8c7f-5709-4661-8a12-9a3b304d0c5a"}'
    finalizers:
    - acme.infrastructure.cluster.x-k8s.io/cleanup
    generation: 1
    labels:
      cluster.x-k8s.io/cluster-name: c
    name: control-plane
    namespace: machine-created
    ownerReferences:
    - apiVersion: cluster.x-k8s.io/v1beta2
      blockOwnerDeletion: true
      controller: true
      kind: Machine
      name: control-plane
      uid: fb3e36d9-e66b-4d73-8fb9-07dd9a7b0c68
    uid: d54e6aa7-0698-4f70-94d9-e07c51c7d9b8
  spec: {}
  status:
    conditions:
    - lastTransitionTime: '2026-12-25T18:51:44Z'
      message: No Machine owns this yet. One must name it in spec.infrastructureRef.
      observedGeneration: 1
      reason: WaitingForMachine
      status: 'False'
      type: Ready
    - lastTransitionTime: '2026-12-25T18:51:44Z'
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
    generation: 2
    name: c
    namespace: machine-created
    uid: 1f56bd8c-2056-49cb-a027-19a50b6e5dfd
  spec:
    controlPlaneEndpoint:
      host: 127.0.0.1
      port: 36519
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
  kind: Machine
  metadata:
    finalizers:
    - machine.cluster.x-k8s.io
    generation: 1
    labels:
      cluster.x-k8s.io/cluster-name: c
      cluster.x-k8s.io/control-plane: ''
    name: control-plane
    namespace: machine-created
    ownerReferences:
    - apiVersion: cluster.x-k8s.io/v1beta2
      kind: Cluster
      name: c
      uid: 1f56bd8c-2056-49cb-a027-19a50b6e5dfd
    uid: fb3e36d9-e66b-4d73-8fb9-07dd9a7b0c68
  spec:
    bootstrap:
      dataSecretName: c-bootstrap
    clusterName: c
    infrastructureRef:
      apiGroup: infrastructure.cluster.x-k8s.io
      kind: AcmeMachine
      name: control-plane
    version: v1.34.0
  status:
    phase: Pending
