//! `errand plugin test`: an author's fixtures, run in the real host on a project made for each.

use std::collections::BTreeMap;
use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::app::Errand;
use crate::base::error::{Code, IoContext, Result};
use crate::base::text;
use crate::config::parse_toml;
use crate::git::Git;
use crate::model::{Artifact, Change, EventType, Part, State, Update};
use crate::plugin::{BriefRequest, Loaded, Manifest, Package, PluginPath};
use crate::store::{RemoteTask, Store, Survives};
use crate::tasks::export;

type Files = BTreeMap<String, String>;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Cases {
    case: Vec<Case>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Case {
    name: String,
    /// Which task or export format, if the plugin has several.
    run: Option<String>,
    text: Option<String>,
    #[serde(alias = "options")]
    payload: Map<String, Value>,
    /// Committed on the branch `main`.
    files: Files,
    /// Written and staged after that.
    changes: Files,
    /// The task that an exporter is given.
    summary: Option<String>,
    result: Option<Value>,
    artifacts: Files,
    expect: Expected,
}

#[derive(Default, Deserialize, PartialEq)]
#[serde(default, deny_unknown_fields)]
struct Expected {
    brief: Option<String>,
    files: Option<Files>,
    contains: Vec<String>,
    lacks: Vec<String>,
    error: Option<String>,
}

#[derive(Serialize)]
pub struct CaseResult {
    pub name: String,
    /// Empty if it passed.
    pub problems: Vec<String>,
    pub log: String,
}

#[derive(Default)]
struct Made {
    brief: String,
    files: Files,
    log: String,
}

impl Errand {
    /// Needs no consent: the plugin sees only what the cases hold.
    pub async fn test_plugin(&self, plugin: &Path, cases: &Path) -> Result<Vec<CaseResult>> {
        let package = Package::checked(
            text::read_named(plugin, self.config.limits.component_mib.bytes())?,
            plugin,
        )?;
        let Cases { case: all } = parse_toml(&text::read_document(cases)?, cases)?;
        if all.is_empty() || all.iter().any(|case| case.expect == Expected::default()) {
            return Err(Code::InvalidInput.error(format!(
                "{}: it needs cases, each with something to `expect`",
                cases.display()
            )));
        }
        let loaded = self.load(&package).await?;
        let mut results = Vec::new();
        for case in all {
            let folder = tempfile::tempdir().cannot("make a temporary folder")?;
            let root = crate::disk::home::resolve(folder.path());
            let made = self.run_case(&loaded, &package.manifest, &case, &root).await;
            let log = made.as_ref().map(|made| made.log.clone()).unwrap_or_default();
            results.push(CaseResult { problems: case.expect.problems(made), name: case.name, log });
        }
        Ok(results)
    }

    async fn run_case(
        &self,
        plugin: &Loaded,
        manifest: &Manifest,
        case: &Case,
        root: &Path,
    ) -> Result<Made> {
        let is_wanted = |name: &String| case.run.as_ref().is_none_or(|wanted| wanted == name);
        if let Some(task) = manifest.tasks.iter().find(|task| is_wanted(&task.id)) {
            make_project(case, root).await?;
            let payload = task.input.complete(case.payload.clone())?;
            let mut named = payload.clone();
            for (name, field) in &task.input.0 {
                match (
                    field["format"].as_str(),
                    payload[name].as_str().filter(|value| !value.is_empty()),
                ) {
                    (Some("file"), Some(path)) => {
                        named[name] = json!(root.join(PluginPath::new(path)?.as_str()))
                    }
                    (Some("task"), Some(_)) => {
                        return Err(Code::InvalidInput.error("a case cannot name a stored task"));
                    }
                    _ => {}
                }
            }
            let resolved =
                self.resolve(&task.input, &named, root, &BTreeMap::new()).await?.resolved;
            let request = BriefRequest {
                task,
                payload: &payload,
                text: case.text.as_deref(),
                project: root,
                state_folders: &[],
                hidden: Default::default(),
                resolved,
            };
            let built = plugin.build(request).await?;
            return Ok(Made { brief: built.body, log: built.log, ..Made::default() });
        }
        let exporter = manifest.exporters.iter().find(|exporter| is_wanted(&exporter.format));
        let exporter = exporter.ok_or_else(|| {
            Code::NotFound.error("the plugin has no task or format by the name in `run`")
        })?;
        let store = Store::open(&root.join("store"))?;
        let out = root.join("out");
        let task = store.write(Survives::Kill, |writer| {
            let task = writer.find_or_add_remote_task(&RemoteTask {
                id: "test",
                agent: "test",
                title: Some(&case.name),
                ..RemoteTask::default()
            })?;
            let texts =
                case.artifacts.iter().map(|(id, text)| Artifact::single(id, Part::text(text)));
            let artifacts = case
                .result
                .iter()
                .map(|result| Artifact::single(Artifact::RESULT, Part::data(result)))
                .chain(texts);
            let status =
                Change::RemoteStatus { state: State::Completed, summary: case.summary.clone() };
            let changes = artifacts.map(Change::Artifact).chain([status]).collect();
            writer
                .apply(
                    task,
                    &Update::new(
                        EventType::TaskUpdated,
                        &json!({"state": State::Completed}),
                        changes,
                    ),
                )
                .map(|()| task)
        })?;
        let options = exporter.options.complete(case.payload.clone())?;
        let exported = plugin
            .export(export::request(store, task, &exporter.format, &options, &out, false)?)
            .await?;
        let read = |path: &std::path::PathBuf| {
            let content =
                String::from_utf8_lossy(&std::fs::read(path).cannot_at("read", path)?).into_owned();
            Ok((path.strip_prefix(&out).unwrap_or(path).display().to_string(), content))
        };
        Ok(Made {
            files: exported.files.iter().map(read).collect::<Result<_>>()?,
            log: exported.log,
            ..Made::default()
        })
    }
}

async fn make_project(case: &Case, root: &Path) -> Result<()> {
    let write = |files: &Files| {
        files.iter().try_for_each(|(name, content)| {
            // A case may come from a stranger, and git would obey its config.
            if name.to_lowercase().split('/').any(|part| part == ".git") {
                return Err(Code::Denied.error("a case cannot write in .git"));
            }
            let path = root.join(PluginPath::new(name)?.as_str());
            std::fs::create_dir_all(path.parent().unwrap_or(root))
                .and_then(|()| std::fs::write(&path, content))
                .cannot_at("write", name)
        })
    };
    write(&case.files)?;
    let git = Git::init_with_commit(root).await?;
    write(&case.changes)?;
    git.stage_all().await
}

impl Expected {
    fn problems(&self, made: Result<Made>) -> Vec<String> {
        let Made { brief, files, .. } = match (made, &self.error) {
            (Ok(made), None) => made,
            (Err(error), Some(wanted)) if error.to_string().contains(wanted) => return Vec::new(),
            (Err(error), _) => return vec![format!("it failed: {error}")],
            (Ok(_), Some(wanted)) => return vec![format!("it did not fail with {wanted:?}")],
        };
        let whole = files.values().fold(brief.clone(), |whole, file| whole + file);
        let missing = self
            .contains
            .iter()
            .filter(|text| !whole.contains(*text))
            .map(|text| format!("{text:?} is missing"));
        let present = self
            .lacks
            .iter()
            .filter(|text| whole.contains(*text))
            .map(|text| format!("{text:?} is there"));
        let mut problems: Vec<_> = missing.chain(present).collect();
        if !problems.is_empty() {
            problems.push(format!("it made:\n{whole:.4000}"));
        }
        let mut compare = |what: &str, wanted: &str, got: &str| {
            let changes =
                text::changed_lines(&wanted.replace("\r\n", "\n"), &got.replace("\r\n", "\n"));
            if !changes.is_empty() {
                problems.push(format!("{what} differs (- expected, + made):\n{changes}"));
            }
        };
        if let Some(wanted) = &self.brief {
            compare("the brief", wanted.trim(), brief.trim());
        }
        if let Some(wanted) = &self.files {
            let names =
                |files: &Files| files.keys().map(|name| format!("{name}\n")).collect::<String>();
            compare("the list of files", &names(wanted), &names(&files));
            for (name, wanted) in wanted {
                if let Some(got) = files.get(name) {
                    compare(name, wanted, got);
                }
            }
        }
        problems
    }
}
