//! A client, with the thread that it runs on.

use std::collections::HashMap;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use futures_util::FutureExt;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use surefetch::zenrows::Api;
use surefetch::{
    Bytes, Call, CancellationToken, Client, ErrorKind, Escalation, Method, PageOptions, Request,
    Setup, Tier,
};
use surefetch_job::Error;
use surefetch_options::{ClientArgs, Connected, KeepingArgs, Keywords};
use surefetch_server::{Answer, Detached, Reuse, site_answer, zenrows};
use tokio::runtime::Runtime;

use crate::fetch::{Asked, CallArgs};
use crate::inbox::Inbox;
use crate::message::{Language, Message, panicked, read_order};
use crate::process::Process;
use crate::threads;

const OPTION_SETS_KEPT: usize = 256;

#[derive(clap::Args)]
struct SessionArgs {
    #[command(flatten)]
    client: ClientArgs,
    #[command(flatten)]
    keeping: KeepingArgs,
    /// What each call is given unless it says otherwise
    #[command(flatten)]
    defaults: CallArgs,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Order {
    /// Gives the page's record.
    Page(Fetch),
    /// Gives what the site answered, as an HTTP client would.
    Site(Fetch),
    /// Gives what ZenRows would answer.
    Zenrows {
        method: String,
        params: Vec<(String, String)>,
        headers: Vec<(String, String)>,
        prefers_auto: bool,
    },
    PrepareDomain {
        domain: String,
        example_urls: Vec<String>,
    },
    DomainStatus {
        domain: String,
    },
    /// Nothing more is sent. Unless it `waits`, the requests in flight become unconfirmed.
    Close {
        waits: bool,
    },
}

#[derive(Deserialize)]
struct Fetch {
    url: String,
    method: Option<String>,
    #[serde(default)]
    headers: Vec<(String, String)>,
    options: Box<RawValue>,
}

/// A client for single calls. A call that is cancelled in flight still reaches the books, and its page serves its retry.
pub struct Session {
    /// `None` only while it is dropped.
    running: Option<(Runtime, Arc<Service>)>,
    owner: Process,
    language: Language,
}

struct Service {
    calls: Detached,
    defaults: Keywords,
    /// Options that have been parsed, by their JSON.
    option_sets: Mutex<HashMap<String, Arc<Asked>>>,
    learnt: Escalation,
    closing: CancellationToken,
    language: Language,
    _connected: Connected,
}

/// The accounts. A key is no flag, since other users of a machine can read those.
pub(crate) fn setup(args: &ClientArgs, api_key: Option<serde_json::Value>) -> Setup {
    let mut setup = args.setup();
    setup.key = api_key.map(|key| key.as_str().unwrap_or_default().into());
    setup
}

impl Session {
    /// `options` are the command line's as a JSON object, and `api_key`. It blocks while a job is opened.
    pub fn open(options: &str, language: Language) -> Result<Session, Message> {
        Session::start(options, language).map_err(|error| language.refusal(&error))
    }

    fn start(options: &str, language: Language) -> Result<Session, Error> {
        let mut keywords = Keywords::from_json(options)?;
        let api_key = keywords.take("api_key");
        let args: SessionArgs = keywords.parse()?;
        let runtime = threads::runtime()?;
        let for_client = args.keeping.for_client(&args.client);
        let connected = runtime
            .block_on(for_client.connect(setup(&for_client, api_key), &args.defaults.quality))?;
        let client = &connected.client;
        let learnt = client
            .escalation()
            .cloned()
            .unwrap_or(Escalation::up_to(Tier::RenderPremium));
        client.quotes_for(&Asked::of(&args.defaults, &learnt)?.options)?;
        let keeper = threads::in_own_pool(|| args.keeping.open(&args.client, client))?;
        let service = Service {
            calls: Detached::new(client.clone(), keeper),
            defaults: keywords.split_off::<CallArgs>(),
            option_sets: Mutex::default(),
            learnt,
            closing: CancellationToken::new(),
            language,
            _connected: connected,
        };
        Ok(Session {
            running: Some((runtime, Arc::new(service))),
            owner: Process::current(),
            language,
        })
    }

