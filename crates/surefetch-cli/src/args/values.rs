//! Parsers for option values.

use std::net::{SocketAddr, ToSocketAddrs};
use std::time::Duration;

use jiff::{Span, SpanRelativeTo};

/// `90` (seconds), `1.5s`, `250ms`, `2m` or `7d`.
pub fn duration(text: &str) -> Result<Duration, String> {
    let text = text.trim();
    let with_unit = if text.ends_with(|c: char| c.is_ascii_digit()) {
        format!("{text}s")
    } else {
        text.to_lowercase()
    };
    let span = with_unit
        .parse::<Span>()
        .and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours()));
    span.ok()
        .and_then(|span| span.try_into().ok())
        .ok_or_else(|| "write a duration as 90 (seconds), 1.5s, 250ms, 2m or 7d".into())
}

/// `600/min`, `10/s` or `1000/h`.
pub fn rate(text: &str) -> Result<(u32, Duration), String> {
    let parts = text.split_once('/').and_then(|(requests, per)| {
        let per = if per.starts_with(|c: char| c.is_ascii_digit()) {
            per.into()
        } else {
            format!("1{per}")
        };
        Some((requests.trim().parse().ok()?, duration(&per).ok()?))
    });
    parts.ok_or_else(|| "write a rate as 600/min, 10/s or 1000/h".into())
}

/// `1048576`, `500kB` or `64MiB`.
pub fn size(text: &str) -> Result<usize, String> {
    let bytes = text
        .parse::<bytesize::ByteSize>()
        .ok()
        .and_then(|size| size.as_u64().try_into().ok());
    bytes.ok_or_else(|| "write a size as 1048576 (bytes), 500kB or 64MiB".into())
}

pub fn share(text: &str) -> Result<f64, String> {
    text.parse()
        .ok()
        .filter(|share| (0.0..=1.0).contains(share))
        .ok_or_else(|| "write a share from 0 to 1, as 0.25".into())
}

/// `127.0.0.1:8080`, `localhost:8080`, or a port on loopback.
pub fn address(text: &str) -> Result<SocketAddr, String> {
    let on_loopback = text
        .trim_start_matches(':')
        .parse()
        .ok()
        .map(|port: u16| ([127, 0, 0, 1], port).into());
    on_loopback
        .or_else(|| text.to_socket_addrs().ok()?.min())
        .ok_or_else(|| "write an address as 127.0.0.1:8080".into())
}

pub fn name_and_value(text: &str) -> Result<(String, String), String> {
    let pair = text
        .split_once('=')
        .filter(|(name, _)| !name.trim().is_empty());
    pair.map(|(name, value)| (name.trim().into(), value.into()))
        .ok_or_else(|| "write it as NAME=VALUE".into())
}

#[derive(Clone, Copy)]
pub struct Separator(pub Option<u8>);

pub fn separator(text: &str) -> Result<Separator, String> {
    match text.as_bytes() {
        b"none" => Ok(Separator(None)),
        b"tab" | br"\t" => Ok(Separator(Some(b'\t'))),
        [byte] if !b"\"\r\n".contains(byte) => Ok(Separator(Some(*byte))),
        _ => Err("write one character, `tab` or `none`".into()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_and_rates() {
        let cases = [
            ("90", 90_000),
            ("1.5", 1500),
            ("1.5s", 1500),
            ("250ms", 250),
            ("2m", 120_000),
            ("7d", 604_800_000),
        ];
        for (text, ms) in cases {
            assert_eq!(duration(text), Ok(Duration::from_millis(ms)), "{text}");
        }
        for text in ["", "-1", "NaN", "inf", "1e400", "soon", "1 month"] {
            assert!(duration(text).is_err(), "{text}");
        }
        assert_eq!(rate("600/min"), Ok((600, Duration::from_secs(60))));
        assert_eq!(rate("5/10s"), Ok((5, Duration::from_secs(10))));
        assert!(rate("600").is_err() && rate("1.5/min").is_err());
    }

    proptest::proptest! {
        #![proptest_config(proptest::test_runner::Config { rng_seed: proptest::test_runner::RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn any_text_is_read_or_refused_with_an_example(text in "[0-9]{0,25}[./ -]?[0-9a-zµ/]{0,6}|\\PC{0,12}") {
            for refusal in [duration(&text).err(), rate(&text).err(), size(&text).err(), share(&text).err()].into_iter().flatten() {
                proptest::prop_assert!(refusal.starts_with("write a"));
            }
        }
    }
}
