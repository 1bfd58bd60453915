//! Instance groups: the model in virtual time, and the SDK against the server.

use std::collections::BTreeSet;

use fakecloud::model::{Call, Config, Query, Reply};
use fakecloud_sdk::{
    Actor, Code, CreateGroup, CreateNetwork, Created, Effect, Fault, Group, LaunchTemplate,
    Operation, State, UpdateTags, UserData, limits,
};

use crate::fixtures::{MARKER, Model, Server, request, seconds, tags};

fn template(description: &str) -> LaunchTemplate {
    LaunchTemplate::new(description, Vec::new(), request("web"))
}

fn web(size: u32) -> CreateGroup {
    CreateGroup::new("web", template("first"), size, tags(&[("pool", "web")]))
}

fn create(request: CreateGroup) -> Call {
    Call::CreateGroup {
        key: Some(request.name.clone()),
        request,
    }
}

fn remove(group: &Group, instance: &str) -> Call {
    Call::RemoveMember {
        group: group.id.clone(),
        instance: instance.into(),
    }
}

fn slow() -> Config {
    Config {
        boot_time: seconds(5),
        terminate_time: seconds(5),
        ..Config::default()
    }
}

fn states(group: &Group) -> Vec<String> {
    group
        .members
        .iter()
        .map(|it| it.state.to_string())
        .collect()
}

fn spread(group: &Group) -> [usize; 3] {
    ["zone-a", "zone-b", "zone-c"]
        .map(|zone| group.members.iter().filter(|it| it.zone == zone).count())
}

impl Model {
    fn group(&mut self, call: Call) -> Group {
        match self.call(call).result {
            Ok(Reply::Group(group)) => group,
            other => panic!("{other:?}"),
        }
    }

    fn reread(&mut self, group: &Group) -> Group {
        self.group(Call::GetGroup(group.id.clone()))
    }

    fn resize(&mut self, group: &Group, size: u32) -> Group {
        self.group(Call::ResizeGroup(group.id.clone(), size))
    }

    fn done_by_cloud(&self, operation: Operation) -> usize {
        let entries = self.cloud.journal("a", 0).entries;
        entries
            .iter()
            .filter(|it| it.actor == Actor::Cloud && it.operation == operation)
            .count()
    }
}

#[test]
fn members_are_ordinary_instances_with_names_of_their_own_spread_over_the_zones() {
    let mut model = Model::new(slow());
    let mut request = web(7);
    request.template.instance.name = format!("{}.{}", "n".repeat(55), "n".repeat(100));
    let group = model.group(create(request.clone()));
    assert_eq!(states(&group), ["pending"; 7]);
    assert_eq!(spread(&group), [3, 2, 2]);
    model.wait(seconds(5));
    assert_eq!(states(&model.reread(&group)), ["running"; 7]);
    assert_eq!(
        model.cloud.guests().0,
        vec![format!("booted from {MARKER}"); 7]
    );

    let names: BTreeSet<_> = model.list(&[("name", "web")]).into_iter().collect();
    assert_eq!(names.len(), 7);
    assert!(
        names
            .iter()
            .all(|name| name.len() <= 63 && !name.contains(".-"))
    );
    assert_eq!(model.group(create(request)).id, group.id);
    assert_eq!(model.code(create(web(1))), Some(Code::IdempotencyConflict));
    assert_eq!(model.done_by_cloud(Operation::CreateInstance), 7);
    model.wait(seconds(60));
    assert_eq!(model.cloud.next_due(), None);
}

