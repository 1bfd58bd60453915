//! The cluster templates and the class. `real_capi` and `cargo dev upstream` run them.

use super::*;

#[test]
fn the_class_can_be_applied_over_the_released_one() -> Result<()> {
    let released = read("e2e/acme/tests/acme/packaging/v0.1.0/clusterclass-acme.yaml")?;
    let shipped = read("deploy/clusterclass-acme.yaml")?;
    for old in released.iter().filter(|it| it.kind().ends_with("Template")) {
        let is_same = |new: &&Manifest| new.kind() == old.kind() && new.name() == old.name();
        if let Some(new) = shipped.iter().find(is_same) {
            assert_eq!(
                new.value, old.value,
                "{new} is immutable: give it a new name"
            );
        }
    }

    let variables = |objects| find(objects, "ClusterClass", "acme")["spec"]["variables"].as_array();
    let (old, new) = (variables(&released).unwrap(), variables(&shipped).unwrap());
    for variable in old {
        assert!(new.contains(variable), "Clusters may set {variable}");
    }
    for variable in new.iter().filter(|variable| !old.contains(variable)) {
        assert_eq!(variable["required"], false, "no Cluster sets {variable}");
    }
    Ok(())
}

#[test]
fn both_flavours_name_the_credentials_secret_after_the_cluster_or_as_asked() -> Result<()> {
    let usual = Variables::lenient().set("CLUSTER_NAME", "c");
    let asked = usual.clone().set("ACME_CREDENTIALS_SECRET", "shared");
    for (variables, name) in [(usual, "c-credentials"), (asked, "shared")] {
        let read = |file| manifest::read(root().join("deploy").join(file), &variables);
        let plain = read("cluster-template.yaml")?;
        find(&plain, "Secret", name);
        assert_eq!(
            find(&plain, "AcmeCluster", "c")["spec"]["identityRef"]["name"],
            name
        );

        let topology = read("cluster-template-topology.yaml")?;
        find(&topology, "Secret", name);
        assert_eq!(
            find(&topology, "Cluster", "c")["spec"]["topology"]["variables"][0],
            json!({"name": "credentialsSecret", "value": name})
        );
    }
    Ok(())
}
