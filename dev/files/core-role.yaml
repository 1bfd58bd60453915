---
# Cluster API's own role covers only the standard group. It takes in every role that has this label.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: acme-system-aggregate-to-core
  labels:
    cluster.x-k8s.io/provider: infrastructure-acme
    cluster.x-k8s.io/aggregate-to-manager: "true"
rules:
  - apiGroups: [infrastructure.cluster.x-k8s.io]
    resources: [acmeclusters, acmeclustertemplates, acmemachinepools, acmemachinepooltemplates, acmemachines, acmemachinetemplates]
    verbs: [create, delete, get, list, patch, update, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: acme-system-aggregate-to-control-plane
  labels:
    cluster.x-k8s.io/provider: infrastructure-acme
    kubeadm.controlplane.cluster.x-k8s.io/aggregate-to-manager: "true"
rules:
  - apiGroups: [infrastructure.cluster.x-k8s.io]
    resources: [acmemachines, acmemachinetemplates]
    verbs: [create, delete, get, list, patch, update, watch]
