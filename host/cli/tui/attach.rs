//! A task's screen, above one line that says how to leave it.

use ratatui::Frame;
use ratatui::layout::{Constraint, Layout};
use ratatui::style::Stylize;
use ratatui::text::Line;

use super::console::{Console, Input};
use super::paint;
use crate::base::error::Result;
use crate::tasks::Attachment;

/// Ctrl-].
const DETACH: u8 = 0x1d;

pub enum Left {
    Detached,
    AtRest,
    /// By a signal, or with the terminal.
    Stopped,
}

pub async fn show(console: &mut Console, attachment: &mut Attachment<'_>) -> Result<Left> {
    let mut room = console.draw(|frame| draw(frame, attachment))?;
    while !attachment.task.state().is_at_rest() {
        tokio::select! {
            biased;
            input = console.next() => match input {
                Input::Stop => return Ok(Left::Stopped),
                Input::Resized => {}
                Input::Typed(mut keys) => {
                    let detach = memchr::memchr(DETACH, &keys);
                    keys.truncate(detach.unwrap_or(keys.len()));
                    attachment.press(keys)?;
                    if detach.is_some() {
                        return Ok(Left::Detached);
                    }
                }
            },
            changed = attachment.next(room) => changed?,
        }
        room = console.draw(|frame| draw(frame, attachment))?;
    }
    Ok(Left::AtRest)
}

/// Returns the rows and columns that the task's screen has room for.
fn draw(frame: &mut Frame, Attachment { task, screen, .. }: &Attachment) -> (u16, u16) {
    let [body, bar] =
        Layout::vertical([Constraint::Fill(1), Constraint::Length(1)]).areas(frame.area());
    if task.is_queued() {
        frame.render_widget("Waiting for its turn…".dim(), body);
    } else if let Some(cursor) =
        screen.get().and_then(|screen| paint::screen(screen, body, frame.buffer_mut()))
    {
        frame.set_cursor_position(cursor);
    }
    let about = format!("{} · {}", paint::state_name(task), paint::title(task));
    let line = [
        " Ctrl-]".bold(),
        " detaches; the task goes on │ ".into(),
        paint::words(&about, bar.width.saturating_sub(38)),
    ];
    frame.render_widget(Line::from_iter(line).reversed(), bar);
    (body.height, body.width)
}
