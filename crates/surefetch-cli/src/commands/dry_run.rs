//! `run --dry-run`: how a file is read and what it may cost. It sends nothing and writes nothing.

use std::collections::HashSet;
use std::hash::{BuildHasher, RandomState};

use surefetch::{PageOptions, Quote};
use surefetch_job::{Address, Job, Layout, List, ListRow, Run};

use crate::console::{self, count};
use crate::exit::{Exit, Failure};

const LINES_SHOWN: usize = 50;

/// What one pass over a list found.
#[derive(Default)]
pub struct Survey {
    layout: Layout,
    rows: u64,
    invalid: (u64, Vec<String>),
    repeats: (u64, Vec<String>),
}

impl Survey {
    /// `visit` sees the first row of each URL, and may find fault with it.
    pub fn of(
        list: &List,
        mut visit: impl FnMut(&ListRow) -> Result<(), String>,
    ) -> Result<Survey, Failure> {
        // Two hashes stand for each URL, so that a million take little memory.
        let (mut survey, mut seen, hashers) = (
            Survey::default(),
            HashSet::new(),
            [RandomState::new(), RandomState::new()],
        );
        let note = |(count, shown): &mut (u64, Vec<String>), row: &ListRow, why: &str| {
            *count += 1;
            let url: String = row.url.chars().take(100).collect();
            shown.extend(
                (shown.len() < LINES_SHOWN).then(|| format!("  line {}: {url}{why}", row.line)),
            );
        };
        survey.layout = list.read(|row| {
            survey.rows += 1;
            match &row.target {
                Err(why) => note(&mut survey.invalid, &row, &format!(" ({why})")),
                Ok(url) if !seen.insert(hashers.each_ref().map(|hasher| hasher.hash_one(url))) => {
                    note(&mut survey.repeats, &row, "")
                }
                Ok(_) => visit(&row)
                    .unwrap_or_else(|why| note(&mut survey.invalid, &row, &format!(" ({why})"))),
            }
            Ok::<_, Failure>(())
        })?;
        Ok(survey)
    }

    pub fn invalid(&self) -> u64 {
        self.invalid.0
    }

    pub fn describe(&self) -> String {
        let Layout {
            format,
            source,
            separator,
            header_line,
            columns,
            url_column,
            ..
        } = &self.layout;
        let separator = separator
            .map(|byte| format!(", separated by {:?}", char::from(byte)))
            .unwrap_or_default();
        let header = header_line
            .map(|line| format!(", header on line {line}"))
            .unwrap_or_default();
        let (invalid, repeats) = (self.invalid.0, self.repeats.0);
        let mut lines = vec![
            format!("Read as {format} ({source}){separator}{header}."),
            format!(
                "Columns: {}. The URLs are in `{}`.",
                columns.join(", "),
                columns[*url_column]
            ),
            format!(
                "{}: {}, {}, {invalid} invalid.",
                count(self.rows, "row"),
                count(self.rows - invalid - repeats, "URL"),
                count(repeats, "repeat")
            ),
        ];
        for (title, (count, shown)) in [
            ("Invalid, and not sent:", &self.invalid),
            ("Repeats, fetched once:", &self.repeats),
        ] {
            lines.extend((*count > 0).then(|| format!("{title}\n{}", shown.join("\n"))));
            lines.extend(
                (*count as usize > shown.len())
                    .then(|| format!("  and {} more", *count as usize - shown.len())),
            );
        }
        lines.join("\n")
    }
}

pub fn show(
    list: &List,
    address: &Address,
    (options, made_up): (&PageOptions, bool),
    quotes: &[(surefetch::Name, Quote)],
    run: &Run,
) -> Result<Exit, Failure> {
    let exists = if let Address::File(path) = address {
        path.exists()
    } else {
        Job::open(address).is_ok()
    };
    let is_settled = exists
        .then(|| Job::open(address)?.settled_urls(options, made_up, Some(run)))
        .transpose()?;
    let (mut settled, mut to_fetch) = (0, 0);
    let survey = Survey::of(list, |row| {
        *if is_settled
            .as_ref()
            .is_some_and(|is_settled| row.target.as_ref().is_ok_and(is_settled))
        {
            &mut settled
        } else {
            &mut to_fetch
        } += 1;
        Ok(())
    })?;
    let mut lines = vec![survey.describe()];
    lines.extend((settled > 0).then(|| format!("{address} already has an outcome for {settled}.")));
    for (provider, quote) in quotes {
        let (low, high) = (quote.low.times(to_fetch), quote.high.times(to_fetch));
        let price = match (low.amounts().next(), high.amounts().next()) {
            (_, Some(_)) if !high.is_paid() => "nothing".into(),
            (Some(_), Some(_)) if low == high => high.to_string(),
            (Some(low), Some(_)) => format!("{low} to {high}"),
            (None, Some(_)) => format!("at most {high}"),
            (Some(low), None) => format!("at least {low}, and more on some sites"),
            (None, None) => "not known until it has answered".into(),
        };
        lines.push(format!(
            "Price of {} at {provider}: {price}.",
            count(to_fetch, "page")
        ));
    }
    lines.extend(
        run.max_spend
            .map(|cap| format!("The job stops before it could pass {cap}.")),
    );
    console::print(format!(
        "{}\nNothing was sent.\n",
        console::printable(&lines.join("\n"))
    ))?;
    Ok(Exit::Ok)
}
