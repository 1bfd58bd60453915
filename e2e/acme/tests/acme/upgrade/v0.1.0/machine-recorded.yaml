# The machine's record is stored, and its create has not taken effect.
# Captured from release 0.1.0, as ../fixture.rs tells. Do not edit.
account: default
interrupted: create-instance
unanswered:
  key: machine-recorded/control-plane/42f69e03-ba67-4dea-8158-c851274f6002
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
      capi.acme/namespace: machine-recorded
      capi.acme/token: 42f69e03-ba67-4dea-8158-c851274f6002
      capi.acme/user-keys: ''
instances: []
balancers:
- id: lb-2af57f5734000001
  port: 46373
  targets: []
  key: machine-recorded/c/eab94cd0-ce81-41d0-951e-cbb4b4757b78
  request:
    name: c
    tags:
      capi.acme/cluster: c
      capi.acme/managed-by: acme-manager
      capi.acme/name: c
      capi.acme/namespace: machine-recorded
      capi.acme/token: eab94cd0-ce81-41d0-951e-cbb4b4757b78
objects:
- apiVersion: v1
  kind: Secret
  metadata:
    labels:
      cluster.x-k8s.io/cluster-name: c
      clusterctl.cluster.x-k8s.io/move: ''
    name: c-bootstrap
    namespace: machine-recorded
    uid: b2847cc5-fb38-43ec-b45d-bb3a78018d38
  data:
    format: Y2xvdWQtY29uZmln
    value: IyEvYmluL3NoCg==
  type: cluster.x-k8s.io/secret
- apiVersion: infrastructure.cluster.x-k8s.io/v1alpha1
  kind: AcmeCluster
  metadata:
    annotations:
      acme.infrastructure.cluster.x-k8s.io/launch: '{"account":"default","token":"eab94cd0-ce81-41d0-951e-cbb4b4757b78"}'
    finalizers:
    - acme.infrastructure.cluster.x-k8s.io/cleanup
    generation: 2
    labels:
      cluster.x-k8s.io/cluster-name: c
    name: c
    namespace: machine-recorded
    ownerReferences:
    - apiVersion: cluster.x-k8s.io/v1beta2
      kind: Cluster
      name: c
      uid: bc04667c-12a9-44ad-b184-b4b9fb2c7297
    uid: 80907d5f-44be-43db-9c91-2e30c3b8335f
  spec:
    controlPlaneEndpoint:
      host: 127.0.0.1
      port: 46373
  status:
    conditions:
    - lastTransitionTime: '2026-12-25T18:51:41Z'
      message: The load balancer is running.
      observedGeneration: 2
      reason: Ready
      status: 'True'
      type: Ready
    - lastTransitionTime: '2026-12-25T18:51:41Z'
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
      acme.infrastructure.cluster.x-k8s.io/launch: '{"account":"default","token":"42f69e03-ba67-4dea-8158-c851274f6002"}'
    finalizers:
    - acme.infrastructure.cluster.x-k8s.io/cleanup
    generation: 1
    labels:
      cluster.x-k8s.io/cluster-name: c
    name: control-plane
    namespace: machine-recorded
    ownerReferences:
    - apiVersion: cluster.x-k8s.io/v1beta2
      blockOwnerDeletion: true
      controller: true
      kind: Machine
      name: control-plane
      uid: bc8a681e-951d-49d2-9c29-58f9ce56b705
    uid: 43e6f28b-acf7-437f-87e8-3b4652b96c79
  spec: {}
  status:
    conditions:
    - lastTransitionTime: '2026-12-25T18:51:41Z'
      message: No Machine owns this yet. One must name it in spec.infrastructureRef.
      observedGeneration: 1
      reason: WaitingForMachine
      status: 'False'
      type: Ready
    - lastTransitionTime: '2026-12-25T18:51:41Z'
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
    namespace: machine-recorded
    uid: bc04667c-12a9-44ad-b184-b4b9fb2c7297
  spec:
    controlPlaneEndpoint:
      host: 127.0.0.1
      port: 46373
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
    namespace: machine-recorded
    ownerReferences:
    - apiVersion: cluster.x-k8s.io/v1beta2
      kind: Cluster
      name: c
      uid: bc04667c-12a9-44ad-b184-b4b9fb2c7297
    uid: bc8a681e-951d-49d2-9c29-58f9ce56b705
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
