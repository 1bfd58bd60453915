apiVersion: v1
kind: Secret
metadata:
  name: ${ACME_CREDENTIALS_SECRET:=${CLUSTER_NAME}-credentials}
stringData:
  token: |-
    ${ACME_TOKEN}
---
apiVersion: cluster.x-k8s.io/v1beta2
kind: Cluster
metadata:
  name: ${CLUSTER_NAME}
spec:
  clusterNetwork:
    pods:
      cidrBlocks: [192.168.0.0/16]
  infrastructureRef:
    apiGroup: infrastructure.cluster.x-k8s.io
    kind: AcmeCluster
    name: ${CLUSTER_NAME}
  controlPlaneRef:
    apiGroup: controlplane.cluster.x-k8s.io
    kind: KubeadmControlPlane
    name: ${CLUSTER_NAME}-control-plane
---
apiVersion: infrastructure.cluster.x-k8s.io/v1alpha1
kind: AcmeCluster
metadata:
  name: ${CLUSTER_NAME}
spec:
  identityRef:
    name: ${ACME_CREDENTIALS_SECRET:=${CLUSTER_NAME}-credentials}
---
apiVersion: controlplane.cluster.x-k8s.io/v1beta2
kind: KubeadmControlPlane
metadata:
  name: ${CLUSTER_NAME}-control-plane
spec:
  replicas: ${CONTROL_PLANE_MACHINE_COUNT}
  version: ${KUBERNETES_VERSION}
  machineTemplate:
    spec:
      infrastructureRef:
        apiGroup: infrastructure.cluster.x-k8s.io
        kind: AcmeMachineTemplate
        name: ${CLUSTER_NAME}-control-plane
  # EDIT: a real kubelet must be told its providerID, here and for the workers. In the kubeletExtraArgs of
  # initConfiguration and joinConfiguration, give it `cloud-provider: external`, or `provider-id`.
  kubeadmConfigSpec:
    format: cloud-config
---
apiVersion: infrastructure.cluster.x-k8s.io/v1alpha1
kind: AcmeMachineTemplate
metadata:
  name: ${CLUSTER_NAME}-control-plane
spec:
  template:
    spec:
      # EDIT: your machine's fields, here and for the workers.
      instanceType: ${ACME_CONTROL_PLANE_INSTANCE_TYPE:=medium}
---
apiVersion: cluster.x-k8s.io/v1beta2
kind: MachineHealthCheck
metadata:
  name: ${CLUSTER_NAME}-control-plane
spec:
  clusterName: ${CLUSTER_NAME}
  selector:
    matchLabels:
      cluster.x-k8s.io/control-plane: ""
  checks:
    unhealthyNodeConditions:
      - type: Ready
        status: Unknown
        timeoutSeconds: ${ACME_UNHEALTHY_SECONDS:=300}
      - type: Ready
        status: "False"
        timeoutSeconds: ${ACME_UNHEALTHY_SECONDS:=300}
---
apiVersion: cluster.x-k8s.io/v1beta2
kind: MachinePool
metadata:
  name: ${CLUSTER_NAME}-mp-0
spec:
  clusterName: ${CLUSTER_NAME}
  replicas: ${WORKER_MACHINE_COUNT}
  template:
    spec:
      clusterName: ${CLUSTER_NAME}
      version: ${KUBERNETES_VERSION}
      bootstrap:
        configRef:
          apiGroup: bootstrap.cluster.x-k8s.io
          kind: KubeadmConfig
          name: ${CLUSTER_NAME}-mp-0
      infrastructureRef:
        apiGroup: infrastructure.cluster.x-k8s.io
        kind: AcmeMachinePool
        name: ${CLUSTER_NAME}-mp-0
---
apiVersion: infrastructure.cluster.x-k8s.io/v1alpha1
kind: AcmeMachinePool
metadata:
  name: ${CLUSTER_NAME}-mp-0
spec:
  template:
    instanceType: ${ACME_WORKER_INSTANCE_TYPE:=small}
---
apiVersion: bootstrap.cluster.x-k8s.io/v1beta2
kind: KubeadmConfig
metadata:
  name: ${CLUSTER_NAME}-mp-0
spec:
  format: cloud-config
---
apiVersion: cluster.x-k8s.io/v1beta2
kind: MachineHealthCheck
metadata:
  name: ${CLUSTER_NAME}-mp-0
spec:
  clusterName: ${CLUSTER_NAME}
  selector:
    matchLabels:
      cluster.x-k8s.io/pool-name: ${CLUSTER_NAME}-mp-0
  checks:
    unhealthyNodeConditions:
      - type: Ready
        status: Unknown
        timeoutSeconds: ${ACME_UNHEALTHY_SECONDS:=300}
      - type: Ready
        status: "False"
        timeoutSeconds: ${ACME_UNHEALTHY_SECONDS:=300}
