//! Keeps the examples in the help and the docs true to the parser.

use std::path::Path;

use clap::error::ErrorKind;
use clap::{Command, CommandFactory};

use super::{Cli, fields};
use crate::base::error::Code;

/// Checks each line that starts with `errand`, and returns how many there were.
fn check(text: &str, place: &str) -> usize {
    let text = text.replace("\\\n", " ");
    let lines = text.lines().map(str::trim_start).filter(|line| line.starts_with("errand "));
    let mut count = 0;
    for line in lines {
        check_line(line, place);
        count += 1;
    }
    count
}

fn check_line(line: &str, place: &str) {
    let is_shell = |word: &String| ["|", ">", "<", "&", "&&", "||"].contains(&word.as_str());
    let words = shlex::Shlex::new(line).take_while(|word| !is_shell(word));
    let words: Vec<_> = words.map(Into::into).collect();
    let error = match fields::parse_with_definition(Cli::command(), &words) {
        // The flags of a definition that the reader is yet to install are unknown here.
        Err(error) => return assert_eq!(error.code, Code::NotFound, "{place}: {line}"),
        Ok(Some(parsed)) => parsed.err(),
        Ok(None) => Cli::command().try_get_matches_from(&words).err(),
    };
    if let Some(error) = error {
        let is_help = matches!(error.kind(), ErrorKind::DisplayHelp | ErrorKind::DisplayVersion);
        assert!(is_help, "{place}: {line}\n{error}");
    }
}

#[test]
fn every_command_has_an_example_that_parses() {
    fn visit(command: &Command, lacking: &mut Vec<String>) {
        let help = command.get_after_help().map(ToString::to_string).unwrap_or_default();
        check(&help, command.get_name());
        if !help.contains("errand ") || command.get_about().is_none() {
            lacking.push(command.get_name().into());
        }
        for command in command.get_subcommands().filter(|command| !command.is_hide_set()) {
            visit(command, lacking);
        }
    }
    let mut cli = Cli::command().disable_help_subcommand(true);
    let mut lacking = Vec::new();
    cli.build();
    visit(&cli, &mut lacking);
    assert_eq!(lacking, [""; 0]);
}

#[test]
fn the_commands_in_the_docs_parse() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let pages = root.join("docs").read_dir().unwrap().map(|entry| entry.unwrap().path());
    let count_in = |page: std::path::PathBuf| {
        let text = std::fs::read_to_string(&page).unwrap();
        let blocks = text.split("```sh\n").skip(1).filter_map(|rest| rest.split("```").next());
        blocks.map(|block| check(block, &page.display().to_string())).sum::<usize>()
    };
    assert!(pages.chain([root.join("README.md")]).map(count_in).sum::<usize>() > 0);
}
