# `cargo dev example ec2` runs this, and sets MOTO_PYTHON. Everything is on loopback, and the keys are dummies.
cloud: mock
components: deploy/infrastructure-components.yaml

variables:
  EC2_CLOUD_ENDPOINT: http://127.0.0.1:${PROXY_PORT}
  # moto gives it two zones, and so each cluster few subnets.
  REGION: us-west-1
helpers:
- ports: [MOTO_PORT]
  proxies: {PROXY_PORT: MOTO_PORT}
  command: ["${MOTO_PYTHON}", tools/serve_moto.py, "${MOTO_PORT}"]
  env: {AWS_EC2_METADATA_DISABLED: "true"}
# A deleted cluster waits out --cloud-timeout twice, for its balancer and for its network.
manager:
  command: [ec2-manager, "--cloud-endpoint=http://127.0.0.1:${PROXY_PORT}", "--default-region=${REGION}",
    --consistency-window=200ms, --cloud-timeout=4s, --sync-period=5s, --cloud-qps=500, --concurrency=32]

objects:
- apiVersion: v1
  kind: Secret
  metadata: {name: credentials}
  stringData: {AWS_ACCESS_KEY_ID: a-dummy-key-id, AWS_SECRET_ACCESS_KEY: a-dummy-secret-key}
cluster:
  apiVersion: infrastructure.cluster.x-k8s.io/v1alpha1
  kind: Ec2Cluster
  spec: {identityRef: {name: credentials}, region: "${REGION}", vpc: {}}
machine:
  apiVersion: infrastructure.cluster.x-k8s.io/v1alpha1
  kind: Ec2Machine
  # The image is one of moto's own.
  spec: {ami: ami-12c6146b, instanceType: t3.small}
machineChange: {instanceType: t3.medium}

instances:
  list: [moto-client, "${MOTO_PORT}", "${REGION}", instances]
  stop: [moto-client, "${MOTO_PORT}", "${REGION}", act, StopInstances, "${INSTANCE_ID}"]
  start: [moto-client, "${MOTO_PORT}", "${REGION}", act, StartInstances, "${INSTANCE_ID}"]
  remove: [moto-client, "${MOTO_PORT}", "${REGION}", act, TerminateInstances, "${INSTANCE_ID}"]
  userData: [moto-client, "${MOTO_PORT}", "${REGION}", user-data, "${INSTANCE_ID}"]
resources:
  list: [moto-client, "${MOTO_PORT}", "${REGION}", resources]
endpoint:
  targets: [moto-client, "${MOTO_PORT}", "${REGION}", targets, "${ENDPOINT_HOST}"]

timeouts: {start: 3m, provision: 5m, delete: 5m, react: 3m, quiet: 1s}
# moto is one Python process, and falls behind if many scenarios run at once.
maxMachines: 14
