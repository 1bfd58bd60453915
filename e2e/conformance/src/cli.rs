//! The command line.

use std::{
    ffi::OsString,
    io::{self, IsTerminal, Write},
    path::PathBuf,
    time::Instant,
};

use anyhow::{Context, Result, ensure};
use clap::{Args, Parser, Subcommand, ValueEnum};

use crate::{
    config::Config,
    init,
    lint::{self, Contracts},
    report::{Facts, Format, Report, Scrubber, Terms, Waivers, files},
    rules::{self, Selection, Stage, docs},
    run,
};

const EXAMPLES: &str = "\
Examples:
  capi-conformance lint infrastructure-components.yaml metadata.yaml
  kustomize build config/default | capi-conformance lint -
  capi-conformance lint --contract v1beta2 out/ templates/
  capi-conformance init infrastructure-components.yaml > conformance.yaml
  capi-conformance run conformance.yaml --report junit=conformance.xml
  capi-conformance run conformance.yaml --only 'machine-pause*'
  capi-conformance rules machine-finalizer

Exit codes:
  0  every MUST rule that applies passed, or was skipped or waived by name
  1  a MUST rule failed (with --strict: any rule)
  2  it could not run, or could not check a MUST rule";

/// Checks a Cluster API infrastructure provider against the contract.
#[derive(Parser)]
#[command(name = "capi-conformance", version, after_help = EXAMPLES)]
pub struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Check CRDs, a components file and metadata.yaml, offline
    #[command(
        after_help = "Examples:\n  capi-conformance lint out/infrastructure-components.yaml metadata.yaml\n  \
        capi-conformance lint config/crd/bases\n  kustomize build config/default | capi-conformance lint - --strict"
    )]
    Lint {
        /// YAML or JSON files (32 MiB each at most), folders of them, or - for standard input
        #[arg(required = true, value_name = "PATH")]
        paths: Vec<PathBuf>,
        /// Judge the files as if this contract were the only one, as it will be from Cluster API v1.16
        #[arg(long, value_enum)]
        contract: Option<OnlyContract>,
        #[command(flatten)]
        reporting: Reporting,
    },
    /// Print a config for `run` to start from
    #[command(
        after_help = "Example:\n  capi-conformance init out/infrastructure-components.yaml > conformance.yaml"
    )]
    Init {
        /// The provider's components file
        components: PathBuf,
        /// Take the samples from this cluster template [default: cluster-template.yaml beside the components, or in templates/]
        #[arg(long, value_name = "FILE")]
        template: Option<PathBuf>,
    },
    /// Check a provider's behaviour on a real API server, and lint its files
    #[command(after_help = "Examples:\n  capi-conformance run conformance.yaml\n  \
        capi-conformance run conformance.yaml --var REGION=eu-1 --only MUST --report junit=out.xml\n  \
        capi-conformance run conformance.yaml --kubeconfig ~/.kube/config")]
    Run {
        /// The provider's config file
        #[arg(value_name = "CONFIG", default_value = "conformance.yaml")]
        config: PathBuf,
        /// Use this cluster, where the provider is installed, in place of a local testbed
        #[arg(long, value_name = "FILE")]
        kubeconfig: Option<PathBuf>,
        /// Set a variable, over the config and the environment; may be repeated
        #[arg(long, value_name = "NAME=VALUE", value_parser = pair)]
        var: Vec<(String, String)>,
        /// Keep the logs of the manager and the helpers, and the objects, in this folder, with secrets hidden
        #[arg(long, value_name = "DIR")]
        logs: Option<PathBuf>,
        /// Print no progress
        #[arg(short, long)]
        quiet: bool,
        #[command(flatten)]
        reporting: Reporting,
    },
    /// List the rules, or explain one
    #[command(
        after_help = "Examples:\n  capi-conformance rules\n  capi-conformance rules crd-scope\n  \
        capi-conformance rules 'move-*' --output json"
    )]
    Rules {
        /// A rule's id, a pattern with *, or a level
        id: Option<String>,
        /// The format
        #[arg(short, long, value_enum, default_value_t = Listing::Text)]
        output: Listing,
    },
    /// Print a completion script for a shell
    #[command(after_help = "Example:\n  source <(capi-conformance completions bash)")]
    Completions { shell: clap_complete::Shell },
}

#[derive(Clone, Copy, ValueEnum)]
enum OnlyContract {
    V1beta2,
}

#[derive(Clone, Copy, ValueEnum)]
enum Listing {
    Text,
    Json,
    Markdown,
}

#[derive(Args)]
struct Reporting {
    /// The format of the report on standard output
    #[arg(short, long, value_enum, default_value_t = Format::Text)]
    output: Format,
    /// Also write a report to a file, such as junit=out.xml; may be repeated
    #[arg(long, value_name = "FORMAT=FILE", value_parser = report_file)]
    report: Vec<(Format, PathBuf)>,
    /// Check only these rules: ids, patterns with *, or levels
    #[arg(long, value_name = "RULES", value_delimiter = ',')]
    only: Vec<String>,
    /// Do not check these rules; they are reported as skipped
    #[arg(long, value_name = "RULES", value_delimiter = ',')]
    skip: Vec<String>,
    /// Accept a known failure, which stays in the report; may be repeated
    #[arg(long, value_name = "ID=REASON", value_parser = waiver)]
    waive: Vec<(String, String)>,
    /// Exit with 1 when a rule of any level fails
    #[arg(long)]
    strict: bool,
}

