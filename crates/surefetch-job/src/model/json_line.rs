//! A record with its page, as a line of JSON.

use std::io;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Serialize, Serializer};
use surefetch::Body;

use super::record::Record;
use crate::json::to_json;

/// The escaper takes room for six times its text. For a whole page, the system would have to map that afresh each time.
const ESCAPED_AT_ONCE: usize = 8 << 10;

impl Record {
    /// The record as a line of JSON, without the page.
    pub fn json_line_without_body(&self) -> Vec<u8> {
        format!("{}\n", to_json(self)).into()
    }

    /// The record as a line of JSON, with the page as `body` if it is text, and otherwise as `body_base64`.
    pub fn json_line(&self) -> Vec<u8> {
        let mut line = Vec::new();
        self.append_json_line(&mut line);
        line
    }

    pub(crate) fn append_json_line(&self, lines: &mut Vec<u8>) {
        let text = self.body.as_ref().and_then(Body::as_text);
        let body = match (&text, &self.body) {
            (None, Some(body)) => BodyMember::Base64(BASE64_STANDARD.encode(&body.bytes)),
            _ => BodyMember::Text(text.as_deref().map(LongText)),
        };
        let mut serializer = serde_json::Serializer::with_formatter(&mut *lines, FastEscaper);
        Line { record: self, body }
            .serialize(&mut serializer)
            .expect("a record is plain data");
        lines.push(b'\n');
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

/// Escaping the page is most of a line's cost, so this does it for a [`LongText`] with vector instructions.
struct FastEscaper;

impl serde_json::ser::Formatter for FastEscaper {
    fn write_byte_array<W: ?Sized + io::Write>(
        &mut self,
        line: &mut W,
        bytes: &[u8],
    ) -> io::Result<()> {
        let mut rest = simdutf8::basic::from_utf8(bytes).map_err(io::Error::other)?;
        let mut quoted = Vec::new();
        line.write_all(b"\"")?;
        while !rest.is_empty() {
            let part;
            (part, rest) = rest.split_at(rest.floor_char_boundary(ESCAPED_AT_ONCE));
            quoted.clear();
            json_escape_simd::escape_into(part, &mut quoted);
            line.write_all(&quoted[1..quoted.len() - 1])?;
        }
        line.write_all(b"\"")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_page_of_many_parts_reads_back_the_same() {
        let text = "é\"€\n\\😀a".repeat(ESCAPED_AT_ONCE);
        let body = Body {
            bytes: text.clone().into(),
            content_type: Some("text/html; charset=utf-8".into()),
        };
        let record = Record {
            body: Some(body),
            ..Record::default()
        };
        let line: serde_json::Value = serde_json::from_slice(&record.json_line()).unwrap();
        assert!(line["body"] == text);
    }
}
