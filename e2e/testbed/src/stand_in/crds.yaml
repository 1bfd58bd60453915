# Not Cluster API's CRDs: just enough for the stand-in core. Beyond the few fields here, they check nothing.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: clusters.cluster.x-k8s.io
  labels: {capi-testbed/stand-in: "true"}
spec:
  group: cluster.x-k8s.io
  scope: Namespaced
  names: {kind: Cluster, plural: clusters, categories: [cluster-api]}
  versions:
    - name: v1beta2
      served: true
      storage: true
      subresources: {status: {}}
      additionalPrinterColumns:
        - {name: Phase, type: string, jsonPath: .status.phase}
        - {name: Paused, type: boolean, jsonPath: .spec.paused}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          description: A stand-in for Cluster API's Cluster.
          type: object
          properties:
            spec:
              type: object
              x-kubernetes-preserve-unknown-fields: true
              properties:
                paused: {type: boolean}
                infrastructureRef:
                  type: object
                  required: [apiGroup, kind, name]
                  properties: {apiGroup: {type: string}, kind: {type: string}, name: {type: string}}
            status: {type: object, x-kubernetes-preserve-unknown-fields: true}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: machines.cluster.x-k8s.io
  labels: {capi-testbed/stand-in: "true"}
spec:
  group: cluster.x-k8s.io
  scope: Namespaced
  names: {kind: Machine, plural: machines, categories: [cluster-api]}
  versions:
    - name: v1beta2
      served: true
      storage: true
      subresources: {status: {}}
      additionalPrinterColumns:
        - {name: Cluster, type: string, jsonPath: .spec.clusterName}
        - {name: Node, type: string, jsonPath: .status.nodeRef.name}
        - {name: Provider ID, type: string, jsonPath: .spec.providerID}
        - {name: Phase, type: string, jsonPath: .status.phase}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          description: A stand-in for Cluster API's Machine.
          type: object
          required: [spec]
          properties:
            spec:
              type: object
              x-kubernetes-preserve-unknown-fields: true
              required: [bootstrap, clusterName, infrastructureRef]
              properties:
                bootstrap: {type: object, x-kubernetes-preserve-unknown-fields: true}
                clusterName: {type: string}
                providerID: {type: string, maxLength: 512}
                infrastructureRef:
                  type: object
                  required: [apiGroup, kind, name]
                  properties: {apiGroup: {type: string}, kind: {type: string}, name: {type: string}}
            status: {type: object, x-kubernetes-preserve-unknown-fields: true}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: machinepools.cluster.x-k8s.io
  labels: {capi-testbed/stand-in: "true"}
spec:
  group: cluster.x-k8s.io
  scope: Namespaced
  names: {kind: MachinePool, plural: machinepools, categories: [cluster-api]}
  versions:
    - name: v1beta2
      served: true
      storage: true
      subresources:
        status: {}
        scale: {specReplicasPath: .spec.replicas, statusReplicasPath: .status.replicas}
      additionalPrinterColumns:
        - {name: Cluster, type: string, jsonPath: .spec.clusterName}
        - {name: Desired, type: integer, jsonPath: .spec.replicas}
        - {name: Current, type: integer, jsonPath: .status.replicas}
        - {name: Phase, type: string, jsonPath: .status.phase}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          description: A stand-in for Cluster API's MachinePool.
          type: object
          required: [spec]
          properties:
            spec:
              type: object
              x-kubernetes-preserve-unknown-fields: true
              required: [clusterName, template]
              properties:
                clusterName: {type: string}
                replicas: {type: integer, format: int32, default: 1}
                providerIDList: {type: array, maxItems: 10000, items: {type: string, maxLength: 512}}
                template:
                  type: object
                  required: [spec]
                  properties:
                    metadata:
                      type: object
                      properties:
                        labels: {type: object, additionalProperties: {type: string}}
                        annotations: {type: object, additionalProperties: {type: string}}
                    spec:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                      required: [bootstrap, clusterName, infrastructureRef]
                      properties:
                        bootstrap: {type: object, x-kubernetes-preserve-unknown-fields: true}
                        clusterName: {type: string}
                        infrastructureRef:
                          type: object
                          required: [apiGroup, kind, name]
                          properties: {apiGroup: {type: string}, kind: {type: string}, name: {type: string}}
            status: {type: object, x-kubernetes-preserve-unknown-fields: true}
