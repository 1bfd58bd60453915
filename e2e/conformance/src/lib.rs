//! Checks any Cluster API infrastructure provider against the contract.
//!
//! The interface is the command line, which [`main`] runs. Hidden items are internal, and may change.

mod cli;
#[doc(hidden)]
pub mod config;
mod init;
#[doc(hidden)]
pub mod launch;
mod lint;
mod report;
mod rules;
mod run;

use std::{ffi::OsString, process::ExitCode};

/// Runs `capi-conformance` with these arguments, of which the first is the program's name.
///
/// The code is 0 if no MUST rule failed, 1 if one did, and 2 if the command could not run. It starts its own async
/// runtime, so call it from outside one.
pub fn main(arguments: impl IntoIterator<Item = impl Into<OsString> + Clone>) -> ExitCode {
    ExitCode::from(cli::main(arguments))
}

/// Internal: the command line's definition, for generated reference pages.
#[doc(hidden)]
pub fn command() -> clap::Command {
    <cli::Cli as clap::CommandFactory>::command()
}

/// Internal: the page `docs/conformance-rules.md`.
#[doc(hidden)]
pub fn rules_markdown() -> String {
    rules::docs::page()
}
