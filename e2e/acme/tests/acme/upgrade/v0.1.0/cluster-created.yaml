# The cluster's balancer exists, and its endpoint is not stored.
# Captured from release 0.1.0, as ../fixture.rs tells. Do not edit.
account: default
interrupted: create-load-balancer
unanswered:
  key: cluster-created/c/3c42290f-351f-4149-a24d-42edc1fbae03
  request:
    name: c
    tags:
      capi.acme/cluster: c
      capi.acme/managed-by: acme-manager
      capi.acme/name: c
      capi.acme/namespace: cluster-created
      capi.acme/token: 3c42290f-351f-4149-a24d-42edc1fbae03
instances: []
balancers:
- id: lb-5259988ded000001
  port: 39741
  targets: []
  key: cluster-created/c/3c42290f-351f-4149-a24d-42edc1fbae03
  request:
    name: c
    tags:
      capi.acme/cluster: c
      capi.acme/managed-by: acme-manager
      capi.acme/name: c
      capi.acme/namespace: cluster-created
      capi.acme/token: 3c42290f-351f-4149-a24d-42edc1fbae03
objects:
- apiVersion: v1
  kind: Secret
  metadata:
    labels:
      cluster.x-k8s.io/cluster-name: c
      clusterctl.cluster.x-k8s.io/move: ''
    name: c-bootstrap
    namespace: cluster-created
    uid: 651685cd-1a9c-481e-bf51-e0352fb50402
  data:
    format: Y2xvdWQtY29uZmln
    value: IyEvYmluL3NoCg==
  type: cluster.x-k8s.io/secret
- apiVersion: infrastructure.cluster.x-k8s.io/v1alpha1
  kind: AcmeCluster
  metadata:
    annotations:
      acme.infrastructure.cluster.x-k8s.io/launch: '{"account":"default","token":"3c42290f-351f-4149-a24d-42edc1fbae03"}'
    finalizers:
    - acme.infrastructure.cluster.x-k8s.io/cleanup
    generation: 1
    labels:
      cluster.x-k8s.io/cluster-name: c
    name: c
    namespace: cluster-created
    ownerReferences:
    - apiVersion: cluster.x-k8s.io/v1beta2
      kind: Cluster
      name: c
      uid: dc449c0f-75e6-42b3-a433-37ade2c4f354
    uid: 6769ff7e-7821-403d-85a7-fd11ff87c92c
  spec: {}
  status:
    conditions:
    - lastTransitionTime: '2026-12-25T18:51:50Z'
      message: No Cluster owns this yet. One must name it in spec.infrastructureRef.
      observedGeneration: 1
      reason: WaitingForCluster
      status: 'False'
      type: Ready
    - lastTransitionTime: '2026-12-25T18:51:50Z'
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
    generation: 1
    name: c
    namespace: cluster-created
    uid: dc449c0f-75e6-42b3-a433-37ade2c4f354
  spec:
    infrastructureRef:
      apiGroup: infrastructure.cluster.x-k8s.io
      kind: AcmeCluster
      name: c
  status:
    phase: Provisioning
