//! A page's text as a string whose characters stay outside Node's heap, where the collector would copy them twice.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};

use napi::{Env, JsString, JsStringLatin1, JsStringUtf16};

/// A shorter text is cheaper to copy into the heap.
const SHORTEST_EXTERNAL: usize = 4 << 10;

thread_local! {
    /// The bytes that were freed since this thread's engine was last told, as a negative number.
    static UNREPORTED: Arc<AtomicI64> = Arc::default();
}

/// One string's characters. The engine does not count them by itself, and would see no reason to collect them.
struct Characters<T> {
    units: Vec<T>,
    unreported: Arc<AtomicI64>,
}

impl<T> Characters<T> {
    fn report(env: &Env, units: Vec<T>) -> napi::Result<Characters<T>> {
        let characters = Characters {
            units,
            unreported: UNREPORTED.with(Arc::clone),
        };
        let earlier = characters.unreported.swap(0, Ordering::Relaxed);
        env.adjust_external_memory(earlier + characters.size())?;
        Ok(characters)
    }

    fn size(&self) -> i64 {
        (self.units.capacity() * size_of::<T>()) as i64
    }
}

impl<T> Drop for Characters<T> {
    /// This runs within a collection, where the engine must not be called.
    fn drop(&mut self) {
        self.unreported.fetch_sub(self.size(), Ordering::Relaxed);
    }
}

#[allow(
    unsafe_code,
    reason = "napi's safe constructors do not say when they free a string"
)]
pub fn string_of<'env>(env: &'env Env, text: &str) -> napi::Result<JsString<'env>> {
    if text.len() < SHORTEST_EXTERNAL {
        return env.create_string(text);
    }
    if text.is_ascii() {
        let owner = Characters::report(env, Vec::from(text))?;
        let (start, length) = (owner.units.as_ptr(), owner.units.len());
        // SAFETY: `owner` keeps these bytes unchanged and in place until the engine has done with them and drops it.
        let string = unsafe { JsStringLatin1::from_external(env, start, length, owner, |_, _| ()) };
        return Ok(string?.into_value());
    }
    let mut units = vec![0; text.len()];
    let length = encoding_rs::mem::convert_str_to_utf16(text, &mut units);
    let owner = Characters::report(env, units)?;
    let start = owner.units.as_ptr();
    // SAFETY: The same holds here, and `length` is within the units.
    let string = unsafe { JsStringUtf16::from_external(env, start, length, owner, |_, _| ()) };
    Ok(string?.into_value())
}
