//! Results that were bought elsewhere, as Batch and Crawl do.

use super::db::values;
use super::{Ending, Kept, Settled, State, Store, amount};
use crate::{Fetch, Result, to_json};

impl Store {
    /// Stores each under its page's key, with one try that stands for the purchase.
    pub fn put(&mut self, results: Vec<([u8; 16], State, Fetch, Option<Kept>)>) -> Result<()> {
        let now = jiff::Timestamp::now().as_millisecond();
        self.transaction(|store| {
            for (key, state, fetch, kept) in results.into_iter().filter(|(_, state, ..)| *state != State::Pending) {
                let sql = "UPDATE pages SET state = $2, stored_at = $3, failure = $4 WHERE key = $1 RETURNING id, host";
                let (stored_at, failure) =
                    ((state == State::Ok).then_some(now), kept.is_none().then(|| to_json(&fetch)));
                let params = values![&key[..], state.as_str(), stored_at, failure];
                let found = store.collect(sql, &params, |row| Ok((row.count(0) as i64, row.str(1).to_owned())))?.pop();
                let Some((page, host)) = found else { continue };

                let (kind, code) = fetch.error.as_ref().map(|error| (error.kind.as_str(), error.code.as_str())).unzip();
                let (provider, charge) = (fetch.provider.as_deref().unwrap_or_default(), fetch.charge);
                store.db.execute("DELETE FROM tries WHERE id = $1", &values![page])?;
                store.db.execute(
                    "INSERT INTO tries (id, page, host, provider, is_retry, sent_at, phase, usd, credits, kind, code)
                     VALUES ($1, $1, $2, $3, 0, $4, 'answered', $5, $6, $7, $8)",
                    &values![page, host, provider, now, amount(charge.usd), amount(charge.credits), kind, code],
                )?;
                let ending = Ending { state, charge, failure: None, timed_out: false, took_ms: 0, fetch, kept };
                store.keep_bodies(&[Settled { id: page, page, ending: Some(ending) }])?;
            }
            Ok(())
        })
    }
}
