//! A load balancer: a real port, whose connections go to the API servers of its targets.

use std::collections::BTreeMap;
use std::future::poll_fn;
use std::io;
use std::net::SocketAddr;
use std::sync::{Arc, Weak};
use std::task::Poll;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::net::TcpListener;
use tokio::sync::Semaphore;
use tokio::task::AbortHandle;
use tokio_util::sync::CancellationToken;

use crate::api::{self, Link};
use crate::descriptors;
use crate::world::World;

/// Counts forwarded ports too. It keeps one cluster's clients from using up the whole process.
const MAX_CONNECTIONS: usize = 256;

/// Shared with the accepting task, so that closing need not wait for that task to end.
type Socket = Arc<Mutex<Option<TcpListener>>>;

pub struct Balancer {
    pub id: String,
    socket: Socket,
    acceptor: AbortHandle,
    targets: BTreeMap<String, CancellationToken>,
}

impl Balancer {
    pub fn open(
        id: &str,
        address: SocketAddr,
        world: Weak<Mutex<World>>,
    ) -> io::Result<(Self, u16)> {
        let listener = crate::listen(address)?;
        if !descriptors::may_listen(&listener) {
            return Err(io::ErrorKind::QuotaExceeded.into());
        }
        let port = listener.local_addr()?.port();
        let socket = Arc::new(Mutex::new(Some(listener)));
        let acceptor = tokio::spawn(accept(id.to_owned(), socket.clone(), world)).abort_handle();
        Ok((
            Self {
                id: id.to_owned(),
                socket,
                acceptor,
                targets: BTreeMap::new(),
            },
            port,
        ))
    }

    pub fn register(&mut self, instance: &str) {
        self.targets.entry(instance.to_owned()).or_default();
    }

    pub fn deregister(&mut self, instance: &str) {
        if let Some(registration) = self.targets.remove(instance) {
            registration.cancel();
        }
    }

    pub fn has_target(&self, instance: &str) -> bool {
        self.targets.contains_key(instance)
    }

    pub fn targets(&self) -> impl Iterator<Item = (&str, CancellationToken)> {
        self.targets
            .iter()
            .map(|(id, registration)| (id.as_str(), registration.clone()))
    }
}

impl Drop for Balancer {
    fn drop(&mut self) {
        self.socket.lock().take();
        self.acceptor.abort();
        self.targets.values().for_each(CancellationToken::cancel);
    }
}

async fn accept(id: String, socket: Socket, world: Weak<Mutex<World>>) {
    let slots = Arc::new(Semaphore::new(MAX_CONNECTIONS));
    for turn in 0.. {
        let next = poll_fn(|cx| {
            socket
                .lock()
                .as_ref()
                .map_or(Poll::Pending, |listener| listener.poll_accept(cx))
        });
        let stream = match next.await {
            Ok((stream, _)) => stream,
            Err(error) => {
                // Usually the process is out of file descriptors, and an immediate retry would spin.
                tracing::warn!(balancer = id, %error, "cannot accept a connection");
                tokio::time::sleep(Duration::from_secs(1)).await;
                continue;
            }
        };
        if !descriptors::may_serve(&stream) {
            continue;
        }
        // With no backend, it hangs up, as a TCP balancer does.
        let Some(backend) = world
            .upgrade()
            .and_then(|world| world.lock().pick(&id, turn))
        else {
            continue;
        };
        let Ok(slot) = slots.clone().try_acquire_owned() else {
            continue;
        };
        let _ = stream.set_nodelay(true);
        let link = Link {
            backend,
            world: world.clone(),
            slot,
        };
        tokio::spawn(api::serve(stream, Arc::new(link)));
    }
}
