//! A generated provider is a whole project.

use std::fs;
use std::num::NonZero;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use acme_dev::new_provider::{self, STANDARD_GROUP, Source};
use acme_e2e::root;
use capi_conformance::config::Config;
use capi_testbed::manifest::{self, Variables};
use capi_testbed::{BuildFolders, Profile, Program, Scratch, Signal, build_binaries, cargo_in};
use regex::Regex;
use serde_json::{Value, json};

use crate::scene::{Result, ensure};
use crate::tools::{dev, files_under, succeeded};

/// Long enough for another test's build, which holds Cargo's lock.
const DEMO_PATIENCE: Duration = Duration::from_secs(600);

fn generate(name: &str, into: &Path, source: &str, more: &[&str]) -> Result<String> {
    let into = into.to_str().unwrap();
    let args = ["new-provider", name, "--into", into, "--source", source];
    succeeded(dev(&[&args, more].concat())?)
}

fn edit(file: &Path, old: &str, new: &str) -> Result<()> {
    let text = fs::read_to_string(file)?;
    ensure!(text.contains(old), "{} lacks {old}", file.display());
    Ok(fs::write(file, text.replacen(old, new, 1))?)
}

// It is one test, so that the libraries are built once. The adapter is Acme's, which the whole harness checks elsewhere.
#[test]
#[ignore = "slow"]
fn a_generated_provider_passes_its_own_ci_and_runs_with_pools_a_step_and_a_kind_of_its_own()
-> Result<()> {
    let scratch = Scratch::new()?;
    let provider = scratch.path().join("my provider");
    let (source, group) = (root().to_str().unwrap(), "--group=infra.example.com");
    let folders = BuildFolders::of(root())?;
    let check = |rules: &[&str]| {
        let mut script = folders.command_in(provider.join(".ci/run"), &provider);
        let only = rules.iter().map(|rule| format!("--only={rule}"));
        let log = succeeded(script.args(only).output()?)?;
        let verdict = format!("\n{} passed, 0 failed, 0 waived, 0 skipped,", rules.len());
        ensure!(log.contains(&verdict), log);
        Ok(log)
    };
    let cargo = |args: &[&str]| succeeded(folders.cargo_in(&provider).args(args).output()?);

    generate("my-cloud2", &provider, source, &[group])?;
    let log = check(&["control-plane-joins-endpoint", "machine-deletes-instance"])?;
    assert!(log.contains("a_provider_id_reads_back_as_the_"), "{log}");

    fs::remove_dir_all(&provider)?;
    generate("my-cloud2", &provider, source, &[group, "--with-pools"])?;
    add_inventory(&provider)?;
    cargo(&["fmt"])?;
    cargo(&["dev", "generate"])?;
    check(&["pool-scales-down"])?;
    cargo(&["dev", "dist"])?;
    let components = "dist/infrastructure-my-cloud2/v0.1.0/infrastructure-components.yaml";
    assert!(fs::read_to_string(provider.join(components))?.contains("kind: MyCloud2Machine\n"));
    tokio::runtime::Runtime::new()?.block_on(check_demo(&folders, &scratch))
}

/// What the guide tells an author to do.
fn add_inventory(provider: &Path) -> Result<()> {
    let example = root().join("examples/inventory");
    fs::copy(
        example.join("inventory.rs"),
        provider.join("src/inventory.rs"),
    )?;
    let role = fs::read_to_string(example.join("manager-inventory.yaml"))?;
    let role = role.replace("acme", "my-cloud2");
    fs::write(provider.join("deploy/manager-inventory.yaml"), role)?;
    let (lib, api) = (provider.join("src/lib.rs"), provider.join("src/api/mod.rs"));
    edit(&lib, "pub mod cloud;", "pub mod cloud; mod inventory;")?;
    let additions = "::new(connector).with_steps(crate::inventory::Steps).with_kind(crate::inventory::register)";
    edit(
        &provider.join("src/cloud/mod.rs"),
        "::new(connector)",
        additions,
    )?;
    edit(&api, "vec![", "vec![crate::inventory::crd(&NAMES),")
}

