//! Creates that the cloud accepts at once, and carries out later.

use std::collections::BTreeMap;
use std::time::Duration;

use fakecloud_sdk::{Actor, Code, Effect, LongOperation, Outcome, Page, Progress, limits};

use super::call::excerpt;
use super::catalogue::Shape;
use super::journal::Note;
use super::pipeline::made;
use super::{Call, Guests, Refusal, Reply, Scope, Timer, groups};

#[derive(Default)]
pub struct Operations {
    /// Ids count up, so these are oldest first.
    pub by_id: BTreeMap<String, LongOperation>,
    ids_by_key: BTreeMap<String, String>,
}

/// What an operation will do when its time has come.
pub struct Work {
    id: String,
    call: Call,
    is_doomed: bool,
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
    /// For an operator. A page's token is the id of its first operation.
    pub fn list_operations(&self, from: Option<String>) -> Page<LongOperation> {
        let operations = &self.account.operations.by_id;
        let mut rest = operations
            .range(from.unwrap_or_default()..)
            .map(|(_, it)| it);
        Page {
            items: rest.by_ref().take(limits::PAGE_ITEMS).cloned().collect(),
            next_page_token: rest.next().map(|it| it.id.clone()),
        }
    }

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
        let region = call.region()?;
        if let Call::CreateInstance { request, .. } = call.unplaced() {
            Shape::of(request, region)?;
        }
        if let Call::CreateGroup { request, .. } = call.unplaced() {
            groups::check(request.clone(), region)?;
        }

        let mut operation = LongOperation::default();
        operation.id = format!(
            "op-{:010x}{:06x}",
            self.shared.config.run % (1 << 40),
            self.next_serial()
        );
        let note = Note::of(&call);
        operation.call = note.operation.to_string();
        operation.name = note.name.unwrap_or_default();
        operation.region = region.name.into();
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
        self.schedule(
            time,
            Timer::Finish(Box::new(Work {
                id,
                call,
                is_doomed,
                key,
            })),
        );
        Ok(Reply::Begun { operation })
    }

    pub(super) fn finish_operation(
        &mut self,
        Work {
            id,
            call,
            is_doomed,
            key,
        }: Work,
    ) {
        let mut note = Note::of(&call);
        let kept = self.shared.config.dead_on_failure.then(|| call.clone());
        self.actor = Actor::Client;
        let result = if is_doomed {
            let message = "a fault is set for this operation: fail-operation";
            Err(Refusal::new(Code::Internal, message))
        } else {
            self.execute(call)
        };
        let (resource, refusal) = (made(&result), result.err());
        if let Some(operation) = self.account.operations.by_id.get_mut(&id) {
            operation.progress = match refusal {
                None => Progress::Succeeded,
                Some(_) => Progress::Failed,
            };
            operation.resource = resource.clone();
            operation.error = refusal.as_ref().map(|it| it.message.clone());
        }
        if refusal.is_some() {
            self.account.log.count_failure(note.operation);
            note.resource = Some(id.clone());
        } else {
            note.resource = resource;
            note.related.push(id.clone());
        }
        self.record(note.ended(Outcome::Landed, refusal.as_ref()));
        if let Some(create) = kept.filter(|_| refusal.is_some()) {
            _ = self.cloud_itself().leave_remains(&create, &id);
        }
        self.schedule(
            self.shared.config.retention,
            Timer::ForgetOperation { id, key },
        );
    }
}
