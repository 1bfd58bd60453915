//! The control plane, with a core.

use std::{
    fmt,
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Result, ensure};

use crate::{
    Manager, Objects, Process, Program, Programs, Provider, Sources, Task,
    control_plane::{Admission, ControlPlane},
    env_path,
    manifest::{self, Manifest, Variables},
    provider, real_core, stand_in,
};

/// What plays Cluster API's core.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Core {
    /// A small imitation: owner references, copied fields, phases, pause and deletion order, for Cluster, Machine and
    /// MachinePool. It serves them at v1beta1 too, and serves the other core kinds that providers watch.
    StandIn,
    /// The Cluster, Machine and MachinePool CRDs, with nothing acting on them.
    CrdsOnly,
    /// Plain Kubernetes.
    Absent,
    /// Cluster API's own managers, with ClusterTopology on. Their webhooks listen on every address.
    Real {
        /// Holds `core-manager` and `core-components.yaml`. For `kubeadm`, also `kubeadm-bootstrap-manager`,
        /// `bootstrap-components.yaml`, `kubeadm-control-plane-manager` and `control-plane-components.yaml`.
        folder: PathBuf,
        /// Whether to run the kubeadm bootstrap and control-plane providers too.
        kubeadm: bool,
    },
}

impl Core {
    /// All three real managers if `CAPI_PROGRAMS` names their folder, else the stand-in.
    pub fn from_env() -> Self {
        env_path("CAPI_PROGRAMS").map_or(Self::StandIn, |folder| Self::Real {
            folder,
            kubeadm: true,
        })
    }
}

impl fmt::Display for Core {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::StandIn => "a stand-in for Cluster API core",
            Self::CrdsOnly => "Cluster and Machine CRDs with no core",
            Self::Absent => "no Cluster API",
            Self::Real { .. } => "real Cluster API",
        })
    }
}

/// The defaults come from the environment.
#[derive(Clone, Debug)]
pub struct Options {
    pub core: Core,
    /// A file or folder of CRDs in place of the stand-in's own. By default `TESTBED_CORE_CRDS`.
    pub core_crds: Option<PathBuf>,
    /// Variables for real core's components, such as `EXP_RECONCILER_RATE_LIMITING`.
    pub core_variables: Vec<(String, String)>,
    /// Whether to keep an audit log: see [`Testbed::audit_log`].
    pub audit: bool,
    /// False saves CPU where nothing needs garbage collection, namespace deletion or role aggregation.
    pub controller_manager: bool,
    /// A folder for the logs, in which they outlast the testbed. Its `.log` files are removed first.
    /// The path of each log then goes to stderr, which a test shows if it fails.
    pub logs: Option<PathBuf>,
    pub sources: Sources,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            core: Core::from_env(),
            core_crds: env_path("TESTBED_CORE_CRDS"),
            core_variables: Vec::new(),
            audit: false,
            controller_manager: true,
            logs: None,
            sources: Sources::from_env(),
        }
    }
}

#[derive(PartialEq)]
enum Pools {
    Served,
    Absent,
}

/// A management cluster on loopback. It stops once it, and every [`Provider`] and [`Manager`] on it, is dropped.
pub struct Testbed {
    core: Core,
    _stand_in: Option<Task>,
    core_managers: Vec<Manager>,
    pub(crate) plane: Arc<ControlPlane>,
}

impl Testbed {
    pub async fn start(options: Options) -> Result<Self> {
        Self::start_with(options, Admission::Strict, Pools::Served).await
    }

    /// With no check of the right to set owners, as on most clusters. For judging other people's providers.
    #[doc(hidden)]
    pub async fn start_as_usual_cluster(options: Options) -> Result<Self> {
        Self::start_with(options, Admission::Usual, Pools::Served).await
    }

    /// With no MachinePool CRD, as on a cluster whose Cluster API was installed without it. Not for real core.
    #[doc(hidden)]
    pub async fn start_without_pools(options: Options) -> Result<Self> {
        ensure!(
            !matches!(options.core, Core::Real { .. }),
            "real Cluster API always serves MachinePool: use Core::StandIn"
        );
        Self::start_with(options, Admission::Strict, Pools::Absent).await
    }

