//! The terminal. Results go to standard output; logs, progress and messages go to standard error.

use std::io::{self, Write};
use std::sync::{LazyLock, OnceLock};

use clap::{ArgAction, ValueEnum};
use indicatif::{ProgressBar, ProgressDrawTarget};
pub use surefetch_job::Stdout;
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::layer;
use tracing_subscriber::prelude::*;

static LOGS: OnceLock<Logs> = OnceLock::new();
/// Hidden until a run shows it. Everything on standard error is written around it.
static BAR: LazyLock<ProgressBar> = LazyLock::new(ProgressBar::hidden);

#[derive(Clone, Copy, Default, PartialEq, ValueEnum)]
enum LogFormat {
    #[default]
    Text,
    Json,
}

#[derive(Clone, Copy, Default, clap::Args)]
#[command(next_help_heading = "Logs")]
pub struct Logs {
    /// Log each attempt and each call; twice, each retry decision too
    #[arg(short, long, action = ArgAction::Count, global = true, display_order = 900)]
    verbose: u8,
    /// Show errors only
    #[arg(
        short,
        long,
        global = true,
        conflicts_with = "verbose",
        display_order = 901
    )]
    quiet: bool,
    /// The form of everything on standard error
    #[arg(
        long,
        value_enum,
        default_value_t,
        global = true,
        value_name = "FORMAT",
        display_order = 902
    )]
    log_format: LogFormat,
}

impl Logs {
    pub fn start(self) {
        let level = match self.verbose {
            _ if self.quiet => Level::ERROR,
            0 => Level::WARN,
            1 => Level::INFO,
            _ => Level::DEBUG,
        };
        // Other crates' logs hold URLs, and so keys.
        let ours = Targets::new()
            .with_target("surefetch", level)
            .with_target(module_path!(), Level::INFO);
        let layer = layer().with_writer(|| Stderr).with_target(false);
        let layer = if self.log_format == LogFormat::Json {
            layer.json().flatten_event(true).boxed()
        } else {
            layer.boxed()
        };
        tracing_subscriber::registry().with(layer).with(ours).init();
        LOGS.get_or_init(|| self);
    }

    fn get() -> Logs {
        LOGS.get().copied().unwrap_or_default()
    }
}

struct Stderr;

impl Write for Stderr {
    /// A closed standard error must not end a run that is spending money.
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let _ = BAR.suspend(|| io::stderr().write_all(bytes));
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Tells the user something, unless they asked for quiet.
pub fn say(message: impl AsRef<str>) {
    if !Logs::get().quiet {
        announce(message);
    }
}

/// Tells the user something that they cannot do without.
pub fn announce(message: impl AsRef<str>) {
    match Logs::get().log_format {
        LogFormat::Json => tracing::info!("{}", message.as_ref()),
        LogFormat::Text => {
            drop(Stderr.write_all(format!("{}\n", printable(message.as_ref())).as_bytes()))
        }
    }
}

pub fn error(message: &str) {
    match Logs::get().log_format {
        LogFormat::Json => tracing::error!("{message}"),
        LogFormat::Text => announce(format!("error: {message}")),
    }
}

/// Text from a file or a provider must not be able to steer the terminal.
pub fn printable(text: &str) -> String {
    text.replace(|c: char| c.is_control() && c != '\n', " ")
}

/// The progress bar. It draws only on a terminal.
pub fn progress_bar() -> ProgressBar {
    let logs = Logs::get();
    if !logs.quiet && logs.log_format == LogFormat::Text {
        BAR.set_draw_target(ProgressDrawTarget::stderr());
    }
    BAR.clone()
}

pub fn print(bytes: impl AsRef<[u8]>) -> io::Result<()> {
    Stdout
        .write_all(bytes.as_ref())
        .and_then(|()| Stdout.flush())
}

pub fn print_json(value: &impl serde::Serialize) -> io::Result<()> {
    print(json_line(value)?)
}

pub fn json_line(value: &impl serde::Serialize) -> io::Result<Vec<u8>> {
    let mut line = serde_json::to_vec(value)?;
    line.push(b'\n');
    Ok(line)
}

/// A count with its noun.
pub fn count(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
