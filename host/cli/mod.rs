//! The command line: it parses, calls [`Errand`], and renders.

mod args;
mod commands;
#[cfg(test)]
mod examples;
mod fields;
mod follow;
mod interrupts;
mod live;
mod message;
mod output;
mod page;
mod render;
mod tui;
mod updates;
mod verdict;

use std::ffi::OsString;
use std::process::ExitCode;

use clap::error::ErrorKind;
use clap::{ArgAction, ArgMatches, CommandFactory, FromArgMatches, Parser};
use commands::Command;
use output::{Mode, Output};

use crate::app::Errand;
use crate::base::error::{Code, Error, IoContext, Result};
use crate::base::logging;
use crate::disk::home::Home;

#[derive(Parser)]
#[command(
    name = "errand",
    version,
    about,
    max_term_width = 100,
    after_help = "\
Examples:
  errand run review --base main
  errand task list
  errand task artifact export last --output-dir out"
)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// Print one JSON document
    #[arg(long, global = true, help_heading = "Global options")]
    json: bool,
    /// Print one JSON document a line, as things happen
    #[arg(long, global = true, conflicts_with = "json", help_heading = "Global options")]
    ndjson: bool,
    /// Log what errand does to standard error; twice for more
    #[arg(short, long, global = true, action = ArgAction::Count, help_heading = "Global options")]
    verbose: u8,
    /// Use a separate store
    #[arg(
        long,
        global = true,
        env = "ERRAND_PROFILE",
        value_name = "NAME",
        help_heading = "Global options"
    )]
    profile: Option<String>,
}

pub fn main() -> ExitCode {
    let arguments: Vec<OsString> = std::env::args_os().collect();
    let mut output = Output::new(Mode::guess(&arguments));
    match run(&arguments, &mut output) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            if error.code != Code::ClosedPipe {
                output.error(&error);
            }
            error.code.exit_code().into()
        }
    }
}

fn run(arguments: &[OsString], output: &mut Output) -> Result<()> {
    let Some((matches, fields)) = parse(arguments)? else { return Ok(()) };
    let mut cli = Cli::from_arg_matches(&matches).map_err(usage_error)?;
    *output = Output::new(Mode::from_flags(cli.json, cli.ndjson));
    // errand's own processes log to files, and their standard error says why they died.
    if !matches!(cli.command, Command::Internal(_))
        && let Some(filter) = logging::filter_for_command(cli.verbose)?
    {
        logging::start(filter, std::io::stderr());
    }
    if let Command::Run(run) = &mut cli.command {
        run.fields = fields;
    }
    let runtime =
        tokio::runtime::Builder::new_current_thread().enable_all().build().cannot("start")?;
    let open = || {
        let mut errand = Errand::open(Home::locate(cli.profile.as_deref())?)?;
        if output.shows_progress() {
            errand.busy = live::busy;
        }
        Ok(errand)
    };
    let outcome = runtime.block_on(cli.command.run(open, output));
    // A read of standard input may still be blocked, and must not keep the process.
    runtime.shutdown_background();
    outcome
}

type Parsed = (ArgMatches, Vec<(String, String)>);

/// Returns `None` if help or the version was asked for and shown.
fn parse(arguments: &[OsString]) -> Result<Option<Parsed>> {
    let parsed = match Cli::command().try_get_matches_from(arguments) {
        // The flags and help of `run` depend on its definition.
        Err(error)
            if matches!(error.kind(), ErrorKind::UnknownArgument | ErrorKind::DisplayHelp) =>
        {
            fields::parse_with_definition(Cli::command(), arguments)?.unwrap_or(Err(error))
        }
        parsed => parsed.map(|matches| (matches, Vec::new())),
    };
    match parsed {
        Ok(parsed) => Ok(Some(parsed)),
        Err(error) if error.use_stderr() => Err(usage_error(error)),
        Err(help) => {
            let _ = help.print();
            Ok(None)
        }
    }
}

fn usage_error(error: clap::Error) -> Error {
    let text = error.render().to_string();
    match text.strip_prefix("error: ").and_then(|text| text.split_once("\n\n")) {
        Some((message, advice)) => {
            let advice: Vec<_> =
                advice.lines().map(str::trim).filter(|line| !line.is_empty()).collect();
            Code::Usage.error(message).hint(advice.join("\n"))
        }
        None => Code::Usage.error(format!("a command is needed\n\n{}", text.trim_end())),
    }
}
