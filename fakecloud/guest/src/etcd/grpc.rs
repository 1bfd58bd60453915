//! etcd's membership, status and leadership calls. Field numbers are those of its `etcdserverpb` package.

use std::convert::Infallible;
use std::future::ready;
use std::sync::Arc;

use http::{Request, Response};
use hyper::body::Incoming;
use hyper::server::conn::http2;
use hyper_util::rt::{TokioExecutor, TokioIo};
use prost::Message;
use tokio::io::DuplexStream;
use tokio_rustls::rustls::ServerConfig;
use tonic::Status;
use tonic::body::Body;
use tonic::server::Grpc;
use tonic_prost::ProstCodec;

use super::{Membership, no_leader};
use crate::api::handshake;
use crate::cluster::{Cluster, State};

const VERSION: &str = "3.6.4";
const MAX_MESSAGE_BYTES: usize = 4 << 10;

/// Serves one connection as member `id`.
pub async fn serve(stream: DuplexStream, cluster: Arc<Cluster>, id: u64, tls: Arc<ServerConfig>) {
    let Some(stream) = handshake(stream, tls).await else {
        return;
    };
    let service = hyper::service::service_fn(move |request| {
        let member = Member {
            cluster: cluster.clone(),
            id,
        };
        async move { Ok::<_, Infallible>(member.route(request).await) }
    });
    let _ = http2::Builder::new(TokioExecutor::new())
        .serve_connection(TokioIo::new(stream), service)
        .await;
}

struct Member {
    cluster: Arc<Cluster>,
    id: u64,
}

impl Member {
    async fn route(self, request: Request<Incoming>) -> Response<Body> {
        let id = self.id;
        match request
            .uri()
            .path()
            .strip_prefix("/etcdserverpb.")
            .unwrap_or_default()
        {
            "Cluster/MemberList" => {
                self.unary(request, |state, _| Ok(self.members(state)))
                    .await
            }
            "Cluster/MemberRemove" => {
                self.unary(request, |state, removed| {
                    state.etcd.remove(removed).map(|()| self.members(state))
                })
                .await
            }
            "Maintenance/MoveLeader" => {
                self.unary(request, |state, to| {
                    state.etcd.move_leader(id, to).map(|()| self.done(state))
                })
                .await
            }
            // There are never any alarms, but asking takes a quorum.
            "Maintenance/Alarm" => {
                self.unary(request, |state, _| {
                    state
                        .etcd
                        .leader
                        .map(|_| self.done(state))
                        .ok_or_else(no_leader)
                })
                .await
            }
            "Maintenance/Status" => self.unary(request, |state, _| Ok(self.status(state))).await,
            _ => Status::unimplemented(
                "this simulated etcd has only membership, status and leadership calls",
            )
            .into_http(),
        }
    }

    async fn unary<R: Message + Send + 'static>(
        &self,
        request: Request<Incoming>,
        call: impl Fn(&mut State, u64) -> Result<R, Status>,
    ) -> Response<Body> {
        let service = tower::service_fn(|request: tonic::Request<Argument>| {
            let mut state = self.cluster.lock();
            ready(match state.etcd.contains(self.id) {
                true => call(&mut state, request.get_ref().first).map(tonic::Response::new),
                false => Err(Status::unavailable("etcdserver: server stopped")),
            })
        });
        let mut grpc = Grpc::new(ProstCodec::<R, Argument>::new())
            .max_decoding_message_size(MAX_MESSAGE_BYTES);
        grpc.unary(service, request).await
    }

    fn header(&self, state: &State) -> Option<Header> {
        let Membership {
            cluster_id, term, ..
        } = state.etcd;
        Some(Header {
            cluster_id,
            member_id: self.id,
            revision: state.store.revision(),
            raft_term: term,
        })
    }

    fn done(&self, state: &State) -> Members {
        Members {
            header: self.header(state),
            members: Vec::new(),
        }
    }

    fn members(&self, state: &State) -> Members {
        let members = state.etcd.members.iter().map(|peer| Peer {
            id: peer.id,
            name: peer.name.clone(),
            peer_urls: vec![format!("https://{}:2380", peer.address)],
            client_urls: vec![format!("https://{}:2379", peer.address)],
        });
        Members {
            header: self.header(state),
            members: members.collect(),
        }
    }

    fn status(&self, state: &State) -> MemberStatus {
        MemberStatus {
            header: self.header(state),
            version: VERSION.into(),
            db_size: state.store.size() as u64,
            leader: state.etcd.leader.unwrap_or(0),
            raft_index: state.store.revision(),
            raft_term: state.etcd.term,
            errors: state
                .etcd
                .leader
                .is_none()
                .then(|| no_leader().message().to_owned())
                .into_iter()
                .collect(),
        }
    }
}

/// Any of the five requests. Where one names a member, it does so in its first field.
#[derive(Clone, PartialEq, Message)]
struct Argument {
    #[prost(uint64, tag = "1")]
    first: u64,
}

#[derive(Clone, PartialEq, Message)]
struct Header {
    #[prost(uint64, tag = "1")]
    cluster_id: u64,
    #[prost(uint64, tag = "2")]
    member_id: u64,
    #[prost(uint64, tag = "3")]
    revision: u64,
    #[prost(uint64, tag = "4")]
    raft_term: u64,
}

/// Without members, it is also the response that has only a header.
#[derive(Clone, PartialEq, Message)]
struct Members {
    #[prost(message, optional, tag = "1")]
    header: Option<Header>,
    #[prost(message, repeated, tag = "2")]
    members: Vec<Peer>,
}

#[derive(Clone, PartialEq, Message)]
struct Peer {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(string, tag = "2")]
    name: String,
    #[prost(string, repeated, tag = "3")]
    peer_urls: Vec<String>,
    #[prost(string, repeated, tag = "4")]
    client_urls: Vec<String>,
}

#[derive(Clone, PartialEq, Message)]
struct MemberStatus {
    #[prost(message, optional, tag = "1")]
    header: Option<Header>,
    #[prost(string, tag = "2")]
    version: String,
    #[prost(uint64, tag = "3")]
    db_size: u64,
    #[prost(uint64, tag = "4")]
    leader: u64,
    #[prost(uint64, tag = "5")]
    raft_index: u64,
    #[prost(uint64, tag = "6")]
    raft_term: u64,
    #[prost(string, repeated, tag = "8")]
    errors: Vec<String>,
}
