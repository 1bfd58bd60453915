//! `cargo dev update`, on real git repositories.

use std::fs;
use std::path::{Path, PathBuf};

use acme_e2e::root;
use capi_provider_tools::update::{Repository, Tree};
use capi_testbed::Scratch;

use crate::scene::{Result, ensure};
use crate::tools::{dev, succeeded};

/// Whatever the user's own configuration says.
pub fn git(folder: &Path, args: &[&str]) -> Result<String> {
    let mut git = capi_scaffold::git::git(folder);
    git.env("GIT_CONFIG_GLOBAL", "/dev/null");
    git.args(["-c", "user.name=test", "-c", "user.email=test@example.com"]);
    capi_scaffold::git::output(git.args(args))
}

pub fn commit(folder: &Path) -> Result<String> {
    git(folder, &["add", "--all"])?;
    git(folder, &["commit", "--allow-empty", "--message=A change"])?;
    git(folder, &["rev-parse", "HEAD"])
}

pub fn edit(file: &Path, old: &str, new: &str) -> Result<()> {
    let text = fs::read_to_string(file)?;
    ensure!(text.contains(old), "{} lacks {old}", file.display());
    Ok(fs::write(file, text.replacen(old, new, 1))?)
}

pub fn append(file: &Path, line: &str) -> Result<()> {
    Ok(fs::write(file, fs::read_to_string(file)? + line)?)
}

/// A repository of this checkout's files as they are now, so the checkout may be shallow, exported or changed.
pub struct Template {
    pub folder: PathBuf,
    pub url: String,
    pub first: String,
}

impl Template {
    pub fn new(scratch: &Scratch) -> Result<Self> {
        let folder = scratch.path().join("template");
        git(scratch.path(), &["init", "template"])?;
        let ours = format!("--work-tree={}", root().display());
        git(&folder, &[&ours, "add", "--all"])?;
        git(&folder, &["checkout-index", "--all"])?;
        Ok(Self {
            url: format!("file://{}", folder.display()),
            first: commit(&folder)?,
            folder,
        })
    }

    /// Commits a provider that was generated here, as if it had been generated there.
    pub fn adopt(&self, provider: &Path) -> Result<()> {
        let record = provider.join("template.toml");
        let text = fs::read_to_string(&record)?;
        let kept = text.split("revision = ").next().unwrap();
        fs::write(record, format!("{kept}revision = \"{}\"\n", self.first))?;
        git(provider, &["init"])?;
        commit(provider).map(drop)
    }
}

fn generated(scratch: &Scratch, template: &Template) -> Result<PathBuf> {
    let provider = scratch.path().join("provider");
    let into = provider.to_str().unwrap();
    let source = template.folder.to_str().unwrap();
    succeeded(dev(&[
        "new-provider",
        "sky",
        "--into",
        into,
        "--source",
        source,
    ])?)?;
    template.adopt(&provider)?;
    Ok(provider)
}

fn update(provider: &Path, args: &[&str]) -> Result<String> {
    succeeded(dev(
        &[&["update", provider.to_str().unwrap()], args].concat()
    )?)
}

#[test]
fn a_conflict_is_left_as_git_leaves_it_and_a_second_run_changes_nothing() -> Result<()> {
    let scratch = Scratch::new()?;
    let template = Template::new(&scratch)?;
    let provider = generated(&scratch, &template)?;
    let plan = "src/machine/plan.rs";
    append(&provider.join(plan), "\n// The author's.\n")?;
    commit(&provider)?;
    append(&template.folder.join(plan), "\n// The template's.\n")?;
    fs::write(template.folder.join("src/api/acme_new.rs"), "// Acme\n")?;
    let second = commit(&template.folder)?;

    let conflict = || {
        let error = update(&provider, &[]).unwrap_err().to_string();
        assert!(error.contains(&format!("both changed {plan}.")), "{error}");
    };
    conflict();
    assert_eq!(
        git(&provider, &["status", "--short"])?,
        format!("A  src/api/sky_new.rs\nUU {plan}\nM  template.toml")
    );
    let text = fs::read_to_string(provider.join(plan))?;
    assert!(text.contains("<<<<<<< HEAD\n// The author's.\n"), "{text}");

    git(&provider, &["reset", "--merge"])?;
    assert_eq!(git(&provider, &["status", "--short"])?, "");
    conflict();
    git(&provider, &["checkout", "--ours", plan])?;
    commit(&provider)?;
    assert!(fs::read_to_string(provider.join("template.toml"))?.contains(&second));
    assert!(update(&provider, &[])?.starts_with("Up to date"));
    assert_eq!(git(&provider, &["status", "--short"])?, "");

    // This is here since the scaffold is built by now.
    check_pools_are_added_and_kept(&provider, &template)
}

fn check_pools_are_added_and_kept(provider: &Path, template: &Template) -> Result<()> {
    let plan = "src/pool/plan.rs";
    assert!(!provider.join(plan).exists());
    update(provider, &["--with-pools"])?;
    assert!(!provider.join("src/pool.rs").exists());
    assert!(fs::read_to_string(provider.join("src/api/mod.rs"))?.contains("\nmod pool;\n"));
    commit(provider)?;

    append(&template.folder.join(plan), "\n// A fix to the plan.\n")?;
    commit(&template.folder)?;
    update(provider, &[])?;
    assert_eq!(
        git(provider, &["status", "--short"])?,
        format!("M  {plan}\nM  template.toml")
    );
    Ok(())
}

