use std::process::Command;

#[test]
fn the_provider_keeps_the_contract_and_no_rule_is_skipped() {
    let output = Command::new(env!("CARGO_BIN_EXE_acme-dev"))
        .current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/.."))
        .args(["conformance", "run", "--strict"])
        .output()
        .unwrap();
    let progress = String::from_utf8_lossy(&output.stderr);
    let report = String::from_utf8_lossy(&output.stdout);
    print!("{report}");
    assert!(output.status.success(), "{progress}");
    assert!(
        report.contains(" 0 skipped,"),
        "each skipped rule says what conformance.yaml lacks"
    );
}
