use std::io::IsTerminal;

use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::util::SubscriberInitExt;
use tracing_subscriber::{Layer, fmt};

use super::flags::{Flags, LogFormat};

impl Flags {
    /// Sends the log of this library, and of the crates of these names, to stderr.
    ///
    /// Other libraries stay silent: they log the bodies of replies, and some of those are Secrets.
    pub fn start_logging(&self, crates: &[&str]) {
        let level = match self.verbosity {
            0 => Level::WARN,
            1..=3 => Level::INFO,
            _ => Level::DEBUG,
        };
        let ours = Targets::new()
            .with_target(env!("CARGO_CRATE_NAME"), level)
            .with_targets(crates.iter().map(|name| (*name, level)));
        // Without the last setting, a closed stderr would make each line panic.
        let lines = fmt::layer()
            .with_writer(std::io::stderr)
            .with_target(false)
            .log_internal_errors(false);
        let lines = match self.logging_format {
            LogFormat::Text => lines.with_ansi(std::io::stderr().is_terminal()).boxed(),
            LogFormat::Json => lines
                .json()
                .flatten_event(true)
                .with_span_list(false)
                .boxed(),
        };
        tracing_subscriber::registry().with(lines).with(ours).init();
    }
}
