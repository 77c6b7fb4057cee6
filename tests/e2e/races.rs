//! Random commands and kills meet the same few tasks, and no run may be left stuck.
//!
//! `ERRAND_RACE_ROUNDS=500 cargo test races` is the long form, and `ERRAND_RACE_SEED` varies it.

use std::time::Duration;

use rustix::process::Signal;
use serde_json::Value;

use crate::queue::peak_parallel;
use crate::support::*;

/// Each word of the brief's last line chooses an ending. A reply is the newest such line.
const AGENT: &str = r#"echo $ERRAND_RUN >> work
    case $(grep -o 'ends-[a-z]*' $ERRAND_BRIEF | tail -1) in
        ends-done) errand report done ok;;
        ends-blocked) errand report blocked why;;
        ends-held) mkdir -p .husky; echo x > .husky/pre-commit; errand report done ok;;
        ends-never) sleep 600;;
    esac"#;
const ENDINGS: [&str; 7] = ["done", "blocked", "blocked", "held", "held", "failed", "never"];

fn random_command(random: &mut fastrand::Rng, task: &str) -> String {
    let ending = random.choice(ENDINGS).unwrap();
    match random.u8(..13) {
        0..4 => format!("task reply {task} ends-{ending} --detach"),
        4..6 => format!("task cancel {task}"),
        6..8 => format!("task apply {task}"),
        8 => format!("task retry {task} --detach"),
        9 => format!("task diff {task}"),
        10 => format!("run implement ends-{ending} --agent bot --after {task} --detach"),
        11 => format!("run implement ends-{ending} --agent bot --from {task} --detach"),
        _ => "project clean --older-than 0s".into(),
    }
}

fn open_tasks(world: &World) -> Vec<String> {
    let tasks = world.json("task list --limit 0")["tasks"].take();
    let is_open = |task: &&Value| task["state"] == "submitted" || task["state"] == "working";
    tasks.as_array().unwrap().iter().filter(is_open).map(|task| text(&task["id"])).collect()
}

fn play_round(world: &World, random: &mut fastrand::Rng) {
    let flags = random.choice(["", "--check true", "--retries 1", "--authority branch"]).unwrap();
    let ending = random.choice(ENDINGS).unwrap();
    let task = world.start(&format!("run implement ends-{ending} --agent bot {flags}"));
    if ending != "never" && random.u8(..3) > 0 {
        world.errand(&format!("task wait {task} --timeout 300ms"));
    }
    let mut commands = Vec::new();
    for _ in 0..random.u8(2..6) {
        let words = random_command(random, &task);
        commands.push((world.spawn(&words), words));
        // The moment of each is what is random here; nothing is being waited for.
        std::thread::sleep(Duration::from_millis(random.u64(..2) * random.u64(..40)));
    }
    match random.u8(..6) {
        0 => random.choice(&commands).unwrap().0.signal(Signal::KILL),
        1 | 2 => {
            let background = [world.processes(), world.waiters()].concat();
            if let Some(pid) = random.choice(background) {
                kill(pid, Signal::KILL);
            }
        }
        _ => {}
    }
    for (mut command, words) in commands {
        // A refusal is an answer. A fault in errand or in its store is not.
        let outcome = command.finish();
        assert!(matches!(outcome.code, None | Some(0 | 64)), "{words}: {outcome:?}");
    }
}

#[test]
fn commands_and_kills_in_any_order_leave_no_run_stuck() {
    let mut random = fastrand::Rng::with_seed(setting("ERRAND_RACE_SEED", 1));
    let world = World::with_user();
    world.config("max_parallel = 2");
    world.bot(AGENT);
    for round in 1..=setting("ERRAND_RACE_ROUNDS", 40) {
        play_round(&world, &mut random);
        // Agents that never end would otherwise keep every place.
        if round % 3 == 0 {
            for task in open_tasks(&world) {
                world.errand(&format!("task cancel {task}"));
            }
        }
    }

    world.errand("project close").ok();
    for task in world.json("task list --limit 0")["tasks"].as_array().unwrap() {
        assert!(["completed", "failed", "cancelled"].contains(&&*text(&task["state"])), "{task}");
        let phases = column(&task["runs"], "phase");
        assert!(phases.iter().all(|phase| phase == "settled"), "{task}");
        let events = world.event_types(&text(&task["id"]));
        assert_eq!(
            events.iter().filter(|kind| *kind == "run.settled").count(),
            phases.len(),
            "{task}"
        );
        if task["state"] == "completed" {
            let work = world.git(&format!("show {}:work", text(&task["branch_commit"])));
            assert_eq!(work.lines().last(), column(&task["runs"], "id").last().map(|id| &**id));
        }
    }
    until("no process is left", || world.processes().is_empty() && world.waiters().is_empty());
    assert!(peak_parallel(&world) <= 2);
    world.errand("run ask 'Is a place free?' --agent echo").ok();
}
