use std::process::Command;

use serde_json::Value;

use super::{Running, assert_has};

/// How a command ended.
#[derive(Debug)]
pub struct Outcome {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Outcome {
    /// Both of its outputs are captured. [`Running::writing_to`] can send one elsewhere.
    #[track_caller]
    pub fn of(command: &mut Command) -> Self {
        Running::spawn(command).finish()
    }

    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(
            self.code,
            Some(code),
            "stdout: {:.3000}\nstderr: {:.3000}",
            self.stdout,
            self.stderr
        );
        self
    }

    #[track_caller]
    pub fn ok(self) -> Self {
        self.exits(0)
    }

    /// Checks the exit code, and that stderr names the cause.
    #[track_caller]
    pub fn fails(self, code: i32, cause: &str) -> Self {
        let outcome = self.exits(code);
        assert_has(&outcome.stderr, cause);
        outcome
    }

    #[track_caller]
    pub fn prints(self, wanted: &str) -> Self {
        assert_has(&self.stdout, wanted);
        self
    }

    /// The one document on stdout.
    #[track_caller]
    pub fn document(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}: {self:?}"))
    }

    #[track_caller]
    pub fn data(&self) -> Value {
        self.document()["data"].take()
    }

    pub fn lines(&self) -> Vec<Value> {
        self.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    #[track_caller]
    pub fn error(&self) -> Value {
        serde_json::from_str::<Value>(&self.stderr).unwrap_or_else(|_| panic!("{self:?}"))["data"]
            .take()
    }
}
