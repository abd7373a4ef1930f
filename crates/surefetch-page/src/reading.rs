//! One page, parsed when it is first needed and never again.

use std::cell::OnceCell;

use crate::body::Body;
use crate::dom::Document;
use crate::limits::TooComplex;
use crate::links::Base;
use crate::markdown::{Converter, Markup};

/// A page that is being read. All that is asked of it shares one parse.
pub struct Reading<'a> {
    pub(crate) url: &'a str,
    pub(crate) final_url: &'a str,
    pub(crate) body: &'a Body,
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
