//! A price as any locale writes it. Where two readings are equally likely, there is none.

use std::iter::successors;
use std::ops::Range;

use serde_json::Number;

use crate::dom::{Edge, Node};
use crate::text::{Gap, Layout, Line, layout};

/// A longer text is prose, in which no number is the price.
const LONGEST_TEXT: usize = 400;
/// JSON readers keep no more than this.
const MOST_DIGITS: usize = 15;
const SYMBOLS: &str = "$€£¥₹₽₩₺₫₴₪₸₦₱฿₡₲₵₾₼円元원﷼";
#[rustfmt::skip]
const CURRENCY_WORDS: &[&str] = &[
    "usd", "eur", "gbp", "chf", "cad", "aud", "nzd", "jpy", "cny", "inr", "rub", "pln", "czk", "huf", "ron", "sek", "nok",
    "dkk", "try", "brl", "mxn", "ars", "clp", "zar", "aed", "sar", "uah", "kzt", "byn", "bgn", "kr", "zł", "kč", "ft",
    "lei", "tl", "rs", "rp", "rm", "kn", "fr", "euro", "руб", "р", "грн", "тг", "лв", "ر.س", "د.إ", "تومان", "ریال", "đ",
];
/// These have a thousand parts, so that three digits after the mark are a fraction.
const THREE_DECIMALS: [&str; 10] = [
    "dt", "kwd", "kd", "bhd", "bd", "omr", "jod", "jd", "tnd", "lyd",
];
const THREE_DECIMALS_IN_ARABIC: [&str; 5] = ["د.ك", "د.ب", "ر.ع", "د.ت", "د.أ"];
/// After these the digits are not the amount.
#[rustfmt::skip]
const SCALES: &[&str] = &[
    "million", "millions", "billion", "mio", "mln", "mrd", "lakh", "lakhs", "lac", "crore", "тыс", "млн",
];
const SCALE_SIGNS: [char; 7] = ['万', '萬', '千', '億', '亿', '만', '¢'];
/// These are a scale only in an amount of money.
const SCALE_LETTERS: [&str; 5] = ["k", "m", "mn", "bn", "cr"];
const EARLIER_PRICE: [&str; 10] = [
    "was",
    "rrp",
    "uvp",
    "msrp",
    "statt",
    "save",
    "antes",
    "avant",
    "before",
    "originally",
];
const RANGE_MARKS: [&str; 7] = ["-", "–", "—", "~", "to", "bis", "à"];

/// What a text says about its price.
#[derive(Debug, PartialEq)]
pub(crate) enum Price {
    Is(Number),
    /// It has numbers, but none that is plainly the price.
    Doubtful,
    Absent,
}

struct Candidate {
    place: Range<usize>,
    value: Option<Number>,
    has_currency: bool,
    /// In brackets, or named as an earlier price.
    is_aside: bool,
}

pub(crate) fn of_text(text: &str) -> Price {
    if !text.contains(char::is_numeric) {
        let is_free = text
            .trim_matches(|c: char| !c.is_alphabetic())
            .eq_ignore_ascii_case("free");
        return if is_free {
            Price::Is(0.into())
        } else {
            Price::Absent
        };
    }
    if text.len() > LONGEST_TEXT {
        return Price::Doubtful;
    }
    let text: String = text.to_lowercase().chars().map(plain).collect();
    let mut candidates = candidates(&text);
    if candidates.is_empty() {
        return Price::Absent;
    }
    if let [low, high] = &candidates[..]
        && is_range(&text[low.place.end..high.place.start])
    {
        let is_rising = low.value.as_ref().and_then(Number::as_f64)
            < high.value.as_ref().and_then(Number::as_f64);
        let looks_like_prices =
            low.has_currency || high.has_currency || text[low.place.clone()].contains(['.', ',']);
        if is_rising && looks_like_prices {
            candidates.pop();
        }
    }
    if text.starts_with("free") && candidates.iter().all(|candidate| candidate.is_aside) {
        return Price::Doubtful;
    }
    narrow(&mut candidates, |candidate| !candidate.is_aside);
    narrow(&mut candidates, |candidate| candidate.has_currency);
    match &candidates[0].value {
        Some(value)
            if candidates
                .iter()
                .all(|other| other.value.as_ref() == Some(value)) =>
        {
            Price::Is(value.clone())
        }
        _ => Price::Doubtful,
    }
}

