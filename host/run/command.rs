//! The agent's own command line, variables and brief.

use std::path::Path;

use super::context::RunContext;
use super::policy::{self, Env};
use crate::agent::{self, Placeholders, Setup};
use crate::base::error::{Code, IoContext, Result};
use crate::brief;
use crate::confine::toolchains::installation;
use crate::disk::private;
use crate::model::{Authority, Details};
use crate::report::channel;

pub fn placeholders(run: &RunContext, details: &Details) -> Result<Placeholders> {
    let text = |path: &Path| {
        let text = path.to_str().map(String::from);
        text.ok_or_else(|| Code::Config.error(format!("the path {} is not UTF-8", path.display())))
    };
    let program = agent::locate(&run.spec.recipe).and_then(|program| program.canonicalize().ok());
    Ok(Placeholders(vec![
        ("installation", installation(&program.unwrap_or_default()).to_string_lossy().into()),
        ("errand", text(&run.folder.channel().join("errand"))?),
        ("channel", text(&run.folder.channel())?),
        ("home", text(&run.task_folder.home())?),
        ("tmp", text(&run.task_folder.tmp())?),
        ("model", run.spec.recipe.model_for(&run.launch).unwrap_or_default().into()),
        ("session", details.session.clone().unwrap_or_default()),
    ]))
}

pub struct AgentCommand {
    pub argv: Vec<String>,
    /// Besides what every command of the run gets.
    pub env: Env,
}

impl AgentCommand {
    /// Also writes the brief, and the link through which the agent finds `errand`.
    pub fn prepare(run: &RunContext, details: &Details, setup: &Setup) -> Result<Self> {
        let recipe = &run.spec.recipe;
        let launch = &run.launch;
        let channel = run.folder.channel();
        let errand = channel.join("errand");
        std::os::unix::fs::symlink(crate::sys::process::own_program()?, &errand)
            .cannot_at("create", &errand)?;

        let resumes = run.resumes(details);
        let prompt = match &run.spec.message {
            Some(message) if resumes => brief::reminder(message),
            _ => {
                let path = run.task_folder.brief_notes();
                let notes = if path.exists() {
                    std::fs::read_to_string(&path).cannot_at("read", &path)?
                } else {
                    String::new()
                };
                let brief = format!("{}{notes}", launch.brief.text().unwrap_or_default());
                brief::with_conversation(&brief, &run.store.history(run.task_key, None)?)
            }
        };
        let work = run.task()?.work().clone();
        let held = work
            .base_commit
            .filter(|_| work.holds_credential)
            .map(|base| brief::credential_in_work(&base));
        let prompt = prompt + &held.unwrap_or_default();
        // A CLI takes a prompt that starts with `/` for one of its commands, or of the project's.
        let guard = if recipe.cli.is_some() && prompt.trim_start().starts_with('/') {
            "Your task:\n\n"
        } else {
            ""
        };
        private::write(&run.folder.brief(), format!("{guard}{prompt}").as_bytes())?;

        let only_flags_hold_it =
            launch.options.unconfined && launch.authority == Authority::Research;

        let placeholders = placeholders(run, details)?;
        let fill = |text: &String| {
            if recipe.placeholders { placeholders.fill(text) } else { text.clone() }
        };
        let filled = |arguments: &[String], applies: bool| -> Vec<_> {
            arguments.iter().filter(|_| applies).map(fill).collect()
        };
        let argv = [
            filled(&recipe.command, true),
            filled(
                if only_flags_hold_it { &recipe.research_args } else { &recipe.mode_args },
                true,
            ),
            setup.args.clone(),
            recipe.users_args.clone(),
            filled(&recipe.model_args, recipe.model_for(launch).is_some()),
            filled(&recipe.resume_args, resumes),
            filled(&recipe.last_args, true),
        ]
        .concat();

        let mut env =
            if recipe.cli.is_none() { policy::inherited(&recipe.env) } else { Env::new() };
        env.extend(setup.env.iter().map(|(name, value)| (name.into(), value.into())));
        env.extend(recipe.set_env.iter().map(|(name, value)| (name.into(), fill(value).into())));
        if let Some(model) = &launch.options.model {
            env.push(("ERRAND_MODEL".into(), model.into()));
        }
        env.extend(launch.vars.iter().map(|(name, value)| (name.into(), value.into())));
        let paths = [
            ("ERRAND_BRIEF", run.folder.brief()),
            ("ERRAND_OUTPUT", run.folder.output()),
            (channel::VARIABLE, channel),
        ];
        env.extend(paths.map(|(name, path)| (name.into(), path.into())));
        Ok(Self { argv, env })
    }
}
