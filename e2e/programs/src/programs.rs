//! Finds or installs the control plane's programs.

use std::{
    env,
    fs::{self, File, TryLockError},
    io::{Seek, Write},
    path::{Path, PathBuf},
    process::{Command, Stdio},
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail, ensure};
use sha2::{Digest, Sha512};

use crate::Program;

const CONDA_PACKAGES: [&str; 3] = ["kubernetes-server=1.34", "kubernetes-client=1.34", "etcd"];
const CONDA_FOLDER: &str = "conda-kubernetes-1.34";
const ENVTEST_VERSION: &str = "v1.34.1";
/// From `envtest-releases.yaml` in kubernetes-sigs/controller-tools.
const ENVTEST_SHA512: [(&str, &str); 4] = [
    (
        "darwin-amd64",
        "d9e0464dc1708c36ab41147b5e364c8b8e201eafc14c299dcbe58ebeaa82c651b8e834647167a951ded8c6d08c616aadbae1673a54743f9c8fa15a278c78c0c0",
    ),
    (
        "darwin-arm64",
        "43d7c10b74100d20044df7c73be03e26f8243a9cb7c1d3035e581ee7bb0c7ffcaf759b9e182186b5bb2f47d1608835414ca443181a02d9ecb6c9cf04b43e3809",
    ),
    (
        "linux-amd64",
        "c5e7c237ae18a8c65d0df1214b864ecd19aa9ff4f1383dbd477c202546d778c0f74efe15750ec38f57d8de26ba17cd62f404446cdd3c975399a5d4589de35cdd",
    ),
    (
        "linux-arm64",
        "bf13d2456183e66d084e28e1c9eed6a408fb77a06d8d1fd0461a7d9bc0c90b63d29ea67870b28f80d1f992acb026007d6f43987753c859c81d6a78bc1ca2c903",
    ),
];
const MAX_ARCHIVE_BYTES: u64 = 1 << 30;
const NAMES: [&str; 6] = [
    "etcd",
    "kube-apiserver",
    "kube-controller-manager",
    "kube-scheduler",
    "kubectl",
    "etcdctl",
];
/// Written last, so that an interrupted install is done again.
const MARKER: &str = "installed";

/// A `.tar.gz` of the programs, and its SHA-512 in hex.
#[derive(Clone, Debug)]
pub struct Archive {
    pub url: String,
    pub sha512: String,
}

/// Where the programs may come from, in order of preference.
#[derive(Clone, Debug)]
pub struct Sources {
    /// A folder that holds them already. If set, nothing else is tried.
    pub assets: Option<PathBuf>,
    /// Where installs are kept.
    pub cache: PathBuf,
    /// micromamba, mamba or conda.
    pub conda: Option<PathBuf>,
    pub archive: Option<Archive>,
}

impl Sources {
    /// Reads `KUBEBUILDER_ASSETS`, `TESTBED_CACHE`, `TESTBED_ENVTEST_URL`, `TESTBED_ENVTEST_SHA512` and `PATH`.
    pub fn from_env() -> Self {
        let text = |name| {
            env::var(name)
                .ok()
                .map(|value| value.trim().to_owned())
                .filter(|value| !value.is_empty())
        };
        let user_cache =
            env_path("XDG_CACHE_HOME").or_else(|| Some(env::home_dir()?.join(".cache")));
        let os = env::consts::OS.replace("macos", "darwin");
        let platform = format!(
            "{os}-{}",
            env::consts::ARCH
                .replace("x86_64", "amd64")
                .replace("aarch64", "arm64")
        );
        let pinned = ENVTEST_SHA512
            .iter()
            .find(|(name, _)| *name == platform)
            .map(|(_, hash)| hash.to_string());
        let url = text("TESTBED_ENVTEST_URL");
        let releases = "https://github.com/kubernetes-sigs/controller-tools/releases/download";
        let release = format!(
            "{releases}/envtest-{ENVTEST_VERSION}/envtest-{ENVTEST_VERSION}-{platform}.tar.gz"
        );
        let use_conda = os == "linux" && url.is_none();
        Self {
            assets: env_path("KUBEBUILDER_ASSETS"),
            cache: env_path("TESTBED_CACHE").unwrap_or(
                user_cache
                    .unwrap_or_else(env::temp_dir)
                    .join("capi-testbed"),
            ),
            conda: ["micromamba", "mamba", "conda"]
                .into_iter()
                .find_map(on_path)
                .filter(|_| use_conda),
            archive: text("TESTBED_ENVTEST_SHA512")
                .or(pinned)
                .map(|sha512| Archive {
                    url: url.unwrap_or(release),
                    sha512,
                }),
        }
    }
}

