//! Supervision of any program.

use std::{
    ffi::{OsStr, OsString},
    fs::File,
    io::{Read, Seek, SeekFrom},
    os::unix::process::CommandExt,
    path::{Path, PathBuf},
    process::{Child, Command, ExitStatus, Stdio},
    time::Duration,
};

use anyhow::{Context, Result, anyhow, bail};
use parking_lot::Mutex;
use rustix::process as os;

use crate::{wait_for, watchdog::Watchdog};

const TAIL_LINES: usize = 25;
const TAIL_BYTES: u64 = 16 << 10;

/// What to run. By default it inherits this process's environment and working folder.
#[derive(Clone)]
pub struct Program {
    path: PathBuf,
    args: Vec<OsString>,
    env: Vec<(OsString, Option<OsString>)>,
    inherits_env: bool,
    folder: Option<PathBuf>,
}

impl Program {
    pub fn new(path: impl Into<PathBuf>) -> Self {
        Self {
            path: path.into(),
            args: Vec::new(),
            env: Vec::new(),
            inherits_env: true,
            folder: None,
        }
    }

    /// Its file's name.
    pub fn name(&self) -> String {
        self.path
            .file_name()
            .unwrap_or_default()
            .to_string_lossy()
            .into_owned()
    }

    pub fn arg(self, arg: impl AsRef<OsStr>) -> Self {
        self.args([arg])
    }

    pub fn args(mut self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.args
            .extend(args.into_iter().map(|arg| arg.as_ref().to_owned()));
        self
    }

    pub fn env(mut self, name: impl AsRef<OsStr>, value: impl AsRef<OsStr>) -> Self {
        self.env
            .push((name.as_ref().to_owned(), Some(value.as_ref().to_owned())));
        self
    }

    pub fn env_remove(mut self, name: impl AsRef<OsStr>) -> Self {
        self.env.push((name.as_ref().to_owned(), None));
        self
    }

    /// It gets only the variables that are set with [`Self::env`].
    pub fn env_clear(mut self) -> Self {
        self.inherits_env = false;
        self
    }

    pub fn current_dir(mut self, folder: impl Into<PathBuf>) -> Self {
        self.folder = Some(folder.into());
        self
    }

    /// Starts it, with its output appended to `log`.
    pub fn spawn(self, log: impl Into<PathBuf>) -> Result<Process> {
        let log = log.into();
        Ok(Process {
            run: Mutex::new(self.run(&log)?),
            program: self,
            log,
        })
    }

