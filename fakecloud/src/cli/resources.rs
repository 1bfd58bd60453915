//! `fakecloud instances` and `fakecloud load-balancers`.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use clap::{Args, Subcommand};
use fakecloud_sdk::{
    Client, CreateInstance, CreateLoadBalancer, State, Tags, UpdateTags, UserData, limits,
};

use super::operations::made;
use super::output::{Format, tag_section};

#[derive(Debug, Subcommand)]
pub enum Instances {
    /// List instances, terminated ones too
    List(Filter),
    /// Show one instance, with its tags
    Get { id: String },
    /// Launch an instance
    Create {
        #[command(flatten)]
        new: New,
        #[command(flatten)]
        launch: Launch,
        /// The zone [default: the region's first]
        #[arg(long)]
        zone: Option<String>,
        /// The network that it goes into
        #[arg(long, value_name = "ID")]
        network: Option<String>,
    },
    /// Stop an instance. It keeps its id and addresses
    Stop { id: String },
    /// Start a stopped instance
    Start { id: String },
    /// End an instance for good
    Terminate { id: String },
    /// Set and remove an instance's tags
    Tag(Retag),
    /// Print what an instance wrote to its console
    Logs { id: String },
    /// Say whether an instance has a Kubernetes Node, and why not
    Node { id: String },
    /// Keep kubeadm from running on an instance that has not joined yet. The fault hold-boot holds new ones
    Hold { id: String },
    /// Let a held instance run kubeadm
    Release { id: String },
    /// Print the SHA-256 of the user data that an instance was given
    UserDataDigest { id: String },
}

#[derive(Debug, Subcommand)]
pub enum LoadBalancers {
    /// List load balancers, terminated ones too
    List(Filter),
    /// Show one load balancer, with its tags
    Get { id: String },
    /// Open a load balancer
    Create {
        #[command(flatten)]
        new: New,
        /// The port to listen on [default: a free one]
        #[arg(long)]
        port: Option<u16>,
        /// The network that it goes into
        #[arg(long, value_name = "ID")]
        network: Option<String>,
    },
    /// Add an instance to a load balancer's targets
    Register { balancer: String, instance: String },
    /// Take an instance out of a load balancer's targets
    Deregister { balancer: String, instance: String },
    /// Print the ids of the instances behind an endpoint, one on a line. With no load balancer there, print nothing
    Targets {
        /// The load balancer's host
        #[arg(long)]
        host: String,
        /// The load balancer's port
        #[arg(long)]
        port: u16,
    },
    /// Close a load balancer for good
    Delete { id: String },
}

#[derive(Debug, Args)]
pub struct Filter {
    /// Only those with this tag. Repeat it to require several
    #[arg(long = "tag", value_name = "KEY=VALUE", value_parser = tag)]
    tags: Vec<(String, String)>,
    /// Leave out what is terminated
    #[arg(long)]
    live: bool,
}

#[derive(Debug, Args)]
pub struct Retag {
    pub id: String,
    /// The tags to set. Others stay
    #[arg(value_name = "KEY=VALUE", value_parser = tag, required_unless_present = "remove")]
    set: Vec<(String, String)>,
    /// A tag to remove. Repeat it for several
    #[arg(long, value_name = "KEY")]
    remove: Vec<String>,
}

#[derive(Debug, Args)]
pub struct Label {
    /// Names need not be unique
    name: String,
    /// A tag. Repeat it for several
    #[arg(long = "tag", value_name = "KEY=VALUE", value_parser = tag)]
    tags: Vec<(String, String)>,
}

#[derive(Debug, Args)]
pub struct New {
    #[command(flatten)]
    pub label: Label,
    /// Repeating the command with the same key makes nothing new [default: a random key]
    #[arg(long, value_name = "KEY")]
    idempotency_key: Option<String>,
}

#[derive(Debug, Args)]
pub struct Launch {
    /// The instance type
    #[arg(long = "type", value_name = "TYPE", default_value = "small")]
    instance_type: String,
    /// The image to boot
    #[arg(long, default_value = "acme-linux")]
    image: String,
    /// The disk's size
    #[arg(long, value_name = "GIB", default_value_t = 20)]
    disk_gib: u32,
    /// The Kubernetes that the image has installed, such as v1.34.0
    #[arg(long, value_name = "VERSION")]
    kubernetes_version: Option<String>,
    /// Give it a public address too
    #[arg(long)]
    public_ip: bool,
    /// Let the cloud reclaim it
    #[arg(long)]
    spot: bool,
    /// A file to boot from
    #[arg(long, value_name = "FILE")]
    user_data_file: Option<PathBuf>,
}

