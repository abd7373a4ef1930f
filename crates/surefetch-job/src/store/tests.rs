//! One suite for both stores.

use std::time::Duration;

use surefetch::{Charge, Decimal, ErrorKind, Tier};

use super::testing::*;
use super::*;
use crate::error::Error;
use crate::model::page::Verdict;
use crate::model::record::{Fetch, Problem};
use crate::model::terms::{RetryFailed, Terms};

const PRICE: Charge = Charge {
    usd: None,
    credits: Some(Decimal::ONE),
};

on_both_stores!(
    an_edited_list_keeps_what_is_stored,
    a_list_that_cannot_be_read_changes_nothing,
    hosts_are_walked_and_claimed_once,
    a_dead_workers_claims_return_and_its_requests_are_unconfirmed,
    a_commit_that_is_repeated_books_once,
    each_failure_is_reopened_only_when_asked,
    a_body_is_stored_once_and_never_overwritten,
    pruning_spares_what_another_page_keeps_and_good_pages_from_error_pages,
    a_newer_format_is_refused,
);

fn claim(store: &mut Store, most: u64) -> Vec<Claim> {
    let Some(wave) = store.wave_after(-1).unwrap() else {
        return Vec::new();
    };
    let wanted: Vec<_> = store
        .hosts(wave, "", 99)
        .unwrap()
        .into_iter()
        .map(|host| Wanted { wave, host, most })
        .collect();
    store.claim(&wanted).unwrap()
}

/// The attempt's id, if the worker still holds the page.
fn send(store: &mut Store, page: i64) -> Option<i64> {
    let departure = Departure {
        page,
        provider: "p".into(),
        tier: Tier::Plain,
        is_retry: false,
        is_climb: false,
    };
    let mut attempt = None;
    let admit = |cleared: &mut Cleared<'_>| {
        if cleared.holds(page) {
            attempt = Some(cleared.send(&departure, PRICE));
        }
    };
    store.commit(&Changes::default(), &[page], admit).unwrap();
    attempt
}

fn settle(store: &mut Store, page: i64, attempt: i64, ending: AttemptEnding) {
    let changes = Changes {
        settled: vec![Settled {
            attempt,
            page,
            ending,
        }],
        ..Changes::default()
    };
    store.commit(&changes, &[], |_| {}).unwrap();
}

fn answer(attempt: i64, verdict: Verdict, body: &str) -> AttemptEnding {
    let error =
        (verdict != Verdict::Good).then(|| Problem::of_call(ErrorKind::Target, "CODE", "why"));
    let mut ended = Ended::new(
        Fetch {
            charge: PRICE,
            error,
            ..Fetch::default()
        },
        PRICE,
        "",
        Labels::default(),
    );
    ended.end.verdict = Some(verdict);
    ended.body = Some(PackedBody::new(1, attempt, body.as_bytes()).unwrap());
    AttemptEnding::Ended(Box::new(ended))
}

fn buy(store: &mut Store, page: i64, verdict: Verdict, body: &str) -> i64 {
    let attempt = send(store, page).unwrap();
    settle(store, page, attempt, answer(attempt, verdict, body));
    attempt
}

/// One run that buys these bodies for the list's pages. One that starts with `!` is an error page.
fn refresh(store: &mut Store, keep: &str, bodies: &[&str]) {
    store.leave().unwrap();
    std::thread::sleep(Duration::from_millis(3));
    join(
        store,
        &Terms {
            refresh_older_than: Some(Duration::from_millis(1)),
            keep: keep.parse().ok(),
            ..Terms::default()
        },
    );
    let mut claims = claim(store, 99);
    claims.sort_by_key(|claim| claim.page);
    assert_eq!(claims.len(), bodies.len());
    for (claim, body) in claims.iter().zip(bodies) {
        buy(
            store,
            claim.page,
            if body.starts_with('!') {
                Verdict::Charged
            } else {
                Verdict::Good
            },
            body,
        );
    }
    store.leave().unwrap();
    store.prune().unwrap();
}

