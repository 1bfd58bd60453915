//! Certificate authorities, and the TLS settings of the servers that they sign for.

use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use base64::prelude::*;
use rcgen::{
    BasicConstraints, CertificateParams, DistinguishedName, DnType, ExtendedKeyUsagePurpose, IsCa,
    Issuer, KeyPair, KeyUsagePurpose, PublicKeyData,
};
use serde_json::json;
use sha2::{Digest, Sha256};
use tokio_rustls::rustls::crypto::aws_lc_rs;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::rustls::server::{NoServerSessionStorage, WebPkiClientVerifier};
use tokio_rustls::rustls::{RootCertStore, ServerConfig};
use x509_parser::parse_x509_certificate;

const YEAR: Duration = Duration::from_secs(365 * 24 * 3600);
const CLOCK_SKEW: Duration = Duration::from_secs(300);

pub type Failure = Box<dyn std::error::Error + Send + Sync>;

/// A CA, with its key.
pub struct Authority {
    certificate: CertificateDer<'static>,
    issuer: Issuer<'static, KeyPair>,
    /// As kubeadm's `caCertHashes` has it.
    pub hash: String,
    /// As it was given.
    pub pem: Pem,
}

/// Who may finish a handshake. A certificate from another CA never may.
#[derive(Clone, Copy)]
pub enum Clients {
    Certified,
    CertifiedOrAnonymous,
}

impl Authority {
    pub fn from_pem(certificate: &[u8], key: &[u8]) -> Result<Self, &'static str> {
        const BAD_CERTIFICATE: &str = "the certificate is not X.509 in PEM";
        const BAD_KEY: &str = "the key is not RSA, ECDSA or Ed25519 in PEM";
        let pem = Pem {
            certificate: String::from_utf8_lossy(certificate).into(),
            key: String::from_utf8_lossy(key).into(),
        };
        let certificate = CertificateDer::from_pem_slice(certificate).or(Err(BAD_CERTIFICATE))?;
        let key = KeyPair::try_from(&PrivateKeyDer::from_pem_slice(key).or(Err(BAD_KEY))?)
            .or(Err(BAD_KEY))?;
        let (_, parsed) = parse_x509_certificate(&certificate).or(Err(BAD_CERTIFICATE))?;
        if *parsed.public_key().subject_public_key.data != *key.der_bytes() {
            return Err("the key does not belong to the certificate");
        }
        let hash = format!("sha256:{:x}", Sha256::digest(parsed.public_key().raw));
        let issuer = Issuer::from_ca_cert_der(&certificate, key).or(Err(BAD_CERTIFICATE))?;
        Ok(Self {
            certificate,
            issuer,
            hash,
            pem,
        })
    }

    /// Signs for a new key.
    fn issue(
        &self,
        params: &CertificateParams,
    ) -> Result<(rcgen::Certificate, KeyPair), rcgen::Error> {
        // The library's default is P-384, which makes each handshake dearer for both sides.
        let key = KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)?;
        Ok((params.signed_by(&key, &self.issuer)?, key))
    }

    /// TLS for a server that this CA signs for, and whose clients it vouches for.
    pub fn server(
        &self,
        name: &str,
        hosts: Vec<String>,
        clients: Clients,
    ) -> Result<Arc<ServerConfig>, Failure> {
        let (certificate, key) = self.issue(&serving(name, hosts)?)?;

        let provider = Arc::new(aws_lc_rs::default_provider());
        let mut roots = RootCertStore::empty();
        roots.add(self.certificate.clone())?;
        let verifier =
            WebPkiClientVerifier::builder_with_provider(Arc::new(roots), provider.clone());
        let verifier = match clients {
            Clients::Certified => verifier,
            Clients::CertifiedOrAnonymous => verifier.allow_unauthenticated(),
        };
        let mut config = ServerConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()?
            .with_client_cert_verifier(verifier.build()?)
            .with_single_cert(vec![certificate.into()], key.into())?;
        config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
        // A session cache would be most of an idle cluster's memory.
        config.session_storage = Arc::new(NoServerSessionStorage {});
        config.send_tls13_tickets = 0;
        Ok(Arc::new(config))
    }
}

