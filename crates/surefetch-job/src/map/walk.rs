//! From `robots.txt` down through the sitemaps.

use std::collections::HashSet;

use regex::Regex;
use surefetch::{CancellationToken, Client, Format, PageOptions, Target};
use surefetch_page::{Robots, Selectors, Sitemap, is_within};
use tokio::runtime::Handle;
use url::Url;

use super::findings::{Sieve, SiteMap, UnreadFile};
use crate::crawl::site_of;
use crate::error::{Error, Result};
use crate::input::List;
use crate::launch::JobSpec;
use crate::model::record::{Outcome, Record};
use crate::model::terms::Terms;
use crate::store::Address;

/// Where a site that names no sitemap may have one. They are tried in turn, since a 404 may be charged.
const USUAL_PATHS: [&str; 2] = ["/sitemap.xml", "/sitemap_index.xml"];
/// The protocol allows two.
const MOST_LEVELS: usize = 5;

/// A map as its user describes it.
#[non_exhaustive]
pub struct MapSpec {
    /// Where its files are kept.
    pub address: Address,
    /// At which tier, and with which options, its files are fetched.
    pub options: PageOptions,
    /// What it may spend. By default each file is bought once a day, and the cap covers the day.
    pub terms: Terms,
    /// No more sitemaps than this are bought.
    pub most_sitemaps: usize,
    /// Stops sending. The files in flight are waited for.
    pub stop: CancellationToken,
    /// Stops at once.
    pub abort: CancellationToken,
    start: Url,
    pattern: Option<Regex>,
}

/// Takes each URL that is found.
type Give<'a> = &'a mut dyn FnMut(&str) -> std::io::Result<()>;

impl MapSpec {
    /// The default of [`MapSpec::most_sitemaps`].
    pub const MOST_SITEMAPS: usize = 1000;

    /// `site` is any URL of the site, or that of one sitemap. Only the URLs that match `pattern` are given.
    pub fn new(address: Address, site: &str, pattern: Option<&str>) -> Result<MapSpec> {
        let start = List::target_of(site).ok_or(Error::BadSite)?.url().clone();
        let terms = Terms {
            every: "1d".parse().ok(),
            ..Terms::default()
        };
        Ok(MapSpec {
            address,
            options: PageOptions::default(),
            terms,
            most_sitemaps: MapSpec::MOST_SITEMAPS,
            stop: CancellationToken::new(),
            abort: CancellationToken::new(),
            start,
            pattern: pattern.map(Regex::new).transpose()?,
        })
    }

    /// Fetches on `runtime`, and blocks until it has given every URL or is stopped.
    pub fn run(&self, client: &Client, runtime: &Handle, give: Give<'_>) -> Result<SiteMap> {
        let mut walk = Walk {
            spec: self,
            client,
            runtime,
            give,
            sieve: Sieve::new(self.pattern.clone()),
            files: HashSet::new(),
            map: SiteMap::default(),
        };
        walk.sieve
            .add_host(self.start.host_str().unwrap_or_default());
        let named = if is_sitemap(&self.start) {
            vec![self.start.to_string()]
        } else {
            walk.read_robots()?
        };
        let must_guess = named.is_empty();
        walk.descend(named)?;
        if must_guess {
            walk.guess()?;
        }
        Ok(walk.map)
    }
}

fn is_sitemap(url: &Url) -> bool {
    let name = url
        .path()
        .rsplit('/')
        .next()
        .unwrap_or_default()
        .to_ascii_lowercase();
    let has_ending = [".xml", ".gz", ".rss", ".atom"]
        .iter()
        .any(|ending| name.ends_with(ending));
    has_ending || (name.contains("sitemap") && !name.contains(".htm"))
}

struct Walk<'a> {
    spec: &'a MapSpec,
    client: &'a Client,
    runtime: &'a Handle,
    give: Give<'a>,
    sieve: Sieve,
    /// The sitemaps that have been asked for, so that an index that loops comes to an end.
    files: HashSet<String>,
    map: SiteMap,
}

