//! The machines and balancers of one cloud, and who can reach whom.
//!
//! The world's lock is always taken before a cluster's.

mod progress;

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use tokio_util::sync::CancellationToken;

pub use self::progress::{NODE_DELETED, Progress, Stage};
use crate::Instance;
use crate::balancer::Balancer;
use crate::boot::{Command, Endpoint, Plan};
use crate::cluster::{Cluster, Member, Running};
use crate::console::Console;
use crate::real::Place;

const HELD: &str = "an operator holds its boot; `fakecloud instances release ID` lets it go on";

#[derive(Default)]
pub struct World {
    machines: HashMap<String, Machine>,
    balancers: HashMap<Endpoint, Balancer>,
    /// The running machines whose kubeadm has not succeeded yet, by the endpoint that they try.
    waiting: HashMap<Endpoint, BTreeSet<String>>,
    /// The instances on which kubeadm may not run. They need not have booted.
    held: HashSet<String>,
}

struct Machine {
    console: Console,
    /// A plain machine has none.
    guest: Option<Box<Guest>>,
    /// What last kept it from having a ready Node.
    problem: Option<Box<str>>,
}

struct Guest {
    endpoint: Endpoint,
    phase: Phase,
    /// What its kubelet last said of a real cluster.
    reported: Stage,
}

enum Phase {
    Waiting(Box<(Instance, Plan, Option<Place>)>),
    Joined(Arc<Cluster>, Arc<Member>),
}

/// An API server that a balancer can send a connection to.
pub struct Backend {
    pub cluster: Arc<Cluster>,
    pub machine: Running,
    /// Cancelled when the balancer stops using it.
    pub registration: CancellationToken,
    pub endpoint: Endpoint,
}

impl World {
    pub fn add_balancer(&mut self, endpoint: Endpoint, balancer: Balancer) {
        self.balancers.insert(endpoint.clone(), balancer);
        self.retry(&endpoint);
    }

    pub fn remove_balancer(&mut self, id: &str) {
        let Some(endpoint) = self.endpoint_of(id) else {
            return;
        };
        self.balancers.remove(&endpoint);
        self.retry(&endpoint);
    }

    pub fn change_targets(&mut self, id: &str, change: impl FnOnce(&mut Balancer)) {
        let Some(endpoint) = self.endpoint_of(id) else {
            return;
        };
        self.balancers.get_mut(&endpoint).map(change);
        self.retry(&endpoint);
    }

    fn endpoint_of(&self, balancer: &str) -> Option<Endpoint> {
        self.balancers
            .iter()
            .find(|(_, candidate)| candidate.id == balancer)
            .map(|(endpoint, _)| endpoint.clone())
    }

    /// The backend for a balancer's `turn`th connection.
    pub fn pick(&self, balancer: &str, turn: usize) -> Option<Backend> {
        let mut backends = self.backends(&self.endpoint_of(balancer)?);
        let index = turn.checked_rem(backends.len())?;
        Some(backends.swap_remove(index))
    }

    fn backends(&self, endpoint: &Endpoint) -> Vec<Backend> {
        let targets = self
            .balancers
            .get(endpoint)
            .into_iter()
            .flat_map(Balancer::targets);
        let backend = |(id, registration): (&str, CancellationToken)| {
            let guest = self.machines.get(id)?.guest.as_ref()?;
            let Phase::Joined(cluster, member) = &guest.phase else {
                return None;
            };
            member.control_plane.as_ref()?;
            let machine = cluster.lock().running(member)?;
            Some(Backend {
                cluster: cluster.clone(),
                machine,
                registration,
                endpoint: guest.endpoint.clone(),
            })
        };
        targets.filter_map(backend).collect()
    }

    /// With a `place`, the cluster that it starts gets real programs.
    pub fn boot(
        &mut self,
        instance: Instance,
        plan: Result<Option<Plan>, String>,
        place: Option<Place>,
    ) {
        let id = instance.id.clone();
        if self.machines.contains_key(&id) {
            return;
        }
        let mut machine = Machine {
            console: Console::default(),
            guest: None,
            problem: None,
        };
        match plan {
            Ok(None) => machine
                .console
                .write("cloud-init: the user data does not run kubeadm: this is a plain machine"),
            Err(problem) => {
                machine.console.write(format!(
                    "cloud-init: failed, so there will be no Node: {problem}"
                ));
                machine.problem = Some(problem.into());
            }
            Ok(Some(plan)) => {
                machine.console.write(format!(
                    "cloud-init: running {} against {}",
                    plan.command, plan.endpoint
                ));
                if !plan.node.ignored.is_empty() {
                    let names = plan.node.ignored.join(", ");
                    machine.console.write(format!(
                        "kubelet: these arguments are not simulated: {names}"
                    ));
                }
                let endpoint = plan.endpoint.clone();
                machine.guest = Some(Box::new(Guest {
                    endpoint,
                    phase: Phase::Waiting(Box::new((instance, plan, place))),
                    reported: Stage::Waiting,
                }));
            }
        }
        self.machines.insert(id.clone(), machine);
        self.power_on(&id);
    }

    pub fn start(&mut self, id: &str) {
        self.log(id, "system: started");
        self.power_on(id);
    }

    pub fn stop(&mut self, id: &str) {
        self.log(id, "system: stopped");
        self.power_off(id);
    }

    pub fn end(&mut self, id: &str) {
        self.log(id, "system: terminated");
        self.power_off(id);
        self.held.remove(id);
        if let Some(machine) = self.machines.get_mut(id) {
            machine.guest = None;
        }
    }

    pub fn forget(&mut self, id: &str) {
        self.power_off(id);
        self.machines.remove(id);
    }

