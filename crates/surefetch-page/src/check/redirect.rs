//! Finds a deep URL that led to its own site's home or login page, or to a section above it.

use url::Url;

const HOME_NAMES: [&str; 5] = ["index", "default", "home", "homepage", "start"];
/// These may follow a country, as in `/ch/de/`.
const LANGUAGES: [&str; 8] = ["en", "de", "fr", "es", "it", "nl", "pt", "ar"];
/// With one of these, as in `/?p=123`, the query names the page.
const ITEM_PARAMETERS: [&str; 7] = ["p", "id", "product", "item", "sku", "route", "page"];
const LOGIN_NAMES: [&str; 11] = [
    "login",
    "log-in",
    "logon",
    "signin",
    "sign-in",
    "sign_in",
    "servicelogin",
    "wp-login",
    "authwall",
    "anmelden",
    "connexion",
];

pub(super) fn led_away(asked: &str, found: &str) -> Option<&'static str> {
    if asked == found {
        return None;
    }
    let asked = Url::parse(asked).ok()?;
    let found = Url::parse(found).ok()?;
    if is_home(&asked) || is_login(&asked) {
        return None;
    }
    if is_login(&found) && site(&asked)? == site(&found)? {
        return Some("the URL led to the site's login page");
    }
    // Another host may be the point of the link, as it is of a short one.
    let is_same_host = bare_host(&asked)? == bare_host(&found)?;
    if !is_same_host || still_names(&found, &asked) {
        None
    } else if is_home(&found) {
        Some("the URL led to the site's home page")
    } else if is_section_above(&found, &asked) {
        Some("the URL led to a section above it")
    } else {
        None
    }
}

/// As `/kitchen` is to `/kitchen/kettle-1234`. A shorter URL that keeps an id or a long name may still be the same page.
fn is_section_above(found: &Url, asked: &Url) -> bool {
    let names_an_item = |name: &String| {
        let digits = name.bytes().filter(u8::is_ascii_digit).count();
        digits >= 3 || name.matches('-').count() >= 2
    };
    let (section, deep) = (names(found), names(asked));
    let Some([dropped]) = deep.strip_prefix(&section[..]) else {
        return false;
    };
    let is_more_of_the_same = dropped.contains('=') || section.iter().any(names_an_item);
    let has_an_id = section.concat().contains(|c: char| c.is_ascii_digit());
    names_an_item(dropped) && !is_more_of_the_same && !has_an_id && found.query().is_none()
}

/// The path's segments in lower case, each without its extension.
fn names(url: &Url) -> Vec<String> {
    let segments = url.path().split('/').filter(|segment| !segment.is_empty());
    segments
        .map(|segment| {
            segment
                .split(['.', ';'])
                .next()
                .unwrap_or(segment)
                .to_ascii_lowercase()
        })
        .collect()
}

fn is_home(url: &Url) -> bool {
    let names = names(url);
    let mut after_locale = names.iter().skip(usize::from(
        names.first().is_some_and(|name| is_locale(name)),
    ));
    let names_an_item = url
        .query_pairs()
        .any(|(name, _)| ITEM_PARAMETERS.contains(&&*name) || name.ends_with("_id"));
    !names_an_item
        && after_locale
            .all(|name| HOME_NAMES.contains(&name.as_str()) || LANGUAGES.contains(&name.as_str()))
}

/// As `de`, `us`, `en-us` or `pt_br`.
fn is_locale(name: &str) -> bool {
    let is_code =
        |part: &str| part.len() == 2 && part.bytes().all(|byte| byte.is_ascii_alphabetic());
    name.len() <= 5 && name.split(['-', '_']).all(is_code) && !["tv", "pc", "vr"].contains(&name)
}

fn is_login(url: &Url) -> bool {
    let subdomain = url.host_str().and_then(|host| host.split('.').next());
    let is_name = |name: &str| LOGIN_NAMES.contains(&name);
    subdomain.is_some_and(is_name) || names(url).iter().rev().take(2).any(|name| is_name(name))
}

/// As `/?product=7` or `/#/p/7` does for `/p/7`.
fn still_names(found: &Url, asked: &Url) -> bool {
    let Some(last) = names(asked).pop() else {
        return false;
    };
    let is_last = |text: &str| text.eq_ignore_ascii_case(&last);
    found.query_pairs().any(|(_, value)| is_last(&value))
        || found
            .fragment()
            .is_some_and(|fragment| fragment.split('/').any(is_last))
}

fn bare_host(url: &Url) -> Option<&str> {
    let host = url.host_str()?;
    Some(
        host.strip_prefix("www.")
            .or(host.strip_prefix("m."))
            .unwrap_or(host),
    )
}

/// The host without its subdomains, near enough: `shop.example`, or `shop.co.uk`.
fn site(url: &Url) -> Option<Vec<&str>> {
    let labels: Vec<_> = url.host_str()?.rsplit('.').collect();
    let has_long_suffix = matches!(labels[..], [country, "co" | "com" | "org" | "net" | "gov" | "ac", ..] if country.len() == 2);
    Some(
        labels
            .into_iter()
            .take(if has_long_suffix { 3 } else { 2 })
            .collect(),
    )
}
