apiVersion: v1
kind: Secret
metadata:
  name: ${EC2_CREDENTIALS_SECRET:=${CLUSTER_NAME}-credentials}
stringData:
  AWS_ACCESS_KEY_ID: |-
    ${AWS_ACCESS_KEY_ID}
  AWS_SECRET_ACCESS_KEY: |-
    ${AWS_SECRET_ACCESS_KEY}
  AWS_SESSION_TOKEN: ${AWS_SESSION_TOKEN:=""}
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
    kind: Ec2Cluster
    name: ${CLUSTER_NAME}
  controlPlaneRef:
    apiGroup: controlplane.cluster.x-k8s.io
    kind: KubeadmControlPlane
    name: ${CLUSTER_NAME}-control-plane
---
apiVersion: infrastructure.cluster.x-k8s.io/v1alpha1
kind: Ec2Cluster
metadata:
  name: ${CLUSTER_NAME}
spec:
  region: ${AWS_REGION}
  vpc: {}
  identityRef:
    name: ${EC2_CREDENTIALS_SECRET:=${CLUSTER_NAME}-credentials}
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
        kind: Ec2MachineTemplate
        name: ${CLUSTER_NAME}-control-plane
  kubeadmConfigSpec:
    format: cloud-config
    # cloud-init fills these in on the instance, so the Node gets a name of its own, and the Machine's providerID.
    initConfiguration:
      nodeRegistration:
        name: "{{ ds.meta_data.instance_id }}"
        kubeletExtraArgs:
          - name: provider-id
            value: aws:///{{ ds.meta_data.placement.availability_zone }}/{{ ds.meta_data.instance_id }}
    joinConfiguration:
      nodeRegistration:
        name: "{{ ds.meta_data.instance_id }}"
        kubeletExtraArgs:
          - name: provider-id
            value: aws:///{{ ds.meta_data.placement.availability_zone }}/{{ ds.meta_data.instance_id }}
---
apiVersion: infrastructure.cluster.x-k8s.io/v1alpha1
kind: Ec2MachineTemplate
metadata:
  name: ${CLUSTER_NAME}-control-plane
spec:
  template:
    spec:
      ami: ${EC2_AMI}
      instanceType: ${EC2_CONTROL_PLANE_INSTANCE_TYPE:=t3.large}
---
# The health checks replace only a Node that has joined and then gone silent. One that cannot join, or
# that waits for a network plugin, would be replaced by another like it, for ever and at a price.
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
    nodeStartupTimeoutSeconds: 0
    unhealthyNodeConditions:
      - type: Ready
        status: Unknown
        timeoutSeconds: ${EC2_UNHEALTHY_SECONDS:=300}
---
apiVersion: cluster.x-k8s.io/v1beta2
kind: MachineDeployment
metadata:
  name: ${CLUSTER_NAME}-md-0
spec:
  clusterName: ${CLUSTER_NAME}
  replicas: ${WORKER_MACHINE_COUNT}
  selector:
    matchLabels: {}
  template:
    spec:
      clusterName: ${CLUSTER_NAME}
      version: ${KUBERNETES_VERSION}
      bootstrap:
        configRef:
          apiGroup: bootstrap.cluster.x-k8s.io
          kind: KubeadmConfigTemplate
          name: ${CLUSTER_NAME}-md-0
      infrastructureRef:
        apiGroup: infrastructure.cluster.x-k8s.io
        kind: Ec2MachineTemplate
        name: ${CLUSTER_NAME}-md-0
---
apiVersion: infrastructure.cluster.x-k8s.io/v1alpha1
kind: Ec2MachineTemplate
metadata:
  name: ${CLUSTER_NAME}-md-0
spec:
  template:
    spec:
      ami: ${EC2_AMI}
      instanceType: ${EC2_WORKER_INSTANCE_TYPE:=t3.medium}
---
apiVersion: bootstrap.cluster.x-k8s.io/v1beta2
kind: KubeadmConfigTemplate
metadata:
  name: ${CLUSTER_NAME}-md-0
spec:
  template:
    spec:
      format: cloud-config
      joinConfiguration:
        nodeRegistration:
          name: "{{ ds.meta_data.instance_id }}"
          kubeletExtraArgs:
            - name: provider-id
              value: aws:///{{ ds.meta_data.placement.availability_zone }}/{{ ds.meta_data.instance_id }}
---
apiVersion: cluster.x-k8s.io/v1beta2
kind: MachineHealthCheck
metadata:
  name: ${CLUSTER_NAME}-md-0
spec:
  clusterName: ${CLUSTER_NAME}
  selector:
    matchLabels:
      cluster.x-k8s.io/deployment-name: ${CLUSTER_NAME}-md-0
  checks:
    nodeStartupTimeoutSeconds: 0
    unhealthyNodeConditions:
      - type: Ready
        status: Unknown
        timeoutSeconds: ${EC2_UNHEALTHY_SECONDS:=300}
