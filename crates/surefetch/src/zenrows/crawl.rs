//! Crawl: ZenRows explores a site from one URL. Every page that it opens costs up to 25 credits.

use http::Method;
use serde::{Deserialize, Serialize};

use super::api::{Api, Other};
use crate::attempt::Resend;
use crate::error::Error;
use crate::money::Quote;
use crate::page::Page;
use crate::phrase;
use crate::phrase::Setting;
use crate::request::{Format, Target};

const MOST_PAGES: u32 = 100_000;
const MOST_CREDITS_PER_PAGE: u32 = 25;

/// A crawl to create.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct NewCrawl {
    /// Where to start. The crawl keeps to this domain, and this URL is not among its results.
    pub url: String,
    /// The most pages to open. It is the only limit on cost, so it is always sent.
    pub max_pages: u32,
    /// The most URLs to keep. ZenRows' default is 100.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_items: Option<u32>,
    /// The most link hops.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub depth: Option<u32>,
    /// Only URLs that hold one of these substrings are kept or followed.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub include_patterns: Vec<String>,
    /// URLs that hold one of these substrings are left out.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub exclude_patterns: Vec<String>,
    /// HTML or Markdown, to fetch each kept page too. Without it, the crawl gives URLs only.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub output_format: Option<Format>,
}

impl NewCrawl {
    /// A crawl that opens at most `max_pages` pages.
    pub fn new(url: impl Into<String>, max_pages: u32) -> NewCrawl {
        NewCrawl {
            url: url.into(),
            max_pages,
            max_items: None,
            depth: None,
            include_patterns: Vec::new(),
            exclude_patterns: Vec::new(),
            output_format: None,
        }
    }

    /// The least and the most that it costs if it opens every page that it may.
    pub fn quote(&self) -> Quote {
        Quote::credits(
            self.max_pages,
            Some(self.max_pages.saturating_mul(MOST_CREDITS_PER_PAGE)),
        )
    }

    /// Refuses what ZenRows would.
    pub fn check(&self) -> Result<(), Error> {
        Target::parse(&self.url)?;
        for (name, count) in [
            ("max_pages", Some(self.max_pages)),
            ("max_items", self.max_items),
            ("depth", self.depth),
        ] {
            if count.is_some_and(|count| !(1..=MOST_PAGES).contains(&count)) {
                return Err(Error::bad_option(phrase![
                    Setting(name),
                    " must be from 1 to 100,000"
                ]));
            }
        }
        if !matches!(
            self.output_format,
            None | Some(Format::Html | Format::Markdown)
        ) {
            return Err(Error::bad_option("a crawl's format is html or markdown"));
        }
        Ok(())
    }
}

/// A crawl's state.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Crawl {
    /// Its id.
    pub crawl_id: String,
    /// `running`; anything else has ended: `completed`, `stopped` or `failed`.
    pub status: String,
    /// `user`, or `max_items` or `max_pages` when the site was not exhausted.
    pub stop_reason: Option<String>,
    /// `{code, detail}`. With `stopped`, it means that the credits ran out.
    pub error: Option<Other>,
    /// Everything else, such as `coverage`.
    #[serde(flatten)]
    pub other: Other,
}

impl Crawl {
    /// Whether it is over.
    pub fn has_ended(&self) -> bool {
        self.status != "running"
    }

    /// Whether it ran to its end. One that stopped for lack of credits did not.
    pub fn is_success(&self) -> bool {
        self.status == "completed" && self.error.is_none()
    }
}

/// A URL that a crawl kept.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Found {
    /// The URL.
    pub url: String,
    /// `pending`, `fetched` or `failed`. Absent when the crawl gives URLs only.
    pub content_status: Option<String>,
    content_url: Option<String>,
}

/// The Crawl calls; see [`Api::crawl`].
#[derive(Clone, Copy, Debug)]
pub struct Crawls<'a>(&'a Api);

impl Api {
    /// Crawl: a site explored from one URL.
    pub fn crawl(&self) -> Crawls<'_> {
        Crawls(self)
    }
}

impl Crawls<'_> {
    /// Starts a crawl. Keep `key` until this returns, and pass the same one after a crash. A 429 is never retried.
    pub async fn create(self, crawl: &NewCrawl, key: &str) -> Result<Crawl, Error> {
        crawl.check()?;
        let outgoing = self.0.request(Method::POST, &["crawls"])?.json(crawl);
        self.0.start_work(outgoing, key, crawl.quote().high).await
    }

    /// Every crawl, newest first.
    pub async fn list(self) -> Result<Vec<Crawl>, Error> {
        self.0
            .list(
                self.0
                    .request(Method::GET, &["crawls"])?
                    .query("limit", "100"),
                "crawls",
                |_| false,
            )
            .await
    }

    /// One crawl's state.
    pub async fn get(self, id: &str) -> Result<Crawl, Error> {
        let outgoing = self
            .0
            .request(Method::GET, &["crawls", id])?
            .query("limit", "1");
        let mut crawl: Crawl = self.0.json(outgoing, Resend::Allowed).await?;
        crawl
            .other
            .retain(|member, _| member != "results" && member != "next_cursor");
        Ok(crawl)
    }

    /// The URLs kept so far. After a stop, pages in flight can add more for up to ten minutes.
    pub async fn results(self, id: &str) -> Result<Vec<Found>, Error> {
        let outgoing = self.0.request(Method::GET, &["crawls", id])?;
        self.0
            .list(outgoing, "results", |page| {
                page["status"] != "completed" && page["status"] != "failed"
            })
            .await
    }

    /// A kept URL's page, if it has been fetched. It is free.
    pub async fn content(self, found: &Found) -> Result<Option<Page>, Error> {
        match &found.content_url {
            Some(link) => self.0.follow(&self.0.route.url, link).await.map(Some),
            None => Ok(None),
        }
    }

    /// Stops a crawl for good. `crawl_busy` is retried, since the crawl is then still spending.
    pub async fn stop(self, id: &str) -> Result<Crawl, Error> {
        let stopped = self
            .0
            .json(
                self.0.request(Method::POST, &["crawls", id, "stop"])?,
                Resend::Allowed,
            )
            .await;
        stopped.map_err(|error| {
            if error.is_transient() {
                error.with_hint("the crawl may still be spending, so stop it again")
            } else {
                error
            }
        })
    }
}
