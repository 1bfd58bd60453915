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
      templateRef: {apiVersion: infrastructure.cluster.x-k8s.io/v1alpha1, kind: AcmeMachineTemplate, name: acme}
  workers:
    machineDeployments:
      - class: worker
        bootstrap:
          templateRef: {apiVersion: bootstrap.cluster.x-k8s.io/v1beta2, kind: KubeadmConfigTemplate, name: acme}
        infrastructure:
          templateRef: {apiVersion: infrastructure.cluster.x-k8s.io/v1alpha1, kind: AcmeMachineTemplate, name: acme}
        healthCheck:
          checks:
            unhealthyNodeConditions:
              - {type: Ready, status: Unknown, timeoutSeconds: 300}
              - {type: Ready, status: "False", timeoutSeconds: 300}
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
  patches:
    - name: credentials
      definitions:
        - selector:
            apiVersion: infrastructure.cluster.x-k8s.io/v1alpha1
            kind: AcmeClusterTemplate
            matchResources: {infrastructureCluster: true}
          jsonPatches:
            - {op: replace, path: /spec/template/spec/identityRef/name, valueFrom: {variable: credentialsSecret}}
    # EDIT: your machine's fields, here and in the AcmeMachineTemplate below.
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
  name: acme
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
