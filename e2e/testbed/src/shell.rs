//! For commands that a demo prints, to be pasted into a shell.

use std::path::Path;

/// A path as one word of a shell command.
pub fn quoted(path: &Path) -> String {
    format!("'{}'", path.display().to_string().replace('\'', r"'\''"))
}
