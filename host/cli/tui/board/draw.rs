//! The board's layout, and the lines above and below its tasks.

use ratatui::Frame;
use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::{Layout, Margin, Rect};
use ratatui::style::Stylize;
use ratatui::text::{Line, Span};

use super::view::{Mode, Status, View};
use super::{detail, list};
use crate::base::text::printable;
use crate::board::{Action, Group};
use crate::cli::tui::paint::{self, words};
use crate::model::TaskKey;

/// From this width, the selected task is beside the list and not below it.
const WIDE: u16 = 160;
/// Below this height there is only the list.
const ROWS_FOR_DETAIL: u16 = 10;

/// Returns the rows and columns that the preview has room for.
pub fn board(frame: &mut Frame, view: &mut View) -> (u16, u16) {
    let area = frame.area();
    let header_rows = u16::from(area.height >= 8);
    let [header, body, status, footer] =
        Layout::vertical([Length(header_rows), Fill(1), Length(1), Length(1)]).areas(area);
    let inset = |area: Rect| area.inner(Margin::new(1, 0));
    frame.render_widget(heading(view), inset(header));
    status_line(frame, inset(status), view);
    frame.render_widget(keys(view, footer.width), inset(footer));
    let Some(task) = view.board.selected() else {
        frame.render_widget(
            "No tasks. `errand run` lists what you can start.".dim(),
            body.inner(Margin::new(1, 1)),
        );
        return (0, 0);
    };
    let rows = list::rows(&view.board.tasks);
    let [tasks, below] = if body.height < ROWS_FOR_DETAIL {
        [body, Rect::ZERO]
    } else if body.width >= WIDE {
        Layout::horizontal([Fill(1), Fill(1)]).areas(body)
    } else {
        Layout::vertical([Length(rows.len().min((body.height / 2).into()) as u16), Fill(1)])
            .areas(body)
    };
    list::draw(frame, inset(tasks), &rows, task.key, &mut view.first_row);
    detail::draw(frame, below, task, view.preview.get())
}

fn heading(view: &View) -> Line<'static> {
    let mut line = Line::from("errand".bold());
    if let Some(name) = view.board.project.as_ref().and_then(|project| project.file_name()) {
        line.extend([" · ".dim(), words(&name.to_string_lossy(), 24u16).bold()]);
    }
    for (group, what) in
        [(Group::NeedsAnswer, "to answer"), (Group::Running, "running"), (Group::Queued, "queued")]
    {
        let mut tasks = view.board.tasks.iter().filter(|task| Group::of(task) == group);
        if let Some(first) = tasks.next() {
            line.push_span(Span::styled(
                format!("   {} {what}", 1 + tasks.count()),
                paint::state_colour(first),
            ));
        }
    }
    line
}

fn status_line(frame: &mut Frame, area: Rect, view: &View) {
    let title = |key: &TaskKey| {
        let task = view.board.tasks.iter().find(|task| task.key == *key);
        words(task.map_or("the task", paint::title), area.width / 2)
    };
    let line = match (&view.mode, &view.status, view.under_way.last()) {
        (Mode::Replying(_, editor), ..) => {
            let prompt = "Reply: ".cyan().bold();
            let indent = prompt.width() as u16;
            let (text, column) = editor.visible(area.width.saturating_sub(indent));
            frame.set_cursor_position((area.x + indent + column, area.y));
            prompt + Span::raw(printable(&text).into_owned())
        }
        (Mode::ConfirmingCancel(key), ..) => {
            Line::from(format!("Cancel “{}”?", title(key))).yellow().bold()
        }
        (Mode::ConfirmingQuit, ..) => {
            Line::from("A request has had no answer yet. Quit anyway?").yellow().bold()
        }
        (_, Status::Failure(why), _) => {
            "error: ".red().bold() + words(why, area.width.saturating_sub(7))
        }
        (_, Status::News(news), _) => words(news, area.width).green().into(),
        (_, Status::Quiet, Some((key, action))) => {
            let doing = match action {
                Action::Reply(_) => "Replying to",
                Action::Cancel => "Cancelling",
                Action::Retry => "Retrying",
            };
            Line::from(format!("{doing} “{}”…", title(key))).cyan()
        }
        (_, Status::Quiet, None) => Line::default(),
    };
    frame.render_widget(line, area);
}

fn keys(view: &View, width: u16) -> Line<'static> {
    let keys: &[_] = match view.mode {
        Mode::Browsing => &[
            ("↑↓", "select"),
            ("a", "attach"),
            ("r", "reply"),
            ("c", "cancel"),
            ("t", "retry"),
            ("q", "quit"),
        ],
        Mode::Replying(..) => &[("Enter", "send"), ("Esc", "back")],
        Mode::ConfirmingCancel(_) | Mode::ConfirmingQuit => &[("y", "yes"), ("n", "no")],
    };
    let line = |keys: &[(&'static str, &str)], gap: &str| -> Line {
        keys.iter().flat_map(|(key, what)| [key.bold(), format!(" {what}{gap}").dim()]).collect()
    };
    // When there is too little room, the way out is the last to go.
    let shorter = (0..keys.len()).map(|dropped| line(&keys[dropped..], " "));
    std::iter::once(line(keys, "   "))
        .chain(shorter)
        .find(|line| line.width() < width.into())
        .unwrap_or_default()
}
