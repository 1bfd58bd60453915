//! What a release holds beside the clusterctl repository: the cloud's manifest, the conformance config, the programs.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use capi_provider_tools::{dist, generate};
use capi_testbed::Scratch;
use flate2::Compression;
use flate2::write::GzEncoder;
use sha2::{Digest, Sha256};

use crate::{PROVIDER, VERSION, acme, notices};

/// The folders of the three programs' packages.
const PACKAGES: [&str; 3] = [".", "fakecloud", "e2e/conformance"];

#[derive(clap::Args)]
pub struct Options {
    /// Where to write it
    #[arg(long, value_name = "FOLDER", default_value = "dist")]
    out: PathBuf,
    /// The manager's image [default: the one in deploy/manager.yaml, with the version as its tag]
    #[arg(long)]
    image: Option<String>,
    /// The cloud's image [default: the one in deploy/fakecloud.yaml, with the version as its tag]
    #[arg(long, value_name = "IMAGE")]
    fakecloud_image: Option<String>,
    /// Leave out the archive, which needs a release build
    #[arg(long)]
    no_archive: bool,
}

pub fn run(root: &Path, options: &Options) -> Result<()> {
    let cloud = generate::read(root, "deploy/fakecloud.yaml")?;
    let cloud = dist::with_image(&cloud, options.fakecloud_image.as_deref(), VERSION)?;
    // In a release, the files that it names lie beside it.
    let conformance =
        generate::read(root, "e2e/acme/conformance.yaml")?.replace("../../deploy", ".");
    let release = dist::repository(&acme(), &options.out, options.image.as_deref())?;
    fs::write(release.join("fakecloud.yaml"), cloud)?;
    fs::write(release.join("conformance.yaml"), conformance)?;
    println!(
        "wrote {} and {}",
        release.display(),
        options.out.join("clusterctl.yaml").display()
    );
    if options.no_archive {
        return Ok(());
    }

    let programs = Scratch::new()?;
    PACKAGES
        .iter()
        .try_for_each(|package| dist::install(&root.join(package), programs.path()))?;
    let mut files = vec![
        root.join("LICENSE"),
        programs.write("THIRD-PARTY-NOTICES", notices::third_party(root)?)?,
    ];
    for entry in fs::read_dir(release)?.chain(fs::read_dir(programs.path().join("bin"))?) {
        files.push(entry?.path());
    }
    println!("wrote {}", pack(files, &options.out)?.display());
    Ok(())
}

/// Writes the files and their checksums as one folder in a `.tar.gz`, with its own checksum beside it.
/// The same files give the same bytes.
pub fn pack(mut files: Vec<PathBuf>, out: &Path) -> Result<PathBuf> {
    let folder = format!(
        "{PROVIDER}-{VERSION}-{}-{}",
        std::env::consts::OS,
        std::env::consts::ARCH
    );
    let mut tar = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::default()));
    files.sort_by(|a, b| a.file_name().cmp(&b.file_name()));
    let (mut sums, mut header) = (String::new(), tar::Header::new_gnu());
    for path in &files {
        let bytes = fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        header.set_metadata_in_mode(&fs::metadata(path)?, tar::HeaderMode::Deterministic);
        tar.append_data(&mut header, format!("{folder}/{name}"), &bytes[..])?;
        sums += &checksum(&name, &bytes);
    }
    header.set_mode(0o644);
    header.set_size(sums.len() as u64);
    tar.append_data(&mut header, format!("{folder}/SHA256SUMS"), sums.as_bytes())?;

    let (name, bytes) = (format!("{folder}.tar.gz"), tar.into_inner()?.finish()?);
    let path = out.join(&name);
    fs::write(&path, &bytes).with_context(|| format!("cannot write {}", path.display()))?;
    fs::write(out.join(format!("{name}.sha256")), checksum(&name, &bytes))?;
    Ok(path)
}

/// A line for `sha256sum --check`.
fn checksum(name: &str, bytes: &[u8]) -> String {
    format!("{:x}  {name}\n", Sha256::digest(bytes))
}