    async fn start_with(options: Options, admission: Admission, pools: Pools) -> Result<Self> {
        let mut crds = match (&options.core, &options.core_crds) {
            (Core::Absent | Core::Real { .. }, _) => Vec::new(),
            (_, Some(path)) => manifest::read(path, &Variables::verbatim())?,
            (_, None) => manifest::parse(
                "the stand-in's CRDs",
                stand_in::CRDS,
                &Variables::verbatim(),
            )?,
        };
        let defines_pools = |crd: &Manifest| crd.value["spec"]["names"]["kind"] == "MachinePool";
        if pools == Pools::Absent {
            crds.retain(|crd| !defines_pools(crd));
        }
        let serves_pools = crds.iter().any(defines_pools);
        let mut programs = Programs::find(&options.sources).await?;
        programs
            .controller_manager
            .take_if(|_| !options.controller_manager);
        let real = match &options.core {
            Core::Real { folder, kubeadm } => {
                real_core::read(folder, *kubeadm, &options.core_variables, &programs)?
            }
            _ => Vec::new(),
        };
        let plane = Arc::new(ControlPlane::start(programs, &options, admission).await?);
        let mut webhook = None;
        if options.core == Core::StandIn && options.core_crds.is_none() {
            webhook
                .insert(stand_in::Webhook::bind(&plane)?)
                .extend(&plane, &mut crds)?;
        }
        provider::apply(&plane, &crds, None).await?;
        let core_managers = real_core::start(&plane, real).await?;
        if core_managers.is_empty() {
            plane.restart_controller_manager()?;
        }
        let stand_in = match options.core {
            Core::StandIn => Some(stand_in::start(&plane, webhook, serves_pools).await?),
            _ => None,
        };
        Ok(Self {
            core: options.core,
            _stand_in: stand_in,
            core_managers,
            plane,
        })
    }

    /// Applies a provider's components as `clusterctl init` would, and waits until its CRDs are served.
    /// Webhooks are pointed at loopback, and cert-manager's objects are left out. It starts no manager.
    pub async fn install(&self, components: &[Manifest]) -> Result<Provider> {
        let provider = Provider::install(&self.plane, components).await?;
        if components
            .iter()
            .any(|object| object.kind() == "CustomResourceDefinition")
        {
            self.plane.restart_controller_manager()?;
        }
        Ok(provider)
    }

    /// Starts any program, with its log in [`Self::folder`].
    pub fn spawn(&self, name: &str, program: Program) -> Result<Process> {
        program.spawn(self.plane.logs.another(name))
    }

    /// A new administrator's client, for the current runtime.
    pub fn client(&self) -> Result<kube::Client> {
        Ok(self.objects()?.client())
    }

    /// A new administrator's client for JSON objects, for the current runtime.
    pub fn objects(&self) -> Result<Objects> {
        self.plane.objects()
    }

    /// The administrator's settings, for a client that differs: one that impersonates, or never retries.
    pub fn config(&self) -> Result<kube::Config> {
        self.plane.access.config()
    }

    /// The administrator's kubeconfig file.
    pub fn kubeconfig(&self) -> &Path {
        &self.plane.kubeconfig
    }

    /// A private folder that goes with the testbed. It holds the logs; callers may add files.
    pub fn folder(&self) -> &Path {
        self.plane.scratch.path()
    }

    pub fn core(&self) -> &Core {
        &self.core
    }

    /// Real Cluster API's managers, core first. Empty with any other core.
    pub fn core_managers(&self) -> &[Manager] {
        &self.core_managers
    }

    /// Includes the paths of kubectl and etcdctl.
    pub fn programs(&self) -> &Programs {
        &self.plane.programs
    }

    /// Without one, owned objects are not collected, namespaces never end and roles are not aggregated.
    pub fn has_controller_manager(&self) -> bool {
        self.plane.programs.controller_manager.is_some()
    }

    /// One JSON `audit.k8s.io/v1` Event per line, with no bodies, if [`Options::audit`] is set.
    pub fn audit_log(&self) -> Option<&Path> {
        self.plane.audit_log.as_deref()
    }

    pub fn api_server(&self) -> &Process {
        &self.plane.api_server
    }

    pub fn etcd(&self) -> &Process {
        &self.plane.etcd
    }

    /// Kills the API server, starts it on the same port, and waits until it is ready.
    pub async fn restart_api_server(&self) -> Result<()> {
        self.plane.api_server.restart()?;
        self.plane.wait_ready().await
    }
}