/// Keeps the better candidates, if there are any.
fn narrow(candidates: &mut Vec<Candidate>, is_better: impl Fn(&Candidate) -> bool) {
    if candidates.iter().any(&is_better) {
        candidates.retain(is_better);
    }
}

/// Other scripts' digits and marks as ours.
fn plain(c: char) -> char {
    for zero in [
        '\u{660}', '\u{6f0}', '\u{966}', '\u{9e6}', '\u{e50}', '\u{ff10}',
    ] {
        if let Some(digit @ 0..10) = u32::from(c).checked_sub(zero.into()) {
            return char::from(b'0' + digit as u8);
        }
    }
    match c {
        '\u{66b}' | '．' => '.',
        '\u{66c}' | '’' | '´' => '\'',
        '，' => ',',
        '−' => '-',
        _ if c.is_whitespace() => ' ',
        _ => c,
    }
}

fn is_range(between: &str) -> bool {
    let mut words = between
        .split(|c: char| c == ' ' || SYMBOLS.contains(c))
        .filter(|word| !word.is_empty() && !is_currency_word(word));
    words.next().is_some_and(|word| RANGE_MARKS.contains(&word)) && words.next().is_none()
}

fn is_currency_word(word: &str) -> bool {
    let word = word.trim_end_matches('.');
    CURRENCY_WORDS.contains(&word) || THREE_DECIMALS.contains(&word)
}

fn candidates(text: &str) -> Vec<Candidate> {
    let has_three_decimals = text
        .split(|c: char| !c.is_alphabetic())
        .any(|word| THREE_DECIMALS.contains(&word))
        || THREE_DECIMALS_IN_ARABIC
            .iter()
            .any(|sign| text.contains(sign));
    let mut found = Vec::new();
    let mut from = 0;
    while let Some(offset) = text[from..].find(|c: char| c.is_ascii_digit()) {
        let mut start = from + offset;
        let end = start + run_length(&text[start..]);
        let lead = &text[from..start];
        // In `$.75` the point is the number's, and in `Rs.75` it is not.
        let stands_alone =
            |rest: &str| rest.is_empty() || rest.ends_with(|c| c == ' ' || SYMBOLS.contains(c));
        if lead.ends_with('.')
            && stands_alone(lead.trim_end_matches('.'))
            && !text[start..end].contains(['.', ','])
        {
            start -= 1;
        }
        let (before, digits, after) = (&text[..start], &text[start..end], &text[end..]);
        let lead = &text[from..start];
        from = end;
        if after.trim_start().starts_with('%') || lead.ends_with('%') {
            continue;
        }
        found.push(Candidate {
            place: start..end,
            value: value(digits, has_three_decimals, is_negative(before))
                .filter(|_| !is_scaled(before, after)),
            has_currency: currency_before(before).is_some()
                || currency_after(after).is_some()
                || digits.contains('€'),
            is_aside: before.matches('(').count() > before.matches(')').count()
                || names_another_price(lead),
        });
    }
    found
}

/// Whether these words, in lower case, call what follows an earlier price or a saving.
pub(crate) fn names_another_price(lead: &str) -> bool {
    lead.split(|c: char| !c.is_alphabetic())
        .any(|word| EARLIER_PRICE.contains(&word))
}

fn is_scaled(before: &str, after: &str) -> bool {
    let touches = !after.starts_with(' ');
    let after = after.trim_start();
    let word = after
        .split(|c: char| !c.is_alphanumeric())
        .next()
        .unwrap_or_default();
    let is_money =
        currency_before(before).is_some() || currency_after(&after[word.len()..]).is_some();
    let is_pence = word == "p" && touches && !is_money;
    after.starts_with(SCALE_SIGNS)
        || is_pence
        || SCALES.contains(&word)
        || (is_money && SCALE_LETTERS.contains(&word))
}

/// A minus that touches the number or its currency, and does not stand between two things.
fn is_negative(before: &str) -> bool {
    let lead = before
        .trim_end_matches(|c| SYMBOLS.contains(c))
        .strip_suffix('-');
    lead.is_some_and(|lead| {
        !lead.contains(|c: char| c.is_ascii_digit()) && !lead.ends_with(char::is_alphabetic)
    })
}

