//! A generated provider is a whole project.

mod update;

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use acme_e2e::root;
use capi_scaffold::Record;
use capi_testbed::{BuildFolders, Profile, Program, Scratch, Signal, build_binaries, cargo_in};
use regex::Regex;
use serde_json::{Value, json};
use update::{Template, append, commit, edit, git};

use crate::scene::{Result, ensure};
use crate::tools::{dev, files_under, is_authors, succeeded};

/// Long enough for another test's build, which holds Cargo's lock.
const DEMO_PATIENCE: Duration = Duration::from_secs(600);

fn generate(name: &str, into: &Path, source: &str, more: &[&str]) -> Result<String> {
    let into = into.to_str().unwrap();
    let args = ["new-provider", name, "--into", into, "--source", source];
    succeeded(dev(&[&args, more].concat())?)
}

/// Outside an author's own files, its `src/` has our files and no others, byte for byte.
/// Without pools, one file stands in for their folder.
fn assert_same_plans(provider: &Path) -> Result<()> {
    let plans = |folder: &Path| {
        let files = files_under(&folder.join("src")).into_iter();
        let paths = files.map(|path| path.strip_prefix(folder).unwrap().to_owned());
        BTreeSet::from_iter(paths.filter(|path| !is_authors(&root().join(path))))
    };
    let (mut ours, mut theirs) = (plans(root()), plans(provider));
    if !Record::parse(&fs::read_to_string(provider.join(Record::FILE))?)?.pools {
        ours.retain(|path| !path.starts_with("src/pool"));
        assert!(theirs.remove(Path::new("src/pool.rs")));
    }
    assert_eq!(theirs, ours);
    let seam = ["src/cloud/seam.rs".into(), "src/cloud/types.rs".into()];
    for path in ours.into_iter().chain(seam) {
        let is_same = fs::read(provider.join(&path))? == fs::read(root().join(&path))?;
        assert!(is_same, "{} differs", path.display());
    }
    Ok(())
}

