//! Keyword arguments, as Python and Node give them. They become flags, so that one parser reads both.

use std::ffi::OsString;

use clap::error::{ContextKind, ContextValue, ErrorKind};
use clap::{Arg, ArgMatches, Args, Command};
use indexmap::IndexMap;
use serde::Deserialize;
use serde_json::Value;
use surefetch::{Phrase, parse_switch, phrase};
use surefetch_job::Error;

use crate::{JobArgs, bad_option, job_file};

/// These hold named things, each with what parts its name from its value.
pub(crate) const NAMED_KEYS: [(&str, &str); 4] = [
    ("select", "="),
    ("param", "="),
    ("header", ": "),
    ("row-option", "="),
];
const PLURALS: [(&str, &str); 2] = [("headers", "header"), ("params", "param")];

/// Options by name, in `snake_case` or `camelCase`. A list repeats its flag, and an object gives its named things.
#[derive(Clone, Default)]
pub struct Keywords(IndexMap<String, Given>);

#[derive(Clone, Deserialize)]
#[serde(untagged)]
enum Given {
    /// Their order is that of a table's columns.
    Named(IndexMap<String, Value>),
    Plain(Value),
}

impl Keywords {
    pub fn from_json(json: &str) -> Result<Keywords, Error> {
        let given: IndexMap<String, Given> = serde_json::from_str(json)
            .map_err(|_| bad_option("the options must be an object of plain values"))?;
        let set = given
            .into_iter()
            .filter(|(_, given)| !matches!(given, Given::Plain(Value::Null)));
        Ok(Keywords(
            set.map(|(name, value)| (key_for(&name), value)).collect(),
        ))
    }

    /// Takes out an option that is no flag.
    pub fn take(&mut self, name: &str) -> Option<Value> {
        Some(match self.0.shift_remove(&key_for(name))? {
            Given::Named(named) => named.into_iter().collect(),
            Given::Plain(value) => value,
        })
    }

    /// Takes out the options that are flags of `T`.
    pub fn split_off<T: Args>(&mut self) -> Keywords {
        let command = command::<T>();
        Keywords(
            command
                .get_arguments()
                .filter_map(|flag| self.0.shift_remove_entry(key_of(flag)))
                .collect(),
        )
    }

    /// These options, and for the rest the `defaults`. Named things that are given as objects add up.
    #[must_use]
    pub fn over(mut self, defaults: &Keywords) -> Keywords {
        for (key, default) in &defaults.0 {
            if let (Given::Named(own), Given::Named(named)) = (
                self.0.entry(key.clone()).or_insert(default.clone()),
                default,
            ) && key != "select"
            {
                for (name, value) in named {
                    if !own.keys().any(|own| own.eq_ignore_ascii_case(name)) {
                        own.insert(name.clone(), value.clone());
                    }
                }
            }
        }
        self
    }

    pub fn parse<T: Args>(&self) -> Result<T, Error> {
        let command = command::<T>();
        let arguments = self.arguments(&command)?;
        read(command.try_get_matches_from(arguments))
    }

    /// The same for a job, which may name a job file.
    pub fn parse_job(&self) -> Result<JobArgs, Error> {
        let whole = || Command::new("surefetch").subcommand(command::<JobArgs>());
        let arguments = [
            vec!["surefetch".into()],
            self.arguments(&command::<JobArgs>())?,
        ]
        .concat();
        let expanded = job_file::expand(whole, arguments)?;
        let mut args: JobArgs =
            read(command::<JobArgs>().try_get_matches_from(&expanded.arguments[1..]))?;
        args.hosts = expanded.hosts;
        Ok(args)
    }

