//! The pages that a job holds only under other options, so that a run can say why it buys them again.

use std::collections::HashMap;

use surefetch::{PageKey, PageOptions, Request, Target, Variant};

use super::db::{columns, values};
use super::handle::Store;
use super::list::{IMPORTED, ListInfo};
use super::plan::Plan;
use crate::error::Result;
use crate::model::demand::Role;
use crate::model::requests::{Overrides, Requests};

columns! {
    pub(super) struct HeldPage in "pages" {
        url: String,
        variant: Option<i64>,
        own: Option<Overrides>,
    }
}

/// What a page was bought with. Format 1 did not keep that.
struct Held {
    variant: Option<i64>,
    own: Option<Box<Overrides>>,
}

#[derive(Default)]
pub(super) struct HeldElsewhere {
    by_url: HashMap<PageKey, Held>,
    variants: HashMap<i64, PageOptions>,
}

fn name_of(target: &Target) -> PageKey {
    Variant::of(&PageOptions::default()).key(target)
}

impl HeldElsewhere {
    pub fn is_empty(&self) -> bool {
        self.by_url.is_empty()
    }

    /// Counts a page that is about to be bought for the first time.
    pub fn count(&self, url: &str, own: Option<&Overrides>, requests: &Requests, plan: &mut Plan) {
        if self.is_empty() {
            return;
        }
        let Ok(target) = Target::parse(url) else {
            return;
        };
        let Some(held) = self.by_url.get(&name_of(&target)) else {
            return;
        };
        let mut differences = Vec::new();
        if let Some(options) = held.variant.and_then(|variant| self.variants.get(&variant)) {
            let mut earlier = Request::get(url).options(options.clone());
            held.own.iter().for_each(|own| own.apply(&mut earlier));
            differences = requests
                .of(url, target.host(), own, Role::Record)
                .options
                .differences(&earlier.options);
        }
        *plan.under_other_options.entry(differences).or_default() += 1;
    }
}

impl Store {
    /// `list` is the job's list, or one that would replace it.
    pub(super) fn held_elsewhere(&mut self, list: &ListInfo) -> Result<HeldElsewhere> {
        let variants: HashMap<_, _> = self
            .variants()?
            .into_iter()
            .map(|variant| (variant.id, variant.row))
            .collect();
        let has_others = variants
            .values()
            .any(|stored| Variant::of(stored) != Variant::of(&list.options));
        let control = self.peek()?;
        let mut by_url = HashMap::new();
        if has_others
            || list.has_overrides()
            || control.has_had_overrides
            || control.has_format_1_keys
        {
            let is_replaced = self
                .list()?
                .is_none_or(|stored| !stored.has_same_rows(list));
            let held = "WHERE newest IS NOT NULL AND role <> 'action' AND (variant IS NULL OR variant <> $1) AND (copies = 0 OR $2 = 1)";
            self.db.scan(
                held,
                values![IMPORTED, i64::from(is_replaced)],
                |page: HeldPage| {
                    if let Ok(target) = Target::parse(&page.url) {
                        by_url.insert(
                            name_of(&target),
                            Held {
                                variant: page.variant,
                                own: page.own.map(Box::new),
                            },
                        );
                    }
                    Ok(())
                },
            )?;
        }
        Ok(HeldElsewhere { by_url, variants })
    }
}
