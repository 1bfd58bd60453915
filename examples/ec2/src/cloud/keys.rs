//! Access keys. They come only from a Secret or a file, and never from the instance's metadata:
//! whoever may create a cluster would then act with the manager's own rights.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::Context;
use k8s_openapi::ByteString;

const ID: &str = "AWS_ACCESS_KEY_ID";
const SECRET: &str = "AWS_SECRET_ACCESS_KEY";
const SESSION: &str = "AWS_SESSION_TOKEN";

#[derive(Clone, PartialEq)]
pub struct Credentials(pub aws_credential_types::Credentials);

impl Credentials {
    pub fn from_secret(data: &BTreeMap<String, ByteString>) -> anyhow::Result<Self> {
        Self::from_values(|key| Some(String::from_utf8_lossy(&data.get(key)?.0).into_owned()))
    }

    /// The file has the Secret's keys, as lines of `KEY=value`.
    pub fn from_file(path: &Path) -> anyhow::Result<Self> {
        let text = std::fs::read_to_string(path)?;
        Self::from_values(|key| {
            let mut pairs = text.lines().filter_map(|line| line.split_once('='));
            let (_, value) = pairs.find(|(name, _)| name.trim_matches(is_padding) == key)?;
            Some(value.into())
        })
    }

    fn from_values(find: impl Fn(&str) -> Option<String>) -> anyhow::Result<Self> {
        let value = |key| find(key).map(|text| text.trim_matches(is_padding).to_owned());
        let required = |key| value(key).with_context(|| format!("it has no key `{key}`"));
        Ok(Self(aws_credential_types::Credentials::new(
            required(ID)?,
            required(SECRET)?,
            value(SESSION),
            None,
            "ec2-manager",
        )))
    }
}

/// What an editor or `echo` leaves around a value.
fn is_padding(character: char) -> bool {
    character.is_whitespace() || character == '\u{feff}'
}
