# Acme as the benchmark runs it: the manager's own defaults, and a cloud with no delays.
components: ../../../../deploy/infrastructure-components.yaml

variables:
  ACME_CLOUD_ENDPOINT: http://127.0.0.1:${CLOUD_PORT}
files:
  TOKEN_FILE: ${CLOUD_TOKEN}
helpers:
- ports: [CLOUD_PORT]
  command: ["${PROGRAMS}/fakecloud", serve, "--listen=127.0.0.1:${CLOUD_PORT}", "--token-file=${TOKEN_FILE}",
    --boot-time=0s, --terminate-time=0s, --quota=1000000]
manager:
  command: ["${PROGRAMS}/acme-manager", "--cloud-endpoint=http://127.0.0.1:${CLOUD_PORT}"]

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
machinePool:
  apiVersion: infrastructure.cluster.x-k8s.io/v1alpha1
  kind: AcmeMachinePool
  spec: {}
timeouts: {start: 2m}
