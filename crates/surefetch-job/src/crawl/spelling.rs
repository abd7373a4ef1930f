//! Which spellings of a found link name one page. A page's key never depends on this, so these rules may change.

use std::borrow::Cow;

use surefetch::Target;
use url::{Position, Url};

const TRACKER_PREFIXES: [&str; 4] = ["utm_", "mtm_", "pk_", "pr_rec_"];
const TRACKERS: [&str; 26] = [
    "gclid",
    "gbraid",
    "wbraid",
    "dclid",
    "gad_source",
    "srsltid",
    "_ga",
    "_gl",
    "fbclid",
    "igshid",
    "msclkid",
    "yclid",
    "twclid",
    "ttclid",
    "mc_cid",
    "mc_eid",
    "_hsenc",
    "_hsmi",
    "mkt_tok",
    "_pos",
    "_sid",
    "_ss",
    "pr_prod_strat",
    "pr_ref_pid",
    "pr_seq",
    "phpsessid",
];
/// Besides the names that have `page` in them.
const PAGERS: [&str; 7] = ["p", "pg", "offset", "start", "from", "skip", "seite"];

/// One name for all spellings of a link.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Alias(pub [u8; 16]);

impl Alias {
    pub fn of(parts: &[&str]) -> Alias {
        let mut hasher = blake3::Hasher::new();
        for part in parts {
            hasher.update(part.as_bytes()).update(b"\n");
        }
        Alias(
            hasher.finalize().as_bytes()[..16]
                .try_into()
                .expect("BLAKE3 has 32 bytes"),
        )
    }
}

/// A host's site takes in its name without `www`, and all below that.
pub(crate) fn site_of(host: &str) -> &str {
    host.strip_prefix("www.")
        .filter(|rest| rest.contains('.'))
        .unwrap_or(host)
}

/// A URL without what makes no other page: its scheme, `www`, its anchor, its trackers and its parameters' order.
pub(super) struct Folded {
    pub place: String,
    pairs: Vec<String>,
    route: String,
}

impl Folded {
    pub fn of(target: &Target) -> Folded {
        let canonical = target.canonical();
        let url = match &canonical {
            Cow::Borrowed(_) => Cow::Borrowed(target.url()),
            Cow::Owned(text) => Url::parse(text).map_or(Cow::Borrowed(target.url()), Cow::Owned),
        };
        let mut pairs = Vec::from_iter(
            pairs_of(&url)
                .filter(|pair| !is_tracker(pair))
                .map(String::from),
        );
        // The order of one name's values may count.
        pairs.sort_by(|one, other| name_of(one).cmp(name_of(other)));
        Folded {
            place: [
                site_of(target.host()),
                &url[Position::AfterHost..Position::AfterPath],
            ]
            .concat(),
            pairs,
            route: url
                .fragment()
                .filter(|fragment| is_route(fragment))
                .unwrap_or_default()
                .into(),
        }
    }

    /// `options` are those that the link takes over from its row.
    pub fn alias(&self, options: &str) -> Alias {
        Alias::of(&[options, &self.place, &self.pairs.join("&"), &self.route])
    }

    /// The parameters that do more than turn a page.
    pub fn filters(&self) -> Vec<&str> {
        self.pairs
            .iter()
            .map(String::as_str)
            .filter(|pair| !is_pager(pair))
            .collect()
    }
}

fn pairs_of(url: &Url) -> impl Iterator<Item = &str> {
    url.query()
        .unwrap_or_default()
        .split('&')
        .filter(|pair| !pair.is_empty())
}

fn name_of(pair: &str) -> &str {
    pair.split('=').next().unwrap_or_default()
}

fn is_tracker(pair: &str) -> bool {
    let name = name_of(pair).to_ascii_lowercase();
    TRACKERS.contains(&name.as_str())
        || TRACKER_PREFIXES
            .iter()
            .any(|prefix| name.starts_with(prefix))
}

fn is_pager(pair: &str) -> bool {
    let (name, value) = pair.split_once('=').unwrap_or_default();
    let name = name.to_ascii_lowercase();
    let is_size = ["size", "per", "limit"]
        .iter()
        .any(|word| name.contains(word));
    let counts_pages = PAGERS.contains(&name.as_str()) || (name.contains("pag") && !is_size);
    name.contains("cursor") || (counts_pages && value.parse::<u32>().is_ok())
}

/// Such a fragment names another page, which a script shows.
pub(super) fn is_route(fragment: &str) -> bool {
    fragment.contains('/') || fragment.starts_with('!')
}

/// The URL without its anchor and its tracking parameters, if it has any.
pub(crate) fn without_tracking(target: &Target) -> Option<Target> {
    let url = target.url();
    let has_anchor = url.fragment().is_some_and(|fragment| !is_route(fragment));
    if !has_anchor && !pairs_of(url).any(is_tracker) {
        return None;
    }
    let rest = Vec::from_iter(pairs_of(url).filter(|pair| !is_tracker(pair)));
    let mut bare = url.clone();
    bare.set_query((!rest.is_empty()).then(|| rest.join("&")).as_deref());
    bare.set_fragment(url.fragment().filter(|_| !has_anchor));
    bare.try_into().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn folded(url: &str) -> Folded {
        Folded::of(&Target::parse(url).unwrap())
    }

    #[test]
    fn only_what_makes_no_other_page_is_folded() {
        let alias = |url: &str| folded(url).alias("");
        let page = alias("https://shop.example/P/7?a=1&b=2&b=3");
        for same in [
            "http://www.shop.example/P/7?b=2&a=1&b=3",
            "https://SHOP.example:443/%50/7?a=1&utm_source=x&b=2&&b=3&GCLID=1#reviews",
        ] {
            assert_eq!(alias(same), page, "{same}");
        }
        for other in [
            "https://shop.example/p/7?a=1&b=2&b=3",
            "https://shop.example/P/7/?a=1&b=2&b=3",
            "https://shop.example/P/7?a=1&b=3&b=2",
            "https://shop.example/P/7?a=1&b=2&b=3&ref=main",
            "https://shop.example/P/7?a=1&b=2&b=3#/reviews",
            "https://shop.example/P/7?a=1&b=2&b=3#!reviews",
            "https://shop.example:8443/P/7?a=1&b=2&b=3",
            "https://de.shop.example/P/7?a=1&b=2&b=3",
        ] {
            assert_ne!(alias(other), page, "{other}");
        }
    }

    #[test]
    fn turning_a_page_is_no_filter() {
        let url = "https://a.example/?page=2&currentPage=3&offset=40&cursor=ab&per_page=20&from=2027-01-01&page=about";
        assert_eq!(
            folded(url).filters(),
            ["from=2027-01-01", "page=about", "per_page=20"]
        );
    }
}
