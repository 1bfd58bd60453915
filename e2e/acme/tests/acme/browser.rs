//! Headless Chromium, through as much of WebDriver as the console's test needs.

use std::io::Write;
use std::path::PathBuf;

use anyhow::Context;
use capi_testbed::{Process, Program, free_port};
use reqwest::Method;

use crate::scene::*;

pub const TAB: &str = "\u{e004}";
pub const ENTER: &str = "\u{e007}";

/// The browser ends with its driver, when this is dropped.
pub struct Browser {
    http: reqwest::Client,
    session: String,
    _driver: Process,
}

fn on_path(names: &[&str]) -> Option<PathBuf> {
    let folders: Vec<_> = std::env::split_paths(&std::env::var_os("PATH")?).collect();
    names
        .iter()
        .flat_map(|name| folders.iter().map(move |folder| folder.join(name)))
        .find(|path| path.is_file())
}

impl Browser {
    /// `None`, with a note, if there is no browser.
    pub async fn start() -> Result<Option<Self>> {
        let chromium = on_path(&["chromium", "chromium-browser", "google-chrome"]);
        let Some((chromium, driver)) = chromium.zip(on_path(&["chromedriver"])) else {
            // Past the test runner's capture, which hides what a passing test prints.
            writeln!(
                std::io::stderr(),
                "skipped: the console's test needs chromium and chromedriver on PATH"
            )?;
            return Ok(None);
        };
        let (bed, port) = (&rig().await.bed, free_port()?);
        let driver = bed.spawn(
            "chromedriver",
            Program::new(driver).arg(format!("--port={port}")),
        )?;
        driver.wait_for_port(port, PATIENCE).await?;

        let quiet = "--disable-quic --no-first-run --disable-background-networking --disable-component-update --disable-sync";
        let profile = format!(
            "--user-data-dir={}",
            bed.folder().join(format!("chromium-{port}")).display()
        );
        let mut args = vec![
            "--headless",
            "--disable-gpu",
            "--disable-dev-shm-usage",
            "--window-size=1360,1000",
            &profile,
        ];
        args.extend(quiet.split(' '));
        // Chromium will not start its sandbox as root.
        args.extend(
            rustix::process::geteuid()
                .is_root()
                .then_some("--no-sandbox"),
        );
        let wanted = json!({"goog:chromeOptions": {"binary": chromium, "args": args}, "goog:loggingPrefs": {"browser": "ALL"}});

        let http = reqwest::Client::builder()
            .tls_certs_only([])
            .no_proxy()
            .timeout(PATIENCE)
            .build()?;
        let mut browser = Self {
            http,
            session: format!("http://127.0.0.1:{port}/session"),
            _driver: driver,
        };
        let session = browser
            .post("", json!({"capabilities": {"alwaysMatch": wanted}}))
            .await?;
        browser.session += &format!("/{}", session["sessionId"].as_str().context("no session")?);
        Ok(Some(browser))
    }

    pub async fn post(&self, path: &str, body: Value) -> Result<Value> {
        let response = self
            .http
            .request(Method::POST, format!("{}{path}", self.session))
            .json(&body)
            .send()
            .await?;
        let (status, mut reply) = (response.status(), response.json::<Value>().await?);
        ensure!(
            status.is_success(),
            "WebDriver {path}: {}",
            reply["value"]["message"]
        );
        Ok(reply["value"].take())
    }

    pub async fn open(&self, url: &str) -> Result<()> {
        self.post("/url", json!({"url": url})).await.map(drop)
    }

    pub async fn evaluate(&self, expression: &str) -> Result<Value> {
        self.post(
            "/execute/sync",
            json!({"script": format!("return {expression}"), "args": []}),
        )
        .await
    }

    /// Waits until exactly this many visible elements match, and gives their text.
    pub async fn shows(&self, count: usize, selector: &str) -> Result<Vec<String>> {
        let all = format!("[...document.querySelectorAll({})]", json!(selector));
        let texts = format!("{all}.filter(it => it.checkVisibility()).map(it => it.textContent)");
        wait_for(&format!("{count} of {selector}"), PATIENCE, || async {
            let texts: Vec<String> = serde_json::from_value(self.evaluate(&texts).await?)?;
            ensure!(texts.len() == count, "{texts:?}");
            Ok(texts)
        })
        .await
    }

    /// Tries again if the page has just rebuilt the element.
    pub async fn click(&self, selector: &str) -> Result<()> {
        wait_for(&format!("a click on {selector}"), PATIENCE, || async {
            let found = self
                .post(
                    "/element",
                    json!({"using": "css selector", "value": selector}),
                )
                .await?;
            let id = found
                .as_object()
                .and_then(|found| found.values().next()?.as_str())
                .context("no element")?;
            self.post(&format!("/element/{id}/click"), json!({}))
                .await
                .map(drop)
        })
        .await
    }

    /// Types into whatever has the focus.
    pub async fn press(&self, keys: &str) -> Result<()> {
        let strokes = keys
            .chars()
            .flat_map(|key| ["keyDown", "keyUp"].map(|kind| json!({"type": kind, "value": key})));
        let keyboard =
            json!({"type": "key", "id": "keyboard", "actions": strokes.collect::<Vec<_>>()});
        self.post("/actions", json!({"actions": [keyboard]}))
            .await
            .map(drop)
    }

    pub async fn tab_to(&self, selector: &str) -> Result<()> {
        for _ in 0..100 {
            self.press(TAB).await?;
            if self
                .evaluate(&format!(
                    "document.activeElement.matches({})",
                    json!(selector)
                ))
                .await?
                == true
            {
                return Ok(());
            }
        }
        anyhow::bail!("the Tab key does not reach {selector}")
    }
}
