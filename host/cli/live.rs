//! What a person sees while a task runs: its title, its steps and the time so far.

use std::cell::OnceCell;
use std::rc::Rc;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use super::page::{BOLD, CYAN, DIM, GREEN, Page};
use crate::app::Errand;
use crate::base::error::Result;
use crate::base::text::{one_line, printable};
use crate::model::{Task, TaskKey};

/// How often the agent's latest line of output is looked at.
const ACTIVITY_POLL: Duration = Duration::from_millis(250);

/// Nothing is drawn until the first call of `show`.
#[derive(Clone, Default)]
pub struct LiveView(Rc<OnceCell<ProgressBar>>);

impl LiveView {
    pub fn show(&self, task: &Task, activity: &str) {
        let bar = self.0.get_or_init(|| {
            let style = ProgressStyle::with_template(
                "{spinner:.cyan} {prefix} {elapsed_precise:.dim}{msg}",
            );
            let so_far = jiff::Timestamp::now()
                .duration_since(task.created_at)
                .try_into()
                .unwrap_or_default();
            let bar = ProgressBar::new_spinner().with_style(style.expect("a valid template"));
            bar.enable_steady_tick(Duration::from_millis(100));
            bar.with_elapsed(so_far).with_finish(ProgressFinish::AndClear)
        });
        let mut title = Page::for_stream(&std::io::stderr());
        title.styled(BOLD, &one_line(task.title.as_deref().unwrap_or(&task.id), 50));
        let queued = if task.is_queued() { " queued ·" } else { "" };
        title.styled(DIM, &format!(" · {} ·{queued}", task.agent));
        bar.set_prefix(title.finish());
        bar.set_message(steps(task, activity));
    }

    /// Keeps what the agent is doing on show, for as long as it is polled.
    pub async fn show_activity(&self, errand: &Errand, key: TaskKey) -> Result<()> {
        loop {
            tokio::time::sleep(ACTIVITY_POLL).await;
            if self.0.get().is_some() {
                let task = errand.task(key)?;
                self.show(
                    &task,
                    errand.last_output(&task)?.trim_end().lines().next_back().unwrap_or_default(),
                );
            }
        }
    }

    pub fn clear(&self) {
        if let Some(bar) = self.0.get() {
            bar.finish_and_clear();
        }
    }
}

/// How many of a batch's tasks have ended.
pub fn bar(tasks: usize, is_shown: bool) -> ProgressBar {
    if !is_shown {
        return ProgressBar::hidden();
    }
    let style =
        ProgressStyle::with_template("{bar:30.cyan} {pos}/{len} tasks {elapsed_precise:.dim}")
            .expect("a valid template");
    let bar =
        ProgressBar::new(tasks as u64).with_style(style).with_finish(ProgressFinish::AndClear);
    bar.enable_steady_tick(Duration::from_millis(200));
    bar
}

/// A spinner with the time so far, which is cleared when it is dropped.
pub fn busy(what: &str) -> Box<dyn std::any::Any> {
    let style = ProgressStyle::with_template("{spinner:.cyan} {wide_msg} {elapsed:.dim}")
        .expect("a valid template");
    let bar = ProgressBar::new_spinner().with_style(style).with_finish(ProgressFinish::AndClear);
    let bar = bar.with_message(printable(what).into_owned());
    bar.enable_steady_tick(Duration::from_millis(100));
    Box::new(bar)
}

fn steps(task: &Task, activity: &str) -> String {
    let mut page = Page::for_stream(&std::io::stderr());
    let steps = &task.details.steps;
    let progress = task.details.progress.as_ref();
    let current = steps
        .iter()
        .position(|step| progress.is_some_and(|now| now.step.as_ref() == Some(&step.id)));
    for (index, step) in steps.iter().enumerate() {
        let (style, mark) = match current {
            Some(current) if index < current => (GREEN, "✓"),
            Some(current) if index == current => (CYAN, "▸"),
            _ => (DIM, "·"),
        };
        page.text("\n  ").styled(style, &format!("{mark} {}", one_line(&step.label, 70)));
    }
    let limit = task.limit_notice();
    let note = progress.and_then(|progress| progress.note.as_deref());
    if let Some(note) = limit.as_deref().or(note).or(task.summary()) {
        page.text("\n  ").styled(DIM, &one_line(note, 76));
    }
    if !activity.is_empty() {
        page.text("\n  ").styled(DIM, &format!("│ {}", one_line(activity, 74)));
    }
    page.finish()
}
