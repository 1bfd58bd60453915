//! The cloud, through the config's commands.

use std::{
    cell::RefCell,
    rc::Rc,
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use tokio::{sync::Mutex, time::sleep};

use super::{
    commands,
    listing::{FORMATS, Listing, bare},
    lives::{Claim, Lives},
};
use crate::config::{Config, Key};

/// Scenarios that ask within this time share one listing.
const MIN_INTERVAL: Duration = Duration::from_millis(200);
const MAX_INTERVAL: Duration = Duration::from_secs(5);

/// The instances, or the other resources. Those from before the run are left out, so none is ever touched.
pub struct Inventory {
    config: Rc<Config>,
    key: Key,
    before: Listing,
    latest: Mutex<Latest>,
    opened: Instant,
    /// What the objects say of which instance is whose.
    claims: Box<dyn Fn() -> Vec<Claim>>,
    /// All that any listing of this run has shown.
    pub lives: RefCell<Lives>,
}

struct Latest {
    began: Instant,
    listing: Listing,
}

impl Inventory {
    /// `None` if the config lacks the command.
    pub async fn open(
        config: &Rc<Config>,
        key: Key,
        claims: impl Fn() -> Vec<Claim> + 'static,
    ) -> Result<Option<Self>> {
        if config.commands(key).is_none() {
            return Ok(None);
        }
        Ok(Some(Self {
            config: config.clone(),
            key,
            before: list(config, key, &[]).await?,
            latest: Mutex::new(Latest {
                began: Instant::now(),
                listing: Listing::default(),
            }),
            opened: Instant::now(),
            claims: Box::new(claims),
            lives: RefCell::default(),
        }))
    }

    /// A listing that began after this call.
    pub async fn list(&self) -> Result<Listing> {
        self.list_since(Instant::now()).await
    }

    /// A listing that began after `moment`.
    pub async fn list_since(&self, moment: Instant) -> Result<Listing> {
        let mut latest = self.latest.lock().await;
        if latest.began <= moment {
            sleep(MIN_INTERVAL.saturating_sub(latest.began.elapsed())).await;
            let began = Instant::now();
            let claims = (self.claims)();
            let all = patiently(async || list(&self.config, self.key, &[]).await).await?;
            let new = all.since(&self.before);
            let listing = self
                .lives
                .borrow_mut()
                .follow(new, &claims, self.opened.elapsed());
            *latest = Latest { began, listing };
        }
        Ok(latest.listing.clone())
    }

    /// Lists until `holds`, or until the time is up, and gives the last listing.
    pub async fn until(
        &self,
        within: Duration,
        holds: impl Fn(&Listing) -> bool,
    ) -> Result<Listing> {
        poll(within, async || self.list().await, holds).await
    }
}

pub async fn list(config: &Config, key: Key, names: &[(&str, &str)]) -> Result<Listing> {
    let mut listing = Listing::default();
    for output in commands::bytes(config, key, names).await? {
        let output = commands::text(config, key, &output)?;
        listing.read(&output).with_context(|| {
            let place = config.place(&key.pointer());
            format!("{place}: {key} must print {FORMATS}")
        })?;
    }
    Ok(listing)
}

/// Runs one of the commands that take an instance, and gives what it printed.
pub async fn on_instance(
    config: &Config,
    key: Key,
    id: &str,
    provider_id: &str,
) -> Result<Vec<u8>> {
    let names = [("INSTANCE_ID", bare(id)), ("PROVIDER_ID", provider_id)];
    Ok(commands::bytes(config, key, &names).await?.concat())
}

/// A real cloud fails now and then.
pub async fn patiently<T>(read: impl AsyncFn() -> Result<T>) -> Result<T> {
    for seconds in [1, 2] {
        if let Ok(value) = read().await {
            return Ok(value);
        }
        sleep(Duration::from_secs(seconds)).await;
    }
    read().await
}

/// Reads until `holds`, or until the time is up, and gives the last value.
pub async fn poll<T>(
    within: Duration,
    read: impl AsyncFn() -> Result<T>,
    holds: impl Fn(&T) -> bool,
) -> Result<T> {
    let started = Instant::now();
    loop {
        let value = read().await?;
        if holds(&value) || started.elapsed() >= within {
            return Ok(value);
        }
        sleep((started.elapsed() / 10).clamp(MIN_INTERVAL / 4, MAX_INTERVAL)).await;
    }
}
