use std::{fs, path::PathBuf, sync::Arc};

use anyhow::{Context, Result};
use base64::{Engine, prelude::BASE64_STANDARD};
use capi_testbed::builders::{
    CLUSTER_NAME_LABEL, CONTROL_PLANE_LABEL, DELETE_FOR_MOVE_ANNOTATION, PAUSED_ANNOTATION,
};
use serde_json::{Value, json};

use super::{
    Mistake::{self, *},
    Toy, annotated, cloud,
    cluster::DOMAINS,
    condition, has_finalizer, is_deleting, mistake, owner, text,
};

struct Seen<'a> {
    toy: &'a Toy,
    object: &'a Value,
    mistake: Mistake,
    machine: Option<Arc<Value>>,
    cluster: Option<Arc<Value>>,
}

pub async fn reconcile(toy: &Toy, object: &Value) -> Result<()> {
    let (mistake, deleting) = (mistake(object), is_deleting(object));
    let cluster = match mistake {
        TakesFirstCluster => toy
            .all(text(object, "namespace"), "Cluster")
            .first()
            .cloned(),
        _ => toy.find(
            object,
            "Cluster",
            object["metadata"]["labels"][CLUSTER_NAME_LABEL]
                .as_str()
                .unwrap_or_default(),
        ),
    };
    let machine = owner(object, "Machine").and_then(|name| toy.find(object, "Machine", name));
    let seen = Seen {
        toy,
        object,
        mistake,
        machine,
        cluster,
    };

    let moving = annotated(object, DELETE_FOR_MOVE_ANNOTATION);
    // The stand-in core annotates no Machine, so only an event that the harness causes gets past the filter.
    let has_news = |machine: &Arc<Value>| machine["metadata"]["annotations"].is_object();
    let overlooks_annotation = mistake == IgnoresAnnotation
        || (mistake == OnlyFiltersPausedEvents && seen.machine.as_ref().is_some_and(has_news));
    let paused = (seen
        .cluster
        .as_ref()
        .is_some_and(|cluster| cluster["spec"]["paused"] == true)
        && mistake != IgnoresPause)
        || (annotated(object, PAUSED_ANNOTATION) && !overlooks_annotation)
        || (seen.reason() == "Paused" && mistake == StaysPaused && !deleting)
        || moving;
    if deleting
        && (!paused || mistake == DeletesWhilePaused || (moving && mistake == DeletesOnMove))
    {
        return seen.delete().await;
    }
    if paused {
        let conditions = (mistake != NoPaused).then(|| condition(object, "Paused", true, "Paused"));
        return toy.report(object, json!({"conditions": conditions})).await;
    }
    if !has_finalizer(object) && mistake != HasNoFinalizer {
        return toy.set_finalizer(object, true).await;
    }
    if let Some(gate) = seen.wait() {
        match mistake {
            BootsEarly => cloud::put(object, &seen.own(), "running")?,
            BootsAnotherWithoutData if gate == "NoBootstrapData" => {
                cloud::put(object, &format!("{}-early", seen.own()), "running")?
            }
            DerivesProviderIdEarly if seen.recorded().is_none() => {
                return toy
                    .patch(
                        object,
                        json!({"spec": {"providerID": format!("toy://{}", seen.own())}}),
                    )
                    .await;
            }
            _ => {}
        }
    }
    match seen.wait() {
        Some(_) if mistake == WaitsInSilence => Ok(()),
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
        let Self {
            toy,
            object,
            mistake,
            ..
        } = *self;
        let asked = self
            .asked("/spec/failureDomain")
            .filter(|_| ![IgnoresDomain, MisreportsDomain].contains(&mistake));
        let mut data = self
            .secret_value(self.asked("/spec/bootstrap/dataSecretName"))
            .await?;
        if mistake == PassesNoUserData {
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
            && mistake != NeverRegisters
        {
            cloud::put(object, &self.target(instance), "")?;
        }
        if mistake == MakesOrphan {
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
            cluster["status"]["initialization"]["infrastructureProvisioned"] == true
                || cluster["status"]["infrastructureReady"] == true
        })
    }

    fn wait(&self) -> Option<&'static str> {
        let is = |mistake| self.mistake == mistake;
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
        let suffix = match (self.mistake, self.recorded()) {
            (KeysOnChance | KeysOnMemory, Some(recorded)) => return recorded.to_owned(),
            (NamesWithoutNamespace, _) => return name.to_owned(),
            (KeysOnUid, _) => text(self.object, "uid").to_owned(),
            (KeysOnChance, _) => rand::random::<u32>().to_string(),
            (KeysOnMemory, _) => std::process::id().to_string(),
            _ => "0".to_owned(),
        };
        format!("{namespace}.{name}.{suffix}")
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
        let Self {
            toy,
            object,
            mistake,
            ..
        } = *self;
        let (instance, provisioned) = (
            self.own(),
            object["status"]["initialization"]["provisioned"] == true,
        );
        let lost = (mistake == Recreates && !self.file(&instance).exists())
            || (mistake == DerivesProviderIdEarly && !self.made_here());
        if self.recorded().is_none() || lost || (mistake == KeysOnUid && !self.made_here()) {
            if mistake == CrashesOnce && fs::create_dir(self.file(".crashed")).is_ok() {
                eprintln!("giving up, with the token hunter2-of-the-toy");
                std::process::exit(3);
            }
            self.boot(&instance).await?;
            if mistake == CreatesSpare {
                fs::write(self.file(&format!("{instance}-spare")), "running")?;
            }
            toy.made.lock().insert(text(object, "uid").to_owned());
        }
        let wanted = match mistake {
            NoProviderId => Option::None,
            StatusBeforeSpec if !provisioned => Option::None,
            SharedProviderId => Some("shared".to_owned()),
            RewritesProviderId if provisioned => Some(format!("/{instance}")),
            KeysOnUid => Some(instance.clone()),
            _ => Some(self.recorded().unwrap_or(&instance).to_owned()),
        };
        if let Some(id) = wanted.filter(|id| self.recorded() != Some(id)) {
            return toy
                .patch(
                    object,
                    json!({"spec": {"providerID": format!("toy://{id}")}}),
                )
                .await;
        }
        if mistake == ReplacesLabels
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
        if mistake == StatusOnlyAtCreation && !self.made_here() {
            return Ok(());
        }
        toy.api.look(object).await?;
        if mistake == WaitsForNode && !provisioned {
            self.find_node().await?;
        }
        if mistake == RestartsStopped
            && fs::read_to_string(self.file(&instance))
                .is_ok_and(|state| state.starts_with("stopped"))
        {
            fs::write(self.file(&instance), "running")?;
        }
        toy.report(object, self.status(&instance).await?).await
    }

    async fn status(&self, instance: &str) -> Result<Value> {
        let reason = match fs::read_to_string(self.file(instance)) {
            _ if self.mistake == StopIsTerminal && self.reason() == "Stopped" => "Stopped",
            _ if self.mistake == ForgetsOnRestart && !self.made_here() => "Gone",
            Ok(state)
                if state.starts_with("stopped")
                    && ![IgnoresStop, RestartsStopped].contains(&self.mistake) =>
            {
                "Stopped"
            }
            Err(_) if self.mistake != IgnoresRemoval => "Gone",
            _ => "Running",
        };
        let domain = self
            .asked("/spec/failureDomain")
            .filter(|_| self.mistake != IgnoresDomain);
        let mut status = json!({
            "initialization": {"provisioned": true},
            "failureDomain": domain.unwrap_or(DOMAINS[0]),
            "addresses": [{"type": "InternalIP", "address": "192.0.2.1"}],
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
        match self.mistake {
            BadAddress => {
                let name = text(self.object, "name");
                eprintln!(
                    "E0101 00:00:00.000000 1 toy.go:1] \"Reconciler error\" name={name} err=<\n\trefused the token hunter2-of-the-toy\n >"
                );
                for _ in 0..3 {
                    eprintln!("I0101 00:00:00.000000 1 toy.go:2] \"Reconciling\" name={name}");
                }
                status["addresses"][0]["type"] = "PublicIP".into();
            }
            SetsFailureReason if reason == "Gone" => status["failureReason"] = reason.into(),
            ChatsWhenReady => status["conditions"][0]["message"] = "all is well".into(),
            NoReady => status["conditions"] = Value::Null,
            LowerCaseStatus => status["conditions"][0]["status"] = "true".into(),
            StaleGeneration => status["conditions"][0]["observedGeneration"] = 1.into(),
            WritesEveryTime => status["note"] = text(self.object, "resourceVersion").into(),
            QuotesBootstrapData => status["conditions"][0]["message"] = data().await?,
            LogsBootstrapData => eprintln!("creating with {}", data().await?),
            _ => {}
        }
        Ok(status)
    }

    async fn delete(&self) -> Result<()> {
        let Self {
            toy,
            object,
            mistake,
            ..
        } = *self;
        if !has_finalizer(object) {
            return Ok(());
        }
        let cluster_name = self.cluster_name();
        let stuck = match mistake {
            KeepsFinalizer => true,
            GatesDeletion => !self.infrastructure_is_ready(),
            NeedsInstanceToDelete => !self.file(&self.own()).exists() && self.reason() == "Gone",
            NeedsMachineToDelete | NeedsMachineBehindLag => self.machine.is_none(),
            NeedsClusterToDelete => self.cluster.is_none(),
            NeedsInfraClusterToDelete | NeedsInfraClusterBehindBacklog => {
                toy.find(object, "ToyCluster", cluster_name).is_none()
            }
            NeedsSecretToDelete => self.secret(Some("credentials")).await?.is_none(),
            _ => false,
        };
        if stuck {
            return Ok(());
        }
        if mistake == UnsetsProvisioned && object["status"]["initialization"]["provisioned"] == true
        {
            return toy
                .report(object, json!({"initialization": {"provisioned": false}}))
                .await;
        }
        if object["status"]["conditions"][0]["status"] == "True"
            && self.reason() == "Running"
            && mistake != ReadyWhileDeleting
        {
            return toy
                .report(
                    object,
                    json!({"conditions": condition(object, "Ready", false, "Deleting")}),
                )
                .await;
        }
        match toy.api.look(object).await {
            Err(_) if mistake == TakesErrorForGone => {
                return toy.set_finalizer(object, false).await;
            }
            looked => looked?,
        }
        let doomed = match mistake {
            LeavesInstance => Option::None,
            DeletesOnlyWhatItMade if !self.made_here() => Option::None,
            DeletesByProviderId | DeletesOnlyWithProviderId => self.recorded().map(str::to_owned),
            _ => Some(self.own()),
        };
        if let Some(instance) = doomed {
            if mistake != LeaksAddressOfLostInstance || self.reason() != "Gone" {
                cloud::remove(object, &format!(".resources/ip-{instance}"));
            }
            if mistake != NeverDeregisters {
                cloud::remove(object, &self.target(&instance));
            }
            cloud::remove(object, &instance);
        }
        toy.set_finalizer(object, false).await
    }
}