fn pair(text: &str) -> Result<(String, String)> {
    let (name, value) = text
        .split_once('=')
        .context("expected two parts joined by =")?;
    Ok((name.to_owned(), value.to_owned()))
}

fn report_file(text: &str) -> Result<(Format, PathBuf)> {
    let (format, file) = pair(text)?;
    Ok((
        Format::from_str(&format, true)
            .ok()
            .context("the format is text, json, junit or markdown")?,
        file.into(),
    ))
}

fn waiver(text: &str) -> Result<(String, String)> {
    let (id, reason) = pair(text)?;
    rules::find(&id)?;
    ensure!(!reason.trim().is_empty(), "a waiver needs a reason");
    Ok((id, reason))
}

pub fn main(arguments: impl IntoIterator<Item = impl Into<OsString> + Clone>) -> u8 {
    let cli = match Cli::try_parse_from(arguments) {
        Ok(cli) => cli,
        Err(error) => {
            _ = error.print();
            return if error.use_stderr() { 2 } else { 0 };
        }
    };
    let scrubber = Scrubber::default();
    execute(cli.command, &scrubber).unwrap_or_else(|error| {
        _ = writeln!(
            io::stderr(),
            "error: {}",
            scrubber.lines(&format!("{error:#}"))
        );
        2
    })
}

fn execute(command: Command, scrubber: &Scrubber) -> Result<u8> {
    match command {
        Command::Lint {
            paths,
            contract,
            reporting,
        } => {
            let contracts = contract.map_or(Contracts::Both, |OnlyContract::V1beta2| {
                Contracts::OnlyV1Beta2
            });
            let terms = reporting.terms(Stage::Lint, contracts, Waivers::new())?;
            reporting.report(&terms, &paths, scrubber, || {
                lint::lint(&lint::read(&paths)?, contracts)
            })
        }
        Command::Init {
            components,
            template,
        } => {
            print(&init::config(&components, template.as_deref())?)?;
            Ok(0)
        }
        Command::Run {
            config,
            kubeconfig,
            var,
            logs,
            quiet,
            reporting,
        } => {
            let config = Config::load_hiding(&config, &var, scrubber.clone())?;
            let terms = reporting.terms(Stage::Run, Contracts::Both, config.file.waive.clone())?;
            let mut inputs = config.inputs();
            inputs.extend(kubeconfig.clone());
            let settings = run::Settings {
                kubeconfig: kubeconfig.as_deref(),
                logs: logs.as_deref(),
                quiet,
            };
            reporting.report(&terms, &inputs, scrubber, || {
                run::run(config, &terms.selection, &settings)
            })
        }
        Command::Rules { id, output } => {
            let found = rules::matching(id.as_deref().unwrap_or("*"))?;
            print(&match (output, id) {
                (Listing::Text, None) => docs::list(&found),
                (Listing::Text, Some(_)) => found
                    .iter()
                    .map(|rule| docs::describe(rule))
                    .collect::<Vec<_>>()
                    .join("\n"),
                (Listing::Json, _) => {
                    serde_json::to_string_pretty(&Vec::from_iter(
                        found.into_iter().map(docs::json),
                    ))? + "\n"
                }
                (Listing::Markdown, None) => docs::page(),
                (Listing::Markdown, Some(_)) => docs::table(&found),
            })?;
            Ok(0)
        }
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(
                shell,
                &mut crate::command(),
                "capi-conformance",
                &mut script,
            );
            print(&String::from_utf8_lossy(&script))?;
            Ok(0)
        }
    }
}

impl Reporting {
    fn terms(&self, stage: Stage, contracts: Contracts, mut waivers: Waivers) -> Result<Terms> {
        waivers.extend(self.waive.iter().cloned());
        let terms = Terms {
            stage,
            selection: Selection::new(&self.only, &self.skip)?,
            waivers,
            strict: self.strict,
            migration: contracts == Contracts::OnlyV1Beta2,
        };
        ensure!(
            rules::all().any(|rule| terms.selection.checks(rule) && terms.covers(rule)),
            "--only and --skip leave no rule that `{stage}` checks"
        );
        Ok(terms)
    }

    fn report(
        &self,
        terms: &Terms,
        inputs: &[PathBuf],
        scrubber: &Scrubber,
        check: impl FnOnce() -> Result<Facts>,
    ) -> Result<u8> {
        let started = Instant::now();
        // Opened first: a long run must not end in a report that cannot be written, or leave an old one in place.
        let files = files::open(&self.report, inputs)?;
        let report = Report::new(check()?, terms, scrubber, started.elapsed());
        for (format, mut file) in files {
            file.write_all(report.render(format, false)?.as_bytes())
                .context("cannot write a report")?;
        }
        let colour = io::stdout().is_terminal()
            && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
        print(&report.render(self.output, colour)?)?;
        if let Some(error) = &report.error {
            _ = writeln!(io::stderr(), "error: {error}");
        }
        Ok(report.exit_code)
    }
}

/// A reader that has seen enough, such as `head`, is no error.
fn print(text: &str) -> Result<()> {
    match io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(error).context("cannot write to standard output")
        }
        _ => Ok(()),
    }
}
