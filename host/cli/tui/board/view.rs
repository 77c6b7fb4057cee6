//! What the board is showing, and what each key does to it.

use std::collections::HashMap;

use crate::app::Errand;
use crate::base::error::{Error, Result};
use crate::board::{Action, Board, Effect};
use crate::cli::tui::editor::Editor;
use crate::cli::tui::keys::Key;
use crate::model::TaskKey;
use crate::tasks::TaskScreen;

const PAGE: isize = 10;

/// A question holds its own task, so that a change of order cannot redirect the answer.
#[derive(Default)]
pub enum Mode {
    #[default]
    Browsing,
    Replying(TaskKey, Editor),
    ConfirmingCancel(TaskKey),
    ConfirmingQuit,
}

#[derive(Default)]
pub enum Status {
    #[default]
    Quiet,
    News(String),
    Failure(String),
}

pub enum Request {
    Quit,
    Attach(TaskKey),
    Act(TaskKey, Action),
}

#[derive(Default)]
pub struct View {
    pub board: Board,
    pub mode: Mode,
    pub status: Status,
    pub preview: TaskScreen,
    pub first_row: usize,
    pub under_way: Vec<(TaskKey, Action)>,
    /// Replies that could not be sent.
    drafts: HashMap<TaskKey, String>,
}

impl View {
    pub fn new(board: Board) -> Self {
        Self { board, ..Self::default() }
    }

    pub fn update_preview(&mut self, errand: &Errand, room: (u16, u16)) {
        if let Some(Err(error)) =
            self.board.selected().map(|task| self.preview.catch_up(errand, task, room))
        {
            self.fail(&error);
        }
    }

    pub fn press(&mut self, key: Key) -> Option<Request> {
        self.status = Status::Quiet;
        match (std::mem::take(&mut self.mode), key) {
            (Mode::Browsing, _) => return self.browse(key),
            (Mode::ConfirmingQuit, Key::Char('y') | Key::Ctrl('c')) => return Some(Request::Quit),
            (Mode::ConfirmingCancel(task), Key::Char('y')) => {
                return self.start(task, Action::Cancel);
            }
            (Mode::ConfirmingCancel(_) | Mode::ConfirmingQuit, _)
            | (_, Key::Escape | Key::Ctrl('c')) => {}
            (Mode::Replying(task, editor), Key::Enter) if !editor.text().trim().is_empty() => {
                return self.start(task, Action::Reply(editor.text()));
            }
            (Mode::Replying(task, mut editor), _) => {
                editor.press(key);
                self.mode = Mode::Replying(task, editor);
            }
        }
        None
    }

    fn browse(&mut self, key: Key) -> Option<Request> {
        match (key, self.board.selected()) {
            (Key::Char('q') | Key::Ctrl('c'), _) if self.under_way.is_empty() => {
                return Some(Request::Quit);
            }
            (Key::Char('q') | Key::Ctrl('c'), _) => self.mode = Mode::ConfirmingQuit,
            (Key::Up | Key::Char('k'), _) => self.board.move_selection(-1),
            (Key::Down | Key::Char('j'), _) => self.board.move_selection(1),
            (Key::PageUp, _) => self.board.move_selection(-PAGE),
            (Key::PageDown, _) => self.board.move_selection(PAGE),
            (Key::Home | Key::Char('g'), _) => self.board.move_selection(isize::MIN),
            (Key::End | Key::Char('G'), _) => self.board.move_selection(isize::MAX),
            (Key::Enter | Key::Char('a'), Some(task))
                if !task.is_remote() && task.state().is_at_rest() =>
            {
                self.status = Status::Failure(format!("task {} is not running", task.id));
            }
            (Key::Enter | Key::Char('a'), Some(task)) => return Some(Request::Attach(task.key)),
            (Key::Char('r'), Some(task)) => {
                let draft = self.drafts.remove(&task.key).unwrap_or_default();
                self.mode = Mode::Replying(task.key, Editor::with(draft));
            }
            (Key::Char('c'), Some(task)) => self.mode = Mode::ConfirmingCancel(task.key),
            (Key::Char('t'), Some(task)) => return self.start(task.key, Action::Retry),
            _ => {}
        }
        None
    }

    /// An impatient second press does not do it twice.
    fn start(&mut self, task: TaskKey, action: Action) -> Option<Request> {
        let order = (task, action.clone());
        (!self.under_way.contains(&order)).then(|| {
            self.under_way.push(order);
            Request::Act(task, action)
        })
    }

    pub fn finish(&mut self, key: TaskKey, action: Action, effect: Result<Effect>) {
        self.under_way.retain(|(task, other)| (*task, other) != (key, &action));
        self.status = Status::News(match (effect, action) {
            (Err(error), action) => {
                if let Action::Reply(text) = action {
                    self.drafts.insert(key, text);
                }
                return self.fail(&error);
            }
            (Ok(Effect::Said(text)), _) => format!("The agent said: {text}"),
            (Ok(Effect::Task(task)), _) if task.key != key => format!("Started task {}", task.id),
            (Ok(Effect::Task(task)), Action::Cancel) if task.state().is_terminal() => {
                format!("Cancelled task {}", task.id)
            }
            (Ok(Effect::Task(task)), Action::Cancel) => {
                format!("Asked {} to cancel task {}", task.agent, task.id)
            }
            (Ok(Effect::Task(task)), _) => format!("Sent to task {}", task.id),
        });
    }

    pub fn fail(&mut self, error: &Error) {
        let hint = error.hint.as_ref().map(|hint| format!("; {hint}")).unwrap_or_default();
        self.status = Status::Failure(format!("{error}{hint}"));
    }
}
