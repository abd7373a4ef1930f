//! Our own threads. A fork leaves them behind, so none belongs to the whole process.

use std::panic::{AssertUnwindSafe, catch_unwind};

use surefetch_job::Error;
use tokio::runtime::{Builder, Runtime};
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use crate::inbox::Reply;
use crate::message::{Language, Message, panicked};

/// One thread drives thousands of requests, and more would only spend CPU on waking each other.
pub(crate) fn runtime() -> Result<Runtime, Error> {
    // Other crates' logs hold URLs, and so keys. Only the first call takes effect.
    let warnings = Targets::new().with_target("surefetch", Level::WARN);
    let layer = tracing_subscriber::fmt::layer()
        .with_writer(std::io::stderr)
        .with_target(false);
    let _ = tracing_subscriber::registry()
        .with(layer)
        .with(warnings)
        .try_init();
    Ok(Builder::new_multi_thread()
        .worker_threads(1)
        .enable_all()
        .build()?)
}

/// What `work` does in parallel stays out of the process's own pool.
pub(crate) fn in_own_pool<T: Send>(
    work: impl FnOnce() -> Result<T, Error> + Send,
) -> Result<T, Error> {
    rayon::ThreadPoolBuilder::new()
        .build()
        .map_err(std::io::Error::other)?
        .install(work)
}

pub(crate) fn in_background(
    reply: Reply,
    language: Language,
    work: impl FnOnce() -> Result<Message, Error> + Send + 'static,
) {
    std::thread::spawn(move || {
        let result = catch_unwind(AssertUnwindSafe(|| in_own_pool(work)))
            .unwrap_or_else(|_| Err(panicked()));
        reply.send(language.message(result));
    });
}
