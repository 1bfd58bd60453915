//! The toy's cloud: a folder with a file for each instance, and hidden folders for all else.

use std::{
    collections::BTreeMap,
    fs,
    path::PathBuf,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::{Mistake, makes, text};

pub fn file(object: &Value, name: &str) -> PathBuf {
    PathBuf::from(object["spec"]["cloud"].as_str().unwrap()).join(name)
}

pub fn put(object: &Value, name: &str, content: impl AsRef<[u8]>) -> Result<()> {
    let path = file(object, name);
    if !path.exists() {
        fs::create_dir_all(path.parent().unwrap())?;
        fs::write(path, content)?;
    }
    Ok(())
}

pub fn remove(object: &Value, name: &str) {
    _ = fs::remove_file(file(object, name));
}

/// The lowest id that is free, which is the machine's until it gives it back.
pub fn take_slot(machine: &Value) -> Result<String> {
    fs::create_dir_all(file(machine, ".slots"))?;
    let link = |slot: &String| {
        std::os::unix::fs::symlink(holder(machine), file(machine, &format!(".slots/{slot}")))
    };
    Ok(slot_of(machine)
        .or_else(|| slots().find(|slot| link(slot).is_ok()))
        .unwrap())
}

pub fn slot_of(machine: &Value) -> Option<String> {
    slots().find(|slot| {
        fs::read_link(file(machine, &format!(".slots/{slot}")))
            .is_ok_and(|to| to == holder(machine))
    })
}

fn slots() -> impl Iterator<Item = String> {
    (0..32).map(|number| format!("slot-{number}"))
}

fn holder(machine: &Value) -> PathBuf {
    PathBuf::from(text(machine, "namespace")).join(text(machine, "name"))
}

/// The name of a cluster's balancer, which is also its endpoint's host.
pub fn balancer(beside: &Value, cluster: &str) -> String {
    format!("{cluster}.{}.localhost", text(beside, "namespace"))
}

/// How an object's last call went.
enum Last {
    /// At this resourceVersion.
    Worked(String),
    Failed {
        at: Instant,
        pause: Duration,
    },
}

/// The client of the cloud's API, with a backoff for each object.
pub struct Api {
    url: String,
    http: reqwest::Client,
    last: Mutex<BTreeMap<String, Last>>,
}

impl Api {
    pub fn new() -> Self {
        Self {
            url: std::env::var("TOY_API").unwrap(),
            http: reqwest::Client::builder()
                .no_proxy()
                .tls_certs_only([])
                .build()
                .unwrap(),
            last: Mutex::default(),
        }
    }

    /// Stands for a read. It is made once for each version of an object, to keep the tests cheap.
    pub async fn look(&self, object: &Value) -> Result<()> {
        if let Some(Last::Worked(version)) = self.last.lock().get(text(object, "uid"))
            && version == text(object, "resourceVersion")
        {
            return Ok(());
        }
        self.call(object, || self.http.get(&self.url)).await
    }

    pub async fn create(&self, object: &Value, instance: &str, zone: &str) -> Result<()> {
        let post = |body: &Value| self.http.post(format!("{}/instances", self.url)).json(body);
        if makes(object, Mistake::CallsOnePath) {
            let lookup = json!({"find": text(object, "name")});
            self.call(object, || post(&lookup)).await?;
        }
        let file = file(object, instance).display().to_string();
        let body = if makes(object, Mistake::HidesNameInCalls) {
            json!({"backwards": String::from_iter(file.chars().rev()), "zone": zone})
        } else {
            json!({"file": file, "zone": zone})
        };
        self.call(object, || post(&body)).await
    }

    async fn call(
        &self,
        object: &Value,
        request: impl Fn() -> reqwest::RequestBuilder,
    ) -> Result<()> {
        let uid = text(object, "uid");
        let mut pause = Duration::from_millis(250);
        let tries = if makes(object, Mistake::RetriesAtOnce) {
            10
        } else {
            1
        };
        if let Some(Last::Failed { at, pause: last }) =
            self.last.lock().get(uid).filter(|_| tries == 1)
        {
            ensure!(at.elapsed() >= *last, "backing off");
            pause = (*last * 2).min(Duration::from_secs(4));
        }
        let mut worked = false;
        for _ in 0..tries {
            worked = worked
                || request()
                    .send()
                    .await
                    .is_ok_and(|reply| reply.status().is_success());
        }
        let last = match worked {
            true => Last::Worked(text(object, "resourceVersion").to_owned()),
            false => Last::Failed {
                at: Instant::now(),
                pause,
            },
        };
        self.last.lock().insert(uid.to_owned(), last);
        ensure!(worked, "the cloud failed");
        Ok(())
    }
}
