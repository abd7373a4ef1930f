//! The runner between a real store and the sandbox, whose bill has the last word.

use std::sync::{Arc, LazyLock};
use std::thread::JoinHandle;
use std::time::Duration;

use surefetch::{Account, Builder, Client, PageOptions, Provider};
use surefetch_sandbox::{Config, Sandbox};
use tokio::runtime::Runtime;
use tokio::time::Instant;

use super::call::{Caller, Event};
use super::first_pages::FirstPages;
use super::{Assignment, Switches, run};
use crate::error::Result;
use crate::model::terms::{Halt, Terms};
use crate::store::testing::{join, load, on_both_stores, open, pages, worker};
use crate::store::{Address, Claim, Store};

static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().unwrap());

on_both_stores!(
    each_call_leaves_its_attempts_and_one_verdict,
    a_cap_stops_the_run_unless_the_last_page_reached_it,
    an_account_failure_leaves_the_rest_pending,
    a_stop_waits_for_the_pages_in_flight,
    an_abort_leaves_them_unconfirmed,
);

fn sandbox(cap: usize, latency_ms: u64) -> Sandbox {
    RUNTIME
        .block_on(Sandbox::start(Config {
            cap,
            latency: Duration::from_millis(latency_ms),
            ..Config::default()
        }))
        .unwrap()
}

fn client(sandbox: &Sandbox) -> Builder {
    Client::builder(Account::new(Provider::ZENROWS, "key").base_url(sandbox.url()))
        .retry_max_wait(Duration::from_millis(1))
}

fn assignment(client: Builder) -> Assignment {
    Assignment {
        client: client.build().unwrap(),
        requests: crate::store::ListInfo::default().requests(),
        check: Default::default(),
        escalation: None,
        deadline: None,
        switches: Switches::default(),
    }
}

fn capped(address: &Address, words: &str, cap: &str) -> Store {
    let mut store = open(address);
    load(&mut store, words).unwrap();
    join(
        &mut store,
        &Terms {
            max_spend: cap.parse().ok(),
            ..Terms::default()
        },
    );
    store
}

/// A runner on a thread of its own.
struct Running {
    switches: Switches,
    thread: JoinHandle<(Store, Result<Option<Halt>>)>,
}

fn start(mut store: Store, assignment: Assignment) -> Running {
    let switches = assignment.switches.clone();
    let thread = std::thread::spawn(move || {
        let ended = run(&mut store, &assignment, RUNTIME.handle());
        (store, ended)
    });
    Running { switches, thread }
}

impl Running {
    /// The store, and the code of what halted the run.
    fn wait(self) -> (Store, String) {
        until(|| self.thread.is_finished());
        let (store, ended) = self.thread.join().unwrap();
        (
            store,
            ended.unwrap().map(|halt| halt.code).unwrap_or_default(),
        )
    }
}

/// The limit only keeps a broken runner from hanging the tests.
#[track_caller]
fn until(mut happened: impl FnMut() -> bool) {
    let started = Instant::now();
    while !happened() {
        assert!(
            started.elapsed() < Duration::from_secs(30),
            "it never happened"
        );
        std::thread::sleep(Duration::from_millis(2));
    }
}

fn count(store: &mut Store, outcome: &str) -> u64 {
    store
        .outcomes()
        .split(' ')
        .filter(|found| *found == outcome)
        .count() as u64
}

/// Each attempt as `page:phase:verdict`, with a `+` for a retry.
fn attempts(store: &mut Store) -> String {
    store.words(
        "SELECT page || ':' || phase || ':' || coalesce(verdict, '') || CASE is_retry WHEN 1 THEN '+' ELSE '' END
         FROM attempts ORDER BY page, id",
    )
}

fn in_a_file(words: &str) -> (Store, tempfile::TempDir) {
    let folder = tempfile::tempdir().unwrap();
    (
        worker(&Address::File(folder.path().join("job")), words),
        folder,
    )
}

fn each_call_leaves_its_attempts_and_one_verdict(address: &Address) {
    let sandbox = sandbox(40, 0);
    let store = worker(
        address,
        "a?sandbox=503,ok b?sandbox=503 c?sandbox=400 d?sandbox=404 e?sandbox=drop f",
    );
    let running = start(store, assignment(client(&sandbox).retries(1)));
    let progress = running.switches.progress.clone();
    let (mut store, halt) = running.wait();
    let expected = "1:ended: 1:ended:good+ 2:ended: 2:ended:transient+ 3:ended:refused 4:ended:charged 5:ended:unconfirmed 6:ended:good";
    assert_eq!(
        (attempts(&mut store).as_str(), halt.as_str()),
        (expected, "")
    );
    assert_eq!(store.outcomes(), "ok failed failed failed unconfirmed ok");
    assert_eq!(
        (store.books().as_str(), sandbox.bill().credits),
        ("4 0 0", 4)
    );
    let progress = progress.lock();
    assert_eq!(
        [progress.fetched, progress.failed, progress.requests],
        [2, 4, 8]
    );
    assert_eq!(progress.spend[0].charged.credits, Some(4.into()));
    assert!(!store.has_work().unwrap());
}

