//! Groups and networks.

use fakecloud_sdk::{CreateGroup, CreateInstance, CreateNetwork, Created, LaunchTemplate, Tags};

use super::{MARKUP, signed_in};
use crate::scene::*;

#[tokio::test]
#[ignore = "needs chromium and chromedriver"]
async fn a_group_is_found_and_leads_to_its_members_and_back() -> Result<()> {
    let world = world(&[]).await?;
    let api = &world.cloud.api;
    let instance = CreateInstance {
        name: "worker".into(),
        instance_type: "small".into(),
        image: "acme-linux".into(),
        disk_gib: 8,
        ..Default::default()
    };
    let mut template = LaunchTemplate::new("first", Vec::new(), instance);
    let request = |name, size| CreateGroup::new(name, template.clone(), size, Tags::new());
    api.create_group("db", &request("db", 0)).await?;
    let Created::Now(group) = api.create_group("web", &request("web", 31)).await? else {
        panic!("this cloud has no operations");
    };
    template.description = MARKUP.into();
    api.set_group_template(&group.id, &template).await?;
    fault(&world, Fault::new(Effect::NoCapacity { zone: None })).await?;
    api.resize_group(&group.id, 32).await?;

    let browser = signed_in(&world).await?;
    browser.shows(2, "#group-list li").await?;
    browser.click("#filter").await?;
    browser.press("WEB").await?;
    assert_eq!(browser.shows(1, "#group-list h4").await?, ["web"]);
    browser.says("#group-list .reason", "no capacity").await?;
    browser.click("#group-list h4 a").await?;
    browser
        .says("#details h3", "31 members running, of 32")
        .await?;
    browser
        .says("[data-key=versions] [data-key='1']", "31 members")
        .await?;
    browser
        .says("[data-key=versions] [data-key='2']", MARKUP)
        .await?;
    browser.says("#entries", "resize-group").await?;
    browser.shows(30, "[data-key=members] li").await?;
    browser.click("[data-key=members] [name=next]").await?;
    browser.shows(1, "[data-key=members] li").await?;

    browser.click("[data-key=members] li a").await?;
    browser
        .says("#details [data-key=group]", "version 1")
        .await?;
    browser.click("#details [data-key=group] a").await?;
    browser.shows(30, "[data-key=members] li").await?;
    assert_eq!(browser.errors().await?, json!([]));
    Ok(())
}

#[tokio::test]
#[ignore = "needs chromium and chromedriver"]
async fn a_subnet_is_found_by_its_addresses_and_leads_to_its_network() -> Result<()> {
    let world = world(&[]).await?;
    let api = &world.cloud.api;
    let whole = CreateNetwork::new("whole", "10.1.0.0/16", Tags::new());
    let Created::Now(whole) = api.create_network("whole", &whole).await? else {
        panic!("this cloud has no operations");
    };
    let part = CreateNetwork::new("part", "10.1.7.0/24", Tags::new());
    api.create_network("part", &part.subnet_of(whole.id, "zone-b"))
        .await?;

    let browser = signed_in(&world).await?;
    browser.shows(2, "#network-list li").await?;
    browser.click("#filter").await?;
    browser.press("10.1.7").await?;
    assert_eq!(browser.shows(1, "#network-list h4").await?, ["part"]);
    browser.click("#network-list h4 a").await?;
    browser.says("#details .facts", "zone-b").await?;
    browser.click("#details [data-key=network] a").await?;
    browser.says("#details h2", "Network whole").await?;
    assert_eq!(browser.errors().await?, json!([]));
    Ok(())
}