#[test]
fn a_new_template_reaches_only_new_members_and_the_oldest_go_first() {
    let mut model = Model::new(Config::default());
    let group = model.group(create(web(3)));
    let set = |template| Call::SetGroupTemplate(group.id.clone(), template);
    let versions = |group: &Group| {
        group
            .versions
            .iter()
            .map(|it| it.version)
            .collect::<Vec<_>>()
    };
    assert!(!model.call(set(template("first"))).changed);
    model.group(set(template("unused")));
    let mut next = template("unused");
    next.instance.user_data = UserData("fresh".into());
    let changed = model.group(set(next));
    assert_eq!(changed.members, group.members);
    assert_eq!(versions(&changed), [1, 3]);

    model.resize(&group, 9);
    assert_eq!(model.cloud.guests().0.last().unwrap(), "booted from fresh");
    let shrunk = model.resize(&group, 3);
    assert_eq!(versions(&shrunk), [3]);
    assert_eq!(spread(&shrunk), [1, 1, 1]);
    assert_eq!(model.done_by_cloud(Operation::TerminateInstance), 6);
}

#[test]
fn versions_add_up_to_the_limit_and_a_prune_keeps_the_latest_and_those_in_use() {
    let mut model = Model::new(Config::default());
    let id = model.group(create(web(1))).id;
    let set = |number: usize| Call::SetGroupTemplate(id.clone(), template(&number.to_string()));
    for number in 2..=fakecloud_sdk::limits::TEMPLATE_VERSIONS {
        assert_eq!(model.group(set(number)).kept_versions, number);
    }
    assert_eq!(
        model.call(set(0)).result.err().unwrap().code,
        Code::QuotaExceeded
    );
    let prune = || Call::PruneGroupVersions(id.clone());
    assert_eq!(model.group(prune()).kept_versions, 2);
    assert!(!model.call(prune()).changed);
    assert_eq!(model.group(set(0)).kept_versions, 3);
}

#[test]
fn protected_members_go_only_by_name() {
    let mut model = Model::new(Config::default());
    let group = model.group(create(web(2).protected()));
    let stranger = model.launch("stranger");
    assert_eq!(model.resize(&group, 1).members, group.members);
    let first = &group.members[0].id;
    assert_eq!(
        model.group(remove(&group, first)).members,
        group.members[1..]
    );
    for wait in [0, 3600] {
        model.wait(seconds(wait));
        let again = model.call(remove(&group, first));
        assert!(again.result.is_ok() && !again.changed);
    }
    assert_eq!(
        model.code(remove(&group, &stranger)),
        Some(Code::InvalidParameter)
    );
    assert_eq!(model.get(&stranger).state, State::Running);

    let replaced = model.group(remove(&group, &group.members[1].id));
    assert_eq!(states(&replaced), ["running"]);
    assert_ne!(replaced.members[0].id, group.members[1].id);
}

#[test]
fn lost_members_are_replaced_and_stopped_ones_are_not() {
    let mut model = Model::new(slow());
    let mut request = web(3);
    request.template.instance.spot = true;
    let group = model.group(create(request));
    model.wait(seconds(5));
    model.instance(Call::StopInstance(group.members[0].id.clone()));
    model.instance(Call::TerminateInstance(group.members[1].id.clone()));
    let reclaim = Fault::new(Effect::ReclaimSpot { instance: None });
    model.cloud.add_fault("a", reclaim.times(1)).unwrap();
    model.call(Call::GetAccount);
    assert_eq!(
        states(&model.reread(&group)),
        ["stopped", "terminating", "pending", "pending"]
    );
    model.wait(seconds(5));
    let healed = model.reread(&group);
    assert_eq!(states(&healed), ["stopped", "running", "running"]);
    assert_eq!(spread(&healed), [1, 1, 1]);
}

#[test]
fn a_template_that_never_boots_backs_off_and_says_so() {
    for config in [Config::default(), slow()] {
        let mut model = Model::new(config);
        model
            .cloud
            .add_fault("a", Fault::new(Effect::FailBoot))
            .unwrap();
        let group = model.group(create(web(2)));
        model.wait(seconds(5));
        for _ in 0..600 {
            model.wait(seconds(1));
            assert!(
                model
                    .reread(&group)
                    .shortfall
                    .unwrap()
                    .contains("fail to boot")
            );
        }
        assert!((20..=32).contains(&model.truth().len()));
        model.cloud.clear_faults("a");
        model.wait(seconds(70));
        let healed = model.reread(&group);
        assert_eq!(states(&healed), ["running"; 2]);
        assert_eq!(healed.shortfall, None);
    }
}

