//! How the model tells the world outside what its instances and load balancers do.

use std::sync::Arc;

use fakecloud_sdk::{CreateLoadBalancer, Instance, InstanceType, NodeReport, UserData};

use super::Refusal;

/// An instance's first boot.
#[derive(Debug)]
pub struct Boot<'a> {
    pub account: &'a str,
    pub instance: Instance,
    pub instance_type: InstanceType,
    pub kubernetes_version: Option<String>,
    /// The only copy. A group's members share it with their template.
    pub user_data: Arc<UserData>,
}

/// Told of each change once, in order, as it happens. Ids are unique across accounts.
///
/// The whole cloud waits for each method, so slow work belongs in a task.
pub trait Guests {
    fn booted(&mut self, _boot: Boot<'_>) {}

    fn stopped(&mut self, _instance: &str) {}

    fn started(&mut self, _instance: &str) {}

    /// The instance is terminated. It may never have booted.
    fn ended(&mut self, _instance: &str) {}

    /// The instance is no longer listed, so nobody can ask for its logs.
    fn forgotten(&mut self, _instance: &str) {}

    fn logs(&mut self, _instance: &Instance) -> Vec<String> {
        Vec::new()
    }

    /// For an instance that is not terminated.
    fn node(&self, _instance: &str) -> NodeReport {
        NodeReport::default()
    }

    /// Keeps kubeadm from running on the instance, which may still be pending. False if it is too late.
    fn hold(&mut self, _instance: &str) -> bool {
        true
    }

    fn release(&mut self, _instance: &str) {}

    /// Returns the balancer's host and port. A refusal, such as `PortInUse`, fails the create.
    fn open_balancer(
        &mut self,
        _account: &str,
        balancer: &str,
        request: &CreateLoadBalancer,
    ) -> Result<(String, u16), Refusal> {
        Ok((format!("{balancer}.invalid"), request.port.unwrap_or(6443)))
    }

    /// Its targets go with it.
    fn close_balancer(&mut self, _balancer: &str) {}

    /// The instance may still be pending.
    fn registered(&mut self, _balancer: &str, _instance: &str) {}

    fn deregistered(&mut self, _balancer: &str, _instance: &str) {}
}

/// Nothing runs on the instances, and the balancers listen nowhere.
impl Guests for () {}
