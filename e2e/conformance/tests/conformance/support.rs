use std::{
    collections::BTreeSet,
    fs,
    io::Write,
    path::{Path, PathBuf},
    process::{Command, Stdio},
    sync::LazyLock,
};

use capi_testbed::manifest::{self, Variables};
use serde_json::{Value, json};
use tempfile::TempDir;

pub fn program() -> Command {
    Command::new(std::env::var_os("CARGO_BIN_EXE_capi-conformance").unwrap())
}

pub fn toy(file: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("tests/conformance/toy")
        .join(file)
}

#[derive(Debug)]
pub struct Output {
    pub code: i32,
    pub out: String,
    pub err: String,
}

impl From<std::process::Output> for Output {
    fn from(output: std::process::Output) -> Self {
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Self {
            code: output.status.code().unwrap(),
            out: text(output.stdout),
            err: text(output.stderr),
        }
    }
}

impl Output {
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.out)
            .unwrap_or_else(|error| panic!("{error}: {}\n{}", self.out, self.err))
    }

    /// One rule's entry in a JSON report.
    pub fn result(&self, id: &str) -> Value {
        let report = self.json();
        let mut results = report["results"].as_array().unwrap().iter();
        results.find(|result| result["id"] == id).unwrap().clone()
    }

    /// The ids of the rules with this verdict, in a JSON report.
    pub fn with(&self, verdict: &str) -> Vec<String> {
        let report = self.json();
        let results = report["results"]
            .as_array()
            .unwrap()
            .iter()
            .filter(|result| result["verdict"] == verdict);
        results
            .map(|result| result["id"].as_str().unwrap().to_owned())
            .collect()
    }
}

pub fn call(arguments: &[&str]) -> Output {
    program().args(arguments).output().unwrap().into()
}

pub fn lint_stdin(input: impl AsRef<[u8]>, arguments: &[&str]) -> Output {
    let mut command = program();
    command
        .args(["lint", "-"])
        .args(arguments)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    let mut child = command.spawn().unwrap();
    // A refusal may come before all of it is read.
    _ = child.stdin.take().unwrap().write_all(input.as_ref());
    child.wait_with_output().unwrap().into()
}

/// The ids of the rules that `stage` is the first to check.
pub fn rules_of(stage: &str) -> BTreeSet<String> {
    rules_where("stage", stage)
}

pub fn must_rules() -> BTreeSet<String> {
    rules_where("level", "MUST")
}

fn rules_where(field: &str, value: &str) -> BTreeSet<String> {
    static RULES: LazyLock<Value> = LazyLock::new(|| call(&["rules", "-o", "json"]).json());
    let rules = RULES.as_array().unwrap().iter();
    let chosen = rules.filter(|rule| rule[field] == value);
    chosen
        .map(|rule| rule["id"].as_str().unwrap().to_owned())
        .collect()
}

/// The toy provider's files, to be broken and linted.
#[derive(Clone)]
pub struct Release {
    pub components: Vec<Value>,
    pub metadata: Value,
    pub template: Vec<Value>,
    pub class: Vec<Value>,
}

impl Release {
    pub fn good() -> Self {
        static GOOD: LazyLock<Release> = LazyLock::new(Release::read);
        GOOD.clone()
    }

    fn read() -> Self {
        let read = |file| {
            Vec::from_iter(
                manifest::read(toy(file), &Variables::lenient())
                    .unwrap()
                    .into_iter()
                    .map(|m| m.value),
            )
        };
        Self {
            components: read("infrastructure-components.yaml"),
            metadata: read("metadata.yaml").remove(0),
            template: read("cluster-template.yaml"),
            class: vec![
                json!({"apiVersion": "cluster.x-k8s.io/v1beta2", "kind": "ClusterClass", "metadata": {"name": "toy"}}),
            ],
        }
    }

    /// The CRD that defines `kind`, or else the object of that kind.
    pub fn get(&mut self, kind: &str) -> &mut Value {
        self.components
            .iter_mut()
            .find(|object| object["spec"]["names"]["kind"] == kind || object["kind"] == kind)
            .unwrap()
    }

    pub fn remove(&mut self, kind: &str) {
        self.components
            .retain(|object| object["spec"]["names"]["kind"] != kind);
    }

    /// The schema of the field at a dotted path, which is added if need be.
    pub fn field(&mut self, kind: &str, path: &str) -> &mut Value {
        let root = &mut self.get(kind)["spec"]["versions"][0]["schema"]["openAPIV3Schema"];
        path.split('.')
            .fold(root, |schema, name| &mut schema["properties"][name])
    }

    pub fn drop_field(&mut self, kind: &str, path: &str) {
        let (parent, name) = path.rsplit_once('.').unwrap();
        self.field(kind, parent)["properties"]
            .as_object_mut()
            .unwrap()
            .remove(name)
            .unwrap();
    }

    pub fn labels(&mut self, kind: &str) -> &mut Value {
        &mut self.get(kind)["metadata"]["labels"]
    }

    pub fn text(&self) -> String {
        documents(&self.components)
    }

    /// A folder with its files.
    pub fn write(&self) -> TempDir {
        let folder = tempfile::tempdir().unwrap();
        for (name, text) in [
            ("infrastructure-components.yaml", self.text()),
            ("metadata.yaml", self.metadata.to_string()),
            ("cluster-template.yaml", documents(&self.template)),
            ("clusterclass-toy.yaml", documents(&self.class)),
        ] {
            fs::write(folder.path().join(name), text).unwrap();
        }
        folder
    }

    pub fn lint(&self, arguments: &[&str]) -> Output {
        lint_path(self.write().path(), arguments)
    }
}

pub fn lint_path(path: &Path, arguments: &[&str]) -> Output {
    program()
        .arg("lint")
        .arg(path)
        .args(arguments)
        .output()
        .unwrap()
        .into()
}

fn documents(objects: &[Value]) -> String {
    objects
        .iter()
        .map(|object| format!("---\n{object:#}\n"))
        .collect()
}
