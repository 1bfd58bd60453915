//! `fakecloud groups`.

use clap::{Args, Subcommand};
use fakecloud_sdk::{Client, CreateGroup, Group, LaunchTemplate, Member, State, TemplateVersion};

use super::operations::made;
use super::output::{Format, Row, section, spelled, tag_section};
use super::resources::{Filter, Label, Launch, New, Retag};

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
    /// Set what later members launch from. It replaces the whole template, and touches no member
    SetTemplate {
        id: String,
        #[command(flatten)]
        label: Label,
        #[command(flatten)]
        template: Template,
    },
    /// Delete the older versions of a group's template that no member uses
    Prune { id: String },
    /// Set and remove a group's own tags, and not its members'
    Tag(Retag),
    /// End one member. The desired size stays, so it is replaced if the group is then short
    RemoveMember { group: String, instance: String },
    /// End a group and its members for good
    Delete { id: String },
}

#[derive(Debug, Args)]
pub struct NewGroup {
    #[command(flatten)]
    new: New,
    #[command(flatten)]
    template: Template,
    /// How many members to keep
    #[arg(long, value_name = "N", default_value_t = 1)]
    size: u32,
    /// End no member when the size is lowered
    #[arg(long)]
    protect_members: bool,
    /// The network that it and its members go into
    #[arg(long, value_name = "ID")]
    network: Option<String>,
}

#[derive(Debug, Args)]
pub struct Template {
    #[command(flatten)]
    launch: Launch,
    /// A zone to spread members over. Repeat it for several [default: all]
    #[arg(long = "zone", value_name = "ZONE")]
    zones: Vec<String>,
    /// A note on this version of the template
    #[arg(long, value_name = "TEXT")]
    description: Option<String>,
}

impl Groups {
    pub async fn run(self, client: &Client, format: Format) -> anyhow::Result<String> {
        let group = match self {
            Self::List(filter) => {
                let mut groups = client.groups(&filter.pairs()).await?;
                groups.retain(|group| filter.admits(&group.state));
                return format.many(&groups);
            }
            Self::Get { id } => return whole(&client.group(&id).await?, format),
            Self::Members { id } => return format.many(&client.group(&id).await?.members),
            Self::Create(group) => {
                let created = client
                    .create_group(&group.new.key(), &group.request()?)
                    .await?;
                made(client, created, Client::group).await?
            }
            Self::SetTemplate {
                id,
                label,
                template,
            } => {
                let template = template.request(label)?;
                return whole(&client.set_group_template(&id, &template).await?, format);
            }
            Self::Tag(retag) => {
                let group = client.update_group_tags(&retag.id, &retag.change()).await?;
                return format.with_sections(&group, &[tag_section(&group.tags)]);
            }
            Self::Prune { id } => client.prune_group_versions(&id).await?,
            Self::Resize { id, size } => client.resize_group(&id, size).await?,
            Self::RemoveMember { group, instance } => {
                client.remove_member(&group, &instance).await?
            }
            Self::Delete { id } => client.delete_group(&id).await?,
        };
        format.one(&group)
    }
}

fn whole(group: &Group, format: Format) -> anyhow::Result<String> {
    let sections = [
        section(&group.versions),
        section(&group.members),
        tag_section(&group.tags),
    ];
    format.with_sections(group, &sections)
}

impl NewGroup {
    fn request(self) -> anyhow::Result<CreateGroup> {
        let template = self.template.request(self.new.label)?;
        let name = template.instance.name.clone();
        let tags = template.instance.tags.clone();
        let mut request = CreateGroup::new(name, template, self.size, tags);
        request.protect_members = self.protect_members;
        request.network = self.network;
        Ok(request)
    }
}

impl Template {
    fn request(self, label: Label) -> anyhow::Result<LaunchTemplate> {
        let description = self.description.unwrap_or_default();
        Ok(LaunchTemplate::new(
            description,
            self.zones,
            self.launch.request(label)?,
        ))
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
        "REGION",
        "NETWORK",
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
            self.region.clone(),
            spelled(&self.network),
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
