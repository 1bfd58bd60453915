//! What ships: the manifests, the release and the reference pages.

mod images;
mod kind;
mod real_capi;
mod templates;
mod upstream;

use std::ffi::OsStr;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use acme_dev::{VERSION, acme, archive, notices, reference};
use acme_e2e::root;
use anyhow::Context;
use capi_provider_tools::dist;
use capi_testbed::manifest::{self, Manifest, Variables};
use capi_testbed::{Profile, Scratch, build_binaries};

use crate::scene::*;

const ENDPOINT: &str = "https://cloud.example.com";

fn read(path: impl AsRef<Path>) -> Result<Vec<Manifest>> {
    let variables = Variables::strict().set("ACME_CLOUD_ENDPOINT", ENDPOINT);
    Ok(manifest::read(root().join(path), &variables)?)
}

fn find<'a>(objects: &'a [Manifest], kind: &str, name: &str) -> &'a Value {
    &objects
        .iter()
        .find(|object| object.kind() == kind && object.name() == name)
        .expect(name)
        .value
}

fn container<'a>(objects: &'a [Manifest], deployment: &str) -> &'a Value {
    &find(objects, "Deployment", deployment)["spec"]["template"]["spec"]["containers"][0]
}

fn words(list: &Value) -> impl Iterator<Item = &str> {
    list.as_array()
        .unwrap()
        .iter()
        .map(|word| word.as_str().unwrap())
}

fn dev(arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Command {
    let binaries = build_binaries(root(), Profile::Dev).unwrap();
    let mut command = Command::new(binaries.path("acme-dev").unwrap());
    command.args(arguments);
    command
}

/// Its standard output, or an error with its standard error.
fn output(command: &mut Command) -> Result<String> {
    let output = command
        .output()
        .with_context(|| format!("cannot run {:?}", command.get_program()))?;
    ensure!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    Ok(String::from_utf8(output.stdout)?)
}

fn names(folder: &Path) -> Result<Vec<String>> {
    let mut names: Vec<_> = fs::read_dir(folder)?
        .map(|entry| entry.unwrap().file_name().into_string().unwrap())
        .collect();
    names.sort();
    Ok(names)
}

#[tokio::test]
async fn the_pods_of_both_deployments_are_admitted_under_restricted_pod_security() -> Result<()> {
    let kube = rig().await.bed.objects()?;
    let labels = json!({"pod-security.kubernetes.io/enforce": "restricted"});
    let metadata = json!({"name": "restricted", "labels": labels});
    kube.create(&json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata}))
        .await?;
    let cloud = read("deploy/fakecloud.yaml")?;
    for object in &cloud {
        kube.apply(&object.value).await?;
    }
    let provider = acme_e2e::rig::components()?;
    for deployment in [
        find(&cloud, "Deployment", "fakecloud"),
        find(&provider, "Deployment", "acme-manager"),
    ] {
        let template = &deployment["spec"]["template"];
        let account = template["spec"]["serviceAccountName"]
            .as_str()
            .unwrap_or("default");
        let metadata = json!({"namespace": "restricted", "name": account});
        kube.apply(&json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata}))
            .await?;
        let metadata = json!({"namespace": "restricted", "name": deployment["metadata"]["name"]});
        let mut pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": template["spec"]});
        kube.create(&pod).await?;

        // Only the restricted level minds this.
        pod["metadata"]["name"] = "refused".into();
        pod["spec"]["containers"][0]["securityContext"]["capabilities"] = json!({});
        let refusal = format!("{:#}", kube.create(&pod).await.unwrap_err());
        assert!(
            refusal.contains("violates PodSecurity") && refusal.contains("restricted"),
            "{refusal}"
        );
    }
    Ok(())
}

/// `clusterctl init --target-namespace` puts these labels on a namespace that others use.
#[tokio::test]
async fn the_providers_namespace_only_warns_about_pod_security() -> Result<()> {
    let provider = acme_e2e::rig::components()?;
    let mut namespace = find(&provider, "Namespace", "acme-system").clone();
    let labels = namespace["metadata"]["labels"].as_object().unwrap();
    let modes = labels
        .keys()
        .filter_map(|key| key.strip_prefix("pod-security.kubernetes.io/"));
    assert_eq!(Vec::from_iter(modes), ["warn"]);
    assert_eq!(labels["pod-security.kubernetes.io/warn"], "restricted");

    let kube = rig().await.bed.objects()?;
    namespace["metadata"]["name"] = "shared-with-others".into();
    kube.create(&namespace).await?;
    let metadata = json!({"namespace": "shared-with-others", "name": "default"});
    kube.apply(&json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata}))
        .await?;
    let spec = json!({"hostNetwork": true, "containers": [{"name": "theirs", "image": "example.com/theirs"}]});
    kube.create(&json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}))
        .await?;
    Ok(())
}

