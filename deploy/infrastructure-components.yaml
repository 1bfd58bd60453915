# Written by `cargo dev generate`. Do not edit.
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
---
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
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  labels:
    cluster.x-k8s.io/provider: infrastructure-acme
    cluster.x-k8s.io/v1beta2: v1alpha1
  name: acmeclusters.infrastructure.cluster.x-k8s.io
spec:
  group: infrastructure.cluster.x-k8s.io
  names:
    categories:
    - cluster-api
    kind: AcmeCluster
    plural: acmeclusters
    singular: acmecluster
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .metadata.labels.cluster\.x-k8s\.io/cluster-name
      name: Cluster
      type: string
    - jsonPath: .status.conditions[?(@.type=='Ready')].reason
      name: State
      type: string
    - jsonPath: .status.ready
      name: Ready
      type: boolean
    - jsonPath: .spec.controlPlaneEndpoint.host
      name: Host
      type: string
    - jsonPath: .spec.controlPlaneEndpoint.port
      name: Port
      type: integer
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: The endpoint, zones and credentials of one Cluster.
        properties:
          spec:
            default: {}
            description: What the cluster's machines share.
            properties:
              controlPlaneEndpoint:
                description: |-
                  Where the cluster's API server is reached. Leave it out, or give only a port, and the provider makes a load
                  balancer and fills it in. Give a host and a port to bring your own. It cannot change once it has a host.
                properties:
                  host:
                    description: The host name or IP address.
                    maxLength: 512
                    minLength: 1
                    type: string
                  port:
                    description: The TCP port.
                    format: int32
                    maximum: 65535.0
                    minimum: 1.0
                    type: integer
                type: object
                x-kubernetes-validations:
                - message: a host needs a port
                  rule: "!has(self.host) || has(self.port)"
              identityRef:
                description: The cluster's credentials. Without it, the manager uses its own, if it has any.
                properties:
                  name:
                    description: A Secret in the same namespace, with the cloud's token under the key `token`.
                    maxLength: 253
                    minLength: 1
                    pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                    type: string
                required:
                - name
                type: object
              loadBalancer:
                description: |-
                  Set it to false if the endpoint will come from elsewhere, such as a hosted control plane. The provider then
                  makes no load balancer, and waits for the Cluster's endpoint. The default is true. It cannot change.
                type: boolean
              network:
                description: >-
                  Gives the cluster a network of its own, with a subnet in each zone. It cannot
                  change.
                properties:
                  cidr:
                    description: >-
                      Its IPv4 addresses, from /8 to /24. Each subnet takes a sixteenth. The default
                      is `10.0.0.0/16`.
                    maxLength: 18
                    type: string
                    x-kubernetes-validations:
                    - message: "give an IPv4 CIDR from /8 to /24, such as 10.0.0.0/16: a smaller one has no room for a subnet in each zone"
                      rule: >-
                        isCIDR(self) && cidr(self).ip().family() == 4 && cidr(self).prefixLength() >= 8
                        && cidr(self).prefixLength() <= 24
                type: object
              region:
                description: >-
                  The region of the cluster and its machines. The default is the cloud's own,
                  `region-1`. It cannot change.
                maxLength: 63
                minLength: 1
                pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                type: string
            type: object
            x-kubernetes-validations:
            - message: "controlPlaneEndpoint cannot change once it has a host: Cluster API would ignore the change"
              rule: "!oldSelf.?controlPlaneEndpoint.?host.hasValue() || (has(self.controlPlaneEndpoint) && self.controlPlaneEndpoint == oldSelf.controlPlaneEndpoint)"
            - message: "loadBalancer cannot change: replace the cluster"
              rule: "has(oldSelf.loadBalancer) ? has(self.loadBalancer) && self.loadBalancer == oldSelf.loadBalancer : !has(self.loadBalancer)"
            - message: "network cannot change: replace the cluster"
              rule: "has(oldSelf.network) ? has(self.network) && self.network == oldSelf.network : !has(self.network)"
            - message: "region cannot change: replace the cluster"
              rule: "has(oldSelf.region) ? has(self.region) && self.region == oldSelf.region : !has(self.region)"
          status:
            description: What the provider last saw. All of it can be rebuilt from the cloud.
            properties:
              conditions:
                description: "`Ready` says what the cluster waits for, or what is wrong. `Paused` says whether it is left alone."
                items:
                  description: >-
                    Condition contains details for one aspect of the current state of this API
                    Resource.
                  properties:
                    lastTransitionTime:
                      description: >-
                        lastTransitionTime is the last time the condition transitioned from one status
                        to another. This should be when the underlying condition changed.  If that is not
                        known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: >-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      type: string
                    observedGeneration:
                      description: >-
                        observedGeneration represents the .metadata.generation that the condition was
                        set based upon. For instance, if .metadata.generation is currently 12, but the
                        .status.conditions[x].observedGeneration is 9, the condition is out of date with
                        respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: >-
                        reason contains a programmatic identifier indicating the reason for the
                        condition's last transition. Producers of specific condition types may define expected
                        values and meanings for this field, and whether the values are considered a
                        guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                maxItems: 32
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              failureDomains:
                description: The cloud's zones, over which Cluster API spreads machines.
                items:
                  description: A place where machines can be put, such as a zone.
                  properties:
                    controlPlane:
                      description: True if control-plane machines may be placed here.
                      type: boolean
                    name:
                      description: What a Machine's `spec.failureDomain` may name.
                      maxLength: 256
                      minLength: 1
                      type: string
                  required:
                  - name
                  type: object
                maxItems: 100
                minItems: 1
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              initialization:
                description: Tells Cluster API that the cluster's infrastructure has been provisioned.
                properties:
                  provisioned:
                    description: True once provisioning is complete. It never goes back to false.
                    type: boolean
                type: object
              network:
                description: >-
                  The parts of the cluster's own network, once all of them are in place. Machines
                  are launched into it.
                items:
                  description: One part of a cluster's network.
                  properties:
                    id:
                      description: Its id at the cloud.
                      type: string
                    kind:
                      description: What it is, such as `network` or `subnet`.
                      type: string
                    zone:
                      description: The zone that it is in, if it is in only one.
                      type: string
                  required:
                  - id
                  - kind
                  type: object
                maxItems: 256
                type: array
              ready:
                description: True while the endpoint is in place. Contracts before v1beta2 read this field.
                type: boolean
            type: object
        required:
        - spec
        title: AcmeCluster
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  labels:
    cluster.x-k8s.io/provider: infrastructure-acme
    cluster.x-k8s.io/v1beta2: v1alpha1
  name: acmeclustertemplates.infrastructure.cluster.x-k8s.io
