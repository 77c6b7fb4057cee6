//! `board`, on a real terminal and without one.

use rustix::process::Signal;

use crate::attach::{DETACH, PARROT};
use crate::support::peer::{Latch, snapshot, status, task, with_peer};
use crate::support::*;
use crate::watching::Screen;

/// Starts a task that gives itself a title, and returns its id once it has.
fn named(world: &World, title: &str, script: &str) -> String {
    let id = world.detach(&format!("errand report name {title}; {script}"));
    world.await_event(&id, "run.named");
    id
}

fn at_rest(world: &World, title: &str, script: &str) -> String {
    let id = named(world, title, script);
    world.errand(&format!("task wait {id}"));
    id
}

#[test]
fn questions_come_first_then_running_queued_and_recent_tasks() {
    let world = World::new();
    world.config("max_parallel = 1");
    world.errand("board").ok().prints("No tasks.");
    let older = at_rest(&world, "Older", "errand report done Fine");
    let asks = at_rest(&world, "Asks", "errand report blocked 'Which database?'");
    let newer = at_rest(&world, "Newer", "exit 1");
    let (runs, waits) = (named(&world, "Runs", HANG), world.detach(HANG));
    let order = [asks, runs, waits, newer, older];
    assert_eq!(column(&world.json("board")["tasks"], "id"), order);
    let printed = world.errand("board").ok().stdout;
    assert!(order.iter().map(|id| printed.find(id).unwrap()).is_sorted(), "{printed}");

    let mut screen = Screen::start(&world, "board");
    let text = screen.shows("q quit").text();
    let parts = [
        "NEEDS AN ANSWER",
        "Asks",
        "Which database?",
        "RUNNING",
        "Runs",
        "QUEUED",
        "RECENT",
        "Newer",
        "Older",
    ];
    assert!(parts.iter().map(|part| text.find(part).expect(part)).is_sorted(), "{text}");
    screen.press("j").shows("› ● Runs").press("G").shows("› ✓ Older");
    screen.press("\x1b[A").shows("› ✗ Newer").press("g").shows("› ? Asks").press("q").exits(0);
}

#[test]
fn here_leaves_out_other_projects() {
    let world = World::new();
    let here = at_rest(&world, "Here", "errand report done Fine");
    world.git("clone -q . ../other");
    world.bot(HANG).json("run ask question --agent bot --detach -C ../other");
    assert_eq!(column(&world.json("board")["tasks"], "id").len(), 2);
    assert_eq!(column(&world.json("board --here")["tasks"], "id"), [here]);
}

#[test]
fn the_selection_stays_with_its_task() {
    let world = World::new();
    named(&world, "First", &format!("echo on my screen; {HANG}"));
    named(&world, "Second", &format!("{GATE}; errand report blocked Why"));
    let mut screen = Screen::start(&world, "board");
    screen.shows("› ● First").shows("on my screen");
    world.open_gate();
    screen.shows("? Second").shows("› ● First").signal(Signal::TERM).exits(130);
}

#[test]
fn a_reply_is_edited_and_sent() {
    let world = World::new();
    let script = "if grep -q 'use the café one'; then errand report done Thanks; else errand report blocked Which; fi";
    let id = at_rest(&world, "Asks", script);
    let mut screen = Screen::start(&world, "board");
    screen.shows("› ? Asks").press("rnever").shows("Reply: never").press("\x1b").shows("q quit");
    screen.press("rthe caféx\x7f\x1b[200~\none\x1b[201~\x01use ").shows("Reply: use the café one");
    screen.press("\r").shows("› ✓ Asks");
    assert_eq!(world.task(&id)["summary"], "Thanks");
}

#[test]
fn cancel_asks_first_and_retry_starts_anew_and_an_error_ends_nothing() {
    let world = World::new();
    let id = named(&world, "Slow", HANG);
    let mut screen = Screen::start(&world, "board");
    screen
        .shows("› ● Slow")
        .press("c")
        .shows("Cancel “Slow”?")
        .press("nt")
        .shows("is still working");
    screen.press("cy").shows("Cancelled task").shows("› – Slow");
    assert_eq!(world.task(&id)["state"], "cancelled");
    screen.press("a").shows("is not running").press("t").shows("Started task").shows("● Slow");
    assert_eq!(world.task(&id)["retried_by"], world.task("last")["id"]);
    screen.press("q").exits(0);
}

#[test]
fn attaching_comes_back_to_the_board() {
    let world = World::new();
    named(&world, "Parrot", PARROT);
    let mut screen = Screen::start(&world, "board");
    screen.shows("ready").press("a").shows("Ctrl-]").press("hello\r").shows("heard hello");
    screen.press(DETACH).shows("q quit").press("\r").shows("Ctrl-]").press("end\r");
    screen.shows("› ✓ Parrot").press("q").exits(0);
}

#[test]
fn remote_tasks_are_kept_current_and_a_silent_agent_freezes_nothing() {
    let asks = Latch::default();
    let latch = asks.clone();
    let (world, peer) = with_peer(move |call| match call.turn() {
        ("SendMessage", 0) => call.result(snapshot(task("WORKING"))),
        ("SendMessage", _) => call.hold(),
        ("GetTask", _) => {
            call.result(task(if latch.is_open() { "INPUT_REQUIRED" } else { "WORKING" }))
        }
        ("SubscribeToTask", _) => {
            call.events([snapshot(task("WORKING"))]);
            latch.wait();
            call.events([status("INPUT_REQUIRED")]);
        }
        _ => {}
    });
    world.errand("send peer hello --detach").ok();
    let mut screen = Screen::start(&world, "board");
    screen.shows("RUNNING").press("a").shows("did not run here");
    asks.open();
    screen.shows("NEEDS AN ANSWER").press("ryes\r").shows("Replying to");
    peer.await_requests("SendMessage", 2);
    screen.press("q").shows("Quit anyway?").press("y").exits(0);
}

#[test]
fn agent_text_is_never_a_control_code_and_no_color_means_none() {
    let mut world = World::new();
    let script = r#"bad=$(printf 'a\033]0;x\007\302\233b'); printf '\033[31mred\n%s\n' "$bad"
        errand report name "$bad"; errand report blocked "$bad""#;
    world.ask(script).exits(83);
    for wants_colour in [true, false] {
        let mut screen = Screen::start(&world, "board");
        screen.shows("]0;x").shows("│ red").press("c").shows("Cancel “a").press("nq").exits(0);
        assert!(!screen.seen.contains(['\x07', '\u{9b}']) && !screen.seen.contains("\x1b]"));
        assert_eq!(screen.seen.contains("38;5;"), wants_colour);
        world.env.push(("NO_COLOR".into(), "1".into()));
    }
}
