//! The tools' arguments. Their schemas are derived from these types, so the comments here are what a host reads.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};
use surefetch::{Client, Format, PageCheck, PageOptions, Tier};
use surefetch_job::{Follow, Outcome, Shape};
use surefetch_page::{Conversion, SelectorError, Selectors};

use super::error::ToolError;

const DEFAULT_CHARS: usize = 20_000;
const MOST_CHARS: usize = 200_000;

#[derive(Deserialize, JsonSchema)]
pub(super) struct UrlArgument {
    /// The page's http or https URL.
    pub url: String,
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct PageIdArgument {
    /// From an earlier fetch, extract or job_results.
    pub page_id: String,
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct JobIdArgument {
    /// From start_job.
    pub job_id: String,
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct JobArguments {
    /// The URLs, up to 100,000. A repeated one is fetched once.
    pub urls: Vec<String>,
    /// The job's spend cap, such as 2usd or 500credits.
    pub max_spend: String,
    /// From an earlier start_job, to give that job an edited list.
    pub job_id: Option<String>,
    /// Buy this job's stored pages again if they are older than this, such as 7d.
    pub refresh_older_than: Option<String>,
}

/// Which links a job follows.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub(super) struct FollowArguments {
    /// CSS selectors for links to follow from these URLs on the same site, such as a or a.next.
    follow: Vec<String>,
    /// With follow, a regular expression. Only the pages whose URL has a match get fields and a record.
    #[serde(rename = "match")]
    pattern: Option<String>,
    /// With follow, how many links may lie between a given URL and a page.
    max_depth: Option<u64>,
    /// With follow, the most pages to take.
    max_pages: Option<u64>,
    /// With follow, also take the links that robots.txt disallows.
    ignore_robots: bool,
}

impl FollowArguments {
    pub fn rules(self) -> Result<Option<Follow>, ToolError> {
        let mut follow = Follow::default();
        follow.pattern = self.pattern;
        follow.max_depth = self.max_depth;
        follow.max_pages = self.max_pages;
        follow.ignores_robots = self.ignore_robots;
        if self.follow.is_empty() {
            return if follow == Follow::default() {
                Ok(None)
            } else {
                Err(ToolError::NothingToFollow)
            };
        }
        follow.links = self.follow;
        Ok(Some(follow))
    }
}

/// Which records to give, and in which form.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub(super) struct ResultsArguments {
    /// Give a table of each row's URL, outcome and fields, in place of whole records. A row's page_id is job_id/row.
    pub compact: bool,
    /// Give only the rows with one of these outcomes: ok, parse_failed, stale, failed, unconfirmed, invalid, pending.
    #[schemars(with = "Vec<String>")]
    pub outcome: Vec<Outcome>,
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct MapArguments {
    /// Any URL of the site, or that of one sitemap.
    pub url: String,
    /// A regular expression. Only the URLs that have a match for it are given.
    #[serde(rename = "match")]
    pub pattern: Option<String>,
    /// The most that the site's sitemaps may cost today, such as 50credits.
    pub max_spend: String,
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct RefreshArgument {
    /// Buy the page again even if it was bought in the last ten minutes.
    #[serde(default)]
    pub refresh: bool,
}

/// What counts as a good page, and what to do about a bad one.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub(super) struct QualityArguments {
    /// Buy a dearer tier if the page is blocked, empty, rejected or lacks a selected field. Each site's cheapest tier is learnt.
    pub escalate: Option<bool>,
    /// CSS selectors that a good page has a match for.
    require: Vec<String>,
    /// CSS selectors that a good page has no match for.
    reject: Vec<String>,
    /// Take any page as good, even one that looks like a challenge or an empty shell.
    no_page_check: bool,
}

impl QualityArguments {
    /// These arguments on top of the server's own options.
    pub fn check(&self, server: &PageCheck) -> Result<PageCheck, SelectorError> {
        let required: Vec<_> = server
            .required()
            .map(String::from)
            .chain(self.require.clone())
            .collect();
        let rejected: Vec<_> = server
            .rejected()
            .map(String::from)
            .chain(self.reject.clone())
            .collect();
        PageCheck::of(
            !server.is_off() && !self.no_page_check,
            &required,
            &rejected,
        )
    }

    /// The dearest tier that may be bought. The server's own ceiling holds.
    pub fn ceiling(&self, client: &Client) -> Option<Tier> {
        let own = client.escalation().map(|escalation| escalation.ceiling);
        match self.escalate {
            None => own,
            Some(false) => None,
            Some(true) => own.or(Some(Tier::RenderPremium)),
        }
    }
}

/// Which page to get.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub(super) struct PageArguments {
    /// Let the provider escalate until a setup works. Can cost many times more.
    auto: bool,
    /// Render in a browser. Costs about five times more.
    render: bool,
    /// Use residential addresses. Costs about ten times more.
    premium: bool,
    /// Two letters, such as de. Usually needs premium.
    country: Option<String>,
    /// A CSS selector to wait for. Needs render.
    wait_for: Option<String>,
    /// Headers for the site, by name.
    headers: Map<String, Value>,
    /// The provider's own parameters, by name.
    params: Map<String, Value>,
}

impl PageArguments {
    pub fn into_options(self) -> PageOptions {
        let mut options = PageOptions::default();
        options.auto = self.auto;
        options.render = self.render;
        options.premium = self.premium;
        options.country = self.country;
        options.wait_for = self.wait_for;
        for (name, value) in self.params {
            options.set_param(name, value);
        }
        for (name, value) in self.headers {
            let text = match value {
                Value::String(text) => text,
                other => other.to_string(),
            };
            options.headers.push((name, text));
        }
        options
    }
}

/// What to take from a page.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub(super) struct ViewArguments {
    /// Default markdown.
    #[schemars(with = "Option<String>", extend("enum" = ["markdown", "html", "text", "pdf", "screenshot"]))]
    pub format: Option<Format>,
    /// Fields to return in place of the page, each NAME=SELECTOR: price=.price, link=a.next@href, tags[]=.tag (all matches), note?=.note (optional). Besides CSS: xpath(...), json($.a), ld(Product.sku), product(price|currency|name|sku|gtin|brand|availability), article(text|title|author|published). Steps follow ->: number, url, html, markdown, re(...), json(...).
    select: Vec<String>,
    /// A selector whose every match is an item with its own fields.
    each: Option<String>,
    /// Leave the navigation, comments and the like out of Markdown or text.
    main_content: bool,
}

impl ViewArguments {
    pub fn selectors(&self) -> Result<Selectors, SelectorError> {
        Selectors::parse(&self.select)?.for_each(self.each.as_deref())
    }

    pub fn conversion(&self) -> Option<Conversion> {
        Shape::conversion_to(self.format.unwrap_or(Format::Markdown), self.main_content)
    }

    pub fn names_a_form(&self) -> bool {
        self.format.is_some() || self.main_content
    }

    /// Markdown and text are made here from HTML, so that fields can be taken from the same page later.
    pub fn format_to_buy(&self) -> Format {
        if self.conversion().is_some() {
            Format::Html
        } else {
            self.format.unwrap_or_default()
        }
    }
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct LengthArgument {
    /// The most characters to return. Default 20000, at most 200000.
    max_chars: Option<usize>,
}

impl LengthArgument {
    pub fn max_chars(&self) -> usize {
        self.max_chars.unwrap_or(DEFAULT_CHARS).clamp(1, MOST_CHARS)
    }
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct OffsetArgument {
    /// Where to go on: the next_offset of the last result. Default 0.
    #[serde(default)]
    pub offset: usize,
}
