//! The flags that make up a message, for `send` and `stream` alike.

use clap::error::ErrorKind;
use clap::{ArgMatches, Args, Command, FromArgMatches};

use super::args::key_value;
use crate::submit::{MessageRequest, PartInput};

#[derive(Args)]
#[command(next_help_heading = "Message")]
struct Flags {
    /// The message's text
    #[arg(help_heading = None)]
    text: Option<String>,
    /// Add a text part
    #[arg(long, value_name = "text=TEXT", value_parser = text_part)]
    part: Vec<String>,
    /// Add a data part
    #[arg(long, value_name = "JSON|@FILE", allow_negative_numbers = true)]
    json_part: Vec<String>,
    /// Add a file: text as text, anything else as bytes, and a URL by reference
    #[arg(long, value_name = "PATH|URL")]
    file: Vec<String>,
    /// Add a file as bytes
    #[arg(long, value_name = "PATH")]
    file_bytes: Vec<String>,
    /// The media type of the file before it
    #[arg(long, value_name = "TYPE")]
    mime: Vec<String>,
    /// Add standard input
    #[arg(long)]
    stdin: bool,
    /// Add to the message's metadata
    #[arg(long, value_name = "NAME=VALUE", value_parser = key_value)]
    metadata: Vec<(String, String)>,
    /// Start the task in this context
    #[arg(long, value_name = "ID")]
    context: Option<String>,
    /// Answer this task
    #[arg(long, value_name = "ID")]
    task: Option<String>,
    /// A media type that you accept in return
    #[arg(long, value_name = "TYPE")]
    accepted_output_mode: Vec<String>,
}

fn text_part(argument: &str) -> Result<String, &'static str> {
    argument.strip_prefix("text=").map(String::from).ok_or("it needs the form text=TEXT")
}

/// Parts keep the order typed, which clap's derived struct would lose.
pub struct MessageArgs(pub MessageRequest);

impl FromArgMatches for MessageArgs {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let flags = Flags::from_arg_matches(matches)?;
        let mut typed = Vec::new();
        for (id, values) in [
            ("text", Vec::from_iter(flags.text)),
            ("part", flags.part),
            ("json_part", flags.json_part),
            ("file", flags.file),
            ("file_bytes", flags.file_bytes),
            ("mime", flags.mime),
            ("stdin", Vec::from_iter(flags.stdin.then(String::new))),
        ] {
            let places = matches.indices_of(id).into_iter().flatten();
            typed.extend(places.zip(values).map(|(place, value)| (place, id, value)));
        }
        typed.sort_unstable();

        let mut parts = Vec::new();
        for (_, id, value) in typed {
            match (id, parts.last_mut()) {
                ("mime", Some(PartInput::File { media_type: unset @ None, .. })) => {
                    *unset = Some(value)
                }
                ("mime", _) => {
                    let message = "--mime must follow a --file or --file-bytes\n\n\
                                   For example: --file notes.txt --mime text/plain";
                    return Err(clap::Error::raw(ErrorKind::ArgumentConflict, message));
                }
                ("file" | "file_bytes", _) => {
                    parts.push(PartInput::File {
                        source: value,
                        always_bytes: id == "file_bytes",
                        media_type: None,
                    });
                }
                ("json_part", _) => parts.push(PartInput::Json(value)),
                ("stdin", _) => parts.push(PartInput::Stdin),
                _ => parts.push(PartInput::Text(value)),
            }
        }
        Ok(Self(MessageRequest {
            parts,
            context: flags.context,
            task: flags.task,
            metadata: flags
                .metadata
                .into_iter()
                .map(|(name, value)| (name, value.into()))
                .collect(),
            accepted_output_modes: flags.accepted_output_mode,
        }))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        *self = Self::from_arg_matches(matches)?;
        Ok(())
    }
}

impl Args for MessageArgs {
    fn augment_args(command: Command) -> Command {
        Flags::augment_args(command)
    }

    fn augment_args_for_update(command: Command) -> Command {
        Flags::augment_args_for_update(command)
    }
}