impl Instances {
    pub async fn run(self, client: &Client, format: Format) -> anyhow::Result<String> {
        let instance = match self {
            Self::List(filter) => {
                let mut instances = client.instances(&filter.pairs()).await?;
                instances.retain(|instance| filter.admits(&instance.state));
                return format.many(&instances);
            }
            Self::UserDataDigest { id } => {
                let digest = client.user_data_digest(&id).await?;
                return format.lines(&digest, [&digest.sha256]);
            }
            Self::Logs { id } => {
                let logs = client.instance_logs(&id).await?;
                return format.lines(&logs, &logs.lines);
            }
            Self::Node { id } => return format.one(&client.instance_node(&id).await?),
            Self::Hold { id } => return format.one(&client.hold_boot(&id).await?),
            Self::Release { id } => return format.one(&client.release_boot(&id).await?),
            Self::Get { id } => {
                let instance = client.instance(&id).await?;
                return format.with_sections(&instance, &[tag_section(&instance.tags)]);
            }
            Self::Create {
                new,
                launch,
                zone,
                network,
            } => {
                let key = new.key();
                let request = CreateInstance {
                    zone,
                    network,
                    ..launch.request(new.label)?
                };
                let created = client.create_instance(&key, &request).await?;
                return format.one(&made(client, created, Client::instance).await?);
            }
            Self::Tag(retag) => {
                let instance = client.update_tags(&retag.id, &retag.change()).await?;
                return format.with_sections(&instance, &[tag_section(&instance.tags)]);
            }
            Self::Stop { id } => client.stop_instance(&id).await,
            Self::Start { id } => client.start_instance(&id).await,
            Self::Terminate { id } => client.terminate_instance(&id).await,
        };
        format.one(&instance?)
    }
}

impl LoadBalancers {
    pub async fn run(self, client: &Client, format: Format) -> anyhow::Result<String> {
        let balancer = match self {
            Self::List(filter) => {
                let mut balancers = client.load_balancers(&filter.pairs()).await?;
                balancers.retain(|balancer| filter.admits(&balancer.state));
                return format.many(&balancers);
            }
            Self::Targets { host, port } => {
                // A terminated balancer has no targets, so an earlier one on the same port adds none.
                let host = host.trim_matches(['[', ']']);
                let balancers = client.load_balancers(&[]).await?;
                let targets: Vec<_> = balancers
                    .into_iter()
                    .filter(|balancer| {
                        balancer.host.eq_ignore_ascii_case(host) && balancer.port == port
                    })
                    .flat_map(|balancer| balancer.targets)
                    .collect();
                return format.lines(&targets, &targets);
            }
            Self::Get { id } => {
                let balancer = client.load_balancer(&id).await?;
                return format.with_sections(&balancer, &[tag_section(&balancer.tags)]);
            }
            Self::Create { new, port, network } => {
                let key = new.key();
                let (name, tags) = new.label.into_parts();
                let request = CreateLoadBalancer {
                    name,
                    port,
                    network,
                    tags,
                };
                let created = client.create_load_balancer(&key, &request).await?;
                return format.one(&made(client, created, Client::load_balancer).await?);
            }
            Self::Register { balancer, instance } => client.register(&balancer, &instance).await,
            Self::Deregister { balancer, instance } => {
                client.deregister(&balancer, &instance).await
            }
            Self::Delete { id } => client.delete_load_balancer(&id).await,
        };
        format.one(&balancer?)
    }
}

impl Filter {
    pub fn admits(&self, state: &State) -> bool {
        !self.live || *state != State::Terminated
    }

    pub fn pairs(&self) -> Vec<(&str, &str)> {
        self.tags
            .iter()
            .map(|(key, value)| (key.as_str(), value.as_str()))
            .collect()
    }
}

impl Retag {
    pub fn change(&self) -> UpdateTags {
        UpdateTags {
            set: self.set.iter().cloned().collect(),
            remove: self.remove.clone(),
        }
    }
}

impl Label {
    pub fn into_parts(self) -> (String, Tags) {
        (self.name, self.tags.into_iter().collect())
    }
}

impl New {
    pub fn key(&self) -> String {
        self.idempotency_key
            .clone()
            .unwrap_or_else(|| format!("{:032x}", rand::random::<u128>()))
    }
}

impl Launch {
    /// With no zone or network.
    pub fn request(self, label: Label) -> anyhow::Result<CreateInstance> {
        let (name, tags) = label.into_parts();
        Ok(CreateInstance {
            name,
            zone: None,
            network: None,
            instance_type: self.instance_type,
            image: self.image,
            kubernetes_version: self.kubernetes_version,
            disk_gib: self.disk_gib,
            public_ip: self.public_ip,
            spot: self.spot,
            user_data: self
                .user_data_file
                .as_deref()
                .map(read_user_data)
                .transpose()?
                .unwrap_or_default(),
            tags,
        })
    }
}

fn read_user_data(path: &Path) -> anyhow::Result<UserData> {
    let (mut bytes, most) = (Vec::new(), limits::USER_DATA_BYTES);
    let read = File::open(path).and_then(|file| file.take(most as u64 + 1).read_to_end(&mut bytes));
    read.with_context(|| format!("cannot read the user data in {}", path.display()))?;
    ensure!(
        bytes.len() <= most,
        "{} is too large; user data has at most {most} bytes",
        path.display()
    );
    Ok(UserData(bytes))
}

pub fn tag(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=')
        .map(|(key, value)| (key.into(), value.into()))
        .ok_or("a tag is KEY=VALUE")
}
