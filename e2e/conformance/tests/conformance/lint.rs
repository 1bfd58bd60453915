//! `lint` on files as they are published, on good providers of other shapes, and on bad input.

use std::fs;

use serde_json::{Value, json};

use crate::{
    lint_proofs::{own_group, v1beta1},
    support::{Output, Release, call, lint_stdin, toy},
};

const JSON: &[&str] = &["-o", "json", "--strict"];

#[track_caller]
fn assert_clean(output: &Output) {
    assert_eq!(
        (output.with("fail"), output.with("skip"), output.code),
        (vec![], vec![], 0),
        "{}",
        output.out
    );
}

#[test]
fn every_way_of_saving_a_file_gives_the_same_verdicts() {
    let yaml = fs::read_to_string(toy("infrastructure-components.yaml"))
        .unwrap()
        .replacen("Namespaced", "Cluster", 1);
    let plain = lint_stdin(&yaml, JSON);
    assert_eq!(plain.with("fail"), ["crd-scope"]);
    let mut release = Release::good();
    release.remove("ToyMachinePool");
    release.get("ToyMachine")["spec"]["scope"] = "Cluster".into();
    for variant in [
        format!("\u{feff}{}", yaml.replace('\n', "\r\n")),
        format!("---\n# nothing\n---\n{yaml}---\n\n---\n"),
        yaml.replace("served: true", "served: ${SERVED:=true}")
            .replace("app: toy", "app: ${NO_DEFAULT}"),
        json!({"apiVersion": "v1", "kind": "List", "items": release.components}).to_string(),
    ] {
        let output = lint_stdin(variant, JSON);
        assert_eq!(
            (output.with("pass"), output.with("fail")),
            (plain.with("pass"), plain.with("fail"))
        );
    }
}

#[test]
fn a_failure_names_the_file_and_line() {
    let yaml = fs::read_to_string(toy("infrastructure-components.yaml")).unwrap();
    let line = 1 + yaml
        .lines()
        .position(|line| line.contains("providerID"))
        .unwrap();
    let output = lint_stdin(
        yaml.replace("providerID: {type: string}", "providerID: {type: integer}"),
        &[],
    );
    assert!(
        output.out.contains(&format!(
            "stdin:{line} ToyMachine: spec.providerID is an integer, not a string"
        )),
        "{output:?}"
    );
}

#[test]
fn good_providers_of_other_shapes_raise_no_alarm() {
    let shapes: [fn(&mut Release); 5] = [
        |release| {
            let mut crd: Value = release
                .get("ToyMachine")
                .to_string()
                .replace("achine", "achinepoolmachine")
                .parse()
                .unwrap();
            crd["spec"]["names"]["kind"] = "ToyMachinePoolMachine".into();
            release.components.push(crd);
            release.field("ToyMachinePoolMachine", "spec")["required"] = json!(["providerID"]);
        },
        v1beta1,
        |release| own_group(release, json!(["*"])),
        |release| {
            *release.field("ToyMachine", "status") =
                json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true})
        },
        |release| {
            release.field("ToyMachineTemplate", "spec.template.spec")["x-kubernetes-validations"] =
                json!([{"rule": "self.cloud == oldSelf.cloud"}]);
        },
    ];
    for shape in shapes {
        let mut release = Release::good();
        shape(&mut release);
        assert_clean(&release.lint(JSON));
    }
}

#[test]
fn kinds_with_no_part_in_the_contract_are_left_alone() {
    let mut release = Release::good();
    for (group, kind) in [
        ("infrastructure.cluster.x-k8s.io", "ToyClusterIdentity"),
        ("infrastructure.cluster.x-k8s.io", "ToyRemediationTemplate"),
        ("infrastructure.cluster.x-k8s.io", "ToyVirtualMachine"),
        ("containerservice.example.com", "ManagedCluster"),
        ("cluster.x-k8s.io", "Machine"),
    ] {
        let mut crd = release.get("ToyMachinePool").clone();
        crd["spec"] =
            json!({"group": group, "scope": "Cluster", "names": {"kind": kind, "plural": "odd"}});
        release.components.push(crd);
    }
    assert_clean(&release.lint(JSON));
}

#[test]
fn a_folder_of_kustomize_bases_skips_the_label_and_checks_the_rest() {
    let lint = |mut release: Release| {
        let folder = tempfile::tempdir().unwrap();
        for (index, crd) in release
            .components
            .iter_mut()
            .filter(|o| o["kind"] == "CustomResourceDefinition")
            .enumerate()
        {
            crd["metadata"]["labels"] = Value::Null;
            crd["metadata"]["annotations"] =
                json!({"controller-gen.kubebuilder.io/version": "v0.19.0"});
            fs::write(folder.path().join(format!("{index}.yaml")), crd.to_string()).unwrap();
        }
        (
            call(&["lint", folder.path().to_str().unwrap(), "-o", "json"]),
            release.lint(JSON),
        )
    };
    let (mut old, mut broken) = (Release::good(), Release::good());
    v1beta1(&mut old);
    *old.field("ToyCluster", "status.initialization.provisioned") = json!({"type": "boolean"});
    for (bases, published) in [lint(Release::good()), lint(old)] {
        assert_eq!((bases.with("fail"), bases.code), (vec![], 0));
        assert_eq!(
            bases.with("skip"),
            ["crd-contract-label", "crd-contract-version"]
        );
        assert!(
            published
                .with("fail")
                .contains(&"crd-contract-label".to_owned())
        );
    }
    broken.drop_field("ToyMachine", "spec.providerID");
    assert_eq!(lint(broken).0.with("fail"), ["field-provider-id"]);
}

#[test]
fn bad_input_is_refused_with_its_cause() {
    let bomb: String = (1..40)
        .map(|n| format!("a{n}: &a{n} [*a{0}, *a{0}, *a{0}]\n", n - 1))
        .collect();
    for (input, cause) in [
        ("kind: A\nspec:\n\tscope: 1\n".to_owned(), "stdin:3: "),
        (
            format!("a0: &a0 text\n{bomb}"),
            "aliases expand past the limit",
        ),
        (" ".repeat(33 << 20), "larger than the limit of 32 MiB"),
        (String::new(), "nothing to check"),
        (
            "apiVersion: v1\nkind: ConfigMap\n".to_owned(),
            "nothing to check",
        ),
    ] {
        let output = lint_stdin(input, &[]);
        assert!(
            output.code == 2 && output.err.contains(cause) && output.out.is_empty(),
            "{cause}: {output:?}"
        );
    }
    let missing = call(&["lint", "no-such-file.yaml"]);
    assert!(
        missing.code == 2 && missing.err.contains("no-such-file.yaml: No such file"),
        "{missing:?}"
    );
}

#[test]
fn a_crd_with_any_part_of_the_wrong_type_gets_a_verdict() {
    let parts = [
        "/metadata",
        "/metadata/labels",
        "/spec/versions",
        "/spec/versions/0",
        "/spec/versions/0/schema/openAPIV3Schema",
    ];
    for (part, junk) in parts
        .into_iter()
        .flat_map(|part| [json!(7), json!([[]])].map(|junk| (part, junk)))
    {
        let mut release = Release::good();
        *release.get("ToyMachine").pointer_mut(part).unwrap() = junk;
        let output = release.lint(&[]);
        assert_eq!(output.code, 1, "{part}: {output:?}");
    }
}
