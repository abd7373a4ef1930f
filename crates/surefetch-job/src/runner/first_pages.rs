//! Tries the selectors on each host's first pages, so that a wrong one is noticed before the run is over.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use surefetch::Body;
use surefetch_page::Selectors;

const PAGES_OF_A_HOST: u32 = 3;
const MOST_HOSTS: usize = 1000;

#[derive(Default)]
struct Host {
    checked: u32,
    has_warned: bool,
}

pub(super) struct FirstPages {
    selectors: Selectors,
    hosts: Mutex<HashMap<Arc<str>, Host>>,
}

impl FirstPages {
    pub fn new(selectors: Selectors) -> FirstPages {
        FirstPages {
            selectors,
            hosts: Mutex::default(),
        }
    }

    /// Whether this host's next page is one to check.
    pub fn takes(&self, host: &Arc<str>) -> bool {
        if self.selectors.is_empty() {
            return false;
        }
        let mut hosts = self.hosts.lock();
        if hosts.len() >= MOST_HOSTS && !hosts.contains_key(host) {
            return false;
        }
        let host = hosts.entry(host.clone()).or_default();
        host.checked = host.checked.saturating_add(1);
        host.checked <= PAGES_OF_A_HOST
    }

    /// The warning for a page that lacks a field, once for each host.
    pub fn warning(&self, host: &Arc<str>, url: &str, body: &Body) -> Option<String> {
        let missing = self.selectors.apply(url, body).missing.join(", ");
        if missing.is_empty() {
            return None;
        }
        let mut hosts = self.hosts.lock();
        let seen = hosts.entry(host.clone()).or_default();
        if seen.has_warned {
            return None;
        }
        seen.has_warned = true;
        Some(format!(
            "no match for {missing} on one of the first pages of {host}; its pages are kept, so a better selector costs nothing"
        ))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn selecting(written: &str) -> FirstPages {
        FirstPages::new(Selectors::parse(&[written.into()]).unwrap())
    }

    #[test]
    fn only_the_first_pages_of_the_first_hosts_are_checked() {
        let first = selecting("price=.price");
        assert!((0..MOST_HOSTS).all(|host| first.takes(&host.to_string().into())));
        assert!(!first.takes(&"late".into()));
        assert_eq!(
            [(); 3].map(|()| first.takes(&"0".into())),
            [true, true, false]
        );
        assert!(!FirstPages::new(Selectors::default()).takes(&"0".into()));
    }

    #[test]
    fn a_host_draws_one_warning() {
        let first = selecting("price=b");
        let check = |html: &'static str| {
            let body = Body {
                bytes: html.into(),
                content_type: Some("text/html".into()),
            };
            first.warning(&"a.example".into(), "https://a.example/", &body)
        };
        assert_eq!(check("<b>1</b>"), None);
        assert!(
            check("<i>1</i>")
                .unwrap()
                .starts_with("no match for price on one of the first pages of a.example")
        );
        assert_eq!(check("<i>2</i>"), None);
    }
}
