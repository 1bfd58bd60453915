//! Variables in the config file.
//!
//! The manifest reader fills variables into the text, where a password with a `#` would be cut short. So it is given a
//! placeholder for each, and values go into the parsed strings. Some stay until a scenario knows them.

use std::{collections::BTreeMap, fs, io::Read, path::Path};

use anyhow::{Context, Result, bail, ensure};
use capi_testbed::{
    Scratch, free_port,
    manifest::{self, Manifest, Variables},
};
use regex::Regex;
use serde_json::Value;

use super::file::Text;
use crate::report::Scrubber;

const MAX_BYTES: usize = 1 << 20;
const MAX_DEPTH: usize = 8;
/// Characters for private use, around a variable's name.
const OPEN: char = '\u{e000}';
const CLOSE: char = '\u{e001}';

type Values = BTreeMap<String, String>;

pub struct Loaded {
    pub source: Manifest,
    pub variables: Values,
    pub ports: BTreeMap<String, u16>,
}

/// The variables that are known only later, at a place in the file.
fn late(pointer: &str) -> &'static [&'static str] {
    let mut keys = pointer.split('/').skip(1);
    match (keys.next().unwrap_or_default(), keys.next()) {
        (
            "cluster" | "machine" | "clusterSpec" | "machineSpec" | "machinePool"
            | "machinePoolSpec",
            _,
        ) => &["NAMESPACE", "CLUSTER_NAME", "NAME"],
        ("objects", Some("cluster")) => &["NAMESPACE", "CLUSTER_NAME"],
        ("objects", Some("run")) => &[],
        ("objects", _) => &["NAMESPACE"],
        ("instances", _) => &["INSTANCE_ID", "PROVIDER_ID"],
        ("endpoint", _) => &["ENDPOINT_HOST", "ENDPOINT_PORT"],
        _ => &[],
    }
}

fn placeholder(name: &str) -> String {
    format!("{OPEN}{name}{CLOSE}")
}

/// The variables of the environment that the file uses, and gives no value of its own. A developer's shell often holds
/// the real cloud's credentials, under the very names that the components use.
fn asked_of_environment(file: &str, bytes: &[u8]) -> Result<Values> {
    let mut environment =
        Values::from_iter(std::env::vars_os().filter_map(|(name, value)| {
            Some((name.into_string().ok()?, value.into_string().ok()?))
        }));
    let marked = environment
        .keys()
        .map(|name| (name.clone(), placeholder(name)));
    let source = parse(file, bytes, &marked.collect())?;
    let text = source.value.to_string();
    environment.retain(|name, _| {
        let own = source.value["variables"].get(name);
        text.contains(&placeholder(name)) && own.is_none_or(|own| *own == placeholder(name))
    });
    Ok(environment)
}

pub fn load(
    path: &Path,
    overrides: &[(String, String)],
    scratch: &Scratch,
    scrubber: &Scrubber,
) -> Result<Loaded> {
    let (name, mut bytes) = (path.display().to_string(), Vec::new());
    fs::File::open(path)
        .and_then(|file| file.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes))
        .context(name.clone())?;
    ensure!(
        bytes.len() <= MAX_BYTES,
        "{name}: larger than the limit of 1 MiB for a config file"
    );
    let mut values = asked_of_environment(&name, &bytes)?;
    values.extend(overrides.iter().cloned());

    let first = parse(&name, &bytes, &values)?;
    for (name, value) in entries(&first, "variables") {
        values.entry(name).or_insert(value);
    }
    let mut ports = BTreeMap::new();
    for helper in first.value["helpers"].as_array().into_iter().flatten() {
        let own = helper["ports"]
            .as_array()
            .into_iter()
            .flatten()
            .filter_map(Value::as_str);
        let proxies = helper["proxies"].as_object().into_iter().flatten();
        for name in own.chain(proxies.map(|(name, _)| name.as_str())) {
            let port = free_port()?;
            ports.insert(name.to_owned(), port);
            values.insert(name.to_owned(), port.to_string());
        }
    }
    let file = |name: &str| scratch.path().join(name.replace(['/', '.'], "_"));
    values.extend(
        entries(&first, "files").map(|(name, _)| (name.clone(), file(&name).display().to_string())),
    );
    let resolve = |(name, value): (&String, &String)| {
        (
            name.clone(),
            fill(value, &values, &[], 0).unwrap_or_else(|_| value.clone()),
        )
    };
    let variables: Values = values.iter().map(resolve).collect();

    let mut source = parse(&name, &bytes, &variables)?;
    let mut filled = source.value.take();
    for (key, part) in filled.as_object_mut().into_iter().flatten() {
        visit(part, format!("/{key}"), &mut |text, pointer| {
            *text = fill(text, &values, late(pointer), 0)
                .with_context(|| format!("{name}:{}", source.line_of(pointer)))?;
            Ok(())
        })?;
    }
    source.value = filled;
    for (name, content) in entries(&source, "files") {
        scrubber.hide(&content);
        fs::write(file(&name), content).with_context(|| format!("cannot write the file {name}"))?;
    }
    let is_secret = |name: &str| {
        Scrubber::is_credential(name)
            && !["FILE", "PATH", "NAME"]
                .iter()
                .any(|end| name.ends_with(end))
    };
    variables
        .iter()
        .filter(|(name, _)| is_secret(name))
        .for_each(|(_, value)| scrubber.hide(value));
    Ok(Loaded {
        source,
        variables,
        ports,
    })
}

