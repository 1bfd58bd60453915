//! AWS's Query API: a signed form goes in, and XML comes out.

use std::time::SystemTime;

use anyhow::{Context, ensure};
use aws_sigv4::http_request::{SignableBody, SignableRequest, SigningSettings, sign};
use aws_sigv4::sign::v4;
use http_body_util::{BodyExt, Limited};
use reqwest::StatusCode;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use sha2::{Digest, Sha256};

use super::keys::Credentials;

const FORM: &str = "application/x-www-form-urlencoded";
const REPLY_BYTES: usize = 16 << 20;

/// A key in 64 characters, which is the most that a ClientToken may have.
pub fn digest(key: &str) -> String {
    format!("{:x}", Sha256::digest(key))
}

/// It may hold bootstrap data, so it has no `Debug`.
pub struct Request {
    service: &'static str,
    action: &'static str,
    fields: Vec<(String, String)>,
}

impl Request {
    pub fn ec2(action: &'static str) -> Self {
        Self::new("ec2", "2016-11-15", action)
    }

    pub fn elb(action: &'static str) -> Self {
        Self::new("elasticloadbalancing", "2012-06-01", action)
    }

    pub fn sts(action: &'static str) -> Self {
        Self::new("sts", "2011-06-15", action)
    }

    fn new(service: &'static str, version: &str, action: &'static str) -> Self {
        let fields = Vec::new();
        Self {
            service,
            action,
            fields,
        }
        .with("Action", action)
        .with("Version", version)
    }

    pub fn with(mut self, name: impl Into<String>, value: impl ToString) -> Self {
        self.fields.push((name.into(), value.to_string()));
        self
    }

    pub fn with_some(self, name: &str, value: Option<impl ToString>) -> Self {
        match value {
            Some(value) => self.with(name, value),
            None => self,
        }
    }

    /// One field for each value. The `#` in the name counts from 1.
    pub fn with_each(self, name: &str, values: impl IntoIterator<Item: ToString>) -> Self {
        (1..).zip(values).fold(self, |request, (number, value)| {
            request.with(name.replace('#', &u32::to_string(&number)), value)
        })
    }

    /// Narrows an EC2 list to what has one of the values.
    pub fn filter(self, name: &str, values: impl IntoIterator<Item: ToString>) -> Self {
        self.with("Filter.1.Name", name)
            .with_each("Filter.1.Value.#", values)
    }
}

/// A list in a reply. EC2 calls each entry an `item`, and the other services a `member`.
#[derive(Deserialize)]
pub struct List<T> {
    #[serde(default = "Vec::new", rename = "item", alias = "member")]
    pub items: Vec<T>,
}

impl<T> Default for List<T> {
    fn default() -> Self {
        Self { items: Vec::new() }
    }
}

/// A reply of which nothing is needed.
#[derive(Deserialize)]
pub struct Done {}

pub struct Weighed<T> {
    pub reply: T,
    pub bytes: usize,
}

pub enum Failure {
    /// AWS itself answered with an error.
    Refused(Refusal),
    /// No answer came, or one that is not AWS's. The call may have taken effect.
    Unclear(anyhow::Error),
}

pub struct Refusal {
    pub action: &'static str,
    pub status: StatusCode,
    pub code: String,
    pub message: String,
    pub request_id: Option<String>,
}

impl Failure {
    pub fn code(&self) -> &str {
        match self {
            Self::Refused(refusal) => &refusal.code,
            Self::Unclear(_) => "",
        }
    }
}

/// EC2 wraps its error in a list, and the other services do not.
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct ErrorReply {
    errors: Option<Box<ErrorReply>>,
    error: Option<ErrorDetail>,
    #[serde(alias = "RequestID")]
    request_id: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct ErrorDetail {
    code: String,
    #[serde(default)]
    message: String,
}

pub struct Client {
    pub http: reqwest::Client,
    /// A URL in which `{service}` and `{region}` are filled in.
    pub endpoint: String,
    pub region: String,
    pub keys: Credentials,
}

impl Client {
    pub async fn call<T: DeserializeOwned>(&self, request: Request) -> Result<T, Failure> {
        Ok(self.call_sized(request).await?.reply)
    }

    pub async fn send(&self, request: Request) -> Result<(), Failure> {
        self.call(request).await.map(|Done {}| ())
    }

    pub async fn call_sized<T: DeserializeOwned>(
        &self,
        request: Request,
    ) -> Result<Weighed<T>, Failure> {
        let (status, body) = self.post(&request).await.map_err(Failure::Unclear)?;
        if status.is_success() {
            return quick_xml::de::from_reader(&*body)
                .map(|reply| Weighed {
                    reply,
                    bytes: body.len(),
                })
                .context("the reply is not what AWS sends")
                .map_err(Failure::Unclear);
        }
        Err(match refusal(request.action, status, &body) {
            Some(refusal) => Failure::Refused(refusal),
            None => Failure::Unclear(anyhow::anyhow!("something other than AWS said {status}")),
        })
    }

    async fn post(&self, request: &Request) -> anyhow::Result<(StatusCode, Vec<u8>)> {
        // The region comes from an annotation that users can edit, and goes into a host's name.
        let is_plain = |c: char| c.is_ascii_alphanumeric() || c == '-';
        ensure!(
            self.region.chars().all(is_plain),
            "{:?} is no region",
            self.region
        );
        let url = self
            .endpoint
            .replace("{service}", request.service)
            .replace("{region}", &self.region);
        let form = serde_urlencoded::to_string(&request.fields)?;

        let identity = self.keys.0.clone().into();
        let signer = v4::SigningParams::builder()
            .identity(&identity)
            .region(&self.region)
            .name(request.service)
            .time(SystemTime::now())
            .settings(SigningSettings::default())
            .build()?;
        let headers = [("content-type", FORM)];
        let body = SignableBody::Bytes(form.as_bytes());
        let signable = SignableRequest::new("POST", &url, headers.into_iter(), body)?;
        let signature = sign(signable, &signer.into())?;

        let mut post = self.http.post(&url).body(form);
        for (name, value) in signature.output().headers().chain(headers) {
            post = post.header(name, value);
        }
        let response = post.send().await.map_err(reqwest::Error::without_url)?;
        let status = response.status();
        let body = Limited::new(reqwest::Body::from(response), REPLY_BYTES).collect();
        Ok((
            status,
            body.await
                .map_err(anyhow::Error::from_boxed)?
                .to_bytes()
                .into(),
        ))
    }
}

fn refusal(action: &'static str, status: StatusCode, body: &[u8]) -> Option<Refusal> {
    let reply: ErrorReply = quick_xml::de::from_reader(body).ok()?;
    let detail = reply.error.or(reply.errors.and_then(|list| list.error))?;
    Some(Refusal {
        action,
        status,
        code: detail.code,
        message: detail.message,
        request_id: reply.request_id,
    })
}
