//! How far an instance is on its way to a Node.

use super::{HELD, Machine, Phase, World};
use crate::console::printable;

pub const NODE_DELETED: &str =
    "its Node was deleted; it returns when the instance is stopped and started";

#[derive(Debug, Default)]
pub struct Progress {
    pub stage: Stage,
    /// The Node's name, once the instance has joined.
    pub node: Option<String>,
    pub control_plane: bool,
    /// The `HOST:PORT` that its kubeadm was given.
    pub endpoint: Option<String>,
    /// Why there is no ready Node. It holds no secret.
    pub reason: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Stage {
    #[default]
    Booting,
    Held,
    Waiting,
    Failed,
    Plain,
    Ready,
    NotReady,
    /// A client has deleted its Node.
    Deleted,
}

impl World {
    /// Takes a kubelet's word on its Node in a real cluster.
    pub fn report(&mut self, id: &str, stage: Stage, reason: Option<&str>) {
        if let Some(Machine {
            console,
            guest: Some(guest),
            problem,
        }) = self.machines.get_mut(id)
        {
            console.write(format!(
                "kubelet: {}",
                reason.unwrap_or("the Node is ready")
            ));
            (guest.reported, *problem) = (stage, reason.map(Box::from));
        }
    }

    pub fn progress(&self, id: &str) -> Progress {
        let mut progress = Progress::default();
        let machine = self.machines.get(id);
        let guest = machine.and_then(|machine| machine.guest.as_ref());
        let problem = machine.and_then(|machine| machine.problem.as_deref());
        progress.endpoint = guest.map(|guest| guest.endpoint.to_string());
        let (stage, reason) = match guest.map(|guest| &guest.phase) {
            None if problem.is_some() => (Stage::Failed, problem),
            None if machine.is_some() => (Stage::Plain, Some("its user data does not run kubeadm")),
            None | Some(Phase::Waiting(_)) if self.held.contains(id) => (Stage::Held, Some(HELD)),
            None => (Stage::Booting, Some("the instance has not booted yet")),
            Some(Phase::Waiting(_)) => (Stage::Waiting, problem),
            Some(Phase::Joined(cluster, member)) => {
                progress.node = Some(member.kubelet.name.clone());
                progress.control_plane = member.control_plane.is_some();
                let cluster = cluster.lock();
                if let Some(guest) = guest.filter(|_| cluster.real.is_some()) {
                    (guest.reported, problem)
                } else if !cluster.has_node(&member.kubelet.name) {
                    (Stage::Deleted, Some(NODE_DELETED))
                } else if cluster.running(member).is_some() {
                    (Stage::Ready, None)
                } else {
                    (Stage::NotReady, problem)
                }
            }
        };
        progress.stage = stage;
        progress.reason = reason.map(printable);
        progress
    }
}
