apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: NAMESPACE-implied
  labels: {cluster.x-k8s.io/provider: PROVIDER}
rules: RULES
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: NAMESPACE-implied
  labels: {cluster.x-k8s.io/provider: PROVIDER}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: NAMESPACE-implied}
subjects:
  - {kind: ServiceAccount, name: MANAGER, namespace: NAMESPACE}