#[test]
fn there_is_no_default_endpoint_for_an_upgrade_to_fall_back_to() -> Result<()> {
    let components = root().join("deploy").join(dist::COMPONENTS);
    let error = manifest::read(&components, &Variables::strict()).unwrap_err();
    let error = error.to_string();
    assert!(
        error.contains("no value for ACME_CLOUD_ENDPOINT;"),
        "{error}"
    );

    let objects = read(&components)?;
    let arguments = &container(&objects, "acme-manager")["args"];
    assert!(
        words(arguments).any(|word| word == format!("--cloud-endpoint={ENDPOINT}")),
        "{arguments}"
    );
    Ok(())
}

#[test]
fn the_endpoint_that_kind_gives_the_manager_is_the_clouds_service() -> Result<()> {
    let laptop = kind::Laptop::with(&kind::PROGRAMS)?;
    output(&mut laptop.kind(&[]))?;
    let config = read(laptop.folder().join("clusterctl.yaml"))?.remove(0);

    let cloud = read("deploy/fakecloud.yaml")?;
    let service = find(&cloud, "Service", "fakecloud");
    let (namespace, port) = (
        service["metadata"]["namespace"].as_str().unwrap(),
        &service["spec"]["ports"][0],
    );
    assert_eq!(
        config.text("/ACME_CLOUD_ENDPOINT"),
        format!("http://fakecloud.{namespace}.svc:{}", port["port"])
    );

    let served = &container(&cloud, "fakecloud")["ports"][0];
    assert_eq!(port["targetPort"], served["name"]);
    let listen = format!("--listen=[::]:{}", served["containerPort"]);
    assert!(words(&container(&cloud, "fakecloud")["args"]).any(|word| word == listen));
    let labels = &find(&cloud, "Deployment", "fakecloud")["spec"]["template"]["metadata"]["labels"];
    for name in ["fakecloud", "balancers"] {
        assert_eq!(&find(&cloud, "Service", name)["spec"]["selector"], labels);
    }
    let host = "--balancer-host=balancers.fakecloud.svc";
    assert!(words(&container(&cloud, "fakecloud")["args"]).any(|word| word == host));
    assert_eq!(
        find(&cloud, "Service", "balancers")["spec"]["clusterIP"],
        "None"
    );
    Ok(())
}

#[test]
fn a_release_keeps_the_users_settings_for_clusterctl() -> Result<()> {
    let scratch = Scratch::new()?;
    let theirs = "\u{feff}ACME_CLOUD_ENDPOINT: https://a.example.com\r\nGATE: 'true'\r\nproviders:\r\n\
        - {name: acme, type: InfrastructureProvider, url: /old}\r\n- {name: acme, type: IPAMProvider, url: /other}\r\n";
    let path = scratch.write("clusterctl.yaml", theirs)?;
    dist::repository(&acme(), scratch.path(), None)?;
    let config = Value::from(dist::read_config(&path)?);
    assert_eq!(
        [&config["ACME_CLOUD_ENDPOINT"], &config["GATE"]],
        ["https://a.example.com", "true"]
    );
    let [ours, other] = &config["providers"].as_array().unwrap()[..] else {
        panic!("{config}")
    };
    assert!(ours["url"].as_str().unwrap().ends_with(dist::COMPONENTS));
    assert_eq!(other["url"], "/other");

    // A file that is right is not written, and one that cannot be read is not written over.
    let commented = fs::read_to_string(&path)? + "# Mine.\n";
    for (text, is_read) in [
        (&*commented, true),
        ("providers: 3", false),
        ("a: [", false),
    ] {
        fs::write(&path, text)?;
        assert_eq!(
            dist::repository(&acme(), scratch.path(), None).is_ok(),
            is_read
        );
        assert_eq!(fs::read_to_string(&path)?, text);
    }
    Ok(())
}

#[test]
fn a_release_has_the_version_in_its_images_and_its_metadata_and_nothing_left_over() -> Result<()> {
    let scratch = Scratch::new()?;
    let release = scratch.path().join("infrastructure-acme").join(VERSION);
    fs::create_dir_all(&release)?;
    fs::write(release.join("cluster-template-removed.yaml"), "")?;
    output(dev(["dist", "--no-archive", "--out"]).arg(scratch.path()))?;

    let expected = "cluster-template-machine-pool.yaml cluster-template-topology.yaml cluster-template.yaml clusterclass-acme.yaml conformance.yaml \
        fakecloud.yaml infrastructure-components.yaml metadata.yaml";
    assert_eq!(names(&release)?.join(" "), expected);
    for (file, name) in [
        (dist::COMPONENTS, "acme-manager"),
        ("fakecloud.yaml", "fakecloud"),
    ] {
        let image = format!("example.com/acme/{name}:{}", VERSION);
        assert_eq!(container(&read(release.join(file))?, name)["image"], image);
    }
    let series = read(release.join("metadata.yaml"))?.remove(0).value["releaseSeries"].take();
    let is_ours = |it: &Value| VERSION.starts_with(&format!("v{}.{}.", it["major"], it["minor"]));
    assert!(
        series.as_array().unwrap().iter().any(is_ours),
        "add this version to deploy/metadata.yaml"
    );
    let config = manifest::read(release.join("conformance.yaml"), &Variables::lenient())?.remove(0);
    assert_eq!(
        release.join(config.text("/components")),
        release.join(dist::COMPONENTS)
    );
    Ok(())
}

