//! Finds challenges, captchas, denials and consent walls, by the table in `rules.rs`.

use std::sync::LazyLock;

use aho_corasick::AhoCorasick;
use memchr::memmem;

use super::rules::{Marker, RULES, Rule, TITLES, WORDING};
use super::skim::count_text;
use crate::dom::{Css, Node};
use crate::reading::Reading;
use crate::text::shown_text;

// Lengths of text, in characters.
/// No wall says this much, even counting what it hides.
const PLENTY: usize = 4000;
/// A page with less than this is parsed even if its bytes hold no marker.
const LITTLE: usize = 1500;
/// On a page with less than this, one of a wall's titles or phrases is enough. Up to `LITTLE` it takes two.
const A_FEW_LINES: usize = 500;
const NEXT_TO_NONE: usize = 60;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Strength {
    /// A vendor's own marker.
    Certain,
    /// A wall's wording, on a short page.
    Weak,
}

pub(super) struct Wall {
    pub strength: Strength,
    pub evidence: String,
}

/// A page with too little text to be taken on trust.
pub(super) struct Suspect<'a> {
    /// `None` for plain text or Markdown.
    pub root: Option<Node<'a>>,
    title: String,
    /// What it shows, in lower case.
    pub text: String,
    pub length: usize,
}

/// The words that any of the rules needs in a page's bytes, in the order of the rules.
static CLUES: LazyLock<AhoCorasick> = LazyLock::new(|| {
    let clues = RULES.iter().map(|rule| match rule.marker {
        Marker::Element(clue, _) | Marker::Script(clue) | Marker::ScriptAlone(clue) => clue,
        Marker::Header(..) | Marker::Address(_) | Marker::Title(..) => "\0no clue",
    });
    AhoCorasick::builder()
        .ascii_case_insensitive(true)
        .build(clues)
        .expect("the clues are few and short")
});

/// Only these walls and shells come with more than `LITTLE` text, as within a site's menus. Searching for so few words takes a fraction of the time.
fn may_be_a_wordy_wall(bytes: &[u8]) -> bool {
    let clues = [
        "challenge-form",
        "cf-error-details",
        "//consent.you",
        "//consent.goo",
        "anubis_challenge",
        "infoDiv",
        "px-captcha\"",
        "=\"root\"></div>",
        "=\"app\"></div>",
    ];
    clues
        .iter()
        .any(|clue| memmem::find(bytes, clue.as_bytes()).is_some())
}

impl<'a> Suspect<'a> {
    pub fn of(page: &'a Reading<'_>) -> Option<Suspect<'a>> {
        let bytes = &page.body.bytes;
        let length = count_text(bytes, PLENTY);
        if length >= PLENTY || (length >= LITTLE && !may_be_a_wordy_wall(bytes)) {
            return None;
        }
        if page.body.is_html() {
            let root = page.document().ok()?.root();
            let title = root
                .elements()
                .find(|element| element.name() == "title")
                .map(shown_text);
            return Some(Suspect::new(
                Some(root),
                &title.unwrap_or_default(),
                &shown_text(root),
            ));
        }
        let text = page.body.as_text()?;
        let is_data = text.trim_start().starts_with(['{', '[', '<', '"']);
        if is_data {
            None
        } else {
            Some(Suspect::new(
                None,
                text.trim().lines().next().unwrap_or_default(),
                text.trim(),
            ))
        }
    }

    fn new(root: Option<Node<'a>>, title: &str, text: &str) -> Suspect<'a> {
        let plain = |text: &str| text.to_lowercase().replace('’', "'");
        Suspect {
            root,
            title: plain(title),
            text: plain(text),
            length: text.chars().count(),
        }
    }

    pub fn has(&self, css: &Css) -> bool {
        self.root
            .is_some_and(|root| css.select(root).next().is_some())
    }

    pub fn named(&self, name: &'static str) -> impl Iterator<Item = Node<'a>> + use<'a> {
        self.root
            .into_iter()
            .flat_map(Node::elements)
            .filter(move |element| element.name() == name)
    }

    fn has_in_script(&self, text: &str) -> bool {
        self.named("script")
            .any(|script| script.raw_text().to_ascii_lowercase().contains(text))
    }
}

pub(super) fn css(selector: &str) -> Css {
    Css::parse(selector).expect("the check's own selectors are valid")
}

/// Whether the check reads this header of the target's, so that it must be stored with the page.
pub fn is_telling_header(name: &str) -> bool {
    RULES
        .iter()
        .any(|rule| matches!(rule.marker, Marker::Header(telling, _) if telling == name))
}

pub(super) fn find(page: &Reading<'_>, suspect: Option<&Suspect<'_>>) -> Option<Wall> {
    let mut has_clue = [false; RULES.len()];
    if suspect.is_some() {
        for found in CLUES.find_overlapping_iter(&page.body.bytes) {
            has_clue[found.pattern().as_usize()] = true;
        }
    }
    for (rule, has_clue) in RULES.iter().zip(has_clue) {
        if let Some(sign) = sign_of(rule, page, suspect, has_clue) {
            return Some(Wall {
                strength: Strength::Certain,
                evidence: format!("the page is {}, known by {sign}", rule.wall),
            });
        }
    }
    let evidence = format!(
        "the page seems to be a challenge or a denial: {}",
        weak_sign(suspect?)?
    );
    Some(Wall {
        strength: Strength::Weak,
        evidence,
    })
}

