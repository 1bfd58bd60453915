//! Tags: their limits, and a small form to keep them in.

use std::sync::Arc;

use fakecloud_sdk::{Tags, UpdateTags, limits};

use super::call::{Refusal, excerpt};

/// The tag that the `foreign-tags` fault adds. It does not count against the limit.
pub const FOREIGN: (&str, &str) = ("fakecloud:inventory", "scanned");

/// No UTF-8 text has this byte.
const END: u8 = 0xFF;

/// Keys and values in one allocation: a quarter of a map's size, and free to clone.
#[derive(Clone, PartialEq)]
pub struct Packed(Arc<[u8]>);

impl Packed {
    pub fn new(tags: &Tags) -> Self {
        let mut bytes = Vec::new();
        for text in tags.iter().flat_map(|(key, value)| [key, value]) {
            bytes.extend_from_slice(text.as_bytes());
            bytes.push(END);
        }
        Self(bytes.into())
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        // Each chunk is a text, and then the invalid byte that ends it.
        let mut texts = self.0.utf8_chunks().map(|chunk| chunk.valid());
        std::iter::from_fn(move || texts.next().zip(texts.next()))
    }

    pub fn size(&self) -> usize {
        self.0.len()
    }

    pub fn has(&self, key: &str, value: &str) -> bool {
        self.iter().any(|tag| tag == (key, value))
    }

    pub fn updated(&self, change: UpdateTags) -> Result<Self, Refusal> {
        let mut next = self.unpack();
        next.retain(|key, _| !change.remove.contains(key));
        next.extend(change.set);
        check(&next)?;
        Ok(Self::new(&next))
    }

    pub fn unpack(&self) -> Tags {
        self.iter()
            .map(|(key, value)| (key.to_owned(), value.to_owned()))
            .collect()
    }
}

pub fn check(tags: &Tags) -> Result<(), Refusal> {
    let refuse = |message| Err(Refusal::invalid("tags", message));
    let count = tags.len() - usize::from(tags.contains_key(FOREIGN.0));
    if count > limits::TAGS {
        return refuse(format!(
            "{count} tags are too many; a resource may have {}",
            limits::TAGS
        ));
    }
    for (key, value) in tags {
        if !(1..=limits::TAG_KEY_CHARS).contains(&key.chars().count()) {
            return refuse(format!(
                "the tag key \"{}\" must have 1 to {} characters",
                excerpt(key),
                limits::TAG_KEY_CHARS
            ));
        }
        if value.chars().count() > limits::TAG_VALUE_CHARS {
            let most = limits::TAG_VALUE_CHARS;
            return refuse(format!(
                "the value of the tag \"{}\" must have at most {most} characters",
                excerpt(key)
            ));
        }
    }
    Ok(())
}
