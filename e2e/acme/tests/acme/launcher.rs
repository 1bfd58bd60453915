//! `cargo dev` as a newcomer first meets it: what it says, and how little it builds for the demo.

use std::fs;
use std::process::Output;

use acme_e2e::root;
use capi_testbed::{Scratch, cargo_in};

use crate::scene::*;
use crate::tools::succeeded;

const ECHO: &str = r#"fn main() {
    print!("{} {:?}", env!("CARGO_BIN_NAME"), std::env::args().skip(1).collect::<Vec<_>>());
    std::process::exit(7);
}"#;

/// The real alias and launcher, with programs that only repeat their arguments, and so build at once.
struct Toy(Scratch);

impl Toy {
    fn new() -> Result<Self> {
        let folder = Scratch::new()?;
        fs::create_dir(folder.path().join(".cargo"))?;
        let copy = |from, to| folder.write(to, fs::read(root().join(from))?);
        copy(".cargo/config.toml", ".cargo/config.toml")?;
        copy("dev/launcher/src/main.rs", "acme-launcher.rs")?;
        let mut manifest = "[workspace]\n[package]\nname = 'acme-launcher'\nedition = '2024'\n\
                            default-run = 'acme-launcher'\n"
            .to_owned();
        let echoes = ["acme-demo", "acme-dev", "acme-manager", "fakecloud"];
        for name in echoes {
            folder.write(&format!("{name}.rs"), ECHO)?;
        }
        for name in echoes.into_iter().chain(["acme-launcher"]) {
            manifest += &format!("[[bin]]\nname = '{name}'\npath = '{name}.rs'\n");
        }
        folder.write("Cargo.toml", manifest)?;
        Ok(Self(folder))
    }

    fn dev(&self, args: &[&str]) -> Result<Output> {
        let mut cargo = cargo_in(self.0.path());
        cargo.env("CARGO_TARGET_DIR", "else where");
        Ok(cargo.arg("dev").args(args).output()?)
    }

    fn has_built(&self, name: &str) -> bool {
        self.0.path().join("else where/debug").join(name).exists()
    }
}

#[test]
#[ignore = "slow"]
fn the_first_demo_says_what_the_wait_is_for_before_anything_else_and_builds_no_tool() -> Result<()>
{
    let toy = Toy::new()?;
    let first = toy.dev(&["demo", "--once"])?;
    let said = String::from_utf8(first.stderr)?;
    assert!(said.starts_with("Building the provider, "), "{said}");
    assert_eq!(first.stdout, br#"acme-demo ["--once"]"#);
    assert!(toy.has_built("acme-manager") && toy.has_built("fakecloud"));
    assert!(!toy.has_built("acme-dev"));

    let said = String::from_utf8(toy.dev(&["demo"])?.stderr)?;
    assert!(!said.contains("The first time"), "{said}");
    Ok(())
}

#[test]
#[ignore = "slow"]
fn any_other_command_keeps_its_arguments_and_exit_code_and_never_runs_stale() -> Result<()> {
    let toy = Toy::new()?;
    let ran = toy.dev(&["new-provider", "demo", "two words"])?;
    assert_eq!(
        ran.stdout,
        br#"acme-dev ["new-provider", "demo", "two words"]"#
    );
    assert_eq!(ran.status.code(), Some(7));
    assert_eq!(toy.dev(&[])?.stdout, b"acme-dev []");

    toy.0.write("acme-dev.rs", "broken")?;
    let failed = toy.dev(&["generate"])?;
    assert!(!failed.status.success() && failed.stdout.is_empty());
    assert!(String::from_utf8(failed.stderr)?.contains("acme-dev.rs"));
    Ok(())
}

#[test]
fn the_demo_depends_on_neither_the_harness_nor_the_other_tools() -> Result<()> {
    let mut cargo = cargo_in(root());
    cargo.args(["tree", "--offline", "--edges=normal", "--prefix=none"]);
    cargo.args(["acme-demo", "cluster-api-provider-acme", "fakecloud"].map(|it| format!("-p{it}")));
    let tree = succeeded(cargo.output()?)?;
    let has = |name| tree.lines().any(|it| it.split(' ').next() == Some(name));
    assert!(has("capi-testbed"), "{tree}");
    for unused in [
        "capi-conformance",
        "capi-provider-tools",
        "acme-e2e",
        "acme-dev",
    ] {
        assert!(!has(unused), "the demo would wait for {unused}");
    }
    Ok(())
}
