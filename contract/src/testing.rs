//! For the plans' tests: a cloud that is never called, and cases that are built from JSON.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::net::{IpAddr, Ipv4Addr};
use std::num::NonZero;
use std::path::Path;
use std::sync::Arc;

use async_trait::async_trait;
use capi_provider_runtime::Names;
use capi_provider_runtime::account::Source;
use capi_provider_runtime::capi::{AddressPool, Endpoint};
use capi_provider_runtime::launch::Record;
use capi_provider_runtime::reconcile::{Decision, Done, History, Reason};
use capi_provider_runtime::store::{Kind, Stored};
use k8s_openapi::ByteString;
use kube::CustomResource;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::time::Instant;

use crate::api::*;
use crate::cloud::*;
use crate::lifecycle::{Chore, Claim, Claimed, Life, Wait};
use crate::stores::Home;

pub const TOKEN: &str = "00000000-0000-4000-8000-000000000000";
pub const OTHER_TOKEN: &str = "11111111-0000-4000-8000-000000000000";
pub const ADDRESS: &str = "http://here";
pub const DELETED_AT: &str = "2026-01-01T00:00:00Z";

macro_rules! kind {
    ($kind:tt, $status:tt, $spec:ident { $($field:ident: $type:ty),* }) => {
        #[derive(CustomResource, Clone, Debug, Default, Serialize, Deserialize)]
        #[kube(group = "example.com", version = "v1", kind = $kind, status = $status)]
        #[kube(namespaced, schema = "disabled", derive = "Default")]
        #[serde(default)]
        pub struct $spec { $(pub $field: $type),* }
    };
}

kind!("ToyMachine", "MachineStatus", ToyMachineSpec { id: Option<String>, size: u32, tags: Option<BTreeMap<String, String>>, pools: Option<Vec<AddressPool>> });
kind!(
    "ToyMachineTemplate",
    "TemplateStatus",
    ToyTemplateSpec {
        machine: ToyMachineSpec
    }
);
kind!("ToyCluster", "ClusterStatus", ToyClusterSpec {
    endpoint: Option<Endpoint>, secret: Option<String>, region: Option<String>, network: bool, hosted: bool,
    shared: Option<String>, pool: Option<AddressPool>
});
kind!("ToyMachinePool", "PoolStatus", ToyPoolSpec { id: Option<String>, ids: Vec<String>, member: ToyMachineSpec });

impl InfraMachine for ToyMachine {
    fn provider_id(&self) -> Option<&str> {
        self.spec.id.as_deref()
    }
    fn address_pools(&self) -> &[AddressPool] {
        self.spec.pools.as_deref().unwrap_or_default()
    }
}

impl InfraMachineTemplate<ToyMachineSpec> for ToyMachineTemplate {
    fn machine_spec(&self) -> &ToyMachineSpec {
        &self.spec.machine
    }
}

impl InfraCluster for ToyCluster {
    fn control_plane_endpoint(&self) -> Option<&Endpoint> {
        self.spec.endpoint.as_ref()
    }
    fn secret(&self) -> Option<&str> {
        self.spec.secret.as_deref()
    }
    fn shared_identity(&self) -> Option<&str> {
        self.spec.shared.as_deref()
    }
    fn endpoint_pool(&self) -> Option<&AddressPool> {
        self.spec.pool.as_ref()
    }
    fn allows_balancer(&self) -> bool {
        !self.spec.hosted
    }
}

impl InfraMachinePool<ToyMachineSpec> for ToyMachinePool {
    fn provider_id(&self) -> Option<&str> {
        self.spec.id.as_deref()
    }
    fn provider_id_list(&self) -> &[String] {
        &self.spec.ids
    }
    fn member_spec(&self) -> ToyMachineSpec {
        self.spec.member.clone()
    }
    fn rollout(&self) -> Rollout {
        Rollout::default()
    }
}

/// It has no value, so a plan cannot call it.
pub enum Toy {}

/// Its providerID is `ACCOUNT/ID`, and its network has one part.
impl Conventions for Toy {
    type Machine = ToyMachine;
    type Cluster = ToyCluster;
    type MachineTemplate = ToyMachineTemplate;
    type Connector = Self;
    type Change = ();