fn stored_bodies(store: &mut Store) -> String {
    let mut texts = Vec::new();
    for body in store.bodies(1..99).unwrap().into_values() {
        let size = store.attempts([body.id]).unwrap()[&body.id]
            .end
            .body_size
            .unwrap();
        texts.push(String::from_utf8(unpack(&body, size).unwrap().into()).unwrap());
    }
    texts.sort();
    texts.join(" ")
}

fn an_edited_list_keeps_what_is_stored(address: &Address) {
    let mut store = worker(address, "a1 a2 - a1");
    let first = claim(&mut store, 1).remove(0);
    buy(&mut store, first.page, Verdict::Good, "one");
    store.leave().unwrap();
    assert_eq!(store.outcomes(), "ok pending invalid ok");

    load(&mut store, "b1 a1 a1").unwrap();
    assert_eq!(join(&mut store, &Terms::default()).to_fetch, 1);
    assert_eq!(store.outcomes(), "pending ok ok");
    assert_eq!(store.rows(2, 1).unwrap()[0].1.unwrap().first_row, Some(2));
}

fn a_list_that_cannot_be_read_changes_nothing(address: &Address) {
    let mut store = open(address);
    load(&mut store, "a1 a2").unwrap();
    assert!(matches!(load(&mut store, ""), Err(Error::EmptyList)));
    assert_eq!(store.outcomes(), "pending pending");
    assert_eq!(store.hosts(0, "", 9).unwrap().len(), 1);
}

fn hosts_are_walked_and_claimed_once(address: &Address) {
    let mut store = worker(address, "c1 a1 a2 a3 b1");
    assert_eq!(
        store.hosts(0, "a.example", 1).unwrap(),
        ["b.example".into()]
    );
    assert_eq!(
        [2, 2, 2].map(|most| claim(&mut store, most).len()),
        [4, 1, 0]
    );
    assert!(store.has_work().unwrap() && store.claimed().unwrap().len() == 5);
}

fn a_dead_workers_claims_return_and_its_requests_are_unconfirmed(address: &Address) {
    let mut dying = worker(address, "a1 a2 a3");
    let claims = claim(&mut dying, 3);
    buy(&mut dying, claims[0].page, Verdict::Good, "one");
    send(&mut dying, claims[1].page).unwrap();
    let mut reader = Store::open(address, Access::Read, None).unwrap();
    assert_eq!(reader.outcomes(), "ok pending pending");
    drop(dying);
    if reader.is_shared() {
        reader.outlive_the_others();
    }
    assert_eq!(reader.outcomes(), "ok unconfirmed pending");

    let mut store = worker(address, "a1 a2 a3");
    assert_eq!(store.books(), "1 1 0");
    assert_eq!(
        claim(&mut store, 9)
            .iter()
            .map(|claim| claim.page)
            .collect::<Vec<_>>(),
        [claims[2].page]
    );
}

fn a_commit_that_is_repeated_books_once(address: &Address) {
    let mut store = worker(address, "a1 a2");
    let [bought, withdrawn] = [0, 0].map(|_| claim(&mut store, 1)[0].page);
    let attempt = buy(&mut store, bought, Verdict::Good, "one");
    settle(
        &mut store,
        bought,
        attempt,
        answer(attempt, Verdict::Good, "one"),
    );
    let attempt = send(&mut store, withdrawn).unwrap();
    for _ in 0..2 {
        settle(&mut store, withdrawn, attempt, AttemptEnding::Withdrawn);
    }
    assert_eq!(store.books(), "1 0 0");
    assert_eq!(store.claimed().unwrap(), [withdrawn]);
    assert_eq!(
        send(&mut store, bought),
        None,
        "a stored page cannot be sent again"
    );
}