    fn arguments(&self, command: &Command) -> Result<Vec<OsString>, Error> {
        let mut arguments = vec![command.get_name().to_owned()];
        for (key, value) in &self.0 {
            let Some(flag) = command.get_arguments().find(|flag| key_of(flag) == key) else {
                let nearest = nearest(key, command.get_arguments().map(key_of));
                return Err(bad_option(phrase![
                    setting(key),
                    " is no option here; the nearest is ",
                    setting(nearest)
                ]));
            };
            let switch = match value {
                Given::Plain(value) => parse_switch(&text(value)),
                Given::Named(_) => None,
            };
            let between = NAMED_KEYS
                .iter()
                .find(|(named, _)| named == key)
                .map(|(_, between)| *between);
            let texts = match (value, switch, between) {
                (_, Some(is_on), _) if may_stand_alone(flag) => {
                    arguments.extend(is_on.then(|| format!("--{key}")));
                    continue;
                }
                (Given::Plain(Value::Array(items)), ..) => items.iter().map(text).collect(),
                (Given::Named(named), _, Some(between)) => {
                    let set = named.iter().filter(|(_, value)| !value.is_null());
                    set.map(|(name, value)| format!("{name}{between}{}", text(value)))
                        .collect()
                }
                (Given::Named(_) | Given::Plain(Value::Bool(_)), ..) => {
                    return Err(bad_option(phrase![
                        setting(key),
                        " must be text or a number"
                    ]));
                }
                (Given::Plain(value), ..) => vec![text(value)],
            };
            for text in texts {
                arguments.push(match flag.get_long() {
                    Some(_) => format!("--{key}={text}"),
                    None if text.starts_with('-') => format!("./{text}"),
                    None => text,
                });
            }
        }
        Ok(arguments.into_iter().map(Into::into).collect())
    }
}

fn command<T: Args>() -> Command {
    let mut command = T::augment_args(Command::new("run").disable_help_flag(true));
    command.build();
    command
}

fn read<T: Args>(matches: Result<ArgMatches, clap::Error>) -> Result<T, Error> {
    matches
        .and_then(|matches| T::from_arg_matches(&matches))
        .map_err(|error| {
            let flag = match error.get(ContextKind::InvalidArg) {
                Some(ContextValue::Strings(flags)) => flags.first().cloned().unwrap_or_default(),
                flag => flag.map(ToString::to_string).unwrap_or_default(),
            };
            let key = flag
                .trim_start_matches('-')
                .split([' ', '=', '['])
                .next()
                .unwrap_or_default();
            if error.kind() == ErrorKind::MissingRequiredArgument {
                return bad_option(phrase!["those options need ", setting(key), " too"]);
            }
            bad_option(phrase![
                setting(key),
                " is not valid: ",
                why_invalid(&error)
            ])
        })
}

fn setting(key: &str) -> Phrase {
    Phrase::of_setting(&key.replace('-', "_"))
}

fn text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), Into::into)
}

fn key_for(name: &str) -> String {
    let mut key = String::new();
    for letter in name.chars() {
        match letter {
            '_' => key.push('-'),
            'A'..='Z' => key.extend(['-', letter.to_ascii_lowercase()]),
            _ => key.push(letter),
        }
    }
    PLURALS
        .iter()
        .find(|(plural, _)| *plural == key)
        .map_or(key, |(_, one)| one.to_string())
}

pub(crate) fn key_of(flag: &Arg) -> &str {
    flag.get_long().unwrap_or(flag.get_id().as_str())
}

pub(crate) fn may_stand_alone(flag: &Arg) -> bool {
    flag.get_num_args()
        .is_some_and(|count| count.min_values() == 0)
        && !flag.is_positional()
}

pub(crate) fn nearest<'a>(key: &str, known: impl IntoIterator<Item = &'a str>) -> &'a str {
    let likeness = |other: &str| strsim::jaro_winkler(other, key);
    known
        .into_iter()
        .max_by(|one, other| likeness(one).total_cmp(&likeness(other)))
        .unwrap_or_default()
}

/// The parser's own message would speak of flags, and quote a value that may be a secret.
pub(crate) fn why_invalid(error: &clap::Error) -> String {
    match (
        error.kind(),
        std::error::Error::source(error),
        error.get(ContextKind::ValidValue),
    ) {
        (ErrorKind::ArgumentConflict, ..) => {
            "give it one value, and no option that rules it out".into()
        }
        (ErrorKind::TooManyValues, ..) => "it must be true or false".into(),
        (_, Some(cause), _) => cause.to_string(),
        (_, None, Some(valid)) => format!("write one of {valid}"),
        (kind, None, None) => kind.to_string(),
    }
}
