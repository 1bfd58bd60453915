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

use crate::{Project, dist};

const MODULE: &str = "e2e/upstream";
/// Ginkgo stops a spec after an hour, and then cleans up. This is for a process that does neither.
const LONGEST_SPEC: Duration = Duration::from_secs(90 * 60);

#[derive(clap::Args)]
pub struct Options {
    /// The specs to run, such as QuickStart [default: all but Autoscaler]
    #[arg(value_name = "SPEC")]
    specs: Vec<String>,
    /// Print the specs' names, and run none
    #[arg(long)]
    list: bool,
    /// Use this management cluster, which has the provider installed, and the token in its variable, such as ACME_TOKEN [default: a testbed, with Cluster API from CAPI_PROGRAMS]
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
pub async fn run(project: &Project, options: &Options, fakecloud: &[&str]) -> Result<()> {
    let artifacts = options.artifacts.clone();
    let artifacts = std::path::absolute(artifacts.unwrap_or(project.root.join("target/upstream")))?;
    if options.list {
        for spec in Suite::build(project)?.specs()? {
            println!("{}", spec.name);
        }
        return Ok(());
    }
    let place = Place::choose(project, options.kubeconfig.as_deref())?;
    let suite = Suite::build(project)?;
    let specs = choose(suite.specs()?, &options.specs)?;
    if specs.iter().any(|spec| spec.name == "Scale") {
        place.check_has_no_namespace("scale").await?;
    }
    let folder = new_folder(&artifacts)?;
    println!("Logs and dumped objects go in {}", folder.display());

    let (mut passed, mut leftovers) = (0, Ok(()));
    // A cloud runs one kind of Kubernetes, so each kind gets a site of its own.
    for (kubernetes, needs_pods) in [("simulated", false), ("real", true)] {
        let group: Vec<_> = specs
            .iter()
            .filter(|spec| spec.needs_pods == needs_pods)
            .collect();
        if group.is_empty() {
            continue;
        }
        let site = Site::start(project, place.clone(), fakecloud, kubernetes).await?;
        let verdicts: Vec<bool> = stream::iter(group)
            .map(|spec| suite.judge(&spec.name, &site, &folder))
            .buffer_unordered(options.jobs.into())
            .collect()
            .await;
        passed += verdicts.iter().filter(|&&passed| passed).count();
        site.keep_logs(&folder.join(kubernetes))?;
        leftovers = leftovers.and(site.check_cloud_is_empty());
    }
    println!("{passed} of {} passed", specs.len());
    leftovers?;
    ensure!(passed == specs.len(), "not every spec passed");
    Ok(())
}

struct Spec {
    name: String,
    /// Its workload clusters must schedule Pods.
    needs_pods: bool,
    /// It runs only when it is named.
    on_request: bool,
}

/// The wanted specs, once each and in the suite's order.
fn choose(mut all: Vec<Spec>, wanted: &[String]) -> Result<Vec<Spec>> {
    let names: Vec<_> = all.iter().map(|spec| spec.name.clone()).collect();
    for name in wanted {
        ensure!(
            names.contains(name),
            "there is no spec {name:?}; choose from {}",
            names.join(", ")
        );
    }
    all.retain(|spec| wanted.contains(&spec.name) || wanted.is_empty() && !spec.on_request);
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
    project: &'a Project,
    scratch: Scratch,
}

impl<'a> Suite<'a> {
    fn build(project: &'a Project) -> Result<Self> {
        let suite = Self {
            project,
            scratch: Scratch::new()?,
        };
        eprintln!("Building {MODULE}, which takes some minutes the first time");
        // Upstream exports its MachinePool spec only under this tag.
        let status = Command::new("go")
            .args(["test", "-c", "-tags=e2e", "-vet=off", "-o"])
            .arg(suite.program())
            .current_dir(project.root.join(MODULE))
            .env("CGO_ENABLED", "0")
            .status()
            .context("cannot run go; put Go 1.26 or later on PATH")?;
        ensure!(status.success(), "{MODULE} does not build");
        Ok(suite)
    }

    fn program(&self) -> PathBuf {
        self.scratch.path().join("upstream.test")
    }

    /// The suite prints a line for each: its name, and then its marks.
    fn specs(&self) -> Result<Vec<Spec>> {
        let list = output(Command::new(self.program()).arg("-e2e.list"))?;
        let spec = |line: &str| {
            let words: Vec<_> = line.split_whitespace().collect();
            Some(Spec {
                name: (*words.first()?).to_owned(),
                needs_pods: words.contains(&"pods"),
                on_request: words.contains(&"on-request"),
            })
        };
        Ok(list.lines().filter_map(spec).collect())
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
        let release = dist::repository(self.project, &repository, None)?;
        let (name, version) = (self.project.name(), self.project.version());
        let program = Program::new(self.program())
            .current_dir(self.project.root.join(MODULE))
            .args(["-ginkgo.v", "-ginkgo.no-color", "-ginkgo.fail-on-empty"])
            .arg(format!("-e2e.spec={spec}"))
            .arg(format!("-e2e.provider={name}:{version}"))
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
