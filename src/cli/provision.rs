//! `provision`: onboarding a machine that the operator vouches for.

use std::num::NonZeroU16;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use clap::Args;
use tokio_util::sync::CancellationToken;

use super::session::{self, Session};
use super::wait::CLEANUP_PATIENCE;
use super::{Exit, Options, print, remote};
use crate::api::LogReader;
use crate::config::Config;
use crate::config::values::parse_duration;
use crate::domain::callback::{CallbackId, Cleanup, State};
use crate::domain::connection::{Address, Connection, HostKey, Logins, Protocol, User};
use crate::domain::job::JobId;
use crate::domain::provision::{Group, HostName, PLAYBOOK_TYPE, Playbook, ProvisionSpec};
use crate::domain::{Problem, ProblemKind, Result, output};
use crate::protocol::{self, CallbackRow, Cancel, ShowCallback, Subject};
use crate::secrets::{self, Keys};
use crate::ssh;

const POLL: Duration = Duration::from_millis(200);
const NOTICEABLE_WAIT: Duration = Duration::from_secs(1);
/// Long enough for a server to restart, which a job on AWX outlives.
const OUTAGE_PATIENCE: Duration = Duration::from_secs(60);

/// Provision a machine that you vouch for, and exit 0 only if it is done
#[derive(Args)]
#[command(
    after_help = "Examples:\n  hostgate provision --type web --host 192.0.2.10 --user admin --private-key env:KEY\n  \
                        hostgate provision --playbook site.yml --host 192.0.2.10\n\n\
                        A SECRET is a reference: env:NAME, file:PATH, keyring:NAME or command:…"
)]
pub struct Provision {
    /// The server type to provision it as
    #[arg(long = "type", value_name = "TYPE", required_unless_present = "playbook")]
    server_type: Option<String>,
    /// Run this playbook instead of a type, on this machine and never on a server; it needs no config
    #[arg(long, value_name = "FILE", conflicts_with = "server_type")]
    playbook: Option<PathBuf>,
    /// Its IP address or DNS name
    #[arg(long, value_name = "ADDRESS")]
    host: Address,
    /// What the playbook calls it
    #[arg(long)]
    name: Option<HostName>,
    /// An inventory group to put it in; may be repeated
    #[arg(long = "group", value_name = "GROUP")]
    groups: Vec<Group>,
    /// A variable, passed as text and kept on record; may be repeated
    #[arg(long = "var", value_name = "NAME=VALUE")]
    variables: Vec<String>,
    /// Why, for the audit trail
    #[arg(long)]
    reason: Option<String>,
    #[command(flatten)]
    reach: Reach,
}

// Keys are parsed later, since the parser's own errors would echo a key that was given in place of its reference.
#[derive(Args)]
#[command(next_help_heading = "Connection, for a playbook type")]
struct Reach {
    /// ssh or winrm [default: ssh]
    #[arg(long, value_name = "KIND")]
    connection: Option<Protocol>,
    /// Whom to log in as [default with an SSH key or password: root]
    #[arg(long)]
    user: Option<User>,
    /// [default for SSH: 22]
    #[arg(long)]
    port: Option<NonZeroU16>,
    /// The user's password
    #[arg(long, value_name = "SECRET", allow_hyphen_values = true)]
    password: Option<String>,
    /// The user's key, which is never written to disk
    #[arg(long, value_name = "SECRET", allow_hyphen_values = true)]
    private_key: Option<String>,
    /// The machine's public key [default: trust the first one seen]
    #[arg(long, value_name = "KEY", allow_hyphen_values = true)]
    host_key: Option<String>,
    /// A machine to connect through
    #[arg(long, value_name = "ADDRESS")]
    bastion_host: Option<Address>,
    /// [default: as --port]
    #[arg(long, value_name = "PORT")]
    bastion_port: Option<NonZeroU16>,
    /// [default: as --user]
    #[arg(long, value_name = "USER")]
    bastion_user: Option<User>,
    /// [default: as --private-key]
    #[arg(long, value_name = "SECRET", allow_hyphen_values = true)]
    bastion_private_key: Option<String>,
    /// The bastion's public key [default: trust the first one seen]
    #[arg(long, value_name = "KEY", allow_hyphen_values = true)]
    bastion_host_key: Option<String>,
    /// How long to wait for SSH to come up [default: 5m]
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    timeout: Option<Duration>,
}

impl Reach {
    async fn read(self) -> Result<(Connection, Keys)> {
        let host_key = |text: Option<String>, flag| {
            text.map(|text| text.parse::<HostKey>())
                .transpose()
                .map_err(|problem| problem.about(flag))
        };
        let connection = Connection {
            protocol: self.connection,
            user: self.user,
            port: self.port,
            host_key: host_key(self.host_key, "--host-key")?,
            bastion_host: self.bastion_host,
            bastion_port: self.bastion_port,
            bastion_user: self.bastion_user,
            bastion_host_key: host_key(self.bastion_host_key, "--bastion-host-key")?,
            timeout: self.timeout,
        };
        let Self {
            password,
            private_key,
            bastion_private_key,
            ..
        } = self;
        let references = Logins {
            password,
            private_key,
            bastion_private_key,
        };
        Ok((connection, secrets::resolve_logins(&references, Path::new(".")).await?))
    }
}

