# The test-only provider. Its cloud is a folder, with a file for each instance.
cloud: mock
components: infrastructure-components.yaml
manager:
  # The test binary runs one of its tests, which becomes the provider when it finds TOY_ARGUMENTS.
  command: [sh, -c, 'TOY_ARGUMENTS="$*" exec "$0" --exact --nocapture run_proofs::every_rule_of_run_has_a_proof', "${TOY}"]
  env: {TOY_MISTAKES: "${MISTAKES:=none}", TOY_API: "http://127.0.0.1:${PROXY_PORT}"}
helpers:
- ports: [CLOUD_PORT]
  proxies: {PROXY_PORT: CLOUD_PORT}
  command: ["${TOY}", --exact, --nocapture, "run_proofs::every_rule_of_run_has_a_proof"]
  env: {TOY_CLOUD_PORT: "${CLOUD_PORT}"}
cluster:
  apiVersion: infrastructure.cluster.x-k8s.io/v1
  kind: ToyCluster
  spec: {mistakes: "${MISTAKES:=none}", cloud: "${CLOUD}"}
machine:
  apiVersion: infrastructure.cluster.x-k8s.io/v1
  kind: ToyMachine
  spec: {mistakes: "${MISTAKES:=none}", cloud: "${CLOUD}", size: small}
machineChange: {size: large}
objects:
- {apiVersion: v1, kind: Secret, metadata: {name: credentials}, stringData: {token: "${TOKEN:=hunter2-of-the-toy}"}}
instances:
  list: [sh, -c, 'cd "$0"; for id in *; do [ -e "$id" ] && { read -r state < "$id"; echo "$id $state"; }; done; true', "${CLOUD}"]
  stop: [sh, -c, 'echo stopped > "$0"', "${CLOUD}/${INSTANCE_ID}"]
  start: [sh, -c, 'echo running > "$0"', "${CLOUD}/${INSTANCE_ID}"]
  remove: [rm, "${CLOUD}/${INSTANCE_ID}"]
  userData: [cat, "${CLOUD}/.data/${INSTANCE_ID}"]
resources:
  list: [sh, -c, 'mkdir -p "$0"; ls "$0"', "${CLOUD}/.resources"]
endpoint:
  targets: [sh, -c, 'mkdir -p "$0"; ls "$0"', "${CLOUD}/.targets/${ENDPOINT_HOST}:${ENDPOINT_PORT}"]
timeouts: {start: 2m, provision: "${PROVISION:=3m}", delete: "${DELETE:=3m}", react: "${REACT:=3m}", quiet: 1s}
maxMachines: ${MAX_MACHINES:=64}
