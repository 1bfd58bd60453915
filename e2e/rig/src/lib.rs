//! The real parts, put together: a management cluster with the provider installed, the cloud, and managers.
//! All of this is internal.
#![doc(hidden)]

mod cloud;
mod world;

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use capi_testbed::manifest::{self, Manifest, Variables};
use capi_testbed::{Binaries, ManagerOptions, Options, Profile, Provider, Testbed, build_only};
pub use cloud::Cloud;
pub use world::{API_VERSION, Pair, World, condition, instance_id};

/// How long to wait for something that must happen. Generous, for overloaded machines.
pub const PATIENCE: Duration = Duration::from_secs(90);

pub struct Rig {
    pub bed: Testbed,
    pub provider: Provider,
    binaries: Binaries,
}

/// The checkout that this was built from.
pub fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .ancestors()
        .nth(2)
        .expect("this package is two folders down")
}

/// Builds the two programs that a rig runs.
pub fn build() -> Result<Binaries> {
    build_only(root(), Profile::Dev, &["acme-manager", "fakecloud"])
}

/// The shipped components file, with its variables at their defaults. Each manager is told of its own cloud.
pub fn components() -> Result<Vec<Manifest>> {
    Ok(manifest::read(
        root().join("deploy/infrastructure-components.yaml"),
        &Variables::strict().set("ACME_CLOUD_ENDPOINT", "http://cloud.invalid"),
    )?)
}

impl Rig {
    pub async fn start(options: Options) -> Result<Self> {
        Self::on(Testbed::start(options).await?).await
    }

    pub async fn on(bed: Testbed) -> Result<Self> {
        let binaries = build()?;
        let provider = bed.install(&components()?).await?;
        Ok(Self {
            bed,
            provider,
            binaries,
        })
    }

    pub fn program(&self, name: &str) -> Result<PathBuf> {
        self.binaries.path(name)
    }

    /// A new cloud process, with these flags of `fakecloud serve`.
    pub async fn cloud(&self, flags: &[&str]) -> Result<Cloud> {
        Cloud::start(&self.bed, self.program("fakecloud")?, flags).await
    }

    /// A new namespace, whose objects are meant for this cloud.
    pub async fn world(&self, namespace: &str, cloud: Cloud) -> Result<World> {
        let kube = self.bed.objects()?;
        kube.create_namespace(namespace).await?;
        Ok(World {
            ns: namespace.into(),
            kube,
            cloud,
        })
    }

    /// The shipped manager, with a token of its own for this cloud, and no Lease to wait for after a kill.
    pub fn manager(&self, cloud: &Cloud) -> Result<ManagerOptions> {
        Ok(ManagerOptions::new(self.program("acme-manager")?)
            .flag("--cloud-endpoint", &cloud.url)
            .flag("--cloud-token-file", cloud.token_file.display()))
    }
}
