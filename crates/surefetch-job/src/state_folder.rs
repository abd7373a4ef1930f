//! A place for what must outlive the process and has no file of the user's to sit beside.

use std::path::PathBuf;

use crate::error::{Error, Result};

/// A folder under `SUREFETCH_STATE_DIR`, or else under `surefetch` in the user's local data folder.
pub struct StateFolder(PathBuf);

impl StateFolder {
    /// Opens the folder with this name, creating it if need be.
    pub fn open(name: &str) -> Result<StateFolder> {
        let base = match std::env::var_os("SUREFETCH_STATE_DIR") {
            Some(chosen) => PathBuf::from(chosen),
            None => dirs::data_local_dir()
                .ok_or(Error::NoHomeFolder)?
                .join("surefetch"),
        };
        let path = base.join(name);
        match std::fs::create_dir_all(&path) {
            Ok(()) => Ok(StateFolder(path)),
            Err(source) => Err(Error::StateFolder { path, source }),
        }
    }

    /// The names of its files with this extension, without it, and the newest first.
    pub fn names(&self, extension: &str) -> Result<Vec<String>> {
        let mut files = Vec::new();
        for entry in std::fs::read_dir(&self.0)? {
            let path = entry?.path();
            if let (Some(name), true) = (
                path.file_stem(),
                path.extension().is_some_and(|own| own == extension),
            ) {
                files.push((
                    path.metadata().and_then(|file| file.modified()).ok(),
                    name.to_string_lossy().into_owned(),
                ));
            }
        }
        files.sort();
        Ok(files.into_iter().rev().map(|(_, name)| name).collect())
    }

    /// The path of a file in the folder.
    pub fn file(&self, name: &str) -> PathBuf {
        self.0.join(name)
    }
}
