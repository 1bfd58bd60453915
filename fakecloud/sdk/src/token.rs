//! Tokens, as people save them.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use secrecy::SecretString;

use crate::limits;

/// Says what is wrong without quoting the token.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct TokenError(String);

/// The first word of the first line that is not blank or a `#` comment. A BOM, UTF-16 and CRLF are fine.
pub fn parse_token(bytes: &[u8]) -> Result<SecretString, TokenError> {
    let text = decode(bytes);
    let mut lines = text
        .split(['\n', '\r'])
        .map(str::trim)
        .filter(|line| !line.starts_with('#'));
    match lines.find_map(|line| line.split_whitespace().next()) {
        None => Err(TokenError("it holds no token".into())),
        Some(token) if token.len() > limits::TOKEN_BYTES => Err(TokenError(format!(
            "its token is longer than {} bytes",
            limits::TOKEN_BYTES
        ))),
        Some(token) if !token.bytes().all(|byte| byte.is_ascii_graphic()) => {
            Err(TokenError("its token is not printable ASCII".into()))
        }
        Some(token) => Ok(token.into()),
    }
}

/// Reads a token as [`parse_token`] does. The error names the file and the fix.
pub fn read_token_file(path: &Path) -> Result<SecretString, TokenError> {
    let mut bytes = Vec::new();
    let read = File::open(path)
        .and_then(|file| file.take(limits::BODY_BYTES as u64).read_to_end(&mut bytes));
    read.map_err(|error| TokenError(error.to_string()))
        .and_then(|_| parse_token(&bytes))
        .map_err(|cause| {
            TokenError(format!(
                "cannot use the token file {}: {cause}; put the cloud's token in it",
                path.display()
            ))
        })
}

/// Windows PowerShell's `>` writes UTF-16. Internal: public for the server, whose token file has many lines.
#[doc(hidden)]
pub fn decode(bytes: &[u8]) -> String {
    let utf16 = |rest: &[u8], unit: fn([u8; 2]) -> u16| {
        String::from_utf16_lossy(
            &rest
                .as_chunks()
                .0
                .iter()
                .copied()
                .map(unit)
                .collect::<Vec<_>>(),
        )
    };
    match bytes {
        [0xFF, 0xFE, rest @ ..] => utf16(rest, u16::from_le_bytes),
        [0xFE, 0xFF, rest @ ..] => utf16(rest, u16::from_be_bytes),
        [0xEF, 0xBB, 0xBF, rest @ ..] | rest => String::from_utf8_lossy(rest).into_owned(),
    }
}
