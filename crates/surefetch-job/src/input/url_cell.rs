//! What counts as a URL in a cell.

use surefetch::Target;
use url::{Host, Url};

const URL_NAMES: [&str; 9] = [
    "url", "urls", "link", "links", "uri", "href", "address", "website", "page",
];

/// No top-level domain is one of these, so `item-5.html` is a file and not a site.
#[rustfmt::skip]
const FILE_ENDINGS: [&str; 28] = [
    "html", "htm", "shtml", "xhtml", "php", "asp", "aspx", "jsp", "cfm", "cgi", "xml", "json", "txt", "csv",
    "pdf", "doc", "docx", "xls", "xlsx", "jpg", "jpeg", "png", "gif", "webp", "svg", "css", "js", "action",
];

/// How much a cell looks like a URL.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Likeness {
    None,
    /// `shop.example`, which could as well be `photo.jpg`.
    BareHost,
    Url,
}

pub(super) fn likeness(cell: &str) -> Likeness {
    match read(cell) {
        Err(_) => Likeness::None,
        Ok(_) if cell.contains('/') => Likeness::Url,
        Ok(_) => Likeness::BareHost,
    }
}

pub(super) fn is_picture(cell: &str) -> bool {
    let path = cell.split(['?', '#']).next().unwrap_or_default();
    let ending = path.rsplit('.').next().unwrap_or_default();
    ["jpg", "jpeg", "png", "gif", "webp", "avif", "svg"]
        .iter()
        .any(|known| ending.eq_ignore_ascii_case(known))
}

/// Whether a cell stands where a URL should, and is no column's name.
pub(super) fn is_in_place_of_a_url(cell: &str) -> bool {
    const PLACEHOLDERS: [&str; 11] = [
        "", "-", "–", "?", "n/a", "#n/a", "na", "none", "null", "tbd", "missing",
    ];
    let cell = cell.to_lowercase();
    let ending = cell.rsplit_once('.').map(|(_, ending)| ending);
    PLACEHOLDERS.contains(&cell.as_str())
        || cell.starts_with('/')
        || ending.is_some_and(|ending| FILE_ENDINGS.contains(&ending))
}

/// Whether a header's cell says that its column holds the URLs.
pub(super) fn is_url_name(name: &str) -> bool {
    URL_NAMES
        .iter()
        .any(|known| name.trim_matches(['"', ':']).eq_ignore_ascii_case(known))
}

/// Whether a cell is a URL, and not a column's name such as `Amazon.de` or `product.url`.
pub(super) fn is_url_and_no_name(cell: &str) -> bool {
    match likeness(cell) {
        Likeness::None => false,
        Likeness::BareHost => {
            let ending = cell.rsplit('.').next().unwrap_or_default();
            !cell.starts_with(char::is_uppercase) && !is_url_name(ending)
        }
        Likeness::Url => true,
    }
}

/// The URL to send and its parsed form, or why the cell cannot be used.
pub(super) fn read(cell: &str) -> Result<(String, Target), String> {
    let unusable = |why: &str| Err(format!("not a usable URL: {why}"));
    let text = unwrapped(cell);
    if text.is_empty() {
        return Err("the URL is missing".into());
    }
    let before_query = text.split('?').next().unwrap_or_default();
    let has_scheme = before_query.contains("://");
    let url = if has_scheme {
        text.into()
    } else {
        format!("https://{}", text.trim_start_matches("//"))
    };
    match Target::parse(&url) {
        Ok(_) if before_query.contains(char::is_whitespace) || text.contains(" http") => {
            unusable("it holds a space; give one URL in each row, and write a space in it as %20")
        }
        Ok(_) if joins_urls(text) => unusable("it holds several; give one URL in each row"),
        Ok(_) if text.ends_with("...") || text.ends_with('…') => {
            unusable("it is cut short, so write it out")
        }
        Ok(target) if matches!(target.host(), "http" | "https") => {
            unusable("it has its scheme twice")
        }
        Ok(target) if has_scheme || names_a_site(target.url(), text) => Ok((url, target)),
        Err(error) if has_scheme => Err(error.to_string()),
        _ => unusable("it should look like https://shop.example/page"),
    }
}

/// As `a,b` does, and a URL that takes others as a parameter does not.
fn joins_urls(text: &str) -> bool {
    let starts = text
        .match_indices("http://")
        .chain(text.match_indices("https://"));
    let second_start = starts.map(|(at, _)| at).filter(|&at| at > 0).min();
    second_start.is_some_and(|at| text[..at].ends_with([',', ';', '|']))
}

/// Whether a link only repeats its text, as those do that a spreadsheet makes by itself.
pub(super) fn is_same_address(text: &str, link: &str) -> bool {
    let bare = |cell: &str| {
        let (_, target) = read(cell).ok()?;
        Some(
            target
                .canonical()
                .split_once("://")?
                .1
                .trim_end_matches('/')
                .to_owned(),
        )
    };
    bare(text).is_some() && bare(text) == bare(link)
}

/// Mail and word processors wrap links, and copying picks up invisible characters.
fn unwrapped(cell: &str) -> &str {
    let comment = cell.find(" #").or(cell.find("\t#"));
    let cell = match comment {
        Some(at) if cell[..at].contains("://") => &cell[..at],
        _ => cell,
    };
    let mut text =
        cell.trim_matches(|c: char| c.is_whitespace() || "\"<>“”\u{200b}\u{feff}".contains(c));
    if let Some(quoted) = text.strip_prefix('\'') {
        text = quoted.trim_end_matches('\'');
    }
    text.trim_end_matches([',', ';']).trim_end_matches('"')
}

/// Whether text with no scheme is an address, and not a word, a price, a path or an e-mail address.
fn names_a_site(url: &Url, text: &str) -> bool {
    let is_path = text.starts_with(['/', '\\']) && !text.starts_with("//");
    if is_path || !url.username().is_empty() {
        return false;
    }
    match url.host() {
        Some(Host::Domain(name)) => is_domain(name),
        Some(address) => text.starts_with(&address.to_string()),
        None => false,
    }
}

fn is_domain(name: &str) -> bool {
    let Some((_, top)) = name.rsplit_once('.') else {
        return false;
    };
    let is_label = |label: &str| {
        !label.is_empty()
            && label
                .chars()
                .all(|c| c.is_ascii_alphanumeric() || "-_".contains(c))
    };
    let is_top_level =
        top.len() > 1 && (top.starts_with("xn--") || top.chars().all(char::is_alphabetic));
    is_top_level && !FILE_ENDINGS.contains(&top) && name.split('.').all(is_label)
}
