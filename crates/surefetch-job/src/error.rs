//! Why a job could not go on, and what to do about it.

use std::io;
use std::path::PathBuf;

use surefetch::{Phrase, Setting, phrase};
use surefetch_page::SelectorError;

use crate::input::{BadRowOption, InputError};
use crate::model::when::When;

const JOB: Setting = Setting("job");
const RUN_AGAIN: &str = "then run the same command again";

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a job could not go on. `Display` gives the cause, and [`Error::hint`] the next step.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant's message describes it")]
pub enum Error {
    #[error("{}", .0.message())]
    Client(#[from] surefetch::Error),
    #[error(transparent)]
    Input(#[from] InputError),
    #[error(transparent)]
    Selector(#[from] SelectorError),
    #[error("selectors need HTML")]
    SelectorsNeedHtml,
    #[error(
        "the job holds the provider's own Markdown or text, and that form can be made only from HTML"
    )]
    ConversionNeedsHtml,
    #[error("that is not a site's address")]
    BadSite,
    #[error("the pattern is not valid: {0}")]
    BadPattern(#[from] regex::Error),
    #[error(transparent)]
    BadRowOption(#[from] BadRowOption),
    #[error("the options for {host} cannot be used: {}", source.message())]
    HostOptions {
        host: String,
        source: surefetch::Error,
    },
    #[error("links can be followed only with GETs of HTML")]
    FollowNeedsHtml,
    #[error("a site may have links without end")]
    EndlessCrawl,
    #[error("the list has no rows")]
    EmptyList,
    #[error("the lease must be from 1 s to 24 h")]
    BadLease,

    #[error("that is not a job's address")]
    BadAddress,
    #[error("the job's address or a PG* variable is not valid")]
    BadDatabaseUrl,
    #[error("PGSSLMODE is `{0}`, which is no mode")]
    BadSslMode(String),
    #[error("there is no job at {}", .0.display())]
    NoJobFile(PathBuf),
    #[error("the database has no job `{0}`")]
    NoJobInDatabase(String),
    #[error("{} is not a Surefetch job, and was left untouched", .0.display())]
    NotAJob(PathBuf),
    #[error("{} is empty, so it may be a job whose pages are elsewhere", .0.display())]
    EmptyJobFile(PathBuf),
    #[error("the job was moved or copied without {}, which holds its newest pages", .0.display())]
    LogIsMissing(PathBuf),
    #[error("{} holds the newest pages of a job that is no longer beside it", .0.display())]
    LogWithoutJob(PathBuf),
    #[error("{} was left by another copy of the job, and would damage this one", .0.display())]
    ForeignLog(PathBuf),
    #[error("cannot open {}", .0.display())]
    CannotOpen(PathBuf),
    #[error("the job has format version {0}, from a newer Surefetch, and was left untouched")]
    NewerFormat(u64),
    #[error("this build has no PostgreSQL")]
    NoPostgres,
    #[error("workers of an older Surefetch are running this job")]
    OlderWorkers,
    #[error("this job has a list of its own")]
    HasList,
    #[error("this job holds the pages that a server's callers asked for, and takes no list")]
    OnDemand,
    #[error("this job holds results that were bought elsewhere")]
    Imported,
    #[error("the job's first run started after {0}")]
    BeforeFirstRun(When),
    #[error(
        "the job's last run is dated {0}, which is still to come by the clock, so no page's age can be told"
    )]
    ClockIsBehind(When),
    #[error("changes cannot be written as a folder")]
    DiffToFolder,
    #[error("another run is using {}", .0.display())]
    InUse(PathBuf),
    #[error("the job {0} has no list yet")]
    NoList(String),
    #[error("workers are running this job with another list or other page options")]
    OtherListIsRunning,
    #[error("the job has other page options, or differs on using the sandbox")]
    OtherOptions,
    #[error("this job has real pages")]
    HasRealPages,

    #[error(
        "the output must end in .jsonl, .csv, .xlsx or / (a folder), or be - for standard output"
    )]
    UnknownOutput,
    #[error("the output {} would replace the input or the job", .0.display())]
    WouldReplace(PathBuf),
    #[error("cannot write {}: {}", path.display(), source.kind())]
    CannotCreate { path: PathBuf, source: io::Error },
    #[error("there is no home folder")]
    NoHomeFolder,
    #[error("cannot create {}: {source}", path.display())]
    StateFolder { path: PathBuf, source: io::Error },

    #[error("cannot write: {0}")]
    Write(#[from] io::Error),
    #[error("cannot use {}: {source}", path.display())]
    Sqlite {
        path: PathBuf,
        source: rusqlite::Error,
    },
    #[error("cannot use the database: {0}")]
    Postgres(#[source] Box<dyn std::error::Error + Send + Sync>),
    #[error("the database refuses: {0}")]
    PostgresRefuses(#[source] Box<dyn std::error::Error + Send + Sync>),
    #[error("the job is damaged: {0}")]
    Damaged(#[source] Box<dyn std::error::Error + Send + Sync>),
}

impl Error {
    /// The next step.
    pub fn hint(&self) -> Option<Phrase> {
        let hint = match self {
            Error::Client(error) | Error::HostOptions { source: error, .. } => return error.hint().cloned(),
            Error::BadRowOption(_) => "write country, render, premium, wait_for, method, body, headers or none".into(),
            Error::FollowNeedsHtml => "leave out the other format or method".into(),
            Error::EndlessCrawl => phrase!["give ", Setting("max_pages"), " or ", Setting("max_spend")],
            Error::BadLease | Error::UnknownOutput => return None,
            Error::Input(error) => error.hint(),
            Error::Selector(error) => error.hint().into(),
            Error::SelectorsNeedHtml => "leave out either them or the other format".into(),
            Error::ConversionNeedsHtml => "keep the job's format, or buy the pages as HTML in another job".into(),
            Error::BadSite => "write it as https://shop.example".into(),
            Error::BadPattern(_) => "write a regular expression, such as /products/".into(),
            Error::EmptyList => "add some URLs to it".into(),
            Error::BadAddress => {
                "a job is a file, or postgres://host/db#NAME with a NAME of up to 50 letters, digits, `.`, `_` and `-`".into()
            }
            Error::BadDatabaseUrl => "percent-encode any @, # or / in a password".into(),
            Error::BadSslMode(_) => "choose from disable, allow, prefer, require, verify-ca and verify-full".into(),
            Error::PostgresRefuses(_) => "check the user, its password and its permissions, and the database's disk".into(),
            Error::NoJobFile(_) | Error::NotAJob(_) => "running a list keeps its job in LIST.surefetch".into(),
            Error::NoJobInDatabase(_) | Error::NoList(_) => phrase!["start it by running a list with this ", JOB],
            Error::CannotOpen(_) => phrase!["give ", JOB, " a path in a folder that you can write to"],
            Error::EmptyJobFile(_) => "restore it, with its -wal file if it had one, or delete it to buy every page anew".into(),
            Error::LogIsMissing(_) => "bring that file along, or if it is lost, write the word `lost` into one of that name to buy those pages again".into(),
            Error::LogWithoutJob(_) => "put the two files together again, or delete this one to buy every page anew".into(),
            Error::ForeignLog(_) => "delete it, since the job file is whole by itself".into(),
Error::NewerFormat(_) => "upgrade".into(),
            Error::NoPostgres => "turn on the `postgres` feature of surefetch-job".into(),
Error::OlderWorkers => "let them end or stop them, and it is upgraded once their leases are over".into(),
Error::HasList => phrase!["name another ", JOB],
            Error::OnDemand => phrase!["export it, or give a list another ", JOB],
            Error::Imported => "download them again to get the rest".into(),
Error::BeforeFirstRun(_) => "give a later time".into(),
Error::ClockIsBehind(_) => phrase!["set the clock right, or if it was wrong then, start another ", JOB],
Error::DiffToFolder => "name a .jsonl, .csv or .xlsx file, or - for standard output".into(),
Error::InUse(_) => "let it end, or stop it".into(),
            Error::OtherListIsRunning => "stop them, or join with no list".into(),
            Error::OtherOptions => "leave those out, or name the list too".into(),
            Error::HasRealPages => phrase!["to practise with the sandbox, name another with ", JOB],
            Error::WouldReplace(_) => "choose another name".into(),
            Error::CannotCreate { .. } => "choose another place".into(),
            Error::NoHomeFolder | Error::StateFolder { .. } => "set SUREFETCH_STATE_DIR".into(),
            Error::Write(cause) => write_hint(cause).into(),
            Error::Sqlite { source, .. } => sqlite_hint(source).into(),
            Error::Postgres(_) => "check that it is up, and the address, user and password".into(),
            Error::Damaged(_) => "restore it from a copy".into(),
        };
        Some(hint)
    }

    /// The cause, followed by the next step.
    pub fn explanation(&self) -> Phrase {
        match self {
            Error::Client(error) => error.explanation(),
            _ => Phrase::from(self.to_string()).with_hint(self.hint()),
        }
    }

    /// Whether this machine or the database is at fault, so that the job can be resumed once that is mended.
    /// Otherwise the input, an option or the job's address must change, and nothing was sent.
    pub fn is_local(&self) -> bool {
        match self {
            Error::Input(error) => error.is_local(),
            Error::Write(_)
            | Error::Sqlite { .. }
            | Error::Postgres(_)
            | Error::PostgresRefuses(_)
            | Error::Damaged(_) => true,
            _ => false,
        }
    }

    /// Whether waiting may be enough, since the database cannot be reached just now.
    pub(crate) fn is_lost_connection(&self) -> bool {
        matches!(self, Error::Postgres(_))
    }

    pub(crate) fn damaged(cause: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> Error {
        Error::Damaged(cause.into())
    }
}

impl From<serde_json::Error> for Error {
    /// The only JSON that a job parses through this is its own.
    fn from(cause: serde_json::Error) -> Error {
        Error::damaged(cause)
    }
}

fn write_hint(cause: &io::Error) -> String {
    use io::ErrorKind::{
        FileTooLarge, PermissionDenied, QuotaExceeded, ReadOnlyFilesystem, StorageFull,
    };
    match cause.kind() {
        StorageFull | QuotaExceeded | FileTooLarge => format!("make room on the disk, {RUN_AGAIN}"),
        PermissionDenied | ReadOnlyFilesystem => {
            format!("use a place that you can write to, {RUN_AGAIN}")
        }
        _ => format!("fix that, {RUN_AGAIN}"),
    }
}

fn sqlite_hint(cause: &rusqlite::Error) -> String {
    use rusqlite::ErrorCode::{
        DatabaseBusy, DatabaseCorrupt, DiskFull, PermissionDenied, ReadOnly, SystemIoFailure,
    };
    match cause.sqlite_error_code() {
        // SQLite reports a write past a quota or a size limit as a plain I/O failure.
        Some(DiskFull | SystemIoFailure) => {
            format!("make room on the disk, or check it for faults, {RUN_AGAIN}")
        }
        Some(ReadOnly | PermissionDenied) => {
            format!("make the file and its folder writable, {RUN_AGAIN}")
        }
        Some(DatabaseCorrupt) => {
            "the file is damaged or cut short, so restore it from a copy".into()
        }
        Some(DatabaseBusy) => format!("close the program that has it open, {RUN_AGAIN}"),
        _ => format!("fix that, {RUN_AGAIN}"),
    }
}
