//! Creates that end later, and creates that are refused.

use super::{command, on_a_phone};
use crate::scene::*;

#[tokio::test]
#[ignore = "needs chromium and chromedriver"]
async fn a_failed_operation_is_counted_and_can_be_found_and_opened_for_its_cause() -> Result<()> {
    let world = world(&["--operation-time", "100ms"]).await?;
    let browser = on_a_phone(&world).await?;
    browser.tab_to("[name=fail-operation]").await?;
    browser.press(" ").await?;
    browser.shows(1, "#fault-list li").await?;
    command(&world, "instances create doomed --as-client")
        .await
        .unwrap_err();
    browser.press(" ").await?;
    browser
        .says("#totals", "1 call, 0 changes, 1 failed")
        .await?;
    browser.says("#entries .reason", "a fault is set").await?;
    assert_eq!(
        browser.shows(2, "#entries .badge").await?,
        ["failed", "accepted"]
    );
    browser.shows(0, "#fault-list li").await?;

    let failed = command(&world, "operations list").await?;
    let instance = command(&world, "instances create lucky --as-client").await?;
    command(&world, "instances create refused --image none")
        .await
        .unwrap_err();
    browser
        .says("#entries .resource", "refusedthere is no image")
        .await?;
    browser.shows(2, "#operation-list li").await?;
    browser.fits().await?;
    browser.fill("#filter", &failed).await?;
    assert_eq!(browser.shows(1, "#lists h4").await?, ["doomed"]);
    browser.enter("#operation-list a").await?;
    browser
        .says("#details h2", "Operation doomed failed")
        .await?;
    browser.says("#details .reason", "a fault is set").await?;
    browser.shows(2, "#entries tr").await?;
    browser.fits().await?;

    browser.fill("#filter", &instance).await?;
    browser
        .enter(&format!("#clusters [data-id={instance}] a"))
        .await?;
    browser.says("#details h2", "Instance lucky").await?;
    browser.enter("#entries [data-kind=operation] a").await?;
    browser
        .says("#details h2", "Operation lucky succeeded")
        .await?;
    browser.enter("#details .summary a").await?;
    browser.says("#details h2", "Instance lucky").await?;
    assert_eq!(browser.errors().await?, json!([]));
    Ok(())
}
