//! Exit statuses, and the failures that lead to them.

use surefetch::{ErrorKind, Phrase, code};
use surefetch_job::{InputError, Outcome, Outcomes, SelectorError};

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

/// What the command says as it ends.
#[derive(Debug)]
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

/// Here, settings are flags.
pub fn with_flags(phrase: &Phrase) -> String {
    phrase.spelled(|setting| format!("--{}", setting.replace('_', "-")))
}

impl From<surefetch::Error> for Failure {
    fn from(error: surefetch::Error) -> Failure {
        let was_sent = error.receipt().attempts > 0;
        let exit = match error.kind() {
            ErrorKind::Request if !was_sent => Exit::Usage,
            _ if error.code() == code::DEADLINE => Exit::Limit,
            kind => Exit::of_kind(kind),
        };
        let advice = match error.kind() {
            ErrorKind::Account if error.hint().is_none() => ". Check the key and the balance",
            ErrorKind::Unconfirmed => ". It was not sent again, since that could pay twice",
            _ if was_sent && error.is_transient() && !error.is_bad_page() => {
                ". It was free, and may work later"
            }
            _ => "",
        };
        Failure::new(exit, with_flags(&error.full_text().then(advice)))
    }
}

impl From<surefetch_job::Error> for Failure {
    fn from(error: surefetch_job::Error) -> Failure {
        let exit = if error.is_local() {
            Exit::Local
        } else {
            Exit::Usage
        };
        Failure::new(exit, with_flags(&error.explanation()))
    }
}

impl From<InputError> for Failure {
    fn from(error: InputError) -> Failure {
        surefetch_job::Error::from(error).into()
    }
}

impl From<SelectorError> for Failure {
    fn from(error: SelectorError) -> Failure {
        surefetch_job::Error::from(error).into()
    }
}

impl From<std::io::Error> for Failure {
    fn from(error: std::io::Error) -> Failure {
        surefetch_job::Error::from(error).into()
    }
}
