# Only linted: the test-only provider runs no pools.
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
              providerIDList: {type: array, items: {type: string}}
          status:
            type: object
            properties:
              initialization: {type: object, properties: {provisioned: {type: boolean}}}
              ready: {type: boolean}
              replicas: {type: integer}
