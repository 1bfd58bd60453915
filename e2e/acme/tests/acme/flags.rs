//! The effect of the flags that Cluster API's own managers take, and how the manager starts and stops.

use std::sync::Arc;

use capi_testbed::{Program, Signal, free_port};
use http::Method;
use tokio::net::TcpListener;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::crypto::aws_lc_rs;

use crate::front::{Answer, Front, Seen, kubeconfig_for, through, with_cloud_front};
use crate::manager::refusal_to_start;
use crate::scene::*;

#[tokio::test]
#[ignore = "slow"]
async fn kube_api_qps_and_burst_space_out_requests() -> Result<()> {
    let front = Front::of_api_server().await?;
    let scene = through(&front, |options| {
        options
            .flag("--kube-api-qps", "7.5")
            .flag("--kube-api-burst", 1)
    })
    .await?;
    scene.worker("m").await?;
    let requests = front.seen(|seen| !seen.path.contains("watch="));
    let span = requests[requests.len() - 1].at - requests[0].at;
    // The first may have been slow to arrive, so a second's worth is allowed for.
    assert!(
        requests.len() > 20 && requests.len() as f64 <= 7.5 * (span.as_secs_f64() + 1.0),
        "{} in {span:?}",
        requests.len()
    );
    Ok(())
}

#[tokio::test]
#[ignore = "slow"]
async fn the_rate_limiting_gate_allows_an_object_one_reconcile_a_second() -> Result<()> {
    let gates = "MachinePool=true,ClusterTopology=true,ReconcilerRateLimiting=true";
    let scene = Scene::with(&[], |options| options.flag("--feature-gates", gates)).await?;
    fault(
        &scene,
        Fault::new(Effect::Error {
            code: Code::Internal,
        })
        .on(Operation::CreateInstance)
        .times(3),
    )
    .await?;
    scene.worker("m").await?;
    let entries = scene.cloud.api.journal().await?.entries;
    let creates: Vec<_> = entries
        .iter()
        .filter(|it| it.operation == Operation::CreateInstance)
        .collect();
    // Without the gate, these three waits add up to at most 1.75 s.
    assert!(
        creates[3].time_ms - creates[0].time_ms >= 2500,
        "{creates:?}"
    );
    Ok(())
}

#[tokio::test]
async fn tls_min_version_shuts_out_older_clients() -> Result<()> {
    let world = world(&[]).await?;
    for (flag, takes_tls12) in [("VersionTLS12", true), ("VersionTLS13", false)] {
        let manager = start(
            options(&world)
                .await?
                .without("--insecure-diagnostics")
                .flag("--tls-min-version", flag),
        )
        .await?;
        for (version, works) in [
            (reqwest::tls::Version::TLS_1_2, takes_tls12),
            (reqwest::tls::Version::TLS_1_3, true),
        ] {
            let client = reqwest::Client::builder()
                .no_proxy()
                .tls_danger_accept_invalid_certs(true)
                .tls_version_max(version);
            let reply = client
                .build()?
                .get(format!(
                    "https://127.0.0.1:{}/metrics",
                    manager.metrics_port()
                ))
                .send()
                .await;
            assert_eq!(reply.is_ok(), works, "{flag}, {version:?}");
        }
    }
    Ok(())
}

#[tokio::test]
async fn a_scrapers_token_is_reviewed_once_and_it_sees_the_depth_of_the_queues() -> Result<()> {
    let front = Front::of_api_server().await?;
    let scene = through(&front, |options| options.without("--insecure-diagnostics")).await?;
    let token = rig().await.bed.config()?.auth_info.token.unwrap();
    let client = reqwest::Client::builder()
        .no_proxy()
        .tls_danger_accept_invalid_certs(true)
        .build()?;
    for _ in 0..5 {
        let request = client.get(format!(
            "https://127.0.0.1:{}/metrics",
            scene.manager.metrics_port()
        ));
        let reply = request
            .bearer_auth(secrecy::ExposeSecret::expose_secret(&token))
            .send()
            .await?;
        assert!(
            reply
                .text()
                .await?
                .contains("acme_manager_queue_depth{kind=\"AcmeMachine\"} 0\n")
        );
    }
    assert_eq!(
        front
            .seen(|seen| seen.method == Method::POST && seen.path.contains("reviews"))
            .len(),
        2
    );
    Ok(())
}

