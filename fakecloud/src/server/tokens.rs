//! The token file: one `TOKEN [ACCOUNT]` on each line.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::anyhow;
use encoding_rs::UTF_8;
use fakecloud_sdk::{limits, parse_token};

pub struct TokenFile {
    /// `None` for a pipe, which can be read only once.
    path: Option<PathBuf>,
    bytes: Vec<u8>,
    accounts: HashMap<String, Arc<str>>,
}

impl TokenFile {
    pub fn open(path: &Path) -> anyhow::Result<Self> {
        let unusable = |cause| {
            anyhow!(
                "cannot use the token file {}: {cause}; put one `TOKEN [ACCOUNT]` on each line",
                path.display()
            )
        };
        let bytes = read(path).map_err(|error| unusable(error.to_string()))?;
        let (accounts, problems) = parse(&bytes);
        if let Some(problem) = problems.into_iter().next() {
            return Err(unusable(problem));
        }
        Ok(Self {
            path: path.is_file().then(|| path.to_owned()),
            bytes,
            accounts,
        })
    }

    /// Reads the file every time: its timestamp is too coarse to show every change.
    pub fn account(&mut self, token: &str) -> Option<Arc<str>> {
        if let Some(path) = &self.path {
            let bytes = match read(path) {
                Ok(bytes) => Some(bytes),
                Err(error) if error.kind() == io::ErrorKind::NotFound => Some(Vec::new()),
                // Running out of descriptors, say, revokes nothing.
                Err(_) => None,
            };
            if let Some(bytes) = bytes.filter(|bytes| *bytes != self.bytes) {
                let (accounts, problems) = parse(&bytes);
                for problem in problems {
                    tracing::warn!(
                        "the token file {} has changed, and {problem}",
                        path.display()
                    );
                }
                (self.bytes, self.accounts) = (bytes, accounts);
            }
        }
        self.accounts.get(token).cloned()
    }
}

fn read(path: &Path) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(1024);
    File::open(path)?
        .take(limits::BODY_BYTES as u64 + 1)
        .read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// The good lines, and what is wrong with the others. No problem quotes the file.
fn parse(bytes: &[u8]) -> (HashMap<String, Arc<str>>, Vec<String>) {
    let (mut accounts, mut problems) = (HashMap::new(), Vec::new());
    if bytes.len() > limits::BODY_BYTES {
        return (
            accounts,
            vec![format!("it is larger than {} bytes", limits::BODY_BYTES)],
        );
    }
    let (text, _, malformed) = UTF_8.decode(bytes);
    if malformed {
        problems.push("it is not valid text; save it as UTF-8".into());
    }
    // Old Mac editors end lines with a lone CR.
    let text = text.replace("\r\n", "\n");
    for (index, line) in text.split(['\n', '\r']).enumerate() {
        if let Err(problem) = add_line(&mut accounts, line) {
            problems.push(format!("line {} is unusable: {problem}", index + 1));
        }
    }
    if accounts.is_empty() {
        problems.push("it holds no token".into());
    }
    (accounts, problems)
}

fn add_line(accounts: &mut HashMap<String, Arc<str>>, line: &str) -> Result<(), String> {
    let words: Vec<_> = line
        .split_whitespace()
        .take_while(|word| !word.starts_with('#'))
        .collect();
    let (token, account) = match words[..] {
        [] => return Ok(()),
        [token] => (token, "default"),
        [token, account] => (token, account),
        _ => return Err("it has more than two words".into()),
    };
    parse_token(token.as_bytes()).map_err(|error| error.to_string())?;
    // Clients put it in headers and in URLs of their own.
    if account.len() > 128
        || !account
            .bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte))
    {
        return Err("an account has up to 128 letters, digits, '-', '_' and '.'".into());
    }
    if **accounts
        .entry(token.to_owned())
        .or_insert_with(|| account.into())
        != *account
    {
        return Err("an earlier line gives its token to another account".into());
    }
    Ok(())
}