async fn check_demo(folders: &BuildFolders, scratch: &Scratch) -> Result<()> {
    let demo = Program::new(folders.target.join("debug/my-cloud2-dev"))
        .arg("demo")
        .env("CARGO_TARGET_DIR", &folders.target)
        .env("CARGO_BUILD_BUILD_DIR", &folders.build)
        .spawn(scratch.path().join("demo.log"))?;
    let is_up = || async {
        ensure!(demo.log().contains("It stays up"));
        Ok(())
    };
    demo.wait_until("the demo", DEMO_PATIENCE, is_up).await?;

    // The lines that it offers to paste.
    let log = demo.log();
    let offered = Vec::from_iter(log.lines().filter(|line| line.starts_with("  ")));
    let paste = |line: &str| {
        let script = [offered[0], offered[1], line].join("\n");
        let mut shell = Command::new("sh");
        succeeded(
            shell
                .env("HOME", scratch.path())
                .args(["-c", &script])
                .output()?,
        )
    };
    let table = paste(offered[2])?;
    let ready = Regex::new(r"mycloud2machine\S+/demo-1 .* true .* acme://\S+/(\S+)")?;
    let instance = &ready.captures(&table).expect(&table)[1];

    // The step has made the entry, and the kind's reconciler has found its machine.
    paste("kubectl wait inventoryentry/demo-1 --for=condition=Ready --timeout=2m")?;
    let entries = "kubectl get inventoryentries --output 'jsonpath={.items[*].spec.instance}'";
    assert_eq!(paste(entries)?, instance);
    paste("kubectl delete machine demo-1 --timeout=2m >/dev/null")?;
    assert_eq!(paste(entries)?, "");

    demo.signal(Signal::Term)?;
    let ended = demo.wait_exit(DEMO_PATIENCE).await?;
    assert!(
        ended.success() && demo.log().ends_with("They are gone.\n"),
        "{}",
        demo.log()
    );
    Ok(())
}

#[test]
fn a_provider_has_its_own_names_little_code_and_pools_only_if_it_asks() -> Result<()> {
    let (source, group) = (root().to_str().unwrap(), "--group=infra.example.com");
    let old_name = Regex::new(r"(?i)acme[^-:]|acme-[^l]|infrastructure\.cluster\.x-k8s\.io")?;
    let pools = Regex::new("(?i)sky7machinepool|machinepools[]:]|machinepoolspec")?;
    for (flags, has_pools) in [(&[group, "--with-pools"][..], true), (&[group], false)] {
        let scratch = Scratch::new()?;
        let provider = scratch.path();
        generate("sky-7", provider, source, flags)?;
        let mut lines = 0;
        for path in files_under(provider) {
            let text = fs::read_to_string(&path)?.replace(source, "");
            let path = path.strip_prefix(provider)?;
            assert_eq!(old_name.find(&text), None, "{path:?}");
            assert!(has_pools || !pools.is_match(&text), "{path:?}");
            let is_authors = path.starts_with("src/api") || path.starts_with("src/cloud");
            if !is_authors && path.extension().is_some_and(|it| it == "rs") {
                lines += text.lines().count();
            }
        }
        assert!(
            (1..=400).contains(&lines),
            "{lines} lines are not the author's"
        );
        let crds = files_under(&provider.join("crds")).len();
        assert_eq!(crds, if has_pools { 6 } else { 4 });
        let config = Config::load(&provider.join("conformance.yaml"), &[])?;
        assert_eq!(config.file.max_machines, NonZero::new(4));
        // Outside the standard group, this also asks for core's right to each kind.
        lint(provider)?;
    }
    Ok(())
}

/// Its workflow checks this, and both a new name and a removed block could upset it.
#[test]
#[ignore = "needs gofmt"]
fn a_providers_go_files_are_formatted_with_and_without_pools() -> Result<()> {
    for flags in [&[][..], &["--with-pools"]] {
        let scratch = Scratch::new()?;
        generate("my-cloud2", scratch.path(), root().to_str().unwrap(), flags)?;
        let module = scratch.path().join("e2e/upstream");
        assert_eq!(module.join("pools_test.go").exists(), !flags.is_empty());
        let changes = Command::new("gofmt").arg("-d").arg(module).output()?;
        assert_eq!(succeeded(changes)?, "");
    }
    Ok(())
}

/// Has the harness judge the files of its release.
fn lint(provider: &Path) -> Result<String> {
    let deploy = provider.join("deploy");
    fs::remove_file(deploy.join("manager.yaml"))?;
    _ = fs::remove_file(deploy.join("manager-pools.yaml"));
    let harness = build_binaries(root(), Profile::Dev)?.path("capi-conformance")?;
    let mut lint = Command::new(harness);
    succeeded(lint.args(["lint", "--strict"]).arg(deploy).output()?)
}

