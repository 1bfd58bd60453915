//! Which files a new provider gets, and how they differ from ours.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use capi_provider_tools::generate::{self, read};
use regex::Regex;
use serde_json::json;
use toml_edit::{Array, DocumentMut, value};

use super::names::{Names, STANDARD_GROUP};
use super::{Args, Source, kubelet};

/// Texts, by their path from the provider's root.
type Files = BTreeMap<String, String>;
/// In this file, each match of this pattern becomes this text.
type Edit = (&'static str, &'static str, &'static str);

const CLASS: &str = "deploy/clusterclass-acme.yaml";
const CONFIG: &str = "conformance.yaml";
const MANAGER: &str = "deploy/manager.yaml";

/// The files that it has in the same place as we do, beside those of `src` and `e2e/upstream`.
const COPIED: [&str; 11] = [
    ".dockerignore",
    ".gitignore",
    "Cargo.toml",
    "LICENSE",
    "deploy/cluster-template-machine-pool.yaml",
    "deploy/cluster-template-topology.yaml",
    "deploy/cluster-template.yaml",
    "deploy/manager-pools.yaml",
    "deploy/metadata.yaml",
    CLASS,
    MANAGER,
];

/// The others, and where we keep them.
const MOVED: [(&str, &str); 8] = [
    (".cargo/config.toml", "dev/files/cargo-config.toml"),
    (".ci/run", "dev/files/ci.sh"),
    (".github/workflows/ci.yaml", "dev/files/ci.yaml"),
    ("README.md", "dev/files/README.md"),
    ("deploy/Dockerfile", "dev/files/Dockerfile"),
    ("dev/Cargo.toml", "dev/files/dev.toml"),
    ("dev/src/main.rs", "dev/files/dev.rs"),
    (CONFIG, "e2e/acme/conformance.yaml"),
];

#[rustfmt::skip]
const EDITS: [Edit; 11] = [
    // It has had no release yet.
    ("Cargo.toml", r#"(?m)^version = ".*""#, r#"version = "0.1.0""#),
    ("deploy/metadata.yaml", r"(?s)minor: .*minor: \d+", "minor: 1"),
    ("Cargo.toml", r"fakecloud-sdk\.workspace = true", "$0 # EDIT: your cloud's SDK goes here."),
    (CONFIG, r"\A(#.*\n)+", "# EDIT: how to run your manager against your cloud, and a sample of each kind.\n"),
    (CONFIG, r"\.\./\.\./deploy", "deploy"),
    // It cannot run another package's program, so its own tool wraps the fake cloud.
    (CONFIG, r"\[fakecloud, ", "[acme-dev, fakecloud, "),
    // Acme's own limits would flood a small cloud, and run up a bill at a large one.
    ("src/cloud/adapter.rs", r"(calls_per_second: \D+)\d+", "${1}10"),
    ("src/cloud/adapter.rs", r"(reconciles_at_once: \D+)\d+", "${1}4"),
    (CONFIG, r"maxMachines: \d+", "maxMachines: 4"),
    (CONFIG, r"(?m)^manager:\n", "# EDIT: --cloud-qps and --concurrency lift the adapter's limits. Remove them for a real cloud.\n$0"),
    (CONFIG, r"\[acme-manager, ", "${0}--cloud-qps=500, --concurrency=32, "),
];

/// A provider with no pools lacks each file that has `pool` in its name, and these lines, which name what is in them.
#[rustfmt::skip]
const WITHOUT_POOLS: [Edit; 11] = [
    ("src/cloud/mod.rs", r"\.with_pools\(\)", ""),
    ("src/api/mod.rs", r".*\bpool\b.*\n", ""),
    ("src/cloud/mod.rs", r"mod pools;\n", ""),
    (MANAGER, r", acmemachinepool\w*", ""),
    (CLASS, r" {4}machinePools:\n( {6}.*\n)+", ""),
    (CLASS, r" {8}- selector:\n.*\n.*MachinePoolTemplate\n( {10}.*\n)+", ""),
    (CLASS, r"---\n.*\nkind: AcmeMachinePoolTemplate\n(?s:.*)", ""),
    ("deploy/cluster-template-topology.yaml", r"---\n#.* pool (?s:.*)", ""),
    (CONFIG, r"machinePool:\n( .*\n)+|.* groups, list, .*\n", ""),
    ("e2e/upstream/objects_test.go", r".*MachinePoolTemplate.*\n\n", ""),
    ("e2e/upstream/specs_test.go", r".*machinePool\},\n", ""),
];

/// An image's build has no key of the author's, and does not know the host.
#[rustfmt::skip]
const OVER_SSH: [Edit; 2] = [
    ("deploy/Dockerfile", "docker build", "$0 --ssh default --secret id=known_hosts,src=$$HOME/.ssh/known_hosts"),
    ("deploy/Dockerfile", "RUN ", "# Cargo fetches the libraries with a key from your ssh-agent, so use the command above, or `cargo dev images --base-image`.\n\
        RUN --mount=type=ssh,required=true --mount=type=secret,id=known_hosts,target=/root/.ssh/known_hosts \\\n    "),
];

/// A provider's files, from the checkout at `root`. Its `Cargo.toml` and `Cargo.lock` do not name the source yet.
pub fn all(root: &Path, args: &Args, source: &Source) -> Result<Files> {
    let names = Names::new(&args.name, &args.group)?;
    let mut copied = COPIED.map(String::from).to_vec();
    list(root, "src", &[".rs"], &mut copied)?;
    list(root, "e2e/upstream", &[".go", ".yaml", ".mod"], &mut copied)?;

    let mut ours = Files::new();
    for (path, from) in copied.iter().map(|it| (&**it, &**it)).chain(MOVED) {
        let mut text = read(root, from)?;
        if path.starts_with("deploy/cluster") {
            text = kubelet::spare_new_nodes(&kubelet::tell_provider_id(&text)?)?;
        } else if path == MANAGER && args.group != STANDARD_GROUP {
            text += &read(root, "dev/files/core-role.yaml")?;
        }
        ours.insert(path.into(), text);
    }
    edit(&mut ours, &EDITS)?;
    ours.insert("Cargo.toml".into(), workspace(&ours)?);
    if matches!(source, Source::Git { url, .. } if url.starts_with("ssh://")) {
        edit(&mut ours, &OVER_SSH)?;
        let (run, step) = (
            "      - run: .ci/run\n",
            read(root, "dev/files/ssh-step.yaml")?,
        );
        let workflow = ours.entry(".github/workflows/ci.yaml".into());
        workflow.and_modify(|text| *text = text.replace(run, &(step + run)));
    }
    let mut crds = generate::crds(&crate::acme())?;
    if !args.with_pools {
        ours.retain(|path, _| !path.contains("pool"));
        crds.retain(|crd| !crd["metadata"]["name"].to_string().contains("machinepool"));
        edit(&mut ours, &WITHOUT_POOLS)?;
    }

    let rename = |(path, text): (&String, &String)| (names.apply(path), names.apply(text));
    let mut files: Files = ours.iter().map(rename).collect();
    let crds = serde_json::from_str(&names.apply(&json!(crds).to_string()))?;
    let parts = files.iter().filter(|(path, _)| generate::is_part(path));
    for (path, text) in generate::render(parts.map(|(_, text)| text), crds)? {
        files.insert(path.display().to_string(), text);
    }

    // The rest must not be renamed: the source's address, and checksums, which could hold our name by chance.
    for path in ["Cargo.lock", "e2e/upstream/go.sum"] {
        files.insert(path.into(), read(root, path)?);
    }
    if let Source::Path(path) = source {
        let copy = format!(
            "# While Cargo.toml names a checkout's folder, add `--build-context template=THAT-FOLDER` to the command above.\n\
             # With a git source, delete the next line.\nCOPY --from=template [\".\", {path:?}]\nCOPY . .\n"
        );
        let dockerfile = files["deploy/Dockerfile"].replace("COPY . .\n", &copy);
        files.insert("deploy/Dockerfile".into(), dockerfile);
    }
    Ok(files)
}

fn edit(files: &mut Files, edits: &[Edit]) -> Result<()> {
    for &(path, pattern, new) in edits {
        let (text, old) = (files.get_mut(path).context(path)?, Regex::new(pattern)?);
        ensure!(
            old.is_match(text),
            "nothing in {path} matches `{pattern}`; correct the pattern in {}",
            file!()
        );
        *text = old.replace_all(text, new).into_owned();
    }
    Ok(())
}

fn list(root: &Path, folder: &str, endings: &[&str], found: &mut Vec<String>) -> Result<()> {
    for entry in fs::read_dir(root.join(folder))? {
        let path = format!("{folder}/{}", entry?.file_name().to_string_lossy());
        if root.join(&path).is_dir() {
            list(root, &path, endings, found)?;
        } else if endings.iter().any(|ending| path.ends_with(ending)) {
            found.push(path);
        }
    }
    Ok(())
}

/// Our own manifest, with other members, and only the dependencies that those use.
fn workspace(ours: &Files) -> Result<String> {
    let mut manifest: DocumentMut = ours["Cargo.toml"].parse()?;
    let both = ours["Cargo.toml"].clone() + &ours["dev/Cargo.toml"];
    manifest["workspace"]["members"] = value(Array::from_iter(["dev"]));
    manifest["workspace"]["dependencies"]
        .as_table_mut()
        .context("Cargo.toml has no [workspace.dependencies]")?
        .retain(|name, _| both.contains(&format!("\n{name}.workspace = ")));
    Ok(manifest.to_string())
}
