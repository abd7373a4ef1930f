//! One selector as the user writes it: `NAME[][?][@HOST]=CSS[@ATTRIBUTE]`.

use crate::dom::Css;

const LONGEST: usize = 2000;
/// The CSS parser recurses on parentheses.
const MOST_PARENTHESES: usize = 32;
const CHARS_SHOWN: usize = 100;

/// A selector that cannot be used.
#[derive(Clone, Debug, thiserror::Error)]
#[error("the selector `{written}` {fault}")]
pub struct SelectorError {
    written: String,
    fault: Fault,
}

#[derive(Clone, Debug, thiserror::Error)]
pub(super) enum Fault {
    #[error("is over {LONGEST} characters or {MOST_PARENTHESES} parentheses")]
    TooLong,
    #[error("has no name")]
    NoName,
    #[error("needs a name of letters, digits, spaces, - and _")]
    BadName,
    #[error("needs a bare host after the @")]
    BadHost,
    #[error("is not valid CSS after the =")]
    BadCss,
    #[error("names `{0}` a second time")]
    Repeated(String),
}

impl SelectorError {
    pub(super) fn new(written: &str, fault: Fault) -> SelectorError {
        SelectorError {
            written: written.chars().take(CHARS_SHOWN).collect(),
            fault,
        }
    }

    /// What to do about it.
    pub fn hint(&self) -> &'static str {
        match self.fault {
            Fault::TooLong => "shorten it",
            Fault::BadHost => "write it as price@shop.example=.amount",
            Fault::Repeated(_) => "join alternatives with a comma, or name a host",
            Fault::NoName | Fault::BadName | Fault::BadCss => {
                "write NAME=CSS, as in price=.price, link=a.next@href, tags[]=.tag, note?=.note or \
                 price@shop.example=.amount"
            }
        }
    }
}

/// Where a field's value is, on one host or on all.
#[derive(Clone, Debug)]
pub(super) struct Rule {
    pub host: Option<String>,
    pub css: Css,
    pub attribute: Option<String>,
}

pub(super) struct Parsed {
    pub name: String,
    pub is_list: bool,
    pub is_optional: bool,
    pub rule: Rule,
}

pub(super) fn parse(written: &str) -> Result<Parsed, Fault> {
    if written.len() > LONGEST || written.matches('(').count() > MOST_PARENTHESES {
        return Err(Fault::TooLong);
    }
    let (label, source) = written.split_once('=').ok_or(Fault::NoName)?;
    let unmarked = label.replace("[]", "").replace('?', "");
    let (name, host) = match unmarked.split_once('@') {
        Some((name, host)) => (name.trim(), Some(host.trim())),
        None => (unmarked.trim(), None),
    };
    if !is_word(name, "_- ") {
        return Err(Fault::BadName);
    }
    let host = match host {
        Some(host) => Some(
            url::Host::parse(host)
                .map_err(|_| Fault::BadHost)?
                .to_string(),
        ),
        None => None,
    };
    let (css, attribute) = match source.trim().rsplit_once('@') {
        Some((css, attribute)) if is_word(attribute, "_-:") => (css, Some(attribute.into())),
        _ => (source, None),
    };
    let css = Css::parse(css).map_err(|_| Fault::BadCss)?;
    Ok(Parsed {
        name: name.into(),
        is_list: label.contains("[]"),
        is_optional: label.contains('?'),
        rule: Rule {
            host,
            css,
            attribute,
        },
    })
}

fn is_word(text: &str, punctuation: &str) -> bool {
    !text.is_empty()
        && text
            .chars()
            .all(|c| c.is_alphanumeric() || punctuation.contains(c))
}
