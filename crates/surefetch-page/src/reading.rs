//! One page, parsed when it is first needed and never again.

use std::cell::{Cell, OnceCell};
use std::hash::{DefaultHasher, Hash, Hasher};

use serde_json::Value;

use crate::article::{self, ArticlePart, MainContent};
use crate::body::Body;
use crate::dom::Document;
use crate::limits::{self, TooComplex};
use crate::links::Base;
use crate::markdown::{Converter, Markup};
use crate::structured::Structured;
use crate::text::shown_text;

/// A page that is being read. All that is asked of it shares one parse.
pub struct Reading<'a> {
    pub(crate) url: &'a str,
    pub(crate) final_url: &'a str,
    pub(crate) body: &'a Body,
    pub(crate) headers: &'a [(String, String)],
    pub(crate) status: Option<u16>,
    made: Made,
    is_counting_steps: Cell<bool>,
}

#[derive(Default)]
struct Made {
    document: OnceCell<Result<Document, TooComplex>>,
    host: OnceCell<String>,
    base: OnceCell<Base>,
    json: OnceCell<Option<Value>>,
    structured: OnceCell<Structured>,
}

/// How to turn a page into Markdown or plain text.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Conversion {
    /// Which of the two.
    pub markup: Markup,
    /// Leaves out the navigation, comments, advertisements and the like.
    pub main_content: bool,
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
            made: Made::default(),
            is_counting_steps: Cell::new(false),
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

    /// The page as Markdown or plain text. One that is no HTML, such as JSON or a PDF, stays as it is.
    pub fn convert(
        &self,
        Conversion {
            markup,
            main_content,
        }: Conversion,
    ) -> Result<Body, TooComplex> {
        if !self.body.is_html() || self.body.as_text().is_none() {
            return Ok(self.body.clone());
        }
        let converter = Converter::new(markup, self.base());
        let mut text = if main_content {
            self.main_content(markup)?
        } else {
            converter.convert(self.document()?.root())?
        };
        if main_content
            && let Some(title) = self.within_limits(|| self.article_part(ArticlePart::Title))?
        {
            text = format!("{}\n\n{text}", converter.heading(&title));
        }
        text.push('\n');
        Ok(Body {
            bytes: text.into(),
            content_type: Some(markup.content_type().into()),
        })
    }

    fn main_content(&self, markup: Markup) -> Result<String, TooComplex> {
        let content = MainContent::of(self.document()?);
        Converter {
            is_left_out: &content.is_left_out,
            ..Converter::new(markup, self.base())
        }
        .convert(content.top)
    }

    pub(crate) fn article_part(&self, part: ArticlePart) -> Result<Option<String>, TooComplex> {
        let root = self.document()?.root();
        Ok(match part {
            ArticlePart::Text => Some(self.main_content(Markup::Text)?),
            ArticlePart::Markdown => Some(self.main_content(Markup::Markdown)?),
            ArticlePart::Title => article::title(root, self.structured()?),
            ArticlePart::Author => article::author(root, self.structured()?),
            ArticlePart::Published => article::published(root, self.structured()?),
        })
    }

    pub(crate) fn document(&self) -> Result<&Document, TooComplex> {
        let parse = || {
            let text = self.body.as_text().unwrap_or_default();
            let document = if self.body.is_xml() {
                Document::of_xml(&text)
            } else {
                Document::of_html(&text)
            }?;
            if self.is_counting_steps.get() {
                document.start_counting();
            }
            Ok(document)
        };
        self.made
            .document
            .get_or_init(parse)
            .as_ref()
            .map_err(|excess| *excess)
    }

    /// Runs work that a page could make endless. Once its steps are used up the tree looks empty, so it ends soon.
    pub(crate) fn within_limits<T>(
        &self,
        work: impl FnOnce() -> Result<T, TooComplex>,
    ) -> Result<T, TooComplex> {
        if self.is_counting_steps.replace(true) {
            return work();
        }
        let parsed = || {
            self.made
                .document
                .get()
                .and_then(|document| document.as_ref().ok())
        };
        parsed().inspect(|document| document.start_counting());
        let done = work();
        self.is_counting_steps.set(false);
        parsed().map_or(Ok(()), Document::stop_counting)?;
        done
    }

    pub(crate) fn host(&self) -> &str {
        self.made.host.get_or_init(|| {
            url::Url::parse(self.url)
                .ok()
                .and_then(|url| url.host_str().map(Into::into))
                .unwrap_or_default()
        })
    }

    pub(crate) fn base(&self) -> &Base {
        self.made.base.get_or_init(|| {
            Base::of(
                self.body.is_html().then(|| self.document().ok()).flatten(),
                self.final_url,
            )
        })
    }

    /// The answer as JSON. A provider's browser wraps that in a page of its own.
    pub(crate) fn json(&self) -> Result<Option<&Value>, TooComplex> {
        if self.body.bytes.len() > limits::LARGEST_JSON {
            return Err(TooComplex::Json);
        }
        let parse = || {
            if !self.body.is_html() {
                return serde_json::from_str(&self.body.text()).ok();
            }
            let wrapper = self
                .document()
                .ok()?
                .root()
                .elements()
                .find(|element| element.name() == "pre")?;
            serde_json::from_str(&wrapper.raw_text()).ok()
        };
        Ok(self.made.json.get_or_init(parse).as_ref())
    }

    pub(crate) fn structured(&self) -> Result<&Structured, TooComplex> {
        let document = self.document()?;
        Ok(self
            .made
            .structured
            .get_or_init(|| Structured::of(document)))
    }
}