#[test]
fn an_update_that_cannot_work_says_why_and_changes_nothing() -> Result<()> {
    let scratch = Scratch::new()?;
    let template = Template::new(&scratch)?;
    let provider = generated(&scratch, &template)?;
    let refuses = |args: &[&str], expected: &str| {
        let changes = || git(&provider, &["diff", "HEAD"]).ok();
        let before = changes();
        let error = update(&provider, args).unwrap_err().to_string();
        assert!(error.contains(expected), "{expected}: {error}");
        assert_eq!(changes(), before);
    };

    for path in ["src/lib.rs", "notes.txt"] {
        fs::write(provider.join(path), "the author's")?;
        refuses(&[], "commit or stash them first");
        commit(&provider)?;
    }
    // Cargo may have changed it while it built the command.
    append(&provider.join("Cargo.lock"), "\n")?;
    assert!(update(&provider, &[])?.starts_with("Up to date"));
    refuses(&["--to=--help"], "has no revision \"--help\"");
    refuses(&["--source", "nowhere"], "neither a git URL nor a checkout");
    let moved = format!("{}-moved", template.url);
    refuses(&["--source", &moved], "if it has moved, give --source");

    let later = commit(&template.folder)?;
    git(&template.folder, &["checkout", &template.first])?;
    let record = provider.join("template.toml");
    for (text, expected) in [
        ("", "it needs the provider's `name`"),
        ("name = 'Sky'", "cannot name a provider"),
        ("name = 'sky'", "has no `revision`"),
        ("name = 'sky'\nrev = 'abc'", "no key `rev`"),
        ("name = 'sky'\npools = 'yes'", "must be true or false"),
        ("name = 'sky'\nrevision = 1234567", "must be text"),
        (
            "name = 'sky'\nrevision = 'abcdef0'",
            "git fetch --unshallow",
        ),
        (
            &format!("\u{feff}name = 'sky'\r\nrevision = '{later}'\r\n"),
            "would undo changes",
        ),
    ] {
        fs::write(&record, text)?;
        commit(&provider)?;
        refuses(&[], expected);
    }
    fs::remove_file(record)?;
    commit(&provider)?;
    refuses(&[], "there is no template.toml");
    fs::remove_dir_all(provider.join(".git"))?;
    refuses(&[], "run `git init`");
    Ok(())
}

#[test]
fn files_are_added_removed_and_renamed_however_the_provider_is_checked_out() -> Result<()> {
    let text = |name: &str, first: &str, last: &str| {
        let middle = String::from_iter((0..20).map(|line| format!("line {line} of {name}\n")));
        format!("{first}\n{middle}{last}\n")
    };
    let tree = |files: &[(&str, &str, &str, &str)]| -> Tree {
        let file =
            |&(path, name, first, last): &(&str, _, _, _)| (path.into(), text(name, first, last));
        files.iter().map(file).collect()
    };
    let base = tree(&[
        ("Cargo.toml", "a", "old", "old"),
        ("removed", "b", "old", "old"),
        ("they-rename", "c", "old", "old"),
        ("we-rename", "d", "old", "old"),
        ("we-remove", "e", "old", "old"),
    ]);
    let theirs = tree(&[
        ("Cargo.toml", "a", "theirs", "old"),
        ("new/added", "f", "theirs", "theirs"),
        ("they-renamed", "c", "theirs", "old"),
        ("we-rename", "d", "theirs", "old"),
        ("we-remove", "e", "old", "old"),
    ]);
    let ours = tree(&[
        ("Cargo.toml", "a", "old", "ours"),
        ("own", "g", "ours", "ours"),
        ("removed", "b", "old", "old"),
        ("they-rename", "c", "old", "ours"),
        ("we-renamed", "d", "old", "ours"),
    ]);
    let first = tree(&[("Cargo.toml", "a", "old", "pinned")]);
    let merged = tree(&[
        ("Cargo.toml", "a", "theirs", "pinned"),
        ("new/added", "f", "theirs", "theirs"),
        ("own", "g", "ours", "ours"),
        ("they-renamed", "c", "theirs", "ours"),
        ("we-renamed", "d", "theirs", "ours"),
    ]);

    for (folder, ending, autocrlf) in [
        ("", "\n", "false"),
        ("deep/in a repository", "\n", "false"),
        ("", "\r\n", "true"),
        ("", "\r\n", "false"),
    ] {
        let scratch = Scratch::new()?;
        let provider = scratch.path().join(folder);
        fs::create_dir_all(&provider)?;
        git(scratch.path(), &["init"])?;
        git(&provider, &["config", "core.autocrlf", autocrlf])?;
        for (path, text) in &ours {
            fs::write(provider.join(path), text.replace('\n', ending))?;
        }
        commit(&provider)?;

        let conflicts = Repository::clean(&provider)?.merge(&first, &base, &theirs, "Update")?;
        let case = format!("{folder:?}, {ending:?}, autocrlf={autocrlf}");
        assert!(conflicts.is_empty(), "{case}: {conflicts:?}");
        let paths = git(&provider, &["ls-files", "--cached", "--others"])?;
        assert!(paths.lines().eq(merged.keys()), "{case}: {paths}");
        for (path, text) in &merged {
            let found = fs::read_to_string(provider.join(path))?;
            assert_eq!(found, text.replace('\n', ending), "{case}: {path}");
        }
    }
    Ok(())
}
