//! The supervisor process, which stands between hostgate and a job's program. It is hostgate's own binary.
//!
//! It saves the program's output within the limits, and ends all that the program started when it is told to, or when
//! hostgate dies. That needs a separate process, because the system then hands it the orphans of this one job.
//!
//! Its standard input brings one line with a [`Request`], and it prints one line with a [`Report`]. A second line of
//! input releases it. If its input closes before that, it ends the job.

use std::ffi::OsString;
use std::fmt;
use std::io::{self, Read, Write};
use std::path::PathBuf;
use std::process::{ExitCode, Stdio};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::process::Command;
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;

use super::capped_log::CappedLog;
use crate::platform::{self, ProcessTree};

/// The first argument of a supervisor.
pub const COMMAND: &str = "supervise-job";
/// How long a job may take to end by itself once it is asked to.
const GRACE: Duration = Duration::from_secs(3);
/// How long the output may stay open after the program has ended. A daemon that it started never closes it.
const LAST_OUTPUT: Duration = Duration::from_secs(1);

/// About as long as other replicas take to decide that the job was interrupted.
const LONGEST_SILENCE: Duration = Duration::from_secs(6);

/// The program gets the supervisor's own environment and folder.
#[derive(Serialize, Deserialize)]
pub struct Request {
    pub program: OsString,
    pub arguments: Vec<OsString>,
    pub output: OsString,
    pub max_output: u64,
    /// The job's private folder, which is removed if hostgate dies.
    pub private: OsString,
    /// If this file's time stops changing, hostgate is frozen, and the job is ended.
    pub heartbeat: Option<OsString>,
}

#[derive(Serialize, Deserialize)]
pub enum Exit {
    Code(i32),
    /// The signal that ended the program, in the system's words.
    Signal(String),
    NotStarted(String),
}

impl fmt::Display for Exit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Code(code) => write!(f, "exit {code}"),
            Self::Signal(signal) => f.write_str(signal),
            Self::NotStarted(error) => write!(f, "not started: {error}"),
        }
    }
}

#[derive(Serialize, Deserialize)]
pub struct Report {
    pub exit: Exit,
    /// Why some of the output is missing, if it is.
    pub output_cut: Option<String>,
}

/// Copies the program's output to its file, on a thread of its own.
struct Copier {
    log: Arc<Mutex<CappedLog>>,
    finished: CancellationToken,
}

impl Copier {
    fn start(mut output: io::PipeReader, log: CappedLog) -> Self {
        let copier = Self {
            log: Arc::new(Mutex::new(log)),
            finished: CancellationToken::new(),
        };

        let log = copier.log.clone();
        let finished = copier.finished.clone();
        std::thread::spawn(move || {
            let mut buffer = vec![0; 64 * 1024];
            loop {
                match output.read(&mut buffer) {
                    Ok(count @ 1..) => log.lock().append(&buffer[..count]),
                    Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                    Ok(0) | Err(_) => break finished.cancel(),
                }
            }
        });
        copier
    }

    /// Returns why the output was cut, if it was.
    async fn flush(&self) -> Option<String> {
        let _ = tokio::time::timeout(LAST_OUTPUT, self.finished.cancelled()).await;
        self.log.lock().finish()
    }
}

fn start(request: &Request) -> io::Result<(ProcessTree, Copier)> {
    let log = CappedLog::open(request.output.as_ref(), request.max_output)?;
    let (reader, writer) = io::pipe()?;

    let mut command = Command::new(&request.program);
    command.args(&request.arguments);
    command.stdin(Stdio::null()).stderr(writer.try_clone()?).stdout(writer);
    let tree = ProcessTree::spawn(&mut command)?;

    Ok((tree, Copier::start(reader, log)))
}

/// Fails if hostgate has died.
fn send(report: &Report) -> io::Result<()> {
    writeln!(io::stdout(), "{}", serde_json::to_string(report)?)
}

/// Resolves to true if hostgate releases the job, and to false if the job must be ended.
fn next_instruction() -> io::Result<impl Future<Output = bool>> {
    let terminated = platform::termination()?;
    let (sender, receiver) = oneshot::channel();
    std::thread::spawn(move || {
        let read = io::stdin().read_line(&mut String::new());
        sender.send(read.is_ok_and(|count| count > 0))
    });

    Ok(async move {
        tokio::select! {
            is_released = receiver => is_released.unwrap_or(false),
            () = terminated => false,
        }
    })
}

async fn heartbeat_stopped(file: Option<&OsString>) {
    let Some(file) = file else {
        return std::future::pending().await;
    };

    let last_beat = || std::fs::metadata(file).and_then(|file| file.modified()).ok();
    let (mut seen, mut seen_at) = (last_beat(), Instant::now());
    while seen_at.elapsed() < LONGEST_SILENCE {
        tokio::time::sleep(LONGEST_SILENCE / 12).await;
        if last_beat() != seen {
            (seen, seen_at) = (last_beat(), Instant::now());
        }
    }
}

async fn supervise(request: Request) -> io::Result<()> {
    let mut instruction = std::pin::pin!(next_instruction()?);
    let (mut tree, copier) = match start(&request) {
        Ok(started) => started,
        Err(error) => {
            return send(&Report {
                exit: Exit::NotStarted(error.to_string()),
                output_cut: None,
            });
        }
    };

    let exited = tokio::select! {
        status = tree.wait() => status?.code(),
        _ = &mut instruction => None,
        () = heartbeat_stopped(request.heartbeat.as_ref()) => None,
    };
    let reported = match exited {
        Some(code) => {
            let reported = send(&Report {
                exit: Exit::Code(code),
                output_cut: copier.flush().await,
            });
            if instruction.await {
                // A daemon that the job meant to start lives on. It could not print if this process exited.
                tree.release(copier.finished.cancelled()).await;
                return Ok(());
            }
            tree.end(GRACE).await?;
            reported
        }
        // A program that was killed, by us or not, has had no chance to end what it started.
        None => {
            let status = tree.end(GRACE).await?;
            send(&Report {
                exit: Exit::Signal(status.to_string()),
                output_cut: copier.flush().await,
            })
        }
    };

    platform::remove_if_abandoned(&PathBuf::from(request.private));
    reported
}

/// The `main` of a supervisor process.
pub fn run() -> ExitCode {
    match read_request_and_supervise() {
        Ok(()) => ExitCode::SUCCESS,
        Err(_) => ExitCode::FAILURE,
    }
}

fn read_request_and_supervise() -> io::Result<()> {
    let mut line = String::new();
    io::stdin().read_line(&mut line)?;
    let request = serde_json::from_str(&line)?;

    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    runtime.block_on(supervise(request))
}
