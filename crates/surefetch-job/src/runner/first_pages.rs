//! Tries the selectors on each host's first pages, so that a wrong one is noticed before the run is over.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use surefetch::Body;
use surefetch_page::{Reading, Selectors};
use tokio::sync::Semaphore;

const PAGES_OF_A_HOST: u32 = 3;
const MOST_HOSTS: usize = 1000;
/// A page that would take those in line past this is passed over, and a later one of its host is checked.
const BYTES_IN_LINE: usize = 16 << 20;

#[derive(Default)]
struct Host {
    checked: u32,
    has_warned: bool,
}

pub(super) struct FirstPages {
    selectors: Arc<Selectors>,
    line: Semaphore,
    /// One page is parsed at a time.
    parser: Semaphore,
    hosts: Mutex<HashMap<Arc<str>, Host>>,
}

impl FirstPages {
    pub fn new(selectors: Selectors) -> FirstPages {
        FirstPages {
            selectors: Arc::new(selectors),
            line: Semaphore::new(BYTES_IN_LINE),
            parser: Semaphore::new(1),
            hosts: Mutex::default(),
        }
    }

    /// Warns, once for each host, if this is one of its first pages and lacks a field.
    pub async fn check(&self, host: Arc<str>, url: String, body: Body) {
        if self.selectors.is_empty() {
            return;
        }
        let size = body.bytes.len().min(BYTES_IN_LINE);
        let Ok(_place) = self.line.try_acquire_many(size as u32) else {
            return;
        };
        if !self.takes(&host) {
            return;
        }
        let _turn = self.parser.acquire().await;
        let selectors = self.selectors.clone();
        let select = move || {
            selectors
                .apply(&Reading::new(&url, &body))
                .map(|selections| selectors.missing(&selections))
        };
        if let Ok(Ok(missing)) = tokio::task::spawn_blocking(select).await
            && !missing.is_empty()
        {
            self.warn(host, &missing.join(", "));
        }
    }

    fn takes(&self, host: &Arc<str>) -> bool {
        let mut hosts = self.hosts.lock();
        if hosts.len() >= MOST_HOSTS && !hosts.contains_key(host) {
            return false;
        }
        let host = hosts.entry(host.clone()).or_default();
        host.checked = host.checked.saturating_add(1);
        host.checked <= PAGES_OF_A_HOST
    }

    fn warn(&self, host: Arc<str>, missing: &str) {
        let mut hosts = self.hosts.lock();
        let seen = hosts.entry(host.clone()).or_default();
        if seen.has_warned {
            return;
        }
        seen.has_warned = true;
        tracing::warn!(
            "no match for {missing} on one of the first pages of {host}; its pages are kept, so a better selector costs nothing"
        );
    }
}
