# The test-only provider, as it would be published.
apiVersion: v1
kind: Namespace
metadata:
  name: toy-system
  labels: {cluster.x-k8s.io/provider: infrastructure-toy}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: toymachines.infrastructure.cluster.x-k8s.io
  labels: {cluster.x-k8s.io/provider: infrastructure-toy, cluster.x-k8s.io/v1beta2: v1}
spec:
  group: infrastructure.cluster.x-k8s.io
  names: {kind: ToyMachine, plural: toymachines}
  scope: Namespaced
  versions:
  - name: v1
    served: true
    storage: true
    subresources: {status: {}}
    schema:
      openAPIV3Schema:
        type: object
        properties:
          spec:
            type: object
            properties:
              mistakes: {type: string}
              cloud: {type: string}
              size: {type: string}
              providerID: {type: string}
              addressPool: {type: object, additionalProperties: {type: string}}
          status:
            type: object
            properties:
              initialization: {type: object, properties: {provisioned: {type: boolean}}}
              note: {type: string}
              conditions:
                type: array
                items:
                  type: object
                  properties:
                    type: {type: string}
                    status: {type: string}
                    reason: {type: string}
                    message: {type: string}
                    observedGeneration: {type: integer}
              failureDomain: {type: string}
              failureReason: {type: string}
              interruptible: {type: boolean}
              addresses:
                type: array
                items: {type: object, properties: {type: {type: string}, address: {type: string}}}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: toymachinetemplates.infrastructure.cluster.x-k8s.io
  labels: {cluster.x-k8s.io/provider: infrastructure-toy, cluster.x-k8s.io/v1beta2: v1}
spec:
  group: infrastructure.cluster.x-k8s.io
  names: {kind: ToyMachineTemplate, plural: toymachinetemplates}
  scope: Namespaced
  versions:
  - name: v1
    served: true
    storage: true
    subresources: {status: {}}
    schema:
      openAPIV3Schema:
        type: object
        properties:
          spec:
            type: object
            properties:
              template:
                type: object
                properties:
                  metadata:
                    type: object
                    properties:
                      labels: {type: object, additionalProperties: {type: string}}
                      annotations: {type: object, additionalProperties: {type: string}}
                  spec:
                    type: object
                    properties:
                      mistakes: {type: string}
                      cloud: {type: string}
                      size: {type: string}
                      addressPool: {type: object, additionalProperties: {type: string}}
          status:
            type: object
            properties:
              capacity: {type: object, additionalProperties: {x-kubernetes-int-or-string: true}}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: toyclusters.infrastructure.cluster.x-k8s.io
  labels: {cluster.x-k8s.io/provider: infrastructure-toy, cluster.x-k8s.io/v1beta2: v1}
spec:
  group: infrastructure.cluster.x-k8s.io
  names: {kind: ToyCluster, plural: toyclusters}
  scope: Namespaced
  versions:
  - name: v1
    served: true
    storage: true
    subresources: {status: {}}
    schema:
      openAPIV3Schema:
        type: object
        properties:
          spec:
            type: object
            properties:
              mistakes: {type: string}
              cloud: {type: string}
              controlPlaneEndpoint: {type: object, properties: {host: {type: string}, port: {type: integer}}}
          status:
            type: object
            properties:
              initialization: {type: object, properties: {provisioned: {type: boolean}}}
              note: {type: string}
              conditions:
                type: array
                items:
                  type: object
                  properties:
                    type: {type: string}
                    status: {type: string}
                    reason: {type: string}
                    message: {type: string}
                    observedGeneration: {type: integer}
              failureDomains:
                type: array
                items: {type: object, properties: {name: {type: string}, controlPlane: {type: boolean}}}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: toyclustertemplates.infrastructure.cluster.x-k8s.io
  labels: {cluster.x-k8s.io/provider: infrastructure-toy, cluster.x-k8s.io/v1beta2: v1}
spec:
  group: infrastructure.cluster.x-k8s.io
  names: {kind: ToyClusterTemplate, plural: toyclustertemplates}
  scope: Namespaced
  versions:
  - name: v1
    served: true
    storage: true
    subresources: {status: {}}
    schema:
      openAPIV3Schema:
        type: object
        properties:
          spec:
            type: object
            properties:
              template:
                type: object
                properties:
                  spec:
                    type: object
                    properties:
                      mistakes: {type: string}
                      cloud: {type: string}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: toymachinepools.infrastructure.cluster.x-k8s.io
  labels: {cluster.x-k8s.io/provider: infrastructure-toy, cluster.x-k8s.io/v1beta2: v1}
