//! The server's side of the `portforward.k8s.io` protocol.
//!
//! For each forwarded connection the client opens an error stream, then a data stream with the same request id.

use std::collections::{BTreeMap, HashMap};
use std::io;

use bytes::Bytes;
use futures::future::BoxFuture;
use futures::{SinkExt, StreamExt};
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt, DuplexStream, WriteHalf};
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio_util::codec::{FramedRead, FramedWrite};
use tokio_util::io::ReaderStream;

use super::{Frame, FrameReader, FrameWriter};

const MAX_STREAMS: usize = 64;
const PIPE_BYTES: usize = 16 << 10;
const QUEUED_FRAMES: usize = 8;

/// Runs until the client leaves or breaks the protocol. `connect` serves a port of the Pod on a pipe, or says why not.
pub async fn forward<C>(connection: impl AsyncRead + AsyncWrite, connect: C)
where
    C: Fn(u16, DuplexStream) -> Result<BoxFuture<'static, ()>, String>,
{
    let (reader, writer) = tokio::io::split(connection);
    let (outbox, mut queue) = mpsc::channel(QUEUED_FRAMES);
    let mut session = Session {
        connect,
        outbox,
        announced: HashMap::new(),
        pipes: HashMap::new(),
        tasks: JoinSet::new(),
    };
    let read = async {
        let mut frames = FramedRead::new(reader, FrameReader::default());
        while let Some(Ok(frame)) = frames.next().await {
            session.handle(frame).await?;
        }
        io::Result::Ok(())
    };
    let write = async {
        let mut frames = FramedWrite::new(writer, FrameWriter::default());
        while let Some(frame) = queue.recv().await {
            frames.send(frame).await?;
        }
        io::Result::Ok(())
    };
    tokio::select! {
        _ = read => {}
        _ = write => {}
    }
}

struct Session<C> {
    connect: C,
    outbox: mpsc::Sender<Frame>,
    /// Error streams whose data streams are yet to come, by request id.
    announced: HashMap<String, u32>,
    /// By data stream.
    pipes: HashMap<u32, WriteHalf<DuplexStream>>,
    /// Each returns its data stream. Dropping the session ends them.
    tasks: JoinSet<u32>,
}

impl<C: Fn(u16, DuplexStream) -> Result<BoxFuture<'static, ()>, String>> Session<C> {
    async fn handle(&mut self, frame: Frame) -> io::Result<()> {
        while let Some(finished) = self.tasks.try_join_next() {
            self.pipes.remove(&finished?);
        }
        match frame {
            Frame::Open { stream, headers } => self.open(stream, &headers).await?,
            Frame::Data { stream, data, last } => {
                // Waiting here is the only back pressure there is.
                if let Some(pipe) = self.pipes.get_mut(&stream)
                    && (pipe.write_all(&data).await.is_err() || last)
                {
                    self.hang_up(stream).await;
                }
            }
            Frame::Reset { stream } => self.hang_up(stream).await,
            Frame::Ping(id) => send(&self.outbox, Frame::Ping(id)).await?,
            Frame::Accept { .. } | Frame::GoAway => {
                return Err(io::ErrorKind::ConnectionAborted.into());
            }
        }
        Ok(())
    }

    async fn hang_up(&mut self, stream: u32) {
        self.announced.retain(|_, errors| *errors != stream);
        if let Some(mut pipe) = self.pipes.remove(&stream) {
            let _ = pipe.shutdown().await;
        }
    }

    async fn open(&mut self, stream: u32, headers: &BTreeMap<String, String>) -> io::Result<()> {
        let header = |name: &str| headers.get(name).map_or("", String::as_str);
        let request = header("requestid");
        let has_room = self.announced.len() + self.tasks.len() < MAX_STREAMS;
        match (
            header("streamtype"),
            header("port").parse(),
            self.announced.remove(request),
        ) {
            ("error", Ok(_), None) if has_room => {
                self.announced.insert(request.to_owned(), stream);
                send(&self.outbox, Frame::Accept { stream }).await
            }
            ("data", Ok(port), Some(errors)) => {
                send(&self.outbox, Frame::Accept { stream }).await?;
                self.start(stream, errors, port);
                Ok(())
            }
            _ => send(&self.outbox, Frame::Reset { stream }).await,
        }
    }

    fn start(&mut self, stream: u32, errors: u32, port: u16) {
        let (near, far) = tokio::io::duplex(PIPE_BYTES);
        let (replies, pipe) = tokio::io::split(near);
        self.pipes.insert(stream, pipe);
        let (server, outbox) = ((self.connect)(port, far), self.outbox.clone());
        self.tasks.spawn(async move {
            let relay = async {
                let mut replies = ReaderStream::new(replies);
                while let Some(Ok(data)) = replies.next().await {
                    send(
                        &outbox,
                        Frame::Data {
                            stream,
                            data,
                            last: false,
                        },
                    )
                    .await?;
                }
                io::Result::Ok(())
            };
            let problem = match server {
                Ok(server) => {
                    let _ = tokio::join!(server, relay);
                    Bytes::new()
                }
                Err(problem) => problem.into(),
            };
            // These fail only when the session is ending anyway.
            let _ = send(
                &outbox,
                Frame::Data {
                    stream: errors,
                    data: problem,
                    last: true,
                },
            )
            .await;
            let _ = send(
                &outbox,
                Frame::Data {
                    stream,
                    data: Bytes::new(),
                    last: true,
                },
            )
            .await;
            stream
        });
    }
}

async fn send(outbox: &mpsc::Sender<Frame>, frame: Frame) -> io::Result<()> {
    outbox
        .send(frame)
        .await
        .map_err(|_| io::ErrorKind::BrokenPipe.into())
}
