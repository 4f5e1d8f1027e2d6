//! Provisions one machine that the operator vouches for, and follows its jobs to the end.

use std::path::Path;
use std::time::{Duration, Instant};

use tokio_util::sync::CancellationToken;

use super::wait::CleanupWait;
use super::{Context, Session, remote};
use crate::api::LogReader;
use crate::config::Config;
use crate::domain::callback::{CallbackId, State};
use crate::domain::job::JobId;
use crate::domain::provision::{Playbook, ProvisionSpec};
use crate::domain::{Problem, ProblemKind, Result, output};
use crate::protocol::{self, CallbackRow, Cancel, Deny, ShowCallback, Subject};
use crate::secrets::Keys;
use crate::ssh;

const POLL: Duration = Duration::from_millis(200);
/// A callback that is queued for longer than this says why.
const NOTICEABLE_WAIT: Duration = Duration::from_secs(1);
/// Long enough for a hostgate server to restart. A job on AWX keeps running meanwhile.
const OUTAGE_TIMEOUT: Duration = Duration::from_secs(60);

pub struct Request {
    pub spec: ProvisionSpec,
    pub keys: Keys,
    /// For the audit trail.
    pub reason: Option<String>,
}

/// Checks that a playbook can run here, before anything is sent or recorded.
pub fn find_playbook(context: &Context, path: &Path) -> Result<Playbook> {
    let home = context.home()?;
    if let Some(server) = remote::intended_server(&home, &Config::load(&home))? {
        return Err(Problem::invalid(format!(
            "--playbook runs on this machine and is never sent to {}; give --type, or use a --profile with no server \
             and leave HOSTGATE_SERVER unset",
            server.url
        )));
    }
    if !path.is_file() {
        return Err(Problem::invalid(format!(
            "--playbook: there is no file {}; check the path",
            path.display()
        )));
    }

    let directory = std::env::current_dir().map_err(|error| Problem::io("find", Path::new("."), error))?;
    Ok(Playbook {
        path: directory.join(path),
        directory,
    })
}

/// Returns the machine's callback once it has ended. `stop` cancels it, and `on_output` gets each line of its jobs.
pub async fn run(
    context: &Context,
    request: Request,
    stop: &CancellationToken,
    on_output: impl FnMut(&str),
) -> Result<CallbackRow> {
    // A key that cannot work is refused before anything is recorded.
    ssh::normalised(&request.keys)?;

    let session = Session::for_provision(context, request.keys, request.spec.playbook.is_some()).await?;
    let provision = protocol::Provision {
        provision_spec: request.spec.into(),
        reason: request.reason,
    };
    let result = start_and_follow(&session, provision, stop, on_output).await;

    session.close().await;
    result
}

async fn start_and_follow(
    session: &Session,
    provision: protocol::Provision,
    stop: &CancellationToken,
    on_output: impl FnMut(&str),
) -> Result<CallbackRow> {
    let CallbackRow { id, state, .. } = session.ask(provision).await?;
    session.drive_if_standalone(vec![id]);

    let follower = Follower {
        session,
        id,
        is_pending: state == State::Pending,
        started: Instant::now(),
        on_output,
        jobs_shown: 0,
        reader: None,
        queue_reason: None,
    };
    follower.follow(stop).await
}

/// Polls one callback and passes on the output of its jobs.
struct Follower<'a, F> {
    session: &'a Session,
    id: CallbackId,
    is_pending: bool,
    /// By our own clock, since a server's may differ.
    started: Instant,
    on_output: F,
    /// A callback can have several jobs, because an unreachable host is tried again in a new one.
    jobs_shown: usize,
    /// Reads the output of the first job that is not shown in full yet.
    reader: Option<LogReader>,
    /// The reason for waiting that was last shown.
    queue_reason: Option<String>,
}

impl<F: FnMut(&str)> Follower<'_, F> {
    async fn follow(mut self, stop: &CancellationToken) -> Result<CallbackRow> {
        let mut is_canceled = false;
        let mut last_answer = Instant::now();
        let mut cleanup = CleanupWait::default();

        loop {
            if stop.is_cancelled() && !is_canceled {
                is_canceled = self.cancel().await;
            }

            match self.poll().await {
                Ok(row) if row.state.is_open() => last_answer = Instant::now(),
                Ok(row) => {
                    if cleanup.is_over([&row]) {
                        return Ok(row);
                    }
                }
                Err(problem) => {
                    let is_outage = problem.kind == ProblemKind::Unavailable;
                    if !is_outage || last_answer.elapsed() >= OUTAGE_TIMEOUT {
                        return Err(problem.about(format!("cannot follow callback {} any further", self.id)));
                    }
                }
            }

            tokio::time::sleep(POLL).await;
        }
    }

    /// Returns false if the cancel has to be sent again.
    async fn cancel(&self) -> bool {
        // One that still waits for its second approver is withdrawn by a denial.
        if self.is_pending {
            let deny = Deny {
                id: self.id,
                reason: Some("interrupted".into()),
            };
            return self.session.ask(deny).await.is_ok();
        }

        let cancel = Cancel {
            subject: Subject::Callback(self.id),
            reason: Some("interrupted".into()),
        };
        match self.session.ask(cancel).await {
            Ok(_) => true,
            // A refusal means that the callback has just ended by itself.
            Err(problem) => !problem.is_retryable(),
        }
    }

    /// Reads the callback, and shows what is new since the last poll.
    async fn poll(&mut self) -> Result<CallbackRow> {
        let row = self.session.ask(ShowCallback { id: self.id }).await?.row;
        self.is_pending = row.state == State::Pending;
        self.show_jobs(&row).await;
        self.show_queue_reason(&row);
        Ok(row)
    }

    async fn show_jobs(&mut self, row: &CallbackRow) {
        while let Some(&job) = row.jobs.get(self.jobs_shown) {
            let is_latest = self.jobs_shown + 1 == row.jobs.len();
            let has_ended = !is_latest || row.state != State::Running;
            let shown = self.show_output(job, has_ended).await;
            if !has_ended {
                return;
            }

            // The result does not depend on the output, which a controller may be slow to give or may refuse.
            if let Err(problem) = shown {
                (self.on_output)(&format!("hostgate: the output of {job} cannot be read: {problem}"));
            }
            self.jobs_shown += 1;
            self.reader = None;
        }
    }

    async fn show_output(&mut self, job: JobId, has_ended: bool) -> Result<()> {
        let reader = self.reader.get_or_insert_with(|| LogReader::of(job));
        loop {
            let chunk = reader.next(&self.session.client, !has_ended).await?;
            for line in &chunk.lines {
                (self.on_output)(&output::plain(&line.text));
            }
            if chunk.caught_up {
                return Ok(());
            }
        }
    }

    /// Says why the callback is still waiting, because a silent wait looks like a hang.
    fn show_queue_reason(&mut self, row: &CallbackRow) {
        if !matches!(row.state, State::Pending | State::Queued) || self.started.elapsed() <= NOTICEABLE_WAIT {
            return;
        }

        if let Some(reason) = &row.reason
            && row.reason != self.queue_reason
        {
            let advice = self
                .is_pending
                .then(|| format!("; another person must run `hostgate approve {}`", row.id));
            (self.on_output)(&format!("hostgate: {reason}{}", advice.unwrap_or_default()));
            self.queue_reason = Some(reason.clone());
        }
    }
}
