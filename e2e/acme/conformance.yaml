# capi-conformance run conformance.yaml
# Programs are found beside capi-conformance or on PATH. Add `--var DEPLOY=.` if the components file is in this folder.
cloud: mock # or `real`, once the manager calls a real one
components: ${DEPLOY:=../../deploy}/infrastructure-components.yaml

variables:
  ACME_CLOUD_ENDPOINT: http://127.0.0.1:${PROXY_PORT}
  CLOUD: http://127.0.0.1:${CLOUD_PORT}
  CLOUD_TOKEN: a-token-for-the-fake-cloud
files:
  TOKEN_FILE: ${CLOUD_TOKEN}
helpers:
- ports: [CLOUD_PORT]
  proxies: {PROXY_PORT: CLOUD_PORT}
  command: [fakecloud, serve, "--listen=127.0.0.1:${CLOUD_PORT}", "--token-file=${TOKEN_FILE}",
    "--boot-time=${BOOT_TIME:=200ms}", "--terminate-time=${TERMINATE_TIME:=200ms}", --consistency-window=200ms]
manager:
  command: [acme-manager, "--cloud-endpoint=http://127.0.0.1:${PROXY_PORT}", "--cloud-timeout=${CLOUD_TIMEOUT:=3s}", "--sync-period=${SYNC_PERIOD:=1s}", --v=4]

objects:
- {apiVersion: v1, kind: Secret, metadata: {name: credentials}, stringData: {token: "${CLOUD_TOKEN}"}}
cluster:
  apiVersion: infrastructure.cluster.x-k8s.io/v1alpha1
  kind: AcmeCluster
  spec: {identityRef: {name: credentials}}
machine:
  apiVersion: infrastructure.cluster.x-k8s.io/v1alpha1
  kind: AcmeMachine
  spec: {}
machineChange: {instanceType: medium}
machinePool:
  apiVersion: infrastructure.cluster.x-k8s.io/v1alpha1
  kind: AcmeMachinePool
  spec: {}

instances:
  list: [fakecloud, "--endpoint=${CLOUD}", "--token-file=${TOKEN_FILE}", instances, list, -o, json]
  stop: [fakecloud, "--endpoint=${CLOUD}", "--token-file=${TOKEN_FILE}", instances, stop, "${INSTANCE_ID}"]
  start: [fakecloud, "--endpoint=${CLOUD}", "--token-file=${TOKEN_FILE}", instances, start, "${INSTANCE_ID}"]
  remove: [fakecloud, "--endpoint=${CLOUD}", "--token-file=${TOKEN_FILE}", instances, terminate, "${INSTANCE_ID}"]
  userData: [fakecloud, "--endpoint=${CLOUD}", "--token-file=${TOKEN_FILE}", instances, user-data-digest, "${INSTANCE_ID}"]
resources:
  list:
  - [fakecloud, "--endpoint=${CLOUD}", "--token-file=${TOKEN_FILE}", load-balancers, list, --live, -o, id]
  - [fakecloud, "--endpoint=${CLOUD}", "--token-file=${TOKEN_FILE}", networks, list, --live, -o, id]
  - [fakecloud, "--endpoint=${CLOUD}", "--token-file=${TOKEN_FILE}", groups, list, --live, -o, id]
endpoint:
  targets: [fakecloud, "--endpoint=${CLOUD}", "--token-file=${TOKEN_FILE}", load-balancers, targets,
    "--host=${ENDPOINT_HOST}", "--port=${ENDPOINT_PORT}"]

timeouts: {start: 2m, provision: 2m, delete: 2m, react: 2m, quiet: 1s}
maxMachines: 64
