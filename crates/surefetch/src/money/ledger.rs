//! One client's books, shared by its calls.

use parking_lot::Mutex;
use tokio::sync::Notify;

use super::amount::{Amount, Charge, Quote};
use super::books::{Admission, Books, OverCap, Spend};
use super::totals::{Delivered, Settlement};
use crate::name::Name;

pub(crate) struct Ledger {
    cap: Option<Amount>,
    books: Mutex<Books>,
    settled: Notify,
}

impl Ledger {
    pub fn new(cap: Option<Amount>) -> Ledger {
        Ledger {
            cap,
            books: Mutex::default(),
            settled: Notify::new(),
        }
    }

    pub fn cap(&self) -> Option<Amount> {
        self.cap
    }

    /// Waits until the request fits under the cap, or until it is clear that it never will.
    pub async fn reserve<'a>(
        &'a self,
        provider: &'a Name,
        quote: Quote,
    ) -> Result<Reservation<'a>, OverCap> {
        loop {
            // Listening first means that no settlement can slip in between the decision and the wait.
            let settled = self.settled.notified();
            if let Some(reservation) = self.try_reserve(provider, quote)? {
                return Ok(reservation);
            }
            settled.await;
        }
    }

    fn try_reserve<'a>(
        &'a self,
        provider: &'a Name,
        quote: Quote,
    ) -> Result<Option<Reservation<'a>>, OverCap> {
        let mut books = self.books.lock();
        if let Some(cap) = self.cap {
            match books.admit(cap, provider, quote) {
                Admission::Go => {}
                Admission::Wait => return Ok(None),
                Admission::Stop(over) => return Err(over),
            }
        }
        let reserved = books.price(provider, quote);
        books.reserve(provider, reserved);
        Ok(Some(Reservation {
            ledger: self,
            provider,
            reserved,
            settlement: None,
        }))
    }

    pub fn begin_period(&self) {
        self.books.lock().forget_settled();
    }

    pub fn spend(&self) -> Vec<Spend> {
        self.books.lock().spend()
    }
}

/// Money set aside for one attempt. It is booked when dropped, so a cancelled call cannot lose track of it.
pub(crate) struct Reservation<'a> {
    ledger: &'a Ledger,
    provider: &'a Name,
    reserved: Charge,
    /// `None` until the request leaves.
    settlement: Option<Settlement>,
}

impl Reservation<'_> {
    /// From here on, dropping the call books the request as unconfirmed.
    pub fn mark_sent(&mut self) {
        self.settlement = Some(Settlement::lost(self.reserved));
    }

    pub fn settle(mut self, charge: Charge, delivered: Delivered) {
        self.settlement = Some(Settlement {
            reserved: self.reserved,
            charge,
            delivered,
        });
    }
}

impl Drop for Reservation<'_> {
    fn drop(&mut self) {
        let mut books = self.ledger.books.lock();
        match self.settlement {
            Some(settlement) => books.settle(self.provider, settlement),
            None => books.release(self.provider, self.reserved),
        }
        self.ledger.settled.notify_waiters();
    }
}

#[cfg(test)]
mod tests {
    use std::pin::pin;

    use futures_util::FutureExt;

    use super::*;

    fn capped(cap: &str) -> Ledger {
        Ledger::new(cap.parse().ok())
    }

    fn five() -> Quote {
        Quote::credits(5, Some(5))
    }

    #[test]
    fn a_request_waits_for_money_that_may_come_back() {
        let ledger = capped("9credits");
        let name = "a".into();
        let first = ledger
            .reserve(&name, five())
            .now_or_never()
            .unwrap()
            .unwrap();
        let mut second = pin!(ledger.reserve(&name, five()));
        assert!(second.as_mut().now_or_never().is_none());
        first.settle(Charge::credits(4), Delivered::Page);
        assert!(second.now_or_never().unwrap().is_ok());
        assert_eq!(ledger.spend()[0].charged, Charge::credits(4));
        assert_eq!(ledger.cap(), "9credits".parse().ok());
    }

    #[test]
    fn a_dropped_reservation_counts_only_if_its_request_left() {
        let ledger = capped("9credits");
        let name = "a".into();
        let reserve = || ledger.reserve(&name, five()).now_or_never().unwrap();
        drop(reserve().unwrap());
        reserve().unwrap().mark_sent();
        assert!(reserve().is_err());
        assert_eq!(ledger.spend()[0].possible, Charge::credits(5));
    }
}
