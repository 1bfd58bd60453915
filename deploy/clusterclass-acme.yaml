# Users apply this file over its last release, and templates are immutable: to change one, give it a new name.
apiVersion: cluster.x-k8s.io/v1beta2
kind: ClusterClass
metadata:
  name: acme
spec:
  infrastructure:
    templateRef: {apiVersion: infrastructure.cluster.x-k8s.io/v1alpha1, kind: AcmeClusterTemplate, name: acme}
  controlPlane:
    templateRef: {apiVersion: controlplane.cluster.x-k8s.io/v1beta2, kind: KubeadmControlPlaneTemplate, name: acme}
    machineInfrastructure:
      templateRef: {apiVersion: infrastructure.cluster.x-k8s.io/v1alpha1, kind: AcmeMachineTemplate, name: acme-control-plane}
    healthCheck:
      checks:
        unhealthyNodeConditions:
          - {type: Ready, status: Unknown, timeoutSeconds: 300}
          - {type: Ready, status: "False", timeoutSeconds: 300}
  workers:
    machineDeployments:
      - class: worker
        bootstrap:
          templateRef: {apiVersion: bootstrap.cluster.x-k8s.io/v1beta2, kind: KubeadmConfigTemplate, name: acme}
        infrastructure:
          templateRef: {apiVersion: infrastructure.cluster.x-k8s.io/v1alpha1, kind: AcmeMachineTemplate, name: acme-worker}
        healthCheck:
          checks:
            unhealthyNodeConditions:
              - {type: Ready, status: Unknown, timeoutSeconds: 300}
              - {type: Ready, status: "False", timeoutSeconds: 300}
    machinePools:
      - class: worker
        bootstrap:
          templateRef: {apiVersion: bootstrap.cluster.x-k8s.io/v1beta2, kind: KubeadmConfigTemplate, name: acme-pool}
        infrastructure:
          templateRef: {apiVersion: infrastructure.cluster.x-k8s.io/v1alpha1, kind: AcmeMachinePoolTemplate, name: acme-worker}
  variables:
    - name: credentialsSecret
      required: true
      schema:
        openAPIV3Schema: {type: string, description: "The Secret with the cloud's token under the key `token`."}
    - name: controlPlaneInstanceType
      required: true
      schema:
        openAPIV3Schema: {type: string, default: medium}
    - name: workerInstanceType
      required: true
      schema:
        openAPIV3Schema: {type: string, default: small}
    - name: etcdImageTag
      required: false
      schema:
        openAPIV3Schema:
          type: string
          description: The tag of etcd's image, such as 3.6.6-0. If it is empty, kubeadm chooses.
          default: ""
          pattern: '^(\w[\w.-]{0,127})?$'
    - name: coreDNSImageTag
      required: false
      schema:
        openAPIV3Schema:
          type: string
          description: The tag of CoreDNS's image, such as v1.12.1. If it is empty, kubeadm chooses.
          default: ""
          pattern: '^(\w[\w.-]{0,127})?$'
  patches:
    - name: credentials
      definitions:
        - selector:
            apiVersion: infrastructure.cluster.x-k8s.io/v1alpha1
            kind: AcmeClusterTemplate
            matchResources: {infrastructureCluster: true}
          jsonPatches:
            - {op: replace, path: /spec/template/spec/identityRef/name, valueFrom: {variable: credentialsSecret}}
    # EDIT: your machine's fields, here and in the AcmeMachineTemplates below.
    - name: instanceTypes
      definitions:
        - selector:
            apiVersion: infrastructure.cluster.x-k8s.io/v1alpha1
            kind: AcmeMachineTemplate
            matchResources: {controlPlane: true}
          jsonPatches:
            - {op: replace, path: /spec/template/spec/instanceType, valueFrom: {variable: controlPlaneInstanceType}}
        - selector:
            apiVersion: infrastructure.cluster.x-k8s.io/v1alpha1
            kind: AcmeMachineTemplate
            matchResources:
              machineDeploymentClass: {names: [worker]}
          jsonPatches:
            - {op: replace, path: /spec/template/spec/instanceType, valueFrom: {variable: workerInstanceType}}
        - selector:
            apiVersion: infrastructure.cluster.x-k8s.io/v1alpha1
            kind: AcmeMachinePoolTemplate
            matchResources:
              machinePoolClass: {names: [worker]}
          jsonPatches:
            - {op: replace, path: /spec/template/spec/template/instanceType, valueFrom: {variable: workerInstanceType}}
    # One patch for both tags, since the template has no clusterConfiguration to add either to.
    - name: imageTags
      enabledIf: "{{ if or .etcdImageTag .coreDNSImageTag }}true{{ end }}"
      definitions:
        - selector:
            apiVersion: controlplane.cluster.x-k8s.io/v1beta2
            kind: KubeadmControlPlaneTemplate
            matchResources: {controlPlane: true}
          jsonPatches:
            - op: add
              path: /spec/template/spec/kubeadmConfigSpec/clusterConfiguration
              valueFrom:
                template: |
                  {{ with .etcdImageTag }}etcd: {local: {imageTag: "{{ . }}"}}{{ end }}
                  {{ with .coreDNSImageTag }}dns: {imageTag: "{{ . }}"}{{ end }}
---
apiVersion: infrastructure.cluster.x-k8s.io/v1alpha1
kind: AcmeClusterTemplate
metadata:
  name: acme
spec:
  template:
    spec:
      identityRef: {name: set-by-a-patch}
---
apiVersion: infrastructure.cluster.x-k8s.io/v1alpha1
kind: AcmeMachineTemplate
metadata:
  name: acme-control-plane
spec:
  template:
    spec:
      instanceType: medium
---
apiVersion: infrastructure.cluster.x-k8s.io/v1alpha1
kind: AcmeMachineTemplate
metadata:
  name: acme-worker
spec:
  template:
    spec:
      instanceType: small
---
apiVersion: controlplane.cluster.x-k8s.io/v1beta2
kind: KubeadmControlPlaneTemplate
metadata:
  name: acme
spec:
  template:
    spec:
      # EDIT: tell a real kubelet its providerID, here and below, as in cluster-template.yaml.
      kubeadmConfigSpec:
        format: cloud-config
---
apiVersion: bootstrap.cluster.x-k8s.io/v1beta2
kind: KubeadmConfigTemplate
metadata:
  name: acme
spec:
  template:
    spec:
      format: cloud-config
---
apiVersion: infrastructure.cluster.x-k8s.io/v1alpha1
kind: AcmeMachinePoolTemplate
metadata:
  name: acme-worker
spec:
  template:
    spec:
      template:
        instanceType: small
---
# Each class has its own. Whatever copies a ClusterClass's templates, as upstream's specs do, would make a shared one twice.
apiVersion: bootstrap.cluster.x-k8s.io/v1beta2
kind: KubeadmConfigTemplate
metadata:
  name: acme-pool
spec:
  template:
    spec:
      format: cloud-config
