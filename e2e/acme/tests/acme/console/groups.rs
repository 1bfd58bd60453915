//! Groups and networks.

use fakecloud_sdk::{CreateGroup, CreateInstance, Created, LaunchTemplate, Tags};

use super::{MARKUP, command, on_a_phone, signed_in};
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
        .says("#details .summary", "31 members running, of 32")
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

    browser.click("[data-key=members] h4 a").await?;
    browser.says("#details .facts", "version 1").await?;
    browser
        .click("#details .summary [data-kind=group] a")
        .await?;
    browser.shows(30, "[data-key=members] li").await?;
    assert_eq!(browser.errors().await?, json!([]));
    Ok(())
}

#[tokio::test]
#[ignore = "needs chromium and chromedriver"]
async fn a_network_leads_to_what_is_in_it_and_back_and_each_has_its_whole_journal() -> Result<()> {
    let world = world(&[]).await?;
    let there = async |line: &str| command(&world, &format!("{line} --region region-2")).await;
    let whole = there("networks create whole 10.1.0.0/16").await?;
    there(&format!(
        "networks create part 10.1.7.0/24 --subnet-of {whole} --zone zone-x"
    ))
    .await?;
    let group = there(&format!(
        "groups create web --zone zone-x --network {whole}"
    ))
    .await?;
    let balancer = there(&format!("load-balancers create api --network {whole}")).await?;
    let member = there(&format!("groups members {group}")).await?;
    there(&format!("load-balancers register {balancer} {member}")).await?;
    there(&format!("instances terminate {member}")).await?;
    command(&world, "instances create elsewhere").await?;

    let browser = on_a_phone(&world).await?;
    assert_eq!(browser.shows(1, "#network-totals").await?, ["1 network"]);
    let open = async |link: &str, title: &str| {
        browser.enter(link).await?;
        browser.says("#details h2", title).await?;
        browser.fits().await
    };
    let back_to_network = async || open(".summary [data-kind=network] a", "Network whole").await;
    open("#network-list h4 a", "Network whole").await?;
    let all = "while it has 1 subnet, 1 group, 1 load balancer, and 1 instance.";
    browser.says("[data-key=deletion]", all).await?;

    open("[data-key=groups] h4 a", "Group web").await?;
    let story = browser.shows(5, "#entries td:nth-child(2)").await?;
    assert_eq!(story[..2], ["create-instance", "terminate-instance"]);
    back_to_network().await?;
    open("[data-key='load balancers'] h4 a", "Load balancer api").await?;
    let story = browser.shows(2, "#entries td:nth-child(2)").await?;
    assert_eq!(story, ["register", "create-load-balancer"]);
    back_to_network().await?;
    open("[data-key=instances] h4 a", "Instance web-").await?;
    open(".summary [data-kind=subnet] a", "Subnet part").await?;
    browser
        .says("[data-key=deletion]", "has 1 group and 1 instance.")
        .await?;
    there(&format!("groups delete {group}")).await?;
    browser
        .says("[data-key=deletion]", "Nothing is in it")
        .await?;

    browser.enter(".facts a").await?;
    browser.says("#instance-totals", "2 of 3 instances").await?;
    browser.fill("#filter", "10.1.7").await?;
    assert_eq!(browser.shows(1, "#lists h4").await?, ["part"]);
    assert_eq!(browser.errors().await?, json!([]));
    Ok(())
}
