//! A program's commands and flags, as its `--help` gives them.

use clap::{Arg, Command, Id};

/// A section for the command, and one for each below it. A global flag stands once, where it is defined.
pub fn commands(command: &Command, path: &str, inherited: &[Id]) -> String {
    let shown = |arg: Arg| {
        let is_repeat = arg.get_id() == "help" || inherited.contains(arg.get_id());
        let (is_hidden, has_value) = (arg.is_hide_set(), arg.get_action().takes_values());
        arg.hide(is_hidden || is_repeat).hide_env_values(has_value)
    };
    let mut own = command.clone().mut_args(shown).term_width(120);
    let help = own.render_long_help().to_string();
    let lines = Vec::from_iter(help.trim_end().lines().map(str::trim_end));
    let level = if path == own.get_name() { "#" } else { "##" };
    let mut text = format!("\n{level} {path}\n\n```text\n{}\n```\n", lines.join("\n"));

    let globals = command.get_arguments().filter(|arg| arg.is_global_set());
    let globals = Vec::from_iter(globals.map(|arg| arg.get_id().clone()));
    for sub in command.get_subcommands() {
        if !sub.is_hide_set() && sub.get_name() != "help" {
            text += &commands(sub, &format!("{path} {}", sub.get_name()), &globals);
        }
    }
    text
}