#[tokio::test]
async fn every_request_names_the_manager() -> Result<()> {
    let api = Front::of_api_server().await?;
    let kubeconfig = api.kubeconfig().await?;
    let (_scene, cloud) = with_cloud_front(|options| {
        options
            .flag("--kubeconfig", kubeconfig.display())
            .switch("--leader-elect")
    })
    .await?;
    let is_named =
        |seen: &Seen| seen.user_agent == concat!("acme-manager/", env!("CARGO_PKG_VERSION"));
    for front in [api, cloud] {
        assert!(!front.seen(is_named).is_empty() && front.seen(|seen| !is_named(seen)).is_empty());
    }
    Ok(())
}

#[tokio::test]
#[ignore = "needs IPv6 on loopback"]
async fn a_port_alone_is_served_on_both_families() -> Result<()> {
    let rig = rig().await;
    let port = free_port()?;
    let program = Program::new(rig.program("acme-manager")?)
        .arg("--kubeconfig")
        .arg(rig.provider.kubeconfig().await?);
    let idle = [
        "--cloud-endpoint=http://127.0.0.1:1",
        "--diagnostics-address=0",
        "--namespace=unused",
    ];
    let process = rig.bed.spawn(
        "both-families",
        program.args(idle).arg(format!("--health-addr=:{port}")),
    )?;
    process.wait_for_port(port, PATIENCE).await?;
    let client = reqwest::Client::builder().no_proxy().build()?;
    for host in ["127.0.0.1", "[::1]"] {
        assert_eq!(
            client
                .get(format!("http://{host}:{port}/healthz"))
                .send()
                .await?
                .status(),
            200
        );
    }
    Ok(())
}

#[tokio::test]
async fn sigterm_stops_a_manager_that_is_still_checking_the_api_server() -> Result<()> {
    let front = Front::of_api_server().await?;
    front.answer(|_| Answer::Never);
    let options = options(&world(&[]).await?)
        .await?
        .without("--cloud-token-file");
    let manager = rig()
        .await
        .provider
        .spawn(options.flag("--kubeconfig", front.kubeconfig().await?.display()))
        .await?;
    front.until_seen(1, |_| true).await?;
    manager.signal(Signal::Term)?;
    // Had it sat out the request's deadline, it would have failed.
    assert!(manager.wait_exit(PATIENCE).await?.success());
    Ok(())
}

#[tokio::test]
async fn an_api_server_whose_certificate_is_an_authority_is_refused_with_the_fix() -> Result<()> {
    let mut params = rcgen::CertificateParams::new(["127.0.0.1".into()])?;
    params.is_ca = rcgen::IsCa::Ca(rcgen::BasicConstraints::Unconstrained);
    let key = rcgen::KeyPair::generate()?;
    let certificate = params.self_signed(&key)?;
    let config = ServerConfig::builder_with_provider(aws_lc_rs::default_provider().into())
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_single_cert(vec![certificate.der().clone()], key.into())?;
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let kubeconfig = kubeconfig_for(&format!("https://{}", listener.local_addr()?)).await?;
    let handshake = async {
        anyhow::Ok(
            TlsAcceptor::from(Arc::new(config))
                .accept(listener.accept().await?.0)
                .await
                .is_ok(),
        )
    };
    let (line, _) = tokio::try_join!(refusal_to_start(&kubeconfig, &[]), handshake)?;
    assert!(
        line.contains("CA:TRUE") && line.contains("CA:FALSE"),
        "{line}"
    );
    Ok(())
}

#[tokio::test]
async fn a_flag_that_can_only_be_a_mistake_is_refused_and_a_password_is_never_shown() -> Result<()>
{
    let kubeconfig = rig().await.bed.kubeconfig();
    for (flag, fix) in [
        ("--namespace=a,b", "give one name"),
        ("--feature-gates=Nonsense=true", "use one of"),
        (
            "--cloud-endpoint=http://user:hunter2@127.0.0.1:1",
            "no password",
        ),
    ] {
        let line = refusal_to_start(kubeconfig, &[flag]).await?;
        assert!(line.contains(fix) && !line.contains("hunter2"), "{line}");
    }

    let world = world(&[]).await?;
    let endpoint = format!("http://hunter2@127.0.0.1:{}/?key=hunter2", free_port()?);
    let manager = start(options(&world).await?.flag("--cloud-endpoint", endpoint)).await?;
    let cluster = world.cluster("c", json!({})).await?;
    let failed = world.reason(&cluster.infra, "CloudUnavailable").await?;
    assert!(!failed.to_string().contains("hunter2") && !manager.log().contains("hunter2"));
    Ok(())
}
