use capi_testbed::{Move, builders};
use serde_json::json;

use crate::fixtures::{World, config_map, other_bed};

#[tokio::test]
async fn a_move_gives_new_uids_and_no_status_and_takes_only_what_belongs_to_a_cluster() {
    for namespace in ["move-across", "move-in-place"] {
        let world = World::new(namespace, "New").await;
        let source = &world.objects;
        world
            .report(
                &world.infra_machine,
                json!({"providerID": "x://1"}),
                json!({"ready": true}),
            )
            .await;
        source
            .patch(
                &world.infra_machine,
                json!({"metadata": {"annotations": {"a": "b"}}}),
            )
            .await
            .unwrap();
        let unrelated = source
            .create(&config_map(namespace, "unrelated"))
            .await
            .unwrap();

        let target = if namespace == "move-across" {
            let target = other_bed().await.objects().unwrap();
            Move::across(source, &target, namespace).await.unwrap();
            assert_eq!(source.get(&world.infra_machine).await.unwrap(), None);
            assert_eq!(target.get(&unrelated).await.unwrap(), None);
            target
        } else {
            Move::in_place(source, namespace).await.unwrap();
            source.clone()
        };

        assert_eq!(world.now(&unrelated).await, unrelated);
        let get = async |object| target.get(object).await.unwrap().unwrap();
        let (machine, infra) = (get(&world.machine).await, get(&world.infra_machine).await);
        assert_ne!(machine["metadata"]["uid"], world.machine["metadata"]["uid"]);
        assert_eq!(
            infra["metadata"]["ownerReferences"][0]["uid"],
            machine["metadata"]["uid"]
        );
        assert_eq!(
            infra["metadata"]["finalizers"],
            json!(["example.com/provider"])
        );
        assert_eq!(infra["metadata"]["annotations"], json!({"a": "b"}));
        assert_eq!(
            (&infra["spec"]["providerID"], infra.get("status")),
            (&json!("x://1"), None)
        );
        assert_ne!(get(&world.cluster).await["spec"]["paused"], true);
        assert!(
            target
                .get(&builders::bootstrap_secret(namespace, "data", "c", ""))
                .await
                .unwrap()
                .is_some()
        );
    }
}
