# Written by `cargo dev generate`. Do not edit.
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
