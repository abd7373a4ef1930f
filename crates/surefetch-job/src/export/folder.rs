//! A file for each page, under a name that is safe on any system and the same on every export.

use std::path::Path;

use serde::Serialize;
use surefetch::{Body, Target};

use crate::error::Result;
use crate::json::to_json;
use crate::model::record::Record;
use crate::records::{Entry, Versions};

const LONGEST_SLUG: usize = 80;

#[derive(Serialize)]
struct IndexLine<'a> {
    #[serde(flatten)]
    record: &'a Record,
    file: Option<String>,
}

/// Writes the page's file, and returns its line of the index.
pub(super) fn write_page(
    folder: &Path,
    entry: &Entry,
    record: &Record,
    versions: Versions,
) -> Result<Vec<u8>> {
    let mut file = None;
    if let (Some(page), Some(stored), Some(body)) = (entry.page, &entry.body, &record.body) {
        let mut name = format!("{}-{}", slug(&record.url), hex::encode(&page.key.0[..8]));
        if versions == Versions::History {
            name = format!("{name}-{}", stored.attempt);
        }
        name = format!("{name}.{}", extension(body));
        if entry.is_first() {
            replace(&folder.join(&name), &body.bytes)?;
        }
        file = Some(name);
    }
    Ok(format!("{}\n", to_json(&IndexLine { record, file })).into())
}

/// It is not synced, which would be slow for many pages. A draft that a kill leaves is used up by the next export.
fn replace(path: &Path, bytes: &[u8]) -> std::io::Result<()> {
    let draft = path.with_added_extension("part");
    std::fs::write(&draft, bytes)?;
    std::fs::rename(draft, path)
}

/// The host and path in plain letters. The query and any credentials stay out.
fn slug(url: &str) -> String {
    // Every spelling of a URL must give one name, since the page is written once.
    let canonical = Target::parse(url)
        .ok()
        .and_then(|target| url::Url::parse(&target.canonical()).ok());
    let Some(url) = canonical else {
        return String::new();
    };
    let place = format!("{}{}", url.host_str().unwrap_or_default(), url.path());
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
