//! What a kubelet reports about its machine, and what the node controller says once it stops reporting.

use serde_json::{Map, Value, json};

use super::images::Images;
use super::kinds::{NODE, POD};
use super::store::{Key, Store, now};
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
    max_pods: u32,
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
        let mut instance = instance.clone();
        instance.provider_id.clone_from(&node.provider_id);
        Self {
            name,
            version,
            instance,
            max_pods: node.max_pods,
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

    /// Restores missing mirror Pods, and reports every Pod that is bound to this Node as running, if there is room for it.
    pub fn run_pods(&self, store: &mut Store) {
        if self.own_node(store).is_none() {
            return;
        }
        let missing: Vec<_> = self
            .mirror_pods()
            .filter(|pod| store.get(&Key::of(POD, pod)).is_none())
            .collect();
        let mut pods: Vec<_> = missing
            .into_iter()
            .chain(pods_on(store, &self.name))
            .collect();
        pods.retain(|pod| !has_ended(pod));
        // Those that run already keep their places.
        pods.sort_by_key(|pod| pod["status"]["phase"] == "Pending");
        for (place, mut pod) in (0..).zip(pods) {
            let status = match pod["status"]["phase"].as_str() {
                Some("Pending") if place >= self.max_pods => {
                    json!({"phase": "Failed", "reason": "OutOfpods"})
                }
                _ if is_ready(&pod) => continue,
                _ => self.running_status(&pod),
            };
            json_patch::merge(&mut pod, &json!({"status": status}));
            store.put(POD, pod);
        }
    }

    fn own_node(&self, store: &Store) -> Option<Value> {
        let node = store.get(&Key::new(NODE, "", &self.name));
        node.filter(|node| self.owns(node))
    }

    pub fn owns(&self, node: &Value) -> bool {
        node["spec"]["providerID"] == self.instance.provider_id
    }

    pub fn new_node(&self) -> Value {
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
            "pods": self.max_pods.to_string(),
        });
        json!({
            "metadata": {"name": self.name, "labels": labels},
            "spec": {"providerID": instance.provider_id, "taints": self.taints},
            "status": {
                "addresses": addresses,
                "conditions": node_conditions(true),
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

    pub fn mirror_pods(&self) -> impl Iterator<Item = Value> {
        self.static_pods.iter().map(|pod| self.mirror_pod(pod))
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

    pub fn running_status(&self, pod: &Value) -> Value {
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

pub fn node_conditions(reachable: bool) -> [Value; 4] {
    let time = now();
    CONDITIONS.map(|(kind, status, reason)| {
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
    })
}

/// Sets the Node's conditions, and the taints that follow them. Conditions and taints that others set stay.
fn report(node: &mut Value, reachable: bool) {
    let time = now();
    let others = items(&node["status"]["conditions"])
        .filter(|c| CONDITIONS.iter().all(|(kind, ..)| c["type"] != *kind));
    let conditions: Value = others.cloned().chain(node_conditions(reachable)).collect();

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

/// Of a Pod or a Node.
pub fn is_ready(object: &Value) -> bool {
    holds(object, &"Ready".into())
}

pub fn holds(object: &Value, condition: &Value) -> bool {
    items(&object["status"]["conditions"]).any(|c| c["type"] == *condition && c["status"] == "True")
}

pub fn has_ended(pod: &Value) -> bool {
    matches!(
        pod["status"]["phase"].as_str(),
        Some("Succeeded" | "Failed")
    )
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
        .objects(POD, "")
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
