//! Undoes an answer's `Content-Encoding` as its bytes come in. Sites send these whether or not they were asked for.

use std::io;
use std::pin::Pin;

use async_compression::tokio::bufread::{
    BrotliDecoder, DeflateDecoder, GzipDecoder, ZlibDecoder, ZstdDecoder,
};
use bytes::BytesMut;
use futures_util::stream;
use http::HeaderMap;
use http::header::{CONTENT_ENCODING, CONTENT_LENGTH};
use tokio::io::{AsyncBufRead, AsyncBufReadExt, AsyncReadExt, BufReader};
use tokio_util::io::StreamReader;

const BUFFER: usize = 32 << 10;
const MOST_CODINGS: usize = 3;
const GZIP_START: u8 = 0x1f;
const ZSTD_START: u8 = 0x28;

pub(super) type Reader = Pin<Box<dyn AsyncBufRead + Send>>;

#[derive(Clone, Copy)]
pub(super) enum Coding {
    Gzip,
    Deflate,
    Brotli,
    Zstd,
}

/// The codings to undo, in that order. The headers then describe the decoded body. With one that is not known, the body
/// and the headers stay as they are.
pub(super) fn take_codings(headers: &mut HeaderMap) -> Vec<Coding> {
    let mut codings = Vec::new();
    for name in headers
        .get_all(CONTENT_ENCODING)
        .iter()
        .flat_map(|value| value.to_str().unwrap_or("?").split(','))
    {
        codings.push(match name.trim().to_ascii_lowercase().as_str() {
            "identity" | "" => continue,
            _ if codings.len() == MOST_CODINGS => return Vec::new(),
            "gzip" | "x-gzip" => Coding::Gzip,
            "deflate" => Coding::Deflate,
            "br" => Coding::Brotli,
            "zstd" => Coding::Zstd,
            _ => return Vec::new(),
        });
    }
    if !codings.is_empty() {
        headers.remove(CONTENT_ENCODING);
        headers.remove(CONTENT_LENGTH);
    }
    codings.reverse();
    codings
}

pub(super) async fn decoded(mut body: Reader, codings: &[Coding]) -> io::Result<Reader> {
    for coding in codings {
        // The answer to a HEAD has the header and no body.
        let Some(&first) = body.fill_buf().await?.first() else {
            break;
        };
        body = match coding {
            Coding::Gzip if first == GZIP_START => gzip_members(body),
            Coding::Zstd if first == ZSTD_START => buffered(ZstdDecoder::new(body)),
            // A proxy may decode the body and leave the header.
            Coding::Gzip | Coding::Zstd => body,
            // The standard says zlib, whose first byte ends in 8, but some servers leave that wrapper out.
            Coding::Deflate if first & 0x0f == 8 => buffered(ZlibDecoder::new(body)),
            Coding::Deflate => buffered(DeflateDecoder::new(body)),
            Coding::Brotli => buffered(BrotliDecoder::new(body)),
        };
    }
    Ok(body)
}

/// The decoder's own option for several members fails on the padding that some servers add, which a browser ignores.
fn gzip_members(body: Reader) -> Reader {
    let chunks = stream::try_unfold(GzipDecoder::new(body), |mut member| async move {
        let mut chunk = BytesMut::with_capacity(BUFFER);
        while member.read_buf(&mut chunk).await? == 0 {
            let mut rest = member.into_inner();
            if rest.fill_buf().await?.first() != Some(&GZIP_START) {
                return io::Result::Ok(None);
            }
            member = GzipDecoder::new(rest);
        }
        Ok(Some((chunk, member)))
    });
    Box::pin(StreamReader::new(chunks))
}

fn buffered(decoder: impl tokio::io::AsyncRead + Send + 'static) -> Reader {
    Box::pin(BufReader::with_capacity(BUFFER, decoder))
}
