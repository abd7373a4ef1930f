//! What each tool does.

use std::io;
use std::sync::Arc;

use rmcp::model::{CallToolResult, ContentBlock};
use serde_json::json;
use surefetch::{Call, CancellationToken, Charge, Client, Error, ErrorKind, Format, Page, Request};
use surefetch_job::{Record, Selectors, check_selectable};

use super::arguments::{
    JobIdArgument, LengthArgument, OffsetArgument, PageArguments, PageIdArgument, UrlArgument,
    ViewArguments,
};
use super::catalog::{Arguments, ToolKind};
use super::error::{Result, ToolError};
use super::jobs::Jobs;
use super::pages::{Fetched, Pages};
use super::parts::{Converter, Part, json_result, summary};
use super::progress::Activity;
use super::results;
use crate::detached::Detached;

pub(super) struct Server {
    calls: Detached,
    pages: Pages,
    converter: Converter,
    pub jobs: Jobs,
    pub host_left: CancellationToken,
}

impl Server {
    pub fn new(client: Client, base_url: Option<String>) -> io::Result<Server> {
        Ok(Server {
            jobs: Jobs::new(client.clone(), base_url),
            calls: Detached::new(client),
            pages: Pages::new()?,
            converter: Converter::default(),
            host_left: CancellationToken::new(),
        })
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
                self.off_thread(move |server| server.read_page(&arguments))
                    .await
            }
            ToolKind::StartJob => {
                self.off_thread(move |server| server.jobs.start(&arguments))
                    .await
            }
            ToolKind::JobStatus => {
                let JobIdArgument { job_id } = arguments.get()?;
                self.off_thread(move |server| server.jobs.status(&job_id))
                    .await
            }
            ToolKind::JobResults => {
                self.off_thread(move |server| results::results(&arguments, &server.converter))
                    .await
            }
            ToolKind::Spend => {
                let client = &self.calls.client;
                let cap = client.max_spend().map(|cap| cap.to_string());
                Ok(json_result(
                    &json!({"providers": client.spend(), "max_spend": cap}),
                ))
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

    async fn fetch(
        self: &Arc<Self>,
        arguments: &Arguments,
        extract: bool,
        activity: Arc<Activity>,
    ) -> Result<CallToolResult> {
        let UrlArgument { url } = arguments.get()?;
        let view: ViewArguments = arguments.get()?;
        let max_chars = arguments.get::<LengthArgument>()?.max_chars();
        let selectors = Selectors::parse(&view.select)?;
        let mut request =
            Request::get(url.trim()).options(arguments.get::<PageArguments>()?.into_options());
        request.options.extract = extract;
        request.options.format = self.format_to_buy(&request, &view);
        check_selectable(&selectors, &request.options)?;

        let mut call = Call::default();
        call.observer = Some(activity);
        call.stop = self.host_left.child_token();
        let result = self.calls.fetch(request, call).await;
        let show = move |server: &Server| {
            let record = Record::of(&url, result.as_ref(), &selectors);
            let extracted = if extract {
                result.as_ref().ok().and_then(Page::extracted)
            } else {
                None
            };
            let mut shown = server.first_part(record, extracted, view.wants_markdown(), max_chars);
            if let Err(error) = &result {
                shown.content.push(ContentBlock::text(advice(error)));
                shown.is_error = Some(true);
            }
            shown
        };
        Ok(self.off_thread(show).await)
    }

    /// Markdown is made here from HTML where the page is selected from, or where a provider cannot make it.
    fn format_to_buy(&self, request: &Request, view: &ViewArguments) -> Format {
        if !view.wants_markdown() {
            return view.format.unwrap_or_default();
        }
        let providers_for = |format| {
            self.calls
                .client
                .quotes(&request.clone().format(format))
                .map_or(0, |quotes| quotes.len())
        };
        let all_make_markdown =
            providers_for(Format::Markdown) >= providers_for(Format::Html).max(1);
        if all_make_markdown && view.select.is_empty() && !request.options.extract {
            Format::Markdown
        } else {
            Format::Html
        }
    }

    /// Keeps a fetched page, and shows its record and the start of its data, its fields or its text.
    fn first_part(
        &self,
        mut record: Record,
        extracted: Option<serde_json::Value>,
        as_markdown: bool,
        max_chars: usize,
    ) -> CallToolResult {
        let body = record.body.take();
        let fields = std::mem::take(&mut record.fields);
        let head = summary(&record);
        let Some(body) = body else {
            return json_result(&head);
        };
        let page = Fetched {
            url: record.url,
            body,
            as_markdown,
            extracted: extracted.map(|data| data.to_string().into()),
        };
        // A page that cannot be kept was still paid for, so its start is shown all the same.
        let id = self
            .pages
            .keep(&page)
            .unwrap_or_else(|_| "not kept: the disk is full".into());
        let text = if fields.is_empty() {
            self.text_of(&page)
        } else {
            Some(json!(fields).to_string().into())
        };
        Part {
            id: &id,
            offset: 0,
            max_chars,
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
        if view.format.is_some() {
            page.as_markdown = view.wants_markdown();
        }
        let selectors = Selectors::parse(&view.select)?;
        let text = if selectors.is_empty() {
            self.text_of(&page)
        } else if page.body.has_type("markdown") {
            return Err(ToolError::BoughtAsMarkdown);
        } else {
            Some(
                json!(selectors.apply(&page.url, &page.body).fields)
                    .to_string()
                    .into(),
            )
        };
        Ok(Part {
            id: &page_id,
            offset,
            max_chars,
        }
        .show(json!({"charge": Charge::ZERO}), text, &page.body))
    }

    fn text_of(&self, page: &Fetched) -> Option<Arc<str>> {
        match &page.extracted {
            Some(data) => Some(data.clone()),
            None => self.converter.text(&page.body, page.as_markdown),
        }
    }
}

fn advice(error: &Error) -> &'static str {
    match error.kind() {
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
