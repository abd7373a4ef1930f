//! A job in a PostgreSQL schema of its own, shared by any number of workers.

use std::time::Duration;

use futures_util::TryStreamExt;
use sqlx::postgres::{PgArguments, PgConnectOptions, PgConnection, PgRow};
use sqlx::query::Query;
use sqlx::{AssertSqlSafe, ConnectOptions, Row as _};
use tokio::runtime::Runtime;

use super::db::{Db, Dialect, Row, Value, Visit, values};
use super::{Access, migrations};
use crate::{Error, Result};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// How long a running worker waits for one answer before it takes the connection for lost.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(60);

static DIALECT: Dialect = Dialect {
    begin: "BEGIN",
    lock: "SELECT shared, (extract(epoch FROM clock_timestamp()) * 1000)::bigint FROM job FOR UPDATE",
    peek: "SELECT shared, (extract(epoch FROM clock_timestamp()) * 1000)::bigint FROM job",
    claim: "UPDATE pages SET state = 'claimed', worker = picked.worker FROM (
                SELECT free.id, $3 AS worker /*batch*/, LATERAL (
                    SELECT id FROM pages WHERE state = 'pending' AND copies > 0 AND host = $1
                    ORDER BY id LIMIT $2 FOR UPDATE SKIP LOCKED
                ) free
            ) picked WHERE pages.id = picked.id RETURNING pages.id, host, url",
};

pub(super) struct Postgres {
    /// Dropped at any failure, which also ends its transaction. The next statement connects again.
    connection: Option<PgConnection>,
    options: PgConnectOptions,
    session: String,
    runtime: Runtime,
}

