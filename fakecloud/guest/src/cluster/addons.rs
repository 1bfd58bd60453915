//! What `kubeadm init` installs beside the control plane: the `kubernetes` Service, kube-proxy and CoreDNS.
//!
//! In a simulated cluster they get no Pods. But Cluster API upgrades the last two and waits for them, so their status is reported.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use serde_json::{Value, json};

use super::images::Images;
use super::kinds::{CONFIG_MAP, DAEMON_SET, DEPLOYMENT, Kind, NODE, SERVICE};
use super::store::{Key, Store};
use super::{CONTROL_PLANE_ROLE, SYSTEM_NAMESPACE};
use crate::boot::Init;

const PROXY: &str = "kube-proxy";
const DNS: &str = "coredns";
const DEFAULT_SERVICE_NETWORK: IpAddr = IpAddr::V4(Ipv4Addr::new(10, 96, 0, 0));

pub fn install(store: &mut Store, init: &Init, version: &str) {
    let configuration = &init.configuration;
    let images = Images {
        configuration,
        version,
    };
    let is_wanted = |phase: &str, settings: &str| {
        configuration[settings]["disabled"] != true
            && !init
                .skipped_phases
                .iter()
                .any(|skipped| skipped == "addon" || skipped == phase)
    };
    let port = json!({"name": "https", "port": 443, "protocol": "TCP", "targetPort": init.control_plane.port});
    store.put(SERVICE, json!({
        "metadata": {"namespace": "default", "name": "kubernetes", "labels": {"component": "apiserver", "provider": "kubernetes"}},
        "spec": {"type": "ClusterIP", "clusterIP": service_address(configuration, 1), "ports": [port]},
    }));
    if is_wanted("addon/kube-proxy", "proxy") {
        let container = json!({"name": PROXY, "image": images.kubernetes(PROXY)});
        let pod = json!({"hostNetwork": true, "tolerations": [{"operator": "Exists"}], "containers": [container]});
        let mut proxy = workload(PROXY, PROXY, pod);
        proxy["spec"]["updateStrategy"] = json!({"type": "RollingUpdate"});
        store.put(DAEMON_SET, proxy);
    }
    if is_wanted("addon/coredns", "dns") {
        install_dns(store, &images);
    }
}

/// Cluster API migrates the Corefile when it upgrades CoreDNS, and finds the volume by these names.
fn install_dns(store: &mut Store, images: &Images) {
    let domain = images.configuration["networking"]["dnsDomain"]
        .as_str()
        .unwrap_or("cluster.local");
    let corefile = format!(
        ".:53 {{\n    errors\n    ready\n    kubernetes {domain} in-addr.arpa ip6.arpa\n    \
         forward . /etc/resolv.conf\n    cache 30\n}}\n"
    );
    let metadata = json!({"namespace": SYSTEM_NAMESPACE, "name": DNS});
    store.put(
        CONFIG_MAP,
        json!({"metadata": metadata, "data": {"Corefile": corefile}}),
    );

    let source = json!({"name": DNS, "items": [{"key": "Corefile", "path": "Corefile"}]});
    let pod = json!({
        "containers": [{"name": DNS, "image": images.coredns()}],
        "tolerations": [{"key": CONTROL_PLANE_ROLE, "effect": "NoSchedule"}],
        "volumes": [{"name": "config-volume", "configMap": source}],
    });
    let mut deployment = workload(DNS, "kube-dns", pod);
    deployment["spec"]["replicas"] = 2.into();
    store.put(DEPLOYMENT, deployment);

    let labels = json!({"k8s-app": "kube-dns"});
    let ports = json!([{"name": "dns", "port": 53, "protocol": "UDP"}, {"name": "dns-tcp", "port": 53, "protocol": "TCP"}]);
    let address = service_address(images.configuration, 10);
    store.put(
        SERVICE,
        json!({
            "metadata": {"namespace": SYSTEM_NAMESPACE, "name": "kube-dns", "labels": labels},
            "spec": {"type": "ClusterIP", "clusterIP": address, "selector": labels, "ports": ports},
        }),
    );
}

fn workload(name: &str, app: &str, pod: Value) -> Value {
    let labels = json!({"k8s-app": app});
    json!({
        "metadata": {"namespace": SYSTEM_NAMESPACE, "name": name, "labels": labels, "generation": 1},
        "spec": {"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}},
    })
}

/// An address of the first network in `serviceSubnet`.
fn service_address(configuration: &Value, host: u8) -> IpAddr {
    let subnet = configuration["networking"]["serviceSubnet"].as_str();
    let network = subnet.and_then(|subnet| subnet.split_once('/')?.0.parse().ok());
    match network.unwrap_or(DEFAULT_SERVICE_NETWORK) {
        IpAddr::V4(network) => Ipv4Addr::from_bits(network.to_bits() | u32::from(host)).into(),
        IpAddr::V6(network) => Ipv6Addr::from_bits(network.to_bits() | u128::from(host)).into(),
    }
}

/// Gives both the status that they would have once they had rolled out.
pub fn report(store: &mut Store, running_machines: usize) {
    let nodes = store.list(NODE, "").count();
    let ready = nodes.min(running_machines);
    set_status(store, DAEMON_SET, PROXY, |_| {
        json!({
            "desiredNumberScheduled": nodes, "currentNumberScheduled": nodes, "updatedNumberScheduled": nodes,
            "numberReady": ready, "numberAvailable": ready, "numberMisscheduled": 0,
        })
    });
    set_status(store, DEPLOYMENT, DNS, |deployment| {
        let replicas = deployment["spec"]["replicas"].as_u64().unwrap_or(1);
        json!({
            "replicas": replicas, "updatedReplicas": replicas, "readyReplicas": replicas, "availableReplicas": replicas,
            "conditions": [{"type": "Available", "status": "True", "reason": "MinimumReplicasAvailable"}],
        })
    });
}

fn set_status(store: &mut Store, kind: &Kind, name: &str, status: impl FnOnce(&Value) -> Value) {
    let Some(mut object) = store.get(&Key::new(kind, SYSTEM_NAMESPACE, name)) else {
        return;
    };
    object["status"] = status(&object);
    object["status"]["observedGeneration"] = object["metadata"]["generation"].clone();
    store.put(kind, object);
}
