//! What kubelets and controllers would do about a client's request. Here it is done at once.

use serde_json::Value;

use super::kinds::{DAEMON_SET, DEFINITION, DEPLOYMENT, Kind, LEASE, NAMESPACE, NODE, POD};
use super::store::Key;
use super::{State, addons, kubelet};

impl State {
    /// Stores a client's object, and returns it as stored.
    pub fn put(&mut self, kind: &Kind, object: Value) -> Value {
        let object = self.store.put(kind, object);
        if kind == DEFINITION {
            self.kinds.define(&Key::of(kind, &object).name, &object);
        }
        self.changed(kind, &object);
        object
    }

    /// Removes an object, and what goes with it.
    pub fn remove(&mut self, kind: &Kind, object: &Value) {
        let key = Key::of(kind, object);
        self.store.remove(&key);
        if kind == NODE {
            kubelet::remove_dependents(&mut self.store, &key.name);
        } else if kind == NAMESPACE {
            self.store.remove_all(|other| other.namespace == key.name);
        } else if kind == DEFINITION {
            self.store.remove_all(|other| other.resource == key.name);
            self.kinds.undefine(&key.name);
        }
        self.changed(kind, object);
    }

    /// Brings up to date what a client is about to read. An empty `name` stands for all.
    pub fn before_read(&mut self, kind: &Kind, name: &str) {
        if kind != LEASE {
            return;
        }
        for (node, running) in &self.running {
            if name.is_empty() || name == node {
                running.member.kubelet.renew_lease(&mut self.store);
            }
        }
    }

    pub(super) fn report_addons(&mut self) {
        addons::report(&mut self.store, self.running.len());
    }

    fn changed(&mut self, kind: &Kind, object: &Value) {
        if kind == POD
            && let Some(node) = object["spec"]["nodeName"].as_str()
            && let Some(running) = self.running.get(node)
        {
            running.member.kubelet.run_pods(&mut self.store);
        }
        if [NODE, DAEMON_SET, DEPLOYMENT].contains(&kind) {
            self.report_addons();
        }
    }
}
