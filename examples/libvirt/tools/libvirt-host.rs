//! A throwaway libvirt host, for the harness and the tests. See `conformance.yaml`.
//!
//! It is the machine's own libvirtd and QEMU, in namespaces of their own, where they see none of the
//! machine's domains, networks or settings. The one way in is a port on loopback that needs a certificate.

use std::collections::BTreeSet;
use std::fs;
use std::io::Write;
use std::net::TcpListener;
use std::os::fd::OwnedFd;
use std::os::unix::fs::{DirBuilderExt, symlink};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};
use clap::{Parser, Subcommand};
use cluster_api_provider_libvirt::api::{Identity, NAMES};
use futures::{StreamExt, TryStreamExt};
use k8s_openapi::api::core::v1::{Namespace, Secret};
use kube::api::{Patch, PatchParams};
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Api, Client, Resource, ResourceExt};
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair, KeyUsagePurpose,
};
use serde_json::json;

/// QEMU stays the user that we are. A group of -1 is not set at all, which a user namespace would refuse.
const QEMU_CONF: &str = r#"
user = "+0"
group = "+4294967295"
security_driver = "none"
dynamic_ownership = 0
remember_owner = 0
cgroup_controllers = []
namespaces = []
stdio_handler = "file"
"#;

#[derive(Parser)]
struct Args {
    /// Where it listens, on loopback
    port: u16,
    /// Its files go in a folder of this one
    #[arg(long, env = "HOME")]
    home: PathBuf,
    #[command(subcommand)]
    command: Job,
}

#[derive(Subcommand)]
enum Job {
    /// Run the host, and lend it to every namespace of $KUBECONFIG as the LibvirtClusterIdentity `host`
    Serve,
    /// Run virsh on it
    Virsh {
        #[arg(allow_hyphen_values = true)]
        words: Vec<String>,
    },
    /// Each domain's UUID and state
    Domains,
    /// One file of a domain's seed
    Seed { uuid: String, file: String },
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let Args {
        port,
        home,
        command,
    } = Args::parse();
    let folder = std::path::absolute(home)?.join(format!("libvirt-{port}"));
    let uri = format!("qemu+tls://127.0.0.1:{port}/system");
    let mut virsh = Command::new("virsh");
    virsh
        .current_dir(&folder)
        .args(["--quiet", "--connect", &format!("{uri}?pkipath=pki")]);
    match command {
        Job::Serve => serve(&folder, port, &uri).await?,
        Job::Virsh { words } => return Err(virsh.args(words).exec()).context("cannot run virsh"),
        Job::Domains => {
            let listed = virsh.args(["list", "--all", "--uuid", "--id"]).output()?;
            ensure!(
                listed.status.success(),
                "{}",
                String::from_utf8_lossy(&listed.stderr)
            );
            let listed = String::from_utf8(listed.stdout)?;
            for (uuid, number) in listed.lines().filter_map(|line| line.split_once(' ')) {
                println!(
                    "{uuid} {}",
                    if number.trim() == "-" {
                        "stopped"
                    } else {
                        "running"
                    }
                );
            }
        }
        Job::Seed { uuid, file } => {
            let seed = fs::read(folder.join(format!("pool/capi-machine-{uuid}-seed.img")))?;
            let disk = fatfs::FileSystem::new(std::io::Cursor::new(seed), fatfs::FsOptions::new())?;
            let mut stdout = std::io::stdout();
            std::io::copy(&mut disk.root_dir().open_file(&file)?, &mut stdout)?;
            stdout.flush()?;
        }
    }
    Ok(())
}

async fn serve(folder: &Path, port: u16, uri: &str) -> Result<()> {
    fs::DirBuilder::new().mode(0o700).create(folder)?;
    write_certificates(folder)?;
    write_settings(folder)?;
    let kube = Client::try_default().await?;
    let pki = |name: &str| fs::read_to_string(folder.join("pki").join(name));
    let keys = json!({"uri": uri, "ca.crt": pki("cacert.pem")?, "tls.crt": pki("clientcert.pem")?, "tls.key": pki("clientkey.pem")?});
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "host"}, "stringData": keys});
    let secrets = Api::<Secret>::namespaced(kube.clone(), NAMES.namespace);
    secrets
        .patch(
            "host",
            &PatchParams::apply("libvirt-host"),
            &Patch::Apply(secret),
        )
        .await?;

    // A socket stays in the network that it was made in, whoever is given it.
    let listener = OwnedFd::from(TcpListener::bind(("127.0.0.1", port))?);
    let path = std::env::var("PATH").unwrap_or_default();
    let mut host = tokio::process::Command::new("unshare")
        .args([
            "--map-root-user",
            "--mount",
            "--net",
            "--pid",
            "--kill-child",
            "--mount-proc",
        ])
        .args(["sh", "-c", include_str!("host.sh")])
        .env_clear()
        .env("PATH", format!("/usr/sbin:/usr/bin:{path}"))
        .current_dir(folder)
        .stdin(listener)
        .kill_on_drop(true)
        .spawn()
        .context("cannot run unshare")?;
    tokio::select! {
        ended = host.wait() => bail!(
            "libvirtd ended with {}; it needs user namespaces, and Debian's libvirt-daemon, \
             libvirt-daemon-driver-qemu, qemu-system-x86, qemu-utils and iproute2",
            ended?
        ),
        failed = lend(kube) => failed,
    }
}

