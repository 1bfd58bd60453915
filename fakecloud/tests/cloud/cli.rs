use std::net::TcpListener;

use fakecloud_sdk::{ActiveFault, Effect, Fault, Group, Instance, LoadBalancer, Operation, State};

use crate::fixtures::*;

#[test]
fn the_command_line_is_consistent_and_has_a_version_and_completions() {
    fakecloud::command().debug_assert();
    let output =
        |args: &[&str]| String::from_utf8(fakecloud().args(args).output().unwrap().stdout).unwrap();
    assert_eq!(
        output(&["--version"]),
        concat!("fakecloud ", env!("CARGO_PKG_VERSION"), "\n")
    );
    assert!(output(&["--help"]).contains("Examples:"));
    assert!(output(&["completions", "bash"]).contains("load-balancers"));
}

#[test]
fn the_client_drives_groups() {
    let server = Server::instant();
    let run = |line: &str| server.run(&line.split(' ').collect::<Vec<_>>());
    let made = run("groups create web --size 2 --zone zone-b --tag a=b --protect-members -o json");
    let Group { id, members, .. } = serde_json::from_str(&made).unwrap();
    assert!(members.iter().all(|member| member.zone == "zone-b"));
    let other = run("groups create other -o id");
    assert_eq!(run("groups list --tag a=b -o id"), format!("{id}\n"));
    assert_eq!(run(&format!("groups get {id} -o id")), format!("{id}\n"));
    let shown = run(&format!("groups get {id}"));
    for text in ["DESCRIPTION", &members[1].id, "TAG"] {
        assert!(shown.contains(text), "{shown}");
    }

    let member_ids = || run(&format!("groups members {id} -o id"));
    run(&format!("groups resize {id} 1"));
    assert_eq!(member_ids().lines().count(), 2);
    run(&format!("groups remove-member {id} {}", members[0].id));
    assert_eq!(member_ids(), format!("{}\n", members[1].id));
    assert_eq!(run("instances list --live --tag a=b -o id"), member_ids());

    let refused = server.try_run(&["groups", "resize", &id, "10001"]);
    assert!(!refused.status.success());
    assert!(String::from_utf8_lossy(&refused.stderr).contains("at most 10000"));
    run(&format!("groups delete {id}"));
    assert_eq!(member_ids(), "");
    assert_eq!(run("groups list --live -o id"), other);
}

#[test]
fn a_clients_create_waits_for_its_operation_and_prints_the_resource_or_the_cause() {
    let server = Server::start("--operation-time 50ms --quota 1");
    // Neither may hide how the create went.
    server.line("faults add lag 2s");
    server.line("faults add error --operation get-operation");
    for (kind, rest, prefix) in [
        ("instances", "", "i-"),
        ("load-balancers", "", "lb-"),
        ("groups", "--size 0", "grp-"),
        ("networks", "10.0.0.0/16", "net-"),
    ] {
        let create = format!("{kind} create web {rest} --as-client -o id");
        server.line("faults add fail-operation --count 1");
        let error = server.error(&create);
        assert!(
            error.starts_with("waiting for the operation op-"),
            "{error}"
        );
        assert!(error.ends_with("fail-operation\n"), "{error}");
        let id = server.line(&create);
        assert!(id.starts_with(prefix), "{id}");
        assert_eq!(server.line(&format!("{kind} list -o id")), id);
        assert!(server.error(&create).contains("raise --quota"));
    }

    let ids = server.line("operations list -o id");
    let ids: Vec<_> = ids.lines().collect();
    assert_eq!(ids.len(), 12);
    assert!(
        server
            .line(&format!("operations get {}", ids[0]))
            .ends_with("fail-operation")
    );
    assert!(
        server
            .line(&format!("operations wait {}", ids[1]))
            .contains("succeeded")
    );
    assert!(
        server
            .error(&format!("operations wait {}", ids[2]))
            .contains("raise --quota")
    );
    assert_eq!(server.line("journal --failed -o id").lines().count(), 8);
    let story = server.line(&format!("journal --resource {}", ids[2]));
    assert!(
        story.lines().count() == 3 && story.ends_with("raise --quota"),
        "{story}"
    );
    let counters: serde_json::Value =
        serde_json::from_str(&server.line("journal --counters -o json")).unwrap();
    assert_eq!(
        counters["create-instance"],
        serde_json::json!({"calls": 3, "changes": 1, "failures": 2})
    );
}

