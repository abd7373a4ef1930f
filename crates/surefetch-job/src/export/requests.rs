//! Every request of every run, to reconcile with a provider's bill.

use std::io::Write;

use jiff::Timestamp;

use super::csv::CsvWriter;
use super::table::or_empty;
use crate::error::Result;
use crate::model::page::Phase;
use crate::store::{Attempt, Store};

const AT_ONCE: i64 = 4096;

pub(crate) fn write_requests(store: &mut Store, out: impl Write) -> Result<()> {
    let mut csv = CsvWriter::new(out, b',');
    csv.write_row([
        "sent_at",
        "provider",
        "request_id",
        "url",
        "result",
        "usd",
        "credits",
    ])?;
    let mut after = 0;
    loop {
        let requests = store.requests(after, AT_ONCE)?;
        if requests.is_empty() {
            return Ok(csv.finish().map(drop)?);
        }
        for (Attempt { id, start, end }, url) in requests {
            let result = match end.phase {
                Phase::Ended => end.code.unwrap_or("ok".into()),
                _ => "unconfirmed".into(),
            };
            csv.write_row([
                or_empty(Timestamp::from_millisecond(start.sent_at).ok()),
                start.provider.to_string(),
                or_empty(end.request_id),
                url,
                result,
                or_empty(end.charge.usd),
                or_empty(end.charge.credits),
            ])?;
            after = id;
        }
    }
}
