//! What a kubelet reports about its machine, and what the node controller says once it stops reporting.

use serde_json::{Map, Value, json};

use super::images::Images;
use super::kinds::{NODE, POD};
use super::store::{Key, Store, now, parse};
use super::{CONTROL_PLANE_ROLE, SYSTEM_NAMESPACE, Servers, lease};
use crate::Instance;
use crate::boot::{Registration, items};

const UNREACHABLE: &str = "node.kubernetes.io/unreachable";

/// Each condition's type, and its status and reason on a healthy Node.
const CONDITIONS: [(&str, &str, &str); 4] = [
    ("MemoryPressure", "False", "KubeletHasSufficientMemory"),
    ("DiskPressure", "False", "KubeletHasNoDiskPressure"),
    ("PIDPressure", "False", "KubeletHasSufficientPID"),
    ("Ready", "True", "KubeletReady"),
];

pub struct Kubelet {
    pub name: String,
    pub version: String,
    pub instance: Instance,
    labels: Map<String, Value>,
    taints: Vec<Value>,
    static_pods: Vec<StaticPod>,
}

/// Its image is what the cluster's configuration said when the machine joined.
struct StaticPod {
    component: &'static str,
    image: String,
}

impl Kubelet {
    pub fn new(
        instance: &Instance,
        node: &Registration,
        images: &Images,
        servers: Option<&Servers>,
    ) -> Self {
        let mut labels = node.labels.clone();
        let mut static_pods = Vec::new();
        if let Some(servers) = servers {
            labels.insert(CONTROL_PLANE_ROLE.into(), "".into());
            for component in [
                "kube-apiserver",
                "kube-controller-manager",
                "kube-scheduler",
            ] {
                static_pods.push(StaticPod {
                    component,
                    image: images.kubernetes(component),
                });
            }
            if servers.etcd.is_some() {
                static_pods.push(StaticPod {
                    component: "etcd",
                    image: images.etcd(),
                });
            }
        }
        let version = format!("v{}", images.version.trim_start_matches('v'));
        let (name, taints) = (node.name.clone(), node.taints.clone());
        Self {
            name,
            version,
            instance: instance.clone(),
            labels,
            taints,
            static_pods,
        }
    }

    /// Registers the Node unless it is there, and reports it and its Pods ready.
    pub fn start(&self, store: &mut Store) {
        let mut node = self.own_node(store).unwrap_or_else(|| {
            // A dead machine may have left its Node under this name.
            store.remove(&Key::new(NODE, "", &self.name));
            remove_dependents(store, &self.name);
            self.new_node()
        });
        report(&mut node, true);
        let node = store.put(NODE, node);
        lease::renew(store, &node);
        self.run_pods(store);
    }

    pub fn renew_lease(&self, store: &mut Store) {
        if let Some(node) = self.own_node(store) {
            lease::renew(store, &node);
        }
    }

    /// A real cluster takes most of a minute to notice. This one does at once.
    pub fn fall_silent(&self, store: &mut Store) {
        let Some(mut node) = self.own_node(store) else {
            return;
        };
        lease::renew(store, &node);
        report(&mut node, false);
        store.put(NODE, node);
        for mut pod in pods_on(store, &self.name) {
            json_patch::merge(
                &mut pod,
                &json!({"status": {"conditions": pod_conditions(false)}}),
            );
            store.put(POD, pod);
        }
    }

    /// Restores missing mirror Pods, and reports every Pod that is bound to this Node as running.
    pub fn run_pods(&self, store: &mut Store) {
        if self.own_node(store).is_none() {
            return;
        }
        let mirrors = self.static_pods.iter().map(|pod| self.mirror_pod(pod));
        let missing: Vec<_> = mirrors
            .filter(|pod| store.get(&Key::of(POD, pod)).is_none())
            .collect();
        for mut pod in pods_on(store, &self.name).into_iter().chain(missing) {
            let ready = items(&pod["status"]["conditions"])
                .any(|c| c["type"] == "Ready" && c["status"] == "True");
            if !ready
                && !matches!(
                    pod["status"]["phase"].as_str(),
                    Some("Succeeded" | "Failed")
                )
            {
                let status = self.running_status(&pod);
                json_patch::merge(&mut pod, &json!({"status": status}));
                store.put(POD, pod);
            }
        }
    }

    fn own_node(&self, store: &Store) -> Option<Value> {
        let node = store.get(&Key::new(NODE, "", &self.name));
        node.filter(|node| node["spec"]["providerID"] == self.instance.provider_id)
    }

