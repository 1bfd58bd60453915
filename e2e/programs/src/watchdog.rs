//! Clean-up that happens even when this process is killed: a shell waits for the end of a pipe that only we hold.

use std::{
    ffi::OsStr,
    os::unix::process::CommandExt,
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
};

use anyhow::{Context, Result};
use rustix::process::Pid;

/// Leads a process group of its own, out of reach of the terminal's Ctrl-C. Runs its script when dropped.
pub(crate) struct Watchdog(Child);

impl Watchdog {
    /// `script` gets `argument` as `$1`.
    pub fn start(script: &str, argument: impl AsRef<OsStr>) -> Result<Self> {
        let mut shell = Command::new("/bin/sh");
        shell
            .arg("-c")
            .arg(format!("trap '' HUP INT TERM; echo; read -r _; {script}"))
            .arg("watchdog")
            .arg(argument);
        shell
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .process_group(0);
        let mut child = shell.spawn().context("cannot start /bin/sh")?;
        // Until the shell has set its trap, a signal to the group would end it.
        if let Some(mut output) = child.stdout.take() {
            std::io::Read::read_exact(&mut output, &mut [0])
                .context("the watchdog did not start")?;
        }
        Ok(Self(child))
    }

    /// Also its group's id, which cannot be reused until the watchdog is dropped.
    pub fn pid(&self) -> Pid {
        Pid::from_child(&self.0)
    }
}

impl Drop for Watchdog {
    fn drop(&mut self) {
        // `wait` closes the pipe first.
        _ = self.0.wait();
    }
}

/// A private temporary folder. It is removed on drop, or when this process ends in any way, unless `TESTBED_KEEP` is set.
pub struct Scratch {
    path: PathBuf,
    _watchdog: Option<Watchdog>,
}

impl Scratch {
    pub fn new() -> Result<Self> {
        let private = std::os::unix::fs::PermissionsExt::from_mode(0o700);
        let folder = tempfile::Builder::new()
            .prefix("capi-testbed-")
            .permissions(private)
            .tempdir();
        let folder =
            folder.context("cannot make a temporary folder; set TMPDIR to a writable one")?;
        let watchdog = if std::env::var_os("TESTBED_KEEP").is_some() {
            eprintln!("Keeping {}", folder.path().display());
            None
        } else {
            // A dying child may still add a file while the first attempt runs.
            Some(Watchdog::start(
                r#"rm -rf -- "$1" || { sleep 1; rm -rf -- "$1"; }"#,
                folder.path(),
            )?)
        };
        Ok(Self {
            path: folder.keep(),
            _watchdog: watchdog,
        })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Writes a file in the folder, and gives its path.
    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> Result<PathBuf> {
        let path = self.path.join(name);
        std::fs::write(&path, content)
            .with_context(|| format!("cannot write {}", path.display()))?;
        Ok(path)
    }
}
