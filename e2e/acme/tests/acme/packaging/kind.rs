//! `cargo dev kind`, with scripts in place of its four programs: no container engine is needed, or touched.

use super::*;

const PROGRAMS: [&str; 4] = ["clusterctl", "docker", "kind", "kubectl"];

/// A user who has a cluster and a cloud of their own.
pub struct Laptop(Scratch);

impl Laptop {
    /// Each script notes its call. `kind` lists the clusters in the file `clusters`.
    pub fn with(programs: &[&str]) -> Result<Self> {
        let scratch = Scratch::new()?;
        let script = r#"#!/bin/sh
            echo "${0##*/} $* KUBECONFIG=$KUBECONFIG $ACME_TOKEN$ACME_CLOUD_ENDPOINT" >> "$LAPTOP/calls"
            [ "$1" != get ] || while read -r name; do echo "$name"; done < "$LAPTOP/clusters"
            [ "$1" != "$FAIL" ]"#;
        // Written by another process: a file that one of our threads has open for writing cannot be run.
        let write = r#"script=$1; shift; for name; do printf %s "$script" > "$name"; chmod +x "$name"; done"#;
        output(
            Command::new("sh")
                .args(["-c", write, "sh", script])
                .args(programs)
                .current_dir(scratch.path()),
        )?;
        scratch.write("clusters", "kind\nacme\n")?;
        Ok(Self(scratch))
    }

    pub fn kind(&self, flags: &[&str]) -> Command {
        let mut command = dev(["kind"]);
        command
            .args(flags)
            .envs([("PATH", self.0.path()), ("LAPTOP", self.0.path())]);
        command.env("CARGO_TARGET_DIR", self.0.path().join("it's a target"));
        command.envs(
            ["KUBECONFIG", "ACME_TOKEN", "ACME_CLOUD_ENDPOINT"].map(|name| (name, "the-users")),
        );
        command
    }

    pub fn folder(&self) -> std::path::PathBuf {
        self.0.path().join("it's a target/acme-kind")
    }

    fn calls(&self) -> String {
        fs::read_to_string(self.0.path().join("calls")).unwrap_or_default()
    }

    fn cluster_name(&self) -> Result<String> {
        let steps = output(&mut self.kind(&["--delete", "--dry-run"]))?;
        Ok(steps
            .split(' ')
            .skip_while(|word| *word != "--name")
            .nth(1)
            .context("no name")?
            .into())
    }
}

#[test]
fn missing_programs_are_all_named_before_anything_is_done() -> Result<()> {
    let laptop = Laptop::with(&["docker", "kubectl"])?;
    let error = output(&mut laptop.kind(&[])).unwrap_err().to_string();
    assert!(
        error.contains("cannot find clusterctl, kind on PATH"),
        "{error}"
    );
    assert_eq!((&*laptop.calls(), laptop.folder().exists()), ("", false));
    Ok(())
}

#[test]
fn a_dry_run_does_nothing_and_prints_what_a_shell_can_run() -> Result<()> {
    let laptop = Laptop::with(&PROGRAMS)?;
    let steps = output(&mut laptop.kind(&["--dry-run"]))?;
    assert_eq!((&*laptop.calls(), laptop.folder().exists()), ("", false));

    let path = laptop.0.path();
    output(
        Command::new("/bin/sh")
            .args(["-ec", &steps])
            .envs([("PATH", path), ("LAPTOP", path)]),
    )?;
    let by_shell = laptop.calls();
    fs::remove_file(path.join("calls"))?;
    output(&mut laptop.kind(&[]))?;
    let commands = |calls: &str| {
        Vec::from_iter(
            calls
                .lines()
                .map(|call| call.split("KUBECONFIG=").take(1).collect::<String>()),
        )
    };
    // The real run first asks which clusters there are.
    assert_eq!(commands(&by_shell), commands(&laptop.calls())[1..]);
    Ok(())
}

#[test]
fn it_keeps_to_its_own_kubeconfig_cluster_and_token_and_leaves_no_file() -> Result<()> {
    let laptop = Laptop::with(&PROGRAMS)?;
    let printed = output(&mut laptop.kind(&[]))?;
    let token = fs::read_to_string(laptop.folder().join("tokens"))?;
    assert!(
        fs::read_to_string(laptop.folder().join("clusterctl.yaml"))?
            .contains(&format!("ACME_TOKEN: {token}"))
    );
    assert_eq!(
        fs::metadata(laptop.folder())?.permissions().mode() & 0o077,
        0
    );
    let release = laptop
        .folder()
        .join("infrastructure-acme")
        .join(dist::VERSION);
    for (file, name) in [
        (release.join(dist::COMPONENTS), "acme-manager"),
        ("deploy/fakecloud.yaml".into(), "fakecloud"),
    ] {
        let image = container(&read(file)?, name)["image"]
            .as_str()
            .unwrap()
            .to_owned();
        assert!(
            laptop
                .calls()
                .lines()
                .any(|call| call.starts_with("kind load") && call.contains(&image)),
            "{image}"
        );
    }
    output(&mut laptop.kind(&["--delete"]))?;
    assert!(!laptop.folder().exists());

    let (calls, name) = (laptop.calls(), laptop.cluster_name()?);
    assert_ne!(name, Laptop::with(&[])?.cluster_name()?);
    assert!(
        calls.contains("kind delete cluster") && !calls.contains("the-users"),
        "{calls}"
    );
    assert!(!calls.contains(token.trim()) && !printed.contains(token.trim()));
    for call in calls.lines() {
        assert!(
            call.contains(&format!(
                "KUBECONFIG={}/kubeconfig",
                laptop.folder().display()
            )),
            "{call}"
        );
        let needs_name = call.starts_with("kind") && !call.starts_with("kind get");
        assert!(
            !needs_name || call.contains(&format!("--name {name} ")),
            "{call}"
        );
    }
    Ok(())
}

#[test]
fn a_failed_step_ends_the_run_and_a_second_run_keeps_the_first_ones_cluster() -> Result<()> {
    let laptop = Laptop::with(&PROGRAMS)?;
    let error = output(laptop.kind(&[]).env("FAIL", "load"))
        .unwrap_err()
        .to_string();
    assert!(
        error.contains("`kind load docker-image") && error.contains("--delete"),
        "{error}"
    );
    assert!(!laptop.calls().contains("kubectl"));

    let token = fs::read(laptop.folder().join("tokens"))?;
    laptop.0.write("clusters", laptop.cluster_name()? + "\n")?;
    let error = output(&mut laptop.kind(&[])).unwrap_err().to_string();
    assert!(
        error.contains("exists; remove it with `cargo dev kind --delete`"),
        "{error}"
    );
    assert_eq!(fs::read(laptop.folder().join("tokens"))?, token);
    Ok(())
}
