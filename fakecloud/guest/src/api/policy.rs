//! Admission. Policies are stored and never run, so a write that one of them would have to judge is refused.

use serde_json::Value;

use super::selector::Selector;
use super::status::USE_REAL;
use super::{Call, Status};
use crate::boot::items;
use crate::cluster::SYSTEM_NAMESPACE;
use crate::cluster::kinds::{
    Kind, LIMIT_RANGE, MUTATING_WEBHOOKS, NAMESPACE, NODE, POD, POLICY, POLICY_BINDING, QUOTA,
    VALIDATING_WEBHOOKS,
};
use crate::cluster::store::{Key, Store};

const POD_SECURITY: &str = "pod-security.kubernetes.io/enforce";

/// `operation` is `CREATE`, `UPDATE` or `DELETE`.
pub fn check(store: &Store, call: &Call, operation: &str, object: &Value) -> Result<(), Status> {
    // Whatever is installed, machines can still come and go, and the policy itself can be removed.
    let is_exempt =
        call.kind == *NODE || call.namespace == SYSTEM_NAMESPACE || call.kind.group == POLICY.group;
    if is_exempt || !call.subresource.is_empty() {
        return Ok(());
    }
    let namespace = match call.kind == *NAMESPACE {
        true => Some(object.clone()),
        false => store.get(&Key::new(NAMESPACE, "", &call.namespace)),
    };
    let write = Write {
        store,
        call,
        operation,
        object,
        namespace,
    };
    match write
        .webhook()
        .or_else(|| write.policy())
        .or_else(|| write.limit())
    {
        Some(judge) => Err(Status::forbidden(format!(
            "{judge} would have to allow this, and this simulated cluster cannot run it; {USE_REAL}"
        ))),
        None => Ok(()),
    }
}

struct Write<'a> {
    store: &'a Store,
    call: &'a Call,
    operation: &'a str,
    object: &'a Value,
    namespace: Option<Value>,
}

impl Write<'_> {
    fn webhook(&self) -> Option<String> {
        let must_answer = |hook: &Value| {
            hook["failurePolicy"] != "Ignore"
                && self.is_in(&hook["rules"])
                && self.is_selected(hook)
        };
        [MUTATING_WEBHOOKS, VALIDATING_WEBHOOKS]
            .into_iter()
            .find_map(|kind| {
                self.find(kind, "", |hooks| items(&hooks["webhooks"]).any(must_answer))
            })
    }

    fn policy(&self) -> Option<String> {
        self.find(POLICY_BINDING, "", |binding| {
            let name = binding["spec"]["policyName"].as_str().unwrap_or_default();
            let policy = self
                .store
                .get(&Key::new(POLICY, "", name))
                .unwrap_or_default();
            let constraints = &policy["spec"]["matchConstraints"];
            items(&binding["spec"]["validationActions"]).any(|action| action == "Deny")
                && self.is_in(&constraints["resourceRules"])
                && self.is_selected(constraints)
                && self.is_selected(&binding["spec"]["matchResources"])
        })
    }

    /// What a namespace sets for its new objects.
    fn limit(&self) -> Option<String> {
        let Call {
            kind, namespace, ..
        } = self.call;
        if self.operation != "CREATE" || !kind.namespaced {
            return None;
        }
        let level = self.namespace.as_ref()?["metadata"]["labels"][POD_SECURITY].as_str();
        if kind == POD && level.is_some_and(|level| level != "privileged") {
            return Some(format!("the namespace's label {POD_SECURITY}"));
        }
        let counts = |name: &String| {
            name.split(['/', '.'])
                .any(|word| word == kind.plural || kind == POD && matches!(word, "cpu" | "memory"))
        };
        let quota = |quota: &Value| {
            quota["spec"]["hard"]
                .as_object()
                .is_some_and(|hard| hard.keys().any(counts))
        };
        self.find(QUOTA, namespace, quota)
            .or_else(|| self.find(LIMIT_RANGE, namespace, |_| kind == POD))
    }

    fn find(
        &self,
        kind: &Kind,
        namespace: &str,
        judges: impl Fn(&Value) -> bool,
    ) -> Option<String> {
        let found = self.store.objects(kind, namespace).find(judges)?;
        Some(format!("the {} {}", kind.name, Key::of(kind, &found).name))
    }

    fn is_in(&self, rules: &Value) -> bool {
        let has = |list: &Value, wanted: &str| {
            items(list).any(|item| item == wanted || item == "*" || item == "*/*")
        };
        items(rules).any(|rule| {
            has(&rule["operations"], self.operation)
                && has(&rule["apiGroups"], &self.call.kind.group)
                && has(&rule["resources"], &self.call.kind.plural)
        })
    }

    fn is_selected(&self, by: &Value) -> bool {
        let namespaces = Selector::of(&by["namespaceSelector"]);
        Selector::of(&by["objectSelector"]).matches(self.object)
            && self
                .namespace
                .as_ref()
                .is_none_or(|namespace| namespaces.matches(namespace))
    }
}
