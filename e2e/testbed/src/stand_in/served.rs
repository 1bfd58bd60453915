//! The kinds and versions that the stand-in serves, and the webhook that converts between the versions.

use std::sync::Arc;

use anyhow::Result;
use http::{Request, Response, header};
use http_body_util::BodyExt;
use hyper::{body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use serde_json::{Value, json};
use tokio_rustls::TlsAcceptor;

use super::{Context, convert, infra};
use crate::{
    builders::{API_VERSION, IPAM_GROUP},
    control_plane::ControlPlane,
    listener::Listener,
    manifest::{self, Manifest, Variables},
    objects::items,
};

/// Kinds that providers watch, by group. Their versions are not converted, and only claims are acted on.
const WATCHED: [(&str, &[&str]); 4] = [
    (
        "cluster.x-k8s.io",
        &[
            "MachineSet",
            "MachineDeployment",
            "MachineHealthCheck",
            "ClusterClass",
        ],
    ),
    (IPAM_GROUP, &["IPAddress", "IPAddressClaim"]),
    ("controlplane.cluster.x-k8s.io", &["KubeadmControlPlane"]),
    (
        "bootstrap.cluster.x-k8s.io",
        &["KubeadmConfig", "KubeadmConfigTemplate"],
    ),
];

/// The conversion webhook, before it is served.
pub(crate) struct Webhook {
    listener: Listener,
    tls: TlsAcceptor,
}

impl Webhook {
    pub fn bind(plane: &ControlPlane) -> Result<Self> {
        Ok(Self {
            listener: Listener::bind(0)?,
            tls: plane.access.pki.acceptor()?,
        })
    }

    /// Adds v1beta1 to the CRDs of Cluster, Machine and MachinePool, and adds the other kinds.
    pub fn extend(&self, plane: &ControlPlane, crds: &mut Vec<Manifest>) -> Result<()> {
        let url = format!("https://127.0.0.1:{}/", self.listener.port());
        for crd in crds.iter_mut() {
            let spec = &mut crd.value["spec"];
            spec["versions"] = json!([spec["versions"][0], open_version("v1beta1")]);
            spec["conversion"] = json!({"strategy": "Webhook", "webhook": {
                "conversionReviewVersions": ["v1"],
                "clientConfig": {"url": url, "caBundle": plane.access.pki.ca_bundle()},
            }});
        }
        let others = WATCHED
            .iter()
            .flat_map(|(group, kinds)| kinds.iter().map(|kind| open_crd(group, kind)));
        let others = Value::from_iter(others).to_string();
        crds.extend(manifest::parse(
            "the stand-in's CRDs",
            others,
            &Variables::verbatim(),
        )?);
        Ok(())
    }

    pub(super) async fn serve(self, context: Arc<Context>) {
        let connection = |stream| {
            let handshake = self.tls.accept(stream);
            let context = context.clone();
            async move {
                let stream = TokioIo::new(handshake.await?);
                let service = service_fn(|request| review(request, &context));
                Ok(http1::Builder::new()
                    .serve_connection(stream, service)
                    .await?)
            }
        };
        self.listener.serve(connection).await;
    }
}

fn open_version(name: &str) -> Value {
    json!({
        "name": name, "served": true, "storage": name == "v1beta2", "subresources": {"status": {}},
        "schema": {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}},
    })
}

fn open_crd(group: &str, kind: &str) -> Value {
    let plural = infra::plural(kind);
    let mut versions = vec![open_version("v1beta2"), open_version("v1beta1")];
    if group == IPAM_GROUP {
        versions.push(open_version("v1alpha1"));
    }
    json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{plural}.{group}"), "labels": {"capi-testbed/stand-in": "true"}},
        "spec": {"group": group, "scope": "Namespaced", "names": {"kind": kind, "plural": plural}, "versions": versions},
    })
}

async fn review(request: Request<Incoming>, context: &Context) -> Result<Response<String>> {
    let body = request.into_body().collect().await?.to_bytes();
    let review: Value = serde_json::from_slice(&body)?;
    let wanted = &review["request"]["desiredAPIVersion"];
    let mut objects = items(&review, "/request/objects").to_vec();
    for object in objects
        .iter_mut()
        .filter(|object| object["apiVersion"] != *wanted)
    {
        if wanted == API_VERSION {
            convert::to_v1beta2(object);
        } else {
            convert::to_v1beta1(object, |group, kind| {
                infra::claim(context, group, kind).map_or("v1beta2".into(), |claim| claim.version)
            });
        }
    }
    let answer = json!({
        "apiVersion": review["apiVersion"], "kind": review["kind"],
        "response": {"uid": review["request"]["uid"], "result": {"status": "Success"}, "convertedObjects": objects},
    });
    let response = Response::builder().header(header::CONTENT_TYPE, "application/json");
    Ok(response.body(answer.to_string())?)
}