impl Postgres {
    pub fn open(url: &str, name: &str, access: Access, lease: Duration) -> Result<Postgres> {
        let options: PgConnectOptions = url.parse().map_err(|_| Error::BadDatabaseUrl)?;
        let schema = format!("surefetch_{name}");
        // Plans are kept while the tables grow from nothing, so they must not be the ones that suit empty tables.
        // A worker that is frozen inside a transaction must not hold the job's lock for longer than its lease.
        let session = format!(
            r#"SET search_path = "{schema}"; SET jit = off; SET enable_seqscan = off; SET enable_hashjoin = off;
               SET enable_mergejoin = off; SET enable_bitmapscan = off; SET idle_in_transaction_session_timeout = {};
               SET default_transaction_isolation = 'read committed';
               SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'"#,
            (lease / 3).as_millis().clamp(500, 60_000),
        );
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()?;
        let mut db = Postgres {
            connection: None,
            options: options.disable_statement_logging(),
            session,
            runtime,
        };

        // The advisory lock lets workers start together: one migrates, and the others then find nothing to do.
        db.execute("BEGIN", &[])?;
        db.execute(
            "SELECT pg_advisory_xact_lock(hashtext($1))",
            &values![schema.as_str()],
        )?;
        let (mut exists, mut version) = (false, 0);
        let find = "SELECT 1::bigint FROM pg_tables WHERE schemaname = $1 AND tablename = 'format'";
        db.query(find, &values![schema.as_str()], &mut |_| {
            exists = true;
            Ok(())
        })?;
        if exists {
            db.query("SELECT version FROM format", &[], &mut |row| {
                version = row.count(0) as usize;
                Ok(())
            })?;
        } else if access == Access::Create {
            db.script(format!(r#"CREATE SCHEMA IF NOT EXISTS "{schema}"; CREATE TABLE "{schema}".format AS SELECT 0::bigint AS version"#))?;
        } else {
            return Err(Error::NoJobInDatabase(name.into()));
        }
        let types = [
            "BIGINT PRIMARY KEY",
            "BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY",
            "BYTEA",
            r#"TEXT COLLATE "C""#,
        ];
        if let Some((sql, version)) = migrations(version, types)? {
            // Bodies are compressed already.
            db.script(format!(
                "{sql} ALTER TABLE bodies ALTER body SET STORAGE EXTERNAL; UPDATE format SET version = {version}"
            ))?;
        }
        db.execute("COMMIT", &[])?;
        Ok(db)
    }

    fn script(&mut self, sql: String) -> Result<()> {
        let mut connection = self.connect()?;
        self.runtime
            .block_on(sqlx::raw_sql(AssertSqlSafe(sql)).execute(&mut connection))
            .map_err(failed)?;
        self.connection = Some(connection);
        Ok(())
    }

    fn connect(&mut self) -> Result<PgConnection> {
        let connect = async {
            let mut connection = self.options.connect().await?;
            sqlx::raw_sql(AssertSqlSafe(self.session.as_str()))
                .execute(&mut connection)
                .await?;
            Ok(connection)
        };
        self.connection.take().map_or_else(
            || self.runtime.block_on(within(CONNECT_TIMEOUT, connect)),
            Ok,
        )
    }

    fn run(
        &mut self,
        query: Query<'_, sqlx::Postgres, PgArguments>,
        patience: Duration,
        visit: Visit<'_>,
    ) -> Result<()> {
        let mut connection = self.connect()?;
        self.runtime.block_on(async {
            let mut rows = query.fetch(&mut connection);
            while let Some(row) = within(patience, rows.try_next()).await? {
                visit(&row)?;
            }
            Ok::<_, Error>(())
        })?;
        self.connection = Some(connection);
        Ok(())
    }
}

impl Db for Postgres {
    fn dialect(&self) -> &'static Dialect {
        &DIALECT
    }

    fn is_shared(&self) -> bool {
        true
    }

    fn is_run_elsewhere(&self) -> bool {
        false
    }

    fn query(&mut self, sql: &str, params: &[Value<'_>], visit: Visit<'_>) -> Result<()> {
        if sql == "ROLLBACK" && self.connection.is_none() {
            return Ok(());
        }
        let query = params.iter().fold(
            sqlx::query(AssertSqlSafe(sql)),
            |query, value| match value {
                Value::Int(int) => query.bind(*int),
                Value::Text(_) => query.bind(text(value)),
                Value::Blob(bytes) => query.bind(*bytes),
            },
        );
        // Statements over a whole list, and waiting for another worker to load one, take as long as they take.
        let is_long = sql.contains("/*whole list*/");
        self.run(
            query,
            if is_long {
                Duration::from_secs(24 * 60 * 60)
            } else {
                ANSWER_TIMEOUT
            },
            visit,
        )
    }

    /// Each parameter goes as one array, so that a batch is one round trip.
    fn batch(&mut self, sql: &str, rows: &[Vec<Value<'_>>], visit: Visit<'_>) -> Result<()> {
        let Some(first) = rows.first() else {
            return Ok(());
        };
        let list = |prefix: &str| {
            (1..=first.len())
                .map(|number| format!("{prefix}{number}"))
                .collect::<Vec<_>>()
                .join(", ")
        };
        let sql = sql.replace('$', "batch.p").replace(
            "/*batch*/",
            &format!("FROM unnest({}) AS batch({})", list("$"), list("p")),
        );
        let query =
            first
                .iter()
                .enumerate()
                .fold(sqlx::query(AssertSqlSafe(sql)), |query, (at, value)| {
                    let column = rows.iter().map(|row| &row[at]);
                    match value {
                        Value::Int(_) => query.bind(
                            column
                                .map(|value| {
                                    if let Value::Int(int) = value {
                                        *int
                                    } else {
                                        None
                                    }
                                })
                                .collect::<Vec<_>>(),
                        ),
                        Value::Text(_) => query.bind(column.map(text).collect::<Vec<_>>()),
                        Value::Blob(_) => query.bind(
                            column
                                .map(|value| {
                                    if let Value::Blob(bytes) = value {
                                        *bytes
                                    } else {
                                        None
                                    }
                                })
                                .collect::<Vec<_>>(),
                        ),
                    }
                });
        self.run(query, ANSWER_TIMEOUT, visit)
    }
}

/// PostgreSQL's text cannot hold a NUL.
fn text(value: &Value<'_>) -> Option<String> {
    if let Value::Text(text) = value {
        text.as_ref().map(|text| text.replace('\0', "\u{fffd}"))
    } else {
        None
    }
}

impl Row for PgRow {
    fn int(&self, column: usize) -> Option<i64> {
        self.try_get(column).ok()?
    }

    fn text(&self, column: usize) -> Option<&str> {
        self.try_get(column).ok()?
    }

    fn blob(&self, column: usize) -> Option<&[u8]> {
        self.try_get(column).ok()?
    }
}

async fn within<T>(limit: Duration, work: impl Future<Output = sqlx::Result<T>>) -> Result<T> {
    let timed_out = |_| Err(std::io::Error::from(std::io::ErrorKind::TimedOut).into());
    tokio::time::timeout(limit, work)
        .await
        .unwrap_or_else(timed_out)
        .map_err(failed)
}

fn failed(cause: sqlx::Error) -> Error {
    Error::Postgres(cause.into())
}
