//! The bounds on following a list's pages. A broken cloud or proxy can name a next page for ever.

use std::collections::HashSet;

use crate::limits;

/// What one list has cost so far.
#[derive(Default)]
pub struct Trail {
    followed: HashSet<String>,
    bytes: usize,
}

impl Trail {
    /// Notes a page of this many bytes that names a `next` one. The error says why not to fetch that.
    pub fn follow(&mut self, bytes: usize, next: &str) -> Result<(), String> {
        self.bytes += bytes;
        if !self.followed.insert(next.to_owned()) {
            return Err("a page of a list names a next page that was already read".into());
        }
        if self.followed.len() >= limits::LIST_PAGES {
            return Err(format!("a list has more than {} pages", limits::LIST_PAGES));
        }
        if self.bytes > limits::LIST_BYTES {
            return Err(format!(
                "a list is larger than {} MiB",
                limits::LIST_BYTES >> 20
            ));
        }
        Ok(())
    }
}
