//! How an agent's words and screen become cells. Nothing else of theirs reaches the terminal.

use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect};
use ratatui::style::{Color, Modifier, Style};
use ratatui::text::Span;

use crate::base::text::{one_line, printable};
use crate::board::Group;
use crate::cli::render::task::state_style;
use crate::model::Task;

/// One printable line of at most `max` characters.
pub fn words(text: &str, max: impl Into<usize>) -> Span<'static> {
    Span::raw(printable(&one_line(text, max.into())).into_owned())
}

pub fn title(task: &Task) -> &str {
    task.title.as_deref().unwrap_or(&task.id)
}

pub fn state_name(task: &Task) -> &'static str {
    if Group::of(task) == Group::Queued { "queued" } else { task.state().into() }
}

pub fn state_colour(task: &Task) -> Style {
    match state_style(task.state()).get_fg_color() {
        Some(anstyle::Color::Ansi(colour)) => Style::new().fg(Color::Indexed(colour as u8)),
        _ => Style::new().dim(),
    }
}

/// Paints as much of `screen` as fits, down to its last row in use. Returns where its cursor is.
pub fn screen(screen: &vt100::Screen, area: Rect, buffer: &mut Buffer) -> Option<Position> {
    let (cursor_row, cursor_column) = screen.cursor_position();
    let top = rows_in_use(screen).max(cursor_row + 1).saturating_sub(area.height);
    for at in area.positions() {
        let Some(cell) = screen.cell(top + at.y - area.y, at.x - area.x) else { continue };
        let is_cut = cell.is_wide() && at.x + 1 == area.right();
        let text = if cell.has_contents() && !is_cut { cell.contents() } else { " " };
        buffer[at].set_symbol(&printable(text)).set_style(style_of(cell));
    }
    let cursor = Position::new(area.x + cursor_column, area.y + cursor_row.checked_sub(top)?);
    (!screen.hide_cursor() && area.contains(cursor)).then_some(cursor)
}

/// Down to the last row that is not blank.
fn rows_in_use(screen: &vt100::Screen) -> u16 {
    let (_, columns) = screen.size();
    let mut used = 0;
    for (number, row) in (1..).zip(screen.rows(0, columns.get())) {
        if !row.trim().is_empty() {
            used = number;
        }
    }
    used
}

fn style_of(cell: &vt100::Cell) -> Style {
    let colour = |colour| match colour {
        vt100::Color::Default => Color::Reset,
        vt100::Color::Idx(index) => Color::Indexed(index),
        vt100::Color::Rgb(red, green, blue) => Color::Rgb(red, green, blue),
    };
    let mut modifiers = Modifier::empty();
    modifiers.set(Modifier::BOLD, cell.bold());
    modifiers.set(Modifier::DIM, cell.dim());
    modifiers.set(Modifier::ITALIC, cell.italic());
    modifiers.set(Modifier::UNDERLINED, cell.underline());
    modifiers.set(Modifier::REVERSED, cell.inverse());
    Style::new().fg(colour(cell.fgcolor())).bg(colour(cell.bgcolor())).add_modifier(modifiers)
}
