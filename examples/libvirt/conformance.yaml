# `cargo dev example libvirt` runs this. The host is a throwaway libvirtd, whose domains boot an image that only halts.
cloud: mock
components: deploy/infrastructure-components.yaml

helpers:
- ports: [HOST_PORT]
  command: [libvirt-host, "${HOST_PORT}", serve]
manager:
  command: [libvirt-manager, --webhook-host=127.0.0.1, --cloud-timeout=5s, --sync-period=3s, --concurrency=4, --cloud-qps=200]

# The testbed's stand-in gives addresses from the TestbedIPPool `testbed`.
cluster:
  apiVersion: infrastructure.cluster.x-k8s.io/v1alpha2
  kind: LibvirtCluster
  spec:
    identityRef: {kind: LibvirtClusterIdentity, name: host}
    endpointPool: {apiGroup: ipam.cluster.x-k8s.io, kind: TestbedIPPool, name: testbed}
machine:
  apiVersion: infrastructure.cluster.x-k8s.io/v1alpha2
  kind: LibvirtMachine
  spec:
    image: idle.img
    cpus: 1
    memoryMiB: 32
    addressPools: [{apiGroup: ipam.cluster.x-k8s.io, kind: TestbedIPPool, name: testbed}]
machineChange: {diskGiB: 30}

instances:
  list: [libvirt-host, "${HOST_PORT}", domains]
  stop: [libvirt-host, "${HOST_PORT}", virsh, destroy, "${INSTANCE_ID}"]
  start: [libvirt-host, "${HOST_PORT}", virsh, start, "${INSTANCE_ID}"]
  remove: [libvirt-host, "${HOST_PORT}", virsh, "destroy ${INSTANCE_ID}; undefine ${INSTANCE_ID}"]
  userData: [libvirt-host, "${HOST_PORT}", seed, "${INSTANCE_ID}", user-data]
# The pool's folder itself, which also shows a file that libvirt has lost sight of.
resources:
  list: [sh, -c, 'ls "$HOME/libvirt-$0/pool"', "${HOST_PORT}"]

timeouts: {start: 3m, provision: 5m, delete: 5m, react: 3m, quiet: 1s}
maxMachines: 16
