//! The cloud's console, in a real browser.

mod clicks;
mod finding;
mod groups;
mod notices;
mod operations;

use fakecloud_sdk::CreateInstance;

use crate::browser::{Browser, ENTER};
use crate::scene::*;

const MARKUP: &str = "<img src=x onerror=alert(1)><b>bold</b>";

async fn signed_in(world: &World) -> Result<Browser> {
    let browser = Browser::start().await?;
    browser
        .open(&format!(
            "{}/console#token={}",
            world.cloud.url, world.cloud.token
        ))
        .await?;
    browser.shows(1, "main").await?;
    Ok(browser)
}

/// As [`signed_in`], in a window as narrow as a phone's.
async fn on_a_phone(world: &World) -> Result<Browser> {
    let browser = signed_in(world).await?;
    browser.set_width(375).await?;
    Ok(browser)
}

/// Runs `fakecloud` with these arguments, and gives the id of what it shows.
async fn command(world: &World, line: &str) -> Result<String> {
    let run = std::process::Command::new(rig().await.program("fakecloud")?)
        .args(line.split(' '))
        .args(["-o", "id", "--endpoint", &world.cloud.url, "--token-file"])
        .arg(&world.cloud.token_file)
        .output()?;
    ensure!(
        run.status.success(),
        "{}",
        String::from_utf8_lossy(&run.stderr)
    );
    Ok(String::from_utf8(run.stdout)?.trim().to_owned())
}

/// Returns its id.
async fn launch_by_hand(world: &World, name: &str, tags: &[(&str, &str)]) -> Result<String> {
    let request = CreateInstance {
        name: name.into(),
        instance_type: "small".into(),
        image: "acme-linux".into(),
        disk_gib: 8,
        tags: tags
            .iter()
            .map(|(key, value)| (key.to_string(), value.to_string()))
            .collect(),
        ..Default::default()
    };
    let created = world.cloud.api.create_instance(name, &request).await?;
    Ok(created.now().unwrap().id)
}

#[tokio::test]
#[ignore = "needs chromium and chromedriver"]
async fn a_newcomer_can_break_the_cloud_from_its_console_and_watch_the_provider_cope() -> Result<()>
{
    let scene = Scene::new().await?;
    let browser = signed_in(&scene).await?;
    let machine = scene.machine("m", "c", json!({})).await?;
    let id = instance_id(&scene.ready(&machine).await?).to_owned();
    let card = format!("#clusters [data-id={id}]");
    browser.shows(1, &card).await?;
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
    browser
        .says("#entries .badge.error", "Unauthorized")
        .await?;
    browser.shows(1, "#fault-list li").await?;
    browser.press(" ").await?;
    browser.shows(0, "#fault-list li").await?;
    scene.ready(&machine).await?;

    browser.click("[aria-label='Terminate m']").await?;
    browser.post("/alert/accept", json!({})).await?;
    scene.reason(&machine.infra, "Gone").await?;
    assert_eq!(browser.errors().await?, json!([]));
    Ok(())
}

#[tokio::test]
#[ignore = "needs chromium and chromedriver"]
async fn an_empty_cloud_says_what_to_do_and_a_user_can_sign_in_and_out() -> Result<()> {
    let world = world(&[]).await?;
    let browser = Browser::start().await?;
    let console = format!("{}/console", world.cloud.url);
    browser.open(&console).await?;
    browser.shows(1, "#token:focus").await?;
    browser.press(&format!("wrong{ENTER}")).await?;
    browser.says("#problem", "token").await?;
    browser.shows(0, "main").await?;
    browser
        .open(&format!("{console}#token={}", world.cloud.token))
        .await?;
    let commands = browser.shows(6, ".empty code").await?;
    assert_eq!(browser.evaluate("location.href").await?, console);

    // Each command works as it is shown, and fills its own list.
    let program = rig().await.program("fakecloud")?;
    for command in commands {
        let arguments = command
            .split(' ')
            .skip(1)
            .take_while(|word| *word != "FILE");
        let run = std::process::Command::new(&program)
            .args(arguments)
            .arg(&world.cloud.token_file)
            .output()?;
        ensure!(run.status.success(), "{command}: {run:?}");
    }
    browser.says("#entries", "list-instances").await?;
    browser.shows(0, ".empty").await?;

    browser.click("#sign-out").await?;
    browser.shows(1, "#token:focus").await?;
    assert_eq!(
        browser
            .evaluate("document.querySelector('[data-id]')")
            .await?,
        Value::Null
    );
    browser.post("/refresh", json!({})).await?;
    browser.shows(1, "#token:focus").await?;
    browser.shows(0, "main").await.map(drop)
}

#[tokio::test]
#[ignore = "needs chromium and chromedriver"]
async fn users_text_stays_text_and_fits_a_phone() -> Result<()> {
    let world = world(&[]).await?;
    let long = "x".repeat(200);
    let name = format!("{MARKUP}{long}");
    let id = launch_by_hand(&world, &name, &[("cluster", &name), (MARKUP, &name)]).await?;
    let browser = on_a_phone(&world).await?;
    for (query, place) in [
        ("q=<b>bold".to_owned(), "#clusters dd"),
        (
            "resource=<b>&instances=-1&before=x".to_owned(),
            "#entries a",
        ),
        (format!("open={id}"), "#details dt"),
        (format!("open={MARKUP}"), "#details h2"),
    ] {
        browser
            .open(&format!("{}/console?{query}", world.cloud.url))
            .await?;
        browser.says(place, MARKUP).await?;
        browser.shows(0, "main img, main b").await?;
        browser.fits().await?;
    }
    assert_eq!(browser.errors().await?, json!([]));
    Ok(())
}
