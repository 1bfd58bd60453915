# A ready cluster, control-plane machine and worker, under an identityRef.
# Captured from release 0.1.0, as ../fixture.rs tells. Do not edit.
account: team
instances:
- id: i-1255226586000002
  state: running
  key: settled-identity/control-plane/03e35b8c-e614-4810-ae9b-aaaf7d490054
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
      capi.acme/namespace: settled-identity
      capi.acme/token: 03e35b8c-e614-4810-ae9b-aaaf7d490054
      capi.acme/user-keys: ''
- id: i-1255226586000003
  state: running
  key: settled-identity/worker/13bd825c-0e69-4405-a5fc-61f73b9738b7
  request:
    name: worker
    instanceType: small
    image: acme-linux
    kubernetesVersion: v1.34.0
    diskGiB: 50
    publicIP: true
    spot: false
    userData: IyEvYmluL3NoCg==
    tags:
      capi.acme/cluster: c
      capi.acme/managed-by: acme-manager
      capi.acme/name: worker
      capi.acme/namespace: settled-identity
      capi.acme/token: 13bd825c-0e69-4405-a5fc-61f73b9738b7
      capi.acme/user-keys: team,tier
      team: blue
      tier: web
balancers:
- id: lb-1255226586000001
  port: 33193
  targets:
  - i-1255226586000002
  key: settled-identity/c/0c83516b-c652-44d7-a783-28f5d87abffd
  request:
    name: c
    tags:
      capi.acme/cluster: c
      capi.acme/managed-by: acme-manager
      capi.acme/name: c
      capi.acme/namespace: settled-identity
      capi.acme/token: 0c83516b-c652-44d7-a783-28f5d87abffd
objects:
- apiVersion: v1
  kind: Secret
  metadata:
    labels:
      cluster.x-k8s.io/cluster-name: c
      clusterctl.cluster.x-k8s.io/move: ''
    name: c-bootstrap
    namespace: settled-identity
    uid: c36e5c38-cf31-4541-8d3e-f22c71c7610c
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
    namespace: settled-identity
    uid: aec0a555-f86a-43e0-8128-ff5d9c3f0bfb
  data:
    token: dGVhbS10b2tlbg==
  type: Opaque
- apiVersion: infrastructure.cluster.x-k8s.io/v1alpha1
  kind: AcmeCluster
  metadata:
    annotations:
      acme.infrastructure.cluster.x-k8s.io/launch: '{"account":"team","secret":"credentials","token":"0c83516b-c652-44d7-a783-28f5d87abffd"}'
    finalizers:
    - acme.infrastructure.cluster.x-k8s.io/cleanup
    generation: 2
    labels:
      cluster.x-k8s.io/cluster-name: c
    name: c
    namespace: settled-identity
    ownerReferences:
    - apiVersion: cluster.x-k8s.io/v1beta2
      kind: Cluster
      name: c
      uid: 2ea2f4e6-ee4f-4e43-abc1-6502aa7a5dbe
    uid: 1d01c3c2-e901-44d3-b204-09cc448b737a
  spec:
    controlPlaneEndpoint:
      host: 127.0.0.1
      port: 33193
    identityRef:
      name: credentials
  status:
    conditions:
    - lastTransitionTime: '2026-12-25T18:51:36Z'
      message: The load balancer is running.
      observedGeneration: 2
      reason: Ready
      status: 'True'
      type: Ready
    - lastTransitionTime: '2026-12-25T18:51:35Z'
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
      acme.infrastructure.cluster.x-k8s.io/launch: '{"account":"team","secret":"credentials","token":"03e35b8c-e614-4810-ae9b-aaaf7d490054"}'
    finalizers:
    - acme.infrastructure.cluster.x-k8s.io/cleanup
    generation: 2
    labels:
      cluster.x-k8s.io/cluster-name: c
    name: control-plane
    namespace: settled-identity
    ownerReferences:
    - apiVersion: cluster.x-k8s.io/v1beta2
      blockOwnerDeletion: true
      controller: true
      kind: Machine
      name: control-plane
      uid: fcdc7aa5-db03-4774-a079-594e5e1e3463
    uid: 9c559972-4546-4238-9874-26cb868b3f9e
  spec:
    providerID: acme://team/zone-a/i-1255226586000002
  status:
    addresses:
    - address: 10.0.0.2
      type: InternalIP
    conditions:
    - lastTransitionTime: '2026-12-25T18:51:36Z'
      message: The instance i-1255226586000002 is running.
      observedGeneration: 2
      reason: Ready
      status: 'True'
      type: Ready
    - lastTransitionTime: '2026-12-25T18:51:36Z'
      message: ''
      observedGeneration: 2
      reason: NotPaused
      status: 'False'
      type: Paused
    failureDomain: zone-a
    initialization:
      provisioned: true
    ready: true
