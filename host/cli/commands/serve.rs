use std::path::PathBuf;

use clap::Args;
use serde_json::json;

use crate::app::Errand;
use crate::base::error::{Code, IoContext, Result};
use crate::cli::interrupts::Interrupts;
use crate::cli::output::Output;
use crate::config::web_url;
use crate::model::Authority;
use crate::serve::{self, Access};
use crate::submit::CallerPolicy;
use crate::{agent, git};

#[derive(Args)]
#[command(after_help = "Example:\n  errand serve --agent claude -C ~/src/shop")]
pub struct Serve {
    /// Where to listen; port 0 picks a free one
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:8642")]
    listen: String,
    /// The local agent that does the work [default: as for `run`]
    #[arg(long)]
    agent: Option<String>,
    /// Work on the project that holds this folder
    #[arg(short = 'C', value_name = "DIR", default_value = ".")]
    dir: PathBuf,
    /// The variable that holds the bearer token [default: one that errand makes and stores]
    #[arg(long, value_name = "VAR")]
    token_env: Option<String>,
    /// Offer definitions with up to this authority
    #[arg(long, value_name = "LEVEL", default_value = "research")]
    max_authority: Authority,
    /// Turn new work away while this many callers' tasks are queued or running
    #[arg(long, value_name = "N", default_value_t = 1000)]
    max_open_tasks: usize,
    /// The URL by which callers reach the server, such as a reverse proxy's
    #[arg(long, value_name = "URL")]
    public_url: Option<String>,
    /// Listen off loopback, although nothing is encrypted
    #[arg(long)]
    allow_plain_http: bool,
}

impl Serve {
    pub async fn run(self, errand: &Errand, output: &Output) -> Result<()> {
        let policy = CallerPolicy {
            project: git::project_root(&self.dir)?,
            agent: agent::choose(&errand.config, self.agent.as_deref())?,
            max_authority: self.max_authority,
            max_open_tasks: self.max_open_tasks,
        };
        policy.check(errand)?;
        let public_url = self
            .public_url
            .as_deref()
            .map(web_url)
            .transpose()
            .map_err(|error| error.about("--public-url"))?;
        let (token, token_file) = serve::token(errand, self.token_env.as_deref())?;
        let mut interrupts = Interrupts::catch()?;
        let listener = serve::bind(&self.listen, self.allow_plain_http).await?;
        let url = format!("http://{}", listener.local_addr().cannot("listen")?);
        output.result("serve", &json!({"url": url, "token_file": token_file}), |page| {
            _ = page.line(&url)
        })?;
        if let Some(file) = token_file {
            output.note(&format!("callers need the bearer token in {}", file.display()));
        }
        interrupts
            .race(None, serve::serve(errand, policy, listener, Access { token, public_url }))
            .await?;
        Err(Code::Interrupted.error("the server stopped; its tasks go on"))
    }
}
