//! A group's launch template, once it has been checked.

use std::sync::Arc;

use fakecloud_sdk::{LaunchTemplate, TemplateVersion, limits};

use crate::model::catalogue::{self, Region, Shape};
use crate::model::instances::Order;
use crate::model::table::Serial;
use crate::model::{Refusal, hash};

/// The longest label of a host name.
const MEMBER_NAME_CHARS: usize = 63;

pub struct Template {
    /// What reads show of it.
    pub version: Arc<TemplateVersion>,
    /// Tells whether another template is the same.
    pub hash: u64,
    /// Never empty.
    pub zones: Vec<&'static str>,
    order: Order,
}

/// Which group launched an instance, and from what.
#[derive(Clone)]
pub struct Membership {
    pub group: Serial,
    pub version: Arc<TemplateVersion>,
}

impl Template {
    pub fn new(
        request: LaunchTemplate,
        region: &'static Region,
        number: u32,
    ) -> Result<Self, Refusal> {
        if request.instance.zone.is_some() {
            return Err(Refusal::invalid(
                "zone",
                "a template's instance has no zone; name it in the template's zones",
            ));
        }
        if request.instance.network.is_some() {
            return Err(Refusal::invalid(
                "network",
                "a template's instance has no network; name it when you create the group",
            ));
        }
        if request.description.chars().count() > limits::DESCRIPTION_CHARS {
            let message = format!(
                "a description has at most {} characters",
                limits::DESCRIPTION_CHARS
            );
            return Err(Refusal::invalid("description", message));
        }
        let zones = region.zones(&request.zones)?;
        let shape = Shape::of(&request.instance, region)?;
        if let Some(version) = &request.instance.kubernetes_version {
            catalogue::check_built(version)?;
        }
        let hash = hash(&request);
        let mut version = TemplateVersion::default();
        version.version = number;
        version.description = request.description;
        version.zones = request.zones;
        Ok(Self {
            version: Arc::new(version),
            hash,
            zones,
            order: Order::new(shape, request.instance),
        })
    }

    /// One more member. All of them share the template's tags and user data.
    pub fn order(&self, group: Serial, zone: &'static str) -> Order {
        let mut order = self.order.clone();
        order.shape.zone = zone;
        order.shape.membership = Some(Membership {
            group,
            version: self.version.clone(),
        });
        order
    }
}

/// The serial makes it unique. The prefix is cut to leave room for that.
pub fn member_name(prefix: &str, serial: Serial) -> Box<str> {
    let suffix = format!("-{serial:06x}");
    let start: String = prefix
        .chars()
        .take(MEMBER_NAME_CHARS - suffix.len())
        .collect();
    // No label of a host name starts with a hyphen.
    format!("{}{suffix}", start.trim_end_matches('.')).into()
}
