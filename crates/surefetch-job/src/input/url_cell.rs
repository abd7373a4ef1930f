//! What counts as a URL in a cell.

use url::{Host, Url};

/// How much a cell looks like a URL.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Likeness {
    None,
    /// `shop.example`, which could as well be `photo.jpg`.
    BareHost,
    Url,
}

pub(super) fn likeness(cell: &str) -> Likeness {
    match read(cell).1 {
        Err(_) => Likeness::None,
        Ok(_) if cell.contains('/') => Likeness::Url,
        Ok(_) => Likeness::BareHost,
    }
}

/// The URL to send, and either its parsed form or why it cannot be used.
pub(super) fn read(cell: &str) -> (String, Result<Url, String>) {
    // Mail and word processors wrap links, and copying picks up invisible characters.
    let text =
        cell.trim_matches(|c: char| c.is_whitespace() || "\"<>“”\u{200b}\u{feff}".contains(c));
    let text = text
        .strip_prefix('\'')
        .map_or(text, |quoted| quoted.trim_end_matches('\''));
    let text = text.trim_end_matches([',', ';']).trim_end_matches('"');
    let before_query = text.split('?').next().unwrap_or_default();
    let has_scheme = before_query.contains("://");
    let url = if has_scheme {
        text.into()
    } else {
        format!("https://{}", text.trim_start_matches("//"))
    };
    let target = match surefetch::parse_url(&url) {
        _ if text.is_empty() => Err("the URL is missing".into()),
        Ok(_) if before_query.contains(char::is_whitespace) || text.contains(" http") => {
            Err("not a usable URL: it holds a space; give one URL in each row, and write a space in it as %20".into())
        }
        Ok(_) if text.ends_with("...") || text.ends_with('…') => {
            Err("not a usable URL: it is cut short; write it out in the cell, since a link behind it is not read"
                .into())
        }
        Ok(parsed) if matches!(parsed.host_str(), Some("http" | "https")) => {
            Err("not a usable URL: it has its scheme twice".into())
        }
        Ok(parsed) if has_scheme || names_a_site(&parsed, text) => Ok(parsed),
        Err(error) if has_scheme => Err(error.to_string()),
        _ => Err("not a usable URL: it should look like https://shop.example/page".into()),
    };
    (if target.is_ok() { url } else { cell.into() }, target)
}

/// Whether text with no scheme is an address, and not a word, a price or an e-mail address.
fn names_a_site(url: &Url, text: &str) -> bool {
    let is_label = |label: &str| {
        !label.is_empty()
            && label
                .chars()
                .all(|c| c.is_ascii_alphanumeric() || "-_".contains(c))
    };
    let is_site = match url.host() {
        Some(Host::Domain(name)) => name.rsplit_once('.').is_some_and(|(_, top)| {
            name.split('.').all(is_label)
                && top.len() > 1
                && (top.starts_with("xn--") || !top.contains(|c: char| !c.is_alphabetic()))
        }),
        Some(address) => text.starts_with(&address.to_string()),
        None => false,
    };
    is_site && url.username().is_empty() && !text.starts_with(['/', '\\']) | text.starts_with("//")
}
