//! System V shared memory, semaphores and queues of the command's own, without a namespace for them.
//!
//! Each is made here without a key, so the command's keys never lead to one of the user's.

use std::collections::HashMap;
use std::io;

use rustix::io::Errno;

use super::call::{Answer, Call, Ruling, errno_of};

/// They are the machine's, and it has few.
const MAX_OBJECTS: usize = 1024;

struct Kind {
    get: i64,
    /// Where `get` has its flags.
    flags: usize,
    control: i64,
    /// Where `control` has its command.
    command: usize,
    /// These take an id first, as `control` does.
    uses: &'static [i64],
}

const KINDS: [Kind; 3] = [
    Kind {
        get: libc::SYS_shmget,
        flags: 2,
        control: libc::SYS_shmctl,
        command: 1,
        uses: &[libc::SYS_shmat],
    },
    Kind {
        get: libc::SYS_semget,
        flags: 2,
        control: libc::SYS_semctl,
        command: 2,
        uses: &[libc::SYS_semop, libc::SYS_semtimedop],
    },
    Kind {
        get: libc::SYS_msgget,
        flags: 1,
        control: libc::SYS_msgctl,
        command: 1,
        uses: &[libc::SYS_msgsnd, libc::SYS_msgrcv],
    },
];

impl Kind {
    fn calls(&self) -> impl Iterator<Item = i64> {
        [self.get, self.control].into_iter().chain(self.uses.iter().copied())
    }
}

pub fn calls() -> Vec<i64> {
    KINDS.iter().flat_map(Kind::calls).collect()
}

/// For each kind, the command's key for each id. They are removed when this is dropped.
#[derive(Default)]
pub struct Objects([HashMap<i32, libc::key_t>; KINDS.len()]);

impl Objects {
    /// `None` if the call is about something else.
    pub fn rule(&mut self, call: &Call) -> Option<Ruling> {
        let mut kinds = KINDS.iter().zip(&mut self.0);
        let (kind, keys) =
            kinds.find(|(kind, _)| kind.calls().any(|number| number == call.number()))?;
        if call.number() == kind.get {
            return Some(get(kind, keys, call));
        } else if !keys.contains_key(&call.int(0)) {
            return Some(Err(Errno::INVAL));
        } else if call.number() == kind.control && call.int(kind.command) == libc::IPC_RMID {
            keys.remove(&call.int(0));
            remove(kind, call.int(0));
            return Some(Ok(Answer::SUCCESS));
        }
        Some(Ok(Answer::Proceed))
    }
}

fn get(kind: &Kind, keys: &mut HashMap<i32, libc::key_t>, call: &Call) -> Ruling {
    let key = call.int(0);
    let flags = call.int(kind.flags);
    let is_new = libc::IPC_CREAT | libc::IPC_EXCL;
    match keys.iter().find(|(_, known)| **known == key && key != libc::IPC_PRIVATE) {
        Some(_) if flags & is_new == is_new => return Err(Errno::EXIST),
        Some((id, _)) => return Ok(Answer::Return(*id)),
        None if flags & libc::IPC_CREAT == 0 && key != libc::IPC_PRIVATE => {
            return Err(Errno::NOENT);
        }
        None if keys.len() >= MAX_OBJECTS => return Err(Errno::NOSPC),
        None => {}
    }
    // SAFETY: these calls take only numbers.
    match unsafe { libc::syscall(kind.get, libc::IPC_PRIVATE, call.argument(1), call.argument(2)) }
    {
        ..0 => Err(errno_of(io::Error::last_os_error())),
        id => {
            keys.insert(id as i32, key);
            Ok(Answer::Return(id as i32))
        }
    }
}

fn remove(kind: &Kind, id: i32) {
    const _: () = assert!(libc::IPC_RMID == 0);
    // SAFETY: with every other argument zero, each of these calls removes the object and reads no memory.
    unsafe { libc::syscall(kind.control, id, 0, 0, 0) };
}

impl Drop for Objects {
    fn drop(&mut self) {
        for (kind, keys) in KINDS.iter().zip(&self.0) {
            for &id in keys.keys() {
                remove(kind, id);
            }
        }
    }
}
