//! A site's URLs, a part at a time. Its sitemaps are kept in a job, so the later parts are free.

use rmcp::model::CallToolResult;
use serde_json::json;
use surefetch::{CancellationToken, Client};
use surefetch_job::{List, MapSpec};

use super::arguments::{
    LengthArgument, MapArguments, OffsetArgument, PageArguments, QualityArguments,
};
use super::catalog::Arguments;
use super::error::Result;
use super::job_id::{Naming, map_address};
use super::parts::json_result;

const FILES_NAMED: usize = 10;

pub(super) fn map(
    arguments: &Arguments,
    client: &Client,
    base_url: &Option<String>,
    stop: CancellationToken,
) -> Result<CallToolResult> {
    let MapArguments {
        url,
        pattern,
        max_spend,
    } = arguments.get()?;
    let OffsetArgument { offset } = arguments.get()?;
    let quality: QualityArguments = arguments.get()?;
    let options = arguments.get::<PageArguments>()?.into_options();
    let host = List::target_of(&url)
        .ok_or(surefetch_job::Error::BadSite)?
        .host()
        .to_owned();
    let naming = Naming {
        client,
        base_url,
        urls: &[format!("https://{host}/")],
        options: options.clone(),
    };

    let mut spec = MapSpec::new(map_address(&naming.content())?, &url, pattern.as_deref())?;
    spec.options = options;
    spec.stop = stop;
    spec.terms.max_spend = Some(max_spend.parse().map_err(surefetch::Error::from)?);
    spec.terms.check = quality.check(client.page_check())?;
    spec.terms.escalate = quality.ceiling(client);

    let mut part = Part {
        to_skip: offset,
        room: arguments.get::<LengthArgument>()?.max_chars(),
        urls: Vec::new(),
    };
    let mut map = spec.run(client, &tokio::runtime::Handle::current(), &mut |url| {
        part.offer(url);
        Ok(())
    })?;
    let next_offset = Some(offset + part.urls.len()).filter(|next| (*next as u64) < map.urls);
    let quotes = client.quotes_for(&spec.options)?;
    let prices = quotes.iter().map(
        |(provider, quote)| json!({"provider": provider, "at_most": quote.high.times(map.urls)}),
    );
    let is_whole = map.is_whole();
    map.unread.truncate(FILES_NAMED);
    Ok(json_result(&json!({
        "urls": part.urls,
        "next_offset": next_offset,
        "is_whole": is_whole,
        "price_of_all": Vec::from_iter(prices),
        "found": map,
    })))
}

/// As many URLs as fit, and at least one.
struct Part {
    to_skip: usize,
    room: usize,
    urls: Vec<String>,
}

impl Part {
    fn offer(&mut self, url: &str) {
        if self.to_skip > 0 {
            self.to_skip -= 1;
            return;
        }
        let size = url.len() + r#""","#.len();
        if size <= self.room || self.urls.is_empty() {
            self.urls.push(url.into());
        }
        self.room = self.room.saturating_sub(size);
    }
}
