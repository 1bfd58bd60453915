use std::{fs, process::Command};

use capi_testbed::{Profile, build_binaries};

#[test]
fn binaries_are_built_once_and_found_wherever_cargo_puts_them() {
    let folder = tempfile::tempdir().unwrap();
    for (name, text) in [
        (
            "Cargo.toml",
            "[package]\nname = 'testbed-toy'\nedition = '2024'\n[workspace]",
        ),
        (".cargo/config.toml", "build.target-dir = 'elsewhere'"),
        ("src/main.rs", "fn main() { print!(\"built\") }"),
    ] {
        let path = folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
    let binaries = build_binaries(folder.path(), Profile::Dev).unwrap();
    assert_eq!(
        Command::new(binaries.path("testbed-toy").unwrap())
            .output()
            .unwrap()
            .stdout,
        b"built"
    );
    assert!(
        binaries
            .path("typo")
            .unwrap_err()
            .to_string()
            .contains("testbed-toy")
    );

    fs::write(folder.path().join("src/main.rs"), "broken").unwrap();
    build_binaries(folder.path(), Profile::Dev).unwrap();
    let error = build_binaries(folder.path(), Profile::Release)
        .unwrap_err()
        .to_string();
    assert!(error.contains("src/main.rs"), "{error}");
}