/// The currency's symbol or word that this text ends with.
pub(crate) fn currency_before(text: &str) -> Option<&str> {
    let text = text.trim_end();
    let word = text
        .rsplit(|c: char| !c.is_alphabetic() && c != '.')
        .next()?;
    let symbol = text
        .char_indices()
        .next_back()
        .filter(|(_, c)| SYMBOLS.contains(*c))
        .map(|(at, _)| &text[at..]);
    symbol.or(is_currency_word(&word.to_lowercase()).then_some(word))
}

/// The same, that it begins with.
pub(crate) fn currency_after(text: &str) -> Option<&str> {
    let text = text.trim_start_matches([' ', ',', '.', '-', '–']);
    let word = text
        .split(|c: char| !c.is_alphabetic() && c != '.')
        .next()?;
    let symbol = text
        .chars()
        .next()
        .filter(|c| SYMBOLS.contains(*c))
        .map(|c| &text[..c.len_utf8()]);
    symbol.or(is_currency_word(&word.to_lowercase()).then_some(word))
}

/// How far the digits and marks at the start of this text belong together.
fn run_length(text: &str) -> usize {
    let digits = |text: &str| text.bytes().take_while(u8::is_ascii_digit).count();
    let mut end = digits(text);
    let mut last_group = end;
    loop {
        let rest = &text[end..];
        let gap = rest.find(|c: char| c.is_ascii_digit()).unwrap_or(0);
        let group = digits(&rest[gap..]);
        let ends_here = !rest[gap + group..].starts_with(['.', ',', '€', '%'])
            && currency_after(&rest[gap + group..]).is_none_or(|_| !rest[..gap].contains('€'));
        let is_whole_so_far = !text[..end].contains(['.', ',']);
        let belongs = match &rest[..gap] {
            "." | "," => true,
            " " | "'" => group == 3 && last_group <= 3 && is_whole_so_far,
            // Cents that a style sheet sets apart: `119. 95`, `35€ 99`.
            ". " | ", " | " ," | " ." | "€" | "€ " => {
                group == 2 && ends_here && (is_whole_so_far || last_group == 3)
            }
            _ => false,
        };
        if !belongs {
            return end;
        }
        end += gap + group;
        last_group = group;
    }
}

/// `None` for digits that are no number, as those of a date are.
fn value(run: &str, has_three_decimals: bool, is_negative: bool) -> Option<Number> {
    let run = run.replace('€', ",").replace([' ', '\''], "");
    let groups: Vec<_> = run.split(['.', ',']).collect();
    let marks: Vec<_> = run.matches(['.', ',']).collect();
    let has_fraction = match (&marks[..], groups[groups.len() - 1].len()) {
        ([], _) => false,
        ([.., before, last], _) => before != last,
        ([_], 3) => {
            has_three_decimals
                || groups[0].len() > 3
                || groups[0].is_empty()
                || groups[0].starts_with('0')
        }
        ([_], _) => true,
    };
    let (whole, fraction) = if has_fraction {
        (&groups[..groups.len() - 1], groups[groups.len() - 1])
    } else {
        (&groups[..], "")
    };
    // India groups by two, but for the last three.
    if let [_, middle @ .., last] = whole
        && (last.len() != 3 || middle.iter().any(|group| !(2..=3).contains(&group.len())))
    {
        return None;
    }
    exact(&whole.concat(), fraction, is_negative)
}

fn exact(whole: &str, fraction: &str, is_negative: bool) -> Option<Number> {
    let sign = if is_negative { "-" } else { "" };
    let whole = whole.trim_start_matches('0');
    let fraction = fraction.trim_end_matches('0');
    if fraction.is_empty() {
        return format!("{sign}0{whole}")
            .parse::<i64>()
            .ok()
            .map(Number::from);
    }
    if whole.len() + fraction.len() > MOST_DIGITS {
        return None;
    }
    Number::from_f64(format!("{sign}0{whole}.{fraction}").parse().ok()?)
}

