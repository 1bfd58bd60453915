//! The Acme cloud's groups, which machine pools need.
// EDIT: your cloud's groups go here, such as Auto Scaling groups or scale sets.

use async_trait::async_trait;
use capi_provider_contract::cloud::{
    Created, Error, ErrorKind, Filter, Group, GroupTemplate, Id, Instance, Member, Page, Pools,
    Result,
};
use fakecloud_sdk as sdk;
use serde_json::{Value, json};

use super::convert::{self, classify, unless_not_found};
use super::{Adapter, tags};
use crate::api::{InfraMachinePool, InfraMachineSpec};

#[async_trait]
impl Pools for Adapter {
    type Pool = InfraMachinePool;

    const MUTABLE_FIELDS: &[&str] = &["tags"];

    fn shape(spec: &InfraMachineSpec) -> Value {
        json!(convert::shape(spec))
    }

    async fn group(&self, id: &Id<Group>) -> Result<Option<Group>> {
        Ok(unless_not_found(self.0.group(id).await)?.map(group))
    }

    async fn groups(&self, filter: Filter<'_>, page: Option<String>) -> Result<Page<Group>> {
        let tags = tags::of_filter(filter);
        let page = self.0.groups_page(&tags, page.as_deref()).await;
        Ok(convert::page(page.map_err(classify)?, group))
    }

    async fn create_group(
        &self,
        template: &GroupTemplate<'_, Self>,
        size: u32,
    ) -> Result<Created<Group>> {
        let request = request(template, size);
        let created = self.0.create_group(&template.member.key, &request).await;
        Ok(convert::created(created.map_err(classify_template)?, group))
    }

    async fn set_template(&self, group: &Group, template: &GroupTemplate<'_, Self>) -> Result<()> {
        let template = launch_template(template);
        let changed = self.0.set_group_template(&group.id, &template).await;
        changed.map(drop).map_err(classify_template)
    }

    async fn prune_templates(&self, group: &Group) -> Result<()> {
        let pruned = self.0.prune_group_versions(&group.id).await;
        pruned.map(drop).map_err(classify)
    }

    async fn resize_group(&self, group: &Group, size: u32) -> Result<()> {
        let changed = self.0.resize_group(&group.id, size).await;
        changed.map(drop).map_err(classify)
    }

    async fn remove_member(&self, group: &Id<Group>, member: &Id<Instance>) -> Result<()> {
        let changed = self.0.remove_member(group, member).await;
        changed.map(drop).map_err(classify)
    }

    async fn delete_group(&self, group: &Group) -> Result<()> {
        let deleted = self.0.delete_group(&group.id).await;
        deleted.map(drop).map_err(classify)
    }
}

fn request(template: &GroupTemplate<'_, Adapter>, size: u32) -> sdk::CreateGroup {
    let mark = &template.member.mark;
    let mut request = sdk::CreateGroup::new(
        &mark.name,
        launch_template(template),
        size,
        tags::of_mark(mark),
    );
    request.network = convert::network_of(&template.member);
    request.protected()
}

/// The stamp is the description, since the cloud shows that of each version that is in use.
fn launch_template(template: &GroupTemplate<'_, Adapter>) -> sdk::LaunchTemplate {
    // Core takes a list that names a zone twice, and the cloud does not.
    let mut zones = template.zones.to_vec();
    zones.sort();
    zones.dedup();
    // The network is the group's, and not its template's.
    let instance = sdk::CreateInstance {
        network: None,
        ..convert::instance_request(&template.member)
    };
    sdk::LaunchTemplate::new(template.stamp, zones, instance)
}

/// As `classify`, for a call that sends a template.
fn classify_template(error: sdk::Error) -> Error {
    let kind = match &error {
        sdk::Error::Api(refusal) => match refusal.field.as_deref() {
            Some("zones") => Some(ErrorKind::UnknownZone),
            Some("kubernetesVersion") => Some(ErrorKind::InvalidSpec),
            _ => None,
        },
        _ => None,
    };
    let mut error = classify(error);
    error.kind = kind.unwrap_or(error.kind);
    error
}

fn group(group: sdk::Group) -> Group {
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
        state: convert::state(member.state),
    };
    Group {
        id: Id::new(group.id),
        state: convert::state(group.state),
        size: group.desired_size,
        stamp: stamp(group.versions.last()),
        members: group.members.into_iter().map(member).collect(),
        shortfall: group.shortfall,
        mark: tags::to_mark(&group.tags),
    }
}
