//! The toy's cloud API, and its webhook.

use std::{fs, path::PathBuf, sync::Arc};

use axum::{
    Json, Router,
    routing::{get, post},
};
use hyper_util::{rt::TokioIo, service::TowerToHyperService};
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio_rustls::{
    TlsAcceptor,
    rustls::{
        ServerConfig,
        crypto::aws_lc_rs,
        pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    },
};

/// It keeps nothing itself: a create names the file that stands for the instance.
pub async fn cloud(port: &str) {
    let create = async |Json(request): Json<Value>| {
        let backwards = request["backwards"]
            .as_str()
            .map(|text| text.chars().rev().collect());
        let path = backwards.or(request["file"].as_str().map(str::to_owned));
        if let Some(path) = path.filter(|path| !PathBuf::from(path).exists()) {
            fs::write(
                path,
                format!("running {}\n", request["zone"].as_str().unwrap()),
            )
            .unwrap();
        }
    };
    let routes = Router::new()
        .route("/", get(async || ""))
        .route("/instances", post(create));
    let listener = TcpListener::bind(format!("127.0.0.1:{port}"))
        .await
        .unwrap();
    axum::serve(listener, routes).await.unwrap();
}

/// As kubebuilder's scaffold does it: a fixed port, and no flag for the certificate but `--webhook-cert-path`.
pub async fn webhook_as_kubebuilder(port: &str, arguments: &str) {
    for flag in ["-webhook-port", "-webhook-cert-dir"] {
        if arguments.contains(flag) {
            eprintln!("flag provided but not defined: {flag}");
            std::process::exit(2);
        }
    }
    let given = arguments
        .split(' ')
        .find_map(|word| word.strip_prefix("--webhook-cert-path="));
    let folder = given.map_or(
        std::env::temp_dir().join("k8s-webhook-server/serving-certs"),
        PathBuf::from,
    );
    let certificate = CertificateDer::from_pem_file(folder.join("tls.crt")).unwrap();
    let key = PrivateKeyDer::from_pem_file(folder.join("tls.key")).unwrap();
    let config = ServerConfig::builder_with_provider(aws_lc_rs::default_provider().into())
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth()
        .with_single_cert(vec![certificate], key)
        .unwrap();
    let tls = TlsAcceptor::from(Arc::new(config));
    let allow = async |Json(review): Json<Value>| {
        let response = json!({"uid": review["request"]["uid"], "allowed": true});
        Json(
            json!({"apiVersion": review["apiVersion"], "kind": review["kind"], "response": response}),
        )
    };
    let service = TowerToHyperService::new(Router::new().route("/validate", post(allow)));
    let listener = TcpListener::bind(format!("127.0.0.1:{port}"))
        .await
        .unwrap();
    tokio::spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            if let Ok(stream) = tls.accept(stream).await {
                let server = hyper::server::conn::http1::Builder::new();
                tokio::spawn(server.serve_connection(TokioIo::new(stream), service.clone()));
            }
        }
    });
}