#[test]
fn a_group_launches_what_fits_and_the_rest_as_room_appears() {
    let by_quota = Config {
        quota: 3,
        ..Config::default()
    };
    let by_addresses = Config {
        public_addresses: 3,
        ..Config::default()
    };
    for (config, account, cause) in [(by_quota, "a", "quota"), (by_addresses, "b", "addresses")] {
        let mut model = Model::new(config);
        let mut request = web(3);
        request.template.instance.public_ip = true;
        model.account = account;
        let other = model.instance(crate::fixtures::create(request.template.instance.clone()));
        model.account = "a";
        let group = model.group(create(request));
        assert_eq!(group.members.len(), 2);
        assert!(group.shortfall.as_ref().unwrap().contains(cause));
        assert_eq!(model.resize(&group, 9).shortfall, group.shortfall);
        assert_eq!(model.resize(&group, 2).shortfall, None);
        model.resize(&group, 3);

        model.account = account;
        model.instance(Call::TerminateInstance(other.id));
        model.account = "a";
        let full = model.reread(&group);
        assert_eq!((full.members.len(), full.shortfall), (3, None));
    }
}

#[test]
fn a_zone_with_no_capacity_is_passed_over() {
    let zone = Some("zone-a".to_owned());
    let mut model = Model::with(Fault::new(Effect::NoCapacity { zone }));
    let group = model.group(create(web(4)));
    assert_eq!((spread(&group), &group.shortfall), ([0, 2, 2], &None));
    let everywhere = Fault::new(Effect::NoCapacity { zone: None });
    model.cloud.add_fault("a", everywhere).unwrap();
    assert!(
        model
            .resize(&group, 6)
            .shortfall
            .unwrap()
            .contains("no capacity")
    );
    model.wait(seconds(10));
    model.cloud.clear_faults("a");
    model.wait(seconds(1));
    let full = model.reread(&group);
    assert_eq!((spread(&full), full.shortfall), ([2, 2, 2], None));
}

#[test]
fn a_bad_template_is_refused_by_name_and_changes_nothing() {
    let mut model = Model::new(Config::default());
    let mut later = Model::new(Config {
        operation_time: Some(seconds(5)),
        ..Config::default()
    });
    let group = model.group(create(web(1)));
    let mut check = |named: &str, spoil: fn(&mut LaunchTemplate)| {
        let mut bad = web(1);
        bad.name = "bad".into();
        spoil(&mut bad.template);
        for refusal in [
            model.refusal(Call::SetGroupTemplate(
                group.id.clone(),
                bad.template.clone(),
            )),
            model.refusal(create(bad.clone())),
            later.refusal(create(bad)),
        ] {
            assert!(refusal.message.contains(named), "{refusal:?}");
        }
    };
    check("huge", |it| it.instance.instance_type = "huge".into());
    check("plan9", |it| it.instance.image = "plan9".into());
    check("zone-x", |it| it.zones = vec!["zone-x".into()]);
    check("twice", |it| it.zones = vec!["zone-a".into(); 2]);
    check("zones", |it| it.instance.zone = Some("zone-a".into()));
    check("v1.99.0", |it| {
        it.instance.kubernetes_version = Some("v1.99.0".into())
    });
    check("latest", |it| {
        it.instance.kubernetes_version = Some("latest".into())
    });
    check("user data", |it| {
        it.instance.user_data.0 = vec![0; limits::USER_DATA_BYTES + 1]
    });
    check("tag key", |it| it.instance.tags = tags(&[("", "")]));
    check("description", |it| {
        it.description = "d".repeat(limits::DESCRIPTION_CHARS + 1)
    });
    let too_many = Call::ResizeGroup(group.id.clone(), limits::GROUP_SIZE + 1);
    assert_eq!(model.refusal(too_many).field, Some("desiredSize"));
    assert_eq!(model.cloud.groups("a").collect::<Vec<_>>(), [group]);
}

