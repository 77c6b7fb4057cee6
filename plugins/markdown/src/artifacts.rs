//! Each part goes in the report whole, or in a file beside it.

use errand_report::text::uri_path;
use errand_report::{Form, Item, Limits, Writer, file, items};
use errand_sdk::{Export, Result, parse};

use crate::escape::{code, fenced, inline};

const FOLDER: &str = "artifacts";

pub fn write(page: &mut Writer, Export { task, output, options, .. }: &Export) -> Result<()> {
    if task.part_count() > 0 {
        page.push("\n## Artifacts\n");
    }
    let (limits, start): (Limits, _) = (parse(options)?, page.written());
    for item in items(task) {
        let item = item?;
        write!(page, "\n### {}\n\n{}\n\n", inline(&item.title), inline(&item.caption()));
        if let Some(description) = &item.description {
            write!(page, "{}\n\n", inline(description));
        }
        match inlined(&item, limits.next_part(page.written() - start).bytes)? {
            Some(markdown) => writeln!(page, "{markdown}"),
            None => {
                let path = format!("{FOLDER}/{}", item.path);
                file::save(output, &path, &item.part, &item.body)?;
                writeln!(
                    page,
                    "Saved beside this report: [{}]({})",
                    inline(&path),
                    uri_path(&path)
                );
            }
        }
    }
    Ok(())
}

fn inlined(item: &Item, limit: u64) -> Result<Option<String>> {
    let language = match item.form {
        Form::Address => return Ok(Some(code(&item.body.text(u64::MAX)?))),
        Form::Image(_) | Form::Binary => return Ok(None),
        _ if item.body.size() > limit => return Ok(None),
        Form::Text => "text",
        Form::Data => "json",
        Form::Diff => "diff",
    };
    let text = match item.indented_data()?.filter(|data| data.len() as u64 <= limit) {
        Some(data) => Some(data),
        None => String::from_utf8(item.body.bytes(limit)?).ok(),
    };
    Ok(text.map(|text| fenced(language, &text)))
}
