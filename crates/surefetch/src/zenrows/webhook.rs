//! Checks the signature of a Batch or Crawl webhook.

use std::time::{Duration, SystemTime};

use base64::prelude::{BASE64_STANDARD, Engine};
use hmac::{Hmac, KeyInit, Mac};
use secrecy::{ExposeSecret, SecretBox};
use sha2::Sha256;

use crate::error::{Error, ErrorKind};

const TOLERANCE: Duration = Duration::from_secs(300);

/// A signing key. Its `Debug` form leaves the secret out.
#[derive(Debug)]
pub struct SigningKey {
    /// The id that signatures name it by.
    pub kid: String,
    secret: SecretBox<[u8; 32]>,
}

impl SigningKey {
    /// A key from its id and its secret in base64, as ZenRows shows them.
    pub fn new(kid: &str, secret: &str) -> Result<SigningKey, Error> {
        let bytes = BASE64_STANDARD
            .decode(secret.trim())
            .ok()
            .and_then(|bytes| bytes.try_into().ok());
        let bytes =
            bytes.ok_or_else(|| Error::bad_option("a signing secret is 32 bytes in base64"))?;
        Ok(SigningKey {
            kid: kid.into(),
            secret: SecretBox::new(Box::new(bytes)),
        })
    }

    /// The secret in base64, to store somewhere safe.
    pub fn expose_secret(&self) -> String {
        BASE64_STANDARD.encode(self.secret.expose_secret())
    }
}

/// Checks a delivery's `X-Signature` header against its body, exactly as received. Hold both keys during a rotation.
///
/// A signature more than five minutes from `now` is refused. An event can come twice: deduplicate on its `event_id`.
pub fn verify(
    keys: &[SigningKey],
    signature: &str,
    body: &[u8],
    now: SystemTime,
) -> Result<(), Error> {
    let refuse = |why: &str| {
        Error::unsent(
            ErrorKind::Request,
            "BAD_SIGNATURE",
            format!("the webhook's signature {why}"),
        )
    };
    let part = |name: &str| {
        let found = signature
            .split(',')
            .find_map(|part| part.trim().strip_prefix(name)?.strip_prefix('='));
        found.ok_or_else(|| refuse(&format!("has no `{name}`")))
    };
    let time = part("t")?;
    let digest = part("v1")?;
    let kid = part("kid")?;
    let key = keys
        .iter()
        .find(|key| key.kid == kid)
        .ok_or_else(|| refuse("names an unknown key"))?;
    let now = now
        .duration_since(SystemTime::UNIX_EPOCH)
        .unwrap_or_default();
    if !time
        .parse()
        .is_ok_and(|signed| Duration::from_secs(signed).abs_diff(now) <= TOLERANCE)
    {
        return Err(refuse("is too old or too new"));
    }
    let mut mac = Hmac::<Sha256>::new_from_slice(key.secret.expose_secret())
        .expect("HMAC takes a key of any length");
    mac.update(time.as_bytes());
    mac.update(b".");
    mac.update(body);
    mac.verify_slice(&hex::decode(digest).unwrap_or_default())
        .map_err(|_| refuse("does not match the body"))
}

#[cfg(test)]
mod tests {
    use super::*;

    const SIGNED: &str =
        "t=1700000000,v1=0fe3ed8939d65c48d352a3d28c3120ddfd78573cae8744e87e31f11567fc7a75,kid=K1";
    const BODY: &[u8] = br#"{"event_type":"webhook.test"}"#;

    fn check(signature: &str, body: &[u8], now: u64) -> Result<(), String> {
        let other = SigningKey::new("K0", &BASE64_STANDARD.encode([7; 32])).unwrap();
        let keys = [
            other,
            SigningKey::new("K1", "AAECAwQFBgcICQoLDA0ODxAREhMUFRYXGBkaGxwdHh8=").unwrap(),
        ];
        verify(
            &keys,
            signature,
            body,
            SystemTime::UNIX_EPOCH + Duration::from_secs(now),
        )
        .map_err(|e| e.to_string())
    }

    #[test]
    fn only_a_fresh_signature_of_this_body_passes() {
        assert_eq!(check(SIGNED, BODY, 1_700_000_300), Ok(()));
        assert_eq!(check(SIGNED, BODY, 1_699_999_700), Ok(()));
        assert!(
            check(SIGNED, BODY, 1_700_000_301)
                .unwrap_err()
                .contains("too old")
        );
        assert!(
            check(SIGNED, BODY, 1_699_999_699)
                .unwrap_err()
                .contains("too new")
        );
        assert!(
            check(SIGNED, b"{}", 1_700_000_000)
                .unwrap_err()
                .contains("does not match")
        );
        assert!(
            check(&SIGNED.replace("K1", "K0"), BODY, 1_700_000_000)
                .unwrap_err()
                .contains("does not match")
        );
        assert!(
            check(&SIGNED.replace("K1", "K2"), BODY, 1_700_000_000)
                .unwrap_err()
                .contains("unknown key")
        );
        assert!(check("t=1700000000,v1=,kid=K1", BODY, 1_700_000_000).is_err());
        assert!(check("", BODY, 1_700_000_000).is_err());
    }

    #[test]
    fn a_secret_of_another_length_is_refused() {
        assert!(SigningKey::new("K", "").is_err() && SigningKey::new("K", "AAEC").is_err());
    }
}
