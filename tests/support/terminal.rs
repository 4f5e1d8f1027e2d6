//! A program running on a pseudo-terminal, and the screen as a person would see it.

use std::collections::BTreeMap;
use std::io::{Read, Write};
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};
use portable_pty::{Child, CommandBuilder, MasterPty, PtySize, native_pty_system};
use rustix::process::{Pid, Signal, kill_process};

use super::PATIENCE;
use super::site::Site;

pub const ENTER: &str = "\r";
pub const TAB: &str = "\t";
/// In the form that cannot be mistaken for the start of a sequence, whatever follows it.
pub const ESC: &str = "\x1b[27u";

struct Seen {
    parser: vt100::Parser,
    bytes: Vec<u8>,
    changed_at: Instant,
}

pub struct Terminal {
    child: Box<dyn Child + Send + Sync>,
    master: Box<dyn MasterPty + Send>,
    keyboard: Box<dyn Write + Send>,
    seen: Arc<(Mutex<Seen>, Condvar)>,
    pub started_at: Instant,
}

fn pty_size((cols, rows): (u16, u16)) -> PtySize {
    PtySize {
        rows,
        cols,
        ..PtySize::default()
    }
}

impl Terminal {
    /// hostgate on this site, at 80x24.
    pub fn open(site: &Site, args: &[&str]) -> Self {
        Self::open_sized(site, args, (80, 24))
    }

    pub fn open_sized(site: &Site, args: &[&str], size: (u16, u16)) -> Self {
        Self::run(&site.program, args, &site.env, site.root(), size)
    }

    pub fn run(program: &str, args: &[&str], env: &BTreeMap<String, String>, folder: &Path, size: (u16, u16)) -> Self {
        let pty = native_pty_system().openpty(pty_size(size)).unwrap();
        let mut command = CommandBuilder::new(program);
        command.args(args);
        command.cwd(folder);
        command.env_clear();
        command.env("TERM", "xterm-256color");
        env.iter().for_each(|(name, value)| command.env(name, value));
        let started_at = Instant::now();
        let child = pty.slave.spawn_command(command).unwrap();
        let parser = vt100::Parser::new(size.1.try_into().unwrap(), size.0.try_into().unwrap(), 0);
        let seen = Arc::new((
            Mutex::new(Seen {
                parser,
                bytes: Vec::new(),
                changed_at: started_at,
            }),
            Condvar::new(),
        ));
        let (mut reader, shared) = (pty.master.try_clone_reader().unwrap(), seen.clone());
        std::thread::spawn(move || {
            let mut buffer = vec![0; 1 << 16];
            while let Ok(count @ 1..) = reader.read(&mut buffer) {
                let mut seen = shared.0.lock();
                seen.changed_at = Instant::now();
                seen.parser.process(&buffer[..count]);
                seen.bytes.extend(&buffer[..count]);
                shared.1.notify_all();
            }
        });
        Self {
            child,
            keyboard: pty.master.take_writer().unwrap(),
            master: pty.master,
            seen,
            started_at,
        }
    }

    pub fn pid(&self) -> u32 {
        self.child.process_id().unwrap()
    }

    pub fn press(&mut self, keys: &str) -> &mut Self {
        self.keyboard.write_all(keys.as_bytes()).unwrap();
        self
    }

    /// The time from a key to the last byte that answers it, which is the one followed by `settle` of silence.
    pub fn time_key(&mut self, key: &str, settle: Duration) -> Duration {
        let pressed = Instant::now();
        self.press(key);
        let mut seen = self.seen.0.lock();
        while !self.seen.1.wait_for(&mut seen, settle).timed_out() || seen.changed_at < pressed {}
        seen.changed_at - pressed
    }

    /// Types a filter, and closes its prompt.
    pub fn filter(&mut self, text: &str) -> &mut Self {
        self.press(&format!("/\x15{text}{ENTER}"))
    }

