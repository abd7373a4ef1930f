//! Jobs for tests, in both stores. The PostgreSQL half needs a server, so it runs only when asked for.

use std::time::Duration;

use surefetch::{PageOptions, Variant};

use super::{Access, Address, KeyedRow, ListInfo, Plan, Store};
use crate::error::Result;
use crate::input::List;
use crate::model::terms::Terms;

pub const LEASE: Duration = Duration::from_secs(60);

/// Runs each of these functions once with a job in a file, and once with one in PostgreSQL.
macro_rules! on_both_stores {
    ($($test:ident),* $(,)?) => {
        mod on_sqlite {$(
            #[test]
            fn $test() {
                let folder = tempfile::tempdir().unwrap();
                super::$test(&crate::store::Address::File(folder.path().join("job")));
            }
        )*}

        #[cfg(feature = "postgres")]
        mod on_postgres {$(
            #[test]
            #[ignore = "needs the PostgreSQL server in SUREFETCH_TEST_POSTGRES"]
            fn $test() {
                super::$test(&crate::store::testing::postgres_job());
            }
        )*}
    };
}
pub(crate) use on_both_stores;

#[cfg(feature = "postgres")]
pub fn postgres_job() -> Address {
    let server = std::env::var("SUREFETCH_TEST_POSTGRES").unwrap();
    format!("{server}#t{}", fastrand::u64(..)).parse().unwrap()
}

pub fn open(address: &Address) -> Store {
    Store::open(address, Access::Create, Some(LEASE)).unwrap()
}

/// Each word is a host's letter and then a path. `-` is an invalid row.
pub fn load(store: &mut Store, words: &str) -> Result<ListInfo> {
    let url = |word: &str| match word {
        "-" => "no\0pe".to_owned(),
        _ => format!("https://{}.example/{}", &word[..1], &word[1..]),
    };
    let variant = Variant::of(&PageOptions::default());
    store.load(
        &List::of_urls(words.split_whitespace().map(url).collect()),
        ListInfo::default(),
        |row| KeyedRow::new(row, |target| variant.key(target)),
    )
}

pub fn join(store: &mut Store, terms: &Terms) -> Plan {
    store
        .join(&PageOptions::default(), terms, false, |_| Ok(()))
        .unwrap()
}

/// A worker that has loaded this list and joined the job.
pub fn worker(address: &Address, words: &str) -> Store {
    let mut store = open(address);
    load(&mut store, words).unwrap();
    join(&mut store, &Terms::default());
    store
}

/// So many pages on each of these hosts.
pub fn pages(hosts: &str, each: usize) -> String {
    let words = hosts
        .chars()
        .flat_map(|host| (0..each).map(move |page| format!("{host}{page} ")));
    words.collect()
}

impl Store {
    pub fn execute(&mut self, sql: &str) {
        self.db.script(sql).unwrap();
    }

    /// The one column of text that a query gives, with spaces between its rows.
    pub fn words(&mut self, sql: &str) -> String {
        self.db.all::<String>(sql, &[]).unwrap().join(" ")
    }

    /// Ends every other worker's lease, as time would.
    pub fn outlive_the_others(&mut self) {
        let me = self.worker;
        let end_leases = |_: &mut Store, control: &mut super::Control| {
            for (_, other) in control.workers.iter_mut().filter(|(id, _)| **id != me) {
                other.lease_ends = 0;
            }
            Ok(())
        };
        self.under_lock(end_leases).unwrap();
    }

    /// Each row's outcome.
    pub fn outcomes(&mut self) -> String {
        let view = self.view(Default::default()).unwrap();
        let rows = self.rows(0, u64::MAX).unwrap();
        let outcomes: Vec<_> = rows
            .iter()
            .map(|(_, page)| page.map_or("invalid", |page| view.show(&page.work).outcome.as_str()))
            .collect();
        outcomes.join(" ")
    }

    /// Credits charged, credits in doubt, and requests in flight. The running books must agree with the attempts.
    pub fn books(&mut self) -> String {
        let mut control = self.peek().unwrap();
        let kept_up = control.books.clone();
        self.recount_books(&mut control).unwrap();
        assert_eq!(kept_up.spend(), control.books.spend());
        let spend = &kept_up.spend()[0];
        let [charged, in_doubt] =
            [spend.charged, spend.possible].map(|charge| charge.credits.unwrap());
        format!(
            "{charged} {in_doubt} {}",
            kept_up.in_flight(&spend.provider)
        )
    }
}
