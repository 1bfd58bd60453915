//! The config's commands for the cloud.

use std::fmt;

use super::{Command, Config, values};

#[derive(Clone, Copy, PartialEq)]
pub enum Key {
    List,
    Stop,
    Start,
    Remove,
    UserData,
    Resources,
    Targets,
}

impl Key {
    const ALL: [Self; 7] = [
        Self::List,
        Self::Stop,
        Self::Start,
        Self::Remove,
        Self::UserData,
        Self::Resources,
        Self::Targets,
    ];

    pub fn pointer(self) -> String {
        format!("/{self}").replace('.', "/")
    }

    /// Why a rule that needs it is skipped.
    pub fn missing(self) -> String {
        format!("the config has no {self}")
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::List => "instances.list",
            Self::Stop => "instances.stop",
            Self::Start => "instances.start",
            Self::Remove => "instances.remove",
            Self::UserData => "instances.userData",
            Self::Resources => "resources.list",
            Self::Targets => "endpoint.targets",
        })
    }
}

impl Config {
    /// `None` if the config lacks the key. Only `resources.list` may have more than one.
    pub(crate) fn commands(&self, key: Key) -> Option<&[Command]> {
        let instances = self.file.instances.as_ref();
        let only = match key {
            Key::List => &instances?.list,
            Key::Stop => instances?.stop.as_ref()?,
            Key::Start => instances?.start.as_ref()?,
            Key::Remove => instances?.remove.as_ref()?,
            Key::UserData => instances?.user_data.as_ref()?,
            Key::Resources => return Some(&self.file.resources.as_ref()?.list),
            Key::Targets => &self.file.endpoint.as_ref()?.targets,
        };
        Some(std::slice::from_ref(only))
    }

    /// Each command for the cloud that the config has.
    pub(crate) fn cloud_commands(&self) -> impl Iterator<Item = (Key, &Command)> {
        Key::ALL.into_iter().flat_map(|key| {
            let commands = self.commands(key).unwrap_or_default();
            commands.iter().map(move |command| (key, command))
        })
    }

    /// A command's arguments, with the variables that only a scenario knows.
    pub(crate) fn arguments(command: &Command, names: &[(&str, &str)]) -> Vec<String> {
        let bind = |argument: &String| values::bind_text(argument, names);
        command.arguments.iter().map(bind).collect()
    }
}
