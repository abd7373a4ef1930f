//! The one key that names a page in jobs, the gateway, MCP and Batch.
//!
//! The hashed text is frozen, since stored pages would be bought again under another key. It lists only the parts
//! that are set, so a new option needs a new label and changes no existing key.

use std::fmt;

use http::Method;
use sha2::{Digest, Sha256};

use super::options::{Format, PageOptions};
use super::target::Target;

/// Names a page by its content: the URL, method, body and options. The tier and the provider play no part.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PageKey(pub [u8; 16]);

impl fmt::Display for PageKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&hex::encode(self.0))
    }
}

impl fmt::Debug for PageKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// All of a request's content but for its URL. It gives the keys of many URLs that share their options.
#[derive(Clone, Debug)]
pub struct Variant(Sha256);

impl Variant {
    /// The variant of a GET with these options.
    pub fn of(options: &PageOptions) -> Variant {
        Variant::of_request(&Method::GET, &[], options)
    }

    pub(super) fn of_request(method: &Method, body: &[u8], options: &PageOptions) -> Variant {
        // With no `..` here, a new option does not compile until it is sorted into tier or content.
        let PageOptions {
            auto: _,
            render: _,
            premium: _,
            country,
            wait_for,
            format,
            extract,
            headers,
            params,
        } = options;
        let mut variant = Variant(Sha256::new());
        if method != Method::GET {
            variant.add("method", method.as_str());
        }
        if !body.is_empty() {
            variant.add("body", body);
        }
        if let Some(country) = country {
            variant.add("country", country.to_ascii_lowercase());
        }
        if let Some(selector) = wait_for {
            variant.add("wait_for", selector);
        }
        if *format != Format::Html {
            variant.add("format", format.as_str());
        }
        if *extract {
            variant.add("extract", "");
        }
        let mut headers: Vec<_> = headers
            .iter()
            .map(|(name, value)| (name.to_ascii_lowercase(), value))
            .collect();
        headers.sort();
        for (name, value) in headers {
            variant.add("header", name);
            variant.add("value", value);
        }
        for (name, value) in params {
            variant.add("param", name);
            variant.add("value", value);
        }
        variant
    }

    /// The key of the page at this URL.
    pub fn key(&self, target: &Target) -> PageKey {
        let mut whole = self.clone();
        whole.add("url", &*target.canonical());
        let digest = whole.0.finalize();
        PageKey(digest[..16].try_into().expect("SHA-256 has 32 bytes"))
    }

    /// Each part is its label, its length as eight bytes, and its bytes, so no two lists of parts read the same.
    fn add(&mut self, label: &str, value: impl AsRef<[u8]>) {
        let value = value.as_ref();
        self.0.update(label);
        self.0.update((value.len() as u64).to_be_bytes());
        self.0.update(value);
    }
}

impl PartialEq for Variant {
    fn eq(&self, other: &Variant) -> bool {
        self.0.clone().finalize() == other.0.clone().finalize()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::request::Request;

    const URL: &str = "https://shop.example/p/7";

    fn key(request: impl Into<Request>) -> String {
        request.into().key().unwrap().to_string()
    }

    #[test]
    fn keys_are_frozen() {
        assert_eq!(key(URL), "c71b14fbf2c9fb257349eb14aa52e624");
        let mut request = Request::new(Method::POST, "https://shop.example/caf%c3%a9?q=%7e#")
            .body("a=1")
            .country("DE")
            .wait_for(".price")
            .format(Format::Markdown)
            .header("X-B", 2)
            .header("x-a", 1)
            .param("wait", 500);
        request.options.extract = true;
        assert_eq!(key(request), "3fea50e2e74e48f311f9537d84b9adc4");
    }

    #[test]
    fn the_tier_is_no_part_of_the_key() {
        let get = || Request::get(URL);
        for request in [
            get().render(),
            get().premium(),
            get().auto(),
            get().render().premium(),
        ] {
            assert_eq!(key(request), key(URL));
        }
    }

    #[test]
    fn spellings_of_one_url_share_a_key() {
        for (one, other) in [
            ("https://a.example/a", "https://a.example/a#"),
            (
                "https://a.example/%c3%a9?q=%c3%a9",
                "https://a.example/%C3%A9?q=%C3%A9",
            ),
            ("https://a.example/é", "https://a.example/%c3%A9"),
            ("https://a.example/~a-b", "https://a.example/%7Ea%2db"),
            ("https://a.example/100%", "https://a.example/100%25"),
            ("https://a.example/", "HTTPS://A.example:443/x/.."),
        ] {
            assert_eq!(key(one), key(other), "{other}");
        }
    }

    #[test]
    fn different_pages_have_different_keys() {
        let get = || Request::get(URL);
        let paths = [
            "a", "A", "a/", "a#b", "a##", "a?b", "a/b", "a%2Fb", "a%252Fb", "a%%32Fb%", "a%2Fb%",
        ];
        let urls = paths.map(|path| Request::get(format!("https://a.example/{path}")));
        let others = [
            get(),
            Request::new(Method::POST, URL),
            Request::new(Method::POST, URL).body("x"),
            get().country("de"),
            get().wait_for("de"),
            get().format(Format::Text),
            get().header("a", "bc"),
            get().header("ab", "c"),
            get().param("a", "bc"),
        ];
        let count = urls.len() + others.len();
        let keys: std::collections::HashSet<_> = urls.into_iter().chain(others).map(key).collect();
        assert_eq!(keys.len(), count);
    }
}