impl Walk<'_> {
    fn read_robots(&mut self) -> Result<Vec<String>> {
        let mut named = Vec::new();
        self.buy(
            vec![resolve(&self.spec.start, "/robots.txt")],
            |walk, robots| {
                let base = base_of(&robots, &walk.spec.start);
                // The site may have moved, and its sitemaps then list its new name.
                walk.sieve.add_host(base.host_str().unwrap_or_default());
                match &robots.body {
                    Some(body) if robots.outcome == Outcome::Ok => {
                        named.extend(
                            Robots::sitemaps_in(body)
                                .iter()
                                .map(|url| resolve(&base, url)),
                        );
                    }
                    _ if is_absent(&robots) => {}
                    _ => walk.note_failure(robots),
                }
                Ok(())
            },
        )?;
        Ok(named)
    }

    fn guess(&mut self) -> Result<()> {
        let failures = self.map.unread.len();
        for path in USUAL_PATHS {
            let wrong_guesses = self.map.unread.len();
            self.descend(vec![resolve(&self.spec.start, path)])?;
            if self.map.sitemaps > 0 {
                self.map.unread.drain(failures..wrong_guesses);
                break;
            }
        }
        Ok(())
    }

    fn descend(&mut self, mut level: Vec<String>) -> Result<()> {
        for depth in 0.. {
            level.retain(|url| self.admits(url, depth));
            if level.is_empty() || self.map.halt.is_some() {
                break;
            }
            let mut next = Vec::new();
            self.buy(level, |walk, file| walk.read_sitemap(file, &mut next))?;
            level = next;
        }
        Ok(())
    }

    fn admits(&mut self, url: &str, depth: usize) -> bool {
        let name = Target::parse(url).map_or(url.into(), |target| target.canonical().to_string());
        if self.files.contains(&name) {
            return false;
        }
        if depth >= MOST_LEVELS || self.files.len() >= self.spec.most_sitemaps {
            self.map.past_the_limit += 1;
            return false;
        }
        self.files.insert(name);
        // A header may hold a login, and any site can name another's sitemap.
        if !self.spec.options.headers.is_empty() && !self.is_on_the_site(url) {
            self.map.unread.push(UnreadFile {
                url: url.into(),
                why: "it is on another site, which would get your headers; map it by itself".into(),
            });
            return false;
        }
        true
    }

    fn is_on_the_site(&self, url: &str) -> bool {
        let site = site_of(self.spec.start.host_str().unwrap_or_default());
        Target::parse(url).is_ok_and(|target| is_within(target.host(), site))
    }

    fn read_sitemap(&mut self, file: Record, next: &mut Vec<String>) -> Result<()> {
        let (Outcome::Ok, Some(body)) = (file.outcome, &file.body) else {
            self.note_failure(file);
            return Ok(());
        };
        let base = base_of(&file, &self.spec.start);
        let sitemap = match Sitemap::read(body) {
            Ok(sitemap) => sitemap,
            Err(why) => {
                self.map.unread.push(UnreadFile {
                    url: file.url,
                    why: why.to_string(),
                });
                return Ok(());
            }
        };
        self.map.sitemaps += 1;
        if sitemap.is_cut_short {
            self.map.unread.push(UnreadFile {
                url: file.url,
                why: "it breaks off".into(),
            });
        }
        next.extend(sitemap.sitemaps.iter().map(|url| resolve(&base, url)));
        for page in sitemap.pages {
            let url = resolve(&base, &page.url);
            if self.sieve.passes(&url, &mut self.map) {
                (self.give)(&url)?;
            }
        }
        Ok(())
    }

    /// A file that was not reached is covered by the reason for stopping.
    fn note_failure(&mut self, file: Record) {
        if let Some(problem) = file.fetch.error {
            self.map.unread.push(UnreadFile {
                url: file.url,
                why: format!("{} [{}]", problem.message, problem.code),
            });
        }
    }

    /// Runs the job with these files as its list, and reads them back one at a time, since each may be large.
    fn buy(
        &mut self,
        urls: Vec<String>,
        mut read: impl FnMut(&mut Self, Record) -> Result<()>,
    ) -> Result<()> {
        let count = urls.len() as u64;
        let mut level = JobSpec::new(self.spec.address.clone(), Some(List::of_urls(urls)));
        level.options = self.spec.options.clone();
        level.options.format = Format::Html;
        level.terms = self.spec.terms.clone();
        level.switches.stop = self.spec.stop.clone();
        level.switches.abort = self.spec.abort.clone();
        let mut finished = level.prepare(self.client)?.run(self.runtime)?;
        self.map.halt = finished.halt;
        self.map.spend = finished.job.status()?.spend;
        for row in 0..count {
            for file in finished.job.records(row, 1, &Selectors::default())? {
                read(self, file)?;
            }
        }
        Ok(())
    }
}

/// A site may answer for a file that it lacks with a 404, with nothing, or with its home page.
fn is_absent(file: &Record) -> bool {
    let code = file
        .fetch
        .error
        .as_ref()
        .map(|problem| problem.code.as_str());
    matches!(file.fetch.status, Some(404 | 410))
        || matches!(
            code,
            Some("EMPTY_PAGE" | "REDIRECTED_AWAY" | "NOT_FOUND_PAGE")
        )
}

fn base_of(file: &Record, start: &Url) -> Url {
    let url = file.fetch.final_url.as_ref().unwrap_or(&file.url);
    Url::parse(url).unwrap_or_else(|_| start.clone())
}

/// Parsing also takes out the control characters and spaces with which a site could add lines to the list.
fn resolve(base: &Url, written: &str) -> String {
    base.join(written)
        .map_or_else(|_| written.into(), Into::into)
}
