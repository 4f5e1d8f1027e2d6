//! Puts the terminal into raw mode, and restores it on quit, on a signal and on a panic.

use std::io::{self, BufWriter, Stdout};
use std::sync::Once;
use std::sync::atomic::{AtomicBool, Ordering};

use crossterm::event::{DisableBracketedPaste, DisableMouseCapture, EnableBracketedPaste, EnableMouseCapture};
use crossterm::style::Print;
use crossterm::terminal::{
    Clear, ClearType, EnterAlternateScreen, LeaveAlternateScreen, disable_raw_mode, enable_raw_mode,
};
use crossterm::{Command, cursor, execute};
use ratatui::backend::CrosstermBackend;
use ratatui::layout::{Rect, Size};
use ratatui::{TerminalOptions, Viewport};

use super::app::App;

const SAVE_TITLE: &str = "\x1b[22;0t";
const RESTORE_TITLE: &str = "\x1b[23;0t";
/// Large enough for a whole frame, so that it goes out in one write and never tears.
const FRAME_BUFFER_BYTES: usize = 256 * 1024;
/// Each cell takes memory and time in every frame, so a larger terminal is used only in part.
const MAX_SIZE: Size = Size::new(500, 200);

static NEEDS_RESTORING: AtomicBool = AtomicBool::new(false);

type Screen = ratatui::Terminal<CrosstermBackend<BufWriter<Stdout>>>;

/// The terminal in raw mode, on its alternate screen. Dropping it restores the terminal.
pub struct Terminal {
    /// Made again whenever the terminal's size changes.
    screen: Option<(Size, Screen)>,
    has_mouse: bool,
    use_colour: bool,
}

impl Terminal {
    pub fn enter() -> io::Result<Self> {
        static PANIC_HOOK: Once = Once::new();
        PANIC_HOOK.call_once(restore_on_panic);

        let terminal = Self {
            screen: None,
            has_mouse: false,
            use_colour: crate::platform::wants_colour(),
        };
        enable_raw_mode()?;
        NEEDS_RESTORING.store(true, Ordering::SeqCst);
        execute!(
            io::stdout(),
            Print(SAVE_TITLE),
            EnterAlternateScreen,
            EnableBracketedPaste
        )?;
        Ok(terminal)
    }

    pub fn draw(&mut self, app: &mut App) -> io::Result<()> {
        match (
            std::mem::replace(&mut self.has_mouse, app.settings.uses_mouse()),
            self.has_mouse,
        ) {
            (false, true) => self.send(EnableMouseCapture)?,
            (true, false) => self.send(DisableMouseCapture)?,
            _ => {}
        }

        // The size can change between the resize event and this frame.
        let size = Size::from(crossterm::terminal::size()?);
        app.size = Size::new(size.width.min(MAX_SIZE.width), size.height.min(MAX_SIZE.height));
        if self.screen.as_ref().is_none_or(|(made_for, _)| *made_for != size) {
            self.drop_screen();
            self.send(Clear(ClearType::All))?;

            let backend = CrosstermBackend::new(BufWriter::with_capacity(FRAME_BUFFER_BYTES, io::stdout()));
            let viewport = Viewport::Fixed(Rect::new(0, 0, app.size.width, app.size.height));
            self.screen = Some((size, Screen::with_options(backend, TerminalOptions { viewport })?));
        }

        if let Some((_, screen)) = &mut self.screen {
            screen.draw(|frame| app.draw(frame, self.use_colour))?;
        }
        Ok(())
    }

    pub fn send(&mut self, command: impl Command) -> io::Result<()> {
        execute!(io::stdout(), command)
    }

    /// A screen that is dropped shows the cursor, and panics if it can neither do that nor print the error.
    fn drop_screen(&mut self) {
        if let Some((_, mut screen)) = self.screen.take()
            && screen.show_cursor().is_err()
        {
            std::mem::forget(screen);
        }
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        self.drop_screen();
        restore();
    }
}

fn restore() {
    if !NEEDS_RESTORING.swap(false, Ordering::SeqCst) {
        return;
    }

    // These fail only if the terminal has gone, and then there is nowhere to report it.
    // On Windows the first also fails if the mouse was never captured, which must not stop the others.
    let _ = execute!(io::stdout(), DisableMouseCapture);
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
