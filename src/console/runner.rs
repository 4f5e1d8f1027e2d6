//! The loop that joins the console to the terminal and the engine. All of the console's I/O is here.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::pin::Pin;
use std::time::{Duration, Instant};

use crossterm::clipboard::CopyToClipboard;
use crossterm::event::{Event as TerminalEvent, EventStream};
use crossterm::style::Print;
use crossterm::terminal::SetTitle;
use futures_util::StreamExt;
use jiff::Timestamp;
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};
use tokio::task::JoinSet;

use super::app::App;
use super::event::{Effect, Event, Leave};
use super::terminal::Terminal;
use crate::api::{Client, LogReader};
use crate::domain::job::JobId;
use crate::domain::{Problem, Result, output};
use crate::platform;
use crate::protocol::GetStatus;

/// In a storm, changes are fetched in batches this far apart.
const STATUS_GAP: Duration = Duration::from_millis(40);
const RECONNECT_GAP: Duration = Duration::from_secs(1);
/// A key is drawn at once. Replies that come in a burst share a frame.
const FRAME_GAP: Duration = Duration::from_millis(8);

fn terminal_fault(error: io::Error) -> Problem {
    Problem::unavailable(format!("the terminal cannot be used: {error}"))
}

async fn watch_status(client: Client, events: UnboundedSender<Event>) {
    let mut seen = None;
    loop {
        let status = client.ask(GetStatus { seen }).await;
        seen = status.as_ref().ok().map(|status| status.revisions);
        let _ = events.send(Event::Status(status.map(Box::new)));
        tokio::time::sleep(if seen.is_some() { STATUS_GAP } else { RECONNECT_GAP }).await;
    }
}

/// Writes the output so far to a new file in the current folder.
async fn save_log(client: Client, job: JobId) -> Result<PathBuf> {
    let name = format!(
        "hostgate-{}-{}-{}.log",
        job.backend,
        job.number,
        Timestamp::now().strftime("%Y%m%dT%H%M%S")
    );
    let path = std::path::absolute(&name).map_err(|error| Problem::io("write", Path::new(&name), error))?;
    let failed = |error| Problem::io("write", &path, error);
    let mut file = crate::files::draft_file(Path::new(".")).map_err(failed)?;
    let mut reader = LogReader::of(job);
    loop {
        let stretch = reader.next(&client, false).await?;
        let text: String = stretch
            .lines
            .iter()
            .map(|line| output::plain(&line.text) + line.ending())
            .collect();
        file.write_all(text.as_bytes()).map_err(failed)?;
        if stretch.caught_up {
            file.persist(&path).map_err(|error| failed(error.error))?;
            return Ok(path);
        }
    }
}

async fn edit(path: &Path) -> Result<()> {
    let named = ["VISUAL", "EDITOR"]
        .into_iter()
        .filter_map(|name| std::env::var(name).ok())
        .find(|editor| !editor.trim().is_empty());
    let editor = named.unwrap_or_else(|| platform::DEFAULT_EDITOR.into());
    let unusable =
        |why: String| Problem::refused(format!("the editor `{editor}` {why}; set $EDITOR to one that works"));
    let words = shell_words::split(&editor).map_err(|error| unusable(format!("is malformed ({error})")))?;
    let (program, arguments) = words.split_first().ok_or_else(|| unusable("is empty".into()))?;
    match tokio::process::Command::new(program)
        .args(arguments)
        .arg(path)
        .status()
        .await
    {
        Ok(status) if status.success() => Ok(()),
        Ok(status) => Err(unusable(format!("ended with {status}"))),
        Err(error) => Err(unusable(format!("did not start ({error})"))),
    }
}

/// Holds the terminal from before the engine is reached until the last profile is left.
pub struct Console {
    /// None only while an editor has the terminal.
    terminal: Option<Terminal>,
    keys: Option<EventStream>,
    termination: Pin<Box<dyn Future<Output = ()>>>,
}

impl Console {
    pub fn open() -> Result<Self> {
        let termination = Box::pin(platform::termination().map_err(terminal_fault)?);
        Ok(Self {
            terminal: Some(Terminal::take().map_err(terminal_fault)?),
            keys: Some(EventStream::new()),
            termination,
        })
    }

    pub fn draw(&mut self, app: &mut App) -> Result<()> {
        self.terminal
            .as_mut()
            .map_or(Ok(()), |terminal| terminal.draw(app))
            .map_err(terminal_fault)
    }

    fn send(&mut self, command: impl crossterm::Command) -> Result<()> {
        self.terminal
            .as_mut()
            .map_or(Ok(()), |terminal| terminal.send(command))
            .map_err(terminal_fault)
    }

    async fn edit_config(&mut self, path: &Path) -> Result<Result<()>> {
        (self.keys, self.terminal) = (None, None);
        let edited = edit(path).await;
        // A Ctrl-C that was meant for the editor reached us too, so signals are listened for afresh.
        *self = Self::open()?;
        Ok(edited)
    }

    /// Runs until the operator leaves, or the process is told to end.
    pub async fn run(&mut self, app: &mut App, client: &Client, config_file: &Path) -> Result<Leave> {
        let (sender, mut events) = unbounded_channel();
        // Dropping the set ends whatever is still waiting for the engine.
        let mut tasks = JoinSet::new();
        app.forget_requests();
        tasks.spawn(watch_status(client.clone(), sender.clone()));
        let (mut drawn_at, mut tick_at) = (Instant::now(), Instant::now());
        loop {
            let Some(keys) = &mut self.keys else {
                return Ok(Leave::Quit);
            };
            let event = tokio::select! {
                biased;
                () = &mut self.termination => return Ok(Leave::Quit),
                input = keys.next() => match input {
                    Some(Ok(TerminalEvent::Key(key))) => Event::Key(key),
                    Some(Ok(TerminalEvent::Paste(text))) => Event::Paste(text),
                    Some(Ok(TerminalEvent::Resize(width, height))) => Event::Resize(width, height),
                    Some(Ok(_)) => continue,
                    Some(Err(_)) | None => return Ok(Leave::Quit),
                },
                Some(event) = events.recv() => event,
                () = tokio::time::sleep_until(tick_at.into()) => Event::Tick,
            };
            let is_from_engine = matches!(event, Event::Status(_) | Event::Reply(..));
            for effect in app.update(event, Timestamp::now()) {
                let (client, sender) = (client.clone(), sender.clone());
                match effect {
                    Effect::Ask(tag, request) => drop(
                        tasks.spawn(async move { drop(sender.send(Event::Reply(tag, client.send(request).await))) }),
                    ),
                    Effect::SaveLog(job) => drop(
                        tasks.spawn(async move { drop(sender.send(Event::LogSaved(save_log(client, job).await))) }),
                    ),
                    Effect::EditConfig => drop(sender.send(Event::EditorClosed(self.edit_config(config_file).await?))),
                    Effect::Copy(text) => self.send(CopyToClipboard::to_clipboard_from(text))?,
                    Effect::Bell => self.send(Print('\x07'))?,
                    Effect::Title(title) => self.send(SetTitle(title))?,
                    Effect::Leave(leave) => return Ok(leave),
                }
            }
            while tasks.try_join_next().is_some() {}
            if is_from_engine && !events.is_empty() && drawn_at.elapsed() < FRAME_GAP {
                continue;
            }
            self.draw(app)?;
            (drawn_at, tick_at) = (Instant::now(), Instant::now() + app.patience());
        }
    }
}