- apiVersion: infrastructure.cluster.x-k8s.io/v1alpha1
  kind: AcmeMachine
  metadata:
    annotations:
      acme.infrastructure.cluster.x-k8s.io/launch: '{"account":"team","secret":"credentials","token":"13bd825c-0e69-4405-a5fc-61f73b9738b7"}'
    finalizers:
    - acme.infrastructure.cluster.x-k8s.io/cleanup
    generation: 2
    labels:
      cluster.x-k8s.io/cluster-name: c
    name: worker
    namespace: settled-identity
    ownerReferences:
    - apiVersion: cluster.x-k8s.io/v1beta2
      blockOwnerDeletion: true
      controller: true
      kind: Machine
      name: worker
      uid: c99e1a8b-e9f6-4d1a-87c3-60eb8eadf05f
    uid: 1ba29c51-b23e-4168-81ac-fbc0eb67599d
  spec:
    diskGiB: 50
    providerID: acme://team/zone-a/i-1255226586000003
    publicIP: true
    tags:
      team: blue
      tier: web
  status:
    addresses:
    - address: 10.0.0.3
      type: InternalIP
    - address: 198.18.0.3
      type: ExternalIP
    conditions:
    - lastTransitionTime: '2026-12-25T18:51:36Z'
      message: The instance i-1255226586000003 is running.
      observedGeneration: 2
      reason: Ready
      status: 'True'
      type: Ready
    - lastTransitionTime: '2026-12-25T18:51:36Z'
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
    namespace: settled-identity
    uid: 2ea2f4e6-ee4f-4e43-abc1-6502aa7a5dbe
  spec:
    controlPlaneEndpoint:
      host: 127.0.0.1
      port: 33193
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
    generation: 2
    labels:
      cluster.x-k8s.io/cluster-name: c
      cluster.x-k8s.io/control-plane: ''
    name: control-plane
    namespace: settled-identity
    ownerReferences:
    - apiVersion: cluster.x-k8s.io/v1beta2
      kind: Cluster
      name: c
      uid: 2ea2f4e6-ee4f-4e43-abc1-6502aa7a5dbe
    uid: fcdc7aa5-db03-4774-a079-594e5e1e3463
  spec:
    bootstrap:
      dataSecretName: c-bootstrap
    clusterName: c
    infrastructureRef:
      apiGroup: infrastructure.cluster.x-k8s.io
      kind: AcmeMachine
      name: control-plane
    providerID: acme://team/zone-a/i-1255226586000002
    version: v1.34.0
  status:
    addresses:
    - address: 10.0.0.2
      type: InternalIP
    failureDomain: zone-a
    initialization:
      infrastructureProvisioned: true
    phase: Provisioned
- apiVersion: cluster.x-k8s.io/v1beta2
  kind: Machine
  metadata:
    finalizers:
    - machine.cluster.x-k8s.io
    generation: 2
    labels:
      cluster.x-k8s.io/cluster-name: c
    name: worker
    namespace: settled-identity
    ownerReferences:
    - apiVersion: cluster.x-k8s.io/v1beta2
      kind: Cluster
      name: c
      uid: 2ea2f4e6-ee4f-4e43-abc1-6502aa7a5dbe
    uid: c99e1a8b-e9f6-4d1a-87c3-60eb8eadf05f
  spec:
    bootstrap:
      dataSecretName: c-bootstrap
    clusterName: c
    infrastructureRef:
      apiGroup: infrastructure.cluster.x-k8s.io
      kind: AcmeMachine
      name: worker
    providerID: acme://team/zone-a/i-1255226586000003
    version: v1.34.0
  status:
    addresses:
    - address: 10.0.0.3
      type: InternalIP
    - address: 198.18.0.3
      type: ExternalIP
    failureDomain: zone-a
    initialization:
      infrastructureProvisioned: true
    phase: Provisioned
