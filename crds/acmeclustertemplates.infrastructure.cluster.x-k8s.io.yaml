# Written by `cargo dev generate`. Do not edit.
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
