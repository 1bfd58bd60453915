# The cluster is being deleted, and its balancer still runs.
# Captured from release 0.1.0, as ../fixture.rs tells. Do not edit.
account: team
interrupted: delete-load-balancer
instances: []
balancers:
- id: lb-651b0e18c8000001
  port: 36211
  targets: []
  key: cluster-deleting/c/0920b053-160e-4614-9968-cb24e0538cf3
  request:
    name: c
    tags:
      capi.acme/cluster: c
      capi.acme/managed-by: acme-manager
      capi.acme/name: c
      capi.acme/namespace: cluster-deleting
      capi.acme/token: 0920b053-160e-4614-9968-cb24e0538cf3
objects:
- apiVersion: v1
  kind: Secret
  metadata:
    labels:
      cluster.x-k8s.io/cluster-name: c
      clusterctl.cluster.x-k8s.io/move: ''
    name: c-bootstrap
    namespace: cluster-deleting
    uid: 3a6e6070-b55d-4ec7-9935-823fbe1981f0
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
    namespace: cluster-deleting
    uid: 3354b19f-3ea8-4677-afa1-95ca0a0829cc
  data:
    token: dGVhbS10b2tlbg==
  type: Opaque
- apiVersion: infrastructure.cluster.x-k8s.io/v1alpha1
  kind: AcmeCluster
  metadata:
    annotations:
      acme.infrastructure.cluster.x-k8s.io/launch: '{"account":"team","secret":"credentials","token":"0920b053-160e-4614-9968-cb24e0538cf3"}'
    deletionGracePeriodSeconds: 0
    deletionTimestamp: '2026-12-25T18:52:02Z'
    finalizers:
    - acme.infrastructure.cluster.x-k8s.io/cleanup
    generation: 3
    labels:
      cluster.x-k8s.io/cluster-name: c
    name: c
    namespace: cluster-deleting
    ownerReferences:
    - apiVersion: cluster.x-k8s.io/v1beta2
      kind: Cluster
      name: c
      uid: 912b7fe9-e3e3-4bd2-af46-b329bc3127db
    uid: fb8aebf8-a59e-4e9e-9a69-ab0a24785da8
  spec:
    controlPlaneEndpoint:
      host: 127.0.0.1
      port: 36211
    identityRef:
      name: credentials
  status:
    conditions:
    - lastTransitionTime: '2026-12-25T18:52:02Z'
      message: The load balancer is running.
      observedGeneration: 2
      reason: Ready
      status: 'True'
      type: Ready
    - lastTransitionTime: '2026-12-25T18:52:02Z'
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
- apiVersion: cluster.x-k8s.io/v1beta2
  kind: Cluster
  metadata:
    deletionGracePeriodSeconds: 0
    deletionTimestamp: '2026-12-25T18:52:02Z'
    finalizers:
    - cluster.cluster.x-k8s.io
    generation: 3
    name: c
    namespace: cluster-deleting
    uid: 912b7fe9-e3e3-4bd2-af46-b329bc3127db
  spec:
    controlPlaneEndpoint:
      host: 127.0.0.1
      port: 36211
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
    phase: Deleting