fn a_cap_stops_the_run_unless_the_last_page_reached_it(address: &Address) {
    let sandbox = sandbox(40, 5);
    for (cap, code, bought) in [("7credits", "SPEND_CAP", 7), ("20credits", "", 20)] {
        let (mut store, halt) = start(
            capped(address, &pages("ab", 10), cap),
            assignment(client(&sandbox)),
        )
        .wait();
        assert_eq!((halt.as_str(), sandbox.bill().requests), (code, bought));
        assert_eq!(
            [count(&mut store, "ok"), count(&mut store, "pending")],
            [bought, 20 - bought]
        );
    }
}

fn an_account_failure_leaves_the_rest_pending(address: &Address) {
    let sandbox = sandbox(2, 2);
    sandbox.set_balance(Some(3));
    let (mut store, halt) = start(
        worker(address, &pages("a", 100)),
        assignment(client(&sandbox)),
    )
    .wait();
    assert_eq!(
        (
            halt.as_str(),
            count(&mut store, "ok"),
            count(&mut store, "pending")
        ),
        ("AUTH004", 3, 97)
    );
}

fn a_stop_waits_for_the_pages_in_flight(address: &Address) {
    let sandbox = sandbox(3, 100);
    let running = start(
        worker(address, &pages("a", 300)),
        assignment(client(&sandbox).concurrency(3)),
    );
    until(|| sandbox.bill().in_flight == 3);
    running.switches.stop.cancel();
    let (mut store, halt) = running.wait();
    let bought = sandbox.bill().credits;
    assert_eq!(
        (
            halt.as_str(),
            count(&mut store, "ok"),
            count(&mut store, "pending")
        ),
        ("CANCELLED", bought, 300 - bought)
    );
}

fn an_abort_leaves_them_unconfirmed(address: &Address) {
    let sandbox = sandbox(40, 0);
    let running = start(
        worker(address, "a?sandbox=hang b?sandbox=hang"),
        assignment(client(&sandbox).concurrency(1)),
    );
    until(|| sandbox.bill().requests == 1);
    running.switches.abort.cancel();
    let (mut store, halt) = running.wait();
    assert_eq!(
        (
            halt.as_str(),
            count(&mut store, "unconfirmed"),
            count(&mut store, "pending")
        ),
        ("CANCELLED", 1, 1)
    );
    assert_eq!(
        (&attempts(&mut store)[1..], store.books().as_str()),
        (":lost:unconfirmed", "0 1 0")
    );
}

#[test]
fn a_page_that_may_have_been_charged_stays_unconfirmed_when_its_resend_fails_for_free() {
    let sandbox = sandbox(40, 0);
    let (store, _folder) = in_a_file("a?sandbox=drop,400 b?sandbox=drop,ok");
    let (mut store, _) = start(store, assignment(client(&sandbox).resend_unconfirmed(true))).wait();
    assert_eq!(
        attempts(&mut store),
        "1:ended:unconfirmed 1:ended:+ 2:ended:unconfirmed 2:ended:good+"
    );
    assert_eq!(store.outcomes(), "unconfirmed ok");
}

#[test]
fn a_call_that_sends_nothing_still_has_a_verdict() {
    let sandbox = sandbox(40, 0);
    let (store, _folder) = in_a_file("a");
    let mut refused = assignment(client(&sandbox));
    let mut options = PageOptions::default();
    options.country = Some("no country".into());
    refused.requests = crate::model::requests::Requests::new(&options, &Default::default());
    let (mut store, _) = start(store, refused).wait();
    assert_eq!(
        (attempts(&mut store).as_str(), sandbox.bill().requests),
        ("1:unsent:refused", 0)
    );
}

#[test]
fn nothing_leaves_that_would_be_cut_by_the_deadline() {
    let sandbox = sandbox(40, 0);
    let (store, _folder) = in_a_file("a0 a1");
    let late = Assignment {
        deadline: Some(Instant::now()),
        ..assignment(client(&sandbox))
    };
    let (mut store, halt) = start(store, late).wait();
    assert_eq!(
        (
            halt.as_str(),
            store.outcomes().as_str(),
            sandbox.bill().requests
        ),
        ("DEADLINE", "pending pending", 0)
    );

    join(&mut store, &Terms::default());
    let in_time = Assignment {
        deadline: Some(Instant::now() + Duration::from_secs(600)),
        ..assignment(client(&sandbox))
    };
    assert_eq!(start(store, in_time).wait().1, "");
}

#[test]
fn a_file_that_fails_stops_the_spending() {
    let sandbox = sandbox(40, 0);
    let (mut store, _folder) = in_a_file(&pages("a", 100));
    store.execute("CREATE TRIGGER full BEFORE INSERT ON bodies WHEN new.id > 3 BEGIN SELECT RAISE(FAIL, 'disk full'); END");
    let running = start(store, assignment(client(&sandbox).concurrency(1)));
    until(|| running.thread.is_finished());
    let (mut store, ended) = running.thread.join().unwrap();
    assert!(ended.unwrap_err().to_string().contains("disk full"));
    assert_eq!((count(&mut store, "ok"), sandbox.bill().credits), (3, 4));
}

