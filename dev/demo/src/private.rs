//! A private network for the demo, since Cluster API's managers serve their webhooks on every address.
//!
//! The demo starts itself again in a Linux network namespace, which has only loopback. Files are shared with the host.
//! So for each port that the user needs, the inner demo serves a Unix socket, named after the port, in a folder. The
//! outer demo listens at that same port of the host's loopback, and every address means the same on both sides.

use std::collections::btree_map::{BTreeMap, Entry};
use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;
use std::{env, fs, io};

use anyhow::{Context, Result, ensure};
use capi_testbed::{Programs, Scratch, Sources};
use tokio::io::copy_bidirectional;
use tokio::net::{TcpListener, TcpStream, UnixListener, UnixStream};
use tokio::process::Command;
use tokio::sync::oneshot;
use tokio_util::task::AbortOnDropHandle;

/// How often each side looks for new ports.
const POLL: Duration = Duration::from_millis(250);
const NEEDS: &str = "with CAPI_PROGRAMS, the demo needs a private network, since Cluster API's managers listen on every \
                     address. That takes Linux, `unshare`, `ip`, and the right to make user namespaces. \
                     Otherwise unset CAPI_PROGRAMS, or use `cargo dev kind`";

fn in_namespace() -> Command {
    let mut command = Command::new("unshare");
    command.args([
        "--user",
        "--map-root-user",
        "--net",
        "sh",
        "-c",
        r#"ip link set lo up && exec "$@""#,
        "sh",
    ]);
    command
}

/// The outer side: runs this same command in the namespace, with `--sockets FOLDER`, until it ends.
pub async fn enter() -> Result<()> {
    let trial = in_namespace().arg("true").status().await.context(NEEDS)?;
    ensure!(trial.success(), NEEDS);
    // Nothing can be downloaded in there.
    Programs::find(&Sources::from_env()).await?;

    let sockets = Scratch::new()?;
    let mut command = in_namespace();
    command
        .arg(env::current_exe()?)
        .args(env::args_os().skip(1));
    let mut inner = command
        .arg("--sockets")
        .arg(sockets.path())
        .stdin(Stdio::piped())
        .spawn()?;
    let lifeline = inner.stdin.take();
    tokio::select! {
        _ = inner.wait() => {}
        _ = tokio::signal::ctrl_c() => {}
        failure = listen_on_host(sockets.path()) => failure?,
    }
    drop(lifeline);
    ensure!(inner.wait().await?.success(), "the demo did not finish");
    Ok(())
}

/// On the inner side: ends when the outer demo does, however that happens.
pub async fn outer_ends() {
    let (sender, ended) = oneshot::channel();
    // Not a blocking task, for which the runtime would wait at exit.
    std::thread::spawn(move || sender.send(io::copy(&mut io::stdin(), &mut io::sink())));
    _ = ended.await;
}

async fn listen_on_host(sockets: &Path) -> Result<()> {
    let mut open = BTreeMap::new();
    loop {
        let names = fs::read_dir(sockets)?
            .flatten()
            .map(|entry| entry.file_name());
        let ports: Vec<u16> = names
            .filter_map(|name| name.to_str()?.parse().ok())
            .collect();
        open.retain(|port, _| ports.contains(port));
        for port in ports {
            let socket = sockets.join(port.to_string());
            open.entry(port)
                .or_insert_with(|| AbortOnDropHandle::new(tokio::spawn(pass_inward(port, socket))));
        }
        tokio::time::sleep(POLL).await;
    }
}

async fn pass_inward(port: u16, socket: PathBuf) {
    let mut told = false;
    let listener = loop {
        match TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await {
            Ok(listener) => break listener,
            Err(error) if !told => eprintln!(
                "warning: the demo cannot be reached at port {port} until that is free: {error}"
            ),
            Err(_) => {}
        }
        told = true;
        tokio::time::sleep(POLL).await;
    };
    while let Ok((mut client, _)) = listener.accept().await {
        let socket = socket.clone();
        tokio::spawn(async move {
            client.set_nodelay(true)?;
            copy_bidirectional(&mut client, &mut UnixStream::connect(socket).await?).await
        });
    }
}

/// On the inner side: keeps a socket in the folder for each of `ports`. It returns only if that fails.
pub async fn publish(sockets: &Path, ports: impl AsyncFn() -> Result<Vec<u16>>) -> Result<()> {
    let mut open = BTreeMap::new();
    loop {
        let wanted = ports().await?;
        for (port, _) in open.extract_if(.., |port: &u16, _| !wanted.contains(port)) {
            fs::remove_file(sockets.join(port.to_string()))?;
        }
        for port in wanted {
            if let Entry::Vacant(entry) = open.entry(port) {
                let listener = UnixListener::bind(sockets.join(port.to_string()))?;
                entry.insert(AbortOnDropHandle::new(tokio::spawn(pass_on(
                    listener, port,
                ))));
            }
        }
        tokio::time::sleep(POLL).await;
    }
}

async fn pass_on(listener: UnixListener, port: u16) {
    while let Ok((mut client, _)) = listener.accept().await {
        tokio::spawn(async move {
            let mut server = TcpStream::connect((Ipv4Addr::LOCALHOST, port)).await?;
            server.set_nodelay(true)?;
            copy_bidirectional(&mut client, &mut server).await
        });
    }
}
