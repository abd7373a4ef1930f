//! Tells the page that was asked for from a challenge, an empty shell, a redirect to somewhere else or a
//! notice that it is missing.
//!
//! A false alarm costs money, so a page is good unless there is evidence against it. Most pages show that by having
//! plenty of text, which a scan of their bytes finds. Only the others are parsed.

mod not_found;
mod redirect;
mod rules;
mod shell;
mod skim;
mod walls;

use crate::fields::{Probe, SelectorError, Selectors};
use crate::reading::Reading;
use shell::Shell;
use walls::{Strength, Suspect};

pub use walls::is_telling_header;

/// What is wrong with a page.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FlawKind {
    /// A challenge, captcha, denial or consent wall.
    Block,
    /// An empty answer, or a shell that only scripts would fill.
    Empty,
    /// The site's home or login page, or a section above it, in place of a deep URL.
    RedirectedAway,
    /// A notice that there is no such page, with a status that says otherwise.
    NotFound,
    /// It has what [`PageCheck::reject`] names.
    Forbidden,
    /// It lacks what [`PageCheck::require`] names.
    Unmet,
}

impl FlawKind {
    /// The code in errors and records.
    pub fn code(self) -> &'static str {
        match self {
            FlawKind::Block => "BLOCK_PAGE",
            FlawKind::Empty => "EMPTY_PAGE",
            FlawKind::RedirectedAway => "REDIRECTED_AWAY",
            FlawKind::NotFound => "NOT_FOUND_PAGE",
            FlawKind::Forbidden | FlawKind::Unmet => "REJECTED",
        }
    }

    /// Whether an error with this code comes from the check.
    pub fn is_code(code: &str) -> bool {
        [
            FlawKind::Block,
            FlawKind::Empty,
            FlawKind::RedirectedAway,
            FlawKind::NotFound,
            FlawKind::Unmet,
        ]
        .iter()
        .any(|kind| kind.code() == code)
    }
}

/// Why a page is not the one that was asked for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Flaw {
    /// What is wrong.
    pub kind: FlawKind,
    /// The evidence, in words. It never quotes the page.
    pub evidence: String,
}

/// What makes a page good. The default is the built-in rules alone.
#[derive(Clone, Debug, Default)]
pub struct PageCheck {
    is_off: bool,
    required: Vec<Probe>,
    rejected: Vec<Probe>,
    fields: Selectors,
}

impl PageCheck {
    /// Goes up whenever a built-in rule changes, so that stored pages are judged again.
    pub const RULES_VERSION: u32 = 1;

    /// Leaves out the built-in rules.
    pub fn off() -> PageCheck {
        PageCheck {
            is_off: true,
            ..PageCheck::default()
        }
    }

    /// A check as options describe it: with the built-in rules or without, and with the user's own selectors.
    pub fn of(
        has_built_in_rules: bool,
        required: &[String],
        rejected: &[String],
    ) -> Result<PageCheck, SelectorError> {
        let parse = |selectors: &[String]| {
            selectors
                .iter()
                .map(|selector| Probe::parse(selector))
                .collect::<Result<_, _>>()
        };
        Ok(PageCheck {
            is_off: !has_built_in_rules,
            required: parse(required)?,
            rejected: parse(rejected)?,
            fields: Selectors::default(),
        })
    }

    /// A good page has a match for this selector.
    pub fn require(mut self, selector: &str) -> Result<PageCheck, SelectorError> {
        self.required.push(Probe::parse(selector)?);
        Ok(self)
    }

    /// A good page has no match for this selector.
    pub fn reject(mut self, selector: &str) -> Result<PageCheck, SelectorError> {
        self.rejected.push(Probe::parse(selector)?);
        Ok(self)
    }

    /// The fields that are wanted. Finding every required one overrules a weak suspicion, but no vendor's marker.
    #[must_use]
    pub fn with_fields(self, fields: Selectors) -> PageCheck {
        PageCheck { fields, ..self }
    }

    /// The check for a page that only leads to others, and so need not have what they must.
    #[must_use]
    pub fn for_listings(&self) -> PageCheck {
        PageCheck {
            is_off: self.is_off,
            rejected: self.rejected.clone(),
            ..PageCheck::default()
        }
    }

    /// The fields that are wanted.
    pub fn fields(&self) -> &Selectors {
        &self.fields
    }

    /// Whether the built-in rules are left out.
    pub fn is_off(&self) -> bool {
        self.is_off
    }

    /// The selectors given to [`PageCheck::require`].
    pub fn required(&self) -> impl Iterator<Item = &str> {
        self.required.iter().map(Probe::written)
    }

    /// The selectors given to [`PageCheck::reject`].
    pub fn rejected(&self) -> impl Iterator<Item = &str> {
        self.rejected.iter().map(Probe::written)
    }

    /// What is wrong with a page, if anything. One that is too complex to parse has nothing against it.
    pub fn flaw(&self, page: &Reading<'_>) -> Option<Flaw> {
        if !self.is_off
            && let Ok(Some(flaw)) = page.within_limits(|| Ok(self.built_in_flaw(page)))
        {
            return Some(flaw);
        }
        if let Some(probe) = self
            .rejected
            .iter()
            .find(|probe| probe.is_found(page) == Ok(true))
        {
            return flaw(
                FlawKind::Forbidden,
                format!(
                    "the page has a match for `{}`, which rules it out",
                    probe.written()
                ),
            );
        }
        let probe = self
            .required
            .iter()
            .find(|probe| probe.is_found(page) == Ok(false))?;
        flaw(
            FlawKind::Unmet,
            format!(
                "the page has no match for `{}`, which is required",
                probe.written()
            ),
        )
    }

    /// Whether a required field has no value on this page.
    pub fn lacks_field(&self, page: &Reading<'_>) -> bool {
        self.fields.has_required(page)
            && self
                .fields
                .apply(page)
                .is_ok_and(|selections| !self.fields.missing(&selections).is_empty())
    }

    fn built_in_flaw(&self, page: &Reading<'_>) -> Option<Flaw> {
        let suspect = Suspect::of(page);
        if let Some(wall) = walls::find(page, suspect.as_ref())
            && (wall.strength == Strength::Certain || self.finds_all_wanted(page) != Some(true))
        {
            return flaw(FlawKind::Block, wall.evidence);
        }
        if let Some(evidence) = redirect::led_away(page.url, page.final_url) {
            return flaw(FlawKind::RedirectedAway, evidence.into());
        }
        // Whatever else a site gives for this file has no rules in it, and no browser would add any.
        if page.url.ends_with("/robots.txt") {
            return None;
        }
        let shell = suspect.and_then(|suspect| shell::find(page, &suspect));
        let Some(Shell {
            evidence,
            carries_data,
        }) = shell
        else {
            return flaw(FlawKind::NotFound, not_found::find(page)?.into());
        };
        let is_good = self.finds_all_wanted(page).unwrap_or(carries_data);
        if is_good {
            None
        } else {
            flaw(FlawKind::Empty, evidence.into())
        }
    }

    /// `None` where nothing is required.
    fn finds_all_wanted(&self, page: &Reading<'_>) -> Option<bool> {
        if self.required.is_empty() && !self.fields.has_required(page) {
            return None;
        }
        Some(
            !self.lacks_field(page)
                && self
                    .required
                    .iter()
                    .all(|probe| probe.is_found(page) == Ok(true)),
        )
    }
}

fn flaw(kind: FlawKind, evidence: String) -> Option<Flaw> {
    Some(Flaw { kind, evidence })
}
