apiVersion: cluster.x-k8s.io/v1beta2
kind: Cluster
metadata:
  name: ${CLUSTER_NAME}
  namespace: ${NAMESPACE}
spec:
  infrastructureRef: {apiGroup: infrastructure.cluster.x-k8s.io, kind: ToyCluster, name: "${ CLUSTER_NAME }"}
---
apiVersion: infrastructure.cluster.x-k8s.io/v1
kind: ToyMachineTemplate
metadata:
  name: ${CLUSTER_NAME}
spec: {template: {spec: {size: small}}}
