//! The command line: the server, and a client for it.

mod account;
mod faults;
mod groups;
mod journal;
mod networks;
mod operations;
mod output;
mod resources;

use std::ffi::OsString;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Context;
use clap::{CommandFactory, Parser, Subcommand};
use fakecloud_sdk::{Client, Code, Error, read_token_file};

use self::output::{Format, printable};
use crate::server;

const EXAMPLES: &str = "Examples:
  echo my-token > token
  fakecloud serve --token-file token &
  export FAKECLOUD_TOKEN_FILE=token
  fakecloud instances create web-1 --tag team=web
  fakecloud instances list -o json
  fakecloud faults add error --probability 0.2
  fakecloud journal";

/// A simulated cloud with the habits and faults of real ones
#[derive(Debug, Parser)]
#[command(name = "fakecloud", version, after_help = EXAMPLES)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// The cloud that client commands call
    #[arg(long, global = true, help_heading = "Connection", value_name = "URL")]
    #[arg(
        env = "FAKECLOUD_ENDPOINT",
        hide_env_values = true,
        default_value = "http://127.0.0.1:8080"
    )]
    endpoint: String,
    /// For `serve`, one `TOKEN [ACCOUNT]` on each line. Client commands use the first token
    #[arg(long, global = true, help_heading = "Connection", value_name = "FILE")]
    #[arg(env = "FAKECLOUD_TOKEN_FILE", hide_env_values = true)]
    token_file: Option<PathBuf>,
    /// The region of the resources that a command lists, makes or changes [default: all; region-1 for a create or a client]
    #[arg(long, global = true, help_heading = "Connection")]
    #[arg(env = "FAKECLOUD_REGION", hide_env_values = true)]
    region: Option<String>,
    /// Fail unless the token belongs to this account
    #[arg(
        long,
        global = true,
        help_heading = "Connection",
        value_name = "ACCOUNT"
    )]
    expected_account: Option<String>,
}

#[derive(Debug, Subcommand)]
enum Command {
    /// Run the cloud, with a console for browsers at /console. It keeps everything in memory
    #[command(
        after_help = "Example:\n  fakecloud serve --token-file token --listen 127.0.0.1:0 --boot-time 500ms"
    )]
    Serve(server::Options),
    /// List, launch, stop and end instances
    #[command(
        after_help = "Examples:\n  fakecloud instances list --tag team=web\n  fakecloud instances stop ID"
    )]
    Instances {
        #[command(subcommand)]
        command: resources::Instances,
        #[command(flatten)]
        options: ResourceOptions,
    },
    /// List, make, resize and delete instance groups
    #[command(
        after_help = "Examples:\n  fakecloud groups create web --size 3\n  fakecloud groups members ID -o id"
    )]
    Groups {
        #[command(subcommand)]
        command: groups::Groups,
        #[command(flatten)]
        options: ResourceOptions,
    },
    /// List and change load balancers
    #[command(after_help = "Example:\n  fakecloud load-balancers create api --port 6443")]
    LoadBalancers {
        #[command(subcommand)]
        command: resources::LoadBalancers,
        #[command(flatten)]
        options: ResourceOptions,
    },
    /// List, make and delete networks and their subnets
    #[command(after_help = networks::EXAMPLES)]
    Networks {
        #[command(subcommand)]
        command: networks::Networks,
        #[command(flatten)]
        options: ResourceOptions,
    },
    /// Show creates that end later. The cloud has them with `serve --operation-time`
    #[command(
        after_help = "Examples:\n  fakecloud operations list\n  fakecloud operations wait ID"
    )]
    Operations {
        #[command(subcommand)]
        command: operations::Operations,
        #[command(flatten)]
        options: ResourceOptions,
    },
    /// Show the token's account, and the limits that the cloud states to it
    Account(ResourceOptions),
    /// Show the regions, a region's zones, the instance types and the images
    Catalogue(ResourceOptions),
    /// Make the cloud misbehave for your account
    #[command(after_help = faults::EXAMPLES)]
    Faults {
        #[command(subcommand)]
        command: faults::Faults,
        #[command(flatten)]
        format: Format,
    },
    /// Show the calls that your account made, and what they did
    #[command(
        after_help = "Examples:\n  fakecloud journal --failed\n  fakecloud journal --resource ID\n  fakecloud journal --counters"
    )]
    Journal {
        #[command(flatten)]
        command: journal::Options,
        #[command(flatten)]
        format: Format,
    },
    /// Print a completion script for a shell
    #[command(after_help = "Example:\n  source <(fakecloud completions bash)")]
    Completions { shell: clap_complete::Shell },
}