    /// Starts on an order, whose result comes to `inbox` under this `id`.
    pub fn order(&self, inbox: &Inbox, id: u32, order: &str, body: Bytes) {
        let reply = inbox.reply(id);
        let language = self.language;
        let started = self
            .running()
            .and_then(|running| Ok((running, read_order(order)?)));
        let ((runtime, service), order) = match started {
            Ok(started) => started,
            Err(error) => return reply.send(language.refusal(&error)),
        };
        let service = service.clone();
        runtime.spawn(async move {
            let work = Box::pin(
                AssertUnwindSafe(service.carry_out(order, body, reply.call())).catch_unwind(),
            );
            if let Some(ended) = reply.cancelled.clone().run_until_cancelled(work).await {
                reply.send(language.message(ended.unwrap_or_else(|_| Err(panicked()))));
            }
        });
    }

    /// What counts against the cap, by provider.
    pub fn spend(&self) -> Message {
        self.language.message(
            self.running()
                .map(|(_, service)| Message::of(&service.calls.spend().0, "")),
        )
    }

    fn running(&self) -> Result<&(Runtime, Arc<Service>), Error> {
        let inherited = || {
            let why = "this client was made before a fork, and two copies of it would each have the whole cap and limit";
            surefetch::Error::unsent(ErrorKind::Request, "FORKED", why)
                .with_hint("make a new one in this process")
                .into()
        };
        self.running
            .as_ref()
            .filter(|_| self.owner.is_current())
            .ok_or_else(inherited)
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        match self.running.take() {
            Some((runtime, _)) if self.owner.is_current() => runtime.shutdown_background(),
            // Its threads are not here, and its files are still the parent's.
            inherited => std::mem::forget(inherited),
        }
    }
}

impl Service {
    fn client(&self) -> &Client {
        self.calls.client()
    }

    async fn carry_out(&self, order: Order, body: Bytes, mut call: Call) -> Result<Message, Error> {
        call.stop = self.closing.clone();
        if self.closing.is_cancelled() && !matches!(order, Order::Close { .. }) {
            return Err(surefetch::Error::unsent(
                ErrorKind::Cancelled,
                "CLOSED",
                "this client is closed",
            )
            .into());
        }
        match order {
            Order::Page(fetch) => self.fetch(fetch, body, call, false).await,
            Order::Site(fetch) => self.fetch(fetch, body, call, true).await,
            Order::Zenrows {
                method,
                params,
                headers,
                prefers_auto,
            } => {
                let mut options = PageOptions::default();
                params
                    .iter()
                    .for_each(|(name, value)| options.append_param(name, value));
                options.params.remove("apikey");
                match zenrows::read_request(parse_method(&method)?, options, headers) {
                    Ok(request) => {
                        self.fetch_as_zenrows(request.body(body), call, prefers_auto)
                            .await
                    }
                    Err(error) => Ok(message_of(
                        &zenrows::refuse(self.client(), &error, true),
                        None,
                    )),
                }
            }
            // These are boxed, so that thousands of waiting pages need no room for them.
            Order::PrepareDomain {
                domain,
                example_urls,
            } => {
                let api = Api::new(self.client())?;
                let status = Box::pin(api.prepare_domain(&domain, &example_urls)).await?;
                Ok(Message::of(&status, ""))
            }
            Order::DomainStatus { domain } => {
                let api = Api::new(self.client())?;
                let status = Box::pin(api.domain(&domain)).await?;
                Ok(Message::of(&status, ""))
            }
            Order::Close { waits } => {
                self.closing.cancel();
                if waits {
                    self.calls.drain().await;
                }
                self.calls.close().await?;
                Ok(Message::of(&(), ""))
            }
        }
    }

    fn asked(&self, options: &str) -> Result<Arc<Asked>, Error> {
        let mut option_sets = self.option_sets.lock();
        if let Some(known) = option_sets.get(options) {
            return Ok(known.clone());
        }
        let args = Keywords::from_json(options)?.over(&self.defaults).parse()?;
        let asked = Arc::new(Asked::of(&args, &self.learnt)?);
        if option_sets.len() >= OPTION_SETS_KEPT {
            option_sets.clear();
        }
        option_sets.insert(options.into(), asked.clone());
        Ok(asked)
    }

