//! Pages already bought, given out a bounded part at a time.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom, Write};
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use htmd::HtmlToMarkdown;
use htmd::options::{NestingDepthLimit, Options};
use parking_lot::Mutex;
use rmcp::model::{CallToolResult, ContentBlock, ResourceContents};
use serde_json::{Value, json};
use surefetch::Body;
use surefetch_job::{Outcome, Record, Selectors, nests_too_deeply};

use super::Server;
use super::arguments::{Arguments, plainly};
use crate::exit::Failure;

/// Hosts refuse larger images.
const LARGEST_IMAGE: usize = 5 << 20;
/// The converter recurses.
const DEEPEST_MARKDOWN: usize = 256;

struct Bought {
    url: String,
    at: u64,
    size: usize,
    content_type: Option<String>,
    as_markdown: bool,
    /// An extraction's data, which is shown in place of the answer that holds it.
    parsed: Option<String>,
}

/// The pages are in one nameless file, which the system removes when the process ends.
pub struct Pages {
    stored: Mutex<(File, Vec<Bought>)>,
    /// The last page that was converted to Markdown, since its parts are read one after another. It is known by its
    /// bytes: a job's page id leads to another page once the list is edited or refreshed.
    converted: Mutex<Option<(Body, Arc<str>)>>,
}

impl Pages {
    pub fn new() -> std::io::Result<Pages> {
        Ok(Pages {
            stored: Mutex::new((tempfile::tempfile()?, Vec::new())),
            converted: Mutex::default(),
        })
    }

    /// Keeps a fetched page, and shows its record and its start, or else an extraction's `parsed` data.
    pub fn first_part(
        &self,
        mut record: Record,
        parsed: Option<String>,
        arguments: &Arguments,
    ) -> CallToolResult {
        let (body, fields) = (record.body.take(), std::mem::take(&mut record.fields));
        let head = head(&record);
        let Some(body) = body else {
            return super::json_result(&head);
        };
        let (url, as_markdown) = (record.url, arguments.wants_markdown());
        let bought = Bought {
            url,
            at: 0,
            size: body.bytes.len(),
            content_type: body.content_type.clone(),
            as_markdown,
            parsed: parsed.clone(),
        };
        // A page that cannot be kept was still paid for, so its start is shown all the same.
        let id = self
            .keep(bought, &body)
            .unwrap_or_else(|_| "not kept: the disk is full".into());
        let text = parsed
            .or((!fields.is_empty()).then(|| json!(fields).to_string()))
            .map(Arc::from);
        part(
            head,
            &id,
            text.or_else(|| self.text(&body, as_markdown)),
            &body,
            arguments,
        )
    }

    fn keep(&self, bought: Bought, body: &Body) -> std::io::Result<String> {
        let (file, all) = &mut *self.stored.lock();
        let at = file.seek(SeekFrom::End(0))?;
        file.write_all(&body.bytes)?;
        all.push(Bought { at, ..bought });
        Ok(format!("page-{}", all.len()))
    }

    /// A page's text, as Markdown if it is HTML and that was asked for.
    pub fn text(&self, body: &Body, as_markdown: bool) -> Option<Arc<str>> {
        let text = body.as_text()?;
        let is_html = body
            .content_type
            .as_ref()
            .is_some_and(|kind| kind.contains("html"))
            || text.trim_start().starts_with('<');
        if !(as_markdown && is_html) {
            return Some(text.into());
        }
        if let Some((_, markdown)) = self
            .converted
            .lock()
            .as_ref()
            .filter(|(last, _)| last == body)
        {
            return Some(markdown.clone());
        }
        let markdown: Arc<str> = markdown(&text).map_or_else(|| text.into(), Arc::from);
        *self.converted.lock() = Some((body.clone(), markdown.clone()));
        Some(markdown)
    }
}

