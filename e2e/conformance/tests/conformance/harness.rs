//! Runs `capi-conformance run` on the toy provider.

use std::{
    collections::BTreeMap,
    fs::{self, File},
    path::{Path, PathBuf},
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
    config: Option<TempDir>,
}

impl Trial {
    pub fn new(mistakes: &[Mistake], arguments: &[&str]) -> Self {
        Self::with_config(toy("conformance.yaml"), mistakes, arguments)
    }

    /// With a sample pool in the config. Most trials have none, as most providers have none.
    pub fn with_pools(mistakes: &[Mistake], arguments: &[&str]) -> Self {
        let sample = r#"
machinePool:
  apiVersion: infrastructure.cluster.x-k8s.io/v1
  kind: ToyMachinePool
  spec: {mistakes: "${MISTAKES:=none}", cloud: "${CLOUD}"}
resources:
  list:
  - [sh, -c, 'mkdir -p "$0"; ls "$0"', "${CLOUD}/.groups"]
  -"#;
        let (trial, config) = edited("\nresources:\n  list:", sample, mistakes, arguments);
        fs::copy(toy("metadata.yaml"), config.path().join("metadata.yaml")).unwrap();
        trial.keeping(config)
    }

    pub fn keeping(mut self, config: TempDir) -> Self {
        self.config = Some(config);
        self
    }

    /// One more change to a config that it keeps.
    pub fn editing(self, from: &str, to: &str) -> Self {
        edit(
            &self.config.as_ref().unwrap().path().join("toy.yaml"),
            from,
            to,
        );
        self
    }

    fn with_config(config: PathBuf, mistakes: &[Mistake], arguments: &[&str]) -> Self {
        let mistakes = Vec::from_iter(mistakes.iter().map(|mistake| format!("{mistake:?}")));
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
            .env("MISTAKES", mistakes.join(","));
        command
            .stdout(File::create(folder.path().join("out")).unwrap())
            .stderr(File::create(folder.path().join("err")).unwrap());
        Self {
            command,
            folder,
            child: None,
            config: None,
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
        let ended = poll(Duration::from_secs(1200), || self.ended().then_some(()));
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
pub fn edited(from: &str, to: &str, mistakes: &[Mistake], arguments: &[&str]) -> (Trial, TempDir) {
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
        Trial::with_config(folder.path().join("toy.yaml"), mistakes, arguments),
        folder,
    )
}

/// Changes the components in a folder from [`edited`].
pub fn edit_components(folder: &TempDir, from: &str, to: &str) {
    edit(
        &folder.path().join("infrastructure-components.yaml"),
        from,
        to,
    );
}

fn edit(path: &Path, from: &str, to: &str) {
    let text = fs::read_to_string(path).unwrap();
    assert!(text.contains(from), "{from}");
    fs::write(path, text.replacen(from, to, 1)).unwrap();
}

/// Gives the results in order. Most of a run is waiting, so many overlap; but all at once would starve the API server.
pub fn side_by_side<T: Sync, R: Send>(items: &[T], work: impl Fn(&T) -> R + Sync) -> Vec<R> {
    let width = std::env::var("TRIALS_AT_ONCE").map_or(12, |text| text.parse().unwrap());
    let (queue, results) = (
        Mutex::new(items.iter().enumerate()),
        Mutex::new(BTreeMap::new()),
    );
    let next = || queue.lock().next();
    std::thread::scope(|scope| {
        for _ in 0..width {
            scope.spawn(|| {
                while let Some((index, item)) = next() {
                    let result = work(item);
                    results.lock().insert(index, result);
                }
            });
        }
    });
    results.into_inner().into_values().collect()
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
