//! From an order to all that is needed to carry it out. Nothing is stored or sent.

use tempfile::TempDir;

use super::{Order, RunRequest, launch};
use crate::agent;
use crate::app::Errand;
use crate::base::error::{Code, Result};
use crate::disk::home;
use crate::model::{self, Launch, Message, Recipe, State, TaskKey};
use crate::remote::Dispatch;
use crate::{confine, git, run};

pub enum Plan {
    Local(Box<LocalPlan>),
    Send { dispatch: Box<Dispatch>, retry_of: Option<TaskKey> },
}

pub enum LocalPlan {
    NewTask(Box<NewTask>),
    /// Another run of a task that needs input, in the same workspace and conversation.
    NextRun {
        task: TaskKey,
        agent: Box<Recipe>,
        message: Message,
    },
}

pub struct NewTask {
    pub id: String,
    pub launch: Launch,
    pub agent: Recipe,
    pub context: Option<String>,
    /// The tasks that must complete first.
    pub after: Vec<TaskKey>,
    /// The reply that a follow-up begins with.
    pub message: Option<String>,
    pub retry_of: Option<TaskKey>,
    /// Why it cannot run, for a task of a batch that is stored all the same.
    pub failure: Option<String>,
    /// The copies of the files that its payload names, until it is stored.
    pub kept_files: Option<TempDir>,
}

impl NewTask {
    pub fn new(launch: Launch, agent: Recipe, context: Option<String>) -> Self {
        let id = model::new_id();
        Self {
            id,
            launch,
            agent,
            context,
            after: Vec::new(),
            message: None,
            retry_of: None,
            failure: None,
            kept_files: None,
        }
    }

    pub fn for_request(request: &RunRequest, launch: Launch, agent: Recipe) -> Self {
        let task = Self::new(launch, agent, request.context.clone());
        Self { after: request.after.clone(), retry_of: request.retry_of, ..task }
    }
}

impl From<NewTask> for Plan {
    fn from(task: NewTask) -> Self {
        Self::Local(LocalPlan::NewTask(task.into()).into())
    }
}

impl Errand {
    pub(super) async fn plan(&self, order: Order) -> Result<Plan> {
        match order {
            Order::Run(request) => self.plan_run(*request).await,
            Order::Reply { task, message } => self.plan_reply(task, message).await,
            Order::Repeat { task, agent, after } => self.plan_repeat(task, &agent, after),
            Order::Send { agent, message, stream } => Ok(Plan::Send {
                dispatch: Dispatch::new(&agent, *message, stream).into(),
                retry_of: None,
            }),
        }
    }

    async fn plan_run(&self, mut request: RunRequest) -> Result<Plan> {
        self.pin_task_names(&mut request)?;
        if self.goes_to_remote(request.agent.as_deref()) {
            return self.plan_remote_task(request).await;
        }
        if let Some(then) = &mut request.head {
            // This is a retry, and the user may have committed what it lacked.
            let now = launch::head_of(&git::project_root(&request.dir)?).await?;
            if now.branch.is_some() && now.branch == then.branch {
                *then = now;
            }
        }
        let id = model::new_id();
        let awaited = self.tasks(&request.after)?;
        let (launch, kept_files) = if awaited.iter().all(|task| task.state() == State::Completed) {
            (self.build_launch(&request).await?.launch, None)
        } else {
            self.pending_launch(&request, &id).await?
        };
        let agent = agent::choose(&self.config, request.agent.as_deref())?;
        self.check_can_run(&launch, &agent)?;
        Ok(NewTask { id, kept_files, ..NewTask::for_request(&request, launch, agent) }.into())
    }

    async fn plan_reply(&self, key: TaskKey, message: Message) -> Result<Plan> {
        let task = self.task(key)?;
        let launch = self.launch_in_place(&task)?;
        let agent = agent::find(&self.config, &task.agent)?;
        self.check_can_run(&launch, &agent)?;
        if task.state().is_terminal() {
            return Ok(self.plan_follow_up(&task, launch, agent, message).await?.into());
        }
        Ok(Plan::Local(LocalPlan::NextRun { task: key, agent: agent.into(), message }.into()))
    }

    pub(super) fn check_can_run(&self, launch: &Launch, agent: &Recipe) -> Result<()> {
        if launch.options.model.is_some() && !agent.has_model {
            return Err(Code::Usage
                .error(format!("the agent {} has no model", agent.name))
                .hint("leave out --model"));
        } else if agent.command.is_empty() {
            return Err(Code::NotApplicable.error(format!("{} is not a local agent", agent.name)));
        }
        if launch.options.budget.is_set() && agent.cli.is_none() {
            return Err(Code::Usage
                .error(format!("errand cannot count what the agent {} uses", agent.name))
                .hint("--budget and --max-tokens need one of the built-in CLIs"));
        }
        self.check_state_is_outside(launch)?;
        if launch.options.unconfined {
            return Ok(());
        }
        confine::check_can_confine(run::needs(launch, agent)).map_err(|error| {
            let fix = error.hint.clone().unwrap_or_default();
            error.hint(format!("{fix}\nor pass --unconfined to run it with all of your own access"))
        })
    }

    /// An agent reads its whole project, which must not give it the output of every other run.
    fn check_state_is_outside(&self, Launch { project, .. }: &Launch) -> Result<()> {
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
