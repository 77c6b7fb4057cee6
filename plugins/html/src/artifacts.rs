//! Each part as a card, within the limits, with a note on whatever is missing.

use base64::prelude::{BASE64_STANDARD, Engine};
use errand_report::text::size;
use errand_report::{Form, Item, Limit, Limits, Summary, Writer, items};
use errand_sdk::{Result, Task};

use crate::diff::Diff;
use crate::escape::{Code, Text};
use crate::pieces::{PIECE_BYTES, bytes_at, text_at};

pub struct Artifacts<'a> {
    page: &'a mut Writer,
    limits: &'a Limits,
    /// Where in the page they begin.
    start: u64,
    export_command: String,
}

impl<'a> Artifacts<'a> {
    pub fn new(page: &'a mut Writer, limits: &'a Limits, summary: &Summary) -> Self {
        let [id, agent] =
            [&summary.id, &summary.agent].map(|word| shlex::try_quote(word).unwrap_or_default());
        let export_command =
            format!("errand task artifact export --agent={agent} --output-dir files -- {id}");
        Self { start: page.written(), page, limits, export_command }
    }

    pub fn write(mut self, task: &Task, findings_shown: bool) -> Result<()> {
        self.page.push("<section id=artifacts><h2>Artifacts</h2>\n");
        for item in items(task) {
            let item = item?;
            let repeats_findings = findings_shown && item.part.artifact_id == "result";
            self.card(&item, !repeats_findings)?;
        }
        self.page.push("</section>\n");
        Ok(())
    }

    fn card(&mut self, item: &Item, is_open: bool) -> Result<()> {
        write!(
            self.page,
            "<details class=card{}><summary><b>{}</b> <span>{}</span></summary>",
            if is_open { " open" } else { "" },
            Text(&item.title),
            Text(&item.caption()),
        );
        if let Some(description) = &item.description {
            write!(self.page, "<p>{}</p>", Text(description));
        }
        let limit = self.limits.next_part(self.used());
        match item.form {
            Form::Address => write!(self.page, "<p>{}</p>", Code(&item.body.text(u64::MAX)?)),
            _ if item.body.size() == 0 => self.page.push("<p class=muted>It is empty.</p>"),
            Form::Binary => self.missing(item, "Binary content is not shown."),
            Form::Image(media_type) => self.image(item, media_type, limit)?,
            Form::Text | Form::Data | Form::Diff => self.text(item, limit)?,
        }
        self.page.push("</details>\n");
        Ok(())
    }

    fn image(&mut self, item: &Item, media_type: &str, limit: Limit) -> Result<()> {
        let (bytes, remaining) = (item.body.size(), self.limits.remaining(self.used()));
        let exceeded = [(bytes, limit), (bytes.div_ceil(3) * 4, remaining)];
        if let Some((_, limit)) = exceeded.iter().find(|(needed, limit)| *needed > limit.bytes) {
            self.missing(
                item,
                &format!("This image is left out; raise {} to show it.", option(limit)),
            );
            return Ok(());
        }
        let alt = Text(&item.title);
        write!(self.page, r#"<figure><img alt="{alt}" src="data:{media_type};base64,"#);
        for offset in (0..bytes).step_by(PIECE_BYTES as usize) {
            self.page.push(&BASE64_STANDARD.encode(bytes_at(&item.body, offset, PIECE_BYTES)?));
        }
        self.page.push("\"></figure>");
        Ok(())
    }

    fn text(&mut self, item: &Item, mut limit: Limit) -> Result<()> {
        if let Some(data) = item.indented_data()?.filter(|data| data.len() as u64 <= limit.bytes) {
            write!(self.page, "<pre tabindex=0>{}</pre>", Text(&data));
            return Ok(());
        }
        let mut diff = (item.form == Form::Diff).then(Diff::default);
        // A parser drops the line break that follows <pre>, so the text keeps its own.
        self.page.push(if diff.is_some() { "<div class=diff>" } else { "<pre tabindex=0>\n" });
        let (mut shown, end) = (0, item.body.size().min(limit.bytes));
        while shown < end {
            // Markup makes text grow, so the total is checked against what was written.
            let remaining = self.limits.remaining(self.used());
            if remaining.bytes == 0 {
                limit = remaining;
                break;
            }
            let is_last = end - shown <= PIECE_BYTES;
            let piece = text_at(&item.body, shown, end)?;
            let text = String::from_utf8_lossy(&piece);
            match &mut diff {
                Some(diff) => _ = diff.write(self.page, &text),
                None => write!(self.page, "{}", Text(&text)),
            }
            shown += piece.len() as u64;
            if is_last || piece.is_empty() {
                break;
            }
        }
        match diff {
            Some(diff) => {
                _ = diff.finish(self.page);
                self.page.push("</div>");
            }
            None => self.page.push("</pre>"),
        }
        if shown < item.body.size() {
            let (shown, all, option) = (size(shown), size(item.body.size()), option(&limit));
            self.missing(
                item,
                &format!("Cut after {shown} of {all}; raise {option} to show more."),
            );
        }
        Ok(())
    }

    /// `why` is markup.
    fn missing(&mut self, item: &Item, why: &str) {
        write!(
            self.page,
            "<p class=cut>{why} This command writes all of it to <code>files/{}</code>: \
             <kbd>{}</kbd></p>",
            Text(&item.path),
            Text(&self.export_command),
        );
    }

    fn used(&self) -> u64 {
        self.page.written() - self.start
    }
}

fn option(limit: &Limit) -> String {
    format!("the option <code>{}</code>", limit.option)
}
