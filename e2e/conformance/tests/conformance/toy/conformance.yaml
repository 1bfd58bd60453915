# The test-only provider. Its cloud is a folder, with a file for each instance.
components: infrastructure-components.yaml
manager:
  # The test binary runs one of its tests, which becomes the provider when it finds TOY_ARGUMENTS.
  command: [sh, -c, 'TOY_ARGUMENTS="$*" exec "$0" --exact --nocapture run_proofs::the_correct_provider_passes_every_rule', "${TOY}"]
  env: {TOY_MISTAKE: "${MISTAKE:=None}"}
cluster:
  apiVersion: infrastructure.cluster.x-k8s.io/v1
  kind: ToyCluster
  spec: {mistake: "${MISTAKE:=None}"}
machine:
  apiVersion: infrastructure.cluster.x-k8s.io/v1
  kind: ToyMachine
  spec: {mistake: "${MISTAKE:=None}", cloud: "${CLOUD}", size: small}
machineChange: {size: large}
objects:
- {apiVersion: v1, kind: Secret, metadata: {name: credentials}, stringData: {token: "${TOKEN:=hunter2-of-the-toy}"}}
instances:
  list: [ls, "${CLOUD}"]
  stop: [sh, -c, 'echo stopped > "$0"', "${CLOUD}/${INSTANCE_ID}"]
  start: [sh, -c, 'echo running > "$0"', "${CLOUD}/${INSTANCE_ID}"]
  remove: [rm, "${CLOUD}/${INSTANCE_ID}"]
timeouts: {start: 2m, provision: "${PROVISION:=3m}", delete: "${DELETE:=3m}", react: "${REACT:=3m}", quiet: 2s}
maxMachines: ${MAX_MACHINES:=64}
