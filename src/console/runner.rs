//! The loop that connects the console to the terminal and the engine, and carries out its effects.

use std::io;
use std::path::Path;
use std::pin::Pin;
use std::time::{Duration, Instant};

use crossterm::clipboard::CopyToClipboard;
use crossterm::event::{Event as TerminalEvent, EventStream, MouseEventKind};
use crossterm::style::Print;
use crossterm::terminal::SetTitle;
use futures_util::StreamExt;
use jiff::Timestamp;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::task::JoinSet;

use super::app::App;
use super::event::{Effect, Event, Leave};
use super::terminal::Terminal;
use crate::api::Client;
use crate::app::{Session, add_type, console_files, import_list, job_output};
use crate::config::Config;
use crate::config::Home;
use crate::domain::{Problem, Result};
use crate::platform;
use crate::protocol::{GetStatus, Reply};

/// When the engine is busy, its changes are fetched in batches this far apart.
const STATUS_GAP: Duration = Duration::from_millis(40);
const RECONNECT_GAP: Duration = Duration::from_secs(1);
/// Replies that come in a burst share one frame for this long. A key press is always drawn at once.
const FRAME_GAP: Duration = Duration::from_millis(8);
/// Keys that follow each other more closely than this are one burst. A dialog is drawn only after such a pause, so
/// whoever has seen it can confirm it.
const INPUT_PAUSE: Duration = Duration::from_millis(10);

/// Holds the terminal for the whole run, across reconnections and changes of profile.
pub struct Console {
    /// This and `input` are None only while an editor has the terminal.
    terminal: Option<Terminal>,
    input: Option<EventStream>,
    termination: Pin<Box<dyn Future<Output = ()>>>,
}

impl Console {
    pub fn open() -> Result<Self> {
        let termination = platform::termination().map_err(terminal_problem)?;
        let terminal = Terminal::enter().map_err(terminal_problem)?;
        Ok(Self {
            terminal: Some(terminal),
            input: Some(EventStream::new()),
            termination: Box::pin(termination),
        })
    }

    pub fn draw(&mut self, app: &mut App) -> Result<()> {
        let Some(terminal) = &mut self.terminal else {
            return Ok(());
        };
        terminal.draw(app).map_err(terminal_problem)
    }

    /// Runs until the operator leaves, or the process is told to end.
    pub async fn run(&mut self, app: &mut App, session: &Session) -> Result<Leave> {
        let mut tasks = Tasks::start(&session.client);
        app.forget_requests();

        let mut drawn_at = Instant::now();
        let mut tick_at = Instant::now();
        let mut pause_at = Instant::now();
        loop {
            let (timer_at, on_timer) = if app.awaits_pause {
                (pause_at, Event::InputPaused)
            } else {
                (tick_at, Event::Tick)
            };
            let Some(event) = self.next_event(&mut tasks, timer_at, on_timer).await else {
                return Ok(Leave::Quit);
            };

            let is_key = matches!(event, Event::Key(_));
            let is_from_engine = matches!(event, Event::Status(_) | Event::Reply(..));
            for effect in app.update(event, Timestamp::now()) {
                if let Some(leave) = self.carry_out(effect, &mut tasks, session).await? {
                    return Ok(leave);
                }
            }
            tasks.drop_finished();

            let is_in_burst = is_from_engine && !tasks.events.is_empty();
            if is_key {
                pause_at = Instant::now() + INPUT_PAUSE;
            }
            if app.awaits_pause || (is_in_burst && drawn_at.elapsed() < FRAME_GAP) {
                continue;
            }

            // Drawing fails only when the terminal has gone, which is a way to quit.
            if self.draw(app).is_err() {
                return Ok(Leave::Quit);
            }
            drawn_at = Instant::now();
            tick_at = drawn_at + app.time_until_next_tick();
        }
    }

    /// None once the process is told to end, or the terminal has gone.
    async fn next_event(&mut self, tasks: &mut Tasks, timer_at: Instant, on_timer: Event) -> Option<Event> {
        let input = self.input.as_mut()?;
        loop {
            let terminal_event = tokio::select! {
                biased;
                () = &mut self.termination => return None,
                terminal_event = input.next() => terminal_event?.ok()?,
                Some(event) = tasks.events.recv() => return Some(event),
                () = tokio::time::sleep_until(timer_at.into()) => return Some(on_timer),
            };

            match terminal_event {
                TerminalEvent::Key(key) => return Some(Event::Key(key)),
                TerminalEvent::Paste(text) => return Some(Event::Paste(text)),
                TerminalEvent::Resize(width, height) => return Some(Event::Resize(width, height)),
                TerminalEvent::Mouse(mouse)
                    if !matches!(
                        mouse.kind,
                        MouseEventKind::Moved | MouseEventKind::Drag(_) | MouseEventKind::Up(_)
                    ) =>
                {
                    return Some(Event::Mouse(mouse));
                }
                _ => {}
            }
        }
    }

