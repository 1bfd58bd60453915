//! Reference pages: commands and flags from clap, fields from the CRDs' schemas, rules from the harness.

use clap::{Arg, Command, CommandFactory};
use cluster_api_provider_acme::Flags;
use serde_json::Value;

use crate::generate::{self, File};

const NOTICE: &str = "<!-- Written by `cargo dev generate`. Do not edit. -->\n";

/// `dev` is the command line of `cargo dev` itself.
pub fn pages(dev: Command) -> Vec<File> {
    let page = |name: &str, text: String| {
        (
            format!("docs/reference/{name}.md").into(),
            format!("{NOTICE}{text}"),
        )
    };
    let rules = (
        "docs/conformance-rules.md".into(),
        capi_conformance::rules_markdown(),
    );
    let mut pages = vec![rules, page("api", kinds(&generate::crds()))];
    for mut command in [
        Flags::command(),
        fakecloud::command(),
        capi_conformance::command(),
        dev,
    ] {
        command.build();
        let name = command.get_name().to_owned();
        pages.push(page(
            &name.replace(' ', "-"),
            commands(&mut command, &name, &[]),
        ));
    }
    pages
}

/// A section for the command, and one for each below it. A global flag stands once, where it is defined.
fn commands(command: &mut Command, path: &str, inherited: &[clap::Id]) -> String {
    let level = if path == command.get_name() {
        "#"
    } else {
        "##"
    };
    let about = command
        .get_long_about()
        .or(command.get_about())
        .map(ToString::to_string)
        .unwrap_or_default();
    let mut text = format!(
        "\n{level} {path}\n\n{}\n\n```text\n{}\n```\n",
        prose(&about),
        command.render_usage()
    );

    let subcommands = command
        .get_subcommands()
        .filter(|sub| is_listed(sub))
        .map(|sub| {
            let (name, about) = (
                sub.get_name(),
                sub.get_about().map(ToString::to_string).unwrap_or_default(),
            );
            [
                format!("[`{name}`](#{}-{name})", path.replace(' ', "-")),
                prose(&about),
            ]
        });
    text += &table(["Command", "Job"], subcommands);
    let is_own = |arg: &&Arg| {
        !arg.is_hide_set() && arg.get_id() != "help" && !inherited.contains(arg.get_id())
    };
    text += &table(
        ["Argument", "Default", "Meaning"],
        command.get_arguments().filter(is_own).map(argument),
    );
    if let Some(examples) = command.get_after_long_help().or(command.get_after_help()) {
        text += &format!("\n```text\n{examples}\n```\n");
    }

    let globals = command
        .get_arguments()
        .filter(|arg| arg.is_global_set())
        .map(|arg| arg.get_id().clone());
    let globals: Vec<_> = globals.collect();
    for sub in command.get_subcommands_mut().filter(|sub| is_listed(sub)) {
        text += &commands(sub, &format!("{path} {}", sub.get_name()), &globals);
    }
    text
}

fn is_listed(command: &Command) -> bool {
    !command.is_hide_set() && command.get_name() != "help"
}

fn argument(arg: &Arg) -> [String; 3] {
    let short = arg
        .get_short()
        .filter(|_| arg.get_long().is_some())
        .map(|short| format!("-{short}, "));
    let help = arg
        .get_long_help()
        .or(arg.get_help())
        .map(ToString::to_string)
        .unwrap_or_default();
    // A default that is no plain value is written at the end of the help.
    let (help, described) = help.split_once(" [default: ").unwrap_or((&help, ""));
    let (mut default, mut notes) = (prose(described.trim_end_matches(']')), vec![prose(help)]);
    if arg.get_action().takes_values() {
        default += &codes(
            arg.get_default_values()
                .iter()
                .map(|value| value.to_string_lossy()),
        );
        let values = arg.get_possible_values();
        let values = codes(
            values
                .iter()
                .filter(|value| !value.is_hide_set())
                .map(|value| value.get_name()),
        );
        notes.extend((!values.is_empty()).then(|| format!("One of {values}")));
    }
    notes.extend(
        arg.get_env()
            .map(|name| format!("Or set `{}`", name.display())),
    );
    notes.extend(
        arg.is_global_set()
            .then(|| "Subcommands take it too".into()),
    );
    let default = if arg.is_required_set() {
        "required".into()
    } else {
        default
    };
    [
        format!("`{}{arg}`", short.unwrap_or_default()),
        default,
        sentences(&notes),
    ]
}

