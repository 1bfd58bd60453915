//! Needs Cluster API's own programs in `CAPI_PROGRAMS`, with its `clusterctl` and `metadata.yaml`.
//! Its managers listen on every address, so run this in a network namespace.

use acme_e2e::rig::API_VERSION;
use capi_testbed::{Core, Options, Testbed};

use super::kind::Laptop;
use super::*;

const RELEASES: &str = "a b#c?d$e%f";

fn programs() -> PathBuf {
    let Core::Real { folder, .. } = Core::from_env() else {
        panic!("set CAPI_PROGRAMS")
    };
    folder
}

/// The real clusterctl, which knows what `dist` wrote and nothing of the user's.
struct Clusterctl {
    home: Scratch,
    kubeconfig: PathBuf,
}

impl Clusterctl {
    fn new(kubeconfig: Option<&Path>) -> Result<Self> {
        let home = Scratch::new()?;
        let metadata = fs::read(programs().join("metadata.yaml"))?;
        let metadata = manifest::parse("metadata.yaml", metadata, &Variables::verbatim())?;
        let newest = &metadata[0].value["releaseSeries"][0];
        let version = format!("v{}.{}.0", newest["major"], newest["minor"]);
        let core = home.path().join("cluster-api").join(version);
        fs::create_dir_all(&core)?;
        for name in ["core-components.yaml", "metadata.yaml"] {
            fs::copy(programs().join(name), core.join(name))?;
        }
        let core = format!(
            "{{name: cluster-api, type: CoreProvider, url: {}/core-components.yaml}}",
            core.display()
        );
        let out = home.path().join(RELEASES);
        fs::create_dir_all(&out)?;
        fs::write(out.join("clusterctl.yaml"), format!("providers: [{core}]"))?;
        dist::repository(&acme(), &out, None)?;
        // clusterctl takes the config's own path for a URL, which that folder's name is not.
        home.write("config.yaml", fs::read(out.join("clusterctl.yaml"))?)?;
        Ok(Self {
            kubeconfig: kubeconfig.map_or(home.path().join("absent"), Path::to_owned),
            home,
        })
    }

    fn command(&self, words: &str) -> Command {
        let mut command = Command::new(programs().join("clusterctl"));
        command
            .args(words.split(' '))
            .arg("--config")
            .arg(self.home.path().join("config.yaml"))
            .env_clear();
        command
            .env("HOME", self.home.path())
            .env("KUBECONFIG", &self.kubeconfig);
        command.env("CLUSTERCTL_DISABLE_VERSIONCHECK", "true");
        command
    }
}

/// `init` and `upgrade` read a release as `generate provider` does.
#[test]
#[ignore = "needs CAPI_PROGRAMS"]
fn generate_provider_takes_the_release_only_with_its_endpoint() -> Result<()> {
    let clusterctl = Clusterctl::new(None)?;
    let mut generate = clusterctl.command("generate provider --infrastructure acme");
    let error = output(&mut generate).unwrap_err().to_string();
    assert!(
        error.contains("[ACME_CLOUD_ENDPOINT] is not set"),
        "{error}"
    );

    let yaml = output(generate.env("ACME_CLOUD_ENDPOINT", ENDPOINT))?;
    let objects = manifest::parse("the output", yaml, &Variables::verbatim())?;
    assert_eq!(objects.len(), acme_e2e::rig::components()?.len());
    let arguments = &container(&objects, "acme-manager")["args"];
    assert!(
        words(arguments).any(|word| word == format!("--cloud-endpoint={ENDPOINT}")),
        "{arguments}"
    );
    Ok(())
}

