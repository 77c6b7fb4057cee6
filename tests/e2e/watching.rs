//! What reaches a person's terminal.

use std::io::{Read, Write};
use std::os::fd::AsFd;
use std::time::Instant;

use pty_process::blocking::{Command, Pty, open};
use rustix::process::Signal;
use rustix::termios::{LocalModes, tcgetattr};

use crate::support::*;

/// errand on a real terminal.
pub struct Screen {
    pub pty: Pty,
    child: std::process::Child,
    /// By when all that the test waits for must have been shown.
    deadline: Instant,
    pub seen: String,
    pub terminal: vt100::Parser,
}

impl Screen {
    pub fn start(world: &World, words: &str) -> Self {
        let (pty, pts) = open().unwrap();
        pty.resize(pty_process::Size::new(24, 80)).unwrap();
        let model = world.program(ERRAND);
        let env = model.get_envs().map(|(name, value)| (name, value.unwrap()));
        let command = Command::new(ERRAND)
            .env_clear()
            .env("TERM", "xterm")
            .envs(env)
            .current_dir(&world.project);
        let child = command.args(split(words)).spawn(pts).unwrap();
        Self {
            pty,
            child,
            deadline: Instant::now() + PATIENCE,
            seen: String::new(),
            terminal: vt100::Parser::default(),
        }
    }

    fn read(&mut self) -> bool {
        let is_in_time =
            Instant::now() < self.deadline && is_ready_by(&[self.pty.as_fd()], self.deadline);
        assert!(is_in_time, "timed out on this screen:\n{}", self.text());
        let mut buffer = [0; 65536];
        let length = self.pty.read(&mut buffer).unwrap_or(0);
        self.seen += &String::from_utf8_lossy(&buffer[..length]);
        self.terminal.process(&buffer[..length]);
        length > 0
    }

    #[track_caller]
    pub fn until(&mut self, wanted: &str) -> &mut Self {
        while !self.seen.contains(wanted) {
            assert!(self.read(), "{wanted:?} never came: {}", self.seen);
        }
        self
    }

    /// What a person would see now.
    pub fn text(&self) -> String {
        let screen = self.terminal.screen();
        screen.rows(0, screen.size().1.get()).collect::<Vec<_>>().join("\n")
    }

    #[track_caller]
    pub fn until_text(&mut self, is_wanted: impl Fn(&str) -> bool) -> &mut Self {
        while !is_wanted(&self.text()) {
            assert!(self.read(), "it ended on this screen:\n{}", self.text());
        }
        self
    }

    #[track_caller]
    pub fn shows(&mut self, wanted: &str) -> &mut Self {
        self.until_text(|text| text.contains(wanted))
    }

    pub fn press(&mut self, keys: &str) -> &mut Self {
        self.pty.write_all(keys.as_bytes()).unwrap();
        self
    }

    pub fn resize(&mut self, rows: u16, columns: u16) -> &mut Self {
        self.terminal.set_size(rows.try_into().unwrap(), columns.try_into().unwrap());
        self.pty.resize(pty_process::Size::new(rows, columns)).unwrap();
        self
    }

    pub fn signal(&mut self, signal: Signal) -> &mut Self {
        kill(self.child.id() as i32, signal);
        self
    }

    pub fn finish(&mut self) -> Option<i32> {
        while self.read() {}
        self.child.wait().unwrap().code()
    }

    /// Checks the exit code, and that the terminal is as it was found.
    #[track_caller]
    pub fn exits(&mut self, code: i32) -> &mut Self {
        assert_eq!(self.finish(), Some(code), "{}", self.text());
        let screen = self.terminal.screen();
        assert!(!screen.alternate_screen() && !screen.hide_cursor() && !screen.bracketed_paste());
        let modes = tcgetattr(&self.pty).unwrap().local_modes;
        assert!(modes.contains(LocalModes::ICANON | LocalModes::ECHO));
        self
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

#[test]
fn a_person_sees_the_title_steps_and_time_and_then_the_findings() {
    let world = World::new();
    world.write("README.md", "changed\n");
    let result =
        r#"{"findings":[{"path":"README.md","line":1,"severity":"high","body":"No title"}]}"#;
    world.bot(&format!(
        "errand report name 'Look at it'; errand report progress inspect 'on the readme'
         {GATE}; errand report done 'One problem' --result '{result}'"
    ));
    let mut screen = Screen::start(&world, "run review --agent bot");
    screen
        .until("Look at it")
        .until("✓ Understand")
        .until("▸ Read the changes")
        .until("on the readme")
        .until("00:00:0");
    world.open_gate();
    assert_eq!(
        screen.until("One problem").until("README.md:1").until("No title").finish(),
        Some(0)
    );
}

#[test]
fn colour_and_progress_are_only_for_a_terminal_that_wants_them() {
    let mut world = World::new();
    let piped = world.errand("run ask x --agent echo").ok();
    assert_eq!(piped.stderr, "");
    assert_lacks(&piped.stdout, "\x1b");
    Screen::start(&world, "task list").until("\x1b[32mcompleted").finish();

    world.env.push(("NO_COLOR".into(), "1".into()));
    let mut screen = Screen::start(&world, "task list");
    screen.until("completed").finish();
    assert_lacks(&screen.seen, "\x1b");
}

#[test]
fn an_agent_s_control_codes_reach_only_raw_logs() {
    let world = World::new();
    let script = r#"bad=$(printf 'a\033]0;x\007\033[2J\302\233b'); echo "$bad"; echo "$bad" > "$ERRAND_OUTPUT/$bad"
        cp "$ERRAND_OUTPUT/$bad" $ERRAND_OUTPUT/plain; errand report name "$bad"; errand report blocked "$bad""#;
    world.ask(script).exits(83);
    let commands = [
        "task get last",
        "task wait last",
        "task list",
        "task logs last",
        "events list",
        "task artifact list last",
        "task artifact show last plain",
    ];
    for words in commands.iter().flat_map(|words| [words.to_string(), format!("{words} --json")]) {
        let outcome = world.errand(&words);
        let shown = outcome.stdout + &outcome.stderr;
        assert!(
            shown.contains('b') && !shown.contains(|c: char| c.is_control() && c != '\n'),
            "{words}: {shown:?}"
        );
    }
    assert_eq!(world.task("last")["summary"], "a\x1b]0;x\x07\x1b[2J\u{9b}b");
    world.errand("task logs last --raw").prints("\x1b[2J");
}
