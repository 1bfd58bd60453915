//! A proxy on a chosen port, which can also refuse every call, reads included.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering},
};

use anyhow::{Context, Result};
use http::{HeaderValue, header};
use hyper::{server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use tokio::{net::TcpStream, sync::watch};

use super::{Proxy, Writes, relay::refusal};
use crate::{
    Task, background,
    listener::{Listener, forward},
};

/// Stands in front of a cloud's HTTP port on loopback, until it is dropped.
pub struct CloudProxy {
    /// The status that every call gets, during an outage.
    outage: watch::Sender<Option<u16>>,
    refused: Arc<AtomicUsize>,
    _front: Task,
    _behind: Proxy,
}

impl CloudProxy {
    pub fn start(port: u16, cloud_port: u16, writes: &Writes) -> Result<Self> {
        let behind = Proxy::http(&format!("http://127.0.0.1:{cloud_port}"), writes)?;
        let address: http::Uri = behind.url().parse()?;
        let next_port = address.port_u16().context("the proxy has no port")?;
        let (outage, news) = watch::channel(None);
        let refused = Arc::<AtomicUsize>::default();
        let count = refused.clone();
        let serve = move |client| connection(client, next_port, news.clone(), count.clone());
        Ok(Self {
            outage,
            refused,
            _front: background(Listener::bind(port)?.serve(serve)),
            _behind: behind,
        })
    }

    /// Closes the open connections, and answers every call with this status until [`Self::heal`].
    pub fn refuse_all(&self, status: u16) {
        self.outage.send_replace(Some(status));
    }

    pub fn heal(&self) {
        self.outage
            .send_if_modified(|status| status.take().is_some());
    }

    /// How many calls have been refused so far.
    pub fn refused(&self) -> usize {
        self.refused.load(Ordering::Relaxed)
    }
}

async fn connection(
    client: TcpStream,
    next_port: u16,
    mut outage: watch::Receiver<Option<u16>>,
    refused: Arc<AtomicUsize>,
) -> Result<()> {
    let status = *outage.borrow_and_update();
    let served = async {
        let Some(status) = status else {
            return forward(client, next_port).await;
        };
        let refuse = service_fn(|_| async {
            refused.fetch_add(1, Ordering::Relaxed);
            let mut response = refusal(status, "refused by the testbed's fault proxy")?;
            if status == 429 {
                response
                    .headers_mut()
                    .insert(header::RETRY_AFTER, HeaderValue::from(1));
            }
            anyhow::Ok(response)
        });
        Ok(http1::Builder::new()
            .serve_connection(TokioIo::new(client), refuse)
            .await?)
    };
    tokio::select! {
        outcome = served => outcome,
        _ = outage.changed() => Ok(()),
    }
}
