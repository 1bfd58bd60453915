//! The columns that `kubectl get` prints.

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::boot::items;
use crate::cluster::kinds::Kind;

/// A heading, whether it shows only with `-o wide`, and how to fill a cell.
type Column = (&'static str, bool, fn(&Value) -> String);

const NAME: Column = ("Name", false, |object| text(&object["metadata"]["name"]));
const AGE: Column = ("Age", false, age);
const PHASE: Column = ("Status", false, |object| text(&object["status"]["phase"]));
const DATA: Column = ("Data", false, |object| {
    object["data"]
        .as_object()
        .map_or(0, |data| data.len())
        .to_string()
});
const IMAGES: Column = ("Images", true, |workload| {
    let containers = items(&workload["spec"]["template"]["spec"]["containers"]);
    containers
        .map(|container| text(&container["image"]))
        .collect::<Vec<_>>()
        .join(",")
});

fn layout(kind: &Kind) -> &'static [Column] {
    match &*kind.resource {
        "nodes" => &[
            NAME,
            ("Status", false, node_status),
            ("Roles", false, roles),
            AGE,
            ("Version", false, |node| {
                text(&node["status"]["nodeInfo"]["kubeletVersion"])
            }),
            ("Internal-IP", true, |node| address(node, "InternalIP")),
            ("External-IP", true, |node| address(node, "ExternalIP")),
            ("OS-Image", true, |node| {
                text(&node["status"]["nodeInfo"]["osImage"])
            }),
            ("Kernel-Version", true, |node| {
                text(&node["status"]["nodeInfo"]["kernelVersion"])
            }),
            ("Container-Runtime", true, |node| {
                text(&node["status"]["nodeInfo"]["containerRuntimeVersion"])
            }),
        ],
        "pods" => &[
            NAME,
            ("Ready", false, ready_containers),
            PHASE,
            ("Restarts", false, |_| "0".into()),
            AGE,
            ("IP", true, |pod| text(&pod["status"]["podIP"])),
            ("Node", true, |pod| text(&pod["spec"]["nodeName"])),
        ],
        "namespaces" => &[NAME, PHASE, AGE],
        "configmaps" => &[NAME, DATA, AGE],
        "secrets" => &[
            NAME,
            ("Type", false, |secret| text(&secret["type"])),
            DATA,
            AGE,
        ],
        "services" => &[
            NAME,
            ("Type", false, |service| {
                service["spec"]["type"]
                    .as_str()
                    .unwrap_or("ClusterIP")
                    .into()
            }),
            ("Cluster-IP", false, |service| {
                text(&service["spec"]["clusterIP"])
            }),
            AGE,
        ],
        "deployments" => &[
            NAME,
            ("Ready", false, ready_replicas),
            ("Up-to-date", false, |deployment| {
                count(deployment, "updatedReplicas")
            }),
            ("Available", false, |deployment| {
                count(deployment, "availableReplicas")
            }),
            AGE,
            IMAGES,
        ],
        "daemonsets" => &[
            NAME,
            ("Desired", false, |set| count(set, "desiredNumberScheduled")),
            ("Current", false, |set| count(set, "currentNumberScheduled")),
            ("Ready", false, |set| count(set, "numberReady")),
            AGE,
            IMAGES,
        ],
        "leases" => &[
            NAME,
            ("Holder", false, |lease| {
                text(&lease["spec"]["holderIdentity"])
            }),
            AGE,
        ],
        _ => &[NAME, AGE],
    }
}

pub fn columns(kind: &Kind) -> Value {
    let definition = |(name, wide, _): &Column| {
        let format = if *name == NAME.0 { "name" } else { "" };
        json!({"name": name, "type": "string", "format": format, "description": "", "priority": i32::from(*wide)})
    };
    layout(kind).iter().map(definition).collect()
}

pub fn cells(kind: &Kind, object: &Value) -> Value {
    layout(kind).iter().map(|(.., cell)| cell(object)).collect()
}

fn text(value: &Value) -> String {
    value
        .as_str()
        .filter(|text| !text.is_empty())
        .unwrap_or("<none>")
        .to_owned()
}

/// A number in the status.
fn count(object: &Value, field: &str) -> String {
    object["status"][field].as_u64().unwrap_or(0).to_string()
}

fn ready_replicas(deployment: &Value) -> String {
    let wanted = deployment["spec"]["replicas"].as_u64().unwrap_or(1);
    format!("{}/{wanted}", count(deployment, "readyReplicas"))
}

fn node_status(node: &Value) -> String {
    let ready =
        match items(&node["status"]["conditions"]).find(|condition| condition["type"] == "Ready") {
            Some(condition) if condition["status"] == "True" => "Ready",
            Some(_) => "NotReady",
            None => "Unknown",
        };
    format!(
        "{ready}{}",
        if node["spec"]["unschedulable"] == true {
            ",SchedulingDisabled"
        } else {
            ""
        }
    )
}

fn roles(node: &Value) -> String {
    let labels = node["metadata"]["labels"].as_object().into_iter().flatten();
    let roles: Vec<_> = labels
        .filter_map(|(label, _)| label.strip_prefix("node-role.kubernetes.io/"))
        .collect();
    text(&roles.join(",").into())
}

fn address(node: &Value, kind: &str) -> String {
    let found = items(&node["status"]["addresses"]).find(|address| address["type"] == kind);
    text(&found.unwrap_or(&Value::Null)["address"])
}

fn ready_containers(pod: &Value) -> String {
    let ready =
        items(&pod["status"]["containerStatuses"]).filter(|container| container["ready"] == true);
    format!(
        "{}/{}",
        ready.count(),
        items(&pod["spec"]["containers"]).count()
    )
}

fn age(object: &Value) -> String {
    let created = object["metadata"]["creationTimestamp"]
        .as_str()
        .and_then(|time| time.parse::<Timestamp>().ok());
    match created.map(|created| Timestamp::now().as_second() - created.as_second()) {
        None => "<unknown>".into(),
        Some(seconds @ ..120) => format!("{seconds}s"),
        Some(seconds @ ..600) if seconds % 60 > 0 => format!("{}m{}s", seconds / 60, seconds % 60),
        Some(seconds @ ..10_800) => format!("{}m", seconds / 60),
        Some(seconds @ ..172_800) => format!("{}h", seconds / 3600),
        Some(seconds) => format!("{}d", seconds / 86_400),
    }
}