    pub fn resize(&mut self, size: (u16, u16)) {
        self.seen
            .0
            .lock()
            .parser
            .screen_mut()
            .set_size(size.1.try_into().unwrap(), size.0.try_into().unwrap());
        self.master.resize(pty_size(size)).unwrap();
    }

    pub fn screen(&self) -> vt100::Screen {
        self.seen.0.lock().parser.screen().clone()
    }

    pub fn text(&self) -> String {
        text_of(self.seen.0.lock().parser.screen())
    }

    /// Every byte that the program has written.
    pub fn written(&self) -> String {
        String::from_utf8_lossy(&self.seen.0.lock().bytes).into_owned()
    }

    /// Waits until the screen's text satisfies `holds`, and returns when the bytes that made it so arrived.
    #[track_caller]
    pub fn wait_until(&self, what: &str, holds: impl Fn(&str) -> bool) -> Instant {
        let (deadline, mut seen) = (Instant::now() + PATIENCE, self.seen.0.lock());
        while !holds(&text_of(seen.parser.screen())) {
            let timed_out = self.seen.1.wait_until(&mut seen, deadline).timed_out();
            assert!(
                !timed_out,
                "the screen never showed {what}:\n{}",
                text_of(seen.parser.screen())
            );
        }
        seen.changed_at
    }

    #[track_caller]
    pub fn see(&mut self, words: &str) -> &mut Self {
        self.wait_until(&format!("{words:?}"), |text| text.contains(words));
        self
    }

    /// Waits for one line that holds all of `parts`.
    #[track_caller]
    pub fn see_line(&mut self, parts: &[&str]) -> &mut Self {
        self.wait_until(&format!("a line with {parts:?}"), |text| {
            text.lines().any(|line| parts.iter().all(|part| line.contains(part)))
        });
        self
    }

    #[track_caller]
    pub fn see_no(&mut self, words: &str) -> &mut Self {
        self.wait_until(&format!("a screen without {words:?}"), |text| !text.contains(words));
        self
    }

    /// Quits a console whose engine still has machines waiting.
    pub fn quit_anyway(&mut self) {
        assert_eq!(
            self.see(" pending\n")
                .press("q")
                .see("Leave with")
                .press("y")
                .exit_code(),
            0
        );
    }

    /// Clicks the first place at which the screen shows `words`.
    #[track_caller]
    pub fn click(&mut self, words: &str) -> &mut Self {
        let text = self.see(words).text();
        let (row, line) = (1..).zip(text.lines()).find(|(_, line)| line.contains(words)).unwrap();
        let column = line.split(words).next().unwrap().chars().count() + 1;
        self.press(&format!("\x1b[<0;{column};{row}M\x1b[<0;{column};{row}m"))
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_raw(self.pid() as i32).unwrap(), signal).unwrap();
    }

    /// Waits for the program to end, and returns its exit code.
    pub fn exit_code(&mut self) -> u32 {
        let code = super::eventually(|| {
            self.child
                .try_wait()
                .unwrap()
                .ok_or_else(|| format!("still running:\n{}", self.text()))
        })
        .exit_code();
        // Its last bytes may still be on their way.
        let mut seen = self.seen.0.lock();
        while !self.seen.1.wait_for(&mut seen, Duration::from_millis(200)).timed_out() {}
        code
    }

    /// Whether the terminal is as a shell expects it: the main screen, a cursor, and typing echoed by lines.
    pub fn is_restored(&self) -> bool {
        let (screen, modes) = (
            self.screen(),
            format!("{:?}", self.master.get_termios().unwrap().local_flags),
        );
        !screen.alternate_screen() && !screen.hide_cursor() && !screen.bracketed_paste() && modes.contains("ICANON")
    }
}

fn text_of(screen: &vt100::Screen) -> String {
    screen
        .rows(0, screen.size().1.get())
        .map(|row| row.trim_end().to_owned())
        .collect::<Vec<_>>()
        .join("\n")
}

impl Drop for Terminal {
    fn drop(&mut self) {
        if matches!(self.child.try_wait(), Ok(None)) {
            self.signal(Signal::KILL);
            let _ = self.child.wait();
        }
    }
}
