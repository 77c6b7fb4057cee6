use std::io::IsTerminal;
use std::path::Path;

use clap::Args;
use serde_json::json;

use crate::app::Errand;
use crate::base::error::{Code, IoContext, Result};
use crate::cli::output::{Mode, Output};
use crate::cli::render;
use crate::git;
use crate::manage::plugins::Offer;
use crate::plugin::Source;

/// Install task files or components, after showing what they may do
#[derive(Args)]
#[command(after_help = "\
Examples:
  errand plugin install ./release-notes.md
  errand plugin install https://example.com/triage.wasm
  errand plugin install https://example.com/team/errands.git --rev v2
  errand plugin install    # all that the project's errand.lock pins")]
pub struct Install {
    /// A file, a folder, an HTTPS URL or a git URL
    source: Option<String>,
    /// The branch, tag or commit of a git repository
    #[arg(long, requires = "source")]
    rev: Option<String>,
    /// Only this file or folder of a git repository
    #[arg(long, requires = "source")]
    path: Option<String>,
    /// Take only the file with this digest, and pin it
    #[arg(long, value_name = "HEX", requires = "source", value_parser = sha256)]
    sha256: Option<String>,
    /// Replace a plugin of the same name that came from somewhere else
    #[arg(long)]
    force: bool,
    /// Agree without being asked
    #[arg(long, short)]
    yes: bool,
}

/// Fetch plugins again from where they came, and show what changed
#[derive(Args)]
#[command(after_help = "Example:\n  errand plugin update release-notes")]
pub struct Update {
    /// [default: all that are not pinned]
    names: Vec<String>,
    /// The digest that the new version must have
    #[arg(long, value_name = "HEX", requires = "names", value_parser = sha256)]
    sha256: Option<String>,
    /// Agree without being asked
    #[arg(long, short)]
    yes: bool,
}

fn sha256(text: &str) -> Result<String, &'static str> {
    let is_digest = text.len() == 64 && text.bytes().all(|byte| byte.is_ascii_hexdigit());
    is_digest.then(|| text.into()).ok_or("a SHA-256 is 64 hexadecimal digits")
}

impl Install {
    pub async fn run(self, errand: &Errand, output: &Output) -> Result<()> {
        let offers = match &self.source {
            Some(source) => {
                let source = Source::new(source, self.rev, self.path)?;
                errand.offers(&source, self.sha256.as_deref(), self.force).await?
            }
            None => errand.locked_offers(&git::project_root(Path::new("."))?, self.force).await?,
        };
        install(errand, &offers, self.yes, "plugin_install", output).await
    }
}

impl Update {
    pub async fn run(self, errand: &Errand, output: &Output) -> Result<()> {
        let offers = errand.update_offers(&self.names, self.sha256.as_deref()).await?;
        install(errand, &offers, self.yes, "plugin_update", output).await
    }
}

async fn install(
    errand: &Errand,
    offers: &[Offer],
    yes: bool,
    kind: &str,
    output: &Output,
) -> Result<()> {
    errand.install(offers, |new| consent(new, yes, output)).await?;
    let outcome = |offer: &Offer| match (offer.is_installed(), &offer.replaces) {
        (true, _) => "unchanged",
        (false, Some(_)) => "updated",
        (false, None) => "installed",
    };
    let plugins = offers.iter().map(|offer| {
        let package = &offer.package;
        json!({
            "name": package.manifest.name,
            "outcome": outcome(offer),
            "digest": package.digest,
            "manifest": package.manifest,
        })
    });
    output.result(kind, &json!({"plugins": plugins.collect::<Vec<_>>()}), |page| {
        for offer in offers {
            let manifest = &offer.package.manifest;
            page.text(&format!("{}: {}", manifest.name, outcome(offer)));
            if let Some(task) = manifest.tasks.first() {
                page.text(&format!("; see `errand run {} --help`", task.id));
            }
            page.line("");
        }
        if offers.is_empty() {
            page.line("There is no plugin to update.");
        }
    })
}

fn consent(offers: &[&Offer], yes: bool, output: &Output) -> Result<()> {
    let asks = !yes && std::io::stdin().is_terminal() && std::io::stderr().is_terminal();
    if asks || output.mode == Mode::Human {
        output.aside(|page| render::plugin::offers(page, offers));
    }
    if yes {
        return Ok(());
    } else if !asks {
        return Err(Code::Denied
            .error("installing needs your consent, and there is no terminal to ask on")
            .hint("pass --yes to agree"));
    }
    let question =
        if offers.len() == 1 { "Install it? [y/N] " } else { "Install them all? [y/N] " };
    output.aside(|page| {
        page.text(question);
    });
    let mut answer = String::new();
    std::io::stdin().read_line(&mut answer).cannot("read the answer")?;
    match answer.trim().to_lowercase().as_str() {
        "y" | "yes" => Ok(()),
        _ => Err(Code::Denied.error("nothing was installed")),
    }
}
