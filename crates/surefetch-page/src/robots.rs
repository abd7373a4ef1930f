//! What a site's `robots.txt` lets a crawler fetch.

use texting_robots::Robot;

use crate::body::Body;
use crate::reading::Reading;

const OUR_NAME: &str = "surefetch";
/// RFC 9309 lets a crawler ignore what follows.
const LONGEST: usize = 500 << 10;

/// The rules for `surefetch`, or else those for every crawler. The default allows everything.
#[derive(Debug, Default)]
pub struct Robots(Option<Robot>);

impl Robots {
    /// `None` if a rule is too complex to follow.
    pub fn read(body: &Body) -> Option<Robots> {
        let text = text_of(body);
        let start = &text.as_bytes()[..text.len().min(LONGEST)];
        Some(Robots(Some(Robot::new(OUR_NAME, start).ok()?)))
    }

    /// Whether this URL of the site may be fetched.
    pub fn allows(&self, url: &str) -> bool {
        self.0.as_ref().is_none_or(|rules| rules.allowed(url))
    }

    /// The sitemaps that a `robots.txt` names, as they are written.
    pub fn sitemaps_in(body: &Body) -> Vec<String> {
        let named = |line: &str| {
            let (name, value) = line.split_once(':')?;
            let url = value.trim().split([' ', '\t', '#']).next()?;
            (name.trim().eq_ignore_ascii_case("sitemap") && !url.is_empty()).then(|| url.to_owned())
        };
        text_of(body)
            .split(['\n', '\r'])
            .filter_map(named)
            .collect()
    }
}

/// A provider's browser wraps plain text in a page of its own.
fn text_of(body: &Body) -> String {
    if body.is_html()
        && let Ok(document) = Reading::new("", body).document()
        && let Some(wrapper) = document
            .root()
            .elements()
            .find(|element| element.name() == "pre")
    {
        return wrapper.raw_text().to_string();
    }
    body.text().into()
}
