//! The webhook that the API server calls to convert an object to another version of its CRD.

use std::convert::Infallible;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result};
use axum::extract::DefaultBodyLimit;
use axum::routing::post;
use axum::{Json, Router};
use http::StatusCode;
use kube::core::Status;
use kube::core::conversion::{ConversionRequest, ConversionResponse, ConversionReview};
use tokio_rustls::rustls::crypto::aws_lc_rs;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::rustls::server::{ClientHello, ResolvesServerCert};
use tokio_rustls::rustls::sign::CertifiedKey;

use super::{Flags, servers};
use crate::crd::{self, Crd};

/// One request can hold a whole list.
const MOST_BYTES: usize = 64 << 20;

/// Listens at once, and gives the task that answers.
pub async fn serve(
    crds: Vec<Crd>,
    flags: &Flags,
) -> Result<impl Future<Output = Infallible> + use<>> {
    let folder = CertificateFolder(flags.webhook_cert_dir.clone());
    folder.read()?;
    let tls = servers::tls(flags.tls_min_version)?.with_cert_resolver(Arc::new(folder));
    let address = format!("{}:{}", flags.webhook_host, flags.webhook_port);
    let listener = servers::bind("--webhook-port", &address).await?;
    let listener = listener.context("the conversion webhook cannot be turned off")?;

    let crds = Arc::new(crds);
    let respond = async move |Json(review): Json<ConversionReview>| {
        let request = ConversionRequest::from_review(review).or(Err(StatusCode::BAD_REQUEST))?;
        Ok::<_, StatusCode>(Json(answer(&crds, request).into_review()))
    };
    let route = post(respond).layer(DefaultBodyLimit::max(MOST_BYTES));
    let routes = Router::new().route(crd::CONVERSION_PATH, route);
    Ok(servers::serve(listener, routes, Some(Arc::new(tls).into())))
}

fn answer(crds: &[Crd], mut request: ConversionRequest) -> ConversionResponse {
    let objects = std::mem::take(&mut request.objects).into_iter();
    let converted = objects.map(|it| crd::convert(crds, it, &request.desired_api_version));
    let converted: Result<Vec<_>> = converted.collect();
    let response = ConversionResponse::for_request(request);
    match converted {
        Ok(objects) => response.success(objects),
        Err(error) => response.failure(Status::failure(&format!("{error:#}"), "ConversionFailed")),
    }
}

/// It is read for each connection, since cert-manager renews the certificate in place.
#[derive(Debug)]
struct CertificateFolder(PathBuf);

impl CertificateFolder {
    fn read(&self) -> Result<CertifiedKey> {
        let read = || {
            let chain = CertificateDer::pem_file_iter(self.0.join("tls.crt")).ok()?;
            let chain = chain.collect::<Result<_, _>>().ok()?;
            let key = PrivateKeyDer::from_pem_file(self.0.join("tls.key")).ok()?;
            CertifiedKey::from_der(chain, key, &aws_lc_rs::default_provider()).ok()
        };
        // The parser's own message could quote the key.
        read().with_context(|| {
            format!(
                "{} lacks a tls.crt and tls.key that belong together, in PEM; install cert-manager, \
                 or give --webhook-cert-dir a folder that has them",
                self.0.display()
            )
        })
    }
}

impl ResolvesServerCert for CertificateFolder {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        let read = self.read().inspect_err(|error| tracing::warn!("{error}"));
        read.ok().map(Arc::new)
    }
}
