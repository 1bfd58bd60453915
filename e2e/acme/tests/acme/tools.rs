//! The demo, generated files, and the docs' claims about code.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use acme_e2e::root;
use capi_testbed::{Profile, Scratch, build_binaries, cargo_in};
use regex::Regex;

use crate::scene::*;

pub fn dev(args: &[&str]) -> Result<Output> {
    Ok(
        Command::new(build_binaries(root(), Profile::Dev)?.path("acme-dev")?)
            .args(args)
            .output()?,
    )
}

pub fn succeeded(output: Output) -> Result<String> {
    let text = format!(
        "{}{}",
        String::from_utf8_lossy(&output.stdout),
        String::from_utf8_lossy(&output.stderr)
    );
    ensure!(output.status.success(), text);
    Ok(text)
}

pub fn is_authors(path: &Path) -> bool {
    ["src/api", "src/cloud", "src/main.rs"]
        .iter()
        .any(|part| path.starts_with(root().join(part)))
}

pub fn files_under(folder: &Path) -> Vec<PathBuf> {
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
    let story = succeeded(cargo_in(root()).args(["dev", "demo"]).output()?)?;
    assert!(story.contains("Four machines, 4 launches"), "{story}");
    let (_, nodes) = story.split_once("$ kubectl get nodes").unwrap();
    assert_eq!(nodes.matches(" Ready ").count(), 3, "{story}");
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
fn the_guide_follows_the_examples_code_and_cannot_quote_what_is_gone() -> Result<()> {
    let scratch = Scratch::new()?;
    fs::create_dir(scratch.path().join("docs"))?;
    let page =
        |code: &str| format!("Text\n<!-- excerpt a.rs: fn b( -->\n```rust\n{code}```\nEnd\n");
    scratch.write("docs/guide.md", page("old\n"))?;
    let source = "impl A {\n    fn a() {}\n\n    /// Why.\n    fn b() {\n        c()\n    }\n}\n";
    scratch.write("a.rs", source)?;
    let (_, filled) = acme_dev::excerpts::guide(scratch.path())?;
    assert_eq!(filled, page("/// Why.\nfn b() {\n    c()\n}\n"));

    scratch.write("a.rs", source.replace("fn b", "fn renamed"))?;
    let error = acme_dev::excerpts::guide(scratch.path()).unwrap_err();
    assert!(error.to_string().contains("quotes `fn b(`"), "{error}");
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

/// In the docs, `src/FILE::NAME` is a function, and `MODULE::NAME` is a test in this folder. Modules may nest.
#[test]
fn every_function_and_test_that_the_docs_name_exists() -> Result<()> {
    let (named, row) = (
        Regex::new(r"`([a-z_0-9/.:-]+)::([a-z_0-9]+)`")?,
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
                    format!("e2e/acme/tests/acme/{}.rs", file.replace("::", "/")),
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
    let plans = ["machine", "cluster", "pool"].map(|kind| read(&format!("src/{kind}/plan.rs")));
    assert!(!plans.contains(&String::new()), "a plan has moved");
    let plans = plans.concat();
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
