//! Cookies that last for one direct fetch, since a redirect may set the one that it then needs.

use std::sync::Arc;

use http::HeaderValue;
use reqwest::cookie::{CookieStore, Jar};
use url::Url;

tokio::task_local! {
    static JAR: Jar;
}

/// reqwest has one store for a whole client. This one hands each exchange its own jar.
struct JarOfTheExchange;

impl CookieStore for JarOfTheExchange {
    fn set_cookies(&self, headers: &mut dyn Iterator<Item = &HeaderValue>, url: &Url) {
        let _ = JAR.try_with(|jar| jar.set_cookies(headers, url));
    }

    fn cookies(&self, url: &Url) -> Option<HeaderValue> {
        JAR.try_with(|jar| jar.cookies(url)).ok()?
    }
}

pub(super) fn store() -> Arc<impl CookieStore> {
    Arc::new(JarOfTheExchange)
}

pub(super) async fn with_empty_jar<T>(exchange: impl Future<Output = T>) -> T {
    JAR.scope(Jar::default(), exchange).await
}
