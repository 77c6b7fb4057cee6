//! `task attach`, on a real terminal.

use rustix::process::Signal;

use crate::support::peer::{snapshot, task, with_peer};
use crate::support::*;
use crate::watching::Screen;

pub const DETACH: &str = "\x1d";
/// Shell for an agent that repeats what is typed, until that is `end`.
pub const PARROT: &str = r#"echo ready
    while read line </dev/tty && [ "$line" != end ]; do echo "heard $line"; done
    errand report done 'All heard'"#;

fn attach(world: &World) -> Screen {
    Screen::start(world, "task attach last")
}

#[test]
fn it_shows_the_current_screen_and_nothing_else_that_the_agent_sent() {
    let world = World::new();
    let id = world.detach(&format!(
        r"printf 'stale\033[2J\033[Hone\ntwo\033[5;10Hplaced\033]0;title\007\033]52;c;eA==\007\033[?1000h\033[6n'
          errand report name drawn; {HANG}"
    ));
    world.await_event(&id, "run.named");
    let mut screen = attach(&world);
    screen.shows("placed").shows("Ctrl-] detaches");
    let text = screen.text();
    let rows: Vec<_> = text.lines().map(str::trim_end).take(5).collect();
    assert_eq!(rows, ["one", "two", "", "", "         placed"]);
    screen.press(DETACH).exits(0).shows("goes on");
    for unwanted in ["stale", "\x1b]", "\x1b[?1000h", "\x1b[6n"] {
        assert_lacks(&screen.seen, unwanted);
    }
    assert_eq!(world.task(&id)["state"], "working");
}

#[test]
fn two_viewers_type_and_see_the_same_and_the_one_that_stays_gets_the_result() {
    let world = World::new();
    world.detach(PARROT);
    let (mut first, mut second) = (attach(&world), attach(&world));
    first.shows("ready").press("one\r");
    second.shows("heard one").press("two\r");
    first.shows("heard two").press(DETACH).exits(0);
    second.press("end\r").exits(0).shows("All heard");
}

#[test]
fn cursor_keys_and_pastes_come_in_the_form_that_the_program_asked_for() {
    let world = World::new();
    world.detach(&format!(r"printf '\033[?1hready\n'; head -n1 </dev/tty | tr '\033' E; {HANG}"));
    attach(&world).shows("ready").press("\x1b[A\x1b[200~pasted\x1b[201~!\r").shows("EOApasted!");
}

#[test]
fn the_agent_s_terminal_takes_the_viewer_s_size() {
    let world = World::new();
    world.detach("while sleep 0.02; do stty size </dev/tty; done");
    let mut screen = attach(&world);
    screen.shows("23 80").resize(31, 100).shows("30 100");
    screen.resize(1, 1).resize(10, 40).shows("9 40").press(DETACH).exits(0);
}

#[test]
fn a_frozen_viewer_does_not_hold_up_a_flood() {
    let world = World::new();
    let id = world.detach(&format!(
        "echo ready; {GATE}; yes 'a line of the flood' | head -c 80000000; echo; echo drained
         errand report name flooded; {PARROT}"
    ));
    let mut screen = attach(&world);
    screen.shows("ready").signal(Signal::STOP);
    world.open_gate();
    world.await_event(&id, "run.named");
    screen.signal(Signal::CONT).shows("drained").signal(Signal::STOP);
    attach(&world).shows("drained").press("end\r").exits(0);
    assert_eq!(world.task(&id)["state"], "completed");
    screen.signal(Signal::CONT).exits(0).shows("All heard");
}

#[test]
fn it_waits_in_the_queue_and_exits_as_the_task_did() {
    let world = World::new();
    world.config("max_parallel = 1");
    world.detach(&format!("{GATE}; errand report done first"));
    world.detach("echo started; read line </dev/tty; errand report blocked 'Which one?'");
    let mut screen = attach(&world);
    screen.shows("Waiting for its turn");
    world.open_gate();
    screen.shows("started").press("\r").exits(83).shows("Which one?");
    attach(&world).exits(83).shows("Which one?");
}

#[test]
fn it_follows_on_to_the_next_run() {
    let world = World::new();
    world.bot(&format!(
        "if [ ! -e $GATES/gate ]; then echo first try; {GATE}; exit 1; fi; {PARROT}"
    ));
    world.json("run ask question --agent bot --detach --retries 1");
    let mut screen = attach(&world);
    screen.shows("first try");
    world.open_gate();
    screen.shows("ready").press("end\r").exits(0).shows("All heard");
}

#[test]
fn json_lines_are_shown_as_words() {
    let world = World::new();
    world.detach(&format!(r#"echo '{{"type":"say","text":"In words"}}'; {HANG}"#));
    let rules = r#"[{"when":{"/type":"say"},"show":["{/text}"]}]"#;
    let sql = "UPDATE runs SET spec = json_set(spec, '$.recipe.lines', json(?))";
    assert_eq!(world.database().execute(sql, [rules]), Ok(1));
    assert_lacks(&attach(&world).shows("In words").text(), "type");
}

#[test]
fn a_signal_restores_the_terminal_and_leaves_the_task() {
    let world = World::new();
    let id = world.detach(PARROT);
    for signal in [Signal::TERM, Signal::HUP, Signal::INT] {
        attach(&world).shows("ready").signal(signal).exits(130);
    }
    assert_eq!(world.task(&id)["state"], "working");
}

#[test]
fn it_needs_a_terminal_and_a_local_task() {
    let (world, _peer) = with_peer(|call| {
        if call.is("SendMessage") {
            call.result(snapshot(task("WORKING")));
        }
    });
    world.detach(HANG);
    world.errand("task attach last").fails(2, "needs a terminal");
    Screen::start(&world, "task attach last --json").exits(2).until("no JSON form");
    world.errand("send peer hello --detach").ok();
    attach(&world).exits(64).shows("did not run here");
}
