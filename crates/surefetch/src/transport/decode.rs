//! Undoes an answer's `Content-Encoding` as its bytes come in. Sites send these whether or not they were asked for.

use std::io;
use std::pin::Pin;

use async_compression::tokio::bufread::{
    BrotliDecoder, DeflateDecoder, GzipDecoder, ZlibDecoder, ZstdDecoder,
};
use http::HeaderMap;
use http::header::{CONTENT_ENCODING, CONTENT_LENGTH};
use tokio::io::{AsyncBufRead, AsyncBufReadExt, BufReader};

const BUFFER: usize = 32 << 10;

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

const MOST_CODINGS: usize = 3;

pub(super) async fn decoded(mut body: Reader, codings: &[Coding]) -> io::Result<Reader> {
    for coding in codings {
        // The answer to a HEAD has the header and no body.
        let Some(&first) = body.fill_buf().await?.first() else {
            break;
        };
        body = match coding {
            Coding::Gzip => {
                let mut members = GzipDecoder::new(body);
                members.multiple_members(true);
                buffered(members)
            }
            // The standard says zlib, whose first byte ends in 8, but some servers leave that wrapper out.
            Coding::Deflate if first & 0x0f == 8 => buffered(ZlibDecoder::new(body)),
            Coding::Deflate => buffered(DeflateDecoder::new(body)),
            Coding::Brotli => buffered(BrotliDecoder::new(body)),
            Coding::Zstd => buffered(ZstdDecoder::new(body)),
        };
    }
    Ok(body)
}

fn buffered(decoder: impl tokio::io::AsyncRead + Send + 'static) -> Reader {
    Box::pin(BufReader::with_capacity(BUFFER, decoder))
}
