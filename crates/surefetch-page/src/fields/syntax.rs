//! One selector as the user writes it: `NAME[][?][@HOST]=SOURCE -> STEP -> STEP`.

use regex::RegexBuilder;
use serde_json_path::JsonPath;

use super::error::{Fault, Mistake};
use super::rule::{Alternative, Rule, Source, Step, Take};
use super::scan::Part;
use crate::article::ArticlePart;
use crate::dom::{Css, XPath};
use crate::product::ProductPart;

pub(super) const LONGEST: usize = 2000;
/// The parsers recurse on brackets.
pub(super) const MOST_BRACKETS: usize = 32;
const LARGEST_PATTERN: usize = 4 << 20;

type Result<T> = std::result::Result<T, Mistake>;

pub(super) struct Label {
    pub name: String,
    pub is_list: bool,
    pub is_optional: bool,
    pub host: Option<String>,
}

pub(super) fn field(written: &str) -> Result<(Label, Rule)> {
    let (label, _) = written.split_once('=').ok_or(Fault::NoName.at(0))?;
    let whole = Part {
        text: written,
        at: 0,
    };
    Ok((self::label(label)?, rule(whole.from(label.len() + 1))?))
}

pub(super) fn nameless(written: &str) -> Result<Rule> {
    rule(Part {
        text: written,
        at: 0,
    })
}

fn label(label: &str) -> Result<Label> {
    let unmarked = label.replace("[]", "").replace('?', "");
    let (name, host) = match unmarked.split_once('@') {
        Some((name, host)) => (name.trim(), Some(host.trim())),
        None => (unmarked.trim(), None),
    };
    if !is_word(name, "_- ") {
        return Err(Fault::BadName.at(0));
    }
    let bad_host = |_| Fault::BadHost.at(label.find('@').map_or(0, |at| at + 1));
    Ok(Label {
        name: name.into(),
        is_list: label.contains("[]"),
        is_optional: label.contains('?'),
        host: host
            .map(url::Host::parse)
            .transpose()
            .map_err(bad_host)?
            .map(|host| host.to_string()),
    })
}

fn rule(written: Part<'_>) -> Result<Rule> {
    let brackets = written
        .text
        .matches('(')
        .count()
        .max(written.text.matches('[').count());
    if written.text.len() > LONGEST || brackets > MOST_BRACKETS {
        return Err(Fault::TooLong.at(0));
    }
    let parts = written.split("->");
    let source = source(parts[0].trimmed())?;
    let mut steps: Vec<Step> = Vec::new();
    for part in &parts[1..] {
        let part = part.trimmed();
        let step = step(part)?;
        if matches!(step, Step::Html) && !(steps.is_empty() && source.gives_elements()) {
            return Err(Fault::NeedsAnElement.at(part.at));
        }
        steps.push(step);
    }
    Ok(Rule { source, steps })
}

fn source(written: Part<'_>) -> Result<Source> {
    let Some((name, argument)) = written.as_call() else {
        if written.text.starts_with(['/', '$']) || written.text.starts_with("./") {
            return Err(Fault::BarePath.at(written.at));
        }
        return written
            .split(",")
            .into_iter()
            .map(alternative)
            .collect::<Result<_>>()
            .map(Source::Css);
    };
    let argument = || {
        argument
            .map(Part::trimmed)
            .ok_or(Fault::Unclosed.at(written.at + written.text.len()))
    };
    match name.to_ascii_lowercase().as_str() {
        "xpath" => {
            let path = argument()?;
            XPath::parse(path.text)
                .map(Source::XPath)
                .map_err(|(at, why)| Fault::BadXPath(why).at(path.at + at))
        }
        "json" => json_path(argument()?).map(Source::Json),
        "ld" => {
            let path = argument()?;
            let mut names: Vec<_> = path
                .text
                .split('.')
                .map(|name| name.trim().to_owned())
                .collect();
            if !names.iter().all(|name| is_word(name, "@_-:")) {
                return Err(Fault::BadLdPath.at(path.at));
            }
            Ok(Source::Ld {
                kind: names.remove(0),
                path: names,
            })
        }
        "product" => named(argument()?, &ProductPart::ALL).map(Source::Product),
        "article" => named(argument()?, &ArticlePart::ALL).map(Source::Article),
        _ => Err(Fault::UnknownSource(name.into()).at(written.at)),
    }
}

