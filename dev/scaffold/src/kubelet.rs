//! The fake cloud's kubelet knows its providerID. A real one must be told, or no Machine reaches Running.

use anyhow::Result;
use regex::{Captures, Regex};

const ADVICE: &str = "# EDIT: your cloud controller manager gives the Node its providerID. If you have none, set `provider-id` instead.";
const SETTING: [&str; 3] = [
    "nodeRegistration:",
    "  kubeletExtraArgs:",
    "    - {name: cloud-provider, value: external}",
];

/// The cluster template or class, with a flag for each kubelet in place of our reminders.
pub fn tell_provider_id(template: &str) -> Result<String> {
    let reminder = Regex::new(r"(?m)^ *# EDIT:.*kubelet.*\n( *#.*\n)*")?;
    let template = reminder.replace_all(template, "");

    let config = Regex::new(r"(?m)^( *kubeadmConfigSpec:\n)?( *)format: cloud-config\n")?;
    let with_flag = |found: &Captures| {
        let indent = &found[2];
        let is_control_plane = found.get(1).is_some();
        let mut text = format!("{}{indent}{ADVICE}\n", &found[0]);
        let init = is_control_plane.then_some("initConfiguration");
        for section in init.into_iter().chain(["joinConfiguration"]) {
            text += &format!("{indent}{section}:\n");
            for line in SETTING {
                text += &format!("{indent}  {line}\n");
            }
        }
        text
    };
    Ok(config.replace_all(&template, with_flag).into_owned())
}
