//! A sitemap that was saved as a file, as a list.

use std::io::Read;
use std::path::Path;

use surefetch_page::{Body, Sitemap, SitemapPage};

use super::error::{Fault, Result};
use super::gzip::unpacked;

/// Comments and a style sheet's name may come before the root.
const START_BYTES: u64 = 4096;

/// Its pages, or `None` if the file is of another kind.
pub(super) fn pages(path: &Path) -> Result<Option<Vec<SitemapPage>>> {
    let mut file = unpacked(path)?;
    let mut bytes = Vec::new();
    file.by_ref().take(START_BYTES).read_to_end(&mut bytes)?;
    if !Sitemap::may_begin_with(&bytes) {
        return Ok(None);
    }
    file.take(Sitemap::LARGEST as u64).read_to_end(&mut bytes)?;
    let sitemap = Sitemap::read(&Body {
        bytes: bytes.into(),
        content_type: None,
    })?;
    if !sitemap.sitemaps.is_empty() {
        return Err(Fault::SitemapIndex);
    }
    if sitemap.is_cut_short {
        return Err(Fault::SitemapCutShort);
    }
    Ok(Some(sitemap.pages))
}
