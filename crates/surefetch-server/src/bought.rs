//! The results that a server has paid for and still keeps.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use surefetch::{Billing, Call, Charge, Error, ErrorKind, Page, PageCheck, PageKey, Request, Tier};

use crate::stash::{Stash, Stashed};

const KEPT_FOR: Duration = Duration::from_secs(10 * 60);
/// Past this, nearly all of it on disk, the oldest results go early.
pub(crate) const MOST_KEPT_BYTES: u64 = 4 << 30;
/// A result counts as at least this large, which bounds the memory that their headers take.
pub(crate) const SMALLEST_SHARE: u64 = 128 << 10;

/// What makes two requests the same. The result may be a failure, which says nothing about another tier.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Purchase {
    key: PageKey,
    tier: Tier,
    ceiling: Option<Tier>,
}

impl Purchase {
    /// A second POST may be meant as a second action, so it is never answered with the first one's result.
    pub fn of(request: &Request, call: &Call) -> Option<Purchase> {
        if !request.is_repeatable() {
            return None;
        }
        Some(Purchase {
            key: request.key().ok()?,
            tier: request.options.tier(),
            ceiling: ceiling_of(call),
        })
    }

    /// Every way of buying the same page, this one included.
    pub fn of_the_same_page(self) -> impl Iterator<Item = Purchase> {
        Tier::ALL.into_iter().flat_map(move |tier| {
            let ceilings = Tier::ALL.into_iter().map(Some).chain([None]);
            ceilings.map(move |ceiling| Purchase {
                tier,
                ceiling,
                ..self
            })
        })
    }
}

pub(crate) fn ceiling_of(call: &Call) -> Option<Tier> {
    call.escalation
        .as_ref()
        .map(|escalation| escalation.ceiling)
}

/// A call's result, with its body set apart.
pub(crate) struct Bought {
    result: Result<Page, Error>,
    pub body: Stashed,
    /// The check of the call that bought it, unless that was the client's own.
    pub check: Option<Arc<PageCheck>>,
    /// How far that call could climb.
    pub ceiling: Option<Tier>,
    at: Instant,
    /// How old it was then, if it came from a job.
    first_age: Duration,
    is_delivered: AtomicBool,
}

impl Bought {
    pub fn new(
        mut result: Result<Page, Error>,
        age: Option<Duration>,
        call: &Call,
        stash: &Stash,
    ) -> Bought {
        let mut body = Stashed::Memory(Default::default());
        if let Some(page) = page_of(&mut result) {
            body = stash.put(std::mem::take(&mut page.body.bytes));
            page.take_hold();
        }
        Bought {
            result,
            body,
            check: call.check.clone(),
            ceiling: ceiling_of(call),
            at: Instant::now(),
            first_age: age.unwrap_or_default(),
            is_delivered: AtomicBool::new(age.is_some()),
        }
    }

    pub fn error(&self) -> Option<&Error> {
        self.result.as_ref().err()
    }

    /// Hands the result to one caller. Only the first is shown the charge, so that callers' own books add up.
    pub fn deliver(self: Arc<Self>, purchase: Option<Purchase>, may_be_anothers: bool) -> Delivery {
        let is_first = !self.is_delivered.swap(true, Ordering::Relaxed);
        Delivery {
            age: (!is_first).then(|| self.first_age + self.at.elapsed()),
            bought: self,
            purchase,
            may_be_anothers,
        }
    }

    /// The next caller is shown the charge after all.
    pub fn mark_undelivered(&self) {
        self.is_delivered.store(false, Ordering::Relaxed);
    }

    fn share(&self) -> u64 {
        SMALLEST_SHARE.max(self.body.size() as u64)
    }
}

/// A result for one caller.
#[derive(Clone)]
pub struct Delivery {
    pub(crate) bought: Arc<Bought>,
    pub(crate) purchase: Option<Purchase>,
    /// How long ago it was bought, if another caller has had it already.
    pub age: Option<Duration>,
    /// Another call may have bought it, under a check of its own.
    pub may_be_anothers: bool,
}

impl Delivery {
    /// Its failure, without a body.
    pub fn error(&self) -> Option<&Error> {
        self.bought.error()
    }

    /// The result with its body, which may have to be read from disk.
    pub fn open(&self) -> Result<Page, Error> {
        let mut result = self.bought.result.clone();
        if let Some(page) = page_of(&mut result) {
            page.body.bytes = self.bought.body.read().map_err(|cause| {
                let why = format!(
                    "the page was paid for, but its temporary file cannot be read: {cause}"
                );
                Error::new(ErrorKind::Service, Billing::Charged, "PAGE_LOST", why)
            })?;
            if self.age.is_some() {
                page.receipt.charge = Charge::ZERO;
            }
        }
        if self.age.is_some()
            && let Err(error) = &mut result
        {
            error.receipt_mut().charge = Charge::ZERO;
        }
        result
    }
}

fn page_of(result: &mut Result<Page, Error>) -> Option<&mut Page> {
    match result {
        Ok(page) => Some(page),
        Err(error) => error.answer_mut(),
    }
}

#[derive(Default)]
pub(crate) struct Kept {
    by_purchase: HashMap<Purchase, u64>,
    oldest_first: BTreeMap<u64, (Purchase, Arc<Bought>)>,
    count: u64,
    bytes: u64,
}

impl Kept {
    pub fn insert(&mut self, purchase: Purchase, bought: Arc<Bought>) {
        self.remove(purchase);
        self.count += 1;
        self.bytes += bought.share();
        self.by_purchase.insert(purchase, self.count);
        self.oldest_first.insert(self.count, (purchase, bought));
        self.forget_old();
    }

    fn remove(&mut self, purchase: Purchase) -> Option<Arc<Bought>> {
        let number = self.by_purchase.remove(&purchase)?;
        let (_, bought) = self.oldest_first.remove(&number)?;
        self.bytes -= bought.share();
        Some(bought)
    }

    pub fn take(&mut self, purchase: Purchase) -> Option<Arc<Bought>> {
        self.forget_old();
        self.remove(purchase)
    }

    pub fn has_failed(&self, purchase: Purchase) -> bool {
        let number = self.by_purchase.get(&purchase);
        number.is_some_and(|number| self.oldest_first[number].1.error().is_some())
    }

    /// The newest good page that serves this request, or else the failure of this very request.
    pub fn find(&mut self, wanted: Purchase) -> Option<Arc<Bought>> {
        self.forget_old();
        let mut found = Vec::new();
        for other in wanted.of_the_same_page() {
            let Some(number) = self.by_purchase.get(&other) else {
                continue;
            };
            let (_, bought) = &self.oldest_first[number];
            let serves = match &bought.result {
                Ok(page) => page.receipt.tier.renders() || !wanted.tier.renders(),
                Err(_) => other.tier == wanted.tier,
            };
            if serves {
                found.push((bought.result.is_ok(), *number));
            }
        }
        let (_, best) = found.into_iter().max()?;
        Some(self.oldest_first[&best].1.clone())
    }

    fn forget_old(&mut self) {
        while let Some((_, (purchase, oldest))) = self.oldest_first.first_key_value()
            && (self.bytes > MOST_KEPT_BYTES || oldest.at.elapsed() > KEPT_FOR)
        {
            self.remove(*purchase);
        }
    }
}
