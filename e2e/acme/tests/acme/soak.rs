//! The soak, in small, and the proof that its judge can fail.

use std::time::Duration;

use acme_e2e::soak::{self, Ledger, Violation};
use fakecloud_sdk::{Client, CreateInstance};

use crate::scene::*;

async fn launch(cloud: &Client, key: &str, name: &str) -> Result<String> {
    let (name, instance_type, image) = (name.into(), "small".into(), "acme-linux".into());
    let request = CreateInstance {
        name,
        instance_type,
        image,
        disk_gib: 20,
        ..Default::default()
    };
    Ok(cloud.create_instance(key, &request).await?.id)
}

#[tokio::test]
async fn a_short_soak_finds_no_violation() -> Result<()> {
    soak::run(&soak::Options {
        machines: 10.try_into()?,
        duration: Duration::from_secs(12),
        seed: Some(1),
    })
    .await
}

#[tokio::test]
async fn the_ledger_names_what_is_doubled_wrongly_deleted_or_leaked() -> Result<()> {
    let world = world(&[]).await?;
    let cloud = &world.cloud.api;
    let mut ledger = Ledger::new(cloud.clone());

    let proper = launch(cloud, "a", "proper").await?;
    launch(cloud, "a", "proper").await?;
    let (first, second) = (
        launch(cloud, "b", "twice").await?,
        launch(cloud, "c", "twice").await?,
    );
    let (early, left) = (
        launch(cloud, "d", "early").await?,
        launch(cloud, "e", "left").await?,
    );
    cloud.terminate_instance(&early).await?;
    for object in ["proper", "twice", "early", "left"] {
        ledger.release(object).await?;
    }
    for id in [&proper, &first, &second] {
        cloud.terminate_instance(id).await?;
    }
    ledger.close().await?;

    let expected = [
        Violation::Doubled {
            object: "twice".into(),
            id: second,
        },
        Violation::EndedWhileWanted {
            object: "early".into(),
            id: early,
        },
        Violation::Leaked {
            object: "left".into(),
            id: left,
        },
    ];
    assert_eq!(ledger.violations, expected);
    Ok(())
}

#[tokio::test]
async fn the_ledger_refuses_to_judge_a_journal_with_a_gap() -> Result<()> {
    let world = world(&["--journal-size", "1"]).await?;
    launch(&world.cloud.api, "a", "m").await?;
    launch(&world.cloud.api, "b", "m").await?;
    let error = Ledger::new(world.cloud.api.clone())
        .close()
        .await
        .unwrap_err();
    assert!(
        error.to_string().contains("dropped journal entries"),
        "{error}"
    );
    Ok(())
}
