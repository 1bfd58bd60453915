//! CustomResourceDefinitions, and the kinds that they add.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::kinds::{BUILT_IN, Kind};
use crate::boot::items;

/// Of a definition's versions, short names and categories, each.
const MAX_ITEMS: usize = 32;

/// The built-in kinds, and one cluster's own.
#[derive(Default)]
pub struct Kinds {
    /// By the name of their definition, one for each version that it serves.
    custom: BTreeMap<String, Vec<Kind>>,
}

impl Kinds {
    pub fn all(&self) -> impl Iterator<Item = &Kind> {
        BUILT_IN
            .iter()
            .copied()
            .chain(self.custom.values().flatten())
    }

    pub fn find(&self, group: &str, version: &str, plural: &str) -> Option<&Kind> {
        self.all()
            .find(|kind| kind.plural == plural && kind.group == group && kind.version == version)
    }

    /// Takes a definition that [`establish`] has accepted.
    pub fn define(&mut self, name: &str, definition: &Value) {
        self.custom
            .insert(name.to_owned(), served(definition).unwrap_or_default());
    }

    pub fn undefine(&mut self, name: &str) {
        self.custom.remove(name);
    }
}

/// Checks a definition, and gives it the status that says that its kind is served.
pub fn establish(definition: &mut Value, stored: Option<&Value>) -> Result<(), String> {
    served(definition)?;
    for pointer in ["/spec/scope", "/spec/names/kind"] {
        if stored.is_some_and(|stored| stored.pointer(pointer) != definition.pointer(pointer)) {
            return Err(format!("{} cannot change", pointer[1..].replace('/', ".")));
        }
    }
    let spec = &definition["spec"];
    let storage = items(&spec["versions"]).filter(|version| version["storage"] == true);
    let status = json!({
        "acceptedNames": spec["names"],
        "storedVersions": storage.map(|version| version["name"].clone()).collect::<Value>(),
        "conditions": [
            {"type": "NamesAccepted", "status": "True", "reason": "NoConflicts"},
            {"type": "Established", "status": "True", "reason": "InitialNamesAccepted"},
        ],
    });
    definition["status"] = status;
    Ok(())
}

fn served(definition: &Value) -> Result<Vec<Kind>, String> {
    let spec = &definition["spec"];
    let names = &spec["names"];
    let group = spec["group"].as_str().unwrap_or_default();
    if !group.contains('.') || BUILT_IN.iter().any(|kind| kind.group == group) {
        return Err("spec.group must be a domain with a dot, and no built-in group".into());
    }
    let plural = word(&names["plural"], "spec.names.plural")?;
    let resource = format!("{plural}.{group}");
    if definition["metadata"]["name"] != resource {
        return Err("metadata.name must be spec.names.plural, a dot, and spec.group".into());
    }
    let namespaced = match spec["scope"].as_str() {
        Some("Namespaced") => true,
        Some("Cluster") => false,
        _ => return Err("spec.scope must be Namespaced or Cluster".into()),
    };
    let name = word(&names["kind"], "spec.names.kind")?;
    let short_names = words(&names["shortNames"], "spec.names.shortNames")?;
    let categories = words(&names["categories"], "spec.names.categories")?;
    let versions = list(&spec["versions"], "spec.versions")?;
    if versions
        .iter()
        .filter(|version| version["storage"] == true)
        .count()
        != 1
    {
        return Err("exactly one of spec.versions must have storage: true".into());
    }
    if !versions
        .iter()
        .all(|version| version["schema"]["openAPIV3Schema"].is_object())
    {
        return Err("each of spec.versions must have schema.openAPIV3Schema".into());
    }
    let kind = |version: &Value| {
        Ok(Kind {
            group: group.to_owned().into(),
            version: word(&version["name"], "the name of each of spec.versions")?
                .to_owned()
                .into(),
            name: name.to_owned().into(),
            plural: plural.to_owned().into(),
            resource: resource.clone().into(),
            short_names: short_names.clone().into(),
            categories: categories.clone().into(),
            namespaced,
            has_status: version["subresources"]["status"].is_object(),
            has_versions: true,
            schema: None,
        })
    };
    versions
        .iter()
        .filter(|version| version["served"] == true)
        .map(kind)
        .collect()
}

fn word<'a>(value: &'a Value, field: &str) -> Result<&'a str, String> {
    let is_valid = |text: &&str| {
        (1..=63).contains(&text.len())
            && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '-')
    };
    value
        .as_str()
        .filter(is_valid)
        .ok_or_else(|| format!("{field} must be 1 to 63 letters, digits or '-'"))
}

fn words(value: &Value, field: &str) -> Result<String, String> {
    let words = list(value, field)?.iter().map(|item| word(item, field));
    Ok(words.collect::<Result<Vec<_>, _>>()?.join(" "))
}

fn list<'a>(value: &'a Value, field: &str) -> Result<&'a [Value], String> {
    match value {
        Value::Null => Ok(&[]),
        Value::Array(items) if items.len() <= MAX_ITEMS => Ok(items),
        _ => Err(format!(
            "{field} must be a list of at most {MAX_ITEMS} items"
        )),
    }
}
