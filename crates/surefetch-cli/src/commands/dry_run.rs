//! `run --dry-run`: how a file is read and what it may cost.

use std::collections::BTreeMap;

use surefetch::{Charge, Client, Estimate, Quote};
use surefetch_job::{Flagged, JobSpec, Layout, Preview, Survey};

use crate::console::{self, count};
use crate::exit::{Exit, Failure, with_flags};

const URL_CHARS_SHOWN: usize = 100;

pub fn show(spec: &mut JobSpec, client: &Client) -> Result<Exit, Failure> {
    let Preview {
        survey,
        plan,
        quotes,
        estimates,
        prices,
        ..
    } = spec.preview(client)?;
    let mut lines = vec![describe_list(&survey)];
    let settled = survey.pages() - plan.to_fetch;
    if settled > 0 {
        lines.push(format!(
            "{} already has an outcome for {settled}.",
            spec.address
        ));
    }
    if plan.refreshes > 0 {
        lines.push(format!(
            "Due for a refresh: {}.",
            count(plan.refreshes, "page")
        ));
    }
    lines.extend(plan.notices().iter().map(with_flags));
    lines.extend(describe_estimates(&estimates));
    for (provider, quote, pages) in &prices {
        lines.push(format!(
            "Price of {} at {provider}: {}.",
            count(*pages, "page"),
            price(*quote, *pages)
        ));
    }
    for (provider, quote) in quotes
        .iter()
        .filter(|_| estimates.is_empty() && prices.is_empty())
    {
        lines.push(format!(
            "Price of {} at {provider}: {}.",
            count(plan.to_fetch, "page"),
            price(*quote, plan.to_fetch)
        ));
    }
    if let Some(follow) = &spec.follow {
        lines.push(
            "That is for the seeds. Which pages they lead to is known only as they come.".into(),
        );
        if let (Some(most), Some((provider, quote))) = (follow.max_pages, quotes.first()) {
            lines.push(format!(
                "Price of all {} that --max-pages allows at {provider}, at the first tier: {}.",
                count(most, "page"),
                price(*quote, most)
            ));
        }
    }
    if let Some(cap) = spec.terms.max_spend {
        let scope = if spec.terms.every.is_some() {
            " in a period"
        } else {
            ""
        };
        lines.push(format!("The job stops before it could pass {cap}{scope}."));
    }
    lines.push("Nothing was sent.\n".into());
    console::print(console::printable(&lines.join("\n")))?;
    Ok(Exit::Ok)
}

/// A line for each tier, and then each provider's sum.
fn describe_estimates(estimates: &[(Estimate, u64)]) -> Vec<String> {
    let mut lines = Vec::new();
    let mut sums: BTreeMap<&str, (Quote, u64)> = BTreeMap::new();
    for (
        Estimate {
            provider,
            tier,
            quote,
            ..
        },
        pages,
    ) in estimates
    {
        let which = match tier {
            Some(tier) => format!("known to need {tier} at {provider}"),
            None => "on sites whose tier is not known yet".into(),
        };
        lines.push(format!(
            "  {} {which}: {}.",
            count(*pages, "page"),
            price(*quote, *pages)
        ));
        let (sum, all_pages) = sums.entry(provider).or_insert((Quote::FREE, 0));
        let add = |sum: Charge, each: Charge| {
            Charge::from_fn(|unit| sum.get(unit)?.checked_add(each.times(*pages).get(unit)?))
        };
        sum.low = add(sum.low, quote.low);
        sum.high = add(sum.high, quote.high);
        *all_pages += pages;
    }
    for (provider, (sum, pages)) in sums {
        lines.push(format!(
            "Price of {} at {provider}: {}, and a few percent more for trying other tiers.",
            count(pages, "page"),
            price(sum, 1)
        ));
    }
    lines
}

pub fn price(quote: Quote, pages: u64) -> String {
    let low = quote.low.times(pages);
    let high = quote.high.times(pages);
    match (low.amounts().next(), high.amounts().next()) {
        (_, Some(_)) if !high.is_paid() => "nothing".into(),
        (Some(_), Some(_)) if low == high => high.to_string(),
        (Some(low), Some(_)) => format!("{low} to {high}"),
        (None, Some(_)) => format!("at most {high}"),
        (Some(low), None) => format!("at least {low}, and more on some sites"),
        (None, None) => "not known until it has answered".into(),
    }
}

pub fn describe_list(survey: &Survey) -> String {
    let Layout {
        columns,
        url_column,
        ..
    } = &survey.layout;
    let mut lines = vec![
        describe_layout(&survey.layout),
        format!(
            "Columns: {}. The URLs are in `{}`.",
            columns.join(", "),
            columns[*url_column]
        ),
        format!(
            "{}: {}, {}, {} invalid.",
            count(survey.rows, "row"),
            count(survey.pages(), "URL"),
            count(survey.repeats.count, "repeat"),
            survey.invalid.count
        ),
    ];
    lines.extend(list_rows("Invalid, and not sent:", &survey.invalid));
    lines.extend(list_rows("Repeats, fetched once:", &survey.repeats));
    lines.extend(list_rows("These look like an earlier row but for a #fragment or tracking parameters. Each is bought:", &survey.lookalikes));
    lines.join("\n")
}

fn describe_layout(layout: &Layout) -> String {
    let mut text = format!("Read as {} ({})", layout.format, layout.source);
    if let Some(byte) = layout.separator {
        text += &format!(", separated by {:?}", char::from(byte));
    }
    if let Some(line) = layout.header_line {
        text += &format!(", header on line {line}");
    }
    text + "."
}

fn list_rows(title: &str, rows: &Flagged) -> Vec<String> {
    if rows.count == 0 {
        return Vec::new();
    }
    let mut lines = vec![title.to_owned()];
    for row in &rows.first {
        let url: String = row.url.chars().take(URL_CHARS_SHOWN).collect();
        lines.push(match &row.problem {
            Some(problem) => format!("  line {}: {url} ({problem})", row.line),
            None => format!("  line {}: {url}", row.line),
        });
    }
    let unnamed = rows.count - rows.first.len() as u64;
    if unnamed > 0 {
        lines.push(format!("  and {unnamed} more"));
    }
    lines
}
