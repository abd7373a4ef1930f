//! Counts a page's text without parsing it. This is all that an ordinary page costs.

use memchr::{memchr, memchr_iter, memmem};

/// How many characters lie outside tags, scripts and styles, without white space. It stops counting at `enough`.
pub(super) fn count_text(html: &[u8], enough: usize) -> usize {
    let mut count = 0;
    let mut rest = html;
    while count < enough && !rest.is_empty() {
        let text_end = if rest[0] == b'<' {
            0
        } else {
            memchr(b'<', rest).unwrap_or(rest.len())
        };
        count += rest[..text_end]
            .iter()
            .filter(|byte| begins_a_character(**byte))
            .count();
        rest = &rest[text_end..];
        rest = &rest[markup_length(rest).unwrap_or(rest.len())..];
    }
    count
}

fn begins_a_character(byte: u8) -> bool {
    byte > b' ' && byte & 0xc0 != 0x80
}

/// The length of the tag or comment that `html` begins with, and of the code that such a tag opens.
fn markup_length(html: &[u8]) -> Option<usize> {
    match html.get(1)?.to_ascii_lowercase() {
        b'!' if html.starts_with(b"<!--") => Some(memmem::find(html, b"-->")? + 3),
        b's' if begins_with(&html[1..], b"script") => end_tag(html, b"/script"),
        b's' if begins_with(&html[1..], b"style") => end_tag(html, b"/style"),
        _ => tag_length(html),
    }
}

fn begins_with(bytes: &[u8], word: &[u8]) -> bool {
    bytes
        .get(..word.len())
        .is_some_and(|start| start.eq_ignore_ascii_case(word))
}

fn end_tag(html: &[u8], name: &[u8]) -> Option<usize> {
    memchr_iter(b'<', html).find(|&at| begins_with(&html[at + 1..], name))
}

/// A `>` within an attribute's double quotes does not end the tag.
fn tag_length(html: &[u8]) -> Option<usize> {
    let mut from = 0;
    loop {
        let end = from + memchr(b'>', &html[from..])?;
        let tag = &html[from..end];
        let ends_plainly = tag.len() < 8 || matches!(tag.last(), Some(b'"' | b'/'));
        if ends_plainly || memchr_iter(b'"', tag).count().is_multiple_of(2) {
            return Some(end + 1);
        }
        from = end + memchr(b'"', &html[end..])? + 1;
    }
}
