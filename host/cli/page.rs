//! Text for a person. Whatever is put on a page is made printable; only a style is a control code.

use anstream::stream::RawStream;
use anstream::{AutoStream, ColorChoice};
use anstyle::{AnsiColor, Style};
use unicode_width::UnicodeWidthStr;

use crate::base::text::printable;

pub const PLAIN: Style = Style::new();
pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();
pub const RED: Style = AnsiColor::Red.on_default();
pub const GREEN: Style = AnsiColor::Green.on_default();
pub const YELLOW: Style = AnsiColor::Yellow.on_default();
pub const CYAN: Style = AnsiColor::Cyan.on_default();

pub type Cell = (Style, String);

pub fn cell(text: impl ToString) -> Cell {
    (PLAIN, text.to_string())
}

pub struct Page {
    text: String,
    colour: bool,
}

impl Page {
    pub fn for_stream(stream: &impl RawStream) -> Self {
        Self { text: String::new(), colour: AutoStream::choice(stream) != ColorChoice::Never }
    }

    pub fn styled(&mut self, style: Style, text: &str) -> &mut Self {
        let style = if self.colour { style } else { PLAIN };
        self.text += &format!("{style}{}{style:#}", printable(text));
        self
    }

    pub fn text(&mut self, text: &str) -> &mut Self {
        self.styled(PLAIN, text)
    }

    pub fn line(&mut self, text: &str) -> &mut Self {
        self.text(text).text("\n")
    }

    /// Starts a new paragraph, unless the page is empty.
    pub fn gap(&mut self) -> &mut Self {
        if self.text.is_empty() || self.text.ends_with("\n\n") { self } else { self.line("") }
    }

    pub fn heading(&mut self, text: &str) -> &mut Self {
        self.gap().styled(BOLD, text).line("")
    }

    pub fn indented(&mut self, spaces: usize, text: &str) -> &mut Self {
        for line in text.trim_end().lines() {
            self.text(&" ".repeat(if line.is_empty() { 0 } else { spaces })).line(line);
        }
        self
    }

    /// Columns as wide as their widest cell. An empty `header` is left out.
    pub fn table(
        &mut self,
        header: &[&str],
        rows: impl IntoIterator<Item = Vec<Cell>>,
    ) -> &mut Self {
        let mut rows: Vec<Vec<Cell>> = rows.into_iter().collect();
        if !header.is_empty() {
            rows.insert(0, header.iter().map(|name| (DIM, name.to_string())).collect());
        }
        let mut widths = vec![0; rows.iter().map(Vec::len).max().unwrap_or(0)];
        for (column, (_, text)) in rows.iter_mut().flat_map(|row| row.iter_mut().enumerate()) {
            *text = printable(text).replace(['\n', '\t'], " ");
            // One huge cell must not pad every row.
            widths[column] = widths[column].max(text.width().min(60));
        }
        for row in &rows {
            let filled = row.iter().rposition(|(_, text)| !text.is_empty()).unwrap_or(0);
            for (column, (style, text)) in row.iter().enumerate().take(filled + 1) {
                let padding = if column == filled {
                    0
                } else {
                    widths[column].saturating_sub(text.width()) + 2
                };
                self.styled(*style, text).text(&" ".repeat(padding));
            }
            self.line("");
        }
        self
    }

    pub fn finish(self) -> String {
        self.text
    }
}
