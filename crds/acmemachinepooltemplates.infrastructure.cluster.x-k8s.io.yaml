# Written by `cargo dev generate`. Do not edit.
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
