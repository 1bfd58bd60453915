# The cluster's record is stored, and its create has not taken effect.
# Captured from release 0.1.0, as ../fixture.rs tells. Do not edit.
account: team
interrupted: create-load-balancer
unanswered:
  key: cluster-recorded/c/31abd2ab-6c29-4c03-be94-4e0451eba0a2
  request:
    name: c
    tags:
      capi.acme/cluster: c
      capi.acme/managed-by: acme-manager
      capi.acme/name: c
      capi.acme/namespace: cluster-recorded
      capi.acme/token: 31abd2ab-6c29-4c03-be94-4e0451eba0a2
instances: []
balancers: []
objects:
- apiVersion: v1
  kind: Secret
  metadata:
    labels:
      cluster.x-k8s.io/cluster-name: c
      clusterctl.cluster.x-k8s.io/move: ''
    name: c-bootstrap
    namespace: cluster-recorded
    uid: 563bde92-a4c7-4220-8f67-c965b93e4447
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
    namespace: cluster-recorded
    uid: 292a59c5-5b96-42f9-ae71-6e9c674ee4f5
  data:
    token: dGVhbS10b2tlbg==
  type: Opaque
- apiVersion: infrastructure.cluster.x-k8s.io/v1alpha1
  kind: AcmeCluster
  metadata:
    annotations:
      acme.infrastructure.cluster.x-k8s.io/launch: '{"account":"team","secret":"credentials","token":"31abd2ab-6c29-4c03-be94-4e0451eba0a2"}'
    finalizers:
    - acme.infrastructure.cluster.x-k8s.io/cleanup
    generation: 1
    labels:
      cluster.x-k8s.io/cluster-name: c
    name: c
    namespace: cluster-recorded
    ownerReferences:
    - apiVersion: cluster.x-k8s.io/v1beta2
      kind: Cluster
      name: c
      uid: c3a334b7-30da-4aad-ade2-07a2a1f22254
    uid: 8ea0fd6c-37c8-487b-8929-4b28763e413f
  spec:
    identityRef:
      name: credentials
  status:
    conditions:
    - lastTransitionTime: '2026-12-25T18:51:47Z'
      message: No Cluster owns this yet. One must name it in spec.infrastructureRef.
      observedGeneration: 1
      reason: WaitingForCluster
      status: 'False'
      type: Ready
    - lastTransitionTime: '2026-12-25T18:51:47Z'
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
    namespace: cluster-recorded
    uid: c3a334b7-30da-4aad-ade2-07a2a1f22254
  spec:
    infrastructureRef:
      apiGroup: infrastructure.cluster.x-k8s.io
      kind: AcmeCluster
      name: c
  status:
    phase: Provisioning