spec:
  group: infrastructure.cluster.x-k8s.io
  names:
    categories:
    - cluster-api
    kind: AcmeClusterTemplate
    plural: acmeclustertemplates
    singular: acmeclustertemplate
  scope: Namespaced
  versions:
  - name: v1alpha1
    schema:
      openAPIV3Schema:
        description: The AcmeClusters of a ClusterClass.
        properties:
          spec:
            description: "The clusters to make. It cannot change: make a new template, and point to that."
            properties:
              template:
                description: What each AcmeCluster is made from.
                properties:
                  metadata:
                    description: Copied to each object that is made from the template.
                    properties:
                      annotations:
                        additionalProperties:
                          type: string
                        description: Annotations for each object.
                        type: object
                      labels:
                        additionalProperties:
                          type: string
                        description: Labels for each object.
                        type: object
                    type: object
                  spec:
                    description: The spec of each object that is made from the template.
                    properties:
                      controlPlaneEndpoint:
                        description: |-
                          Where the cluster's API server is reached. Leave it out, or give only a port, and the provider makes a load
                          balancer and fills it in. Give a host and a port to bring your own. It cannot change once it has a host.
                        properties:
                          host:
                            description: The host name or IP address.
                            maxLength: 512
                            minLength: 1
                            type: string
                          port:
                            description: The TCP port.
                            format: int32
                            maximum: 65535.0
                            minimum: 1.0
                            type: integer
                        type: object
                        x-kubernetes-validations:
                        - message: a host needs a port
                          rule: "!has(self.host) || has(self.port)"
                      identityRef:
                        description: The cluster's credentials. Without it, the manager uses its own, if it has any.
                        properties:
                          name:
                            description: A Secret in the same namespace, with the cloud's token under the key `token`.
                            maxLength: 253
                            minLength: 1
                            pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                            type: string
                        required:
                        - name
                        type: object
                      loadBalancer:
                        description: |-
                          Set it to false if the endpoint will come from elsewhere, such as a hosted control plane. The provider then
                          makes no load balancer, and waits for the Cluster's endpoint. The default is true. It cannot change.
                        type: boolean
                      network:
                        description: >-
                          Gives the cluster a network of its own, with a subnet in each zone. It cannot
                          change.
                        properties:
                          cidr:
                            description: >-
                              Its IPv4 addresses, from /8 to /24. Each subnet takes a sixteenth. The default
                              is `10.0.0.0/16`.
                            maxLength: 18
                            type: string
                            x-kubernetes-validations:
                            - message: "give an IPv4 CIDR from /8 to /24, such as 10.0.0.0/16: a smaller one has no room for a subnet in each zone"
                              rule: >-
                                isCIDR(self) && cidr(self).ip().family() == 4 && cidr(self).prefixLength() >= 8
                                && cidr(self).prefixLength() <= 24
                        type: object
                      region:
                        description: >-
                          The region of the cluster and its machines. The default is the cloud's own,
                          `region-1`. It cannot change.
                        maxLength: 63
                        minLength: 1
                        pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                        type: string
                    type: object
                required:
                - spec
                type: object
            required:
            - template
            type: object
        required:
        - spec
        title: AcmeClusterTemplate
        type: object
    served: true
    storage: true
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  labels:
    cluster.x-k8s.io/provider: infrastructure-acme
    cluster.x-k8s.io/v1beta2: v1alpha1
  name: acmemachines.infrastructure.cluster.x-k8s.io
