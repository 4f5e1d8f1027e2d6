//! Puts the terminal into raw mode, and restores it on quit, on a signal and on a panic.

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
const FRAME_BUFFER_BYTES: usize = 256 * 1024;

static NEEDS_RESTORING: AtomicBool = AtomicBool::new(false);

/// The terminal in raw mode, on its alternate screen. Dropping it restores the terminal.
pub struct Terminal {
    screen: ratatui::Terminal<CrosstermBackend<BufWriter<Stdout>>>,
    use_colour: bool,
}

impl Terminal {
    pub fn enter() -> io::Result<Self> {
        static PANIC_HOOK: Once = Once::new();
        PANIC_HOOK.call_once(restore_on_panic);

        let writer = BufWriter::with_capacity(FRAME_BUFFER_BYTES, io::stdout());
        let mut terminal = Self {
            screen: ratatui::Terminal::new(CrosstermBackend::new(writer))?,
            use_colour: crate::platform::wants_colour(),
        };

        enable_raw_mode()?;
        NEEDS_RESTORING.store(true, Ordering::SeqCst);
        execute!(
            terminal.screen.backend_mut(),
            Print(SAVE_TITLE),
            EnterAlternateScreen,
            EnableBracketedPaste
        )?;
        Ok(terminal)
    }

    pub fn draw(&mut self, app: &mut App) -> io::Result<()> {
        self.screen.draw(|frame| {
            // The size can change between the resize event and this frame.
            app.size = frame.area().as_size();
            app.draw(frame, self.use_colour);
        })?;
        Ok(())
    }

    pub fn send(&mut self, command: impl Command) -> io::Result<()> {
        execute!(self.screen.backend_mut(), command)?;
        self.screen.backend_mut().flush()
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        restore();
    }
}

fn restore() {
    if !NEEDS_RESTORING.swap(false, Ordering::SeqCst) {
        return;
    }

    // These fail only if the terminal has gone, and then there is nowhere to report it.
    let _ = execute!(
        io::stdout(),
        DisableBracketedPaste,
        LeaveAlternateScreen,
        cursor::Show,
        Print(RESTORE_TITLE)
    );
    let _ = disable_raw_mode();
}

fn restore_on_panic() {
    let previous_hook = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        // The previous hook ends the process. Until then, this lock keeps other threads from drawing.
        let _stdout = NEEDS_RESTORING.load(Ordering::SeqCst).then(|| io::stdout().lock());
        restore();
        previous_hook(panic);
    }));
}
