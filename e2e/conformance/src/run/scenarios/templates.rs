//! Templates, as core and the topology controller use them.

use anyhow::{Context, ensure};
use capi_testbed::{
    builders::{API_VERSION, CLUSTER_NAME_LABEL},
    wait_for,
};
use kube::api::{Patch, PatchParams};
use serde_json::{Value, json};

use crate::{
    config::Pair,
    lint::crd::Crd,
    report::Verdict::{NotApplicable, Skip},
    rules::{contract::*, robust::*},
    run::{
        lab::Lab,
        snapshot::{name, text},
        step::{Step, Stop, refusal},
    },
};

const DRY_RUN_ANNOTATION: &str = "topology.cluster.x-k8s.io/dry-run";
const NO_CHANGE: &str = "the config has no machineChange, so no valid change is known";

scenarios! {
    "cluster-template" 0 [] cluster_template => TEMPLATE_CLONES;
    "machine-template" 1 [] machine_template => TEMPLATE_CLONES, TEMPLATE_DRY_RUN, TEMPLATE_IMMUTABLE, TEMPLATE_CAPACITY;
    "machine-change" 1 [] machine_change => MACHINE_CHANGE_REFUSAL;
}

fn template_of(lab: &Lab, sample: &Value) -> Value {
    json!({
        "apiVersion": sample["apiVersion"], "kind": format!("{}Template", text(&sample["kind"])),
        "metadata": {"namespace": lab.namespace, "name": lab.named("template")},
        "spec": {"template": {"spec": sample["spec"]}},
    })
}

/// Makes an object from the stored template, with the defaults that it was given.
async fn provision_copy(lab: &Lab, template: &Value, mut pair: Pair) -> Step {
    let template = match lab.send(template).await {
        Err(Stop::Error(error)) => {
            return Err(Stop::Skip(format!(
                "the sample's spec is not valid in a template: {}",
                refusal(error)?
            )));
        }
        stored => stored?,
    };
    let group = text(&template["apiVersion"])
        .split('/')
        .next()
        .unwrap_or_default();
    pair.infra["spec"] = template["spec"]["template"]["spec"].clone();
    let annotations = &mut pair.infra["metadata"]["annotations"];
    annotations["cluster.x-k8s.io/cloned-from-name"] = name(&template).into();
    annotations["cluster.x-k8s.io/cloned-from-groupkind"] =
        format!("{}.{group}", text(&template["kind"])).into();
    match lab.create(&pair).await {
        Err(Stop::Error(error)) => {
            lab.check(TEMPLATE_CLONES, false, &pair.infra, refusal(error)?);
            Ok(())
        }
        copy => {
            lab.expect(
                TEMPLATE_CLONES,
                &copy?.infra,
                "provisioned",
                lab.timeouts.provision,
                |seen| seen.provisioned,
            )
            .await
        }
    }
}

async fn cluster_template(lab: &Lab) -> Step {
    if lab.run.infra_cluster.template.is_none() {
        return Err(Stop::NotApplicable(
            "the InfraCluster has no template".into(),
        ));
    }
    let cluster = lab.cluster("copy");
    match provision_copy(lab, &template_of(lab, &cluster.infra), cluster).await {
        // Such templates rightly leave out what differs between clusters, or need a feature gate.
        Err(Stop::Skip(reason)) => Err(Stop::NotApplicable(reason)),
        outcome => outcome,
    }
}

async fn machine_template(lab: &Lab) -> Step {
    let crd = lab
        .run
        .infra_machine
        .template
        .as_ref()
        .ok_or_else(|| Stop::Skip("the InfraMachine has no template".into()))?;
    let cluster = lab.provision(&lab.cluster("cluster")).await?;
    let machine = lab.machine("copy", &cluster);
    let mut template = template_of(lab, &machine.infra);
    let owner = json!({"apiVersion": API_VERSION, "kind": "Cluster", "name": name(&cluster.core), "uid": cluster.core["metadata"]["uid"]});
    template["metadata"]["ownerReferences"] = json!([owner]);
    template["metadata"]["labels"] = json!({CLUSTER_NAME_LABEL: name(&cluster.core)});
    provision_copy(lab, &template, machine).await?;

    if !Crd(crd).field("status.capacity").declared() {
        lab.record(
            TEMPLATE_CAPACITY,
            NotApplicable,
            &template,
            "the template's schema has no status.capacity",
        );
    } else if lab.wants(TEMPLATE_CAPACITY) {
        let has = |seen: &Value| {
            ["cpu", "memory"]
                .iter()
                .all(|resource| !seen["status"]["capacity"][resource].is_null())
        };
        let within = lab.timeouts.react;
        let reported = lab.run.objects.wait(&template, "its capacity", within, has);
        let reported = lab
            .awaiting("a template's capacity".into(), within, reported)
            .await?;
        let seen = reported.as_ref().map_or_else(
            |_| format!("no cpu and memory after {:?}", lab.timeouts.react),
            |now| format!("it reports {}", now["status"]["capacity"]),
        );
        lab.check(TEMPLATE_CAPACITY, reported.is_ok(), &template, seen);
    }
    changes(lab, &template).await
}

