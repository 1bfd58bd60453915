//! What the templates must say for a real kubelet. The fake cloud's knows its providerID, and is ready with no CNI.

use anyhow::Result;
use regex::{Captures, Regex};

const ADVICE: &str = "# EDIT: your cloud controller manager gives the Node its providerID. If you have none, set `provider-id` instead.";
const SETTING: [&str; 3] = [
    "nodeRegistration:",
    "  kubeletExtraArgs:",
    "    - {name: cloud-provider, value: external}",
];

/// The cluster template or class, with a flag for each kubelet in place of our reminders. Without it no Machine reaches Running.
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

/// The cluster template or class, with health checks that replace only a machine whose Node has stopped reporting.
///
/// A Node is `Ready=False` until a CNI runs, and its Machine cannot find it until a cloud controller manager does.
/// A check for either would replace every machine again and again, and each new one would fare no better.
pub fn spare_new_nodes(template: &str) -> Result<String> {
    let unready = Regex::new(
        r#"(?m)^ *- (\{type: Ready, status: "False".*|type: Ready\n *status: "False"\n.*)\n"#,
    )?;
    let template = unready.replace_all(template, "");
    let conditions = Regex::new(r"(?m)^( *)unhealthyNodeConditions:\n")?;
    let with_no_limit = "$1# Until a CNI and a cloud controller manager run, a startup timeout or a check for Ready=False\n\
                         $1# would replace every machine again and again. Add them once your clusters get both by themselves.\n\
                         ${1}nodeStartupTimeoutSeconds: 0\n$0";
    Ok(conditions
        .replace_all(&template, with_no_limit)
        .into_owned())
}