    fn new_node(&self) -> Value {
        let instance = &self.instance;
        let mut labels = json!({
            "kubernetes.io/arch": instance.architecture,
            "kubernetes.io/hostname": self.name,
            "kubernetes.io/os": "linux",
            "node.kubernetes.io/instance-type": instance.instance_type,
            "topology.kubernetes.io/zone": instance.zone,
        });
        json_patch::merge(&mut labels, &self.labels.clone().into());
        let mut addresses = vec![json!({"type": "InternalIP", "address": instance.private_ip})];
        addresses.extend(
            instance
                .public_ip
                .iter()
                .map(|ip| json!({"type": "ExternalIP", "address": ip})),
        );
        addresses.push(json!({"type": "Hostname", "address": self.name}));
        let capacity = json!({
            "cpu": instance.cpus.to_string(),
            "memory": format!("{}Mi", instance.memory_mib),
            "ephemeral-storage": format!("{}Gi", instance.disk_gib),
            "pods": "110",
        });
        json!({
            "metadata": {"name": self.name, "labels": labels},
            "spec": {"providerID": instance.provider_id, "taints": self.taints},
            "status": {
                "addresses": addresses,
                "capacity": capacity,
                "allocatable": capacity,
                "nodeInfo": {
                    "architecture": instance.architecture,
                    "bootID": instance.id,
                    "containerRuntimeVersion": "simulated://1",
                    "kernelVersion": "simulated",
                    "kubeProxyVersion": "",
                    "kubeletVersion": self.version,
                    "machineID": instance.id,
                    "operatingSystem": "linux",
                    "osImage": instance.image,
                    "systemUUID": instance.id,
                },
            },
        })
    }

    fn mirror_pod(&self, StaticPod { component, image }: &StaticPod) -> Value {
        json!({
            "metadata": {
                "namespace": SYSTEM_NAMESPACE,
                "name": format!("{component}-{}", self.name),
                "labels": {"component": component, "tier": "control-plane"},
                // This is what tells a drain to leave it alone.
                "annotations": {"kubernetes.io/config.mirror": self.instance.id},
            },
            "spec": {"nodeName": self.name, "hostNetwork": true, "containers": [{"name": component, "image": image}]},
        })
    }

    fn running_status(&self, pod: &Value) -> Value {
        let container = |spec: &Value| {
            let state = json!({"running": {"startedAt": now()}});
            let (name, image) = (&spec["name"], &spec["image"]);
            json!({"name": name, "image": image, "imageID": "", "ready": true, "restartCount": 0, "state": state})
        };
        let ip = &self.instance.private_ip;
        json!({
            "phase": "Running",
            "hostIP": ip,
            "podIP": (pod["spec"]["hostNetwork"] == true).then_some(ip),
            "conditions": pod_conditions(true),
            "containerStatuses": items(&pod["spec"]["containers"]).map(container).collect::<Value>(),
        })
    }
}

/// Sets the Node's conditions, and the taints that follow them. Conditions and taints that others set stay.
fn report(node: &mut Value, reachable: bool) {
    let time = now();
    let others = items(&node["status"]["conditions"])
        .filter(|c| CONDITIONS.iter().all(|(kind, ..)| c["type"] != *kind));
    let own = CONDITIONS.map(|(kind, status, reason)| {
        let (status, reason, message) = match (reachable, kind) {
            (false, _) => (
                "Unknown",
                "NodeStatusUnknown",
                "Kubelet stopped posting node status.",
            ),
            (true, "Ready") => (status, reason, "kubelet is posting ready status"),
            (true, _) => (status, reason, ""),
        };
        json!({
            "type": kind, "status": status, "reason": reason, "message": message,
            "lastHeartbeatTime": time, "lastTransitionTime": time,
        })
    });
    let conditions: Value = others.cloned().chain(own).collect();

    let mut taints: Vec<_> = items(&node["spec"]["taints"])
        .filter(|t| t["key"] != UNREACHABLE)
        .cloned()
        .collect();
    if !reachable {
        taints.extend(
            ["NoSchedule", "NoExecute"]
                .map(|e| json!({"key": UNREACHABLE, "effect": e, "timeAdded": time})),
        );
    }
    let taints = (!taints.is_empty()).then_some(taints);
    json_patch::merge(
        node,
        &json!({"spec": {"taints": taints}, "status": {"conditions": conditions}}),
    );
}

fn pod_conditions(ready: bool) -> Value {
    let conditions = [
        ("PodScheduled", true),
        ("Initialized", true),
        ("Ready", ready),
    ]
    .into_iter();
    conditions
        .map(|(kind, holds)| json!({"type": kind, "status": if holds { "True" } else { "False" }}))
        .collect()
}

fn pods_on(store: &Store, node: &str) -> Vec<Value> {
    store
        .list(POD, "")
        .map(|text| parse(text))
        .filter(|pod| pod["spec"]["nodeName"] == node)
        .collect()
}

/// What goes with a Node.
pub fn remove_dependents(store: &mut Store, node: &str) {
    lease::remove(store, node);
    for pod in pods_on(store, node) {
        store.remove(&Key::of(POD, &pod));
    }
}
