//! The live board: keys and store changes in front, calls to agents behind.

mod detail;
mod draw;
mod list;
mod view;

use std::cell::RefCell;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep, sleep_until};
use view::{Request, Status, View};

use super::attach::{self, Left};
use super::console::{Console, Input};
use super::keys::Keys;
use crate::app::Errand;
use crate::base::error::{Code, Error, Result};
use crate::board::{Action, Board};
use crate::model::TaskKey;
use crate::remote::GatewayNews;

/// How often the preview, the clocks and the status line are brought up to date.
const TICK: Duration = Duration::from_millis(100);
const PAUSE_AFTER_FAULT: Duration = Duration::from_secs(2);
/// However many tasks there are, reloading leaves this many times as long for everything else.
const REST_PER_RELOAD: u32 = 4;

type Order = (TaskKey, Action);

pub async fn show(errand: &Errand, board: Board) -> Result<()> {
    let mut console = Console::open()?;
    let view = RefCell::new(View::new(board));
    let (orders, received) = mpsc::unbounded_channel();
    tokio::select! {
        outcome = interact(errand, &mut console, &view, orders) => outcome,
        never = keep_current(errand, &view) => never,
        never = follow_remote_tasks(errand, &view) => never,
        never = carry_out(errand, &view, received) => never,
    }
}

async fn interact(
    errand: &Errand,
    console: &mut Console,
    view: &RefCell<View>,
    orders: mpsc::UnboundedSender<Order>,
) -> Result<()> {
    let mut keys = Keys::default();
    let mut room = (0, 0);
    loop {
        view.borrow_mut().update_preview(errand, room);
        room = console.draw(|frame| draw::board(frame, &mut view.borrow_mut()))?;
        let typed = match tokio::time::timeout(TICK, console.next()).await {
            Ok(Input::Typed(typed)) => typed,
            Ok(Input::Stop) => return Err(stopped()),
            Ok(Input::Resized) | Err(_) => continue,
        };
        for key in keys.decode(&typed) {
            let request = view.borrow_mut().press(key);
            match request {
                None => {}
                Some(Request::Quit) => return Ok(()),
                Some(Request::Act(task, action)) => _ = orders.send((task, action)),
                Some(Request::Attach(task)) => {
                    match async { attach::show(console, &mut errand.attach(task)?).await }.await {
                        Ok(Left::Stopped) => return Err(stopped()),
                        Ok(Left::Detached | Left::AtRest) => break,
                        Err(error) => view.borrow_mut().fail(&error),
                    }
                }
            }
        }
    }
}

fn stopped() -> Error {
    Code::Interrupted.error("the board was stopped; the tasks go on")
}

async fn keep_current(errand: &Errand, view: &RefCell<View>) -> Result<()> {
    let mut changes = errand.changes();
    loop {
        let woken = changes.next().await;
        let start = Instant::now();
        let reloaded = woken.and_then(|()| view.borrow_mut().board.reload(errand));
        if let Err(error) = reloaded {
            view.borrow_mut().fail(&error);
            sleep(PAUSE_AFTER_FAULT).await;
        } else {
            sleep_until(start + TICK.max(start.elapsed() * (1 + REST_PER_RELOAD))).await;
        }
    }
}

async fn follow_remote_tasks(errand: &Errand, view: &RefCell<View>) -> Result<()> {
    let tell = |news: GatewayNews| {
        let mut view = view.borrow_mut();
        if let GatewayNews::Failed(task, error) = news
            && view.board.tasks.iter().any(|shown| shown.key == task.key)
        {
            view.status = Status::Failure(format!("task {}: {error}", task.id));
        }
        Ok(())
    };
    loop {
        if let Err(error) = errand.gateway(None, false, tell).await {
            view.borrow_mut().fail(&error);
        }
        sleep(PAUSE_AFTER_FAULT).await;
    }
}

async fn carry_out(
    errand: &Errand,
    view: &RefCell<View>,
    mut orders: mpsc::UnboundedReceiver<Order>,
) -> Result<()> {
    let mut under_way = FuturesUnordered::new();
    loop {
        tokio::select! {
            Some((task, action)) = orders.recv() => under_way.push(async move {
                let effect = errand.act(task, action.clone()).await;
                view.borrow_mut().finish(task, action, effect);
            }),
            Some(()) = under_way.next() => {}
            else => std::future::pending().await,
        }
    }
}