// It is one test, since the provider takes minutes to build.
#[test]
fn a_generated_provider_passes_its_own_ci_runs_its_demo_and_takes_an_update() -> Result<()> {
    let scratch = Scratch::new()?;
    let provider = scratch.path().join("my provider");
    let group = ["--group", "infra.example.com"];
    generate("my-cloud2", &provider, root().to_str().unwrap(), &group)?;
    assert_same_plans(&provider)?;
    let old_name = Regex::new(r"(?i)acme[^-:]|acme-[^l]|infrastructure\.cluster\.x-k8s\.io")?;
    for path in files_under(&provider) {
        let text = fs::read_to_string(&path)?.replace(root().to_str().unwrap(), "");
        assert_eq!(old_name.find(&text), None, "{}", path.display());
    }

    let folders = BuildFolders::of(root())?;
    let mut script = folders.command_in(provider.join(".ci/run"), &provider);
    let log = succeeded(script.env("RUST_TEST_NOCAPTURE", "1").output()?)?;
    assert!(log.contains(" 0 failed, 0 waived, 0 skipped,"), "{log}");
    for test in [
        "no_observation_launches_twice",
        "a_provider_id_reads_back_as_the_instance_that_it_was_made_for",
        "the_provider_keeps_the_contract",
    ] {
        assert!(log.contains(test), "{test} did not run: {log}");
    }
    let cargo = |args: &[&str]| succeeded(folders.cargo_in(&provider).args(args).output()?);
    cargo(&["dev", "dist"])?;
    let components = "dist/infrastructure-my-cloud2/v0.1.0/infrastructure-components.yaml";
    assert!(fs::read_to_string(provider.join(components))?.contains("kind: MyCloud2Machine\n"));

    tokio::runtime::Runtime::new()?.block_on(check_demo(&folders, &scratch))?;

    let template = Template::new(&scratch)?;
    template.adopt(&provider)?;
    let plan = "src/machine/plan.rs";
    append(&template.folder.join(plan), "\n// A fix to the plan.\n")?;
    let fixed = commit(&template.folder)?;
    let edits = [
        (
            plan,
            "pub fn plan(",
            "// The author's own step.\npub fn plan(",
        ),
        ("src/cloud/adapter.rs", "acme://", "mine://"),
        // Next to a line that every update pins again.
        (
            "Cargo.toml",
            "\nfakecloud = ",
            "\nmy-sdk = \"1\"\nfakecloud = ",
        ),
    ];
    for (path, old, new) in edits {
        edit(&provider.join(path), old, new)?;
    }
    commit(&provider)?;
    cargo(&["dev", "update", "--source", &template.url])?;
    assert_eq!(
        git(&provider, &["status", "--short"])?,
        format!("M  Cargo.toml\nM  deploy/Dockerfile\nM  {plan}\nM  template.toml")
    );
    let read = |path: &str| fs::read_to_string(provider.join(path)).unwrap();
    assert!(read(plan).ends_with("// A fix to the plan.\n"));
    for (path, _, new) in edits {
        assert!(read(path).contains(new), "{path} has lost an edit");
    }
    let pin = format!("{{ git = \"{}\", rev = \"{fixed}\" }}", template.url);
    assert_eq!(read("Cargo.toml").matches(&pin).count(), 6);
    assert!(read("template.toml").contains(&fixed));
    assert!(!read("deploy/Dockerfile").contains("template"));
    Ok(())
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
    let offered = log.lines().filter(|line| line.starts_with("  "));
    let script = Vec::from_iter(offered.take(3)).join("\n");
    let mut shell = Command::new("sh");
    let table = succeeded(
        shell
            .env("HOME", scratch.path())
            .args(["-c", &script])
            .output()?,
    )?;
    let ready = Regex::new(r"mycloud2machine\S+/demo-1 .* true .* acme://")?;
    assert!(ready.is_match(&table), "{log}{table}");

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
fn a_provider_has_pools_only_if_it_asks_and_then_compiles_with_no_warning() -> Result<()> {
    let scratch = Scratch::new()?;
    let (with, without) = (scratch.path().join("with"), scratch.path().join("without"));
    let (source, group) = (root().to_str().unwrap(), "--group=infra.example.com");
    generate("sky-7", &with, source, &[group, "--with-pools"])?;
    generate("sky-7", &without, source, &[group])?;

    let (marker, kind) = (
        Regex::new(r"(?m)^\s*(#|//) pools: ")?,
        Regex::new("(?i)sky7machinepool|machinepools:|machinepoolspec")?,
    );
    for (provider, has_pools) in [(&with, true), (&without, false)] {
        assert_same_plans(provider)?;
        for path in files_under(provider) {
            let text = fs::read_to_string(&path)?;
            assert!(!marker.is_match(&text), "{}", path.display());
            assert!(has_pools || !kind.is_match(&text), "{}", path.display());
        }
        let crds = files_under(&provider.join("crds")).len();
        assert_eq!(crds, if has_pools { 6 } else { 4 });
        // Outside the standard group, this also asks for core's right to each kind.
        lint(provider)?;
    }

    let mut clippy = BuildFolders::of(root())?.cargo_in(&with);
    clippy.args(["clippy", "--locked", "--workspace", "--all-targets"]);
    succeeded(clippy.args(["--", "-D", "warnings"]).output()?).map(drop)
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
    let harness = build_binaries(root(), Profile::Dev)?.path("capi-conformance")?;
    let mut lint = Command::new(harness);
    succeeded(lint.args(["lint", "--strict"]).arg(deploy).output()?)
}

#[test]
fn the_ec2_example_changes_no_plan_and_no_test() -> Result<()> {
    let scratch = Scratch::new()?;
    let (example, plain) = (scratch.path().join("example"), scratch.path().join("plain"));
    acme_dev::example::assemble(root(), &root().join("examples/ec2"), "ec2", &example)?;
    assert_same_plans(&example)?;
    assert!(fs::read_to_string(example.join("src/cloud/adapter.rs"))?.contains("aws:///"));

    generate("ec2", &plain, root().to_str().unwrap(), &[])?;
    // The status comes last in these files, and is the contract's. The example's copy must keep up with it.
    for path in ["src/api/cluster.rs", "src/api/machine.rs"] {
        let status = |provider: &Path| {
            let text = fs::read_to_string(provider.join(path)).unwrap();
            let (_, status) = text.split_once("/// What the provider last saw.").unwrap();
            status.to_owned()
        };
        assert_eq!(status(&example), status(&plain), "examples/ec2/{path}");
    }
    for path in files_under(&plain.join("dev")) {
        let theirs = example.join(path.strip_prefix(&plain)?);
        assert!(fs::read(&path)? == fs::read(theirs)?, "{}", path.display());
    }
    Ok(())
}

#[test]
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

#[test]
fn a_git_source_is_pinned_in_the_manifest_and_the_lock_file() -> Result<()> {
    let scratch = Scratch::new()?;
    let template = Template::new(&scratch)?;
    let provider = scratch.path().join("provider");
    let record = Record {
        name: "acme2".into(),
        group: capi_scaffold::STANDARD_GROUP.into(),
        pools: false,
        revision: Some(template.first.clone()),
    };
    let source = capi_scaffold::Source::new(&template.url);
    acme_dev::new_provider::write(root(), &record, &source, &provider)?;

    let manifest = fs::read_to_string(provider.join("Cargo.toml"))?;
    let (url, first) = (&template.url, &template.first);
    for line in [
        &format!("capi-testbed = {{ git = \"{url}\", rev = \"{first}\" }}"),
        "name = \"cluster-api-provider-acme2\"",
        "members = [\"dev\"]",
        "fakecloud-sdk.workspace = true # EDIT: ",
    ] {
        assert!(
            manifest.contains(&format!("\n{line}")),
            "{line}: {manifest}"
        );
    }
    assert!(!manifest.contains("fakecloud-guest") && !manifest.contains("path = \"/"));
    // The image's build is `--locked`, and has nothing but this folder and the source.
    let mut resolve = cargo_in(&provider);
    succeeded(resolve.args(["tree", "--locked", "--depth=0"]).output()?)?;
    Ok(())
}

#[test]
fn the_revision_is_this_checkouts_and_a_short_git_address_becomes_a_url() -> Result<()> {
    let scratch = Scratch::new()?;
    generate("sky", scratch.path(), "git@example.com:team/acme", &[])?;
    let manifest = fs::read_to_string(scratch.path().join("Cargo.toml"))?;
    assert!(manifest.contains("{ git = \"ssh://git@example.com/team/acme\""));
    let record = fs::read_to_string(scratch.path().join("template.toml"))?;
    let is_checkout = root().join(".git").exists();
    assert_eq!(
        Record::parse(&record)?.revision,
        git(root(), &["rev-parse", "HEAD"])
            .ok()
            .filter(|_| is_checkout)
    );
    Ok(())
}
