//! The tasks, one to a row, under their groups' headings.

use jiff::Timestamp;
use ratatui::Frame;
use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::{Layout, Rect};
use ratatui::style::{Style, Stylize};
use ratatui::text::{Line, Span};

use super::detail::{current_step, latest_word};
use crate::board::Group;
use crate::cli::render::span;
use crate::cli::tui::paint::{self, words};
use crate::model::{State, Task, TaskKey};

pub enum Row<'a> {
    Heading(Group),
    Task(&'a Task),
}

pub fn rows(tasks: &[Task]) -> Vec<Row<'_>> {
    let groups = tasks.chunk_by(|a, b| Group::of(a) == Group::of(b));
    groups
        .flat_map(|tasks| {
            std::iter::once(Row::Heading(Group::of(&tasks[0]))).chain(tasks.iter().map(Row::Task))
        })
        .collect()
}

/// Scrolls `first` just enough to show the selected task and the row above it.
pub fn draw(frame: &mut Frame, area: Rect, rows: &[Row], selected: TaskKey, first: &mut usize) {
    let at = rows
        .iter()
        .position(|row| matches!(row, Row::Task(task) if task.key == selected))
        .unwrap_or(0);
    let height = usize::from(area.height.max(1));
    *first = (*first)
        .min(rows.len().saturating_sub(height))
        .min(at.saturating_sub(1))
        .max((at + 1).saturating_sub(height));
    let columns = columns(area);
    for (row, line) in rows[*first..].iter().zip(area.rows()) {
        match row {
            Row::Heading(group) => frame.render_widget(heading(*group).bold().dim(), line),
            Row::Task(task) => {
                for (cell, column) in
                    cells(task, task.key == selected, &columns).into_iter().zip(columns)
                {
                    frame.render_widget(cell, Rect { y: line.y, height: 1, ..column });
                }
                if task.key == selected {
                    let bar = Style::reset().reversed().not_dim();
                    frame.buffer_mut().set_style(line, bar);
                }
            }
        }
    }
}

fn heading(group: Group) -> &'static str {
    match group {
        Group::NeedsAnswer => "NEEDS AN ANSWER",
        Group::Running => "RUNNING",
        Group::Queued => "QUEUED",
        Group::Recent => "RECENT",
    }
}

/// The mark, title, news, agent and time. A narrow terminal keeps only the first two.
fn columns(area: Rect) -> [Rect; 5] {
    let news = if area.width >= 48 { Fill(1) } else { Length(0) };
    let agent = Length(if area.width >= 70 { 9 } else { 0 });
    let time = Length(if area.width >= 24 { 4 } else { 0 });
    Layout::horizontal([Length(3), Fill(1), news, agent, time]).spacing(1).areas(area)
}

fn cells(
    task: &Task,
    is_selected: bool,
    [_, title, news, agent, _]: &[Rect; 5],
) -> [Line<'static>; 5] {
    let mark = match (Group::of(task), task.state()) {
        (Group::NeedsAnswer, _) => '?',
        (Group::Running, _) => '●',
        (Group::Queued, _) => '○',
        (_, State::Completed) => '✓',
        (_, State::Cancelled) => '–',
        _ => '✗',
    };
    let pointer = if is_selected { '›' } else { ' ' };
    let step = if task.state().is_at_rest() { None } else { current_step(task) };
    let said = match (step, &task.details.steps) {
        (Some(at), steps) => format!("{}/{} {}", at + 1, steps.len(), steps[at].label),
        (None, _) => latest_word(task).unwrap_or(paint::state_name(task)).into(),
    };
    let emphasis =
        if task.state().needs_input() { paint::state_colour(task) } else { Style::new().dim() };
    let until = if task.state().is_at_rest() { task.updated_at } else { Timestamp::now() };
    [
        Span::styled(format!("{pointer} {mark}"), paint::state_colour(task)).into(),
        words(paint::title(task), title.width).into(),
        words(&said, news.width).style(emphasis).into(),
        words(&task.agent, agent.width).dim().into(),
        Line::from(span(task.created_at, until)).dim().right_aligned(),
    ]
}
