//! `fakecloud groups`.

use clap::{Args, Subcommand};
use fakecloud_sdk::{
    Client, CreateGroup, Created, Group, LaunchTemplate, Member, State, TemplateVersion,
};

use super::output::{Format, Row, section, tag_section};
use super::resources::{Filter, Launch};

#[derive(Debug, Subcommand)]
pub enum Groups {
    /// List groups, terminated ones too
    List(Filter),
    /// Show one group, with its template's versions, its members and its tags
    Get { id: String },
    /// List a group's members that are not yet terminated
    Members { id: String },
    /// Make a group. Its members get its tags, and names that start with its own
    Create(NewGroup),
    /// Set a group's desired size. A lower one ends members, unless they are protected
    Resize { id: String, size: u32 },
    /// End one member. The desired size stays, so it is replaced if the group is then short
    RemoveMember { group: String, instance: String },
    /// End a group and its members for good
    Delete { id: String },
}

#[derive(Debug, Args)]
pub struct NewGroup {
    #[command(flatten)]
    launch: Launch,
    /// How many members to keep
    #[arg(long, value_name = "N", default_value_t = 1)]
    size: u32,
    /// A zone to spread members over. Repeat it for several [default: all]
    #[arg(long = "zone", value_name = "ZONE")]
    zones: Vec<String>,
    /// End no member when the size is lowered
    #[arg(long)]
    protect_members: bool,
}

impl Groups {
    pub async fn run(self, client: &Client, format: Format) -> anyhow::Result<String> {
        let group = match self {
            Self::List(filter) => {
                let mut groups = client.groups(&filter.pairs()).await?;
                groups.retain(|group| filter.admits(&group.state));
                return format.many(&groups);
            }
            Self::Get { id } => {
                let group = client.group(&id).await?;
                let sections = [
                    section(&group.versions),
                    section(&group.members),
                    tag_section(&group.tags),
                ];
                return format.with_sections(&group, &sections);
            }
            Self::Members { id } => return format.many(&client.group(&id).await?.members),
            Self::Create(new) => match client
                .create_group(&new.launch.key(), &new.request()?)
                .await?
            {
                Created::Now(group) => group,
                Created::Later { operation } => return format.lines(&operation, [&operation.id]),
            },
            Self::Resize { id, size } => client.resize_group(&id, size).await?,
            Self::RemoveMember { group, instance } => {
                client.remove_member(&group, &instance).await?
            }
            Self::Delete { id } => client.delete_group(&id).await?,
        };
        format.one(&group)
    }
}

impl NewGroup {
    fn request(self) -> anyhow::Result<CreateGroup> {
        let instance = self.launch.request(None)?;
        let name = instance.name.clone();
        let tags = instance.tags.clone();
        let template = LaunchTemplate::new("", self.zones, instance);
        let mut request = CreateGroup::new(name, template, self.size, tags);
        request.protect_members = self.protect_members;
        Ok(request)
    }
}

impl Row for Group {
    const HEADINGS: &[&str] = &[
        "ID",
        "NAME",
        "STATE",
        "DESIRED",
        "MEMBERS",
        "RUNNING",
        "PROTECTED",
        "SHORTFALL",
    ];

    fn cells(&self) -> Vec<String> {
        let running = self.members.iter().filter(|it| it.state == State::Running);
        vec![
            self.id.clone(),
            self.name.clone(),
            self.state.to_string(),
            self.desired_size.to_string(),
            self.members.len().to_string(),
            running.count().to_string(),
            if self.protect_members { "yes" } else { "no" }.into(),
            self.shortfall.clone().unwrap_or_default(),
        ]
    }
}

impl Row for TemplateVersion {
    const HEADINGS: &[&str] = &["VERSION", "ZONES", "DESCRIPTION"];

    fn cells(&self) -> Vec<String> {
        let zones = if self.zones.is_empty() {
            "all".into()
        } else {
            self.zones.join(",")
        };
        vec![self.version.to_string(), zones, self.description.clone()]
    }
}

impl Row for Member {
    const HEADINGS: &[&str] = &["MEMBER", "STATE", "ZONE", "VERSION"];

    fn cells(&self) -> Vec<String> {
        vec![
            self.id.clone(),
            self.state.to_string(),
            self.zone.clone(),
            self.version.to_string(),
        ]
    }
}
