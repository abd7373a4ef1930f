//! A note of a paid submission, written before it is sent, so that the same command never creates a second one.

use std::fs::File;
use std::io::{Read, Write};
use std::time::Duration;

use surefetch_job::StateFolder;

use crate::exit::Failure;

/// By then a submission has ended, with all its retries.
const LONGEST_CALL: Duration = Duration::from_secs(10 * 60);

/// The file holds the idempotency key, and then the id, each on a line. It stays locked while this exists.
pub struct Submitted {
    file: File,
    fingerprint: String,
    pub key: String,
    /// An earlier command wrote the key, and may have been heard.
    pub is_resumed: bool,
    pub id: Option<String>,
}

impl Submitted {
    /// `again` forgets an earlier submission that went through.
    pub fn open(fingerprint: &str, again: bool) -> Result<Submitted, Failure> {
        let folder = StateFolder::open("submissions")?;
        let mut file = File::options()
            .read(true)
            .append(true)
            .create(true)
            .open(folder.file(fingerprint))?;
        file.lock()?;
        let mut text = String::new();
        file.read_to_string(&mut text)?;
        let mut lines = text
            .split_inclusive('\n')
            .filter_map(|line| line.strip_suffix('\n'))
            .map(String::from);
        match (lines.next(), lines.next()) {
            (Some(key), id) if !again || id.is_none() => Ok(Submitted {
                file,
                fingerprint: fingerprint.into(),
                key,
                is_resumed: true,
                id,
            }),
            _ => {
                let mut submitted = Submitted {
                    file,
                    fingerprint: fingerprint.into(),
                    key: String::new(),
                    is_resumed: false,
                    id: None,
                };
                submitted.take_new_key()?;
                Ok(submitted)
            }
        }
    }

    /// Whether the call that first used the key cannot still be running.
    pub fn is_long_ago(&self) -> bool {
        let written = self
            .file
            .metadata()
            .and_then(|metadata| metadata.modified());
        written.is_ok_and(|written| written.elapsed().is_ok_and(|age| age > LONGEST_CALL))
    }

    pub fn take_new_key(&mut self) -> Result<(), Failure> {
        self.key = format!("surefetch-{}-{:016x}", self.fingerprint, fastrand::u64(..));
        self.is_resumed = false;
        self.file.set_len(0)?;
        writeln!(self.file, "{}", self.key).and_then(|()| self.file.sync_all())?;
        Ok(())
    }

    pub fn accepted(mut self, id: &str) -> Result<(), Failure> {
        if self.id.is_none() {
            writeln!(self.file, "{id}").and_then(|()| self.file.sync_all())?;
        }
        Ok(())
    }
}
