//! Running OpenTofu or Terraform. While it may write the state, it is stopped by one interrupt and never killed.

use std::collections::BTreeMap;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::process::Command;
use tokio_util::sync::CancellationToken;

use super::format::OWN_PREFIX;
use super::render::{HOSTS, VISIBLE};
use crate::domain::text::{clipped, joined};
use crate::domain::time::brief;
use crate::domain::variables::HIDDEN;
use crate::domain::{Problem, Result};
use crate::platform::{self, Interrupter};
use crate::secrets::{ExposeSecret, Secret, masking};

/// Of what `output` and `show` print, in MiB.
const LARGEST_ANSWER_MIB: usize = 256;
const LONGEST_ANSWER: Duration = Duration::from_secs(10 * 60);
/// So that an apply that a cancel came too late for can still report its outputs.
const ANSWER_AFTER_CANCEL: Duration = Duration::from_secs(5);

pub struct Tool {
    program: PathBuf,
    folder: PathBuf,
    /// Environment variables that it must not inherit.
    hidden: Vec<String>,
}

/// Only addresses and actions are read: the rest holds secrets.
#[derive(Deserialize)]
struct ShownPlan {
    #[serde(default)]
    resource_changes: Vec<ResourceChange>,
}

#[derive(Deserialize)]
struct ResourceChange {
    address: String,
    previous_address: Option<String>,
    change: Actions,
}

#[derive(Deserialize)]
struct Actions {
    actions: Vec<String>,
    importing: Option<IgnoredAny>,
}

#[derive(Serialize)]
pub struct Change {
    pub address: String,
    /// Such as `create`, `update`, `replace`, `move` or `delete`.
    pub action: String,
}

#[derive(Deserialize)]
struct Output {
    #[serde(default)]
    value: Value,
    sensitive: bool,
}

/// They hold secrets in clear, so they can be neither printed nor serialised as they are.
#[derive(Deserialize)]
pub struct Outputs(BTreeMap<String, Output>);

impl Outputs {
    fn own(&self, name: &str) -> &Value {
        self.0.get(name).map_or(&Value::Null, |output| &output.value)
    }

    pub fn hosts(&self) -> &Value {
        self.own(HOSTS)
    }

    pub fn shown(&self) -> BTreeMap<String, Value> {
        let shown = |name: &str, output: &Output| {
            if output.sensitive && self.own(VISIBLE)[name] != true {
                HIDDEN.into()
            } else {
                output.value.clone()
            }
        };
        let declared = self.0.iter().filter(|(name, _)| !name.starts_with(OWN_PREFIX));
        declared
            .map(|(name, output)| (name.clone(), shown(name, output)))
            .collect()
    }
}

async fn read_answer(pipe: Option<impl AsyncRead + Unpin>) -> std::io::Result<Vec<u8>> {
    const LARGEST: usize = LARGEST_ANSWER_MIB << 20;
    let mut bytes = Vec::new();
    if let Some(pipe) = pipe {
        pipe.take(LARGEST as u64 + 1).read_to_end(&mut bytes).await?;
    }
    if bytes.len() > LARGEST {
        let why = format!("it printed more than the limit of {LARGEST_ANSWER_MIB} MiB; split the stack");
        return Err(std::io::Error::other(why));
    }
    Ok(bytes)
}

/// The resource or block that an error is about, from a line such as `  on main.tf.json line 5, in module.app:`.
fn subject_of(line: &str) -> Option<&str> {
    let line = line.trim();
    let resource = line.strip_prefix("with ").and_then(|rest| rest.strip_suffix(','));
    resource.or_else(|| line.strip_prefix("on ")?.split_once(", in ")?.1.strip_suffix(':'))
}

