use serde_json::Value;

use crate::base::text::one_line;
use crate::cli::page::{BOLD, DIM, Page, cell};
use crate::remote::Inspection;

pub fn inspection(
    page: &mut Page,
    Inspection { card, interface, fetched_at, cached, .. }: &Inspection,
) {
    let text = |value: &Value| one_line(value.as_str().unwrap_or_default(), 200);
    let list = |value: &Value| value.as_array().cloned().unwrap_or_default();
    page.styled(BOLD, &text(&card["name"])).line(&format!(" {}", text(&card["version"])));
    page.line(&text(&card["description"]));

    let spoken = serde_json::json!(interface);
    let schemes =
        card["securitySchemes"].as_object().into_iter().flat_map(|schemes| schemes.keys().cloned());
    let extensions = list(&card["capabilities"]["extensions"]).into_iter().map(|extension| {
        text(&extension["uri"]) + if extension["required"] == true { " (required)" } else { "" }
    });
    let cache_note = if *cached { " (cached; --refresh asks again)" } else { "" };
    let facts = [
        ("endpoint", interface.url.to_string()),
        ("protocol", format!("A2A {} over {}", text(&spoken["version"]), text(&spoken["binding"]))),
        ("tenant", interface.tenant.clone().unwrap_or_default()),
        ("streaming", if card["capabilities"]["streaming"] == true { "yes" } else { "no" }.into()),
        ("security", schemes.collect::<Vec<_>>().join(", ")),
        ("extensions", extensions.collect::<Vec<_>>().join(", ")),
        ("fetched", format!("{fetched_at:.0}{cache_note}")),
    ];
    let facts = facts.into_iter().filter(|(_, value)| !value.is_empty());
    page.gap().table(&[], facts.map(|(name, value)| vec![(DIM, name.into()), cell(value)]));

    let skills = list(&card["skills"]);
    if !skills.is_empty() {
        let rows = skills.iter().map(|skill| {
            vec![(BOLD, text(&skill["id"])), cell(one_line(&text(&skill["description"]), 80))]
        });
        page.gap().table(&["SKILL", "WHAT IT DOES"], rows);
    }
}
