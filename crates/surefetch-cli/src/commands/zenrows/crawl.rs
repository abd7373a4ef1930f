//! `zenrows crawl`.

use surefetch::Format;
use surefetch::zenrows::crawl::{Crawl, NewCrawl};

use super::Session;
use super::results::{self, DownloadArgs, Results, ResultsArgs};
use super::submitted::Submitted;
use crate::console;
use crate::exit::{Exit, Failure};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Start a crawl, and print its id. The same command again never starts a second one
    Create(CreateArgs),
    /// Every crawl, newest first
    List,
    /// A crawl's progress
    Status { id: String },
    /// Wait for a crawl to end
    Wait { id: String },
    /// A record for each URL kept, without its page
    Results(ResultsArgs),
    /// The records with their pages. The same command again resumes
    Download(DownloadArgs),
    /// Stop a crawl for good
    Stop { id: String },
}

#[derive(clap::Args)]
pub struct CreateArgs {
    url: String,
    /// The most pages to open, at up to 25 credits each
    #[arg(long, value_name = "N", default_value_t = 100)]
    max_pages: u32,
    /// The most URLs to keep [default: 100]
    #[arg(long, value_name = "N")]
    max_items: Option<u32>,
    /// The most link hops
    #[arg(long, value_name = "N")]
    depth: Option<u32>,
    /// Keep and follow only URLs that hold this text
    #[arg(long, value_name = "TEXT")]
    include: Vec<String>,
    /// Leave out URLs that hold this text
    #[arg(long, value_name = "TEXT")]
    exclude: Vec<String>,
    /// html or markdown, to fetch each kept page too [default: URLs only]
    #[arg(long)]
    format: Option<Format>,
    /// Then wait for it to end
    #[arg(long)]
    wait: bool,
    /// Start a new crawl, and pay again, although this one was started before
    #[arg(long)]
    again: bool,
}

impl Session {
    pub(super) async fn crawl(&self, command: Command) -> Result<Exit, Failure> {
        let crawls = self.api.crawl();
        match command {
            Command::Create(args) => self.create_crawl(args).await,
            Command::List => {
                for crawl in crawls.list().await? {
                    self.show_crawl(&crawl)?;
                }
                Ok(Exit::Ok)
            }
            Command::Status { id } => self.show_crawl(&crawls.get(&id).await?),
            Command::Wait { id } => self.wait_for_crawl(&id).await,
            Command::Results(args) => self.crawl_results(&args.id, Results::listing(&args)?).await,
            Command::Download(args) => {
                self.crawl_results(&args.results.id, Results::download(&args)?)
                    .await
            }
            Command::Stop { id } => self.show_crawl(&crawls.stop(&id).await?),
        }
    }

    fn show_crawl(&self, crawl: &Crawl) -> Result<Exit, Failure> {
        let reason = error_code(crawl)
            .or(crawl.stop_reason.as_deref())
            .map(|reason| format!(" ({reason})"))
            .unwrap_or_default();
        let coverage = crawl.other.get("coverage").map(|seen| {
            format!(
                ", {} pages opened, {} URLs kept",
                seen["pages_fetched"], seen["items_found"]
            )
        });
        self.show(
            crawl,
            &format!(
                "{}: {}{reason}{}",
                crawl.crawl_id,
                crawl.status,
                coverage.unwrap_or_default()
            ),
        )
    }

    async fn create_crawl(&self, args: CreateArgs) -> Result<Exit, Failure> {
        let mut crawl = NewCrawl::new(args.url, args.max_pages);
        crawl.max_items = args.max_items;
        crawl.depth = args.depth;
        crawl.output_format = args.format;
        crawl.include_patterns = args.include;
        crawl.exclude_patterns = args.exclude;
        crawl.check()?;
        console::announce(format!(
            "Highest possible cost: {}, for {} pages.",
            crawl.quote().high,
            crawl.max_pages
        ));
        self.api.check_spend(crawl.quote().high).await?;
        let create = async |submitted: &Submitted| {
            Ok(self
                .api
                .crawl()
                .create(&crawl, &submitted.key)
                .await?
                .crawl_id)
        };
        let id = self
            .create_once(
                "crawl_id",
                &self.api.fingerprint(&crawl),
                args.again,
                create,
            )
            .await?;
        if args.wait {
            self.wait_for_crawl(&id).await
        } else {
            Ok(Exit::Ok)
        }
    }

    async fn wait_for_crawl(&self, id: &str) -> Result<Exit, Failure> {
        let crawl = self
            .poll(async || self.api.crawl().get(id).await, Crawl::has_ended)
            .await?;
        self.show_crawl(&crawl)?;
        verdict(&crawl)
    }

    async fn crawl_results(&self, id: &str, mut results: Results<'_>) -> Result<Exit, Failure> {
        let crawl = self.api.crawl().get(id).await?;
        results
            .import
            .crawl(&self.api, id)
            .await
            .map_err(results::failure)?;
        let exit = results.write()?;
        verdict(&crawl)?;
        Ok(exit)
    }
}

fn error_code(crawl: &Crawl) -> Option<&str> {
    crawl.error.as_ref()?.get("code")?.as_str()
}

fn verdict(crawl: &Crawl) -> Result<Exit, Failure> {
    let (exit, why) = match (crawl.status.as_str(), error_code(crawl)) {
        _ if crawl.is_success() => {
            if let Some(limit) = &crawl.stop_reason {
                console::say(format!("The crawl reached {limit}, so the site has more."));
            }
            return Ok(Exit::Ok);
        }
        ("running", _) => (
            Exit::NotAllOk,
            "the crawl is still running, so these results are partial; wait for it".into(),
        ),
        ("stopped", Some(code)) => (
            Exit::Account,
            format!("the crawl was cut short ({code}); what it fetched can still be downloaded"),
        ),
        (status, code) => (
            Exit::NotAllOk,
            format!(
                "the crawl {status} before its end ({})",
                code.unwrap_or("by request")
            ),
        ),
    };
    Err(Failure::new(exit, why))
}
