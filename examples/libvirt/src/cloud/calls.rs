//! The procedures of libvirt's that we call, by their numbers in its protocol.

use capi_provider_contract::cloud::{Error, ErrorKind, Result};
use uuid::Uuid;

use super::credentials::Credentials;
use super::rpc::{Connection, Failure};

/// Its name, its UUID, and its number while it runs.
pub type Domain = (String, Uuid, u32);
/// Its pool's name, its own, and its key.
pub type Volume = (String, String, String);

/// Flags that say which of a domain's two definitions a call is about: the one that runs, and the one that is stored.
pub const LIVE: u32 = 1;
pub const STORED: u32 = 2;

/// libvirt's `VIR_ERR_` codes.
const NO_DOMAIN: u32 = 42;
const NO_VOLUME: u32 = 50;

/// `None` only for libvirt's own "there is no such thing".
fn unless<T>(absent: u32, result: std::result::Result<T, Failure>) -> Result<Option<T>> {
    match result {
        Err(Failure::Refused { code, .. }) if code == absent => Ok(None),
        other => Ok(Some(other?)),
    }
}

/// A host, and the storage pool that we use there.
pub struct Host {
    rpc: Connection,
    pool: (String, Uuid),
}

impl Host {
    /// The pool's UUID serves as the account: it is the one id that a host keeps for certain, and that no other has.
    pub async fn open(credentials: &Credentials, account: Option<&str>) -> Result<Self> {
        let mut rpc = Connection::new(credentials).await?;
        rpc.call::<()>(1, (vec!["qemu:///system".to_owned()], 0_u32))
            .await?;
        let pool = rpc.call(84, credentials.pool.clone()).await?;
        let host = Self { rpc, pool };
        match account {
            Some(expected) if expected != host.account() => {
                let message = format!(
                    "they lead to the storage pool {}, and not to {expected}",
                    host.account()
                );
                Err(Error::new(ErrorKind::WrongAccount, message))
            }
            _ => Ok(host),
        }
    }

    /// libvirtd logs an error for each client that only hangs up.
    pub async fn close(mut self) {
        _ = self.rpc.call::<()>(2, ()).await;
    }

    pub fn account(&self) -> String {
        self.pool.1.to_string()
    }

    pub async fn memory_kib(&mut self) -> Result<u64> {
        // The CPU's model comes first, as 32 numbers.
        type Sixteen = (Uuid, Uuid, Uuid, Uuid);
        let (.., memory): (Sixteen, Sixteen, u64) = self.rpc.call(6, ()).await?;
        Ok(memory)
    }

    pub async fn capabilities(&mut self) -> Result<String> {
        Ok(self.rpc.call(7, ()).await?)
    }
}

/// Domains.
impl Host {
    pub async fn domains(&mut self) -> Result<Vec<Domain>> {
        Ok(self.rpc.call(273, (1_u32, 0_u32)).await?)
    }

    pub async fn domain(&mut self, uuid: Uuid) -> Result<Option<Domain>> {
        unless(NO_DOMAIN, self.rpc.call(24, uuid).await)
    }

    pub async fn domain_named(&mut self, name: &str) -> Result<Option<Domain>> {
        unless(NO_DOMAIN, self.rpc.call(23, name.to_owned()).await)
    }

    pub async fn stored_xml(&mut self, domain: &Domain) -> Result<Option<String>> {
        const INACTIVE: u32 = 2;
        unless(
            NO_DOMAIN,
            self.rpc.call(14, (domain.clone(), INACTIVE)).await,
        )
    }

    /// Its `VIR_DOMAIN_` state, and the memory in KiB that its guest has now.
    pub async fn state(&mut self, domain: &Domain) -> Result<Option<(u32, u64)>> {
        let info = unless(NO_DOMAIN, self.rpc.call(16, domain.clone()).await)?;
        Ok(info.map(|(state, _most, memory): (u32, u64, u64)| (state, memory)))
    }

    /// It replaces the stored definition of a domain that has the same name and UUID.
    pub async fn define(&mut self, xml: String) -> Result<Domain> {
        Ok(self.rpc.call(11, xml).await?)
    }

    pub async fn start_with_host(&mut self, domain: &Domain) -> Result<()> {
        Ok(self.rpc.call(29, (domain.clone(), 1_u32)).await?)
    }

    pub async fn start(&mut self, domain: &Domain) -> Result<()> {
        Ok(self.rpc.call(9, domain.clone()).await?)
    }

    /// Puts an element in the stored definition's metadata, in an XML namespace of its own.
    pub async fn note(&mut self, domain: &Domain, element: &str, namespace: &str) -> Result<()> {
        const ELEMENT: u32 = 2;
        let some = |text: &str| vec![text.to_owned()];
        let texts = (some(element), some("capi"), some(namespace));
        Ok(self
            .rpc
            .call(264, (domain.clone(), ELEMENT, texts, STORED))
            .await?)
    }

    pub async fn set_cpus(&mut self, domain: &Domain, cpus: u32, flags: u32) -> Result<()> {
        // Without this, the CPUs that a domain starts with could never be taken from it.
        const HOTPLUGGABLE: u32 = 16;
        Ok(self
            .rpc
            .call(199, (domain.clone(), cpus, flags | HOTPLUGGABLE))
            .await?)
    }

    pub async fn set_memory(&mut self, domain: &Domain, kib: u64) -> Result<()> {
        Ok(self
            .rpc
            .call(204, (domain.clone(), kib, LIVE | STORED))
            .await?)
    }

    pub async fn power_off(&mut self, domain: &Domain) -> Result<()> {
        unless::<()>(NO_DOMAIN, self.rpc.call(12, domain.clone()).await).map(drop)
    }

    pub async fn undefine(&mut self, domain: &Domain) -> Result<()> {
        // A saved state, snapshots, NVRAM and checkpoints would each keep it otherwise.
        const WITH_ALL_ITS_STATE: u32 = 1 | 2 | 4 | 16;
        let arguments = (domain.clone(), WITH_ALL_ITS_STATE);
        unless::<()>(NO_DOMAIN, self.rpc.call(231, arguments).await).map(drop)
    }
}

/// Volumes.
impl Host {
    pub async fn volume(&mut self, name: &str) -> Result<Option<Volume>> {
        unless(
            NO_VOLUME,
            self.rpc
                .call(95, (self.pool.clone(), name.to_owned()))
                .await,
        )
    }

    /// Has the pool look for files that were put there behind libvirt's back.
    pub async fn refresh_pool(&mut self) -> Result<()> {
        Ok(self.rpc.call(83, (self.pool.clone(), 0_u32)).await?)
    }

    pub async fn volume_xml(&mut self, volume: &Volume) -> Result<String> {
        Ok(self.rpc.call(99, (volume.clone(), 0_u32)).await?)
    }

    pub async fn create_volume(&mut self, xml: String) -> Result<Volume> {
        Ok(self.rpc.call(93, (self.pool.clone(), xml, 0_u32)).await?)
    }

    pub async fn upload(&mut self, volume: &Volume, data: &[u8]) -> Result<()> {
        // From the start, with no limit and no flags.
        let arguments = (volume.clone(), 0_u64, 0_u64, 0_u32);
        self.rpc.call::<()>(208, arguments).await?;
        Ok(self.rpc.upload(data).await?)
    }

    pub async fn delete_volume(&mut self, volume: &Volume) -> Result<()> {
        unless::<()>(NO_VOLUME, self.rpc.call(94, (volume.clone(), 0_u32)).await).map(drop)
    }
}
