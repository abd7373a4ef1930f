//! The real binary against the sandbox's own bill and real sockets.
#![cfg(unix)]

mod crashes;
mod fetch;
mod fleet;
mod gateway;
mod history;
mod identity;
mod interop;
mod mcp;
mod migration;
mod outputs;
mod policy;
mod refreshes;
mod run;
mod stores;
mod support;
mod zenrows;
