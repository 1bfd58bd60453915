//! A provider has machine pools only if its author asks for them.

use anyhow::{Context, Result, bail, ensure};

use crate::Files;

/// The files and folders that only pools need. Their lines in other files stand between two markers.
const PATHS: [&str; 5] = [
    "deploy/cluster-template-machine-pool.yaml",
    "e2e/upstream/pools_test.go",
    "src/api/pool.rs",
    "src/cloud/groups.rs",
    "src/pool/",
];

/// Removes the markers, and unless pools are wanted, all that is theirs.
pub fn choose(files: &mut Files, are_wanted: bool) -> Result<()> {
    if !are_wanted {
        files.retain(|path, _| !PATHS.iter().any(|start| path.starts_with(start)));
    }
    for (path, text) in files {
        *text = unmark(text, are_wanted).with_context(|| path.clone())?;
    }
    Ok(())
}

fn unmark(text: &str, keeps_blocks: bool) -> Result<String> {
    let mut kept = String::new();
    let (mut is_inside, mut follows_block) = (false, false);
    for (line, number) in text.split_inclusive('\n').zip(1..) {
        let comment = ["#", "//"].map(|start| line.trim().strip_prefix(start));
        let marker = comment.into_iter().flatten().next();
        match (marker.and_then(|it| it.strip_prefix(" pools: ")), is_inside) {
            (Some("begin"), false) => is_inside = true,
            (Some("end"), true) => (is_inside, follows_block) = (false, true),
            (Some(_), _) => {
                bail!("line {number}: `pools: begin` and `pools: end` must take turns")
            }
            (None, true) if !keeps_blocks => (),
            (None, _) => {
                // gofmt allows no two empty lines.
                if !(follows_block && line == "\n" && kept.ends_with("\n\n")) {
                    kept += line;
                }
                follows_block = false;
            }
        }
    }
    ensure!(!is_inside, "a `pools: begin` has no `pools: end`");
    Ok(kept)
}