/// `None` if the variable is unset or empty.
pub fn env_path(name: &str) -> Option<PathBuf> {
    env::var_os(name)
        .filter(|value| !value.is_empty())
        .map(PathBuf::from)
}

fn on_path(name: &str) -> Option<PathBuf> {
    env::split_paths(&env::var_os("PATH")?)
        .map(|folder| folder.join(name))
        .find(|path| path.is_file())
}

/// The control plane's programs.
#[derive(Clone, Debug)]
pub struct Programs {
    pub etcd: PathBuf,
    pub api_server: PathBuf,
    /// The envtest archive has none.
    pub controller_manager: Option<PathBuf>,
    /// The envtest archive has none.
    pub scheduler: Option<PathBuf>,
    pub kubectl: Option<PathBuf>,
    /// The envtest archive has none.
    pub etcdctl: Option<PathBuf>,
}

impl Programs {
    /// Finds the programs, and installs them the first time, with progress on standard error.
    /// Many processes may call it at once.
    pub async fn find(sources: &Sources) -> Result<Self> {
        if let Some(assets) = &sources.assets {
            return Self::in_folder(assets)
                .context("KUBEBUILDER_ASSETS is wrong; correct it, or unset it");
        }
        if let Some(programs) = Self::cached(sources) {
            return Ok(programs);
        }
        let _lock = lock(&sources.cache).await.with_context(|| {
            format!(
                "cannot use the cache {}; set TESTBED_CACHE to a writable folder",
                sources.cache.display()
            )
        })?;
        if let Some(programs) = Self::cached(sources) {
            return Ok(programs);
        }
        let mut failures = String::new();
        if let Some(conda) = &sources.conda {
            let folder = sources.cache.join(CONDA_FOLDER);
            match Self::install(&folder, from_conda(conda, &folder)).await {
                Ok(programs) => return Ok(programs),
                Err(error) => failures += &format!("\n{}: {error:#}", conda.display()),
            }
        }
        if let Some(archive) = &sources.archive {
            let folder = archive.folder(&sources.cache);
            match Self::install(&folder, archive.unpack(&folder)).await {
                Ok(programs) => return Ok(programs),
                Err(error) => failures += &format!("\n{}: {error:#}", archive.url),
            }
        }
        bail!(
            "cannot get etcd and kube-apiserver. Install micromamba (Linux), or put etcd, kube-apiserver 1.34, kubectl and, \
             if you can, kube-controller-manager in one folder, and name it in KUBEBUILDER_ASSETS. \
             On conda-forge they are: {}.{failures}",
            CONDA_PACKAGES.join(" ")
        )
    }

    fn cached(sources: &Sources) -> Option<Self> {
        let conda = sources.cache.join(CONDA_FOLDER);
        let archive = sources
            .archive
            .as_ref()
            .map(|archive| archive.folder(&sources.cache));
        let mut complete = [conda]
            .into_iter()
            .chain(archive)
            .filter(|folder| folder.join(MARKER).exists());
        complete.find_map(|folder| Self::in_folder(&folder.join("bin")).ok())
    }

    async fn install(folder: &Path, fill: impl Future<Output = Result<()>>) -> Result<Self> {
        _ = fs::remove_dir_all(folder);
        fill.await?;
        let programs = Self::in_folder(&folder.join("bin"))?;
        fs::write(folder.join(MARKER), "")?;
        Ok(programs)
    }

    fn in_folder(folder: &Path) -> Result<Self> {
        let folder = std::path::absolute(folder)?;
        let [
            etcd,
            api_server,
            controller_manager,
            scheduler,
            kubectl,
            etcdctl,
        ] = NAMES.map(|name| Some(folder.join(name)).filter(|path| path.is_file()));
        let missing = |name| format!("{} has no {name}", folder.display());
        let (etcd, api_server) = (
            etcd.context(missing("etcd"))?,
            api_server.context(missing("kube-apiserver"))?,
        );
        Ok(Self {
            etcd,
            api_server,
            controller_manager,
            scheduler,
            kubectl,
            etcdctl,
        })
    }
}

/// Not `eprintln!`, which the test runner would hold back until the test ends.
fn progress(text: &str) {
    _ = writeln!(std::io::stderr(), "{text}");
}

