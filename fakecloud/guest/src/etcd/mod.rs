//! Stacked etcd, as far as KubeadmControlPlane looks at it: members, quorum and the leader. It stores no keys.

mod grpc;

use std::sync::Arc;

use futures::future::BoxFuture;
use tokio::io::DuplexStream;
use tonic::Status;

use crate::cluster::{Cluster, Running};

const PORT: u16 = 2379;

/// Serves a connection to a port of the machine, if that is its etcd member's, until the machine stops.
pub fn connect(
    cluster: &Arc<Cluster>,
    machine: Running,
    port: u16,
    pipe: DuplexStream,
) -> Option<BoxFuture<'static, ()>> {
    let is_there = |id| port == PORT && cluster.lock().etcd.contains(id);
    let (id, tls) = machine.member.etcd().filter(|(id, _)| is_there(*id))?;
    let server = grpc::serve(pipe, cluster.clone(), *id, tls.clone());
    Some(Box::pin(async move {
        machine.power.run_until_cancelled(server).await;
    }))
}

pub struct Membership {
    cluster_id: u64,
    members: Vec<Peer>,
    leader: Option<u64>,
    term: u64,
}

struct Peer {
    id: u64,
    name: String,
    address: String,
    running: bool,
}

impl Default for Membership {
    fn default() -> Self {
        Self {
            cluster_id: new_id(),
            members: Vec::new(),
            leader: None,
            term: 1,
        }
    }
}

impl Membership {
    /// There is one exactly while most members run.
    pub fn leader(&self) -> Option<u64> {
        self.leader
    }

    pub fn contains(&self, id: u64) -> bool {
        self.members.iter().any(|peer| peer.id == id)
    }

    pub fn add(&mut self, name: &str, address: &str) -> u64 {
        let id = new_id();
        self.members.push(Peer {
            id,
            name: name.into(),
            address: address.into(),
            running: true,
        });
        self.elect();
        id
    }

    pub fn set_running(&mut self, id: u64, running: bool) {
        self.members
            .iter_mut()
            .filter(|peer| peer.id == id)
            .for_each(|peer| peer.running = running);
        self.elect();
    }

    // Clients recognise etcd's errors by their codes and exact words.
    fn remove(&mut self, id: u64) -> Result<(), Status> {
        self.leader.ok_or_else(no_leader)?;
        if !self.contains(id) {
            return Err(Status::not_found("etcdserver: member not found"));
        }
        if !has_quorum(self.members.iter().filter(|peer| peer.id != id)) {
            return Err(Status::unavailable("etcdserver: unhealthy cluster"));
        }
        self.members.retain(|peer| peer.id != id);
        self.elect();
        Ok(())
    }

    fn move_leader(&mut self, from: u64, to: u64) -> Result<(), Status> {
        if self.leader.ok_or_else(no_leader)? != from {
            return Err(Status::failed_precondition("etcdserver: not leader"));
        }
        if !self
            .members
            .iter()
            .any(|peer| peer.id == to && peer.running)
        {
            return Err(Status::failed_precondition(
                "etcdserver: bad leader transferee",
            ));
        }
        self.set_leader(Some(to));
        Ok(())
    }

    fn elect(&mut self) {
        let candidates = || {
            self.members
                .iter()
                .filter(|peer| peer.running)
                .map(|peer| peer.id)
        };
        let winner = candidates()
            .find(|id| Some(*id) == self.leader)
            .or(candidates().next());
        self.set_leader(winner.filter(|_| has_quorum(self.members.iter())));
    }

    fn set_leader(&mut self, leader: Option<u64>) {
        self.term += u64::from(self.leader != leader);
        self.leader = leader;
    }
}

fn has_quorum<'a>(peers: impl Iterator<Item = &'a Peer>) -> bool {
    peers
        .map(|peer| if peer.running { 1 } else { -1 })
        .sum::<i64>()
        > 0
}

fn no_leader() -> Status {
    Status::unavailable("etcdserver: no leader")
}

/// Never 0, which stands for no member: a UUID has its variant bits in this half.
fn new_id() -> u64 {
    uuid::Uuid::new_v4().as_u64_pair().1
}
