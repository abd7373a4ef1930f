//! One page's history as changes. Only a page with all its required fields, or the site's word that it is gone, tells
//! anything. A failed fetch or parse is passed over, so it neither is a change nor hides one.

use std::collections::{HashMap, HashSet};

use serde::{Serialize, Serializer};
use serde_json::Value;
use surefetch_page::Fields;

/// How a page differs from what was last known of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Change {
    /// It is seen for the first time.
    New,
    /// A field has another value. Without fields, the page has other bytes.
    Changed,
    /// The site now answers 404 or 410.
    Gone,
    /// It was gone, and is there again.
    Back,
}

impl Change {
    /// The name in a diff.
    pub fn as_str(self) -> &'static str {
        match self {
            Change::New => "new",
            Change::Changed => "changed",
            Change::Gone => "gone",
            Change::Back => "back",
        }
    }
}

impl Serialize for Change {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.as_str())
    }
}

/// What one attempt saw.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Sighting {
    Page { body: i64 },
    Gone,
}

/// What a stored page gives.
#[derive(Clone, Debug)]
pub(super) enum Extraction {
    Complete(Values),
    LacksField,
    /// It was pruned, or is damaged.
    Unreadable,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Values {
    pub fields: Fields,
    /// The required fields that single items lack. Like a page that lacks one, they tell nothing.
    pub unknown: HashSet<String>,
    /// What tells pages apart where there are no fields.
    pub checksum: Option<[u8; 16]>,
}

/// A page's sightings on either side of the boundary, oldest first, and those of its bodies that have been read.
#[derive(Default)]
pub(super) struct Evidence {
    pub before: Vec<Sighting>,
    pub after: Vec<Sighting>,
    /// `before` goes back to the page's first attempt.
    pub is_whole: bool,
    pub extractions: HashMap<i64, Extraction>,
}

#[derive(Debug, PartialEq)]
pub(super) enum Finding {
    Differs(Vec<Difference>),
    Same,
    NotFetched,
    LacksField,
    Unreadable,
}

#[derive(Debug, PartialEq)]
pub(super) struct Difference {
    pub change: Change,
    pub field: Option<String>,
    pub old: Value,
    pub new: Value,
}

/// What must be read before a page can be compared. Most pages need little, so it is read only when asked for.
#[derive(Debug, PartialEq)]
pub(super) enum Wanting {
    Body(i64),
    WholeHistory,
}

/// The last sighting that tells anything.
enum Known<'a> {
    Nothing,
    Gone,
    Page(&'a Values),
    Unreadable,
}

impl Evidence {
    pub fn compare(&self) -> Result<Finding, Wanting> {
        if self.after.is_empty() {
            return Ok(Finding::NotFetched);
        }
        if self
            .after
            .iter()
            .all(|sighting| Some(sighting) == self.before.last())
        {
            return Ok(Finding::Same);
        }
        let (change, old, new) = match self.last_known(&self.after)? {
            Known::Nothing => return Ok(Finding::LacksField),
            Known::Unreadable => return Ok(Finding::Unreadable),
            Known::Gone => match self.known_before(&self.before)? {
                Known::Nothing | Known::Gone => return Ok(Finding::Same),
                Known::Unreadable => (Change::Gone, None, None),
                Known::Page(old) => (Change::Gone, Some(old), None),
            },
            Known::Page(new) => match self.known_before(&self.before)? {
                Known::Nothing => (Change::New, None, Some(new)),
                Known::Unreadable => return Ok(Finding::Unreadable),
                Known::Page(old) if new.fields.is_empty() && old.checksum == new.checksum => {
                    return Ok(Finding::Same);
                }
                Known::Page(old) => {
                    let old = self.filled_in(old, &self.before)?;
                    let sightings = [&self.before[..], &self.after].concat();
                    let new = self.filled_in(new, &sightings)?;
                    return Ok(differences(Change::Changed, Some(&old), Some(&new)));
                }
                Known::Gone => match self.known_before_it_went()? {
                    Known::Page(old) => (Change::Back, Some(old), Some(new)),
                    Known::Unreadable => (Change::Back, None, Some(new)),
                    Known::Nothing | Known::Gone => (Change::New, None, Some(new)),
                },
            },
        };
        let [old, new] = [old, new].map(|values| values.map(|values| &values.fields));
        Ok(differences(change, old, new))
    }

    /// The fields, with what was last known in place of each that is unknown.
    fn filled_in(&self, values: &Values, sightings: &[Sighting]) -> Result<Fields, Wanting> {
        let mut fields = values.fields.clone();
        let mut unknown = values.unknown.clone();
        for sighting in sightings.iter().rev() {
            if unknown.is_empty() {
                break;
            }
            let Known::Page(earlier) = self.last_known(&[*sighting])? else {
                continue;
            };
            for name in unknown.extract_if(|name| !earlier.unknown.contains(name)) {
                let value = earlier.fields.get(&name).cloned();
                fields.insert(name, value.unwrap_or_default());
            }
        }
        if !unknown.is_empty() && !self.is_whole {
            return Err(Wanting::WholeHistory);
        }
        Ok(fields)
    }

    fn known_before_it_went(&self) -> Result<Known<'_>, Wanting> {
        let pages: Vec<_> = self
            .before
            .iter()
            .copied()
            .filter(|sighting| *sighting != Sighting::Gone)
            .collect();
        self.known_before(&pages)
    }

