//! Stands between the manager and moto. It records each call, and behaves as AWS may and moto never does.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode};
use parking_lot::Mutex;

#[derive(Clone, Copy, PartialEq)]
pub enum Fault {
    None,
    /// A read gives what it gave before.
    Lag,
    /// Each write loses its first reply, and reads hide its effect until it is sent again.
    LostReplies,
}

impl Fault {
    pub fn longest_lag(self) -> Duration {
        Duration::from_millis(match self {
            Self::None => 0,
            Self::Lag => 700,
            Self::LostReplies => 4000,
        })
    }
}

type Reply = (StatusCode, String);

pub struct Proxy {
    pub url: String,
    moto: String,
    http: reqwest::Client,
    fault: Fault,
    memory: Mutex<Memory>,
}

#[derive(Default)]
struct Memory {
    actions: Vec<String>,
    reads: HashMap<String, (Instant, Reply)>,
    writes: BTreeSet<String>,
    by_client_token: HashMap<String, Reply>,
    is_hiding: bool,
}

impl Proxy {
    pub async fn start(moto_port: u16, fault: Fault) -> Result<Arc<Self>> {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
        let proxy = Arc::new(Self {
            url: format!("http://{}", listener.local_addr()?),
            moto: format!("http://127.0.0.1:{moto_port}"),
            http: reqwest::Client::builder().no_proxy().build()?,
            fault,
            memory: Mutex::default(),
        });
        let routes = axum::Router::new().fallback(relay);
        tokio::spawn(axum::serve(listener, routes.with_state(proxy.clone())).into_future());
        Ok(proxy)
    }

    /// The action of each call so far.
    pub fn actions(&self) -> Vec<String> {
        self.memory.lock().actions.clone()
    }

    /// The headers go on as they are, since the signature covers them.
    async fn ask_moto(&self, headers: HeaderMap, body: &str) -> Reply {
        let request = self.http.post(&self.moto).headers(headers);
        let response = request.body(body.to_owned()).send().await.unwrap();
        (response.status(), response.text().await.unwrap())
    }

    async fn read(&self, headers: HeaderMap, body: String) -> Reply {
        let lags = self.fault == Fault::Lag || self.memory.lock().is_hiding;
        if let Some((at, old)) = self.memory.lock().reads.get(&body)
            && lags
            && at.elapsed() < self.fault.longest_lag()
        {
            return old.clone();
        }
        let read = (Instant::now(), self.ask_moto(headers, &body).await);
        self.memory.lock().reads.insert(body, read.clone());
        read.1
    }

    async fn write(&self, headers: HeaderMap, body: String, token: Option<&String>) -> Reply {
        let is_first = self.memory.lock().writes.insert(body.clone());
        let is_lost = is_first && self.fault == Fault::LostReplies;
        self.memory.lock().is_hiding = is_lost;
        // moto ignores a ClientToken.
        let known = token.and_then(|it| self.memory.lock().by_client_token.get(it).cloned());
        let reply = match known {
            Some(reply) => reply,
            None => self.ask_moto(headers, &body).await,
        };
        let made = token.map(|token| (token.clone(), reply.clone()));
        self.memory.lock().by_client_token.extend(made);
        match is_lost {
            true => (StatusCode::BAD_GATEWAY, String::new()),
            false => reply,
        }
    }
}

async fn relay(State(proxy): State<Arc<Proxy>>, headers: HeaderMap, body: String) -> Reply {
    let form: HashMap<String, String> = serde_urlencoded::from_str(&body).unwrap();
    let action = &form["Action"];
    proxy.memory.lock().actions.push(action.clone());
    match action.starts_with("Describe") || action.starts_with("Get") {
        true => proxy.read(headers, body).await,
        false => proxy.write(headers, body, form.get("ClientToken")).await,
    }
}
