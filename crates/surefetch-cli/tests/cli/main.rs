//! The real binary against the sandbox's own bill and real sockets.
#![cfg(unix)]

mod crashes;
mod fetch;
mod fleet;
mod gateway;
mod identity;
mod interop;
mod mcp;
mod outputs;
mod policy;
mod run;
mod support;
mod zenrows;
