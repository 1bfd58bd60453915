//! What a person has typed into a search, and how well a resource matches it.

use std::fmt::{Display, Write};

use sha2::{Digest, Sha256};

use crate::model::Refusal;
use crate::model::tags::Packed;

const MAX_CHARS: usize = 256;
/// Of the hash in the name of a pool's machine.
const HASH_DIGITS: usize = 12;

/// A resource matches if it holds every word, in any case.
pub struct Words {
    /// All of them, as they start a [`Text`] if they are its name.
    whole: String,
    words: Vec<Word>,
}

struct Word {
    text: String,
    /// As it stands in a [`Text`] if it ends a field.
    ending: String,
}

/// A resource's fields, each on a line of its own. Its name is the first.
pub struct Text(String);

impl Text {
    pub fn add(&mut self, field: &str) -> &mut Self {
        self.0.push_str(field);
        self.0.push('\n');
        self
    }

    pub fn add_shown(&mut self, field: impl Display) -> &mut Self {
        _ = writeln!(self.0, "{field}");
        self
    }

    pub fn add_tags(&mut self, tags: &Packed) -> &mut Self {
        for (key, value) in tags.iter() {
            self.0.push_str(key);
            self.0.push('=');
            self.add(value);
        }
        self
    }
}

/// A lower one comes first.
pub type Rank = usize;

impl Words {
    pub fn new(text: &str) -> Result<Self, Refusal> {
        if text.chars().count() > MAX_CHARS {
            let message = format!("a search has at most {MAX_CHARS} characters");
            return Err(Refusal::invalid("q", message));
        }
        let whole = text.trim().to_lowercase();
        let word = |text: &str| Word {
            text: text.into(),
            ending: format!("{text}\n"),
        };
        let words = whole.split_whitespace().map(bare).map(word).collect();
        Ok(Self {
            whole: whole + "\n",
            words,
        })
    }

    /// `None` if it does not match. A whole name counts for most, and then any other whole field or tag's value.
    /// The other `fields` are asked for only if there is a word to look for.
    pub fn rank(&self, name: &str, fields: impl FnOnce(&mut Text)) -> Option<Rank> {
        if self.words.is_empty() {
            return Some(0);
        }
        let mut text = Text(String::with_capacity(512));
        fields(text.add(name));
        let text = text.0.to_lowercase();
        if !self.words.iter().all(|word| text.contains(&word.text)) {
            return None;
        }
        if text.starts_with(&self.whole) {
            return Some(0);
        }
        let is_whole = |(at, _)| text[..at].ends_with(['\n', '=']);
        let rank = |Word { ending, .. }: &Word| match text.starts_with(ending) {
            true => 0,
            // Most words end no field, and `contains` is by far the quicker way to tell.
            false if text.contains(ending) && text.match_indices(ending).any(is_whole) => 1,
            false => 2,
        };
        Some(self.words.iter().map(rank).sum())
    }

    /// The word, if any, that is the Kubernetes name of this member of a group. The provider calls a pool's machine
    /// by the pool, which is also the group's name, and a hash of that and the instance's id. No tag says so.
    pub fn naming_member(&self, group: &str, instance: &str) -> Option<&str> {
        let mut words = self.words.iter().map(|word| &*word.text);
        words.find(|word| {
            word.rsplit_once('-').is_some_and(|(start, hash)| {
                let (_namespace, stem) = start.split_once('/').unwrap_or(("", start));
                hash.len() == HASH_DIGITS
                    && group.starts_with(stem)
                    && format!("{:x}", Sha256::digest(format!("{group}/{instance}")))
                        .starts_with(hash)
            })
        })
    }
}

/// The id in a providerID, or the name in what `kubectl get -o name` prints.
fn bare(word: &str) -> &str {
    let Some((start, end)) = word.rsplit_once('/') else {
        return word;
    };
    let is_kind = start == "node" || start.ends_with(".cluster.x-k8s.io");
    if is_kind || start.starts_with("acme://") {
        end
    } else {
        word
    }
}
