//! Parsers for option values.

use std::net::{SocketAddr, ToSocketAddrs};
use std::time::Duration;

use surefetch_job::{Separator, parse_duration};

/// `90` (seconds), `1.5s`, `250ms`, `2m` or `7d`.
pub fn duration(text: &str) -> Result<Duration, String> {
    parse_duration(text).map_err(|bad| bad.to_string())
}

/// `600/min`, `10/s` or `1000/h`.
pub fn rate(text: &str) -> Result<(u32, Duration), String> {
    const FORM: &str = "write a rate as 600/min, 10/s or 1000/h";
    let (requests, per) = text.split_once('/').ok_or(FORM)?;
    let requests = requests.trim().parse().map_err(|_| FORM)?;
    let per = if per.starts_with(|c: char| c.is_ascii_digit()) {
        per.into()
    } else {
        format!("1{per}")
    };
    Ok((requests, duration(&per).map_err(|_| FORM)?))
}

/// `1048576`, `500kB` or `64MiB`.
pub fn size(text: &str) -> Result<usize, String> {
    const FORM: &str = "write a size as 1048576 (bytes), 500kB or 64MiB";
    let size: bytesize::ByteSize = text.parse().map_err(|_| FORM)?;
    size.as_u64().try_into().map_err(|_| FORM.into())
}

pub fn share(text: &str) -> Result<f64, String> {
    match text.parse() {
        Ok(share) if (0.0..=1.0).contains(&share) => Ok(share),
        _ => Err("write a share from 0 to 1, as 0.25".into()),
    }
}

/// `127.0.0.1:8080`, `localhost:8080`, or a port on loopback.
pub fn address(text: &str) -> Result<SocketAddr, String> {
    const FORM: &str = "write an address as 127.0.0.1:8080";
    if let Ok(port) = text.trim_start_matches(':').parse() {
        return Ok(SocketAddr::from(([127, 0, 0, 1], port)));
    }
    // IPv4 addresses sort first.
    text.to_socket_addrs()
        .map_err(|_| FORM)?
        .min()
        .ok_or(FORM.into())
}

pub fn name_and_value(text: &str) -> Result<(String, String), String> {
    match text.split_once('=') {
        Some((name, value)) if !name.trim().is_empty() => Ok((name.trim().into(), value.into())),
        _ => Err("write it as NAME=VALUE".into()),
    }
}

/// The message leaves the header out, since it may be a secret.
pub fn header(text: &str) -> Result<(String, String), String> {
    let (name, value) = text
        .split_once(':')
        .ok_or("write a header as -H 'Name: value'")?;
    Ok((name.trim().into(), value.trim().into()))
}

pub fn separator(text: &str) -> Result<Separator, String> {
    match text.as_bytes() {
        b"none" => Ok(Separator::None),
        b"tab" | br"\t" => Ok(Separator::Byte(b'\t')),
        [byte] if !b"\"\r\n".contains(byte) => Ok(Separator::Byte(*byte)),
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
