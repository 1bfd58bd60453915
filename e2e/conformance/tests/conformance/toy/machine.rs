use std::{fs, path::PathBuf, sync::Arc, time::Duration};

use anyhow::{Context, Result};
use base64::{Engine, prelude::BASE64_STANDARD};
use capi_testbed::builders::{
    CLUSTER_NAME_LABEL, CONTROL_PLANE_LABEL, DELETE_FOR_MOVE_ANNOTATION, PAUSED_ANNOTATION,
};
use serde_json::{Value, json};

use super::{
    API_VERSION,
    Mistake::{self, *},
    Toy, address, annotated, cloud,
    cluster::{DOMAINS, is_in_first_try},
    condition, has_finalizer, is_deleting, makes, owner, text,
};

struct Seen<'a> {
    toy: &'a Toy,
    object: &'a Value,
    machine: Option<Arc<Value>>,
    cluster: Option<Arc<Value>>,
}

pub async fn reconcile(toy: &Toy, object: &Value) -> Result<()> {
    let has = |mistake| makes(object, mistake);
    let deleting = is_deleting(object);
    let cluster = if has(TakesFirstCluster) {
        let all = toy.all(text(object, "namespace"), "Cluster");
        all.first().cloned()
    } else {
        let name = object["metadata"]["labels"][CLUSTER_NAME_LABEL].as_str();
        toy.find(object, "Cluster", name.unwrap_or_default())
    };
    let machine = owner(object, "Machine").and_then(|name| toy.find(object, "Machine", name));
    let seen = Seen {
        toy,
        object,
        machine,
        cluster,
    };

    let moving = annotated(object, DELETE_FOR_MOVE_ANNOTATION);
    // The stand-in core annotates no Machine, so only an event that the harness causes gets past the filter.
    let has_news = |machine: &Arc<Value>| machine["metadata"]["annotations"].is_object();
    let overlooks_annotation = has(IgnoresAnnotation)
        || (has(OnlyFiltersPausedEvents) && seen.machine.as_ref().is_some_and(has_news));
    let paused = (seen
        .cluster
        .as_ref()
        .is_some_and(|cluster| cluster["spec"]["paused"] == true)
        && !has(IgnoresPause))
        || (annotated(object, PAUSED_ANNOTATION) && !overlooks_annotation)
        || moving;
    if deleting && (!paused || has(DeletesWhilePaused) || (moving && has(DeletesOnMove))) {
        return seen.delete().await;
    }
    if paused {
        let conditions = (!has(NoPaused)).then(|| condition(object, "Paused", true, "Paused"));
        return toy.report(object, json!({"conditions": conditions})).await;
    }
    if !has_finalizer(object) && !has(HasNoFinalizer) {
        return toy.set_finalizer(object, true).await;
    }
    if let Some(gate) = seen.wait() {
        if has(BootsEarly) {
            cloud::put(object, &seen.own(), "running")?;
        }
        if has(BootsAnotherWithoutData) && gate == "NoBootstrapData" {
            cloud::put(object, &format!("{}-early", seen.own()), "running")?;
        }
        if has(DerivesProviderIdEarly) && seen.recorded().is_none() {
            let id = format!("toy://{}", seen.own());
            return toy.patch(object, json!({"spec": {"providerID": id}})).await;
        }
    }
    match seen.wait() {
        Some(_) if has(WaitsInSilence) => Ok(()),
        Some(reason) => {
            toy.report(
                object,
                json!({"conditions": condition(object, "Ready", false, reason)}),
            )
            .await
        }
        _ => seen.provision().await,
    }
}

pub fn reason(object: &Value) -> &str {
    object["status"]["conditions"][0]["reason"]
        .as_str()
        .unwrap_or_default()
}

