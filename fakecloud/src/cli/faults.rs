//! `fakecloud faults`.

use std::time::Duration;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Args, Subcommand};
use fakecloud_sdk::{Client, Code, Effect, Fault, Operation};
use serde::de::DeserializeOwned;

use super::output::Format;
use super::resources::tag;

pub const EXAMPLES: &str = "Examples:
  fakecloud faults add error --probability 0.2
  fakecloud faults add lose-reply --operation create-instance --count 1
  fakecloud faults add no-capacity --zone zone-b
  fakecloud faults add latency 3s
  fakecloud faults clear";

#[derive(Debug, Subcommand)]
pub enum Faults {
    /// List the faults that are set, and how often each has fired
    List,
    /// Set a fault
    #[command(after_help = EXAMPLES, subcommand_value_name = "EFFECT", subcommand_help_heading = "Effects")]
    Add {
        #[command(subcommand)]
        effect: Kind,
        #[command(flatten)]
        calls: Calls,
    },
    /// Remove one fault
    Remove { id: String },
    /// Remove every fault
    Clear,
}

#[derive(Debug, Args)]
pub struct Calls {
    /// Only this operation. Repeat it for several [default: all that the effect can apply to]
    #[arg(
        long = "operation",
        global = true,
        value_name = "OPERATION",
        value_delimiter = ','
    )]
    #[arg(value_parser = operations())]
    operations: Vec<Operation>,
    /// Spare this many matching calls first
    #[arg(long, global = true, value_name = "N", default_value_t = 0)]
    skip: u64,
    /// Fire this many times [default: until removed]
    #[arg(long, global = true, value_name = "N")]
    count: Option<u64>,
    /// The chance of firing on a matching call, up to 1 [default: 1]
    #[arg(long, global = true, value_name = "P", value_parser = probability)]
    probability: Option<f64>,
}

#[derive(Debug, Subcommand)]
pub enum Kind {
    /// The call fails, and has no effect
    Error(Failure),
    /// The call takes effect, and then fails
    ErrorAfter(Failure),
    /// The call takes effect, and the connection closes with no reply
    LoseReply,
    /// The call has no effect, and is never answered
    Hang,
    /// The call takes effect, and is never answered
    HangAfter,
    /// The reply waits
    Latency(Delay),
    /// 429, with this Retry-After
    Throttle(Delay),
    /// Gets and lists show the past, within the consistency window
    Lag(Delay),
    /// A write fails at once, and still takes effect later
    LandLate(Delay),
    /// Addresses come in a random order
    ShuffleAddresses,
    /// The cloud puts a tag of its own on instances
    ForeignTags,
    /// Creates find no capacity
    NoCapacity {
        /// Only in this zone
        #[arg(long)]
        zone: Option<String>,
    },
    /// New instances go from pending to terminated
    FailBoot,
    /// Operations fail, and make nothing. It needs `serve --operation-time`
    FailOperation,
    /// Before each call, the cloud terminates a running spot instance
    ReclaimSpot(Victim),
    /// The account's tokens stop working
    RevokeToken,
    /// Running instances are reported in a state that no client knows
    UnknownState(Victim),
    /// New instances run, but start no kubeadm until `instances release`
    HoldBoot {
        /// Only those with this tag. Repeat it to require several
        #[arg(long = "tag", value_name = "KEY=VALUE", value_parser = tag)]
        tags: Vec<(String, String)>,
    },
}

#[derive(Debug, Args)]
pub struct Failure {
    /// The error's code, such as Internal or Unavailable
    #[arg(long, default_value = "Internal", value_parser = from_wire::<Code>)]
    code: Code,
}

#[derive(Debug, Args)]
pub struct Delay {
    /// Such as 500ms or 3s
    #[arg(default_value = "2s", value_parser = humantime::parse_duration)]
    time: Duration,
}

#[derive(Debug, Args)]
pub struct Victim {
    /// Only this instance
    #[arg(long, value_name = "ID")]
    instance: Option<String>,
}

impl Faults {
    pub async fn run(self, client: &Client, format: Format) -> anyhow::Result<String> {
        match self {
            Self::List => format.many(&client.faults().await?),
            Self::Add { effect, calls } => {
                let mut fault = Fault::new(effect.into()).after(calls.skip);
                (fault.operations, fault.count, fault.probability) =
                    (calls.operations, calls.count, calls.probability);
                format.one(&client.add_fault(&fault).await?)
            }
            Self::Remove { id } => format.one(&client.remove_fault(&id).await?),
            Self::Clear => Ok(client.clear_faults().await.map(|()| String::new())?),
        }
    }
}

impl From<Kind> for Effect {
    fn from(kind: Kind) -> Self {
        let ms = |delay: Delay| delay.time.as_millis().try_into().unwrap_or(u64::MAX);
        match kind {
            Kind::Error(Failure { code }) => Self::Error { code },
            Kind::ErrorAfter(Failure { code }) => Self::ErrorAfter { code },
            Kind::LoseReply => Self::LoseReply,
            Kind::Hang => Self::Hang,
            Kind::HangAfter => Self::HangAfter,
            Kind::Latency(delay) => Self::Latency { ms: ms(delay) },
            Kind::Throttle(delay) => Self::Throttle {
                seconds: ms(delay).div_ceil(1000),
            },
            Kind::Lag(delay) => Self::Lag { ms: ms(delay) },
            Kind::LandLate(delay) => Self::LandLate { ms: ms(delay) },
            Kind::ShuffleAddresses => Self::ShuffleAddresses,
            Kind::ForeignTags => Self::ForeignTags,
            Kind::NoCapacity { zone } => Self::NoCapacity { zone },
            Kind::FailBoot => Self::FailBoot,
            Kind::FailOperation => Self::FailOperation,
            Kind::ReclaimSpot(Victim { instance }) => Self::ReclaimSpot { instance },
            Kind::RevokeToken => Self::RevokeToken,
            Kind::UnknownState(Victim { instance }) => Self::UnknownState { instance },
            Kind::HoldBoot { tags } => Self::HoldBoot {
                tags: tags.into_iter().collect(),
            },
        }
    }
}

fn operations() -> impl TypedValueParser<Value = Operation> {
    // clap wants names that live as long as the program.
    static NAMES: std::sync::LazyLock<Vec<String>> =
        std::sync::LazyLock::new(|| Operation::ALL.iter().map(Operation::to_string).collect());
    PossibleValuesParser::new(NAMES.iter().map(String::as_str)).try_map(|name| from_wire(&name))
}

/// JSON would carry NaN as no probability at all, which means always.
fn probability(text: &str) -> Result<f64, &'static str> {
    text.parse()
        .ok()
        .filter(|number: &f64| number.is_finite())
        .ok_or("a probability is a number such as 0.2")
}

fn from_wire<T: DeserializeOwned>(name: &str) -> serde_json::Result<T> {
    serde_json::from_value(name.into())
}
