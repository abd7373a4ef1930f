//! The steps of a page's life, as a worker hands them to the store.

use std::sync::Arc;

use surefetch::{Body, Charge, ErrorKind};

use super::State;
use crate::{Fetch, Result};

#[derive(Clone, Debug)]
pub(crate) struct Claim {
    pub page: i64,
    pub host: Arc<str>,
    pub url: String,
}

/// A try to record as "sending".
#[derive(Clone, Debug)]
pub(crate) struct Begin {
    pub id: i64,
    pub page: i64,
    pub host: Arc<str>,
    pub provider: surefetch::Name,
    pub is_retry: bool,
    pub reserved: Charge,
}

/// A compressed page.
#[derive(Clone, Debug)]
pub(crate) struct Kept {
    pub(super) content_type: Option<String>,
    pub(super) size: u64,
    pub(super) compressed: Vec<u8>,
}

impl Kept {
    pub fn new(body: Body) -> Result<Kept> {
        thread_local! {
            static COMPRESSOR: std::cell::RefCell<zstd::bulk::Compressor<'static>> =
                zstd::bulk::Compressor::new(1).expect("1 is a valid level").into();
        }
        let compressed =
            COMPRESSOR.with_borrow_mut(|compressor| compressor.compress(&body.bytes))?;
        Ok(Kept {
            content_type: body.content_type,
            size: body.bytes.len() as u64,
            compressed,
        })
    }
}

/// How a try ended.
#[derive(Clone, Debug)]
pub(crate) struct Ending {
    pub state: State,
    pub charge: Charge,
    pub failure: Option<ErrorKind>,
    pub timed_out: bool,
    pub took_ms: u64,
    pub fetch: Fetch,
    pub kept: Option<Kept>,
}

#[derive(Clone, Debug)]
pub(crate) struct Settled {
    pub id: i64,
    pub page: i64,
    /// `None` for a try that was recorded and then never left.
    pub ending: Option<Ending>,
}

/// A claim given up after its last try, or before its first.
#[derive(Clone, Debug)]
pub(crate) struct Finished {
    pub page: i64,
    pub state: State,
    pub failure: Option<Fetch>,
}
