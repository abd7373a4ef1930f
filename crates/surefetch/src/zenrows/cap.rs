//! The spend cap for work that ZenRows does by itself. Once ZenRows has the work, nothing here can stop its spending.

use rust_decimal::Decimal;
use serde::de::DeserializeOwned;

use super::api::{Api, with_idempotency_key};
use crate::attempt::Resend;
use crate::error::{Error, ErrorKind, code};
use crate::money::{Amount, Billing, Charge, Delivered, Quote, Reservation, Unit};
use crate::phrase;
use crate::phrase::Setting;
use crate::transport::Outgoing;

const MAX_SPEND: Setting = Setting("max_spend");

impl Api {
    /// Checks that work at this highest price fits under the client's `max_spend`, and starts nothing.
    pub async fn check_spend(&self, highest: Charge) -> Result<(), Error> {
        self.reserve(highest).await?;
        Ok(())
    }

    pub(super) fn has_cap(&self) -> bool {
        self.dispatcher.ledger.cap().is_some()
    }

    /// Refuses work whose spending has no end, unless there is no cap.
    pub(super) fn refuse_under_cap(&self, what: &str) -> Result<(), Error> {
        if !self.has_cap() {
            return Ok(());
        }
        let why = phrase![
            what,
            " is billed for every run, so ",
            MAX_SPEND,
            " cannot hold"
        ];
        Err(Error::unsent(ErrorKind::Limit, code::SPEND_CAP, why)
            .with_hint("use a client without a cap for it"))
    }

    /// Sends a request that starts paid work. The same key again starts nothing new, so it counts once.
    pub(super) async fn start_work<T: DeserializeOwned>(
        &self,
        outgoing: Outgoing,
        key: &str,
        highest: Charge,
    ) -> Result<T, Error> {
        let outgoing = with_idempotency_key(outgoing, key)?;
        let is_counted = self.counted.lock().contains(key);
        let reservation = if is_counted {
            None
        } else {
            self.reserve(highest).await?
        };
        let Some(mut reservation) = reservation else {
            return self.json(outgoing, Resend::Allowed).await;
        };
        reservation.mark_sent();
        let result: Result<T, Error> = self.json(outgoing, Resend::Allowed).await;
        if result
            .as_ref()
            .is_err_and(|error| error.receipt().billing == Billing::Free)
        {
            reservation.settle(Charge::ZERO, Delivered::Failure);
        } else {
            reservation.settle(Charge::UNKNOWN, Delivered::Page);
            self.counted.lock().insert(key.into());
        }
        result
    }

    /// `None` if the client has no cap.
    async fn reserve(&self, mut highest: Charge) -> Result<Option<Reservation<'_>>, Error> {
        let ledger = &self.dispatcher.ledger;
        let Some(cap) = ledger.cap() else {
            return Ok(None);
        };
        if cap.unit == Unit::Usd {
            let credits = highest.credits.unwrap_or_default();
            highest.usd = Some(credits.saturating_mul(self.usd_per_credit().await?));
        }
        if let Ok(reservation) = ledger
            .reserve(
                &self.route.account.name,
                Quote {
                    low: highest,
                    high: highest,
                    surprise: 1,
                },
            )
            .await
        {
            return Ok(Some(reservation));
        }
        let price = Amount {
            value: highest.get(cap.unit).unwrap_or_default(),
            ..cap
        };
        let why = format!(
            "this may cost {price}, which does not fit under the cap of {cap}, so nothing was started"
        );
        Err(Error::unsent(ErrorKind::Limit, code::SPEND_CAP, why)
            .with_hint(phrase!["ask for less, or raise ", MAX_SPEND]))
    }

    async fn usd_per_credit(&self) -> Result<Decimal, Error> {
        self.usage().await?.usd_per_credit().ok_or_else(|| {
            Error::bad_option("the plan does not say what a credit costs").with_hint(phrase![
                "give ",
                MAX_SPEND,
                " in credits"
            ])
        })
    }
}
