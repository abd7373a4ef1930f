//! `map`: a site's URLs, from its `robots.txt` and sitemaps.

use std::io::Write;
use std::path::PathBuf;
use std::time::Duration;

use surefetch::Client;
use surefetch_job::{Address, MapSpec, Output, SiteMap};
use tokio::runtime::Runtime;

use super::connect;
use super::dry_run::price;
use crate::console::{self, count};
use crate::exit::{Exit, Failure};
use crate::report::cost::Cost;
use crate::signals;
use surefetch_options::{ClientArgs, PageArgs, QualityArgs, ReachArgs, values};

const FILES_NAMED: usize = 10;

#[derive(clap::Args)]
pub struct Args {
    /// Any URL of the site, or that of one sitemap
    url: String,
    /// Write the URLs here, one on each line, not to standard output
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Give only the URLs that have a match for this regular expression
    #[arg(long = "match", value_name = "REGEX")]
    pattern: Option<String>,
    /// Where the sitemaps are kept [default: FILE.map.surefetch, or map.surefetch]
    #[arg(long)]
    job: Option<String>,
    /// Buy no more sitemaps than this
    #[arg(long, value_name = "N", default_value_t = MapSpec::MOST_SITEMAPS)]
    max_sitemaps: usize,
    /// Buy stored files again if they are older than this. Otherwise each is bought once a day
    #[arg(long, value_name = "AGE", value_parser = values::duration)]
    refresh_older_than: Option<Duration>,
    #[command(flatten)]
    reach: ReachArgs,
    #[command(flatten)]
    page: PageArgs,
    #[command(flatten)]
    quality: QualityArgs,
    #[command(flatten)]
    client: ClientArgs,
}

impl Args {
    fn file(&self) -> Option<&PathBuf> {
        self.output.as_ref().filter(|path| *path != "-")
    }

    fn spec(&self) -> Result<MapSpec, Failure> {
        let address = match (&self.job, self.file()) {
            (Some(job), _) => job.parse()?,
            (None, Some(file)) if !file.starts_with("/dev") => {
                Address::File(file.with_added_extension("map.surefetch"))
            }
            (None, _) => Address::File("map.surefetch".into()),
        };
        let mut spec = MapSpec::new(address, &self.url, self.pattern.as_deref())?;
        spec.options = self.page.options()?;
        spec.most_sitemaps = self.max_sitemaps;
        self.client.set_terms(&mut spec.terms);
        spec.terms.refresh_older_than = self.refresh_older_than;
        spec.terms.check = self.quality.check.parse()?;
        spec.terms.escalate = self.quality.escalate;
        Ok(spec)
    }
}

pub fn map(args: &Args, runtime: &Runtime) -> Result<Exit, Failure> {
    let spec = args.spec()?;
    let output = args
        .file()
        .cloned()
        .map_or(Output::Stdout, Output::JsonLines);
    output.check(match &spec.address {
        Address::File(job) => Some(job.as_path()),
        _ => None,
    })?;
    let for_client = args.client.without_cap();
    let mut setup = for_client.setup();
    // The site says where its sitemaps are, so those URLs are not the user's own.
    setup.reach = args.reach.reach();
    let connected = runtime.block_on(connect(&for_client, setup, &QualityArgs::default()))?;
    let stopping =
        "Stopping: waiting for the files in flight, which are being paid for. Again stops at once.";
    runtime.block_on(async {
        signals::watch(
            signals::cancel(&spec.stop),
            signals::cancel(&spec.abort),
            stopping,
        )
    })?;

    let mut list = Vec::new();
    let map = spec.run(&connected.client, runtime.handle(), &mut |url| {
        writeln!(list, "{url}")
    })?;
    // A map that found nothing must not empty the list that an earlier one wrote.
    match args.file() {
        Some(_) if map.urls == 0 => {}
        Some(path) => Output::write_file(path, &list)?,
        None => console::print(&list)?,
    }
    console::say(describe(&map, &spec, &connected.client)?);
    if let Some(halt) = &map.halt {
        let cause = halt.message.trim_end_matches('.');
        console::announce(format!(
            "Stopped: {cause} [{}]. The list is not whole; the same command resumes.",
            halt.code
        ));
        return Ok(Exit::of_kind(halt.kind));
    }
    Ok(if map.is_whole() && map.urls > 0 {
        Exit::Ok
    } else {
        Exit::NotAllOk
    })
}

fn describe(map: &SiteMap, spec: &MapSpec, client: &Client) -> Result<String, Failure> {
    let mut lines = vec![format!(
        "{} from {}.",
        count(map.urls, "URL"),
        count(map.sitemaps, "sitemap")
    )];
    let other_hosts = Vec::from_iter(map.other_hosts.keys().map(String::as_str)).join(", ");
    for (urls, why) in [
        (map.unmatched, "with no match for --match".into()),
        (map.repeats, "listed before".into()),
        (map.elsewhere, format!("on other sites: {other_hosts}")),
        (map.invalid, "that cannot be fetched".into()),
    ] {
        if urls > 0 {
            lines.push(format!("Left out {} {why}.", count(urls, "URL")));
        }
    }
    for file in map.unread.iter().take(FILES_NAMED) {
        lines.push(format!("Could not read {}: {}.", file.url, file.why));
    }
    if let more @ 1.. = map.unread.len().saturating_sub(FILES_NAMED) {
        lines.push(format!("Could not read {more} more."));
    }
    if map.past_the_limit > 0 {
        let sitemaps = count(map.past_the_limit, "sitemap");
        lines.push(format!(
            "Left out {sitemaps} past --max-sitemaps, or nested too deep."
        ));
    }
    if map.sitemaps == 0 && map.halt.is_none() {
        lines.push("No sitemap was found. If you know where one is, give its URL, or else use run --follow.".into());
    }
    lines.push(format!(
        "Today's charges for the map: {}.",
        Cost::of_spend(&map.spend, |spend| spend.charged)
    ));

    for (provider, quote) in client
        .quotes_for(&spec.options)?
        .into_iter()
        .filter(|_| map.urls > 0)
    {
        lines.push(format!(
            "Price of {} at {provider}: {}.",
            count(map.urls, "page"),
            price(quote, map.urls)
        ));
    }
    Ok(lines.join("\n"))
}
