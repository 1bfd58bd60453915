//! The provider's git repository, and a three-way merge into it.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use capi_scaffold::git::{git, output};
use capi_testbed::Scratch;

/// Texts, by their path from the provider's root.
pub type Tree = BTreeMap<String, String>;

pub struct Repository {
    /// The provider's folder, which may lie deep in the repository.
    root: PathBuf,
    git_folder: String,
    /// The way from the repository's top to `root`.
    prefix: String,
}

impl Repository {
    /// Fails if there is work that a merge could mix with its own, or that undoing it would lose.
    pub fn clean(root: &Path) -> Result<Self> {
        let ask = |question: &str| output(git(root).args(["rev-parse", question]));
        let fix = "the provider must be committed in a git repository; run `git init`, `git add --all` and `git commit`";
        let repository = Self {
            root: root.into(),
            git_folder: ask("--absolute-git-dir").context(fix)?,
            prefix: ask("--show-prefix")?,
        };
        // The build of this very command may have changed the lock file, and no merge touches it.
        let status = ["status", "--short", "--untracked-files=normal"];
        let changes = output(git(root).args(status).args([":/", ":!Cargo.lock"]))?;
        ensure!(
            changes.is_empty(),
            "there are uncommitted changes; commit or stash them first:\n{changes}"
        );
        // A folder that an outer repository ignores looks clean too.
        output(git(root).args(["ls-files", "--error-unmatch", "Cargo.toml"])).context(fix)?;
        Ok(repository)
    }

    pub fn status(&self) -> Result<String> {
        output(git(&self.root).args(["status", "--short"]))
    }

    /// Writes the files of `first`, and then merges the change from `base` to `theirs`. Gives the paths that conflict.
    pub fn merge(
        &self,
        first: &Tree,
        base: &Tree,
        theirs: &Tree,
        subject: &str,
    ) -> Result<Vec<String>> {
        let endings = LineEndings::in_index(&self.root)?;
        let base = self.commit(base, &endings, None, "The template")?;
        let theirs = self.commit(theirs, &endings, Some(&base), subject)?;

        for (path, text) in first {
            let path = self.root.join(path);
            let was_crlf = fs::read(&path).is_ok_and(|old| old.contains(&b'\r'));
            fs::write(path, with_endings(text, was_crlf))?;
        }
        // A pick merges with the picked commit's parent as the base. Without a commit, it merges into the index.
        let picked = output(git(&self.root).arg("add").args(first.keys()))
            .and_then(|_| output(git(&self.root).args(["cherry-pick", "--no-commit", &theirs])));
        let unmerged = ["diff", "--name-only", "--relative", "--diff-filter=U"];
        let conflicts = output(git(&self.root).args(unmerged))?;
        if let Err(error) = picked
            && conflicts.is_empty()
        {
            output(
                git(&self.root)
                    .args(["checkout", "HEAD"])
                    .args(first.keys()),
            )?;
            return Err(error.context("git cannot merge, and nothing has changed"));
        }
        Ok(conflicts.lines().map(String::from).collect())
    }

    /// Stores a commit that no branch leads to, and that git will prune in time.
    fn commit(
        &self,
        tree: &Tree,
        endings: &LineEndings,
        parent: Option<&str>,
        subject: &str,
    ) -> Result<String> {
        let scratch = Scratch::new()?;
        let top = scratch.path().join("files");
        for (name, text) in tree {
            let path = top.join(&self.prefix).join(name);
            fs::create_dir_all(path.parent().unwrap_or(&top))?;
            fs::write(&path, with_endings(text, endings.is_crlf(name)))?;
            if text.starts_with("#!/") {
                fs::set_permissions(path, PermissionsExt::from_mode(0o755))?;
            }
        }
        let run = |args: &[&str]| {
            let mut command = git(&top);
            command.env("GIT_DIR", &self.git_folder);
            command.env("GIT_WORK_TREE", &top);
            command.env("GIT_INDEX_FILE", scratch.path().join("index"));
            command.args([
                "-c",
                "user.name=template",
                "-c",
                "user.email=template@invalid",
            ]);
            command.args(["-c", "core.autocrlf=false", "-c", "core.fileMode=true"]);
            output(command.args(args))
        };
        run(&["add", "--all", "--force"])?;
        let tree = run(&["write-tree"])?;
        let mut args = vec!["commit-tree", &tree, "-m", subject];
        if let Some(parent) = parent {
            args.extend(["-p", parent]);
        }
        run(&args)
    }
}

/// Whether each file was committed with CRLF. To git, such a file differs from the template's in every line.
struct LineEndings(BTreeMap<String, bool>);

impl LineEndings {
    fn in_index(root: &Path) -> Result<Self> {
        let list = output(git(root).args(["ls-files", "--eol", "-z"]))?;
        let entries = list.split('\0').filter_map(|entry| entry.split_once('\t'));
        let entries = entries.map(|(about, path)| (path.into(), about.starts_with("i/crlf")));
        Ok(Self(entries.collect()))
    }

    /// A file that is new, or that either side has renamed, goes with the most.
    fn is_crlf(&self, path: &str) -> bool {
        let most = || 2 * self.0.values().filter(|&&is_crlf| is_crlf).count() > self.0.len();
        self.0.get(path).copied().unwrap_or_else(most)
    }
}

fn with_endings(text: &str, is_crlf: bool) -> String {
    let ending = if is_crlf { "\r\n" } else { "\n" };
    text.replace("\r\n", "\n").replace('\n', ending)
}
