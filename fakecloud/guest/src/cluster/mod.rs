//! One cluster: its objects, its etcd, and the machines that run in it.

mod addons;
mod controllers;
pub mod definitions;
mod images;
pub mod kinds;
pub mod kubeadm;
pub mod kubelet;
pub mod lease;
pub mod store;

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::{Mutex, MutexGuard};
use tokio_rustls::rustls::ServerConfig;
use tokio_util::sync::CancellationToken;

use self::definitions::Kinds;
use self::kinds::NODE;
use self::kubelet::Kubelet;
use self::store::{Key, Store};
use crate::etcd::Membership;
use crate::real;

pub const ADMINS_GROUP: &str = "kubeadm:cluster-admins";
pub const CONTROL_PLANE_ROLE: &str = "node-role.kubernetes.io/control-plane";
pub const SYSTEM_NAMESPACE: &str = "kube-system";
pub const BUILT_IN_NAMESPACES: [&str; 4] =
    ["default", lease::NAMESPACE, "kube-public", SYSTEM_NAMESPACE];

/// It lasts as long as one of its machines does.
pub struct Cluster {
    ca_hash: String,
    /// There is none with external etcd.
    etcd_ca_hash: Option<String>,
    state: Mutex<State>,
}

#[derive(Default)]
pub struct State {
    /// With real programs, it holds only what kubeadm writes and reads.
    pub store: Store,
    pub real: Option<Box<real::ControlPlane>>,
    pub kinds: Kinds,
    pub etcd: Membership,
    /// By Node name.
    running: BTreeMap<String, Running>,
}

/// A machine that has joined.
pub struct Member {
    pub kubelet: Kubelet,
    pub control_plane: Option<Servers>,
}

pub struct Servers {
    pub api_port: u16,
    pub api_tls: Arc<ServerConfig>,
    /// The etcd member's id, and its TLS.
    pub etcd: Option<(u64, Arc<ServerConfig>)>,
}

/// A member, for as long as it stays powered on.
#[derive(Clone)]
pub struct Running {
    pub member: Arc<Member>,
    pub power: CancellationToken,
}

impl Cluster {
    pub fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock()
    }
}

impl Member {
    pub fn etcd(&self) -> Option<&(u64, Arc<ServerConfig>)> {
        self.control_plane.as_ref()?.etcd.as_ref()
    }
}

impl State {
    pub fn running_as(&self, node: &str) -> Option<&Running> {
        self.running.get(node)
    }

    pub fn running(&self, member: &Arc<Member>) -> Option<Running> {
        self.running_as(&member.kubelet.name)
            .filter(|running| Arc::ptr_eq(&running.member, member))
            .cloned()
    }

    pub fn has_node(&self, node: &str) -> bool {
        self.store.contains(&Key::new(NODE, "", node))
    }

    fn check_name_is_free(&self, node: &str) -> Result<(), String> {
        match self.running_as(node) {
            Some(other) => Err(format!(
                "instance {} already runs a Node named {node}",
                other.member.kubelet.instance.id
            )),
            None => Ok(()),
        }
    }

    pub fn power_on(&mut self, member: &Arc<Member>) -> Result<(), String> {
        if self.running(member).is_some() {
            return Ok(());
        }
        self.check_name_is_free(&member.kubelet.name)?;
        let running = Running {
            member: member.clone(),
            power: CancellationToken::new(),
        };
        self.running
            .insert(member.kubelet.name.clone(), running.clone());
        if let Some((id, _)) = member.etcd() {
            self.etcd.set_running(*id, true);
        }
        if let Some(real) = &self.real {
            real.start_kubelet(running);
        } else {
            member.kubelet.start(&mut self.store);
            self.report_addons();
        }
        Ok(())
    }

    pub fn power_off(&mut self, member: &Arc<Member>) {
        let Some(running) = self.running(member) else {
            return;
        };
        running.power.cancel();
        self.running.remove(&member.kubelet.name);
        if let Some((id, _)) = member.etcd() {
            self.etcd.set_running(*id, false);
        }
        // A real node controller notices by itself.
        if self.real.is_none() {
            member.kubelet.fall_silent(&mut self.store);
            self.report_addons();
        }
    }
}
