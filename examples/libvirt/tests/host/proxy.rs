//! Stands between a manager and libvirtd. It counts the calls that change something, and can kill the manager at one.

use std::path::Path;
use std::sync::{Arc, Mutex};

use anyhow::{Result, ensure};
use capi_testbed::Manager;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::rustls::crypto::aws_lc_rs;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::rustls::{ClientConfig, RootCertStore, ServerConfig};
use tokio_rustls::{TlsAcceptor, TlsConnector};

/// The procedures that only read. Any other counts as a change.
const READS: [u32; 12] = [1, 2, 6, 7, 14, 16, 23, 24, 84, 95, 99, 273];
/// The status of a chunk of an upload, which gets no reply.
const CONTINUE: u32 = 2;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Moment {
    Before,
    After,
}

#[derive(Default)]
struct State {
    changes: Vec<Vec<u8>>,
    trap: Option<(usize, Moment)>,
}

pub struct Proxy {
    pub port: u16,
    manager: Arc<Manager>,
    state: Mutex<State>,
}

impl Proxy {
    pub async fn start(pki: &Path, host_port: u16, manager: Arc<Manager>) -> Result<Arc<Self>> {
        let chain = |name| CertificateDer::from_pem_file(pki.join(name)).map(|it| vec![it]);
        let key = |name| PrivateKeyDer::from_pem_file(pki.join(name));
        let server = ServerConfig::builder_with_provider(aws_lc_rs::default_provider().into())
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_single_cert(chain("servercert.pem")?, key("serverkey.pem")?)?;
        let mut authorities = RootCertStore::empty();
        authorities.add_parsable_certificates(chain("cacert.pem")?);
        let client = ClientConfig::builder_with_provider(aws_lc_rs::default_provider().into())
            .with_safe_default_protocol_versions()?
            .with_root_certificates(authorities)
            .with_client_auth_cert(chain("clientcert.pem")?, key("clientkey.pem")?)?;
        let tls = (
            TlsAcceptor::from(Arc::new(server)),
            TlsConnector::from(Arc::new(client)),
        );

        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let (port, state) = (listener.local_addr()?.port(), Mutex::default());
        let proxy = Arc::new(Self {
            port,
            manager,
            state,
        });
        let this = proxy.clone();
        tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                tokio::spawn(this.clone().relay(stream, tls.clone(), host_port));
            }
        });
        Ok(proxy)
    }

    pub fn changes(&self) -> usize {
        self.state.lock().unwrap().changes.len()
    }

    /// True if a change has had this text in it.
    pub fn has_seen(&self, text: &str) -> bool {
        let changes = &self.state.lock().unwrap().changes;
        changes
            .iter()
            .any(|it| String::from_utf8_lossy(it).contains(text))
    }

    /// Lets so many changes through, and kills the manager at the next.
    pub fn kill_at(&self, spared: usize, moment: Moment) {
        let number = self.changes() + spared + 1;
        self.state.lock().unwrap().trap = Some((number, moment));
    }

    fn pass(&self, number: Option<usize>, moment: Moment) -> Result<()> {
        let trap = self.state.lock().unwrap().trap;
        let is_sprung = number.is_some_and(|number| trap == Some((number, moment)));
        if is_sprung {
            self.manager.kill();
        }
        ensure!(!is_sprung);
        Ok(())
    }

    async fn relay(
        self: Arc<Self>,
        stream: TcpStream,
        tls: (TlsAcceptor, TlsConnector),
        port: u16,
    ) -> Result<()> {
        let onward = TcpStream::connect(("127.0.0.1", port)).await?;
        stream.set_nodelay(true)?;
        onward.set_nodelay(true)?;
        let mut manager = tls.0.accept(stream).await?;
        let mut host = tls.1.connect("127.0.0.1".try_into()?, onward).await?;
        manager.write_u8(host.read_u8().await?).await?;
        loop {
            manager.flush().await?;
            let call = message(&mut manager).await?;
            let word = |index: usize| u32::from_be_bytes(call.as_chunks().0[index]);
            let number = (!READS.contains(&word(3))).then(|| {
                let changes = &mut self.state.lock().unwrap().changes;
                changes.push(call.clone());
                changes.len()
            });
            self.pass(number, Moment::Before)?;
            host.write_all(&call).await?;
            host.flush().await?;
            let reply = match word(6) {
                CONTINUE => Vec::new(),
                _ => message(&mut host).await?,
            };
            self.pass(number, Moment::After)?;
            manager.write_all(&reply).await?;
        }
    }
}

async fn message(from: &mut (impl AsyncRead + Unpin)) -> Result<Vec<u8>> {
    let length = from.read_u32().await?;
    let mut message = length.to_be_bytes().to_vec();
    message.resize(length as usize, 0);
    from.read_exact(&mut message[4..]).await?;
    Ok(message)
}