#[test]
fn a_lagging_read_is_the_whole_group_as_it_was() {
    let mut model = Model::new(Config {
        read_lag: seconds(2),
        ..slow()
    });
    let group = model.group(create(web(2)));
    assert_eq!(
        model.code(Call::GetGroup(group.id.clone())),
        Some(Code::NotFound)
    );
    let mut truths = Vec::new();
    for second in 0..30 {
        match second {
            3 => _ = model.group(Call::SetGroupTemplate(group.id.clone(), template("next"))),
            4 => _ = model.resize(&group, 4),
            7 => _ = model.group(remove(&group, &group.members[0].id)),
            11 => _ = model.resize(&group, 1),
            20 => _ = model.group(Call::DeleteGroup(group.id.clone())),
            _ => {}
        }
        truths.push(model.cloud.groups("a").next().unwrap());
        if second >= 2 {
            assert_eq!(model.reread(&group), truths[second - 2], "{second}");
            let Ok(Reply::Groups(page)) = model.call(Call::ListGroups(Query::default())).result
            else {
                panic!()
            };
            assert_eq!(page.items, truths[second - 2..][..1]);
        }
        model.wait(seconds(1));
    }
}

#[test]
fn a_deleted_group_ends_its_members_and_stays_listed_for_a_while() {
    let mut model = Model::new(slow());
    let group = model.group(create(web(2).protected()));
    let delete = Call::DeleteGroup(group.id.clone());
    let ending = model.group(delete.clone());
    assert_eq!(ending.state, State::Terminating);
    assert_eq!(states(&ending), ["terminating"; 2]);
    assert!(!model.call(delete.clone()).changed);
    assert_eq!(
        model.code(Call::ResizeGroup(group.id.clone(), 3)),
        Some(Code::InvalidState)
    );
    model.wait(seconds(5));
    let ended = model.group(delete.clone());
    assert_eq!((ended.state, ended.members.len()), (State::Terminated, 0));
    model.wait(seconds(600));
    assert_eq!(model.code(delete), Some(Code::NotFound));
    assert_eq!((model.truth().len(), model.cloud.next_due()), (0, None));
}

#[test]
fn a_group_keeps_to_its_region_and_holds_its_network() {
    let mut model = Model::new(Config::default());
    let there = |call: Call| call.in_region("region-2");
    let mut network = |request| match model
        .call(there(Call::CreateNetwork { key: None, request }))
        .result
    {
        Ok(Reply::Network(network)) => network.id,
        other => panic!("{other:?}"),
    };
    let whole = network(CreateNetwork::new("n", "10.1.0.0/16", tags(&[])));
    let part =
        network(CreateNetwork::new("s", "10.1.0.0/28", tags(&[])).subnet_of(&whole, "zone-y"));
    let mut request = web(20);
    request.template.instance.network = Some(whole.clone());
    let refusal = model.refusal(there(create(request.clone())));
    assert_eq!(refusal.field, Some("network"));
    request.network = request.template.instance.network.take();
    let refusal = model.refusal(there(create(request.clone())));
    assert!(refusal.message.contains("no subnet in zone-x"));
    request.template.zones = vec!["zone-y".into()];
    let group = model.group(there(create(request)));
    assert_eq!(group.members.len(), 14);
    assert!(group.shortfall.as_ref().unwrap().contains("every address"));
    for call in [
        Call::GetGroup(group.id.clone()),
        Call::DeleteGroup(group.id.clone()),
        remove(&group, "gone"),
    ] {
        assert_eq!(model.code(call), Some(Code::NotFound));
    }

    model.group(there(Call::ResizeGroup(group.id.clone(), 0)));
    let deletions = [part, whole].map(|id| there(Call::DeleteNetwork(id)));
    for call in deletions.clone() {
        assert!(model.refusal(call).message.contains(&group.id));
    }
    model.group(there(Call::DeleteGroup(group.id)));
    assert_eq!(deletions.map(|call| model.code(call)), [None, None]);
}

