//! Options that say which page to get and what to take from it.

use surefetch::{Format, PageCheck, PageOptions, Tier};
use surefetch_job::Selectors;

use surefetch_job::Error;

use crate::bad_option;
use crate::values;

#[derive(clap::Args)]
#[command(next_help_heading = "Page")]
pub struct PageArgs {
    /// Let the provider escalate from its cheapest setup until one works
    #[arg(long)]
    auto: bool,
    /// Render the page in a browser
    #[arg(long)]
    render: bool,
    /// Use residential addresses
    #[arg(long)]
    premium: bool,
    /// Fetch from this country, as two letters
    #[arg(long, value_name = "CODE")]
    country: Option<String>,
    /// Wait for this CSS selector while rendering
    #[arg(long, value_name = "CSS")]
    wait_for: Option<String>,
    /// html, markdown, text, pdf or screenshot
    #[arg(long, default_value = "html")]
    format: Format,
    /// One of the provider's own parameters, passed through. A repeated name makes a list
    #[arg(long = "param", value_name = "NAME=VALUE", value_parser = values::name_and_value)]
    params: Vec<(String, String)>,
    /// A header for the target, as 'Name: value'
    #[arg(short = 'H', long = "header", value_name = "HEADER")]
    headers: Vec<String>,
}

impl PageArgs {
    pub fn options(&self) -> Result<PageOptions, Error> {
        let mut options = PageOptions::default();
        options.auto = self.auto;
        options.render = self.render;
        options.premium = self.premium;
        options.country = self.country.clone();
        options.wait_for = self.wait_for.clone();
        options.format = self.format;
        for (name, value) in &self.params {
            options.append_param(name, value);
        }
        for header in &self.headers {
            options
                .headers
                .push(values::header(header).map_err(bad_option)?);
        }
        Ok(options)
    }
}

#[derive(Clone, Default, clap::Args)]
#[command(next_help_heading = "Good pages")]
pub struct CheckArgs {
    /// A page is good only if it has a match for this selector
    #[arg(long, value_name = "SELECTOR")]
    require: Vec<String>,
    /// A page is not good if it has a match for this selector
    #[arg(long, value_name = "SELECTOR")]
    reject: Vec<String>,
    /// Do not look for challenges, empty shells and redirects to the home page
    #[arg(long)]
    no_page_check: bool,
}

impl CheckArgs {
    pub fn is_given(&self) -> bool {
        self.no_page_check || !self.require.is_empty() || !self.reject.is_empty()
    }

    pub fn parse(&self) -> Result<PageCheck, Error> {
        Ok(PageCheck::of(
            !self.no_page_check,
            &self.require,
            &self.reject,
        )?)
    }
}

#[derive(Clone, Default, clap::Args)]
#[command(next_help_heading = "Good pages")]
pub struct QualityArgs {
    /// Buy a higher tier for a page that is blocked, empty, rejected or lacks a field, and learn each site's cheapest.
    /// TIER is the highest allowed: render, premium or render+premium
    #[arg(long, value_name = "TIER", num_args = 0..=1, require_equals = true, default_missing_value = "render+premium")]
    pub escalate: Option<Tier>,
    #[command(flatten)]
    pub check: CheckArgs,
}

#[derive(Default, clap::Args)]
pub struct SelectArgs {
    /// A field to take from each page: price=.price, link=a.next@href (an attribute), tags[]=.tag (all matches),
    /// note?=.note (optional), price@shop.example=.amount (for one host), 'price=.price -> number', price=product(price).
    /// Other sources are xpath(), json(), ld() and article(), and other steps re(), json(), url, html and markdown
    #[arg(long = "select", value_name = "NAME=SELECTOR")]
    written: Vec<String>,
    /// Give one record for each match of this, with the fields looked for within it
    #[arg(long, value_name = "SELECTOR")]
    each: Option<String>,
}

impl SelectArgs {
    pub fn parse(&self) -> Result<Selectors, Error> {
        Ok(Selectors::parse(&self.written)?.for_each(self.each.as_deref())?)
    }
}

#[derive(clap::Args)]
pub struct ShapeArgs {
    /// Give only the page's main content, as Markdown unless --format says text
    #[arg(long)]
    pub main_content: bool,
    /// Leave the pages themselves out of JSON records
    #[arg(long)]
    pub no_body: bool,
}
