//! Each rule of `run`, against a provider with the mistake that it is meant to find, and providers on which a verdict
//! is easy to get wrong.

use std::{collections::BTreeSet, fs, path::Path};

use crate::{
    cases::{Case, Timeout::*, fails, passes},
    harness::{Trial, side_by_side},
    run::{TOKEN, strings},
    support::{Output, rules_of},
    toy::{self, Mistake::*},
};

const COMMANDS: &str = r#"  stop: [sh, -c, 'echo stopped > "$0"', "${CLOUD}/${INSTANCE_ID}"]
  start: [sh, -c, 'echo running > "$0"', "${CLOUD}/${INSTANCE_ID}"]
  remove: [rm, "${CLOUD}/${INSTANCE_ID}"]"#;
const SAMPLE: &str = "size: small}";
const SAMPLE_WITH_ADDRESS: &str = "size: small, addressPool: {apiGroup: ipam.cluster.x-k8s.io, kind: TestbedIPPool, name: testbed}}";
const GATES: [&str; 4] = [
    "machine-waits-for-owner",
    "machine-waits-for-cluster",
    "machine-waits-for-infrastructure",
    "machine-waits-for-bootstrap",
];

#[rustfmt::skip]
fn clusters() -> Vec<Case> {
    vec![
        fails(&[
            ("cluster-failure-domains", RepeatsDomain),
            ("cluster-endpoint", NoEndpoint),
            ("cluster-ready-condition", ClusterHasNoReady),
            ("cluster-deletes", ClusterKeepsFinalizer),
        ]).after(&[React, Delete]),
        fails(&[
            ("cluster-finalizer", ClusterHasNoFinalizer),
            ("cluster-waits-for-owner", ClusterIgnoresOwner),
            ("cluster-externally-managed", IgnoresManagedBy),
            ("cluster-pause", ClusterIgnoresPause),
            ("cluster-pause-annotation", ClusterIgnoresAnnotation),
            ("cluster-keeps-given-endpoint", IgnoresGivenEndpoint),
        ]),
        fails(&[("cluster-waits-for-owner", MakesBalancerUnowned)]).passing(&["cluster-pause"]),
        fails(&[("cluster-provisions", ClusterNeverProvisions)]).after(&[Provision]),
        fails(&[("cluster-paused-condition", ClusterHasNoPaused)]).after(&[React]),
        fails(&[("clusters-share-namespace", TakesFirstCluster)]).after(&[Provision]),
    ]
}

#[rustfmt::skip]
fn machines() -> Vec<Case> {
    vec![
        fails(&[("machine-ready-condition", NoReady), ("machine-deletes", KeepsFinalizer)])
            .skipping(&["machine-ready-during-deletion"])
            .after(&[React, Delete]),
        fails(&[
            ("provider-id-first", StatusBeforeSpec),
            ("machine-addresses", BadAddress),
            ("observed-generation", StaleGeneration),
            ("machine-deletes-instance", LeavesInstance),
        ]).after(&[React, Delete]),
        fails(&[("machine-ready-condition", NeverKnowsReady)]).passing(&["clusters-share-namespace"]).after(&[React]),
        fails(&[("machine-finalizer", HasNoFinalizer)]).after(&[Delete]),
        fails(&[("machine-provisions", NeverProvisions)]).after(&[Provision]),
        fails(&[("machine-provider-id", NoProviderId)]).after(&[React]),
        fails(&[("machine-provider-id-unique", SharedProviderId)]),
        fails(&[("machine-control-plane", HangsOnControlPlane)]).after(&[Provision]),
        fails(&[("machine-in-external-cluster", StopsInExternalCluster)]).after(&[Provision]),
        fails(&[("machine-ready-during-deletion", ReadyWhileDeleting)]).after(&[React]),
        fails(&[("machine-gets-bootstrap-data", PassesNoUserData)]).after(&[React]),
        fails(&[("control-plane-joins-endpoint", NeverRegisters)]).after(&[React]),
        fails(&[("control-plane-leaves-endpoint", NeverDeregisters)]).after(&[React]),
        fails(&[
            ("keeps-foreign-metadata", ReplacesLabels),
            ("provisioned-stays", UnsetsProvisioned),
            ("ready-has-no-message", ChatsWhenReady),
            ("machine-failure-domain", IgnoresDomain),
            ("same-names", NamesWithoutNamespace),
            ("foreign-instance", DeletesByProviderId),
            ("machine-change-refusal", RefusesChangeOddly),
        ]),
        fails(&[
            ("quiet-at-rest", WritesEveryTime),
            ("conditions-valid", LowerCaseStatus),
            ("provider-id-stable", RewritesProviderId),
            ("endpoint-stable", MovesEndpoint),
            ("secrets-not-in-objects", QuotesBootstrapData),
        ]),
        // The zone at the cloud counts over the one that is reported.
        fails(&[("machine-failure-domain", MisreportsDomain), ("unknown-failure-domain", FallsBackToDomain)]),
        fails(&[
            ("template-capacity", NoCapacity),
            ("template-dry-run", RefusesDryRun),
            ("template-immutable", TrustsAnnotationAlone),
        ]).after(&[React]),
        fails(&[("template-clones", IgnoresCopies)]).after(&[Provision]),
        passes(IsSlowOnce, &["template-clones"])
            .argument("--var=PROVISION=20s")
            .showing("timed out beside others, and not alone: machine-template."),
        passes(CorrectsProviderId, &["provider-id-stable", "foreign-instance"]).also(ReadsDeprecatedCondition),
    ]
}

