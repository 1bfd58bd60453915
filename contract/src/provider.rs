//! A provider's manager, put together.

use std::process::ExitCode;
use std::sync::Arc;

use capi_provider_runtime::crd::Crd;
use capi_provider_runtime::manager::{Flags, Manager};

use crate::api::SharedIdentity;
use crate::cloud::{Cloud, Pools};
use crate::cluster::{ClusterReconciler, Members};
use crate::machine::{MachineReconciler, Own};
use crate::session::Clouds;
use crate::template::TemplateReconciler;
use crate::{OwnSteps, Stores, pool, wiring};

/// Watches and reconciles one more kind. It gives the kind back, if a deleted cluster must wait for its objects.
type Register<C> =
    Box<dyn FnOnce(&mut Manager<Clouds<C>>, &Arc<Stores<C>>) -> Option<Box<dyn Members>> + Send>;

/// The contract's plans, on one cloud.
pub struct Provider<C: Cloud> {
    clouds: Clouds<C>,
    steps: Option<Box<dyn OwnSteps<C>>>,
    kinds: Vec<Register<C>>,
    share_identities: fn(&mut Manager<Clouds<C>>),
    converted: Vec<Crd>,
}

impl<C: Cloud> Provider<C> {
    /// A provider of clusters and machines.
    pub fn new(connector: C::Connector) -> Self {
        Self {
            clouds: Clouds::new(connector),
            steps: None,
            kinds: Vec::new(),
            share_identities: |_| {},
            converted: Vec::new(),
        }
    }

    /// Adds machine pools.
    pub fn with_pools(mut self) -> Self
    where
        C: Pools,
    {
        self.clouds = self.clouds.with_groups();
        self.kinds.push(Box::new(|manager, stores| {
            Some(Box::new(pool::register(manager, stores)))
        }));
        self
    }

    /// Lets clusters take their credentials from a cluster-scoped identity of the kind `K`.
    pub fn with_shared_identities<K: SharedIdentity>(mut self) -> Self {
        self.share_identities = Manager::share_identities::<K>;
        self
    }

    /// Has the manager convert objects between the versions of these CRDs. See [`Crd::with_older`].
    pub fn with_conversions(mut self, crds: Vec<Crd>) -> Self {
        self.converted = crds;
        self
    }

    /// Adds the provider's own steps to each machine's life.
    pub fn with_steps(mut self, steps: impl OwnSteps<C>) -> Self {
        self.steps = Some(Box::new(steps));
        self
    }

    /// Adds a kind of the provider's own. `register` calls [`Manager::watch`] and [`Manager::reconcile`] for it.
    pub fn with_kind(
        mut self,
        register: impl FnOnce(&mut Manager<Clouds<C>>, &Arc<Stores<C>>) + Send + 'static,
    ) -> Self {
        self.kinds.push(Box::new(|manager, stores| {
            register(manager, stores);
            None
        }));
        self
    }

    /// The whole of a manager's `main`: runs until it is told to stop, or fails. It takes a
    /// `Result`, so that a connector which could not be made is logged as any other failure is.
    pub async fn run(provider: anyhow::Result<Self>, flags: Flags) -> ExitCode {
        let adapters_crate = std::any::type_name::<C>().split("::").next();
        flags.start_logging(&[env!("CARGO_CRATE_NAME"), adapters_crate.unwrap_or_default()]);
        let run = async {
            let connect = async |clouds| Manager::connect(C::NAMES, flags, clouds).await;
            provider?.manager(connect).await?.run().await
        };
        match run.await {
            Ok(()) => ExitCode::SUCCESS,
            Err(error) => {
                tracing::error!("{error:#}");
                ExitCode::FAILURE
            }
        }
    }

    /// Registers every kind with the manager that `make` gives, for a caller who runs that in its own way.
    pub async fn manager<F: Future<Output = anyhow::Result<Manager<Clouds<C>>>>>(
        self,
        make: impl FnOnce(Clouds<C>) -> F,
    ) -> anyhow::Result<Manager<Clouds<C>>> {
        let mut manager = make(self.clouds).await?;
        let stores = Arc::new(Stores::watch(&mut manager));

        let mut members: Vec<Box<dyn Members>> = vec![Box::new(stores.infra_machines.clone())];
        for register in self.kinds {
            members.extend(register(&mut manager, &stores));
        }
        let own = match self.steps {
            Some(steps) => Some(Own {
                steps,
                kube: manager.client()?,
            }),
            None => None,
        };
        manager.reconcile(ClusterReconciler {
            stores: stores.clone(),
            members,
        });
        manager.reconcile(MachineReconciler {
            stores: stores.clone(),
            own,
        });
        manager.reconcile(TemplateReconciler(stores.clone()));
        wiring::register(&mut manager, &stores);
        (self.share_identities)(&mut manager);
        manager.convert(self.converted);
        Ok(manager)
    }
}
