//! Format 1 kept one row and one body for each page, and a line for each request. All of it becomes the first run.

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;

use serde::Deserialize;
use surefetch::{Amount, ErrorKind, PageOptions, Target, Variant};

use crate::error::{Error, Result};
use crate::input::{Layout, ListRow};
use crate::model::Millis;
use crate::model::page::{Phase, Verdict};
use crate::model::record::Fetch;
use crate::model::run::Run;
use crate::model::when::whole_seconds;
use crate::store::adopt::Format1Keys;
use crate::store::bodies::PackedBody;
use crate::store::control::Control;
use crate::store::db::{WithId, columns, text_column, values};
use crate::store::handle::Store;
use crate::store::import::imported_key;
use crate::store::journal::{self, Ended, Labels};
use crate::store::list::{KeyedRow, ListInfo, Source};
use crate::store::tables::{Attempt, AttemptEnd};

/// Their bodies are in memory together.
const PAGES_AT_ONCE: i64 = 64;
const ROWS_AT_ONCE: i64 = 2048;

const SET_ASIDE: &str = "
    DROP INDEX pages_held;
    DROP INDEX IF EXISTS pages_pending;
    ALTER TABLE job RENAME TO old_job;
    ALTER TABLE list_rows RENAME TO old_list_rows;
    ALTER TABLE pages RENAME TO old_pages;
    ALTER TABLE bodies RENAME TO old_bodies;
    ALTER TABLE tries RENAME TO old_tries;";

/// A request's id was its worker's number times 2^40, plus a count. Pages that were never sent come back with the list.
const COPY: &str = "
    INSERT INTO attempts (id, page, sent_at, run, wave, worker, is_retry, provider, reserved_usd, reserved_credits,
                          phase, charge_usd, charge_credits, kind, code, request_id, timed_out, took_ms, ended_at)
    SELECT row_number() OVER (ORDER BY sent_at, id), page, sent_at, 1, id >> 40, id >> 40, is_retry, provider,
           reserved_usd, reserved_credits,
           CASE WHEN phase LIKE '%answered' THEN 'ended' WHEN phase LIKE '%withdrawn' THEN 'withdrawn' ELSE 'lost' END,
           usd, credits, kind, code, request_id, coalesce(timed_out, 0), took_ms, sent_at + took_ms
    FROM old_tries;
    INSERT INTO pages (id, key, host, url, lacks_field, stage)
    SELECT id, key, host, url, missed, 'idle' FROM old_pages WHERE EXISTS (SELECT 1 FROM attempts WHERE page = old_pages.id);";

const DROP: &str = "
    DROP TABLE old_job; DROP TABLE old_list_rows; DROP TABLE old_pages; DROP TABLE old_bodies; DROP TABLE old_tries;";

