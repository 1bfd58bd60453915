//! Rules that hold at all times, judged from all that any scenario saw.

use std::{collections::BTreeSet, sync::Arc};

use serde_json::Value;

use super::{
    lab::Lab,
    snapshot::{Snapshot, items, text, uid},
};
use crate::{
    lint::crd::Contract,
    report::Verdict,
    rules::{
        contract::{CONDITIONS_VALID, READY_HAS_NO_MESSAGE},
        robust::*,
    },
};

impl Lab {
    pub(super) async fn judge_history(&self) {
        let firsts = self.journal.read(|history| {
            let mut known = BTreeSet::new();
            Vec::from_iter(
                history
                    .versions()
                    .filter(|seen| self.run.is_infra(seen) && known.insert(uid(seen)))
                    .cloned(),
            )
        });
        for first in firsts {
            let life = self.versions(&first);
            if !self.run.is_pool(&first) && !self.run.is_member(&first) {
                self.judge_life(&first, &life);
            }
            self.judge_conditions(&first, &life);
            self.judge_secrets(&first, &life);
        }
        if self.wants(SECRETS_NOT_IN_OBJECTS) {
            self.judge_events().await;
        }
    }

    fn judge_life(&self, object: &Value, life: &[Arc<Snapshot>]) {
        let is_machine = self.run.infra_machine.is(object);
        let since = |began: fn(&Snapshot) -> bool| life.iter().skip_while(move |seen| !began(seen));
        let distinct = |mut values: Vec<String>| {
            values.dedup();
            values
        };
        let ids = distinct(
            since(|seen| !seen.provider_id().is_empty())
                .map(|seen| format!("{:?}", seen.provider_id()))
                .collect(),
        );
        if is_machine && !ids.is_empty() {
            self.check(
                PROVIDER_ID_STABLE,
                ids.len() == 1,
                object,
                format!("its providerID was {}", ids.join(", then ")),
            );
        }
        // Some providers release the endpoint as they delete.
        let living = since(|seen| seen.provisioned && seen.endpoint().is_some())
            .filter(|seen| seen["metadata"]["deletionTimestamp"].is_null());
        let endpoints = distinct(
            living
                .map(|seen| {
                    seen.endpoint()
                        .map_or("none".into(), |(host, port)| format!("{host}:{port}"))
                })
                .collect(),
        );
        if !is_machine && !endpoints.is_empty() {
            self.check(
                ENDPOINT_STABLE,
                endpoints.len() == 1,
                object,
                format!("its endpoint was {}", endpoints.join(", then ")),
            );
        } else if !is_machine {
            self.record(
                ENDPOINT_STABLE,
                Verdict::NotApplicable,
                object,
                "the InfraCluster gives no endpoint",
            );
        }

        if self.run.kind_of(object).contract == Contract::V1Beta1 {
            self.record(
                PROVISIONED_STAYS,
                Verdict::NotApplicable,
                object,
                "under contract v1beta1, status.ready may go back",
            );
        } else if since(|seen| seen.provisioned).next().is_some() {
            let stayed = since(|seen| seen.provisioned).all(|seen| seen.provisioned);
            self.check(
                PROVISIONED_STAYS,
                stayed,
                object,
                if stayed {
                    "it stayed true"
                } else {
                    "it was true, and then was not"
                },
            );
        }
        self.judge_ready_message(object, life);
    }

    fn judge_conditions(&self, object: &Value, life: &[Arc<Snapshot>]) {
        match life
            .iter()
            .find_map(|seen| invalid_condition(seen.conditions()))
        {
            Some(fault) => self.check(CONDITIONS_VALID, false, object, fault),
            None if life.iter().any(|seen| !seen.conditions().is_empty()) => {
                self.check(CONDITIONS_VALID, true, object, "all were valid")
            }
            None => self.record(
                CONDITIONS_VALID,
                Verdict::NotApplicable,
                object,
                "the provider reports no conditions",
            ),
        }
    }

    fn judge_secrets(&self, object: &Value, life: &[Arc<Snapshot>]) {
        // A sample's spec may rightly hold what a Secret does too.
        let written = |seen: &Snapshot| format!("{}{}", seen["metadata"], seen["status"]);
        let leak = life.iter().find_map(|seen| {
            self.run
                .secret_in(&written(seen))
                .or(self.run.bootstrap_data_in(&seen["spec"].to_string()))
        });
        let doubt = life
            .iter()
            .find_map(|seen| self.run.doubt_about(&written(seen)));
        let (verdict, seen) = match (leak, doubt) {
            (Some(what), _) => (Verdict::Fail, format!("it held {what}")),
            (None, Some(why)) => (Verdict::Skip, why),
            (None, None) => (Verdict::Pass, "it held no secret".to_owned()),
        };
        self.record(SECRETS_NOT_IN_OBJECTS, verdict, object, seen);
    }

    fn judge_ready_message(&self, object: &Value, life: &[Arc<Snapshot>]) {
        let ready = life.iter().filter(|seen| seen.is("Ready"));
        let message = ready
            .map(|seen| text(&seen.condition("Ready")["message"]))
            .max_by_key(|message| message.len());
        match message {
            None => self.record(
                READY_HAS_NO_MESSAGE,
                Verdict::NotApplicable,
                object,
                "Ready was never True",
            ),
            Some(message) => self.check(
                READY_HAS_NO_MESSAGE,
                message.is_empty(),
                object,
                format!("its message was {message:?}"),
            ),
        }
    }

    async fn judge_events(&self) {
        let namespace = serde_json::json!({"kind": "Events", "metadata": {"namespace": self.namespace, "name": "*"}});
        match self
            .run
            .call(self.run.objects.list("v1", "Event", &self.namespace))
            .await
        {
            Err(error) => self.record(
                SECRETS_NOT_IN_OBJECTS,
                Verdict::Skip,
                &namespace,
                format!("cannot list Events: {error:#}"),
            ),
            Ok(events) => {
                for (event, what) in events
                    .iter()
                    .filter_map(|event| Some((event, self.run.secret_in(&event.to_string())?)))
                {
                    self.check(
                        SECRETS_NOT_IN_OBJECTS,
                        false,
                        event,
                        format!("the Event {} held {what}", event["reason"]),
                    );
                }
            }
        }
    }
}

fn invalid_condition(conditions: &[Value]) -> Option<String> {
    let mut types = BTreeSet::new();
    conditions.iter().find_map(|condition| {
        match (text(&condition["type"]), text(&condition["status"])) {
            ("", _) => Some("a condition had no type".to_owned()),
            (kind, _) if !types.insert(kind) => Some(format!("it had {kind} twice")),
            (_, "True" | "False" | "Unknown") => None,
            (kind, _) => Some(format!("{kind} had the status {}", condition["status"])),
        }
    })
}

/// The first address that core's API would refuse.
pub fn invalid_address(machine: &Snapshot) -> Option<&Value> {
    items(&machine["status"]["addresses"])
        .iter()
        .find(|address| {
            !crate::lint::ADDRESS_TYPES.contains(&text(&address["type"]))
                || !(1..=256).contains(&text(&address["address"]).len())
        })
}
