//! A host, and the key to it. They come from one Secret, so nobody can have another's key sent elsewhere.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, ensure};
use http::Uri;
use k8s_openapi::ByteString;
use tokio_rustls::rustls::crypto::aws_lc_rs;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName};
use tokio_rustls::rustls::{ClientConfig, RootCertStore};

const KEYS: [&str; 5] = ["uri", "pool", "ca.crt", "tls.crt", "tls.key"];

#[derive(Clone)]
pub struct Credentials {
    pub host: ServerName<'static>,
    pub port: u16,
    /// The storage pool with the images, in which the machines' volumes are made.
    pub pool: String,
    pub tls: Arc<ClientConfig>,
    /// What all that was read from.
    data: BTreeMap<String, ByteString>,
}

impl PartialEq for Credentials {
    fn eq(&self, other: &Self) -> bool {
        self.data == other.data
    }
}

impl Credentials {
    /// No parser's own message is passed on, since it could quote the key.
    pub fn from_secret(data: &BTreeMap<String, ByteString>) -> Result<Self> {
        let text = |key: &str| {
            let bytes = data
                .get(key)
                .with_context(|| format!("it has no `{key}`"))?;
            let text = str::from_utf8(&bytes.0).ok();
            let text = text.with_context(|| format!("its `{key}` is not UTF-8"))?;
            anyhow::Ok(text.trim_start_matches('\u{feff}').trim())
        };
        let certificates = |key: &str| {
            let all = CertificateDer::pem_slice_iter(text(key)?.as_bytes());
            let all: Vec<_> = all.collect::<Result<_, _>>().unwrap_or_default();
            ensure!(!all.is_empty(), "its `{key}` holds no certificate in PEM");
            Ok(all)
        };
        let (host, port) = parse_uri(text("uri")?)
            .context("its `uri` is not of the form qemu+tls://HOST[:PORT]/system")?;
        let mut authorities = RootCertStore::empty();
        authorities.add_parsable_certificates(certificates("ca.crt")?);
        let key = PrivateKeyDer::from_pem_slice(text("tls.key")?.as_bytes()).ok();
        let key = key.context("its `tls.key` holds no unencrypted key in PEM")?;
        let tls = ClientConfig::builder_with_provider(aws_lc_rs::default_provider().into())
            .with_safe_default_protocol_versions()?
            .with_root_certificates(authorities)
            .with_client_auth_cert(certificates("tls.crt")?, key)
            .or(Err(anyhow!(
                "its `tls.crt` is not an X.509 v3 certificate for its `tls.key`"
            )))?;
        let pool = if data.contains_key("pool") {
            text("pool")?
        } else {
            "default"
        };
        Ok(Self {
            host,
            port,
            pool: pool.into(),
            tls: Arc::new(tls),
            data: data.clone(),
        })
    }

    /// A folder with a file for each key, as a Secret is mounted.
    pub fn from_folder(folder: &Path) -> Result<Self> {
        let read = |key: &str| {
            Some((
                key.into(),
                ByteString(std::fs::read(folder.join(key)).ok()?),
            ))
        };
        Self::from_secret(&KEYS.into_iter().filter_map(read).collect())
            .map_err(|error| anyhow!("cannot use the folder {}: {error}", folder.display()))
    }

    pub fn address(&self) -> String {
        format!("{}:{}", self.host.to_str(), self.port)
    }
}

/// libvirt's URIs can also name a command to run, or turn off the check of the certificate. Ours cannot.
fn parse_uri(text: &str) -> Option<(ServerName<'static>, u16)> {
    let uri: Uri = text.parse().ok()?;
    let authority = uri.authority()?;
    let (host, port) = (authority.host(), authority.port_u16());
    let plain = format!(
        "qemu+tls://{host}{}/system",
        port.map_or(String::new(), |it| format!(":{it}"))
    );
    let host = ServerName::try_from(host.trim_matches(['[', ']']).to_owned()).ok()?;
    (text == plain).then_some((host, port.unwrap_or(16514)))
}

#[test]
fn a_uri_names_a_host_and_nothing_more() {
    let parse = |text| parse_uri(text).map(|(host, port)| format!("{} {port}", host.to_str()));
    assert_eq!(parse("qemu+tls://box.lan/system").unwrap(), "box.lan 16514");
    assert_eq!(parse("qemu+tls://[::1]:7/system").unwrap(), "::1 7");
    for refused in [
        "qemu+tcp://box/system",
        "qemu+tls://box/system?no_verify=1",
        "qemu+tls://user:word@box/system",
        "qemu+tls://box:99999/system",
        "qemu:///system",
        "",
    ] {
        assert_eq!(parse(refused), None, "{refused}");
    }
}
