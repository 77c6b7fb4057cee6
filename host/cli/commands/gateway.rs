use std::time::Duration;

use clap::Args;
use serde_json::json;

use crate::app::Errand;
use crate::base::duration;
use crate::base::error::{Code, Result};
use crate::base::text::one_line;
use crate::cli::interrupts::{Interrupts, Raced};
use crate::cli::output::Output;
use crate::cli::page::{DIM, RED};
use crate::cli::render::task::state_style;
use crate::remote::GatewayNews;
use crate::view;

#[derive(Args)]
#[command(after_help = "Example:\n  errand gateway --once")]
pub struct Gateway {
    /// Exit when every task has ended or needs input
    #[arg(long)]
    once: bool,
    /// How often to ask an agent that does not stream
    #[arg(long, value_name = "DURATION", value_parser = duration::parse)]
    interval: Option<Duration>,
}

impl Gateway {
    pub async fn run(self, errand: &Errand, output: &Output) -> Result<()> {
        let tell = |news: GatewayNews| {
            let (what, task, error) = match news {
                GatewayNews::Following(task) => ("following", task, None),
                GatewayNews::AtRest(task) => ("at_rest", task, None),
                GatewayNews::Failed(task, error) => {
                    ("failed_to_follow", task, Some(error.to_string()))
                }
            };
            output.update(
                "gateway_event",
                [json!({"event_type": what, "task": view::json::task(task), "error": error})],
                |page| {
                    page.styled(DIM, &format!("{:.0} ", jiff::Timestamp::now()));
                    page.text(&format!("{} {} ", task.agent, one_line(&task.id, 80)));
                    match (&error, what) {
                        (Some(error), _) => page.styled(RED, error),
                        (None, "following") => page.text(what),
                        (None, _) => page.styled(state_style(task.state()), task.state().into()),
                    }
                    .line("");
                },
            )
        };
        match Interrupts::catch()?
            .race(None, errand.gateway(self.interval, self.once, tell))
            .await?
        {
            Raced::Interrupted => {
                Err(Code::Interrupted.error("the gateway stopped; the tasks go on"))
            }
            _ => output.result("gateway_result", &json!({}), |page| {
                _ = page.line("Every remote task is at rest.")
            }),
        }
    }
}
