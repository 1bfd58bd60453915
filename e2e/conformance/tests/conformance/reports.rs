//! Formats, selection, waivers, exit codes and the catalogue.

use std::{collections::BTreeSet, fs};

use crate::support::{Release, call, lint_path, lint_stdin};

/// Fails one MUST rule, `crd-scope`, which quotes `scope`.
fn with_scope(scope: &str) -> Release {
    let mut release = Release::good();
    release.get("ToyMachine")["spec"]["scope"] = scope.into();
    release
}

#[test]
fn only_must_rules_set_the_exit_code_unless_strict() {
    let mut release = Release::good();
    release.remove("ToyClusterTemplate");
    assert_eq!(
        (release.lint(&[]).code, release.lint(&["--strict"]).code),
        (0, 1)
    );
    assert_eq!(with_scope("Cluster").lint(&[]).code, 1);
}

#[test]
fn a_failure_shows_what_was_expected_what_was_seen_and_the_fix() {
    let text = with_scope("Cluster").lint(&[]).out;
    for part in [
        "FAIL crd-scope (MUST)",
        "Expected: The CRD is namespaced.",
        "the scope is \"Cluster\"",
        "Fix:      Set `spec.scope",
    ] {
        assert!(text.contains(part), "{part}: {text}");
    }
}

#[test]
fn a_waived_failure_stays_visible_in_every_format() {
    for format in ["text", "json", "junit", "markdown"] {
        let output = with_scope("Cluster").lint(&[
            "-o",
            format,
            "--strict",
            "--waive",
            "crd-scope=fixed in the next release",
        ]);
        assert!(
            output.code == 0 && output.out.contains("fixed in the next release"),
            "{output:?}"
        );
    }
    assert!(
        Release::good()
            .lint(&["--waive", "crd-scope=old"])
            .out
            .contains("crd-scope passes: its waiver can go")
    );
    assert_eq!(Release::good().lint(&["--waive", "crd-scope= "]).code, 2);
}

#[test]
fn only_and_skip_select_rules_and_refuse_typos() {
    let release = with_scope("Cluster");
    let only = release.lint(&["-o", "json", "--only", "metadata-*,crd-name"]);
    assert_eq!(
        (only.with("pass"), only.code),
        (
            [
                "crd-name",
                "metadata-format",
                "metadata-contract",
                "metadata-matches-crds"
            ]
            .map(String::from)
            .into(),
            0
        )
    );
    let skip = release.lint(&["-o", "json", "--skip", "crd-scope"]);
    assert_eq!(
        (skip.with("skip"), skip.code),
        (vec!["crd-scope".to_owned()], 0)
    );
    let typo = release.lint(&["--only", "crd-scop"]);
    assert!(
        typo.code == 2 && typo.err.contains("did you mean crd-scope?"),
        "{typo:?}"
    );
    assert_eq!(release.lint(&["--only", "machine-finalizer"]).code, 2);
}

#[test]
fn a_providers_text_stays_text() {
    let mut release = Release::good();
    release.get("ToyMachine")["spec"]["names"]["listKind"] =
        "\u{1b}[2J\u{7}\u{202e}</failure>]]><b>|\n[a](http://b)".into();
    let [text, junit, markdown] =
        ["text", "junit", "markdown"].map(|format| lint_stdin(release.text(), &["-o", format]).out);
    for report in [&text, &junit, &markdown] {
        assert!(
            !report.contains(['\u{1b}', '\u{7}', '\u{202e}']),
            "{report}"
        );
    }
    assert!(
        text.contains(r"\u{1b}[2J\u{7}\u{202e}</failure>]]><b>|\n[a]"),
        "{text}"
    );
    assert!(
        junit.matches("</failure>").count() == 1 && junit.contains("&lt;b&gt;"),
        "{junit}"
    );
    assert!(
        markdown.contains(r"&lt;b&gt;\|\\n\[a\](http\://b) |"),
        "{markdown}"
    );
}

