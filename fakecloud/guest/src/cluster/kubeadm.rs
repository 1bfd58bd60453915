//! What `kubeadm init` and `kubeadm join` check, and what they leave in a cluster.

use std::sync::Arc;

use base64::prelude::*;
use jiff::Timestamp;
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::images::Images;
use super::kinds::{CONFIG_MAP, NAMESPACE, SECRET};
use super::kubelet::Kubelet;
use super::store::{Key, Store};
use super::{BUILT_IN_NAMESPACES, Cluster, Member, SYSTEM_NAMESPACE, Servers, State, addons};
use crate::Instance;
use crate::boot::{self, ControlPlane, Init, Join, Plan, Token};
use crate::pki::Clients;
use crate::real::{self, Place};

pub const CONFIG_MAP_NAME: &str = "kubeadm-config";
const CONFIG_KEY: &str = "ClusterConfiguration";
pub const TOKEN_TYPE: &str = "bootstrap.kubernetes.io/token";

impl Cluster {
    /// With a `place`, the cluster gets real programs.
    pub fn init(
        instance: &Instance,
        plan: &Plan,
        init: &Init,
        place: Option<Place>,
    ) -> Result<(Arc<Self>, Arc<Member>), String> {
        let ControlPlane { ca, etcd_ca, .. } = &init.control_plane;
        let cluster = Arc::new(Self {
            ca_hash: ca.hash.clone(),
            etcd_ca_hash: etcd_ca.as_ref().map(|ca| ca.hash.clone()),
            state: Mutex::default(),
        });
        let mut state = cluster.lock();
        if let Some(place) = place {
            let hosts = api_hosts(instance, plan, &init.configuration);
            let real = real::ControlPlane::start(
                place,
                Arc::downgrade(&cluster),
                plan.endpoint.clone(),
                init,
                hosts,
            )?;
            state.real = Some(Box::new(real));
        }
        for name in BUILT_IN_NAMESPACES {
            let metadata = json!({"name": name, "labels": {"kubernetes.io/metadata.name": name}});
            state.store.put(
                NAMESPACE,
                json!({"metadata": metadata, "status": {"phase": "Active"}}),
            );
        }
        let configuration =
            serde_saphyr::to_string(&init.configuration).or(Err("cannot write kubeadm-config"))?;
        let metadata = json!({"namespace": SYSTEM_NAMESPACE, "name": CONFIG_MAP_NAME});
        state.store.put(
            CONFIG_MAP,
            json!({"metadata": metadata, "data": {CONFIG_KEY: configuration}}),
        );
        for (token, expires) in &init.tokens {
            state.store.put(SECRET, token_secret(token, *expires));
        }
        let member = admit(&mut state, instance, plan, Some(&init.control_plane))?;
        let version = init.configuration["kubernetesVersion"].as_str();
        addons::install(
            &mut state.store,
            init,
            version.unwrap_or(&member.kubelet.version),
        );
        state.report_addons();
        drop(state);
        Ok((cluster, member))
    }

    pub fn join(
        &self,
        instance: &Instance,
        plan: &Plan,
        join: &Join,
    ) -> Result<Arc<Member>, String> {
        let mut state = self.lock();
        check_token(&state.store, &join.token)?;
        if !join.ca_hashes.is_empty() && !join.ca_hashes.contains(&self.ca_hash) {
            return Err(format!(
                "the cluster's CA has the hash {}, which is not in caCertHashes",
                self.ca_hash
            ));
        }
        if let Some(ControlPlane { ca, etcd_ca, .. }) = &join.control_plane {
            if ca.hash != self.ca_hash {
                return Err("ca.crt in the user data is not the cluster's CA".into());
            }
            if etcd_ca.as_ref().map(|ca| &ca.hash) != self.etcd_ca_hash.as_ref() {
                return Err(
                    "etcd/ca.crt and etcd/ca.key in the user data are not the cluster's etcd CA"
                        .into(),
                );
            }
            if etcd_ca.is_some() && state.etcd.leader().is_none() {
                return Err("etcd has lost its quorum, so it cannot add a member; start its stopped members".into());
            }
        }
        admit(&mut state, instance, plan, join.control_plane.as_ref())
    }
}

fn admit(
    state: &mut State,
    instance: &Instance,
    plan: &Plan,
    control_plane: Option<&ControlPlane>,
) -> Result<Arc<Member>, String> {
    state.check_name_is_free(&plan.node.name)?;
    let configuration = configuration(&state.store)?;
    let version = instance
        .kubernetes_version
        .as_deref()
        .or(configuration["kubernetesVersion"].as_str());
    let version = version
        .ok_or("neither the instance nor the ClusterConfiguration has a Kubernetes version")?;
    let servers = control_plane
        .map(|pki| start_servers(state, instance, plan, pki, &configuration))
        .transpose()?;
    let images = Images {
        configuration: &configuration,
        version,
    };
    let kubelet = Kubelet::new(instance, &plan.node, &images, servers.as_ref());
    let member = Arc::new(Member {
        kubelet,
        control_plane: servers,
    });
    state.power_on(&member)?;
    Ok(member)
}

