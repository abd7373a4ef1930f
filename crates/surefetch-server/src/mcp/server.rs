//! What each tool does.

use std::sync::Arc;
use std::time::Duration;

use rmcp::model::{CallToolResult, ContentBlock};
use serde_json::json;
use surefetch::{
    Body, Call, CancellationToken, Charge, Error, ErrorKind, Escalation, Page, PageCheck, Request,
    Tier, code,
};
use surefetch_job::{Record, check_selectable};
use surefetch_page::Conversion;
use tokio::sync::Semaphore;

use super::arguments::{
    JobIdArgument, LengthArgument, OffsetArgument, PageArguments, PageIdArgument, QualityArguments,
    RefreshArgument, UrlArgument, ViewArguments,
};
use super::catalog::{Arguments, ToolKind};
use super::error::{Result, ToolError};
use super::jobs::Jobs;
use super::pages::{Fetched, Pages};
use super::parts::{Converter, Part, json_result, summary, take_found};
use super::progress::Activity;
use super::results;
use crate::bought::Delivery;
use crate::detached::{Detached, Reuse};
use crate::stash::Stashed;

/// A parsed page takes several times its size in memory.
const PAGES_PARSED_AT_ONCE: usize = 2;

/// What a call to `fetch` or `extract` wants to be shown.
struct Asked {
    url: String,
    check: Arc<PageCheck>,
    escalates: bool,
    extract: bool,
    conversion: Option<Conversion>,
    max_chars: usize,
}

pub(super) struct Server {
    pub calls: Detached,
    pages: Pages,
    converter: Converter,
    parsers: Semaphore,
    /// What `fetch` has learnt of each site.
    escalation: Escalation,
    pub jobs: Jobs,
    pub host_left: CancellationToken,
}

impl Server {
    pub fn new(calls: Detached, base_url: Option<String>) -> Server {
        let client = calls.client.clone();
        Server {
            escalation: client
                .escalation()
                .cloned()
                .unwrap_or(Escalation::up_to(Tier::RenderPremium)),
            parsers: Semaphore::new(PAGES_PARSED_AT_ONCE),
            jobs: Jobs::new(client, base_url),
            calls,
            pages: Pages::default(),
            converter: Converter::default(),
            host_left: CancellationToken::new(),
        }
    }

    pub async fn call(
        self: &Arc<Self>,
        tool: ToolKind,
        arguments: Arguments,
        activity: Arc<Activity>,
    ) -> Result<CallToolResult> {
        match tool {
            ToolKind::Fetch | ToolKind::Extract => {
                self.fetch(&arguments, tool == ToolKind::Extract, activity)
                    .await
            }
            ToolKind::ReadPage => {
                self.parsing(move |server| server.read_page(&arguments))
                    .await
            }
            ToolKind::Map => {
                let stop = self.host_left.child_token();
                let _stops_if_cancelled = stop.clone().drop_guard();
                self.off_thread(move |server| server.jobs.map(&arguments, stop))
                    .await
            }
            ToolKind::StartJob => {
                self.off_thread(move |server| server.jobs.start(&arguments))
                    .await
            }
            ToolKind::ListJobs => {
                let OffsetArgument { offset } = arguments.get()?;
                self.off_thread(move |server| server.jobs.list(offset))
                    .await
            }
            ToolKind::JobStatus => {
                let JobIdArgument { job_id } = arguments.get()?;
                self.off_thread(move |server| server.jobs.status(&job_id))
                    .await
            }
            ToolKind::JobResults => {
                self.parsing(move |server| results::results(&arguments, &server.converter))
                    .await
            }
            ToolKind::Spend => {
                let (spend, cap) = self.calls.spend();
                let cap = cap.map(|cap| cap.to_string());
                let mut shown = json!({"providers": spend, "max_spend": cap});
                if self.calls.has_job() {
                    // The server's own job knows nothing of start_job and map.
                    shown["this_process"] = json!(self.calls.client.spend());
                }
                Ok(json_result(&shown))
            }
        }
    }

