use std::io::{BufRead, BufReader};
use std::path::PathBuf;
use std::process::{Child, Command, Output, Stdio};
use std::time::{Duration, Instant};

use fakecloud::model::{Boot, Call, Caller, Cloud, Config, Guests, Query, Refusal, Reply, Verdict};
use fakecloud_sdk::{Client, Code, CreateInstance, Fault, Instance, Tags, UserData};
use tempfile::TempDir;

pub const MARKER: &str = "very-secret-marker";

pub fn tags(pairs: &[(&str, &str)]) -> Tags {
    pairs
        .iter()
        .map(|(key, value)| (key.to_string(), value.to_string()))
        .collect()
}

pub fn request(name: &str) -> CreateInstance {
    CreateInstance {
        name: name.into(),
        instance_type: "small".into(),
        image: "acme-linux".into(),
        disk_gib: 20,
        user_data: UserData(MARKER.into()),
        tags: tags(&[("name", name)]),
        ..Default::default()
    }
}

/// Keyed by the instance's name.
pub fn create(request: CreateInstance) -> Call {
    Call::CreateInstance {
        key: Some(request.name.clone()),
        request,
    }
}

pub fn seconds(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

#[derive(Default)]
pub struct Heard(pub Vec<String>);

impl Guests for Heard {
    fn booted(&mut self, boot: Boot<'_>) {
        self.0.push(format!(
            "booted from {}",
            String::from_utf8_lossy(&boot.user_data.0)
        ));
    }

    fn stopped(&mut self, _: &str) {
        self.0.push("stopped".into());
    }

    fn started(&mut self, _: &str) {
        self.0.push("started".into());
    }

    fn ended(&mut self, _: &str) {
        self.0.push("ended".into());
    }
}

/// The model, a clock, and the account that calls.
pub struct Model {
    pub cloud: Cloud<Heard>,
    pub now: Duration,
    pub account: &'static str,
}

impl Model {
    pub fn new(config: Config) -> Self {
        Self {
            cloud: Cloud::new(config, Heard::default()),
            now: Duration::ZERO,
            account: "a",
        }
    }

    pub fn with(fault: Fault) -> Self {
        let mut model = Self::new(Config::default());
        model.cloud.add_fault("a", fault).unwrap();
        model
    }

    pub fn wait(&mut self, time: Duration) {
        self.now += time;
        self.cloud.advance(self.now);
    }

    pub fn call(&mut self, call: Call) -> Verdict {
        self.cloud.call(
            self.now,
            Caller {
                account: self.account,
                expected_account: None,
                operator: false,
            },
            call,
        )
    }

    pub fn instance(&mut self, call: Call) -> Instance {
        match self.call(call).result {
            Ok(Reply::Instance(instance)) => instance,
            other => panic!("{other:?}"),
        }
    }

    pub fn launch(&mut self, name: &str) -> String {
        self.instance(create(request(name))).id
    }

    pub fn get(&mut self, id: &str) -> Instance {
        self.instance(Call::GetInstance(id.into()))
    }

    pub fn refusal(&mut self, call: Call) -> Refusal {
        self.call(call).result.unwrap_err()
    }

    pub fn code(&mut self, call: Call) -> Option<Code> {
        self.call(call).result.err().map(|refusal| refusal.code)
    }

    /// The names, from pages of three.
    pub fn list(&mut self, wanted: &[(&str, &str)]) -> Vec<String> {
        let mut query = Query {
            tags: tags(wanted).into_iter().collect(),
            page_size: Some(3),
            ..Query::default()
        };
        let mut names = Vec::new();
        loop {
            let Ok(Reply::Instances(page)) = self.call(Call::ListInstances(query.clone())).result
            else {
                panic!()
            };
            assert!(page.items.len() <= 3);
            names.extend(page.items.into_iter().map(|instance| instance.name));
            let Some(token) = page.next_page_token else {
                return names;
            };
            query.page_token = Some(token);
        }
    }

    pub fn truth(&self) -> Vec<Instance> {
        self.cloud.instances(self.account).collect()
    }
}

pub fn http() -> reqwest::Client {
    reqwest::Client::builder()
        .tls_certs_only([])
        .no_proxy()
        .build()
        .unwrap()
}

pub fn fakecloud() -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_fakecloud"));
    command
        .env_remove("FAKECLOUD_ENDPOINT")
        .env_remove("FAKECLOUD_REGION")
        .env_remove("FAKECLOUD_TOKEN_FILE");
    command
}

/// `fakecloud serve`, with the tokens `one` (the default account) and `two` (the account `other`).
pub struct Server {
    pub process: Child,
    pub url: String,
    pub token_file: PathBuf,
    _folder: TempDir,
}

impl Server {
    pub fn start(flags: &str) -> Self {
        Self::start_with(fakecloud(), flags)
    }

    /// `command` is the program, or something that runs it.
    pub fn start_with(mut command: Command, flags: &str) -> Self {
        let folder = TempDir::new().unwrap();
        let token_file = folder.path().join("tokens");
        std::fs::write(&token_file, "one\ntwo other\n").unwrap();
        command.args(["serve", "--token-file"]).arg(&token_file);
        if !flags.contains("--listen") {
            command.args(["--listen", "127.0.0.1:0"]);
        }
        let mut process = command
            .args(flags.split_whitespace())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let url = BufReader::new(process.stdout.take().unwrap())
            .lines()
            .next()
            .unwrap()
            .unwrap();
        Self {
            process,
            url,
            token_file,
            _folder: folder,
        }
    }

    pub fn instant() -> Self {
        Self::start("--boot-time 0s --terminate-time 0s")
    }

    pub fn client(&self, token: &str) -> Client {
        Client::new(&self.url).unwrap().with_token(token.into())
    }

    /// The reply to a GET under `/v1`, whatever its status.
    pub async fn get(&self, path: &str) -> serde_json::Value {
        let request = http()
            .get(format!("{}/v1/{path}", self.url))
            .bearer_auth("one");
        request.send().await.unwrap().json().await.unwrap()
    }

    pub fn try_run(&self, args: &[&str]) -> Output {
        let mut command = fakecloud();
        command
            .env("FAKECLOUD_ENDPOINT", &self.url)
            .env("FAKECLOUD_TOKEN_FILE", &self.token_file);
        command.args(args).output().unwrap()
    }

    /// Runs a line of arguments, and trims what it prints.
    pub fn line(&self, line: &str) -> String {
        let args: Vec<_> = line.split_whitespace().collect();
        self.run(&args).trim().to_owned()
    }

    /// Runs a line that must fail, and gives its standard error.
    pub fn error(&self, line: &str) -> String {
        let output = self.try_run(&line.split_whitespace().collect::<Vec<_>>());
        assert_eq!(
            (output.status.code(), &*output.stdout),
            (Some(1), &b""[..]),
            "{line}"
        );
        String::from_utf8(output.stderr).unwrap()
    }

    pub fn run(&self, args: &[&str]) -> String {
        let output = self.try_run(args);
        assert!(
            output.status.success(),
            "{args:?}: {}",
            String::from_utf8_lossy(&output.stderr)
        );
        String::from_utf8(output.stdout).unwrap()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

pub async fn until(what: &str, condition: impl AsyncFn() -> bool) {
    let deadline = Instant::now() + seconds(60);
    while !condition().await {
        assert!(Instant::now() < deadline, "timed out waiting until {what}");
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
}
