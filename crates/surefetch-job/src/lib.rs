//! Durable bulk fetching for [`surefetch`]: a list of URLs in, and a paid-for page or a clear outcome for each.
//!
//! A job lives in one SQLite file, or with the `postgres` feature in PostgreSQL. A [`JobSpec`] starts or resumes it,
//! and a [`Job`] reads it back for free.
//!
//! ```
//! use surefetch::{Account, Client};
//! use surefetch_job::{Address, JobSpec, List, Selectors};
//!
//! # fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let runtime = tokio::runtime::Runtime::new()?;
//! # let sandbox = runtime.block_on(surefetch_sandbox::Sandbox::start(Default::default()))?;
//! # let account = Account::new(surefetch::Provider::ZENROWS, "key").base_url(sandbox.url());
//! # let folder = tempfile::tempdir()?;
//! # let path = folder.path().join("prices.surefetch");
//! let client = Client::builder(account).build()?;
//! let list = List::of_urls(vec!["https://shop.example/p/7".into()]);
//! let mut spec = JobSpec::new(Address::File(path), Some(list));
//! spec.selectors = Selectors::parse(&["price=.price".into()])?;
//! spec.terms.max_spend = Some("5usd".parse()?);
//! spec.terms.every = Some("1d".parse()?);
//!
//! let prepared = spec.prepare(&client)?;
//! let records = prepared.handle().records()?;
//! let worker = std::thread::spawn(move || prepared.run(runtime.handle()));
//! for record in records {
//!     println!("{}", record?.fields["price"]);
//! }
//! assert!(worker.join().unwrap()?.halt.is_none());
//! # Ok(())
//! # }
//! ```

mod crawl;
mod diff;
mod error;
mod export;
mod import;
mod input;
mod job;
mod json;
mod launch;
mod map;
mod model;
mod records;
mod report;
mod runner;
mod state_folder;
mod store;

pub use surefetch_page::{Fields, SelectorError, Selectors};

pub use crawl::{CrawlStatus, Follow, LeftOut, Reason};
pub use diff::{Change, Differences};
pub use error::Error;
pub use export::{CsvWriter, Exported, Output, Stdout};
pub use import::Import;
pub use input::{
    BadRowOption, FileFormat, InputError, Layout, List, ListRow, ReadOptions, RowOptions, Separator,
};
pub use job::{Job, Shape, check_selectable};
pub use launch::{
    Finished, Flagged, FlaggedRow, JobHandle, JobSpec, Prepared, Preview, Records, Survey,
};
pub use map::{MapSpec, SiteMap, UnreadFile};
pub use model::duration::{BadDuration, parse_duration};
pub use model::period::{BadEvery, Every};
pub use model::record::{Fetch, Outcome, Outcomes, Problem, ProblemKind, Record};
pub use model::requests::Overrides;
pub use model::terms::{BadKeep, Halt, Keep, RetryFailed, Terms};
pub use model::when::{BadWhen, When};
pub use records::Versions;
pub use report::{
    FailedRows, Figures, HostFigures, Latency, ProviderFigures, Report, RunFigures, Spent, Status,
    Unconfirmed,
};
pub use runner::{Keeper, Progress, Served};
pub use state_folder::StateFolder;
pub use store::{Address, Plan};
