//! A TCP server on loopback.

use std::{net::Ipv4Addr, time::Duration};

use anyhow::{Context, Result};
use tokio::{io::copy_bidirectional, net::TcpStream, task::JoinSet};

/// Bound at once, and served later on any runtime.
pub(crate) struct Listener {
    socket: std::net::TcpListener,
    port: u16,
}

impl Listener {
    /// Port 0 is any free one.
    pub fn bind(port: u16) -> Result<Self> {
        let socket = std::net::TcpListener::bind((Ipv4Addr::LOCALHOST, port))
            .with_context(|| format!("cannot listen on 127.0.0.1:{port}"))?;
        socket.set_nonblocking(true)?;
        let port = socket.local_addr()?.port();
        Ok(Self { socket, port })
    }

    pub fn port(&self) -> u16 {
        self.port
    }

    /// Runs `connection` for each client, until this future is dropped. An error only ends that connection.
    pub async fn serve<F>(self, connection: impl Fn(TcpStream) -> F)
    where
        F: Future<Output = Result<()>> + Send + 'static,
    {
        let Ok(socket) = tokio::net::TcpListener::from_std(self.socket) else {
            return;
        };
        let mut connections = JoinSet::new();
        loop {
            match socket.accept().await {
                Ok((stream, _)) => {
                    _ = stream.set_nodelay(true);
                    connections.spawn(connection(stream));
                }
                // Out of file descriptors, most likely.
                Err(_) => tokio::time::sleep(Duration::from_millis(50)).await,
            }
            while connections.try_join_next().is_some() {}
        }
    }
}

/// Joins a client to another port on loopback.
pub(crate) async fn forward(mut client: TcpStream, port: u16) -> Result<()> {
    let mut server = TcpStream::connect((Ipv4Addr::LOCALHOST, port)).await?;
    server.set_nodelay(true)?;
    copy_bidirectional(&mut client, &mut server).await?;
    Ok(())
}
