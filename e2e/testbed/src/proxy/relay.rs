//! Serves connections and forwards requests. An error closes the client's connection, as a broken network would.

use std::sync::Arc;

use anyhow::{Result, anyhow, bail};
use http::{Method, Request, Response, header};
use http_body_util::{BodyExt, Limited};
use hyper::{body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use reqwest::Body;
use tokio::{net::TcpStream, sync::watch, task::JoinSet};
use tokio_rustls::TlsAcceptor;
use tokio_util::either::Either;

use super::{
    Moment, Route, Write, Writes,
    reads::{self, RulesByResource},
    writes::Fault,
};

const MAX_BODY_BYTES: usize = 64 << 20;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Link {
    Up,
    Down,
}

pub(super) struct Relay {
    pub client: reqwest::Client,
    pub upstream: String,
    pub is_api_server: bool,
    pub writes: Writes,
    pub rules: watch::Sender<RulesByResource>,
    /// Any change closes the open connections.
    pub link: watch::Sender<Link>,
}

impl Relay {
    pub async fn serve(self: Arc<Self>, listener: std::net::TcpListener, tls: Option<TlsAcceptor>) {
        let Ok(listener) = tokio::net::TcpListener::from_std(listener) else {
            return;
        };
        let mut connections = JoinSet::new();
        loop {
            let Ok((stream, _)) = listener.accept().await else {
                // Out of file descriptors, most likely.
                tokio::time::sleep(std::time::Duration::from_millis(50)).await;
                continue;
            };
            while connections.try_join_next().is_some() {}
            let mut link = self.link.subscribe();
            if *link.borrow_and_update() == Link::Up {
                let connection = self.clone().connection(stream, tls.clone());
                connections.spawn(async move {
                    tokio::select! {
                        biased;
                        _ = link.changed() => {}
                        _ = connection => {}
                    }
                });
            }
        }
    }

    async fn connection(
        self: Arc<Self>,
        stream: TcpStream,
        tls: Option<TlsAcceptor>,
    ) -> Result<()> {
        stream.set_nodelay(true)?;
        let stream = match tls {
            Some(tls) => Either::Left(tls.accept(stream).await?),
            None => Either::Right(stream),
        };
        let service = service_fn(move |request| self.clone().handle(request));
        Ok(http1::Builder::new()
            .serve_connection(TokioIo::new(stream), service)
            .await?)
    }

    async fn handle(self: Arc<Self>, request: Request<Incoming>) -> Result<Response<Body>> {
        let (mut head, body) = request.into_parts();
        let body = Limited::new(body, MAX_BODY_BYTES)
            .collect()
            .await
            .map_err(|error| anyhow!(error))?
            .to_bytes();
        for name in [
            header::HOST,
            header::CONNECTION,
            header::TRANSFER_ENCODING,
            header::ACCEPT_ENCODING,
        ] {
            head.headers.remove(name);
        }
        let mut request = reqwest::Request::new(
            head.method.clone(),
            format!("{}{}", self.upstream, head.uri).parse()?,
        );
        *request.headers_mut() = head.headers;
        *request.body_mut() = Some(body.clone().into());
        let api = self.is_api_server.then(|| Route::parse(head.uri.path()));
        if ![Method::GET, Method::HEAD, Method::OPTIONS].contains(&head.method) {
            let write = Write {
                number: 0,
                method: head.method,
                path: head.uri.path().into(),
                api,
                body,
                status: None,
            };
            // A write that has been sent takes its course even if its sender dies.
            return tokio::spawn(self.write(write, request)).await?;
        }
        match api {
            Some(route) => reads::read(&self, route, request).await,
            None => Ok(self.client.execute(request).await?.into()),
        }
    }

    async fn write(
        self: Arc<Self>,
        mut write: Write,
        request: reqwest::Request,
    ) -> Result<Response<Body>> {
        let spring = self.writes.arrive(&mut write);
        let mut fault = spring.as_ref().map(|spring| spring.fault);
        if let (Some(spring), Some(Fault::Hold(Moment::Before))) = (&spring, fault) {
            fault = spring.hold(&write).await?;
        }
        if let (Some(spring), Some(Fault::Reject(code))) = (&spring, fault) {
            spring.tell(&write);
            return refusal(code, "rejected by the testbed's fault proxy");
        }
        let (head, body) = Response::<Body>::from(self.client.execute(request).await?).into_parts();
        let body = body.collect().await?.to_bytes();
        self.writes.answered(&mut write, head.status.as_u16());
        match spring.zip(fault) {
            Some((spring, Fault::LoseReply)) => {
                spring.tell(&write);
                bail!("lost");
            }
            Some((spring, Fault::Hold(Moment::After))) => _ = spring.hold(&write).await?,
            _ => {}
        }
        Ok(Response::from_parts(head, body.into()))
    }
}

pub(super) fn refusal(code: u16, message: &str) -> Result<Response<Body>> {
    let reason = match code {
        422 => "Invalid".to_owned(),
        500 => "InternalError".to_owned(),
        504 => "Timeout".to_owned(),
        _ => http::StatusCode::from_u16(code)?
            .canonical_reason()
            .unwrap_or_default()
            .replace(' ', ""),
    };
    let response = Response::builder()
        .status(code)
        .header(header::CONTENT_TYPE, "application/json");
    Ok(response.body(status(code, &reason, message).to_string().into())?)
}

pub(super) fn status(code: u16, reason: &str, message: &str) -> serde_json::Value {
    serde_json::json!({
        "apiVersion": "v1", "kind": "Status", "metadata": {},
        "status": "Failure", "code": code, "reason": reason, "message": message,
    })
}