    async fn fetch(
        &self,
        fetch: Fetch,
        body: Bytes,
        mut call: Call,
        as_the_site: bool,
    ) -> Result<Message, Error> {
        let asked = self.asked(fetch.options.get())?;
        let usual_method = if body.is_empty() { "GET" } else { "POST" };
        let method = parse_method(fetch.method.as_deref().unwrap_or(usual_method))?;
        let mut request = Request::new(method, fetch.url.trim())
            .options(asked.options.clone())
            .body(body);
        request.options.headers.retain(|(name, _)| {
            !fetch
                .headers
                .iter()
                .any(|(own, _)| own.eq_ignore_ascii_case(name))
        });
        request.options.headers.extend(
            fetch
                .headers
                .into_iter()
                .filter(|(name, _)| !is_for_the_connection(name)),
        );
        call.check = Some(asked.check.clone());
        call.escalation = asked.escalation.clone();
        call.stays_at_its_tier = call.escalation.is_none();

        let (url, is_checked) = (request.url.clone(), request.is_get());
        let delivery = self
            .calls
            .fetch(
                request,
                call,
                if asked.refreshes {
                    Reuse::Refresh
                } else {
                    Reuse::Undelivered
                },
            )
            .await;
        let unread = Some(self.calls.unread(&delivery));
        let (client, language, is_slow) = (
            self.client().clone(),
            self.language,
            asked.parses_the_page(),
        );
        let word = move || {
            let mut result = delivery.open();
            // It may have been bought for a call with another check.
            if is_checked && delivery.may_be_anothers {
                result = client
                    .recheck(&url, result, &asked.check, asked.escalation.is_some())
                    .0;
            }
            match as_the_site.then(|| site_answer(result.as_ref())).flatten() {
                Some(mut answer) => {
                    let page = result
                        .as_ref()
                        .map_or_else(surefetch::Error::target_page, Some);
                    answer.mark_as_shared(&delivery);
                    message_of(&answer, page.and_then(|page| page.final_url.as_deref()))
                }
                None => asked.record(&url, result.as_ref(), delivery.age, language),
            }
        };
        let message = if is_slow {
            let worded = tokio::task::spawn_blocking(word).await;
            worded.map_err(|_| panicked())?
        } else {
            word()
        };
        Ok(Message { unread, ..message })
    }

    async fn fetch_as_zenrows(
        &self,
        mut request: Request,
        call: Call,
        prefers_auto: bool,
    ) -> Result<Message, Error> {
        if prefers_auto
            && request.options.tier() == Tier::Plain
            && !request.options.params.contains_key("mode")
        {
            request.options.auto = true;
        }
        let delivery = self
            .calls
            .fetch(request.clone(), call, Reuse::Undelivered)
            .await;
        // The SDKs raise where there was no connection, and give any answer back.
        match delivery
            .error()
            .filter(|error| error.kind() == ErrorKind::Network)
        {
            Some(error) => Err(error.clone().into()),
            None => {
                let answer = zenrows::answer(self.client(), &request, &delivery);
                Ok(Message {
                    unread: Some(self.calls.unread(&delivery)),
                    ..message_of(&answer, None)
                })
            }
        }
    }
}

/// An HTTP library adds these by itself.
fn is_for_the_connection(name: &str) -> bool {
    name.parse()
        .is_ok_and(|name| surefetch::is_hop_by_hop(&name))
        || name.eq_ignore_ascii_case("accept-encoding")
}

fn parse_method(name: &str) -> Result<Method, Error> {
    name.to_ascii_uppercase()
        .parse()
        .map_err(|_| surefetch::Error::bad_option("that is no HTTP method").into())
}

#[derive(Serialize)]
struct AnswerHead<'a> {
    status: u16,
    reason: &'a str,
    /// Each byte of a value is one character, as HTTP libraries have it.
    headers: Vec<(&'a str, String)>,
    final_url: Option<&'a str>,
}

fn message_of(answer: &Answer, final_url: Option<&str>) -> Message {
    let mut headers = Vec::new();
    for (name, value) in &answer.headers {
        let bytes = value.as_bytes().iter().copied();
        headers.push((name.as_str(), bytes.map(char::from).collect()));
    }
    let head = AnswerHead {
        status: answer.status.as_u16(),
        reason: answer.status.canonical_reason().unwrap_or_default(),
        headers,
        final_url,
    };
    Message::of(&head, answer.body.clone())
}
