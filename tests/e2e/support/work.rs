//! Shell scripts as the user and as the agent.

use serde_json::Value;

use super::{GATE, Outcome, World, text};

/// Shell that makes a folder too large to be copied, so that it is lent through an overlay.
pub const LARGE: &str = "large() { mkdir -p $1; (cd $1; seq 300 | xargs touch); }";
/// Shell that sets up a reversible filter for `vault/`, and writes a file there.
pub const VAULT: &str =
    "git config filter.v.clean 'tr a-z n-za-m'; git config filter.v.smudge 'tr a-z n-za-m'
    mkdir vault; echo 'vault/** filter=v' > .gitattributes; echo hello > vault/old";
/// Shell that adds the submodule `lib`.
pub const SUBMODULE: &str =
    "git init -q -b main ../lib; (cd ../lib; echo in-lib > l; git add .; git commit -qm l)
    git -c protocol.file.allow=always submodule add -q ../lib lib";

impl World {
    /// With a user whom git knows, and the file `a` committed.
    pub fn with_user() -> Self {
        let world = Self::new();
        world.sh(
            "git config --global user.name User; git config --global user.email user@example.com",
        );
        world.user_commits("echo one > a");
        world
    }

    /// Runs the user's own commands in the project, and returns their output.
    #[track_caller]
    pub fn sh(&self, script: &str) -> String {
        let script = format!("{LARGE}\n{script}");
        Outcome::of(self.program("sh").args(["-ec", &script])).ok().stdout.trim_end().into()
    }

    #[track_caller]
    pub fn user_commits(&self, script: &str) {
        self.sh(&format!("{script}\ngit add --all; git commit -qm Change --allow-empty"));
    }

    /// Runs `implement` with an agent that does `script`, and reports done if no command of it failed.
    pub fn implement(&self, script: &str, flags: &str) -> Outcome {
        self.bot(&format!("set -e\n{script}\nerrand report done ok"));
        self.errand(&format!("run implement Work --agent bot --json {flags}"))
    }

    pub fn edit(&self, script: &str) -> Outcome {
        self.implement(script, "--authority edit")
    }

    /// The same, but the user runs `meanwhile` between the agent's `before` and `after`.
    pub fn implement_around(&self, [before, meanwhile, after]: [&str; 3], flags: &str) -> Outcome {
        let _ = std::fs::remove_file(self.outside("gates/gate"));
        let script = format!("{before}\nerrand report note waiting; {GATE}\n{after}");
        let task = text(&self.implement(&script, &format!("{flags} --detach")).ok().task()["id"]);
        self.await_event(&task, "run.progress");
        self.sh(meanwhile);
        self.open_gate();
        self.errand(&format!("task wait {task} --json"))
    }

    /// A file on the branch of a task that must have completed.
    #[track_caller]
    pub fn delivered(&self, outcome: Outcome, path: &str) -> String {
        self.git(&format!("cat-file blob {}:{path}", text(&outcome.ok().task()["branch"])))
    }

    /// The paths that such a branch changes.
    #[track_caller]
    pub fn delivered_paths(&self, outcome: Outcome) -> String {
        let branch = text(&outcome.ok().task()["branch"]);
        self.git(&format!("diff --name-only --no-renames HEAD {branch}")).replace('\n', " ")
    }

    /// What an agent with this authority prints when it runs `script`.
    #[track_caller]
    pub fn seen(&self, authority: &str, script: &str) -> String {
        self.bot(&format!("errand report done \"=$({script}\n)\""));
        let task = self.json(&format!("run implement Look --agent bot --authority {authority}"));
        text(&task["task"]["summary"])[1..].into()
    }
}

impl Outcome {
    #[track_caller]
    pub fn task(&self) -> Value {
        self.data()["task"].take()
    }
}
