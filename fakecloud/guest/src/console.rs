//! An instance's console log.

use std::borrow::Cow;

use jiff::Timestamp;

const MAX_LINES: usize = 64;
const MAX_LINE_CHARS: usize = 500;

/// The latest lines. Constant ones are not copied, since most instances write only one, and the same.
#[derive(Default)]
pub struct Console(Vec<(Timestamp, Cow<'static, str>)>);

impl Console {
    /// Adds a line, unless it repeats the last: a retry that fails as before is no news.
    pub fn write(&mut self, line: impl Into<Cow<'static, str>>) {
        let line = match line.into() {
            Cow::Owned(text) => Cow::Owned(printable(&text)),
            constant => constant,
        };
        if self.0.last().is_some_and(|(_, last)| *last == line) {
            return;
        }
        if self.0.len() == MAX_LINES {
            self.0.remove(0);
        }
        self.0.reserve_exact(1);
        self.0.push((Timestamp::now(), line));
    }

    pub fn lines(&self) -> Vec<String> {
        self.0
            .iter()
            .map(|(time, line)| format!("{time:.0} {line}"))
            .collect()
    }
}

/// For text that quotes user data, which must not drive the reader's terminal.
pub fn printable(text: &str) -> String {
    text.chars()
        .take(MAX_LINE_CHARS)
        .map(|c| if c.is_control() { ' ' } else { c })
        .collect()
}
