//! What boots on a fake instance: a simulated Kubernetes, or the real one with simulated kubelets.
//!
//! The cloud tells [`Guests`] what happens to its instances and load balancers. Instances run the kubeadm command in
//! their user data, and the clusters that they form answer at the balancers' ports.
//!
//! This crate is internal to the fake cloud: any release may change it.
#![doc(hidden)]

mod api;
mod balancer;
mod boot;
mod cluster;
mod console;
pub mod descriptors;
mod etcd;
mod pki;
mod real;
pub mod sample;
mod socket;
pub mod spdy;
mod world;

use std::io;
use std::net::IpAddr;
use std::sync::Arc;

use parking_lot::Mutex;

pub use crate::api::selector::Selector;
use crate::balancer::Balancer;
use crate::boot::{Command, Endpoint, Plan};
pub use crate::real::Kubernetes;
pub use crate::socket::listen;
use crate::world::World;
pub use crate::world::{Progress, Stage};

/// What an instance knows about itself, as a metadata service would tell it.
#[derive(Clone, Debug, Default)]
pub struct Instance {
    pub id: String,
    pub hostname: String,
    pub provider_id: String,
    pub zone: String,
    pub instance_type: String,
    pub image: String,
    /// The version on its image. Without one, it runs the cluster's.
    pub kubernetes_version: Option<String>,
    pub private_ip: String,
    pub public_ip: Option<String>,
    pub architecture: String,
    pub cpus: u32,
    pub memory_mib: u32,
    pub disk_gib: u32,
}

/// The software on all of a cloud's instances, and the network between them.
///
/// No method waits, and ids that it does not know are ignored.
pub struct Guests {
    bind: IpAddr,
    host: String,
    real: Option<Kubernetes>,
    world: Arc<Mutex<World>>,
}

impl Guests {
    /// Balancers will listen on `bind`. Bootstrap data must name them by `host`.
    /// With `real`, clusters run those programs; call every method inside a Tokio runtime then.
    pub fn new(bind: IpAddr, host: &str, real: Option<Kubernetes>) -> Self {
        Self {
            bind,
            host: host.to_owned(),
            real,
            world: Arc::default(),
        }
    }

    /// Listens on `port`, or on any free port for 0, and returns the port. Call it inside a Tokio runtime.
    ///
    /// A port that is taken gives [`io::ErrorKind::AddrInUse`], and too few free file descriptors give
    /// [`io::ErrorKind::QuotaExceeded`].
    pub fn open_balancer(&self, id: &str, port: u16) -> io::Result<u16> {
        let (balancer, port) =
            Balancer::open(id, (self.bind, port).into(), Arc::downgrade(&self.world))?;
        self.world
            .lock()
            .add_balancer(Endpoint::new(&self.host, port), balancer);
        Ok(port)
    }

    /// Drops the balancer's connections. Its port is free on return.
    pub fn close_balancer(&self, id: &str) {
        self.world.lock().remove_balancer(id);
    }

    /// Makes the instance a target of the balancer, before or after it boots.
    pub fn register(&self, balancer: &str, instance: &str) {
        self.world
            .lock()
            .change_targets(balancer, |balancer| balancer.register(instance));
    }

    pub fn deregister(&self, balancer: &str, instance: &str) {
        self.world
            .lock()
            .change_targets(balancer, |balancer| balancer.deregister(instance));
    }

    /// Boots an instance for the first time. The user data is not kept.
    pub fn boot(&self, instance: Instance, user_data: &[u8]) {
        let plan = boot::read(user_data, &instance);
        let place = match (&self.real, &plan) {
            (
                Some(real),
                Ok(Some(Plan {
                    command: Command::Init(_),
                    ..
                })),
            ) => Some(real.reserve(Arc::downgrade(&self.world))),
            _ => None,
        };
        match place.transpose() {
            Ok(place) => self.world.lock().boot(instance, plan, place),
            Err(problem) => self.world.lock().boot(instance, Err(problem), None),
        }
    }

    /// Keeps kubeadm from running on the instance, before or after it boots. False if it has joined already.
    pub fn hold(&self, instance: &str) -> bool {
        self.world.lock().hold(instance)
    }

    pub fn release(&self, instance: &str) {
        self.world.lock().release(instance);
    }

    /// How far the instance is on its way to a Node.
    pub fn progress(&self, instance: &str) -> Progress {
        self.world.lock().progress(instance)
    }

    pub fn stop(&self, instance: &str) {
        self.world.lock().stop(instance);
    }

    pub fn start(&self, instance: &str) {
        self.world.lock().start(instance);
    }

    /// The instance is gone for good. Its console stays until [`Guests::forget`].
    pub fn end(&self, instance: &str) {
        self.world.lock().end(instance);
    }

    pub fn forget(&self, instance: &str) {
        self.world.lock().forget(instance);
    }

    /// What the instance wrote to its console, oldest first. It holds no secret.
    pub fn console(&self, instance: &str) -> Vec<String> {
        self.world.lock().console(instance)
    }
}
