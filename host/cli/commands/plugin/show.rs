use serde_json::{Value, json};

use crate::app::Errand;
use crate::base::error::{Code, Result};
use crate::cli::output::Output;
use crate::cli::page::{BOLD, cell};
use crate::cli::render;
use crate::plugin::{Manifest, Plugin};

fn source(plugin: &Plugin) -> String {
    match plugin {
        Plugin::Builtin { .. } => "built in".into(),
        Plugin::Installed(installed) => {
            installed.source.to_string() + if installed.pinned { " (pinned)" } else { "" }
        }
    }
}

fn describe(plugin: &Plugin) -> Value {
    let mut described = match plugin {
        Plugin::Builtin { manifest, bytes } => {
            json!({"manifest": manifest, "digest": crate::plugin::digest(bytes)})
        }
        Plugin::Installed(installed) => json!(installed),
    };
    described["name"] = plugin.manifest().name.as_str().into();
    described["builtin"] = matches!(plugin, Plugin::Builtin { .. }).into();
    described
}

pub fn list(errand: &Errand, output: &Output) -> Result<()> {
    let plugins: Vec<_> = errand.catalog.plugins()?.collect();
    let described: Vec<_> = plugins.iter().copied().map(describe).collect();
    output.result("plugin_list", &json!({"plugins": described}), |page| {
        let rows = plugins.iter().map(|plugin| {
            let manifest = plugin.manifest();
            vec![(BOLD, manifest.name.clone()), cell(provided_by(manifest)), cell(source(plugin))]
        });
        page.table(&["PLUGIN", "PROVIDES", "SOURCE"], rows);
    })
}

fn provided_by(manifest: &Manifest) -> String {
    let tasks = manifest.tasks.iter().map(|task| format!("task {}", task.id));
    let formats = manifest.exporters.iter().map(|exporter| format!("format {}", exporter.format));
    tasks.chain(formats).collect::<Vec<_>>().join(", ")
}

pub fn one(errand: &Errand, name: &str, output: &Output) -> Result<()> {
    let plugin = errand.catalog.plugins()?.find(|plugin| plugin.manifest().name == name);
    let plugin = plugin.ok_or_else(|| {
        Code::NotFound
            .error(format!("there is no plugin named {name:?}"))
            .hint("`errand plugin list` shows them")
    })?;
    let package = errand.catalog.package(plugin)?;
    let mut described = describe(plugin);
    described["text"] = render::plugin::text_of(&package).into();
    output.result("plugin_show", &json!({"plugin": described}), |page| {
        render::plugin::summary(page, &package, &source(plugin));
        if let Some(text) = render::plugin::text_of(&package) {
            page.heading("The task file").indented(2, &text);
        }
    })
}
