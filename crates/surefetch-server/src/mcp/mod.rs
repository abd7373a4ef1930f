//! The MCP server: the client as tools, on standard input and output.

mod arguments;
mod catalog;
mod connection;
mod error;
mod job_id;
mod jobs;
mod map;
mod pages;
mod parts;
mod progress;
mod results;
mod server;

pub use connection::serve;
