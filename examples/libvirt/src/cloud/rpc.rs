//! One connection to libvirtd, over TLS.
//!
//! It speaks libvirt's remote protocol, which old clients and new daemons share. The usual binding
//! is under the LGPL, needs libvirt's C library in the image, and blocks a thread past any deadline.

use bytes::Bytes;
use capi_provider_contract::cloud::{Error, ErrorKind};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio_rustls::client::TlsStream;
use tokio_rustls::{TlsConnector, rustls};

use super::credentials::Credentials;
use super::xdr::Xdr;

const PROGRAM: u32 = 0x2000_8086;
const VERSION: u32 = 1;
/// The length and the header.
const PREFACE_BYTES: usize = 28;
/// libvirt's own limits.
const MOST_BYTES: usize = 32 << 20;
const CHUNK_BYTES: usize = 256_000;

/// A message's type.
const CALL: u32 = 0;
const STREAM: u32 = 3;
/// Its status.
const OK: u32 = 0;
const CONTINUE: u32 = 2;

pub enum Failure {
    /// libvirtd has refused the call, with one of its `VIR_ERR_` codes.
    Refused {
        code: u32,
        message: String,
    },
    Other(Error),
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        const AUTH_FAILED: u32 = 45;
        const ACCESS_DENIED: u32 = 88;
        match failure {
            Failure::Refused {
                code: AUTH_FAILED | ACCESS_DENIED,
                message,
            } => Self::new(ErrorKind::Unauthorized, message),
            Failure::Refused { message, .. } => Self::new(ErrorKind::Refused, message),
            Failure::Other(error) => error,
        }
    }
}

impl From<std::io::Error> for Failure {
    fn from(error: std::io::Error) -> Self {
        let is_tls = error.get_ref().is_some_and(|it| it.is::<rustls::Error>());
        let kind = if is_tls {
            ErrorKind::Unauthorized
        } else {
            ErrorKind::Unavailable
        };
        Self::Other(Error::new(
            kind,
            format!("cannot talk to libvirtd: {error}"),
        ))
    }
}

fn garbled() -> Failure {
    let message = "the host's reply is not in libvirt's protocol";
    Failure::Other(Error::new(ErrorKind::Unavailable, message))
}

pub struct Connection {
    stream: TlsStream<TcpStream>,
    /// The latest call, which its reply and its stream name too.
    procedure: u32,
    serial: u32,
}

impl Connection {
    pub async fn new(credentials: &Credentials) -> Result<Self, Failure> {
        let Credentials {
            host, port, tls, ..
        } = credentials;
        let tcp = TcpStream::connect((&*host.to_str(), *port)).await?;
        tcp.set_nodelay(true)?;
        let mut stream = TlsConnector::from(tls.clone())
            .connect(host.clone(), tcp)
            .await?;
        // libvirtd sends a 1 once it has checked our certificate, and otherwise hangs up.
        if !matches!(stream.read_u8().await, Ok(1)) {
            let message = "libvirtd did not accept the certificate in `tls.crt`";
            return Err(Failure::Other(Error::new(ErrorKind::Unauthorized, message)));
        }
        Ok(Self {
            stream,
            procedure: 0,
            serial: 0,
        })
    }

    /// `Reply` may leave out the last fields of what is sent.
    pub async fn call<Reply: Xdr>(
        &mut self,
        procedure: u32,
        arguments: impl Xdr,
    ) -> Result<Reply, Failure> {
        (self.procedure, self.serial) = (procedure, self.serial.wrapping_add(1));
        let mut body = Vec::new();
        arguments.put(&mut body);
        self.send(CALL, OK, &body).await?;
        Reply::take(&mut self.receive().await?).ok_or_else(garbled)
    }

    /// Sends the data that the latest call has announced, and waits until it is stored.
    pub async fn upload(&mut self, data: &[u8]) -> Result<(), Failure> {
        for chunk in data.chunks(CHUNK_BYTES) {
            self.send(STREAM, CONTINUE, chunk).await?;
        }
        self.send(STREAM, OK, &[]).await?;
        self.receive().await.map(drop)
    }

    async fn send(&mut self, kind: u32, status: u32, body: &[u8]) -> Result<(), Failure> {
        let length = (PREFACE_BYTES + body.len()) as u32;
        let preface = [
            length,
            PROGRAM,
            VERSION,
            self.procedure,
            kind,
            self.serial,
            status,
        ];
        let message = [preface.map(u32::to_be_bytes).as_flattened(), body].concat();
        self.stream.write_all(&message).await?;
        Ok(self.stream.flush().await?)
    }

    /// We ask for no events and no keepalives, so each message answers the latest call.
    async fn receive(&mut self) -> Result<Bytes, Failure> {
        let length = self.stream.read_u32().await? as usize;
        if !(PREFACE_BYTES..=MOST_BYTES).contains(&length) {
            return Err(garbled());
        }
        let mut message = vec![0; length - 4];
        self.stream.read_exact(&mut message).await?;
        let mut message = Bytes::from(message);
        match <((u32, u32, u32), (u32, u32, u32))>::take(&mut message) {
            Some(((PROGRAM, ..), (_, serial, OK))) if serial == self.serial => Ok(message),
            Some(((PROGRAM, ..), (_, serial, _))) if serial == self.serial => {
                let error = <(u32, u32, Vec<String>)>::take(&mut message);
                let (code, _, text) = error.ok_or_else(garbled)?;
                Err(Failure::Refused {
                    code,
                    message: text.concat(),
                })
            }
            _ => Err(garbled()),
        }
    }
}
