use std::{fs, path::PathBuf, sync::Arc};

use anyhow::Result;
use capi_testbed::builders::{
    CLUSTER_NAME_LABEL, CONTROL_PLANE_LABEL, DELETE_FOR_MOVE_ANNOTATION, PAUSED_ANNOTATION,
};
use serde_json::{Value, json};

use super::{
    Mistake::{self, *},
    Toy, annotated,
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
    let paused = (seen
        .cluster
        .as_ref()
        .is_some_and(|cluster| cluster["spec"]["paused"] == true)
        && mistake != IgnoresPause)
        || (annotated(object, PAUSED_ANNOTATION) && mistake != IgnoresAnnotation)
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

impl Seen<'_> {
    fn reason(&self) -> &str {
        self.object["status"]["conditions"][0]["reason"]
            .as_str()
            .unwrap_or_default()
    }

    fn asked(&self, pointer: &str) -> Option<&str> {
        self.machine.as_ref()?.pointer(pointer)?.as_str()
    }

    fn infrastructure_is_ready(&self) -> bool {
        self.cluster.as_ref().is_some_and(|cluster| {
            cluster["status"]["initialization"]["infrastructureProvisioned"] == true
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
        let gates = [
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
        PathBuf::from(self.object["spec"]["cloud"].as_str().unwrap()).join(instance)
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
        let lost = mistake == Recreates && !self.file(&instance).exists();
        if self.recorded().is_none() || lost || (mistake == KeysOnUid && !self.made_here()) {
            if mistake == CrashesOnce && fs::create_dir(self.file(".crashed")).is_ok() {
                eprintln!("giving up, with the token hunter2-of-the-toy");
                std::process::exit(3);
            }
            fs::write(self.file(&instance), "running")?;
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
        toy.report(object, self.status(&instance).await?).await
    }

    async fn status(&self, instance: &str) -> Result<Value> {
        let reason = match fs::read_to_string(self.file(instance)) {
            _ if self.mistake == StopIsTerminal && self.reason() == "Stopped" => "Stopped",
            _ if self.mistake == ForgetsOnRestart && !self.made_here() => "Gone",
            Ok(state) if state.starts_with("stopped") && self.mistake != IgnoresStop => "Stopped",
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
            BadAddress => status["addresses"][0]["type"] = "PublicIP".into(),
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
        let cluster_name = object["metadata"]["labels"][CLUSTER_NAME_LABEL]
            .as_str()
            .unwrap_or_default();
        let stuck = match mistake {
            KeepsFinalizer => true,
            GatesDeletion => !self.infrastructure_is_ready(),
            NeedsInstanceToDelete => !self.file(&self.own()).exists() && self.reason() == "Gone",
            NeedsMachineToDelete => self.machine.is_none(),
            NeedsClusterToDelete => self.cluster.is_none(),
            NeedsInfraClusterToDelete => toy.find(object, "ToyCluster", cluster_name).is_none(),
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
        let doomed = match mistake {
            LeavesInstance => Option::None,
            DeletesOnlyWhatItMade if !self.made_here() => Option::None,
            DeletesByProviderId | DeletesOnlyWithProviderId => self.recorded().map(str::to_owned),
            _ => Some(self.own()),
        };
        _ = doomed.map(|instance| fs::remove_file(self.file(&instance)));
        toy.set_finalizer(object, false).await
    }
}
