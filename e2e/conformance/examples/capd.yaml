# The in-memory backend of CAPD v1.14, Cluster API's own test provider. It needs no Docker.
#   capi-conformance run capd.yaml --var CAPD=<a folder with capd-manager and capd-components.yaml>
# capd-manager listens on every address, and on the fixed port 19000: give the run a network namespace of its own.
cloud: mock
components: ${CAPD}/capd-components.yaml

variables:
  CLUSTER_TOPOLOGY: true # Its webhook refuses cluster templates otherwise.
manager:
  command: ["${CAPD}/capd-manager"]
  env: {DOCKER_HOST: "unix:///nonexistent"}

cluster:
  apiVersion: infrastructure.cluster.x-k8s.io/v1beta2
  kind: DevCluster
  metadata:
    annotations: {any: thing} # It panics on a DevCluster that has none.
  spec: {backend: {inMemory: {}}}
machine:
  apiVersion: infrastructure.cluster.x-k8s.io/v1beta2
  kind: DevMachine
  spec: {backend: {inMemory: {}}}
machineChange: {backend: {inMemory: {vm: {provisioning: {startupDuration: 1s}}}}}

# There is no `instances`: its cloud is inside its process. The rules that need to see instances are skipped, and
# the MUST rules among them are waived below.
timeouts: {provision: 30s, delete: 20s, react: 15s, quiet: 2s}
maxMachines: 64

waive:
  template-capacity: It asks Docker for the capacity, even for in-memory templates.
  machine-waits-for-bootstrap: Its instances cannot be listed.
  machine-deletes-instance: Its instances cannot be listed.
  move-spares-instance: Its instances cannot be listed.
