//! What `cargo dev` starts: it builds only what the command runs, and hands over to it.
//! It has no dependencies, so it can say what the wait is for before the wait begins.

use std::env;
use std::ffi::OsString;
use std::io;
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode};

struct Job {
    program: &'static str,
    /// What the program would build next. One build of them all keeps every core busy.
    companions: &'static [&'static str],
    first_wait: &'static str,
}

const DEMO: Job = Job {
    program: "acme-demo",
    companions: &["acme-manager", "fakecloud"],
    first_wait: "Building the provider, the fake cloud and the demo. The first time, this takes about five minutes on two cores.\n\
                 The demo then installs etcd and kube-apiserver in your cache folder, unless they are there, and starts.",
};

const TOOLS: Job = Job {
    program: "acme-dev",
    companions: &[],
    first_wait: "Building the project's tools. The first time, this takes several minutes.",
};

fn main() -> ExitCode {
    let args: Vec<OsString> = env::args_os().skip(1).collect();
    let launched = match args.split_first() {
        Some((command, flags)) if command == "demo" => launch(&DEMO, flags),
        _ => launch(&TOOLS, &args),
    };
    launched.unwrap_or_else(|error| {
        eprintln!("error: cannot build and start the command: {error}");
        ExitCode::FAILURE
    })
}

/// Returns only if the job cannot start.
fn launch(job: &Job, args: &[OsString]) -> io::Result<ExitCode> {
    // Cargo puts it beside this program, wherever the target folder is.
    let program = env::current_exe()?.with_file_name(job.program);
    if !program.exists() {
        eprintln!("{}\n", job.first_wait);
    }
    if !build(job).status()?.success() {
        // Cargo has said why.
        return Ok(ExitCode::FAILURE);
    }
    Err(Command::new(program).args(args).exec())
}

fn build(job: &Job) -> Command {
    let mut cargo = Command::new(env::var_os("CARGO").unwrap_or("cargo".into()));
    // With `--workspace`, the dependencies get the features that the tests need, and are not compiled again for them.
    cargo.args(["build", "--workspace", "--bin", job.program]);
    for name in job.companions {
        cargo.args(["--bin", name]);
    }
    // `cargo run` set these for this package. Build scripts watch them, and would run again.
    for (name, _) in env::vars_os() {
        let text = name.to_string_lossy();
        if text.starts_with("CARGO_PKG_") || text.starts_with("CARGO_MANIFEST_") {
            cargo.env_remove(name);
        }
    }
    cargo
}
