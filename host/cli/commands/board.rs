use std::path::Path;

use clap::Args;
use serde_json::json;

use crate::app::Errand;
use crate::base::error::Result;
use crate::cli::output::Output;
use crate::cli::{render, tui};
use crate::git;
use crate::{board, view};

#[derive(Args)]
#[command(after_help = "Example:\n  errand board --here")]
pub struct Board {
    /// Only tasks of the project that you are in
    #[arg(long)]
    here: bool,
}

impl Board {
    pub async fn run(self, errand: &mut Errand, output: &Output) -> Result<()> {
        let project = self.here.then(|| git::project_root(Path::new("."))).transpose()?;
        let mut board = board::Board::new(project);
        board.reload(errand)?;
        if tui::is_possible(output) {
            // A spinner would draw over the board.
            errand.busy = |_| Box::new(());
            return tui::board::show(errand, board).await;
        }
        output.result("board", &json!({"tasks": view::json::tasks(&board.tasks)}), |page| {
            match &board.tasks[..] {
                [] => _ = page.line("No tasks."),
                tasks => render::task::table(page, tasks),
            }
        })
    }
}
