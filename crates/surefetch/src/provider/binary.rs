//! Files that are not text, which a provider that takes every page for text ruins.

use url::Url;

const EXTENSIONS: &[&str] = &[
    "7z", "avi", "avif", "bmp", "bz2", "doc", "docx", "epub", "gif", "gz", "heic", "ico", "jpeg",
    "jpg", "mov", "mp3", "mp4", "ods", "odt", "ogg", "otf", "parquet", "pdf", "png", "ppt", "pptx",
    "rar", "tar", "tgz", "tif", "tiff", "ttf", "wav", "webm", "webp", "woff", "woff2", "xls",
    "xlsx", "xz", "zip",
];
const SAMPLE: usize = 1024;
const REPLACEMENT: &str = "\u{fffd}";

/// Whether a URL's path ends as the name of a file that is not text.
pub fn looks_binary(url: &str) -> bool {
    let Ok(url) = Url::parse(url) else {
        return false;
    };
    let Some((_, extension)) = url.path().rsplit_once('.') else {
        return false;
    };
    EXTENSIONS
        .iter()
        .any(|known| known.eq_ignore_ascii_case(extension))
}

/// Whether these are a file's bytes after they were read as UTF-8, which put U+FFFD for each one that did not fit.
pub(super) fn is_ruined(bytes: &[u8]) -> bool {
    let start = &bytes[..bytes.len().min(SAMPLE)];
    if memchr::memmem::find(start, REPLACEMENT.as_bytes()).is_none() {
        return false;
    }
    let is_markup = start.trim_ascii_start().starts_with(b"<");
    let is_file = start.starts_with(b"%PDF-") || (start.contains(&0) && !is_markup);
    is_file && str::from_utf8(bytes).is_ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_paths_own_ending_counts() {
        assert!(looks_binary("https://shop.example/a/Photo.JPG?w=2"));
        for url in [
            "https://shop.zip",
            "https://shop.example/?f=a.png",
            "https://shop.example/a.png/info",
        ] {
            assert!(!looks_binary(url), "{url}");
        }
    }

    #[test]
    fn a_file_is_ruined_only_once_it_has_been_read_as_text() {
        for file in [
            &b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR"[..],
            b"\xff\xd8\xff\xe0\0\x10JFIF",
            b"%PDF-1.7\n%\xe2\xe3\xcf\xd3",
        ] {
            assert!(!is_ruined(file) && is_ruined(String::from_utf8_lossy(file).as_bytes()));
        }
        for sound in [
            "<p>Caf\u{fffd}\0</p>".as_bytes(),
            "Caf\u{fffd}".as_bytes(),
            b"\0\xef\xbf\xbd\xff",
        ] {
            assert!(!is_ruined(sound));
        }
    }
}