/// Issues the machine's own certificates, so that the CAs' keys need not be kept.
fn start_servers(
    state: &mut State,
    instance: &Instance,
    plan: &Plan,
    control_plane: &ControlPlane,
    configuration: &Value,
) -> Result<Servers, String> {
    let name = &plan.node.name;
    let failed = |error| format!("cannot issue a serving certificate: {error}");

    let api_tls = control_plane.ca.server(
        "kube-apiserver",
        api_hosts(instance, plan, configuration),
        Clients::CertifiedOrAnonymous,
    );
    let api_tls = api_tls.map_err(failed)?;

    let etcd_tls = control_plane
        .etcd_ca
        .as_ref()
        .map(|ca| ca.server(name, hosts(instance, plan, &[]), Clients::Certified));
    let etcd = etcd_tls
        .transpose()
        .map_err(failed)?
        .map(|tls| (state.etcd.add(name, &instance.private_ip), tls));
    Ok(Servers {
        api_port: control_plane.port,
        api_tls,
        etcd,
    })
}

fn hosts(instance: &Instance, plan: &Plan, more: &[&str]) -> Vec<String> {
    let own = [
        &plan.node.name,
        &instance.private_ip,
        "localhost",
        "127.0.0.1",
        "::1",
    ];
    let all = own.iter().chain(more).filter(|host| !host.is_empty());
    all.map(|host| (*host).to_owned()).collect()
}

fn api_hosts(instance: &Instance, plan: &Plan, configuration: &Value) -> Vec<String> {
    let mut more = vec![
        &plan.endpoint.host,
        "kubernetes",
        "kubernetes.default",
        "kubernetes.default.svc",
    ];
    more.extend(boot::items(&configuration["apiServer"]["certSANs"]).filter_map(Value::as_str));
    hosts(instance, plan, &more)
}

/// The cluster's settings as they are now: an upgrade changes them.
fn configuration(store: &Store) -> Result<Value, String> {
    let what = format!("{CONFIG_KEY} in ConfigMap {SYSTEM_NAMESPACE}/{CONFIG_MAP_NAME}");
    let map = store
        .get(&Key::new(CONFIG_MAP, SYSTEM_NAMESPACE, CONFIG_MAP_NAME))
        .unwrap_or_default();
    let text = map["data"][CONFIG_KEY]
        .as_str()
        .ok_or_else(|| format!("{what} is missing"))?;
    Ok(boot::yaml(text, &what)?.pop().unwrap_or_default())
}

fn secret_name(token: &Token) -> String {
    format!("bootstrap-token-{}", token.id)
}

fn token_secret(token: &Token, expires: Option<Timestamp>) -> Value {
    let mut data = json!({
        "token-id": BASE64_STANDARD.encode(&token.id),
        "token-secret": BASE64_STANDARD.encode(&token.secret),
        "usage-bootstrap-authentication": BASE64_STANDARD.encode("true"),
        "usage-bootstrap-signing": BASE64_STANDARD.encode("true"),
    });
    if let Some(time) = expires {
        data["expiration"] = BASE64_STANDARD.encode(format!("{time:.0}")).into();
    }
    json!({"metadata": {"namespace": SYSTEM_NAMESPACE, "name": secret_name(token)}, "type": TOKEN_TYPE, "data": data})
}

fn check_token(store: &Store, token: &Token) -> Result<(), String> {
    let (id, name) = (&token.id, secret_name(token));
    let secret = store
        .get(&Key::new(SECRET, SYSTEM_NAMESPACE, &name))
        .filter(|secret| secret["type"] == TOKEN_TYPE);
    let secret = secret.ok_or_else(|| {
        format!("the cluster does not know bootstrap token {id}: it has no token Secret {SYSTEM_NAMESPACE}/{name}")
    })?;
    let field = |key: &str| {
        String::from_utf8(BASE64_STANDARD.decode(secret["data"][key].as_str()?).ok()?).ok()
    };
    if field("token-id").as_ref() != Some(id)
        || field("token-secret").as_ref() != Some(&token.secret)
    {
        return Err(format!(
            "bootstrap token {id} does not match Secret {SYSTEM_NAMESPACE}/{name}"
        ));
    }
    if field("usage-bootstrap-authentication").as_deref() != Some("true") {
        return Err(format!(
            "bootstrap token {id} does not have usage-bootstrap-authentication set to true"
        ));
    }
    match field("expiration").map(|time| time.parse::<Timestamp>()) {
        Some(Ok(time)) if time <= Timestamp::now() => {
            Err(format!("bootstrap token {id} expired at {time}"))
        }
        Some(Err(_)) => Err(format!(
            "bootstrap token {id} has an expiration that is not an RFC 3339 time"
        )),
        _ => Ok(()),
    }
}