    /// Parsing and storage must not hold up pings and other calls.
    async fn off_thread<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&Server) -> T + Send + 'static,
    ) -> T {
        let server = self.clone();
        tokio::task::spawn_blocking(move || work(&server))
            .await
            .expect("a tool does not panic")
    }

    async fn parsing<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&Server) -> T + Send + 'static,
    ) -> T {
        let _turn = self.parsers.acquire().await;
        self.off_thread(work).await
    }

    async fn fetch(
        self: &Arc<Self>,
        arguments: &Arguments,
        extract: bool,
        activity: Arc<Activity>,
    ) -> Result<CallToolResult> {
        let UrlArgument { url } = arguments.get()?;
        let view: ViewArguments = arguments.get()?;
        let max_chars = arguments.get::<LengthArgument>()?.max_chars();
        let selectors = view.selectors()?;
        let mut request =
            Request::get(url.trim()).options(arguments.get::<PageArguments>()?.into_options());
        request.options.extract = extract;
        request.options.format = view.format_to_buy();
        let quality: QualityArguments = arguments.get()?;
        let check = Arc::new(
            quality
                .check(self.calls.client.page_check())?
                .with_fields(selectors),
        );
        check_selectable(&check, &request.options)?;

        let mut call = Call::default();
        call.observer = Some(activity);
        call.stop = self.host_left.child_token();
        call.check = Some(check.clone());
        call.escalation = quality
            .ceiling(&self.calls.client)
            .map(|_| self.escalation.clone());
        call.stays_at_its_tier = call.escalation.is_none();
        let RefreshArgument { refresh } = arguments.get()?;
        let reuse = if refresh {
            Reuse::Refresh
        } else {
            Reuse::Recent
        };
        let asked = Arc::new(Asked {
            url: request.url.clone(),
            check,
            escalates: call.escalation.is_some(),
            extract,
            conversion: view.conversion(),
            max_chars,
        });
        let delivery = self.calls.fetch(request, call, reuse).await;
        Ok(self
            .parsing(move |server| server.show(&asked, &delivery))
            .await)
    }

    fn show(&self, asked: &Asked, delivery: &Delivery) -> CallToolResult {
        // It may have been bought under another check.
        let (result, _) =
            self.calls
                .client
                .recheck(&asked.url, delivery.open(), &asked.check, asked.escalates);
        let mut record = Record::of(&asked.url, result.as_ref(), asked.check.fields(), None);
        record.date_back(delivery.age);
        let mut bytes = delivery.bought.body.clone();
        if asked.extract
            && let Some(data) = result.as_ref().ok().and_then(Page::extracted)
        {
            let data = Body {
                bytes: data.to_string().into(),
                content_type: Some("application/json".into()),
            };
            bytes = self.calls.stash.put(data.bytes.clone());
            record.body = Some(data);
        }
        let mut shown = self.first_part(record, bytes, asked, delivery.age);
        if let Err(error) = &result {
            shown
                .content
                .push(ContentBlock::text(advice(error, asked.escalates)));
            shown.is_error = Some(true);
        }
        shown
    }

    /// Keeps a fetched page, and shows its record and the start of its fields or its text.
    fn first_part(
        &self,
        mut record: Record,
        bytes: Stashed,
        asked: &Asked,
        age: Option<Duration>,
    ) -> CallToolResult {
        let body = record.body.take();
        let found = take_found(&mut record);
        let mut head = summary(&record);
        if let Some(age) = age {
            head["age_seconds"] = age.as_secs().into();
            head["reused"] =
                "This was bought earlier, and is free now. Set refresh to buy it again.".into();
        }
        let Some(body) = body else {
            return json_result(&head);
        };

        let page = Fetched {
            url: record.url,
            final_url: record.fetch.final_url,
            body,
            conversion: asked.conversion,
        };
        let id = self.pages.keep(page.clone(), bytes);
        let text = found
            .map(|found| found.to_string().into())
            .or_else(|| self.text_of(&page));
        Part {
            id: &id,
            offset: 0,
            max_chars: asked.max_chars,
        }
        .show(head, text, &page.body)
    }

    fn read_page(&self, arguments: &Arguments) -> Result<CallToolResult> {
        let PageIdArgument { page_id } = arguments.get()?;
        let OffsetArgument { offset } = arguments.get()?;
        let view: ViewArguments = arguments.get()?;
        let max_chars = arguments.get::<LengthArgument>()?.max_chars();
        let mut page = match page_id.split_once('/') {
            Some((job_id, row)) => results::page(job_id, row)?,
            None => self.pages.get(&page_id)?,
        };
        if view.names_a_form() {
            page.conversion = view.conversion();
        }
        let selectors = view.selectors()?;
        let text = if selectors.is_empty() {
            self.text_of(&page)
        } else if page.body.has_type("markdown") {
            return Err(ToolError::BoughtAsMarkdown);
        } else {
            let mut found: Vec<_> = selectors
                .apply(&page.reading())?
                .into_iter()
                .map(|selection| json!(selection.fields))
                .collect();
            let found = if selectors.each().is_some() {
                found.into()
            } else {
                found.remove(0)
            };
            Some(found.to_string().into())
        };
        Ok(Part {
            id: &page_id,
            offset,
            max_chars,
        }
        .show(json!({"charge": Charge::ZERO}), text, &page.body))
    }

    fn text_of(&self, page: &Fetched) -> Option<Arc<str>> {
        self.converter.text(
            page.final_url.as_ref().unwrap_or(&page.url),
            &page.body,
            page.conversion,
        )
    }
}

fn advice(error: &Error, has_escalated: bool) -> &'static str {
    match error.kind() {
        _ if matches!(
            error.code(),
            code::HOST_PAUSED | code::LOSING_MONEY | code::PROVIDER_DOWN
        ) =>
        {
            "This was free. Earlier requests kept failing, so tell the user rather than trying again."
        }
        _ if error.is_bad_page()
            && !matches!(error.code(), "REDIRECTED_AWAY" | "NOT_FOUND_PAGE")
            && !has_escalated =>
        {
            "This is not the page that was asked for. The same call with escalate set buys a dearer tier."
        }
        ErrorKind::Account => {
            "Trying again will not help until the user fixes the key or the balance."
        }
        ErrorKind::Limit => {
            "Trying again will not help: the user's own spend cap or deadline stopped this."
        }
        ErrorKind::Unconfirmed => {
            "Do not try again unless the user agrees: this may have been charged, and another try could pay twice."
        }
        _ if !error.is_free() => "Trying again will not help, and would be charged again.",
        _ if error.is_transient() => "This was free. Trying again later may help.",
        _ => "This was free. Trying again will not help unless the request changes.",
    }
}
