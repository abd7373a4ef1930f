//! Why a selector cannot be used, and where.

use super::syntax::{LONGEST, MOST_BRACKETS};

const CHARS_SHOWN: usize = 100;
const CHARS_AT_THE_PLACE: usize = 20;

/// A selector that cannot be used.
#[derive(Clone, Debug, thiserror::Error)]
#[error("the selector `{written}` {fault}{place}")]
pub struct SelectorError {
    written: String,
    fault: Fault,
    place: String,
}

#[derive(Clone, Debug, thiserror::Error)]
pub(super) enum Fault {
    #[error("is over {LONGEST} characters or {MOST_BRACKETS} parentheses")]
    TooLong,
    #[error("has no name")]
    NoName,
    #[error("needs a name of letters, digits, spaces, - and _")]
    BadName,
    #[error("needs a bare host after the @")]
    BadHost,
    #[error("is not valid CSS")]
    BadCss,
    #[error("has an ending that is neither ::text nor ::attr(NAME)")]
    UnknownEnding,
    #[error("has a path where CSS is due")]
    BarePath,
    #[error("lacks a closing parenthesis")]
    Unclosed,
    #[error("is not valid XPath 1.0 ({0})")]
    BadXPath(String),
    #[error("is not a valid JSON path ({0})")]
    BadJsonPath(String),
    #[error("needs a type and then names, with dots between them")]
    BadLdPath,
    #[error("is not a valid pattern ({0})")]
    BadPattern(String),
    #[error("has the unknown source `{0}`")]
    UnknownSource(String),
    #[error("asks for none of {}", .0.join(", "))]
    UnknownPart(Vec<&'static str>),
    #[error("has an unknown step")]
    UnknownStep,
    #[error("needs an element, and has none")]
    NeedsAnElement,
    #[error("makes items, but product(...) reads a whole page")]
    ProductOfItem,
    #[error("names `{0}` a second time")]
    Repeated(String),
}

/// A fault, and how many bytes come before it.
pub(super) struct Mistake {
    fault: Fault,
    at: usize,
}

impl Fault {
    pub fn at(self, at: usize) -> Mistake {
        Mistake { fault: self, at }
    }
}

impl Mistake {
    pub fn within(self, written: &str) -> SelectorError {
        let (before, rest) = written.split_at(written.floor_char_boundary(self.at));
        let place = match (before.chars().count(), rest) {
            (0, _) => String::new(),
            (_, "") => " at its end".into(),
            (count, _) => format!(
                " at character {}, `{}`",
                count + 1,
                String::from_iter(rest.chars().take(CHARS_AT_THE_PLACE))
            ),
        };
        SelectorError {
            written: written.chars().take(CHARS_SHOWN).collect(),
            fault: self.fault,
            place,
        }
    }
}

impl SelectorError {
    /// What to do about it.
    pub fn hint(&self) -> &'static str {
        match self.fault {
            Fault::TooLong => "shorten it",
            Fault::BadHost => "write it as price@shop.example=.amount",
            Fault::Repeated(_) => "join alternatives with a comma, or name a host",
            Fault::NoName | Fault::BadName | Fault::BadCss | Fault::UnknownEnding => {
                "write NAME=CSS, as in price=.price, link=a.next@href, tags[]=.tag, note?=.note or price@shop.example=.amount"
            }
            Fault::BarePath | Fault::UnknownSource(_) => {
                "a source is CSS, xpath(...), json(...), ld(...), product(...) or article(...)"
            }
            Fault::ProductOfItem => "select each item's own value, as in 'price=.price -> number'",
            Fault::Unclosed => "add it",
            Fault::BadXPath(_) => r#"write it as xpath(//th[.="Weight"]/following-sibling::td)"#,
            Fault::BadJsonPath(_) => "write it as json($.data.price), or json($['odd-name'][0])",
            Fault::BadLdPath => "write it as ld(Product.offers.price)",
            Fault::BadPattern(_) => {
                r"write it as re(\d+), with no look-around and no back-references"
            }
            Fault::UnknownPart(_) => "choose one of those",
            Fault::UnknownStep => "a step is number, url, html, markdown, re(...) or json(...)",
            Fault::NeedsAnElement => "put `html` right after CSS or XPath that finds an element",
        }
    }
}