#[test]
fn an_image_that_clusterctl_would_refuse_is_refused_and_the_last_release_stays() -> Result<()> {
    let scratch = Scratch::new()?;
    let digest = format!("example.com/a@sha256:{}", "0".repeat(64));
    for image in ["localhost:5000/a/b:c", &digest] {
        let components =
            dist::repository(&acme(), scratch.path(), Some(image))?.join(dist::COMPONENTS);
        for bad in [
            "",
            "manager:v1",
            "team/manager",
            "example.com/a:",
            "example.com/a b",
            "example.com/a\nb: c",
        ] {
            let error = dist::repository(&acme(), scratch.path(), Some(bad))
                .unwrap_err()
                .to_string();
            assert!(error.contains("give its whole name"), "{error}");
        }
        assert_eq!(
            container(&read(components)?, "acme-manager")["image"],
            image
        );
    }
    Ok(())
}

#[test]
fn a_manifest_gets_its_image_however_it_was_saved() -> Result<()> {
    for old in [
        "a.b:5000/c",
        "a.b:5000/c:dev",
        "\"a.b:5000/c:dev\"",
        "a.b:5000/c:dev # ours",
        " a.b:5000/c:dev ",
    ] {
        let text = format!("\u{feff}# image: none\r\nspec:\r\n  - image: {old}\r\n    name: c\r\n");
        let new: Value = serde_saphyr::from_str(&dist::with_image(&text, None, VERSION)?)?;
        assert_eq!(
            new,
            json!({"spec": [{"image": format!("a.b:5000/c:{}", VERSION), "name": "c"}]})
        );
    }
    Ok(())
}

#[test]
fn an_archive_unpacks_to_its_files_and_their_checksums_and_is_the_same_each_time() -> Result<()> {
    let (inputs, out) = (Scratch::new()?, Scratch::new()?);
    let (program, text) = (inputs.write("program", "abc")?, inputs.write("text", "")?);
    fs::set_permissions(&program, fs::Permissions::from_mode(0o700))?;
    let first = fs::read(archive::pack(
        vec![program.clone(), text.clone()],
        out.path(),
    )?)?;
    fs::File::open(&text)?.set_modified(std::time::UNIX_EPOCH)?;
    let path = archive::pack(vec![text, program], out.path())?;
    assert_eq!(fs::read(&path)?, first);

    output(
        Command::new("tar")
            .arg("-xzf")
            .arg(&path)
            .current_dir(out.path()),
    )?;
    let folder = path.with_extension("").with_extension("");
    assert_eq!(names(&folder)?, ["SHA256SUMS", "program", "text"]);
    let runs = |name| {
        fs::metadata(folder.join(name))
            .unwrap()
            .permissions()
            .mode()
            & 0o100
            != 0
    };
    assert_eq!(
        ["program", "text", "SHA256SUMS"].map(runs),
        [true, false, false]
    );
    let sums = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad  program\n\
        e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855  text\n";
    assert_eq!(fs::read_to_string(folder.join("SHA256SUMS"))?, sums);
    Ok(())
}

#[test]
fn the_notices_name_each_library_with_its_licence_and_its_text() -> Result<()> {
    let notices = notices::third_party(root())?;
    let (list, texts) = notices.split_once("\n========").unwrap();
    assert!(
        list.lines()
            .any(|line| line.starts_with("tokio 1.") && line.ends_with(": MIT")),
        "{list}"
    );
    assert!(
        texts.contains("Tokio Contributors") && !list.contains("fakecloud"),
        "{list}"
    );
    Ok(())
}

#[test]
fn a_reference_page_shows_help_as_text_and_a_global_flag_once() {
    let flag = clap::Arg::new("f")
        .long("f")
        .global(true)
        .env("PATH")
        .help("a|b <c>");
    let pages = reference::pages(
        clap::Command::new("x")
            .arg(flag)
            .subcommand(clap::Command::new("y")),
    )
    .unwrap();
    let (_, page) = pages
        .iter()
        .find(|(path, _)| path.ends_with("x.md"))
        .unwrap();
    assert_eq!(page.matches("a|b <c>").count(), 1, "{page}");
    assert!(page.contains("\n## x y\n\n```text\n"), "{page}");
    // This machine's value is no part of the page.
    assert!(page.contains("[env: PATH]"), "{page}");
}
