//! The real binary against the sandbox's own bill and real sockets.
#![cfg(unix)]

mod check;
mod crashes;
mod crawl;
mod escalation;
mod fetch;
mod fields;
mod fleet;
mod gateway;
mod good_pages;
mod health;
mod history;
mod identity;
mod interop;
mod job_file;
mod keeping;
mod map;
mod mcp;
mod migration;
mod moving;
mod outputs;
mod policy;
mod refreshes;
mod row_options;
mod run;
mod servers;
mod soak;
mod stores;
mod support;
mod zenrows;
