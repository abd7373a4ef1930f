//! PostgreSQL's settings and errors as psql takes them, where sqlx does not.

use std::env;

use sqlx::postgres::{PgConnectOptions, PgSslMode};
use url::Url;

use crate::error::{Error, Result};

/// The starts of the codes that pass by themselves: a broken connection, a server that stops or starts, one with no
/// connection free, a transaction that was ended for its silence or for another's sake, and a standby not yet promoted.
const PASSING: [&str; 6] = ["08", "57P0", "53300", "25P03", "40", "25006"];

pub(super) fn connect_options(address: &str) -> Result<PgConnectOptions> {
    // The cause is left out, since it may repeat the password.
    let url = Url::parse(address).map_err(|_| Error::BadDatabaseUrl)?;
    let mut options: PgConnectOptions = address.parse().map_err(|_| Error::BadDatabaseUrl)?;
    let is_in_url = |names: &[&str]| url.query_pairs().any(|(name, _)| names.contains(&&*name));

    // sqlx takes an unknown mode for `prefer`, so a typo would connect unverified.
    if let Ok(mode) = env::var("PGSSLMODE")
        && !is_in_url(&["sslmode", "ssl-mode"])
        && mode.parse::<PgSslMode>().is_err()
    {
        return Err(Error::BadSslMode(mode));
    }

    let mut has_root = is_in_url(&["sslrootcert", "ssl-root-cert", "ssl-ca"])
        || env::var_os("PGSSLROOTCERT").is_some();
    let usual_root = env::home_dir().map(|home| home.join(".postgresql/root.crt"));
    if !has_root && let Some(root) = usual_root.filter(|root| root.is_file()) {
        options = options.ssl_root_cert(root);
        has_root = true;
    }
    if has_root && matches!(options.get_ssl_mode(), PgSslMode::Require) {
        options = options.ssl_mode(PgSslMode::VerifyCa);
    }
    Ok(options)
}

/// Tells a lost connection, which is waited out, from a refusal, which is not.
pub(super) fn classify(cause: sqlx::Error) -> Error {
    let code = cause.as_database_error().and_then(|error| error.code());
    if code.is_some_and(|code| !PASSING.iter().any(|passing| code.starts_with(passing))) {
        return Error::PostgresRefuses(cause.into());
    }
    Error::Postgres(cause.into())
}