#[test]
fn the_client_drives_networks_in_any_region() {
    let server = Server::instant();
    let there = |line: &str| server.line(&format!("{line} --region region-2 -o id"));
    let whole = there("networks create main 10.1.0.0/16");
    let subnet = |cidr, zone| {
        there(&format!(
            "networks create s {cidr} --subnet-of {whole} --zone {zone}"
        ))
    };
    let (x, y) = (
        subnet("10.1.0.0/24", "zone-x"),
        subnet("10.1.1.0/24", "zone-y"),
    );
    let instance = there(&format!("instances create m --network {whole}"));
    let balancer = there(&format!("load-balancers create api --network {whole}"));
    let group = there(&format!(
        "groups create web --size 0 --zone zone-y --network {whole}"
    ));
    let outsider = server.line("instances create outsider -o id");
    assert_eq!(there("instances list"), instance);
    assert_eq!(server.line("instances list -o id").lines().count(), 2);
    assert!(
        server
            .error("instances create m --zone zone-x")
            .contains("zone-x is in region-2")
    );
    assert!(
        server
            .line("catalogue --region region-2")
            .contains("zone-x,zone-y")
    );

    let all = [&x, &y, &instance, &balancer, &group, &outsider];
    for (network, inside) in [
        (&whole, &all[..5]),
        (&x, &[&x, &instance]),
        (&y, &[&y, &group]),
    ] {
        let shown = server.line(&format!("networks get {network}"));
        let ids: Vec<_> = all.into_iter().filter(|id| shown.contains(*id)).collect();
        assert_eq!(ids, inside, "{shown}");
    }
    for (blocked, command, blocker) in [
        (&y, "groups delete", &group),
        (&x, "instances terminate", &instance),
        (&whole, "networks delete", &x),
        (&whole, "networks delete", &y),
        (&whole, "load-balancers delete", &balancer),
    ] {
        assert!(
            server
                .error(&format!("networks delete {blocked}"))
                .contains(blocker)
        );
        let gone = server.line(&format!("{command} {blocker}"));
        assert!(
            gone.contains("terminated") && gone.contains("region-2"),
            "{gone}"
        );
    }
    there(&format!("networks delete {whole}"));
    assert_eq!(server.line("networks list --live -o id"), "");
}

#[test]
fn the_client_changes_tags_and_templates_and_reads_its_account() {
    let server = Server::instant();
    for kind in ["instances", "groups"] {
        let id = server.line(&format!("{kind} create web --tag a=1 --tag b=2 -o id"));
        let changed = server.line(&format!("{kind} tag {id} c=3 --remove a -o json"));
        let changed: serde_json::Value = serde_json::from_str(&changed).unwrap();
        assert_eq!(changed["tags"], serde_json::json!({"b": "2", "c": "3"}));
    }
    let group = server.line("groups list -o id");
    server.line(&format!(
        "groups set-template {group} next --type large --tag v=2 --description why"
    ));
    server.line(&format!("groups prune {group}"));
    server.line(&format!("groups resize {group} 2"));
    assert!(server.line("instances list --tag v=2").contains("large"));
    assert!(server.line(&format!("groups get {group}")).contains("why"));
    let balancer = server.line("load-balancers create api --tag team=web -o id");
    assert!(
        server
            .line(&format!("load-balancers get {balancer}"))
            .contains("team")
    );
    assert_eq!(
        server.line("account --expected-account default -o id"),
        "default"
    );
    assert!(
        server
            .error("account --expected-account other")
            .contains("WrongAccount")
    );
}

