//! A job in a PostgreSQL schema of its own, shared by any number of workers.

use std::borrow::Cow;
use std::io;
use std::time::Duration;

use futures_util::TryStreamExt;
use sqlx::postgres::{PgArguments, PgConnectOptions, PgConnection, PgRow};
use sqlx::{AssertSqlSafe, Column, ConnectOptions, Row, Type};
use tokio::runtime::Runtime;

use super::driver::{Access, Dialect, Driver, Patience, RawRow, Value, Visit};
use super::libpq::{classify, connect_options};
use crate::error::{Error, Result};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// How long a running worker waits for one answer before it takes the connection for lost.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(60);
const LONGEST_STATEMENT: Duration = Duration::from_secs(24 * 60 * 60);

type Query<'a> = sqlx::query::Query<'a, sqlx::Postgres, PgArguments>;

/// Each parameter of a batch goes as one array, so that the batch is one round trip.
static DIALECT: Dialect = Dialect {
    now: "(extract(epoch FROM clock_timestamp()) * 1000)::bigint",
    for_update: "FOR UPDATE",
    schema_words: &[
        ("{id}", "BIGINT PRIMARY KEY"),
        ("{bytes}", "BYTEA"),
        ("{name}", r#"TEXT COLLATE "C""#),
        ("{clustered}", ""),
        ("{bodies_are_compressed}", "ALTER TABLE bodies ALTER compressed SET STORAGE EXTERNAL;"),
    ],
    find_pending: "SELECT found.* FROM unnest($1, $2, $3) AS wanted(wave, host, most), LATERAL (
                       SELECT id, host, url, own, role, own_tier, checked_at, is_gone FROM pages
                       WHERE stage = 'pending' AND copies > 0 AND wave = wanted.wave AND host = wanted.host
                       ORDER BY checked_at, id LIMIT wanted.most FOR UPDATE SKIP LOCKED
                   ) found",
    insert: |table, columns| format!("INSERT INTO {table} ({}) SELECT * FROM {}", columns.join(", "), batch(columns)),
    update: |table, columns| {
        let equations = equations(columns);
        format!("UPDATE {table} SET {} FROM {} WHERE {}", equations[1..].join(", "), batch(columns), equations[0])
    },
    delete: |table, columns| format!("DELETE FROM {table} USING {} WHERE {}", batch(columns), equations(columns).join(" AND ")),
    is_any: "= ANY($1)",
};

/// The parameters as a table, with the columns `p1`, `p2` and so on.
fn batch(columns: &[String]) -> String {
    let numbered = |prefix| {
        (1..=columns.len())
            .map(|number| format!("{prefix}{number}"))
            .collect::<Vec<_>>()
            .join(", ")
    };
    format!("unnest({}) AS batch({})", numbered("$"), numbered("p"))
}

fn equations(columns: &[String]) -> Vec<String> {
    (1..)
        .zip(columns)
        .map(|(number, column)| format!("{column} = batch.p{number}"))
        .collect()
}

pub(crate) struct Postgres {
    /// Dropped at any failure, which also ends its transaction. The next statement connects again.
    connection: Option<PgConnection>,
    options: PgConnectOptions,
    schema: String,
    /// What each new connection is told first.
    settings: String,
    patience: Patience,
    runtime: Runtime,
}

impl Postgres {
    pub fn open(url: &str, name: &str, access: Access, lease: Duration) -> Result<Postgres> {
        let options = connect_options(url)?;
        let schema = format!("surefetch_{name}");
        // Plans are kept while the tables grow from nothing, so they must not be the ones that suit empty tables.
        // A worker that is frozen inside a transaction must not hold the job's lock for longer than its lease.
        let settings = format!(
            r#"SET search_path = "{schema}"; SET jit = off; SET enable_seqscan = off; SET enable_hashjoin = off;
               SET enable_mergejoin = off; SET enable_bitmapscan = off; SET idle_in_transaction_session_timeout = {};
               SET default_transaction_isolation = 'read committed';
               SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'"#,
            (lease / 3).as_millis().clamp(500, 60_000),
        );
        let mut postgres = Postgres {
            connection: None,
            options: options.disable_statement_logging(),
            schema,
            settings,
            patience: Patience::Unlimited,
            runtime: tokio::runtime::Builder::new_current_thread()
                .enable_all()
                .build()?,
        };
        if access != Access::Create && postgres.version()? == 0 {
            return Err(Error::NoJobInDatabase(name.into()));
        }
        Ok(postgres)
    }

    /// Takes the connection out. The caller puts it back only if its statement succeeds.
    fn take_connection(&mut self) -> Result<PgConnection> {
        if let Some(connection) = self.connection.take() {
            return Ok(connection);
        }
        self.runtime.block_on(within(CONNECT_TIMEOUT, async {
            let mut connection = self.options.connect().await?;
            sqlx::raw_sql(AssertSqlSafe(self.settings.as_str()))
                .execute(&mut connection)
                .await?;
            Ok(connection)
        }))
    }

    fn timeout(&self) -> Duration {
        match self.patience {
            Patience::Unlimited => LONGEST_STATEMENT,
            Patience::Limited => ANSWER_TIMEOUT,
        }
    }

