//! `capi-scaffold RECORD SOURCE INTO`, in a checkout of the template.
//!
//! A provider's `cargo dev update` runs this at revisions that are newer than itself, so these
//! arguments, and this package's name and folder, never change.

use std::path::Path;

use anyhow::{Result, bail};
use capi_scaffold::{Record, Source};

fn main() -> Result<()> {
    let args: Vec<String> = std::env::args().skip(1).collect();
    let [record, source, into] = &args[..] else {
        bail!(
            "this program serves `cargo dev update`; to start a provider, run `cargo dev new-provider`"
        );
    };
    let record = Record::parse(&std::fs::read_to_string(record)?)?;
    let files = capi_scaffold::files(Path::new("."), &record, &Source::new(source))?;
    capi_scaffold::write(&files, Path::new(into))
}