#[tokio::test]
#[ignore = "needs CAPI_PROGRAMS"]
async fn init_installs_a_policy_that_works_and_delete_removes_it() -> Result<()> {
    // clusterctl deletes only those cluster roles and bindings whose names start with the provider's namespace.
    let roles = [
        "ClusterRole",
        "ClusterRole",
        "ClusterRoleBinding",
        "ClusterRoleBinding",
    ];
    for (flag, namespace, stays) in [
        ("", "acme-system", &[][..]),
        (" --target-namespace other", "other", &roles),
    ] {
        let bed = Testbed::start(Options {
            core: Core::Absent,
            ..Options::default()
        })
        .await?;
        let (kube, clusterctl) = (bed.objects()?, Clusterctl::new(Some(bed.kubeconfig()))?);
        // clusterctl takes cert-manager to be there if it can create one of each.
        bed.install(&manifest::parse(
            "stubs",
            stub("Issuer") + &stub("Certificate"),
            &Variables::verbatim(),
        )?)
        .await?;
        let init = format!(
            "init --core cluster-api --bootstrap - --control-plane - --infrastructure acme{flag}"
        );
        output(
            clusterctl
                .command(&init)
                .env("ACME_CLOUD_ENDPOINT", ENDPOINT),
        )?;

        let deployments = kube.list("apps/v1", "Deployment", namespace).await?;
        assert!(
            deployments
                .iter()
                .any(|it| it["metadata"]["name"] == "acme-manager")
        );
        let bindings = ours(&bed, RBAC, "ClusterRoleBinding").await?;
        let subjects = bindings.iter().map(|it| &it["subjects"][0]["namespace"]);
        assert_eq!(Vec::from_iter(subjects), [namespace; 2]);
        let (metadata, spec) = (
            json!({"namespace": "default", "name": "t"}),
            json!({"template": {"spec": {}}}),
        );
        let template = json!({"apiVersion": API_VERSION, "kind": "AcmeMachineTemplate", "metadata": metadata, "spec": spec});
        wait_for("the CRD", PATIENCE, || kube.apply(&template)).await?;
        let change = || {
            let spec = json!({"instanceType": format!("type-{}", rand::random::<u32>())});
            kube.patch(&template, json!({"spec": {"template": {"spec": spec}}}))
        };
        wait_for("the policy to refuse a change", PATIENCE, || async {
            ensure!(change().await.is_err_and(|error| {
                format!("{error:#}").contains("spec.template.spec is immutable")
            }));
            Ok(())
        })
        .await?;

        for ((api_version, kind), count) in CLUSTER_WIDE.into_iter().zip([4, 4, 2, 2]) {
            assert_eq!(ours(&bed, api_version, kind).await?.len(), count, "{kind}");
        }
        output(&mut clusterctl.command("delete --infrastructure acme"))?;
        let mut left = Vec::new();
        for (api_version, kind) in CLUSTER_WIDE {
            left.extend(ours(&bed, api_version, kind).await?.iter().map(|_| kind));
        }
        assert_eq!(left, stays, "in {namespace}");
        wait_for("the policy to be gone", PATIENCE, change).await?;
    }
    Ok(())
}

const RBAC: &str = "rbac.authorization.k8s.io/v1";
const CLUSTER_WIDE: [(&str, &str); 4] = [
    (
        "admissionregistration.k8s.io/v1",
        "ValidatingAdmissionPolicy",
    ),
    (
        "admissionregistration.k8s.io/v1",
        "ValidatingAdmissionPolicyBinding",
    ),
    (RBAC, "ClusterRole"),
    (RBAC, "ClusterRoleBinding"),
];

async fn ours(bed: &Testbed, api_version: &str, kind: &str) -> Result<Vec<Value>> {
    let mut objects = bed.objects()?.list(api_version, kind, "").await?;
    objects.retain(|it| {
        it["metadata"]["labels"]["cluster.x-k8s.io/provider"] == "infrastructure-acme"
    });
    Ok(objects)
}

fn stub(kind: &str) -> String {
    let plural = kind.to_lowercase() + "s";
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    let crd = json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{plural}.cert-manager.io")},
        "spec": {
            "group": "cert-manager.io",
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": plural},
            "versions": [{"name": "v1", "served": true, "storage": true, "schema": schema}],
        },
    });
    format!("---\n{crd}\n")
}

/// The default flavour is made, and both are applied and awaited, by the last steps of `cargo dev kind`.
#[tokio::test]
#[ignore = "needs CAPI_PROGRAMS"]
async fn generated_clusters_of_both_flavours_become_available() -> Result<()> {
    let rig = Rig::start(Options::default()).await?;
    let world = rig.world("default", rig.cloud(&[]).await?).await?;
    let _manager = rig
        .provider
        .start(rig.manager(&world.cloud)?.without("--cloud-token-file"))
        .await?;
    let laptop = Laptop::with(&["clusterctl", "docker", "kind", "kubectl"])?;
    let printed = output(&mut laptop.kind(&[]))?;

    let steps = printed.lines().filter_map(|line| line.strip_prefix("+ "));
    let steps = steps
        .skip_while(|step| !step.starts_with("clusterctl generate"))
        .collect::<Vec<_>>()
        .join("\n");
    let kubectl = rig
        .bed
        .programs()
        .kubectl
        .as_deref()
        .and_then(Path::parent)
        .context("no kubectl")?;
    for flavour in [
        "generate cluster demo",
        "generate cluster demo --flavor topology",
    ] {
        let mut shell = Command::new("/bin/sh");
        shell
            .args([
                "-ec",
                &steps
                    .replace("generate cluster demo", flavour)
                    .replace("600s", "180s"),
            ])
            .env_clear();
        shell
            .env("PATH", std::env::join_paths([&programs(), kubectl])?)
            .env("KUBECONFIG", rig.bed.kubeconfig())
            .env("HOME", laptop.folder());
        output(
            shell
                .env("ACME_TOKEN", &world.cloud.token)
                .env("CLUSTERCTL_DISABLE_VERSIONCHECK", "true"),
        )?;
        assert_eq!(world.cloud.instances().await?.len(), 3);

        let cluster = builders::cluster("default", "demo", None);
        world.kube.delete(&cluster).await?;
        world.gone(&cluster).await?;
        world.cloud_is_empty().await?;
    }
    Ok(())
}
