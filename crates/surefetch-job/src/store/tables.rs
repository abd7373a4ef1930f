//! The job's tables as structs. The schema in `migrate/` says what each table holds.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use surefetch::money::{Delivered, Settlement};
use surefetch::{Charge, ErrorKind, Name, PageKey, Shortfall, Tier};

use super::db::{columns, text_column};
use crate::model::Millis;
use crate::model::demand::{Demand, Role};
use crate::model::page::{Attainment, Conclusion, PageState, Phase, Stage, Verdict};
use crate::model::run::Run;

text_column!(Stage { Idle = "idle", Pending = "pending", Claimed = "claimed", Sending = "sending" });
text_column!(Role { Record = "record", Action = "action", Listing = "listing", Robots = "robots" });
text_column!(Phase { Sending = "sending", Ended = "ended", Lost = "lost", Withdrawn = "withdrawn", Unsent = "unsent" });
text_column!(Verdict {
    Good = "good",
    Transient = "transient",
    Refused = "refused",
    Charged = "charged",
    Unconfirmed = "unconfirmed",
});
text_column!(Tier {
    Plain = "plain",
    Render = "render",
    Premium = "premium",
    RenderPremium = "render+premium",
    Auto = "auto",
});
text_column!(Shortfall { Blocked = "blocked", Empty = "empty", Incomplete = "incomplete" });
text_column!(ErrorKind {
    Account = "account",
    Request = "request",
    Target = "target",
    Service = "service",
    Network = "network",
    Unconfirmed = "unconfirmed",
    Limit = "limit",
    Cancelled = "cancelled",
});

columns! {
    impl Run in "runs" {
        started_at: Millis,
        first_attempt: i64,
        fresh_since: Millis,
        every_ms: Option<Millis>,
        period_start: Option<Millis>,
        period_end: Option<Millis>,
        retried_through: i64,
        retried_tier: Option<Tier>,
        edition: Option<String>,
    }
}

columns! {
    #[derive(Clone, Debug, Default)]
    pub(crate) struct StoredRow in "list_rows" {
        number: u64,
        line: u64,
        key: Option<PageKey>,
        url: String,
        cells: Option<String>,
        problem: Option<String>,
        has_bad_option: bool,
        depth: Option<u64>,
        found_on: Option<String>,
    }
}

columns! {
    impl PageState in "pages" {
        last_attempt: Option<i64>,
        verdict: Option<Verdict>,
        tier: Option<Tier>,
        tried_at: Option<Millis>,
        checked_at: Option<Millis>,
        wave: i64,
        newest: Option<i64>,
        newest_at: Option<Millis>,
        rendered: Option<i64>,
        rendered_at: Option<Millis>,
        is_gone: bool,
        refresh_failed: bool,
    }
}

columns! {
    impl Demand in "pages" {
        role: Role,
        own_tier: Option<Tier>,
        is_dormant: bool,
    }
}

columns! {
    impl Attainment in "pages" {
        lacks_field: bool,
        climbed_to: Option<Tier>,
    }
}

columns! {
    /// The part of a page that workers change.
    #[derive(Clone, Copy, Debug, Default)]
    pub(crate) struct PageWork in "pages" {
        stage: Stage,
        /// Who holds it, or held it last.
        worker: Option<i64>,
        /// Its attempt, while it is sending.
        in_flight: Option<i64>,
        demand: Demand,
        attainment: Attainment,
        state: PageState,
    }
}

columns! {
    /// A page as a row of the list sees it.
    #[derive(Clone, Copy, Debug)]
    pub(crate) struct ListedPage in "pages" {
        id: i64,
        key: PageKey,
        first_row: Option<u64>,
        work: PageWork,
    }
}

columns! {
    /// What is known of an attempt before it leaves.
    #[derive(Clone, Debug, Default)]
    pub(crate) struct AttemptStart in "attempts" {
        page: i64,
        sent_at: Millis,
        run: i64,
        wave: i64,
        worker: i64,
        /// It repeats an earlier attempt of the same call, at the same provider.
        is_retry: bool,
        /// Another tier had fallen short for its page.
        is_climb: bool,
        provider: Name,
        tier: Option<Tier>,
        reserved: Charge,
    }
}

columns! {
    /// What became of an attempt.
    #[derive(Clone, Debug, Default)]
    pub(crate) struct AttemptEnd in "attempts" {
        phase: Phase,
        verdict: Option<Verdict>,
        charge: Charge,
        kind: Option<ErrorKind>,
        code: Option<String>,
        request_id: Option<String>,
        shortfall: Option<Shortfall>,
        timed_out: bool,
        is_gone: bool,
        is_refresh: bool,
        /// How many attempts its call had made by its end, and in how long.
        call_attempts: u64,
        call_ms: Option<u64>,
        ended_at: Option<Millis>,
        took_ms: Option<u64>,
        details: Option<i64>,
        body: Option<i64>,
        body_size: Option<u64>,
    }
}

columns! {
    #[derive(Clone, Debug)]
    pub(crate) struct Attempt in "attempts" {
        id: i64,
        start: AttemptStart,
        end: AttemptEnd,
    }
}

impl Attempt {
    /// When it ended, or when it left if nobody saw it end.
    pub fn at(&self) -> Millis {
        self.end.ended_at.unwrap_or(self.start.sent_at)
    }

    pub fn conclusion(&self) -> Option<Conclusion> {
        Some(Conclusion {
            attempt: self.id,
            at: self.at(),
            wave: self.start.wave,
            tier: self.start.tier,
            verdict: self.end.verdict?,
            is_gone: self.end.is_gone,
            is_refresh: self.end.is_refresh,
        })
    }

    /// What the books hold for it, once it has left and ended.
    pub fn settlement(&self) -> Option<Settlement> {
        settlement(
            self.end.phase,
            self.end.kind,
            self.start.reserved,
            self.end.charge,
        )
    }
}

pub(super) fn settlement(
    phase: Phase,
    kind: Option<ErrorKind>,
    reserved: Charge,
    charge: Charge,
) -> Option<Settlement> {
    let delivered = match (phase, kind) {
        (Phase::Sending | Phase::Withdrawn | Phase::Unsent, _) => return None,
        (Phase::Lost, _) | (Phase::Ended, Some(ErrorKind::Unconfirmed)) => Delivered::Unconfirmed,
        (Phase::Ended, Some(_)) => Delivered::Failure,
        (Phase::Ended, None) => Delivered::Page,
    };
    Some(Settlement {
        reserved,
        charge,
        delivered,
    })
}

/// What seldom differs from one attempt to the next, and so is stored once for all that share it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Details {
    pub status: Option<u16>,
    pub content_type: Option<String>,
    /// Empty if it is the page's own URL.
    pub final_url: Option<String>,
    pub message: Option<String>,
    /// The target's headers that the page check reads.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub headers: Vec<(String, String)>,
    /// What the whole call cost, where a resend makes that more than its last attempt did.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub call_charge: Option<Charge>,
    /// When the page was fetched, where that is not when it came into the job.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fetched_at: Option<Timestamp>,
}

columns! {
    pub(crate) struct DetailsRow in "details" {
        id: i64,
        json: String,
    }
}

columns! {
    #[derive(Clone, Debug)]
    pub(crate) struct BodyRow in "bodies" {
        id: i64,
        /// Its page's neighbourhood, and then its checksum.
        hash: Vec<u8>,
        compressed: Vec<u8>,
    }
}
