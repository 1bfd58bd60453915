//! The real kubectl and etcdctl.

use std::process::Stdio;

use capi_testbed::{Programs, Sources};
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, BufReader, Lines};
use tokio::process::{Child, ChildStdout, Command};

use crate::fixture::{Site, in_time};

pub struct Tools {
    pub programs: Programs,
    pub folder: TempDir,
}

/// A kubectl that keeps running.
pub struct Running {
    _child: Child,
    lines: Lines<BufReader<ChildStdout>>,
}

impl Tools {
    pub async fn new(site: &Site) -> Self {
        let (folder, sample) = (TempDir::new().unwrap(), &site.sample);
        for (name, content) in [
            ("kubeconfig", &sample.kubeconfig()),
            ("etcd-ca.crt", &sample.etcd_ca.certificate),
            ("etcd.crt", &sample.etcd_client.certificate),
            ("etcd.key", &sample.etcd_client.key),
            ("admin.crt", &sample.admin.certificate),
            ("admin.key", &sample.admin.key),
        ] {
            std::fs::write(folder.path().join(name), content).unwrap();
        }
        Self {
            programs: Programs::find(&Sources::from_env()).await.unwrap(),
            folder,
        }
    }

    fn command(&self, program: Option<&std::path::Path>, arguments: &str) -> Command {
        let mut command =
            Command::new(program.expect("the testbed lacks this program; see docs/testbed.md"));
        command
            .env_clear()
            .env("HOME", self.folder.path())
            .env("KUBECONFIG", "kubeconfig");
        command
            .args(arguments.split_whitespace())
            .current_dir(&self.folder)
            .stdin(Stdio::null())
            .kill_on_drop(true);
        command
    }

    pub async fn try_kubectl(&self, arguments: &str) -> Result<String, String> {
        run(self.command(self.programs.kubectl.as_deref(), arguments)).await
    }

    pub async fn kubectl(&self, arguments: &str) -> String {
        self.try_kubectl(arguments)
            .await
            .unwrap_or_else(|error| panic!("kubectl {arguments}: {error}"))
    }

    pub fn start_kubectl(&self, arguments: &str) -> Running {
        let mut command = self.command(self.programs.kubectl.as_deref(), arguments);
        let mut child = command
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        Running {
            lines: BufReader::new(child.stdout.take().unwrap()).lines(),
            _child: child,
        }
    }

    /// Returns the local address.
    pub async fn port_forward(&self, pod: &str, port: u16) -> (String, Running) {
        let mut kubectl = self.start_kubectl(&format!(
            "port-forward --address 127.0.0.1 -n kube-system {pod} :{port}"
        ));
        (
            kubectl.line().await.split(' ').nth(2).unwrap().to_owned(),
            kubectl,
        )
    }

    /// `user` is `etcd`, or `admin` for a certificate from the wrong CA.
    pub async fn etcdctl(
        &self,
        address: &str,
        user: &str,
        arguments: &str,
    ) -> Result<String, String> {
        let tls = format!("--cacert etcd-ca.crt --cert {user}.crt --key {user}.key");
        let seconds = if user == "etcd" { 60 } else { 3 };
        let limits = format!("--dial-timeout {seconds}s --command-timeout {seconds}s");
        let arguments = format!("--endpoints https://{address} {tls} {limits} {arguments}");
        run(self.command(self.programs.etcdctl.as_deref(), &arguments)).await
    }
}

impl Running {
    pub async fn line(&mut self) -> String {
        in_time(self.lines.next_line())
            .await
            .unwrap()
            .expect("kubectl ended")
    }
}

async fn run(mut command: Command) -> Result<String, String> {
    let output = in_time(command.output()).await.unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    if output.status.success() {
        Ok(text(output.stdout))
    } else {
        Err(text(output.stderr))
    }
}

/// The chosen columns of each line.
pub fn columns(table: &str, chosen: &[usize]) -> Vec<String> {
    let row = |line: &str| {
        chosen
            .iter()
            .map(|n| line.split_whitespace().nth(*n).unwrap())
            .collect::<Vec<_>>()
            .join(" ")
    };
    table.lines().map(row).collect()
}
