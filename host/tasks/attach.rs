//! One viewer at a task's terminal, from run to run.

use super::{LOG_POLL, TaskScreen, check_has_terminal};
use crate::app::Changes;
use crate::app::Errand;
use crate::base::error::Result;
use crate::model::{Task, TaskKey};
use crate::terminal::control::Control;

pub struct Attachment<'a> {
    errand: &'a Errand,
    changes: Changes<'a>,
    pub task: Task,
    pub screen: TaskScreen,
    /// The run that was last told this viewer's size, and that size.
    told: Option<(String, (u16, u16))>,
}

impl Errand {
    pub fn attach(&self, key: TaskKey) -> Result<Attachment<'_>> {
        let changes = self.changes();
        let task = self.task(key)?;
        check_has_terminal(&task)?;
        Ok(Attachment { errand: self, changes, task, screen: TaskScreen::default(), told: None })
    }
}

impl Attachment<'_> {
    /// Returns when the task or its screen may look different. It can be dropped and called again.
    pub async fn next(&mut self, room: (u16, u16)) -> Result<()> {
        loop {
            self.ask_for_size(room)?;
            let woken =
                tokio::time::timeout(LOG_POLL, self.changes.next()).await.ok().transpose()?;
            if woken.is_some() {
                self.task = self.errand.store()?.task(self.task.key)?;
            }
            if self.screen.catch_up(self.errand, &self.task, room)? || woken.is_some() {
                return Ok(());
            }
        }
    }

    /// Once for each run and size, so that two viewers never fight over it.
    fn ask_for_size(&mut self, room: (u16, u16)) -> Result<()> {
        let wanted = self.task.live_run().map(|run| (run.id.clone(), room));
        let resize = Control::Resize(room.0.max(1), room.1.max(1));
        if wanted != self.told && self.errand.control(&self.task, &resize)? {
            self.told = wanted;
        }
        Ok(())
    }

    /// Types on the run's terminal. The viewer's own terminal is never put in the program's modes,
    /// so cursor keys and pastes are given here the form that the program asked for.
    pub fn press(&self, mut keys: Vec<u8>) -> Result<()> {
        let is_on = |mode: fn(&vt100::Screen) -> bool| self.screen.get().is_some_and(mode);
        if is_on(vt100::Screen::application_cursor) {
            for at in 0..keys.len() {
                if let [0x1b, kind @ b'[', b'A'..=b'D' | b'F' | b'H', ..] = &mut keys[at..] {
                    *kind = b'O';
                }
            }
        }
        if !is_on(vt100::Screen::bracketed_paste) {
            for mark in [b"\x1b[200~", b"\x1b[201~"] {
                while let Some(at) = memchr::memmem::find(&keys, mark) {
                    keys.drain(at..at + mark.len());
                }
            }
        }
        self.errand.control(&self.task, &Control::Keys(keys)).map(drop)
    }
}
