//! Reading a request, within limits, and without ever quoting its body.

use std::error::Error;
use std::time::Duration;

use encoding_rs::UTF_8;
use fakecloud_sdk::{Code, IDEMPOTENCY_HEADER, limits};
use http_body_util::{BodyExt, LengthLimitError, Limited};
use hyper::body::{Body, Incoming};
use hyper::header::{AUTHORIZATION, HOST, ORIGIN};
use hyper::http::request::Parts;
use serde::de::DeserializeOwned;
use tokio::time::timeout;

use crate::model::{Query, Refusal};

/// How long a body may take to arrive.
const PATIENCE: Duration = Duration::from_secs(30);

/// The body of a request, from the network or from the simulation.
pub trait Source: Body<Error: Error + Send + Sync> + Send + Unpin + 'static {}

impl<B: Body<Error: Error + Send + Sync> + Send + Unpin + 'static> Source for B {}

pub struct Request<B = Incoming> {
    pub head: Parts,
    body: B,
}

fn malformed(message: impl Into<String>) -> Refusal {
    Refusal::new(Code::MalformedRequest, message)
}

impl<B: Source> Request<B> {
    pub fn new(request: hyper::Request<B>) -> Self {
        let (head, body) = request.into_parts();
        Self { head, body }
    }

    /// Text that is not UTF-8 is still there, and equals nothing valid.
    pub fn header(&self, name: &str) -> Option<&str> {
        self.head
            .headers
            .get(name)
            .map(|value| str::from_utf8(value.as_bytes()).unwrap_or("\u{fffd}"))
    }

    pub fn token(&self) -> Option<&str> {
        let (scheme, token) = self.header(AUTHORIZATION.as_str())?.split_once(' ')?;
        scheme
            .eq_ignore_ascii_case("bearer")
            .then_some(token.trim())
    }

    /// Without a key, every create makes a new resource.
    pub fn key(&self) -> Result<Option<String>, Refusal> {
        let key = self
            .head
            .headers
            .get(IDEMPOTENCY_HEADER)
            .map(|key| String::from_utf8(key.as_bytes().into()));
        key.transpose()
            .map_err(|_| malformed("the idempotency key must be UTF-8"))
    }

    /// Browsers say where a request comes from. Other clients say nothing, and pass.
    pub fn check_site(&self) -> Result<(), Refusal> {
        let is_ours = |origin: &str| {
            origin.split_once("://").map(|(_, host)| host) == self.header(HOST.as_str())
        };
        let site = self.header("sec-fetch-site");
        if site.is_some_and(|site| !matches!(site, "same-origin" | "none"))
            || self
                .header(ORIGIN.as_str())
                .is_some_and(|origin| !is_ours(origin))
        {
            return Err(Refusal::new(
                Code::CrossSite,
                "the cloud takes no requests from other sites' pages",
            ));
        }
        Ok(())
    }

    fn parameters(&self) -> form_urlencoded::Parse<'_> {
        form_urlencoded::parse(self.head.uri.query().unwrap_or_default().as_bytes())
    }

    /// A misspelled filter is refused: ignoring it would list everything.
    pub fn list_query(&self) -> Result<Query, Refusal> {
        let mut query = Query::default();
        for (name, value) in self.parameters() {
            match (&*name, name.strip_prefix("tag.")) {
                (_, Some(key)) if query.tags.len() < limits::TAGS => {
                    query.tags.push((key.into(), value.into()))
                }
                ("pageToken", _) => query.page_token = Some(value.into()),
                ("live", _) => {
                    query.live = value
                        .parse()
                        .map_err(|_| malformed("live must be true or false"))?
                }
                ("pageSize", _) => {
                    query.page_size = Some(
                        value
                            .parse()
                            .map_err(|_| malformed("pageSize must be a number"))?,
                    );
                }
                _ => {
                    return Err(malformed(format!(
                        "a list takes live, pageToken, pageSize and up to {} tag.KEY",
                        limits::TAGS
                    )));
                }
            }
        }
        Ok(query)
    }

    pub fn query<T: DeserializeOwned>(&self) -> Result<T, Refusal> {
        serde_urlencoded::from_str(self.head.uri.query().unwrap_or_default())
            .map_err(|error| malformed(format!("the query does not fit this call: {error}")))
    }

    pub fn journal_query(&self) -> Result<u64, Refusal> {
        self.parameters().try_fold(0, |_, (name, value)| {
            value
                .parse()
                .ok()
                .filter(|_| name == "after")
                .ok_or_else(|| malformed("the journal takes after=SEQUENCE"))
        })
    }

    pub async fn json<T: DeserializeOwned>(&mut self) -> Result<T, Refusal> {
        let too_large = || {
            Refusal::new(
                Code::TooLarge,
                format!("a body has at most {} bytes", limits::BODY_BYTES),
            )
        };
        if self.body.size_hint().lower() > limits::BODY_BYTES as u64 {
            return Err(too_large());
        }
        let bytes = match timeout(
            PATIENCE,
            Limited::new(&mut self.body, limits::BODY_BYTES).collect(),
        )
        .await
        {
            Ok(Ok(collected)) => collected.to_bytes(),
            Ok(Err(error)) if error.is::<LengthLimitError>() => return Err(too_large()),
            _ => return Err(malformed("the body did not arrive whole")),
        };
        let (text, _, is_malformed) = UTF_8.decode(&bytes);
        if is_malformed {
            return Err(malformed("the body is not valid text; send it as UTF-8"));
        }
        serde_json::from_str(&text).map_err(describe)
    }
}

impl Request {
    /// Closing on a client that is still sending would reset the connection, and it would never see its error.
    pub fn discard(mut self) {
        if !self.body.is_end_stream() {
            tokio::spawn(timeout(PATIENCE, async move {
                while let Some(Ok(_)) = self.body.frame().await {}
            }));
        }
    }
}

/// The parser's messages quote what it found, which may be user data. Only what it expected is safe to repeat.
fn describe(error: serde_json::Error) -> Refusal {
    let text = error.to_string();
    let problem = match text.rsplit_once(", expected ") {
        _ if !error.is_data() => return malformed(format!("the body is not JSON: {text}")),
        Some((_, expected)) if text.starts_with("unknown field") => {
            format!("an unknown field; expected {expected}")
        }
        Some((_, expected)) if !text.contains("there are no fields") => {
            format!("a wrong value; expected {expected}")
        }
        _ if ["missing field", "duplicate field", "userData"]
            .iter()
            .any(|safe| text.starts_with(safe)) =>
        {
            text
        }
        _ => format!(
            "a wrong value at line {} column {}",
            error.line(),
            error.column()
        ),
    };
    malformed(format!("the body does not fit this call: {problem}"))
}
