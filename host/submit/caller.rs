//! Who asks for a task, and what they may ask for.

use std::path::PathBuf;

use serde_json::Value;

use super::payload::names_the_start;
use super::{Order, PayloadInput, RunRequest};
use crate::app::Errand;
use crate::base::error::{Code, Result};
use crate::model::{
    Authority, Change, Entries, EventType, Launch, Message, Recipe, TaskKey, Update,
};
use crate::plugin::{Fields, TaskSpec};
use crate::store::{SERVED_LINK, Store, Writer};

pub enum Caller<'a> {
    /// The owner of the store, who may ask for anything.
    User,
    /// Somebody else, through a server. `message` is what they sent: sending it twice starts one task.
    Outside { policy: &'a CallerPolicy, message: Message },
}

/// What outside callers get, and cannot change.
pub struct CallerPolicy {
    pub project: PathBuf,
    pub agent: Recipe,
    pub max_authority: Authority,
    /// How many of their tasks may be queued or running.
    pub max_open_tasks: usize,
}

impl Caller<'_> {
    /// Fails if there is no room for more of their work. Returns the task that their message already has.
    /// It is asked before a brief is built, and again in the transaction that stores the task.
    pub(super) fn check_room(&self, store: &Store) -> Result<Option<TaskKey>> {
        let Self::Outside { policy, message } = self else { return Ok(None) };
        let known = store.served_task_linked(&policy.project, &link_for(message))?;
        if known.is_none() && store.open_served_tasks()? >= policy.max_open_tasks {
            let most = policy.max_open_tasks;
            return Err(Code::Busy.error(format!("{most} tasks are already queued or running")));
        }
        Ok(known)
    }

    /// The order as it may be carried out, or why it may not.
    pub(super) fn restrict(&self, errand: &Errand, order: Order) -> Result<Order> {
        let Self::Outside { policy, .. } = self else { return Ok(order) };
        match order {
            Order::Run(request) => Ok(Order::Run(policy.restrict_run(errand, *request)?.into())),
            Order::Reply { task, .. } => policy.check_reply(errand, task).map(|()| order),
            Order::Repeat { .. } | Order::Send { .. } => {
                Err(Code::Denied.error("a caller can only start a task or answer one"))
            }
        }
    }

    /// Marks a task as theirs, and their message as dealt with.
    pub(super) fn record(&self, writer: &mut Writer, task: TaskKey) -> Result<()> {
        let Self::Outside { message, .. } = self else { return Ok(()) };
        let payload = serde_json::json!({"message_id": message.id});
        let changes = vec![
            Change::Link(SERVED_LINK.into()),
            Change::Link(link_for(message)),
            Change::Message(message.clone()),
        ];
        let entries = Entries::one(EventType::MessageServed, payload.to_string());
        writer.apply(task, &Update { entries, changes })
    }
}

fn link_for(message: &Message) -> String {
    format!("message:{}", message.id)
}

/// A field that would let a caller read a file or any ref of the server's, or choose a command for it.
fn is_server_side(name: &str, field: &Value) -> bool {
    field["format"] == "file" || field["format"] == "command" || names_the_start(name, field)
}

impl CallerPolicy {
    /// Finds at start-up what would otherwise fail every caller's task.
    pub fn check(&self, errand: &Errand) -> Result<()> {
        let launch = Launch { project: self.project.clone(), ..Launch::default() };
        errand.check_can_run(&launch, &self.agent)
    }

    /// The fields that a caller may set, or `None` if it cannot run this definition.
    pub fn open_fields(&self, task: &TaskSpec) -> Option<Fields> {
        let (closed, open): (Vec<_>, Vec<_>) =
            task.input.0.clone().into_iter().partition(|(name, field)| is_server_side(name, field));
        let can_run = task.authority <= self.max_authority
            && closed.iter().all(|(_, field)| field.get("default").is_some());
        // A definition with nothing but such fields, like fix-ci, has nothing left to work from.
        let has_input = closed.is_empty() || !open.is_empty();
        (can_run && has_input).then(|| Fields(open.into_iter().collect()))
    }

    /// Only the definition, payload, words and context are the caller's to choose.
    fn restrict_run(&self, errand: &Errand, asked: RunRequest) -> Result<RunRequest> {
        let RunRequest { mut definition, text, foreign_brief, payload, context, .. } = asked;
        let mut document = payload.document;
        // Another errand built this brief from its own project; only a definition known here adds its rules.
        if foreign_brief.is_some() && errand.catalog.definition(&definition).is_err() {
            definition = "ask".into();
            document.clear();
        }
        let task = errand.catalog.definition(&definition)?.spec;
        if task.authority > self.max_authority {
            return Err(Code::Denied.error(format!(
                "{definition} needs {} authority, and this server gives only {}",
                task.authority, self.max_authority
            )));
        }
        for (name, field) in &task.input.0 {
            let Some(value) = document.get_mut(name).filter(|value| *value != "") else { continue };
            let names_a_task = field["format"] == "task";
            if foreign_brief.is_some() && (names_a_task || is_server_side(name, field)) {
                *value = "".into();
            } else if names_a_task {
                self.check_is_theirs(errand, value.as_str().unwrap_or_default())?;
            } else if is_server_side(name, field) {
                return Err(Code::Denied.error(format!(
                    "a caller cannot set {name}, which names a file, commit or command on the server"
                )));
            }
        }
        Ok(RunRequest {
            definition,
            text,
            foreign_brief,
            payload: PayloadInput { document, settings: Vec::new() },
            dir: self.project.clone(),
            agent: Some(self.agent.name.clone()),
            context,
            ..RunRequest::default()
        })
    }

    fn check_reply(&self, errand: &Errand, key: TaskKey) -> Result<()> {
        let task = errand.task(key)?;
        self.check_is_theirs(errand, &task.id)?;
        if !task.state().needs_input() {
            Err(Code::NotApplicable
                .error(format!("the task is {}, and takes no message", task.state())))
        } else if task.details.authority > Some(self.max_authority) {
            Err(Code::Denied.error("the task has more authority than this server now gives"))
        } else {
            Ok(())
        }
    }

    fn check_is_theirs(&self, errand: &Errand, id: &str) -> Result<()> {
        match errand.served_task(&self.project, id)? {
            Some(_) => Ok(()),
            None => Err(Code::NotFound.error("there is no such task")),
        }
    }
}