impl Tool {
    pub fn find(named: Option<&Path>, folder: &Path, hidden: Vec<String>) -> Result<Self> {
        let names = named.map_or_else(|| vec![Path::new("tofu"), Path::new("terraform")], |name| vec![name]);
        let found = names
            .iter()
            .find_map(|name| platform::find_program(name, Path::new(".")));
        let program = found.and_then(|path| std::path::absolute(path).ok()).ok_or_else(|| {
            let names = joined(names.iter().map(|name| name.display()), " or ");
            Problem::refused(format!(
                "{names} was not found; put it on the PATH, or give its path with --program"
            ))
        })?;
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

    fn not_started(&self, error: std::io::Error) -> Problem {
        Problem::io("run", &self.program, error)
    }

    /// It writes straight to `log`, so that our end cannot break its pipe while it is changing things.
    pub async fn run(
        &self,
        args: &[&str],
        input: Option<&Secret>,
        log: &File,
        stop: &CancellationToken,
    ) -> Result<ExitStatus> {
        let run = async {
            let mut command = self.command(args);
            command
                .stdin(Stdio::piped())
                .stdout(log.try_clone()?)
                .stderr(log.try_clone()?);
            let (mut interrupter, mut child) = Interrupter::spawn(&mut command)?;
            let stdin = child.stdin.take();
            let ended = stop.run_until_cancelled(async {
                if let Some((mut stdin, input)) = stdin.zip(input) {
                    // A tool that fails before reading says why itself.
                    let _ = stdin.write_all(input.expose_secret().as_bytes()).await;
                }
                child.wait().await
            });
            if ended.await.is_none() {
                interrupter.interrupt();
            }
            let status = child.wait().await;
            interrupter.release().await;
            status
        };
        run.await.map_err(|error| self.not_started(error))
    }

    /// For answers that hold secrets: they are neither logged nor quoted.
    /// These commands only read, so they may be killed.
    async fn ask<T: DeserializeOwned>(
        &self,
        command: &[&str],
        operand: Option<&str>,
        stop: &CancellationToken,
    ) -> Result<T> {
        let asked = command.join(" ");
        let mut command = self.command(command);
        command.arg("-no-color").args(operand).kill_on_drop(true);
        command
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        let mut child = command.spawn().map_err(|error| self.not_started(error))?;

        let answer = async {
            let (out, errors) = tokio::try_join!(read_answer(child.stdout.take()), read_answer(child.stderr.take()))?;
            Ok::<_, std::io::Error>((child.wait().await?, out, errors))
        };
        let canceled = async {
            stop.cancelled().await;
            tokio::time::sleep(ANSWER_AFTER_CANCEL).await;
        };
        let failed = |why: String| Problem::refused(format!("{} {asked} failed: {why}", self.name()));
        let (status, out, errors) = tokio::select! {
            answer = answer => answer.map_err(|error| failed(error.to_string()))?,
            () = canceled => return Err(Problem::refused("canceled")),
            () = tokio::time::sleep(LONGEST_ANSWER) => {
                return Err(failed(format!("it gave no answer within {}; check its backend", brief(LONGEST_ANSWER))));
            }
        };

        if !status.success() {
            return Err(self.failure(&asked, status, &String::from_utf8_lossy(&errors)));
        }
        serde_json::from_slice(&out).map_err(|_| {
            Problem::refused(format!(
                "`{} {asked}` did not print the JSON expected; check --program",
                self.name()
            ))
        })
    }

    pub async fn outputs(&self, stop: &CancellationToken) -> Result<Outputs> {
        self.ask(&["output", "-json"], None, stop).await
    }

    pub async fn changes(&self, plan: &str, stop: &CancellationToken) -> Result<Vec<Change>> {
        let plan: ShownPlan = self.ask(&["show", "-json"], Some(plan), stop).await?;
        let change = |ResourceChange {
                          address,
                          previous_address,
                          change,
                      }| {
            let action = match change.actions.as_slice() {
                [only] if only != "no-op" && only != "read" => only,
                [_] if change.importing.is_some() => "import",
                [_] if previous_address.is_some() => "move",
                [] | [_] => return None,
                _ => "replace",
            };
            Some(Change {
                address,
                action: action.into(),
            })
        };
        Ok(plan.resource_changes.into_iter().filter_map(change).collect())
    }

    /// Its first error with the explanation, on one line.
    pub fn failure(&self, step: &str, status: ExitStatus, printed: &str) -> Problem {
        let mut lines = printed.lines().skip_while(|line| !line.starts_with("Error: "));
        let cause = match lines.next() {
            Some(title) => {
                // The lines that quote the source are indented.
                let is_source = |line: &&str| line.is_empty() || line.starts_with(' ');
                let subject = lines.clone().take_while(is_source).find_map(subject_of);
                let subject = subject.map(|subject| format!(" in {subject}")).unwrap_or_default();
                let rest = lines.skip_while(is_source);
                let detail = joined(
                    rest.take_while(|line| !line.is_empty() && !line.starts_with("Error: ")),
                    " ",
                );
                format!("{}{subject}: {detail}", title.trim_start_matches("Error: "))
                    .trim_end_matches([':', ' '])
                    .to_owned()
            }
            None => printed
                .lines()
                .rfind(|line| !line.trim().is_empty())
                .map_or(status.to_string(), str::to_owned),
        };
        Problem::refused(format!(
            "{} {step} failed: {}",
            self.name(),
            clipped(&masking::mask(&cause), 400)
        ))
    }
}
