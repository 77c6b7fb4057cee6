//! Queues local tasks, and further runs of them.

use std::collections::HashMap;
use std::path::Path;
use std::time::Duration;

use serde_json::json;

use crate::agent;
use crate::app::Errand;
use crate::base::error::{Code, Result};
use crate::confine::{self, Machine};
use crate::disk::home;
use crate::model::{
    self, Change, Ending, EventType, Launch, Message, Network, PluginRef, Recipe, RunSpec,
    Settings, State, Task, TaskKey, Update,
};
use crate::run::queue;
use crate::store::{NewTask, Survives, Writer};
use crate::workspace::snapshot;

/// A local task, ready to be stored.
pub struct Submission {
    pub launch: Launch,
    pub agent: Recipe,
    pub context: Option<String>,
    /// The tasks that must complete first.
    pub(crate) after: Vec<TaskKey>,
    /// Why it cannot run, for a task of a batch that is stored all the same.
    pub failure: Option<String>,
    id: String,
}

impl Submission {
    pub fn new(launch: Launch, agent: Recipe, context: Option<String>) -> Self {
        Self { launch, agent, context, after: Vec::new(), failure: None, id: model::new_id() }
    }

    /// It starts only once these tasks have completed.
    #[must_use]
    pub fn after(self, after: Vec<TaskKey>) -> Self {
        Self { after, ..self }
    }
}

impl Errand {
    pub(crate) fn settings(&self) -> Settings {
        let config = &self.config;
        let on_settled = config.on_settled.as_ref().map(crate::config::Script::to_shell);
        Settings {
            home: self.home.clone(),
            max_parallel: config.max_parallel(),
            log_bytes: config.limits.log_mib.bytes(),
            on_settled,
        }
    }

    fn first_run(&self, recipe: Recipe) -> RunSpec {
        RunSpec {
            recipe,
            settings: self.settings(),
            message: None,
            retries_used: 0,
            checks_failed: 0,
        }
    }

    /// Queues one task. It goes on without this process.
    pub async fn start(&self, submission: Submission) -> Result<TaskKey> {
        self.start_with(submission, |_, _| Ok(())).await
    }

    /// `also` adds to the transaction that stores the task.
    pub(crate) async fn start_with(
        &self,
        mut submission: Submission,
        also: impl FnOnce(&mut Writer, TaskKey) -> Result<()>,
    ) -> Result<TaskKey> {
        self.check_can_run(&submission.launch, &submission.agent)?;
        // Opening the store first takes back any change to the working tree that a crash cut short.
        let store = self.store()?;
        take_snapshot(&mut [&mut submission]).await?;
        let started = queue::submit(store, &self.settings(), Survives::Kill, |writer, waiter| {
            let task = self.add(writer, waiter, &submission)?.0;
            also(writer, task).map(|()| task)
        });
        started.inspect_err(|_| self.release_unless_stored(&submission))
    }

    fn release_unless_stored(&self, Submission { launch, id, .. }: &Submission) {
        let is_stored = self.store().is_ok_and(|store| store.find_task(id, None).is_ok());
        if let Some(taken) = launch.snapshot.as_ref().filter(|_| !is_stored) {
            snapshot::release(&launch.project, taken, id);
        }
    }

    /// Queues tasks that were already checked, all or none, under one waiter.
    /// `adjust` sees each just before it is stored, with the tasks stored so far.
    pub(crate) async fn start_all(
        &self,
        mut submissions: Vec<Submission>,
        mut adjust: impl FnMut(&mut Submission, &[TaskKey]),
    ) -> Result<Vec<TaskKey>> {
        let (store, mut tasks, mut failed) = (self.store()?, Vec::new(), Vec::new());
        take_snapshots(&mut submissions).await;
        let started = queue::submit(store, &self.settings(), Survives::Kill, |writer, waiter| {
            for submission in &mut submissions {
                adjust(submission, &tasks);
                let failure = submission.failure.take().map(Ending::StartFailed);
                let (task, run) = self.add(writer, waiter, submission)?;
                if let Some(ending) = failure {
                    writer.apply(
                        task,
                        &crate::report::contract::ending_update(&run, ending.clone()),
                    )?;
                    failed.push((run, ending));
                }
                tasks.push(task);
            }
            Ok(())
        });
        if let Err(error) = started {
            for submission in &submissions {
                self.release_unless_stored(submission);
            }
            return Err(error);
        }
        failed
            .into_iter()
            .try_for_each(|(run, ending)| queue::settle_unstarted(store, &run, ending))
            .map(|()| tasks)
    }

    fn add(
        &self,
        writer: &mut Writer,
        waiter: &str,
        submission: &Submission,
    ) -> Result<(TaskKey, String)> {
        let Submission { launch, agent, context, after, id, .. } = submission;
        let run = model::new_id();
        let context = context.clone().unwrap_or_else(model::new_id);
        let task = writer.add_task(&NewTask {
            id,
            agent: &agent.name,
            context_id: Some(&context),
            launch: Some(launch),
            ..NewTask::default()
        })?;
        writer.add_dependencies(task, after)?;
        let payload = json!({"definition": launch.definition, "authority": launch.authority, "plugin": launch.plugin});
        let queued = Change::RunQueued {
            run: run.clone(),
            spec: self.first_run(agent.clone()).into(),
            waiter: waiter.into(),
            delay: Duration::ZERO,
        };
        writer
            .apply(task, &Update::new(EventType::TaskSubmitted, &payload, vec![queued]))
            .map(|_| (task, run))
    }

