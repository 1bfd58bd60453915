//! Faults between a manager and what it talks to, with no hook in the manager. Internal to this workspace.
//!
//! ```ignore
//! let writes = Writes::new();
//! let api = Proxy::api_server(&bed, &writes)?;
//! let cloud = Proxy::http(&cloud_url, &writes)?;
//! let trap = writes.hold(When::Nth(3), Moment::After);
//! let manager = provider.start(options.through(&api).flag("--cloud-endpoint", cloud.url())).await?;
//! // ... create a machine ...
//! let write = trap.sprung(TIMEOUT).await?;
//! manager.kill();
//! drop(trap);
//! manager.restart().await?;
//! ```

mod outage;
mod reads;
mod relay;
mod route;
mod writes;

use std::{
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use tokio::sync::watch;
use tokio_rustls::TlsAcceptor;

pub use outage::CloudProxy;
pub use route::Route;
pub use writes::{Moment, Trap, When, Write, Writes};

use crate::{Task, Testbed, background};
use reads::Rules;
use relay::{Link, Relay};

/// A proxy on loopback. It runs on the testbed's own threads, until it is dropped.
///
/// Faults in writes are set on its [`Writes`]. Faults in reads apply to an API server only; they name a resource by its
/// plural, such as `machines`, and last until [`Proxy::heal`].
pub struct Proxy {
    url: String,
    relay: Arc<Relay>,
    _server: Task,
}

impl Proxy {
    /// In front of the testbed's API server. Clients keep their own identity, since their tokens pass through.
    pub fn api_server(bed: &Testbed, writes: &Writes) -> Result<Self> {
        let access = &bed.plane.access;
        // Go clients send their token only over TLS.
        let tls = access.pki.acceptor()?;
        let root = reqwest::Certificate::from_der(access.pki.ca.der())?;
        Self::start(&access.url(), Some(root), Some(tls), writes)
    }

    /// In front of a plain HTTP server, such as a fake cloud.
    pub fn http(upstream: &str, writes: &Writes) -> Result<Self> {
        ensure!(
            upstream.starts_with("http://"),
            "{upstream} is not an http:// URL"
        );
        Self::start(upstream, None, None, writes)
    }

    fn start(
        upstream: &str,
        root: Option<reqwest::Certificate>,
        tls: Option<TlsAcceptor>,
        writes: &Writes,
    ) -> Result<Self> {
        let client = reqwest::Client::builder()
            .no_proxy()
            .http1_only()
            .tls_certs_only(root);
        let relay = Arc::new(Relay {
            client: client
                .redirect(reqwest::redirect::Policy::none())
                .retry(reqwest::retry::never())
                .build()?,
            upstream: upstream.trim_end_matches('/').to_owned(),
            is_api_server: tls.is_some(),
            writes: writes.clone(),
            rules: watch::Sender::default(),
            link: watch::Sender::new(Link::Up),
        });
        let listener = std::net::TcpListener::bind("127.0.0.1:0")?;
        listener.set_nonblocking(true)?;
        let url = format!(
            "{}://{}",
            if tls.is_some() { "https" } else { "http" },
            listener.local_addr()?
        );
        Ok(Self {
            url,
            _server: background(relay.clone().serve(listener, tls)),
            relay,
        })
    }

    /// With no trailing slash.
    pub fn url(&self) -> &str {
        &self.url
    }

    /// Copies one of the testbed's kubeconfig files, so that it goes through this proxy.
    /// For a manager, see [`ManagerOptions::through`](crate::ManagerOptions::through).
    pub fn kubeconfig(&self, original: &Path) -> Result<PathBuf> {
        let text = std::fs::read_to_string(original)
            .with_context(|| format!("cannot read {}", original.display()))?;
        ensure!(
            text.contains(&self.relay.upstream),
            "{} is for another server",
            original.display()
        );
        let copy = original.with_added_extension(self.url.rsplit(':').next().unwrap_or_default());
        std::fs::write(&copy, text.replace(&self.relay.upstream, &self.url))?;
        Ok(copy)
    }

    /// Watch events arrive late, in order. `Duration::MAX` holds them until [`Self::heal`].
    pub fn delay_events(&self, resource: &str, delay: Duration) {
        self.set(resource, |rules| rules.event_delay = delay);
    }

    /// Watch events are lost, and the watch stays open.
    pub fn drop_events(&self, resource: &str) {
        self.set(resource, |rules| rules.drop_events = true);
    }

    /// Lists start late. `Duration::MAX` holds them until [`Self::heal`].
    pub fn delay_lists(&self, resource: &str, delay: Duration) {
        self.set(resource, |rules| rules.list_delay = delay);
    }

    /// Lists show the moment of `resource_version`, which can be that of any object written in the last five minutes.
    /// A watch then catches up at once, unless its events are delayed too.
    pub fn serve_old_lists(&self, resource: &str, resource_version: &str) {
        self.set(resource, |rules| {
            rules.list_version = Some(resource_version.to_owned())
        });
    }

    /// Ends the open watches with 410 Gone, so that clients list again.
    pub fn expire_watches(&self, resource: &str) {
        self.set(resource, |rules| rules.expiries += 1);
    }

    /// Closes every open connection. New ones work.
    pub fn cut_connections(&self) {
        self.relay.link.send_modify(|_| {});
    }

    /// Closes every open connection, and each new one until [`Self::heal`].
    pub fn disconnect(&self) {
        self.relay.link.send_replace(Link::Down);
    }

    /// Ends all faults in reads and connections. Whatever was delayed goes on at once.
    pub fn heal(&self) {
        self.relay
            .link
            .send_if_modified(|link| std::mem::replace(link, Link::Up) == Link::Down);
        let heal = |rules: &mut Rules| {
            *rules = Rules {
                expiries: rules.expiries,
                ..Rules::default()
            }
        };
        self.relay
            .rules
            .send_modify(|all| all.values_mut().for_each(heal));
    }

    fn set(&self, resource: &str, change: impl FnOnce(&mut Rules)) {
        self.relay
            .rules
            .send_modify(|all| change(all.entry(resource.to_owned()).or_default()));
    }
}
