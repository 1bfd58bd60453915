apiVersion: clusterctl.cluster.x-k8s.io/v1alpha3
kind: Metadata
releaseSeries:
- {major: 0, minor: 10, contract: v1beta2}
- {major: 0, minor: 9, contract: v1alpha4}