spec:
  group: infrastructure.cluster.x-k8s.io
  names: {kind: ToyMachinePool, plural: toymachinepools}
  scope: Namespaced
  versions:
  - name: v1
    served: true
    storage: true
    subresources: {status: {}}
    schema:
      openAPIV3Schema:
        type: object
        properties:
          spec:
            type: object
            properties:
              mistakes: {type: string}
              cloud: {type: string}
              providerIDList: {type: array, items: {type: string}}
          status:
            type: object
            properties:
              initialization: {type: object, properties: {provisioned: {type: boolean}}}
              ready: {type: boolean}
              replicas: {type: integer}
              infrastructureMachineKind: {type: string}
              capacity: {type: object, additionalProperties: {x-kubernetes-int-or-string: true}}
              note: {type: string}
              conditions:
                type: array
                items:
                  type: object
                  properties:
                    type: {type: string}
                    status: {type: string}
                    reason: {type: string}
                    observedGeneration: {type: integer}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: toymachinepooltemplates.infrastructure.cluster.x-k8s.io
  labels: {cluster.x-k8s.io/provider: infrastructure-toy, cluster.x-k8s.io/v1beta2: v1}
spec:
  group: infrastructure.cluster.x-k8s.io
  names: {kind: ToyMachinePoolTemplate, plural: toymachinepooltemplates}
  scope: Namespaced
  versions:
  - name: v1
    served: true
    storage: true
    subresources: {status: {}}
    schema:
      openAPIV3Schema:
        type: object
        properties:
          spec:
            type: object
            properties:
              template:
                type: object
                properties:
                  spec:
                    type: object
                    properties:
                      mistakes: {type: string}
                      cloud: {type: string}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: toy
  namespace: toy-system
  labels: {cluster.x-k8s.io/provider: infrastructure-toy}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: toy
  labels: {cluster.x-k8s.io/provider: infrastructure-toy}
rules:
- {apiGroups: [infrastructure.cluster.x-k8s.io], resources: ["*"], verbs: [get, list, watch, patch]}
- {apiGroups: [infrastructure.cluster.x-k8s.io], resources: [toymachines, toymachinetemplates], verbs: [create, delete]}
- {apiGroups: [cluster.x-k8s.io], resources: [clusters, machines, machinepools], verbs: [get, list, watch]}
- {apiGroups: [cluster.x-k8s.io], resources: [machines], verbs: [delete]}
- {apiGroups: [ipam.cluster.x-k8s.io], resources: [ipaddressclaims, ipaddresses], verbs: [get, create, delete]}
- {apiGroups: [""], resources: [secrets], verbs: [get, create, patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: toy
  labels: {cluster.x-k8s.io/provider: infrastructure-toy}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: toy}
subjects: [{kind: ServiceAccount, name: toy, namespace: toy-system}]
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: toy
  namespace: toy-system
  labels: {cluster.x-k8s.io/provider: infrastructure-toy}
spec:
  selector: {matchLabels: {app: toy}}
  template:
    metadata: {labels: {app: toy}}
    spec:
      serviceAccountName: toy
      containers:
      - name: manager
        image: example.com/toy:${TOY_TAG:=v0.10.0}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: toy
  labels: {cluster.x-k8s.io/provider: infrastructure-toy}
spec:
  matchConstraints:
    resourceRules:
    - {apiGroups: [infrastructure.cluster.x-k8s.io], apiVersions: [v1], operations: [UPDATE], resources: [toymachinetemplates, toymachines]}
  variables:
  - {name: mistakes, expression: "(has(object.spec.template) ? object.spec.template.spec : object.spec).?mistakes.orValue('')"}
  - {name: annotated, expression: "'topology.cluster.x-k8s.io/dry-run' in object.metadata.?annotations.orValue({})"}
  validations:
  - message: a template's spec cannot change
    expression: >-
      object.kind == 'ToyMachine' || object.spec == oldObject.spec ||
      (variables.annotated && request.dryRun && !variables.mistakes.contains('RefusesDryRun')) ||
      (variables.annotated && !request.dryRun && variables.mistakes.contains('TrustsAnnotationAlone'))
  - reason: RequestEntityTooLarge
    expression: "!variables.mistakes.contains('RefusesChangeOddly') || object.kind != 'ToyMachine' || object.spec.size == oldObject.spec.size"
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: toy
  labels: {cluster.x-k8s.io/provider: infrastructure-toy}
spec: {policyName: toy, validationActions: [Deny]}
