//! As much of SPDY/3.1 as a port-forward needs. Kubernetes uses no flow control and no priorities.

mod dictionary;
mod session;

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::io;

use bytes::{Buf, BufMut, Bytes, BytesMut};
use flate2::{Compress, Compression, Decompress, FlushCompress, FlushDecompress};
use tokio_util::codec::{Decoder, Encoder};

pub(crate) use self::session::forward;

const MAX_FRAME_BYTES: usize = 256 << 10;
const MAX_HEADER_BYTES: usize = 8 << 10;

/// The control bit, and version 3.
const CONTROL: u16 = 0x8003;
const STREAM_ID_MASK: u32 = 0x7fff_ffff;
const FIN: u8 = 1;
const SYN_STREAM: u16 = 1;
const SYN_REPLY: u16 = 2;
const RST_STREAM: u16 = 3;
const PING: u16 = 6;
const GOAWAY: u16 = 7;
const HEADERS: u16 = 8;
const REFUSED_STREAM: u32 = 3;
/// Deflate, with no preset dictionary.
const ZLIB_HEADER: [u8; 2] = [0x78, 0x01];

thread_local! {
    /// It takes 370 KiB. One for each port-forward would be a third of the cloud's heap, and one for each block of
    /// headers fragments that heap.
    static COMPRESSOR: RefCell<Compress> = RefCell::new(Compress::new(Compression::fast(), false));
}

#[derive(Clone, Debug, PartialEq)]
pub enum Frame {
    /// Header names are in lower case.
    Open {
        stream: u32,
        headers: BTreeMap<String, String>,
    },
    Accept {
        stream: u32,
    },
    Data {
        stream: u32,
        data: Bytes,
        last: bool,
    },
    Reset {
        stream: u32,
    },
    Ping(u32),
    GoAway,
}

/// Reads one direction of a connection. Its header blocks are all one zlib stream.
pub struct FrameReader(Decompress);

/// Writes one direction of a connection.
#[derive(Default)]
pub struct FrameWriter {
    /// Whether `ZLIB_HEADER` has been written.
    started: bool,
}

impl Default for FrameReader {
    fn default() -> Self {
        Self(Decompress::new(true))
    }
}

impl Decoder for FrameReader {
    type Item = Frame;
    type Error = io::Error;

    fn decode(&mut self, input: &mut BytesMut) -> io::Result<Option<Frame>> {
        while let Some(mut head) = input.get(..8) {
            let (first, flags, length) = (head.get_u32(), head.get_u8(), head.get_uint(3) as usize);
            let is_data = first <= STREAM_ID_MASK;
            if !is_data && (first >> 16) as u16 != CONTROL {
                return Err(invalid("not SPDY version 3"));
            }
            if length > MAX_FRAME_BYTES {
                return Err(invalid("frame too large"));
            }
            if input.len() < 8 + length {
                break;
            }
            let body = input.split_to(8 + length).freeze().slice(8..);
            if is_data {
                return Ok(Some(Frame::Data {
                    stream: first,
                    data: body,
                    last: flags & FIN != 0,
                }));
            }
            if let Some(frame) = self.control(first as u16, &body)? {
                return Ok(Some(frame));
            }
        }
        Ok(None)
    }
}

impl FrameReader {
    /// `None` is a frame that can be skipped.
    fn control(&mut self, kind: u16, mut body: &[u8]) -> io::Result<Option<Frame>> {
        let first = body.try_get_u32()?;
        let stream = first & STREAM_ID_MASK;
        Ok(match kind {
            SYN_STREAM => {
                // An associated stream, a priority and a slot come first.
                let block = body.get(6..).ok_or_else(|| invalid("frame too short"))?;
                Some(Frame::Open {
                    stream,
                    headers: self.headers(block)?,
                })
            }
            // Their headers mean nothing here, but later blocks may refer back to them.
            SYN_REPLY | HEADERS => self
                .headers(body)
                .map(|_| (kind == SYN_REPLY).then_some(Frame::Accept { stream }))?,
            RST_STREAM => Some(Frame::Reset { stream }),
            PING => Some(Frame::Ping(first)),
            GOAWAY => Some(Frame::GoAway),
            _ => None,
        })
    }

    fn headers(&mut self, compressed: &[u8]) -> io::Result<BTreeMap<String, String>> {
        let mut plain = Vec::with_capacity(MAX_HEADER_BYTES);
        let start = self.0.total_in();
        if let Err(error) = self
            .0
            .decompress_vec(compressed, &mut plain, FlushDecompress::Sync)
        {
            error.needs_dictionary().ok_or(error)?;
            self.0.set_dictionary(&dictionary::bytes())?;
            let rest = compressed
                .get((self.0.total_in() - start) as usize..)
                .unwrap_or_default();
            self.0
                .decompress_vec(rest, &mut plain, FlushDecompress::Sync)?;
        }
        if plain.len() >= MAX_HEADER_BYTES {
            return Err(invalid("headers too large"));
        }
        let mut block = plain.as_slice();
        let count = block.try_get_u32()?;
        (0..count)
            .map(|_| Ok((text(&mut block)?.to_ascii_lowercase(), text(&mut block)?)))
            .collect()
    }
}

fn text(block: &mut &[u8]) -> io::Result<String> {
    let length = block.try_get_u32()? as usize;
    let text = block
        .split_off(..length)
        .ok_or_else(|| invalid("header block too short"))?;
    Ok(String::from_utf8_lossy(text).into_owned())
}

fn invalid(problem: &'static str) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, problem)
}

impl Encoder<Frame> for FrameWriter {
    type Error = io::Error;

    fn encode(&mut self, frame: Frame, output: &mut BytesMut) -> io::Result<()> {
        let control = |kind: u16, first: u32, rest: &[u8]| {
            (
                u32::from(CONTROL) << 16 | u32::from(kind),
                0,
                Bytes::from([&first.to_be_bytes(), rest].concat()),
            )
        };
        let (first, flags, body) = match frame {
            Frame::Data { stream, data, last } => (stream, if last { FIN } else { 0 }, data),
            Frame::Open { stream, headers } => control(
                SYN_STREAM,
                stream,
                &[vec![0; 6], self.headers(&headers)?].concat(),
            ),
            Frame::Accept { stream } => {
                control(SYN_REPLY, stream, &self.headers(&BTreeMap::new())?)
            }
            Frame::Reset { stream } => control(RST_STREAM, stream, &REFUSED_STREAM.to_be_bytes()),
            Frame::Ping(id) => control(PING, id, &[]),
            Frame::GoAway => control(GOAWAY, 0, &[0; 4]),
        };
        output.put_u32(first);
        output.put_u8(flags);
        output.put_uint(body.len() as u64, 3);
        output.put(body);
        Ok(())
    }
}

impl FrameWriter {
    /// Each block is compressed afresh. The reader still sees one stream, because a flush ends on a whole byte.
    fn headers(&mut self, headers: &BTreeMap<String, String>) -> io::Result<Vec<u8>> {
        let mut plain = Vec::new();
        plain.put_u32(headers.len() as u32);
        for text in headers.iter().flat_map(|(name, value)| [name, value]) {
            plain.put_u32(text.len() as u32);
            plain.put(text.as_bytes());
        }
        let mut compressed = Vec::with_capacity(2 * plain.len() + 64);
        if !self.started {
            compressed.extend(ZLIB_HEADER);
            self.started = true;
        }
        COMPRESSOR.with_borrow_mut(|compressor| {
            compressor.reset();
            compressor.compress_vec(&plain, &mut compressed, FlushCompress::Sync)
        })?;
        Ok(compressed)
    }
}
