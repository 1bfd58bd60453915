//! The demo, the scaffold, and the docs' claims about code.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use acme_e2e::root;
use capi_testbed::{Profile, Scratch, build_binaries, cargo_in};
use regex::Regex;

use crate::scene::*;

fn dev(args: &[&str]) -> Result<Output> {
    Ok(
        Command::new(build_binaries(root(), Profile::Dev)?.path("acme-dev")?)
            .args(args)
            .output()?,
    )
}

fn succeeded(output: Output) -> Result<String> {
    let text = format!(
        "{}{}",
        String::from_utf8_lossy(&output.stdout),
        String::from_utf8_lossy(&output.stderr)
    );
    ensure!(output.status.success(), text);
    Ok(text)
}

fn is_authors(path: &Path) -> bool {
    ["src/api", "src/cloud", "src/main.rs"]
        .iter()
        .any(|part| path.starts_with(root().join(part)))
}

fn files_under(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder)
        .into_iter()
        .flatten()
        .map(|entry| entry.unwrap().path());
    entries
        .flat_map(|path| {
            if path.is_dir() {
                files_under(&path)
            } else {
                vec![path]
            }
        })
        .collect()
}

#[test]
fn the_demo_tells_its_whole_story_and_ends_with_ready_nodes() -> Result<()> {
    let story = succeeded(dev(&["demo"])?)?;
    assert!(story.contains("Four machines, 4 launches"), "{story}");
    let (_, nodes) = story.split_once("$ kubectl get nodes").unwrap();
    assert_eq!(nodes.matches(" Ready ").count(), 3, "{story}");
    Ok(())
}

