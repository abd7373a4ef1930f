//! Ctrl-C and SIGTERM: the first asks to stop, the second insists.

use std::io;

use surefetch::CancellationToken;

/// Calls `stop` at the first signal, with this message, and `abort` at the second.
pub fn watch(
    stop: impl FnOnce() + Send + 'static,
    abort: impl FnOnce() + Send + 'static,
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
        let mut next_signal = async || {
            tokio::select! {
                _ = interrupt.recv() => {}
                _ = terminate.recv() => {}
            }
        };
        next_signal().await;
        stop();
        crate::console::say(message);
        next_signal().await;
        abort();
        crate::console::say("Stopping at once.");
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

/// The action of cancelling this token.
pub fn cancel(token: &CancellationToken) -> impl FnOnce() + Send + use<> {
    let token = token.clone();
    move || token.cancel()
}