fn each_failure_is_reopened_only_when_asked(address: &Address) {
    let mut store = worker(address, "a1 a2 a3 a4");
    let claims = claim(&mut store, 4);
    let mut changes = Changes::default();
    for (claim, verdict) in claims.iter().zip([Verdict::Transient, Verdict::Refused]) {
        let ended = Box::new(Ended::unsent(
            Problem::of_call(ErrorKind::Request, "CODE", "why"),
            verdict,
        ));
        changes.released.push(Released {
            page: claim.page,
            climbed_to: None,
            release: Release::Unsent {
                tier: Tier::Plain,
                ended,
            },
        });
    }
    store.commit(&changes, &[], |_| {}).unwrap();
    buy(&mut store, claims[2].page, Verdict::Charged, "denied");
    send(&mut store, claims[3].page).unwrap();
    store.leave().unwrap();
    assert_eq!(store.outcomes(), "failed failed failed unconfirmed");
    for (retry_failed, resend_unconfirmed, to_fetch) in [
        (RetryFailed::Transient, false, 1),
        (RetryFailed::Free, false, 2),
        (RetryFailed::All, true, 4),
        (RetryFailed::Transient, false, 1),
    ] {
        assert_eq!(
            join(
                &mut store,
                &Terms {
                    retry_failed,
                    resend_unconfirmed,
                    ..Terms::default()
                }
            )
            .to_fetch,
            to_fetch
        );
        store.leave().unwrap();
    }
}

fn a_body_is_stored_once_and_never_overwritten(address: &Address) {
    let mut store = worker(address, "a1 a2");
    refresh(&mut store, "all", &["same", "same"]);
    refresh(&mut store, "all", &["new", "!denied"]);
    assert_eq!(stored_bodies(&mut store), "!denied new same");
    assert_eq!(
        (store.outcomes().as_str(), store.books().as_str()),
        ("ok stale", "4 0 0")
    );
}

fn pruning_spares_what_another_page_keeps_and_good_pages_from_error_pages(address: &Address) {
    let mut store = worker(address, "a1 a2");
    refresh(&mut store, "2", &["shared", "shared"]);
    refresh(&mut store, "", &["first", "!1"]);
    refresh(&mut store, "", &["second", "!2"]);
    refresh(&mut store, "", &["first", "!3"]);
    refresh(&mut store, "", &["third", "!3"]);
    assert_eq!(stored_bodies(&mut store), "!2 !3 first shared third");
}

fn a_newer_format_is_refused(address: &Address) {
    let mut store = open(address);
    store.db.set_version(99).unwrap();
    drop(store);
    assert!(matches!(
        Store::open(address, Access::Create, None),
        Err(Error::NewerFormat(99))
    ));
}

#[cfg(feature = "postgres")]
#[test]
#[ignore = "needs the PostgreSQL server in SUREFETCH_TEST_POSTGRES"]
fn a_paused_worker_cannot_send_on_a_lost_claim_and_its_late_page_is_kept() {
    let address = postgres_job();
    let mut paused = worker(&address, "a1 a2");
    let claims = claim(&mut paused, 2);
    let attempt = send(&mut paused, claims[0].page).unwrap();
    assert!(matches!(
        load(&mut open(&address), "b1"),
        Err(Error::OtherListIsRunning)
    ));
    open(&address).outlive_the_others();
    let mut other = worker(&address, "a1 a2");
    assert_eq!(claim(&mut other, 2).len(), 1);
    assert_eq!(
        (other.outcomes().as_str(), other.books().as_str()),
        ("unconfirmed pending", "0 1 0")
    );

    assert_eq!(send(&mut paused, claims[1].page), None);
    settle(
        &mut paused,
        claims[0].page,
        attempt,
        answer(attempt, Verdict::Good, "late"),
    );
    assert_eq!(
        (other.outcomes().as_str(), other.books().as_str()),
        ("ok pending", "1 0 0")
    );
}

#[cfg(feature = "postgres")]
#[test]
#[ignore = "needs the PostgreSQL server in SUREFETCH_TEST_POSTGRES"]
fn workers_that_start_together_never_claim_the_same_page() {
    let address = postgres_job();
    let work = || {
        let mut store = worker(&address, &pages("a", 400));
        let mut claimed = Vec::new();
        while store.wave_after(-1).unwrap().is_some() {
            claimed.extend(claim(&mut store, 7).iter().map(|claim| claim.page));
        }
        claimed
    };
    let mut claimed: Vec<_> = std::thread::scope(|scope| {
        let workers = [(); 4].map(|()| scope.spawn(work));
        workers
            .into_iter()
            .flat_map(|worker| worker.join().unwrap())
            .collect()
    });
    claimed.sort_unstable();
    assert_eq!(claimed, Vec::from_iter(1..=400));
}
