//! A note of a paid submission, written before it is sent, so that the same command never creates a second one.

use std::fs::File;
use std::io::{Read, Write};

use surefetch_job::StateFolder;

use crate::exit::Failure;

/// The file holds the idempotency key, and then the id, each on a line. It stays locked while this exists.
pub struct Submitted {
    file: File,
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
                key,
                is_resumed: true,
                id,
            }),
            _ => {
                let key = format!("surefetch-{fingerprint}-{:016x}", fastrand::u64(..));
                file.set_len(0)?;
                writeln!(file, "{key}").and_then(|()| file.sync_all())?;
                Ok(Submitted {
                    file,
                    key,
                    is_resumed: false,
                    id: None,
                })
            }
        }
    }

    pub fn accepted(mut self, id: &str) -> Result<(), Failure> {
        if self.id.is_none() {
            writeln!(self.file, "{id}").and_then(|()| self.file.sync_all())?;
        }
        Ok(())
    }
}