/// A certificate and its key.
#[derive(Clone)]
pub struct Pem {
    pub certificate: String,
    pub key: String,
}

impl Pem {
    pub(crate) fn new_authority(name: &str) -> Result<Self, Failure> {
        let mut params = subject(name, None, 10);
        params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        params.key_usages = vec![
            KeyUsagePurpose::DigitalSignature,
            KeyUsagePurpose::KeyCertSign,
        ];
        let key = KeyPair::generate()?;
        Ok(Self {
            certificate: params.self_signed(&key)?.pem(),
            key: key.serialize_pem(),
        })
    }

    pub(crate) fn authority(&self) -> Result<Authority, Failure> {
        Ok(Authority::from_pem(
            self.certificate.as_bytes(),
            self.key.as_bytes(),
        )?)
    }

    /// A client certificate from this CA.
    pub fn client(&self, user: &str, group: &str) -> Result<Self, Failure> {
        let mut params = subject(user, Some(group), 1);
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ClientAuth];
        self.issue(&params)
    }

    /// A serving certificate from this CA. It is good for a client too, since etcd uses its own as both.
    pub(crate) fn server(&self, name: &str, hosts: Vec<String>) -> Result<Self, Failure> {
        let mut params = serving(name, hosts)?;
        params
            .extended_key_usages
            .push(ExtendedKeyUsagePurpose::ClientAuth);
        self.issue(&params)
    }

    fn issue(&self, params: &CertificateParams) -> Result<Self, Failure> {
        let (certificate, key) = self.authority()?.issue(params)?;
        Ok(Self {
            certificate: certificate.pem(),
            key: key.serialize_pem(),
        })
    }
}

/// `endpoint` is the server's `HOST:PORT`.
pub fn kubeconfig(name: &str, endpoint: &str, ca: &Pem, user: &Pem) -> String {
    let encode = |pem: &str| BASE64_STANDARD.encode(pem);
    let cluster = json!({"server": format!("https://{endpoint}"), "certificate-authority-data": encode(&ca.certificate)});
    let user = json!({"client-certificate-data": encode(&user.certificate), "client-key-data": encode(&user.key)});
    let config = json!({
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": name, "cluster": cluster}],
        "users": [{"name": "admin", "user": user}],
        "contexts": [{"name": name, "context": {"cluster": name, "user": "admin"}}],
        "current-context": name,
    });
    format!("{config:#}\n")
}

fn serving(name: &str, hosts: Vec<String>) -> Result<CertificateParams, rcgen::Error> {
    let mut params = subject(name, None, 1);
    params.subject_alt_names = CertificateParams::new(hosts)?.subject_alt_names;
    params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
    params.use_authority_key_identifier_extension = true;
    Ok(params)
}

/// A certificate for `name`, valid from now for some years.
fn subject(name: &str, group: Option<&str>, years: u32) -> CertificateParams {
    let now = rcgen::date_time_ymd(1970, 1, 1)
        + SystemTime::now()
            .duration_since(UNIX_EPOCH)
            .unwrap_or_default();
    let mut params = CertificateParams::default();
    params.not_before = now - CLOCK_SKEW;
    params.not_after = now + YEAR * years;
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::CommonName, name);
    if let Some(group) = group {
        params
            .distinguished_name
            .push(DnType::OrganizationName, group);
    }
    params
}

/// Whom a client certificate names, as Kubernetes reads it.
pub struct User {
    pub name: String,
    pub groups: Vec<String>,
}

impl User {
    pub fn of(certificate: &CertificateDer) -> Option<Self> {
        let (_, parsed) = parse_x509_certificate(certificate).ok()?;
        let name = parsed
            .subject()
            .iter_common_name()
            .next()?
            .as_str()
            .ok()?
            .to_owned();
        let groups = parsed
            .subject()
            .iter_organization()
            .filter_map(|group| group.as_str().ok())
            .map(str::to_owned);
        Some(Self {
            name,
            groups: groups.collect(),
        })
    }
}
