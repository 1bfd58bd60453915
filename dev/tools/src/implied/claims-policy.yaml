# A role cannot keep the manager to its own claims.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: NAMESPACE-limit-claims
  labels: {cluster.x-k8s.io/provider: PROVIDER}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [ipam.cluster.x-k8s.io], apiVersions: ["*"], operations: [DELETE], resources: [ipaddressclaims]}
  matchConditions:
    - name: is-the-manager
      expression: request.userInfo.username.matches('^system:serviceaccount:[^:]+:MANAGER$')
  validations:
    - expression: "'ANNOTATION' in oldObject.metadata.?annotations.orValue({})"
      reason: Forbidden
      message: MANAGER may delete only an IPAddressClaim that it has made
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: NAMESPACE-limit-claims
  labels: {cluster.x-k8s.io/provider: PROVIDER}
spec:
  policyName: NAMESPACE-limit-claims
  validationActions: [Deny]
