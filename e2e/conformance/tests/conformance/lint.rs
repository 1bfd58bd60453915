//! `lint` on files as they are published, on good providers of other shapes, and on bad input.

use std::fs;

use serde_json::{Value, json};

use crate::{
    lint_proofs::{add_rule, own_group, v1beta1},
    support::{Output, Release, call, lint_path, lint_stdin, toy},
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
    let shapes: [fn(&mut Release); _] = [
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
        |release| {
            v1beta1(release);
            release.remove("ToyMachinePoolTemplate");
        },
        |release| own_group(release, json!(["*"])),
        |release| {
            *release.field("ToyMachine", "status") =
                json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true})
        },
        |release| {
            add_rule(
                release,
                "ToyClusterTemplate",
                "spec.template.spec",
                "self == oldSelf",
            )
        },
        |release| add_rule(release, "ToyMachine", "spec.providerID", "self == oldSelf"),
        |release| {
            add_rule(
                release,
                "ToyMachine",
                "spec",
                "!has(oldSelf.providerID) || self == oldSelf",
            )
        },
        |release| release.metadata["kind"] = Value::Null,
        |release| release.metadata["releaseSeries"][0]["major"] = Value::Null,
        // As on the contract's page: core neither makes nor deletes a cluster's template.
        |release| {
            own_group(release, json!(["get", "list", "patch", "update", "watch"]));
            let resources = [
                "toyclusters",
                "toymachines",
                "toymachinetemplates",
                "toymachinepools",
                "toymachinepooltemplates",
            ];
            let rule = json!({"apiGroups": ["toy.example.com"], "resources": resources, "verbs": ["create", "delete"]});
            release.components.last_mut().unwrap()["rules"]
                .as_array_mut()
                .unwrap()
                .push(rule);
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
        assert_eq!((bases.with("fail"), bases.code), (vec![], 2));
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

#[test]
fn no_empty_input_passes() {
    let folder = Release::good().write();
    let path = |name: &str| folder.path().join(name).display().to_string();
    let components = path("infrastructure-components.yaml");
    let refused = |arguments: &[&str]| {
        let output = call(&[&["lint"], arguments].concat());
        assert!(
            output.code == 2 && output.err.contains("nothing to check"),
            "{arguments:?}: {output:?}"
        );
    };
    refused(&["-", &path("metadata.yaml")]);
    for content in ["", "# nothing\n---\n", "{apiVersion: v1, kind: Namespace}"] {
        fs::write(&components, content).unwrap();
        refused(&[&components, &path("metadata.yaml")]);
        refused(&[&path("")]);
    }
    fs::remove_file(&components).unwrap();
    refused(&[&path("")]);
    assert_eq!(call(&["lint", &path("metadata.yaml")]).code, 0);
}

#[test]
fn a_template_is_read_as_clusterctl_reads_it() {
    let folder = Release::good().write();
    let template = "apiVersion: cluster.x-k8s.io/v1beta2
kind: Cluster
metadata:
  name: ${CLUSTER_NAME:0:8}
  labels:
    a: b
    ${MORE_LABELS}
  finalizers: ${LIST:-
    - a
  }
---
kind: Namespace
";
    fs::write(folder.path().join("cluster-template.yaml"), template).unwrap();
    let output = lint_path(folder.path(), JSON);
    assert_eq!(
        output.with("fail"),
        ["cluster-template-namespace"],
        "{output:?}"
    );
    assert!(output.out.contains(&format!(
        "cluster-template.yaml:{} Namespace",
        template.lines().count()
    )));
}

#[test]
fn other_peoples_yaml_in_a_folder_is_left_out_with_a_note_and_the_providers_own_is_not() {
    let folder = Release::good().write();
    let write = |name: &str, text: &str| fs::write(folder.path().join(name), text).unwrap();
    fs::create_dir_all(folder.path().join("chart/templates")).unwrap();
    write("chart/Chart.yaml", "name: toy");
    write(
        "chart/templates/components.yaml",
        "{{- if .Values.a }}\nkind: A\n{{- end }}",
    );
    write("playbook.yml", "a: b: c");
    let output = lint_path(folder.path(), JSON);
    assert_clean(&output);
    let notes = output.json()["notes"].to_string();
    assert!(
        notes.contains("templates (a Helm chart's templates)")
            && notes.contains("playbook.yml (bad YAML"),
        "{notes}"
    );

    write("cluster-template-broken.yaml", "a: b: c");
    assert_eq!(
        lint_path(folder.path(), JSON).with("fail"),
        ["cluster-template-valid"]
    );
    write(
        "crd.yaml",
        "kind: CustomResourceDefinition\nopenAPIV3Schema: b: c",
    );
    assert_eq!(lint_path(folder.path(), JSON).code, 2);
}

#[test]
fn a_folder_that_is_named_after_a_version_needs_that_series() {
    let repository = tempfile::tempdir().unwrap();
    for (version, failed) in [("v0.10.3", 0), ("v0.9.0", 1), ("v0.11.0-rc.1", 1)] {
        let folder = repository.path().join(version);
        fs::rename(Release::good().write().keep(), &folder).unwrap();
        assert_eq!(
            lint_path(&folder, JSON).with("fail"),
            vec!["metadata-contract"; failed],
            "{version}"
        );
    }
}

#[test]
fn kustomizes_sources_are_not_judged_as_a_release() {
    let folder = Release::good().write();
    let write = |name: &str, text: &str| {
        let path = folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    };
    let mut unlabelled = Release::good();
    *unlabelled.labels("ToyMachine") = Value::Null;
    write("config/kustomization.yaml", "resources: [crd]");
    write(
        "config/crd/machines.yaml",
        &unlabelled.get("ToyMachine").to_string(),
    );
    write(
        "config/flavours/cluster-template.yaml",
        "# ${a.b}\nkind: Cluster\n---\nkind: Namespace",
    );
    write("config/components.yaml", "# kind: Deployment");
    write(
        "kustomization.yaml",
        "resources:\n# - cluster-template-patch.yaml",
    );
    write(
        "test/core/metadata.yaml",
        "releaseSeries: [{major: 9, minor: 9, contract: v9}]",
    );
    write("cluster-template-patch.yaml", "a: b: c");
    write("cluster-template-off.yaml", "# kind: Cluster");
    let output = lint_path(folder.path(), JSON);
    assert_clean(&output);
    assert!(output.out.contains("config, but for their CRDs"));

    fs::remove_file(folder.path().join("infrastructure-components.yaml")).unwrap();
    let output = lint_path(
        folder.path(),
        &[
            "-o",
            "json",
            "--only",
            "crd-contract-label,field-provider-id",
        ],
    );
    assert_eq!(output.with("skip"), ["crd-contract-label"]);
    assert_eq!(output.with("pass"), ["field-provider-id"]);
}

#[test]
fn a_kind_of_any_name_is_known_by_its_fields_or_by_what_refers_to_it() {
    let renamed = |from: &str, to: &str| {
        let mut release = Release::good();
        for object in &mut release.components {
            let text = object.to_string().replace(from, to);
            *object = text
                .replace(&from.to_lowercase(), &to.to_lowercase())
                .parse()
                .unwrap();
        }
        release
    };
    let mut pool = renamed("ToyMachinePool", "ToyFleet");
    pool.drop_field("ToyFleet", "status.replicas");
    assert_eq!(pool.lint(JSON).with("fail"), ["field-pool-replicas"]);

    pool.drop_field("ToyFleet", "spec.providerIDList");
    assert_clean(&pool.lint(JSON));
    let reference = json!({"apiGroup": "infrastructure.cluster.x-k8s.io", "kind": "ToyFleet"});
    let spec = json!({"template": {"spec": {"infrastructureRef": reference}}});
    pool.template.push(
        json!({"apiVersion": "cluster.x-k8s.io/v1beta2", "kind": "MachinePool", "spec": spec}),
    );
    assert_eq!(
        pool.lint(JSON).with("fail"),
        ["field-pool-provider-ids", "field-pool-replicas"]
    );

    let mut cluster = renamed("ToyCluster", "ToySite");
    cluster.drop_field("ToySite", "status.initialization");
    assert_eq!(
        cluster.lint(JSON).with("fail"),
        ["field-cluster-provisioned"]
    );
}
