//! The only ways in which a task's text enters the page.

use std::fmt;

use errand_report::text::{is_web_address, visible};

/// Safe as content, and in an attribute in double quotes.
pub struct Text<'a>(pub &'a str);

impl fmt::Display for Text<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&html_escape::encode_double_quoted_attribute(&visible(self.0)))
    }
}

/// An id, a path or an address. It is a link if it is an http(s) address, and shows its target.
pub struct Code<'a>(pub &'a str);

impl fmt::Display for Code<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let text = Text(self.0);
        if is_web_address(self.0) {
            write!(f, r#"<a href="{text}" rel="noopener noreferrer nofollow">{text}</a>"#)
        } else {
            write!(f, "<code>{text}</code>")
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_cannot_open_a_tag_or_close_an_attribute() {
        assert_eq!(Text("<b a=\"&\">").to_string(), "&lt;b a=&quot;&amp;&quot;&gt;");
    }

    #[test]
    fn only_web_addresses_are_links() {
        assert_eq!(Code("javascript:x").to_string(), "<code>javascript:x</code>");
        assert!(Code("http://a/\"b").to_string().starts_with("<a href=\"http://a/&quot;b\" "));
    }
}
