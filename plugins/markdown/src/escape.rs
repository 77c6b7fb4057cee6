//! Makes any text into Markdown that renders as that text and nothing else.

use errand_report::text::visible;

/// Text within one line, or one table cell.
pub fn inline(text: &str) -> String {
    let text = visible(text.trim());
    let mut escaped = String::with_capacity(text.len());
    let marker = text.find(|character: char| !character.is_ascii_digit());
    for (at, character) in text.char_indices() {
        let (before, after) = (&text[..at], &text[at + character.len_utf8()..]);
        let is_markup = match character {
            '\\' | '`' | '*' | '[' | ']' | '<' | '>' | '&' | '|' | '~' | '#' | '$' | '@' | '{' => {
                true
            }
            '_' => {
                !(before.ends_with(char::is_alphanumeric)
                    && after.starts_with(char::is_alphanumeric))
            }
            '-' | '+' | '=' => at == 0,
            // Bare addresses, table rules and list numbers.
            ':' => at == 0 || after.starts_with("//"),
            '.' | ')' => marker == Some(at) || before.ends_with("www"),
            _ => false,
        };
        if is_markup {
            escaped.push('\\');
        }
        escaped.push(if character == '\n' { ' ' } else { character });
    }
    escaped
}

/// Paragraphs, with their line breaks and indentation kept.
pub fn prose(text: &str) -> String {
    let mut escaped = String::new();
    let mut separator = "";
    for line in text.lines() {
        if line.trim().is_empty() {
            separator = if escaped.is_empty() { "" } else { "\n\n" };
            continue;
        }
        escaped += separator;
        // Plain spaces would be dropped, or would start a code block.
        for space in line.chars().take_while(|character| character.is_whitespace()) {
            escaped += if space == '\t' { "\u{a0}\u{a0}\u{a0}\u{a0}" } else { "\u{a0}" };
        }
        escaped += &inline(line);
        separator = "  \n";
    }
    escaped
}

/// A code span. Not for a table, where a `|` would end it.
pub fn code(text: &str) -> String {
    let text = visible(text).replace('\n', " ");
    let ticks = ticks_beyond(&text, 1);
    let pad = if text.is_empty() || text.contains('`') { " " } else { "" };
    format!("{ticks}{pad}{text}{pad}{ticks}")
}

pub fn fenced(language: &str, text: &str) -> String {
    let text = visible(text);
    let fence = ticks_beyond(&text, 3);
    format!("{fence}{language}\n{}\n{fence}", text.strip_suffix('\n').unwrap_or(&text))
}

/// More backticks than `text` has in a row, so that it cannot close them.
fn ticks_beyond(text: &str, at_least: usize) -> String {
    let longest = text.split(|character| character != '`').map(str::len).max().unwrap_or(0);
    "`".repeat(at_least.max(longest + 1))
}

#[cfg(test)]
mod tests {
    use pulldown_cmark::{Event, Options, Parser, Tag};

    use super::*;

    const PIECES: &[&str] = &[
        "<img src=x>",
        "![a](b)",
        "[a]: b",
        "<http://a>",
        "```",
        "~~~",
        "`",
        "# ",
        "- ",
        "+ ",
        "1. ",
        "2) ",
        "> ",
        "===",
        "---",
        "***",
        "_a_",
        "a_b",
        "a|b",
        ":-",
        "&lt;",
        "\\",
        "$a$",
        "\n",
        "\n\n",
        "\r",
        "    ",
        "\t",
        "a",
        "<!--",
        "[^1]",
        ": a",
    ];

    fn mixtures() -> impl Iterator<Item = String> {
        let pairs = PIECES.iter().flat_map(|a| PIECES.iter().map(move |b| format!("{a}{b}")));
        pairs.flat_map(|pair| PIECES.iter().map(move |c| format!("{pair}{c}")))
    }

    /// What a reader sees, but for spacing. Panics at any markup other than plain blocks.
    fn rendered(markdown: &str) -> String {
        let options = Options::ENABLE_TABLES
            | Options::ENABLE_FOOTNOTES
            | Options::ENABLE_STRIKETHROUGH
            | Options::ENABLE_MATH
            | Options::ENABLE_DEFINITION_LIST;
        let texts = Parser::new_ext(markdown, options).map(|event| match event {
            Event::Text(text) | Event::Code(text) => text.to_string(),
            Event::Start(Tag::Paragraph | Tag::CodeBlock(_)) | Event::End(_) | Event::HardBreak => {
                String::new()
            }
            other => panic!("{other:?} in {markdown:?}"),
        });
        texts.collect::<String>().split_whitespace().collect()
    }

    #[test]
    fn text_renders_as_itself() {
        let bare = |text: &str| text.replace('␍', "").split_whitespace().collect::<String>();
        for text in mixtures() {
            for markdown in [inline(&text), prose(&text), code(&text), fenced("", &text)] {
                assert_eq!(bare(&rendered(&markdown)), bare(&text), "{markdown:?}");
            }
        }
    }

    #[test]
    fn bare_addresses_are_not_links() {
        assert_eq!(inline("https://a.b www.a.b snake_case"), r"https\://a.b www\.a.b snake_case");
    }
}
