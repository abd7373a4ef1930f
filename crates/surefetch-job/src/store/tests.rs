//! One suite for both stores. The PostgreSQL half needs a server, so it runs only when asked for.

use std::collections::HashSet;
use std::time::Duration;

use surefetch::{Body, Charge, ErrorKind};

use super::*;
use crate::{Fetch, Layout, Outcome};

const LEASE: Duration = Duration::from_secs(1);
const PRICE: Charge = Charge {
    usd: None,
    credits: Some(Decimal::ONE),
};

macro_rules! on_both_stores {
    ($($test:ident),* $(,)?) => {
        mod on_sqlite {$(
            #[test]
            fn $test() {
                let folder = tempfile::tempdir().unwrap();
                super::$test(&super::Address::File(folder.path().join("job")));
            }
        )*}

        mod on_postgres {$(
            #[test]
            #[ignore = "needs the PostgreSQL server in SUREFETCH_TEST_POSTGRES"]
            fn $test() {
                super::$test(&super::postgres_job());
            }
        )*}
    };
}

on_both_stores!(
    an_edited_list_keeps_what_is_stored,
    a_list_that_cannot_be_read_changes_nothing,
    hosts_are_walked_and_claimed_once,
    a_dead_workers_claims_return_and_its_requests_are_unconfirmed,
    a_commit_that_is_repeated_books_once,
    each_failure_is_reopened_only_when_asked,
    a_failed_refresh_keeps_the_older_page,
    a_newer_format_is_refused,
);

fn postgres_job() -> Address {
    format!(
        "{}#t{}",
        std::env::var("SUREFETCH_TEST_POSTGRES").unwrap(),
        fastrand::u64(..)
    )
    .parse()
    .unwrap()
}

fn open(address: &Address) -> Store {
    Store::open(address, Access::Create, LEASE).unwrap()
}

/// Each word is a host, then a digit for the page. `-` is an invalid row.
fn load(store: &mut Store, list: &str) -> Result<ListInfo> {
    store.add(
        ListInfo {
            fingerprint: list.into(),
            ..ListInfo::default()
        },
        |visit| {
            for (at, word) in list.split(' ').enumerate() {
                let row = match word {
                    "!" => return Err(Error::EmptyList),
                    "-" => "no\0pe".to_owned(),
                    _ => format!("https://{}.example/{}", &word[..1], &word[1..]),
                };
                crate::List::of_urls(vec![row]).read(|mut row| {
                    row.number = at as u64 + 1;
                    let key = row
                        .target
                        .as_ref()
                        .ok()
                        .map(|target| crate::job::digest(target.url().as_str()));
                    visit((row, key))
                })?;
            }
            Ok(Layout::default())
        },
    )
}

fn worker(address: &Address, list: &str, reopen: Reopen) -> (Store, u64) {
    let mut store = open(address);
    load(&mut store, list).unwrap();
    let pending = store.join(reopen, |_, _| Ok(())).unwrap();
    (store, pending)
}

fn claim(store: &mut Store, most: usize) -> Vec<Claim> {
    let wanted: Vec<_> = store
        .hosts("", 99)
        .unwrap()
        .into_iter()
        .map(|host| (host, most))
        .collect();
    store.claim(&wanted).unwrap()
}

fn try_id(store: &Store, claim: &Claim) -> i64 {
    (store.worker() << crate::run::TRY_BITS) as i64 + claim.page
}

fn begin(store: &mut Store, claim: &Claim) -> bool {
    let (id, page, host) = (try_id(store, claim), claim.page, claim.host.clone());
    let admit = |shared: &mut Shared| {
        vec![Begin {
            id,
            page,
            host,
            provider: "p".into(),
            is_retry: false,
            reserved: {
                shared.books.reserve(&"p".into(), PRICE);
                PRICE
            },
        }]
    };
    store
        .commit((&[], &[]), false, admit)
        .unwrap()
        .contains(&id)
}

fn settle(store: &mut Store, claim: &Claim, state: State) {
    let (kept, failure) = (
        Kept::new(Body {
            bytes: format!("{state:?} {}", claim.url).into(),
            content_type: None,
        })
        .ok(),
        Some(ErrorKind::Target),
    );
    let fetch = Fetch {
        charge: PRICE,
        ..Fetch::default()
    };
    let ending = Ending {
        state,
        charge: PRICE,
        failure: failure.filter(|_| state != State::Ok),
        timed_out: false,
        took_ms: 5,
        fetch,
        kept,
    };
    let settled = [Settled {
        id: try_id(store, claim),
        page: claim.page,
        ending: Some(ending),
    }];
    store
        .commit((&settled, &[]), false, |_| Vec::new())
        .unwrap();
}

fn buy(store: &mut Store, claim: &Claim, state: State) {
    assert!(begin(store, claim));
    settle(store, claim, state);
}

fn rows<T>(store: &mut Store, read: impl Fn(StoredRow) -> T) -> Vec<T> {
    let mut all = Vec::new();
    let mut visit = |row| {
        all.push(read(row));
        Ok(())
    };
    store.rows((0, u64::MAX), true, &mut visit).unwrap();
    all
}