async fn changes(lab: &Lab, template: &Value) -> Step {
    let config = &lab.run.config;
    let Some(change) = &config.file.machine_change else {
        for rule in [TEMPLATE_DRY_RUN, TEMPLATE_IMMUTABLE] {
            lab.record(rule, Skip, template, NO_CHANGE);
        }
        return Ok(());
    };
    let mut changed = template.clone();
    json_patch::merge(&mut changed["spec"]["template"]["spec"], &json!(change));
    let mut fresh = changed.clone();
    fresh["metadata"]["name"] = lab.named("fresh").into();
    let invalid = match apply(lab, &fresh, true, false).await? {
        None if changed == *template => Some("it changes nothing".to_owned()),
        refusal => refusal,
    };
    if let Some(why) = invalid {
        return Err(anyhow::anyhow!(
            "{}: machineChange is not a valid change: {why}",
            config.place("/machineChange")
        )
        .into());
    }

    // A new admission policy takes a moment to apply.
    let guarded = wait_for("a refusal", lab.timeouts.quiet * 3, || async {
        let refused = apply(lab, &changed, true, false)
            .await
            .ok()
            .context("no answer")?;
        ensure!(refused.is_some(), "accepted");
        Ok(())
    });
    _ = lab.run.unless_cancelled(guarded).await?;
    let refused = apply(lab, &changed, true, true).await?;
    lab.check(
        TEMPLATE_DRY_RUN,
        refused.is_none(),
        template,
        refused.map_or("it was accepted".into(), |why| {
            format!("it was refused: {why}")
        }),
    );
    for (how, dry_run, annotated) in [
        ("in a plain dry run", true, false),
        ("with the annotation alone", false, true),
        ("for real", false, false),
    ] {
        let refused = apply(lab, &changed, dry_run, annotated).await?.is_some();
        lab.check(
            TEMPLATE_IMMUTABLE,
            refused,
            template,
            format!(
                "a change {how} was {}",
                if refused { "refused" } else { "accepted" }
            ),
        );
        if !refused {
            break;
        }
    }
    Ok(())
}

/// KubeadmControlPlane tries a change in a dry run, to learn whether it can make it in place.
async fn machine_change(lab: &Lab) -> Step {
    let Some(change) = &lab.run.config.file.machine_change else {
        return Err(Stop::Skip(NO_CHANGE.into()));
    };
    let infra = lab.running().await?.1.infra;
    let mut changed = infra["spec"].clone();
    json_patch::merge(&mut changed, &json!(change));
    if changed == infra["spec"] {
        return Err(Stop::Skip("machineChange changes nothing".into()));
    }
    let request = async {
        let api = lab
            .run
            .objects
            .api(
                text(&infra["apiVersion"]),
                text(&infra["kind"]),
                &lab.namespace,
            )
            .await?;
        let patch = Patch::Merge(json!({"spec": change}));
        Ok(api
            .patch(name(&infra), &PatchParams::default().dry_run(), &patch)
            .await)
    };
    let (holds, seen) = match lab.run.call(request).await? {
        Ok(_) => (true, "the change was accepted".to_owned()),
        Err(kube::Error::Api(status)) => (
            [403, 422].contains(&status.code),
            format!(
                "the change was refused with {}: {}",
                status.code, status.message
            ),
        ),
        Err(error) => return Err(Stop::Error(error.into())),
    };
    lab.check(MACHINE_CHANGE_REFUSAL, holds, &infra, seen);
    Ok(())
}

/// Applies as the topology controller does, and gives the refusal, if there is one.
async fn apply(
    lab: &Lab,
    template: &Value,
    dry_run: bool,
    annotated: bool,
) -> Step<Option<String>> {
    let mut template = template.clone();
    if annotated {
        template["metadata"]["annotations"][DRY_RUN_ANNOTATION] = "".into();
    }
    let request = async {
        let api = lab
            .run
            .objects
            .api(
                text(&template["apiVersion"]),
                text(&template["kind"]),
                &lab.namespace,
            )
            .await?;
        let params = PatchParams {
            dry_run,
            ..PatchParams::apply("capi-topology").force()
        };
        Ok(api
            .patch(name(&template), &params, &Patch::Apply(&template))
            .await?)
    };
    lab.run.call(request).await.err().map(refusal).transpose()
}
