//! Which links to follow.

use surefetch_job::Follow;

#[derive(clap::Args)]
#[command(next_help_heading = "Whole sites")]
pub struct FollowArgs {
    /// Follow these links on the same site, as `a` or `a.next`. It needs --max-pages or --max-spend
    #[arg(long, value_name = "SELECTOR")]
    follow: Vec<String>,
    /// Only pages whose URL has a match for this regular expression get fields and a record
    #[arg(long = "match", value_name = "REGEX", requires = "follow")]
    pattern: Option<String>,
    /// Go no further than so many links from a seed
    #[arg(long, value_name = "N", requires = "follow")]
    max_depth: Option<u64>,
    /// Take no more pages than this, listings included
    #[arg(long, value_name = "N", requires = "follow")]
    max_pages: Option<u64>,
    /// Also follow links that robots.txt disallows
    #[arg(long, requires = "follow")]
    ignore_robots: bool,
}

impl FollowArgs {
    pub fn rules(&self) -> Option<Follow> {
        if self.follow.is_empty() {
            return None;
        }
        let mut follow = Follow::default();
        follow.links = self.follow.clone();
        follow.pattern = self.pattern.clone();
        follow.max_depth = self.max_depth;
        follow.max_pages = self.max_pages;
        follow.ignores_robots = self.ignore_robots;
        Some(follow)
    }
}
