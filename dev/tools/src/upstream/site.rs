//! Where the specs run: on a testbed with a fake cloud, or in the user's management cluster.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;
use std::{env, fs};

use anyhow::{Context, Result, bail, ensure};
use capi_testbed::manifest::{self, Variables};
use capi_testbed::{
    Core, Manager, ManagerOptions, Objects, Options, Process, Profile, Program, Testbed,
    build_binaries, free_port,
};
use serde_json::json;

use super::output;
use crate::Project;
use crate::dist::COMPONENTS;

/// What the user asked for. It is checked before anything is built.
#[derive(Clone)]
pub enum Place {
    Testbed(Core),
    Kubeconfig(PathBuf),
}

impl Place {
    pub fn choose(project: &Project, kubeconfig: Option<&Path>) -> Result<Self> {
        let Some(kubeconfig) = kubeconfig else {
            let core = Core::from_env();
            if !matches!(core, Core::Real { .. }) {
                bail!(
                    "the specs need real Cluster API: set CAPI_PROGRAMS to the folder of its programs, or give --kubeconfig"
                );
            }
            return Ok(Self::Testbed(core));
        };
        let kubeconfig = fs::canonicalize(kubeconfig)
            .with_context(|| format!("cannot find --kubeconfig {}", kubeconfig.display()))?;
        let variable = project.variable("TOKEN");
        ensure!(
            env::var_os(&variable).is_some_and(|token| !token.is_empty()),
            "with --kubeconfig, set {variable} to a token of the cloud that its provider calls"
        );
        Ok(Self::Kubeconfig(kubeconfig))
    }

    /// A spec with a fixed namespace takes over one that is there, and deletes it at its end.
    pub async fn check_has_no_namespace(&self, name: &str) -> Result<()> {
        let Self::Kubeconfig(path) = self else {
            return Ok(());
        };
        let namespace =
            json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}});
        let found = async { Objects::from_kubeconfig(path).await?.get(&namespace).await };
        let found = found.await.with_context(|| {
            format!(
                "cannot look for the namespace {name} with {}",
                path.display()
            )
        })?;
        ensure!(
            found.is_none(),
            "the cluster has a namespace {name}, which the spec of that name would delete; \
             delete it yourself, or name the other specs"
        );
        Ok(())
    }
}

pub enum Site {
    Local(Box<Local>),
    Kubeconfig(PathBuf),
}

pub struct Local {
    token_variable: String,
    manager: Manager,
    cloud: Cloud,
    bed: Testbed,
}

impl Site {
    /// `kubernetes` is what the fake cloud's workload clusters run.
    pub async fn start(
        project: &Project,
        place: Place,
        fakecloud: &[&str],
        kubernetes: &str,
    ) -> Result<Self> {
        let core = match place {
            Place::Kubeconfig(path) => return Ok(Self::Kubeconfig(path)),
            Place::Testbed(core) => core,
        };
        let root = &project.root;
        let binaries = build_binaries(root, Profile::Dev)?;
        let bed = Testbed::start(Options {
            core,
            core_variables: vec![("EXP_MACHINE_TAINT_PROPAGATION".into(), "true".into())],
            ..Options::default()
        })
        .await?;

        let (name, leading) = fakecloud.split_first().context("no fake cloud")?;
        let cloud = Cloud::start(&bed, binaries.path(name)?, leading, kubernetes).await?;
        let variables = Variables::strict().set(project.variable("CLOUD_ENDPOINT"), &cloud.url);
        let components = manifest::read(root.join("deploy").join(COMPONENTS), &variables)?;
        let provider = bed.install(&components).await?;
        let manager = ManagerOptions::new(binaries.path(project.names.manager)?);
        let manager = provider.start(manager).await?;
        Ok(Self::Local(Box::new(Local {
            token_variable: project.variable("TOKEN"),
            manager,
            cloud,
            bed,
        })))
    }

    /// Gives a spec's process its last arguments.
    pub fn point_at(&self, spec: Program) -> Program {
        let spec = spec.arg("-e2e.kubeconfig");
        match self {
            Self::Kubeconfig(path) => spec.arg(path),
            Self::Local(local) => spec
                .arg(local.bed.kubeconfig())
                .env(&local.token_variable, &local.cloud.token)
                .arg(&local.cloud.program)
                .args(&local.cloud.client_arguments),
        }
    }

    /// The testbed's own folder goes when it stops.
    pub fn keep_logs(&self, folder: &Path) -> Result<()> {
        let Self::Local(local) = self else {
            return Ok(());
        };
        fs::create_dir_all(folder)?;
        let core = local.bed.core_managers().iter().map(Manager::process);
        for process in core.chain([local.manager.process(), &local.cloud.process]) {
            let log = process.log_path();
            fs::copy(log, folder.join(log.file_name().unwrap_or_default()))
                .with_context(|| format!("cannot keep {}", log.display()))?;
        }
        Ok(())
    }

    pub fn check_cloud_is_empty(&self) -> Result<()> {
        let Self::Local(local) = self else {
            println!("The cloud was not checked for leftovers, since it is not the testbed's");
            return Ok(());
        };
        let mut left = local.cloud.live("instances")?;
        left.extend(local.cloud.live("load-balancers")?);
        left.extend(local.cloud.live("networks")?);
        left.extend(local.cloud.live("groups")?);
        ensure!(left.is_empty(), "the cloud still has {}", left.join(", "));
        println!("The cloud is empty");
        Ok(())
    }
}

struct Cloud {
    process: Process,
    url: String,
    token: String,
    program: PathBuf,
    /// What makes `program` a client of this cloud.
    client_arguments: Vec<OsString>,
}

impl Cloud {
    async fn start(
        bed: &Testbed,
        program: PathBuf,
        leading: &[&str],
        kubernetes: &str,
    ) -> Result<Self> {
        let token = format!("token-{:016x}", rand::random::<u64>());
        let token_file = bed.folder().join("cloud-token");
        fs::write(&token_file, &token)?;
        let mut arguments: Vec<OsString> = leading.iter().map(OsString::from).collect();
        arguments.extend(["--token-file".into(), token_file.into()]);

        let port = free_port()?;
        let serve = Program::new(&program).args(&arguments).args([
            "serve",
            &format!("--listen=127.0.0.1:{port}"),
            "--kubernetes",
            kubernetes,
        ]);
        let process = bed.spawn("fakecloud", serve)?;
        process.wait_for_port(port, Duration::from_secs(90)).await?;

        let url = format!("http://127.0.0.1:{port}");
        arguments.push(format!("--endpoint={url}").into());
        Ok(Self {
            process,
            url,
            token,
            program,
            client_arguments: arguments,
        })
    }

    /// The ids of the resources of this kind that are not terminated.
    fn live(&self, kind: &str) -> Result<Vec<String>> {
        let mut list = Command::new(&self.program);
        list.args(&self.client_arguments)
            .args([kind, "list", "--live", "-o", "id"]);
        Ok(output(&mut list)?.lines().map(String::from).collect())
    }
}