#[rustfmt::skip]
fn gates_and_pauses() -> Vec<Case> {
    vec![
        fails(&[
            ("machine-waits-for-cluster", IgnoresMissingCluster),
            ("machine-waits-for-infrastructure", IgnoresInfrastructure),
            ("machine-waits-for-bootstrap", IgnoresBootstrap),
            ("machine-pause", IgnoresPause),
            ("machine-pause-annotation", IgnoresAnnotation),
        ]),
        fails(&[
            ("machine-waits-for-owner", IgnoresOwner),
            ("cluster-pause-holds-deletion", ClusterDeletesWhilePaused),
            ("machine-pause-holds-deletion", DeletesWhilePaused),
        ]),
        // It withholds the providerID of an instance that it has booted.
        fails(&GATES.map(|gate| (gate, BootsEarly))),
        // No providerID ever names that instance, and it is traced to its gate all the same.
        fails(&[("machine-waits-for-bootstrap", BootsAnotherWithoutData)]).passing(&["machine-waits-for-owner"]),
        passes(DerivesProviderIdEarly, &GATES),
        fails(&[("machine-explains-wait", WaitsInSilence)]).after(&[React]),
        fails(&[("resumes-when-unblocked", NeverWakes)]).after(&[React]),
        fails(&[("machine-deletes-while-waiting", GatesDeletion)]).after(&[Delete]),
        fails(&[("machine-paused-condition", NoPaused)]).after(&[React]),
        // No event would come by itself to get past the filter.
        fails(&[("machine-pause-annotation", OnlyFiltersPausedEvents)]),
        fails(&[("resumes-after-pause", SleepsThroughUnpause)])
            .passing(&["machine-paused-condition", "machine-pause-holds-deletion", "move-rebuilds-status"])
            .after(&[React]),
        // What never waited cannot be seen to resume, nor to wake for an annotation.
        Case::default()
            .also(IgnoresBootstrap)
            .also(IgnoresAnnotation)
            .skipping(&["resumes-when-unblocked", "resumes-after-pause", "quiet-at-rest"]),
        passes(SeesClustersLate, &["cluster-pause-holds-deletion", "machine-pause-holds-deletion"]),
    ]
}

