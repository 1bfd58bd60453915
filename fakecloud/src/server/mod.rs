//! The model, in real time and behind HTTP.

mod control;
pub mod log;
pub mod openapi;
mod options;
mod request;
mod routes;
mod tokens;

use std::io::{ErrorKind, Write};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, anyhow};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use parking_lot::Mutex;
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::Notify;
use tokio::time::{Instant, sleep, timeout};

pub use options::Options;

/// Between HTTP and the model, for the simulation, which has no server.
pub mod wire {
    pub use super::request::Request;
    pub use super::routes::{json, read_call, respond};
}

use self::tokens::TokenFile;
use crate::guests::Host;
use crate::model::{Cloud, Time};

/// Longer than clients keep an idle connection, so that the cloud does not close one that is about to be used.
const IDLE: Duration = Duration::from_secs(300);

struct Server {
    cloud: Mutex<Cloud<Host>>,
    tokens: Mutex<TokenFile>,
    started: Instant,
    /// Something is now due sooner than the clock's task thinks.
    sooner: Notify,
}

/// Serves until SIGTERM or SIGINT.
pub async fn serve(options: Options, token_file: &Path) -> anyhow::Result<()> {
    let config = options.config()?;
    fakecloud_guest::descriptors::raise_limit();
    let tokens = Mutex::new(TokenFile::open(token_file)?);
    let cloud = Mutex::new(Cloud::new(config, Host::new(options.guests).await?));
    let server = Arc::new(Server {
        cloud,
        tokens,
        started: Instant::now(),
        sooner: Notify::new(),
    });
    let listener = listen(&options.listen).await?;
    let mut terminate = signal(SignalKind::terminate()).context("cannot handle signals")?;
    let mut interrupt = signal(SignalKind::interrupt()).context("cannot handle signals")?;
    // A cloud whose output nobody reads still serves.
    let _ = writeln!(std::io::stdout(), "http://{}", listener.local_addr()?);
    tokio::spawn(server.clone().keep_time());
    tokio::spawn(server.accept(listener));
    tokio::select! {
        _ = terminate.recv() => Ok(()),
        _ = interrupt.recv() => Ok(()),
    }
}

async fn listen(address: &str) -> anyhow::Result<TcpListener> {
    let bound = match address.parse() {
        Ok(address) => fakecloud_guest::listen(address),
        // A name, such as localhost:8080.
        Err(_) => TcpListener::bind(address).await,
    };
    bound.map_err(|error| match error.kind() {
        ErrorKind::AddrInUse => {
            anyhow!("{address} is in use; stop what listens there, or give --listen another port")
        }
        _ => anyhow!(
            "cannot listen on {address}: {error}; give --listen an address such as 127.0.0.1:8080"
        ),
    })
}

impl Server {
    /// The time is read under the lock, so the model never sees it go back.
    fn with_cloud<T>(&self, action: impl FnOnce(&mut Cloud<Host>, Time) -> T) -> T {
        let mut cloud = self.cloud.lock();
        let due = cloud.next_due();
        let result = action(&mut cloud, self.started.elapsed());
        if cloud
            .next_due()
            .is_some_and(|next| due.is_none_or(|due| next < due))
        {
            self.sooner.notify_one();
        }
        result
    }

    /// Instances boot and end on time, whether or not anybody calls.
    async fn keep_time(self: Arc<Self>) {
        loop {
            let wait = self.with_cloud(|cloud, now| {
                cloud.advance(now);
                cloud.next_due().map_or(Duration::MAX, |due| due - now)
            });
            let _ = timeout(wait, self.sooner.notified()).await;
        }
    }

    async fn accept(self: Arc<Self>, listener: TcpListener) {
        loop {
            let stream = match listener.accept().await {
                Ok((stream, _)) => stream,
                Err(error) => {
                    tracing::warn!(%error, "cannot accept a connection");
                    sleep(Duration::from_millis(200)).await;
                    continue;
                }
            };
            let _ = stream.set_nodelay(true);
            let server = self.clone();
            let service = service_fn(move |request| routes::handle(server.clone(), request));
            let mut http = http1::Builder::new();
            http.timer(TokioTimer::new()).header_read_timeout(IDLE);
            tokio::spawn(http.serve_connection(TokioIo::new(stream), service));
        }
    }
}