    fn run(&mut self, query: Query<'_>, visit: Visit<'_>) -> Result<()> {
        let mut connection = self.take_connection()?;
        self.runtime.block_on(async {
            let mut rows = query.fetch(&mut connection);
            while let Some(row) = within(self.timeout(), rows.try_next()).await? {
                visit(&row)?;
            }
            Ok::<_, Error>(())
        })?;
        self.connection = Some(connection);
        Ok(())
    }

    fn first_int(&mut self, query: Query<'_>) -> Result<Option<i64>> {
        let mut first = None;
        self.run(query, &mut |row| {
            first = row.int(0)?;
            Ok(())
        })?;
        Ok(first)
    }
}

impl Driver for Postgres {
    fn dialect(&self) -> &'static Dialect {
        &DIALECT
    }

    fn is_shared(&self) -> bool {
        true
    }

    fn set_patience(&mut self, patience: Patience) {
        self.patience = patience;
    }

    fn version(&mut self) -> Result<u64> {
        let find =
            sqlx::query("SELECT 1 FROM pg_tables WHERE schemaname = $1 AND tablename = 'format'");
        if self.first_int(find.bind(self.schema.clone()))?.is_none() {
            return Ok(0);
        }
        let version = self.first_int(sqlx::query("SELECT version FROM format"))?;
        version.unwrap_or(0).try_into().map_err(Error::damaged)
    }

    /// The lock lets workers start together: one creates or migrates the job, and the others then find nothing to do.
    fn lock_format(&mut self) -> Result<()> {
        let schema = self.schema.clone();
        self.run(
            sqlx::query("SELECT pg_advisory_xact_lock(hashtext($1))").bind(&schema),
            &mut |_| Ok(()),
        )?;
        if self.version()? > 0 {
            return Ok(());
        }
        self.script(&format!(r#"CREATE SCHEMA IF NOT EXISTS "{schema}"; CREATE TABLE "{schema}".format AS SELECT 0::bigint AS version"#))
    }

    fn set_version(&mut self, version: u64) -> Result<()> {
        self.script(&format!("UPDATE format SET version = {version}"))
    }

    fn script(&mut self, sql: &str) -> Result<()> {
        let mut connection = self.take_connection()?;
        self.runtime.block_on(within(
            self.timeout(),
            sqlx::raw_sql(AssertSqlSafe(sql)).execute(&mut connection),
        ))?;
        self.connection = Some(connection);
        Ok(())
    }

    fn query(&mut self, sql: &str, params: &[Value<'_>], visit: Visit<'_>) -> Result<()> {
        let mut query = sqlx::query(AssertSqlSafe(sql));
        for value in params {
            query = match value {
                Value::Int(_) => query.bind(int(value)),
                Value::Text(_) => query.bind(text(value)),
                Value::Blob(_) => query.bind(blob(value)),
            };
        }
        self.run(query, visit)
    }

    fn batch(
        &mut self,
        sql: &str,
        params: &[Value<'_>],
        width: usize,
        visit: Visit<'_>,
    ) -> Result<()> {
        let mut query = sqlx::query(AssertSqlSafe(sql));
        for (at, first) in params[..width].iter().enumerate() {
            let column = params[at..].iter().step_by(width);
            query = match first {
                Value::Int(_) => query.bind(column.map(int).collect::<Vec<_>>()),
                Value::Text(_) => query.bind(column.map(text).collect::<Vec<_>>()),
                Value::Blob(_) => query.bind(column.map(blob).collect::<Vec<_>>()),
            };
        }
        self.run(query, visit)
    }

    fn begin(&mut self) -> Result<()> {
        self.query("BEGIN", &[], &mut |_| Ok(()))
    }

    fn roll_back(&mut self) {
        if self.connection.is_some() {
            // If this fails too, the connection is dropped, which rolls back.
            let _ = self.script("ROLLBACK");
        }
    }
}

fn int(value: &Value<'_>) -> Option<i64> {
    if let Value::Int(int) = value {
        *int
    } else {
        None
    }
}

/// PostgreSQL's text cannot hold a NUL.
fn text<'a>(value: &'a Value<'_>) -> Option<Cow<'a, str>> {
    let Value::Text(Some(text)) = value else {
        return None;
    };
    Some(if text.contains('\0') {
        text.replace('\0', "\u{fffd}").into()
    } else {
        Cow::Borrowed(text)
    })
}

fn blob<'a>(value: &Value<'a>) -> Option<&'a [u8]> {
    if let Value::Blob(bytes) = value {
        *bytes
    } else {
        None
    }
}

impl RawRow for PgRow {
    fn int(&self, column: usize) -> Result<Option<i64>> {
        let column_type = self.try_column(column).map_err(Error::damaged)?.type_info();
        if <i32 as Type<sqlx::Postgres>>::compatible(column_type) {
            let small: Option<i32> = self.try_get(column).map_err(Error::damaged)?;
            return Ok(small.map(i64::from));
        }
        self.try_get(column).map_err(Error::damaged)
    }

    fn text(&self, column: usize) -> Result<Option<&str>> {
        self.try_get(column).map_err(Error::damaged)
    }

    fn blob(&self, column: usize) -> Result<Option<&[u8]>> {
        self.try_get(column).map_err(Error::damaged)
    }
}

async fn within<T>(limit: Duration, work: impl Future<Output = sqlx::Result<T>>) -> Result<T> {
    match tokio::time::timeout(limit, work).await {
        Ok(result) => result.map_err(classify),
        Err(_) => Err(Error::Postgres(
            io::Error::from(io::ErrorKind::TimedOut).into(),
        )),
    }
}
