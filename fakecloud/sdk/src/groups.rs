//! Instance groups. A group keeps a number of instances running from a launch template.

use reqwest::Method;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Client, CreateInstance, Created, Error, Page, State, Tags, UpdateTags};

/// What a group launches its members from.
#[derive(Clone, Debug, Default, PartialEq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct LaunchTemplate {
    /// The caller's own note. Reads return it with each version.
    #[serde(default)]
    pub description: String,
    /// The zones to spread members over. Without any, all of the region's.
    #[serde(default)]
    pub zones: Vec<String>,
    /// Its name is the start of each member's name, and its tags go on every member. It names no zone or network.
    pub instance: CreateInstance,
}

impl LaunchTemplate {
    pub fn new(
        description: impl Into<String>,
        zones: Vec<String>,
        instance: CreateInstance,
    ) -> Self {
        Self {
            description: description.into(),
            zones,
            instance,
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[non_exhaustive]
pub struct CreateGroup {
    pub name: String,
    pub template: LaunchTemplate,
    /// From 0 to 10,000.
    pub desired_size: u32,
    /// With this, lowering the desired size ends no member. The caller chooses which to remove.
    #[serde(default)]
    pub protect_members: bool,
    /// The id of the network that it and its members go into.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub network: Option<String>,
    /// The group's own. Members get the template's.
    #[serde(default)]
    pub tags: Tags,
}

impl CreateGroup {
    pub fn new(
        name: impl Into<String>,
        template: LaunchTemplate,
        desired_size: u32,
        tags: Tags,
    ) -> Self {
        Self {
            name: name.into(),
            template,
            desired_size,
            protect_members: false,
            network: None,
            tags,
        }
    }

    /// Sets [`Self::protect_members`].
    pub fn protected(self) -> Self {
        Self {
            protect_members: true,
            ..self
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[non_exhaustive]
pub struct ResizeGroup {
    /// From 0 to 10,000.
    pub desired_size: u32,
}

/// A group and its members, as they all were at one moment. Its user data is never returned.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Group {
    pub id: String,
    pub name: String,
    /// It is `running` until it is deleted, and then `terminating` until its members have ended.
    pub state: State,
    #[serde(default)]
    pub region: String,
    /// The id of the network that it is in.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub network: Option<String>,
    pub desired_size: u32,
    pub protect_members: bool,
    /// The versions of the template that members still use, and the latest, which is last.
    pub versions: Vec<TemplateVersion>,
    /// How many versions it keeps, in use or not. They add up until they are pruned.
    #[serde(default)]
    pub kept_versions: usize,
    /// Every member that is not yet terminated, oldest first.
    pub members: Vec<Member>,
    /// Why it runs fewer members than desired. The text stays the same for as long as the cause does.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub shortfall: Option<String>,
    pub tags: Tags,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct TemplateVersion {
    /// From 1.
    pub version: u32,
    pub description: String,
    /// As the template gave them, so none stands for all of the region's.
    pub zones: Vec<String>,
}

/// An instance that a group has launched.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Member {
    /// The instance's id.
    pub id: String,
    pub state: State,
    pub zone: String,
    /// The version of the template that it was launched from.
    pub version: u32,
}

impl Client {
    pub async fn create_group(
        &self,
        key: &str,
        group: &CreateGroup,
    ) -> Result<Created<Group>, Error> {
        self.create("groups", key, group).await
    }

    pub async fn group(&self, id: &str) -> Result<Group, Error> {
        self.send(self.request(Method::GET, &["groups", id])).await
    }

    /// Every group that has all of these tags.
    pub async fn groups(&self, tags: &[(&str, &str)]) -> Result<Vec<Group>, Error> {
        self.list("groups", tags).await
    }

    /// One page of the groups that have all of these tags.
    pub async fn groups_page(
        &self,
        tags: &[(&str, &str)],
        page: Option<&str>,
    ) -> Result<Page<Group>, Error> {
        self.send(self.page_request("groups", tags, page)).await
    }

    /// A lower size ends members, those of the oldest template first, unless they are protected. Safe to repeat.
    pub async fn resize_group(&self, id: &str, desired_size: u32) -> Result<Group, Error> {
        let request = self.request(Method::PUT, &["groups", id, "size"]);
        self.send(request.json(&ResizeGroup { desired_size })).await
    }

    /// Later members launch from this template. It touches no member that exists, and makes no new version if it
    /// equals the latest.
    pub async fn set_group_template(
        &self,
        id: &str,
        template: &LaunchTemplate,
    ) -> Result<Group, Error> {
        let request = self.request(Method::PUT, &["groups", id, "template"]);
        self.send(request.json(template)).await
    }

    /// Deletes the versions of the template that no member uses, but never the latest. Safe to repeat.
    pub async fn prune_group_versions(&self, id: &str) -> Result<Group, Error> {
        self.send(self.request(Method::DELETE, &["groups", id, "unused-versions"]))
            .await
    }

    /// Changes the group's own tags, and not its members'.
    pub async fn update_group_tags(&self, id: &str, change: &UpdateTags) -> Result<Group, Error> {
        let request = self.request(Method::PATCH, &["groups", id, "tags"]);
        self.send(request.json(change)).await
    }

    /// Ends the member and leaves the desired size alone, so it is replaced if the group is then short. Safe to
    /// repeat, also once the member is gone. Fails for a live instance that is not of this group.
    pub async fn remove_member(&self, group: &str, instance: &str) -> Result<Group, Error> {
        self.send(self.request(Method::DELETE, &["groups", group, "members", instance]))
            .await
    }

    /// Ends every member too, protected or not. Safe to repeat.
    pub async fn delete_group(&self, id: &str) -> Result<Group, Error> {
        self.send(self.request(Method::DELETE, &["groups", id]))
            .await
    }
}
