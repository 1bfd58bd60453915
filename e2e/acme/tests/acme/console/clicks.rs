//! Each click does one thing, and the right one.

use fakecloud_sdk::Client;

use super::{launch_by_hand, signed_in};
use crate::browser::Browser;
use crate::scene::*;

async fn click_at(browser: &Browser, point: &Value, count: u32) -> Result<()> {
    browser.mouse("mousePressed", point, count).await?;
    browser.mouse("mouseReleased", point, count).await
}

async fn faults(world: &World) -> Result<Vec<Fault>> {
    let active = world.cloud.api.faults().await?;
    Ok(active.into_iter().map(|active| active.fault).collect())
}

/// Waits until the page has fetched its faults this many more times.
async fn polls(browser: &Browser, times: u64) -> Result<()> {
    browser
        .evaluate("performance.clearResourceTimings()")
        .await?;
    let count = "performance.getEntriesByName(location.origin + '/v1/faults').length";
    wait_for("the page to poll", PATIENCE, || async {
        ensure!(browser.evaluate(count).await?.as_u64() >= Some(times));
        Ok(())
    })
    .await
}

#[tokio::test]
#[ignore = "needs chromium and chromedriver"]
async fn a_switch_stands_for_exactly_its_own_fault() -> Result<()> {
    let world = world(&[]).await?;
    let no_capacity = |zone: &str| {
        Fault::new(Effect::NoCapacity {
            zone: Some(zone.into()),
        })
    };
    let error = Fault::new(Effect::Error {
        code: Code::Internal,
    });
    let others = [
        no_capacity("zone-b"),
        no_capacity("zone-a").times(1),
        error.clone().on(Operation::TerminateInstance),
        error.with_probability(0.3).after(5),
    ];
    for other in &others {
        fault(&world, other.clone()).await?;
    }
    let browser = signed_in(&world).await?;
    browser.shows(4, "#fault-list li").await?;
    browser.shows(0, "#switches :checked").await?;

    let switches = browser
        .evaluate("document.querySelectorAll('#switches input').length")
        .await?;
    for switched_on in [serde_json::from_value(switches)?, 0] {
        browser
            .evaluate("document.querySelectorAll('#switches input').forEach(it => it.click())")
            .await?;
        browser.shows(4 + switched_on, "#fault-list li").await?;
        browser.shows(switched_on, "#switches :checked").await?;
    }
    assert_eq!(faults(&world).await?, others);
    Ok(())
}

#[tokio::test]
#[ignore = "needs chromium and chromedriver"]
async fn a_double_click_is_one_action_and_a_refresh_loses_no_click() -> Result<()> {
    let world = world(&[]).await?;
    let id = launch_by_hand(&world, "m", &[]).await?;
    for ms in 1..=4 {
        fault(&world, Fault::new(Effect::Latency { ms })).await?;
    }
    let browser = signed_in(&world).await?;

    // The worst case: the page has changed under the pointer before the second click.
    let point = browser.middle("[name=toggle]").await?;
    click_at(&browser, &point, 1).await?;
    browser.says("[name=toggle]", "Start").await?;
    click_at(&browser, &point, 2).await?;
    let point = browser.middle("[name=remove]").await?;
    click_at(&browser, &point, 1).await?;
    browser.shows(3, "#fault-list li").await?;
    click_at(&browser, &point, 2).await?;
    polls(&browser, 2).await?;
    assert_eq!(world.cloud.api.instance(&id).await?.state, State::Stopped);
    assert_eq!(faults(&world).await?.len(), 3);

    // While the button is down, its fault fires and the fault above it goes.
    let client = Client::new(&world.cloud.url)?.with_token(world.cloud.token.as_str().into());
    let point = browser.middle("[data-id=f-3] [name=remove]").await?;
    browser.mouse("mousePressed", &point, 1).await?;
    world.cloud.api.remove_fault("f-2").await?;
    client.account().await?;
    polls(&browser, 1).await?;
    browser.mouse("mouseReleased", &point, 1).await?;
    browser.shows(1, "#fault-list li").await?;
    assert_eq!(
        faults(&world).await?,
        [Fault::new(Effect::Latency { ms: 4 })]
    );

    browser
        .evaluate("document.querySelector('[name=remove]').focus()")
        .await?;
    client.account().await?;
    browser.says("#fault-list li", "fired 1").await?;
    browser.shows(1, "[name=remove]:focus").await.map(drop)
}
