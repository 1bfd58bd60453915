//! Reads the files, folders and standard input that `lint` is given.

use std::{
    collections::BTreeMap,
    fs::File,
    io::Read,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use capi_testbed::manifest::{self, MAX_BYTES, Manifest, Variables};

#[derive(Default)]
pub struct Sources {
    pub manifests: Vec<Manifest>,
    /// Each file as it was written, with its variables, by name.
    pub(super) texts: BTreeMap<String, String>,
    /// What was in a folder and is not checked, and why.
    pub(super) left_out: Vec<String>,
    /// Cluster templates and ClusterClasses in a folder that are not YAML.
    pub(super) broken: Vec<manifest::Error>,
    /// Whether the input was more than files named as metadata, cluster templates or ClusterClasses.
    pub(super) needs_crds: bool,
}

impl From<Vec<Manifest>> for Sources {
    fn from(manifests: Vec<Manifest>) -> Self {
        Self {
            manifests,
            needs_crds: true,
            ..Self::default()
        }
    }
}

pub fn read(paths: &[PathBuf]) -> Result<Sources> {
    let mut sources = Sources::default();
    for path in paths {
        let before = sources.manifests.len();
        let mut name = path.display().to_string();
        if name == "-" {
            name = "stdin".to_owned();
            sources.add(&name, text_of(&name, std::io::stdin().lock())?)?;
        } else if path.is_dir() {
            sources.add_folder(path)?;
        } else {
            sources.add(&name, read_text(path)?)?;
        }
        ensure!(sources.manifests.len() > before, sources.empty(&name));
        sources.needs_crds |= path.is_dir() || !is_side_file(&file_name(&name));
    }
    Ok(sources)
}

pub(super) fn file_name(path: &str) -> String {
    Path::new(path)
        .file_name()
        .unwrap_or_default()
        .to_string_lossy()
        .into_owned()
}

/// The files of a release beside its components.
fn is_side_file(name: &str) -> bool {
    name.starts_with("metadata") || is_template(name)
}

fn is_template(name: &str) -> bool {
    name.starts_with("cluster-template") || name.starts_with("clusterclass-")
}

pub fn read_text(path: &Path) -> Result<String> {
    let name = path.display().to_string();
    text_of(&name, File::open(path).context(name.clone())?)
}

fn text_of(name: &str, reader: impl Read) -> Result<String> {
    let mut bytes = Vec::new();
    reader
        .take(MAX_BYTES as u64 + 1)
        .read_to_end(&mut bytes)
        .context(name.to_owned())?;
    Ok(manifest::decode(name, &bytes)?)
}

impl Sources {
    fn empty(&self, name: &str) -> String {
        let left_out =
            String::from_iter(self.left_out.iter().map(|why| format!("\nLeft out: {why}")));
        format!(
            "nothing to check: {name} holds no objects; did the command that makes it fail?{left_out}"
        )
    }

    /// What a file's variables would be set to makes no difference to any rule.
    fn add(&mut self, name: &str, text: String) -> Result<()> {
        let objects = manifest::parse(name, &text, &Variables::lenient())?;
        ensure!(!objects.is_empty(), self.empty(name));
        self.manifests.extend(objects);
        self.texts.insert(name.to_owned(), text);
        Ok(())
    }

    /// Other people's YAML may be anything. A file that is the provider's, by its name or its content, must be readable.
    fn add_folder(&mut self, folder: &Path) -> Result<()> {
        for path in manifest::files(folder)? {
            if let Some(templates) = helm_templates(&path, folder) {
                let why = format!("{} (a Helm chart's templates)", templates.display());
                if !self.left_out.contains(&why) {
                    self.left_out.push(why);
                }
                continue;
            }
            let name = path.display().to_string();
            let short = file_name(&name);
            let text = read_text(&path);
            let holds = |words| text.as_ref().is_ok_and(|text| text.contains(words));
            let nested = path.parent() != Some(folder);
            if short == "metadata.yaml" && nested && !holds("releaseSeries") {
                self.left_out
                    .push(format!("{name} (not clusterctl's metadata)"));
                continue;
            }
            let is_ours = is_side_file(&short)
                || short.contains("components")
                || (holds("CustomResourceDefinition") && holds("openAPIV3Schema"));
            let is_blank = text.as_ref().is_ok_and(|text| text.trim().is_empty());
            match text.and_then(|text| self.add(&name, text)) {
                Ok(()) => {}
                Err(error) if is_template(&short) => self.broken.push(error.downcast()?),
                Err(error) if is_ours => return Err(error),
                Err(_) if is_blank => {}
                Err(error) => self
                    .left_out
                    .push(match error.downcast_ref::<manifest::Error>() {
                        Some(error) => format!("{name} ({})", error.cause),
                        None => format!("{name} (no objects can be read from it)"),
                    }),
            }
        }
        Ok(())
    }
}

/// The `templates` folder of the chart that the file is in, if that is within `folder`.
fn helm_templates<'a>(file: &'a Path, folder: &Path) -> Option<&'a Path> {
    file.ancestors()
        .take_while(|ancestor| *ancestor != folder)
        .find(|ancestor| {
            ancestor.ends_with("templates") && ancestor.with_file_name("Chart.yaml").is_file()
        })
}
