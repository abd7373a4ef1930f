//! Finds a page whose title says that it is missing. Such a page often shows other products, with their prices.

use memchr::memmem;

use crate::reading::Reading;

const LONGEST_TITLE: usize = 200;
/// A part of the title must be just one of these, with or without `404` and `error`.
const NOTICES: [&str; 16] = [
    "not found",
    "page not found",
    "product not found",
    "item not found",
    "seite nicht gefunden",
    "produkt nicht gefunden",
    "page introuvable",
    "page non trouvée",
    "página no encontrada",
    "página não encontrada",
    "pagina non trovata",
    "pagina niet gevonden",
    "nie znaleziono strony",
    "страница не найдена",
    "ページが見つかりません",
    "页面不存在",
];

pub(super) fn find(page: &Reading<'_>) -> Option<&'static str> {
    let title = title(&page.body.bytes)?.to_lowercase();
    let is_notice = |part: &str| {
        let words = part
            .split_whitespace()
            .filter(|word| !["404", "error", "oops", "sorry"].contains(word));
        NOTICES.contains(&Vec::from_iter(words).join(" ").as_str())
    };
    let says_so = title
        .split(['|', '-', '–', '—', '·', ':', '!', '.', ',', '(', ')'])
        .any(is_notice);
    (says_so && page.body.is_html() && !is_about_missing_pages(page.url))
        .then_some("the page's title says that it was not found")
}

/// Read from the bytes, so that an ordinary page is not parsed for it.
fn title(html: &[u8]) -> Option<&str> {
    let start = memmem::find(html, b"<title")?;
    let element = &html[start..html.len().min(start + LONGEST_TITLE)];
    let text = element.split(|byte| matches!(byte, b'<' | b'>')).nth(2)?;
    str::from_utf8(text).ok()
}

/// An article on this very error has it in its address.
fn is_about_missing_pages(url: &str) -> bool {
    let url = url.to_lowercase();
    url.split(|c: char| !c.is_alphanumeric())
        .any(|word| word == "404" || word == "found")
}
