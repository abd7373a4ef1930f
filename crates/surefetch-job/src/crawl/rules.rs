//! What the user asks a crawl to follow, and what that makes of each link.

use regex::Regex;
use serde::{Deserialize, Serialize};
use surefetch::Target;
use surefetch_page::{LinkSelectors, is_within};
use url::Url;

use super::findings::Reason;
use super::spelling::{Alias, Folded, is_route, site_of, without_tracking};
use crate::error::Result;
use crate::model::requests::Overrides;

const FILE_ENDINGS: &str = "7z apk avi avif bmp bz2 css csv deb dmg doc docx eot epub exe flac gif gz ico ics iso jar jpeg jpg js m4a \
mkv mov mp3 mp4 msi odt ogg otf pdf png ppt pptx rar rpm svg tar tgz tif tiff ttf wav webm webp whl woff woff2 xls xlsx xz zip";

/// Which links a job follows from its rows, which are then its seeds.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Follow {
    /// Selectors for the links, such as `a`.
    pub links: Vec<String>,
    /// Only the pages whose URL has a match for this regular expression get fields and a record.
    pub pattern: Option<String>,
    /// How many links may lie between a seed and a page.
    pub max_depth: Option<u64>,
    /// How many pages the crawl may have, seeds and listings included.
    pub max_pages: Option<u64>,
    /// Follows links that `robots.txt` disallows, and does not buy that file.
    pub ignores_robots: bool,
}

pub(crate) struct Rules {
    pub follow: Follow,
    pub links: LinkSelectors,
    pattern: Option<Regex>,
}

/// A page that has links.
pub(crate) struct Origin {
    pub url: String,
    site: String,
    pub inherited: Option<Overrides>,
    /// The same as text, for aliases.
    inherited_json: String,
    folded: Folded,
}

impl Origin {
    /// `address` is where redirects led.
    pub fn new(url: &str, address: &Target, site: &str, own: Option<&Overrides>) -> Origin {
        let inherited = own.and_then(Overrides::for_links);
        Origin {
            url: url.into(),
            site: site.into(),
            inherited_json: inherited
                .as_ref()
                .map(Overrides::to_json)
                .unwrap_or_default(),
            inherited,
            folded: Folded::of(address),
        }
    }

    pub fn site(&self) -> &str {
        &self.site
    }

    pub fn alias_of(&self, target: &Target) -> Alias {
        Folded::of(target).alias(&self.inherited_json)
    }

    /// The name of its path's queries, if it is one of them.
    pub fn family(&self) -> Option<Alias> {
        (!self.folded.filters().is_empty()).then(|| family_of(&self.folded))
    }
}

fn family_of(folded: &Folded) -> Alias {
    Alias::of(&["queries of", &folded.place])
}

pub(crate) struct Link {
    pub target: Target,
    pub alias: Alias,
    pub gets_record: bool,
    /// What is against it, whatever else has been found.
    pub objection: Option<Reason>,
    /// The name of its path's queries, if it counts against their limit.
    pub family: Option<Alias>,
    pub leaves_the_path: bool,
    /// It has an anchor or a tracking parameter.
    pub is_decorated: bool,
}

impl Rules {
    pub fn of(follow: &Follow) -> Result<Rules> {
        Ok(Rules {
            links: LinkSelectors::parse(&follow.links)?,
            pattern: follow.pattern.as_deref().map(Regex::new).transpose()?,
            follow: follow.clone(),
        })
    }

    pub fn gets_record(&self, target: &Target) -> bool {
        let Some(pattern) = &self.pattern else {
            return true;
        };
        let matches = |target: &Target| pattern.is_match(target.url().as_str());
        matches(target) || without_tracking(target).is_some_and(|bare| matches(&bare))
    }

    /// `None` for an address that is no web page's, such as `mailto:`.
    pub fn link(&self, mut url: Url, origin: &Origin) -> Option<Link> {
        let has_anchor = url.fragment().is_some_and(|fragment| !is_route(fragment));
        if has_anchor {
            url.set_fragment(None);
        }
        let target = Target::try_from(url).ok()?;
        let folded = Folded::of(&target);
        let gets_record = self.gets_record(&target);
        let is_asked_for = gets_record && self.pattern.is_some();
        let leaves_the_path = folded.place != origin.folded.place;

        let filters = folded.filters();
        let turns_a_page = !leaves_the_path && filters == origin.folded.filters();
        let is_limited = !filters.is_empty() && !is_asked_for && !turns_a_page;

        let (objection, alias) = match file_ending(target.url()) {
            _ if !is_within(target.host(), &origin.site) => (
                Some(Reason::OtherSite),
                Alias::of(&["site", site_of(target.host())]),
            ),
            Some(ending) if !is_asked_for => (Some(Reason::File), Alias::of(&["file", ending])),
            _ => (None, folded.alias(&origin.inherited_json)),
        };
        Some(Link {
            alias,
            gets_record,
            objection,
            family: is_limited.then(|| family_of(&folded)),
            leaves_the_path,
            is_decorated: has_anchor || without_tracking(&target).is_some(),
            target,
        })
    }
}

fn file_ending(url: &Url) -> Option<&'static str> {
    let (_, ending) = url.path().rsplit('/').next()?.rsplit_once('.')?;
    FILE_ENDINGS
        .split(' ')
        .find(|known| known.eq_ignore_ascii_case(ending))
}
