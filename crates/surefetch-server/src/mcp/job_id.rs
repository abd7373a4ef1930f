//! Which job a list belongs to, so that asking twice never pays twice.

use std::collections::BTreeSet;
use std::ffi::OsString;

use serde_json::json;
use sha2::{Digest, Sha256};
use surefetch::{Client, PageOptions};
use surefetch_job::{Address, StateFolder};

use super::error::{Result, ToolError};

const ID_BYTES: usize = 8;

/// An id is a hash, never a path.
pub(super) fn address(id: &str) -> Result<Address> {
    if id.len() != 2 * ID_BYTES || !id.bytes().all(|byte| byte.is_ascii_alphanumeric()) {
        return Err(ToolError::UnknownJob);
    }
    Ok(Address::File(
        StateFolder::open("jobs")?.file(&format!("{id}.surefetch")),
    ))
}

/// What a job's id is made from.
pub(super) struct Naming<'a> {
    pub client: &'a Client,
    pub base_url: &'a Option<String>,
    pub urls: &'a [String],
    pub options: &'a PageOptions,
}

impl Naming<'_> {
    /// The job for these pages.
    pub fn job_id(&self) -> Result<String> {
        Ok(self.id(self.options, &base_url_variables()))
    }

    /// This formula is frozen, since jobs are stored under it.
    fn id(&self, options: &PageOptions, variables: &[(OsString, OsString)]) -> String {
        let accounts: Vec<_> = self
            .client
            .accounts()
            .map(|account| (account.name(), account.provider()))
            .collect();
        let providers = format!("{accounts:?} {:?} {variables:?}", self.base_url);
        let urls: BTreeSet<_> = self.urls.iter().collect();
        let digest = Sha256::digest(json!([providers, urls, options.frozen()]).to_string());
        hex::encode(&digest[..ID_BYTES])
    }
}

fn base_url_variables() -> Vec<(OsString, OsString)> {
    std::env::vars_os()
        .filter(|(name, _)| name.to_string_lossy().ends_with("_BASE_URL"))
        .collect()
}
