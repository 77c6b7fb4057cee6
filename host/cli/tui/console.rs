//! The user's terminal, taken over until this is dropped.

use std::io::{self, BufWriter, IsTerminal, Read, Stdout};
use std::mem::ManuallyDrop;

use anstream::{AutoStream, ColorChoice};
use ratatui::backend::CrosstermBackend;
use ratatui::crossterm::event::{DisableBracketedPaste, EnableBracketedPaste};
use ratatui::crossterm::terminal::{self, EnterAlternateScreen, LeaveAlternateScreen};
use ratatui::crossterm::{cursor, execute};
use ratatui::style::Color;
use ratatui::{Frame, Terminal};
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::sync::mpsc;

use crate::base::error::{IoContext, Result};
use crate::base::logging::OrLog;
use crate::cli::output::{Mode, Output};

pub fn is_possible(output: &Output) -> bool {
    output.mode == Mode::Human
        && io::stdin().is_terminal()
        && io::stdout().is_terminal()
        && std::env::var_os("TERM").is_none_or(|term| term != "dumb")
}

pub enum Input {
    Typed(Vec<u8>),
    Resized,
    /// A signal asks for the end, or the terminal is gone.
    Stop,
}

pub struct Console {
    /// Its own `drop` panics if the terminal has hung up.
    terminal: ManuallyDrop<Terminal<CrosstermBackend<BufWriter<Stdout>>>>,
    typed: mpsc::Receiver<Vec<u8>>,
    resizes: Signal,
    stops: Vec<Signal>,
    colour: bool,
}

impl Console {
    pub fn open() -> Result<Self> {
        Self::take_over().cannot("set up the terminal")
    }

    fn take_over() -> io::Result<Self> {
        let stops = [
            SignalKind::terminate(),
            SignalKind::hangup(),
            SignalKind::interrupt(),
            SignalKind::quit(),
        ];
        let (sender, typed) = mpsc::channel(16);
        let backend = CrosstermBackend::new(BufWriter::with_capacity(64 * 1024, io::stdout()));
        let console = Self {
            stops: stops.into_iter().map(signal).collect::<io::Result<_>>()?,
            resizes: signal(SignalKind::window_change())?,
            terminal: ManuallyDrop::new(Terminal::new(backend)?),
            colour: AutoStream::choice(&io::stdout()) != ColorChoice::Never,
            typed,
        };
        terminal::enable_raw_mode()?;
        let clear = terminal::Clear(terminal::ClearType::All);
        execute!(io::stdout(), EnterAlternateScreen, clear, EnableBracketedPaste)?;
        std::thread::spawn(move || {
            let mut buffer = [0; 4096];
            while let Ok(length @ 1..) = io::stdin().read(&mut buffer)
                && sender.blocking_send(buffer[..length].to_vec()).is_ok()
            {}
        });
        Ok(console)
    }

    pub async fn next(&mut self) -> Input {
        let stops = self.stops.iter_mut().map(|signal| Box::pin(signal.recv()));
        tokio::select! {
            biased;
            _ = futures_util::future::select_all(stops) => Input::Stop,
            _ = self.resizes.recv() => Input::Resized,
            typed = self.typed.recv() => typed.map_or(Input::Stop, Input::Typed),
        }
    }

    /// Writes only the cells that changed.
    pub fn draw<T: Default>(&mut self, paint: impl FnOnce(&mut Frame) -> T) -> Result<T> {
        let mut painted = T::default();
        let drawn = self.terminal.draw(|frame| {
            painted = paint(frame);
            if !self.colour {
                for cell in &mut frame.buffer_mut().content {
                    cell.set_fg(Color::Reset).set_bg(Color::Reset);
                }
            }
        });
        drawn.map(|_| painted).cannot("draw on the terminal")
    }
}

impl Drop for Console {
    fn drop(&mut self) {
        let backend = self.terminal.backend_mut();
        execute!(backend, DisableBracketedPaste, LeaveAlternateScreen, cursor::Show)
            .or_log("restore the screen");
        terminal::disable_raw_mode().or_log("restore the terminal's mode");
    }
}
