//! What a person sees while a task runs: its title, its steps and the time so far.

use std::time::Duration;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use super::page::{BOLD, CYAN, DIM, GREEN, Page};
use crate::model::Task;
use crate::text::{one_line, printable};

pub struct LiveView(ProgressBar);

impl LiveView {
    pub fn start(task: &Task) -> Self {
        let style =
            ProgressStyle::with_template("{spinner:.cyan} {prefix} {elapsed_precise:.dim}{msg}");
        let so_far =
            jiff::Timestamp::now().duration_since(task.created_at).try_into().unwrap_or_default();
        let bar = ProgressBar::new_spinner().with_style(style.expect("a valid template"));
        let view = Self(bar.with_elapsed(so_far).with_finish(ProgressFinish::AndClear));
        view.show(task);
        view.0.enable_steady_tick(Duration::from_millis(100));
        view
    }

    pub fn show(&self, task: &Task) {
        let mut title = Page::for_stream(&std::io::stderr());
        title.styled(BOLD, &one_line(task.title.as_deref().unwrap_or(&task.id), 50));
        title.styled(DIM, &format!(" · {} ·", task.agent));
        self.0.set_prefix(title.finish());
        self.0.set_message(steps(task));
    }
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

fn steps(task: &Task) -> String {
    let mut page = Page::for_stream(&std::io::stderr());
    let (steps, progress) = (&task.details.steps, task.details.progress.as_ref());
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
    if let Some(note) =
        progress.and_then(|progress| progress.note.as_ref()).or(task.summary.as_ref())
    {
        page.text("\n  ").styled(DIM, &one_line(note, 76));
    }
    page.finish()
}