#[test]
#[ignore = "slow"]
fn names_that_mean_something_elsewhere_give_valid_files() -> Result<()> {
    let longest = "a-name-of-thirty-characters-12";
    for name in ["a", "acme", "fakecloud", "infra", "self", "e-1", longest] {
        let scratch = Scratch::new()?;
        let notes = generate(name, scratch.path(), root().to_str().unwrap(), &[])?;
        // So rustfmt has parsed its code, and Cargo has resolved its packages.
        assert!(
            !notes.contains("rustfmt") && !notes.contains("Cargo.lock"),
            "{notes}"
        );
        lint(scratch.path())?;
    }
    Ok(())
}

#[test]
fn every_kubelet_is_told_where_its_provider_id_comes_from() -> Result<()> {
    let scratch = Scratch::new()?;
    let source = root().to_str().unwrap();
    generate("sky", scratch.path(), source, &["--with-pools"])?;
    let mut told = 0;
    for path in files_under(&scratch.path().join("deploy")) {
        let text = fs::read_to_string(&path)?;
        let documents = text.split("\n---\n");
        for document in documents.filter(|it| it.contains("\nkind: Kubeadm")) {
            let object: Value = serde_saphyr::from_str(document)?;
            let spec = object.pointer("/spec/template/spec");
            let spec = spec.unwrap_or(&object["spec"]);
            let sections = match spec.get("kubeadmConfigSpec") {
                Some(first) => vec![&first["initConfiguration"], &first["joinConfiguration"]],
                None => vec![&spec["joinConfiguration"]],
            };
            for section in sections {
                assert_eq!(
                    section["nodeRegistration"]["kubeletExtraArgs"],
                    json!([{"name": "cloud-provider", "value": "external"}]),
                    "{document}"
                );
                told += 1;
            }
            assert_eq!(document.matches("# EDIT:").count(), 1, "{document}");
        }
    }
    assert_eq!(told, 10);
    Ok(())
}

#[test]
fn no_health_check_replaces_a_machine_that_waits_for_a_cni_or_a_provider_id() -> Result<()> {
    fn collect(value: &Value, found: &mut Vec<Value>) {
        match value {
            Value::Array(items) => items.iter().for_each(|it| collect(it, found)),
            Value::Object(fields) => {
                found.extend(fields.get("checks").cloned());
                fields.values().for_each(|it| collect(it, found));
            }
            _ => {}
        }
    }
    let safe = json!({
        "nodeStartupTimeoutSeconds": 0,
        "unhealthyNodeConditions": [{"type": "Ready", "status": "Unknown", "timeoutSeconds": 300}],
    });
    for (flags, count) in [(&["--with-pools"][..], 7), (&[], 4)] {
        let scratch = Scratch::new()?;
        generate("sky", scratch.path(), root().to_str().unwrap(), flags)?;
        let mut found = Vec::new();
        for path in files_under(&scratch.path().join("deploy")) {
            if path
                .file_name()
                .unwrap()
                .to_string_lossy()
                .starts_with("cluster")
            {
                let objects = manifest::read(&path, &Variables::lenient())?;
                objects.iter().for_each(|it| collect(&it.value, &mut found));
            }
        }
        assert_eq!(found, vec![safe.clone(); count]);
    }
    Ok(())
}

#[test]
fn a_bad_name_group_source_or_folder_is_refused_before_anything_is_written() -> Result<()> {
    let scratch = Scratch::new()?;
    let (new, used) = (scratch.path().join("new"), scratch.path());
    scratch.write("theirs", "kept")?;
    for (args, into, expected) in [
        (&["My Cloud"][..], &*new, "such as my-cloud"),
        (&["a--b"], &new, "single dashes"),
        (&["../up"], &new, "cannot name a provider"),
        (&["kube"], &new, "kube-system is taken"),
        (&["cluster-api"], &new, "its core provider"),
        (&["on"], &new, "does not read on as text"),
        (
            &["ok", "--group", "nodots"],
            &new,
            "such as infra.example.com",
        ),
        (
            &["ok", "--group", "mine.k8s.io"],
            &new,
            "a domain of your own",
        ),
        (
            &["ok", "--source", "no/such/folder"],
            &new,
            "neither a git URL nor a checkout",
        ),
        (&["ok"], used, "not an empty folder"),
        (&["ok"], &used.join("theirs"), "not an empty folder"),
    ] {
        let output = dev(&[&["new-provider", "--into", into.to_str().unwrap()], args].concat())?;
        let error = String::from_utf8_lossy(&output.stderr);
        assert!(
            !output.status.success() && error.contains(expected),
            "{args:?}: {error}"
        );
        assert_eq!(
            (
                fs::read_dir(used)?.count(),
                fs::read_to_string(used.join("theirs"))?
            ),
            (1, "kept".into())
        );
    }
    Ok(())
}

