//! Pages as a host is shown them: a bounded part at a time.

use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use parking_lot::Mutex;
use rmcp::model::{CallToolResult, ContentBlock, ResourceContents};
use serde_json::{Value, json};
use surefetch::Body;
use surefetch_job::Record;
use surefetch_page::{Conversion, Reading, TooComplex};

/// Hosts refuse larger images.
const LARGEST_IMAGE: usize = 5 << 20;

pub(super) fn json_result(value: &Value) -> CallToolResult {
    CallToolResult::success(vec![ContentBlock::text(value.to_string())])
}

/// A record without the members that have nothing in them to show.
pub(super) fn summary(record: &Record) -> Value {
    let mut summary = json!(record);
    if let Value::Object(members) = &mut summary {
        members.retain(|name, value| {
            let is_empty = value.is_null() || *value == json!({});
            !(is_empty && ["body", "input", "fields"].contains(&name.as_str()))
        });
    }
    summary
}

/// Takes a record's fields out of it: an object, or a list of those for its items.
pub(super) fn take_found(record: &mut Record) -> Option<Value> {
    let fields = std::mem::take(&mut record.fields);
    let items: Vec<_> = record.items.drain(..).map(|item| item.fields).collect();
    if !items.is_empty() {
        return Some(json!(items));
    }
    (!fields.is_empty()).then(|| json!(fields))
}

/// Remembers the last page that it converted, since a page's parts are read one after another.
///
/// That page is known by its bytes: a job's page id leads to another page once the list is edited or refreshed.
#[derive(Default)]
pub(super) struct Converter(Mutex<Option<(Original, Arc<str>)>>);

#[derive(PartialEq)]
struct Original {
    url: String,
    body: Body,
    conversion: Conversion,
}

impl Converter {
    /// A page's text, converted if it is HTML and that was asked for.
    pub fn text(&self, url: &str, body: &Body, conversion: Option<Conversion>) -> Option<Arc<str>> {
        let text = body.as_text()?;
        let Some(conversion) = conversion else {
            return Some(text.into());
        };
        let original = Original {
            url: url.into(),
            body: body.clone(),
            conversion,
        };
        if let Some((last, converted)) = &*self.0.lock()
            && *last == original
        {
            return Some(converted.clone());
        }
        let converted: Arc<str> = match Reading::new(url, body).convert(conversion) {
            Ok(converted) => converted.text().into(),
            Err(excess) => format!(
                "[{}: {excess}, so it is shown as HTML]\n{text}",
                TooComplex::CODE
            )
            .into(),
        };
        *self.0.lock() = Some((original, converted.clone()));
        Some(converted)
    }
}

/// Which part of which page to show.
pub(super) struct Part<'a> {
    pub id: &'a str,
    pub offset: usize,
    pub max_chars: usize,
}

/// A part's content, with where it ends and how long the whole is, in characters or bytes.
struct Content {
    block: ContentBlock,
    end: usize,
    length: usize,
}

impl Part<'_> {
    /// The head, then this part of the text, or of the bytes if there is no text.
    pub fn show(&self, mut head: Value, text: Option<Arc<str>>, body: &Body) -> CallToolResult {
        let Content { block, end, length } = match text {
            Some(text) => self.of_text(&text),
            None => self.of_bytes(body),
        };
        head["page_id"] = self.id.into();
        head["length"] = length.into();
        head["truncated"] = (end < length).into();
        if end < length {
            head["next_offset"] = end.into();
            head["note"] = "The page was cut here. read_page with this page_id and next_offset (and any select) gives more, for free.".into();
        }
        CallToolResult::success(vec![ContentBlock::text(head.to_string()), block])
    }

    fn of_text(&self, text: &str) -> Content {
        let part: String = text
            .chars()
            .skip(self.offset)
            .take(self.max_chars)
            .collect();
        Content {
            block: ContentBlock::text(part),
            end: self.offset.saturating_add(self.max_chars),
            length: text.chars().count(),
        }
    }

    fn of_bytes(&self, body: &Body) -> Content {
        let length = body.bytes.len();
        let content_type = body
            .content_type
            .as_deref()
            .unwrap_or("application/octet-stream");
        if content_type.starts_with("image/") && length <= LARGEST_IMAGE {
            let block = ContentBlock::image(BASE64_STANDARD.encode(&body.bytes), content_type);
            return Content {
                block,
                end: length,
                length,
            };
        }
        // Whole groups of three bytes, so that the parts' base64 can simply be joined.
        let start = self.offset.min(length);
        let end = (start + self.max_chars.div_ceil(4) * 3).min(length);
        let blob = ResourceContents::blob(
            BASE64_STANDARD.encode(&body.bytes[start..end]),
            format!("surefetch:{}", self.id),
        );
        Content {
            block: ContentBlock::resource(blob.with_mime_type(content_type)),
            end,
            length,
        }
    }
}