    /// Returns the reason to leave, if the effect ends the loop.
    async fn carry_out(&mut self, effect: Effect, tasks: &mut Tasks, session: &Session) -> Result<Option<Leave>> {
        match effect {
            Effect::Ask(tag, request) => {
                let client = tasks.client.clone();
                tasks.spawn(async move { Event::Reply(tag, client.send(request).await) });
            }
            Effect::SaveLog(job) => {
                let client = tasks.client.clone();
                tasks.spawn(async move { Event::FileSaved(job_output::save_to_file(client, job).await) });
            }
            Effect::SaveFile { stem, extension, text } => {
                tasks.spawn(async move { Event::FileSaved(console_files::save_text(stem, extension, text).await) });
            }
            Effect::SaveFilter { view, name, text } => {
                let (may_write, home) = (session.context.require_writable(), session.home.clone());
                let save = async move {
                    may_write?;
                    console_files::save_filter(&home, &view, &name, &text).await
                };
                tasks.spawn(async move { Event::FilterSaved(save.await) });
            }
            Effect::OpenLink(url) => {
                let opened = platform::open_in_browser(url.as_str());
                let _ = tasks.sender.send(Event::LinkOpened(opened.map_err(|_| url)));
            }
            Effect::AddType(tag, new_type) => {
                let (client, home) = (tasks.client.clone(), session.home.clone());
                tasks.spawn(async move {
                    let added = add_type::add(&client, &home, *new_type).await;
                    Event::Reply(tag, added.map(|added| Reply::CheckType(added.row.into())))
                });
            }
            Effect::ImportList(tag, import) => {
                let client = tasks.client.clone();
                tasks.spawn(async move {
                    let change = import_list::import(&client, *import).await;
                    Event::Reply(tag, change.map(|change| Reply::ImportExpected(change.into())))
                });
            }
            Effect::EditConfig => {
                let event = self.edit_config(&session.home).await?;
                let _ = tasks.sender.send(event);
            }
            Effect::Copy(text) => self.send(CopyToClipboard::to_clipboard_from(text))?,
            Effect::Bell => self.send(Print('\x07'))?,
            Effect::Title(title) => self.send(SetTitle(title))?,
            Effect::Leave(leave) => return Ok(Some(leave)),
        }
        Ok(None)
    }

    fn send(&mut self, command: impl crossterm::Command) -> Result<()> {
        let Some(terminal) = &mut self.terminal else {
            return Ok(());
        };
        terminal.send(command).map_err(terminal_problem)
    }

    /// Lends the terminal to the operator's editor. It fails only if the terminal cannot be taken back.
    async fn edit_config(&mut self, home: &Home) -> Result<Event> {
        self.input = None;
        self.terminal = None;

        let result = run_editor(&home.config_file()).await;

        // A Ctrl-C that was meant for the editor reached this process too, so the old signal listener is replaced.
        *self = Self::open()?;
        Ok(Event::EditorClosed(
            result.map(|()| Config::load(home).ok().map(|config| config.console)),
        ))
    }
}

/// The tasks that talk to the engine, and the queue of events that they produce. Dropping it cancels them.
struct Tasks {
    client: Client,
    running: JoinSet<()>,
    sender: UnboundedSender<Event>,
    events: UnboundedReceiver<Event>,
}

impl Tasks {
    fn start(client: &Client) -> Self {
        let (sender, events) = unbounded_channel();
        let mut running = JoinSet::new();
        running.spawn(watch_status(client.clone(), sender.clone()));

        Self {
            client: client.clone(),
            running,
            sender,
            events,
        }
    }

    fn spawn(&mut self, work: impl Future<Output = Event> + Send + 'static) {
        let sender = self.sender.clone();
        self.running.spawn(async move {
            let _ = sender.send(work.await);
        });
    }

    fn drop_finished(&mut self) {
        while self.running.try_join_next().is_some() {}
    }
}

fn terminal_problem(error: io::Error) -> Problem {
    Problem::unavailable(format!("the terminal cannot be used: {error}")).caused_by(error)
}

/// Long-polls the engine's status, and sends each answer as an event.
async fn watch_status(client: Client, events: UnboundedSender<Event>) {
    let mut seen = None;
    loop {
        let status = client.ask(GetStatus { seen }).await;
        seen = status.as_ref().ok().map(|status| status.revisions);
        let gap = if status.is_ok() { STATUS_GAP } else { RECONNECT_GAP };

        let _ = events.send(Event::Status(status.map(Box::new)));
        tokio::time::sleep(gap).await;
    }
}

fn editor_command() -> String {
    ["VISUAL", "EDITOR"]
        .into_iter()
        .filter_map(|name| std::env::var(name).ok())
        .find(|editor| !editor.trim().is_empty())
        .unwrap_or_else(|| platform::DEFAULT_EDITOR.into())
}

async fn run_editor(path: &Path) -> Result<()> {
    let editor = editor_command();
    let problem = |what: &str| Problem::refused(format!("the editor `{editor}` {what}; set $EDITOR to one that works"));

    let words = platform::split_command_line(&editor)
        .map_err(|error| problem(&format!("is malformed ({error})")).caused_by(error))?;
    let (program, arguments) = words.split_first().ok_or_else(|| problem("is empty"))?;

    // Windows starts `code.cmd` for `code` only if it is given the whole name.
    let program = platform::find_program(Path::new(program), Path::new(".")).unwrap_or_else(|| program.into());
    let status = tokio::process::Command::new(program)
        .args(arguments)
        .arg(path)
        .status()
        .await
        .map_err(|error| problem(&format!("did not start ({error})")).caused_by(error))?;
    if !status.success() {
        return Err(problem(&format!("ended with {status}")));
    }
    Ok(())
}
