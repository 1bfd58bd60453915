//! What stands behind the model's instances and load balancers in a running cloud.
//!
//! The server calls [`Guests`] inside its Tokio runtime, on time, and with the model locked.

use std::collections::HashMap;
use std::io::ErrorKind;
use std::net::{IpAddr, TcpListener};

use fakecloud_sdk::{Code, CreateLoadBalancer, Instance, State};

use crate::model::{Boot, Guests, Refusal};

/// Flags of `fakecloud serve`.
#[derive(Debug, clap::Args)]
#[group(id = "guests")]
pub struct Options {
    /// The address that load balancers listen on
    #[arg(long, value_name = "IP", default_value = "127.0.0.1")]
    balancer_bind: IpAddr,
    /// The host that load balancers advertise [default: the address that they listen on]
    #[arg(long, value_name = "HOST")]
    balancer_host: Option<String>,
}

pub struct Host {
    bind: IpAddr,
    advertised: String,
    listeners: HashMap<String, TcpListener>,
}

impl Host {
    pub fn new(options: Options) -> anyhow::Result<Self> {
        let bind = options.balancer_bind;
        anyhow::ensure!(
            options.balancer_host.is_some() || !bind.is_unspecified(),
            "clients cannot connect to {bind}; name the load balancers' host with --balancer-host"
        );
        let advertised = options.balancer_host.unwrap_or_else(|| bind.to_string());
        Ok(Self { bind, advertised, listeners: HashMap::new() })
    }
}

impl Guests for Host {
    fn booted(&mut self, boot: Boot<'_>) {
        tracing::debug!(account = boot.account, instance = boot.instance.id, "booted");
    }

    fn logs(&mut self, instance: &Instance) -> Vec<String> {
        let Instance { name, image, instance_type, zone, state, state_reason, .. } = instance;
        let last = match (state, state_reason) {
            (_, Some(reason)) => reason.clone(),
            (State::Pending, _) => "booting".into(),
            _ => format!("{name} is {state}"),
        };
        vec![format!("{image} on a {instance_type} instance in {zone}"), last]
    }

    fn open_balancer(&mut self, _: &str, id: &str, request: &CreateLoadBalancer) -> Result<(String, u16), Refusal> {
        let wanted = request.port.unwrap_or(0);
        let refuse = |error: std::io::Error| match error.kind() {
            ErrorKind::AddrInUse => Refusal::new(Code::PortInUse, format!("port {wanted} is in use; choose another")),
            ErrorKind::PermissionDenied => {
                Refusal::invalid("port", format!("the cloud may not listen on port {wanted}"))
            }
            _ => Refusal::new(Code::Unavailable, format!("cannot listen on {}: {error}", self.bind)),
        };
        let listener = TcpListener::bind((self.bind, wanted)).map_err(refuse)?;
        let port = listener.local_addr().map_err(refuse)?.port();
        self.listeners.insert(id.to_owned(), listener);
        Ok((self.advertised.clone(), port))
    }

    fn close_balancer(&mut self, id: &str) {
        self.listeners.remove(id);
    }
}
