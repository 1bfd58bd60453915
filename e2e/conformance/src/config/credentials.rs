//! Each credential that a config holds, wherever it stands.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use super::Config;
use crate::report::Scrubber;

/// `name: value` or `name=value`, as YAML, JSON, INI files, flags and queries write it.
static SETTING: LazyLock<Regex> = LazyLock::new(|| {
    let name =
        r#"(?<name>[\w.-]*(?:token|passw|secret|key|credential)[\w.-]*)["']?[ \t]*[:=][ \t]*"#;
    let value = r#"(?:"(?<a>[^"\n]+)"|'(?<b>[^'\n]+)'|(?<c>[^\s,&"'{}\[\]|>][^\s,&"'}]*))"#;
    Regex::new(&format!("(?i){name}{value}")).expect("the pattern is valid")
});
static URL_PASSWORD: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"://[^/:@\s]*:([^/@\s]+)@").expect("the pattern is valid"));

pub struct Credential {
    /// Where it is, in words.
    pub what: String,
    pub value: String,
}

/// Whether a variable or a setting of this name holds a credential, and does not just lead to one.
fn holds_credential(name: &str) -> bool {
    let name = name.to_lowercase();
    let pointers = [
        "file",
        "path",
        "dir",
        "name",
        "namespace",
        "uri",
        "url",
        "ref",
        "type",
    ];
    Scrubber::is_credential(&name)
        && !pointers.iter().any(|end| name.ends_with(end))
        && !["public", "authorized"]
            .iter()
            .any(|word| name.contains(word))
}

/// The credentials within a longer text.
fn within(place: &str, text: &str) -> Vec<Credential> {
    let settings = SETTING.captures_iter(text).filter_map(|found| {
        let value = ["a", "b", "c"]
            .into_iter()
            .find_map(|group| found.name(group))?;
        holds_credential(&found["name"]).then(|| Credential {
            what: format!("`{}` in {place}", &found["name"]),
            value: value.as_str().to_owned(),
        })
    });
    let passwords = URL_PASSWORD.captures_iter(text).map(|found| Credential {
        what: format!("a URL's password in {place}"),
        value: found[1].to_owned(),
    });
    settings.chain(passwords).collect()
}

impl Config {
    /// `shipped` are the components and the other manifests.
    pub(crate) fn credentials(&self, shipped: &[Value]) -> Vec<Credential> {
        let mut found = Vec::new();
        let mut add = |what: String, is_one: bool, text: &str| {
            found.extend(within(&what, text));
            let value = text.trim().to_owned();
            found.extend(is_one.then_some(Credential { what, value }));
        };
        for secret in self.file.objects.all().chain(shipped) {
            let name = secret["metadata"]["name"].as_str().unwrap_or_default();
            for (key, value) in Scrubber::contents(secret) {
                add(
                    format!("`{key}` of the Secret {name}"),
                    Scrubber::is_credential(&key),
                    &value,
                );
            }
        }
        for (name, content) in &self.file.files {
            add(
                format!("the file {name}"),
                Scrubber::is_credential(name),
                &content.0,
            );
        }
        let manager = self.file.manager.iter();
        let env = manager
            .clone()
            .flat_map(|manager| &manager.env)
            .chain(&self.file.env);
        for (name, value) in env
            .map(|(name, value)| (name, &value.0))
            .chain(&self.variables)
        {
            add(
                format!("the variable {name}"),
                holds_credential(name),
                value,
            );
        }
        for word in manager.flat_map(|manager| &manager.command.arguments) {
            add("the manager's command".to_owned(), false, word);
        }
        // A switch, the path of a file, or the name of a Secret is no credential, whatever it is called.
        let is_name = |value: &str| {
            let mut objects = self.file.objects.all().chain(shipped);
            objects.any(|object| object["metadata"]["name"] == value)
        };
        found.retain(|Credential { value, .. }| {
            !["", "true", "false"].contains(&value.as_str())
                && !self.folder.join(value).exists()
                && !is_name(value)
        });
        found
    }
}
