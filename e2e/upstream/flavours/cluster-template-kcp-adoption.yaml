# KCPAdoption applies the objects labelled step1, and later those labelled step2. It replaces an object whole, so the
# AcmeCluster is only in the first step: the second would clear its endpoint, which the schema forbids.
# EDIT: your machine's fields, the same in the AcmeMachine and in the AcmeMachineTemplate.
apiVersion: v1
kind: Secret
metadata:
  name: credentials
  labels: {kcp-adoption.step1: ""}
stringData:
  token: |-
    ${ACME_TOKEN}
---
apiVersion: infrastructure.cluster.x-k8s.io/v1alpha1
kind: AcmeCluster
metadata:
  name: ${CLUSTER_NAME}
  labels: {kcp-adoption.step1: ""}
spec:
  identityRef: {name: credentials}
---
apiVersion: cluster.x-k8s.io/v1beta2
kind: Cluster
metadata:
  name: ${CLUSTER_NAME}
  labels: {kcp-adoption.step1: ""}
spec:
  infrastructureRef: {apiGroup: infrastructure.cluster.x-k8s.io, kind: AcmeCluster, name: "${CLUSTER_NAME}"}
---
apiVersion: infrastructure.cluster.x-k8s.io/v1alpha1
kind: AcmeMachine
metadata:
  name: ${CLUSTER_NAME}-first
  labels: {kcp-adoption.step1: "", cluster.x-k8s.io/control-plane: ""}
spec:
  instanceType: medium
---
apiVersion: bootstrap.cluster.x-k8s.io/v1beta2
kind: KubeadmConfig
metadata:
  name: ${CLUSTER_NAME}-first
  labels: {kcp-adoption.step1: "", cluster.x-k8s.io/control-plane: ""}
spec:
  format: cloud-config
---
apiVersion: cluster.x-k8s.io/v1beta2
kind: Machine
metadata:
  name: ${CLUSTER_NAME}-first
  labels: {kcp-adoption.step1: "", cluster.x-k8s.io/control-plane: ""}
spec:
  clusterName: ${CLUSTER_NAME}
  version: ${KUBERNETES_VERSION}
  bootstrap:
    configRef: {apiGroup: bootstrap.cluster.x-k8s.io, kind: KubeadmConfig, name: "${CLUSTER_NAME}-first"}
  infrastructureRef: {apiGroup: infrastructure.cluster.x-k8s.io, kind: AcmeMachine, name: "${CLUSTER_NAME}-first"}
---
apiVersion: cluster.x-k8s.io/v1beta2
kind: Cluster
metadata:
  name: ${CLUSTER_NAME}
  labels: {kcp-adoption.step2: ""}
spec:
  infrastructureRef: {apiGroup: infrastructure.cluster.x-k8s.io, kind: AcmeCluster, name: "${CLUSTER_NAME}"}
  controlPlaneRef: {apiGroup: controlplane.cluster.x-k8s.io, kind: KubeadmControlPlane, name: "${CLUSTER_NAME}"}
---
apiVersion: infrastructure.cluster.x-k8s.io/v1alpha1
kind: AcmeMachineTemplate
metadata:
  name: ${CLUSTER_NAME}
  labels: {kcp-adoption.step2: ""}
spec:
  template:
    spec:
      instanceType: medium
---
apiVersion: controlplane.cluster.x-k8s.io/v1beta2
kind: KubeadmControlPlane
metadata:
  name: ${CLUSTER_NAME}
  labels: {kcp-adoption.step2: ""}
spec:
  replicas: ${CONTROL_PLANE_MACHINE_COUNT}
  version: ${KUBERNETES_VERSION}
  machineTemplate:
    spec:
      infrastructureRef: {apiGroup: infrastructure.cluster.x-k8s.io, kind: AcmeMachineTemplate, name: "${CLUSTER_NAME}"}
  kubeadmConfigSpec:
    format: cloud-config
