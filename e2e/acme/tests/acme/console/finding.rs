//! Finding things, and finding out what is wrong with them.

use fakecloud_guest::sample::SampleCluster;

use super::{launch_by_hand, signed_in};
use crate::scene::*;

#[tokio::test]
#[ignore = "needs chromium and chromedriver"]
async fn a_search_finds_one_among_hundreds_and_survives_a_reload() -> Result<()> {
    let scene = Scene::new().await?;
    let machine = scene.worker("m").await?;
    // The newest come first, so that only its rank can put a short name first.
    for number in (0..299).rev() {
        launch_by_hand(
            &scene,
            &format!("node-{number}"),
            &[("tens", &format!("{}.", number / 10))],
        )
        .await?;
    }
    let browser = signed_in(&scene).await?;
    browser.says("#instance-totals", "300 instances").await?;
    browser
        .says(
            &format!("[data-cluster='{}/c']", scene.ns),
            instance_id(&machine.infra),
        )
        .await?;
    browser.click("#instance-pages [name=next]").await?;
    browser.says("#instance-pages", "31–60").await?;
    browser.post("/refresh", json!({})).await?;
    browser.says("#instance-pages", "31–60").await?;

    browser.click("#filter").await?;
    browser.press("Node-217").await?;
    assert_eq!(browser.shows(1, "#clusters h4").await?, ["node-217"]);
    browser.post("/refresh", json!({})).await?;
    browser
        .says("#instance-totals", "1 of 300 instances")
        .await?;
    assert_eq!(
        browser
            .evaluate("document.querySelector('#filter').value")
            .await?,
        "Node-217"
    );

    browser.click("#filter").await?;
    for (search, count, first) in [
        ("tens=3.", 10, "node-39"),
        (&format!("{}/c", scene.ns), 1, "m"),
        ("node-29", 10, "node-29"),
        (
            machine.infra["spec"]["providerID"].as_str().unwrap(),
            1,
            "m",
        ),
        ("10.0.0.25", 7, "node-275"),
        (instance_id(&machine.infra), 1, "m"),
    ] {
        browser
            .evaluate("document.querySelector('#filter').select()")
            .await?;
        browser.press(search).await?;
        browser
            .says("#instance-totals", &format!("{count} of 300"))
            .await?;
        assert_eq!(browser.shows(count, "#clusters h4").await?[0], first);
    }
    browser.press(" nowhere").await?;
    browser.click("#clusters .empty a").await?;
    browser.shows(30, "#clusters li").await.map(drop)
}

#[tokio::test]
#[ignore = "needs chromium and chromedriver"]
async fn an_instance_says_why_it_has_no_node_and_its_balancer_names_every_target() -> Result<()> {
    let scene = Scene::new().await?;
    let balancer = scene.cloud.balancers().await?.remove(0);
    let endpoint = format!("{}:{}", balancer.host, balancer.port);
    let sample = SampleCluster::new("c", &endpoint, "v1.34.0").unwrap();
    // Their data runs no kubeadm, so the worker finds no API server.
    for number in 0..11 {
        let machine = control_plane(scene.new_machine(&format!("cp-{number}"), "c", json!({})));
        scene.create(&machine).await?;
    }
    scene
        .bootstrap_secret("join", "c", &sample.join_worker())
        .await?;
    let mut worker = scene.new_machine("worker", "c", json!({}));
    worker.core["spec"]["bootstrap"]["dataSecretName"] = "join".into();
    scene.create(&worker).await?;

    let browser = signed_in(&scene).await?;
    browser.click("#instance-totals a").await?;
    browser
        .says("#instance-totals", "1 of 12 instances")
        .await?;
    browser
        .says(
            "#clusters [data-node=waiting]",
            "no running control-plane instance",
        )
        .await?;
    browser.click("#clusters h4 a").await?;
    browser
        .says(
            "#details [data-key=node]",
            "no running control-plane instance",
        )
        .await?;
    browser.says("#details pre", "running kubeadm join").await?;
    browser.says("#entries", "create-instance").await?;
    assert!(
        browser
            .shows(1, "#journal")
            .await?
            .iter()
            .all(|journal| !journal.contains("cp-"))
    );

    browser.click("#details [data-key=balancers] a").await?;
    browser.shows(11, "#details .cards .badge.running").await?;
    let target = scene.cloud.balancers().await?.remove(0).targets.remove(10);
    let stopped = scene.cloud.api.stop_instance(&target).await?;
    browser.post("/refresh", json!({})).await?;
    let row = format!("#details .cards [data-key={target}]");
    browser.says(&format!("{row} .badge"), "stopped").await?;
    assert_eq!(browser.shows(1, &format!("{row} a")).await?, [stopped.name]);
    browser.click(&format!("{row} a")).await?;
    browser
        .says("#details [data-key=balancers]", "It is a target")
        .await?;

    for title in ["Load balancer", "Instance worker"] {
        browser.post("/back", json!({})).await?;
        browser.says("#details h2", title).await?;
    }
    assert_eq!(browser.errors().await?, json!([]));
    Ok(())
}

