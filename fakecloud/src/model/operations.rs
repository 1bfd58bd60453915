//! Creates that the cloud accepts at once, and carries out later.

use std::collections::BTreeMap;
use std::time::Duration;

use fakecloud_sdk::{Code, Effect, LongOperation, Progress};

use super::call::excerpt;
use super::catalogue::Shape;
use super::{Call, Guests, Refusal, Reply, Scope, Timer, groups};

#[derive(Default)]
pub struct Operations {
    by_id: BTreeMap<String, LongOperation>,
    ids_by_key: BTreeMap<String, String>,
}

/// What an operation will do when its time has come.
pub struct Work {
    id: String,
    /// `None` if a fault has doomed it.
    call: Option<Call>,
    key: Option<String>,
}

impl Operations {
    pub fn get(&self, id: &str) -> Result<LongOperation, Refusal> {
        let missing = || {
            Refusal::new(
                Code::NotFound,
                format!("there is no operation \"{}\"", excerpt(id)),
            )
        };
        self.by_id.get(id).cloned().ok_or_else(missing)
    }

    pub fn forget(&mut self, id: &str, key: Option<&String>) {
        self.by_id.remove(id);
        if let Some(key) = key {
            self.ids_by_key.remove(key);
        }
    }
}

impl<G: Guests> Scope<'_, G> {
    /// A key that has begun an operation gives that operation again, until it has made something.
    pub(super) fn begin_operation(
        &mut self,
        call: Call,
        key: Option<String>,
        time: Duration,
    ) -> Result<Reply, Refusal> {
        let earlier = key
            .as_ref()
            .and_then(|key| self.account.operations.ids_by_key.get(key));
        if let Some(id) = earlier {
            let operation = self.account.operations.get(id)?;
            return match operation.progress {
                Progress::Succeeded => self.execute(call),
                _ => Ok(Reply::Begun { operation }),
            };
        }
        // What can be checked at once is, so that a bad value is not taken for bad luck.
        if let Call::CreateInstance { request, .. } = call.unplaced() {
            Shape::of(request, call.region()?)?;
        }
        if let Call::CreateGroup { request, .. } = call.unplaced() {
            groups::check(request.clone(), call.region()?)?;
        }

        let mut operation = LongOperation::default();
        operation.id = format!(
            "op-{:010x}{:06x}",
            self.shared.config.run % (1 << 40),
            self.next_serial()
        );
        let id = operation.id.clone();
        self.account
            .operations
            .by_id
            .insert(id.clone(), operation.clone());
        self.account
            .operations
            .ids_by_key
            .extend(key.clone().map(|key| (key, id.clone())));
        let is_doomed = self
            .draw(|effect| *effect == Effect::FailOperation)
            .is_some();
        let call = (!is_doomed).then_some(call);
        self.schedule(time, Timer::Finish(Box::new(Work { id, call, key })));
        Ok(Reply::Begun { operation })
    }

    pub(super) fn finish_operation(&mut self, Work { id, call, key }: Work) {
        let result = match call {
            Some(call) => self.land_now(call).map_err(|refusal| refusal.message),
            None => Err("a fault is set for this operation".into()),
        };
        if let Some(operation) = self.account.operations.by_id.get_mut(&id) {
            match result {
                Ok(resource) => {
                    (operation.progress, operation.resource) = (Progress::Succeeded, resource)
                }
                Err(message) => {
                    (operation.progress, operation.error) = (Progress::Failed, Some(message))
                }
            }
        }
        self.schedule(
            self.shared.config.retention,
            Timer::ForgetOperation { id, key },
        );
    }
}
