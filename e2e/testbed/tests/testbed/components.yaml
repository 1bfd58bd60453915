apiVersion: apps/v1
kind: Deployment
metadata: {name: toy-manager}
spec:
  selector: {matchLabels: {app: toy}}
  template:
    metadata: {labels: {app: toy}}
    spec:
      serviceAccountName: toy
      containers:
        - {name: sidecar, image: sidecar}
        - name: manager
          image: toy
          command: [/manager, --leader-elect]
          args: [--diagnostics-address, ":8443", "--level=${LEVEL:=2}", "--home=$(POD_NAMESPACE)", -namespace=all, --gone]
          env:
            - {name: GREETING, value: hello}
            - {name: POD_NAMESPACE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}
          readinessProbe: {httpGet: {path: /version, port: 9440}}
---
{apiVersion: v1, kind: Namespace, metadata: {name: "${NAMESPACE}"}}
---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: toy}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: toy}
rules: [{apiGroups: [""], resources: [configmaps], verbs: [get, list, watch, create, patch]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: toy}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: toy}
subjects: [{kind: ServiceAccount, name: toy, namespace: "${NAMESPACE}"}]
---
{apiVersion: cert-manager.io/v1, kind: Certificate, metadata: {name: toy}}
