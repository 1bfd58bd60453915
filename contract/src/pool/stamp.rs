//! Tells whether a group's template is the one that the pool asks for, and whether a member is.
//!
//! A cloud never gives user data back, so we cannot compare templates. We store a *stamp* with each
//! instead: a few hashes, with dots between them. It is at the cloud, so no move or restore loses it.

use std::fmt;

use capi_provider_runtime::capi::{KubeadmConfig, MachinePool};
use secrecy::ExposeSecret;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::api::NetworkPart;
use crate::cloud::{BootstrapData, MachineSpec, Pools};

/// A part that does not apply is empty.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Stamp {
    /// A member of another revision is replaced.
    revision: String,
    /// A change to these replaces no member.
    details: String,
    /// Another name for the revision, from before revisions covered what they do now.
    alias: String,
    /// `SECRET-CONFIG`: the Secret's name, and the KubeadmConfig that its data was made from.
    source: String,
    /// `CONFIG-DATA`: a newer KubeadmConfig, and what the Secret held when we first saw that.
    awaited: String,
}

/// What a stamp is made from.
pub struct Wanted<'a, C: Pools> {
    pub spec: &'a MachineSpec<C>,
    pub owner: &'a MachinePool,
    pub data: &'a BootstrapData,
    pub config: Option<&'a KubeadmConfig>,
    pub network: &'a [NetworkPart],
}

impl Stamp {
    pub fn parse(text: &str) -> Self {
        let mut parts = text.split('.');
        let [revision, details, alias, source, awaited] =
            std::array::from_fn(|_| parts.next().unwrap_or_default().to_owned());
        Self {
            revision,
            details,
            alias,
            source,
            awaited,
        }
    }

    /// True if a member with that stamp is as good as a new one with this.
    pub fn covers(&self, member: &str) -> bool {
        let revision = member.split('.').next().unwrap_or_default();
        revision == self.revision || (revision == self.alias && !revision.is_empty())
    }

    /// True if the KubeadmConfig has changed, and its Secret has not followed yet.
    pub fn is_stale(&self) -> bool {
        !self.awaited.is_empty()
    }

    /// The stamp that a group with this one should have. `members` are its members' specs.
    pub fn next<'a, C: Pools>(
        &self,
        wanted: &Wanted<'a, C>,
        members: impl Iterator<Item = &'a MachineSpec<C>>,
    ) -> Self {
        let machine = &wanted.owner.spec.template.spec;
        let data = format!("{:x}", Sha256::digest(wanted.data.bytes.expose_secret()));
        let (source, awaited) = self.follow_config(wanted, &data[..16]);

        // Another Secret means another bootstrap config. New data in the same Secret does not: the
        // bootstrap provider rewrites it every few minutes, with a new token.
        let revision_of = |template: Value, source: &str| {
            hash(json!({
                "template": template,
                "version": machine.version,
                "secret": machine.bootstrap.secret(),
                "source": (!source.is_empty()).then_some(source),
            }))
        };
        let details_of = |settings: Value| {
            hash(json!({
                "data": data,
                "format": wanted.data.format,
                "zones": wanted.owner.failure_domains(),
                "network": wanted.network,
                "settings": settings,
            }))
        };
        let (shape, settings) = (shape::<C>(wanted.spec), C::settings(wanted.spec));
        let revision = revision_of(shape.clone(), &source);

        // Stored stamps may hash the spec as it was written, and have no source. If the pool's spec
        // has been rewritten since, the members' objects still show the one that was hashed.
        let hashes = |spec: &MachineSpec<C>| {
            let mut written = json!(spec);
            written["providerID"] = Value::Null;
            revision_of(written, "") == self.revision
        };
        if source.is_empty() && self.details == details_of(Value::Null) && hashes(wanted.spec) {
            return self.clone();
        }
        let mut alike = members
            .chain([wanted.spec])
            .filter(|it| self::shape::<C>(it) == shape);
        let alias = if self.revision == revision {
            self.alias.clone()
        } else if self.source.is_empty()
            && (self.revision == revision_of(shape.clone(), "") || alike.any(hashes))
        {
            self.revision.clone()
        } else {
            String::new()
        };
        Self {
            revision,
            details: details_of(json!((!settings.is_empty()).then_some(settings))),
            alias,
            source,
            awaited,
        }
    }

    /// [stale-data] The next `source` and `awaited`.
    ///
    /// A ClusterClass changes a pool's KubeadmConfig in place, and the bootstrap provider makes the
    /// Secret anew only when it next replaces the token. To roll before that would boot the old
    /// config again. So we note what the Secret holds, and the revision changes once that does.
    fn follow_config(&self, wanted: &Wanted<impl Pools>, data: &str) -> (String, String) {
        let secret = hash(json!(wanted.owner.spec.template.spec.bootstrap.secret()));
        let is_same_secret = self.source.starts_with(&secret);
        let Some(mut config) = wanted.config.map(|it| it.spec.clone()) else {
            return match is_same_secret {
                true => (self.source.clone(), self.awaited.clone()),
                false => Default::default(),
            };
        };
        // The bootstrap provider keeps the token there.
        if let Some(Value::Object(join)) = config.get_mut("joinConfiguration") {
            join.remove("discovery");
        }
        let config = hash(config);
        let source = format!("{secret}-{config}");
        let has_followed = matches!(self.awaited.split_once('-'), Some((awaited, old)) if awaited == config && old != data);
        if !is_same_secret || source == self.source || has_followed {
            return (source, String::new());
        }
        (self.source.clone(), format!("{config}-{data}"))
    }
}

impl fmt::Display for Stamp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let parts = [
            &self.revision,
            &self.details,
            &self.alias,
            &self.source,
            &self.awaited,
        ];
        f.write_str(parts.map(String::as_str).join(".").trim_end_matches('.'))
    }
}

/// Fields that have their default are left out, so that a release which adds one rolls no pool.
fn shape<C: Pools>(spec: &MachineSpec<C>) -> Value {
    let (mut shape, defaults) = (C::shape(spec), C::shape(&Default::default()));
    if let Value::Object(fields) = &mut shape {
        fields.retain(|name, value| defaults.get(name) != Some(value));
    }
    shape
}

/// It must never change, or every pool would roll. Fields that are not set are left out, and the rest are sorted.
pub fn hash(mut value: Value) -> String {
    drop_nulls(&mut value);
    value.sort_all_objects();
    let hash = format!("{:x}", Sha256::digest(value.to_string()));
    hash[..16].into()
}

fn drop_nulls(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.retain(|_, field| !field.is_null());
            fields.values_mut().for_each(drop_nulls);
        }
        Value::Array(items) => items.iter_mut().for_each(drop_nulls),
        _ => {}
    }
}
