//! A file for each page, under a name that is safe on any system and the same on every export.

use std::io::Write;
use std::path::Path;

use serde::Serialize;
use surefetch::Body;

use super::output::replace;
use crate::store::StoredRow;
use crate::{Record, Result};

const LONGEST_SLUG: usize = 80;

/// Writes the page's file, and its line of the index to `index`.
pub(super) fn write_page(
    index: &mut Vec<u8>,
    folder: &Path,
    row: &StoredRow,
    mut record: Record,
) -> Result<()> {
    #[derive(Serialize)]
    struct Line {
        #[serde(flatten)]
        record: Record,
        file: Option<String>,
    }
    let body = record.body.take();
    let file = body.as_ref().map(|body| {
        format!(
            "{}-{}.{}",
            slug(&row.url),
            hex::encode(&row.key[..8]),
            extension(body)
        )
    });
    if let Some((file, body)) = file.as_ref().zip(body).filter(|_| row.is_first) {
        replace(&folder.join(file), &body.bytes)?;
    }
    Ok(writeln!(
        index,
        "{}",
        crate::to_json(&Line { record, file })
    )?)
}

/// The host and path in plain letters. The query and any credentials stay out.
fn slug(url: &str) -> String {
    let place = url::Url::parse(url)
        .map(|url| format!("{}{}", url.host_str().unwrap_or_default(), url.path()))
        .unwrap_or_default();
    let words: Vec<_> = place
        .split(|c: char| !c.is_ascii_alphanumeric())
        .filter(|word| !word.is_empty())
        .collect();
    words
        .join("-")
        .to_ascii_lowercase()
        .chars()
        .take(LONGEST_SLUG)
        .collect()
}

fn extension(body: &Body) -> &'static str {
    let known = [
        ("html", "html"),
        ("markdown", "md"),
        ("json", "json"),
        ("pdf", "pdf"),
        ("png", "png"),
        ("jpeg", "jpg"),
        ("xml", "xml"),
    ];
    let content_type = body.content_type.as_deref().unwrap_or_default();
    let listed = known
        .into_iter()
        .find(|(subtype, _)| content_type.contains(subtype))
        .map(|(_, extension)| extension);
    listed.unwrap_or_else(|| {
        if body.as_text().is_some() {
            "txt"
        } else {
            "bin"
        }
    })
}