#[test]
fn a_call_that_panics_or_is_dropped_is_still_heard_of() {
    let (runner, messages) = std::sync::mpsc::channel();
    let Assignment {
        client, requests, ..
    } = assignment(client(&sandbox(1, 0)));
    let first_pages = FirstPages::new(Default::default());
    let caller = Arc::new(Caller {
        client,
        requests,
        listing_check: Default::default(),
        call: Default::default(),
        abort: Default::default(),
        first_pages,
        runner,
    });
    let call = || {
        caller.clone().fetch(
            Claim {
                page: 1,
                host: "a".into(),
                url: "https://a.example/".into(),
                own: None,
                role: Default::default(),
                own_tier: None,
                checked_at: None,
                is_gone: false,
            },
            Vec::new(),
        )
    };

    drop(call());
    let doomed = call();
    let panicking = std::thread::spawn(move || {
        let _unwound = doomed;
        panic!("on purpose");
    });
    assert!(panicking.join().is_err());
    let code = |event| match event {
        Event::CallEnded(Err(error)) => error.code().to_owned(),
        _ => String::new(),
    };
    assert_eq!(
        messages
            .try_iter()
            .map(|message| code(message.event))
            .collect::<Vec<_>>(),
        ["CANCELLED", "PANIC"]
    );
}

#[cfg(feature = "postgres")]
mod in_a_fleet {
    use super::*;
    use crate::store::Wanted;
    use crate::store::testing::postgres_job;

    fn kill_connections(admin: &mut Store, name: &str) {
        admin.execute(&format!("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE application_name = '{name}'"));
    }

    #[test]
    #[ignore = "needs the PostgreSQL server in SUREFETCH_TEST_POSTGRES"]
    fn a_worker_stays_for_the_pages_of_one_that_dies() {
        let sandbox = sandbox(40, 0);
        let address = postgres_job();
        let mut dying = worker(&address, "a0 a1 b0");
        dying
            .claim(&[Wanted {
                wave: 0,
                host: "a.example".into(),
                most: 2,
            }])
            .unwrap();
        let running = start(worker(&address, "a0 a1 b0"), assignment(client(&sandbox)));
        until(|| dying.outcomes() == "pending pending ok");
        assert!(!running.thread.is_finished());
        open(&address).outlive_the_others();
        assert_eq!(running.wait().0.outcomes(), "ok ok ok");
    }

    #[test]
    #[ignore = "needs the PostgreSQL server in SUREFETCH_TEST_POSTGRES"]
    fn workers_share_one_limit() {
        let sandbox = sandbox(6, 150);
        let address = postgres_job();
        let stores = [(); 2].map(|()| worker(&address, &pages("ab", 100)));
        for running in stores.map(|store| start(store, assignment(client(&sandbox)))) {
            let progress = running.switches.progress.clone();
            running.wait();
            assert!(progress.lock().fetched >= 30, "each gets a share");
        }
        let bill = sandbox.bill();
        assert_eq!(
            (bill.credits, bill.rejected, bill.peak_in_flight),
            (200, 0, 6)
        );
    }

    #[test]
    #[ignore = "needs the PostgreSQL server in SUREFETCH_TEST_POSTGRES"]
    fn one_workers_empty_balance_stops_the_others_but_its_own_stop_does_not() {
        let [rich, poor] = [(); 2].map(|()| sandbox(1, 20));
        poor.set_balance(Some(0));
        let address = postgres_job();
        let list = pages("a", 1000);
        let steady = start(worker(&address, &list), assignment(client(&rich)));
        let stopped = assignment(client(&rich));
        stopped.switches.stop.cancel();
        assert_eq!(
            start(worker(&address, &list), stopped).wait().1,
            "CANCELLED"
        );
        let bought = rich.bill().credits;
        until(|| rich.bill().credits > bought + 2);

        assert_eq!(
            start(worker(&address, &list), assignment(client(&poor)))
                .wait()
                .1,
            "AUTH004"
        );
        assert_eq!(steady.wait().1, "AUTH004");
    }

    #[test]
    #[ignore = "needs the PostgreSQL server in SUREFETCH_TEST_POSTGRES"]
    fn lost_connections_lose_no_page_and_buy_none_twice() {
        let sandbox = sandbox(5, 5);
        let Address::Postgres { url, name } = postgres_job() else {
            unreachable!()
        };
        let mut admin = open(&Address::Postgres {
            url: url.clone(),
            name: name.clone(),
        });
        let named = Address::Postgres {
            url: format!("{url}?application_name={name}"),
            name: name.clone(),
        };
        let running = start(
            worker(&named, &pages("ab", 100)),
            assignment(client(&sandbox)),
        );
        for bought in (10..130).step_by(20) {
            until(|| sandbox.bill().credits >= bought);
            kill_connections(&mut admin, &name);
        }
        let (mut store, halt) = running.wait();
        assert_eq!(
            (
                halt.as_str(),
                count(&mut store, "ok"),
                store.books().as_str()
            ),
            ("", 200, "200 0 0")
        );
        assert_eq!(sandbox.bill().credits, 200);
    }
}
