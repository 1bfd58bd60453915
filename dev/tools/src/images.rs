//! Container images, from `deploy/Dockerfile` or from programs that are built on this machine.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use capi_testbed::{Profile, Scratch, build_only};

use crate::{dist, generate};

#[derive(clap::Args)]
#[group(skip)]
pub struct Options {
    /// Build the programs here, and put them on this image, which the engine must have: nothing is pulled. Without it: deploy/Dockerfile
    #[arg(long, value_name = "IMAGE")]
    pub base_image: Option<String>,
    /// Take the debug programs, which are large and slow but quick to build
    #[arg(long, requires = "base_image")]
    pub debug: bool,
    /// The container engine [default: docker]
    #[arg(long, value_parser = ["docker", "podman"], env = "KIND_EXPERIMENTAL_PROVIDER")]
    pub engine: Option<String>,
}

/// An image with one program in it.
pub struct Image {
    pub program: &'static str,
    /// The folder of the program's package.
    pub package: &'static str,
    /// The file whose Deployment names the image.
    pub manifest: &'static str,
    /// Its stage in `deploy/Dockerfile`, unless that is the last.
    pub stage: Option<&'static str>,
}

impl Image {
    pub const fn manager(program: &'static str) -> Self {
        Self {
            program,
            package: ".",
            manifest: "deploy/manager.yaml",
            stage: None,
        }
    }

    pub fn name(&self, root: &Path, tag: &str) -> Result<String> {
        let manifest = generate::read(root, self.manifest)?;
        Ok(format!("{}:{tag}", dist::image_in(&manifest)?.1))
    }
}

/// `cargo dev images`.
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    options: Options,
    /// The tag that each image gets
    #[arg(long, default_value = "dev")]
    tag: String,
}

pub fn run(root: &Path, images: &[Image], Args { options, tag }: &Args) -> Result<()> {
    let engine = options.engine.as_deref().unwrap_or("docker");
    check(engine, &options.base_image)?;
    let names = build(root, images, engine, options, tag)?;
    println!("{}", names.join("\n"));
    Ok(())
}

/// Fails unless the engine answers, and has these images.
pub fn check(engine: &str, images: impl IntoIterator<Item: AsRef<str>>) -> Result<()> {
    call(engine, &["info"])
        .with_context(|| format!("start {engine}, or choose another --engine"))?;
    images.into_iter().try_for_each(|image| {
        let image = image.as_ref();
        call(engine, &["image", "inspect", "--", image])
            .with_context(|| format!("{engine} has no image {image:?}; pull, load or import it"))
    })
}

/// Gives their names. Progress goes to standard error.
pub fn build(
    root: &Path,
    images: &[Image],
    engine: &str,
    options: &Options,
    tag: &str,
) -> Result<Vec<String>> {
    let build = |image: &Image| {
        let name = image.name(root, tag)?;
        eprintln!("Building {name}");
        let mut command = Command::new(engine);
        command.args(["build", "--force-rm", "--tag", &name]);
        command.current_dir(root).stdout(std::io::stderr());
        if let Some(base) = &options.base_image {
            let context = stage(root, image, base, options.debug)?;
            execute(command.arg(context.path()))?;
            try_out(engine, &name)?;
        } else {
            command.args(image.stage.map(|stage| format!("--target={stage}")));
            execute(command.args(["--file=deploy/Dockerfile", "."]))
                .context("where nothing can be pulled, give --base-image")?;
        }
        Ok(name)
    };
    images.iter().map(build).collect()
}

/// A build context that holds the program, and a Dockerfile that any builder can read.
fn stage(root: &Path, image: &Image, base: &str, debug: bool) -> Result<Scratch> {
    let (context, program) = (Scratch::new()?, image.program);
    let staged = context.path().join("bin").join(program);
    if debug {
        let built = build_only(root, Profile::Dev, &[program])?.path(program)?;
        fs::create_dir(context.path().join("bin"))?;
        fs::copy(built, &staged)?;
    } else {
        dist::install(&root.join(image.package), context.path())?;
    }
    // Whatever the umask is: the container's user does not own it.
    fs::set_permissions(staged, Permissions::from_mode(0o755))?;
    let dockerfile = format!(
        "FROM {base}\nCOPY bin/{program} /usr/local/bin/\nUSER 65532:65532\nENTRYPOINT [{program:?}]\n"
    );
    context.write("Dockerfile", dockerfile)?;
    Ok(context)
}

/// Removes an image whose program cannot start, which would otherwise show only as a Pod that crashes.
fn try_out(engine: &str, name: &str) -> Result<()> {
    call(engine, &["run", "--rm", "--network=none", name, "--version"])
        .inspect_err(|_| _ = call(engine, &["image", "rm", name]))
        .context("the program does not start; build on Linux, and give a base with a glibc as new as this machine's, and libgcc")
}

fn call(engine: &str, words: &[&str]) -> Result<()> {
    execute(Command::new(engine).args(words).stdout(Stdio::null()))
}

fn execute(command: &mut Command) -> Result<()> {
    let program = command.get_program().display().to_string();
    let status = command.stdin(Stdio::null()).status();
    let status = status.with_context(|| format!("cannot run {program}"))?;
    ensure!(status.success(), "{program} failed ({status})");
    Ok(())
}
