//! A command that takes too much of the machine, or outlives its supervisor.

use std::path::Path;

use rustix::process::Signal;

use crate::support::*;

/// Each takes a little more than its limit, and then waits.
const RUNAWAYS: [(&str, &str); 4] = [
    ("run_processes = 30", "for n in $(seq 40); do sleep 600 & done"),
    ("run_memory_mib = 64", "(head -c 100M /dev/zero; sleep 600) | tail -c 100M &"),
    ("run_memory_mib = 64", "exec 3<>/dev/shm/big; head -c 100M /dev/zero >&3; exec 3>&-"),
    ("run_disk_mib = 16", "while :; do head -c 8M /dev/zero >> $TMPDIR/big; sleep 0.2; done &"),
];

#[test]
fn it_fails_with_that_reason_and_its_work_is_kept() {
    for no_namespaces in ["", "1"] {
        for (limit, script) in RUNAWAYS {
            let mut world = World::with_user();
            world.env.push(("ERRAND_NO_NAMESPACES".into(), no_namespaces.into()));
            world.config(&format!("[limits]\n{limit}"));
            let outcome =
                world.implement(&format!("echo kept > work\n{script}\n{HANG}"), "--retries 1");
            let task = outcome.fails(80, limit.split(' ').next().unwrap()).task();
            assert_eq!(column(&task["runs"], "cause"), ["over_limit"]);
            world.errand("task diff last").ok().prints("+kept");
            until("its processes have gone", || world.processes().is_empty());
        }
    }
}

#[test]
fn a_check_is_held_to_them_too() {
    let world = World::with_user();
    world.config("[limits]\nrun_processes = 30");
    let check = "test ! -e work || { for n in $(seq 40); do sleep 600 & done; wait; }";
    world.implement("echo kept > work", &format!("--check '{check}'")).fails(80, "run_processes");
}

#[test]
fn memory_that_processes_share_is_counted_once() {
    let world = World::new();
    world.config("[limits]\nrun_memory_mib = 200");
    let script = "big=$(head -c 20M /dev/zero | tr '\\0' x); for n in $(seq 20); do (sleep 1; :) & done; wait";
    world.ask(&format!("{script}; errand report done ok")).ok();
}

#[test]
fn its_processes_end_with_its_supervisor() {
    let world = World::new();
    let task = world.detach(&format!("setsid sleep 6543 & errand report note up; {HANG}"));
    world.await_event(&task, "run.progress");
    until("its child has started", || !world.processes_with("6543").is_empty());
    kill(world.processes_with("supervise")[0], Signal::KILL);
    // No command has been run that could recover it.
    until("its processes have gone", || world.processes().is_empty());
}

#[test]
fn a_temporary_folder_outside_the_store_is_removed_even_after_a_kill() {
    let mut world = World::new();
    world.env.push(("ERRAND_NO_NAMESPACES".into(), "1".into()));
    let finished =
        text(&world.ask("touch $TMPDIR/a; errand report done $TMPDIR").ok().task()["summary"]);
    let task = world.detach(&format!("errand report note $TMPDIR; {HANG}"));
    let lost = text(&world.await_event(&task, "run.progress")["payload"]["note"]);
    assert!(Path::new(&lost).is_dir());
    kill(world.processes_with("supervise")[0], Signal::KILL);
    world.errand(&format!("task wait {task}")).fails(80, "was lost");
    assert!(!Path::new(&finished).exists() && !Path::new(&lost).exists());
}

#[test]
fn in_its_own_process_list_it_leads_its_terminal_and_its_exit_is_told() {
    let world = World::new();
    // The kernel ignores Ctrl-Z's signal only for the group that leads a session.
    let script = "kill -TSTP 0; echo said > /dev/tty; errand report done $$/$PPID";
    assert_eq!(world.ask(script).ok().task()["summary"], "2/1");
    world.ask("exit 7").fails(80, "exited with code 7");
    world.ask("kill -USR1 $$").fails(80, "killed by signal 10");
}
