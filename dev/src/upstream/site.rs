//! Where the specs run: on a testbed with a fake cloud, or in the user's management cluster.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;
use std::{env, fs};

use anyhow::{Context, Result, bail, ensure};
use capi_testbed::manifest::{self, Variables};
use capi_testbed::{
    Core, Manager, ManagerOptions, Options, Process, Profile, Program, Testbed, build_binaries,
    free_port,
};

use super::output;
use crate::dist::COMPONENTS;

const TOKEN_VARIABLE: &str = "ACME_TOKEN";

/// What the user asked for. It is checked before anything is built.
pub enum Place {
    Testbed(Core),
    Kubeconfig(PathBuf),
}

impl Place {
    pub fn choose(kubeconfig: Option<&Path>) -> Result<Self> {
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
        ensure!(
            env::var_os(TOKEN_VARIABLE).is_some_and(|token| !token.is_empty()),
            "with --kubeconfig, set {TOKEN_VARIABLE} to a token of the cloud that its provider calls"
        );
        Ok(Self::Kubeconfig(kubeconfig))
    }
}

pub enum Site {
    Local(Box<Local>),
    Kubeconfig(PathBuf),
}

pub struct Local {
    manager: Manager,
    cloud: Cloud,
    bed: Testbed,
}

impl Site {
    pub async fn start(root: &Path, place: Place, fakecloud: &[&str]) -> Result<Self> {
        let core = match place {
            Place::Kubeconfig(path) => return Ok(Self::Kubeconfig(path)),
            Place::Testbed(core) => core,
        };
        let binaries = build_binaries(root, Profile::Dev)?;
        let bed = Testbed::start(Options {
            core,
            core_variables: vec![("EXP_MACHINE_TAINT_PROPAGATION".into(), "true".into())],
            ..Options::default()
        })
        .await?;

        // EDIT: start a mock of your cloud here, or use --kubeconfig.
        let (name, leading) = fakecloud.split_first().context("no fake cloud")?;
        let cloud = Cloud::start(&bed, binaries.path(name)?, leading).await?;
        let variables = Variables::strict().set("ACME_CLOUD_ENDPOINT", &cloud.url);
        let components = manifest::read(root.join("deploy").join(COMPONENTS), &variables)?;
        let provider = bed.install(&components).await?;
        let manager = ManagerOptions::new(binaries.path("acme-manager")?);
        let manager = provider.start(manager).await?;
        Ok(Self::Local(Box::new(Local {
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
                .env(TOKEN_VARIABLE, &local.cloud.token)
                .arg(&local.cloud.program)
                .args(&local.cloud.client_arguments),
        }
    }

    /// The testbed's own folder goes when it stops.
    pub fn keep_logs(&self, folder: &Path) -> Result<()> {
        let Self::Local(local) = self else {
            return Ok(());
        };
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
    async fn start(bed: &Testbed, program: PathBuf, leading: &[&str]) -> Result<Self> {
        let token = format!("token-{:016x}", rand::random::<u64>());
        let token_file = bed.folder().join("cloud-token");
        fs::write(&token_file, &token)?;
        let mut arguments: Vec<OsString> = leading.iter().map(OsString::from).collect();
        arguments.extend(["--token-file".into(), token_file.into()]);

        let port = free_port()?;
        let serve = Program::new(&program)
            .args(&arguments)
            .args(["serve", &format!("--listen=127.0.0.1:{port}")]);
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
