//! A record with its page, as a line of JSON.

use std::cell::RefCell;
use std::io;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Serialize, Serializer};
use surefetch::Body;

use super::record::Record;
use crate::json::to_json;

impl Record {
    /// The record as a line of JSON, without the page.
    pub fn json_line_without_body(&self) -> Vec<u8> {
        format!("{}\n", to_json(self)).into()
    }

    /// The record as a line of JSON, with the page as `body` if it is text, and otherwise as `body_base64`.
    pub fn json_line(&self) -> Vec<u8> {
        let text = self.body.as_ref().and_then(Body::as_text);
        let body = match (&text, &self.body) {
            (None, Some(body)) => BodyMember::Base64(BASE64_STANDARD.encode(&body.bytes)),
            _ => BodyMember::Text(text.as_deref().map(LongText)),
        };
        let buffer = RefCell::new(Vec::with_capacity(1024));
        let mut serializer =
            serde_json::Serializer::with_formatter(Buffer(&buffer), Buffer(&buffer));
        Line { record: self, body }
            .serialize(&mut serializer)
            .expect("a record is plain data");
        let mut line = buffer.into_inner();
        line.push(b'\n');
        // Escaping reserves room for the worst case, which is six times the page.
        line.shrink_to_fit();
        line
    }
}

#[derive(Serialize)]
struct Line<'a> {
    #[serde(flatten)]
    record: &'a Record,
    #[serde(flatten)]
    body: BodyMember<'a>,
}

#[derive(Serialize)]
enum BodyMember<'a> {
    #[serde(rename = "body")]
    Text(Option<LongText<'a>>),
    #[serde(rename = "body_base64")]
    Base64(String),
}

/// Text that goes to the formatter as bytes, which is the only way to hand it over unescaped.
struct LongText<'a>(&'a str);

impl Serialize for LongText<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_bytes(self.0.as_bytes())
    }
}

/// The line so far. Escaping the page is most of its cost, so this is the serializer's formatter as well as its
/// writer, and escapes a [`LongText`] straight into the line with vector instructions.
struct Buffer<'a>(&'a RefCell<Vec<u8>>);

impl io::Write for Buffer<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.borrow_mut().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl serde_json::ser::Formatter for Buffer<'_> {
    fn write_byte_array<W: ?Sized + io::Write>(
        &mut self,
        _: &mut W,
        bytes: &[u8],
    ) -> io::Result<()> {
        let text = simdutf8::basic::from_utf8(bytes).map_err(io::Error::other)?;
        json_escape_simd::escape_into(text, &mut self.0.borrow_mut());
        Ok(())
    }
}
