//! Addresses on a page, made absolute.

use url::Url;

use crate::dom::Document;

/// What a page's relative addresses count from: its `<base>`, or else its own URL.
pub(crate) struct Base(Option<Url>);

impl Base {
    pub fn of(document: Option<&Document>, url: &str) -> Base {
        let own = Base(Url::parse(url).ok());
        let mut bases = document
            .into_iter()
            .flat_map(|document| document.root().elements())
            .filter(|element| element.name() == "base");
        match bases.find_map(|base| own.resolve(base.attribute("href")?)) {
            Some(base) => Base(Some(base)),
            None => own,
        }
    }

    pub fn resolve(&self, address: &str) -> Option<Url> {
        Url::options().base_url(self.0.as_ref()).parse(address).ok()
    }
}