    const NAMES: Names = Names {
        provider: "",
        manager: "",
        version: "",
        namespace: "",
        finalizer: "cleanup",
        launch_annotation: "launch",
        credentials_label: "",
    };
    const LIMITS: Limits = Limits {
        calls_per_second: NonZero::<u32>::MIN,
        reconciles_at_once: NonZero::<u16>::MIN,
    };
    const DEFAULT_SCOPE: Option<&str> = Some("north");
    const HAS_LOAD_BALANCERS: bool = true;
    const CHOOSES: bool = true;

    fn provider_id(account: &str, _: Option<&str>, instance: &Instance) -> String {
        format!("{account}/{}", instance.id)
    }

    fn parse_provider_id(text: &str) -> Option<ProviderId> {
        let (account, id) = text.split_once('/')?;
        Some(ProviderId {
            instance: Id::new(id),
            account: Some(account.into()),
        })
    }

    fn scope(cluster: &ToyClusterSpec) -> Option<String> {
        cluster.region.clone()
    }
    fn settings(spec: &ToyMachineSpec) -> BTreeMap<String, String> {
        spec.tags.clone().unwrap_or_default()
    }
    fn has_network(cluster: &ToyClusterSpec) -> bool {
        cluster.network
    }

    fn next_change(
        _: &ToyClusterSpec,
        _: &[Zone],
        parts: &[Part],
    ) -> std::result::Result<Option<()>, String> {
        Ok(parts.is_empty().then_some(()))
    }
}

impl Connect for Toy {
    type Cloud = Self;
    type Credentials = ();

    fn from_secret(_: &BTreeMap<String, ByteString>) -> anyhow::Result<()> {
        Ok(())
    }
    fn from_file(_: &Path) -> anyhow::Result<()> {
        Ok(())
    }
    fn address(&self) -> CloudAddress<()> {
        match *self {}
    }
    fn connect(&self, (): &(), _: Option<&str>, _: Option<&str>) -> Self {
        match *self {}
    }
}

macro_rules! never_called {
    ($trait:ident { $($item:item)* }, $($call:ident($($argument:ty),*) -> $reply:ty;)*) => {
        #[async_trait]
        impl $trait for Toy {
            $($item)*
            $(async fn $call(&self $(, _: $argument)*) -> Result<$reply> { match *self {} })*
        }
    };
}