    fn known_before(&self, sightings: &[Sighting]) -> Result<Known<'_>, Wanting> {
        match self.last_known(sightings)? {
            Known::Nothing if !self.is_whole => Err(Wanting::WholeHistory),
            known => Ok(known),
        }
    }

    fn last_known(&self, sightings: &[Sighting]) -> Result<Known<'_>, Wanting> {
        for sighting in sightings.iter().rev() {
            let Sighting::Page { body } = sighting else {
                return Ok(Known::Gone);
            };
            match self.extractions.get(body).ok_or(Wanting::Body(*body))? {
                Extraction::Complete(fields) => return Ok(Known::Page(fields)),
                Extraction::Unreadable => return Ok(Known::Unreadable),
                Extraction::LacksField => {}
            }
        }
        Ok(Known::Nothing)
    }
}

/// One difference for each field that takes part, or one for the whole page where there are no fields.
fn differences(change: Change, old: Option<&Fields>, new: Option<&Fields>) -> Finding {
    let Some(named) = new.or(old).filter(|fields| !fields.is_empty()) else {
        return Finding::Differs(vec![Difference {
            change,
            field: None,
            old: Value::Null,
            new: Value::Null,
        }]);
    };
    let mut differences = Vec::new();
    // The older page may have had more items.
    let dropped = old
        .into_iter()
        .flat_map(Fields::keys)
        .filter(|name| !named.contains_key(*name));
    for name in named.keys().chain(dropped) {
        let [old, new] = [old, new].map(|fields| {
            fields
                .and_then(|fields| fields.get(name))
                .cloned()
                .unwrap_or_default()
        });
        if change != Change::Changed || old != new {
            differences.push(Difference {
                change,
                field: Some(name.clone()),
                old,
                new,
            });
        }
    }
    if differences.is_empty() {
        Finding::Same
    } else {
        Finding::Differs(differences)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const INCOMPLETE: i64 = 0;
    const PRUNED: i64 = -1;

    /// A number is a body whose price is its first digit. `?` lacks the price, `x` is pruned and `-` is a 404.
    fn evidence(history: &str) -> Evidence {
        let sightings = |words: &str| -> Vec<_> {
            let sighting = |word| match word {
                "-" => Sighting::Gone,
                "?" => Sighting::Page { body: INCOMPLETE },
                "x" => Sighting::Page { body: PRUNED },
                number => Sighting::Page {
                    body: str::parse(number).unwrap(),
                },
            };
            words.split_whitespace().map(sighting).collect()
        };
        let (before, after) = history.split_once('|').unwrap();
        Evidence {
            before: sightings(before),
            after: sightings(after),
            ..Evidence::default()
        }
    }

    fn compare(history: &str) -> String {
        let mut evidence = evidence(history);
        loop {
            match evidence.compare() {
                Err(Wanting::WholeHistory) => evidence.is_whole = true,
                Err(Wanting::Body(body)) => {
                    let reading = match body {
                        INCOMPLETE => Extraction::LacksField,
                        PRUNED => Extraction::Unreadable,
                        _ => Extraction::Complete(Values {
                            fields: [("price".into(), body.to_string()[..1].into())].into(),
                            ..Values::default()
                        }),
                    };
                    evidence.extractions.insert(body, reading);
                }
                Ok(Finding::Differs(all)) => {
                    let [
                        Difference {
                            change, old, new, ..
                        },
                    ] = &all[..]
                    else {
                        panic!("{all:?}")
                    };
                    return format!("{} {old} {new}", change.as_str()).replace('"', "");
                }
                Ok(other) => return format!("{other:?}"),
            }
        }
    }

    #[test]
    fn a_page_is_compared_with_what_was_last_known_of_it() {
        for (history, expected) in [
            ("| 1", "new null 1"),
            ("1 | 1", "Same"),
            ("1 | 11", "Same"),
            ("3 1 | 2", "changed 1 2"),
            ("1 | 2 1", "Same"),
            ("1 |", "NotFetched"),
            ("1 | -", "gone 1 null"),
            ("1 - | -", "Same"),
            ("| -", "Same"),
            ("1 - - | 1", "back 1 1"),
            ("- | 1", "new null 1"),
            // A failed parse is no change, and hides none.
            ("1 | ?", "LacksField"),
            ("1 ? ? | 2", "changed 1 2"),
            ("1 ? | 1", "Same"),
            ("1 | 2 ?", "changed 1 2"),
            ("1 ? | 2 ?", "changed 1 2"),
            ("1 ? | -", "gone 1 null"),
            ("1 - ? | 2", "back 1 2"),
            ("? | 1", "new null 1"),
            // What was pruned is never guessed.
            ("1 x | 2", "Unreadable"),
            ("1 | x", "Unreadable"),
            ("x | -", "gone null null"),
            ("x - | 2", "back null 2"),
        ] {
            assert_eq!(compare(history), expected, "{history}");
        }
    }

    #[test]
    fn an_unchanged_page_is_not_read() {
        assert_eq!(evidence("2 1 | 1").compare(), Ok(Finding::Same));
        assert_eq!(evidence("1 | 2").compare(), Err(Wanting::Body(2)));
    }
}