    /// Answers a task that needs input with another run, in the same checkout and conversation.
    pub(crate) fn resume(&self, task: &Task, reply: Message, link: Option<String>) -> Result<()> {
        let (store, agent) = (self.store()?, agent::find(&self.config, &task.agent)?);
        self.check_can_run(&self.launch_of(task)?, &agent)?;
        queue::submit(store, &self.settings(), Survives::Kill, |writer, waiter| {
            if !store.state(task.key)?.needs_input() {
                let state = store.state(task.key)?;
                return Err(Code::NotApplicable
                    .error(format!("task {} is {state}, and is not asking for a reply", task.id)));
            }
            let spec = RunSpec { message: Some(reply.text.clone()), ..self.first_run(agent) };
            let mut changes = vec![
                Change::Status { state: State::Working, summary: None },
                Change::Message(reply),
                Change::RunQueued {
                    run: model::new_id(),
                    spec: spec.into(),
                    waiter: waiter.into(),
                    delay: Duration::ZERO,
                },
            ];
            changes.extend(link.map(Change::Link));
            writer
                .apply(
                    task.key,
                    &Update::new(
                        EventType::TaskReplied,
                        &json!({"state": State::Working}),
                        changes,
                    ),
                )
                .map(drop)
        })
    }

    pub(crate) fn launch_of(&self, task: &Task) -> Result<Launch> {
        let launch = self.store()?.launch(task.key)?;
        // A task that is made from it starts from a commit that need no longer be HEAD.
        launch.map(|launch| Launch { starts_from_head: false, ..launch }).ok_or_else(|| {
            Code::NotApplicable.error(format!("task {} was not started by `errand run`", task.id))
        })
    }

    /// Finds at start-up what would otherwise fail every caller's task.
    pub(crate) fn check_can_serve(&self, project: &Path, agent: &Recipe) -> Result<()> {
        let plugin = PluginRef { builtin: true, ..PluginRef::default() };
        self.check_can_run(&Launch { project: project.into(), plugin, ..Launch::default() }, agent)
    }

    pub(crate) fn check_can_run(&self, launch: &Launch, agent: &Recipe) -> Result<()> {
        if launch.options.model.is_some() && !agent.has_model {
            return Err(Code::Usage
                .error(format!("the agent {} has no model", agent.name))
                .hint("leave out --model"));
        } else if agent.command.is_empty() {
            return Err(Code::NotApplicable.error(format!("{} is not a local agent", agent.name)));
        }
        self.check_state_is_outside(&launch.project)?;
        let anyway = "or pass --unconfined to run it with all of your own access";
        if launch.options.unconfined {
            return Ok(());
        } else if confine::landlock_abi() == 0 {
            let refusal =
                Code::Denied.error("this kernel has no Landlock, so the agent cannot be confined");
            return Err(refusal.hint(format!("{}, {anyway}", Machine::LANDLOCK_FIX)));
        }
        if !launch.plugin.builtin
            && launch.network != Network::Open
            && let Err(why) = self.namespaces.get_or_init(confine::has_namespaces)
        {
            let refusal = Code::Denied.error(format!(
                "this machine cannot limit the network for the plugin {}: {why}",
                launch.plugin.name
            ));
            return Err(refusal.hint(format!("{}, {anyway}", Machine::NAMESPACE_FIX)));
        }
        Ok(())
    }

    /// An agent reads its whole project, which must not give it the output of every other run.
    fn check_state_is_outside(&self, project: &Path) -> Result<()> {
        let mut folders = self.home.folders();
        folders.push(home::resolve(&self.home.store_dir()));
        let Some(inside) = folders.iter().find(|folder| folder.starts_with(project)) else {
            return Ok(());
        };
        Err(Code::Config
            .error(format!(
                "errand's state, {}, lies inside the project {}",
                inside.display(),
                project.display()
            ))
            .hint("run in a project's own folder, or set ERRAND_HOME to a folder outside this one"))
    }
}

/// Tasks that start from the same thing share a snapshot. One that cannot have it is marked as failed.
async fn take_snapshots(submissions: &mut [Submission]) {
    let mut groups: HashMap<String, Vec<&mut Submission>> = HashMap::new();
    for submission in submissions.iter_mut().filter(|submission| submission.failure.is_none()) {
        let Launch { project, authority, commit, base, branch, named_files, hide, .. } =
            &submission.launch;
        let start = format!(
            "{:?}",
            (
                project,
                authority,
                commit,
                base,
                branch,
                named_files,
                hide,
                submission.after.is_empty()
            )
        );
        groups.entry(start).or_default().push(submission);
    }
    for mut group in groups.into_values() {
        if let Err(error) = take_snapshot(&mut group).await {
            for submission in group {
                submission.failure = Some(error.to_string());
            }
        }
    }
}

/// The first of `group` stands for them all.
async fn take_snapshot(group: &mut [&mut Submission]) -> Result<()> {
    let Submission { launch, after, .. } = &*group[0];
    // The task that it waits for may yet change the working tree, which is what it was waited for.
    let is_taken_later = !after.is_empty() && launch.starts_from_working_tree();
    let taken = if is_taken_later { None } else { snapshot::take(launch).await? };
    if let Some(taken) = &taken {
        let ids: Vec<_> = group.iter().map(|submission| submission.id.as_str()).collect();
        snapshot::hold(&launch.project, taken, &ids).await?;
    }
    for submission in group {
        submission.launch.snapshot.clone_from(&taken);
    }
    Ok(())
}
