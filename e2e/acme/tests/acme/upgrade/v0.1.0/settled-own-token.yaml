# A ready cluster, control-plane machine and worker, under the manager's own token.
# Captured from release 0.1.0, as ../fixture.rs tells. Do not edit.
account: default
instances:
- id: i-2f29347833000002
  state: running
  key: settled-own-token/control-plane/b593f736-6fc4-42ce-a3e6-60dc8dcef038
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
      capi.acme/namespace: settled-own-token
      capi.acme/token: b593f736-6fc4-42ce-a3e6-60dc8dcef038
      capi.acme/user-keys: ''
- id: i-2f29347833000003
  state: running
  key: settled-own-token/worker/86e06cef-7e83-4930-911f-e4bd3eb60879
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
      capi.acme/namespace: settled-own-token
      capi.acme/token: 86e06cef-7e83-4930-911f-e4bd3eb60879
      capi.acme/user-keys: team,tier
      team: blue
      tier: web
balancers:
- id: lb-2f29347833000001
  port: 38111
  targets:
  - i-2f29347833000002
  key: settled-own-token/c/6a026745-6392-41ad-bfec-21af32f729fa
  request:
    name: c
    tags:
      capi.acme/cluster: c
      capi.acme/managed-by: acme-manager
      capi.acme/name: c
      capi.acme/namespace: settled-own-token
      capi.acme/token: 6a026745-6392-41ad-bfec-21af32f729fa
objects:
- apiVersion: v1
  kind: Secret
  metadata:
    labels:
      cluster.x-k8s.io/cluster-name: c
      clusterctl.cluster.x-k8s.io/move: ''
    name: c-bootstrap
    namespace: settled-own-token
    uid: f42763c7-d1f7-41f4-aeda-ed52935d18d7
  data:
    format: Y2xvdWQtY29uZmln
    value: IyEvYmluL3NoCg==
  type: cluster.x-k8s.io/secret
- apiVersion: infrastructure.cluster.x-k8s.io/v1alpha1
  kind: AcmeCluster
  metadata:
    annotations:
      acme.infrastructure.cluster.x-k8s.io/launch: '{"account":"default","token":"6a026745-6392-41ad-bfec-21af32f729fa"}'
    finalizers:
    - acme.infrastructure.cluster.x-k8s.io/cleanup
    generation: 2
    labels:
      cluster.x-k8s.io/cluster-name: c
    name: c
    namespace: settled-own-token
    ownerReferences:
    - apiVersion: cluster.x-k8s.io/v1beta2
      kind: Cluster
      name: c
      uid: cb203c02-f94f-406b-8e77-99e3c1c5b42c
    uid: 3f5b4fc5-e3b3-4a7b-bf05-267d1423f43f
  spec:
    controlPlaneEndpoint:
      host: 127.0.0.1
      port: 38111
  status:
    conditions:
    - lastTransitionTime: '2026-12-25T18:51:30Z'
      message: The load balancer is running.
      observedGeneration: 2
      reason: Ready
      status: 'True'
      type: Ready
    - lastTransitionTime: '2026-12-25T18:51:30Z'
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
      acme.infrastructure.cluster.x-k8s.io/launch: '{"account":"default","token":"b593f736-6fc4-42ce-a3e6-60dc8dcef038"}'
    finalizers:
    - acme.infrastructure.cluster.x-k8s.io/cleanup
    generation: 2
    labels:
      cluster.x-k8s.io/cluster-name: c
    name: control-plane
    namespace: settled-own-token
    ownerReferences:
    - apiVersion: cluster.x-k8s.io/v1beta2
      blockOwnerDeletion: true
      controller: true
      kind: Machine
      name: control-plane
      uid: 4541768a-6095-4f7b-9279-966d1a2f59d6
    uid: 9850a4e4-2f1f-4571-b7f3-91fb61f158ad
  spec:
    providerID: acme://default/zone-a/i-2f29347833000002
  status:
    addresses:
    - address: 10.0.0.2
      type: InternalIP
    conditions:
    - lastTransitionTime: '2026-12-25T18:51:31Z'
      message: The instance i-2f29347833000002 is running.
      observedGeneration: 2
      reason: Ready
      status: 'True'
      type: Ready
    - lastTransitionTime: '2026-12-25T18:51:30Z'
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
      acme.infrastructure.cluster.x-k8s.io/launch: '{"account":"default","token":"86e06cef-7e83-4930-911f-e4bd3eb60879"}'
    finalizers:
    - acme.infrastructure.cluster.x-k8s.io/cleanup
    generation: 2
    labels:
      cluster.x-k8s.io/cluster-name: c
    name: worker
    namespace: settled-own-token
    ownerReferences:
    - apiVersion: cluster.x-k8s.io/v1beta2
      blockOwnerDeletion: true
      controller: true
      kind: Machine
      name: worker
      uid: 0d6d9e52-78aa-4f17-85e5-17585986545d
    uid: 888a8e29-48da-4ebb-936f-b46610044006
  spec:
    diskGiB: 50
    providerID: acme://default/zone-a/i-2f29347833000003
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
    - lastTransitionTime: '2026-12-25T18:51:31Z'
      message: The instance i-2f29347833000003 is running.
      observedGeneration: 2
      reason: Ready
      status: 'True'
      type: Ready
    - lastTransitionTime: '2026-12-25T18:51:31Z'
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
    namespace: settled-own-token
    uid: cb203c02-f94f-406b-8e77-99e3c1c5b42c
  spec:
    controlPlaneEndpoint:
      host: 127.0.0.1
      port: 38111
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
    namespace: settled-own-token
    ownerReferences:
    - apiVersion: cluster.x-k8s.io/v1beta2
      kind: Cluster
      name: c
      uid: cb203c02-f94f-406b-8e77-99e3c1c5b42c
    uid: 4541768a-6095-4f7b-9279-966d1a2f59d6
  spec:
    bootstrap:
      dataSecretName: c-bootstrap
    clusterName: c
    infrastructureRef:
      apiGroup: infrastructure.cluster.x-k8s.io
      kind: AcmeMachine
      name: control-plane
    providerID: acme://default/zone-a/i-2f29347833000002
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
    namespace: settled-own-token
    ownerReferences:
    - apiVersion: cluster.x-k8s.io/v1beta2
      kind: Cluster
      name: c
      uid: cb203c02-f94f-406b-8e77-99e3c1c5b42c
    uid: 0d6d9e52-78aa-4f17-85e5-17585986545d
  spec:
    bootstrap:
      dataSecretName: c-bootstrap
    clusterName: c
    infrastructureRef:
      apiGroup: infrastructure.cluster.x-k8s.io
      kind: AcmeMachine
      name: worker
    providerID: acme://default/zone-a/i-2f29347833000003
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
