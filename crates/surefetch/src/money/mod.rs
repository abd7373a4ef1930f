//! Exact amounts, and the books that hold a spend cap.
//!
//! A client keeps its own [`Books`]. A program that must hold a cap across processes keeps them in its own store,
//! and consults them in a [`Gate`](crate::Gate).

mod amount;
mod books;
mod ledger;
mod totals;

pub use amount::{Amount, BadAmount, Billing, Charge, Quote, Unit, parse_decimal};
pub use books::{Admission, Books, OverCap, Spend};
pub(crate) use ledger::{Ledger, Reservation};
pub use totals::{Delivered, Settlement, Total, Totals};
