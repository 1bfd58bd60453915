//! The part of cloud-init that bootstrap data relies on: templates, `write_files` and `runcmd`.

use std::borrow::Cow;
use std::io::Read;

use base64::prelude::*;
use encoding_rs::UTF_8;
use flate2::read::GzDecoder;
use serde_json::Value;

use super::{items, yaml};
use crate::Instance;

/// For the data and for each file in it, after decompression.
const MAX_BYTES: usize = 1 << 20;
const GZIP_MAGIC: &[u8] = b"\x1f\x8b";
const HEADER: &str = "#cloud-config";
const JINJA_HEADER: &str = "## template:";

pub struct CloudConfig(Value);

impl CloudConfig {
    /// `None` is data of another kind, such as a script.
    pub fn read(user_data: &[u8], instance: &Instance) -> Result<Option<Self>, String> {
        const WHAT: &str = "the user data";
        let data = if user_data.starts_with(GZIP_MAGIC) {
            Cow::Owned(gunzip(user_data, WHAT)?)
        } else {
            user_data.into()
        };
        check_size(data.len(), WHAT)?;
        let (text, _, malformed) = UTF_8.decode(&data);
        let text = text.trim_start();
        let (templated, body) = match text.split_once('\n') {
            Some((first, rest)) if first.starts_with(JINJA_HEADER) => (true, rest.trim_start()),
            _ => (false, text),
        };
        if !body.starts_with(HEADER) {
            return explain(text).map_or(Ok(None), |problem| Err(problem.to_owned()));
        }
        // Only now: data of another kind need not be text.
        if malformed {
            return Err(not_text(WHAT));
        }
        let text = if templated {
            Cow::Owned(render(text, instance)?)
        } else {
            text.into()
        };
        match yaml(&text, "the cloud-config")?.into_iter().next() {
            None => Ok(None),
            Some(config) if config.is_object() => Ok(Some(Self(config))),
            Some(_) => Err("the cloud-config is not a YAML mapping".into()),
        }
    }

    /// The words of each command in `runcmd`.
    pub fn commands(&self) -> impl Iterator<Item = Vec<&str>> {
        items(&self.0["runcmd"]).map(|command| {
            let parts = command
                .as_str()
                .into_iter()
                .chain(items(command).filter_map(Value::as_str));
            parts
                .flat_map(str::split_whitespace)
                .map(|word| word.trim_matches(['"', '\'', ';']))
                .collect()
        })
    }

    /// The paths in `write_files`.
    pub fn paths(&self) -> impl Iterator<Item = &str> {
        items(&self.0["write_files"]).filter_map(|file| file["path"].as_str())
    }

    pub fn text_file(&self, path: &str) -> Result<String, String> {
        let bytes = self.file(path)?;
        let (text, _, malformed) = UTF_8.decode(&bytes);
        if malformed {
            return Err(not_text(path));
        }
        Ok(text.into_owned())
    }

    pub fn file(&self, path: &str) -> Result<Vec<u8>, String> {
        let mut written: Option<Vec<u8>> = None;
        let mut total = 0;
        for file in items(&self.0["write_files"]).filter(|file| file["path"] == path) {
            let encoding = file["encoding"]
                .as_str()
                .unwrap_or_default()
                .to_ascii_lowercase();
            let mut content = file["content"]
                .as_str()
                .unwrap_or_default()
                .as_bytes()
                .to_vec();
            if encoding.ends_with("b64") || encoding.ends_with("base64") {
                content = unbase64(&content)
                    .ok_or_else(|| format!("{path} is not the base64 that it claims to be"))?;
            }
            if encoding.starts_with("gz") {
                content = gunzip(&content, path)?;
            }
            total += content.len();
            check_size(total, path)?;
            match &mut written {
                Some(earlier) if file["append"] == true => earlier.extend(content),
                _ => written = Some(content),
            }
        }
        written.ok_or_else(|| format!("write_files has no {path}"))
    }
}

fn not_text(what: &str) -> String {
    format!("{what} is not valid text; save it as UTF-8")
}

/// Names the mistake, if data without a cloud-config header was plainly meant to form a cluster.
fn explain(text: &str) -> Option<&'static str> {
    let meant = |data: &[u8]| {
        [HEADER.as_bytes(), JINJA_HEADER.as_bytes(), GZIP_MAGIC]
            .iter()
            .any(|m| data.starts_with(m))
    };
    if unbase64(text.as_bytes()).is_some_and(|data| meant(&data)) {
        Some("the user data is still base64 after the cloud decoded it; encode it once, not twice")
    } else if text.starts_with('{') && text.contains("\"ignition\"") {
        Some("the user data is Ignition; this image reads only cloud-config")
    } else if text.contains("runcmd") && text.contains("kubeadm") {
        Some(
            "the user data does not start with #cloud-config; scripts and MIME archives are not run",
        )
    } else {
        None
    }
}

fn unbase64(text: &[u8]) -> Option<Vec<u8>> {
    let compact: Vec<u8> = text
        .iter()
        .copied()
        .filter(|byte| !byte.is_ascii_whitespace())
        .collect();
    BASE64_STANDARD.decode(compact).ok()
}

fn gunzip(data: &[u8], what: &str) -> Result<Vec<u8>, String> {
    let mut plain = Vec::new();
    let read = GzDecoder::new(data)
        .take(MAX_BYTES as u64 + 1)
        .read_to_end(&mut plain);
    check_size(read.map_err(|_| format!("{what} is damaged gzip"))?, what)?;
    Ok(plain)
}

fn check_size(size: usize, what: &str) -> Result<(), String> {
    if size > MAX_BYTES {
        Err(format!("{what} is larger than 1 MiB once decompressed"))
    } else {
        Ok(())
    }
}

/// Fills in `{{ variable }}`. Clouds nest the same few facts under many prefixes, so only the last name counts.
fn render(template: &str, instance: &Instance) -> Result<String, String> {
    let mut rendered = String::with_capacity(template.len());
    let mut rest = template;
    while let Some((before, after)) = rest.split_once("{{")
        && let Some((expression, after)) = after.split_once("}}")
    {
        let name = expression
            .split(|c: char| !c.is_ascii_alphanumeric() && !"_-".contains(c))
            .rfind(|s| !s.is_empty());
        rendered.push_str(before);
        match name.unwrap_or_default().replace('-', "_").as_str() {
            "hostname" | "local_hostname" => rendered.push_str(&instance.hostname),
            "instance_id" => rendered.push_str(&instance.id),
            "provider_id" => rendered.push_str(&instance.provider_id),
            "availability_zone" | "zone" => rendered.push_str(&instance.zone),
            "local_ipv4" => rendered.push_str(&instance.private_ip),
            // What cloud-init leaves for a variable that it lacks.
            unknown => rendered.extend(["CI_MISSING_JINJA_VAR/", unknown]),
        }
        check_size(rendered.len(), "the user data")?;
        rest = after;
    }
    Ok(rendered + rest)
}
