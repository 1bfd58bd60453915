use std::process::Command;

#[test]
fn the_provider_keeps_the_contract() {
    let status = Command::new(env!("CARGO_BIN_EXE_acme-dev"))
        .arg("conformance")
        .status()
        .unwrap();
    assert!(status.success(), "see the report above");
}
