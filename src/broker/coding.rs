//! Takes the content coding off a body, so that it can be read.

use std::io;

use async_compression::tokio::bufread::{BrotliDecoder, DeflateDecoder, GzipDecoder, ZlibDecoder, ZstdDecoder};
use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt, stream};
use hyper::Response;
use hyper::header::{self, HeaderMap};
use tokio::io::{AsyncBufReadExt, AsyncRead};
use tokio_util::io::{ReaderStream, StreamReader};

use super::canonical::{MAX_BODY, items};
use super::{Body, Miss};
use crate::finding::Finding;

const KNOWN: [&str; 5] = ["gzip", "x-gzip", "deflate", "br", "zstd"];

/// Also removes the headers that described the coded body.
pub async fn decode(headers: &mut HeaderMap, body: Body) -> Result<Body, Finding> {
    let mut codings = items(headers, header::CONTENT_ENCODING);
    // Some servers write a character set or `none` here.
    codings.retain(|coding| !["identity", "none", "utf-8", "utf8"].contains(&coding.as_str()));
    let plain_transfer = items(headers, header::TRANSFER_ENCODING).iter().all(|coding| coding == "chunked");
    let coding = match &codings[..] {
        [] if plain_transfer => return Ok(body),
        [coding] if plain_transfer && KNOWN.contains(&coding.as_str()) => coding.as_str(),
        _ => {
            return Err(Finding::high("broker.unknown-coding", "a body has a coding that the broker cannot look into")
                .fix("use one of gzip, deflate, br and zstd, or `Accept-Encoding: identity`"));
        }
    };
    for name in ["content-encoding", "content-length", "content-md5", "content-digest", "digest"] {
        headers.remove(name);
    }
    let mut reader = StreamReader::new(body);
    let first = match reader.fill_buf().await {
        Ok([]) => return Ok(stream::empty().boxed()),
        Ok([first, ..]) => *first,
        Err(error) => return Ok(stream::iter([Err(error)]).boxed()),
    };
    Ok(match coding {
        "br" => pieces(BrotliDecoder::new(reader)),
        "zstd" => {
            let mut decoder = ZstdDecoder::new(reader);
            decoder.multiple_members(true);
            pieces(decoder)
        }
        // Servers send it both with the zlib header and without.
        "deflate" if first & 0x0f == 8 => pieces(ZlibDecoder::new(reader)),
        "deflate" => pieces(DeflateDecoder::new(reader)),
        _ => {
            let mut decoder = GzipDecoder::new(reader);
            decoder.multiple_members(true);
            pieces(decoder)
        }
    })
}

/// Yields after each piece: a small body can hold gigabytes, and the run's timer shares this thread.
fn pieces(decoder: impl AsyncRead + Send + 'static) -> Body {
    let politely = |piece| async {
        tokio::task::yield_now().await;
        piece
    };
    ReaderStream::with_capacity(decoder, 64 << 10).then(politely).boxed()
}

/// All of `body`, or nothing if it is over `limit` bytes.
pub async fn collect(mut body: Body, limit: usize) -> io::Result<Option<Bytes>> {
    let Some(first) = body.try_next().await? else { return Ok(Some(Bytes::new())) };
    let mut whole = Vec::from(first);
    while whole.len() <= limit {
        match body.try_next().await? {
            Some(piece) => whole.extend_from_slice(&piece),
            None => return Ok(Some(whole.into())),
        }
    }
    Ok(None)
}

/// A reply that must be looked into before it is passed on.
pub async fn whole(reply: Response<Body>) -> Result<Response<Bytes>, Miss> {
    let (parts, body) = reply.into_parts();
    let body = collect(body, MAX_BODY).await.ok().flatten();
    let broken = || Miss::Failed(Finding::high("broker.no-reply", "the reply broke off, or is over 64 MiB"));
    Ok(Response::from_parts(parts, body.ok_or_else(broken)?))
}

pub fn once(body: Bytes) -> Body {
    stream::iter([Ok(body)]).boxed()
}
