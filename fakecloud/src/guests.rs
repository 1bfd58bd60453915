//! What stands behind the model's instances and load balancers in a running cloud.
//!
//! The server calls [`Guests`] inside its Tokio runtime, on time, and with the model locked.

use std::io::ErrorKind;
use std::net::IpAddr;

use fakecloud_guest::{Kubernetes, Stage, descriptors};
use fakecloud_sdk::{
    AddressKind, Code, CreateLoadBalancer, Instance, NodeReport, NodeState, State,
};

use crate::model::{Boot, Guests, Refusal};

/// Flags of `fakecloud serve`.
#[derive(Debug, clap::Args)]
#[group(id = "guests")]
pub struct Options {
    /// The address that load balancers listen on. `::` is every IPv6 and IPv4 address
    #[arg(long, value_name = "IP", default_value = "127.0.0.1")]
    balancer_bind: IpAddr,
    /// The host that load balancers advertise [default: the address that they listen on]
    #[arg(long, value_name = "HOST")]
    balancer_host: Option<String>,
    /// What workload clusters run
    #[arg(long, value_name = "KIND", default_value = "simulated")]
    kubernetes: Kind,
    /// The most clusters that may run real Kubernetes at once. Each takes about 500 MiB
    #[arg(long, value_name = "N", default_value_t = 8, value_parser = clap::value_parser!(u16).range(1..))]
    max_real_clusters: u16,
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
enum Kind {
    /// A light imitation, inside the cloud's process, in which no workload runs
    Simulated,
    /// Kubernetes' own etcd, API server, controller manager and scheduler, with simulated kubelets
    Real,
}

pub struct Host {
    bind: IpAddr,
    advertised: String,
    guests: fakecloud_guest::Guests,
}

impl Host {
    pub async fn new(options: Options) -> anyhow::Result<Self> {
        let bind = options.balancer_bind;
        anyhow::ensure!(
            options.balancer_host.is_some() || !bind.is_unspecified(),
            "clients cannot connect to {bind}; name the load balancers' host with --balancer-host"
        );
        let advertised = options.balancer_host.unwrap_or_else(|| bind.to_string());
        let is_name = !advertised.is_empty()
            && advertised
                .chars()
                .all(|c| c.is_ascii_alphanumeric() || "-.".contains(c));
        anyhow::ensure!(
            is_name || advertised.parse::<IpAddr>().is_ok(),
            "--balancer-host takes a DNS name or an IP address, with no scheme or port; {advertised:?} is neither"
        );
        let real = match options.kubernetes {
            Kind::Simulated => None,
            Kind::Real => Some(Kubernetes::find(options.max_real_clusters).await?),
        };
        Ok(Self {
            bind,
            guests: fakecloud_guest::Guests::new(bind, &advertised, real),
            advertised,
        })
    }
}

impl Guests for Host {
    fn booted(&mut self, boot: Boot<'_>) {
        let Boot {
            account,
            instance,
            instance_type,
            kubernetes_version,
            user_data,
        } = boot;
        tracing::debug!(account, instance = instance.id, "booted");
        let address = |kind| {
            instance
                .addresses
                .iter()
                .find(|a| a.kind == kind)
                .map(|a| a.address.clone())
        };
        let metadata = fakecloud_guest::Instance {
            provider_id: format!("acme://{account}/{}/{}", instance.zone, instance.id),
            private_ip: address(AddressKind::Private).unwrap_or_default(),
            public_ip: address(AddressKind::Public),
            id: instance.id,
            hostname: instance.name,
            zone: instance.zone,
            image: instance.image,
            disk_gib: instance.disk_gib,
            kubernetes_version,
            instance_type: instance_type.name,
            architecture: instance_type.architecture,
            cpus: instance_type.cpus,
            memory_mib: instance_type.memory_mib,
        };
        self.guests.boot(metadata, &user_data.0);
    }

    fn stopped(&mut self, instance: &str) {
        self.guests.stop(instance);
    }

    fn started(&mut self, instance: &str) {
        self.guests.start(instance);
    }

    fn ended(&mut self, instance: &str) {
        self.guests.end(instance);
    }

    fn forgotten(&mut self, instance: &str) {
        self.guests.forget(instance);
    }

    fn logs(&mut self, instance: &Instance) -> Vec<String> {
        let Instance {
            id,
            image,
            instance_type,
            zone,
            state,
            state_reason,
            ..
        } = instance;
        let mut lines = vec![format!("{image} on a {instance_type} instance in {zone}")];
        lines.extend((*state == State::Pending).then(|| "booting".into()));
        lines.extend(self.guests.console(id));
        lines.extend(state_reason.clone());
        lines
    }

    fn node(&self, instance: &str) -> NodeReport {
        let progress = self.guests.progress(instance);
        let mut report = NodeReport::default();
        report.state = match progress.stage {
            Stage::Booting => NodeState::Booting,
            Stage::Held => NodeState::Held,
            Stage::Waiting => NodeState::Waiting,
            Stage::Failed => NodeState::Failed,
            Stage::Plain => NodeState::Plain,
            Stage::Ready => NodeState::Ready,
            Stage::NotReady => NodeState::NotReady,
            Stage::Deleted => NodeState::Deleted,
        };
        report.name = progress.node;
        report.control_plane = progress.control_plane;
        report.endpoint = progress.endpoint;
        report.reason = progress.reason;
        report
    }

    fn hold(&mut self, instance: &str) -> bool {
        self.guests.hold(instance)
    }

    fn release(&mut self, instance: &str) {
        self.guests.release(instance);
    }

    fn open_balancer(
        &mut self,
        _: &str,
        id: &str,
        request: &CreateLoadBalancer,
    ) -> Result<(String, u16), Refusal> {
        let wanted = request.port.unwrap_or(0);
        let port = self
            .guests
            .open_balancer(id, wanted)
            .map_err(|error| match error.kind() {
                ErrorKind::AddrInUse => Refusal::new(
                    Code::PortInUse,
                    format!("port {wanted} is in use; choose another"),
                ),
                ErrorKind::QuotaExceeded => Refusal::new(
                    Code::QuotaExceeded,
                    format!(
                        "the cloud may open only {} files, and keeps the last for its API; \
                         delete a load balancer, or start the cloud under a higher `ulimit -Hn`",
                        descriptors::limit()
                    ),
                ),
                ErrorKind::PermissionDenied => {
                    Refusal::invalid("port", format!("the cloud may not listen on port {wanted}"))
                }
                _ => Refusal::new(
                    Code::Unavailable,
                    format!("cannot listen on {}: {error}", self.bind),
                ),
            })?;
        Ok((self.advertised.clone(), port))
    }

    fn close_balancer(&mut self, id: &str) {
        self.guests.close_balancer(id);
    }

    fn registered(&mut self, balancer: &str, instance: &str) {
        self.guests.register(balancer, instance);
    }

    fn deregistered(&mut self, balancer: &str, instance: &str) {
        self.guests.deregister(balancer, instance);
    }
}