#[rustfmt::skip]
fn moves_drift_and_deletion() -> Vec<Case> {
    vec![
        fails(&[("no-leaked-instances", CreatesSpare), ("no-leaked-resources", LeavesBalancer)])
            .also(LeaksAddressOfLostInstance)
            .also(PoolLeavesGroup)
            .with_pools()
            .after(&[Delete])
            .checking(lists_each_leak),
        // With so few machines at a time, each id goes from one scenario to the next.
        passes(ReusesIds, &["no-leaked-instances", "machine-deletes-instance", "no-replacement", "move-then-delete"])
            .passing(&GATES)
            .argument("--var=MAX_MACHINES=8"),
        // An object that outlasts its clean-up, and then goes, does not skip the rules on leaks.
        passes(DeletesOneClusterLate, &["cluster-pause", "no-leaked-resources"])
            .after(&[Delete])
            .showing("\"remaining\": []"),
        // Neither a backlog nor an owner that is still in the cache hides what deletion needs.
        fails(&[
            ("delete-infra-cluster-first", NeedsInfraClusterBehindBacklog),
            ("delete-everything-at-once", NeedsInfraClusterBehindBacklog),
        ]).after(&[Delete]),
        fails(&[("delete-without-machine", NeedsMachineBehindLag)]).after(&[Delete]),
        fails(&[("delete-without-cluster", NeedsClusterToDelete)]).after(&[Delete]),
        fails(&[("delete-after-removal", NeedsInstanceToDelete)]).after(&[Delete]),
        // A reconcile that is still in the queue is not taken for polling.
        fails(&[("notices-removal", NeverPolls)]).after(&[React]),
        fails(&[("no-replacement", Recreates)]).after(&[React, Delete]),
        // A command that does nothing proves nothing.
        Case::default()
            .skipping(&["notices-stop", "notices-removal", "no-replacement", "delete-after-removal"])
            .editing(COMMANDS, "  stop: ['true']\n  remove: ['true']")
            .after(&[React, Delete])
            .showing("never shows that instances.stop has had an effect")
            .showing("never shows that instances.remove has had an effect"),
        fails(&[("notices-stop", IgnoresStop)]).after(&[React]),
        fails(&[("recovers-after-start", StopIsTerminal)]).after(&[Provision]),
        passes(RestartsStopped, &["notices-stop", "recovers-after-start"]).after(&[React]),
        fails(&[
            ("move-takes-credentials", LeavesCredentials),
            ("move-owner-chain", MakesOrphan),
            ("move-spares-instance", DeletesOnMove),
        ]),
        fails(&[
            ("address-claimed-first", GoesAheadWithoutAddress),
            ("address-survives-move", ClaimHasNoOwner),
            ("address-released", KeepsClaim),
        ]).editing(SAMPLE, SAMPLE_WITH_ADDRESS).after(&[React]).showing("went ahead while its claim"),
        fails(&[("address-claimed-first", IgnoresClaimedAddress)]).editing(SAMPLE, SAMPLE_WITH_ADDRESS).after(&[React]),
        fails(&[("move-unblocks", BlocksMove)]).after(&[React]),
        fails(&[("move-rebuilds-status", StatusOnlyAtCreation)]).after(&[Provision]),
        fails(&[("move-keeps-identity", KeysOnUid)]).after(&[Delete]),
        fails(&[("move-then-delete", DeletesOnlyWhatItMade)]).after(&[Delete]),
    ]
}

/// Of the addresses, only that of the instance which was removed at the cloud is left.
fn lists_each_leak(output: &Output) -> bool {
    let report = output.json();
    let remaining = strings(&report["remaining"]);
    let count = |part| remaining.iter().filter(|line| line.contains(part)).count();
    let kinds = [
        "-spare",
        ".localhost",
        "resource conformance-pool-",
        "resource ip-conformance-removal-",
    ];
    kinds.into_iter().all(|kind| count(kind) > 0) && count("resource ip-") == 1
}

