//! Changes at the cloud, behind the provider's back.

use super::Need;
use crate::{
    config::Pair,
    report::Verdict::Skip,
    rules::{Rule, robust::*},
    run::{Step, Stop, cloud::Action, lab::Lab},
};

scenarios! {
    "stop" 1 [Need::List, Need::Command(Action::Stop)] stop => NOTICES_STOP, RECOVERS_AFTER_START;
    "removal" 2 [Need::List, Need::Command(Action::Remove)] removal => NOTICES_REMOVAL, NO_REPLACEMENT, DELETE_AFTER_REMOVAL;
}

struct Target {
    cluster: Pair,
    machine: Pair,
    provider_id: String,
    instance: String,
    reports_ready: bool,
}

impl Target {
    async fn provision(lab: &Lab) -> Step<Self> {
        let (cluster, machine) = lab.running().await?;
        let (provider_id, instance) = (
            lab.provider_id(&machine.infra).await?,
            lab.instance(&machine.infra).await?.unwrap_or_default(),
        );
        let reports_ready = lab
            .wait(&machine.infra, lab.timeouts.react, |seen| seen.is("Ready"))
            .await?;
        Ok(Self {
            cluster,
            machine,
            provider_id,
            instance,
            reports_ready,
        })
    }

    async fn act(&self, lab: &Lab, action: Action) -> Step {
        lab.note(format!(
            "{} the instance {} at the cloud",
            action.key(),
            self.instance
        ));
        Ok(lab
            .cloud()?
            .act(action, &self.instance, &self.provider_id)
            .await?)
    }

    async fn noticed(&self, lab: &Lab, rule: &'static Rule) -> Step {
        if !self.reports_ready {
            lab.record(
                rule,
                Skip,
                &self.machine.infra,
                "the InfraMachine never had a Ready condition that was True",
            );
            return Ok(());
        }
        lab.expect(
            rule,
            &self.machine.infra,
            "reported unready",
            lab.timeouts.react,
            |seen| !seen.is("Ready"),
        )
        .await
    }
}

async fn stop(lab: &Lab) -> Step {
    let target = Target::provision(lab).await?;
    let infra = &target.machine.infra;
    target.act(lab, Action::Stop).await?;
    if !target.reports_ready {
        return Err(Stop::Skip(
            "the InfraMachine never had a Ready condition that was True".into(),
        ));
    }
    lab.require(
        NOTICES_STOP,
        infra,
        "reported unready",
        lab.timeouts.react,
        |seen| !seen.is("Ready"),
    )
    .await?;
    if lab
        .run
        .config
        .file
        .instances
        .as_ref()
        .is_none_or(|commands| commands.start.is_none())
    {
        return Err(Stop::Skip("the config has no instances.start".into()));
    }
    // A cloud refuses to start an instance that is still stopping.
    let stopped = lab.cloud()?.until(lab.timeouts.delete, |now| {
        now.state(&target.instance) != "stopping"
    });
    lab.run.unless_cancelled(stopped).await??;
    target.act(lab, Action::Start).await?;
    let same = |seen: &crate::run::snapshot::Snapshot| {
        seen.is("Ready") && seen.provider_id() == target.provider_id
    };
    lab.expect(
        RECOVERS_AFTER_START,
        infra,
        "Ready again on the same instance",
        lab.timeouts.provision,
        same,
    )
    .await
}

async fn removal(lab: &Lab) -> Step {
    let target = Target::provision(lab).await?;
    let (infra, cloud) = (&target.machine.infra, lab.cloud()?);
    target.act(lab, Action::Remove).await?;
    target.noticed(lab, NOTICES_REMOVAL).await?;
    lab.run
        .unless_cancelled(cloud.until(lab.timeouts.delete, |now| !now.has(&target.instance)))
        .await??;
    lab.poke(infra).await?;
    lab.control(&lab.machine("control", &target.cluster))
        .await?;

    let now = lab.now(infra)?;
    let (replaced, seen) = match now.provider_id() {
        id if id != target.provider_id && !id.is_empty() => {
            (true, format!("its providerID is now {id}"))
        }
        _ if cloud.list().await?.has(&target.instance) => (
            true,
            format!("an instance {} is there again", target.instance),
        ),
        _ => (false, "it has no new instance".to_owned()),
    };
    lab.check(NO_REPLACEMENT, !replaced, infra, seen);
    lab.delete(&target.machine.core).await?;
    lab.require_gone(DELETE_AFTER_REMOVAL, infra).await
}
