//! What the page says when the cloud hangs, dies, restarts or refuses.

use capi_testbed::Signal;

use super::{launch_by_hand, on_a_phone};
use crate::browser::ESCAPE;
use crate::scene::*;

#[tokio::test]
#[ignore = "needs chromium and chromedriver"]
async fn a_hang_and_a_restart_are_noticed_and_each_banner_can_be_dismissed() -> Result<()> {
    let world = world(&[]).await?;
    let id = launch_by_hand(&world, "m", &[]).await?;
    let browser = on_a_phone(&world).await?;
    browser.shows(0, "[role=alert]:not(:empty)").await?;

    // The page gives up on a call after 10 s. It must not need that to notice.
    browser
        .evaluate("AbortSignal.timeout = () => undefined")
        .await?;
    world.cloud.process.signal(Signal::Stop)?;
    browser.says("#problem", "does not answer").await?;
    world.cloud.process.signal(Signal::Cont)?;
    browser.shows(0, "[role=alert]:not(:empty)").await?;

    // A hidden page does not poll, so this one has an instance to stop that is gone, and sees no gap in the cloud's life.
    let hide = |hidden| {
        format!(
            "void Object.defineProperty(document, 'hidden', {{value: {hidden}, configurable: true}})"
        )
    };
    browser.evaluate(&hide(true)).await?;
    world.cloud.restart().await?;
    browser.enter("[name=toggle]").await?;
    browser.evaluate(&hide(false)).await?;
    browser
        .says(
            "#refusal",
            &format!("Stop m: The cloud refused: there is no instance \"{id}\""),
        )
        .await?;
    browser.says("#restart", "all that it had was lost").await?;
    browser.fits().await?;
    browser.enter("#refusal [name=dismiss]").await?;
    browser.shows(1, "[role=alert]:not(:empty)").await?;
    browser.press(ESCAPE).await?;
    browser
        .shows(0, "[role=alert]:not(:empty), #clusters li")
        .await?;

    launch_by_hand(&world, "n", &[]).await?;
    browser.shows(1, "#clusters li").await?;
    world.cloud.process.kill();
    browser.says("#problem", "does not answer").await?;
    browser.enter("[name=toggle]").await?;
    browser
        .says("#refusal", "Stop n: The cloud does not answer")
        .await?;
    world.cloud.restart().await?;
    browser.says("#restart", "all that it had was lost").await?;
    browser.shows(1, "[role=alert]:not(:empty)").await.map(drop)
}