#[rustfmt::skip]
fn pools() -> Vec<Case> {
    vec![
        fails(&[
            ("pool-reports-provisioned", PoolOnlyReady),
            ("pool-gets-bootstrap-data", PoolPassesNoUserData),
            ("pool-deletes", PoolKeepsFinalizer),
        ]).after(&[React, Delete]),
        fails(&[("pool-replicas", PoolMiscounts), ("pool-machines", PoolMislabelsMembers)]).after(&[React]),
        fails(&[("pool-list-matches-cloud", PoolAbandonsMember), ("pool-scales-to-zero", PoolOmitsZero)])
            .after(&[React, Delete]),
        fails(&[("pool-list-matches-cloud", PoolHidesSpare)]).showing("-spare was booted beyond those in its list"),
        fails(&[("pool-list-matches-cloud", PoolListsOtherIds)])
            .after(&[React])
            .showing("these are no live instance: toy://"),
        fails(&[("pool-provisions", PoolNeverReady)]).after(&[Provision]),
        fails(&[("pool-provider-ids", PoolListsTooFew)]).after(&[Provision]),
        fails(&[("pool-deletes-members", PoolLeavesMembers)]).after(&[Delete]),
        fails(&[("pool-capacity", PoolHasNoCapacity)]).after(&[React]),
        // The shared cluster has no garbage collector.
        Case::default().with_pools().skipping(&["pool-foreground-deletion"]).after(&[React]).showing("no garbage collector"),
        fails(&[("pool-scales-up", PoolNeverGrows)]).after(&[Provision]),
        fails(&[("pool-scales-down", PoolNeverShrinks)]).after(&[Provision]),
        fails(&[("pool-drops-lost-member", PoolListsLost)]).after(&[React]),
        fails(&[("pool-replaces-lost-member", PoolNeverReplaces)]).after(&[Provision]),
        fails(&[("pool-replaces-lost-member", PoolListsPhantom)])
            .after(&[React])
            .showing("no live instance: toy://phantom"),
        // A member that waits out a backoff is nudged, as its pool is: the rule is not about waking.
        passes(PoolGoesByMembers, &["pool-drops-lost-member"]).after(&[React]),
        passes(PoolReusesIds, &["pool-drops-lost-member", "pool-replaces-lost-member"]),
        fails(&[("pool-machine-deletes", MemberLeavesInstance)]).after(&[Delete]),
        fails(&[("pool-machine-deletes", MemberRemovesNewest)]).after(&[Delete]).showing("are still at the cloud"),
        fails(&[("pool-pause", PoolIgnoresPause), ("pool-pause-annotation", PoolIgnoresAnnotation)]),
        fails(&[("pool-paused-condition", PoolHasNoPaused)]).after(&[React]),
        fails(&[("pool-move-spares-members", PoolDeletesOnMove)]),
        fails(&[("pool-move-spares-members", MemberDeletesOnMove)]),
        fails(&[("pool-move-keeps-members", PoolKeysOnUid)]).after(&[Delete]),
        fails(&[("pool-move-then-delete", PoolDeletesOnlyWhatItMade)]).after(&[Delete]),
    ]
}

/// These need the harness to start the manager, or a garbage collector, and so a testbed each.
#[rustfmt::skip]
fn managers(logs: &Path) -> Vec<Case> {
    vec![
        fails(&[
            ("rejected-write", KeysOnChance),
            ("stale-cache-one-instance", KeysOnChance),
            ("lost-reply-one-instance", KeysOnChance),
            ("flag-namespace", IgnoresNamespaceFlag),
            ("flag-watch-filter", IgnoresWatchFilter),
            // A second balancer from a stale cache is not left to chance.
            ("endpoint-stable", FindsBalancerByEndpoint),
        ]).also(CallsOnePath).after(&[Delete]).showing("/stale-"),
        fails(&[
            ("crash-one-instance", KeysOnMemory),
            ("survives-cloud-errors", TakesErrorForGone),
            ("retries-slow-down", RetriesAtOnce),
            ("restart-changes-nothing", ForgetsOnRestart),
            ("manager-reads-v1beta2", ReadsV1beta1),
        ]).after(&[React, Delete]).showing("v1beta1 of clusters.cluster.x-k8s.io, machines.cluster.x-k8s.io"),
        fails(&[
            ("survives-dropped-watches", StopsWatching),
            ("crash-then-delete", DeletesOnlyWithProviderId),
            ("secrets-not-in-log", LogsBootstrapData),
            ("machine-addresses", BadAddress),
        ]).after(&[Provision, Delete]).argument(format!("--logs={}", logs.display())).checking(quotes_whole_errors_first),
        fails(&[
            ("rejected-write", RecordsOnAnotherKind),
            ("stale-cache-one-instance", RecordsOnAnotherKind),
            ("crash-one-instance", RecordsOnAnotherKind),
            ("flag-watch-filter", FiltersEverything),
        ]).also(HidesNameInCalls).skipping(&["lost-reply-one-instance"]).after(&[Provision, Delete]).showing("set instances.createdBy"),
        fails(&[("pool-foreground-deletion", PoolSkipsDrain)]).showing("while a hook held its Machine"),
        passes(PoolHasNoMachines, &["pool-foreground-deletion"]),
        // The harness's own kubeconfig Secret would have woken it.
        fails(&[("notices-stop", PollsOnlyWithKubeconfig)])
            .also(HidesNameInCalls)
            .passing(&["lost-reply-one-instance"])
            .editing("instances:\n", "instances:\n  createdBy: backwards\n")
            .argument("--var=REACT=10s"),
    ]
}

