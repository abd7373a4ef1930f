//! Exit statuses, and the failures that lead to them.

use surefetch::ErrorKind;
use surefetch_job::{Outcome, Outcomes};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    Ok = 0,
    NotAllOk = 1,
    Usage = 2,
    Account = 3,
    Limit = 4,
    Local = 5,
    Interrupted = 130,
}

impl Exit {
    pub fn of_outcomes(outcomes: &Outcomes) -> Exit {
        if outcomes.of(Outcome::Ok) == outcomes.rows() {
            Exit::Ok
        } else {
            Exit::NotAllOk
        }
    }

    pub fn of_kind(kind: ErrorKind) -> Exit {
        match kind {
            ErrorKind::Account => Exit::Account,
            ErrorKind::Limit => Exit::Limit,
            ErrorKind::Cancelled => Exit::Interrupted,
            _ => Exit::NotAllOk,
        }
    }
}

#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct Failure {
    pub exit: Exit,
    pub message: String,
}

impl Failure {
    pub fn new(exit: Exit, message: impl Into<String>) -> Failure {
        Failure {
            exit,
            message: message.into(),
        }
    }

    pub fn usage(message: impl Into<String>) -> Failure {
        Failure::new(Exit::Usage, message)
    }

    pub fn cannot_listen(address: std::net::SocketAddr, cause: &std::io::Error) -> Failure {
        Failure::usage(format!(
            "cannot listen on {address}: {cause}; choose another address with --listen"
        ))
    }
}

impl From<surefetch::Error> for Failure {
    fn from(error: surefetch::Error) -> Failure {
        let exit = match error.kind() {
            ErrorKind::Request if error.receipt().attempts == 0 => {
                return Failure::usage(as_flags(error.message()));
            }
            _ if error.code() == "DEADLINE" => Exit::Limit,
            kind => Exit::of_kind(kind),
        };
        let advice = match error.kind() {
            ErrorKind::Account => ". Check the key and the balance",
            _ if error.code() == "SPEND_CAP" => ". Raise --max-spend",
            ErrorKind::Unconfirmed => ". It was not sent again, since that could pay twice",
            _ if error.may_pass() && error.receipt().attempts > 0 => {
                ". It was free, and may work later"
            }
            _ => "",
        };
        Failure::new(exit, format!("{}{advice}", as_flags(&error.to_string())))
    }
}

impl From<surefetch_job::Error> for Failure {
    fn from(error: surefetch_job::Error) -> Failure {
        match error {
            surefetch_job::Error::Usage(message) => Failure::usage(as_flags(&message)),
            surefetch_job::Error::Local(message) => Failure::new(Exit::Local, message),
        }
    }
}

impl From<std::io::Error> for Failure {
    fn from(error: std::io::Error) -> Failure {
        surefetch_job::Error::from(error).into()
    }
}

/// The library names its options as a program writes them. Here they are flags.
fn as_flags(message: &str) -> String {
    let options = "auto render premium country wait_for format retry_max_wait retry_budget timeout deadline concurrency \
        per_host rate max_spend max_body price base_url lease max_pages max_items depth";
    options
        .split_whitespace()
        .fold(message.into(), |message, option| {
            message.replace(
                &format!("`{option}`"),
                &format!("--{}", option.replace('_', "-")),
            )
        })
}
