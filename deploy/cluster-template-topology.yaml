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
  topology:
    classRef:
      name: acme
    version: ${KUBERNETES_VERSION}
    controlPlane:
      replicas: ${CONTROL_PLANE_MACHINE_COUNT}
    workers:
      machineDeployments:
        - class: worker
          name: md-0
          replicas: ${WORKER_MACHINE_COUNT}
    variables:
      - name: credentialsSecret
        value: ${ACME_CREDENTIALS_SECRET:=${CLUSTER_NAME}-credentials}
      - name: controlPlaneInstanceType
        value: ${ACME_CONTROL_PLANE_INSTANCE_TYPE:=medium}
      - name: workerInstanceType
        value: ${ACME_WORKER_INSTANCE_TYPE:=small}
---
# A ClusterClass cannot give a pool a health check, so this one serves every pool that the topology gets.
apiVersion: cluster.x-k8s.io/v1beta2
kind: MachineHealthCheck
metadata:
  name: ${CLUSTER_NAME}-pools
spec:
  clusterName: ${CLUSTER_NAME}
  selector:
    matchExpressions:
      - {key: cluster.x-k8s.io/pool-name, operator: Exists}
  checks:
    unhealthyNodeConditions:
      - {type: Ready, status: Unknown, timeoutSeconds: 300}
      - {type: Ready, status: "False", timeoutSeconds: 300}
