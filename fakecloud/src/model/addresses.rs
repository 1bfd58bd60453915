//! Instances' IP addresses. No two live instances share one, in any accounts.

use std::collections::BTreeSet;
use std::net::Ipv4Addr;

use fakecloud_sdk::Code;

use super::Refusal;

const PRIVATE_NETWORK: Ipv4Addr = Ipv4Addr::new(10, 0, 0, 0);
const PRIVATE_ADDRESSES: u32 = (1 << 24) - 2;
/// The range for benchmarks, which leads nowhere.
const PUBLIC_NETWORK: Ipv4Addr = Ipv4Addr::new(198, 18, 0, 0);
pub const PUBLIC_ADDRESSES: u32 = (1 << 17) - 2;

/// One instance's addresses.
#[derive(Clone, Copy)]
pub struct Lease {
    pub private: Ipv4Addr,
    pub public: Option<Ipv4Addr>,
}

impl Lease {
    /// For an instance that was never live.
    pub const NONE: Self = Self {
        private: Ipv4Addr::UNSPECIFIED,
        public: None,
    };
}

pub struct Addresses {
    private: Pool,
    public: Pool,
}

impl Addresses {
    pub fn new(public_addresses: u32) -> Self {
        Self {
            private: Pool::new("private", PRIVATE_NETWORK, PRIVATE_ADDRESSES),
            public: Pool::new(
                "public",
                PUBLIC_NETWORK,
                public_addresses.min(PUBLIC_ADDRESSES),
            ),
        }
    }

    pub fn lease(&mut self, public: bool) -> Result<Lease, Refusal> {
        self.private.check_room()?;
        if public {
            self.public.check_room()?;
        }
        Ok(Lease {
            private: self.private.take(),
            public: public.then(|| self.public.take()),
        })
    }

    pub fn release(&mut self, lease: Lease) {
        self.private.taken.remove(&lease.private);
        if let Some(public) = lease.public {
            self.public.taken.remove(&public);
        }
    }
}

/// The `size` addresses that follow a network's own.
struct Pool {
    name: &'static str,
    network: Ipv4Addr,
    size: u32,
    /// The search goes on from here, so an address is used again as late as possible.
    last_host: u32,
    taken: BTreeSet<Ipv4Addr>,
}

impl Pool {
    fn new(name: &'static str, network: Ipv4Addr, size: u32) -> Self {
        Self {
            name,
            network,
            size,
            last_host: 0,
            taken: BTreeSet::new(),
        }
    }

    fn check_room(&self) -> Result<(), Refusal> {
        if self.taken.len() >= self.size as usize {
            let message = format!(
                "all {} of the cloud's {} addresses are in use; end an instance that has one",
                self.size, self.name
            );
            return Err(Refusal::new(Code::QuotaExceeded, message));
        }
        Ok(())
    }

    /// There must be room.
    fn take(&mut self) -> Ipv4Addr {
        loop {
            self.last_host = self.last_host % self.size + 1;
            let address = Ipv4Addr::from_bits(self.network.to_bits() + self.last_host);
            if self.taken.insert(address) {
                return address;
            }
        }
    }
}
