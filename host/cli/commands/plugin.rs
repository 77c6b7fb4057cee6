use std::io::IsTerminal;
use std::path::PathBuf;

use clap::Subcommand;
use serde_json::{Value, json};

use crate::cli::output::Output;
use crate::cli::page::{BOLD, cell};
use crate::cli::render;
use crate::error::{Code, IoContext, Result};
use crate::ops::Errand;
use crate::plugin::{self, Package};

#[derive(Subcommand)]
pub enum Plugin {
    /// Install a component, after showing what it may do
    #[command(after_help = "Example:\n  errand plugin install ./triage.wasm")]
    Install {
        source: PathBuf,
        /// Agree without being asked
        #[arg(long, short)]
        yes: bool,
    },
    /// List the plugins
    #[command(after_help = "Example:\n  errand plugin list")]
    List,
    /// Remove an installed plugin; its tasks stay
    #[command(after_help = "Example:\n  errand plugin remove triage")]
    Remove { name: String },
    /// Add a manifest to a component, and check both
    #[command(
        after_help = "Example:\n  errand plugin pack target/wasm32-wasip2/release/triage.wasm --output triage.wasm"
    )]
    Pack {
        component: PathBuf,
        #[arg(long, value_name = "FILE", default_value = "plugin.toml")]
        manifest: PathBuf,
        #[arg(long, short, value_name = "FILE")]
        output: PathBuf,
    },
}

impl Plugin {
    pub async fn run(self, errand: &Errand, output: &Output) -> Result<()> {
        match self {
            Self::Install { source, yes } => {
                let package =
                    errand.install_plugin(&source, |package| consent(package, yes, output)).await?;
                let done = format!("Installed {}.", package.manifest.name);
                output.result("plugin_install", &describe(&package), |page| _ = page.line(&done))
            }
            Self::List => list(errand, output),
            Self::Remove { name } => {
                errand.catalog.remove(&name)?;
                output.result("plugin_remove", &json!({"name": name}), |page| {
                    _ = page.line(&format!("Removed {name}."))
                })
            }
            Self::Pack { component, manifest, output: file } => {
                let package = errand.pack_plugin(&component, &manifest, &file).await?;
                output.result("plugin_pack", &describe(&package), |page| {
                    _ = page.line(&format!("Wrote {}.", file.display()))
                })
            }
        }
    }
}

fn describe(package: &Package) -> Value {
    json!({"manifest": package.manifest, "digest": package.digest})
}

fn consent(package: &Package, yes: bool, output: &Output) -> Result<()> {
    if output.mode == crate::cli::output::Mode::Human || !yes && std::io::stdin().is_terminal() {
        output.aside(|page| render::plugin::grants(page, &package.manifest, &package.digest));
    }
    if yes {
        return Ok(());
    } else if !std::io::stdin().is_terminal() {
        return Err(Code::Denied
            .error("installing needs your consent, and there is no terminal to ask on")
            .hint("pass --yes to agree"));
    }
    output.aside(|page| _ = page.text("\nInstall it? [y/N] "));
    let mut answer = String::new();
    std::io::stdin().read_line(&mut answer).cannot("read the answer")?;
    match answer.trim().to_lowercase().as_str() {
        "y" | "yes" => Ok(()),
        _ => Err(Code::Denied.error("nothing was installed")),
    }
}

fn list(errand: &Errand, output: &Output) -> Result<()> {
    let plugins: Vec<_> = errand.catalog.plugins()?.collect();
    let source = |plugin: &plugin::Plugin| match plugin {
        plugin::Plugin::Builtin { .. } => "built in".to_owned(),
        plugin::Plugin::Installed(installed) => installed.source.clone(),
    };
    let described: Vec<_> = plugins
        .iter()
        .map(|plugin| json!({"manifest": plugin.manifest(), "source": source(plugin)}))
        .collect();
    output.result("plugin_list", &json!({"plugins": described}), |page| {
        let rows = plugins
            .iter()
            .map(|plugin| vec![(BOLD, plugin.manifest().name.clone()), cell(source(plugin))]);
        page.table(&["PLUGIN", "SOURCE"], rows);
    })
}
