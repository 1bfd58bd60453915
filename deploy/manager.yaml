# `cargo dev generate` joins each manager*.yaml of this folder, and the CRDs, in infrastructure-components.yaml.
# Cluster roles and their bindings have names that start with our namespace: `clusterctl delete` leaves any other behind.
apiVersion: v1
kind: Namespace
metadata:
  name: acme-system
  # It only warns: with `clusterctl init --target-namespace`, these labels land on a namespace that others use.
  labels:
    cluster.x-k8s.io/provider: infrastructure-acme
    pod-security.kubernetes.io/warn: restricted
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: acme-manager
  namespace: acme-system
  labels: {cluster.x-k8s.io/provider: infrastructure-acme}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: acme-system-manager
  labels: {cluster.x-k8s.io/provider: infrastructure-acme}
rules:
  - apiGroups: [infrastructure.cluster.x-k8s.io]
    resources: [acmeclusters, acmemachines]
    verbs: [get, list, watch, patch]
  - apiGroups: [infrastructure.cluster.x-k8s.io]
    resources: [acmemachinetemplates]
    verbs: [list, watch]
  - apiGroups: [infrastructure.cluster.x-k8s.io]
    resources: [acmeclusters/status, acmemachines/status, acmemachinetemplates/status]
    verbs: [patch]
  - apiGroups: [cluster.x-k8s.io]
    resources: [clusters, machines]
    verbs: [get, list, watch]
  # Bootstrap data is read. Credentials are watched by label, and get a finalizer.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get, list, watch, patch]
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create]
  # To check who asks for /metrics.
  - apiGroups: [authentication.k8s.io]
    resources: [tokenreviews]
    verbs: [create]
  - apiGroups: [authorization.k8s.io]
    resources: [subjectaccessreviews]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: acme-system-manager
  labels: {cluster.x-k8s.io/provider: infrastructure-acme}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: acme-system-manager}
subjects:
  - {kind: ServiceAccount, name: acme-manager, namespace: acme-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: acme-leader-election
  namespace: acme-system
  labels: {cluster.x-k8s.io/provider: infrastructure-acme}
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, create, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: acme-leader-election
  namespace: acme-system
  labels: {cluster.x-k8s.io/provider: infrastructure-acme}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: acme-leader-election}
subjects:
  - {kind: ServiceAccount, name: acme-manager, namespace: acme-system}
---
# ClusterClass finds out what has changed by applying to a template in a dry run, which must get through.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: acme-system-immutable-templates
  labels: {cluster.x-k8s.io/provider: infrastructure-acme}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [infrastructure.cluster.x-k8s.io]
        apiVersions: ["*"]
        operations: [UPDATE]
        resources: [acmeclustertemplates, acmemachinepooltemplates, acmemachinetemplates]
  validations:
    - expression: >-
        object.spec.template.spec == oldObject.spec.template.spec ||
        (request.?dryRun.orValue(false) &&
        object.metadata.?annotations[?'topology.cluster.x-k8s.io/dry-run'].hasValue())
      message: "spec.template.spec is immutable: make a new template, and point to that"
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: acme-system-immutable-templates
  labels: {cluster.x-k8s.io/provider: infrastructure-acme}
spec:
  policyName: acme-system-immutable-templates
  validationActions: [Deny]
---
# A role cannot say which part of a Secret may be patched.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: acme-system-limit-secrets
  labels: {cluster.x-k8s.io/provider: infrastructure-acme}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: ["*"], operations: [UPDATE], resources: [secrets]}
  matchConditions:
    # clusterctl may install the manager in any namespace, and does not rewrite an expression.
    # So the manager is known by its name, and told from a namesake by a right that its role gives.
    - name: is-the-manager
      expression: >-
        request.userInfo.username.matches('^system:serviceaccount:[^:]+:acme-manager$') &&
        authorizer.group('infrastructure.cluster.x-k8s.io').resource('acmemachines').subresource('status')
        .namespace(request.namespace).check('patch').allowed()
  variables:
    - {name: finalizer, expression: "'acme.infrastructure.cluster.x-k8s.io/cleanup'"}
    - {name: labels, expression: "['acme.infrastructure.cluster.x-k8s.io/credentials', 'clusterctl.cluster.x-k8s.io/move']"}
    - {name: before, expression: "oldObject.metadata.?labels.orValue({})"}
    - {name: after, expression: "object.metadata.?labels.orValue({})"}
  validations:
    - expression: >-
        object.?data == oldObject.?data &&
        object.?immutable == oldObject.?immutable &&
        object.metadata.?generateName == oldObject.metadata.?generateName &&
        object.metadata.?annotations == oldObject.metadata.?annotations &&
        object.metadata.?ownerReferences == oldObject.metadata.?ownerReferences &&
        object.metadata.?finalizers.orValue([]).filter(it, it != variables.finalizer) ==
        oldObject.metadata.?finalizers.orValue([]).filter(it, it != variables.finalizer) &&
        variables.before.all(key, key in variables.labels || key in variables.after) &&
        variables.after.all(key, key in variables.labels || variables.before[?key] == variables.after[?key])
      reason: Forbidden
      message: acme-manager may change only its own finalizer and its two labels on a Secret
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: acme-system-limit-secrets
  labels: {cluster.x-k8s.io/provider: infrastructure-acme}
spec:
  policyName: acme-system-limit-secrets
  validationActions: [Deny]
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: acme-manager
  namespace: acme-system
  labels: {cluster.x-k8s.io/provider: infrastructure-acme}
spec:
  replicas: 1
  selector:
    matchLabels: {app.kubernetes.io/name: acme-manager}
  template:
    metadata:
      labels: {app.kubernetes.io/name: acme-manager}
    spec:
      serviceAccountName: acme-manager
      terminationGracePeriodSeconds: 10
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      tolerations:
        - {key: node-role.kubernetes.io/control-plane, effect: NoSchedule}
      containers:
        - name: manager
          # EDIT: where your image is published.
          image: example.com/acme/acme-manager:dev
          imagePullPolicy: IfNotPresent
          command: [acme-manager]
          # It has no token of its own: each cluster brings one, through identityRef.
          args:
            - --leader-elect
            - --health-addr=:9440
            - --diagnostics-address=${CAPI_DIAGNOSTICS_ADDRESS:=:8443}
            - --insecure-diagnostics=${CAPI_INSECURE_DIAGNOSTICS:=false}
            # No default: `clusterctl upgrade` reads its variables again, and would send every token to the default.
            - --cloud-endpoint=${ACME_CLOUD_ENDPOINT}
          env:
            - name: POD_NAMESPACE
              valueFrom:
                fieldRef: {fieldPath: metadata.namespace}
          ports:
            - {name: healthz, containerPort: 9440}
            - {name: metrics, containerPort: 8443}
          livenessProbe:
            httpGet: {path: /healthz, port: healthz}
          readinessProbe:
            httpGet: {path: /readyz, port: healthz}
          resources:
            requests: {cpu: 10m, memory: 32Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          terminationMessagePolicy: FallbackToLogsOnError
