# Written by `cargo dev generate`. Do not edit.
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
