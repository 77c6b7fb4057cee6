//! Diagnostics through `tracing`: to standard error on request, and to a file in background processes.

use std::io::{self, Write};
use std::sync::{Mutex, OnceLock};

use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use super::error::{Code, Result};
use super::secrets::Secrets;
use super::text::printable;

const VARIABLE: &str = "ERRAND_LOG";

/// What `-v` asked for.
static VERBOSE_LEVEL: OnceLock<Level> = OnceLock::new();

/// The filter for a command that was given `-v` this many times. That wins over `ERRAND_LOG`.
pub fn filter_for_command(verbosity: u8) -> Result<Option<Targets>> {
    let level = match verbosity {
        0 => return filter_from_environment(),
        1 => Level::DEBUG,
        _ => Level::TRACE,
    };
    Ok(Some(filter_at(*VERBOSE_LEVEL.get_or_init(|| level))))
}

/// A background process always logs. The command that started it has checked the variable.
pub fn filter_for_background() -> Targets {
    filter_from_environment().ok().flatten().unwrap_or_else(|| filter_at(Level::INFO))
}

/// Passes `-v` on to the processes that this one starts.
pub fn variable_for_children() -> Option<(&'static str, &'static str)> {
    VERBOSE_LEVEL.get().map(|level| (VARIABLE, level.as_str()))
}

/// What `ERRAND_LOG` asks for, if it is set. A bare level covers errand, and not its libraries.
fn filter_from_environment() -> Result<Option<Targets>> {
    let asked = std::env::var(VARIABLE).unwrap_or_default();
    if asked.trim().is_empty() {
        return Ok(None);
    } else if let Ok(level) = asked.parse::<Level>() {
        return Ok(Some(filter_at(level)));
    }
    let invalid = || {
        Code::Config
            .error(format!("{VARIABLE} cannot be {asked:?}"))
            .hint("give a level, such as debug, or MODULE=LEVEL pairs, such as errand::git=trace")
    };
    // The library would take a misspelt level for a module's name.
    if asked != "off" && !asked.contains('=') {
        return Err(invalid());
    }
    asked.parse().map(Some).map_err(|error| invalid().because(error))
}

fn filter_at(level: Level) -> Targets {
    Targets::new().with_target("errand", level)
}

/// Sends this process's log to `sink`. Only the first call counts.
pub fn start(filter: Targets, sink: impl Write + Send + 'static) {
    let writer = Mutex::new(Redacting { sink, secrets: Secrets::from_environment() });
    let lines = tracing_subscriber::fmt::layer().with_writer(writer).log_internal_errors(false);
    let _ = tracing_subscriber::registry().with(lines).with(filter).try_init();
}

/// Each write is one whole entry, so a credential is never cut in two.
struct Redacting<W> {
    sink: W,
    secrets: Secrets,
}

impl<W: Write> Write for Redacting<W> {
    fn write(&mut self, entry: &[u8]) -> io::Result<usize> {
        let text = String::from_utf8_lossy(entry);
        self.sink.write_all(printable(&self.secrets.hide(&text)).as_bytes())?;
        Ok(entry.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.sink.flush()
    }
}

/// For a step whose failure costs nothing that the user asked for, such as tidying up.
pub trait OrLog<T> {
    /// Logs a failure as "cannot `action`".
    fn or_log(self, action: &str) -> Option<T>;
}

impl<T, E: std::fmt::Display> OrLog<T> for Result<T, E> {
    fn or_log(self, action: &str) -> Option<T> {
        self.inspect_err(|error| tracing::warn!("cannot {action}: {error}")).ok()
    }
}
