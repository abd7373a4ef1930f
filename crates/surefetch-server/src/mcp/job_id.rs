//! Which job a list belongs to, so that asking twice never pays twice.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::PathBuf;

use serde_json::json;
use sha2::{Digest, Sha256};
use surefetch::{Client, PageOptions, Variant};
use surefetch_job::{Address, List, Output, StateFolder};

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

pub(super) fn all() -> Result<Vec<String>> {
    Ok(StateFolder::open("jobs")?.names("surefetch")?)
}

pub(super) fn map_address(content: &str) -> Result<Address> {
    Ok(Address::File(
        StateFolder::open("maps")?.file(&format!("{content}.surefetch")),
    ))
}

/// What a job's id is made from.
pub(super) struct Naming<'a> {
    pub client: &'a Client,
    pub base_url: &'a Option<String>,
    pub urls: &'a [String],
    pub options: PageOptions,
}

impl Naming<'_> {
    /// Names the set of pages, whatever their order, spelling, tier and provider. It is frozen, like a page's key.
    ///
    /// A base URL of the user's does count, since it may be that of a sandbox.
    pub fn content(&self) -> String {
        let variant = Variant::of(&self.options);
        let targets = self.urls.iter().filter_map(|url| List::target_of(url));
        let keys: BTreeSet<_> = targets.map(|target| variant.key(&target)).collect();
        let mut digest = Sha256::new_with_prefix([u8::from(self.client.uses_sandbox())]);
        let base_urls: BTreeSet<_> = own_variables()
            .into_iter()
            .map(|(_, url)| url.to_string_lossy().into_owned())
            .collect();
        digest.update(json!([self.base_url, base_urls]).to_string());
        for key in keys {
            digest.update(key.0);
        }
        hex::encode(&digest.finalize()[..16])
    }

    pub fn has_job(&self) -> Result<bool> {
        Ok(exists(&self.job_id(&self.content())?))
    }

    /// The job that has these pages, or else the id for a new one.
    pub fn job_id(&self, content: &str) -> Result<String> {
        if let Ok(noted) = std::fs::read_to_string(note_of(content)?)
            && exists(&noted)
        {
            return Ok(noted);
        }
        // A job from 0.1.0 has no note, and its id depends on the tier and on other programs' variables.
        let all_variables = base_url_variables();
        let own_variables = own_variables();
        for options in [self.options.clone()]
            .into_iter()
            .chain(self.options.at_every_tier())
        {
            for variables in [&own_variables, &all_variables] {
                let id = self.id(&options, variables);
                if exists(&id) {
                    return Ok(id);
                }
            }
        }
        Ok(self.id(&self.options, &own_variables))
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

fn own_variables() -> Vec<(OsString, OsString)> {
    let mut variables = base_url_variables();
    variables.retain(|(name, _)| name.to_string_lossy().starts_with("SUREFETCH_"));
    variables
}

fn base_url_variables() -> Vec<(OsString, OsString)> {
    std::env::vars_os()
        .filter(|(name, _)| name.to_string_lossy().ends_with("_BASE_URL"))
        .collect()
}

/// Notes that this job has these pages.
pub(super) fn note(content: &str, id: &str) -> Result<()> {
    Ok(Output::write_file(&note_of(content)?, id.as_bytes())?)
}

fn note_of(content: &str) -> Result<PathBuf> {
    Ok(StateFolder::open("job-ids")?.file(content))
}

fn exists(id: &str) -> bool {
    matches!(address(id), Ok(Address::File(path)) if path.exists())
}
