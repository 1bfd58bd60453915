//! Runs `capi-conformance run` on the toy provider.

use std::{
    fs::{self, File},
    path::PathBuf,
    process::{Child, Command},
    sync::OnceLock,
    time::{Duration, Instant},
};

use capi_conformance::{config::Config, launch::Launched};
use capi_testbed::{Manager, Objects, Options};
use parking_lot::Mutex;
use tempfile::TempDir;
use tokio::runtime::Runtime;

use crate::{
    support::{Output, program, toy},
    toy::Mistake,
};

/// Held by a run that starts a testbed of its own, so that they do not starve each other.
static OWN_TESTBEDS: [Mutex<()>; 2] = [Mutex::new(()), Mutex::new(())];

/// A cluster with the toy installed, for any number of runs with `--kubeconfig`.
pub struct Shared {
    pub runtime: Runtime,
    pub objects: Objects,
    kubeconfig: PathBuf,
    _parts: (Manager, Launched, Config),
}

pub fn shared() -> &'static Shared {
    static SHARED: OnceLock<Shared> = OnceLock::new();
    SHARED.get_or_init(|| {
        let runtime = Runtime::new().unwrap();
        let variables = [
            ("TOY".to_owned(), test_binary()),
            ("CLOUD".to_owned(), "unused".to_owned()),
        ];
        let config = Config::load(&toy("conformance.yaml"), &variables).unwrap();
        let (launched, manager, objects) = runtime.block_on(async {
            let launched = Launched::start(
                &config,
                Options {
                    controller_manager: false,
                    ..Options::default()
                },
            )
            .await
            .unwrap();
            let manager = launched
                .provider
                .start(launched.manager_options())
                .await
                .unwrap();
            let objects = launched.bed.objects().unwrap();
            (launched, manager, objects)
        });
        Shared {
            runtime,
            objects,
            kubeconfig: launched.bed.kubeconfig().to_owned(),
            _parts: (manager, launched, config),
        }
    })
}

fn test_binary() -> String {
    std::env::current_exe().unwrap().display().to_string()
}

/// One run, with a cloud of its own.
pub struct Trial {
    pub command: Command,
    folder: TempDir,
    child: Option<Child>,
    _config: Option<TempDir>,
}

impl Trial {
    pub fn new(mistake: Mistake, arguments: &[&str]) -> Self {
        Self::with_config(toy("conformance.yaml"), mistake, arguments)
    }

    /// With a sample pool in the config. Most trials have none, as most providers have none.
    pub fn with_pools(mistake: Mistake, arguments: &[&str]) -> Self {
        let sample = r#"
machinePool:
  apiVersion: infrastructure.cluster.x-k8s.io/v1
  kind: ToyMachinePool
  spec: {mistake: "${MISTAKE}", cloud: "${CLOUD}"}
resources:
  list:
  - [sh, -c, 'mkdir -p "$0"; ls "$0"', "${CLOUD}/.groups"]
  -"#;
        let (mut trial, config) = edited("\nresources:\n  list:", sample, mistake, arguments);
        fs::copy(toy("metadata.yaml"), config.path().join("metadata.yaml")).unwrap();
        trial._config = Some(config);
        trial
    }

    /// Without `--strict`.
    pub fn lenient(mistake: Mistake, arguments: &[&str]) -> Self {
        Self::plain(toy("conformance.yaml"), mistake, arguments)
    }

    pub fn with_config(config: PathBuf, mistake: Mistake, arguments: &[&str]) -> Self {
        Self::plain(config, mistake, &[arguments, &["--strict"]].concat())
    }