fn kinds(crds: &[Value]) -> String {
    let mut text =
        "\n# API\n\nEvery kind is namespaced. `[]` marks the items of a list.\n".to_owned();
    for spec in crds.iter().map(|crd| &crd["spec"]) {
        for version in items(&spec["versions"]) {
            let schema = &version["schema"]["openAPIV3Schema"];
            let (kind, group, name) = (
                string(&spec["names"]["kind"]),
                string(&spec["group"]),
                string(&version["name"]),
            );
            text += &format!(
                "\n## {kind}\n\n`{group}/{name}`. {}\n",
                sentences(&meaning(schema))
            );
            text += &table(["Field", "Type", "Meaning"], fields(schema, "").into_iter());
        }
    }
    text
}

/// A row for each field below `schema`, depth first.
fn fields(schema: &Value, prefix: &str) -> Vec<[String; 3]> {
    let mut rows = Vec::new();
    for (name, field) in schema["properties"].as_object().into_iter().flatten() {
        let required = if items(&schema["required"]).any(|item| item == name) {
            ", required"
        } else {
            ""
        };
        rows.push([
            format!("`{prefix}{name}`"),
            type_name(field) + required,
            sentences(&meaning(field)),
        ]);
        rows.extend(fields(field, &format!("{prefix}{name}.")));
        rows.extend(fields(&field["items"], &format!("{prefix}{name}[].")));
    }
    rows
}

fn type_name(schema: &Value) -> String {
    match string(&schema["type"]) {
        "array" => format!("list of {}", type_name(&schema["items"])),
        "object" if schema["additionalProperties"].is_object() => {
            format!("map of {}", type_name(&schema["additionalProperties"]))
        }
        "" if schema["x-kubernetes-int-or-string"] == true => "integer or string".into(),
        name => name.into(),
    }
}

/// The description, and then what the API server enforces.
fn meaning(schema: &Value) -> Vec<String> {
    let mut notes = vec![prose(string(&schema["description"]))];
    let values = codes(items(&schema["enum"]).filter_map(Value::as_str));
    notes.extend((!values.is_empty()).then(|| format!("One of {values}")));
    let limits = [
        ("minimum", "maximum", ""),
        ("minLength", "maxLength", " characters"),
        ("minItems", "maxItems", " items"),
        ("minProperties", "maxProperties", " entries"),
    ];
    notes.extend(limits.iter().filter_map(|(min, max, unit)| {
        match (schema[min].as_f64(), schema[max].as_f64()) {
            (Some(min), Some(max)) => Some(format!("From {min} to {max}{unit}")),
            (Some(min), None) => Some(format!("At least {min}{unit}")),
            (None, max) => Some(format!("At most {}{unit}", max?)),
        }
    }));
    notes.extend(
        schema["pattern"]
            .as_str()
            .map(|pattern| format!("Matches `{pattern}`")),
    );
    let rules =
        items(&schema["x-kubernetes-validations"]).filter_map(|rule| rule["message"].as_str());
    notes.extend(rules.map(|message| format!("Rule: {}", prose(message))));
    notes
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn string(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// Nothing, if there are no rows.
fn table<const N: usize>(head: [&str; N], rows: impl Iterator<Item = [String; N]>) -> String {
    let rows: String = rows
        .map(|row| {
            format!(
                "| {} |\n",
                row.map(|cell| cell.replace('|', r"\|")).join(" | ")
            )
        })
        .collect();
    if rows.is_empty() {
        rows
    } else {
        format!("\n| {} |\n{}|\n{rows}", head.join(" | "), "|---".repeat(N))
    }
}

fn codes(values: impl Iterator<Item = impl std::fmt::Display>) -> String {
    values
        .map(|value| format!("`{value}`"))
        .collect::<Vec<_>>()
        .join(", ")
}

fn sentences(parts: &[String]) -> String {
    let parts = parts.iter().filter(|part| !part.is_empty());
    parts
        .map(|part| format!("{}.", part.trim_end_matches('.')))
        .collect::<Vec<_>>()
        .join(" ")
}

/// On one line, and with no markup but its own code spans.
fn prose(text: &str) -> String {
    let (mut escaped, mut in_code) = (String::new(), false);
    for c in text
        .split_whitespace()
        .collect::<Vec<_>>()
        .join(" ")
        .chars()
    {
        in_code ^= c == '`';
        if !in_code && r"\<*[~$".contains(c) {
            escaped.push('\\');
        }
        escaped.push(c);
    }
    escaped
}
