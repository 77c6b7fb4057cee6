//! Finding and reading tasks. Front ends read through these, and never see the store.

use std::path::Path;

use serde_json::value::RawValue;

use crate::app::Errand;
use crate::base::error::{Code, Result};
use crate::git;
use crate::model::{
    Artifact, Event, EventFilter, Launch, Message, PartKind, State, Task, TaskFilter, TaskKey,
    TaskResult,
};

/// A result shows the content of small parts. `artifact show` and `save` give the rest.
const MAX_SHOWN_PART_BYTES: u64 = 64 * 1024;
const MAX_SHOWN_BYTES: u64 = 1 << 20;
const MAX_RESULT_BYTES: u64 = 32 << 20;
const LAST: &str = "last";

impl Errand {
    /// Finds a task by its id, by a prefix that only it has, or as `last` in the current project.
    pub fn find_task(&self, reference: &str, agent: Option<&str>) -> Result<TaskKey> {
        self.find_task_from(Path::new("."), reference, agent)
    }

    /// The same, for a user who is in `dir`.
    pub fn find_task_from(
        &self,
        dir: &Path,
        reference: &str,
        agent: Option<&str>,
    ) -> Result<TaskKey> {
        let store = self.store()?;
        if reference != LAST {
            return store.find_task(reference, agent);
        }
        let project = git::project_root(dir)?;
        store.last_task(&project, agent)?.ok_or_else(|| {
            Code::NotFound
                .error(format!("there is no task yet in {}", project.display()))
                .hint("`errand task list` shows the tasks of every project, with their ids")
        })
    }

    /// The launch of a local task whose folder is needed again.
    pub(crate) fn launch_in_place(&self, task: &Task) -> Result<Launch> {
        let launch = self.store()?.local_launch(task)?;
        if launch.project.is_dir() {
            return Ok(launch);
        }
        let id = &task.id;
        Err(Code::NotFound
            .error(format!("the folder of task {id} is gone: {}", launch.project.display()))
            .hint(format!(
                "put it back, or use `errand run implement --from {id}` in another checkout of its repository"
            )))
    }

    /// Also fetches a task that only `agent` knows. Says if it was fetched.
    pub async fn find_or_fetch(
        &self,
        reference: &str,
        agent: Option<&str>,
        history_length: Option<usize>,
    ) -> Result<(TaskKey, bool)> {
        let stored = self.find_task(reference, agent);
        let agent = match agent {
            Some(agent) if self.is_remote(agent) && !matches!(reference, LAST | "") => agent,
            _ => return Ok((stored?, false)),
        };
        if let Some(task) = self.store()?.task_key(agent, reference)? {
            return Ok((task, false));
        }
        // The agent's `task-1` comes before a stored `task-10`.
        match (self.fetch(agent, reference, history_length).await, stored) {
            (Ok(task), _) => Ok((task, true)),
            (Err(error), Ok(by_prefix))
                if matches!(error.code, Code::NotFound | Code::Protocol) =>
            {
                Ok((by_prefix, false))
            }
            (Err(error), _) => Err(error),
        }
    }

    /// Brings a task up to date with its agent. A local task always is.
    pub async fn refresh(
        &self,
        reference: &str,
        agent: Option<&str>,
        history_length: Option<usize>,
    ) -> Result<TaskKey> {
        let (key, is_fresh) = self.find_or_fetch(reference, agent, history_length).await?;
        match self.task(key)? {
            task if task.is_remote() && !is_fresh => {
                self.fetch(&task.agent, &task.id, history_length).await
            }
            _ => Ok(key),
        }
    }

    /// The reads in `read` all see the store at one moment.
    pub fn at_one_moment<T>(&self, read: impl FnOnce() -> Result<T>) -> Result<T> {
        self.store()?.read(read)
    }

    pub fn task(&self, key: TaskKey) -> Result<Task> {
        self.store()?.task(key)
    }

    pub fn tasks(&self, keys: &[TaskKey]) -> Result<Vec<Task>> {
        keys.iter().map(|&key| self.task(key)).collect()
    }

    /// Newest first.
    pub fn list_tasks(&self, filter: &TaskFilter) -> Result<Vec<Task>> {
        self.store()?.tasks(filter)
    }

    pub fn launch(&self, task: TaskKey) -> Result<Option<Launch>> {
        self.store()?.launch(task)
    }

    /// The last `count` messages of a task, oldest first.
    pub fn history(&self, task: TaskKey, count: Option<usize>) -> Result<Vec<Message>> {
        self.store()?.history(task, count)
    }

    /// A remote task as its agent last sent it.
    pub fn raw_task(&self, task: TaskKey) -> Result<Option<Box<RawValue>>> {
        self.store()?.raw_task(task)
    }

    /// The newest `count` events, oldest first.
    pub fn latest_events(&self, filter: &EventFilter, count: Option<usize>) -> Result<Vec<Event>> {
        self.store()?.latest_events(filter, count)
    }

    /// The next batch of events after the one numbered `after`. It is empty only at the end.
    pub fn events_after(&self, filter: &EventFilter, after: i64) -> Result<Vec<Event>> {
        self.store()?.events_after(filter, after)
    }

    /// The number of the journal's last event.
    pub fn last_event(&self) -> Result<i64> {
        self.store()?.last_sequence()
    }

    pub fn result_of(&self, key: TaskKey) -> Result<TaskResult> {
        let store = self.store()?;
        store.read(|| {
            let mut task = store.task(key)?;
            let mut artifacts = store.artifacts(key)?;
            let artifact = artifacts.iter().find(|artifact| artifact.id == Artifact::RESULT);
            let result = match artifact.map(|artifact| &artifact.parts[..]) {
                Some([part])
                    if part.kind == PartKind::Data && part.body.size() <= MAX_RESULT_BYTES =>
                {
                    serde_json::from_slice(&store.bytes(&part.body)?).ok()
                }
                _ => None,
            };
            // A local agent is refused such an ending, but a remote one's word is final.
            let is_bare =
                task.is_remote() && task.state() == State::Completed && artifact.is_none();
            if is_bare && store.launch(key)?.is_some_and(|launch| launch.result_schema.is_some()) {
                let note =
                    "its agent gave no result, though the task asks for one; read its answer";
                task.details.notes.push(note.into());
            }
            store.load_bodies(&mut artifacts, MAX_SHOWN_PART_BYTES, MAX_SHOWN_BYTES)?;
            Ok(TaskResult { task, artifacts, result })
        })
    }
}
