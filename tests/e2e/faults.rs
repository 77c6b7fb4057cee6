//! Processes are killed at random points, and nothing may be lost, doubled or left running.
//!
//! `ERRAND_FAULT_RUNS=200 cargo test faults` is the long form, and `ERRAND_FAULT_SEED` varies it.

use std::fs;
use std::time::{Duration, Instant};

use rustix::process::Signal;

use crate::authority::project;
use crate::queue::peak_parallel;
use crate::support::*;

#[test]
fn killing_anything_at_any_point_loses_nothing() {
    let (runs, mut random) = (
        setting("ERRAND_FAULT_RUNS", 24),
        fastrand::Rng::with_seed(setting("ERRAND_FAULT_SEED", 1)),
    );
    let (world, mut clients) = (project(), Vec::new());
    let acks = world.outside("acks");
    fs::create_dir(&acks).unwrap();
    let script = format!(
        "n=$(sed -n 's/^job //p' $ERRAND_BRIEF); (setsid env -i sleep 600 &) 2>/dev/null; echo $n >> file-$n
         errand report note wrote && touch {0}/wrote-$n; errand report done $n && touch {0}/done-$n",
        acks.display()
    );
    world
        .run(&[
            "agent",
            "add",
            "bot",
            "--writable",
            acks.to_str().unwrap(),
            "--",
            "sh",
            "-c",
            &script,
        ])
        .ok();
    let start = |n: u64, authority: &str| {
        world.spawn(&format!(
            "run implement 'job {n}' --agent bot --context {n} --authority {authority} --check true"
        ))
    };
    let timed = Instant::now();
    start(0, "commit").finish().ok();
    let whole_run = timed.elapsed();

    for n in 1..=runs {
        let mut client = start(n, ["research", "edit", "branch", "commit"][random.usize(..4)]);
        // The point of the kill is what is random here; nothing is being waited for.
        std::thread::sleep(Duration::from_secs_f64(whole_run.as_secs_f64() * random.f64()));
        let supervisors = world.processes_with("supervise");
        match random.u8(..4) {
            0 => client.signal(Signal::KILL),
            1 => {
                random.choice(world.processes()).into_iter().for_each(|pid| kill(pid, Signal::KILL))
            }
            2 => supervisors.into_iter().for_each(|pid| kill(pid, Signal::KILL)),
            // As at a reboot.
            _ => {
                client.signal(Signal::KILL);
                client.finish();
                supervisors
                    .into_iter()
                    .chain(world.processes())
                    .for_each(|pid| kill(pid, Signal::KILL));
            }
        }
        clients.push(client);
    }

    let all = |field| column(&world.json("task list --limit 0")["tasks"], field);
    world.errand(&format!("task wait {}", all("id").join(" ")));
    drop(clients);
    world.errand(&format!("task wait {}", all("id").join(" ")));
    for (id, n) in all("id").iter().zip(all("context_id")) {
        let (task, history) =
            (world.task(id), world.json(&format!("task get {id}"))["history"].take());
        let settlements =
            world.event_types(id).iter().filter(|kind| *kind == "run.settled").count();
        assert_eq!(settlements, task["runs"].as_array().unwrap().len(), "{task}");
        if acks.join(format!("done-{n}")).exists() {
            assert!(column(&history, "text").contains(&n), "{task}");
        }
        if acks.join(format!("wrote-{n}")).exists() && task["authority"] != "research" {
            let kept = match task["branch"].as_str().or(task["saved_ref"].as_str()) {
                Some(name) => world.git(&format!("show {name}:file-{n}")),
                None if task["unsaved"] == true => fs::read_to_string(world.home.join(format!(
                    "profiles/default/tasks/{id}/workspace/checkout/files/file-{n}"
                )))
                .unwrap(),
                None => world.read(&format!("file-{n}")),
            };
            // A killed check sends the task back to its agent, which then appends again.
            let attempts = task["runs"].as_array().unwrap().len();
            assert!(
                (1..=attempts).contains(&kept.lines().count())
                    && kept.lines().all(|line| line == n),
                "{kept:?} {task}"
            );
        }
    }
    assert_eq!(world.processes(), [0; 0]);
    assert!(peak_parallel(&world) <= 4);
    assert_eq!(
        world
            .database()
            .query_row("PRAGMA integrity_check", [], |row| row.get::<_, String>(0))
            .unwrap(),
        "ok"
    );
    world.git("fsck --strict");
}

#[test]
fn a_lost_run_s_leftovers_are_ended_and_no_other_process() {
    let world = World::new();
    let mut bystander = Running::spawn(world.program("sh").args(["-c", "echo $$; exec sleep 600"]));
    let task = world.detach(&format!(
        "(setsid env -i sleep 600 </dev/null >/dev/null 2>&1 & errand report note $!); {HANG}"
    ));
    let orphan =
        text(&world.await_event(&task, "run.progress")["payload"]["note"]).parse().unwrap();
    kill(world.processes_with("supervise")[0], Signal::KILL);
    assert_eq!(
        world.errand(&format!("task wait {task} --json")).task()["runs"][0]["cause"],
        "lost"
    );
    assert!(!is_alive(orphan) && is_alive(bystander.line().trim().parse().unwrap()));
}

#[test]
fn a_full_disk_gives_a_clear_error_and_a_store_that_still_opens() {
    let world = World::new();
    let script = r#"set -e; mkdir $ERRAND_HOME/profiles; mount -t tmpfs -o size=4m none $ERRAND_HOME/profiles
        $0 run ask before --agent echo
        $0 agent add filler -- sh -c 'cat /dev/zero > $TMPDIR/filler; seq 100000; errand report done ok'
        $0 run ask during --agent filler || echo "during: $?"
        $0 run ask after --agent echo || echo "after: $?"
        rm $ERRAND_HOME/profiles/default/tasks/*/tmp/filler || true
        $0 task list; $0 run ask again --agent echo"#;
    let outcome = Outcome::of(world.program("unshare").args([
        "--map-root-user",
        "--mount",
        "sh",
        "-c",
        script,
        ERRAND,
    ]));
    let outcome =
        outcome.fails(0, "free some disk space").prints("during: ").prints("completed  again");
    assert_lacks(&outcome.stdout, "working");
    assert_eq!(world.processes(), [0; 0]);
}
