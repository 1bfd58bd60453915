//! How the harness looks at moto, and acts behind the provider's back. See `conformance.yaml`.
//!
//! Its lists ask for no tags, so they also show what the provider has failed to mark.

use capi_provider_contract::cloud::{Balancer, Error};
use clap::{Parser, Subcommand};
use cluster_api_provider_ec2::cloud::instances::Reservations;
use cluster_api_provider_ec2::cloud::network::lists::{LISTS, Parts};
use cluster_api_provider_ec2::cloud::query::{Client, Request};
use cluster_api_provider_ec2::cloud::{Credentials, balancers};
use serde::Deserialize;

#[derive(Parser)]
struct Args {
    /// Where moto listens, on loopback
    port: u16,
    region: String,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Each instance that has not ended, with its state and zone
    Instances,
    /// Everything else
    Resources,
    /// The instances behind a load balancer
    Targets { host: String },
    /// An instance's user data, in base64
    UserData { instance: String },
    /// Take an action such as StopInstances
    Act { action: String, instance: String },
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Attribute {
    user_data: Value,
}

#[derive(Deserialize)]
struct Value {
    value: String,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<()> {
    let args = Args::parse();
    let keys = aws_credential_types::Credentials::new("dummy", "dummy", None, None, "moto");
    // Plain HTTP needs no certificates, and loading the system's would slow each call.
    let http = reqwest::Client::builder().no_proxy().tls_certs_only([]);
    let client = Client {
        http: http.build()?,
        endpoint: format!("http://127.0.0.1:{}", args.port),
        region: args.region,
        keys: Credentials(keys),
    };
    Ok(run(&client, args.command).await?)
}

async fn run(client: &Client, command: Command) -> Result<(), Error> {
    match command {
        Command::Instances => {
            // moto never forgets a terminated instance, and takes milliseconds to describe each. With
            // those in it, this list, which the harness asks for all the time, would keep moto busy.
            let states = ["pending", "running", "stopping", "stopped", "shutting-down"];
            let request = Request::ec2("DescribeInstances").filter("instance-state-name", states);
            let reply: Reservations = client.call(request).await?;
            for instance in reply.instances() {
                let state = format!("{:?}", instance.state).to_lowercase();
                println!("{} {state} {}", instance.id, instance.zone);
            }
        }
        Command::Resources => {
            for (_, action, _) in LISTS {
                let reply: Parts = client.call(Request::ec2(action)).await?;
                for part in reply.parts() {
                    println!("{}", part.id);
                }
            }
            for balancer in all_balancers(client).await? {
                println!("{}", balancer.id);
            }
        }
        Command::Targets { host } => {
            for balancer in all_balancers(client).await? {
                if balancer.endpoint.host.as_ref() == Some(&host) {
                    balancer.targets.iter().for_each(|id| println!("{id}"));
                }
            }
        }
        Command::UserData { instance } => {
            let request = Request::ec2("DescribeInstanceAttribute")
                .with("InstanceId", instance)
                .with("Attribute", "userData");
            let reply: Attribute = client.call(request).await?;
            println!("{}", reply.user_data.value);
        }
        Command::Act { action, instance } => {
            let request = Request::ec2(action.leak()).with("InstanceId.1", instance);
            client.send(request).await?;
        }
    }
    Ok(())
}

async fn all_balancers(client: &Client) -> Result<Vec<Balancer>, Error> {
    let mut page = balancers::page(client, None).await?;
    let mut all = page.items;
    while page.next.is_some() {
        page = balancers::page(client, page.next).await?;
        all.append(&mut page.items);
    }
    Ok(all)
}
