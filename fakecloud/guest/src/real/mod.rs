//! Workload clusters on Kubernetes' own etcd, API server, controller manager and scheduler.
//!
//! A cluster gets one of each, however many control-plane machines it has. What lies below Kubernetes stays simulated,
//! by the same code as in a simulated cluster: kubeadm's checks, etcd's members, and what a kubelet says of its machine.

mod api;
mod kubeadm;
mod kubelet;
mod pods;
mod servers;
mod tunnel;

use std::net::Ipv4Addr;
use std::sync::{Arc, Weak};

use anyhow::Result;
use kubernetes_programs::{Programs, Sources};
use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, watch};
use tokio_util::task::AbortOnDropHandle;

use self::api::Api;
use self::servers::{Paths, Servers, Settings};
use crate::boot::{Endpoint, Init};
use crate::cluster::{Cluster, Running};
use crate::world::World;

/// Kubernetes' programs, and how many clusters may run them at once.
pub struct Kubernetes {
    paths: Paths,
    limit: u16,
    places: Arc<Semaphore>,
}

/// The right to start one cluster. It is free again once all of its clones are dropped.
#[derive(Clone)]
pub(crate) struct Place {
    paths: Paths,
    world: Weak<Mutex<World>>,
    _permit: Arc<OwnedSemaphorePermit>,
}

impl Kubernetes {
    /// Finds the programs as the testbed does, which installs them the first time.
    pub async fn find(limit: u16) -> Result<Self> {
        Ok(Self {
            paths: Paths::of(Programs::find(&Sources::from_env()).await?)?,
            limit,
            places: Arc::new(Semaphore::new(limit.into())),
        })
    }

    pub(crate) fn reserve(&self, world: Weak<Mutex<World>>) -> Result<Place, String> {
        let permit = self.places.clone().try_acquire_owned().map_err(|_| {
            format!(
                "this cloud already runs as many real clusters as it may, which is {}; delete one and replace this \
                 instance, or start the cloud with a higher --max-real-clusters",
                self.limit
            )
        })?;
        Ok(Place {
            paths: self.paths.clone(),
            world,
            _permit: Arc::new(permit),
        })
    }
}

/// One cluster's programs. They end when this is dropped.
pub(crate) struct ControlPlane {
    started: watch::Receiver<Started>,
    world: Weak<Mutex<World>>,
    _task: AbortOnDropHandle<()>,
}

/// `None` while the programs are starting.
type Started = Option<Result<Arc<Api>, String>>;

impl ControlPlane {
    /// Returns at once. `hosts` are the names by which clients may know the API server.
    pub fn start(
        place: Place,
        cluster: Weak<Cluster>,
        endpoint: Endpoint,
        init: &Init,
        hosts: Vec<String>,
    ) -> Result<Self, String> {
        let settings = Settings::new(init, hosts)
            .map_err(|error| format!("cannot set up Kubernetes: {error}"))?;
        let (sender, started) = watch::channel(None);
        let world = place.world.clone();
        let task = tokio::spawn(async move {
            if let Err(error) = run(&place, settings, cluster, endpoint, &sender).await {
                sender.send_replace(Some(Err(format!("Kubernetes did not start: {error:#}"))));
            }
        });
        Ok(Self {
            started,
            world,
            _task: AbortOnDropHandle::new(task),
        })
    }

    /// Runs the machine's kubelet until the machine stops.
    pub fn start_kubelet(&self, machine: Running) {
        let kubelet = kubelet::run(machine.member, self.started.clone(), self.world.clone());
        tokio::spawn(machine.power.run_until_cancelled_owned(kubelet));
    }

    /// Passes a connection's bytes to the API server, which does its own TLS. While that is not up, it hangs up.
    pub fn relay<S: AsyncRead + AsyncWrite + Unpin>(
        &self,
        mut client: S,
    ) -> impl Future<Output = Option<()>> + use<S> {
        let api = self.started.borrow().clone();
        async move {
            let mut server = TcpStream::connect((Ipv4Addr::LOCALHOST, api?.ok()?.port))
                .await
                .ok()?;
            server.set_nodelay(true).ok()?;
            tokio::io::copy_bidirectional(&mut client, &mut server)
                .await
                .ok()
                .map(drop)
        }
    }
}

async fn run(
    place: &Place,
    settings: Settings,
    cluster: Weak<Cluster>,
    endpoint: Endpoint,
    started: &watch::Sender<Started>,
) -> Result<()> {
    let (servers, api, tunnel) = Servers::start(&place.paths, settings).await?;
    kubeadm::install(&api, &cluster).await?;
    let api = Arc::new(api);
    started.send_replace(Some(Ok(api.clone())));
    tokio::join!(
        servers.keep_running(),
        kubeadm::follow(&api, &cluster, &place.world, &endpoint),
        tunnel::serve(tunnel, &cluster),
    );
    Ok(())
}