fn outcomes(store: &mut Store) -> String {
    rows(store, |row| row.outcome.as_str()).join(" ")
}

/// Credits charged, credits in doubt, and requests in flight.
fn books(store: &mut Store) -> String {
    let books = store.books().unwrap();
    let spend = &books.spend()[0];
    format!(
        "{} {} {}",
        spend.charged.credits.unwrap(),
        spend.possible.credits.unwrap(),
        books.in_flight("p")
    )
}

fn an_edited_list_keeps_what_is_stored(address: &Address) {
    let (mut store, pending) = worker(address, "a1 a2 - a1", Reopen::default());
    let first = claim(&mut store, 1).remove(0);
    buy(&mut store, &first, State::Ok);
    store.leave().unwrap();
    assert_eq!(
        (pending, outcomes(&mut store).as_str()),
        (2, "ok pending invalid ok")
    );
    drop(store);

    let (mut store, pending) = worker(address, "b1 a1 a1", Reopen::default());
    assert_eq!(
        (pending, outcomes(&mut store).as_str()),
        (1, "pending ok ok")
    );
    assert_eq!(
        rows(&mut store, |row| row.fetch().unwrap().charge.is_paid()),
        [false, true, false]
    );
    assert_eq!(
        rows(&mut store, |row| row.body().unwrap())[2]
            .as_ref()
            .unwrap()
            .bytes,
        "Ok https://a.example/1"
    );
}

fn a_list_that_cannot_be_read_changes_nothing(address: &Address) {
    let mut store = open(address);
    load(&mut store, "a1 a2").unwrap();
    assert!(load(&mut store, &format!("{} !", ["b1"; 5000].join(" "))).is_err());
    assert_eq!(
        (
            outcomes(&mut store).as_str(),
            store.hosts("", 9).unwrap().len()
        ),
        ("pending pending", 1)
    );
}

fn hosts_are_walked_and_claimed_once(address: &Address) {
    let (mut store, _) = worker(address, "c1 a1 a2 a3 b1", Reopen::default());
    assert_eq!(store.hosts("a.example", 1).unwrap(), ["b.example".into()]);
    assert_eq!(
        [2, 2, 2].map(|most| claim(&mut store, most).len()),
        [4, 1, 0]
    );
    assert!(store.has_work().unwrap() && store.claimed().unwrap().len() == 5);
}

fn a_dead_workers_claims_return_and_its_requests_are_unconfirmed(address: &Address) {
    let (mut dying, _) = worker(address, "a1 a2 a3", Reopen::default());
    let claims = claim(&mut dying, 3);
    buy(&mut dying, &claims[0], State::Ok);
    assert!(begin(&mut dying, &claims[1]));
    assert_eq!(
        outcomes(&mut Store::open(address, Access::Read, LEASE).unwrap()),
        "ok pending pending"
    );
    drop(dying);
    std::thread::sleep(LEASE);

    assert_eq!(
        outcomes(&mut Store::open(address, Access::Read, LEASE).unwrap()),
        "ok unconfirmed pending"
    );
    let (mut store, pending) = worker(address, "a1 a2 a3", Reopen::default());
    assert_eq!((pending, books(&mut store).as_str()), (1, "1 1 0"));
    assert_eq!(claim(&mut store, 9)[0].url, claims[2].url);
}

fn a_commit_that_is_repeated_books_once(address: &Address) {
    let (mut store, _) = worker(address, "a1 a2", Reopen::default());
    let claims = claim(&mut store, 2);
    buy(&mut store, &claims[0], State::Ok);
    settle(&mut store, &claims[0], State::Ok);
    assert!(begin(&mut store, &claims[1]));
    let withdrawn = [Settled {
        id: try_id(&store, &claims[1]),
        page: claims[1].page,
        ending: None,
    }];
    for _ in 0..2 {
        store
            .commit((&withdrawn, &[]), true, |_| Vec::new())
            .unwrap();
    }
    assert_eq!(
        (books(&mut store).as_str(), store.claimed().unwrap().len()),
        ("1 0 0", 1)
    );
    assert!(
        !begin(&mut store, &claims[0]),
        "a stored page cannot be sent again"
    );
}

fn each_failure_is_reopened_only_when_asked(address: &Address) {
    let (mut store, _) = worker(address, "a1 a2 a3 a4", Reopen::default());
    let claims = claim(&mut store, 4);
    let free = [(&claims[0], State::Passing), (&claims[1], State::Refused)];
    let finished = free.map(|(claim, state)| Finished {
        page: claim.page,
        state,
        failure: Some(Fetch::default()),
    });
    store
        .commit((&[], &finished), false, |_| Vec::new())
        .unwrap();
    buy(&mut store, &claims[2], State::Charged);
    buy(&mut store, &claims[3], State::Unconfirmed);
    store.leave().unwrap();
    assert_eq!(outcomes(&mut store), "failed failed failed unconfirmed");
    let none = Reopen::default();
    for (at, reopen) in [
        none,
        Reopen {
            refused: true,
            ..none
        },
        Reopen {
            charged: true,
            ..none
        },
        Reopen {
            unconfirmed: true,
            ..none
        },
    ]
    .into_iter()
    .enumerate()
    {
        assert_eq!(store.join(reopen, |_, _| Ok(())).unwrap(), at as u64 + 1);
        store.leave().unwrap();
    }
}