#[test]
fn one_command_writes_several_reports() {
    let folder = tempfile::tempdir().unwrap();
    let xml = folder.path().join("out.xml");
    let output = with_scope("Cluster").lint(&["--report", &format!("junit={}", xml.display())]);
    assert!(
        output.out.contains("FAIL crd-scope")
            && fs::read_to_string(xml).unwrap().contains(r#"failures="1""#)
    );
    let unwritable =
        Release::good().lint(&["--report", &format!("json={}", folder.path().display())]);
    assert!(
        unwritable.code == 2 && unwritable.err.contains("cannot write the report"),
        "{unwritable:?}"
    );
}

#[test]
fn a_report_never_takes_the_place_of_an_input_or_of_another_report() {
    let folder = Release::good().write();
    let path = |name: &str| folder.path().join(name);
    let metadata = fs::read(path("metadata.yaml")).unwrap();
    std::os::unix::fs::symlink(path("metadata.yaml"), path("link")).unwrap();
    let report = |name: &str| format!("--report=json={}", path(name).display());
    for (input, reports) in [
        ("metadata.yaml", vec![report("metadata.yaml")]),
        ("", vec![report("link")]),
        ("", vec![report("out.json"), report("./out.json")]),
    ] {
        let output = lint_path(
            &path(input),
            &Vec::from_iter(reports.iter().map(String::as_str)),
        );
        assert!(
            output.code == 2 && output.err.contains("give --report another file"),
            "{output:?}"
        );
    }
    let config = "{components: infrastructure-components.yaml, cluster: {apiVersion: a, kind: A}, machine: {apiVersion: a, kind: B}}";
    fs::write(path("config"), config).unwrap();
    for input in ["config", "infrastructure-components.yaml", "metadata.yaml"] {
        let output = call(&["run", path("config").to_str().unwrap(), &report(input)]);
        assert!(
            output.err.contains("give --report another file"),
            "{output:?}"
        );
    }
    assert_eq!(fs::read(path("metadata.yaml")).unwrap(), metadata);
    // Its own last report is no input.
    for _ in 0..2 {
        assert_eq!(lint_path(folder.path(), &[&report("out.json")]).code, 0);
    }
}

#[test]
fn a_must_rule_that_was_not_checked_is_no_success_unless_the_user_named_it() {
    let crd = Release::good().get("ToyMachine").to_string();
    let plain = lint_stdin(&crd, &[]);
    let named = "MUST rules not checked: template-for-machine (one CRD was given alone";
    assert!(
        plain.out.contains(named) && plain.err.contains("--skip template-for-machine"),
        "{plain:?}"
    );
    for (arguments, code) in [
        (&[][..], 2),
        (&["--strict"], 2),
        (&["--strict", "--skip", "template-for-machine"], 0),
        (&["--waive", "template-for-machine=in another file"], 0),
    ] {
        assert_eq!(lint_stdin(&crd, arguments).code, code, "{arguments:?}");
    }
    assert_eq!(
        lint_stdin(crd.replace("Namespaced", "Cluster"), &[]).code,
        1
    );
}

#[test]
fn markdown_leads_with_the_failures() {
    let page = with_scope("Cluster").lint(&["-o", "markdown"]).out;
    assert!(
        page.lines()
            .nth(2)
            .unwrap()
            .starts_with("**`crd-scope` (MUST) fails.**"),
        "{page}"
    );
}

#[test]
fn rules_have_distinct_ids_and_explain_themselves() {
    let rules = call(&["rules", "-o", "json"]).json();
    let ids: BTreeSet<_> = rules
        .as_array()
        .unwrap()
        .iter()
        .map(|rule| rule["id"].as_str().unwrap())
        .collect();
    assert!(ids.len() >= 50 && ids.len() == rules.as_array().unwrap().len());
    let one = call(&["rules", "machine-finalizer"]).out;
    assert!(
        ["SHOULD", "Checks:", "Fix:", "infra-machine#normal-resource"]
            .iter()
            .all(|part| one.contains(part)),
        "{one}"
    );
    assert_eq!(call(&["rules", "nonsense"]).code, 2);
}

#[test]
fn it_prints_its_version_help_and_completions() {
    capi_conformance::command().debug_assert();
    assert_eq!(
        call(&["--version"]).out,
        format!("capi-conformance {}\n", env!("CARGO_PKG_VERSION"))
    );
    assert!(call(&["--help"]).out.contains("Examples:"));
    assert!(call(&["completions", "bash"]).out.contains("--strict"));
}
