//! The agent's command line and environment.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use super::channel;
use super::folder::RunFolder;
use crate::agent;
use crate::error::{Code, IoContext, Result};
use crate::model::{Launch, Recipe};

/// What every agent gets. Anything else, and so every credential, must be named by its recipe.
const USUAL_VARIABLES: &[&str] = &[
    "HOME",
    "USER",
    "LOGNAME",
    "SHELL",
    "LANG",
    "LANGUAGE",
    "LC_*",
    "TZ",
    "TMPDIR",
    "XDG_CONFIG_HOME",
    "XDG_DATA_HOME",
    "XDG_STATE_HOME",
    "XDG_CACHE_HOME",
    "HTTP_PROXY",
    "HTTPS_PROXY",
    "ALL_PROXY",
    "NO_PROXY",
    "http_proxy",
    "https_proxy",
    "all_proxy",
    "no_proxy",
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
    "NODE_EXTRA_CA_CERTS",
    "REQUESTS_CA_BUNDLE",
];

pub struct AgentCommand {
    pub argv: Vec<String>,
    pub env: Vec<(OsString, OsString)>,
    pub dir: PathBuf,
}

impl AgentCommand {
    pub fn new(recipe: &Recipe, launch: &Launch, folder: &RunFolder) -> Result<Self> {
        let errand = folder.channel().join("errand");
        let program = std::env::current_exe().cannot("find the errand program")?;
        std::os::unix::fs::symlink(program, &errand).cannot_at("create", &errand)?;

        let mut argv = recipe.command.clone();
        argv.extend(launch.model.iter().flat_map(|_| recipe.model_args.clone()));
        if recipe.placeholders {
            let values = [
                ("errand", path_text(&errand)?),
                ("channel", path_text(&folder.channel())?),
                ("model", launch.model.clone().unwrap_or_default()),
            ];
            argv = argv.iter().map(|argument| fill(argument, &values)).collect();
        }
        let dir =
            launch.workdir.as_ref().map_or(launch.project.clone(), |dir| launch.project.join(dir));
        Ok(Self { argv, env: environment(recipe, launch, folder)?, dir })
    }
}

fn environment(
    recipe: &Recipe,
    launch: &Launch,
    folder: &RunFolder,
) -> Result<Vec<(OsString, OsString)>> {
    let allowed = |name: &str| {
        let mut patterns =
            USUAL_VARIABLES.iter().copied().chain(recipe.env.iter().map(String::as_str));
        patterns.any(|pattern| {
            pattern.strip_suffix('*').map_or(pattern == name, |start| name.starts_with(start))
        })
    };
    let mut env: Vec<_> =
        std::env::vars_os().filter(|(name, _)| name.to_str().is_some_and(allowed)).collect();
    let path = std::env::join_paths(std::iter::once(folder.channel()).chain(agent::search_path()));
    let path = path.map_err(|_| {
        Code::Config.error("the path of errand's state has a ':', which PATH cannot hold")
    })?;
    let own: [(&str, OsString); _] = [
        ("PATH", path),
        ("TERM", "xterm-256color".into()),
        // Nobody is there to page.
        ("PAGER", "cat".into()),
        ("ERRAND_BRIEF", folder.brief().into()),
        ("ERRAND_OUTPUT", folder.output().into()),
        (channel::VARIABLE, folder.channel().into()),
    ];
    env.extend(own.map(|(name, value)| (name.into(), value)));
    env.extend(launch.model.iter().map(|model| ("ERRAND_MODEL".into(), model.into())));
    env.extend(launch.vars.iter().map(|(name, value)| (name.into(), value.into())));
    Ok(env)
}

fn path_text(path: &Path) -> Result<String> {
    let text = path.to_str().map(String::from);
    text.ok_or_else(|| Code::Config.error(format!("the path {} is not UTF-8", path.display())))
}

/// One pass, so that braces inside a value stay as they are.
fn fill(template: &str, values: &[(&str, String)]) -> String {
    let mut pieces = template.split("{{");
    let mut filled = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let (placeholder, rest) = piece.split_once("}}").expect("a closed placeholder");
        let name = placeholder.trim_end_matches("|json");
        let (_, value) =
            values.iter().find(|(known, _)| *known == name).expect("a known placeholder");
        filled +=
            &if name == placeholder { value.clone() } else { serde_json::json!(value).to_string() };
        filled += rest;
    }
    filled
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_value_cannot_break_out_of_its_place() {
        let values = [("a", "x\"{{b}}".to_owned()), ("b", "y".to_owned())];
        assert_eq!(super::fill(r#"{"k":{{a|json}}} {{b}}"#, &values), r#"{"k":"x\"{{b}}"} y"#);
    }
}
