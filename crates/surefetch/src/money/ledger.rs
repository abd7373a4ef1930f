//! One client's books, shared by its calls.

use parking_lot::Mutex;
use tokio::sync::Notify;

use super::{Admission, Amount, Books, Charge, Quote, Spend};
use crate::{Error, ErrorKind};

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

    /// Waits until the request fits under the cap, or until it is clear that it never will.
    pub async fn reserve(
        &self,
        provider: &'static str,
        quote: Quote,
    ) -> Result<Reservation<'_>, Error> {
        loop {
            let settled = self.settled.notified();
            {
                let mut books = self.books.lock();
                match self
                    .cap
                    .map_or(Admission::Go, |cap| books.admit(cap, provider, quote))
                {
                    Admission::Go => {
                        let held = books.reserve(provider, quote);
                        return Ok(Reservation {
                            ledger: self,
                            provider,
                            held,
                            outcome: None,
                        });
                    }
                    Admission::Stop(error) => return Err(error),
                    Admission::Wait => {}
                }
            }
            settled.await;
        }
    }

    pub fn spend(&self) -> Vec<Spend> {
        self.books.lock().spend()
    }
}

/// Money set aside for one try. It is booked when dropped, so a cancelled call cannot lose track of it.
pub(crate) struct Reservation<'a> {
    ledger: &'a Ledger,
    provider: &'static str,
    held: Charge,
    outcome: Option<(Charge, Option<ErrorKind>)>,
}

impl Reservation<'_> {
    /// From here on, dropping the call books the request as unconfirmed.
    pub fn sending(&mut self) {
        self.outcome = Some((Charge::UNKNOWN, Some(ErrorKind::Unconfirmed)));
    }

    pub fn settle(mut self, charge: Charge, failure: Option<ErrorKind>) {
        self.outcome = Some((charge, failure));
    }
}

impl Drop for Reservation<'_> {
    fn drop(&mut self) {
        let mut books = self.ledger.books.lock();
        match self.outcome {
            Some((charge, failure)) => books.settle(self.provider, self.held, charge, failure),
            None => books.release(self.provider, self.held),
        }
        self.ledger.settled.notify_waiters();
    }
}