#[derive(Debug, clap::Args)]
struct ResourceOptions {
    #[command(flatten)]
    format: Format,
    /// Meet faults, lag and the rate limit as a provider does. Without it you are an operator, who sees the truth
    #[arg(long, global = true)]
    as_client: bool,
}

/// The whole command line, for generating its reference. Internal.
pub fn command() -> clap::Command {
    Cli::command()
}

/// Runs the program. The first argument is its name. It starts a runtime, so call it outside of one. Internal.
pub fn main(args: impl IntoIterator<Item = impl Into<OsString> + Clone>) -> ExitCode {
    let cli = Cli::parse_from(args);
    // The model has one lock, so a second thread would add little but wake-ups and a heap of its own.
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .context("cannot start threads");
    let output = runtime.and_then(|runtime| runtime.block_on(cli.run()));
    let result = output.and_then(|output| match io::stdout().write_all(output.as_bytes()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(error).context("cannot write the output")
        }
        _ => Ok(()),
    });
    let Err(error) = result else {
        return ExitCode::SUCCESS;
    };
    let fix = match error.downcast_ref::<Error>() {
        Some(Error::Transport { .. }) => {
            "; check --endpoint, and that `fakecloud serve` is running"
        }
        Some(error) if error.code() == Some(Code::Unauthorized) => "; check --token-file",
        _ => "",
    };
    let _ = writeln!(
        io::stderr(),
        "fakecloud: {}{fix}",
        printable(&format!("{error:#}"))
    );
    ExitCode::FAILURE
}

impl Cli {
    /// Returns what to print.
    async fn run(self) -> anyhow::Result<String> {
        let token_file = || -> anyhow::Result<&Path> {
            self.token_file
                .as_deref()
                .context("no token file; give --token-file FILE, or set FAKECLOUD_TOKEN_FILE")
        };
        let client = |as_client: bool| -> anyhow::Result<Client> {
            let mut client =
                Client::new(&self.endpoint)?.with_token(read_token_file(token_file()?)?);
            if let Some(region) = &self.region {
                client = client.in_region(region);
            }
            if let Some(account) = &self.expected_account {
                client = client.with_account(account);
            }
            Ok(if as_client {
                client
            } else {
                client.as_operator()
            })
        };
        match self.command {
            Command::Serve(options) => {
                server::log::start().context("cannot start threads")?;
                server::serve(options, token_file()?)
                    .await
                    .map(|()| String::new())
            }
            Command::Instances { command, options } => {
                command
                    .run(&client(options.as_client)?, options.format)
                    .await
            }
            Command::Groups { command, options } => {
                command
                    .run(&client(options.as_client)?, options.format)
                    .await
            }
            Command::LoadBalancers { command, options } => {
                command
                    .run(&client(options.as_client)?, options.format)
                    .await
            }
            Command::Networks { command, options } => {
                command
                    .run(&client(options.as_client)?, options.format)
                    .await
            }
            Command::Faults { command, format } => command.run(&client(false)?, format).await,
            Command::Journal { command, format } => command.run(&client(false)?, format).await,
            Command::Operations { command, options } => {
                command
                    .run(&client(options.as_client)?, options.format)
                    .await
            }
            Command::Account(options) => options
                .format
                .one(&client(options.as_client)?.account().await?),
            Command::Catalogue(options) => {
                account::catalogue(&client(options.as_client)?, options.format).await
            }
            Command::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut command(), "fakecloud", &mut script);
                Ok(String::from_utf8(script)?)
            }
        }
    }
}
