//! Durations as people write them.

use std::time::Duration;

use jiff::{Span, SpanRelativeTo};

/// Text that is not a duration.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("write a duration as 90 (seconds), 1.5s, 250ms, 2m or 7d")]
pub struct BadDuration;

/// Reads `90` (seconds), `1.5s`, `250ms`, `2m` or `7d`.
pub fn parse_duration(text: &str) -> Result<Duration, BadDuration> {
    let mut text = text.trim().to_lowercase();
    if text.ends_with(|c: char| c.is_ascii_digit()) {
        text.push('s');
    }
    let span: Span = text.parse().map_err(|_| BadDuration)?;
    let signed = span
        .to_duration(SpanRelativeTo::days_are_24_hours())
        .map_err(|_| BadDuration)?;
    signed.try_into().map_err(|_| BadDuration)
}
