//! `cargo dev kind`, with scripts in place of its four programs: no container engine is needed, or touched.

use super::*;

pub const PROGRAMS: [&str; 4] = ["clusterctl", "docker", "kind", "kubectl"];

/// A user who has a cluster and a cloud of their own.
pub struct Laptop(Scratch);

impl Laptop {
    /// Each script notes its call. `kind` lists the clusters in the file `clusters`, and `kubectl` the Pods in `pods`.
    pub fn with(programs: &[&str]) -> Result<Self> {
        let scratch = Scratch::new()?;
        let script = r#"#!/bin/sh
            echo "${0##*/} $* KUBECONFIG=$KUBECONFIG $ACME_TOKEN$ACME_CLOUD_ENDPOINT" >> "$LAPTOP/calls"
            case "$1 $2" in "get clusters" | "get pods") /bin/cat "$LAPTOP/$2"; esac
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
        scratch.write("pods", "")?;
        Ok(Self(scratch))
    }

    pub fn kind(&self, flags: &[&str]) -> Command {
        let mut command = dev(["kind"]);
        command
            .args(flags)
            .envs([("PATH", self.0.path()), ("LAPTOP", self.0.path())]);
        command.env("CARGO_TARGET_DIR", self.0.path().join("it's a target"));
        command.env_remove("KIND_EXPERIMENTAL_PROVIDER");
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
            .split_whitespace()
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
    // The real run also checks its tools, and builds the images.
    let calls = laptop.calls();
    let is_more = |call: &&str| {
        ["docker info", "kind get", "docker build"]
            .iter()
            .any(|it| call.starts_with(it))
    };
    assert_eq!(
        Vec::from_iter(by_shell.lines()),
        Vec::from_iter(calls.lines().filter(|call| !is_more(call)))
    );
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
    let release = laptop.folder().join("infrastructure-acme").join(VERSION);
    for (file, name) in [
        (release.join(dist::COMPONENTS), "acme-manager"),
        (laptop.folder().join("fakecloud.yaml"), "fakecloud"),
    ] {
        let image = container(&read(file)?, name)["image"]
            .as_str()
            .unwrap()
            .to_owned();
        assert!(
            laptop
                .calls()
                .lines()
                .any(|call| call.starts_with("docker save") && call.contains(&image)),
            "{image}"
        );
    }
    output(&mut laptop.kind(&["--delete"]))?;
    assert!(!laptop.folder().exists());

    let (calls, name) = (laptop.calls(), laptop.cluster_name()?);
    assert_ne!(name, Laptop::with(&[])?.cluster_name()?);
    assert!(
        calls.contains(&format!(
            "image rm --force example.com/acme/acme-manager:{name} "
        )),
        "{calls}"
    );
    assert!(!calls.contains(token.trim()) && !printed.contains(token.trim()));
    // The engine has no use for a kubeconfig.
    for call in calls.lines().filter(|call| !call.starts_with("docker")) {
        assert!(
            call.contains(&format!(
                "KUBECONFIG={}/kubeconfig",
                laptop.folder().display()
            )),
            "{call}"
        );
        assert!(!call.contains("the-users"), "{call}");
        let needs_name = call.starts_with("kind") && !call.starts_with("kind get");
        assert!(
            !needs_name || call.contains(&format!("--name {name} ")),
            "{call}"
        );
    }
    Ok(())
}

#[test]
fn a_failure_shows_the_pod_that_is_not_ready_and_a_second_run_goes_on() -> Result<()> {
    let laptop = Laptop::with(&["clusterctl", "podman", "kind", "kubectl"])?;
    let pod = |name: &str, ready: bool| json!({"metadata": {"namespace": "n", "name": name}, "status": {"containerStatuses": [{"ready": ready}]}});
    let pods = json!({"items": [pod("well", true), pod("ill", false)]});
    laptop.0.write("pods", pods.to_string())?;
    let error = output(laptop.kind(&["--engine=podman"]).env("FAIL", "init"))
        .unwrap_err()
        .to_string();
    assert!(
        error.contains("`clusterctl init") && error.contains("run this again."),
        "{error}"
    );
    let calls = laptop.calls();
    assert!(
        calls.contains("logs --tail 30 pod/ill")
            && !calls.contains("pod/well")
            && !calls.contains("generate"),
        "{calls}"
    );

    // It keeps the cluster, the token and the engine.
    let token = fs::read(laptop.folder().join("tokens"))?;
    laptop.0.write("clusters", laptop.cluster_name()? + "\n")?;
    fs::write(laptop.folder().join("kubeconfig"), "")?;
    laptop.0.write("calls", "")?;
    assert!(output(&mut laptop.kind(&[]))?.contains("demo is available"));
    let calls = laptop.calls();
    assert!(
        !calls.contains("kind delete") && !calls.contains("kind create"),
        "{calls}"
    );
    assert_eq!(fs::read(laptop.folder().join("tokens"))?, token);

    // A cluster that kind did not finish has no kubeconfig, and is made again.
    fs::remove_file(laptop.folder().join("kubeconfig"))?;
    let printed = output(&mut laptop.kind(&[]))?;
    assert!(printed.starts_with("+ kind delete") && printed.contains("+ kind create"));

    fs::remove_dir_all(laptop.folder())?;
    let error = output(&mut laptop.kind(&["--engine=podman"]))
        .unwrap_err()
        .to_string();
    assert!(error.contains("has lost its files"), "{error}");
    Ok(())
}
