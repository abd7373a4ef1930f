//! The last step of a migration from format 1, which knew a page's options only by their hash.
//!
//! Such a page keeps its old key until a list comes whose options match it. It then gets its new key and its tier.

use std::collections::HashMap;

use sha2::{Digest, Sha256};
use surefetch::{PageKey, PageOptions, Target, Tier, Variant};

use super::bodies::distinct;
use super::control::Control;
use super::db::{WithId, columns, values};
use super::handle::Store;
use super::list::{ListInfo, Source};
use crate::error::Result;
use crate::json::to_json;
use crate::model::page::Verdict;

const PAGES_AT_ONCE: i64 = 2048;

/// The keys that format 1 gave to one content at every tier.
pub(super) struct Format1Keys(Vec<(Sha256, Tier)>);

impl Format1Keys {
    pub fn new(options: &PageOptions, source: Source) -> Format1Keys {
        let mut prefixes = Vec::new();
        for options in options.at_every_tier() {
            let PageOptions {
                auto,
                render,
                premium,
                country,
                wait_for,
                format,
                extract,
                headers,
                params,
                ..
            } = &options;
            let mut headers: Vec<_> = headers
                .iter()
                .map(|(name, value)| (name.to_ascii_lowercase(), value))
                .collect();
            headers.sort();
            let country = country.as_ref().map(|country| country.to_ascii_lowercase());
            let is_sandbox = source == Source::Sandbox;
            let text = to_json(&(
                is_sandbox, auto, render, premium, country, wait_for, format, extract, headers,
                params,
            ));
            prefixes.push((Sha256::new_with_prefix(text), options.tier()));
        }
        Format1Keys(prefixes)
    }

    /// The page's target and tier, if this is its key under this content.
    pub fn recognise(&self, key: PageKey, url: &str) -> Option<(Target, Tier)> {
        let target = Target::parse(url).ok()?;
        let matches = |prefix: &Sha256| {
            prefix
                .clone()
                .chain_update(target.url().as_str())
                .finalize()[..16]
                == key.0
        };
        let (_, tier) = self.0.iter().find(|(prefix, _)| matches(prefix))?;
        Some((target, *tier))
    }
}

columns! {
    struct OldPage in "pages" {
        id: i64,
        key: PageKey,
        url: String,
    }
}

columns! {
    struct Identity in "pages" {
        id: i64,
        key: PageKey,
        variant: i64,
    }
}

columns! {
    struct PageId in "pages" {
        id: i64,
    }
}

columns! {
    struct Owner in "attempts" {
        page: i64,
        tier: Option<Tier>,
        verdict: Option<Verdict>,
        is_gone: bool,
    }
}

/// An old page that was recognised.
struct Adoption {
    page: i64,
    key: PageKey,
    tier: Option<Tier>,
}

impl Store {
    /// Whether any page has been asked for with these content options.
    pub fn knows_options(&mut self, options: &PageOptions, source: Source) -> Result<bool> {
        let mut is_known = self.find_variant(options)?.is_some();
        if !is_known && self.peek()?.has_format_1_keys {
            let old_keys = Format1Keys::new(options, source);
            self.db
                .scan("WHERE variant IS NULL", &[], |page: OldPage| {
                    is_known |= old_keys.recognise(page.key, &page.url).is_some();
                    Ok(())
                })?;
        }
        Ok(is_known)
    }

    /// Adopts the old pages that were bought with this list's content options, at any tier.
    pub(super) fn adopt(
        &mut self,
        control: &mut Control,
        list: &ListInfo,
        variant: i64,
    ) -> Result<()> {
        if !control.has_format_1_keys || list.source == Source::Import {
            return Ok(());
        }
        let content = Variant::of(&list.options);
        let old_keys = Format1Keys::new(&list.options, list.source);
        self.adopt_with(control, variant, |key, url| {
            let (target, tier) = old_keys.recognise(key, url)?;
            Some((content.key(&target), Some(tier)))
        })
    }

    /// `recognise` gives an old page's new key and its tier.
    pub(super) fn adopt_with(
        &mut self,
        control: &mut Control,
        variant: i64,
        recognise: impl Fn(PageKey, &str) -> Option<(PageKey, Option<Tier>)>,
    ) -> Result<()> {
        self.db.expect_lookups(u64::MAX)?;
        control.has_format_1_keys = false;
        let mut after = 0;
        loop {
            let pages: Vec<OldPage> = self.db.select(
                "WHERE id > $1 AND variant IS NULL ORDER BY id LIMIT $2",
                values![after, PAGES_AT_ONCE],
            )?;
            let Some(last) = pages.last() else {
                return Ok(());
            };
            after = last.id;
            let mut adoptions = Vec::new();
            for page in pages {
                match recognise(page.key, &page.url) {
                    Some((key, tier)) => adoptions.push(Adoption {
                        page: page.id,
                        key,
                        tier,
                    }),
                    None => control.has_format_1_keys = true,
                }
            }
            if !adoptions.is_empty() {
                self.forget_what_is_kept(control)?;
            }
            self.rekey(&adoptions, variant)?;
        }
    }

    /// Pages that differed only in tier or spelling now have one key, so the first of them takes the others' attempts.
    fn rekey(&mut self, adoptions: &[Adoption], variant: i64) -> Result<()> {
        let keys = distinct(adoptions.iter().map(|adoption| adoption.key));
        let existing: Vec<Identity> = self.db.look_up("key", &keys)?;
        let mut owners: HashMap<_, _> = existing
            .into_iter()
            .map(|page| (page.key, page.id))
            .collect();
        let mut renamed = Vec::new();
        let mut absorbed = Vec::new();
        let mut moves = HashMap::new();
        for &Adoption { page, key, tier } in adoptions {
            let owner = *owners.entry(key).or_insert(page);
            if owner == page {
                renamed.push(Identity {
                    id: page,
                    key,
                    variant,
                });
            } else {
                absorbed.push(page);
            }
            moves.insert(page, (owner, tier));
        }

        let old_pages: Vec<_> = adoptions.iter().map(|adoption| adoption.page).collect();
        let mut attempts: Vec<WithId<Owner>> = self.db.look_up("page", &old_pages)?;
        for WithId { row: attempt, .. } in &mut attempts {
            (attempt.page, attempt.tier) = moves[&attempt.page];
        }
        self.db.update(&attempts)?;
        self.db.update(&renamed)?;
        let merged = distinct(absorbed.iter().map(|page| moves[page].0));
        self.forget_free_failures(&merged)?;

        let absorbed: Vec<_> = absorbed.into_iter().map(|id| PageId { id }).collect();
        self.db.delete(&absorbed)?;
        self.sum_up(owners.into_values().collect())
    }

    /// A free failure at one tier would hide that the page is unconfirmed at another, and have it bought again.
    fn forget_free_failures(&mut self, pages: &[i64]) -> Result<()> {
        let mut attempts: Vec<WithId<Owner>> = self.db.look_up("page", pages)?;
        attempts.retain(|attempt| {
            attempt.row.verdict.is_some_and(Verdict::is_free) && !attempt.row.is_gone
        });
        for attempt in &mut attempts {
            attempt.row.verdict = None;
        }
        self.db.update(&attempts)
    }
}