#[test]
fn the_client_drives_instances_and_balancers() {
    let server = Server::instant();
    let made = server.run(&["instances", "create", "web", "--tag", "a=b=c", "-o", "json"]);
    let id = serde_json::from_str::<Instance>(&made).unwrap().id;
    server.run(&["instances", "create", "db"]);
    let balancer = server.run(&["load-balancers", "create", "api", "-o", "json"]);
    let balancer = serde_json::from_str::<LoadBalancer>(&balancer).unwrap().id;
    assert!(
        server
            .run(&["load-balancers", "register", &balancer, &id])
            .contains(&id)
    );
    assert!(
        !server
            .run(&["load-balancers", "deregister", &balancer, &id])
            .contains(&id)
    );
    assert!(
        server
            .run(&["load-balancers", "delete", &balancer])
            .contains("terminated")
    );
    for (verb, state) in [
        ("stop", State::Stopped),
        ("start", State::Running),
        ("terminate", State::Terminated),
    ] {
        server.run(&["instances", verb, &id]);
        let listed = server.run(&["instances", "list", "--tag", "a=b=c", "-o", "json"]);
        let listed: Vec<Instance> = serde_json::from_str(&listed).unwrap();
        assert_eq!(
            listed
                .into_iter()
                .map(|instance| instance.state)
                .collect::<Vec<_>>(),
            [state]
        );
    }
    assert!(server.run(&["journal"]).contains("terminate-instance"));
}