#[test]
fn a_generated_provider_builds_and_passes_its_own_tests_and_the_harness() -> Result<()> {
    let scratch = Scratch::new()?;
    let into = scratch.path().join("my provider");
    let started = std::time::Instant::now();
    succeeded(dev(&[
        "new-provider",
        "my-cloud",
        "--group",
        "infra.example.com",
        "--into",
        into.to_str().unwrap(),
    ])?)?;
    let old_name = Regex::new(r"(?i)acme[^-:]|acme-[^l]|infrastructure\.cluster\.x-k8s\.io")?;
    for path in files_under(&into)
        .iter()
        .filter(|path| !path.ends_with("Cargo.lock"))
    {
        let text = fs::read_to_string(path)?.replace(root().to_str().unwrap(), "");
        assert_eq!(
            old_name.find(&text).map(|found| found.as_str()),
            None,
            "{}",
            path.display()
        );
    }

    for ours in files_under(&root().join("src"))
        .iter()
        .filter(|path| !is_authors(path))
    {
        let theirs = into.join(ours.strip_prefix(root())?);
        assert!(
            fs::read(ours)? == fs::read(theirs)?,
            "{} differs",
            ours.display()
        );
    }

    // It shares this workspace's build folders, so only the new packages are compiled.
    let metadata = cargo_in(root())
        .args(["metadata", "--no-deps", "--format-version=1"])
        .output()?;
    let metadata: Value = serde_json::from_slice(&metadata.stdout)?;
    let cargo = |args: &[&str]| {
        let mut command = cargo_in(&into);
        command
            .env(
                "CARGO_TARGET_DIR",
                metadata["target_directory"].as_str().unwrap(),
            )
            .env("CARGO_NET_OFFLINE", "true");
        command.env(
            "CARGO_BUILD_BUILD_DIR",
            metadata["build_directory"].as_str().unwrap(),
        );
        succeeded(command.args(args).output()?)
    };
    cargo(&["dev", "generate", "--check"])?;
    let report = cargo(&["dev", "conformance", "run", "conformance.yaml", "--strict"])?;
    println!(
        "{}\nfrom the command to this report: {:.0?}",
        report.lines().last().unwrap_or_default(),
        started.elapsed()
    );
    // Its other test is the harness again, so that one is only built.
    cargo(&["test", "--workspace", "--no-run"])?;
    assert!(cargo(&["test", "--workspace", "--lib"])?.contains("no_observation_launches_twice"));
    cargo(&["dev", "dist"])?;
    assert!(
        fs::read_to_string(
            into.join("dist/infrastructure-my-cloud/v0.1.0/infrastructure-components.yaml")
        )?
        .contains("kind: MyCloudMachine\n")
    );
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
fn a_git_source_is_named_as_it_was_given() -> Result<()> {
    let scratch = Scratch::new()?;
    let into = scratch.path().to_str().unwrap();
    succeeded(dev(&[
        "new-provider",
        "acme2",
        "--into",
        into,
        "--source",
        "git@example.com:team/cluster-api-provider-acme",
    ])?)?;
    let manifest = fs::read_to_string(scratch.path().join("Cargo.toml"))?;
    assert!(
        manifest.contains(
            "capi-testbed = { git = \"ssh://git@example.com/team/cluster-api-provider-acme\" }"
        ),
        "{manifest}"
    );
    assert!(
        manifest.contains("name = \"cluster-api-provider-acme2\"")
            && !manifest.contains("fakecloud-guest")
    );
    assert!(manifest.contains("\nmembers = [\"dev\"]\n"), "{manifest}");
    assert!(
        manifest.contains("\nfakecloud-sdk.workspace = true # EDIT: "),
        "{manifest}"
    );
    Ok(())
}

#[test]
fn generate_check_fails_on_drift_and_writes_nothing() -> Result<()> {
    let scratch = Scratch::new()?;
    let files = acme_dev::generate::manifests(root())?;
    acme_dev::generate::write(root(), &files, true)?;
    acme_dev::generate::write(scratch.path(), &files, false)?;
    let edited = scratch.write(files[0].0.to_str().unwrap(), "edited")?;
    let error = acme_dev::generate::write(scratch.path(), &files, true)
        .unwrap_err()
        .to_string();
    assert!(
        error.contains(files[0].0.to_str().unwrap()) && fs::read_to_string(edited)? == "edited"
    );
    Ok(())
}

#[test]
fn the_components_are_the_same_however_their_source_was_saved() -> Result<()> {
    let source = fs::read_to_string(root().join("deploy/manager.yaml"))?;
    let scratch = Scratch::new()?;
    fs::create_dir(scratch.path().join("deploy"))?;
    let manifests = |saved: Vec<u8>| {
        fs::write(scratch.path().join("deploy/manager.yaml"), saved)?;
        acme_dev::generate::manifests(scratch.path())
    };
    let utf16 = |text: &str| text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for saved in [
        format!("\u{feff}{source}").into(),
        source.replace('\n', "\r\n").into(),
        source.replace('\n', "\r").into(),
        utf16(&format!("\u{feff}{source}")),
    ] {
        assert_eq!(manifests(saved)?, acme_dev::generate::manifests(root())?);
    }
    let error = manifests(utf16(&source)).unwrap_err().to_string();
    assert!(
        error.starts_with("deploy/manager.yaml:") && error.contains("save it as UTF-8"),
        "{error}"
    );
    Ok(())
}

/// In the docs, `src/FILE::NAME` is a function, and `MODULE::NAME` is a test in this folder.
#[test]
fn every_function_and_test_that_the_docs_name_exists() -> Result<()> {
    let (named, row) = (
        Regex::new(r"`([a-z_/.]+)::([a-z_0-9]+)`")?,
        Regex::new(r"(?m)^\| ([a-z-]+) \|.*$")?,
    );
    let read = |path: &str| fs::read_to_string(root().join(path)).unwrap_or_default();
    for page in ["docs/contract.md", "docs/evidence.md"] {
        let text = read(page);
        assert!(named.find_iter(&text).count() > 30, "{page}");
        for (whole, [file, name]) in named.captures_iter(&text).map(|found| found.extract()) {
            let (path, start) = if file.contains('/') {
                (file.into(), "")
            } else {
                (
                    format!("e2e/acme/tests/acme/{file}.rs"),
                    r"test.*\]\s+(#\[.*\]\s+)*",
                )
            };
            assert!(
                Regex::new(&format!(r"{start}(async )?fn {name}\b"))?.is_match(&read(&path)),
                "{page}: {whole}"
            );
        }
    }

    let contract = read("docs/contract.md");
    let rows: Vec<_> = row
        .captures_iter(&contract)
        .map(|found| found.extract::<1>())
        .collect();
    for (line, _) in &rows {
        assert!(
            named
                .captures_iter(line)
                .any(|found| !found[1].contains('/') || found[1].ends_with("/tests.rs")),
            "no test proves {line}"
        );
    }
    let plans = read("src/machine/plan.rs") + &read("src/cluster/plan.rs");
    for (_, [cited]) in Regex::new(r" \[([a-z-]+)\]")?
        .captures_iter(&plans)
        .map(|found| found.extract())
    {
        assert!(
            rows.iter().any(|(_, [id])| *id == cited),
            "the plan cites [{cited}], which is no row"
        );
    }
    Ok(())
}

#[test]
fn every_reason_is_explained() -> Result<()> {
    let read = |path: &str| fs::read_to_string(root().join(path));
    let source = read("src/reasons.rs")? + &read("runtime/src/reconcile/report.rs")?;
    let page = read("docs/failure-modes.md")?;
    let reason = Regex::new(r#"::new\(\s*"(\w+)",\s*Class::"#)?;
    assert!(reason.find_iter(&source).count() > 25);
    for found in reason.captures_iter(&source) {
        assert!(page.contains(&format!("`{}`", &found[1])), "{}", &found[1]);
    }
    Ok(())
}

/// Only then does a fix to a plan merge into every provider, and the runtime serve them all.
#[test]
fn only_the_authors_two_folders_name_the_cloud() -> Result<()> {
    let files = [
        files_under(&root().join("src")),
        files_under(&root().join("runtime")),
    ]
    .concat();
    for path in files.iter().filter(|path| !is_authors(path)) {
        let text = fs::read_to_string(path)?.to_lowercase();
        assert!(
            !text.contains("acme") && !text.contains("fakecloud"),
            "{}",
            path.display()
        );
    }
    Ok(())
}
