//! Headless Chromium, through as much of WebDriver as the console's tests need.
//!
//! The crate thirtyfour would turn on serde_json's `preserve_order`, so the programs under test would differ from the released ones.

use std::path::PathBuf;

use anyhow::Context;
use capi_testbed::{Process, Program, free_port};
use reqwest::Method;

use crate::scene::*;

pub const TAB: &str = "\u{e004}";
pub const ESCAPE: &str = "\u{e00c}";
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
    pub async fn start() -> Result<Self> {
        let chromium = on_path(&["chromium", "chromium-browser", "google-chrome"]);
        let (chromium, driver) = chromium.zip(on_path(&["chromedriver"])).context(
            "the console's tests need chromium and chromedriver on PATH; on Debian, install chromium and chromium-driver",
        )?;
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
        Ok(browser)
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
        wait_for(&format!("{count} of {selector}"), PATIENCE, || async {
            let texts = self.texts(selector).await?;
            ensure!(texts.len() == count, "{texts:?}");
            Ok(texts)
        })
        .await
    }

    /// Waits until a visible element that matches holds this text.
    pub async fn says(&self, selector: &str, text: &str) -> Result<()> {
        wait_for(&format!("{text:?} in {selector}"), PATIENCE, || async {
            let texts = self.texts(selector).await?;
            ensure!(texts.iter().any(|shown| shown.contains(text)), "{texts:?}");
            Ok(())
        })
        .await
    }

    async fn texts(&self, selector: &str) -> Result<Vec<String>> {
        let all = format!("[...document.querySelectorAll({})]", json!(selector));
        let texts = format!("{all}.filter(it => it.checkVisibility()).map(it => it.textContent)");
        Ok(serde_json::from_value(self.evaluate(&texts).await?)?)
    }

    /// WebDriver's reference to the first element that matches, once there is one.
    async fn find(&self, selector: &str) -> Result<Value> {
        let query = json!({"using": "css selector", "value": selector});
        wait_for(selector, PATIENCE, || self.post("/element", query.clone())).await
    }

    /// Tries again while the element is hidden or covered.
    pub async fn click(&self, selector: &str) -> Result<()> {
        wait_for(&format!("a click on {selector}"), PATIENCE, || async {
            let found = self.find(selector).await?;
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

    /// Scrolls to the element, and gives the point in its middle.
    pub async fn middle(&self, selector: &str) -> Result<Value> {
        let script = "arguments[0].scrollIntoView({block: 'center'});
            const {x, y, width, height} = arguments[0].getBoundingClientRect();
            return {x: x + width / 2, y: y + height / 2}";
        let element = self.find(selector).await?;
        self.post(
            "/execute/sync",
            json!({"script": script, "args": [element]}),
        )
        .await
    }

    /// One half of a click, `mousePressed` or `mouseReleased`. `count` is 2 for the second click of a double click.
    pub async fn mouse(&self, half: &str, point: &Value, count: u32) -> Result<()> {
        let event = json!({"type": half, "x": point["x"], "y": point["y"], "button": "left", "clickCount": count});
        self.devtools("Input.dispatchMouseEvent", event).await
    }

    pub async fn set_width(&self, width: u32) -> Result<()> {
        let metrics =
            json!({"width": width, "height": 900, "deviceScaleFactor": 1, "mobile": false});
        self.devtools("Emulation.setDeviceMetricsOverride", metrics)
            .await
    }

    async fn devtools(&self, command: &str, parameters: Value) -> Result<()> {
        self.post(
            "/goog/cdp/execute",
            json!({"cmd": command, "params": parameters}),
        )
        .await
        .map(drop)
    }

    /// The errors that the page has logged since the last call.
    pub async fn errors(&self) -> Result<Value> {
        self.post("/se/log", json!({"type": "browser"})).await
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

    /// Follows a link or presses a button by keyboard, once it is there.
    pub async fn enter(&self, selector: &str) -> Result<()> {
        self.find(selector).await?;
        self.tab_to(selector).await?;
        self.press(ENTER).await
    }

    /// Replaces the text of a box, by keyboard.
    pub async fn fill(&self, selector: &str, text: &str) -> Result<()> {
        // The Tab key selects all of a box's text.
        self.tab_to(selector).await?;
        self.press(text).await
    }

    /// Fails if the page scrolls sideways.
    pub async fn fits(&self) -> Result<()> {
        let overflow =
            "document.documentElement.scrollWidth - document.documentElement.clientWidth";
        let overflow = self.evaluate(overflow).await?;
        ensure!(overflow == 0, "the page is {overflow} pixels too wide");
        Ok(())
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
