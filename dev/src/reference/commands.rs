//! A program's commands and flags.

use clap::{Arg, Command};

use super::markdown::{codes, prose, sentences, table};

/// A section for the command, and one for each below it. A global flag stands once, where it is defined.
pub fn commands(command: &mut Command, path: &str, inherited: &[clap::Id]) -> String {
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
