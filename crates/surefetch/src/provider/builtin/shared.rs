//! What several built-in providers have in common.

use crate::error::{Error, ErrorKind};
use crate::money::Billing;
use crate::phrase;
use crate::provider::json::Json;
use crate::provider::protocol::unsupported;
use crate::provider::reply::Complaint;
use crate::request::PageOptions;
use crate::request::options::{RENDER, WAIT_FOR};
use crate::transport::Answer;

/// The four prices that most providers list, in credits.
pub(super) struct Prices {
    pub plain: u32,
    pub render: u32,
    pub premium: u32,
    pub both: u32,
}

impl Prices {
    pub fn of(&self, render: bool, premium: bool) -> u32 {
        match (render, premium) {
            (false, false) => self.plain,
            (true, false) => self.render,
            (false, true) => self.premium,
            (true, true) => self.both,
        }
    }
}

/// Whether there are any but `Content-Type`, which travels with the body.
pub(super) fn has_custom_headers(options: &PageOptions) -> bool {
    options
        .headers
        .iter()
        .any(|(name, _)| !name.eq_ignore_ascii_case("content-type"))
}

pub(super) fn refuse_extraction(provider: &str, options: &PageOptions) -> Result<(), Error> {
    if options.extract {
        return Err(unsupported(provider, "structured extraction").with_hint("use selectors"));
    }
    Ok(())
}

pub(super) fn wait_without_render(provider: &str) -> Error {
    unsupported(provider, phrase![WAIT_FOR, " without ", RENDER]).with_hint("add it")
}

/// A failure that our own gateway says was not free, if that is what the answer is.
pub(super) fn from_our_gateway(
    answer: &Answer,
    problem: &Json<'_>,
    complaint: &Complaint,
) -> Option<Error> {
    if answer.status != 424 || problem.get("free") != Some(false) {
        return None;
    }
    let is_unconfirmed = problem.get("kind") == Some(ErrorKind::Unconfirmed);
    let kind = if is_unconfirmed {
        ErrorKind::Unconfirmed
    } else {
        ErrorKind::Target
    };
    Some(complaint.error(kind, Billing::Unknown))
}
