//! The native module of the Node package. It only carries values across; `surefetch-embed` does the work.

mod text;

use std::time::Duration;

use napi::bindgen_prelude::{BufferSlice, Function};
use napi::threadsafe_function::ThreadsafeFunctionCallMode;
use napi::{Env, JsString};
use napi_derive::napi;
use surefetch_embed::{self as embed, Body, Language, Message};

use text::string_of;

/// The system's allocator is slow once Node's own buffers have fragmented it.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[napi(object)]
pub struct Letter<'env> {
    pub id: u32,
    pub has_failed: bool,
    pub head: String,
    pub body: BufferSlice<'env>,
}

fn letter(env: &Env, message: Message) -> napi::Result<Letter<'_>> {
    Ok(Letter {
        id: message.id,
        has_failed: message.has_failed,
        head: message.head,
        // A copy is cheaper than lending the bytes, which only a full garbage collection would free.
        body: BufferSlice::copy_from(env, &message.body)?,
    })
}

#[napi]
pub struct Inbox(embed::Inbox);

#[napi]
impl Inbox {
    /// `wake` does not keep the process alive.
    #[napi(constructor)]
    pub fn new(is_batch: bool, wake: Function<'_, (), ()>) -> napi::Result<Inbox> {
        let wake = wake.build_threadsafe_function().weak::<true>().build()?;
        let waker = move || {
            // It fails only once Node is ending.
            wake.call((), ThreadsafeFunctionCallMode::NonBlocking);
        };
        Ok(Inbox(embed::Inbox::new(is_batch, Some(Box::new(waker)))))
    }

    #[napi]
    pub fn take<'env>(
        &self,
        env: &'env Env,
        milliseconds: u32,
    ) -> napi::Result<Option<Letter<'env>>> {
        let message = self.0.take(Duration::from_millis(milliseconds.into()));
        message.map(|message| letter(env, message)).transpose()
    }

    #[napi]
    pub fn wants_more(&self) -> bool {
        self.0.wants_more()
    }

    #[napi]
    pub fn cancel(&self, id: u32) {
        self.0.cancel(id);
    }

    #[napi]
    pub fn close(&self) {
        self.0.close();
    }
}

#[napi]
pub struct Session(embed::Session);

#[napi]
impl Session {
    /// A failure's head comes as the error's message.
    #[napi(constructor)]
    pub fn new(options: String) -> napi::Result<Session> {
        embed::Session::open(&options, Language::Node)
            .map(Session)
            .map_err(|refusal| napi::Error::from_reason(refusal.head))
    }

    #[napi]
    pub fn order(&self, inbox: &Inbox, id: u32, order: String, body: Option<&[u8]>) {
        self.0.order(
            &inbox.0,
            id,
            &order,
            body.unwrap_or_default().to_vec().into(),
        );
    }

    #[napi]
    pub fn spend<'env>(&self, env: &'env Env) -> napi::Result<Letter<'env>> {
        letter(env, self.0.spend())
    }
}

#[napi]
pub struct Run(embed::Run);

#[napi]
impl Run {
    #[napi(constructor)]
    pub fn new(inbox: &Inbox, id: u32, options: String, rows: Option<String>) -> Run {
        Run(embed::Run::start(
            &inbox.0,
            id,
            options,
            rows,
            Language::Node,
        ))
    }

    #[napi]
    pub fn progress(&self) -> String {
        self.0.progress()
    }

    #[napi]
    pub fn stop(&self, waits: bool) {
        self.0.stop(waits);
    }
}

#[napi]
pub struct JobReader(embed::JobReader);

#[napi]
impl JobReader {
    #[napi(constructor)]
    pub fn new(job: String) -> JobReader {
        JobReader(embed::JobReader::new(job, Language::Node))
    }

    #[napi]
    pub fn order(&self, inbox: &Inbox, id: u32, order: String) {
        self.0.order(&inbox.0, id, order);
    }
}

/// A page's text, in the charset that it names.
#[napi]
pub fn decode<'env>(
    env: &'env Env,
    body: &[u8],
    content_type: Option<String>,
) -> napi::Result<JsString<'env>> {
    let body = Body {
        bytes: body.to_vec().into(),
        content_type,
    };
    string_of(env, &body.text())
}

/// The text as a `Response` reads it, which is always as UTF-8.
#[napi]
pub fn decode_utf8<'env>(env: &'env Env, body: &[u8]) -> napi::Result<JsString<'env>> {
    string_of(env, &encoding_rs::UTF_8.decode_with_bom_removal(body).0)
}