fn named<T: Copy>(written: Part<'_>, all: &[(&'static str, T)]) -> Result<T> {
    match all
        .iter()
        .find(|(name, _)| name.eq_ignore_ascii_case(written.text))
    {
        Some((_, found)) => Ok(*found),
        None => Err(Fault::UnknownPart(all.iter().map(|(name, _)| *name).collect()).at(written.at)),
    }
}

fn json_path(written: Part<'_>) -> Result<JsonPath> {
    JsonPath::parse(written.text).map_err(|error| {
        Fault::BadJsonPath(error.message().into()).at(written.at + error.position())
    })
}

fn alternative(written: Part<'_>) -> Result<Alternative> {
    let written = written.trimmed();
    let (css, take) = if let Some(at) = written.find("::") {
        let ending = written.from(at + 2);
        let css = written.until(at);
        let is_deep = css.text.is_empty() || css.text.ends_with(' ');
        match ending.as_call() {
            None if ending.text.eq_ignore_ascii_case("text") => (
                css,
                if is_deep {
                    Take::AllTextNodes
                } else {
                    Take::OwnTextNodes
                },
            ),
            Some(("attr", Some(name)))
                if is_word(name.text.trim_matches([' ', '"', '\'']), "_-:.") =>
            {
                let take = Take::AttributeIfAny(name.text.trim_matches([' ', '"', '\'']).into());
                return alternative_of(css, is_deep && !css.text.is_empty(), take);
            }
            _ => return Err(Fault::UnknownEnding.at(ending.at)),
        }
    } else if let Some(at) = written.find("@")
        && is_word(&written.text[at + 1..], "_-:")
    {
        (
            written.until(at),
            Take::Attribute(written.text[at + 1..].into()),
        )
    } else {
        (written, Take::Element)
    };
    alternative_of(css, false, take)
}

/// With `is_deep`, as in `div ::attr(href)`, the elements within a match count too.
fn alternative_of(css: Part<'_>, is_deep: bool, take: Take) -> Result<Alternative> {
    if css.text.is_empty() && take != Take::Element {
        return Ok(Alternative { css: None, take });
    }
    let mut parsed = Css::parse(css.text).ok_or_else(|| Fault::BadCss.at(first_bad_word(css)))?;
    if is_deep {
        parsed = Css::parse(&format!("{0}, {0} *", css.text)).unwrap_or(parsed);
    }
    Ok(Alternative {
        css: Some(parsed),
        take,
    })
}

/// Where the first word stands after which no selector could go on.
fn first_bad_word(css: Part<'_>) -> usize {
    let spoils = |word: &Part<'_>| {
        let so_far = css.until(word.at - css.at + word.text.len());
        Css::parse(&format!("{} *", so_far.text)).is_none()
    };
    let bad = css.split(" ").into_iter().find(spoils);
    bad.map_or(css.at + css.text.len(), |word| word.at)
}

fn step(written: Part<'_>) -> Result<Step> {
    let (name, argument) = match written.as_call() {
        Some((name, argument)) => (
            name,
            Some(argument.ok_or(Fault::Unclosed.at(written.at + written.text.len()))?),
        ),
        None => (written.text, None),
    };
    match (name.to_ascii_lowercase().as_str(), argument) {
        ("json", Some(path)) => json_path(path.trimmed()).map(Step::Json),
        ("re", Some(pattern)) => {
            let built = RegexBuilder::new(pattern.text)
                .size_limit(LARGEST_PATTERN)
                .build();
            // The last line of its message has the cause, and those before it repeat the pattern.
            let cause = |error: regex::Error| {
                error
                    .to_string()
                    .lines()
                    .last()
                    .unwrap_or_default()
                    .trim_start_matches("error: ")
                    .to_owned()
            };
            built
                .map(Step::Pattern)
                .map_err(|error| Fault::BadPattern(cause(error)).at(pattern.at))
        }
        ("number", None) => Ok(Step::Number),
        ("url", None) => Ok(Step::Url),
        ("html", None) => Ok(Step::Html),
        ("markdown", None) => Ok(Step::Markdown),
        _ => Err(Fault::UnknownStep.at(written.at)),
    }
}

fn is_word(text: &str, punctuation: &str) -> bool {
    !text.is_empty()
        && text
            .chars()
            .all(|c| c.is_alphanumeric() || punctuation.contains(c))
}