fn sign_of(
    rule: &Rule,
    page: &Reading<'_>,
    suspect: Option<&Suspect<'_>>,
    has_clue: bool,
) -> Option<String> {
    match (&rule.marker, suspect) {
        (Marker::Header(name, part), _) => {
            let (_, value) = page.headers.iter().find(|(own, _)| own == name)?;
            value
                .to_ascii_lowercase()
                .contains(part)
                .then(|| format!("its header {name}"))
        }
        (Marker::Address(part), _) if page.final_url != page.url => {
            let has_part = |url: &str| {
                url.split('?')
                    .next()
                    .is_some_and(|place| place.contains(part))
            };
            (has_part(page.final_url) && !has_part(page.url))
                .then(|| "the address that it led to".into())
        }
        (Marker::Element(_, selector), Some(suspect)) if has_clue => {
            suspect.has(&css(selector)).then(|| "its markup".into())
        }
        (Marker::ScriptAlone(_), Some(suspect)) if suspect.length >= NEXT_TO_NONE => None,
        (Marker::Script(text) | Marker::ScriptAlone(text), Some(suspect)) if has_clue => suspect
            .has_in_script(text)
            .then(|| format!("`{text}` in its script")),
        (Marker::Title(start, words), Some(suspect)) => (suspect.title.starts_with(start)
            && suspect.text.contains(words))
        .then(|| "its title".into()),
        _ => None,
    }
}

fn weak_sign(suspect: &Suspect<'_>) -> Option<String> {
    /// A page with a form of its own, as for contact or for logging in, may well ask its visitor to be human.
    static OWN_FORM: LazyLock<Css> = LazyLock::new(|| {
        css("textarea:not([name*=captcha]), input:is([type=email], [type=password], [name*=mail])")
    });
    static CAPTCHA: LazyLock<Css> = LazyLock::new(|| {
        css(
            ".g-recaptcha, .h-captcha, .cf-turnstile, .geetest_holder, .smart-captcha, img[src*=captcha i]",
        )
    });
    static CONTENT: LazyLock<Css> = LazyLock::new(|| {
        css(
            "nav, article, h1, select, input:is([type=text], [type=search], [type=tel], [type=number], :not([type])):not([name*=captcha i])",
        )
    });

    if suspect.length >= LITTLE {
        return None;
    }
    let mut parts = suspect
        .title
        .split(['|', ':', '–', '—', '·'])
        .flat_map(|part| part.split(" - "));
    let title = parts.find_map(|part| {
        TITLES
            .iter()
            .find(|title| **title == part.trim_matches(|c: char| !c.is_alphanumeric()))
    });
    let mut signs = Vec::from_iter(title.map(|title| format!("its title is \"{title}\"")));
    signs.extend(
        WORDING
            .iter()
            .filter(|words| suspect.text.contains(**words))
            .map(|words| format!("it says \"{words}\"")),
    );
    let is_all_there_is = suspect.length < NEXT_TO_NONE / 2 && !suspect.has(&CONTENT);
    if (is_all_there_is || !signs.is_empty()) && !suspect.has(&OWN_FORM) && suspect.has(&CAPTCHA) {
        signs.push("it holds a captcha".into());
    }
    let needed = if suspect.length < A_FEW_LINES && !suspect.has(&OWN_FORM) {
        1
    } else {
        2
    };
    (signs.len() >= needed)
        .then(|| format!("it has little text, and {}", signs[..needed].join(", and ")))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Body;

    #[test]
    fn each_rule_finds_its_own_example_and_no_page_with_plenty_of_text() {
        for rule in RULES {
            let mut headers = Vec::new();
            let mut final_url = None;
            match rule.marker {
                Marker::Header(name, value) => headers.push((name.to_owned(), value.to_owned())),
                Marker::Address(part) => final_url = Some(format!("https:{part}")),
                _ => {}
            }
            let wall_in = |html: String| {
                let body = Body {
                    bytes: html.into(),
                    content_type: Some("text/html".into()),
                };
                let page = Reading::new("https://shop.example/p/7", &body)
                    .found_at(final_url.as_deref())
                    .with_headers(&headers);
                let suspect = Suspect::of(&page);
                let sign = sign_of(rule, &page, suspect.as_ref(), true);
                find(&page, suspect.as_ref())
                    .filter(|wall| wall.strength == Strength::Certain)
                    .and(sign)
            };
            assert!(
                wall_in(rule.example.into()).is_some(),
                "{}: {}",
                rule.wall,
                rule.example
            );
            let is_in_the_body = headers.is_empty() && final_url.is_none();
            let article = format!("{}<p>{}", rule.example, "Words about walls. ".repeat(400));
            assert_eq!(
                wall_in(article).is_none(),
                is_in_the_body,
                "{}",
                rule.example
            );
        }
    }
}