fn a_failed_refresh_keeps_the_older_page(address: &Address) {
    let (mut store, _) = worker(address, "a1 a2", Reopen::default());
    claim(&mut store, 2)
        .iter()
        .for_each(|claim| buy(&mut store, claim, State::Ok));
    let rejoin = |store: &mut Store, older_than| {
        store.leave().unwrap();
        std::thread::sleep(Duration::from_millis(5));
        store
            .join(
                Reopen {
                    older_than,
                    ..Reopen::default()
                },
                |_, _| Ok(()),
            )
            .unwrap()
    };
    assert_eq!(
        [Some(3_600_000), Some(1)].map(|age| rejoin(&mut store, age)),
        [0, 2]
    );
    let first = claim(&mut store, 1).remove(0);
    buy(&mut store, &first, State::Charged);
    assert_eq!(
        rejoin(&mut store, None),
        0,
        "a refresh that was cut short does not go on by itself"
    );
    let kept = rows(&mut store, |row| {
        (row.outcome, row.body().unwrap().unwrap().bytes)
    });
    assert_eq!(kept[0], (Outcome::Ok, "Ok https://a.example/1".into()));
}

fn a_newer_format_is_refused(address: &Address) {
    let mut store = open(address);
    let sql = if store.is_shared() {
        "UPDATE format SET version = 99"
    } else {
        "PRAGMA user_version = 99"
    };
    store.db.execute(sql, &[]).unwrap();
    drop(store);
    assert!(
        Store::open(address, Access::Create, LEASE)
            .err()
            .unwrap()
            .to_string()
            .contains("version 99")
    );
}

#[test]
#[ignore = "needs the PostgreSQL server in SUREFETCH_TEST_POSTGRES"]
fn a_paused_worker_cannot_send_on_a_lost_claim_and_its_late_page_is_kept() {
    let address = postgres_job();
    let (mut paused, _) = worker(&address, "a1 a2", Reopen::default());
    let claims = claim(&mut paused, 2);
    assert!(begin(&mut paused, &claims[0]));
    assert!(
        load(&mut open(&address), "b1")
            .unwrap_err()
            .to_string()
            .contains("another list")
    );
    std::thread::sleep(LEASE);
    let (mut other, _) = worker(&address, "a1 a2", Reopen::default());
    assert_eq!(
        (claim(&mut other, 2).len(), outcomes(&mut other).as_str()),
        (1, "unconfirmed pending")
    );

    assert!(!begin(&mut paused, &claims[1]));
    settle(&mut paused, &claims[0], State::Ok);
    assert_eq!(
        (outcomes(&mut other).as_str(), books(&mut other).as_str()),
        ("ok pending", "1 0 0")
    );
}

#[test]
#[ignore = "needs the PostgreSQL server in SUREFETCH_TEST_POSTGRES"]
fn workers_that_start_together_never_claim_the_same_page() {
    let (address, list) = (
        postgres_job(),
        (0..400)
            .map(|n| format!("a{n}"))
            .collect::<Vec<_>>()
            .join(" "),
    );
    let work = || {
        let mut store = Store::open(&address, Access::Create, Duration::from_secs(60)).unwrap();
        load(&mut store, &list)
            .and_then(|_| store.join(Reopen::default(), |_, _| Ok(())))
            .unwrap();
        std::iter::repeat_with(|| claim(&mut store, 7))
            .take_while(|claims| !claims.is_empty())
            .flatten()
            .collect::<Vec<_>>()
    };
    let claims: Vec<_> = std::thread::scope(|scope| {
        [(); 4]
            .map(|()| scope.spawn(work))
            .into_iter()
            .flat_map(|worker| worker.join().unwrap())
            .collect()
    });
    assert_eq!(
        (
            claims.len(),
            claims
                .iter()
                .map(|claim| claim.page)
                .collect::<HashSet<_>>()
                .len()
        ),
        (400, 400)
    );
}

#[test]
fn an_address_never_shows_its_password() {
    for text in [
        "postgres://u:s3cret@db/x#j",
        "postgresql://db/x?password=s3cret#j",
        "postgres://db/x?password=a@s3cret#j",
        "postgres://u:s3@cret?@db/x#j",
    ] {
        let shown = format!("{:?}", text.parse::<Address>().unwrap());
        assert!(!shown.contains("cret") && shown.ends_with("#j"), "{shown}");
    }
    assert!(
        !"postgres://u:s3#cret@db/x"
            .parse::<Address>()
            .unwrap_err()
            .to_string()
            .contains("cret")
    );
}
