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

    /// The file has the Secret's keys, as lines of `KEY=value`, with or without `export`.
    pub fn from_file(path: &Path) -> anyhow::Result<Self> {
        Self::from_lines(&std::fs::read_to_string(path)?)
    }

    fn from_lines(text: &str) -> anyhow::Result<Self> {
        Self::from_values(|key| {
            let mut pairs = text.lines().filter_map(|line| line.split_once('='));
            let (_, value) = pairs.find(|(name, _)| {
                let name = name.trim_matches(is_padding).trim_start_matches("export ");
                name == key
            })?;
            Some(value.into())
        })
    }

    fn from_values(find: impl Fn(&str) -> Option<String>) -> anyhow::Result<Self> {
        // The template gives an empty session token to keys that have none.
        let value = |key| {
            let text = find(key)?.trim_matches(is_padding).to_owned();
            (!text.is_empty()).then_some(text)
        };
        let required = |key| value(key).with_context(|| format!("it has no value for `{key}`"));
        Ok(Self(aws_credential_types::Credentials::new(
            required(ID)?,
            required(SECRET)?,
            value(SESSION),
            None,
            "ec2-manager",
        )))
    }
}

/// What an editor or a shell leaves around a value.
fn is_padding(character: char) -> bool {
    character.is_whitespace() || ['\u{feff}', '"', '\''].contains(&character)
}

#[test]
fn keys_are_read_as_tools_write_them_and_an_empty_session_token_is_none() {
    let cases = [
        (
            "\u{feff}AWS_ACCESS_KEY_ID=a\r\nAWS_SECRET_ACCESS_KEY=b\r\nAWS_SESSION_TOKEN=\r\n",
            None,
        ),
        (
            "export AWS_ACCESS_KEY_ID=\"a\"\nexport AWS_SECRET_ACCESS_KEY='b'",
            None,
        ),
        (
            "AWS_ACCESS_KEY_ID = a\nAWS_SECRET_ACCESS_KEY = b\nAWS_SESSION_TOKEN = c==",
            Some("c=="),
        ),
    ];
    for (text, token) in cases {
        let Credentials(keys) = Credentials::from_lines(text).unwrap();
        let read = (keys.access_key_id(), keys.secret_access_key());
        assert_eq!((read, keys.session_token()), (("a", "b"), token));
    }
}
