//! `cargo dev upstream`: Cluster API's own e2e specs, from the Go module in `e2e/upstream`.

mod site;

use std::fs;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use capi_testbed::{Program, Scratch};
use futures::{StreamExt, stream};
use site::{Place, Site};

use crate::dist::{self, PROVIDER, VERSION};

const MODULE: &str = "e2e/upstream";
/// Ginkgo stops a spec after an hour, and then cleans up. This is for a process that does neither.
const LONGEST_SPEC: Duration = Duration::from_secs(90 * 60);

#[derive(clap::Args)]
pub struct Options {
    /// The specs to run, such as QuickStart [default: all]
    #[arg(value_name = "SPEC")]
    specs: Vec<String>,
    /// Print the specs' names, and run none
    #[arg(long)]
    list: bool,
    /// Use this management cluster, which has the provider installed, and the token in ACME_TOKEN [default: a testbed, with Cluster API from CAPI_PROGRAMS]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// How many specs to run at once
    #[arg(long, value_name = "N", default_value_t = 4, value_parser = clap::value_parser!(u16).range(1..))]
    jobs: u16,
    /// Where to keep logs and dumped objects, in a new folder for each run [default: target/upstream]
    #[arg(long, value_name = "FOLDER")]
    artifacts: Option<PathBuf>,
}

/// `fakecloud` is the command of the fake cloud: one of the workspace's programs, and its first arguments.
pub async fn run(root: &Path, options: &Options, fakecloud: &[&str]) -> Result<()> {
    let artifacts = options.artifacts.clone();
    let artifacts = std::path::absolute(artifacts.unwrap_or(root.join("target/upstream")))?;
    if options.list {
        println!("{}", Suite::build(root)?.names()?.join("\n"));
        return Ok(());
    }
    let place = Place::choose(options.kubeconfig.as_deref())?;
    let suite = Suite::build(root)?;
    let specs = choose(suite.names()?, &options.specs)?;
    let folder = new_folder(&artifacts)?;
    let site = Site::start(root, place, fakecloud).await?;

    println!("Logs and dumped objects go in {}", folder.display());
    let verdicts: Vec<bool> = stream::iter(&specs)
        .map(|spec| suite.judge(spec, &site, &folder))
        .buffer_unordered(options.jobs.into())
        .collect()
        .await;
    let passed = verdicts.iter().filter(|&&passed| passed).count();
    println!("{passed} of {} passed", specs.len());

    site.keep_logs(&folder)?;
    site.check_cloud_is_empty()?;
    ensure!(passed == specs.len(), "not every spec passed");
    Ok(())
}

/// The wanted specs, once each and in the suite's order.
fn choose(mut all: Vec<String>, wanted: &[String]) -> Result<Vec<String>> {
    for name in wanted {
        ensure!(
            all.contains(name),
            "there is no spec {name:?}; choose from {}",
            all.join(", ")
        );
    }
    all.retain(|name| wanted.is_empty() || wanted.contains(name));
    Ok(all)
}

/// The first free one of `1`, `2` and so on. It is private, since the generated templates hold the token.
fn new_folder(artifacts: &Path) -> Result<PathBuf> {
    let folder = (1_u32..)
        .map(|number| artifacts.join(number.to_string()))
        .find(|folder| !folder.exists())
        .context("no folder is free")?;
    let made = fs::DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(&folder);
    made.with_context(|| format!("cannot make {}", folder.display()))?;
    Ok(folder)
}

/// The Go module, as a test program.
struct Suite<'a> {
    root: &'a Path,
    scratch: Scratch,
}

impl<'a> Suite<'a> {
    fn build(root: &'a Path) -> Result<Self> {
        let suite = Self {
            root,
            scratch: Scratch::new()?,
        };
        eprintln!("Building {MODULE}, which takes some minutes the first time");
        // Upstream exports its MachinePool spec only under this tag.
        let status = Command::new("go")
            .args(["test", "-c", "-tags=e2e", "-vet=off", "-o"])
            .arg(suite.program())
            .current_dir(root.join(MODULE))
            .env("CGO_ENABLED", "0")
            .status()
            .context("cannot run go; put Go 1.26 or later on PATH")?;
        ensure!(status.success(), "{MODULE} does not build");
        Ok(suite)
    }

    fn program(&self) -> PathBuf {
        self.scratch.path().join("upstream.test")
    }

    fn names(&self) -> Result<Vec<String>> {
        let names = output(Command::new(self.program()).arg("-e2e.list"))?;
        Ok(names.lines().map(String::from).collect())
    }

    /// Runs the spec, prints its verdict, and says whether it passed.
    async fn judge(&self, spec: &str, site: &Site, folder: &Path) -> bool {
        let started = Instant::now();
        let outcome = self.run(spec, site, &folder.join(spec)).await;
        let seconds = started.elapsed().as_secs();
        match &outcome {
            Ok(()) => println!("PASS  {spec}, in {seconds} s"),
            Err(error) => println!("FAIL  {spec}, in {seconds} s: {error:#}"),
        }
        outcome.is_ok()
    }

    async fn run(&self, spec: &str, site: &Site, folder: &Path) -> Result<()> {
        let repository = folder.join("repository");
        let release = dist::repository(self.root, &repository, None)?;
        let program = Program::new(self.program())
            .current_dir(self.root.join(MODULE))
            .args(["-ginkgo.v", "-ginkgo.no-color", "-ginkgo.fail-on-empty"])
            .arg(format!("-e2e.spec={spec}"))
            .arg(format!("-e2e.provider={PROVIDER}:{VERSION}"))
            .arg("-e2e.clusterctl-config")
            .arg(repository.join("clusterctl.yaml"))
            .arg("-e2e.release")
            .arg(release)
            .arg("-e2e.artifacts")
            .arg(folder);
        let process = site.point_at(program).spawn(folder.join("spec.log"))?;
        let status = process.wait_exit(LONGEST_SPEC).await?;
        ensure!(status.success(), "see {}", process.log_path().display());
        Ok(())
    }
}

fn output(command: &mut Command) -> Result<String> {
    let program = command.get_program().display().to_string();
    let output = command
        .output()
        .with_context(|| format!("cannot run {program}"))?;
    ensure!(
        output.status.success(),
        "{program} failed: {}",
        String::from_utf8_lossy(&output.stderr)
    );
    Ok(String::from_utf8(output.stdout)?)
}
