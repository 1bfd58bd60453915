//! What the harness cannot know: whether a cluster at EC2 could come up.
//!
//! The manager runs with a session token, under the shipped IAM policy, which moto enforces.

mod proxy;
mod world;

use std::collections::BTreeSet;

use anyhow::Result;
use serde_json::{Value, json};

use self::proxy::Fault;
use self::world::{Cluster, POLICY, World};

/// Every connection that a public cluster allows, among the ports that `aws.py` tries.
fn public_paths() -> Value {
    json!([
        "internet to endpoint",
        "control plane to endpoint",
        "worker to endpoint",
        "control plane to internet [22, 443, 6443, 10250]",
        "control plane to worker [22, 443, 6443, 10250]",
        "worker to internet [22, 443, 6443, 10250]",
        "worker to control plane [22, 443, 6443, 10250]",
    ])
}

async fn check_public(world: &World, cluster: &Cluster, api_server_port: u16) -> Result<()> {
    assert_eq!(world.paths(cluster).await?, public_paths());
    let settings = json!({
        "metadata": ["required", 1], "volumesAreMarked": [true],
        "healthCheck": format!("TCP:{api_server_port}"), "secondsToHealthy": 20, "crossZone": true,
    });
    assert_eq!(
        world.aws(&["settings", &cluster.instances[0]]).await?,
        settings
    );
    Ok(())
}

fn count(list: &Value, prefix: &str) -> usize {
    let ids = list
        .as_array()
        .into_iter()
        .flatten()
        .flat_map(Value::as_str);
    ids.filter(|id| id.starts_with(prefix)).count()
}

#[tokio::test]
async fn under_lagging_reads_a_cluster_is_made_once_is_reached_and_needs_each_right() -> Result<()>
{
    let world = World::new("us-east-1", Fault::Lag).await?;
    let before = world.aws(&["everything"]).await?;
    let cluster = world
        .cluster(&world.shipped("Ec2Cluster")?, Value::Null)
        .await?;
    check_public(&world, &cluster, 6443).await?;
    // us-east-1e has no t3.
    let zones = ["a", "b", "c", "d", "f"]
        .map(|it| json!({"name": format!("us-east-1{it}"), "controlPlane": true}));
    assert_eq!(cluster.infra["status"]["failureDomains"], json!(zones));
    assert_eq!(world.delete(&cluster).await?, before);

    let actions = world.proxy.actions();
    for create in ["CreateVpc", "CreateInternetGateway"] {
        assert_eq!(count(&json!(actions), create), 1, "{create}");
    }
    // AWS asks for these rights within other calls.
    let implied = [
        "AddTags",
        "CreateTags",
        "CreateServiceLinkedRole",
        "DescribeAccountAttributes",
        "PassRole",
    ];
    let mut needed = BTreeSet::from_iter(actions.iter().map(String::as_str).chain(implied));
    needed.remove("GetCallerIdentity");
    let policy: Value = serde_json::from_slice(&std::fs::read(POLICY)?)?;
    let statements = policy["Statement"].as_array().unwrap().iter();
    let granted = statements.flat_map(|it| it["Action"].as_array().unwrap());
    let granted = granted.map(|it| it.as_str().unwrap().split_once(':').unwrap().1);
    assert_eq!(BTreeSet::from_iter(granted), needed);
    Ok(())
}

#[tokio::test]
async fn if_every_reply_is_lost_once_what_is_made_twice_is_discarded() -> Result<()> {
    let world = World::new("us-west-1", Fault::LostReplies).await?;
    let before = world.aws(&["everything"]).await?;
    let cluster = world
        .cluster(&world.shipped("Ec2Cluster")?, Value::Null)
        .await?;
    check_public(&world, &cluster, 6443).await?;
    let (now, actions) = (
        world.aws(&["everything"]).await?,
        json!(world.proxy.actions()),
    );
    assert!(count(&actions, "CreateVpc") + count(&actions, "CreateInternetGateway") > 2);
    for (prefix, more) in [
        ("vpc-", 1),
        ("igw-", 1),
        ("subnet-", 2),
        ("i-", 2),
        ("capi-", 1),
    ] {
        assert_eq!(count(&now, prefix), count(&before, prefix) + more, "{now}");
    }
    assert_eq!(world.delete(&cluster).await?, before);
    Ok(())
}

#[tokio::test]
async fn a_cluster_in_the_default_vpc_is_reached_on_the_ports_that_it_chose() -> Result<()> {
    let world = World::new("us-east-2", Fault::None).await?;
    world.aws(&["connect_default_vpc"]).await?;
    let before = world.aws(&["everything"]).await?;
    let mut infra = world.shipped("Ec2Cluster")?;
    infra["spec"]["vpc"] = Value::Null;
    infra["spec"]["controlPlaneEndpoint"] = json!({"port": 443});
    let cluster = world
        .cluster(&infra, json!({"apiServerPort": 8443}))
        .await?;
    check_public(&world, &cluster, 8443).await?;
    assert_eq!(world.delete(&cluster).await?, before);
    Ok(())
}

#[tokio::test]
async fn a_cluster_of_the_first_release_stays_private_gets_machines_and_is_deleted() -> Result<()> {
    const TOKEN: &str = "0b0e7c0e-5c1d-4a57-9d0b-3f6a1c2d4e5f";
    let world = World::new("us-west-2", Fault::None).await?;
    let before = world.aws(&["everything"]).await?;
    let host = world
        .aws(&["make_as_first_release", world.region, TOKEN])
        .await?;
    let record = json!({"token": TOKEN, "account": "123456789012", "secret": "c-credentials", "scope": world.region});
    let mut infra = world.shipped("Ec2Cluster")?;
    infra["metadata"]["annotations"]["ec2.infrastructure.cluster.x-k8s.io/launch"] =
        record.to_string().into();
    infra["spec"]["controlPlaneEndpoint"] = json!({"host": host, "port": 6443});

    let cluster = world.cluster(&infra, Value::Null).await?;
    let private_paths = json!([
        "control plane to endpoint",
        "worker to endpoint",
        "control plane to worker [22, 443, 6443, 10250]",
        "worker to control plane [22, 443, 6443, 10250]",
    ]);
    assert_eq!(world.paths(&cluster).await?, private_paths);
    let actions = json!(world.proxy.actions());
    assert_eq!(count(&actions, "Create") + count(&actions, "Delete"), 0);
    assert_eq!(world.delete(&cluster).await?, before);
    Ok(())
}