#[derive(Deserialize)]
struct OldList {
    path: Option<PathBuf>,
    layout: Layout,
    options: PageOptions,
    made_up: bool,
    selectors: Vec<String>,
    rows: u64,
    invalid: u64,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct OldShared {
    cap: Option<Amount>,
    concurrency: Option<usize>,
    workers: BTreeMap<i64, OldWorker>,
    last_worker: i64,
}

#[derive(Deserialize)]
struct OldWorker {
    lease_ends: Millis,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum OldState {
    Pending,
    Claimed,
    Sending,
    Ok,
    Passing,
    Refused,
    Charged,
    Unconfirmed,
}

text_column!(OldState {
    Pending = "pending",
    Claimed = "claimed",
    Sending = "sending",
    Ok = "ok",
    Passing = "passing",
    Refused = "refused",
    Charged = "charged",
    Unconfirmed = "unconfirmed",
});

columns! {
    struct OldJob in "old_job" {
        list: Option<String>,
        shared: String,
    }
}

columns! {
    struct OldPage in "old_pages" {
        id: i64,
        url: String,
        state: OldState,
        stored_at: Option<Millis>,
        /// The last call as JSON, unless it brought a good body.
        failure: Option<String>,
    }
}

columns! {
    struct OldBody in "old_bodies" {
        page: i64,
        ok: bool,
        /// The call that brought it, as JSON.
        summary: String,
        content_type: Option<String>,
        size: u64,
        body: Vec<u8>,
    }
}

columns! {
    struct OldRow in "old_list_rows" {
        number: u64,
        line: u64,
        url: String,
        cells: Option<String>,
        problem: Option<String>,
    }
}

pub(super) fn migrate(store: &mut Store, schema: &str) -> Result<()> {
    store.db.script(SET_ASIDE)?;
    let job: OldJob = store.db.one("SELECT list, shared FROM old_job", &[])?;
    let shared: OldShared = serde_json::from_str(&job.shared)?;
    let now = store.now()?;
    if store.is_shared()
        && shared
            .workers
            .values()
            .any(|worker| worker.lease_ends > now)
    {
        return Err(Error::OlderWorkers);
    }
    store.db.script(schema)?;
    store.db.script(COPY)?;
    describe_attempts(store)?;

    let mut control = Control {
        cap: shared.cap,
        concurrency: shared.concurrency,
        last_worker: shared.last_worker,
        last_attempt: store.db.one("SELECT count(*) FROM attempts", &[])?,
        wave: shared.last_worker,
        has_format_1_keys: true,
        ..Control::default()
    };
    let mut edition = None;
    if let Some(list) = job.list {
        let list: OldList = serde_json::from_str(&list)?;
        // No worker ever joined a download, and it kept its edition among the options.
        if shared.last_worker == 0 {
            edition = list.options.params.get("edition").cloned();
        }
        move_list(store, &mut control, list, edition.is_some())?;
    }
    if let Some(started_at) = store.db.one("SELECT min(sent_at) FROM attempts", &[])? {
        store.start_run(
            &mut control,
            Run {
                started_at,
                first_attempt: 1,
                edition,
                ..Run::default()
            },
        )?;
    }
    store.recount_books(&mut control)?;
    store.save(&control)?;
    store.db.script(DROP)
}

/// Gives the attempts their verdicts, details and bodies, which format 1 kept with the page.
fn describe_attempts(store: &mut Store) -> Result<()> {
    let mut after = 0;
    loop {
        let pages: Vec<OldPage> = store.db.select(
            "WHERE id > $1 ORDER BY id LIMIT $2",
            values![after, PAGES_AT_ONCE],
        )?;
        let ids: Vec<_> = pages.iter().map(|page| page.id).collect();
        let Some(&last) = ids.last() else {
            return Ok(());
        };
        let mut attempts: Vec<Attempt> =
            store
                .db
                .look_up_where("page", &ids, "AND phase <> 'withdrawn'")?;
        attempts.sort_by_key(|attempt| (attempt.start.page, attempt.id));
        let bodies: Vec<OldBody> = store.db.look_up("page", &ids)?;
        let mut bodies: HashMap<_, _> = bodies.into_iter().map(|body| (body.page, body)).collect();
        let pages: HashMap<_, _> = pages.into_iter().map(|page| (page.id, page)).collect();

        let mut calls = Vec::new();
        for history in attempts.chunk_by_mut(|one, other| one.start.page == other.start.page) {
            let page = &pages[&history[0].start.page];
            calls.extend(describe_page(page, bodies.remove(&page.id), history)?);
        }
        // Deleting first lets the new bodies take the place of the old.
        store.db.execute(
            "DELETE FROM old_bodies WHERE page > $1 AND page <= $2",
            values![after, last],
        )?;
        store_calls(store, attempts, calls)?;
        store.sum_up(ids)?;
        after = last;
    }
}

fn store_calls(store: &mut Store, attempts: Vec<Attempt>, calls: Vec<WithId<Ended>>) -> Result<()> {
    store.store_details(calls.iter().map(|call| &call.row.details))?;
    let body_ids = store.store_bodies(calls.iter().filter_map(|call| call.row.body.as_ref()))?;
    let calls: HashMap<_, _> = calls.into_iter().map(|call| (call.id, call.row)).collect();
    let mut ends = Vec::new();
    for mut attempt in attempts {
        if let Some(call) = calls.get(&attempt.id) {
            attempt.end = call.columns(&body_ids);
        }
        ends.push(WithId {
            id: attempt.id,
            row: attempt.end,
        });
    }
    store.db.update(&ends)
}

/// Sets the verdicts of one page's attempts, and returns the calls that format 1 knew in full, by attempt.
fn describe_page(
    page: &OldPage,
    body: Option<OldBody>,
    history: &mut [Attempt],
) -> Result<Vec<WithId<Ended>>> {
    set_plain_verdicts(history);
    let mut calls = Vec::new();
    if let Some(body) = body {
        let fetch: Fetch = serde_json::from_str(&body.summary)?;
        let verdict = if body.ok {
            Verdict::Good
        } else {
            Verdict::Charged
        };
        if let Some(mut call) = describe_call(page, history, fetch, verdict, body.content_type) {
            call.row.body = Some(PackedBody::of_compressed(
                page.id, call.id, body.body, body.size,
            ));
            calls.push(call);
        }
    }
    let verdict = match page.state {
        OldState::Pending | OldState::Claimed | OldState::Sending => return Ok(calls),
        OldState::Ok => Verdict::Good,
        // Format 1 did not try a failed refresh again by itself, so the upgrade must not either.
        OldState::Passing if page.stored_at.is_some() => Verdict::Refused,
        OldState::Passing => Verdict::Transient,
        OldState::Refused => Verdict::Refused,
        OldState::Charged => Verdict::Charged,
        OldState::Unconfirmed => Verdict::Unconfirmed,
    };
    if let Some(failure) = &page.failure
        && let Some(call) =
            describe_call(page, history, serde_json::from_str(failure)?, verdict, None)
        && calls.iter().all(|with_body| with_body.id != call.id)
    {
        calls.push(call);
    }
    Ok(calls)
}

/// The verdicts that a request's own line tells. A good one's body was overwritten, unless it is the last.
fn set_plain_verdicts(history: &mut [Attempt]) {
    let mut has_version = false;
    for attempt in history {
        if attempt.end.phase == Phase::Lost {
            attempt.end = journal::lost();
        }
        attempt.end.is_refresh = has_version;
        attempt.end.call_attempts = 1;
        match attempt.end.kind {
            None => {
                attempt.end.verdict = Some(Verdict::Good);
                attempt.end.body = Some(attempt.id);
                has_version = true;
            }
            Some(ErrorKind::Unconfirmed) => attempt.end.verdict = Some(Verdict::Unconfirmed),
            Some(_) => {}
        }
    }
}

/// Finds the attempt that ended a call, and describes it in full.
fn describe_call(
    page: &OldPage,
    history: &[Attempt],
    mut fetch: Fetch,
    verdict: Verdict,
    content_type: Option<String>,
) -> Option<WithId<Ended>> {
    let code = fetch.error.as_ref().map(|problem| problem.code.as_str());
    let attempt = history.iter().rfind(|attempt| match verdict {
        Verdict::Good | Verdict::Unconfirmed => {
            attempt.end.verdict == Some(verdict) && attempt.end.phase == Phase::Ended
        }
        _ => attempt.end.code.as_deref() == code,
    })?;
    // RESP007 is a 404 too, but says that the site's name was not found.
    let is_gone = matches!(fetch.status, Some(404 | 410))
        && attempt.end.kind == Some(ErrorKind::Target)
        && code != Some("RESP007");
    let stored_at = if verdict == Verdict::Good {
        page.stored_at
    } else {
        None
    };
    let ended_at = stored_at.unwrap_or(attempt.at());
    fetch
        .fetched_at
        .take_if(|fetched_at| *fetched_at == whole_seconds(ended_at));
    let mut ended = Ended::new(
        fetch,
        attempt.end.charge,
        &page.url,
        Labels {
            content_type,
            headers: Vec::new(),
        },
    );
    ended.end = AttemptEnd {
        verdict: Some(verdict),
        is_gone,
        ended_at: Some(ended_at),
        call_attempts: ended.end.call_attempts,
        call_ms: ended.end.call_ms,
        details: ended.end.details,
        body: None,
        ..attempt.end.clone()
    };
    Some(WithId {
        id: attempt.id,
        row: ended,
    })
}

/// Adopts the pages of the list's own options, and loads its rows again under the new keys.
fn move_list(
    store: &mut Store,
    control: &mut Control,
    old: OldList,
    is_import: bool,
) -> Result<()> {
    let OldList {
        path,
        layout,
        options,
        made_up,
        selectors,
        rows,
        invalid,
    } = old;
    let source = if made_up {
        Source::Sandbox
    } else {
        Source::Providers
    };
    // With no fingerprint, the next run reads its file again.
    let mut list = ListInfo {
        fingerprint: String::new(),
        path,
        layout,
        options,
        source,
        selectors,
        rows,
        invalid,
        ..ListInfo::default()
    };
    let old_keys = Format1Keys::new(&list.options, source);
    if is_import {
        list.options = PageOptions::default();
        list.source = Source::Import;
    }
    let content = Variant::of(&list.options);
    let key_of = |target: &Target| {
        if is_import {
            imported_key(target, 0)
        } else {
            content.key(target)
        }
    };
    let variant = store.variant_for(&list)?;
    store.adopt_with(control, variant, |key, url| {
        let (target, tier) = old_keys.recognise(key, url)?;
        Some((key_of(&target), (!is_import).then_some(tier)))
    })?;
    store.replace_rows(|store| {
        for after in (0..rows as i64).step_by(ROWS_AT_ONCE as usize) {
            let old_rows: Vec<OldRow> = store.db.select(
                "WHERE number > $1 ORDER BY number LIMIT $2",
                values![after, ROWS_AT_ONCE],
            )?;
            store.insert_rows(
                old_rows
                    .into_iter()
                    .map(|row| KeyedRow::new(list_row(row), key_of))
                    .collect(),
                variant,
                &list,
            )?;
        }
        Ok(())
    })?;
    store.save_list(&list)
}

fn list_row(
    OldRow {
        number,
        line,
        url,
        cells,
        problem,
    }: OldRow,
) -> ListRow {
    let target = match problem {
        Some(problem) => Err(problem),
        None => Target::parse(&url).map_err(|error| error.to_string()),
    };
    ListRow {
        number,
        line,
        url,
        target,
        cells,
    }
}
