//! Ctrl-C, SIGTERM and a closed terminal: the first signal asks to stop, the second insists.

use std::io;

use surefetch::CancellationToken;

use crate::console;
use crate::exit::Exit;

/// Calls `stop` at the first signal, with this message, and `abort` at the second.
pub fn watch(
    stop: impl FnOnce() + Send + 'static,
    abort: impl FnOnce() + Send + 'static,
    message: &'static str,
) -> io::Result<()> {
    let mut interrupts = Interrupts::listen()?;
    let hangup = hangup()?;
    tokio::spawn(async move {
        tokio::select! {
            () = interrupts.next() => {}
            () = hangup => {}
        }
        stop();
        console::say(message);
        // A closed terminal sends its hangup twice, once itself and once through the shell, so that never insists.
        interrupts.next().await;
        abort();
        console::say("Stopping at once.");
    });
    Ok(())
}

/// From now on a signal ends the process. It is for work that loses nothing by that, such as writing results.
pub fn exit_at_next(message: &'static str) -> io::Result<()> {
    let exit = move || {
        console::announce(message);
        std::process::exit(Exit::Interrupted as i32);
    };
    watch(exit, || {}, message)
}

#[cfg(unix)]
struct Interrupts(tokio::signal::unix::Signal, tokio::signal::unix::Signal);

#[cfg(windows)]
struct Interrupts(
    tokio::signal::windows::CtrlC,
    tokio::signal::windows::CtrlBreak,
);

impl Interrupts {
    #[cfg(unix)]
    fn listen() -> io::Result<Interrupts> {
        use tokio::signal::unix::{SignalKind, signal};
        Ok(Interrupts(
            signal(SignalKind::interrupt())?,
            signal(SignalKind::terminate())?,
        ))
    }

    #[cfg(windows)]
    fn listen() -> io::Result<Interrupts> {
        use tokio::signal::windows::{ctrl_break, ctrl_c};
        Ok(Interrupts(ctrl_c()?, ctrl_break()?))
    }

    async fn next(&mut self) {
        tokio::select! {
            _ = self.0.recv() => {}
            _ = self.1.recv() => {}
        }
    }
}

/// Ends when the terminal is closed, unless the process was started by `nohup`.
#[cfg(unix)]
fn hangup() -> io::Result<impl Future<Output = ()>> {
    use tokio::signal::unix::{SignalKind, signal};
    let mut hangups = None;
    if !ignores_hangups() {
        hangups = Some(signal(SignalKind::hangup())?);
    }
    Ok(async move {
        match &mut hangups {
            Some(hangups) => drop(hangups.recv().await),
            None => std::future::pending().await,
        }
    })
}

#[cfg(windows)]
fn hangup() -> io::Result<impl Future<Output = ()>> {
    let mut closings = tokio::signal::windows::ctrl_close()?;
    Ok(async move { drop(closings.recv().await) })
}

/// Only Linux shows a signal's disposition to safe code. Elsewhere `nohup` is known by its taking the terminal away.
#[cfg(unix)]
fn ignores_hangups() -> bool {
    use std::io::IsTerminal;
    let Ok(status) = std::fs::read_to_string("/proc/self/status") else {
        return !io::stdout().is_terminal() && !io::stderr().is_terminal();
    };
    let mask = status
        .lines()
        .find_map(|line| line.strip_prefix("SigIgn:"))
        .unwrap_or_default();
    u64::from_str_radix(mask.trim(), 16)
        .is_ok_and(|ignored| ignored & (1 << (libc::SIGHUP - 1)) != 0)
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
