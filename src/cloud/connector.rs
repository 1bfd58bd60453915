//! The way to the Acme cloud: its flags, its credentials, and a client for each account.
// EDIT: this is where your cloud's SDK is set up.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use anyhow::Context;
use capi_provider_contract::cloud::{CloudAddress, Connect};
use fakecloud_sdk as sdk;
use k8s_openapi::ByteString;
use secrecy::{ExposeSecret, SecretString};

use super::Adapter;
use crate::api::NAMES;

pub const EXAMPLES: &str = "Examples:
  acme-manager --cloud-endpoint http://127.0.0.1:8080 --cloud-token-file token
  acme-manager --cloud-endpoint http://127.0.0.1:8080 --leader-elect --namespace team-a";

/// This cloud's own flags.
#[derive(Clone, Debug, clap::Args)]
pub struct Settings {
    /// The cloud's URL. Objects cannot change it, so they cannot have a token sent elsewhere.
    #[arg(long, value_name = "URL")]
    cloud_endpoint: String,
}

#[derive(Clone)]
pub struct Credentials(SecretString);

impl PartialEq for Credentials {
    fn eq(&self, other: &Self) -> bool {
        self.0.expose_secret() == other.0.expose_secret()
    }
}

pub struct Connector {
    client: sdk::Client,
    address: String,
}

impl Connector {
    pub fn new(settings: &Settings) -> anyhow::Result<Self> {
        let client = sdk::Client::new(&settings.cloud_endpoint)?;
        Ok(Self::with_client(client, &settings.cloud_endpoint))
    }

    /// For a client of the cloud at this URL.
    pub fn with_client(client: sdk::Client, endpoint: &str) -> Self {
        // Each call gets its deadline from the caller, so the SDK's own must never come first.
        let client = client
            .with_timeout(Duration::from_secs(7 * 24 * 3600))
            .with_user_agent(NAMES.user_agent());
        // The SDK has refused a URL with a password.
        let address = endpoint.trim_end_matches('/').into();
        Self { client, address }
    }
}

impl Connect for Connector {
    type Cloud = Adapter;
    type Credentials = Credentials;

    fn from_secret(data: &BTreeMap<String, ByteString>) -> anyhow::Result<Credentials> {
        let token = data.get("token").context("it has no key `token`")?;
        Ok(Credentials(sdk::parse_token(&token.0)?))
    }

    fn from_file(path: &Path) -> anyhow::Result<Credentials> {
        Ok(Credentials(sdk::read_token_file(path)?))
    }

    fn address(&self) -> CloudAddress<Credentials> {
        CloudAddress::Fixed(self.address.clone())
    }

    fn connect(
        &self,
        credentials: &Credentials,
        region: Option<&str>,
        account: Option<&str>,
    ) -> Adapter {
        let mut client = self.client.clone().with_token(credentials.0.clone());
        // This cloud checks the account for us. With one that cannot, ask who the credentials
        // belong to before you report that anything is not found.
        if let Some(account) = account {
            client = client.with_account(account);
        }
        if let Some(region) = region {
            client = client.in_region(region);
        }
        Adapter(client)
    }
}
