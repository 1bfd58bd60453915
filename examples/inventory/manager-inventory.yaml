# The rights that inventory.rs needs. Copy this file to deploy/, with your provider's name in place of ours.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: acme-system-inventory
  labels: {cluster.x-k8s.io/provider: infrastructure-acme}
rules:
  - apiGroups: [example.com]
    resources: [inventoryentries, inventoryentries/status]
    verbs: [get, list, watch, create, patch, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: acme-system-inventory
  labels: {cluster.x-k8s.io/provider: infrastructure-acme}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: acme-system-inventory}
subjects:
  - {kind: ServiceAccount, name: acme-manager, namespace: acme-system}
