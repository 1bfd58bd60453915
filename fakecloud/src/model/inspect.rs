//! What an operator can see and do inside an instance.

use fakecloud_sdk::{Code, NodeReport, NodeState, UserDataDigest};

use super::instances::Machine;
use super::table::Resource;
use super::{Guests, Refusal, Scope};

impl<G: Guests> Scope<'_, G> {
    pub fn user_data_digest(&self, id: &str) -> Result<UserDataDigest, Refusal> {
        let (_, machine) = self.account.instances.find(id)?;
        let bytes = machine.shape.user_data_sha256.iter();
        let mut digest = UserDataDigest::default();
        digest.sha256 = bytes.map(|byte| format!("{byte:02x}")).collect();
        Ok(digest)
    }

    pub fn node(&self, id: &str) -> Result<NodeReport, Refusal> {
        let (_, machine) = self.account.instances.find(id)?;
        Ok(self.node_of(id, &machine))
    }

    pub(super) fn node_of(&self, id: &str, machine: &Machine) -> NodeReport {
        if machine.is_live() {
            return self.shared.guests.node(id);
        }
        let mut report = NodeReport::default();
        report.state = NodeState::Ended;
        report.reason = Some("the instance is terminated".into());
        report
    }

    pub fn hold(&mut self, id: &str) -> Result<NodeReport, Refusal> {
        let (_, machine) = self.account.instances.find(id)?;
        machine.check_usable(id)?;
        if !self.shared.guests.hold(id) {
            let message = format!(
                "the instance {id} has joined its cluster already; the fault hold-boot holds new instances"
            );
            return Err(Refusal::new(Code::InvalidState, message));
        }
        self.node(id)
    }

    pub fn release(&mut self, id: &str) -> Result<NodeReport, Refusal> {
        let (_, machine) = self.account.instances.find(id)?;
        machine.check_usable(id)?;
        self.shared.guests.release(id);
        self.node(id)
    }
}
