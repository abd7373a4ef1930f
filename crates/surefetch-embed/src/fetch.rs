//! What is asked of one page, and its result as a record.

use std::sync::Arc;
use std::time::Duration;

use serde::Serialize;
use surefetch::{Escalation, Page, PageCheck, PageOptions};
use surefetch_job::{Error, Fields, Record, Shape, check_selectable};
use surefetch_options::{PageArgs, QualityArgs, SelectArgs, ShapeArgs};
use surefetch_page::Conversion;

use crate::message::{Failure, Language, Message, pairs};

#[derive(clap::Args)]
pub(crate) struct CallArgs {
    #[command(flatten)]
    page: PageArgs,
    #[command(flatten)]
    select: SelectArgs,
    #[command(flatten)]
    shape: ShapeArgs,
    #[command(flatten)]
    pub quality: QualityArgs,
    /// The provider's structured extraction
    #[arg(long)]
    extract: bool,
    /// Buy the page even if the job holds it
    #[arg(long)]
    refresh: bool,
}

pub(crate) struct Asked {
    pub options: PageOptions,
    pub check: Arc<PageCheck>,
    pub escalation: Option<Escalation>,
    pub refreshes: bool,
    conversion: Option<Conversion>,
    omits_body: bool,
}

#[derive(Serialize)]
struct Head<'a> {
    #[serde(flatten)]
    record: &'a Record,
    items: Vec<&'a Fields>,
    content_type: Option<&'a str>,
    headers: Vec<(&'a str, String)>,
    has_page: bool,
    is_reused: bool,
    failure: Option<Failure<'a>>,
}

impl Asked {
    /// All of a client's calls learn together, in `learnt`.
    pub fn of(args: &CallArgs, learnt: &Escalation) -> Result<Asked, Error> {
        let mut options = args.page.options()?;
        options.extract = args.extract;
        let conversion = Shape::convert_here(&mut options, args.shape.main_content);
        let check = args
            .quality
            .check
            .parse()?
            .with_fields(args.select.parse()?);
        check_selectable(&check, &options)?;
        let escalation = args.quality.escalate.map(|ceiling| {
            let mut escalation = Escalation::up_to(ceiling);
            escalation.lessons = learnt.lessons.clone();
            escalation
        });
        Ok(Asked {
            options,
            check: Arc::new(check),
            escalation,
            refreshes: args.refresh,
            conversion,
            omits_body: args.shape.no_body,
        })
    }

    pub fn parses_the_page(&self) -> bool {
        self.conversion.is_some() || !self.check.fields().is_empty()
    }

    pub fn record(
        &self,
        url: &str,
        result: Result<&Page, &surefetch::Error>,
        age: Option<Duration>,
        language: Language,
    ) -> Message {
        let mut record = Record::of(url, result, self.check.fields(), self.conversion);
        record.date_back(age);
        let page = result.map_or_else(surefetch::Error::target_page, Some);
        let body = record
            .body
            .take()
            .filter(|_| !self.omits_body)
            .unwrap_or_default();
        let head = Head {
            record: &record,
            items: record.items.iter().map(|item| &item.fields).collect(),
            content_type: body.content_type.as_deref(),
            headers: page
                .map(|page| pairs(&page.target_headers))
                .unwrap_or_default(),
            has_page: page.is_some(),
            is_reused: age.is_some(),
            failure: result.err().map(|error| language.failure(error)),
        };
        Message {
            has_failed: result.is_err(),
            ..Message::of(&head, body.bytes.clone())
        }
    }
}
