//! A load balancer's life. It runs at once, and ends at once.

use fakecloud_sdk::{Code, CreateLoadBalancer, LoadBalancer, State};

use super::catalogue::Region;
use super::table::{Claim, Resource, Serial};
use super::tags::{self, Packed};
use super::{Guests, Refusal, Scope, catalogue};

/// One version of a load balancer.
#[derive(Clone)]
pub struct Balancer {
    name: String,
    state: State,
    host: String,
    port: u16,
    pub targets: Vec<String>,
    region: &'static Region,
    network: Option<String>,
    tags: Packed,
}

impl Balancer {
    pub fn remains(request: &CreateLoadBalancer, region: &'static Region) -> Result<Self, Refusal> {
        catalogue::check_name(&request.name)?;
        tags::check(&request.tags)?;
        Ok(Self {
            name: request.name.clone(),
            state: State::Terminated,
            host: String::new(),
            port: 0,
            targets: Vec::new(),
            region,
            network: None,
            tags: Packed::new(&request.tags),
        })
    }

    /// As kubeadm is given it.
    pub fn endpoint(&self) -> String {
        let host = self.host.to_ascii_lowercase();
        match host.contains(':') {
            true => format!("[{host}]:{}", self.port),
            false => format!("{host}:{}", self.port),
        }
    }
}

impl Resource for Balancer {
    const PREFIX: &str = "lb";
    const NOUN: &str = "load balancer";
    type Wire = LoadBalancer;

    fn name(&self) -> &str {
        &self.name
    }

    fn network(&self) -> Option<&str> {
        self.network.as_deref()
    }

    fn tags(&self) -> &Packed {
        &self.tags
    }

    fn is_live(&self) -> bool {
        self.state != State::Terminated
    }

    fn region(&self) -> &'static Region {
        self.region
    }

    fn weight(&self) -> usize {
        self.tags.size() + self.targets.iter().map(String::len).sum::<usize>()
    }

    fn to_wire(&self, id: String) -> LoadBalancer {
        let Self {
            name,
            state,
            host,
            port,
            targets,
            region,
            network,
            tags,
        } = self.clone();
        LoadBalancer {
            id,
            name,
            state,
            region: region.name.into(),
            network,
            host,
            port,
            targets,
            tags: tags.unpack(),
        }
    }
}

type Answer = Result<LoadBalancer, Refusal>;

impl<G: Guests> Scope<'_, G> {
    pub(super) fn create_balancer(
        &mut self,
        key: Option<String>,
        request: CreateLoadBalancer,
    ) -> Answer {
        let claim = Claim::new(key, &request)?;
        if let Some(serial) = self.account.balancers.replay(&claim)? {
            return self.account.balancers.reply(serial);
        }
        catalogue::check_name(&request.name)?;
        tags::check(&request.tags)?;
        if request.port == Some(0) {
            return Err(Refusal::invalid(
                "port",
                "a port is from 1 to 65535; leave it out to get a free one",
            ));
        }
        self.account
            .balancers
            .check_quota(self.shared.config.quota)?;
        if let Some(id) = &request.network {
            self.whole_network(id)?;
        }
        let serial = self.next_serial();
        let id = self.account.balancers.id(serial);
        let (host, port) = self
            .shared
            .guests
            .open_balancer(&self.account.id, &id, &request)?;
        let tags = Packed::new(&request.tags);
        let balancer = Balancer {
            name: request.name,
            state: State::Running,
            host,
            port,
            targets: Vec::new(),
            region: self.home_region(),
            network: request.network,
            tags,
        };
        self.account
            .balancers
            .insert(self.now, serial, claim, balancer);
        self.changed = true;
        self.account.balancers.reply(serial)
    }

    pub(super) fn delete_balancer(&mut self, id: &str) -> Answer {
        let (serial, balancer) = self.account.balancers.find(id)?;
        if balancer.is_live() {
            self.put_balancer(
                serial,
                Balancer {
                    state: State::Terminated,
                    targets: Vec::new(),
                    ..balancer
                },
            );
            self.retire(serial);
            self.shared.guests.close_balancer(id);
        }
        self.account.balancers.reply(serial)
    }

    pub(super) fn register(&mut self, id: &str, instance: &str) -> Answer {
        let (serial, mut balancer) = self.account.balancers.find(id)?;
        if !balancer.is_live() {
            return Err(Refusal::new(
                Code::InvalidState,
                format!("the load balancer {id} is terminated"),
            ));
        }
        if !balancer.targets.iter().any(|target| target == instance) {
            self.account
                .instances
                .find(instance)?
                .1
                .check_usable(instance)?;
            balancer.targets.push(instance.to_owned());
            self.put_balancer(serial, balancer);
            self.shared.guests.registered(id, instance);
        }
        self.account.balancers.reply(serial)
    }

    pub(super) fn deregister(&mut self, id: &str, instance: &str) -> Answer {
        let (serial, mut balancer) = self.account.balancers.find(id)?;
        if let Some(position) = balancer
            .targets
            .iter()
            .position(|target| target == instance)
        {
            balancer.targets.remove(position);
            self.put_balancer(serial, balancer);
            self.shared.guests.deregistered(id, instance);
        }
        self.account.balancers.reply(serial)
    }

    /// Before an id is used again. Its next instance must not be born behind a load balancer.
    pub(super) fn drop_target(&mut self, instance: &str) {
        let holds = |_, it: &Balancer| it.targets.iter().any(|target| target == instance);
        while let Some(id) = self.account.balancers.first_live(holds) {
            _ = self.deregister(&id, instance);
        }
    }

    fn put_balancer(&mut self, serial: Serial, balancer: Balancer) {
        self.account.balancers.update(self.now, serial, balancer);
        self.updated(serial);
    }
}
