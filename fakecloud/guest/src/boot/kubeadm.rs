//! Reads kubeadm's command line and configuration, in its v1beta3 and v1beta4 forms.

use jiff::{SignedDuration, Timestamp};
use serde_json::Value;

use super::cloud_config::CloudConfig;
use super::{Command, ControlPlane, Endpoint, Init, Join, Plan, Registration, Token, items, yaml};
use crate::Instance;
use crate::pki::Authority;

pub const DEFAULT_PORT: u16 = 6443;
const DEFAULT_CERTIFICATES_DIR: &str = "/etc/kubernetes/pki";

pub fn plan(config: &CloudConfig, instance: &Instance) -> Result<Option<Plan>, String> {
    let Some((verb, path)) = config.commands().find_map(|words| invocation(&words)) else {
        return Ok(None);
    };
    let path = path.ok_or_else(|| {
        format!("kubeadm {verb} is run without --config, and only that form is simulated")
    })?;
    let documents = yaml(&config.text_file(path)?, path)?;
    let document = |kind: &str| {
        documents
            .iter()
            .find(|document| document["kind"] == kind)
            .ok_or_else(|| format!("{path} has no {kind}"))
    };
    let plan = if verb == "init" {
        init(
            config,
            instance,
            document("ClusterConfiguration")?,
            document("InitConfiguration").unwrap_or(&Value::Null),
        )
    } else {
        join(config, instance, document("JoinConfiguration")?)
    };
    plan.map(Some)
}

/// The verb and the configuration file, if this command is a whole `kubeadm init` or `kubeadm join`.
fn invocation<'a>(words: &[&'a str]) -> Option<(&'a str, Option<&'a str>)> {
    let start = words.windows(2).position(|pair| {
        pair[0].rsplit('/').next() == Some("kubeadm") && matches!(pair[1], "init" | "join")
    })?;
    let (verb, arguments) = (words[start + 1], &words[start + 2..]);
    let separate = arguments
        .windows(2)
        .find(|pair| pair[0] == "--config")
        .map(|pair| pair[1]);
    let path = separate.or_else(|| {
        arguments
            .iter()
            .find_map(|word| word.strip_prefix("--config="))
    });
    (arguments.first() != Some(&"phase")).then_some((verb, path))
}

fn init(
    config: &CloudConfig,
    instance: &Instance,
    cluster: &Value,
    init: &Value,
) -> Result<Plan, String> {
    let directory = cluster["certificatesDir"]
        .as_str()
        .unwrap_or(DEFAULT_CERTIFICATES_DIR)
        .trim_end_matches('/');
    let stacked = cluster["etcd"]["external"].is_null();
    Ok(Plan {
        endpoint: endpoint(&cluster["controlPlaneEndpoint"], "controlPlaneEndpoint")?,
        node: Registration::read(&init["nodeRegistration"], instance, true)?,
        command: Command::Init(Init {
            control_plane: control_plane(config, directory, stacked, init)?,
            configuration: cluster.clone(),
            service_account_key: config.file(&format!("{directory}/sa.key")).ok(),
            skipped_phases: items(&init["skipPhases"])
                .filter_map(Value::as_str)
                .map(str::to_owned)
                .collect(),
            tokens: items(&init["bootstrapTokens"])
                .map(declared_token)
                .collect::<Result<_, _>>()?,
        }),
    })
}

fn join(config: &CloudConfig, instance: &Instance, join: &Value) -> Result<Plan, String> {
    let discovery = &join["discovery"]["bootstrapToken"];
    if !discovery.is_object() {
        return Err("the JoinConfiguration has no discovery.bootstrapToken; file discovery is not simulated".into());
    }
    let ca_hashes: Vec<_> = items(&discovery["caCertHashes"])
        .filter_map(Value::as_str)
        .map(str::to_lowercase)
        .collect();
    if ca_hashes.is_empty() && discovery["unsafeSkipCAVerification"] != true {
        return Err(
            "discovery.bootstrapToken needs caCertHashes or unsafeSkipCAVerification".into(),
        );
    }
    let control_plane = match &join["controlPlane"] {
        Value::Null => None,
        settings => {
            // The directory is set in the cluster, which cannot be asked yet. The service accounts' key marks it.
            let directory = config.paths().find_map(|path| path.strip_suffix("/sa.key"));
            let directory = directory.unwrap_or(DEFAULT_CERTIFICATES_DIR);
            let stacked = config
                .paths()
                .any(|path| path.strip_prefix(directory) == Some("/etcd/ca.key"));
            Some(control_plane(config, directory, stacked, settings)?)
        }
    };
    Ok(Plan {
        endpoint: endpoint(
            &discovery["apiServerEndpoint"],
            "discovery.bootstrapToken.apiServerEndpoint",
        )?,
        node: Registration::read(&join["nodeRegistration"], instance, control_plane.is_some())?,
        command: Command::Join(Join {
            token: token(&discovery["token"])?,
            ca_hashes,
            control_plane,
        }),
    })
}

fn endpoint(value: &Value, field: &str) -> Result<Endpoint, String> {
    value
        .as_str()
        .and_then(Endpoint::parse)
        .ok_or_else(|| format!("{field} is missing, or is not HOST:PORT"))
}

fn control_plane(
    config: &CloudConfig,
    directory: &str,
    stacked: bool,
    node: &Value,
) -> Result<ControlPlane, String> {
    let authority = |name: &str| {
        let (certificate, key) = (
            format!("{directory}/{name}.crt"),
            format!("{directory}/{name}.key"),
        );
        Authority::from_pem(&config.file(&certificate)?, &config.file(&key)?)
            .map_err(|problem| format!("{certificate} and {key}: {problem}"))
    };
    let port = node["localAPIEndpoint"]["bindPort"]
        .as_u64()
        .and_then(|port| port.try_into().ok());
    Ok(ControlPlane {
        ca: authority("ca")?,
        etcd_ca: stacked.then(|| authority("etcd/ca")).transpose()?,
        port: port.filter(|port| *port != 0).unwrap_or(DEFAULT_PORT),
    })
}

fn token(value: &Value) -> Result<Token, String> {
    let valid = |part: &str, length| {
        part.len() == length && part.bytes().all(|b| matches!(b, b'a'..=b'z' | b'0'..=b'9'))
    };
    match value
        .as_str()
        .and_then(|token| token.trim().split_once('.'))
    {
        Some((id, secret)) if valid(id, 6) && valid(secret, 16) => Ok(Token {
            id: id.into(),
            secret: secret.into(),
        }),
        _ => Err(
            "a bootstrap token is missing, or is not of the form [a-z0-9]{6}.[a-z0-9]{16}".into(),
        ),
    }
}

fn declared_token(declared: &Value) -> Result<(Token, Option<Timestamp>), String> {
    let bad = |_| "a bootstrap token's ttl is not a duration such as 24h, or its expires is not an RFC 3339 time";
    let ttl: SignedDuration = match declared["ttl"].as_str() {
        Some("0") => SignedDuration::ZERO,
        ttl => ttl.unwrap_or("24h").parse().map_err(bad)?,
    };
    let expires = match declared["expires"].as_str() {
        Some(time) => Some(time.parse().map_err(bad)?),
        None if ttl.is_zero() => None,
        None => Some(Timestamp::now().checked_add(ttl).map_err(bad)?),
    };
    Ok((token(&declared["token"])?, expires))
}
