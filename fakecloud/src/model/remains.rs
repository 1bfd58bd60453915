//! What a failed operation leaves behind, on a cloud with `dead_on_failure`.

use fakecloud_sdk::Operation;

use super::balancers::Balancer;
use super::groups::Fleet;
use super::instances::Machine;
use super::journal::Note;
use super::networks::Net;
use super::table::{Claim, Resource, Serial, Table};
use super::{Account, Call, Guests, Refusal, Scope};

impl<G: Guests> Scope<'_, G> {
    /// Lists a terminated resource with the create's name and tags. A request with a bad value leaves none.
    pub(super) fn leave_remains(&mut self, create: &Call, operation: &str) -> Result<(), Refusal> {
        let region = create.region()?;
        let (end, id) = match create.unplaced() {
            Call::CreateInstance { request, .. } => {
                let dead = Machine::remains(request, region)?;
                let serial = self.next_instance_serial();
                (
                    Operation::TerminateInstance,
                    self.bury(serial, dead, |it| &mut it.instances),
                )
            }
            Call::CreateLoadBalancer { request, .. } => {
                let (dead, serial) = (Balancer::remains(request, region)?, self.next_serial());
                (
                    Operation::DeleteLoadBalancer,
                    self.bury(serial, dead, |it| &mut it.balancers),
                )
            }
            Call::CreateGroup { request, .. } => {
                let (dead, serial) = (Fleet::remains(request, region)?, self.next_serial());
                (
                    Operation::DeleteGroup,
                    self.bury(serial, dead, |it| &mut it.groups),
                )
            }
            Call::CreateNetwork { request, .. } => {
                let (dead, serial) = (Net::remains(request, region)?, self.next_serial());
                (
                    Operation::DeleteNetwork,
                    self.bury(serial, dead, |it| &mut it.networks),
                )
            }
            _ => return Ok(()),
        };
        let mut note = Note::about(end, id);
        note.related.push(operation.into());
        self.changed = true;
        self.record(note);
        Ok(())
    }

    /// Gives its id. No idempotency key leads to it: the create's still gives the failed operation.
    fn bury<R: Resource>(
        &mut self,
        serial: Serial,
        dead: R,
        table: fn(&mut Account) -> &mut Table<R>,
    ) -> String {
        self.retire(serial);
        let table = table(self.account);
        table.insert(self.now, serial, Claim::default(), dead);
        table.id(serial)
    }
}
