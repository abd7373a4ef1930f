//! Each host's `robots.txt`, which is a page of the crawl like any other.

use std::collections::HashMap;

use surefetch::{Body, ErrorKind, PageKey, Target};
use surefetch_page::Robots;
use url::Position;

use super::admit::Frontier;
use super::tables::CrawlPage;
use crate::crawl::Origin;
use crate::error::Result;
use crate::model::demand::Role;
use crate::store::bodies::unpack;
use crate::store::handle::Store;

const MOST_KEPT: usize = 256;

pub(super) enum Permission {
    Given,
    Refused,
    /// This page has not come, or cannot be read. RFC 9309 then allows nothing.
    Awaited(PageKey),
    TooManyHosts,
}

/// The files that this worker has parsed, by the start of their sites' URLs.
#[derive(Default)]
pub(super) struct KnownRobots {
    files: HashMap<String, File>,
    round: u64,
}

struct File {
    key: PageKey,
    last_attempt: Option<i64>,
    rules: Option<Robots>,
    /// When the store was last asked for a newer one.
    round: u64,
}

impl KnownRobots {
    pub fn begin_round(&mut self) {
        self.round += 1;
        if self.files.len() > MOST_KEPT {
            self.files.clear();
        }
    }
}

impl Frontier<'_> {
    pub(super) fn permission(&mut self, target: &Target, origin: &Origin) -> Result<Permission> {
        if self.follower.rules.follow.ignores_robots {
            return Ok(Permission::Given);
        }
        let url = target.url();
        let start = [
            url.scheme(),
            "://",
            &url[Position::BeforeHost..Position::AfterPort],
        ]
        .concat();
        let known = &self.follower.robots;
        if known
            .files
            .get(&start)
            .is_none_or(|file| file.round < known.round)
        {
            self.look_for_robots(&start, origin)?;
        }
        Ok(match self.follower.robots.files.get(&start) {
            None => Permission::TooManyHosts,
            Some(File {
                rules: None, key, ..
            }) => Permission::Awaited(*key),
            Some(File {
                rules: Some(rules), ..
            }) if rules.allows(url.as_str()) => Permission::Given,
            Some(_) => Permission::Refused,
        })
    }

    fn look_for_robots(&mut self, start: &str, origin: &Origin) -> Result<()> {
        let target = Target::parse(&format!("{start}/robots.txt"))?;
        let sought = self.follower.requests.seek(&target, None, Role::Robots)?;
        let key = sought.key;
        self.read_page(key)?;
        if self.pages.get(&key).is_none_or(|page| page.copies == 0) {
            // A site with endless subdomains must not buy more of these files than the crawl may have pages.
            if self
                .follower
                .rules
                .follow
                .max_pages
                .is_some_and(|most| self.control.crawl.robots >= most)
            {
                return Ok(());
            }
            self.control.crawl.robots += 1;
            self.take(&target, sought, 0, origin.site())?;
        }
        let page = &self.pages[&key];
        let last_attempt = page.work.state.last_attempt;
        let known = &mut self.follower.robots;
        let rules = match known.files.remove(start) {
            Some(file) if file.last_attempt == last_attempt && file.rules.is_some() => file.rules,
            _ => self.store.read_robots(page)?,
        };
        known.files.insert(
            start.into(),
            File {
                key,
                last_attempt,
                rules,
                round: known.round,
            },
        );
        Ok(())
    }
}

impl Store {
    fn read_robots(&mut self, page: &CrawlPage) -> Result<Option<Robots>> {
        let state = page.work.state;
        let Some(attempt) = self
            .attempts(state.newest.or(state.last_attempt))?
            .into_values()
            .next()
        else {
            return Ok(None);
        };
        let end = attempt.end;
        let details = self
            .details(end.details)?
            .into_values()
            .next()
            .unwrap_or_default();
        if state.newest.is_none() {
            let is_denied = end.kind == Some(ErrorKind::Target)
                && matches!(details.status, Some(400 | 401 | 403 | 405));
            let has_none =
                state.is_gone || is_denied || end.code.as_deref() == Some("REDIRECTED_AWAY");
            return Ok(has_none.then(Robots::default));
        }
        let stored = self.bodies(end.body)?.into_values().next();
        let bytes = stored.and_then(|body| unpack(&body, end.body_size?));
        Ok(bytes.and_then(|bytes| {
            Robots::read(&Body {
                bytes,
                content_type: details.content_type,
            })
        }))
    }
}
