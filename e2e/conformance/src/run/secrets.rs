//! What must not leak into a log or an object.

use anyhow::Result;

use crate::{config::Config, report::Scrubber};

/// Shorter values turn up in a log by chance.
pub const MIN_CREDENTIAL_BYTES: usize = 8;

pub struct Secret {
    pub what: String,
    spellings: Vec<String>,
    pub is_telling: bool,
}

impl Secret {
    pub fn is_in(&self, text: &str) -> bool {
        self.spellings
            .iter()
            .any(|spelling| text.contains(spelling))
    }
}

/// What must not leak, bootstrap data first.
pub fn secrets(config: &Config, marker: &str) -> Result<Vec<Secret>> {
    let secret = |what: String, value: &str| Secret {
        what,
        spellings: Scrubber::spellings(value),
        is_telling: value.len() >= MIN_CREDENTIAL_BYTES,
    };
    let mut all = vec![secret("the bootstrap data".to_owned(), marker.trim())];
    let credentials = config.credentials(&config.shipped()?).into_iter();
    all.extend(credentials.map(|credential| secret(credential.what, &credential.value)));
    Ok(all)
}
