//! The process's file descriptors, of which each balancer and each connection takes one.
//!
//! Some are kept back, so that the cloud's own API still answers when balancers have taken all that they may. The
//! system always hands out the lowest free number. So if balancers never keep a number above some line, every number
//! above it stays free for the API, and nothing needs counting.

use std::os::fd::AsRawFd;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

/// What to ask for, in turn. macOS reports no hard limit, and still refuses more than the second.
const WANTED: [u64; 2] = [1 << 20, 10_240];
const LARGEST_RESERVE: u64 = 1024;

/// Raises the soft limit as far as the hard one allows. It never lowers it.
pub fn raise_limit() {
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    for wanted in WANTED {
        let wanted = wanted.min(maximum.unwrap_or(u64::MAX));
        let raised = Rlimit {
            current: Some(wanted),
            maximum,
        };
        if wanted <= current.unwrap_or(u64::MAX) || setrlimit(Resource::Nofile, raised).is_ok() {
            return;
        }
    }
}

pub fn limit() -> u64 {
    getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX)
}

/// Whether a balancer may keep this listener.
pub fn may_listen(listener: &impl AsRawFd) -> bool {
    leaves_free(listener, reserve())
}

/// Whether a balancer may keep this connection. Half of the reserve is for these, so that balancers stay of use.
pub fn may_serve(connection: &impl AsRawFd) -> bool {
    leaves_free(connection, reserve() / 2)
}

fn reserve() -> u64 {
    (limit() / 4).min(LARGEST_RESERVE)
}

fn leaves_free(socket: &impl AsRawFd, reserve: u64) -> bool {
    u64::try_from(socket.as_raw_fd()).is_ok_and(|number| number + reserve < limit())
}
