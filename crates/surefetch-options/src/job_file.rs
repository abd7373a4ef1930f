//! `run --config`: a TOML file whose keys are the flags. It becomes arguments, so that both are read by one parser.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io::Read;
use std::path::{Path, PathBuf};

use clap::error::ErrorKind;
use clap::parser::ValueSource;
use clap::{Arg, ArgAction, ArgMatches, Command};
use surefetch::Body;
use surefetch_job::{List, Overrides, Selectors};
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use surefetch_job::Error;

use crate::bad_option;
use crate::keywords::{NAMED_KEYS, key_of, may_stand_alone, nearest, why_invalid};
use crate::values;

const LARGEST: u64 = 16 << 20;
const HOST_KEYS: [&str; 8] = [
    "auto", "render", "premium", "country", "wait-for", "header", "param", "select",
];
const PATH_KEYS: [&str; 3] = ["input", "output", "job"];
const SECRET_WORDS: [&str; 4] = ["key", "token", "password", "secret"];

/// A command line with its job file worked in.
pub struct Expanded {
    pub arguments: Vec<OsString>,
    pub hosts: BTreeMap<String, Overrides>,
}

pub fn expand(
    command: impl FnOnce() -> Command,
    mut arguments: Vec<OsString>,
) -> Result<Expanded, Error> {
    let mut hosts = BTreeMap::new();
    let names_a_file = arguments
        .iter()
        .any(|argument| argument.to_string_lossy().starts_with("--config"));
    if let (true, Some(at)) = (
        names_a_file,
        arguments.iter().position(|argument| argument == "run"),
    ) {
        let mut command = command();
        let matches = command
            .clone()
            .ignore_errors(true)
            .try_get_matches_from(&arguments)
            .unwrap_or_default();
        command.build();
        if let (Some(given), Some(run)) = (
            matches.subcommand_matches("run"),
            command.find_subcommand("run"),
        ) && let Some(path) = given.get_one::<PathBuf>("config")
        {
            let text = read(path)?;
            let from_file = JobFile {
                path,
                text: &text,
                run,
                given,
            }
            .read()?;
            arguments.splice(at + 1..at + 1, from_file.arguments);
            hosts = from_file.hosts;
        }
    }
    Ok(Expanded { arguments, hosts })
}

fn read(path: &Path) -> Result<String, Error> {
    let mut bytes = Vec::new();
    let read =
        std::fs::File::open(path).and_then(|file| file.take(LARGEST + 1).read_to_end(&mut bytes));
    match read {
        Err(cause) => Err(bad_option(format!(
            "cannot read {}: {cause}; check its path",
            path.display()
        ))),
        Ok(size) if size as u64 > LARGEST => Err(bad_option(format!(
            "{} is over 16 MiB; put the URLs in a list of their own",
            path.display()
        ))),
        Ok(_) => Ok(Body {
            bytes: bytes.into(),
            content_type: None,
        }
        .text()
        .into()),
    }
}

struct JobFile<'a> {
    path: &'a Path,
    text: &'a str,
    run: &'a Command,
    given: &'a ArgMatches,
}

/// A key as a flag spells it, where it stands, and its value.
struct Setting<'a> {
    key: String,
    written: &'a str,
    at: usize,
    value: &'a Spanned<DeValue<'a>>,
}

fn settings<'a>(table: &'a DeTable<'a>) -> Vec<Setting<'a>> {
    let mut settings = Vec::new();
    for (key, value) in table {
        let written: &str = key.get_ref();
        settings.push(Setting {
            key: written.to_ascii_lowercase().replace('_', "-"),
            written,
            at: key.span().start,
            value,
        });
    }
    settings.sort_by_key(|setting| setting.at);
    settings
}

