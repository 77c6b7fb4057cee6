//! Colours and numbers a unified diff that arrives in pieces.

use std::fmt::{self, Write};

use crate::escape::Text;

#[derive(Default)]
pub struct Diff {
    old: Side,
    new: Side,
    /// A line's element is open, since a piece ended inside the line.
    mid_line: bool,
}

/// Where the hunk is in one version of the file.
#[derive(Default)]
struct Side {
    line: u64,
    left: u64,
}

impl Side {
    /// From `12,3`, or `12` for one line.
    fn parse(range: &str) -> Option<Self> {
        let (line, left) = range.split_once(',').unwrap_or((range, "1"));
        Some(Self { line: line.parse::<u32>().ok()?.into(), left: left.parse().ok()? })
    }

    fn advance(&mut self) -> u64 {
        self.left = self.left.saturating_sub(1);
        self.line += 1;
        self.line - 1
    }
}

impl Diff {
    pub fn write(&mut self, page: &mut impl Write, piece: &str) -> fmt::Result {
        for line in piece.split_inclusive('\n') {
            let text = line.lines().next().unwrap_or_default();
            let text = if self.mid_line { text } else { self.open_line(page, text)? };
            write!(page, "{}", Text(text))?;
            self.mid_line = !line.ends_with('\n');
            if !self.mid_line {
                page.write_str("</div>\n")?;
            }
        }
        Ok(())
    }

    pub fn finish(self, page: &mut impl Write) -> fmt::Result {
        page.write_str(if self.mid_line { "</div>" } else { "" })
    }

    /// Returns the text to show. Only the hunk's counts tell a removed `-- a` from a header.
    fn open_line<'a>(
        &mut self,
        page: &mut impl Write,
        line: &'a str,
    ) -> Result<&'a str, fmt::Error> {
        let (has_old, has_new) = (self.old.left > 0, self.new.left > 0);
        match line.bytes().next() {
            Some(b'+') if has_new => write!(page, "<div class=add data-n={}>", self.new.advance()),
            Some(b'-') if has_old => write!(page, "<div class=del data-o={}>", self.old.advance()),
            Some(b' ') | None if has_old && has_new => {
                write!(page, "<div data-o={} data-n={}>", self.old.advance(), self.new.advance())
            }
            Some(b'\\') => page.write_str("<div class=meta>"),
            _ => {
                (self.old, self.new) = hunk(line).unwrap_or_default();
                write!(page, "<div class={}>", class_outside_hunk(line))
            }
        }?;
        Ok(line.strip_prefix("diff --git ").map_or(line, file_name))
    }
}

fn hunk(line: &str) -> Option<(Side, Side)> {
    let (old, new) = line.strip_prefix("@@ -")?.split_once(" @@")?.0.split_once(" +")?;
    Some((Side::parse(old)?, Side::parse(new)?))
}

/// Agents also write diffs by hand, with no counts or wrong ones.
fn class_outside_hunk(line: &str) -> &'static str {
    let classes = [
        ("diff ", "file"),
        ("@@", "hunk"),
        ("+++ ", "meta"),
        ("--- ", "meta"),
        ("+", "add"),
        ("-", "del"),
        (" ", "same"),
    ];
    classes.iter().find(|(start, _)| line.starts_with(start)).map_or("meta", |(_, class)| class)
}

/// One name for `a/NAME b/NAME`; a renamed file keeps both.
fn file_name(names: &str) -> &str {
    let same = || {
        let (old, new) = names.split_at_checked(names.len() / 2)?;
        new.strip_prefix(" b/").filter(|name| old.strip_prefix("a/") == Some(name))
    };
    same().unwrap_or(names)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn render(pieces: &[&str]) -> String {
        let (mut diff, mut page) = (Diff::default(), String::new());
        pieces.iter().for_each(|piece| diff.write(&mut page, piece).unwrap());
        diff.finish(&mut page).unwrap();
        page
    }

    #[test]
    fn content_that_looks_like_a_header_is_still_content() {
        let page =
            render(&["diff --git a/x y b/x y\n--- a/x\n@@ -4,2 +9,2 @@ f\n--- a\n+++ <b>\n c\r\n"]);
        let expected = [
            "<div class=file>x y</div>",
            "<div class=meta>--- a/x</div>",
            "<div class=hunk>@@ -4,2 +9,2 @@ f</div>",
            "<div class=del data-o=4>--- a</div>",
            "<div class=add data-n=9>+++ &lt;b&gt;</div>",
            "<div data-o=5 data-n=10> c</div>",
        ];
        assert_eq!(page.lines().collect::<Vec<_>>(), expected);
    }

    #[test]
    fn a_line_may_span_pieces_and_end_nowhere() {
        assert_eq!(render(&["+a", "-b\n-c"]), "<div class=add>+a-b</div>\n<div class=del>-c</div>");
    }
}
