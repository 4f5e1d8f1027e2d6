//! `hostgate provision` provisions a machine that the operator vouches for.

use std::num::NonZeroU16;
use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::Args;
use tokio_util::sync::CancellationToken;

use crate::app::{Context, provision, signals};
use crate::cli::{Command, Exit, Options, print};
use crate::domain::callback::State;
use crate::domain::connection::{Address, Connection, HostKey, Logins, Protocol, User};
use crate::domain::provision::{Group, HostName, PLAYBOOK_TYPE, ProvisionSpec};
use crate::domain::time::parse_duration;
use crate::domain::{Code, Problem, Result};
use crate::secrets;

/// Provision a machine by its address, without waiting for it to call; exit 0 only if that succeeds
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
    /// Run this playbook instead of a server type; it needs no config, and always runs from this machine
    #[arg(long, value_name = "FILE", conflicts_with = "server_type")]
    playbook: Option<PathBuf>,
    /// The machine's IP address or DNS name
    #[arg(long, value_name = "ADDRESS")]
    host: Address,
    /// The machine's name in the playbook's inventory, and in its lasting one
    #[arg(long)]
    name: Option<HostName>,
    /// An inventory group to put the machine in; may be repeated
    #[arg(long = "group", value_name = "GROUP")]
    groups: Vec<Group>,
    /// Take over the lasting host that has this name already, as for a rebuilt machine
    #[arg(long)]
    adopt: bool,
    /// A variable for the job, passed as text and saved with the callback; may be repeated
    #[arg(long = "var", value_name = "NAME=VALUE")]
    variables: Vec<String>,
    /// A reason to record in the audit trail
    #[arg(long)]
    reason: Option<String>,
    #[command(flatten)]
    connection: ConnectionArgs,
}

// clap does not parse the keys, because its error would print a key that was given in place of a reference.
#[derive(Args)]
#[command(next_help_heading = "Connection, for a playbook type")]
struct ConnectionArgs {
    /// ssh or winrm [default: ssh]
    #[arg(long, value_name = "KIND")]
    connection: Option<Protocol>,
    /// The user to log in as [default with an SSH key or password: root]
    #[arg(long)]
    user: Option<User>,
    /// The port to connect to [default for SSH: 22]
    #[arg(long)]
    port: Option<NonZeroU16>,
    /// The user's password
    #[arg(long, value_name = "SECRET", allow_hyphen_values = true)]
    password: Option<String>,
    /// The user's private key, which is never written to disk
    #[arg(long, value_name = "SECRET", allow_hyphen_values = true)]
    private_key: Option<String>,
    /// The machine's public SSH host key [default: trust the first one seen]
    #[arg(long, value_name = "KEY", allow_hyphen_values = true)]
    host_key: Option<String>,
    /// A bastion (jump host) to connect through
    #[arg(long, value_name = "ADDRESS")]
    bastion_host: Option<Address>,
    /// The bastion's SSH port [default: as --port]
    #[arg(long, value_name = "PORT")]
    bastion_port: Option<NonZeroU16>,
    /// The user on the bastion [default: as --user]
    #[arg(long, value_name = "USER")]
    bastion_user: Option<User>,
    /// The private key for the bastion [default: as --private-key]
    #[arg(long, value_name = "SECRET", allow_hyphen_values = true)]
    bastion_private_key: Option<String>,
    /// The bastion's public SSH host key [default: trust the first one seen]
    #[arg(long, value_name = "KEY", allow_hyphen_values = true)]
    bastion_host_key: Option<String>,
    /// How long to wait for SSH to come up [default: 5m]
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    timeout: Option<Duration>,
}

impl Command for Provision {
    async fn run(self, options: &Options) -> Result<Exit> {
        let context = options.context();
        let request = self.into_request(&context).await?;

        let stop = CancellationToken::new();
        let first_signal = signals::termination()?;
        let row = tokio::select! {
            row = provision::run(&context, request, &stop, |line| context.output(line)) => row?,
            given_up = handle_signals(first_signal, &stop) => return given_up,
        };

        print::outcome(options, &row, &row.sentence())?;
        Ok(Exit::success_if(row.state == State::Done))
    }
}

/// The first signal cancels the job. The second stops waiting for it to end.
async fn handle_signals(first_signal: impl Future<Output = ()>, stop: &CancellationToken) -> Result<Exit> {
    first_signal.await;
    let second_signal = signals::termination()?;
    stop.cancel();

    second_signal.await;
    Err(
        Problem::refused("interrupted before the job had ended, so it may still be running; see `hostgate jobs`")
            .with_code(Code::Interrupted),
    )
}

impl Provision {
    async fn into_request(self, context: &Context) -> Result<provision::Request> {
        let server_type = self.server_type.unwrap_or_else(|| PLAYBOOK_TYPE.into());
        let mut spec = ProvisionSpec::new(server_type, self.host);
        spec.name = self.name;
        spec.groups = self.groups;
        spec.adopt = self.adopt;
        if let Some(path) = &self.playbook {
            spec.playbook = Some(provision::find_playbook(context, path)?);
        }

        for variable in self.variables {
            let Some((name, text)) = variable.split_once('=') else {
                return Err(Problem::invalid("--var takes NAME=VALUE"));
            };
            spec.variables.insert(name.parse()?, text.into());
        }

        let args = self.connection;
        spec.connection = Connection {
            protocol: args.connection,
            user: args.user,
            port: args.port,
            host_key: parse_host_key(args.host_key, "--host-key")?,
            bastion_host: args.bastion_host,
            bastion_port: args.bastion_port,
            bastion_user: args.bastion_user,
            bastion_host_key: parse_host_key(args.bastion_host_key, "--bastion-host-key")?,
            timeout: args.timeout,
        };
        let references = Logins {
            password: args.password,
            private_key: args.private_key,
            bastion_private_key: args.bastion_private_key,
        };

        Ok(provision::Request {
            spec,
            keys: secrets::resolve_logins(&references, Path::new(".")).await?,
            reason: self.reason,
        })
    }
}

fn parse_host_key(text: Option<String>, flag: &str) -> Result<Option<HostKey>> {
    let parsed = text.map(|text| text.parse::<HostKey>()).transpose();
    parsed.map_err(|problem| problem.about(flag))
}
