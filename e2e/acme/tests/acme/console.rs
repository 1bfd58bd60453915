//! The cloud's console, in a real browser.

use fakecloud_sdk::CreateInstance;

use crate::browser::{Browser, ENTER};
use crate::scene::*;

const MARKUP: &str = "<img src=x onerror=alert(1)><b>bold</b>";

#[tokio::test]
async fn a_newcomer_can_break_the_cloud_from_its_console_and_watch_the_provider_cope() -> Result<()>
{
    let Some(browser) = Browser::start().await? else {
        return Ok(());
    };
    let scene = Scene::new().await?;
    let machine = scene
        .machine("m", "c", json!({"tags": {"note": MARKUP}}))
        .await?;
    let id = instance_id(&scene.ready(&machine).await?).to_owned();

    signs_in(&browser, &scene).await?;
    let card = format!("[data-zone=zone-a] [data-id={id}]");
    assert!(browser.shows(1, &card).await?[0].contains(MARKUP));
    browser.shows(0, "main img, main b").await?;
    browser
        .shows(1, "#balancer-list [data-state=running]")
        .await?;

    // By keyboard alone. The second Enter works only if the focus has outlived the card's refresh.
    browser.tab_to("[aria-label='Stop m']").await?;
    browser.press(ENTER).await?;
    assert_eq!(
        scene.reason(&machine.infra, "Stopped").await?["status"]["ready"],
        false
    );
    browser
        .shows(1, &format!("{card}[data-state=stopped]"))
        .await?;
    browser.press(ENTER).await?;
    scene.ready(&machine).await?;

    browser.tab_to("[name=revoke-token]").await?;
    browser.press(" ").await?;
    scene.reason(&machine.infra, "CredentialsRefused").await?;
    assert!(
        browser
            .shows(10, "#entries .badge.error")
            .await?
            .iter()
            .all(|code| code == "Unauthorized")
    );
    browser.press(" ").await?;
    browser.shows(0, "#fault-list li").await?;
    scene.ready(&machine).await?;

    browser.click("[aria-label='Terminate m']").await?;
    browser.post("/alert/accept", json!({})).await?;
    scene.reason(&machine.infra, "Gone").await?;

    pages(&browser, &scene).await?;
    assert_eq!(
        browser.post("/se/log", json!({"type": "browser"})).await?,
        json!([]),
        "the page had errors"
    );

    scene.cloud.process.kill();
    assert!(browser.shows(1, "#problem:not(:empty)").await?[0].contains("does not answer"));
    scene.cloud.restart().await?;
    browser
        .shows(0, "#problem:not(:empty), #zones li")
        .await
        .map(drop)
}

async fn signs_in(browser: &Browser, scene: &Scene) -> Result<()> {
    let console = format!("{}/console", scene.cloud.url);
    browser.open(&console).await?;
    browser.shows(1, "#token:focus").await?;
    browser.press(&format!("wrong{ENTER}")).await?;
    assert!(browser.shows(1, "#problem:not(:empty)").await?[0].contains("token"));
    browser.shows(0, "main").await?;
    // Reading the log empties it of that refusal.
    browser.post("/se/log", json!({"type": "browser"})).await?;

    browser
        .open(&format!("{console}#token={}", scene.cloud.token))
        .await?;
    browser.shows(1, "main").await?;
    assert_eq!(browser.evaluate("location.href").await?, console);
    Ok(())
}

/// One instance is terminated, and 40 more are made.
async fn pages(browser: &Browser, scene: &Scene) -> Result<()> {
    for number in 0..40 {
        let (name, instance_type, image) = (
            format!("extra-{number}"),
            "small".into(),
            "acme-linux".into(),
        );
        let tags = [("tens".into(), (number / 10).to_string())].into();
        let request = CreateInstance {
            name,
            instance_type,
            image,
            disk_gib: 8,
            tags,
            ..Default::default()
        };
        scene
            .cloud
            .api
            .create_instance(&request.name, &request)
            .await?;
    }
    browser.shows(30, "#zones li").await?;
    browser
        .click("#instance-pages [name=next][aria-disabled=false]")
        .await?;
    browser.shows(11, "#zones li").await?;
    browser.click("#live").await?;
    browser.shows(30, "#zones [data-state=running]").await?;
    browser.click("#filter").await?;
    browser.press("tens=3").await?;
    assert_eq!(browser.shows(10, "#zones h4").await?[0], "extra-30");

    browser
        .click("#journal-pages [name=older][aria-disabled=false]")
        .await?;
    browser
        .shows(1, "#journal-pages [name=newer][aria-disabled=false]")
        .await
        .map(drop)
}
