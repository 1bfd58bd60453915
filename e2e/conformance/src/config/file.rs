//! The config file's fields. `docs/conformance.md` describes each.

use std::{collections::BTreeMap, num::NonZeroU16, path::PathBuf, time::Duration};

use anyhow::{Result, anyhow};
use capi_testbed::manifest::Manifest;
use regex::Regex;
use serde::{Deserialize, Deserializer, de::Error};
use serde_json::{Map, Value};
use serde_path_to_error::Segment;

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct File {
    pub cloud: Option<Cloud>,
    pub components: Option<PathBuf>,
    pub metadata: Option<PathBuf>,
    #[serde(default)]
    pub manifests: Vec<PathBuf>,
    #[serde(default)]
    pub env: BTreeMap<String, Text>,
    pub manager: Option<Manager>,
    pub cluster: Value,
    pub machine: Value,
    pub machine_pool: Option<Value>,
    #[serde(default)]
    pub cluster_spec: Map<String, Value>,
    #[serde(default)]
    pub machine_spec: Map<String, Value>,
    #[serde(default)]
    pub machine_pool_spec: Map<String, Value>,
    pub machine_change: Option<Map<String, Value>>,
    pub bootstrap_data: Option<String>,
    #[serde(default, deserialize_with = "by_scope")]
    pub objects: Needs,
    #[serde(default)]
    pub variables: BTreeMap<String, Text>,
    #[serde(default)]
    pub files: BTreeMap<String, Text>,
    #[serde(default)]
    pub helpers: Vec<Helper>,
    pub instances: Option<Instances>,
    pub resources: Option<Resources>,
    pub endpoint: Option<Endpoint>,
    #[serde(default)]
    pub timeouts: Timeouts,
    pub max_machines: Option<NonZeroU16>,
    #[serde(default)]
    pub waive: BTreeMap<String, String>,
}

/// What the manager calls.
#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Cloud {
    Mock,
    Real,
}

/// The objects that a provider needs, by what shares them.
#[derive(Default, Deserialize)]
#[serde(
    deny_unknown_fields,
    default,
    expecting = "a list, or a map with `cluster`, `namespace` or `run`"
)]
pub struct Needs {
    pub cluster: Vec<Value>,
    pub namespace: Vec<Value>,
    pub run: Vec<Value>,
}

impl Needs {
    pub fn all(&self) -> impl Iterator<Item = &Value> {
        self.cluster.iter().chain(&self.namespace).chain(&self.run)
    }
}

