//! Ctrl-C and SIGTERM: the first asks to stop, the second insists.

use std::io;

use surefetch::CancellationToken;

/// Cancels `stop` at the first signal, with this message, and `abort` at the second.
pub fn watch(
    stop: CancellationToken,
    abort: CancellationToken,
    message: &'static str,
) -> io::Result<()> {
    #[cfg(unix)]
    let (mut interrupt, mut terminate) = {
        use tokio::signal::unix::{SignalKind, signal};
        (
            signal(SignalKind::interrupt())?,
            signal(SignalKind::terminate())?,
        )
    };
    #[cfg(windows)]
    let (mut interrupt, mut terminate) = (
        tokio::signal::windows::ctrl_c()?,
        tokio::signal::windows::ctrl_break()?,
    );
    tokio::spawn(async move {
        for (token, message) in [(stop, message), (abort, "Stopping at once.")] {
            tokio::select! {
                _ = interrupt.recv() => {}
                _ = terminate.recv() => {}
            }
            token.cancel();
            crate::console::say(message);
        }
    });
    Ok(())
}

/// Makes a write past `ulimit -f` an error, handled as a full disk is, and not the end of the process.
pub fn survive_file_size_limit() -> io::Result<()> {
    #[cfg(unix)]
    drop(tokio::signal::unix::signal(
        tokio::signal::unix::SignalKind::from_raw(libc::SIGXFSZ),
    )?);
    Ok(())
}