    fn plain(config: PathBuf, mistake: Mistake, arguments: &[&str]) -> Self {
        let (folder, mut command) = (tempfile::tempdir().unwrap(), program());
        let cloud = folder.path().join("cloud");
        fs::create_dir(&cloud).unwrap();
        command
            .arg("run")
            .arg(config)
            .args(["-o", "json"])
            .args(arguments);
        command
            .env("TOY", test_binary())
            .env("CLOUD", cloud)
            .env("MISTAKE", format!("{mistake:?}"));
        command
            .stdout(File::create(folder.path().join("out")).unwrap())
            .stderr(File::create(folder.path().join("err")).unwrap());
        Self {
            command,
            folder,
            child: None,
            _config: None,
        }
    }

    pub fn cloud(&self) -> PathBuf {
        self.folder.path().join("cloud")
    }

    pub fn instances(&self) -> Vec<String> {
        let names = fs::read_dir(self.cloud())
            .unwrap()
            .map(|entry| entry.unwrap().file_name().into_string().unwrap());
        names.filter(|name| !name.starts_with('.')).collect()
    }

    /// Starts it on the shared cluster.
    pub fn start_shared(&mut self) -> &mut Self {
        self.command.arg("--kubeconfig").arg(&shared().kubeconfig);
        self.child = Some(self.command.spawn().unwrap());
        self
    }

    /// Runs it on a testbed of its own, with `meanwhile` beside it.
    pub fn run_alone(&mut self, meanwhile: impl FnOnce(&mut Self)) -> Output {
        let _turn = poll(Duration::MAX, || {
            OWN_TESTBEDS.iter().find_map(Mutex::try_lock)
        })
        .unwrap();
        self.child = Some(self.command.spawn().unwrap());
        meanwhile(self);
        self.finish()
    }

    pub fn pid(&self) -> u32 {
        self.child.as_ref().unwrap().id()
    }

    pub fn progress(&self) -> String {
        fs::read_to_string(self.folder.path().join("err")).unwrap()
    }

    pub fn ended(&mut self) -> bool {
        self.child.as_mut().unwrap().try_wait().unwrap().is_some()
    }

    pub fn finish(&mut self) -> Output {
        let ended = poll(Duration::from_secs(600), || self.ended().then_some(()));
        let (out, err) = (
            fs::read_to_string(self.folder.path().join("out")).unwrap(),
            self.progress(),
        );
        assert!(ended.is_some(), "the run does not end:\n{err}");
        Output {
            code: self.child.take().unwrap().wait().unwrap().code().unwrap(),
            out,
            err,
        }
    }
}

impl Drop for Trial {
    fn drop(&mut self) {
        if let Some(child) = &mut self.child {
            _ = child.kill();
            _ = child.wait();
        }
    }
}

/// The toy's config with one change, in a folder that lasts as long as the `TempDir`.
pub fn edited(from: &str, to: &str, mistake: Mistake, arguments: &[&str]) -> (Trial, TempDir) {
    let config = fs::read_to_string(toy("conformance.yaml")).unwrap();
    assert!(config.contains(from), "{from}");
    let folder = tempfile::tempdir().unwrap();
    fs::copy(
        toy("infrastructure-components.yaml"),
        folder.path().join("infrastructure-components.yaml"),
    )
    .unwrap();
    fs::write(folder.path().join("toy.yaml"), config.replacen(from, to, 1)).unwrap();
    (
        Trial::with_config(folder.path().join("toy.yaml"), mistake, arguments),
        folder,
    )
}

/// Changes the components in a folder from [`edited`].
pub fn edit_components(folder: &TempDir, from: &str, to: &str) {
    let path = folder.path().join("infrastructure-components.yaml");
    let components = fs::read_to_string(&path).unwrap();
    assert!(components.contains(from), "{from}");
    fs::write(path, components.replacen(from, to, 1)).unwrap();
}

pub fn poll<T>(within: Duration, mut check: impl FnMut() -> Option<T>) -> Option<T> {
    let started = Instant::now();
    loop {
        match check() {
            None if started.elapsed() < within => std::thread::sleep(Duration::from_millis(25)),
            found => return found,
        }
    }
}