fn entries(source: &Manifest, key: &str) -> impl Iterator<Item = (String, String)> {
    source.value[key]
        .as_object()
        .into_iter()
        .flatten()
        .filter_map(|(name, value)| Some((name.clone(), Text::of(value)?)))
}

fn parse(file: &str, bytes: &[u8], values: &Values) -> Result<Manifest> {
    let mut variables = Variables::strict();
    let text = capi_testbed::manifest::decode(file, bytes)?;
    for used in Regex::new(r"\$\{\s*(\w+)\s*([:=]?)")?.captures_iter(&text) {
        let (name, has_default) = (&used[1], !used[2].is_empty());
        let is_late = ["/machine", "/instances", "/endpoint"]
            .iter()
            .any(|key| late(key).contains(&name));
        // These keep their type, as in clusterctl, and cannot upset the parser.
        let plain = |value: &str| {
            matches!(value, "true" | "false")
                || value.parse::<i64>().is_ok_and(|n| n.to_string() == value)
        };
        variables = match values.get(name).map(String::as_str) {
            Some(value) if plain(value) && !is_late => variables.set(name, value),
            None | Some("") if has_default && !is_late => variables,
            _ => variables.set(name, placeholder(name)),
        };
    }
    let mut documents = manifest::parse(file, bytes, &variables)?.into_iter();
    match (documents.next(), documents.next()) {
        (Some(mut only), None) => {
            // A key whose entries are all commented out.
            only.value
                .as_object_mut()
                .into_iter()
                .for_each(|fields| fields.retain(|_, value| !value.is_null()));
            Ok(only)
        }
        (None, _) => {
            bail!(
                "{file}: it is empty; a config needs at least `cloud`, `components`, `manager`, `cluster` and `machine`"
            )
        }
        (_, Some(second)) => bail!(
            "{file}:{}: a config is one YAML document; is this a components file?",
            second.line
        ),
    }
}

fn fill(text: &str, values: &Values, late: &[&str], depth: usize) -> Result<String> {
    let (mut out, mut rest) = (String::new(), text);
    while let Some((before, (name, after))) = rest
        .split_once(OPEN)
        .and_then(|(a, b)| Some((a, b.split_once(CLOSE)?)))
    {
        out += before;
        match values.get(name) {
            _ if late.contains(&name) => out += &placeholder(name),
            _ if depth == MAX_DEPTH => bail!(
                "the variable {name} is defined in terms of itself, and the environment has no value for it"
            ),
            Some(value) => out += &fill(value, values, late, depth + 1)?,
            None => bail!(
                "no value for {name}; set it under `variables`, in the environment, or with --var {name}=…"
            ),
        }
        ensure!(
            out.len() <= MAX_BYTES,
            "variables make this text larger than the limit of 1 MiB"
        );
        rest = after;
    }
    Ok(out + rest)
}

/// Every string, map keys too, with its JSON pointer.
fn visit(
    value: &mut Value,
    pointer: String,
    change: &mut impl FnMut(&mut String, &str) -> Result<()>,
) -> Result<()> {
    match value {
        Value::String(text) => change(text, &pointer)?,
        Value::Array(items) => {
            for (index, item) in items.iter_mut().enumerate() {
                visit(item, format!("{pointer}/{index}"), change)?;
            }
        }
        Value::Object(fields) => {
            for (mut key, mut field) in std::mem::take(fields) {
                let pointer = format!("{pointer}/{}", key.replace('~', "~0").replace('/', "~1"));
                change(&mut key, &pointer)?;
                visit(&mut field, pointer, change)?;
                fields.insert(key, field);
            }
        }
        _ => {}
    }
    Ok(())
}

/// Fills in variables that were not known at first.
pub fn bind(value: &Value, names: &[(&str, &str)]) -> Value {
    let mut bound = value.clone();
    _ = visit(&mut bound, String::new(), &mut |text, _| {
        *text = bind_text(text, names);
        Ok(())
    });
    bound
}

pub fn bind_text(text: &str, names: &[(&str, &str)]) -> String {
    names.iter().fold(text.to_owned(), |text, (name, value)| {
        text.replace(&placeholder(name), value)
    })
}
