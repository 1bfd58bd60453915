# What the manager may do for machine pools, and the policies that keep it to its own.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: acme-system-pools
  labels: {cluster.x-k8s.io/provider: infrastructure-acme}
rules:
  - apiGroups: [infrastructure.cluster.x-k8s.io]
    resources: [acmemachinepools]
    verbs: [get, list, watch, patch]
  - apiGroups: [infrastructure.cluster.x-k8s.io]
    resources: [acmemachinepools/status]
    verbs: [patch]
  # A pool makes an InfraMachine for each member, and deletes the Machine of one that is to go.
  - apiGroups: [infrastructure.cluster.x-k8s.io]
    resources: [acmemachines]
    verbs: [create, delete]
  - apiGroups: [cluster.x-k8s.io]
    resources: [machines]
    verbs: [delete]
  # The replicas of an autoscaled pool follow the cloud.
  - apiGroups: [cluster.x-k8s.io]
    resources: [machinepools]
    verbs: [get, list, watch, patch]
  # A ClusterClass changes a pool's bootstrap config in place, and nothing else shows that.
  - apiGroups: [bootstrap.cluster.x-k8s.io]
    resources: [kubeadmconfigs]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: acme-system-pools
  labels: {cluster.x-k8s.io/provider: infrastructure-acme}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: acme-system-pools}
subjects:
  - {kind: ServiceAccount, name: acme-manager, namespace: acme-system}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: acme-system-limit-machines
  labels: {cluster.x-k8s.io/provider: infrastructure-acme}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [cluster.x-k8s.io], apiVersions: ["*"], operations: [DELETE], resources: [machines]}
  matchConditions:
    - name: is-the-manager
      expression: >-
        request.userInfo.username.matches('^system:serviceaccount:[^:]+:acme-manager$') &&
        authorizer.group('infrastructure.cluster.x-k8s.io').resource('acmemachines').subresource('status')
        .namespace(request.namespace).check('patch').allowed()
  validations:
    # A MachinePool that is deleted with --cascade=orphan leaves its Machines with only the label.
    - expression: >-
        oldObject.spec.infrastructureRef.?apiGroup.orValue('') == 'infrastructure.cluster.x-k8s.io' &&
        oldObject.spec.infrastructureRef.kind == 'AcmeMachine' &&
        (oldObject.metadata.?ownerReferences.orValue([]).exists(owner,
        owner.kind == 'MachinePool' && owner.apiVersion.startsWith('cluster.x-k8s.io/')) ||
        (size(oldObject.metadata.?ownerReferences.orValue([])) == 0 &&
        'cluster.x-k8s.io/pool-name' in oldObject.metadata.?labels.orValue({})))
      reason: Forbidden
      message: acme-manager may delete only a Machine that a MachinePool owns, and whose infrastructureRef has the kind AcmeMachine
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: acme-system-limit-machines
  labels: {cluster.x-k8s.io/provider: infrastructure-acme}
spec:
  policyName: acme-system-limit-machines
  validationActions: [Deny]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: acme-system-limit-machine-pools
  labels: {cluster.x-k8s.io/provider: infrastructure-acme}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [cluster.x-k8s.io], apiVersions: ["*"], operations: [UPDATE], resources: [machinepools]}
  matchConditions:
    - name: is-the-manager
      expression: >-
        request.userInfo.username.matches('^system:serviceaccount:[^:]+:acme-manager$') &&
        authorizer.group('infrastructure.cluster.x-k8s.io').resource('acmemachines').subresource('status')
        .namespace(request.namespace).check('patch').allowed()
  validations:
    - expression: >-
        oldObject.spec.template.spec.infrastructureRef.?apiGroup.orValue('') == 'infrastructure.cluster.x-k8s.io' &&
        oldObject.spec.template.spec.infrastructureRef.kind == 'AcmeMachinePool' &&
        oldObject.spec.all(key, key == 'replicas' || key in object.spec) &&
        object.spec.all(key, key == 'replicas' || object.spec[?key] == oldObject.spec[?key]) &&
        ['annotations', 'finalizers', 'generateName', 'labels', 'ownerReferences'].all(key,
        object.metadata[?key] == oldObject.metadata[?key])
      reason: Forbidden
      message: acme-manager may change only spec.replicas, and only of a MachinePool whose infrastructureRef has the kind AcmeMachinePool
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: acme-system-limit-machine-pools
  labels: {cluster.x-k8s.io/provider: infrastructure-acme}
spec:
  policyName: acme-system-limit-machine-pools
  validationActions: [Deny]
