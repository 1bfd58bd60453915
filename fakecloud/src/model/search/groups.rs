//! Searching groups.

use fakecloud_sdk::{State, Tags};
use schemars::JsonSchema;
use serde::Serialize;

use super::resources::cluster_in;
use super::{Found, Search};
use crate::model::groups::Fleet;
use crate::model::table::{Resource, View};
use crate::model::{Guests, Refusal, Scope};

/// It counts its members and does not list them, since there may be thousands.
#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct FoundGroup {
    id: String,
    name: String,
    state: State,
    /// Empty for no cluster.
    cluster: String,
    desired_size: u32,
    running_members: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    shortfall: Option<String>,
    tags: Tags,
}

impl<G: Guests> Scope<'_, G> {
    pub fn search_groups(&self, search: &Search) -> Result<Found<FoundGroup>, Refusal> {
        let found = |id, fleet: &Fleet| {
            let group = self.account.add_members(fleet.to_wire(id), View::TRUTH);
            let running = group.members.iter().filter(|it| it.state == State::Running);
            FoundGroup {
                running_members: running.count(),
                id: group.id,
                name: group.name,
                state: group.state,
                cluster: cluster_in(fleet.tags()).unwrap_or_default(),
                desired_size: group.desired_size,
                shortfall: group.shortfall,
                tags: group.tags,
            }
        };
        search.page(&self.account.groups, |fleet| fleet.name.to_string(), found)
    }
}
