//! `cargo dev upstream`, with a script in place of Go and its specs. `docs/not-run.md` has the real runs.

use super::*;

/// Builds a suite of three specs. One passes, one fails, and one runs only when it is named.
const GO: &str = r#"#!/bin/sh
for program; do :; done
cat > "$program" <<'SUITE'
#!/bin/sh
case "$*" in
  -e2e.list) printf 'Good\nBad pods\nRare on-request\n' ;;
  *-e2e.spec=Good*) ;;
  *) echo "the cause"; exit 1 ;;
esac
SUITE
chmod +x "$program"
"#;

fn upstream(scratch: &Scratch, arguments: &[&str]) -> Result<Command> {
    let go = scratch.write("go", GO)?;
    fs::set_permissions(go, fs::Permissions::from_mode(0o700))?;
    scratch.write("kubeconfig", "")?;
    let mut command = dev(["upstream", "--artifacts", "runs"]);
    command
        .args(arguments)
        .current_dir(scratch.path())
        .env(
            "PATH",
            format!("{}:/usr/bin:/bin", scratch.path().display()),
        )
        .env("ACME_TOKEN", "a-token")
        .env_remove("CAPI_PROGRAMS");
    Ok(command)
}

#[test]
fn each_spec_gets_a_verdict_and_one_failure_fails_the_command() -> Result<()> {
    let scratch = Scratch::new()?;
    let all = upstream(&scratch, &["--kubeconfig", "kubeconfig"])?.output()?;
    let printed = String::from_utf8(all.stdout)?;
    assert!(!all.status.success(), "{printed}");
    for line in [
        "PASS  Good",
        "FAIL  Bad",
        "1 of 2 passed",
        "was not checked",
    ] {
        assert!(printed.contains(line), "{printed}");
    }

    let printed = output(&mut upstream(
        &scratch,
        &["Good", "--kubeconfig", "kubeconfig"],
    )?)?;
    assert!(printed.contains("1 of 1 passed"), "{printed}");
    let first_log = fs::read_to_string(scratch.path().join("runs/1/Bad/spec.log"))?;
    assert_eq!(first_log, "the cause\n");
    Ok(())
}

#[test]
fn what_is_missing_is_named_before_a_spec_runs() -> Result<()> {
    let scratch = Scratch::new()?;
    let mut no_token = upstream(&scratch, &["--kubeconfig", "kubeconfig"])?;
    no_token.env_remove("ACME_TOKEN");
    for (mut command, expected) in [
        (upstream(&scratch, &[])?, "set CAPI_PROGRAMS"),
        (
            upstream(&scratch, &["--kubeconfig", "absent"])?,
            "cannot find --kubeconfig absent",
        ),
        (
            upstream(&scratch, &["Ugly", "--kubeconfig", "kubeconfig"])?,
            "choose from Good, Bad",
        ),
        (no_token, "set ACME_TOKEN"),
    ] {
        let error = output(&mut command).unwrap_err().to_string();
        assert!(error.contains(expected), "{error}");
    }
    assert!(!scratch.path().join("runs").exists());
    Ok(())
}

#[tokio::test]
#[ignore = "slow"]
async fn a_namespace_that_scale_would_delete_stops_the_command() -> Result<()> {
    let (bed, scratch) = (
        capi_testbed::Testbed::start(Default::default()).await?,
        Scratch::new()?,
    );
    let kubeconfig = bed.kubeconfig().to_string_lossy();
    let mut scale = upstream(&scratch, &["Scale", "--kubeconfig", &kubeconfig])?;
    scratch.write("go", GO.replace("Good", "Scale"))?;
    assert!(output(&mut scale)?.contains("1 of 1 passed"));

    bed.objects()?.create_namespace("scale").await?;
    let error = output(&mut scale).unwrap_err().to_string();
    assert!(error.contains("has a namespace scale"), "{error}");
    Ok(())
}
