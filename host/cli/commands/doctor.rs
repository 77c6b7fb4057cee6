use clap::Args;

use crate::app::Errand;
use crate::base::error::Result;
use crate::cli::output::Output;
use crate::cli::page::{BOLD, Cell, DIM, GREEN, Page, RED, YELLOW, cell};
use crate::manage::Diagnosis;

#[derive(Args)]
#[command(after_help = "Example:\n  errand doctor")]
pub struct Doctor {}

impl Doctor {
    pub async fn run(self, errand: &Errand, output: &Output) -> Result<()> {
        let diagnosis = errand.diagnose().await?;
        output.result("doctor", &diagnosis, |page| draw(page, &diagnosis))
    }
}

fn verdict(good: bool, yes: &str, no: &str) -> Cell {
    if good { (GREEN, yes.into()) } else { (RED, no.into()) }
}

fn draw(page: &mut Page, diagnosis: &Diagnosis) {
    let Diagnosis { findings, git, problems, config_file, store, agents, .. } = diagnosis;
    let held = |is_held| verdict(is_held, "enforced", "not enforced");
    let network = if diagnosis.namespace_error.is_none() { "a namespace" } else { "seccomp" };
    let processes = if findings.hides_processes { "hidden" } else { "listed" };
    let rows = [
        (
            "files",
            held(findings.confines_files),
            format!("Landlock ABI {}", diagnosis.landlock_abi),
        ),
        ("network", held(findings.confines_network), format!("by {network}")),
        ("signals", held(findings.confines_signals), format!("your processes are {processes}")),
        (
            "git",
            verdict(diagnosis.is_git_usable, "found", "not usable"),
            git.clone().unwrap_or_default(),
        ),
    ];
    page.table(
        &[],
        rows.map(|(name, verdict, detail)| vec![(BOLD, name.into()), verdict, cell(detail)]),
    );
    for problem in problems {
        page.gap().styled(YELLOW, "warning: ").line(&problem.what);
        if !problem.fix.is_empty() {
            page.styled(DIM, "fix: ").line(&problem.fix);
        }
    }
    let rows = agents.iter().map(|agent| {
        let ready = if agent.ready { (GREEN, "ready".into()) } else { (DIM, "not ready".into()) };
        vec![
            (BOLD, agent.name.clone()),
            ready,
            cell(agent.version.as_deref().unwrap_or_default()),
            cell(&agent.detail),
        ]
    });
    page.gap().table(&["AGENT", "STATUS", "VERSION", ""], rows);
    page.gap().table(
        &[],
        [("config", config_file), ("store", store)]
            .map(|(name, path)| vec![(DIM, name.into()), cell(path)]),
    );
}
