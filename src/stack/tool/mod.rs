//! Runs OpenTofu or Terraform. While the tool may write the state, it is stopped by one interrupt and never killed.

mod errors;
mod json;

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::process::{ExitStatus, Output, Stdio};
use std::time::Duration;

use json::ShownPlan;
pub use json::{Change, Outputs};
use serde::de::DeserializeOwned;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::process::{Child, Command};
use tokio_util::sync::CancellationToken;

use crate::domain::text::{clipped, joined};
use crate::domain::time::brief;
use crate::domain::{Code, Problem, Result};
use crate::platform::{self, Interrupter};
use crate::secrets::{ExposeSecret, Secret, masking};

/// The limit on what `output` and `show` print.
const LARGEST_ANSWER_MIB: usize = 256;
const LONGEST_ANSWER: Duration = Duration::from_secs(10 * 60);
/// How long `output` and `show` may go on after a cancel, so that an apply that had finished can still report its outputs.
const ANSWER_AFTER_CANCEL: Duration = Duration::from_secs(5);

pub struct Tool {
    program: PathBuf,
    folder: PathBuf,
    /// Environment variables that it must not inherit.
    hidden: Vec<String>,
}

/// The error of a run that was stopped on request.
pub(super) fn canceled() -> Problem {
    Problem::refused("canceled")
}

async fn read_limited(pipe: Option<impl AsyncRead + Unpin>) -> io::Result<Vec<u8>> {
    const LARGEST: usize = LARGEST_ANSWER_MIB << 20;

    let mut bytes = Vec::new();
    if let Some(pipe) = pipe {
        pipe.take(LARGEST as u64 + 1).read_to_end(&mut bytes).await?;
    }

    if bytes.len() > LARGEST {
        let why = format!("it printed more than the limit of {LARGEST_ANSWER_MIB} MiB; split the stack");
        return Err(io::Error::other(why));
    }
    Ok(bytes)
}

/// As `Child::wait_with_output`, with a limit on the output.
async fn wait_with_limited_output(mut child: Child) -> io::Result<Output> {
    let (stdout, stderr) = tokio::try_join!(read_limited(child.stdout.take()), read_limited(child.stderr.take()))?;
    let status = child.wait().await?;
    Ok(Output { status, stdout, stderr })
}

/// Writes `input` to the child, closes its standard input, and waits for it to end.
async fn feed_and_wait(child: &mut Child, input: Option<&Secret>) -> io::Result<ExitStatus> {
    if let Some(mut stdin) = child.stdin.take()
        && let Some(input) = input
    {
        // A tool that fails before it reads says why itself.
        let _ = stdin.write_all(input.expose_secret().as_bytes()).await;
    }
    child.wait().await
}

impl Tool {
    /// Finds the program that is `named`, or else OpenTofu, or else Terraform. It will run in `folder`.
    pub fn find(named: Option<&Path>, folder: &Path, hidden: Vec<String>) -> Result<Self> {
        let names = match named {
            Some(name) => vec![name],
            None => vec![Path::new("tofu"), Path::new("terraform")],
        };

        let found = names
            .iter()
            .find_map(|name| platform::find_program(name, Path::new(".")));
        let Some(program) = found.and_then(|path| std::path::absolute(path).ok()) else {
            let names = joined(names.iter().map(|name| name.display()), " or ");
            return Err(Problem::refused(format!(
                "{names} was not found; put it on the PATH, or give its path with --program"
            )));
        };

        Ok(Self {
            program,
            folder: folder.into(),
            hidden,
        })
    }

    pub fn name(&self) -> String {
        self.program.file_name().unwrap_or_default().display().to_string()
    }

    fn command(&self, args: &[&str]) -> Command {
        let mut command = Command::new(&self.program);
        command.args(args).current_dir(&self.folder);
        command.env("TF_IN_AUTOMATION", "1").env("CHECKPOINT_DISABLE", "1");
        for name in &self.hidden {
            command.env_remove(name);
        }

        // A debug log holds secrets, and with no file of its own it would go into the job's output.
        if std::env::var_os("TF_LOG_PATH").is_none() {
            command
                .env_remove("TF_LOG")
                .env_remove("TF_LOG_CORE")
                .env_remove("TF_LOG_PROVIDER");
        }
        command
    }

