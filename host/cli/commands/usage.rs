use std::time::Duration;

use clap::Args;

use crate::app::Errand;
use crate::base::duration;
use crate::base::error::Result;
use crate::cli::output::Output;
use crate::cli::page::{BOLD, Cell, cell};
use crate::model::{UsageGroup, UsageTotal};

#[derive(Args)]
#[command(after_help = "Example:\n  errand usage --by project --since 30d")]
pub struct Usage {
    /// What each row stands for; days are in your time zone
    #[arg(long, value_name = "GROUP", default_value = "day")]
    by: UsageGroup,
    /// Count only the runs that started within this time
    #[arg(long, value_name = "DURATION", value_parser = duration::parse)]
    since: Option<Duration>,
}

impl Usage {
    pub fn run(self, errand: &Errand, output: &Output) -> Result<()> {
        let report = errand.usage(self.by, self.since)?;
        output.result("usage_report", &report, |page| {
            if report.rows.is_empty() {
                page.line("No model has been used.");
                return;
            }
            let heading = format!("{:?}", self.by).to_uppercase();
            let rows = report.rows.iter().map(|row| cells(cell(&row.key), &row.total));
            let total = cells((BOLD, "total".into()), &report.total);
            page.table(&[&heading, "RUNS", "TOKENS IN", "TOKENS OUT", "COST"], rows.chain([total]));
        })
    }
}

fn cells(name: Cell, total: &UsageTotal) -> Vec<Cell> {
    let known = format!("${:.4}", total.known_cost_usd);
    let cost = match total.runs_of_unknown_cost {
        0 => known,
        unknown if unknown == total.runs => "unknown".into(),
        unknown => format!("over {known}; unknown for {unknown} of the runs"),
    };
    let cost = if total.estimated { format!("{cost} (partly estimated)") } else { cost };
    vec![name, cell(total.runs), cell(total.input_tokens), cell(total.output_tokens), cell(cost)]
}
