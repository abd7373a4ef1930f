//! A moment in the past, as people write it.

use std::fmt;
use std::str::FromStr;

use jiff::civil::{Date, DateTime, Time};
use jiff::tz::TimeZone;
use jiff::{Timestamp, ZonedDateTime};

use super::Millis;
use super::duration::parse_duration;

/// A moment at which to look at a job: `2027-01-31` (the end of that day), `2027-01-31T09:00` (local time),
/// `2027-01-31T09:00:00Z`, or `2d` (that long ago).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct When(pub(crate) Millis);

/// Text that is not a [`When`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "write a date as 2027-01-31, a time as 2027-01-31T09:00 or 2027-01-31T09:00:00Z, or an age as 2d"
)]
pub struct BadWhen;

impl When {
    fn parse(text: &str, now: &ZonedDateTime) -> Option<When> {
        let text = text.trim();
        // A bare number could be a year, a date or seconds.
        if text.bytes().all(|byte| byte.is_ascii_digit()) {
            return None;
        }
        if let Ok(age) = parse_duration(text) {
            return Some(When(
                now.timestamp().checked_sub(age).ok()?.as_millisecond(),
            ));
        }
        let moment = match text.parse::<Timestamp>() {
            Ok(moment) => moment,
            Err(_) => local_moment(text, now.time_zone())?,
        };
        // Records give times in whole seconds, so a record's own time must take that record in.
        let rest_of_second = if moment.subsec_nanosecond() == 0 {
            999
        } else {
            0
        };
        Some(When(moment.as_millisecond() + rest_of_second))
    }
}

fn local_moment(text: &str, zone: &TimeZone) -> Option<Timestamp> {
    let has_time = text.contains(['T', 't', ' ']);
    let local: DateTime = if has_time {
        text.parse().ok()?
    } else {
        text.parse::<Date>().ok()?.to_datetime(Time::MAX)
    };
    zone.to_timestamp(local).ok()
}

impl FromStr for When {
    type Err = BadWhen;

    fn from_str(text: &str) -> Result<When, BadWhen> {
        When::parse(text, &ZonedDateTime::now()).ok_or(BadWhen)
    }
}

impl From<Timestamp> for When {
    fn from(moment: Timestamp) -> When {
        When(moment.as_millisecond())
    }
}

impl fmt::Display for When {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        whole_seconds(self.0).fmt(f)
    }
}

/// A moment as records give it.
pub fn whole_seconds(moment: Millis) -> Timestamp {
    Timestamp::from_second(moment.div_euclid(1000)).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str) -> Option<String> {
        let now = "2027-01-31T12:00:00+02:00[+02:00]".parse().unwrap();
        When::parse(text, &now).map(|when| Timestamp::from_millisecond(when.0).unwrap().to_string())
    }

    #[test]
    fn dates_times_and_ages_are_read_in_local_time() {
        for (text, moment) in [
            ("2027-01-30", "2027-01-30T21:59:59.999Z"),
            (" 2027-01-30 09:00 ", "2027-01-30T07:00:00.999Z"),
            ("2027-01-30T09:00:05", "2027-01-30T07:00:05.999Z"),
            ("2027-01-30T09:00:05Z", "2027-01-30T09:00:05.999Z"),
            ("2027-01-30T09:00:05.25-01:00", "2027-01-30T10:00:05.25Z"),
            ("2d", "2027-01-29T10:00:00Z"),
        ] {
            assert_eq!(read(text).as_deref(), Some(moment), "{text}");
        }
    }

    #[test]
    fn what_could_mean_two_things_is_refused() {
        for text in [
            "",
            "2027",
            "20270130",
            "01/02/2027",
            "30.1.2027",
            "2027-02-30",
            "soon",
        ] {
            assert_eq!(read(text), None, "{text}");
        }
    }
}