#[test]
fn a_create_can_be_an_operation() {
    let mut model = Model::new(Config {
        operation_time: Some(seconds(5)),
        ..Config::default()
    });
    assert!(matches!(
        model.call(create(web(2))).result,
        Ok(Reply::Begun { .. })
    ));
    assert_eq!(model.cloud.groups("a").count(), 0);
    model.wait(seconds(5));
    assert_eq!(states(&model.group(create(web(2)))), ["running"; 2]);
}

#[test]
fn faults_reach_the_calls_of_groups() {
    let late = Fault::new(Effect::LandLate { ms: 1000 });
    let mut model = Model::with(late.on(Operation::ResizeGroup));
    let group = model.group(create(web(1)));
    assert_eq!(
        model.code(Call::ResizeGroup(group.id.clone(), 2)),
        Some(Code::Unavailable)
    );
    assert_eq!(model.reread(&group), group);
    model.wait(seconds(1));
    let instance = Some(group.members[0].id.clone());
    model
        .cloud
        .add_fault("a", Fault::new(Effect::UnknownState { instance }))
        .unwrap();
    assert_eq!(states(&model.reread(&group)), ["migrating", "running"]);
    let lag = Fault::new(Effect::Lag { ms: 500 }).on(Operation::GetGroup);
    model.cloud.add_fault("a", lag).unwrap();
    assert_eq!(model.reread(&group).desired_size, 1);
}

#[test]
fn a_groups_tags_are_its_own() {
    let mut model = Model::new(Config::default());
    let group = model.group(create(web(1)));
    let change = UpdateTags {
        set: tags(&[("team", "a")]),
        remove: vec!["pool".into()],
    };
    assert_eq!(
        model.group(Call::UpdateGroupTags(group.id, change)).tags,
        tags(&[("team", "a")])
    );
    assert_eq!(model.truth()[0].tags, tags(&[("name", "web")]));
}

#[tokio::test]
async fn the_sdk_steers_a_group_and_the_searches_find_it() {
    let server = Server::instant();
    let client = server.client("one");
    let Created::Now(Group { id, members, .. }) = client.create_group("k", &web(2)).await.unwrap()
    else {
        panic!()
    };
    client
        .create_instance("k", &request("stranger"))
        .await
        .unwrap();
    client
        .set_group_template(&id, &template("next"))
        .await
        .unwrap();
    client.remove_member(&id, &members[0].id).await.unwrap();
    client.resize_group(&id, 3).await.unwrap();
    let change = UpdateTags {
        set: tags(&[("cluster", "c")]),
        remove: Vec::new(),
    };
    let group = client.update_group_tags(&id, &change).await.unwrap();
    let versions: Vec<_> = group.members.iter().map(|it| it.version).collect();
    assert_eq!(versions, [1, 2, 2]);
    assert_eq!(client.group(&id).await.unwrap(), group);
    assert_eq!(client.groups(&[("cluster", "c")]).await.unwrap(), [group]);
    let page = client.groups_page(&[("cluster", "d")], None).await.unwrap();
    assert_eq!(page.items, []);
    assert_eq!(
        server.client("two").group(&id).await.unwrap_err().code(),
        Some(Code::NotFound)
    );

    let mut digests = BTreeSet::new();
    for instance in client.instances(&[]).await.unwrap() {
        digests.insert(client.user_data_digest(&instance.id).await.unwrap().sha256);
    }
    assert_eq!(digests.len(), 1);

    let found = server.get("search/groups?q=POOL=web").await;
    assert_eq!(found["items"][0]["runningMembers"], 3);
    assert_eq!(found["items"][0]["cluster"], "c");
    assert_eq!(server.get("search/groups?q=db").await["matching"], 0);
    for filter in ["q", "group"] {
        let found = server
            .get(&format!("search/instances?live=true&{filter}={id}"))
            .await;
        assert_eq!(found["matching"], 3);
        assert_eq!(found["items"][2]["group"]["version"], 2);
    }
    assert_eq!(
        client.delete_group(&id).await.unwrap().state,
        State::Terminated
    );
    assert_eq!(
        server.get("search/journal?failed=true").await["matching"],
        0
    );
}