never_called!(Cloud {},
    identity() -> Identity;
    capacity(&ToyMachineSpec) -> Capacity;
    launch(&Launch<'_, Self>) -> Created<Instance>;
    instance(&Id<Instance>) -> Option<Instance>;
    instances(Filter<'_>, Option<String>) -> Page<Instance>;
    terminate(&Id<Instance>) -> State;
);
never_called!(Pools {
        type Pool = ToyMachinePool;
        const MUTABLE_FIELDS: &[&str] = &["tags"];
        fn shape(spec: &ToyMachineSpec) -> Value { json!({"size": spec.size}) }
    },
    group(&Id<Group>) -> Option<Group>;
    groups(Filter<'_>, Option<String>) -> Page<Group>;
    create_group(&GroupTemplate<'_, Self>, u32) -> Created<Group>;
    set_template(&Group, &GroupTemplate<'_, Self>) -> ();
    resize_group(&Group, u32) -> ();
    remove_member(&Id<Group>, &Id<Instance>) -> ();
    delete_group(&Group) -> ();
);

/// The record of an object at rest.
pub fn record() -> Record {
    record_with(|_| {})
}

pub fn record_with(change: impl FnOnce(&mut Record)) -> Record {
    let mut record = Record::new(TOKEN.into(), "a".into(), Source::Manager, None);
    record.cloud = Some(ADDRESS.into());
    change(&mut record);
    record
}

/// The record that a case's object would begin with.
pub fn new_record() -> Record {
    record_with(|it| it.token = Record::token_for(&ToyMachine::default()))
}

/// The mark of a case's object, which is `it` of the Cluster `c`.
pub fn mark() -> Option<Mark> {
    mark_of("it", TOKEN)
}

pub fn mark_of(name: &str, token: &str) -> Option<Mark> {
    Some(Mark {
        namespace: "ns".into(),
        name: name.into(),
        cluster: "c".into(),
        token: token.into(),
    })
}

pub fn bootstrap_data(text: &str) -> BootstrapData {
    BootstrapData {
        format: "cloud-config".into(),
        bytes: text.as_bytes().to_vec().into(),
    }
}

pub fn pool() -> AddressPool {
    AddressPool {
        api_group: "ipam".into(),
        kind: "Range".into(),
        name: "lan".into(),
    }
}

pub fn claim(name: &str) -> Chore {
    let (name, pool) = (name.into(), pool());
    Chore::Claim(Claim { name, pool })
}

pub const STATIC: StaticAddress = StaticAddress {
    ip: IpAddr::V4(Ipv4Addr::new(192, 0, 2, 7)),
    prefix: 24,
    gateway: None,
};

/// A claim of the case's object.
pub fn ours_with(address: Option<StaticAddress>) -> Claimed {
    Claimed::Ours(Default::default(), address)
}

pub fn parse<K: Kind>(object: &Value) -> Option<Arc<Stored<K>>> {
    (!object.is_null()).then(|| Arc::new(Stored::parse(&object.to_string()).unwrap()))
}

/// The observation of one kind.
pub trait Tested: Sized + 'static {
    type Kind: Kind;
    type Step: Clone + Debug + PartialEq + From<Chore>;
    type Need: Debug + PartialEq;

    fn of(case: &Case<Self>) -> Self;
    fn life(&mut self) -> &mut Life<Self::Kind>;
    fn plan(&self) -> Plan<Self>;
    fn wait_in(need: &Self::Need) -> Option<Wait>;
}

type Plan<Seen> = std::result::Result<Decision<<Seen as Tested>::Step>, <Seen as Tested>::Need>;
type Edit<Seen> = Box<dyn Fn(&mut Seen)>;

/// An observation in the making. Each row of a test begins with a settled object, and changes a little.
pub struct Case<Seen: Tested> {
    pub object: Value,
    pub owner: Value,
    pub cluster: Value,
    pub infra_cluster: Value,
    pub history: History<Seen::Step>,
    pub waits_are_over: bool,
    facts: Vec<Edit<Seen>>,
}

impl<Seen: Tested> Case<Seen> {
    /// It has its finalizer and its record, and credentials that work.
    pub fn new(spec: Value, owner: Value) -> Self {
        let metadata = json!({"namespace": "ns", "name": "it", "resourceVersion": "1", "finalizers": ["cleanup"]});
        let case = Self {
            object: json!({"metadata": metadata, "spec": spec}),
            owner,
            cluster: json!({"metadata": {"namespace": "ns", "name": "c"}, "status": {"initialization": {"infrastructureProvisioned": true}}}),
            infra_cluster: Value::Null,
            history: History::default(),
            waits_are_over: false,
            facts: Vec::new(),
        };
        case.recorded(|_| {}).life(|life| {
            life.read_past_caches.set(());
            life.unheld_secrets.set(Vec::new());
            life.account.set(Ok("a".into()));
            life.offered_account.set(None);
            life.operation.set(None);
            life.has_operations.set(false);
        })
    }

    pub fn home(&self) -> Home<Toy> {
        Home {
            name: Some("c".into()),
            cluster: parse(&self.cluster),
            infra_cluster: parse(&self.infra_cluster),
        }
    }

    pub fn with(mut self, change: impl FnOnce(&mut Self)) -> Self {
        change(&mut self);
        self
    }

    pub fn seen(self, set: impl Fn(&mut Seen) + 'static) -> Self {
        self.with(|it| it.facts.push(Box::new(set)))
    }

    pub fn life(self, set: impl Fn(&mut Life<Seen::Kind>) + 'static) -> Self {
        self.seen(move |seen| set(seen.life()))
    }

    pub fn deleting(self) -> Self {
        self.with(|it| it.object["metadata"]["deletionTimestamp"] = json!(DELETED_AT))
    }

    pub fn annotated(self, key: &str, value: &str) -> Self {
        self.with(|it| it.object["metadata"]["annotations"][key] = json!(value))
    }

    pub fn recorded(self, change: impl FnOnce(&mut Record)) -> Self {
        self.annotated("launch", &json!(record_with(change)).to_string())
    }

    pub fn damaged_record(self) -> Self {
        self.annotated("launch", "{")
    }

    pub fn no_record(self) -> Self {
        self.with(|it| it.object["metadata"]["annotations"] = json!({}))
    }

    pub fn no_finalizer(self) -> Self {
        self.with(|it| it.object["metadata"]["finalizers"] = json!([]))
    }

    /// The manager calls another cloud than the record names.
    pub fn elsewhere(self) -> Self {
        self.life(|life| life.address = "http://there".into())
    }

    pub fn operation(self, operation: Operation) -> Self {
        self.recorded(|it| it.operation = Some("op".into()))
            .life(move |life| life.operation.set(Some(operation.clone())))
    }

    pub fn claimed(self, claimed: &[Claimed]) -> Self {
        let claimed = claimed.to_vec();
        self.life(move |life| life.claimed.set(claimed.clone()))
    }

    pub fn credentials_fail(self, reason: Reason) -> Self {
        self.life(move |life| life.account.set(Err(reason.because(""))))
    }

    pub fn only_cached(self) -> Self {
        self.life(|life| life.read_past_caches.forget())
    }

    pub fn after_the_wait(self) -> Self {
        self.with(|it| it.waits_are_over = true)
    }

    pub fn after(self, step: impl Into<Seen::Step>, done: Done<Seen::Kind>) -> Self {
        self.with(|it| it.history.add(step.into(), Instant::now(), &done))
    }

    pub fn observation(&self) -> Seen {
        let mut seen = Seen::of(self);
        self.facts.iter().for_each(|set| set(&mut seen));
        while let Some(wait) = seen.plan().err().as_ref().and_then(Seen::wait_in) {
            seen.life().waits.insert(wait, self.waits_are_over);
        }
        seen
    }

    pub fn plan(&self) -> Plan<Seen> {
        self.observation().plan()
    }

    #[track_caller]
    pub fn needs(self, need: impl Into<Seen::Need>) {
        assert_eq!(self.plan(), Err(need.into()));
    }

    #[track_caller]
    pub fn decides(self, decision: Decision<Seen::Step>) {
        assert_eq!(self.plan(), Ok(decision));
    }

    #[track_caller]
    pub fn takes(self, step: impl Into<Seen::Step>) {
        self.decides(Decision::act(step));
    }

    #[track_caller]
    pub fn stores(self, record: Record) {
        self.takes(Chore::StoreRecord(record));
    }

    #[track_caller]
    pub fn step(self) -> Seen::Step {
        match self.plan() {
            Ok(Decision::Act(step)) => step,
            other => panic!("expected a step, got {other:?}"),
        }
    }

    /// Gives the message.
    #[track_caller]
    pub fn reports(self, reason: Reason) -> String {
        match self.plan() {
            Ok(Decision::Report(report)) if report.reason == reason => report.message,
            other => panic!("expected {reason}, got {other:?}"),
        }
    }
}

/// Makes a kind's `Observation` one that cases can be built for.
macro_rules! tested {
    ($kind:ty, $step:ty, |$case:ident| $new:expr) => {
        impl Tested for Observation<Toy> {
            type Kind = $kind;
            type Step = $step;
            type Need = Need;

            fn of($case: &Case) -> Self {
                $new
            }
            fn life(&mut self) -> &mut lifecycle::Life<$kind> {
                &mut self.life
            }
            fn plan(&self) -> Result<Decision<$step>, Need> {
                plan(self)
            }

            fn wait_in(need: &Need) -> Option<lifecycle::Wait> {
                match need {
                    Need::Life(lifecycle::Need::Wait(wait)) => Some(wait.clone()),
                    _ => None,
                }
            }
        }

        type Case = crate::testing::Case<Observation<Toy>>;
    };
}
pub(crate) use tested;
