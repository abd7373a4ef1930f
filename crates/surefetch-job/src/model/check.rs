//! A page check in the form in which a job keeps it.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use surefetch_page::{PageCheck, SelectorError, Selectors};

/// The user's part of a check, as it was written.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct CheckRules {
    is_off: bool,
    required: Vec<String>,
    rejected: Vec<String>,
}

/// All that a verdict depends on, but for the page. Stored verdicts hold for as long as this stays the same.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Grounds {
    pub rules: CheckRules,
    fields: Vec<String>,
    each: Option<String>,
    /// What a page must have, whatever the fields are called.
    pub wanted: BTreeSet<String>,
    built_in_rules: u32,
}

impl Grounds {
    /// The verdicts must be worked out again, as when pages have changed their roles.
    pub fn withdraw(&mut self) {
        self.built_in_rules = 0;
    }

    pub fn of(check: &PageCheck) -> Grounds {
        Grounds {
            rules: CheckRules::of(check),
            fields: check.fields().written().into(),
            each: check.fields().each().map(Into::into),
            wanted: check
                .fields()
                .required_sources()
                .chain(check.required())
                .map(Into::into)
                .collect(),
            built_in_rules: PageCheck::RULES_VERSION,
        }
    }
}

impl CheckRules {
    pub fn of(check: &PageCheck) -> CheckRules {
        CheckRules {
            is_off: check.is_off(),
            required: check.required().map(Into::into).collect(),
            rejected: check.rejected().map(Into::into).collect(),
        }
    }

    pub fn with_fields(&self, fields: &Selectors) -> Result<PageCheck, SelectorError> {
        let check = PageCheck::of(!self.is_off, &self.required, &self.rejected)?;
        Ok(check.with_fields(fields.clone()))
    }
}
