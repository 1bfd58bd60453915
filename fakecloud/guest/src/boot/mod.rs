//! Reads user data, and says what kubeadm is asked to do.
//!
//! Errors go to the console, so they name files and fields, and never quote a secret or a line of the data.

mod cloud_config;
mod kubeadm;
mod registration;

use std::fmt;

use jiff::Timestamp;
use serde_json::Value;

pub use self::registration::Registration;
use crate::Instance;
use crate::pki::Authority;

/// `None` is data that does not run kubeadm.
pub fn read(user_data: &[u8], instance: &Instance) -> Result<Option<Plan>, String> {
    match cloud_config::CloudConfig::read(user_data, instance)? {
        Some(config) => kubeadm::plan(&config, instance),
        None => Ok(None),
    }
}

pub struct Plan {
    pub endpoint: Endpoint,
    pub node: Registration,
    pub command: Command,
}

pub enum Command {
    Init(Init),
    Join(Join),
}

pub struct Init {
    pub control_plane: ControlPlane,
    pub configuration: Value,
    /// What signs service accounts' tokens, if the data has it.
    pub service_account_key: Option<Vec<u8>>,
    /// Such as `addon/kube-proxy`.
    pub skipped_phases: Vec<String>,
    /// Each with the time when it expires.
    pub tokens: Vec<(Token, Option<Timestamp>)>,
}

pub struct Join {
    pub token: Token,
    /// Empty if the data asks not to verify the CA.
    pub ca_hashes: Vec<String>,
    pub control_plane: Option<ControlPlane>,
}

pub struct ControlPlane {
    pub ca: Authority,
    /// There is none with external etcd.
    pub etcd_ca: Option<Authority>,
    pub port: u16,
}

pub struct Token {
    /// The public half.
    pub id: String,
    pub secret: String,
}

impl fmt::Display for Command {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Init(_) => "kubeadm init",
            Self::Join(_) => "kubeadm join",
        })
    }
}

/// A host and port. It is only ever compared with the balancers' own, and never dialled.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Endpoint {
    pub host: String,
    port: u16,
}

impl Endpoint {
    pub fn new(host: &str, port: u16) -> Self {
        Self {
            host: host.trim_matches(['[', ']']).to_ascii_lowercase(),
            port,
        }
    }

    fn parse(text: &str) -> Option<Self> {
        let authority: http::uri::Authority = text.parse().ok()?;
        let port = if authority.host() == text {
            kubeadm::DEFAULT_PORT
        } else {
            authority.port_u16()?
        };
        (!text.contains('@')).then(|| Self::new(authority.host(), port))
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { host, port } = self;
        if host.contains(':') {
            write!(f, "[{host}]:{port}")
        } else {
            write!(f, "{host}:{port}")
        }
    }
}

/// Parses YAML within limits that stop aliases from multiplying a small input.
pub fn yaml(text: &str, what: &str) -> Result<Vec<Value>, String> {
    let options = serde_saphyr::options! {
        budget: serde_saphyr::budget! { max_nodes: 50_000, max_total_scalar_bytes: 4 << 20, max_depth: 32 },
        alias_limits: serde_saphyr::alias_limits! { max_total_replayed_events: 10_000 },
        duplicate_keys: serde_saphyr::DuplicateKeyPolicy::LastWins,
        with_snippet: false,
    };
    serde_saphyr::from_multiple_with_options(text, options).map_err(|error| {
        let place = error
            .location()
            .map(|at| format!(" at line {}, column {}", at.line(), at.column()));
        format!(
            "{what} is not valid YAML, or is too complex,{}",
            place.unwrap_or_default()
        )
    })
}

/// The names and values of a program's `extraArgs`, which are a map in v1beta3, and a list in v1beta4.
pub fn arguments(given: &Value) -> impl Iterator<Item = (&str, &str)> {
    let listed = items(given)
        .filter_map(|argument| Some((argument["name"].as_str()?, argument["value"].as_str()?)));
    let mapped = given.as_object().into_iter().flatten();
    listed.chain(mapped.filter_map(|(name, value)| Some((name.as_str(), value.as_str()?))))
}

/// The items of a list that may be missing.
pub fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}
