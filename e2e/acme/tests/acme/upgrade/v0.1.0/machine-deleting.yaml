# The machine is being deleted, and is still behind its balancer.
# Captured from release 0.1.0, as ../fixture.rs tells. Do not edit.
account: team
interrupted: deregister
instances:
- id: i-aeea195559000002
  state: running
  key: machine-deleting/control-plane/299216f1-bfa8-49c8-b428-9a92cbf249e8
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
      capi.acme/namespace: machine-deleting
      capi.acme/token: 299216f1-bfa8-49c8-b428-9a92cbf249e8
      capi.acme/user-keys: ''
balancers:
- id: lb-aeea195559000001
  port: 35997
  targets:
  - i-aeea195559000002
  key: machine-deleting/c/7b99df46-9974-473e-b045-74343a35563c
  request:
    name: c
    tags:
      capi.acme/cluster: c
      capi.acme/managed-by: acme-manager
      capi.acme/name: c
      capi.acme/namespace: machine-deleting
      capi.acme/token: 7b99df46-9974-473e-b045-74343a35563c
objects:
- apiVersion: v1
  kind: Secret
  metadata:
    labels:
      cluster.x-k8s.io/cluster-name: c
      clusterctl.cluster.x-k8s.io/move: ''
    name: c-bootstrap
    namespace: machine-deleting
    uid: c9cd82ca-684e-400b-8689-d615ca43f377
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
    namespace: machine-deleting
    uid: 6fefdb9f-d743-4b7e-8b74-ba801c32e7b2
  data:
    token: dGVhbS10b2tlbg==
  type: Opaque
- apiVersion: infrastructure.cluster.x-k8s.io/v1alpha1
  kind: AcmeCluster
  metadata:
    annotations:
      acme.infrastructure.cluster.x-k8s.io/launch: '{"account":"team","secret":"credentials","token":"7b99df46-9974-473e-b045-74343a35563c"}'
    finalizers:
    - acme.infrastructure.cluster.x-k8s.io/cleanup
    generation: 2
    labels:
      cluster.x-k8s.io/cluster-name: c
    name: c
    namespace: machine-deleting
    ownerReferences:
    - apiVersion: cluster.x-k8s.io/v1beta2
      kind: Cluster
      name: c
      uid: 856c1108-da29-4556-b016-6d6369e47f73
    uid: 460bb584-95cb-4942-8440-9ba28ccbe8a8
  spec:
    controlPlaneEndpoint:
      host: 127.0.0.1
      port: 35997
    identityRef:
      name: credentials
  status:
    conditions:
    - lastTransitionTime: '2026-12-25T18:51:53Z'
      message: The load balancer is running.
      observedGeneration: 2
      reason: Ready
      status: 'True'
      type: Ready
    - lastTransitionTime: '2026-12-25T18:51:53Z'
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
      acme.infrastructure.cluster.x-k8s.io/launch: '{"account":"team","secret":"credentials","token":"299216f1-bfa8-49c8-b428-9a92cbf249e8"}'
    deletionGracePeriodSeconds: 0
    deletionTimestamp: '2026-12-25T18:51:55Z'
    finalizers:
    - acme.infrastructure.cluster.x-k8s.io/cleanup
    generation: 3
    labels:
      cluster.x-k8s.io/cluster-name: c
    name: control-plane
    namespace: machine-deleting
    ownerReferences:
    - apiVersion: cluster.x-k8s.io/v1beta2
      blockOwnerDeletion: true
      controller: true
      kind: Machine
      name: control-plane
      uid: 6b64030d-a18e-40f7-9129-cc898defd9d4
    uid: 34662ceb-435d-4c6d-829d-07e22f0ebb66
  spec:
    providerID: acme://team/zone-a/i-aeea195559000002
  status:
    addresses:
    - address: 10.0.0.2
      type: InternalIP
    conditions:
    - lastTransitionTime: '2026-12-25T18:51:53Z'
      message: The instance i-aeea195559000002 is running.
      observedGeneration: 2
      reason: Ready
      status: 'True'
      type: Ready
    - lastTransitionTime: '2026-12-25T18:51:53Z'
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
    namespace: machine-deleting
    uid: 856c1108-da29-4556-b016-6d6369e47f73
  spec:
    controlPlaneEndpoint:
      host: 127.0.0.1
      port: 35997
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
    deletionTimestamp: '2026-12-25T18:51:55Z'
    finalizers:
    - machine.cluster.x-k8s.io
    generation: 3
    labels:
      cluster.x-k8s.io/cluster-name: c
      cluster.x-k8s.io/control-plane: ''
    name: control-plane
    namespace: machine-deleting
    ownerReferences:
    - apiVersion: cluster.x-k8s.io/v1beta2
      kind: Cluster
      name: c
      uid: 856c1108-da29-4556-b016-6d6369e47f73
    uid: 6b64030d-a18e-40f7-9129-cc898defd9d4
  spec:
    bootstrap:
      dataSecretName: c-bootstrap
    clusterName: c
    infrastructureRef:
      apiGroup: infrastructure.cluster.x-k8s.io
      kind: AcmeMachine
      name: control-plane
    providerID: acme://team/zone-a/i-aeea195559000002
    version: v1.34.0
  status:
    addresses:
    - address: 10.0.0.2
      type: InternalIP
    failureDomain: zone-a
    initialization:
      infrastructureProvisioned: true
    phase: Deleting
