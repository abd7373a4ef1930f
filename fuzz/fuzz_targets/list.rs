//! Any bytes as a user's list. It is refused, or gives the same rows each time that it is read.
#![no_main]

use surefetch_job::{InputError, List, ReadOptions};

fn urls(list: &List) -> Option<Vec<String>> {
    let mut urls = Vec::new();
    let read = list.read(|row| {
        urls.push(row.url);
        Ok::<_, InputError>(())
    });
    read.ok().map(|_| urls)
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, bytes).unwrap();
    if let Ok(list) = List::open(file.path(), &ReadOptions::default()) {
        assert_eq!(urls(&list), urls(&list));
    }
});
