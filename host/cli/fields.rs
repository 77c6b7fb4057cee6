//! A definition's payload fields, as flags of `errand run`.

use std::ffi::OsString;

use clap::{Arg, ArgAction, ArgMatches, Args, Command};
use serde_json::Value;

use super::Parsed;
use super::commands::Run;
use crate::base::error::Result;
use crate::base::text::{one_line, printable};
use crate::disk::home::Home;
use crate::plugin::{Catalog, TaskSpec};

const ID_PREFIX: &str = "field:";

/// Parses again with the flags of the definition named. `None` if the arguments name none.
pub fn parse_with_definition(
    cli: Command,
    arguments: &[OsString],
) -> Result<Option<clap::error::Result<Parsed>>> {
    let lenient = cli
        .clone()
        .ignore_errors(true)
        .disable_help_flag(true)
        .try_get_matches_from(arguments)
        .ok();
    let run = lenient.as_ref().and_then(|matches| matches.subcommand_matches("run"));
    let Some(id) = run.and_then(|run| run.get_one::<String>("definition")) else { return Ok(None) };
    let catalog = Catalog::new(Home::locate(None)?.plugins_dir());
    let task = catalog.definition(id)?.spec;

    let global_flags: Vec<_> = long_flags(&cli).chain(["help".into()]).collect();
    // The usual `run` has its flags only once it is chosen, too late to add to them.
    let run = describe(Run::augment_args(Command::new("run")), task, global_flags);
    let cli = cli.mut_subcommand("run", |_| run);
    Ok(Some(cli.try_get_matches_from(arguments).map(|matches| {
        let run = matches.subcommand_matches("run").expect("as parsed before");
        let settings = field_values(run);
        (matches, settings)
    })))
}

/// Each value that was given for a field, after the field's name.
fn field_values(run: &ArgMatches) -> Vec<(String, String)> {
    let mut values = Vec::new();
    for id in run.ids() {
        let Some(name) = id.as_str().strip_prefix(ID_PREFIX) else { continue };
        for value in run.get_many::<String>(id.as_str()).into_iter().flatten() {
            values.push((name.into(), value.clone()));
        }
    }
    values
}

fn long_flags(command: &Command) -> impl Iterator<Item = String> {
    command.get_arguments().filter_map(|argument| argument.get_long().map(String::from))
}

fn describe(mut run: Command, task: &TaskSpec, mut taken: Vec<String>) -> Command {
    taken.extend(long_flags(&run));
    let mut notes = vec![format!("Authority: {}", task.authority)];
    let mut note = |name: &str, text: Option<String>| {
        if let Some(text) = text
            && !text.is_empty()
        {
            notes.push(format!("{name}: {}", one_line(&text, 2000)));
        }
    };
    note("Network", Some(task.network.to_string()));
    note("Reads", Some(task.reads.join(", ")));
    note("Steps", Some(task.steps.join(", ")));
    note("Done when", task.done_when.clone());
    note("Launch from", task.source.clone());
    note("Starts in", task.workdir.clone());
    let vars: Vec<_> = task.vars.iter().map(|(name, value)| format!("{name}={value}")).collect();
    note("Variables", Some(vars.join(", ")));
    note("Result schema", task.result.as_ref().map(Value::to_string));
    for (name, field) in &task.input.0 {
        let flag = name.replace('_', "-");
        if taken.contains(&flag) {
            note(&format!("--set {name}=VALUE"), Some(help(field)));
        } else {
            run = run.arg(argument(name, &flag, field));
            taken.push(flag);
        }
    }
    let heading = [task.icon.as_deref().unwrap_or_default(), &task.label].join(" ");
    let about =
        format!("{}\n\n{}", heading.trim(), task.description.as_deref().unwrap_or_default());
    let placeholder = task
        .placeholder
        .as_deref()
        .map(|hint| format!("{}; `-` reads standard input", printable(hint)));
    run.about(format!("{}\n\n{}", printable(about.trim()), printable(&notes.join("\n"))))
        .override_usage(format!("errand run {} [TEXT] [OPTIONS]", task.id))
        .after_help(format!("Example:\n  errand run {} --dry-run", task.id))
        .mut_args(|argument| match (argument.get_id().as_str(), &placeholder) {
            ("definition", _) => argument.hide(true),
            ("text", Some(placeholder)) => argument.help(placeholder),
            _ => argument,
        })
}

fn argument(name: &str, flag: &str, field: &Value) -> Arg {
    let mut argument =
        Arg::new(format!("{ID_PREFIX}{name}")).long(flag.to_owned()).action(ArgAction::Append);
    if flag != name {
        argument = argument.alias(name.to_owned());
    }
    if field["type"] == "boolean" {
        argument = argument.num_args(0..=1).require_equals(true).default_missing_value("true");
    }
    let kind = field["format"]
        .as_str()
        .or(field["type"].as_str())
        .filter(|kind| crate::base::text::is_simple_name(kind));
    let value_name = kind.unwrap_or("value").to_uppercase();
    argument
        .value_name(value_name)
        .allow_negative_numbers(true)
        .help(help(field))
        .help_heading("Payload")
}

fn help(field: &Value) -> String {
    let mut help = field["description"].as_str().unwrap_or_default().to_owned();
    if let Some(choices) = field.get("enum") {
        help += &format!(" [one of: {choices}]");
    }
    match field.get("default") {
        Some(default) => help += &format!(" [default: {default}]"),
        None => help += " [required]",
    }
    printable(&one_line(&help, 2000)).into_owned()
}
