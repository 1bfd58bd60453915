//! Makes outside text safe to show: no secrets, and nothing that a terminal would obey.

use std::sync::Arc;

use base64::{Engine, engine::general_purpose::STANDARD};
use parking_lot::Mutex;
use serde_json::Value;

const MAX_LINE_CHARS: usize = 1000;
/// Hiding anything shorter would garble the report, and so give the value away.
const MIN_SECRET_BYTES: usize = 4;
/// A word this long in a secret, such as one key of a credentials file, is hidden by itself too.
const MIN_WORD_BYTES: usize = 12;

/// Clones share what they know.
#[derive(Clone, Default)]
pub struct Scrubber {
    secrets: Arc<Mutex<Vec<String>>>,
}

impl Scrubber {
    /// The forms in which a secret may be printed: as it is, escaped, and at each alignment within base64.
    pub fn spellings(secret: &str) -> Vec<String> {
        let mut spellings = vec![
            secret.to_owned(),
            secret.escape_debug().to_string(),
            STANDARD.encode(secret),
        ];
        // As JSON and Go quote it.
        let quoted = Value::from(secret).to_string();
        spellings.push(quoted[1..quoted.len() - 1].to_owned());
        let aligned = (0..3).filter_map(|skip| secret.as_bytes().get(skip..));
        let cores = aligned.map(|bytes| STANDARD.encode(&bytes[..bytes.len() / 3 * 3]));
        spellings.extend(cores.filter(|core| core.len() >= 8));
        spellings
    }

    /// Whether a key or variable of this name holds a credential, rather than a region or an address.
    pub fn is_credential(name: &str) -> bool {
        ["token", "passw", "secret", "key", "credential"]
            .iter()
            .any(|word| name.to_lowercase().contains(word))
    }

    pub fn hide(&self, secret: &str) {
        let words = secret.split(|c: char| c.is_whitespace() || "\"',=".contains(c));
        let parts = words
            .chain(secret.lines().map(str::trim))
            .filter(|part| part.len() >= MIN_WORD_BYTES);
        let mut secrets = self.secrets.lock();
        let whole = [secret, secret.trim()]
            .into_iter()
            .filter(|whole| whole.len() >= MIN_SECRET_BYTES);
        secrets.extend(whole.chain(parts).flat_map(Self::spellings));
        // Longest first, so that hiding a part never leaves the rest of its whole in sight.
        secrets.sort_by(|a, b| b.len().cmp(&a.len()).then(a.cmp(b)));
        secrets.dedup();
    }

    /// The keys and values of `object`, if it is a Secret.
    pub fn contents(object: &Value) -> Vec<(String, String)> {
        let entries = |field: &str| {
            object[field]
                .as_object()
                .into_iter()
                .flatten()
                .filter(|_| object["kind"] == "Secret")
        };
        let text = |value: &Value| {
            value
                .as_str()
                .map_or_else(|| value.to_string(), str::to_owned)
        };
        let decoded = |value: String| {
            STANDARD
                .decode(value.trim())
                .ok()
                .and_then(|b| String::from_utf8(b).ok())
                .unwrap_or(value)
        };
        let data = entries("data").map(|(key, value)| (key.clone(), decoded(text(value))));
        entries("stringData")
            .map(|(key, value)| (key.clone(), text(value)))
            .chain(data)
            .collect()
    }

    pub fn hide_contents(&self, object: &Value) {
        Self::contents(object)
            .iter()
            .for_each(|(_, value)| self.hide(value));
    }

    /// One line of bounded length, with control characters written out.
    pub fn line(&self, text: &str) -> String {
        printable(&self.redact(text))
    }

    /// As [`Self::line`], but keeps line breaks.
    pub fn lines(&self, text: &str) -> String {
        self.redact(text)
            .lines()
            .map(printable)
            .collect::<Vec<_>>()
            .join("\n")
    }

    /// Hides secrets, and changes nothing else.
    pub fn redact(&self, text: &str) -> String {
        let replace = |text: String, secret: &String| {
            if text.contains(secret) {
                text.replace(secret, "[secret]")
            } else {
                text
            }
        };
        self.secrets.lock().iter().fold(text.to_owned(), replace)
    }
}

fn printable(text: &str) -> String {
    let mut line = String::new();
    for (count, c) in text.chars().enumerate() {
        match c {
            _ if count == MAX_LINE_CHARS => return line + "…",
            '\t' => line.push(' '),
            // Line separators, the marks that reverse text, and the two characters that XML forbids.
            '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{fffe}' | '\u{ffff}' => {
                line.extend(c.escape_unicode())
            }
            _ if c.is_control() => line.extend(c.escape_default()),
            _ => line.push(c),
        }
    }
    line
}
