# Runs in new user, mount, network and PID namespaces, in the host's folder, with the listening socket as its input.
set -eu
ip link add br0 type bridge
ip address add 198.18.0.1/16 dev br0
ip link set br0 up
mount -t sysfs sysfs /sys
# Nested KVM can be slower than emulation, or broken, and the tests must not depend on it. A file that cannot be written hides it.
if [ -e /dev/kvm ]; then mount --bind --read-only etc/group /dev/kvm; fi
for folder in etc run var; do mount --bind "$folder" "/$folder"; done
# As systemd would pass the socket. This shell stays, since process 1 must reap each QEMU that ends.
LISTEN_FDS=1 LISTEN_FDNAMES=libvirtd-tls.socket sh -c 'LISTEN_PID=$$ exec libvirtd' 3<&0 </dev/null
exit 1
