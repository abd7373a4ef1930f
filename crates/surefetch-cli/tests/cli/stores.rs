//! A job in either database, for tests that must hold on both. `.ci/postgres.sh` starts a server and sets the variables.

use std::io::Write;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use parking_lot::RwLock;

use crate::support::User;

/// One test restarts the server under the others.
pub static SERVER: RwLock<()> = RwLock::new(());

pub fn postgres_variable(suffix: &str) -> String {
    std::env::var(format!("SUREFETCH_TEST_POSTGRES{suffix}")).unwrap()
}

/// Runs each of these functions once with a job in a file, and once with one in PostgreSQL.
macro_rules! on_both_stores {
    ($($test:ident),* $(,)?) => {
        mod on_sqlite {$(
            #[test]
            fn $test() {
                let folder = tempfile::tempdir().unwrap();
                super::$test(&crate::stores::Place::File(folder.path().join("job")));
            }
        )*}

        mod on_postgres {$(
            #[test]
            #[ignore = "needs the PostgreSQL server in SUREFETCH_TEST_POSTGRES"]
            fn $test() {
                let _shared = crate::stores::SERVER.read();
                super::$test(&crate::stores::Place::in_postgres());
            }
        )*}
    };
}
pub(crate) use on_both_stores;

/// It is shown as the job's address.
pub enum Place {
    File(PathBuf),
    Postgres { name: String },
}

impl std::fmt::Display for Place {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Place::File(path) => path.display().fmt(f),
            Place::Postgres { name } => write!(f, "{}#{name}", postgres_variable("")),
        }
    }
}

impl Place {
    pub fn in_postgres() -> Place {
        Place::Postgres {
            name: format!("t{}", fastrand::u64(..)),
        }
    }

    pub fn execute(&self, sql: &str) {
        match self {
            Place::File(path) => rusqlite::Connection::open(path)
                .unwrap()
                .execute_batch(sql)
                .unwrap(),
            Place::Postgres { name } => drop(psql(name, sql)),
        }
    }

    /// The one number that a query gives.
    pub fn number(&self, sql: &str) -> i64 {
        match self {
            Place::File(path) => open_leaving_the_log(path)
                .query_row(sql, [], |row| row.get(0))
                .unwrap(),
            Place::Postgres { name } => psql(name, sql).trim().parse().unwrap(),
        }
    }

    pub fn format_version(&self) -> i64 {
        match self {
            Place::File(_) => self.number("PRAGMA user_version"),
            Place::Postgres { .. } => self.number("SELECT version FROM format"),
        }
    }

    /// Moves every stored time back, which to the job is the same as that much time passing.
    pub fn let_hours_pass(&self, hours: i64) {
        let mut sql = String::new();
        for (table, columns) in [
            ("job", "books_since"),
            ("runs", "started_at fresh_since period_start period_end"),
            ("pages", "tried_at checked_at newest_at rendered_at"),
            ("attempts", "sent_at ended_at"),
        ] {
            for column in columns.split(' ') {
                sql += &format!(
                    "UPDATE {table} SET {column} = {column} - {} WHERE {column} > 0;",
                    hours * 3_600_000
                );
            }
        }
        self.execute(&sql);
    }

    /// Waits out the lease of a worker that was killed, if it was run with `--lease 1s`.
    pub fn outlive_the_lease(&self) {
        if let Place::Postgres { .. } = self {
            std::thread::sleep(std::time::Duration::from_millis(1100));
        }
    }
}

fn psql(job: &str, sql: &str) -> String {
    let mut psql = Command::new("psql")
        .args([
            &postgres_variable(""),
            "--quiet",
            "--tuples-only",
            "--no-psqlrc",
            "--set=ON_ERROR_STOP=1",
        ])
        .env("PGOPTIONS", format!("-c search_path=surefetch_{job}"))
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    psql.stdin
        .take()
        .unwrap()
        .write_all(sql.as_bytes())
        .unwrap();
    let output = psql.wait_with_output().unwrap();
    assert!(output.status.success());
    String::from_utf8(output.stdout).unwrap()
}

impl User {
    /// In a time zone where it is now past noon, so that no day ends during a test.
    pub fn at_noon(self) -> User {
        let hour = jiff::Timestamp::now().as_second() / 3600 % 24;
        self.with("TZ", &format!("NOON{}", hour - 12))
    }
}

/// Closing this does not tidy up after a kill, which is the product's own job.
pub fn open_leaving_the_log(path: &std::path::Path) -> rusqlite::Connection {
    let connection = rusqlite::Connection::open(path).unwrap();
    let leaves_the_log = rusqlite::config::DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE;
    connection.set_db_config(leaves_the_log, true).unwrap();
    connection
}