/// Refuses a playbook that cannot run, before anything is sent or on record.
fn find_playbook(path: &Path, options: &Options) -> Result<Playbook> {
    let home = options.home()?;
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

impl Provision {
    pub async fn run(self, options: &Options) -> Result<Exit> {
        let playbook = self.playbook.map(|path| find_playbook(&path, options)).transpose()?;
        let server_type = self.server_type.unwrap_or_else(|| PLAYBOOK_TYPE.into());
        let mut provision_spec = ProvisionSpec {
            playbook,
            name: self.name,
            groups: self.groups,
            ..ProvisionSpec::new(server_type, self.host)
        };
        for variable in self.variables {
            let (name, text) = variable
                .split_once('=')
                .ok_or_else(|| Problem::invalid("--var takes NAME=VALUE"))?;
            provision_spec.variables.insert(name.parse()?, text.into());
        }
        let keys;
        (provision_spec.connection, keys) = self.reach.read().await?;

        let (stop, first_signal) = (CancellationToken::new(), session::termination()?);
        let give_up = async {
            first_signal.await;
            let second_signal = session::termination()?;
            stop.cancel();
            second_signal.await;
            Err(Problem::refused(
                "interrupted before the job was seen to end; see `hostgate jobs`",
            ))
        };
        let show = |line: &str| print::progress_line(options, line);
        let row = tokio::select! {
            row = onboard(options, provision_spec, keys, self.reason, &stop, show) => row?,
            gave_up = give_up => return gave_up,
        };

        print::outcome(options, &row, &row.sentence())?;
        Ok(Exit::success_if(row.state == State::Done))
    }
}

/// Provisions one machine, and returns its record once that has ended. `show` gets each line of output.
pub(super) async fn onboard(
    options: &Options,
    provision_spec: ProvisionSpec,
    keys: Keys,
    reason: Option<String>,
    stop: &CancellationToken,
    show: impl FnMut(&str),
) -> Result<CallbackRow> {
    // A key that cannot work is refused before anything is on record.
    ssh::normalised(&keys)?;
    let session = Session::for_provision(options, keys).await?;
    let result = async {
        let id = session
            .ask(protocol::Provision {
                provision_spec: provision_spec.into(),
                reason,
            })
            .await?
            .id;
        session.see_through(vec![id]);
        let started = Instant::now();
        Follower {
            session: &session,
            id,
            started,
            show,
            jobs_shown: 0,
            reader: None,
            note: None,
        }
        .follow(stop)
        .await
    }
    .await;
    session.close().await;
    result
}

struct Follower<'a, F> {
    session: &'a Session,
    id: CallbackId,
    /// By our own clock, since a server's may differ.
    started: Instant,
    show: F,
    /// An unreachable host is tried again in a new job.
    jobs_shown: usize,
    reader: Option<LogReader>,
    note: Option<String>,
}

impl<F: FnMut(&str)> Follower<'_, F> {
    async fn follow(mut self, stop: &CancellationToken) -> Result<CallbackRow> {
        let (mut canceled, mut answered_at, mut ended_at) = (false, Instant::now(), None);
        loop {
            if stop.is_cancelled() && !canceled {
                let cancel = Cancel {
                    subject: Subject::Callback(self.id),
                    reason: Some("interrupted".into()),
                };
                // A refusal means that it has just ended by itself.
                canceled = !self
                    .session
                    .ask(cancel)
                    .await
                    .is_err_and(|problem| problem.is_retryable());
            }
            match self.catch_up().await {
                Ok(row) if row.state.is_open() => answered_at = Instant::now(),
                Ok(row) if row.cleanup != Some(Cleanup::Pending) => return Ok(row),
                Ok(row) if ended_at.get_or_insert_with(Instant::now).elapsed() > CLEANUP_PATIENCE => return Ok(row),
                Ok(_) => {}
                Err(problem) if problem.kind == ProblemKind::Unavailable && answered_at.elapsed() < OUTAGE_PATIENCE => {
                }
                Err(problem) => return Err(problem.about(format!("lost sight of callback {}", self.id))),
            }
            tokio::time::sleep(POLL).await;
        }
    }

    async fn catch_up(&mut self) -> Result<CallbackRow> {
        let row = self.session.ask(ShowCallback { id: self.id }).await?.row;
        while let Some(job) = row.jobs.get(self.jobs_shown) {
            let has_ended = row.state != State::Running || self.jobs_shown + 1 < row.jobs.len();
            // The result does not depend on the output, which a controller may be slow to give or may refuse.
            if let (Err(problem), true) = (self.show_output(*job, has_ended).await, has_ended) {
                (self.show)(&format!("hostgate: the output of {job} cannot be read: {problem}"));
            }
            if !has_ended {
                break;
            }
            (self.jobs_shown, self.reader) = (self.jobs_shown + 1, None);
        }
        // A wait with no word of why looks like a hang.
        let has_waited = self.started.elapsed() > NOTICEABLE_WAIT;
        let note = row.reason.clone().filter(|_| row.state == State::Queued && has_waited);
        if let Some(note) = note.filter(|note| self.note.as_ref() != Some(note)) {
            (self.show)(&format!("hostgate: {note}"));
            self.note = Some(note);
        }
        Ok(row)
    }

    async fn show_output(&mut self, job: JobId, has_ended: bool) -> Result<()> {
        let reader = self.reader.get_or_insert_with(|| LogReader::of(job));
        loop {
            let stretch = reader.next(&self.session.client, !has_ended).await?;
            stretch
                .lines
                .iter()
                .for_each(|line| (self.show)(&output::plain(&line.text)));
            if stretch.caught_up {
                return Ok(());
            }
        }
    }
}