spec:
  group: infrastructure.cluster.x-k8s.io
  names:
    categories:
    - cluster-api
    kind: AcmeMachine
    plural: acmemachines
    singular: acmemachine
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .metadata.labels.cluster\.x-k8s\.io/cluster-name
      name: Cluster
      type: string
    - jsonPath: .status.conditions[?(@.type=='Ready')].reason
      name: State
      type: string
    - jsonPath: .status.ready
      name: Ready
      type: boolean
    - jsonPath: .status.addresses[0].address
      name: Address
      type: string
    - jsonPath: .spec.providerID
      name: ProviderID
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: One instance at the Acme cloud, for one Machine.
        properties:
          spec:
            default: {}
            description: The instance to launch. Only tags may change after creation.
            properties:
              diskGiB:
                description: The size of the boot disk, in GiB. The default is 20.
                format: int32
                maximum: 4096.0
                minimum: 8.0
                type: integer
              image:
                description: >-
                  An image from the cloud's catalogue. The default is `acme-linux`. The Machine's
                  version picks the build.
                maxLength: 253
                minLength: 1
                type: string
              instanceType:
                description: A type from the cloud's catalogue. The default is `small`.
                maxLength: 63
                minLength: 1
                type: string
              providerID:
                description: "Names the instance, as its Node does: `acme://<account>/<zone>/<id>`. The provider sets it, once."
                maxLength: 512
                minLength: 1
                pattern: ^acme://[^/]+/[^/]+/[^/]+$
                type: string
              publicIP:
                description: >-
                  Gives the instance a public address beside its internal one. The default is
                  false.
                type: boolean
              spot:
                description: >-
                  Uses spare capacity, which the cloud may take back at any time. The default is
                  false.
                type: boolean
              tags:
                additionalProperties:
                  maxLength: 256
                  type: string
                description: Tags to keep on the instance. Tags that others put there are left alone.
                maxProperties: 32
                type: object
                x-kubernetes-validations:
                - message: >-
                    a tag's key is 1 to 63 letters, digits or ._:/- and starts with a letter or
                    digit
                  rule: self.all(key, key.matches('^[A-Za-z0-9][A-Za-z0-9._:/-]{0,62}$'))
                - message: "tags that start with capi.acme/ are the provider's own: choose another key"
                  rule: self.all(key, !key.startsWith('capi.acme/'))
            type: object
            x-kubernetes-validations:
            - message: providerID cannot change once set
              rule: "has(oldSelf.providerID) ? has(self.providerID) && self.providerID == oldSelf.providerID : true"
            - message: "diskGiB cannot change: replace the machine"
              rule: "has(oldSelf.diskGiB) ? has(self.diskGiB) && self.diskGiB == oldSelf.diskGiB : !has(self.diskGiB)"
            - message: "image cannot change: replace the machine"
              rule: "has(oldSelf.image) ? has(self.image) && self.image == oldSelf.image : !has(self.image)"
            - message: "instanceType cannot change: replace the machine"
              rule: "has(oldSelf.instanceType) ? has(self.instanceType) && self.instanceType == oldSelf.instanceType : !has(self.instanceType)"
            - message: "publicIP cannot change: replace the machine"
              rule: "has(oldSelf.publicIP) ? has(self.publicIP) && self.publicIP == oldSelf.publicIP : !has(self.publicIP)"
            - message: "spot cannot change: replace the machine"
              rule: "has(oldSelf.spot) ? has(self.spot) && self.spot == oldSelf.spot : !has(self.spot)"
          status:
            description: What the provider last saw. All of it can be rebuilt from the cloud.
            properties:
              addresses:
                description: The instance's addresses, the internal one first.
                items:
                  description: One address of an instance.
                  properties:
                    address:
                      description: The IP address or name.
                      maxLength: 256
                      minLength: 1
                      type: string
                    type:
                      description: What kind of address this is.
                      enum:
                      - InternalIP
                      - ExternalIP
                      - InternalDNS
                      - ExternalDNS
                      - Hostname
                      type: string
                  required:
                  - address
                  - type
                  type: object
                maxItems: 256
                type: array
              conditions:
                description: "`Ready` says what the machine waits for, or what is wrong. `Paused` says whether it is left alone."
                items:
                  description: >-
                    Condition contains details for one aspect of the current state of this API
                    Resource.
                  properties:
                    lastTransitionTime:
                      description: >-
                        lastTransitionTime is the last time the condition transitioned from one status
                        to another. This should be when the underlying condition changed.  If that is not
                        known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: >-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      type: string
                    observedGeneration:
                      description: >-
                        observedGeneration represents the .metadata.generation that the condition was
                        set based upon. For instance, if .metadata.generation is currently 12, but the
                        .status.conditions[x].observedGeneration is 9, the condition is out of date with
                        respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: >-
                        reason contains a programmatic identifier indicating the reason for the
                        condition's last transition. Producers of specific condition types may define expected
                        values and meanings for this field, and whether the values are considered a
                        guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                maxItems: 32
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              failureDomain:
                description: The zone that the instance is in.
                maxLength: 256
                minLength: 1
                type: string
              failureMessage:
                description: Explains `failureReason`.
                type: string
              failureReason:
                description: "Set if the machine has failed for good and must be replaced: `InvalidConfiguration` or `UpdateError`."
                type: string
              initialization:
                description: Tells Cluster API that the instance has been provisioned.
                properties:
                  provisioned:
                    description: True once provisioning is complete. It never goes back to false.
                    type: boolean
                type: object
              interruptible:
                description: True if the cloud may take the instance back.
                type: boolean
              ready:
                description: True while the instance runs. Contracts before v1beta2 read this field.
                type: boolean
            type: object
        required:
        - spec
        title: AcmeMachine
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  labels:
    cluster.x-k8s.io/provider: infrastructure-acme
    cluster.x-k8s.io/v1beta2: v1alpha1
  name: acmemachinetemplates.infrastructure.cluster.x-k8s.io
