apiVersion: cluster.x-k8s.io/v1beta2
kind: Cluster
metadata:
  name: ${CLUSTER_NAME}
spec:
  clusterNetwork:
    # libvirt's default network is within 192.168.0.0/16.
    pods:
      cidrBlocks: [10.244.0.0/16]
  infrastructureRef:
    apiGroup: infrastructure.cluster.x-k8s.io
    kind: LibvirtCluster
    name: ${CLUSTER_NAME}
  controlPlaneRef:
    apiGroup: controlplane.cluster.x-k8s.io
    kind: KubeadmControlPlane
    name: ${CLUSTER_NAME}-control-plane
---
apiVersion: infrastructure.cluster.x-k8s.io/v1alpha2
kind: LibvirtCluster
metadata:
  name: ${CLUSTER_NAME}
spec:
  identityRef:
    kind: ${LIBVIRT_IDENTITY_KIND:=Secret}
    name: ${LIBVIRT_IDENTITY:=libvirt-host}
  endpointPool:
    apiGroup: ipam.cluster.x-k8s.io
    kind: ${LIBVIRT_ADDRESS_POOL_KIND:=InClusterIPPool}
    name: ${LIBVIRT_ADDRESS_POOL}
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
        kind: LibvirtMachineTemplate
        name: ${CLUSTER_NAME}-control-plane
  # cloud-init fills in each {{ ds.meta_data }} on the machine, from its seed.
  kubeadmConfigSpec:
    format: cloud-config
    initConfiguration:
      nodeRegistration:
        name: "{{ ds.meta_data.local_hostname }}"
        kubeletExtraArgs:
          - {name: provider-id, value: "libvirt://{{ ds.meta_data.instance_id }}"}
    joinConfiguration:
      nodeRegistration:
        name: "{{ ds.meta_data.local_hostname }}"
        kubeletExtraArgs:
          - {name: provider-id, value: "libvirt://{{ ds.meta_data.instance_id }}"}
    files:
      # The control plane's machines elect one of them to hold the endpoint's address.
      - path: /etc/kubernetes/manifests/kube-vip.yaml
        content: |
          apiVersion: v1
          kind: Pod
          metadata: {name: kube-vip, namespace: kube-system}
          spec:
            hostNetwork: true
            hostAliases: [{ip: 127.0.0.1, hostnames: [kubernetes]}]
            containers:
              - name: kube-vip
                image: ${KUBE_VIP_IMAGE}
                args: [manager]
                env:
                  - {name: address, value: "{{ ds.meta_data.endpoint_host }}"}
                  - {name: port, value: "{{ ds.meta_data.endpoint_port }}"}
                  - {name: vip_interface, value: eth0}
                  - {name: vip_arp, value: "true"}
                  - {name: vip_leaderelection, value: "true"}
                  - {name: cp_enable, value: "true"}
                  - {name: cp_namespace, value: kube-system}
                securityContext:
                  capabilities: {add: [NET_ADMIN, NET_RAW]}
                volumeMounts: [{name: kubeconfig, mountPath: /etc/kubernetes/admin.conf}]
            volumes:
              - name: kubeconfig
                hostPath: {path: /etc/kubernetes/admin.conf, type: File}
    # On the first machine, admin.conf gets its rights through the endpoint, which kube-vip must hold by then.
    preKubeadmCommands:
      - "if [ -f /run/kubeadm/kubeadm.yaml ]; then sed -i '/hostPath/s|/admin|/super-admin|' /etc/kubernetes/manifests/kube-vip.yaml; fi"
    postKubeadmCommands:
      - "sed -i '/hostPath/s|/super-admin|/admin|' /etc/kubernetes/manifests/kube-vip.yaml"
---
apiVersion: infrastructure.cluster.x-k8s.io/v1alpha2
kind: LibvirtMachineTemplate
metadata:
  name: ${CLUSTER_NAME}-control-plane
spec:
  template:
    spec:
      image: ${LIBVIRT_IMAGE}
      network: ${LIBVIRT_NETWORK:=default}
      cpus: ${LIBVIRT_CONTROL_PLANE_CPUS:=2}
      memoryMiB: ${LIBVIRT_CONTROL_PLANE_MEMORY_MIB:=2048}
      addressPools:
        - apiGroup: ipam.cluster.x-k8s.io
          kind: ${LIBVIRT_ADDRESS_POOL_KIND:=InClusterIPPool}
          name: ${LIBVIRT_ADDRESS_POOL}
---
# The health checks replace only a Node that has joined and then gone silent. One that cannot join, or
# that waits for a network plugin, would be replaced by another like it, for ever.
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
        timeoutSeconds: ${LIBVIRT_UNHEALTHY_SECONDS:=300}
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
        kind: LibvirtMachineTemplate
        name: ${CLUSTER_NAME}-md-0
---
apiVersion: infrastructure.cluster.x-k8s.io/v1alpha2
kind: LibvirtMachineTemplate
metadata:
  name: ${CLUSTER_NAME}-md-0
spec:
  template:
    spec:
      image: ${LIBVIRT_IMAGE}
      network: ${LIBVIRT_NETWORK:=default}
      cpus: ${LIBVIRT_WORKER_CPUS:=2}
      memoryMiB: ${LIBVIRT_WORKER_MEMORY_MIB:=2048}
      addressPools:
        - apiGroup: ipam.cluster.x-k8s.io
          kind: ${LIBVIRT_ADDRESS_POOL_KIND:=InClusterIPPool}
          name: ${LIBVIRT_ADDRESS_POOL}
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
          name: "{{ ds.meta_data.local_hostname }}"
          kubeletExtraArgs:
            - {name: provider-id, value: "libvirt://{{ ds.meta_data.instance_id }}"}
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
        timeoutSeconds: ${LIBVIRT_UNHEALTHY_SECONDS:=300}
