//! What each error code means, in the words of the first failure that had it.

use std::collections::BTreeMap;

use crate::error::Result;
use crate::store::Store;

/// The details of one attempt for each code.
#[derive(Default)]
pub(super) struct Examples(BTreeMap<String, i64>);

impl Examples {
    pub fn note(&mut self, code: Option<&str>, details: Option<i64>) {
        if let (Some(code), Some(details)) = (code, details)
            && !self.0.contains_key(code)
        {
            self.0.insert(code.into(), details);
        }
    }

    pub fn messages(self, store: &mut Store) -> Result<BTreeMap<String, String>> {
        let details = store.details(self.0.values().copied())?;
        // What follows a semicolon is advice for that one failure.
        let with_message = |(code, id)| {
            let message = details.get(&id)?.message.as_deref()?;
            Some((code, message.split("; ").next()?.to_owned()))
        };
        Ok(self.0.into_iter().filter_map(with_message).collect())
    }
}