spec:
  group: infrastructure.cluster.x-k8s.io
  names:
    categories:
    - cluster-api
    kind: AcmeMachineTemplate
    plural: acmemachinetemplates
    singular: acmemachinetemplate
  scope: Namespaced
  versions:
  - name: v1alpha1
    schema:
      openAPIV3Schema:
        description: The AcmeMachines of a MachineDeployment or a control plane.
        properties:
          spec:
            description: "The machines to make. It cannot change: make a new template, and point to that."
            properties:
              template:
                description: What each AcmeMachine is made from.
                properties:
                  metadata:
                    description: Copied to each object that is made from the template.
                    properties:
                      annotations:
                        additionalProperties:
                          type: string
                        description: Annotations for each object.
                        type: object
                      labels:
                        additionalProperties:
                          type: string
                        description: Labels for each object.
                        type: object
                    type: object
                  spec:
                    description: The spec of each object that is made from the template.
                    properties:
                      diskGiB:
                        description: The size of the boot disk, in GiB. The default is 20.
                        format: int32
                        maximum: 4096.0
                        minimum: 8.0
                        type: integer
                      image:
                        description: >-
                          An image from the cloud's catalogue. The default is `acme-linux`. The Machine's
                          version picks the build.
                        maxLength: 253
                        minLength: 1
                        type: string
                      instanceType:
                        description: A type from the cloud's catalogue. The default is `small`.
                        maxLength: 63
                        minLength: 1
                        type: string
                      providerID:
                        description: "Names the instance, as its Node does: `acme://<account>/<zone>/<id>`. The provider sets it, once."
                        maxLength: 512
                        minLength: 1
                        pattern: ^acme://[^/]+/[^/]+/[^/]+$
                        type: string
                      publicIP:
                        description: >-
                          Gives the instance a public address beside its internal one. The default is
                          false.
                        type: boolean
                      spot:
                        description: >-
                          Uses spare capacity, which the cloud may take back at any time. The default is
                          false.
                        type: boolean
                      tags:
                        additionalProperties:
                          maxLength: 256
                          type: string
                        description: Tags to keep on the instance. Tags that others put there are left alone.
                        maxProperties: 32
                        type: object
                        x-kubernetes-validations:
                        - message: >-
                            a tag's key is 1 to 63 letters, digits or ._:/- and starts with a letter or
                            digit
                          rule: self.all(key, key.matches('^[A-Za-z0-9][A-Za-z0-9._:/-]{0,62}$'))
                        - message: "tags that start with capi.acme/ are the provider's own: choose another key"
                          rule: self.all(key, !key.startsWith('capi.acme/'))
                    type: object
                required:
                - spec
                type: object
            required:
            - template
            type: object
            x-kubernetes-validations:
            - message: "a template cannot have a providerID: it names one instance"
              rule: "!has(self.template.spec.providerID)"
          status:
            description: >-
              What a Node made from this template will offer, so that an autoscaler can scale
              from zero.
            properties:
              capacity:
                additionalProperties:
                  description: |-
                    Quantity is a fixed-point representation of a number. It provides convenient marshaling/unmarshaling in JSON and YAML, in addition to String() and AsInt64() accessors.

                    The serialization format is:

                    ``` <quantity>        ::= <signedNumber><suffix>

                    	(Note that <suffix> may be empty, from the "" case in <decimalSI>.)

                    <digit>           ::= 0 | 1 | ... | 9 <digits>          ::= <digit> | <digit><digits> <number>          ::= <digits> | <digits>.<digits> | <digits>. | .<digits> <sign>            ::= "+" | "-" <signedNumber>    ::= <number> | <sign><number> <suffix>          ::= <binarySI> | <decimalExponent> | <decimalSI> <binarySI>        ::= Ki | Mi | Gi | Ti | Pi | Ei

                    	(International System of units; See: http://physics.nist.gov/cuu/Units/binary.html)

                    <decimalSI>       ::= m | "" | k | M | G | T | P | E

                    	(Note that 1024 = 1Ki but 1000 = 1k; I didn't choose the capitalization.)

                    <decimalExponent> ::= "e" <signedNumber> | "E" <signedNumber> ```

                    No matter which of the three exponent forms is used, no quantity may represent a number greater than 2^63-1 in magnitude, nor may it have more than 3 decimal places. Numbers larger or more precise will be capped or rounded up. (E.g.: 0.1m will rounded up to 1m.) This may be extended in the future if we require larger or smaller quantities.

                    When a Quantity is parsed from a string, it will remember the type of suffix it had, and will use the same type again when it is serialized.

                    Before serializing, Quantity will be put in "canonical form". This means that Exponent/suffix will be adjusted up or down (with a corresponding increase or decrease in Mantissa) such that:

                    - No precision is lost - No fractional digits will be emitted - The exponent (or suffix) is as large as possible.

                    The sign will be omitted unless the number is negative.

                    Examples:

                    - 1.5 will be serialized as "1500m" - 1.5Gi will be serialized as "1536Mi"

                    Note that the quantity will NEVER be internally represented by a floating point number. That is the whole point of this exercise.

                    Non-canonical values will still parse as long as they are well formed, but will be re-emitted in their canonical form. (So always use canonical form, or don't diff.)

                    This format is intended to make it difficult to use these numbers without writing some sort of special handling code in the hopes that that will cause implementors to also use a fixed point implementation.
                  x-kubernetes-int-or-string: true
                description: The Node's resources.
                type: object
              conditions:
                description: "`Ready` says why the capacity is not known, if it is not."
                items:
                  description: >-
                    Condition contains details for one aspect of the current state of this API
                    Resource.
                  properties:
                    lastTransitionTime:
                      description: >-
                        lastTransitionTime is the last time the condition transitioned from one status
                        to another. This should be when the underlying condition changed.  If that is not
                        known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: >-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      type: string
                    observedGeneration:
                      description: >-
                        observedGeneration represents the .metadata.generation that the condition was
                        set based upon. For instance, if .metadata.generation is currently 12, but the
                        .status.conditions[x].observedGeneration is 9, the condition is out of date with
                        respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: >-
                        reason contains a programmatic identifier indicating the reason for the
                        condition's last transition. Producers of specific condition types may define expected
                        values and meanings for this field, and whether the values are considered a
                        guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                maxItems: 32
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              nodeInfo:
                description: The Node's platform.
                properties:
                  architecture:
                    description: The CPU architecture, such as `amd64` or `arm64`.
                    type: string
                  operatingSystem:
                    description: The operating system, such as `linux`.
                    type: string
                type: object
            type: object
        required:
        - spec
        title: AcmeMachineTemplate
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  labels:
    cluster.x-k8s.io/provider: infrastructure-acme
    cluster.x-k8s.io/v1beta2: v1alpha1
  name: acmemachinepools.infrastructure.cluster.x-k8s.io
spec:
  group: infrastructure.cluster.x-k8s.io
  names:
    categories:
    - cluster-api
    kind: AcmeMachinePool
    plural: acmemachinepools
    singular: acmemachinepool
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .metadata.labels.cluster\.x-k8s\.io/cluster-name
      name: Cluster
      type: string
    - jsonPath: .status.conditions[?(@.type=='Ready')].reason
      name: State
      type: string
    - jsonPath: .status.replicas
      name: Replicas
      type: integer
    - jsonPath: .spec.providerID
      name: Group
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: One group of instances at the Acme cloud, for one MachinePool.
        properties:
          spec:
            default: {}
            description: >-
              What the members are like. The MachinePool says how many there are, and gives
              their version and zones.
            properties:
              providerID:
                description: The id of the pool's group at the cloud. The provider sets it, once.
                maxLength: 512
                minLength: 1
                type: string
              providerIDList:
                description: >-
                  The providerID of each member, sorted. The provider keeps it. Cluster API
                  deletes the Node of an id that leaves it.
                items:
                  maxLength: 512
                  minLength: 1
                  type: string
                type: array
                x-kubernetes-list-type: atomic
              rollout:
                description: How many members are replaced at a time.
                properties:
                  maxSurge:
                    description: >-
                      How many more members than the MachinePool's replicas may run during a roll.
                      The default is 1.
                    format: int32
                    maximum: 10000.0
                    minimum: 0.0
                    type: integer
                  maxUnavailable:
                    description: >-
                      How many fewer members than that may be available during a roll. The default is
                      0, or 1 if there is no surge.
                    format: int32
                    maximum: 10000.0
                    minimum: 0.0
                    type: integer
                type: object
                x-kubernetes-validations:
                - message: "with both at 0, no member could ever be replaced: raise maxSurge or maxUnavailable"
                  rule: self.?maxSurge.orValue(1) > 0 || self.?maxUnavailable.orValue(1) > 0
              template:
                description: >-
                  Each member, in a machine's fields. A change to the tags reaches the members in
                  place. Any other replaces them, a few at a time.
                properties:
                  diskGiB:
                    description: The size of the boot disk, in GiB. The default is 20.
                    format: int32
                    maximum: 4096.0
                    minimum: 8.0
                    type: integer
                  image:
                    description: >-
                      An image from the cloud's catalogue. The default is `acme-linux`. The Machine's
                      version picks the build.
                    maxLength: 253
                    minLength: 1
                    type: string
                  instanceType:
                    description: A type from the cloud's catalogue. The default is `small`.
                    maxLength: 63
                    minLength: 1
                    type: string
                  providerID:
                    description: "Names the instance, as its Node does: `acme://<account>/<zone>/<id>`. The provider sets it, once."
                    maxLength: 512
                    minLength: 1
                    pattern: ^acme://[^/]+/[^/]+/[^/]+$
                    type: string
                  publicIP:
                    description: >-
                      Gives the instance a public address beside its internal one. The default is
                      false.
                    type: boolean
                  spot:
                    description: >-
                      Uses spare capacity, which the cloud may take back at any time. The default is
                      false.
                    type: boolean
                  tags:
                    additionalProperties:
                      maxLength: 256
                      type: string
                    description: Tags to keep on the instance. Tags that others put there are left alone.
                    maxProperties: 32
                    type: object
                    x-kubernetes-validations:
                    - message: >-
                        a tag's key is 1 to 63 letters, digits or ._:/- and starts with a letter or
                        digit
                      rule: self.all(key, key.matches('^[A-Za-z0-9][A-Za-z0-9._:/-]{0,62}$'))
                    - message: "tags that start with capi.acme/ are the provider's own: choose another key"
                      rule: self.all(key, !key.startsWith('capi.acme/'))
                type: object
            type: object
            x-kubernetes-validations:
            - message: providerID cannot change once set
              rule: "has(oldSelf.providerID) ? has(self.providerID) && self.providerID == oldSelf.providerID : true"
            - message: "spec.template cannot have a providerID: it names one instance"
              rule: "!self.?template.?providerID.hasValue()"
          status:
            description: What the provider last saw. All of it can be rebuilt from the cloud.
            properties:
              capacity:
                additionalProperties:
                  description: |-
                    Quantity is a fixed-point representation of a number. It provides convenient marshaling/unmarshaling in JSON and YAML, in addition to String() and AsInt64() accessors.

                    The serialization format is:

                    ``` <quantity>        ::= <signedNumber><suffix>

                    	(Note that <suffix> may be empty, from the "" case in <decimalSI>.)

                    <digit>           ::= 0 | 1 | ... | 9 <digits>          ::= <digit> | <digit><digits> <number>          ::= <digits> | <digits>.<digits> | <digits>. | .<digits> <sign>            ::= "+" | "-" <signedNumber>    ::= <number> | <sign><number> <suffix>          ::= <binarySI> | <decimalExponent> | <decimalSI> <binarySI>        ::= Ki | Mi | Gi | Ti | Pi | Ei

                    	(International System of units; See: http://physics.nist.gov/cuu/Units/binary.html)

                    <decimalSI>       ::= m | "" | k | M | G | T | P | E

                    	(Note that 1024 = 1Ki but 1000 = 1k; I didn't choose the capitalization.)

                    <decimalExponent> ::= "e" <signedNumber> | "E" <signedNumber> ```

                    No matter which of the three exponent forms is used, no quantity may represent a number greater than 2^63-1 in magnitude, nor may it have more than 3 decimal places. Numbers larger or more precise will be capped or rounded up. (E.g.: 0.1m will rounded up to 1m.) This may be extended in the future if we require larger or smaller quantities.

                    When a Quantity is parsed from a string, it will remember the type of suffix it had, and will use the same type again when it is serialized.

                    Before serializing, Quantity will be put in "canonical form". This means that Exponent/suffix will be adjusted up or down (with a corresponding increase or decrease in Mantissa) such that:

                    - No precision is lost - No fractional digits will be emitted - The exponent (or suffix) is as large as possible.

                    The sign will be omitted unless the number is negative.

                    Examples:

                    - 1.5 will be serialized as "1500m" - 1.5Gi will be serialized as "1536Mi"

                    Note that the quantity will NEVER be internally represented by a floating point number. That is the whole point of this exercise.

                    Non-canonical values will still parse as long as they are well formed, but will be re-emitted in their canonical form. (So always use canonical form, or don't diff.)

                    This format is intended to make it difficult to use these numbers without writing some sort of special handling code in the hopes that that will cause implementors to also use a fixed point implementation.
                  x-kubernetes-int-or-string: true
                description: The resources of a new member's Node, so that an autoscaler can scale from zero.
                type: object
              conditions:
                description: "`Ready` says what the pool waits for, or what is wrong. `Paused` says whether it is left alone."
                items:
                  description: >-
                    Condition contains details for one aspect of the current state of this API
                    Resource.
                  properties:
                    lastTransitionTime:
                      description: >-
                        lastTransitionTime is the last time the condition transitioned from one status
                        to another. This should be when the underlying condition changed.  If that is not
                        known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: >-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      type: string
                    observedGeneration:
                      description: >-
                        observedGeneration represents the .metadata.generation that the condition was
                        set based upon. For instance, if .metadata.generation is currently 12, but the
                        .status.conditions[x].observedGeneration is 9, the condition is out of date with
                        respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: >-
                        reason contains a programmatic identifier indicating the reason for the
                        condition's last transition. Producers of specific condition types may define expected
                        values and meanings for this field, and whether the values are considered a
                        guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                maxItems: 32
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              infrastructureMachineKind:
                description: >-
                  The kind that stands for each member. It has Cluster API make a Machine for
                  each.
                maxLength: 63
                minLength: 1
                type: string
              initialization:
                description: Tells Cluster API that the pool has been provisioned.
                properties:
                  provisioned:
                    description: True once provisioning is complete. It never goes back to false.
                    type: boolean
                type: object
              nodeInfo:
                description: That Node's platform.
                properties:
                  architecture:
                    description: The CPU architecture, such as `amd64` or `arm64`.
                    type: string
                  operatingSystem:
                    description: The operating system, such as `linux`.
                    type: string
                type: object
              ready:
                description: >-
                  True once the pool has been provisioned, whatever goes wrong later. Cluster API
                  follows the members only while it is true.
                type: boolean
              replicas:
                description: The number of members.
                format: int32
                type: integer
            type: object
        required:
        - spec
        title: AcmeMachinePool
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  labels:
    cluster.x-k8s.io/provider: infrastructure-acme
    cluster.x-k8s.io/v1beta2: v1alpha1
  name: acmemachinepooltemplates.infrastructure.cluster.x-k8s.io
spec:
  group: infrastructure.cluster.x-k8s.io
  names:
    categories:
    - cluster-api
    kind: AcmeMachinePoolTemplate
    plural: acmemachinepooltemplates
    singular: acmemachinepooltemplate
  scope: Namespaced
  versions:
  - name: v1alpha1
    schema:
      openAPIV3Schema:
        description: The AcmeMachinePools of a ClusterClass.
        properties:
          spec:
            default: {}
            description: "The pools to make. It cannot change: make a new template, and point to that."
            properties:
              template:
                default:
                  spec: {}
                description: What each AcmeMachinePool is made from.
                properties:
                  metadata:
                    description: Copied to each object that is made from the template.
                    properties:
                      annotations:
                        additionalProperties:
                          type: string
                        description: Annotations for each object.
                        type: object
                      labels:
                        additionalProperties:
                          type: string
                        description: Labels for each object.
                        type: object
                    type: object
                  spec:
                    description: The spec of each object that is made from the template.
                    properties:
                      providerID:
                        description: The id of the pool's group at the cloud. The provider sets it, once.
                        maxLength: 512
                        minLength: 1
                        type: string
                      providerIDList:
                        description: >-
                          The providerID of each member, sorted. The provider keeps it. Cluster API
                          deletes the Node of an id that leaves it.
                        items:
                          maxLength: 512
                          minLength: 1
                          type: string
                        type: array
                        x-kubernetes-list-type: atomic
                      rollout:
                        description: How many members are replaced at a time.
                        properties:
                          maxSurge:
                            description: >-
                              How many more members than the MachinePool's replicas may run during a roll.
                              The default is 1.
                            format: int32
                            maximum: 10000.0
                            minimum: 0.0
                            type: integer
                          maxUnavailable:
                            description: >-
                              How many fewer members than that may be available during a roll. The default is
                              0, or 1 if there is no surge.
                            format: int32
                            maximum: 10000.0
                            minimum: 0.0
                            type: integer
                        type: object
                        x-kubernetes-validations:
                        - message: "with both at 0, no member could ever be replaced: raise maxSurge or maxUnavailable"
                          rule: self.?maxSurge.orValue(1) > 0 || self.?maxUnavailable.orValue(1) > 0
                      template:
                        description: >-
                          Each member, in a machine's fields. A change to the tags reaches the members in
                          place. Any other replaces them, a few at a time.
                        properties:
                          diskGiB:
                            description: The size of the boot disk, in GiB. The default is 20.
                            format: int32
                            maximum: 4096.0
                            minimum: 8.0
                            type: integer
                          image:
                            description: >-
                              An image from the cloud's catalogue. The default is `acme-linux`. The Machine's
                              version picks the build.
                            maxLength: 253
                            minLength: 1
                            type: string
                          instanceType:
                            description: A type from the cloud's catalogue. The default is `small`.
                            maxLength: 63
                            minLength: 1
                            type: string
                          providerID:
                            description: "Names the instance, as its Node does: `acme://<account>/<zone>/<id>`. The provider sets it, once."
                            maxLength: 512
                            minLength: 1
                            pattern: ^acme://[^/]+/[^/]+/[^/]+$
                            type: string
                          publicIP:
                            description: >-
                              Gives the instance a public address beside its internal one. The default is
                              false.
                            type: boolean
                          spot:
                            description: >-
                              Uses spare capacity, which the cloud may take back at any time. The default is
                              false.
                            type: boolean
                          tags:
                            additionalProperties:
                              maxLength: 256
                              type: string
                            description: Tags to keep on the instance. Tags that others put there are left alone.
                            maxProperties: 32
                            type: object
                            x-kubernetes-validations:
                            - message: >-
                                a tag's key is 1 to 63 letters, digits or ._:/- and starts with a letter or
                                digit
                              rule: self.all(key, key.matches('^[A-Za-z0-9][A-Za-z0-9._:/-]{0,62}$'))
                            - message: "tags that start with capi.acme/ are the provider's own: choose another key"
                              rule: self.all(key, !key.startsWith('capi.acme/'))
                        type: object
                    type: object
                required:
                - spec
                type: object
            type: object
            x-kubernetes-validations:
            - message: "a template cannot have a providerID or a providerIDList: they name what one pool has made"
              rule: "!self.?template.?spec.?providerID.hasValue() && !self.?template.?spec.?providerIDList.hasValue() && !self.?template.?spec.?template.?providerID.hasValue()"
        required:
        - spec
        title: AcmeMachinePoolTemplate
        type: object
    served: true
    storage: true