    fn not_started(&self, error: io::Error) -> Problem {
        Problem::io("run", &self.program, error)
    }

    /// The tool writes straight to `log`, so that hostgate's exit cannot break a pipe while it is changing things.
    pub async fn run(
        &self,
        args: &[&str],
        input: Option<&Secret>,
        log: &File,
        stop: &CancellationToken,
    ) -> Result<ExitStatus> {
        let spawned = self.spawn_writing_to(log, args);
        let (mut interrupter, mut child) = spawned.map_err(|error| self.not_started(error))?;

        let ended = stop.run_until_cancelled(feed_and_wait(&mut child, input)).await;
        if ended.is_none() {
            interrupter.interrupt();
        }

        let status = child.wait().await;
        interrupter.release().await;
        status.map_err(|error| self.not_started(error))
    }

    fn spawn_writing_to(&self, log: &File, args: &[&str]) -> io::Result<(Interrupter, Child)> {
        let mut command = self.command(args);
        command.stdin(Stdio::piped());
        command.stdout(log.try_clone()?);
        command.stderr(log.try_clone()?);
        Interrupter::spawn(&mut command)
    }

    /// Runs a command that only reads, and so may be killed. Its answer holds secrets, and is neither logged nor quoted.
    async fn ask<T: DeserializeOwned>(
        &self,
        args: &[&str],
        operand: Option<&str>,
        stop: &CancellationToken,
    ) -> Result<T> {
        let step = args.join(" ");
        let child = self
            .command(args)
            .arg("-no-color")
            .args(operand)
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .kill_on_drop(true)
            .spawn()
            .map_err(|error| self.not_started(error))?;

        let output = self.wait_for_answer(&step, child, stop).await?;
        if !output.status.success() {
            return Err(self.failure(&step, output.status, &String::from_utf8_lossy(&output.stderr)));
        }

        // The parser's error is not kept as the cause, since it may quote a secret.
        serde_json::from_slice(&output.stdout).map_err(|_| {
            let message = format!(
                "`{} {step}` did not print the JSON expected; check --program",
                self.name()
            );
            Problem::refused(message).with_code(Code::StackToolFailed)
        })
    }

    async fn wait_for_answer(&self, step: &str, child: Child, stop: &CancellationToken) -> Result<Output> {
        let time_is_up_after_cancel = async {
            stop.cancelled().await;
            tokio::time::sleep(ANSWER_AFTER_CANCEL).await;
        };

        tokio::select! {
            output = wait_with_limited_output(child) => {
                output.map_err(|error| self.step_failed(step, &error.to_string()).caused_by(error))
            }
            () = time_is_up_after_cancel => Err(canceled()),
            () = tokio::time::sleep(LONGEST_ANSWER) => {
                let why = format!("it gave no answer within {}; check its backend", brief(LONGEST_ANSWER));
                Err(self.step_failed(step, &why))
            }
        }
    }

    pub async fn outputs(&self, stop: &CancellationToken) -> Result<Outputs> {
        self.ask(&["output", "-json"], None, stop).await
    }

    /// What the saved plan in the file `plan` would do.
    pub async fn changes(&self, plan: &str, stop: &CancellationToken) -> Result<Vec<Change>> {
        let plan: ShownPlan = self.ask(&["show", "-json"], Some(plan), stop).await?;
        Ok(plan.into_changes())
    }

    /// The problem of a step that ended with `status`. Its message is the first error in what the step `printed`.
    pub fn failure(&self, step: &str, status: ExitStatus, printed: &str) -> Problem {
        let cause = errors::cause_in(printed).unwrap_or_else(|| status.to_string());
        self.step_failed(step, &clipped(&masking::mask(&cause), 400))
    }

    fn step_failed(&self, step: &str, why: &str) -> Problem {
        Problem::refused(format!("{} {step} failed: {why}", self.name())).with_code(Code::StackToolFailed)
    }
}
