//! The InfraMachine contract's normal flow.

use crate::scene::*;

#[tokio::test]
async fn a_machine_gets_an_instance_and_reports_both_generations_of_the_contract() -> Result<()> {
    let scene = Scene::with(&["--boot-time", "300ms"], |options| options).await?;
    let spec =
        json!({"instanceType": "large", "image": "acme-linux-minimal", "diskGiB": 64, "publicIP": true, "spot": true});
    let machine = scene.machine("m", "c", spec).await?;
    let ready = scene.ready(&machine).await?;

    let [instance] = &scene.cloud.instances().await?[..] else { panic!("expected one instance") };
    assert_eq!((&*instance.instance_type, &*instance.image, instance.disk_gib), ("large", "acme-linux-minimal", 64));
    assert_eq!(ready["spec"]["providerID"], format!("acme://default/zone-a/{}", instance.id));
    let status = &ready["status"];
    assert_eq!((&status["ready"], &status["initialization"]["provisioned"]), (&json!(true), &json!(true)));
    assert_eq!((&status["failureDomain"], &status["interruptible"]), (&json!("zone-a"), &json!(true)));
    let address = |kind| &instance.addresses.iter().find(|address| address.kind == kind).unwrap().address;
    let addresses = json!([
        {"type": "InternalIP", "address": address(fakecloud_sdk::AddressKind::Private)},
        {"type": "ExternalIP", "address": address(fakecloud_sdk::AddressKind::Public)},
    ]);
    assert_eq!(status["addresses"], addresses);
    for (kind, value) in [("Ready", "True"), ("Paused", "False")] {
        assert_eq!(condition(&ready, kind)["status"], value);
        assert_eq!(condition(&ready, kind)["observedGeneration"], ready["metadata"]["generation"]);
    }

    let core = scene.wait(&machine.core, "Provisioned", |now| now["status"]["phase"] == "Provisioned").await?;
    assert_eq!((&core["spec"]["providerID"], &core["status"]["addresses"]), (&ready["spec"]["providerID"], &addresses));
    Ok(())
}
