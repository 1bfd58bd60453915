//! The bodies that Cluster API and kubectl send as protobuf. Field numbers are those of `k8s.io/api`.

use std::collections::BTreeMap;

use base64::prelude::*;
use prost::Message;
use serde::{Serialize, Serializer};
use serde_json::{Value, json};

use super::status::{Status, USE_REAL};

/// Turns the body into the JSON that the client could have sent instead.
pub fn decode(body: &[u8]) -> Result<Value, Status> {
    let body = body
        .strip_prefix(b"k8s\0")
        .ok_or_else(|| Status::bad_request("the body is not Kubernetes protobuf"))?;
    let Envelope { type_meta, raw } = message(body)?;
    let kind = type_meta.unwrap_or_default().kind;
    let mut object = match kind.as_str() {
        "ClusterRoleBinding" => json!(message::<Binding>(&raw)?),
        "ConfigMap" => json!(message::<ConfigMap>(&raw)?),
        "DeleteOptions" => json!(message::<DeleteOptions>(&raw)?),
        "Eviction" => json!(message::<Eviction>(&raw)?),
        "Namespace" => json!(message::<Namespace>(&raw)?),
        "Secret" => json!(message::<Secret>(&raw)?),
        _ => {
            let message = format!(
                "this simulated cluster reads a {kind} only as JSON, which `kubectl apply` sends; or {USE_REAL}"
            );
            return Err(Status::unsupported_media_type(message));
        }
    };
    object["kind"] = kind.into();
    // Go writes unset fields as empty ones.
    drop_empty(&mut object["metadata"]);
    drop_empty(&mut object);
    Ok(object)
}

fn message<M: Message + Default>(bytes: &[u8]) -> Result<M, Status> {
    M::decode(bytes).map_err(|error| Status::bad_request(error.to_string()))
}

fn drop_empty(object: &mut Value) {
    if let Some(fields) = object.as_object_mut() {
        fields.retain(|_, value| ![json!(null), json!(""), json!([]), json!({})].contains(value));
    }
}

fn base64_values<S: Serializer>(
    map: &BTreeMap<String, Vec<u8>>,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    serializer.collect_map(
        map.iter()
            .map(|(key, value)| (key, BASE64_STANDARD.encode(value))),
    )
}

#[derive(Message)]
struct Envelope {
    #[prost(message, optional, tag = "1")]
    type_meta: Option<TypeMeta>,
    #[prost(bytes = "vec", tag = "2")]
    raw: Vec<u8>,
}

#[derive(Message)]
struct TypeMeta {
    #[prost(string, tag = "2")]
    kind: String,
}

#[derive(Message, Serialize)]
#[serde(rename_all = "camelCase")]
struct Metadata {
    #[prost(string, tag = "1")]
    name: String,
    #[prost(string, tag = "2")]
    generate_name: String,
    #[prost(string, tag = "3")]
    namespace: String,
    #[prost(string, tag = "5")]
    uid: String,
    #[prost(string, tag = "6")]
    resource_version: String,
    #[prost(btree_map = "string, string", tag = "11")]
    labels: BTreeMap<String, String>,
    #[prost(btree_map = "string, string", tag = "12")]
    annotations: BTreeMap<String, String>,
    #[prost(message, repeated, tag = "13")]
    owner_references: Vec<Owner>,
    #[prost(string, repeated, tag = "14")]
    finalizers: Vec<String>,
}

#[derive(Message, Serialize)]
#[serde(rename_all = "camelCase")]
struct Owner {
    #[prost(string, tag = "1")]
    kind: String,
    #[prost(string, tag = "3")]
    name: String,
    #[prost(string, tag = "4")]
    uid: String,
    #[prost(string, tag = "5")]
    api_version: String,
    #[prost(bool, tag = "6")]
    controller: bool,
    #[prost(bool, tag = "7")]
    block_owner_deletion: bool,
}

#[derive(Message, Serialize)]
struct Namespace {
    #[prost(message, optional, tag = "1")]
    metadata: Option<Metadata>,
}

#[derive(Message, Serialize)]
#[serde(rename_all = "camelCase")]
struct Secret {
    #[prost(message, optional, tag = "1")]
    metadata: Option<Metadata>,
    #[prost(btree_map = "string, bytes", tag = "2")]
    #[serde(serialize_with = "base64_values")]
    data: BTreeMap<String, Vec<u8>>,
    #[prost(string, tag = "3")]
    r#type: String,
    #[prost(btree_map = "string, string", tag = "4")]
    string_data: BTreeMap<String, String>,
}

#[derive(Message, Serialize)]
#[serde(rename_all = "camelCase")]
struct ConfigMap {
    #[prost(message, optional, tag = "1")]
    metadata: Option<Metadata>,
    #[prost(btree_map = "string, string", tag = "2")]
    data: BTreeMap<String, String>,
    #[prost(btree_map = "string, bytes", tag = "3")]
    #[serde(serialize_with = "base64_values")]
    binary_data: BTreeMap<String, Vec<u8>>,
}

#[derive(Message, Serialize)]
#[serde(rename_all = "camelCase")]
struct Binding {
    #[prost(message, optional, tag = "1")]
    metadata: Option<Metadata>,
    #[prost(message, repeated, tag = "2")]
    subjects: Vec<Subject>,
    #[prost(message, optional, tag = "3")]
    role_ref: Option<RoleRef>,
}

#[derive(Message, Serialize)]
#[serde(rename_all = "camelCase")]
struct Subject {
    #[prost(string, tag = "1")]
    kind: String,
    #[prost(string, tag = "2")]
    api_group: String,
    #[prost(string, tag = "3")]
    name: String,
    #[prost(string, tag = "4")]
    namespace: String,
}

#[derive(Message, Serialize)]
#[serde(rename_all = "camelCase")]
struct RoleRef {
    #[prost(string, tag = "1")]
    api_group: String,
    #[prost(string, tag = "2")]
    kind: String,
    #[prost(string, tag = "3")]
    name: String,
}

#[derive(Message, Serialize)]
#[serde(rename_all = "camelCase")]
struct Eviction {
    #[prost(message, optional, tag = "2")]
    delete_options: Option<DeleteOptions>,
}

#[derive(Message, Serialize)]
#[serde(rename_all = "camelCase")]
struct DeleteOptions {
    #[prost(message, optional, tag = "2")]
    preconditions: Option<Preconditions>,
    #[prost(string, repeated, tag = "5")]
    dry_run: Vec<String>,
}

#[derive(Message, Serialize)]
#[serde(rename_all = "camelCase")]
struct Preconditions {
    #[prost(string, tag = "1")]
    uid: String,
    #[prost(string, tag = "2")]
    resource_version: String,
}
