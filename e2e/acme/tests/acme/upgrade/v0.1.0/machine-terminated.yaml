# The machine's instance is terminated, and its finalizer is still there.
# Captured from release 0.1.0, as ../fixture.rs tells. Do not edit.
account: default
interrupted: terminate-instance
instances:
- id: i-883d2cd6b7000002
  state: terminated
  key: machine-terminated/control-plane/e04418e5-aa29-4618-a1b5-c0826041ef3f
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
      capi.acme/namespace: machine-terminated
      capi.acme/token: e04418e5-aa29-4618-a1b5-c0826041ef3f
      capi.acme/user-keys: ''
balancers:
- id: lb-883d2cd6b7000001
  port: 36803
  targets: []
  key: machine-terminated/c/15d39c62-261f-4599-9bcc-0877c1bdd8f0
  request:
    name: c
    tags:
      capi.acme/cluster: c
      capi.acme/managed-by: acme-manager
      capi.acme/name: c
      capi.acme/namespace: machine-terminated
      capi.acme/token: 15d39c62-261f-4599-9bcc-0877c1bdd8f0
objects:
- apiVersion: v1
  kind: Secret
  metadata:
    labels:
      cluster.x-k8s.io/cluster-name: c
      clusterctl.cluster.x-k8s.io/move: ''
    name: c-bootstrap
    namespace: machine-terminated
    uid: 44aa170c-af88-496d-acef-eaf22a749218
  data:
    format: Y2xvdWQtY29uZmln
    value: IyEvYmluL3NoCg==
  type: cluster.x-k8s.io/secret
- apiVersion: infrastructure.cluster.x-k8s.io/v1alpha1
  kind: AcmeCluster
  metadata:
    annotations:
      acme.infrastructure.cluster.x-k8s.io/launch: '{"account":"default","token":"15d39c62-261f-4599-9bcc-0877c1bdd8f0"}'
    finalizers:
    - acme.infrastructure.cluster.x-k8s.io/cleanup
    generation: 2
    labels:
      cluster.x-k8s.io/cluster-name: c
    name: c
    namespace: machine-terminated
    ownerReferences:
    - apiVersion: cluster.x-k8s.io/v1beta2
      kind: Cluster
      name: c
      uid: 1896093c-2e29-46d5-bade-4e81862fefa6
    uid: da97d1e4-7a21-4c69-9c79-894d3028c980
  spec:
    controlPlaneEndpoint:
      host: 127.0.0.1
      port: 36803
  status:
    conditions:
    - lastTransitionTime: '2026-12-25T18:51:58Z'
      message: The load balancer is running.
      observedGeneration: 2
      reason: Ready
      status: 'True'
      type: Ready
    - lastTransitionTime: '2026-12-25T18:51:58Z'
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
      acme.infrastructure.cluster.x-k8s.io/launch: '{"account":"default","token":"e04418e5-aa29-4618-a1b5-c0826041ef3f"}'
    deletionGracePeriodSeconds: 0
    deletionTimestamp: '2026-12-25T18:51:59Z'
    finalizers:
    - acme.infrastructure.cluster.x-k8s.io/cleanup
    generation: 3
    labels:
      cluster.x-k8s.io/cluster-name: c
    name: control-plane
    namespace: machine-terminated
    ownerReferences:
    - apiVersion: cluster.x-k8s.io/v1beta2
      blockOwnerDeletion: true
      controller: true
      kind: Machine
      name: control-plane
      uid: d7658645-caed-45cb-b850-45370aec8c8e
    uid: 512c694a-5292-4a47-b110-ede9143fadae
  spec:
    providerID: acme://default/zone-a/i-883d2cd6b7000002
  status:
    addresses:
    - address: 10.0.0.2
      type: InternalIP
    conditions:
    - lastTransitionTime: '2026-12-25T18:51:58Z'
      message: The instance i-883d2cd6b7000002 is running.
      observedGeneration: 2
      reason: Ready
      status: 'True'
      type: Ready
    - lastTransitionTime: '2026-12-25T18:51:58Z'
      message: ''
      observedGeneration: 2
      reason: NotPaused
      status: 'False'
      type: Paused
    failureDomain: zone-a
    initialization:
      provisioned: true
    ready: true
- apiVersion: cluster.x-k8s.io/v1beta2
  kind: Cluster
  metadata:
    finalizers:
    - cluster.cluster.x-k8s.io
    generation: 2
    name: c
    namespace: machine-terminated
    uid: 1896093c-2e29-46d5-bade-4e81862fefa6
  spec:
    controlPlaneEndpoint:
      host: 127.0.0.1
      port: 36803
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
    deletionGracePeriodSeconds: 0
    deletionTimestamp: '2026-12-25T18:51:59Z'
    finalizers:
    - machine.cluster.x-k8s.io
    generation: 3
    labels:
      cluster.x-k8s.io/cluster-name: c
      cluster.x-k8s.io/control-plane: ''
    name: control-plane
    namespace: machine-terminated
    ownerReferences:
    - apiVersion: cluster.x-k8s.io/v1beta2
      kind: Cluster
      name: c
      uid: 1896093c-2e29-46d5-bade-4e81862fefa6
    uid: d7658645-caed-45cb-b850-45370aec8c8e
  spec:
    bootstrap:
      dataSecretName: c-bootstrap
    clusterName: c
    infrastructureRef:
      apiGroup: infrastructure.cluster.x-k8s.io
      kind: AcmeMachine
      name: control-plane
    providerID: acme://default/zone-a/i-883d2cd6b7000002
    version: v1.34.0
  status:
    addresses:
    - address: 10.0.0.2
      type: InternalIP
    failureDomain: zone-a
    initialization:
      infrastructureProvisioned: true
    phase: Deleting