#[tokio::test]
#[ignore = "needs chromium and chromedriver"]
async fn the_journal_shows_what_failed_for_whom_on_a_narrow_screen() -> Result<()> {
    let scene = Scene::new().await?;
    let machine = scene.worker("doomed").await?;
    let failure = Fault::new(Effect::Error {
        code: Code::Internal,
    });
    fault(&scene, failure.on(Operation::TerminateInstance).times(1)).await?;
    scene.delete(&machine).await?;
    periods(&scene, 10).await?;

    let browser = signed_in(&scene).await?;
    browser.set_width(600).await?;
    browser.click("#failed").await?;
    browser.click("#resource").await?;
    browser.press("doomed").await?;
    let row = browser.shows(1, "#entries tr").await?.remove(0);
    for part in [
        "Internal",
        "terminate-instance",
        "doomed",
        instance_id(&machine.infra),
    ] {
        assert!(row.contains(part), "{row}");
    }
    let in_view = "[...document.querySelectorAll('#entries td')].every(it => it.getBoundingClientRect().right <= 600)";
    assert_eq!(browser.evaluate(in_view).await?, true);
    browser.press(" nowhere").await?;
    browser.click("#no-entries a").await?;
    browser.shows(10, "#entries tr").await?;

    browser.click("#journal-pages [name=older]").await?;
    browser
        .click("#journal-pages [name=back-to-live][aria-disabled=false]")
        .await?;
    launch_by_hand(&scene, "latest", &[]).await?;
    browser
        .shows(1, "#journal-pages [name=back-to-live][aria-disabled=true]")
        .await?;
    // The manager's lists soon push an entry off the first page, so only the filter is sure to show it.
    browser.click("#resource").await?;
    browser.press("latest").await?;
    browser.says("#entries", "latest").await
}

/// The cloud's search works these names out by itself, so this fails if the provider comes to choose others.
#[tokio::test]
#[ignore = "needs chromium and chromedriver"]
async fn the_name_of_a_pools_machine_finds_its_instance() -> Result<()> {
    let scene = Scene::new().await?;
    scene
        .create(&scene.new_pool("p", "c", 2, json!({})))
        .await?;
    let machine = wait_for("the pool's Machines", PATIENCE, || async {
        let mut machines = scene
            .kube
            .list("cluster.x-k8s.io/v1beta2", "Machine", &scene.ns)
            .await?;
        machines.retain(|machine| machine["spec"]["providerID"].is_string());
        ensure!(machines.len() == 2, "{machines:?}");
        Ok(machines.remove(1))
    })
    .await?;
    let browser = signed_in(&scene).await?;
    browser
        .fill("#filter", machine["metadata"]["name"].as_str().unwrap())
        .await?;
    browser.says("#instance-totals", "1 of 2").await?;
    browser.says("#clusters li", instance_id(&machine)).await
}