async fn lock(cache: &Path) -> Result<File> {
    fs::create_dir_all(cache)?;
    let file = File::create(cache.join("lock"))?;
    let mut told = false;
    loop {
        match file.try_lock() {
            Ok(()) => return Ok(file),
            Err(TryLockError::Error(error)) => return Err(error.into()),
            Err(TryLockError::WouldBlock) if told => {
                tokio::time::sleep(Duration::from_millis(100)).await
            }
            Err(TryLockError::WouldBlock) => {
                progress("Waiting for another install of etcd and kube-apiserver");
                told = true;
            }
        }
    }
}

async fn from_conda(conda: &Path, folder: &Path) -> Result<()> {
    progress(&format!(
        "Installing {} from conda-forge into {}, once",
        CONDA_PACKAGES.join(" "),
        folder.display()
    ));
    let log = folder.with_file_name("conda.log");
    _ = fs::remove_file(&log);
    let create = Program::new(conda).args([
        "create",
        "--yes",
        "--override-channels",
        "--channel",
        "conda-forge",
    ]);
    let installer = create
        .arg("--prefix")
        .arg(std::path::absolute(folder)?)
        .args(CONDA_PACKAGES)
        .spawn(log)?;
    let started = Instant::now();
    while started.elapsed() < Duration::from_secs(30 * 60) {
        match installer.wait_exit(Duration::from_secs(5)).await {
            Ok(status) if status.success() => return Ok(()),
            Ok(status) => bail!("{status}\n{}", installer.log_tail()),
            Err(_) => progress(&format!(
                "  still installing ({} s)",
                started.elapsed().as_secs()
            )),
        }
    }
    bail!("not done after 30 minutes\n{}", installer.log_tail())
}

impl Archive {
    fn folder(&self, cache: &Path) -> PathBuf {
        cache.join(format!(
            "envtest-{}",
            self.sha512
                .chars()
                .filter(char::is_ascii_hexdigit)
                .take(16)
                .collect::<String>()
        ))
    }

    async fn unpack(&self, folder: &Path) -> Result<()> {
        progress(&format!(
            "Downloading {} into {}, once",
            self.url,
            folder.display()
        ));
        let download = self.download().await?;
        let bin = folder.join("bin");
        let unpack = move || {
            fs::create_dir_all(&bin)?;
            // Users run a debug build, where a Rust decoder would take most of a minute.
            let gzip = Command::new("gzip")
                .arg("-dc")
                .stdin(download)
                .stdout(Stdio::piped())
                .spawn();
            let mut gzip = gzip.context("cannot run gzip")?;
            let mut tar = gzip.stdout.take().context("gzip has no output")?;
            for entry in tar::Archive::new(&mut tar).entries()? {
                let mut entry = entry?;
                let path = entry.path()?;
                let name = NAMES.into_iter().find(|name| path.ends_with(name));
                if let Some(name) = name.filter(|_| entry.header().entry_type().is_file()) {
                    entry.unpack(bin.join(name))?;
                }
            }
            std::io::copy(&mut tar, &mut std::io::sink())?;
            ensure!(gzip.wait()?.success(), "it is not a .tar.gz file");
            Ok(())
        };
        tokio::task::spawn_blocking(unpack)
            .await?
            .context("cannot unpack it")
    }

    async fn download(&self) -> Result<File> {
        let patience = Duration::from_secs(30);
        let client = reqwest::Client::builder()
            .connect_timeout(patience)
            .read_timeout(patience)
            .build()?;
        let mut response = client.get(&self.url).send().await?.error_for_status()?;
        let (mut file, mut hash, mut size) = (tempfile::tempfile()?, Sha512::new(), 0);
        let mut told = Instant::now();
        while let Some(chunk) = response.chunk().await? {
            size += chunk.len() as u64;
            ensure!(size <= MAX_ARCHIVE_BYTES, "larger than the limit of 1 GiB");
            hash.update(&chunk);
            file.write_all(&chunk)?;
            if told.elapsed() > Duration::from_secs(2) {
                progress(&format!("  {} MiB", size >> 20));
                told = Instant::now();
            }
        }
        let found = format!("{:x}", hash.finalize());
        ensure!(
            found.eq_ignore_ascii_case(&self.sha512),
            "its SHA-512 is {found}, not {}; it was not used",
            self.sha512
        );
        file.rewind()?;
        Ok(file)
    }
}
