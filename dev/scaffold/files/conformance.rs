use std::process::Command;

/// `--strict` fails on any rule that is broken, and on a MUST rule that `conformance.yaml` leaves unchecked.
#[test]
fn the_provider_keeps_the_contract() {
    let output = Command::new(env!("CARGO_BIN_EXE_acme-dev"))
        .current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/.."))
        .args(["conformance", "run", "--strict"])
        .output()
        .unwrap();
    print!("{}", String::from_utf8_lossy(&output.stdout));
    let progress = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{progress}");
}
