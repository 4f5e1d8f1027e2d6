//! Taking the terminal over, and giving it back on quit, on a signal and on a panic.

use std::io::{self, BufWriter, Stdout, Write};
use std::sync::Once;
use std::sync::atomic::{AtomicBool, Ordering};

use crossterm::event::{DisableBracketedPaste, EnableBracketedPaste};
use crossterm::style::Print;
use crossterm::terminal::{EnterAlternateScreen, LeaveAlternateScreen, disable_raw_mode, enable_raw_mode};
use crossterm::{Command, cursor, execute};
use ratatui::backend::CrosstermBackend;

use super::app::App;

const SAVE_TITLE: &str = "\x1b[22;0t";
const RESTORE_TITLE: &str = "\x1b[23;0t";
/// Large enough for a whole frame, so that it goes out in one write and never tears.
const FRAME_BUFFER: usize = 256 * 1024;

static TAKEN: AtomicBool = AtomicBool::new(false);

fn give_back() {
    if TAKEN.swap(false, Ordering::SeqCst) {
        // With the terminal gone there is nothing to restore, and nobody to tell.
        let _ = execute!(
            io::stdout(),
            DisableBracketedPaste,
            LeaveAlternateScreen,
            cursor::Show,
            Print(RESTORE_TITLE)
        );
        let _ = disable_raw_mode();
    }
}

pub struct Terminal {
    screen: ratatui::Terminal<CrosstermBackend<BufWriter<Stdout>>>,
    colour: bool,
}

impl Terminal {
    pub fn take() -> io::Result<Self> {
        static PANIC_HOOK: Once = Once::new();
        PANIC_HOOK.call_once(|| {
            let report = std::panic::take_hook();
            std::panic::set_hook(Box::new(move |panic| {
                // The hook before this one ends the process. Until then, no other thread may draw.
                let _stdout = TAKEN.load(Ordering::SeqCst).then(|| io::stdout().lock());
                give_back();
                report(panic);
            }));
        });
        let screen = ratatui::Terminal::new(CrosstermBackend::new(BufWriter::with_capacity(
            FRAME_BUFFER,
            io::stdout(),
        )))?;
        let mut terminal = Self {
            screen,
            colour: crate::platform::wants_colour(),
        };
        enable_raw_mode()?;
        TAKEN.store(true, Ordering::SeqCst);
        execute!(
            terminal.screen.backend_mut(),
            Print(SAVE_TITLE),
            EnterAlternateScreen,
            EnableBracketedPaste
        )?;
        Ok(terminal)
    }

    pub fn draw(&mut self, app: &mut App) -> io::Result<()> {
        let frame = self.screen.draw(|frame| {
            // The size can change between its event and this frame.
            app.size = (frame.area().width, frame.area().height);
            app.draw(frame, self.colour);
        });
        frame.map(drop)
    }

    pub fn send(&mut self, command: impl Command) -> io::Result<()> {
        execute!(self.screen.backend_mut(), command)?;
        self.screen.backend_mut().flush()
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        give_back();
    }
}
