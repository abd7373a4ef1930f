//! Options that each row gives for itself, in a column.

use std::collections::hash_map::Entry;
use std::collections::{BTreeMap, HashMap};
use std::hash::{DefaultHasher, Hash, Hasher};

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use surefetch::{PageOptions, Variant, parse_switch};

use super::columns::find_column;
use super::error::{Fault, InputError};
use super::layout::Layout;
use super::list::List;
use super::row::{ListRow, cell_text, parse_cells};
use crate::model::requests::Overrides;

const METHODS: [&str; 5] = ["GET", "POST", "PUT", "PATCH", "DELETE"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum RowOption {
    Country,
    Render,
    Premium,
    WaitFor,
    Method,
    Body,
    Headers,
}

impl RowOption {
    const ALL: [RowOption; 7] = [
        RowOption::Country,
        RowOption::Render,
        RowOption::Premium,
        RowOption::WaitFor,
        RowOption::Method,
        RowOption::Body,
        RowOption::Headers,
    ];

    fn name(self) -> &'static str {
        match self {
            RowOption::Country => "country",
            RowOption::Render => "render",
            RowOption::Premium => "premium",
            RowOption::WaitFor => "wait_for",
            RowOption::Method => "method",
            RowOption::Body => "body",
            RowOption::Headers => "headers",
        }
    }

    fn named(text: &str) -> Option<RowOption> {
        let name = text.trim().to_ascii_lowercase().replace([' ', '-'], "_");
        RowOption::ALL
            .into_iter()
            .find(|option| option.name() == name)
    }

    fn set(self, own: &mut Overrides, cell: String) -> Result<(), &'static str> {
        let switch = || parse_switch(&cell).ok_or("must be yes or no");
        match self {
            RowOption::Country => own.country = Some(cell.trim().to_ascii_lowercase()),
            RowOption::Render => own.render = Some(switch()?),
            RowOption::Premium => own.premium = Some(switch()?),
            RowOption::WaitFor => own.wait_for = Some(cell),
            RowOption::Method => {
                let method = METHODS
                    .into_iter()
                    .find(|method| method.eq_ignore_ascii_case(cell.trim()));
                own.method = Some(
                    method
                        .ok_or("must be GET, POST, PUT, PATCH or DELETE")?
                        .into(),
                );
            }
            RowOption::Body => own.body = Some(cell),
            RowOption::Headers => {
                own.headers =
                    headers(&cell).ok_or("must be a JSON object, or `Name: value` on each line")?
            }
        }
        Ok(())
    }
}

fn headers(cell: &str) -> Option<Vec<(String, String)>> {
    if cell.starts_with('{') {
        let members: IndexMap<String, &RawValue> = serde_json::from_str(cell).ok()?;
        return Some(
            members
                .into_iter()
                .map(|(name, value)| (name, cell_text(value)))
                .collect(),
        );
    }
    let header = |line: &str| {
        line.split_once(':')
            .map(|(name, value)| (name.trim().into(), value.trim().into()))
    };
    cell.lines()
        .filter(|line| !line.trim().is_empty())
        .map(header)
        .collect()
}

/// Which of a list's columns hold options.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct RowOptions {
    /// Each with its column, unless that has the option's own name.
    taken: BTreeMap<RowOption, Option<String>>,
    others_are_data: bool,
}

/// Text that names no option of a row.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("`{0}` is no option that a row can have")]
pub struct BadRowOption(String);

impl RowOptions {
    /// Each is `NAME` or `NAME=COLUMN`, or `none` to say that other columns with such names are only data.
    pub fn parse(written: &[String]) -> Result<RowOptions, BadRowOption> {
        let mut options = RowOptions::default();
        for text in written {
            if text.trim().eq_ignore_ascii_case("none") {
                options.others_are_data = true;
                continue;
            }
            let (name, column) = match text.split_once('=') {
                Some((name, column)) => (name, Some(column.trim().into())),
                None => (text.as_str(), None),
            };
            let option = RowOption::named(name).ok_or_else(|| BadRowOption(name.into()))?;
            options.taken.insert(option, column);
        }
        Ok(options)
    }

    /// Whether no option is taken from the rows.
    pub fn is_empty(&self) -> bool {
        self.taken.is_empty()
    }

    pub(crate) fn columns_in(&self, list: &List) -> Result<OptionColumns, InputError> {
        match self.find(list.layout()) {
            Ok(columns) => Ok(columns),
            // In JSON Lines, a member may first appear after the lines that the layout comes from.
            Err(_) => self
                .find(&list.read(|_| Ok::<_, InputError>(()))?)
                .map_err(|fault| list.error(fault)),
        }
    }

