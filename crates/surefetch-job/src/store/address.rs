//! Where a job is.

use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;

use crate::error::{Error, Result};

const LONGEST_NAME: usize = 50;

/// Where a job is: a file's path, or `postgres://host/db#name`. It is never shown with its password.
#[derive(Clone, PartialEq, Eq)]
pub enum Address {
    /// A SQLite file.
    File(PathBuf),
    /// A named job in a PostgreSQL database. It needs the `postgres` feature.
    Postgres {
        /// The connection URL.
        url: String,
        /// The job's name.
        name: String,
    },
}

impl FromStr for Address {
    type Err = Error;

    fn from_str(text: &str) -> Result<Address> {
        let Some((scheme, _)) = text.split_once("://") else {
            return Ok(Address::File(text.into()));
        };
        let is_postgres = ["postgres", "postgresql"]
            .iter()
            .any(|known| scheme.eq_ignore_ascii_case(known));
        match text.split_once('#') {
            Some((url, name)) if is_postgres && is_job_name(name) => Ok(Address::Postgres {
                url: url.into(),
                name: name.into(),
            }),
            _ => Err(Error::BadAddress),
        }
    }
}

/// The name goes into a schema's name, so it must need no escaping.
pub(super) fn is_job_name(name: &str) -> bool {
    let is_plain = name
        .bytes()
        .all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte));
    is_plain && (1..=LONGEST_NAME).contains(&name.len())
}

/// The host and the database. The password may be before the @ or in the query, and may itself hold either mark.
fn without_secrets(url: &str) -> &str {
    let (before_query, query) = url.split_once('?').unwrap_or((url, ""));
    if query.contains('@') {
        return "";
    }
    let (_, place) = before_query
        .rsplit_once('@')
        .or(before_query.split_once("://"))
        .unwrap_or_default();
    place
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Address::File(path) => path.display().fmt(f),
            Address::Postgres { url, name } => {
                write!(f, "postgres://{}#{name}", without_secrets(url))
            }
        }
    }
}

impl fmt::Debug for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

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
}
