//! Reference pages: commands and flags from clap, fields and routes from their schemas, rules from the harness.

mod commands;
mod markdown;
mod schemas;

use capi_provider_tools::generate::{self, File};
use clap::{Command, CommandFactory};
use cluster_api_provider_acme::Flags;

use self::commands::commands;
use self::schemas::{kinds, routes};

const NOTICE: &str = "<!-- Written by `cargo dev generate`. Do not edit. -->\n";

/// `dev` is the command line of `cargo dev` itself.
pub fn pages(dev: Command) -> anyhow::Result<Vec<File>> {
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
    let mut pages = vec![
        rules,
        page("api", kinds(&generate::crds(&crate::acme())?)),
        page("fakecloud-api", routes(&fakecloud::openapi())?),
    ];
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
            commands(&command, &name, &[]),
        ));
    }
    Ok(pages)
}
