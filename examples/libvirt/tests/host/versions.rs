//! Objects read whole at either version.

use anyhow::Result;
use capi_provider_runtime::crd::convert;
use cluster_api_provider_libvirt::api;
use proptest::collection::vec;
use proptest::option;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use serde_json::{Value, json};

use crate::world::{API_VERSION as NEW, World, pool};

const OLD: &str = "infrastructure.cluster.x-k8s.io/v1alpha1";

fn any_pool() -> impl Strategy<Value = Value> {
    ".{1,9}".prop_map(|name| json!({"apiGroup": "ipam", "kind": "Pool", "name": name}))
}

/// The fields that both versions have, with these. One that is `None` is left out.
fn any_spec(own: impl Strategy<Value = Value>) -> impl Strategy<Value = Value> {
    let (text, number) = (|| option::of(".{1,9}"), || option::of(1..255));
    (own, ".{1,9}", text(), text(), number(), number()).prop_map(|(mut spec, image, id, network, cpus, disk)| {
        let fields = spec.as_object_mut().unwrap();
        let common = json!({"image": image, "providerID": id, "network": network, "cpus": cpus, "diskGiB": disk});
        fields.extend(common.as_object().unwrap().clone());
        fields.retain(|_, value| !value.is_null());
        spec
    })
}

fn comes_back_whole(specs: impl Strategy<Value = Value>, from: &str, by_way_of: &str) {
    let (crds, rng_seed) = (api::crds(), RngSeed::Fixed(0));
    let config = Config {
        rng_seed,
        failure_persistence: None,
        ..Config::default()
    };
    let check = |spec: Value| {
        let template = json!({"template": {"metadata": {"labels": {"a": "b"}}, "spec": spec}});
        for (kind, spec) in [
            ("LibvirtMachine", spec),
            ("LibvirtMachineTemplate", template),
        ] {
            let metadata = json!({"name": "m", "annotations": {"theirs": "kept"}});
            let object = json!({"apiVersion": from, "kind": kind, "metadata": metadata, "spec": spec, "status": {"ready": true}});
            let there = convert(&crds, object.clone(), by_way_of).unwrap();
            prop_assert_ne!(&there["spec"], &object["spec"]);
            prop_assert_eq!(convert(&crds, there, from).unwrap(), object);
        }
        Ok(())
    };
    TestRunner::new(config)
        .run(&any_spec(specs), check)
        .unwrap();
}

#[test]
fn any_object_comes_back_whole_from_the_other_version() {
    let old = (option::of(1..=4096), any_pool())
        .prop_map(|(gib, pool)| json!({"memoryGiB": gib, "addressPool": pool}));
    comes_back_whole(old, OLD, NEW);
    let mib = || option::of(16..=4194304);
    let new = (mib(), mib(), vec(any_pool(), 1..=2), option::of(vec(".{1,9}", 0..=3))).prop_map(|(mib, most, pools, servers)| {
        json!({"memoryMiB": mib, "maxMemoryMiB": most, "addressPools": pools, "nameservers": servers})
    });
    comes_back_whole(new, NEW, OLD);
}

fn at(version: &str, object: &Value) -> Value {
    let mut object = object.clone();
    object["apiVersion"] = version.into();
    object
}

#[tokio::test]
async fn on_a_real_api_server_an_old_client_loses_nothing() -> Result<()> {
    let world = World::new("versions").await?;
    let objects = &world.objects;
    let read = async |version, object: &Value| {
        anyhow::Ok(objects.get(&at(version, object)).await?.unwrap()["spec"].take())
    };

    // For a moment the old version is the one that is stored, as it was before the new one existed.
    let crd = json!({"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": {"name": "libvirtmachinetemplates.infrastructure.cluster.x-k8s.io"}});
    let store_at = async |stored: &str| {
        let mut versions = objects.get(&crd).await?.unwrap()["spec"]["versions"].take();
        for version in versions.as_array_mut().unwrap() {
            version["storage"] = (version["name"] == stored).into();
        }
        objects
            .patch(&crd, json!({"spec": {"versions": versions}}))
            .await
    };
    store_at("v1alpha1").await?;
    let spec = json!({"template": {"spec": {"image": "a", "memoryGiB": 3, "addressPool": pool()}}});
    let old = at(OLD, &world.object("LibvirtMachineTemplate", "old", spec));
    objects.create(&old).await?;
    store_at("v1alpha2").await?;
    assert_eq!(
        read(NEW, &old).await?["template"]["spec"],
        json!({"image": "a", "memoryMiB": 3072, "addressPools": [pool()]})
    );
    objects
        .patch(
            &at(NEW, &old),
            json!({"metadata": {"labels": {"stored": "anew"}}}),
        )
        .await?;
    assert_eq!(read(OLD, &old).await?, old["spec"]);

    let mut spec = json!({"image": "a", "memoryMiB": 1500, "maxMemoryMiB": 9000, "addressPools": [pool(), pool()], "nameservers": ["::1"]});
    let new = objects
        .create(&world.object("LibvirtMachine", "new", spec.clone()))
        .await?;
    assert_eq!(
        read(OLD, &new).await?,
        json!({"image": "a", "memoryGiB": 2, "addressPool": pool()})
    );
    objects
        .apply(&at(
            OLD,
            &world.object("LibvirtMachine", "new", json!({"cpus": 5})),
        ))
        .await?;
    spec["cpus"] = 5.into();
    assert_eq!(read(NEW, &new).await?, spec);
    objects
        .patch(&at(OLD, &new), json!({"spec": {"memoryGiB": 4}}))
        .await?;
    spec["memoryMiB"] = 4096.into();
    assert_eq!(read(NEW, &new).await?, spec);
    Ok(())
}