    pub fn hold(&mut self, id: &str) -> bool {
        if self.progress(id).node.is_some() {
            return false;
        }
        self.held.insert(id.to_owned());
        self.retry_for(id);
        true
    }

    pub fn release(&mut self, id: &str) {
        if self.held.remove(id) {
            self.log(id, "system: an operator released the boot");
            self.retry_for(id);
        }
    }

    pub fn console(&self, id: &str) -> Vec<String> {
        self.machines
            .get(id)
            .map(|machine| machine.console.lines())
            .unwrap_or_default()
    }

    fn log(&mut self, id: &str, line: &'static str) {
        if let Some(machine) = self.machines.get_mut(id) {
            machine.console.write(line);
        }
    }

    fn power_on(&mut self, id: &str) {
        let Some(Machine {
            console,
            guest: Some(guest),
            problem: last_problem,
        }) = self.machines.get_mut(id)
        else {
            return;
        };
        let endpoint = guest.endpoint.clone();
        match &guest.phase {
            Phase::Waiting(_) => {
                self.waiting
                    .entry(endpoint.clone())
                    .or_default()
                    .insert(id.to_owned());
            }
            Phase::Joined(cluster, member) => {
                let outcome = cluster.lock().power_on(member);
                match outcome {
                    Ok(()) => console.write(format!(
                        "kubelet: Node {} {}",
                        member.kubelet.name,
                        readiness(cluster)
                    )),
                    Err(problem) => {
                        console.write(format!("kubelet: {problem}"));
                        *last_problem = Some(problem.into());
                    }
                }
            }
        }
        self.retry(&endpoint);
    }

    fn power_off(&mut self, id: &str) {
        let Some(Machine {
            guest: Some(guest),
            problem,
            ..
        }) = self.machines.get_mut(id)
        else {
            return;
        };
        *problem = Some("the instance is stopped".into());
        guest.reported = Stage::NotReady;
        if let Phase::Joined(cluster, member) = &guest.phase {
            cluster.lock().power_off(member);
        }
        let endpoint = guest.endpoint.clone();
        if let Some(waiting) = self.waiting.get_mut(&endpoint) {
            waiting.remove(id);
        }
        self.retry(&endpoint);
    }

    fn retry_for(&mut self, id: &str) {
        if let Some(Machine {
            guest: Some(guest), ..
        }) = self.machines.get(id)
        {
            self.retry(&guest.endpoint.clone());
        }
    }

    /// Runs kubeadm again on every machine that waits for `endpoint`, because something there has changed.
    pub fn retry(&mut self, endpoint: &Endpoint) {
        let Some(mut waiting) = self.waiting.remove(endpoint) else {
            return;
        };
        // One machine's success can be what another was waiting for.
        loop {
            let before = waiting.len();
            waiting.retain(|id| !self.attempt(id));
            if waiting.len() == before {
                break;
            }
        }
        if !waiting.is_empty() {
            self.waiting.insert(endpoint.clone(), waiting);
        }
    }

    /// Runs kubeadm once, and tells whether the machine is done waiting.
    fn attempt(&mut self, id: &str) -> bool {
        let guest = self
            .machines
            .get(id)
            .and_then(|machine| machine.guest.as_ref());
        let Some(Phase::Waiting(waiting)) = guest.map(|guest| &guest.phase) else {
            return true;
        };
        let outcome = self.kubeadm(&waiting.0, &waiting.1, waiting.2.as_ref());
        let Some(Machine {
            console,
            guest: Some(guest),
            problem: last_problem,
        }) = self.machines.get_mut(id)
        else {
            return true;
        };
        match outcome {
            Ok((cluster, member)) => {
                let role = if member.control_plane.is_some() {
                    "control-plane"
                } else {
                    "worker"
                };
                console.write(format!(
                    "kubeadm: done: {role} Node {} {}",
                    member.kubelet.name,
                    readiness(&cluster)
                ));
                guest.phase = Phase::Joined(cluster, member);
                true
            }
            Err(problem) => {
                console.write(format!("kubeadm: no Node yet: {problem}"));
                *last_problem = Some(problem.into());
                false
            }
        }
    }

    fn kubeadm(
        &self,
        instance: &Instance,
        plan: &Plan,
        place: Option<&Place>,
    ) -> Result<(Arc<Cluster>, Arc<Member>), String> {
        if self.held.contains(&instance.id) {
            return Err(HELD.into());
        }
        let endpoint = &plan.endpoint;
        let balancer = self.balancers.get(endpoint).ok_or_else(|| {
            format!(
                "{endpoint} is not the address of a load balancer in this cloud, so nothing listens there; \
                 give the cluster a balancer's host and port as its endpoint"
            )
        })?;
        match &plan.command {
            // Like the real one, it cannot finish until it reaches its own API server through the endpoint.
            Command::Init(_) if !balancer.has_target(&instance.id) => Err(format!(
                "this instance is not registered with load balancer {} at {endpoint}",
                balancer.id
            )),
            Command::Init(init) => Cluster::init(instance, plan, init, place.cloned()),
            Command::Join(join) => {
                let cluster = self
                    .backends(endpoint)
                    .pop()
                    .map(|backend| backend.cluster)
                    .ok_or_else(|| {
                        format!(
                            "load balancer {} at {endpoint} has no running control-plane instance",
                            balancer.id
                        )
                    })?;
                let member = cluster.join(instance, plan, join)?;
                Ok((cluster, member))
            }
        }
    }
}

/// Of the Node of a machine that has just been powered on in the cluster.
fn readiness(cluster: &Cluster) -> &'static str {
    match cluster.lock().real {
        Some(_) => "is on its way",
        None => "is ready",
    }
}
