//! One authority and one loopback certificate, for the API server, webhooks and proxies.

use anyhow::Result;
use base64::{Engine, prelude::BASE64_STANDARD};
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair, KeyUsagePurpose,
};

pub(crate) struct Pki {
    pub ca: rcgen::Certificate,
    pub certificate: rcgen::Certificate,
    pub key: KeyPair,
}

impl Pki {
    pub fn generate() -> Result<Self> {
        let mut ca = CertificateParams::default();
        ca.distinguished_name
            .push(DnType::CommonName, "capi-testbed CA");
        ca.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        ca.key_usages = vec![
            KeyUsagePurpose::KeyCertSign,
            KeyUsagePurpose::DigitalSignature,
        ];
        let ca = CertifiedIssuer::self_signed(ca, KeyPair::generate()?)?;

        let mut server = CertificateParams::new(["127.0.0.1".to_owned(), "localhost".to_owned()])?;
        server
            .distinguished_name
            .push(DnType::CommonName, "capi-testbed");
        server.use_authority_key_identifier_extension = true;
        let key = KeyPair::generate()?;
        Ok(Self {
            certificate: server.signed_by(&key, &ca)?,
            key,
            ca: AsRef::<rcgen::Certificate>::as_ref(&ca).clone(),
        })
    }

    /// As kubeconfigs and webhook configurations hold it.
    pub fn ca_bundle(&self) -> String {
        BASE64_STANDARD.encode(self.ca.pem())
    }
}
