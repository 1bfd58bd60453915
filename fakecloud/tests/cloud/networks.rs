//! Regions, networks and operations, in the model.

use std::time::Duration;

use fakecloud::model::{Call, Config, Query, Reply};
use fakecloud_sdk::{
    Code, CreateInstance, CreateLoadBalancer, CreateNetwork, Effect, Fault, LongOperation, Progress,
};

use crate::fixtures::{Model, create, request};

const SECOND: Duration = Duration::from_secs(1);

fn create_in(network: &str, name: &str) -> Call {
    create(CreateInstance {
        network: Some(network.into()),
        ..request(name)
    })
}

fn network(cidr: &str) -> CreateNetwork {
    CreateNetwork::new("n", cidr, [].into())
}

fn make(model: &mut Model, request: CreateNetwork) -> Result<String, Code> {
    match model
        .call(Call::CreateNetwork { key: None, request })
        .result
    {
        Ok(Reply::Network(network)) => Ok(network.id),
        Ok(other) => panic!("{other:?}"),
        Err(refusal) => Err(refusal.code),
    }
}

fn operation(model: &mut Model, call: Call) -> LongOperation {
    match model.call(call).result {
        Ok(Reply::Begun { operation } | Reply::Operation(operation)) => operation,
        other => panic!("{other:?}"),
    }
}

#[test]
fn a_call_sees_and_changes_only_its_own_region() {
    let mut model = Model::new(Config::default());
    let there = model.instance(create(request("there")).in_region("region-2"));
    assert_eq!(there.zone, "zone-x");
    assert_eq!(model.list(&[]), Vec::<String>::new());
    for call in [Call::GetInstance, Call::TerminateInstance] {
        assert_eq!(model.code(call(there.id.clone())), Some(Code::NotFound));
        assert_eq!(
            model.code(call(there.id.clone()).in_region("region-2")),
            None
        );
    }
    let elsewhere = CreateInstance {
        zone: Some("zone-a".into()),
        ..request("m")
    };
    assert_eq!(
        model.refusal(create(elsewhere).in_region("region-2")).field,
        Some("zone")
    );
    assert_eq!(
        model
            .refusal(Call::ListInstances(Query::default()).in_region("mars"))
            .field,
        Some("region")
    );
}

#[test]
fn a_network_has_one_subnet_in_a_zone_and_nothing_is_deleted_while_in_use() {
    let mut model = Model::new(Config::default());
    for bad in ["", "10.0.0.0", "10.0.0.1/16", "10.0.0.0/29", "fd00::/64"] {
        assert_eq!(
            make(&mut model, network(bad)),
            Err(Code::InvalidParameter),
            "{bad}"
        );
    }
    let whole = make(&mut model, network("192.168.0.0/24")).unwrap();
    let subnet = |cidr, zone| network(cidr).subnet_of(&whole, zone);
    let part = make(&mut model, subnet("192.168.0.16/28", "zone-a")).unwrap();
    assert_eq!(
        make(&mut model, subnet("192.168.0.32/28", "zone-a")),
        Err(Code::InvalidState)
    );
    assert_eq!(
        make(&mut model, subnet("192.168.0.0/27", "zone-b")),
        Err(Code::InvalidState)
    );
    assert_eq!(
        make(&mut model, subnet("10.0.0.0/28", "zone-b")),
        Err(Code::InvalidParameter)
    );

    let instances: Vec<_> = (0..14)
        .map(|n| model.instance(create_in(&whole, &n.to_string())))
        .collect();
    assert_eq!(instances[0].addresses[0].address, "192.168.0.17");
    assert_eq!(
        model.code(create_in(&whole, "full")),
        Some(Code::QuotaExceeded)
    );
    let request = CreateLoadBalancer {
        name: "b".into(),
        network: Some(whole.clone()),
        ..Default::default()
    };
    let Ok(Reply::LoadBalancer(balancer)) = model
        .call(Call::CreateLoadBalancer { key: None, request })
        .result
    else {
        panic!("no balancer");
    };

    for instance in instances {
        assert_eq!(
            model.code(Call::DeleteNetwork(part.clone())),
            Some(Code::InvalidState)
        );
        model.instance(Call::TerminateInstance(instance.id));
    }
    for step in [
        Call::DeleteNetwork(part),
        Call::DeleteLoadBalancer(balancer.id),
    ] {
        assert_eq!(
            model.code(Call::DeleteNetwork(whole.clone())),
            Some(Code::InvalidState)
        );
        assert_eq!(model.code(step), None);
    }
    assert_eq!(model.code(Call::DeleteNetwork(whole)), None);
}

#[test]
fn an_operation_makes_one_resource_later_or_none_and_is_forgotten_in_the_end() {
    let mut model = Model::new(Config {
        operation_time: Some(5 * SECOND),
        ..Config::default()
    });
    model
        .cloud
        .add_fault("a", Fault::new(Effect::FailOperation).times(1))
        .unwrap();
    let launch = |name: &str| Call::CreateInstance {
        key: Some(name.into()),
        request: request(name),
    };
    let [doomed, good] = ["doomed", "good"].map(|name| operation(&mut model, launch(name)));
    assert_eq!(operation(&mut model, launch("good")), good);
    assert_eq!(
        model.code(create(CreateInstance {
            image: "none".into(),
            ..request("bad")
        })),
        Some(Code::InvalidParameter)
    );
    model.wait(4 * SECOND);
    assert_eq!(model.list(&[]), Vec::<String>::new());

    model.wait(SECOND);
    assert_eq!(model.list(&[]), ["good"]);
    assert_eq!(
        operation(&mut model, Call::GetOperation(good.id.clone())).resource,
        Some(model.instance(launch("good")).id)
    );
    let again = operation(&mut model, launch("doomed"));
    assert_eq!((again.id, again.progress), (doomed.id, Progress::Failed));
    model.wait(Config::default().retention);
    assert_eq!(
        model.code(Call::GetOperation(good.id)),
        Some(Code::NotFound)
    );
}
