//! The framing of both socket protocols: JSON values, each behind its length in four big-endian bytes.
//!
//! A connection carries one request. Most get one response; some get a stream. A reader skips a message whose
//! variant it does not know, so a newer writer may add messages to any stream.

use std::io;
use std::marker::PhantomData;
use std::path::Path;

use futures_util::{SinkExt, StreamExt};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio_util::codec::{FramedRead, FramedWrite, LengthDelimitedCodec};

use crate::sys::socket;

const MAX_FRAME_BYTES: usize = 256 << 20;

pub struct Reader<T>(FramedRead<socket::ReadHalf, LengthDelimitedCodec>, PhantomData<fn() -> T>);
pub struct Writer<T>(FramedWrite<socket::WriteHalf, LengthDelimitedCodec>, PhantomData<fn(T)>);

pub fn split<In, Out>(stream: socket::Stream) -> (Reader<In>, Writer<Out>) {
    let codec = || LengthDelimitedCodec::builder().max_frame_length(MAX_FRAME_BYTES).new_codec();
    let (read, write) = socket::split(stream);
    (
        Reader(FramedRead::with_capacity(read, codec(), 1024), PhantomData),
        Writer(FramedWrite::new(write, codec()), PhantomData),
    )
}

impl<T: DeserializeOwned> Reader<T> {
    /// The next message of a known variant, or none once the other side has gone. Safe to cancel.
    pub async fn next(&mut self) -> io::Result<Option<T>> {
        loop {
            match self.read_request().await {
                Err(error) if error.kind() == io::ErrorKind::Unsupported => {}
                result => return result,
            }
        }
    }

    /// As [`Self::next`], but an unknown variant is an error of kind `Unsupported`, since its sender awaits a response.
    pub async fn read_request(&mut self) -> io::Result<Option<T>> {
        match self.0.next().await {
            Some(Ok(frame)) => decode_frame(&frame).map(Some),
            Some(Err(error)) if error.kind() != io::ErrorKind::ConnectionReset => Err(error),
            _ => Ok(None),
        }
    }
}

fn decode_frame<T: DeserializeOwned>(frame: &[u8]) -> io::Result<T> {
    serde_json::from_slice(frame).map_err(|error| {
        let variant = match serde_json::from_slice(frame) {
            Ok(Value::String(name)) => Some(name),
            Ok(Value::Object(fields)) => fields.keys().next().cloned(),
            _ => None,
        };
        let is_unknown =
            variant.is_some_and(|name| error.to_string().starts_with(&format!("unknown variant `{name}`")));
        let kind = if is_unknown { io::ErrorKind::Unsupported } else { io::ErrorKind::InvalidData };
        // The parser's own message could quote a secret.
        io::Error::new(kind, "the other side speaks another version of the protocol")
    })
}

impl<T: Serialize> Writer<T> {
    pub async fn send(&mut self, value: &T) -> io::Result<()> {
        self.0.send(tokio_util::bytes::Bytes::from(serde_json::to_vec(value)?)).await
    }
}

/// Sends `request` to whatever listens at `path`. None if nothing does.
pub async fn open<In, Out: Serialize>(path: &Path, request: &Out) -> io::Result<Option<(Reader<In>, Writer<Out>)>> {
    let Some(stream) = socket::connect(path).await? else { return Ok(None) };
    let (reader, mut writer) = split(stream);
    match writer.send(request).await {
        Err(error) if matches!(error.kind(), io::ErrorKind::BrokenPipe | io::ErrorKind::ConnectionReset) => Ok(None),
        sent => sent.map(|()| Some((reader, writer))),
    }
}

/// The first response to `request`. None if nothing listens, or if it went away without answering.
pub async fn send_request<In: DeserializeOwned, Out: Serialize>(
    path: &Path,
    request: &Out,
    timeout: std::time::Duration,
) -> io::Result<Option<In>> {
    let exchange = async {
        let Some((mut reader, _writer)) = open(path, request).await? else { return Ok(None) };
        reader.next().await
    };
    with_timeout(timeout, exchange).await
}

pub async fn with_timeout<T>(timeout: std::time::Duration, work: impl Future<Output = io::Result<T>>) -> io::Result<T> {
    let to_error = |_| io::Error::new(io::ErrorKind::TimedOut, format!("no answer within {} s", timeout.as_secs()));
    tokio::time::timeout(timeout, work).await.map_err(to_error)?
}
