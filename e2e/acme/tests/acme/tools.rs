//! The demo, generated files, and the docs' claims about code.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use acme_dev::acme;
use acme_e2e::root;
use capi_provider_tools::{Project, generate};
use capi_testbed::{Profile, Scratch, build_binaries, cargo_in};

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
#[ignore = "slow"]
fn the_demo_tells_its_whole_story_and_ends_with_ready_nodes() -> Result<()> {
    let story = succeeded(
        cargo_in(root())
            .args(["dev", "demo"])
            .env_remove("CAPI_PROGRAMS")
            .output()?,
    )?;
    assert!(story.contains("Four machines, 4 launches"), "{story}");
    let (_, nodes) = story.split_once("$ kubectl get nodes").unwrap();
    assert_eq!(nodes.matches(" Ready ").count(), 3, "{story}");
    Ok(())
}

#[test]
fn generate_check_fails_on_drift_and_writes_nothing() -> Result<()> {
    let scratch = Scratch::new()?;
    let files = generate::manifests(&acme())?;
    generate::write(root(), &files, true)?;
    generate::write(scratch.path(), &files, false)?;
    let edited = scratch.write(files[0].0.to_str().unwrap(), "edited")?;
    let error = generate::write(scratch.path(), &files, true)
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
fn an_example_may_change_nothing_of_the_manager_outside_its_two_folders() -> Result<()> {
    for stray in ["src/lib.rs", "deploy/manager.yaml", "build.rs"] {
        let example = Scratch::new()?;
        let files = || acme_dev::example::laid_over(example.path(), Path::new(""));
        generate::save(&example.path().join("src/cloud/network/mod.rs"), "")?;
        assert_eq!(files()?, [Path::new("src/cloud/network/mod.rs")]);
        generate::save(&example.path().join(stray), "")?;
        let error = files().unwrap_err();
        assert!(error.to_string().contains(stray), "{error}");
    }
    Ok(())
}

#[test]
fn two_crds_of_one_name_are_refused() {
    let mut project = acme_dev::acme();
    project.crds.push(project.crds[0].clone());
    let error = generate::manifests(&project).unwrap_err().to_string();
    assert!(
        error.contains("twice") && error.contains("with_older"),
        "{error}"
    );
}

#[test]
fn the_components_are_the_same_however_their_source_was_saved() -> Result<()> {
    let source = fs::read_to_string(root().join("deploy/manager.yaml"))?;
    let scratch = Scratch::new()?;
    fs::create_dir(scratch.path().join("deploy"))?;
    let pools = "deploy/manager-pools.yaml";
    fs::copy(root().join(pools), scratch.path().join(pools))?;
    let manifests = |saved: Vec<u8>| {
        fs::write(scratch.path().join("deploy/manager.yaml"), saved)?;
        generate::manifests(&Project {
            root: scratch.path().into(),
            ..acme()
        })
    };
    let utf16 = |text: &str| text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for saved in [
        format!("\u{feff}{source}").into(),
        source.replace('\n', "\r\n").into(),
        source.replace('\n', "\r").into(),
        utf16(&format!("\u{feff}{source}")),
    ] {
        assert_eq!(manifests(saved)?, generate::manifests(&acme())?);
    }
    let error = manifests(utf16(&source)).unwrap_err().to_string();
    assert!(
        error.starts_with("deploy/manager.yaml:") && error.contains("save it as UTF-8"),
        "{error}"
    );
    Ok(())
}