    fn find(&self, layout: &Layout) -> Result<OptionColumns, Fault> {
        let mut columns = Vec::new();
        for (&option, given) in &self.taken {
            let of_its_name = layout
                .columns
                .iter()
                .position(|name| RowOption::named(name) == Some(option));
            let column = match (given, of_its_name) {
                (None, Some(column)) => column,
                _ => find_column(&layout.columns, given.as_deref().unwrap_or(option.name()))?,
            };
            columns.push((option, column));
        }
        Ok(OptionColumns(columns))
    }

    /// The columns that are named like an option, and of which the user has said nothing.
    fn undecided(&self, layout: &Layout) -> OptionColumns {
        let mut columns = Vec::new();
        for (column, name) in layout.columns.iter().enumerate() {
            if let Some(option) = RowOption::named(name)
                && !self.others_are_data
                && !self.taken.contains_key(&option)
            {
                columns.push((option, column));
            }
        }
        OptionColumns(columns)
    }

    /// The names of those options.
    pub(crate) fn undecided_in(&self, layout: &Layout) -> Vec<&'static str> {
        self.undecided(layout)
            .0
            .iter()
            .map(|(option, _)| option.name())
            .collect()
    }
}

#[derive(Default)]
pub(crate) struct OptionColumns(Vec<(RowOption, usize)>);

impl OptionColumns {
    /// An empty cell leaves the job's own option as it is.
    pub fn overrides(&self, row: &ListRow) -> Result<Option<Overrides>, String> {
        if self.0.is_empty() {
            return Ok(None);
        }
        let mut own = Overrides::default();
        for (&(option, _), cell) in self.0.iter().zip(self.cells(row)) {
            if !cell.trim().is_empty() {
                option
                    .set(&mut own, cell)
                    .map_err(|why| format!("the row's {} {why}", option.name()))?;
            }
        }
        if own.body.is_some() {
            own.method.get_or_insert("POST".into());
        }
        Ok(own.unless_empty())
    }

    fn cells(&self, row: &ListRow) -> Vec<String> {
        let all = parse_cells(row.cells.as_deref(), &row.url).unwrap_or_default();
        self.0
            .iter()
            .map(|(_, column)| {
                all.get(*column)
                    .map(|cell| cell_text(cell))
                    .unwrap_or_default()
            })
            .collect()
    }

    /// A hash for each cell, the same for spellings of one value.
    fn hashes(&self, row: &ListRow) -> Vec<u64> {
        let hash = |(&(option, _), cell): (&(RowOption, usize), String)| {
            let mut hasher = DefaultHasher::new();
            match option {
                RowOption::Body | RowOption::Headers | RowOption::WaitFor => cell.hash(&mut hasher),
                RowOption::Render | RowOption::Premium => parse_switch(&cell).hash(&mut hasher),
                RowOption::Method if cell.is_empty() => "get".hash(&mut hasher),
                RowOption::Method | RowOption::Country => cell.to_lowercase().hash(&mut hasher),
            }
            hasher.finish()
        };
        self.0.iter().zip(self.cells(row)).map(hash).collect()
    }
}

/// Refuses rows that would share one page though a column suggests that they want different ones.
pub(crate) fn check_repeats(
    list: &List,
    layout: &Layout,
    options: &RowOptions,
) -> Result<(), InputError> {
    let undecided = options.undecided(layout);
    if undecided.0.is_empty() {
        return Ok(());
    }
    let taken = options.columns_in(list)?;
    let variant = Variant::of(&PageOptions::default());
    let mut first_rows = HashMap::new();
    let check = |row: ListRow| {
        let Ok(target) = &row.target else {
            return Ok(());
        };
        let mut page = DefaultHasher::new();
        (variant.key(target), taken.hashes(&row)).hash(&mut page);
        let hashes = undecided.hashes(&row).into_boxed_slice();
        let (first, earlier) = match first_rows.entry(page.finish()) {
            Entry::Occupied(seen) => seen.into_mut(),
            Entry::Vacant(new) => new.insert((row.line, hashes.clone())),
        };
        let Some(at) = (0..hashes.len()).find(|&at| earlier[at] != hashes[at]) else {
            return Ok(());
        };
        let (option, column) = undecided.0[at];
        Err(list.error(Fault::AmbiguousRows {
            first: *first,
            second: row.line,
            column: layout.columns[column].clone(),
            option: option.name(),
        }))
    };
    list.read(check).map(drop)
}
