//! Where records go. A file appears whole or not at all.

use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::str::FromStr;

use atomic_write_file::AtomicWriteFile;

use crate::error::{Error, Result};

const INDEX: &str = "index.jsonl";
const MOST_LINKS: usize = 40;

/// Where records go: `.jsonl`, `.csv`, `.tsv`, `.xlsx`, a folder (ending in `/`), or `-` for JSON Lines on standard output.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Output {
    /// JSON Lines on standard output.
    Stdout,
    /// JSON Lines in a file.
    JsonLines(PathBuf),
    /// The input's table, with fields, outcome, error and charge added.
    Csv(PathBuf),
    /// The same as an xlsx workbook.
    Workbook(PathBuf),
    /// A file for each page, and `index.jsonl`.
    Folder(PathBuf),
}

impl FromStr for Output {
    type Err = Error;

    fn from_str(text: &str) -> Result<Output> {
        let path = PathBuf::from(text);
        match path
            .extension()
            .map(|extension| extension.to_string_lossy().to_lowercase())
            .as_deref()
        {
            _ if text == "-" => Ok(Output::Stdout),
            _ if text.ends_with(std::path::is_separator) || path.is_dir() => {
                Ok(Output::Folder(path))
            }
            Some("jsonl" | "ndjson") => Ok(Output::JsonLines(path)),
            Some("xlsx") => Ok(Output::Workbook(path)),
            Some("csv" | "tsv") => Ok(Output::Csv(path)),
            _ => Err(Error::UnknownOutput),
        }
    }
}

impl Output {
    /// The file that holds the records.
    pub fn file(&self) -> Option<PathBuf> {
        match self {
            Output::Stdout => None,
            Output::JsonLines(path) | Output::Csv(path) | Output::Workbook(path) => {
                Some(path.clone())
            }
            Output::Folder(folder) => Some(folder.join(INDEX)),
        }
    }

    /// Refuses an output that cannot be written, or that is one of the `protected` files.
    pub fn check<'a>(&self, protected: impl IntoIterator<Item = &'a Path>) -> Result<()> {
        match self.file() {
            Some(path) => check_file(&path, protected),
            None => Ok(()),
        }
    }

    /// Writes one whole file in place of `path`.
    pub fn write_file(path: &Path, bytes: &[u8]) -> Result<()> {
        Ok(replace(path, bytes)?)
    }

    /// Refuses a path for [`Output::write_file`] before anything is bought for it.
    pub fn check_file(path: &Path) -> Result<()> {
        check_file(path, [])
    }
}

fn check_file<'a>(path: &Path, protected: impl IntoIterator<Item = &'a Path>) -> Result<()> {
    if is_device(path) {
        return Ok(());
    }

    // Opening the job's file here would drop SQLite's locks on it, so only the paths are compared.
    let real = path.canonicalize().ok();
    if real.is_some()
        && protected
            .into_iter()
            .any(|other| other.canonicalize().ok() == real)
    {
        return Err(Error::WouldReplace(path.into()));
    }
    let beside = if path.is_dir() {
        Err(io::ErrorKind::IsADirectory.into())
    } else {
        draft_of(path).map(drop)
    };
    beside.map_err(|cause| match cause.kind() {
        io::ErrorKind::StorageFull => cause.into(),
        _ => Error::CannotCreate {
            path: path.into(),
            source: cause,
        },
    })
}

fn is_device(path: &Path) -> bool {
    path.metadata()
        .is_ok_and(|found| !found.is_file() && !found.is_dir())
}

fn replace(path: &Path, bytes: &[u8]) -> io::Result<()> {
    // A rename would put a plain file in the place of `/dev/null` or a pipe.
    if is_device(path) {
        return std::fs::write(path, bytes);
    }
    let mut file = draft_of(path)?;
    file.write_all(bytes)?;
    file.commit()
}

/// The file that will take this one's place and permissions. On Linux it has no name until then, so a kill leaves
/// nothing behind.
fn draft_of(path: &Path) -> io::Result<AtomicWriteFile> {
    let target = behind_links(path)?;
    if let Some(folder) = target.parent() {
        std::fs::create_dir_all(folder)?;
    }
    AtomicWriteFile::open(target)
}

/// Where a path leads, whether or not a file is there yet.
fn behind_links(path: &Path) -> io::Result<PathBuf> {
    let mut path = std::path::absolute(path)?;
    for _ in 0..MOST_LINKS {
        let Ok(target) = path.read_link() else {
            return Ok(path);
        };
        path.pop();
        path.push(target);
    }
    Err(io::Error::other("its symbolic links form a loop"))
}

/// Standard output for a reader that may leave early, as `head` does. That is no error.
#[derive(Clone, Copy, Debug)]
pub struct Stdout;

impl Write for Stdout {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        unless_reader_left(io::stdout().write_all(bytes))?;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        unless_reader_left(io::stdout().flush())
    }
}

fn unless_reader_left(written: io::Result<()>) -> io::Result<()> {
    match written {
        Err(cause) if cause.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        other => other,
    }
}

/// Gives `write` the output's stream, and puts a file in its place only if that succeeds.
pub(crate) fn write_to<T>(
    output: Option<&Output>,
    write: impl FnOnce(&mut dyn Write) -> Result<T>,
) -> Result<T> {
    let buffered = |out: &mut dyn Write| -> Result<T> {
        let mut out = BufWriter::with_capacity(64 << 10, out);
        let written = write(&mut out)?;
        out.flush()?;
        Ok(written)
    };
    match output.map(Output::file) {
        None => buffered(&mut io::sink()),
        Some(None) => buffered(&mut Stdout),
        Some(Some(path)) if is_device(&path) => buffered(&mut std::fs::File::create(path)?),
        Some(Some(path)) => {
            let mut file = draft_of(&path)?;
            let written = buffered(&mut file)?;
            file.commit()?;
            Ok(written)
        }
    }
}