/// A number that a program wrote, in which a point is always the decimal one.
pub(crate) fn of_data(text: &str) -> Price {
    let is_digits = |text: &str| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit());
    let text = text.trim();
    let unsigned = text.strip_prefix('-').unwrap_or(text);
    match unsigned.split_once('.') {
        Some((whole, fraction)) if is_digits(whole) && is_digits(fraction) => {
            exact(whole, fraction, unsigned != text).map_or(Price::Doubtful, Price::Is)
        }
        _ => of_text(text),
    }
}

/// An element's price, without what is struck out, and with raised cents as cents.
pub(crate) fn of_element(element: Node<'_>) -> Price {
    let standing = price_text(element, true);
    // Where all of it is struck out, the earlier price is what was asked for.
    if standing.is_empty()
        || (!standing.contains(char::is_numeric) && names_another_price(&standing.to_lowercase()))
    {
        return of_text(&price_text(element, false));
    }
    of_text(&standing)
}

pub(crate) fn is_struck(element: Node<'_>) -> bool {
    matches!(element.name(), "del" | "s" | "strike")
        || element
            .attribute("style")
            .is_some_and(|style| style.contains("line-through"))
}

pub(crate) fn price_text(element: Node<'_>, skips_struck: bool) -> String {
    let mut line = Line::default();
    let mut is_on_a_new_line = false;
    let mut walk = element.walk();
    while let Some(edge) = walk.next()
        && line.text.len() <= LONGEST_TEXT
    {
        let (Edge::Open(node) | Edge::Close(node)) = edge;
        if let Some(text) = node.own_text() {
            let digits = text.trim().bytes().take_while(u8::is_ascii_digit).count();
            // Only a style sheet tells these two digits from the amount that they touch.
            let is_set_apart =
                node.parent() != Some(element) && text.len() == 2 && line.ends_with_a_digit();
            let is_cents = digits == 2
                && !text.trim()[digits..].contains(|c: char| c.is_numeric() || c == '%')
                && (is_set_apart || is_marked_as_cents(node, element));
            let whole = line
                .text
                .trim_end_matches(|c| SYMBOLS.contains(c))
                .trim_end();
            if is_cents && lacks_cents(whole) {
                let mark = if whole.contains('.') { ',' } else { '.' };
                line.text = format!("{whole}{mark}{}{}", text.trim(), &line.text[whole.len()..]);
            } else {
                let is_another_number =
                    is_on_a_new_line && line.text.ends_with(char::is_numeric) && digits > 0;
                if is_another_number {
                    line.text.push(';');
                }
                line.push(text);
            }
            is_on_a_new_line &= text.trim().is_empty();
            walk.skip_over(node);
        } else if node != element {
            is_on_a_new_line |= layout(node) == Layout::Block;
            match layout(node) {
                Layout::Hidden => walk.skip_over(node),
                _ if skips_struck && is_struck(node) => {
                    line.widen_gap(Gap::Space);
                    walk.skip_over(node);
                }
                // Two prices side by side are two elements, whatever their layout.
                Layout::Inline
                    if line.text.ends_with(char::is_numeric) && !lacks_cents(&line.text) =>
                {
                    line.widen_gap(Gap::BetweenDigits)
                }
                shown => line.widen_gap(Gap::around(shown)),
            }
        }
    }
    line.text
}

/// Whether one of the two elements nearest around this text, and inside `price`, calls it cents.
fn is_marked_as_cents(text: Node<'_>, price: Node<'_>) -> bool {
    successors(text.parent(), |inner| inner.parent())
        .take(2)
        .take_while(|outer| *outer != price)
        .any(holds_cents)
}

fn holds_cents(element: Node<'_>) -> bool {
    let class = element
        .attribute("class")
        .unwrap_or_default()
        .to_ascii_lowercase();
    matches!(element.name(), "sup" | "sub" | "small")
        || ["cents", "decimal", "fraction", "mantissa", "pence"]
            .iter()
            .any(|word| class.contains(word))
}

/// Whether the text ends in a whole number.
fn lacks_cents(text: &str) -> bool {
    let before = text.trim_end_matches(|c: char| c.is_ascii_digit());
    let digits = text.len() - before.len();
    digits > 0 && (digits == 3 || !before.ends_with(['.', ',']))
}
