use std::{
    net::{Ipv4Addr, TcpListener},
    ops::Range,
};

use anyhow::{Context, Result};
use parking_lot::Mutex;

/// Below the ports that systems give to outgoing connections, and below those that CAPD takes.
const PORTS: Range<u16> = 10_000..18_960;
const BLOCK: u16 = 64;

/// A free loopback port that no other caller gets, in this process or another, while this process lives.
/// So it also stays free while its server restarts.
pub fn free_port() -> Result<u16> {
    // A process owns a block of ports by listening on the first.
    static OWNED: Mutex<(Vec<TcpListener>, Range<u16>)> = Mutex::new((Vec::new(), 0..0));
    let (claims, unused) = &mut *OWNED.lock();
    loop {
        if let Some(port) = unused.find(|&port| is_free(port)) {
            return Ok(port);
        }
        // A random start avoids the block of a process that has just ended, whose children may still be dying.
        let blocks = PORTS.step_by(BLOCK.into());
        let mut blocks = blocks
            .clone()
            .cycle()
            .skip(rand::random_range(0..blocks.len()))
            .take(blocks.len());
        let claim = blocks
            .find_map(|first| Some((TcpListener::bind((Ipv4Addr::LOCALHOST, first)).ok()?, first)));
        let (claim, first) = claim
            .with_context(|| format!("no free port in {PORTS:?} on 127.0.0.1; is loopback up?"))?;
        claims.push(claim);
        *unused = first + 1..first + BLOCK;
    }
}

/// Binds without listening: a child that another thread is just starting would keep a listener alive for a moment.
pub fn is_free(port: u16) -> bool {
    let bind = |socket: tokio::net::TcpSocket| {
        socket.set_reuseaddr(true)?;
        socket.bind((Ipv4Addr::LOCALHOST, port).into())
    };
    tokio::net::TcpSocket::new_v4().and_then(bind).is_ok()
}