impl Seen<'_> {
    fn has(&self, mistake: Mistake) -> bool {
        makes(self.object, mistake)
    }

    fn reason(&self) -> &str {
        reason(self.object)
    }

    fn cluster_name(&self) -> &str {
        self.object["metadata"]["labels"][CLUSTER_NAME_LABEL]
            .as_str()
            .unwrap_or_default()
    }

    /// The file that stands for the instance behind its cluster's endpoint.
    fn target(&self, instance: &str) -> String {
        format!(
            ".targets/{}:1/{instance}",
            cloud::balancer(self.object, self.cluster_name())
        )
    }

    async fn secret_value(&self, name: Option<&str>) -> Result<Vec<u8>> {
        let secret = self.secret(name).await?.unwrap_or_default();
        Ok(BASE64_STANDARD.decode(secret["data"]["value"].as_str().unwrap_or_default())?)
    }

    async fn boot(&self, instance: &str) -> Result<()> {
        let Self { toy, object, .. } = *self;
        let has = |mistake| self.has(mistake);
        let asked = self
            .asked("/spec/failureDomain")
            .filter(|_| !has(IgnoresDomain) && !has(MisreportsDomain));
        let mut data = self
            .secret_value(self.asked("/spec/bootstrap/dataSecretName"))
            .await?;
        if has(PassesNoUserData) {
            data.clear();
        }
        toy.api
            .create(object, instance, asked.unwrap_or(DOMAINS[0]))
            .await?;
        cloud::put(object, &format!(".data/{instance}"), data)?;
        cloud::put(object, &format!(".resources/ip-{instance}"), "")?;
        if object["metadata"]["labels"]
            .get(CONTROL_PLANE_LABEL)
            .is_some()
            && !has(NeverRegisters)
        {
            cloud::put(object, &self.target(instance), "")?;
        }
        if has(MakesOrphan) {
            let metadata =
                json!({"namespace": text(object, "namespace"), "name": text(object, "name")});
            _ = toy
                .objects
                .create(&json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata}))
                .await;
        }
        Ok(())
    }

    /// Fails until the workload cluster has a Node with the machine's name and providerID.
    async fn find_node(&self) -> Result<()> {
        let kubeconfig = self
            .secret_value(Some(&format!("{}-kubeconfig", self.cluster_name())))
            .await?;
        let kubeconfig = kube::config::Kubeconfig::from_yaml(std::str::from_utf8(&kubeconfig)?)?;
        let config = kube::Config::from_custom_kubeconfig(kubeconfig, &Default::default()).await?;
        let node = json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": text(self.object, "name")}});
        let node = capi_testbed::Objects::new(config.try_into()?)
            .get(&node)
            .await?;
        node.filter(|node| node["spec"]["providerID"] == self.object["spec"]["providerID"])
            .context("no Node yet")?;
        Ok(())
    }

    fn asked(&self, pointer: &str) -> Option<&str> {
        self.machine.as_ref()?.pointer(pointer)?.as_str()
    }

    fn infrastructure_is_ready(&self) -> bool {
        self.cluster.as_ref().is_some_and(|cluster| {
            if self.has(ReadsDeprecatedCondition) {
                let conditions =
                    cluster["status"]["deprecated"]["v1beta1"]["conditions"].as_array();
                let holds =
                    |it: &Value| it["type"] == "InfrastructureReady" && it["status"] == "True";
                return conditions.is_some_and(|all| all.iter().any(holds));
            }
            cluster["status"]["initialization"]["infrastructureProvisioned"] == true
                || cluster["status"]["infrastructureReady"] == true
        })
    }

    fn wait(&self) -> Option<&'static str> {
        let is = |mistake| self.has(mistake);
        let control_plane = self.object["metadata"]["labels"]
            .get(CONTROL_PLANE_LABEL)
            .is_some();
        let no_data =
            self.machine.is_some() && self.asked("/spec/bootstrap/dataSecretName").is_none();
        let unknown_domain = self
            .asked("/spec/failureDomain")
            .is_some_and(|domain| !DOMAINS.contains(&domain));
        let infra_cluster = self
            .toy
            .find(self.object, "ToyCluster", self.cluster_name());
        let external =
            infra_cluster.is_some_and(|cluster| annotated(&cluster, "cluster.x-k8s.io/managed-by"));
        let gates = [
            ("External", external && is(StopsInExternalCluster)),
            ("NoOwner", self.machine.is_none() && !is(IgnoresOwner)),
            (
                "NoCluster",
                self.cluster.is_none() && !is(IgnoresMissingCluster),
            ),
            (
                "NoInfrastructure",
                self.cluster.is_some()
                    && !self.infrastructure_is_ready()
                    && !is(IgnoresInfrastructure),
            ),
            (
                "NoBootstrapData",
                (no_data && !is(IgnoresBootstrap))
                    || (self.reason() == "NoBootstrapData" && is(NeverWakes)),
            ),
            ("UnknownDomain", unknown_domain && !is(FallsBackToDomain)),
            (
                "Pending",
                is(NeverProvisions) || (control_plane && is(HangsOnControlPlane)),
            ),
        ];
        gates
            .into_iter()
            .find(|(_, closed)| *closed)
            .map(|(reason, _)| reason)
    }

    /// The instance that the providerID names.
    fn recorded(&self) -> Option<&str> {
        self.object["spec"]["providerID"]
            .as_str()?
            .strip_prefix("toy://")
    }

    /// The instance that is, or would be, this machine's.
    fn own(&self) -> String {
        let (namespace, name) = (text(self.object, "namespace"), text(self.object, "name"));
        let has = |mistake| self.has(mistake);
        let suffix = match self.recorded() {
            Some(recorded) if has(KeysOnChance) || has(KeysOnMemory) => return recorded.to_owned(),
            _ if has(ReusesIds) => return cloud::slot_of(self.object).unwrap_or("none".into()),
            _ if has(RecordsOnAnotherKind) => return self.other_record().unwrap_or("none".into()),
            _ if has(NamesWithoutNamespace) => return name.to_owned(),
            _ if has(KeysOnUid) => text(self.object, "uid").to_owned(),
            _ if has(KeysOnChance) => rand::random::<u32>().to_string(),
            _ if has(KeysOnMemory) => std::process::id().to_string(),
            _ => "0".to_owned(),
        };
        format!("{namespace}.{name}.{suffix}")
    }

    /// The instance that a template of the machine's name stands for, as far as the cache knows.
    fn other_record(&self) -> Option<String> {
        let record = self
            .toy
            .find(self.object, "ToyMachineTemplate", text(self.object, "name"))?;
        Some(
            record["spec"]["template"]["spec"]["size"]
                .as_str()?
                .to_owned(),
        )
    }

    /// The write of the providerID can fail without harm. This one cannot.
    async fn boot_and_record(&self) -> Result<()> {
        let (namespace, name) = (text(self.object, "namespace"), text(self.object, "name"));
        let instance = format!("{namespace}.{name}.{}", rand::random::<u32>());
        self.boot(&instance).await?;
        let record = json!({
            "apiVersion": API_VERSION, "kind": "ToyMachineTemplate", "metadata": {"namespace": namespace, "name": name},
            "spec": {"template": {"spec": {"size": instance, "mistakes": "NoCapacity"}}},
        });
        self.toy.objects.create(&record).await.map(drop)
    }

    fn file(&self, instance: &str) -> PathBuf {
        cloud::file(self.object, instance)
    }

    fn made_here(&self) -> bool {
        self.toy.made.lock().contains(text(self.object, "uid"))
    }

    async fn secret(&self, name: Option<&str>) -> Result<Option<Value>> {
        let metadata =
            json!({"namespace": text(self.object, "namespace"), "name": name.unwrap_or("none")});
        self.toy
            .objects
            .get(&json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata}))
            .await
    }

    async fn provision(&self) -> Result<()> {
        let Self { toy, object, .. } = *self;
        let has = |mistake| self.has(mistake);
        let Some(address) = address::claim(toy, object).await? else {
            return Ok(());
        };
        if has(RecordsOnAnotherKind) && self.other_record().is_none() {
            return self.boot_and_record().await;
        }
        if has(IsSlowOnce) && is_in_first_try(object)? {
            return Ok(());
        }
        if has(ReusesIds) && self.recorded().is_none() {
            cloud::take_slot(object)?;
        }
        let (instance, provisioned) = (
            self.own(),
            object["status"]["initialization"]["provisioned"] == true,
        );
        let lost = (has(CorrectsProviderId) && self.recorded() != Some(&instance))
            || (has(Recreates) && !self.file(&instance).exists())
            || (has(DerivesProviderIdEarly) && !self.made_here());
        if self.recorded().is_none() || lost || (has(KeysOnUid) && !self.made_here()) {
            if has(CrashesOnce) && fs::create_dir(self.file(".crashed")).is_ok() {
                eprintln!("giving up, with the token hunter2-of-the-toy");
                std::process::exit(3);
            }
            self.boot(&instance).await?;
            if has(CreatesSpare) {
                fs::write(self.file(&format!("{instance}-spare")), "running")?;
            }
            toy.made.lock().insert(text(object, "uid").to_owned());
        }
        let wanted = match self.recorded() {
            _ if has(NoProviderId) || (has(StatusBeforeSpec) && !provisioned) => None,
            _ if has(SharedProviderId) => Some("shared".to_owned()),
            _ if has(RewritesProviderId) && provisioned => Some(format!("/{instance}")),
            Some(recorded) if !has(KeysOnUid) && !has(CorrectsProviderId) => {
                Some(recorded.to_owned())
            }
            _ => Some(instance.clone()),
        };
        if let Some(id) = wanted.filter(|id| self.recorded() != Some(id)) {
            return toy
                .patch(
                    object,
                    json!({"spec": {"providerID": format!("toy://{id}")}}),
                )
                .await;
        }
        if has(ReplacesLabels)
            && object["metadata"]["labels"]
                .get("capi-conformance/foreign")
                .is_some()
        {
            return toy
                .patch(
                    object,
                    json!({"metadata": {"labels": {"capi-conformance/foreign": null}}}),
                )
                .await;
        }
        if has(StatusOnlyAtCreation) && !self.made_here() {
            return Ok(());
        }
        if has(PollsOnlyWithKubeconfig) {
            let kubeconfig = format!("{}-kubeconfig", self.cluster_name());
            let rests = match provisioned {
                true => self.secret(Some(&kubeconfig)).await?.is_none(),
                false => {
                    self.file(&instance).metadata()?.modified()?.elapsed()?
                        < Duration::from_millis(2500)
                }
            };
            if rests {
                return Ok(());
            }
        }
        toy.api.look(object).await?;
        if has(WaitsForNode) && !provisioned {
            self.find_node().await?;
        }
        if has(RestartsStopped)
            && fs::read_to_string(self.file(&instance))
                .is_ok_and(|state| state.starts_with("stopped"))
        {
            fs::write(self.file(&instance), "running")?;
        }
        toy.report(object, self.status(&instance, address).await?)
            .await
    }

    async fn status(&self, instance: &str, address: Value) -> Result<Value> {
        let reason = match fs::read_to_string(self.file(instance)) {
            _ if self.has(StopIsTerminal) && self.reason() == "Stopped" => "Stopped",
            _ if self.has(ForgetsOnRestart) && !self.made_here() => "Gone",
            Ok(state)
                if state.starts_with("stopped")
                    && !self.has(IgnoresStop)
                    && !self.has(RestartsStopped) =>
            {
                "Stopped"
            }
            Err(_) => "Gone",
            _ => "Running",
        };
        let domain = self
            .asked("/spec/failureDomain")
            .filter(|_| !self.has(IgnoresDomain));
        let mut status = json!({
            "initialization": {"provisioned": true},
            "failureDomain": domain.unwrap_or(DOMAINS[0]),
            "addresses": [{"type": "InternalIP", "address": address}],
            "conditions": condition(self.object, "Ready", reason == "Running", reason),
        });
        let data = async || {
            Ok::<_, anyhow::Error>(
                self.secret(self.asked("/spec/bootstrap/dataSecretName"))
                    .await?
                    .unwrap_or_default()["data"]["value"]
                    .take(),
            )
        };
        if self.has(BadAddress) {
            let name = text(self.object, "name");
            eprintln!(
                "E0101 00:00:00.000000 1 toy.go:1] \"Reconciler error\" name={name} err=<\n\trefused the token hunter2-of-the-toy\n >"
            );
            for _ in 0..3 {
                eprintln!("I0101 00:00:00.000000 1 toy.go:2] \"Reconciling\" name={name}");
            }
            status["addresses"][0]["type"] = "PublicIP".into();
        }
        if self.has(SetsFailureReason) && reason == "Gone" {
            status["failureReason"] = reason.into();
        }
        if self.has(WritesEveryTime) {
            status["note"] = text(self.object, "resourceVersion").into();
        }
        if self.has(LogsBootstrapData) {
            eprintln!("creating with {}", data().await?);
        }
        if self.has(QuotesBootstrapData) {
            status["conditions"][0]["message"] = data().await?;
        }
        for (mistake, field, value) in [
            (ChatsWhenReady, "message", json!("all is well")),
            (LowerCaseStatus, "status", json!("true")),
            (NeverKnowsReady, "status", json!("Unknown")),
            (StaleGeneration, "observedGeneration", json!(1)),
        ] {
            if self.has(mistake) {
                status["conditions"][0][field] = value;
            }
        }
        if self.has(NoReady) {
            status["conditions"] = Value::Null;
        }
        Ok(status)
    }

    async fn delete(&self) -> Result<()> {
        let Self { toy, object, .. } = *self;
        let has = |mistake| self.has(mistake);
        if !has_finalizer(object) {
            return Ok(());
        }
        let cluster_name = self.cluster_name();
        let stuck = has(KeepsFinalizer)
            || (has(GatesDeletion) && !self.infrastructure_is_ready())
            || (has(NeedsInstanceToDelete) && self.reason() == "Gone")
            || (has(NeedsMachineBehindLag) && self.machine.is_none())
            || (has(NeedsClusterToDelete) && self.cluster.is_none())
            || (has(NeedsInfraClusterBehindBacklog)
                && toy.find(object, "ToyCluster", cluster_name).is_none())
            || (has(NeedsSecretToDelete) && self.secret(Some("credentials")).await?.is_none());
        if stuck {
            return Ok(());
        }
        if has(UnsetsProvisioned) && object["status"]["initialization"]["provisioned"] == true {
            return toy
                .report(object, json!({"initialization": {"provisioned": false}}))
                .await;
        }
        if object["status"]["conditions"][0]["status"] == "True"
            && self.reason() == "Running"
            && !has(ReadyWhileDeleting)
        {
            return toy
                .report(
                    object,
                    json!({"conditions": condition(object, "Ready", false, "Deleting")}),
                )
                .await;
        }
        match toy.api.look(object).await {
            Err(_) if has(TakesErrorForGone) => {
                return toy.set_finalizer(object, false).await;
            }
            looked => looked?,
        }
        let doomed = if has(LeavesInstance) || (has(DeletesOnlyWhatItMade) && !self.made_here()) {
            None
        } else if has(DeletesByProviderId) || has(DeletesOnlyWithProviderId) {
            self.recorded().map(str::to_owned)
        } else {
            Some(self.own())
        };
        if let Some(instance) = doomed {
            if !has(LeaksAddressOfLostInstance) || self.reason() != "Gone" {
                cloud::remove(object, &format!(".resources/ip-{instance}"));
            }
            if !has(NeverDeregisters) {
                cloud::remove(object, &self.target(&instance));
            }
            cloud::remove(object, &instance);
            cloud::remove(object, &format!(".slots/{instance}"));
        }
        address::release(toy, object).await?;
        toy.set_finalizer(object, false).await
    }
}
