//! Between the SDK's groups and the provider's own.
// EDIT: your cloud's groups go here, such as Auto Scaling groups or scale sets.

use capi_provider_runtime::account::{Error, ErrorKind};
use fakecloud_sdk as sdk;

use super::types::{Group, GroupTemplate, Id, Member};
use super::{convert, tags};

pub fn request(template: &GroupTemplate<'_>, size: u32) -> sdk::CreateGroup {
    let mark = &template.member.mark;
    sdk::CreateGroup::new(
        &mark.name,
        launch_template(template),
        size,
        tags::of_mark(mark),
    )
    .protected()
}

/// The stamp is the description, since the cloud shows that of each version that is in use.
pub fn launch_template(template: &GroupTemplate<'_>) -> sdk::LaunchTemplate {
    // Core takes a list that names a zone twice, and the cloud does not.
    let mut zones = template.zones.to_vec();
    zones.sort();
    zones.dedup();
    sdk::LaunchTemplate::new(
        template.stamp,
        zones,
        convert::instance_request(&template.member),
    )
}

/// As `convert::classify`, for a call that sends a template.
pub fn classify(error: sdk::Error) -> Error {
    let kind = match &error {
        sdk::Error::Api(refusal) => match refusal.field.as_deref() {
            Some("zones") => Some(ErrorKind::UnknownZone),
            Some("kubernetesVersion") => Some(ErrorKind::InvalidSpec),
            _ => None,
        },
        _ => None,
    };
    let mut error = convert::classify(error);
    error.kind = kind.unwrap_or(error.kind);
    error
}

impl From<sdk::Group> for Group {
    fn from(group: sdk::Group) -> Self {
        let stamp = |version: Option<&sdk::TemplateVersion>| {
            version.map(|it| it.description.clone()).unwrap_or_default()
        };
        let member = |member: sdk::Member| Member {
            stamp: stamp(
                group
                    .versions
                    .iter()
                    .find(|it| it.version == member.version),
            ),
            id: Id::new(member.id),
            zone: member.zone,
            state: member.state.into(),
        };
        Self {
            id: Id::new(group.id),
            state: group.state.into(),
            size: group.desired_size,
            stamp: stamp(group.versions.last()),
            members: group.members.into_iter().map(member).collect(),
            shortfall: group.shortfall,
            mark: tags::to_mark(&group.tags),
        }
    }
}
