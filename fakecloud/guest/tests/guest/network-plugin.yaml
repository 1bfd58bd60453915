# Shaped like a network plugin's manifest.
apiVersion: v1
kind: Namespace
metadata: {name: mesh}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {namespace: mesh, name: controller}
spec: {maxUnavailable: 1, selector: {matchLabels: {app: controller}}}
---
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: pools.mesh.example.com}
spec:
  group: mesh.example.com
  scope: Cluster
  names: {kind: Pool, plural: pools, shortNames: [pl]}
  versions:
  - {name: v1alpha1, served: true, storage: false, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}
  - {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}, subresources: {status: {}}}
---
# It has the names of a built-in kind.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: networkpolicies.mesh.example.com}
spec:
  group: mesh.example.com
  scope: Namespaced
  names: {kind: NetworkPolicy, plural: networkpolicies}
  versions:
  - {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}
---
apiVersion: v1
kind: List
items:
- apiVersion: v1
  kind: ServiceAccount
  metadata: {namespace: mesh, name: agent}
- apiVersion: rbac.authorization.k8s.io/v1
  kind: Role
  metadata: {namespace: mesh, name: "mesh:Leader_Election"}
  rules: [{apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, update]}]
- apiVersion: rbac.authorization.k8s.io/v1
  kind: RoleBinding
  metadata: {namespace: mesh, name: agent}
  roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: "mesh:Leader_Election"}
  subjects: [{kind: ServiceAccount, namespace: mesh, name: agent}]
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {namespace: mesh, name: agent}
spec:
  selector: {matchLabels: {app: agent}}
  template:
    metadata: {labels: {app: agent}}
    spec:
      containers: [{name: agent, image: "example.com/agent:1"}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {namespace: mesh, name: built-in}
spec: {podSelector: {}}
---
apiVersion: mesh.example.com/v1alpha1
kind: Pool
metadata: {name: first}
spec: {cidr: 192.168.0.0/16, nodeName: any}
---
apiVersion: mesh.example.com/v1
kind: NetworkPolicy
metadata: {namespace: mesh, name: custom}
data: [not, a, map]