    fn run(&self, log: &Path) -> Result<Run> {
        let output = File::options().create(true).append(true).open(log);
        let output = output.with_context(|| format!("cannot write {}", log.display()))?;
        let watchdog = Watchdog::start("kill -s KILL 0", &self.path)?;
        let mut command = Command::new(&self.path);
        command
            .args(&self.args)
            .stdin(Stdio::null())
            .stdout(output.try_clone()?)
            .stderr(output);
        if !self.inherits_env {
            command.env_clear();
        }
        for (name, value) in &self.env {
            match value {
                Some(value) => command.env(name, value),
                None => command.env_remove(name),
            };
        }
        if let Some(folder) = &self.folder {
            command.current_dir(folder);
        }
        let child = command.process_group(watchdog.pid().as_raw_pid()).spawn();
        Ok(Run {
            child: child.with_context(|| format!("cannot start {}", self.path.display()))?,
            watchdog,
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Signal {
    Term,
    Kill,
    Stop,
    Cont,
}

/// One life of a process. It shares a process group with its watchdog and with whatever it starts.
struct Run {
    child: Child,
    watchdog: Watchdog,
}

impl Run {
    fn kill(&mut self) {
        _ = os::kill_process_group(self.watchdog.pid(), os::Signal::KILL);
        _ = self.child.kill();
        _ = self.child.wait();
    }
}

impl Drop for Run {
    fn drop(&mut self) {
        self.kill();
    }
}

/// A running program. It and its children are killed on drop, or when this process ends in any way.
/// The terminal's Ctrl-C does not reach them, so that their owner can clean up in order.
pub struct Process {
    program: Program,
    log: PathBuf,
    run: Mutex<Run>,
}

impl Process {
    /// The program's file name.
    pub fn name(&self) -> String {
        self.program.name()
    }

    /// Changes on restart.
    pub fn pid(&self) -> u32 {
        self.run.lock().child.id()
    }

    /// Signals the program and its children.
    pub fn signal(&self, signal: Signal) -> Result<()> {
        let signal = match signal {
            Signal::Term => os::Signal::TERM,
            Signal::Kill => os::Signal::KILL,
            Signal::Stop => os::Signal::STOP,
            Signal::Cont => os::Signal::CONT,
        };
        let run = self.run.lock();
        let group = run.watchdog.pid();
        os::kill_process_group(group, signal)
            .with_context(|| format!("cannot signal {}", self.name()))?;
        // The watchdog has to stay awake.
        _ = os::kill_process(group, os::Signal::CONT);
        Ok(())
    }

    /// Sends SIGKILL, and returns once the program is gone.
    pub fn kill(&self) {
        self.run.lock().kill();
    }

    /// Kills the program if it still runs, and starts it with the same arguments. The log goes on.
    pub fn restart(&self) -> Result<()> {
        let mut run = self.run.lock();
        run.kill();
        *run = self.program.run(&self.log)?;
        Ok(())
    }

    /// `None` while it runs.
    pub fn exit_status(&self) -> Option<ExitStatus> {
        self.run.lock().child.try_wait().ok().flatten()
    }

    pub async fn wait_exit(&self, timeout: Duration) -> Result<ExitStatus> {
        let what = format!("{} to exit", self.name());
        let exit = wait_for(&what, timeout, || async {
            self.exit_status().context("still running")
        })
        .await;
        exit.map_err(|error| self.with_log(error))
    }

    /// Like [`wait_for`], but fails at once if the program exits. Errors end with the log's tail.
    pub async fn wait_until<T, F>(
        &self,
        what: &str,
        timeout: Duration,
        mut check: impl FnMut() -> F,
    ) -> Result<T>
    where
        F: Future<Output = Result<T>>,
    {
        let outcome = wait_for(what, timeout, || {
            let check = check();
            async {
                match self.exit_status() {
                    Some(status) => Ok(Err(status)),
                    None => check.await.map(Ok),
                }
            }
        });
        match outcome.await.map_err(|error| self.with_log(error))? {
            Ok(value) => Ok(value),
            Err(status) => bail!(self.with_log(anyhow!(
                "{} ended ({status}) during the wait for {what}",
                self.name()
            ))),
        }
    }

    /// Waits until something listens on a loopback port.
    pub async fn wait_for_port(&self, port: u16, timeout: Duration) -> Result<()> {
        let what = format!("{} to listen on port {port}", self.name());
        let connect = || async { Ok(tokio::net::TcpStream::connect(("127.0.0.1", port)).await?) };
        self.wait_until(&what, timeout, connect).await.map(drop)
    }

    pub fn log_path(&self) -> &Path {
        &self.log
    }

    /// All that it wrote to standard output and standard error, over all restarts.
    pub fn log(&self) -> String {
        String::from_utf8_lossy(&std::fs::read(&self.log).unwrap_or_default()).into_owned()
    }

    /// The last lines of the log.
    pub fn log_tail(&self) -> String {
        let mut bytes = Vec::new();
        _ = File::open(&self.log).and_then(|mut file| {
            file.seek(SeekFrom::Start(
                file.metadata()?.len().saturating_sub(TAIL_BYTES),
            ))?;
            file.take(TAIL_BYTES).read_to_end(&mut bytes)
        });
        let text = String::from_utf8_lossy(&bytes);
        let lines: Vec<_> = text.lines().collect();
        lines[lines.len().saturating_sub(TAIL_LINES)..].join("\n")
    }

    fn with_log(&self, error: anyhow::Error) -> anyhow::Error {
        anyhow!(
            "{error:#}\nThe end of {}'s log:\n{}",
            self.name(),
            self.log_tail()
        )
    }
}