#[test]
fn scripts_get_digests_live_ids_and_targets_one_on_a_line() {
    let server = Server::instant();
    let run = |line: &str| server.run(&line.split_whitespace().collect::<Vec<_>>());
    let data = server.token_file.with_file_name("data");
    std::fs::write(&data, "abc").unwrap();
    let id = run(&format!(
        "instances create m -o id --user-data-file {}",
        data.display()
    ));
    assert_eq!(
        run(&format!("instances user-data-digest {id}")),
        "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad\n"
    );
    assert!(run("instances list -o json").contains(r#""zone": "zone-a""#));

    let other = run("load-balancers create other -o id");
    let made: LoadBalancer =
        serde_json::from_str(&run("load-balancers create api -o json")).unwrap();
    run(&format!(
        "load-balancers register {other} {}",
        run("instances create n -o id")
    ));
    run(&format!("load-balancers register {} {id}", made.id));
    let targets = |host| {
        run(&format!(
            "load-balancers targets --host {host} --port {}",
            made.port
        ))
    };
    assert_eq!(targets("127.0.0.1"), id);
    assert_eq!(targets("elsewhere.test"), "");

    run(&format!("load-balancers delete {}", made.id));
    assert_eq!(targets("127.0.0.1"), "");
    assert_eq!(run("load-balancers list --live -o id"), other);
    assert_eq!(
        run("load-balancers list -o id"),
        format!("{other}{}\n", made.id)
    );
}

#[test]
fn connection_flags_go_before_or_after_the_subcommand() {
    let server = Server::instant();
    let flags = [
        "--endpoint",
        &server.url,
        "--token-file",
        server.token_file.to_str().unwrap(),
    ];
    let list = ["instances", "list", "-o", "json"];
    for args in [[flags, list], [list, flags]] {
        assert_eq!(
            fakecloud().args(args.concat()).output().unwrap().stdout,
            b"[]\n"
        );
    }
}

#[test]
fn a_fault_is_set_from_flags_and_hits_only_clients() {
    let server = Server::instant();
    let add = "faults add throttle 1500ms --operation list-instances --count 1 -o json";
    let added: ActiveFault =
        serde_json::from_str(&server.run(&add.split(' ').collect::<Vec<_>>())).unwrap();
    assert_eq!(
        added.fault,
        Fault::new(Effect::Throttle { seconds: 2 })
            .on(Operation::ListInstances)
            .times(1)
    );
    server.run(&["instances", "list"]);
    assert!(
        !server
            .try_run(&["instances", "list", "--as-client"])
            .status
            .success()
    );
    assert!(server.run(&["journal"]).contains("RateLimited"));
    assert!(server.run(&["faults", "list"]).contains("seconds=2"));
    server.run(&["faults", "clear"]);
    assert_eq!(server.run(&["faults", "list", "-o", "json"]), "[]\n");
}

#[test]
fn users_text_cannot_drive_the_terminal() {
    let server = Server::instant();
    let value = "\u{1b}[2J\u{9b}31m\u{202e}\r";
    let made = server.run(&[
        "instances",
        "create",
        "m",
        "--tag",
        &format!("k={value}"),
        "-o",
        "json",
    ]);
    let instance: Instance = serde_json::from_str(&made).unwrap();
    assert_eq!(instance.tags["k"], value);
    let error = String::from_utf8(
        server
            .try_run(&["instances", "create", "m", "--image", value])
            .stderr,
    )
    .unwrap();
    for shown in [made, server.run(&["instances", "get", &instance.id]), error] {
        assert!(
            shown.contains("[2J") && !shown.contains(['\u{1b}', '\u{9b}', '\u{202e}', '\r']),
            "{shown:?}"
        );
    }
}

#[test]
fn a_bad_start_is_one_line_with_the_cause_and_the_fix() {
    let folder = tempfile::tempdir().unwrap();
    for (name, text) in [
        ("empty", "\n"),
        ("good", "t"),
        ("wordy", "t\nsecret b c"),
        ("twice", "secret a\nsecret b"),
    ] {
        std::fs::write(folder.path().join(name), text).unwrap();
    }
    std::fs::write(folder.path().join("latin"), b"# caf\xe9\nsecret").unwrap();
    std::fs::write(folder.path().join("unmarked"), "t\0\n\0").unwrap();
    let busy = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = busy.local_addr().unwrap();
    // It hangs up on its one caller, and keeps the port.
    let listener = busy.try_clone().unwrap();
    std::thread::spawn(move || drop(listener.accept()));
    let serve = format!("serve --listen {address}");
    for (args, cause, fix) in [
        (serve.clone(), "no token file", "--token-file"),
        (
            format!("{serve} --token-file missing"),
            "No such file",
            "TOKEN [ACCOUNT]",
        ),
        (
            format!("{serve} --token-file empty"),
            "holds no token",
            "TOKEN [ACCOUNT]",
        ),
        (
            format!("{serve} --token-file latin"),
            "not valid text",
            "UTF-8",
        ),
        (
            format!("{serve} --token-file unmarked"),
            "not printable",
            "UTF-8",
        ),
        (
            format!("instances list --token-file latin --endpoint http://{address}"),
            "not valid text",
            "UTF-8",
        ),
        (
            format!("{serve} --token-file wordy"),
            "line 2",
            "TOKEN [ACCOUNT]",
        ),
        (
            format!("{serve} --token-file twice"),
            "another account",
            "TOKEN [ACCOUNT]",
        ),
        (
            format!("{serve} --token-file good --read-lag 3s"),
            "may not lag",
            "--consistency-window 3s",
        ),
        (
            format!("{serve} --token-file good"),
            "is in use",
            "--listen",
        ),
        (
            format!("instances list --token-file good --endpoint http://{address}"),
            "no usable answer",
            "--endpoint",
        ),
    ] {
        let output = fakecloud()
            .current_dir(&folder)
            .args(args.split(' '))
            .output()
            .unwrap();
        let error = String::from_utf8(output.stderr).unwrap();
        assert_eq!(
            (output.status.code(), error.lines().count()),
            (Some(1), 1),
            "{args}: {error}"
        );
        assert!(
            error.contains(cause) && error.contains(fix) && !error.contains("secret"),
            "{args}: {error}"
        );
    }
}

#[test]
fn a_token_is_read_as_people_save_it() {
    use secrecy::ExposeSecret;

    let utf16: Vec<u8> = "\u{feff}abc\r\n"
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    for saved in [
        &b"abc"[..],
        b"\xEF\xBB\xBFabc\r\n",
        b"\n  abc team\n",
        b"# a note\rabc\r",
        &utf16,
    ] {
        assert_eq!(
            fakecloud_sdk::parse_token(saved).unwrap().expose_secret(),
            "abc"
        );
    }
}