/// Plays the administrator who allows each new namespace.
async fn lend(kube: Client) -> Result<()> {
    let namespaces = watcher(Api::<Namespace>::all(kube.clone()), Default::default());
    let mut namespaces = namespaces.default_backoff().applied_objects().boxed();
    let (identities, mut allowed) = (Api::<Identity>::all(kube), BTreeSet::new());
    while let Some(namespace) = namespaces.try_next().await? {
        allowed.insert(namespace.name_any());
        let spec = json!({"secretName": "host", "allowedNamespaces": allowed});
        let identity = json!({"apiVersion": Identity::api_version(&()), "kind": Identity::kind(&()), "metadata": {"name": "host"}, "spec": spec});
        identities
            .patch(
                "host",
                &PatchParams::apply("libvirt-host"),
                &Patch::Apply(identity),
            )
            .await?;
    }
    bail!("the watch of namespaces has ended")
}

fn write(folder: &Path, name: &str, contents: impl AsRef<[u8]>) -> Result<()> {
    let path = folder.join(name);
    fs::create_dir_all(path.with_file_name(""))?;
    Ok(fs::write(path, contents)?)
}

/// Under the names that virsh looks for.
fn write_certificates(folder: &Path) -> Result<()> {
    let mut authority = CertificateParams::default();
    authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    authority.key_usages = vec![KeyUsagePurpose::KeyCertSign];
    let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate()?)?;
    write(folder, "pki/cacert.pem", authority.pem())?;
    for side in ["server", "client"] {
        let (mut params, key) = (
            CertificateParams::new(["127.0.0.1".into()])?,
            KeyPair::generate()?,
        );
        params.distinguished_name.push(DnType::CommonName, side);
        write(
            folder,
            &format!("pki/{side}cert.pem"),
            params.signed_by(&key, &authority)?.pem(),
        )?;
        write(folder, &format!("pki/{side}key.pem"), key.serialize_pem())?;
    }
    Ok(())
}

/// `host.sh` mounts `etc`, `run` and `var` over the machine's own.
fn write_settings(folder: &Path) -> Result<()> {
    let [pki, pool] = ["pki", "pool"].map(|name| folder.join(name).display().to_string());
    let tls = [
        ("ca", "cacert"),
        ("cert", "servercert"),
        ("key", "serverkey"),
    ];
    let tls = tls.map(|(setting, name)| format!("{setting}_file = \"{pki}/{name}.pem\"\n"));
    write(folder, "etc/libvirt/libvirtd.conf", tls.concat())?;
    write(folder, "etc/libvirt/qemu.conf", QEMU_CONF)?;
    write(
        folder,
        "etc/passwd",
        "root:x:0:0::/:/bin/sh\nlibvirt-qemu:x:0:0::/:/bin/sh\n",
    )?;
    write(folder, "etc/group", "root:x:0:\nlibvirt-qemu:x:0:\n")?;
    write(folder, "etc/nsswitch.conf", "hosts: files\n")?;

    let pool = quick_xml::escape::escape(pool);
    let pool =
        format!("<pool type='dir'><name>default</name><target><path>{pool}</path></target></pool>");
    let network =
        "<network><name>default</name><forward mode='bridge'/><bridge name='br0'/></network>";
    for (kind, definition) in [("storage", &*pool), ("qemu/networks", network)] {
        let place = folder.join("etc/libvirt").join(kind);
        write(&place, "default.xml", definition)?;
        fs::create_dir(place.join("autostart"))?;
        symlink("../default.xml", place.join("autostart/default.xml"))?;
    }
    for empty in ["run", "var/cache", "var/lib", "var/log"] {
        fs::create_dir_all(folder.join(empty))?;
    }

    // A boot sector that halts the CPU, so that a domain costs next to nothing once it has started.
    let mut idle = [0; 512];
    idle[..2].copy_from_slice(b"\xfa\xf4");
    idle[510..].copy_from_slice(b"\x55\xaa");
    write(folder, "pool/idle.img", idle)
}
