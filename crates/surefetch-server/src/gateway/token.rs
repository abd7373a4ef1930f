//! The key that callers must give.

use std::io;

use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;
use surefetch::{Client, SANDBOX};

/// The variable that holds a key of the gateway's own.
pub const TOKEN_VARIABLE: &str = "SUREFETCH_GATEWAY_TOKEN";

/// The gateway's key. It has no `Debug`, since it may be the provider's.
pub struct Token {
    secret: String,
    /// `None` for a key that was made here.
    variable: Option<&'static str>,
}

impl Token {
    /// Takes [`TOKEN_VARIABLE`] if it is set, else the key of the client's first provider, else a random one.
    pub fn choose(client: &Client) -> io::Result<Token> {
        let real = client
            .accounts()
            .filter(|account| *account.name() != SANDBOX);
        let providers_own = real.filter_map(|account| account.provider().key_variable());
        for variable in std::iter::once(TOKEN_VARIABLE).chain(providers_own) {
            let secret = std::env::var(variable)
                .unwrap_or_default()
                .trim()
                .to_owned();
            if !secret.is_empty() {
                return Ok(Token {
                    secret,
                    variable: Some(variable),
                });
            }
        }
        let mut random = [0; 16];
        getrandom::fill(&mut random).map_err(|cause| io::Error::other(cause.to_string()))?;
        Ok(Token {
            secret: hex::encode(random),
            variable: None,
        })
    }

    /// Tells the user which key it is. The key itself is shown only if it was made here.
    pub fn describe(&self) -> String {
        match self.variable {
            Some(variable) => format!("the key in {variable}"),
            None => format!("this key: {}", self.secret),
        }
    }

    /// Comparing digests keeps the key's length from showing too.
    pub(super) fn matches(&self, given: &str) -> bool {
        Sha256::digest(given)[..]
            .ct_eq(&Sha256::digest(&self.secret)[..])
            .into()
    }

    pub(super) fn occurs_in(&self, bytes: &[u8]) -> bool {
        bytes
            .windows(self.secret.len())
            .any(|window| window == self.secret.as_bytes())
    }
}
