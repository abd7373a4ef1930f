//! The gateway: one client, queue and set of books behind the ZenRows and Web Bypass protocols.

mod connections;
mod metrics;
mod server;
mod service;
mod token;
mod uploads;
mod web_bypass;
mod zenrows;

pub use server::Gateway;
pub use token::{TOKEN_VARIABLE, Token};