/// Whatever the user's own configuration says.
fn git(folder: &Path, args: &[&str]) -> Result<String> {
    let mut git = Command::new("git");
    git.current_dir(folder)
        .env("GIT_CONFIG_GLOBAL", "/dev/null");
    git.args(["-c", "user.name=test", "-c", "user.email=test@example.com"]);
    Ok(succeeded(git.args(args).output()?)?.trim().into())
}

#[test]
#[ignore = "slow"]
fn a_git_source_stays_at_its_commit_until_cargo_update_takes_a_fix() -> Result<()> {
    // A repository of this checkout's files as they are now, so the checkout may be shallow, exported or changed.
    let (template, provider) = (Scratch::new()?, Scratch::new()?);
    let (template, provider) = (template.path(), provider.path());
    git(template, &["init"])?;
    let ours = format!("--work-tree={}", root().display());
    git(template, &[&ours, "add", "--all"])?;
    let commit = || {
        git(template, &["commit", "--allow-empty", "--message=A change"])?;
        git(template, &["rev-parse", "HEAD"])
    };
    let (first, fixed) = (commit()?, commit()?);

    let args = new_provider::Args {
        name: "acme2".into(),
        into: provider.into(),
        source: None,
        group: STANDARD_GROUP.into(),
        with_pools: false,
    };
    let url = format!("file://{}", template.display());
    let source = Source::Git {
        url: url.clone(),
        commit: Some(first.clone()),
    };
    new_provider::write(root(), &args, &source)?;

    // The image's build is `--locked`, and has nothing but this folder and the source.
    let is_all_at = |commit: &str| {
        let tree = ["tree", "--locked", "--workspace", "--prefix=none"];
        let tree = succeeded(cargo_in(provider).args(tree).output()?)?;
        let place = format!("({url}#{})", &commit[..8]);
        let is_ours = |line: &&str| line.starts_with("capi-") || line.starts_with("fakecloud");
        let all_are = tree.lines().filter(is_ours).all(|it| it.contains(&place));
        ensure!(all_are && tree.contains("capi-provider-contract"), tree);
        Ok(())
    };
    is_all_at(&first)?;
    let update = ["update", "capi-provider-contract"];
    succeeded(cargo_in(provider).args(update).output()?)?;
    is_all_at(&fixed)
}

#[test]
#[ignore = "needs actionlint"]
fn only_with_an_ssh_source_do_the_image_and_the_workflow_ask_for_a_key() -> Result<()> {
    for (source, is_ssh) in [
        ("git@example.com:team/acme", true),
        ("https://example.com/acme", false),
    ] {
        let scratch = Scratch::new()?;
        generate("sky", scratch.path(), source, &[])?;
        let [image, workflow] =
            ["deploy/Dockerfile", ".github/workflows/ci.yaml"].map(|it| scratch.path().join(it));
        assert_eq!(
            fs::read_to_string(image)?.contains("RUN --mount=type=ssh"),
            is_ssh
        );
        assert_eq!(fs::read_to_string(&workflow)?.contains("ssh-add"), is_ssh);
        succeeded(Command::new("actionlint").arg(workflow).output()?)?;
    }
    Ok(())
}

#[test]
fn the_commit_is_this_checkouts_and_a_short_git_address_becomes_a_url() -> Result<()> {
    let Source::Git { url, commit } = Source::choose(root(), Some("git@example.com:team/acme"))?
    else {
        panic!("it was taken for a path")
    };
    assert_eq!(url, "ssh://git@example.com/team/acme");
    let head = git(root(), &["rev-parse", "HEAD"]).ok();
    assert_eq!(commit, head.filter(|_| root().join(".git").exists()));
    Ok(())
}