fn quotes_whole_errors_first(output: &Output) -> bool {
    let timeline = &output.result("machine-addresses")["evidence"][0]["timeline"];
    let quoted = Vec::from_iter(
        strings(timeline)
            .into_iter()
            .skip_while(|line| !line.contains("  log  ")),
    );
    quoted[0].contains("E0101") && quoted[1].ends_with("refused the token [secret]")
}

fn on_a_shared_cluster() -> Vec<Case> {
    let groups = [
        moves_drift_and_deletion(),
        clusters(),
        pools(),
        machines(),
        gates_and_pauses(),
    ];
    groups.into_iter().flatten().collect()
}

#[track_caller]
fn assert_all_hold(cases: &[Case], run: fn(&mut Trial) -> Output) {
    // Each is printed at once, for whoever runs with --nocapture.
    let flaws = side_by_side(cases, |case| {
        case.flaw(run).inspect(|flaw| eprintln!("{flaw}"))
    });
    assert_eq!(
        flaws.iter().flatten().count(),
        0,
        "so many cases went wrong"
    );
}

#[test]
#[ignore = "slow"]
fn each_mistake_in_a_controller_fails_its_rule() {
    assert_all_hold(&on_a_shared_cluster(), |trial| {
        trial.start_shared().finish()
    });
}

#[test]
#[ignore = "slow"]
fn each_mistake_in_a_manager_fails_its_rule_and_the_logs_are_kept_without_secrets() {
    let logs = tempfile::tempdir().unwrap();
    assert_all_hold(&managers(logs.path()), |trial| trial.run_alone(|_| ()));

    let files = fs::read_dir(logs.path()).unwrap();
    let kept =
        String::from_iter(files.map(|file| fs::read_to_string(file.unwrap().path()).unwrap()));
    assert!(
        kept.contains("refused the token [secret]") && kept.contains("\"PublicIP\""),
        "{kept}"
    );
    assert!(!kept.contains(TOKEN));
}

#[test]
#[ignore = "slow"]
fn the_correct_provider_passes_every_rule() {
    let mut trial = Trial::with_pools(&[], &["--strict"]).editing(SAMPLE, SAMPLE_WITH_ADDRESS);
    let output = trial.run_alone(|_| ());
    let passed = BTreeSet::from_iter(output.with("pass"));
    assert_eq!(
        Vec::from_iter(rules_of("run").difference(&passed)),
        [""; 0],
        "{}{}",
        output.err,
        output.out
    );
    assert_eq!((output.code, trial.instances()), (0, vec![]));
}

/// The toy's config starts this test to get the toy.
#[test]
fn every_rule_of_run_has_a_proof() {
    toy::serve_if_asked();
    let cases = on_a_shared_cluster()
        .into_iter()
        .chain(managers(Path::new("")));
    let proved = cases.flat_map(|case| case.fails).map(str::to_owned);
    assert_eq!(BTreeSet::from_iter(proved), rules_of("run"));
}
