//! Each rule of `run`, against a provider with the one mistake that it is meant to find.

use std::{collections::BTreeSet, time::Duration};

use crate::{
    harness::{Trial, poll},
    support::{Output, rules_of},
    toy::{
        self,
        Mistake::{self, *},
    },
};

use RunsOut::*;

/// The timeout that must pass for a mistake to show. Only that one is cut short.
#[derive(Clone, Copy)]
enum RunsOut {
    Provision,
    Delete,
    React,
    Nothing,
}

type Proof = (&'static str, Mistake, RunsOut);

const SHORT_SECONDS: u32 = 10;
const SIDE_BY_SIDE: usize = 16;

/// Those that wait longest come first.
const ON_A_SHARED_CLUSTER: &[Proof] = &[
    ("move-rebuilds-status", StatusOnlyAtCreation, Provision),
    ("cluster-provisions", ClusterNeverProvisions, Provision),
    ("machine-provisions", NeverProvisions, Provision),
    ("machine-control-plane", HangsOnControlPlane, Provision),
    ("template-clones", IgnoresCopies, Provision),
    ("clusters-share-namespace", TakesFirstCluster, Provision),
    ("recovers-after-start", StopIsTerminal, Provision),
    (
        "machine-in-external-cluster",
        StopsInExternalCluster,
        Provision,
    ),
    ("pool-provisions", PoolNeverReady, Provision),
    ("pool-provider-ids", PoolListsTooFew, Provision),
    ("pool-scales-up", PoolNeverGrows, Provision),
    ("pool-scales-down", PoolNeverShrinks, Provision),
    ("pool-replaces-lost-member", PoolNeverReplaces, Provision),
    ("pool-deletes", PoolKeepsFinalizer, Delete),
    ("pool-deletes-members", PoolLeavesMembers, Delete),
    ("pool-machine-deletes", MemberLeavesInstance, Delete),
    ("pool-move-keeps-members", PoolKeysOnUid, Delete),
    ("pool-move-then-delete", PoolDeletesOnlyWhatItMade, Delete),
    ("pool-list-matches-cloud", PoolAbandonsMember, Delete),
    ("cluster-deletes", ClusterKeepsFinalizer, Delete),
    ("machine-deletes", KeepsFinalizer, Delete),
    ("machine-deletes-instance", LeavesInstance, Delete),
    ("machine-deletes-while-waiting", GatesDeletion, Delete),
    ("move-then-delete", DeletesOnlyWhatItMade, Delete),
    ("delete-after-removal", NeedsInstanceToDelete, Delete),
    ("delete-without-machine", NeedsMachineToDelete, Delete),
    ("delete-without-cluster", NeedsClusterToDelete, Delete),
    (
        "delete-infra-cluster-first",
        NeedsInfraClusterToDelete,
        Delete,
    ),
    ("delete-everything-at-once", NeedsSecretToDelete, Delete),
    ("no-leaked-instances", CreatesSpare, Delete),
    ("move-keeps-identity", KeysOnUid, Delete),
    ("no-leaked-resources", LeavesBalancer, Delete),
    ("machine-finalizer", HasNoFinalizer, Delete),
    ("machine-gets-bootstrap-data", PassesNoUserData, React),
    ("control-plane-joins-endpoint", NeverRegisters, React),
    ("control-plane-leaves-endpoint", NeverDeregisters, React),
    ("machine-ready-during-deletion", ReadyWhileDeleting, React),
    ("move-unblocks", BlocksMove, React),
    ("cluster-endpoint", NoEndpoint, React),
    ("cluster-ready-condition", ClusterHasNoReady, React),
    ("cluster-paused-condition", ClusterHasNoPaused, React),
    ("machine-explains-wait", WaitsInSilence, React),
    ("machine-provider-id", NoProviderId, React),
    ("machine-ready-condition", NoReady, React),
    ("machine-paused-condition", NoPaused, React),
    ("template-capacity", NoCapacity, React),
    ("resumes-when-unblocked", NeverWakes, React),
    ("resumes-after-pause", StaysPaused, React),
    ("observed-generation", StaleGeneration, React),
    ("notices-stop", IgnoresStop, React),
    ("notices-removal", IgnoresRemoval, React),
    ("no-replacement", Recreates, React),
    ("pool-reports-provisioned", PoolOnlyReady, React),
    ("pool-replicas", PoolMiscounts, React),
    ("pool-machines", PoolMislabelsMembers, React),
    ("pool-gets-bootstrap-data", PoolPassesNoUserData, React),
    ("pool-scales-to-zero", PoolOmitsZero, React),
    ("pool-drops-lost-member", PoolListsLost, React),
    ("pool-paused-condition", PoolHasNoPaused, React),
    ("pool-pause", PoolIgnoresPause, Nothing),
    ("pool-pause-annotation", PoolIgnoresAnnotation, Nothing),
    ("pool-move-spares-members", PoolDeletesOnMove, Nothing),
    ("quiet-at-rest", WritesEveryTime, Nothing),
    ("cluster-waits-for-owner", ClusterIgnoresOwner, Nothing),
    ("cluster-externally-managed", IgnoresManagedBy, Nothing),
    ("cluster-finalizer", ClusterHasNoFinalizer, Nothing),
    ("cluster-failure-domains", RepeatsDomain, Nothing),
    ("cluster-pause", ClusterIgnoresPause, Nothing),
    (
        "cluster-pause-annotation",
        ClusterIgnoresAnnotation,
        Nothing,
    ),
    (
        "cluster-pause-holds-deletion",
        ClusterDeletesWhilePaused,
        Nothing,
    ),
    ("machine-waits-for-owner", IgnoresOwner, Nothing),
    ("machine-waits-for-cluster", IgnoresMissingCluster, Nothing),
    (
        "machine-waits-for-infrastructure",
        IgnoresInfrastructure,
        Nothing,
    ),
    ("machine-waits-for-bootstrap", IgnoresBootstrap, Nothing),
    ("machine-provider-id-unique", SharedProviderId, Nothing),
    ("machine-addresses", BadAddress, Nothing),
    ("machine-failure-domain", IgnoresDomain, Nothing),
    ("machine-pause", IgnoresPause, Nothing),
    ("machine-pause-annotation", IgnoresAnnotation, Nothing),
    ("machine-pause-holds-deletion", DeletesWhilePaused, Nothing),
    ("conditions-valid", LowerCaseStatus, Nothing),
    ("template-dry-run", RefusesDryRun, Nothing),
    ("template-immutable", TrustsAnnotationAlone, Nothing),
    ("provider-id-first", StatusBeforeSpec, Nothing),
    ("provider-id-stable", RewritesProviderId, Nothing),
    ("provisioned-stays", UnsetsProvisioned, Nothing),
    ("endpoint-stable", MovesEndpoint, Nothing),
    ("keeps-foreign-metadata", ReplacesLabels, Nothing),
    ("unknown-failure-domain", FallsBackToDomain, Nothing),
    ("same-names", NamesWithoutNamespace, Nothing),
    ("foreign-instance", DeletesByProviderId, Nothing),
    ("move-spares-instance", DeletesOnMove, Nothing),
    (
        "cluster-keeps-given-endpoint",
        IgnoresGivenEndpoint,
        Nothing,
    ),
    ("ready-has-no-message", ChatsWhenReady, Nothing),
    ("move-owner-chain", MakesOrphan, Nothing),
    ("move-takes-credentials", LeavesCredentials, Nothing),
    ("machine-change-refusal", RefusesChangeOddly, Nothing),
    ("secrets-not-in-objects", QuotesBootstrapData, Nothing),
];

/// These need the harness to start the manager.
const ON_A_TESTBED_EACH: &[Proof] = &[
    ("survives-dropped-watches", StopsWatching, Provision),
    ("crash-then-delete", DeletesOnlyWithProviderId, Delete),
    ("rejected-write", KeysOnChance, Delete),
    ("stale-cache-one-instance", KeysOnChance, Delete),
    ("crash-one-instance", KeysOnMemory, Delete),
    ("lost-reply-one-instance", KeysOnChance, Delete),
    ("survives-cloud-errors", TakesErrorForGone, Delete),
    ("retries-slow-down", RetriesAtOnce, Nothing),
    ("manager-reads-v1beta2", ReadsV1beta1, Nothing),
    ("restart-changes-nothing", ForgetsOnRestart, React),
    ("flag-namespace", IgnoresNamespaceFlag, Nothing),
    ("flag-watch-filter", IgnoresWatchFilter, Nothing),
    ("secrets-not-in-log", LogsBootstrapData, Nothing),
];

fn trial(&(rule, mistake, runs_out): &Proof, seconds: u32) -> Trial {
    let mut trial = if rule.starts_with("pool-") {
        Trial::with_pools(mistake, &["--only", rule])
    } else {
        Trial::new(mistake, &["--only", rule])
    };
    let variable = match runs_out {
        Provision => "PROVISION",
        Delete => "DELETE",
        React => "REACT",
        Nothing => return trial,
    };
    trial.command.env(variable, format!("{seconds}s"));
    trial
}

/// What is wrong with a proof's outcome. On a busy machine the short timeout may end the run before it reaches the
/// rule; then, and only then, it is run `again` with a long one.
fn flaw(
    proof @ &(rule, mistake, _): &Proof,
    mut output: Output,
    again: fn(&mut Trial) -> Output,
) -> Option<String> {
    if output.with("fail").is_empty() && output.err.contains("the selected rules depend on") {
        output = again(&mut trial(proof, 9 * SHORT_SECONDS));
    }
    let marker_shown =
        output.out.contains("bootstrap-marker") || output.out.contains("I2Nsb3VkLWNvbmZp");
    let proved = output.code == 1 && output.with("fail") == [rule] && !marker_shown;
    (!proved).then(|| {
        format!(
            "{mistake:?} should fail {rule}:\n{}{}",
            output.err, output.out
        )
    })
}

#[test]
fn the_correct_provider_passes_every_rule() {
    toy::serve_if_asked();
    let mut trial = Trial::with_pools(None, &[]);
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

#[test]
fn each_mistake_in_a_controller_fails_its_rule() {
    let mut trials: Vec<(&Proof, Trial)> = Vec::new();
    for proof in ON_A_SHARED_CLUSTER {
        // Most of a proof is waiting, so many overlap; but all at once would starve the API server.
        poll(Duration::from_secs(600), || {
            let running = trials
                .iter_mut()
                .map(|(_, trial)| trial.ended())
                .filter(|ended| !ended)
                .count();
            (running < SIDE_BY_SIDE).then_some(())
        });
        let mut trial = trial(proof, SHORT_SECONDS);
        trial.start_shared();
        poll(Duration::from_secs(300), || {
            (trial.ended() || trial.progress().contains("scenarios:")).then_some(())
        });
        trials.push((proof, trial));
    }
    let outputs = Vec::from_iter(
        trials
            .iter_mut()
            .map(|(proof, trial)| (proof, trial.finish())),
    );
    let again = |trial: &mut Trial| trial.start_shared().finish();
    let flaws = Vec::from_iter(
        outputs
            .into_iter()
            .filter_map(|(proof, output)| flaw(proof, output, again)),
    );
    assert!(flaws.is_empty(), "{}", flaws.join("\n"));
}

#[test]
fn each_mistake_in_a_manager_fails_its_rule() {
    let alone = |trial: &mut Trial| trial.run_alone(|_| ());
    let flaws = std::thread::scope(|scope| {
        let start = |proof| {
            scope.spawn(move || flaw(proof, alone(&mut trial(proof, SHORT_SECONDS)), alone))
        };
        let threads = Vec::from_iter(ON_A_TESTBED_EACH.iter().map(start));
        Vec::from_iter(
            threads
                .into_iter()
                .filter_map(|thread| thread.join().unwrap()),
        )
    });
    assert!(flaws.is_empty(), "{}", flaws.join("\n"));
}

#[test]
fn every_rule_of_run_has_a_proof() {
    let proved = ON_A_SHARED_CLUSTER
        .iter()
        .chain(ON_A_TESTBED_EACH)
        .map(|(rule, ..)| rule.to_string());
    assert_eq!(BTreeSet::from_iter(proved), rules_of("run"));
}
