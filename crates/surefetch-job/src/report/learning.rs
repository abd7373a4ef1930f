//! Picks out the attempts that escalation paid for and did not use.

use std::collections::HashMap;

use crate::store::CountedAttempt;

/// It is given every attempt, in order.
#[derive(Default)]
pub(super) struct Learning {
    /// For each page whose last purchase fell short, the best that it has so far.
    best: HashMap<i64, CountedAttempt>,
}

impl Learning {
    /// The attempt that this one shows to have been in vain: an earlier one that it betters, or itself.
    pub fn in_vain(&mut self, attempt: &CountedAttempt) -> Option<CountedAttempt> {
        if attempt.settlement().is_none() || (attempt.kind.is_some() && !attempt.charge.may_cost())
        {
            return None;
        }
        let earlier = self.best.remove(&attempt.page).filter(|_| attempt.is_climb);
        let is_sound = attempt.kind.is_none();
        let is_better = earlier.as_ref().is_none_or(|earlier| {
            is_sound && (attempt.shortfall.is_none() || earlier.kind.is_some())
        });
        let (kept, in_vain) = if is_better {
            (Some(attempt.clone()), earlier)
        } else {
            (earlier, Some(attempt.clone()))
        };
        if let Some(kept) = kept.filter(|kept| kept.shortfall.is_some()) {
            self.best.insert(attempt.page, kept);
        }
        in_vain
    }
}