/// A plain list is for each namespace.
fn by_scope<'de, D: Deserializer<'de>>(from: D) -> Result<Needs, D::Error> {
    match Value::deserialize(from)? {
        Value::Array(namespace) => Ok(Needs {
            namespace,
            ..Needs::default()
        }),
        scopes => Needs::deserialize(scopes).map_err(D::Error::custom),
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a map with a `command`")]
pub struct Manager {
    pub command: Command,
    #[serde(default)]
    pub env: BTreeMap<String, Text>,
    /// Flags to take off the command line.
    #[serde(default)]
    pub without: Vec<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a map with a `command`")]
pub struct Helper {
    pub command: Command,
    #[serde(default)]
    pub env: BTreeMap<String, Text>,
    /// Names of variables. Each gets a free port, on which the helper is then awaited.
    #[serde(default)]
    pub ports: Vec<String>,
    /// Names of variables, each with one of `ports`. Each gets the port of a fault proxy in front of that one.
    #[serde(default)]
    pub proxies: BTreeMap<String, String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a map with a `list` command")]
pub struct Instances {
    pub list: Command,
    pub stop: Option<Command>,
    pub start: Option<Command>,
    pub remove: Option<Command>,
    #[serde(rename = "userData")]
    pub user_data: Option<Command>,
    /// Text in the path or body of the call that makes an instance.
    #[serde(rename = "createdBy")]
    pub created_by: Option<Text>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a map with a `list` command")]
pub struct Resources {
    #[serde(deserialize_with = "one_or_more")]
    pub list: Vec<Command>,
}

/// Few clouds have one command that lists every kind of resource.
fn one_or_more<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<Command>, D::Error> {
    let value = Value::deserialize(from)?;
    let commands = if value[0].is_array() {
        value
    } else {
        Value::Array(vec![value])
    };
    Vec::deserialize(commands).map_err(D::Error::custom)
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a map with a `targets` command")]
pub struct Endpoint {
    pub targets: Command,
}

/// The defaults suit a real cloud.
#[derive(Clone, Copy, Deserialize)]
#[serde(
    deny_unknown_fields,
    default,
    expecting = "a map such as {provision: 5m}"
)]
pub struct Timeouts {
    #[serde(deserialize_with = "duration")]
    pub start: Duration,
    #[serde(deserialize_with = "duration")]
    pub provision: Duration,
    #[serde(deserialize_with = "duration")]
    pub delete: Duration,
    #[serde(deserialize_with = "duration")]
    pub react: Duration,
    #[serde(deserialize_with = "duration")]
    pub quiet: Duration,
}

impl Default for Timeouts {
    fn default() -> Self {
        let [start, provision, delete, react, quiet] =
            [60, 600, 600, 60, 3].map(Duration::from_secs);
        Self {
            start,
            provision,
            delete,
            react,
            quiet,
        }
    }
}

fn duration<'de, D: Deserializer<'de>>(from: D) -> Result<Duration, D::Error> {
    let parsed = Value::deserialize(from)?
        .as_str()
        .and_then(|text| humantime::parse_duration(text).ok());
    let sensible = parsed.filter(|time| !time.is_zero() && time.as_secs() <= 86_400);
    sensible.ok_or_else(|| {
        D::Error::custom("expected a time with a unit, such as 30s or 5m, above 0 and up to 24h")
    })
}

/// A string, which may be written as a whole number or a boolean.
pub struct Text(pub String);

impl Text {
    pub(super) fn of(value: &Value) -> Option<String> {
        match value {
            Value::String(text) => Some(text.clone()),
            // 1.10 would come out as 1.1.
            _ => (value.is_i64() || value.is_boolean()).then(|| value.to_string()),
        }
    }
}

impl<'de> Deserialize<'de> for Text {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        Self::of(&Value::deserialize(from)?)
            .map(Self)
            .ok_or_else(|| D::Error::custom("expected text; put it in quotes"))
    }
}

/// Run as it stands, with no shell.
pub struct Command {
    pub program: String,
    pub arguments: Vec<String>,
}

impl<'de> Deserialize<'de> for Command {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let words = Value::deserialize(from)?
            .as_array()
            .and_then(|words| words.iter().map(Text::of).collect::<Option<Vec<_>>>());
        match words.as_deref() {
            Some([program, arguments @ ..]) => Ok(Self {
                program: program.clone(),
                arguments: arguments.to_vec(),
            }),
            _ => Err(D::Error::custom(
                "expected a list of words, such as [bin/manager, --v=2]; quote any that is not plain text",
            )),
        }
    }
}

pub(super) fn parse(source: &Manifest) -> Result<File> {
    serde_path_to_error::deserialize(&source.value).or_else(|error| {
        let step = |segment: &Segment| match segment {
            Segment::Seq { index } => format!("/{index}"),
            _ => format!("/{segment}"),
        };
        let pointer: String = error.path().iter().map(step).collect();
        // serde quotes a value of the wrong type, and that may be a secret.
        let cause = Regex::new(r#"(?s)string ".*""#)?
            .replace(&error.inner().to_string(), "text")
            .into_owned();
        let field = if pointer.is_empty() {
            String::new()
        } else {
            format!("{}: ", error.path())
        };
        Err(anyhow!(
            "{}:{}: {field}{cause}",
            source.file,
            source.line_of(&pointer)
        ))
    })
}
