//! Reads the files, folders and standard input that `lint` is given.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs::File,
    io::Read,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use capi_testbed::manifest::{self, MAX_BYTES, Manifest, Variables};

use super::crd::Crd;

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
    /// The files that kustomize has yet to build. Only their CRDs are kept.
    pub(super) unbuilt: BTreeSet<String>,
}

pub fn read(paths: &[PathBuf]) -> Result<Sources> {
    let mut sources = Sources::default();
    paths.iter().try_for_each(|path| sources.read(path))?;
    sources.prefer_built();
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
    /// Adds a file, a folder, or standard input for `-`.
    pub fn read(&mut self, path: &Path) -> Result<()> {
        let before = self.manifests.len();
        let mut name = path.display().to_string();
        if name == "-" {
            name = "stdin".to_owned();
            self.add(&name, text_of(&name, std::io::stdin().lock())?)?;
        } else if path.is_dir() {
            self.add_folder(path)?;
        } else {
            self.add(&name, read_text(path)?)?;
        }
        ensure!(self.manifests.len() > before, self.empty(&name));
        self.needs_crds |= path.is_dir() || !is_side_file(&file_name(&name));
        Ok(())
    }

    /// Leaves out the source of each CRD that was also given as it is published.
    fn prefer_built(&mut self) {
        let is_source = |object: &Manifest| self.unbuilt.contains(&object.file);
        let crds = self
            .manifests
            .iter()
            .filter(|object| Crd::of(object).is_some());
        let built = BTreeSet::from_iter(
            crds.filter(|crd| !is_source(crd))
                .map(|crd| crd.name().to_owned()),
        );
        self.manifests
            .retain(|object| !is_source(object) || !built.contains(object.name()));
    }

    /// Its patches, placeholders and comments say nothing of a release, but the fields of a CRD are final.
    fn add_unbuilt(&mut self, path: &Path) -> Result<()> {
        let name = path.display().to_string();
        let Some(text) = read_text(path).ok().filter(|text| defines_crd(text)) else {
            return Ok(());
        };
        let objects = manifest::parse(&name, &text, &Variables::lenient())?;
        self.manifests.extend(
            objects
                .into_iter()
                .filter(|object| Crd::of(object).is_some()),
        );
        self.unbuilt.insert(name);
        Ok(())
    }

    fn leave_out(&mut self, why: String) {
        if !self.left_out.contains(&why) {
            self.left_out.push(why);
        }
    }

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
                self.leave_out(format!(
                    "{} (a Helm chart's templates)",
                    templates.display()
                ));
                continue;
            }
            if let Some(sources) = kustomize_folder(&path, folder) {
                // A repository has dozens, so the note names only the top folder.
                let top = sources.ancestors().find(|it| it.parent() == Some(folder));
                self.leave_out(format!(
                    "kustomize's sources in {}, but for their CRDs",
                    top.unwrap_or(folder).display()
                ));
                self.add_unbuilt(&path)?;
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
            if short == "metadata.yaml" && nested && folder.join(&short).is_file() {
                // Tests keep those of other projects, and of older releases.
                self.leave_out(format!(
                    "each metadata.yaml below that of {}",
                    folder.display()
                ));
                continue;
            }
            let is_ours = is_side_file(&short)
                || short.contains("components")
                || text.as_deref().is_ok_and(defines_crd);
            let is_blank = text.as_ref().is_ok_and(|text| text.trim().is_empty());
            match text.and_then(|text| self.add(&name, text)) {
                Ok(()) => {}
                Err(error) if is_template(&short) => match error.downcast() {
                    Ok(error) => self.broken.push(error),
                    Err(_) => self.leave_out(format!("{name} (no objects can be read from it)")),
                },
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

fn defines_crd(text: &str) -> bool {
    text.contains("CustomResourceDefinition") && text.contains("openAPIV3Schema")
}

/// The outermost folder, within `folder`, whose kustomization has the file as a source. `folder` itself may hold a
/// release too, so there a file counts only if the kustomization names it.
fn kustomize_folder<'a>(file: &'a Path, folder: &'a Path) -> Option<&'a Path> {
    let kustomization = |folder: &Path| {
        let names = ["kustomization.yaml", "kustomization.yml", "Kustomization"];
        names
            .into_iter()
            .find_map(|name| read_text(&folder.join(name)).ok())
    };
    let within = file.strip_prefix(folder).ok()?.to_string_lossy();
    let names_it = |text: String| {
        text.split_whitespace()
            .any(|word| word.trim_start_matches("./") == within)
    };
    if kustomization(folder).is_some_and(names_it) {
        return Some(folder);
    }
    let nested = file
        .ancestors()
        .skip(1)
        .take_while(|ancestor| *ancestor != folder);
    nested
        .filter(|ancestor| kustomization(ancestor).is_some())
        .last()
}
