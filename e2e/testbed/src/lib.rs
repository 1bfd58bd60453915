//! A local Kubernetes control plane that runs any Cluster API provider.
//!
//! [`Testbed`] starts etcd, kube-apiserver and kube-controller-manager on loopback, with a stand-in for Cluster API's
//! core or the real one. A provider is installed from its components file, and its manager runs as a process:
//!
//! ```ignore
//! let bed = Testbed::start(Options::default()).await?;
//! let components = manifest::read("deploy/infrastructure-components.yaml", &Variables::strict())?;
//! let provider = bed.install(&components).await?;
//! let program = build_binaries(env!("CARGO_MANIFEST_DIR"), Profile::Dev)?.path("my-manager")?;
//! let manager = provider.start(ManagerOptions::new(program).flag("--namespace", "a")).await?;
//!
//! let objects = bed.objects()?;
//! objects.create_namespace("a").await?;
//! objects.create(&infra_machine).await?;
//! objects.create(&builders::cluster("a", "c", None)).await?;
//! objects.create(&builders::bootstrap_secret("a", "data", "c", "#cloud-config")).await?;
//! let machine = objects.create(&builders::machine("a", "m", "c", &infra_machine, Some("data"))).await?;
//! objects.wait(&machine, "Provisioned", TIMEOUT, |machine| machine["status"]["phase"] == "Provisioned").await?;
//! manager.restart().await?;
//! ```
//!
//! Nothing here belongs to the caller's runtime but the clients, so a `Testbed`, a [`Provider`] or a [`Process`] can
//! live in a `static` (a `tokio::sync::OnceCell`) that many tests share. Each test asks for its own client.
//! Processes and folders go when their value is dropped, or when this process ends in any way.
//!
//! The hidden items are internal to this workspace, and may change: `builders` (core's objects and Secrets), `Move`
//! (a simulated `clusterctl move`), `cargo_in`, `cargo_metadata`, `BuildFolders` and `proxy` (faults between a manager and its servers).

#[doc(hidden)]
pub mod builders;
mod cargo;
mod control_plane;
mod listener;
mod logs;
pub mod manifest;
mod moving;
mod objects;
mod pki;
mod provider;
#[doc(hidden)]
pub mod proxy;
mod real_core;
mod shell;
mod stand_in;
mod testbed;

pub use cargo::{Binaries, Profile, build_binaries};
#[doc(hidden)]
pub use cargo::{BuildFolders, build_only, cargo_in, cargo_metadata};
pub use kubernetes_programs::{
    Archive, Process, Program, Programs, Scratch, Signal, Sources, free_port, wait_for,
};
use kubernetes_programs::{PATIENCE, env_path, is_free};
#[doc(hidden)]
pub use moving::Move;
pub use objects::Objects;
pub use provider::{Manager, ManagerOptions, Provider};
#[doc(hidden)]
pub use shell::quoted;
pub use testbed::{Core, Options, Testbed};

/// Runs a task on the testbed's own threads, which outlive any one test's runtime. Dropping the handle ends the task.
fn background<T: Send + 'static>(task: impl Future<Output = T> + Send + 'static) -> Task<T> {
    static RUNTIME: std::sync::LazyLock<tokio::runtime::Runtime> = std::sync::LazyLock::new(|| {
        let mut builder = tokio::runtime::Builder::new_multi_thread();
        builder
            .worker_threads(2)
            .thread_name("testbed")
            .enable_all()
            .build()
            .expect("the system can start threads")
    });
    Task::new(RUNTIME.spawn(task))
}

type Task<T = ()> = tokio_util::task::AbortOnDropHandle<T>;
