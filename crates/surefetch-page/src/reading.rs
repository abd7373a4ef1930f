//! One page, parsed when it is first needed and never again.

use std::cell::OnceCell;
use std::hash::{DefaultHasher, Hash, Hasher};

use crate::body::Body;
use crate::dom::Document;
use crate::limits::TooComplex;
use crate::links::Base;
use crate::markdown::{Converter, Markup};
use crate::text::shown_text;

/// A page that is being read. All that is asked of it shares one parse.
pub struct Reading<'a> {
    pub(crate) url: &'a str,
    pub(crate) final_url: &'a str,
    pub(crate) body: &'a Body,
    pub(crate) headers: &'a [(String, String)],
    pub(crate) status: Option<u16>,
    document: OnceCell<Result<Document, TooComplex>>,
    base: OnceCell<Base>,
}

impl<'a> Reading<'a> {
    /// The page that was asked for at `url`.
    pub fn new(url: &'a str, body: &'a Body) -> Reading<'a> {
        Reading {
            url,
            final_url: url,
            body,
            headers: &[],
            status: None,
            document: OnceCell::new(),
            base: OnceCell::new(),
        }
    }

    /// Says where redirects led, if that is known.
    #[must_use]
    pub fn found_at(mut self, final_url: Option<&'a str>) -> Reading<'a> {
        self.final_url = final_url.unwrap_or(self.url);
        self
    }

    /// Gives the target's own headers, with their names in lower case; see [`is_telling_header`](crate::is_telling_header).
    #[must_use]
    pub fn with_headers(mut self, headers: &'a [(String, String)]) -> Reading<'a> {
        self.headers = headers;
        self
    }

    /// Gives the answer's status, since one such as 204 is empty on purpose.
    #[must_use]
    pub fn with_status(mut self, status: Option<u16>) -> Reading<'a> {
        self.status = status;
        self
    }

    /// A hash of the text that the page shows. Two fetches of one page differ in their tokens, but seldom in this.
    pub fn likeness(&self) -> Option<u64> {
        let mut hasher = DefaultHasher::new();
        shown_text(self.document().ok()?.root()).hash(&mut hasher);
        Some(hasher.finish())
    }

    /// The whole page as Markdown or plain text.
    pub fn convert(&self, markup: Markup) -> Result<String, TooComplex> {
        let document = self.document()?;
        Converter {
            markup,
            base: self.base(document),
        }
        .convert(document.root())
    }

    pub(crate) fn document(&self) -> Result<&Document, TooComplex> {
        let parse = || Document::of_html(&self.body.as_text().unwrap_or_default());
        self.document
            .get_or_init(parse)
            .as_ref()
            .map_err(|excess| *excess)
    }

    pub(crate) fn base(&self, document: &Document) -> &Base {
        self.base.get_or_init(|| Base::of(document, self.final_url))
    }
}
