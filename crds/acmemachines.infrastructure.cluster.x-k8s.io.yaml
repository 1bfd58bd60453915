# Written by `cargo dev generate`. Do not edit.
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
