use clap::Args;

use crate::app::Errand;
use crate::base::error::Result;
use crate::cli::output::Output;
use crate::cli::page::{BOLD, Cell, DIM, GREEN, Page, RED, YELLOW, cell};
use crate::confine::Machine;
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

fn draw(page: &mut Page, Diagnosis { machine, git, config_file, store, agents }: &Diagnosis) {
    let files = verdict(machine.confines_files, "enforced", "not enforced");
    let network = verdict(machine.confines_network, "enforced", "not enforced");
    let rows = [
        vec![(BOLD, "files".into()), files, cell(format!("Landlock ABI {}", machine.landlock_abi))],
        vec![
            (BOLD, "network".into()),
            network,
            cell(machine.namespace_error.as_deref().unwrap_or("user namespaces")),
        ],
        vec![
            (BOLD, "git".into()),
            verdict(git.is_some(), "found", "missing"),
            cell(git.as_deref().unwrap_or("install git 2.38 or later")),
        ],
    ];
    page.table(&[], rows);
    for warning in warnings(machine) {
        page.gap().styled(YELLOW, "warning: ").line(&warning);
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

fn warnings(machine: &Machine) -> Vec<String> {
    let mut warnings = Vec::new();
    if !machine.confines_files {
        warnings.push(format!(
            "every local run is refused without --unconfined. To fix it, {}.",
            Machine::LANDLOCK_FIX
        ));
    } else if !machine.confines_network {
        warnings.push(format!(
            "built-in definitions run with an open network, and an installed plugin's run is \
             refused without --unconfined. An agent can also change the modes and times of your \
             files. To fix it, {}.",
            Machine::NAMESPACE_FIX
        ));
    }
    if machine.landlock_abi == 1 {
        let warning = "before Linux 5.19 a confined program cannot move a file between folders, \
                       which some builds need.";
        warnings.push(warning.into());
    }
    warnings
}
