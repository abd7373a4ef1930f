//! The periods of a job that buys each page once in each.

use std::str::FromStr;
use std::time::Duration;

use jiff::Timestamp;
use jiff::tz::{Offset, TimeZone};

use super::Millis;
use super::duration::parse_duration;

const HOUR: Millis = 60 * 60 * 1000;
const DAY: Millis = 24 * HOUR;
/// 5 January 1970 was the first Monday, so weeks that are counted from it begin on Mondays.
const FIRST_MONDAY: Millis = 4 * DAY;

/// How long a period is: `1h`, `6h`, `1d`, `1w` or `15m`.
///
/// Whole hours, days and weeks follow the local calendar, and weeks begin on Monday. Other lengths count from the
/// Unix epoch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Every(pub(crate) Millis);

/// A length that no period can have.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("write a period above 0 and up to 366 days, as 15m, 6h, 1d, 1w or 30d")]
pub struct BadEvery;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Period {
    pub start: Millis,
    pub end: Millis,
}

impl TryFrom<Duration> for Every {
    type Error = BadEvery;

    fn try_from(length: Duration) -> Result<Every, BadEvery> {
        match Millis::try_from(length.as_millis()) {
            Ok(length) if (1..=366 * DAY).contains(&length) => Ok(Every(length)),
            _ => Err(BadEvery),
        }
    }
}

impl FromStr for Every {
    type Err = BadEvery;

    fn from_str(text: &str) -> Result<Every, BadEvery> {
        // Whoever means a day by `1`, or a month by `1M`, would pay for the whole list at every start.
        if text
            .trim_end()
            .ends_with(|last: char| last.is_ascii_digit() || last == 'M')
        {
            return Err(BadEvery);
        }
        parse_duration(text).map_err(|_| BadEvery)?.try_into()
    }
}

impl Every {
    /// The period that `now` lies in.
    pub(crate) fn period_at(self, now: Millis, zone: &TimeZone) -> Period {
        let length = self.0;
        if length % HOUR != 0 {
            let start = now - now.rem_euclid(length);
            return Period {
                start,
                end: start + length,
            };
        }
        let offset = Millis::from(zone.to_offset(timestamp(now)).seconds()) * 1000;
        let on_the_clock = now + offset;
        let into_period = (on_the_clock - FIRST_MONDAY).rem_euclid(length);
        if length == HOUR {
            // The hour that the clocks repeat in autumn is two periods.
            return Period {
                start: now - into_period,
                end: now - into_period + HOUR,
            };
        }
        let start = on_the_clock - into_period;
        Period {
            start: moment_of(start, zone),
            end: moment_of(start + length, zone),
        }
    }
}

fn timestamp(moment: Millis) -> Timestamp {
    Timestamp::from_millisecond(moment).unwrap_or_default()
}

/// The moment at which the zone's clocks show this reading.
fn moment_of(on_the_clock: Millis, zone: &TimeZone) -> Millis {
    let reading = Offset::UTC.to_datetime(timestamp(on_the_clock));
    zone.to_timestamp(reading)
        .map_or(on_the_clock, |moment| moment.as_millisecond())
}

#[cfg(test)]
mod tests {
    use super::*;

    const BERLIN: &str = "CET-1CEST,M3.5.0,M10.5.0/3";

    fn period(every: &str, now: &str, zone: &str) -> String {
        let now = now.parse::<Timestamp>().unwrap().as_millisecond();
        let period = every
            .parse::<Every>()
            .unwrap()
            .period_at(now, &TimeZone::posix(zone).unwrap());
        assert!((period.start..period.end).contains(&now));
        format!(
            "{} for {} h",
            timestamp(period.start),
            (period.end - period.start) as f64 / HOUR as f64
        )
    }

    #[test]
    fn hours_days_and_weeks_follow_the_local_calendar() {
        for (every, now, zone, expected) in [
            (
                "1d",
                "2027-01-06T23:30Z",
                BERLIN,
                "2027-01-06T23:00:00Z for 24 h",
            ),
            (
                "24h",
                "2027-01-06T22:59Z",
                BERLIN,
                "2027-01-05T23:00:00Z for 24 h",
            ),
            (
                "6h",
                "2027-01-06T12:00Z",
                BERLIN,
                "2027-01-06T11:00:00Z for 6 h",
            ),
            (
                "1w",
                "2027-01-10T22:00Z",
                BERLIN,
                "2027-01-03T23:00:00Z for 168 h",
            ),
            (
                "7d",
                "2027-01-11T00:00Z",
                "UTC0",
                "2027-01-11T00:00:00Z for 168 h",
            ),
            (
                "1h",
                "2027-01-06T12:10Z",
                "IST-5:30",
                "2027-01-06T11:30:00Z for 1 h",
            ),
            (
                "90m",
                "2027-01-06T02:00Z",
                BERLIN,
                "2027-01-06T01:30:00Z for 1.5 h",
            ),
        ] {
            assert_eq!(period(every, now, zone), expected, "{every} at {now}");
        }
    }

    #[test]
    fn a_change_of_the_clocks_neither_skips_nor_repeats_a_day() {
        assert_eq!(
            period("1d", "2027-03-28T12:00Z", BERLIN),
            "2027-03-27T23:00:00Z for 23 h"
        );
        assert_eq!(
            period("1d", "2027-10-31T22:30Z", BERLIN),
            "2027-10-30T22:00:00Z for 25 h"
        );
        assert_eq!(
            period("1h", "2027-10-31T00:30Z", BERLIN),
            "2027-10-31T00:00:00Z for 1 h"
        );
        assert_eq!(
            period("1h", "2027-10-31T01:30Z", BERLIN),
            "2027-10-31T01:00:00Z for 1 h"
        );
    }

    #[test]
    fn a_period_has_a_length() {
        assert!("366d".parse::<Every>().is_ok());
        for text in ["1", "1M", "0d", "367d", "1 month", "-1d"] {
            assert_eq!(text.parse::<Every>(), Err(BadEvery), "{text}");
        }
    }
}
