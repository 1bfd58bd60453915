use super::*;
use crate::api::InfraClusterSpec;

fn part(kind: &'static str, id: &str, details: &[(&'static str, &str)]) -> Part {
    Part {
        kind,
        id: Id::new(id),
        zone: (kind == SUBNET).then(|| "a".into()),
        details: details.iter().map(|(k, v)| (*k, v.to_string())).collect(),
        ..Part::default()
    }
}

fn vpc(id: &str) -> Part {
    part(VPC, id, &[(IN_VPC, id)])
}

fn next(parts: &[&Part]) -> Option<Change> {
    let cluster = InfraClusterSpec {
        vpc: Some(Default::default()),
        ..Default::default()
    };
    let parts = Vec::from_iter(parts.iter().copied().cloned());
    next_change(&cluster, &[Zone("a".into())], &parts).unwrap()
}

#[test]
fn of_two_parts_the_one_that_has_come_further_stays() {
    let (one, two) = (&vpc("1"), &vpc("2"));
    let in_one = &part(SUBNET, "s1", &[(IN_VPC, "1")]);
    let in_two = &part(SUBNET, "s2", &[(IN_VPC, "2")]);
    let loose = &part(GATEWAY, "g1", &[]);
    let attached = &part(GATEWAY, "g2", &[(IN_VPC, "2")]);
    let bare = &part(ROUTE_TABLE, "t1", &[(IN_VPC, "2")]);
    let routed = &part(ROUTE_TABLE, "t2", &[(IN_VPC, "2"), (IS_OPEN, "yes")]);
    let cases: [(&[&Part], &Part); 7] = [
        (&[two, one], two),
        (&[one, two, in_two], one),
        // The list does not show the second VPC yet.
        (&[one, in_two, attached], one),
        (&[one, two, in_one, in_two, attached], in_one),
        (&[one, two, in_one, in_two], in_two),
        (&[two, loose, attached], loose),
        (&[two, bare, routed], bare),
    ];
    for (parts, spare) in cases {
        let discard = Some(Change::Discard(spare.clone()));
        assert_eq!(next(parts), discard, "{parts:?}");
    }
}

#[test]
fn nothing_is_built_in_the_default_vpc_whatever_the_spec_of_an_adopter_says() {
    let details = [(IN_VPC, "default"), (IS_OPEN, "yes")];
    let groups = [SECURITY_GROUP, BALANCER_GROUP].map(|kind| part(kind, kind, &details));
    assert_eq!(next(&groups.each_ref()), None);
}

#[test]
fn a_private_network_keeps_the_spare_vpc_that_its_status_names_and_gets_no_gateway() {
    let subnet = part(SUBNET, "s", &[(IN_VPC, "2")]);
    let details = [(IN_VPC, "2"), (IS_OPEN, "yes"), (IS_PRIVATE, "yes")];
    let group = part(SECURITY_GROUP, "g", &details);
    assert_eq!(next(&[&vpc("1"), &vpc("2"), &subnet, &group]), None);
}
