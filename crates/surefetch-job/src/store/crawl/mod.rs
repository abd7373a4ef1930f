//! A crawl's frontier.
//!
//! A page's links are in its stored body, and the page counts as unread from the commit that stores it until the one that
//! takes its links in. So a crash loses none, and other rules work from the same bodies for free.

mod admit;
mod follower;
mod redirects;
mod robots;
mod start;
mod tables;

pub(crate) use follower::{Follower, Whose};
pub(super) use tables::{Tallies, UNREAD};
