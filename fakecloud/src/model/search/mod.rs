//! Searches for people, as the console makes them. They see the truth, and join what the lists keep apart.
//!
//! The cloud searches and the page does not, so that a large fleet costs the page no more than a small one.

mod groups;
mod journal;
mod resources;

use fakecloud_sdk::limits;

pub use self::groups::FoundGroup;
pub use self::journal::{FoundEntries, JournalSearch};
pub use self::resources::{Found, FoundBalancers, FoundInstances, Search, Targets};
use super::Refusal;

const MAX_TEXT_CHARS: usize = 256;
const DEFAULT_LIMIT: usize = 30;

/// A text matches if it holds every word, in any case.
struct Words(Vec<String>);

impl Words {
    fn new(text: &str) -> Result<Self, Refusal> {
        if text.chars().count() > MAX_TEXT_CHARS {
            return Err(Refusal::invalid(
                "q",
                format!("a search has at most {MAX_TEXT_CHARS} characters"),
            ));
        }
        Ok(Self(
            text.split_whitespace().map(str::to_lowercase).collect(),
        ))
    }

    /// The text is made only if there is a word to look for.
    fn are_in(&self, text: impl FnOnce() -> String) -> bool {
        if self.0.is_empty() {
            return true;
        }
        let text = text().to_lowercase();
        self.0.iter().all(|word| text.contains(word))
    }
}

fn page_size(limit: Option<usize>) -> Result<usize, Refusal> {
    match limit.unwrap_or(DEFAULT_LIMIT) {
        size @ 1..=limits::PAGE_ITEMS => Ok(size),
        _ => Err(Refusal::invalid(
            "limit",
            format!("a page has 1 to {} items", limits::PAGE_ITEMS),
        )),
    }
}