impl JobFile<'_> {
    fn read(&self) -> Result<Expanded, Error> {
        // The parser's own rendering would quote the line, which may hold a secret.
        let table = DeTable::parse(self.text).map_err(|error| {
            self.fault(error.span().map_or(0, |span| span.start), error.message())
        })?;
        let mut expanded = Expanded {
            arguments: Vec::new(),
            hosts: BTreeMap::new(),
        };
        for setting in settings(table.get_ref()) {
            if setting.key != "host" {
                self.add_flag(&setting, &mut expanded.arguments)?;
                continue;
            }
            for host in settings(self.table(&setting)?) {
                self.add_host(&host, &mut expanded)?;
            }
        }
        Ok(expanded)
    }

    fn fault(&self, at: usize, why: impl std::fmt::Display) -> Error {
        let line = 1 + self
            .text
            .bytes()
            .take(at)
            .filter(|byte| *byte == b'\n')
            .count();
        bad_option(format!("{}, line {line}: {why}", self.path.display()))
    }

    fn flags(&self) -> impl Iterator<Item = &Arg> {
        self.run
            .get_arguments()
            .filter(|flag| !["config", "help", "verbose"].contains(&key_of(flag)))
    }

    fn flag(&self, setting: &Setting<'_>) -> Result<&Arg, Error> {
        let flag = self.flags().find(|flag| key_of(flag) == setting.key);
        flag.ok_or_else(|| self.unknown(setting, self.flags().map(key_of).chain(["host"])))
    }

    fn unknown<'k>(
        &self,
        setting: &Setting<'_>,
        known: impl IntoIterator<Item = &'k str>,
    ) -> Error {
        if SECRET_WORDS.iter().any(|word| setting.key.contains(word)) {
            return self.fault(setting.at, "a job file never holds a key; set the provider's variable, such as ZENROWS_API_KEY");
        }
        let nearest = nearest(&setting.key, known);
        self.fault(
            setting.at,
            format!(
                "`{}` is no option; the nearest is `{nearest}`",
                setting.written
            ),
        )
    }

    fn is_given(&self, flag: &Arg) -> bool {
        self.given.value_source(flag.get_id().as_str()) == Some(ValueSource::CommandLine)
    }

    fn add_flag(&self, setting: &Setting<'_>, arguments: &mut Vec<OsString>) -> Result<(), Error> {
        let flag = self.flag(setting)?;
        let key = &setting.key;
        let written: Vec<OsString> = match setting.value.get_ref() {
            DeValue::Boolean(is_on) if may_stand_alone(flag) => {
                Vec::from_iter(is_on.then(|| format!("--{key}").into()))
            }
            _ if matches!(flag.get_action(), ArgAction::SetTrue) => {
                return Err(self.fault(setting.at, format!("`{key}` must be true or false")));
            }
            _ if PATH_KEYS.contains(&key.as_str()) => {
                let mut argument = OsString::from(if flag.is_positional() {
                    String::new()
                } else {
                    format!("--{key}=")
                });
                argument.push(self.beside_the_file(setting)?);
                vec![argument]
            }
            _ => self
                .texts(setting, flag)?
                .into_iter()
                .map(|text| format!("--{key}={text}").into())
                .collect(),
        };
        self.check_values(setting, &written)?;
        if !self.is_given(flag) || NAMED_KEYS.iter().any(|(named, _)| named == key) {
            arguments.extend(written);
        }
        Ok(())
    }

    /// Parses one key's arguments by themselves, to tell which line is wrong.
    fn check_values(&self, setting: &Setting<'_>, written: &[OsString]) -> Result<(), Error> {
        let alone = [&["run".into()], written].concat();
        let Err(error) = self.run.clone().try_get_matches_from(alone) else {
            return Ok(());
        };
        if error.kind() == ErrorKind::MissingRequiredArgument {
            return Ok(());
        }
        Err(self.fault(
            setting.at,
            format!("`{}` is not valid: {}", setting.key, why_invalid(&error)),
        ))
    }

    /// A job file works from any folder, as under cron.
    fn beside_the_file(&self, setting: &Setting<'_>) -> Result<PathBuf, Error> {
        let text = self.scalar(setting.value)?;
        if let Some((_, address)) = text.split_once("://") {
            let has_password = address
                .split_once('@')
                .is_some_and(|(user, _)| user.contains(':'))
                || address.contains("password=");
            if has_password {
                return Err(self.fault(
                    setting.at,
                    "a job file never holds a password; set PGPASSWORD",
                ));
            }
            return Ok(text.into());
        }
        Ok(if text == "-" {
            text.into()
        } else {
            self.path.with_file_name("").join(text)
        })
    }

    fn table<'t>(&self, setting: &Setting<'t>) -> Result<&'t DeTable<'t>, Error> {
        let table = setting.value.get_ref().as_table();
        table.ok_or_else(|| {
            self.fault(
                setting.at,
                r#"write a host's options under [host."shop.example"]"#,
            )
        })
    }

    fn scalar(&self, value: &Spanned<DeValue<'_>>) -> Result<String, Error> {
        match value.get_ref() {
            DeValue::String(text) => Ok(text.to_string()),
            DeValue::Array(_) | DeValue::Table(_) => {
                Err(self.fault(value.span().start, "this must be one value"))
            }
            _ => Ok(self.text[value.span()].replace('_', "")),
        }
    }

    /// In TOML, all that follows a heading such as `[select]` belongs to it. A cap written there must not pass for a field.
    fn check_not_misplaced(&self, member: &Setting<'_>, table: &Setting<'_>) -> Result<(), Error> {
        let has_a_heading = self.text[table.value.span()].starts_with('[');
        let is_quoted = self.text[member.at..].starts_with(['"', '\'']);
        if !has_a_heading || is_quoted || self.flag(member).is_err() {
            return Ok(());
        }
        // `price` names an option and a field, and only its value tells which.
        let value = self.scalar(member.value)?;
        let suits_the_option = if member.key == "price" {
            let amount = value.rsplit('=').next().unwrap_or_default();
            amount.parse::<surefetch::Amount>().is_ok()
        } else {
            let as_a_flag = format!("--{}={value}", member.key);
            self.check_values(member, &[as_a_flag.into()]).is_ok()
        };
        if table.key == "select" && member.value.get_ref().is_str() && !suits_the_option {
            return Ok(());
        }
        let (name, heading) = (member.written, table.written);
        let why = format!(
            "`{name}` is an option, but stands under [{heading}]; move it above that line, or write \"{name}\" in quotes if it belongs there"
        );
        Err(self.fault(member.at, why))
    }

    /// A key's values as a flag takes them, without the named ones that a flag replaces.
    fn texts(&self, setting: &Setting<'_>, flag: &Arg) -> Result<Vec<String>, Error> {
        let between = NAMED_KEYS
            .iter()
            .find(|(key, _)| *key == setting.key)
            .map(|(_, between)| *between);
        let mut texts = Vec::new();
        match (setting.value.get_ref(), between) {
            (DeValue::Array(items), _) => {
                for item in items.iter() {
                    texts.push(self.scalar(item)?);
                }
            }
            (DeValue::Table(named), Some(between)) => {
                for member in settings(named) {
                    self.check_not_misplaced(&member, setting)?;
                    texts.push(format!(
                        "{}{between}{}",
                        member.written,
                        self.scalar(member.value)?
                    ));
                }
            }
            _ => texts.push(self.scalar(setting.value)?),
        }
        if setting.key == "select" {
            Selectors::parse(&texts)
                .map_err(|error| self.fault(setting.at, Error::from(error).explanation()))?;
        }
        if setting.key == "param"
            && texts
                .iter()
                .any(|text| ["apikey", "api_key", "key"].contains(&name_in(text).as_str()))
        {
            return Err(self.fault(setting.at, "a job file never holds a key; set the provider's variable, such as ZENROWS_API_KEY"));
        }
        if between.is_some() {
            let given = self
                .given
                .get_raw(flag.get_id().as_str())
                .into_iter()
                .flatten();
            let replaced = Vec::from_iter(given.map(|text| text.to_string_lossy()));
            // A selector for one host replaces only that host's.
            let replaces = |given: &str, text: &str| {
                name_in(given) == name_in(text)
                    && host_in(given).is_none_or(|host| Some(host) == host_in(text))
            };
            texts.retain(|text| !replaced.iter().any(|given| replaces(given, text)));
        }
        Ok(texts)
    }

    fn add_host(&self, host: &Setting<'_>, expanded: &mut Expanded) -> Result<(), Error> {
        let target = List::target_of(host.written).filter(|target| target.url().path() == "/");
        let why = r#"this is no host; write its whole name in quotes, as [host."shop.example"]"#;
        let name = target
            .ok_or_else(|| self.fault(host.at, why))?
            .host()
            .to_owned();
        let mut own = Overrides::default();
        for setting in settings(self.table(host)?) {
            let key = setting.key.as_str();
            if !HOST_KEYS.contains(&key) {
                return Err(match self.flag(&setting) {
                    Ok(_) => self.fault(setting.at, format!("`{key}` holds for the whole job, so it belongs above the first [host] table")),
                    Err(_) => self.unknown(&setting, HOST_KEYS),
                });
            }
            let flag = self.flag(&setting)?;
            let switch =
                || {
                    setting.value.get_ref().as_bool().ok_or_else(|| {
                        self.fault(setting.at, format!("`{key}` must be true or false"))
                    })
                };
            let bad = |why| self.fault(setting.at, why);
            match key {
                "select" => {
                    for text in self.texts(&setting, flag)? {
                        let selector = text.replacen('=', &format!("@{name}="), 1);
                        if !self.is_selected(&selector) {
                            expanded
                                .arguments
                                .push(format!("--select={selector}").into());
                        }
                    }
                }
                "header" => {
                    own.headers = self
                        .texts(&setting, flag)?
                        .iter()
                        .map(|text| values::header(text))
                        .collect::<Result<_, _>>()
                        .map_err(bad)?
                }
                "param" => {
                    own.params = self
                        .texts(&setting, flag)?
                        .iter()
                        .map(|text| values::name_and_value(text))
                        .collect::<Result<_, _>>()
                        .map_err(bad)?
                }
                _ if self.is_given(flag) => {}
                "auto" => own.auto = Some(switch()?),
                "render" => own.render = Some(switch()?),
                "premium" => own.premium = Some(switch()?),
                "country" => own.country = Some(self.scalar(setting.value)?),
                _ => own.wait_for = Some(self.scalar(setting.value)?),
            }
        }
        if own != Overrides::default() {
            expanded.hosts.insert(name, own);
        }
        Ok(())
    }

    /// Whether a flag gives this field a selector for this very host.
    fn is_selected(&self, selector: &str) -> bool {
        let mut given = self
            .given
            .get_raw("written")
            .into_iter()
            .flatten()
            .map(|text| text.to_string_lossy());
        given.any(|given| {
            name_in(&given) == name_in(selector) && host_in(&given) == host_in(selector)
        })
    }
}

/// The name of a field, a header or a parameter.
fn name_in(text: &str) -> String {
    text.split(['=', ':', '[', '?', '@'])
        .next()
        .unwrap_or_default()
        .trim()
        .to_lowercase()
}

fn host_in(selector: &str) -> Option<&str> {
    let (_, host) = selector.split(['=', ':']).next()?.split_once('@')?;
    Some(host.trim_end_matches(['[', ']', '?', ' ']))
}
