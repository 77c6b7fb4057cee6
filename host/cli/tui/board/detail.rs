//! The selected task: its steps, what it last said, and its screen.

use ratatui::Frame;
use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::{Layout, Rect};
use ratatui::style::{Style, Stylize};
use ratatui::text::{Line, Span};
use ratatui::widgets::{Block, BorderType, Borders, Padding, Paragraph, Wrap};

use crate::base::text::printable;
use crate::cli::tui::paint::{self, words};
use crate::model::Task;

/// More than any terminal has room for.
const MAX_SHOWN_BYTES: usize = 16 * 1024;

pub fn current_step(task: &Task) -> Option<usize> {
    let now = task.details.progress.as_ref()?.step.as_ref()?;
    task.details.steps.iter().position(|step| step.id == *now)
}

/// The question or summary of a task at rest, and the latest note of one at work.
pub fn latest_word(task: &Task) -> Option<&str> {
    let note = task.details.progress.as_ref().and_then(|progress| progress.note.as_deref());
    if task.state().is_at_rest() { task.summary() } else { note.or(task.summary()) }
}

/// Returns the rows and columns that the screen has room for.
pub fn draw(
    frame: &mut Frame,
    area: Rect,
    task: &Task,
    screen: Option<&vt100::Screen>,
) -> (u16, u16) {
    let state = Span::styled(format!(" {} ", paint::state_name(task)), paint::state_colour(task));
    let title = words(paint::title(task), area.width.saturating_sub(22)).bold();
    let facts = words(&format!("task {} · {}", task.id, task.agent), area.width.saturating_sub(6));
    let block = Block::bordered()
        .border_type(BorderType::Rounded)
        .border_style(Style::new().dim())
        .padding(Padding::horizontal(1))
        .title((state + title + Span::raw(" ")).not_dim())
        .title_bottom(Line::from(format!(" {facts} ")).right_aligned());
    let inner = block.inner(area);
    frame.render_widget(block, area);

    let screen = screen.filter(|screen| !screen.contents().trim().is_empty());
    let said = latest_word(task).unwrap_or_default();
    let said = printable(&said[..said.floor_char_boundary(MAX_SHOWN_BYTES)]).replace('\t', " ");
    let step_rows = if task.state().is_terminal() { 0 } else { (inner.height / 3).max(1) };
    let lines: Vec<_> =
        steps(task, step_rows.into(), inner.width).chain(said.lines().map(Line::from)).collect();
    let text = Paragraph::new(lines).wrap(Wrap { trim: false });
    // A question matters more than the screen behind it.
    let most = if screen.is_none() || task.state().needs_input() {
        inner.height
    } else {
        inner.height / 2
    };
    let height = text.line_count(inner.width).min(most.into()) as u16;
    let [above, below] = Layout::vertical([Length(height), Fill(1)]).areas(inner);
    frame.render_widget(text, above);

    let rule = Block::new().borders(if height > 0 { Borders::TOP } else { Borders::NONE });
    let preview = rule.inner(below);
    if let Some(screen) = screen
        && !preview.is_empty()
    {
        frame.render_widget(rule.border_style(Style::new().dim()), below);
        paint::screen(screen, preview, frame.buffer_mut());
    }
    (preview.height, preview.width)
}

/// At most `rows` of the steps, around the current one.
fn steps(task: &Task, rows: usize, width: u16) -> impl Iterator<Item = Line<'_>> {
    let current = current_step(task);
    let all = &task.details.steps;
    let first = current.unwrap_or(0).saturating_sub(rows / 2).min(all.len().saturating_sub(rows));
    all.iter().enumerate().skip(first).take(rows).map(move |(index, step)| {
        let label = words(&step.label, width.saturating_sub(2));
        Line::from(match current {
            Some(current) if index < current => format!("✓ {label}").green(),
            Some(current) if index == current => format!("▸ {label}").cyan(),
            _ => format!("· {label}").dim(),
        })
    })
}
