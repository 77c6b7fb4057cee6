//! Prints the median seconds for a fresh instance of `ask` and one call to it. Run through run.sh.

use std::time::Instant;

use errand::app::Errand;
use errand::base::error::Result;
use errand::disk::home::Home;
use errand::plugin::{BriefRequest, Resolved};

const ROUNDS: usize = 5000;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let errand = Errand::open(Home::locate(None)?)?;
    let ask = errand.catalog.definition("ask")?;
    let state_folders = errand.home.folders();
    let loaded = errand.load(&errand.catalog.package(ask.plugin)?).await?;
    let mut times = Vec::new();
    for _ in 0..ROUNDS {
        let start = Instant::now();
        let request = BriefRequest {
            task: ask.spec,
            payload: &serde_json::json!({}),
            text: Some("hello"),
            project: ".".as_ref(),
            state_folders: &state_folders,
            hidden: Default::default(),
            resolved: Resolved::default(),
        };
        assert_eq!(loaded.build(request).await?.body, "hello");
        times.push(start.elapsed());
    }
    times.sort();
    println!("{}", times[ROUNDS / 2].as_secs_f64());
    Ok(())
}