impl Server {
    pub(super) fn read_page(&self, arguments: &Arguments) -> Result<CallToolResult, Failure> {
        let id = &arguments.page_id;
        let missing = || {
            Failure::usage(
                "there is no page with that page_id; use one from fetch, extract or job_results",
            )
        };
        let (url, body, as_markdown, parsed) = if let Some((job, row)) = id.split_once('/') {
            let (as_markdown, record) = (
                arguments.wants_markdown(),
                self.job_record(job, row.parse().map_err(|_| missing())?)?,
            );
            record
                .and_then(|record| Some((record.url, record.body?, as_markdown, None)))
                .ok_or_else(missing)?
        } else {
            let (file, all) = &mut *self.pages.stored.lock();
            let number = id
                .strip_prefix("page-")
                .and_then(|number| number.parse::<usize>().ok()?.checked_sub(1));
            let bought = number
                .and_then(|number| all.get(number))
                .ok_or_else(missing)?;
            let mut bytes = vec![0; bought.size];
            file.seek(SeekFrom::Start(bought.at))
                .and_then(|_| file.read_exact(&mut bytes))?;
            let body = Body {
                bytes: bytes.into(),
                content_type: bought.content_type.clone(),
            };
            (
                bought.url.clone(),
                body,
                arguments
                    .format
                    .map_or(bought.as_markdown, |_| arguments.wants_markdown()),
                bought.parsed.clone(),
            )
        };
        let selectors = Selectors::parse(&arguments.select).map_err(plainly)?;
        let text = if selectors.is_empty() {
            parsed
                .map(Arc::from)
                .or_else(|| self.pages.text(&body, as_markdown))
        } else if body
            .content_type
            .as_ref()
            .is_some_and(|kind| kind.contains("markdown"))
        {
            return Err(Failure::usage(
                "this page was bought as Markdown, which has no elements to select; read its text instead",
            ));
        } else {
            let mut record = Record {
                url,
                outcome: Outcome::Ok,
                body: Some(body.clone()),
                ..Record::default()
            };
            record.select(&selectors);
            Some(json!(record.fields).to_string().into())
        };
        Ok(part(
            json!({"charge": surefetch::Charge::ZERO}),
            id,
            text,
            &body,
            arguments,
        ))
    }
}

/// `None` for a page that nests too deeply, which is then given as HTML.
fn markdown(html: &str) -> Option<String> {
    let options = Options {
        nesting_depth_limit: NestingDepthLimit::Error(DEEPEST_MARKDOWN),
        ..Options::default()
    };
    let converter = HtmlToMarkdown::builder()
        .options(options)
        .skip_tags(vec!["script", "style", "head", "noscript", "svg"]);
    (!nests_too_deeply(html)).then(|| converter.build().convert(html).ok())?
}

/// A record without the members that are shown apart from it.
pub fn head(record: &Record) -> Value {
    let mut head = json!(record);
    if let Value::Object(members) = &mut head {
        members.retain(|name, value| {
            !(["body", "input", "fields"].contains(&name.as_str())
                && (value.is_null() || *value == json!({})))
        });
    }
    head
}

/// The head, then the part of the text or the bytes that starts at the offset.
fn part(
    mut head: Value,
    id: &str,
    text: Option<Arc<str>>,
    body: &Body,
    arguments: &Arguments,
) -> CallToolResult {
    let (offset, most) = (arguments.offset, arguments.max_chars());
    let content_type = body
        .content_type
        .clone()
        .unwrap_or_else(|| "application/octet-stream".into());
    let (block, end, total) = match text {
        Some(text) => (
            ContentBlock::text(text.chars().skip(offset).take(most).collect::<String>()),
            offset.saturating_add(most),
            text.chars().count(),
        ),
        None if content_type.starts_with("image/") && body.bytes.len() <= LARGEST_IMAGE => (
            ContentBlock::image(BASE64_STANDARD.encode(&body.bytes), content_type),
            body.bytes.len(),
            body.bytes.len(),
        ),
        None => {
            // Whole groups of three bytes, so that the parts' base64 can simply be joined.
            let range = [offset, offset.saturating_add(most.div_ceil(4) * 3)]
                .map(|at| at.min(body.bytes.len()));
            let blob = ResourceContents::blob(
                BASE64_STANDARD.encode(&body.bytes[range[0]..range[1]]),
                format!("surefetch:{id}"),
            );
            (
                ContentBlock::resource(blob.with_mime_type(content_type)),
                range[1],
                body.bytes.len(),
            )
        }
    };
    (head["page_id"], head["length"], head["truncated"]) =
        (id.into(), total.into(), (end < total).into());
    if end < total {
        head["next_offset"] = end.into();
        head["note"] =
            "The page was cut here. read_page with this page_id and next_offset (and any select) gives more, for free."
                .into();
    }
    CallToolResult::success(vec![ContentBlock::text(head.to_string()), block])
}
