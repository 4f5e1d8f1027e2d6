//! `hostgate launch` starts one job from a template of the controller, and can wait for it.

use clap::Args;

use crate::app::{Session, launch, wait};
use crate::cli::{EngineCommand, Exit, Options, print};
use crate::domain::Result;
use crate::domain::job::JobStatus;
use crate::domain::launch::LaunchSpec;

/// Launch a job template or a workflow
#[derive(Args)]
#[command(after_help = "Example:\n  hostgate launch Patch --limit web --var reboot=yes --wait")]
pub struct Launch {
    /// The template's name, or its id from `hostgate templates`
    name: String,
    /// The inventory's name or id [default: the template's]
    #[arg(long)]
    inventory: Option<String>,
    /// The hosts to run on, as an Ansible pattern [default: the template's]
    #[arg(long)]
    limit: Option<String>,
    /// Accept a run with no limit, on every host of the inventory
    #[arg(long, conflicts_with = "limit")]
    all_hosts: bool,
    /// An answer to the survey, or another variable; may be repeated
    #[arg(long = "var", value_name = "NAME=VALUE")]
    variables: Vec<String>,
    /// The same for a secret, which is read from a reference such as env:NAME or file:PATH; may be repeated
    #[arg(long = "secret-var", value_name = "NAME=REF")]
    secret_variables: Vec<String>,
    /// Run only the tasks with these tags, with commas between them
    #[arg(long)]
    tags: Option<String>,
    /// Run in check mode, which changes nothing
    #[arg(long)]
    check: bool,
    /// A reason to record in the audit trail
    #[arg(long)]
    reason: Option<String>,
    /// Wait until the job has ended, and exit 0 only if it succeeded
    #[arg(long)]
    wait: bool,
}

impl EngineCommand for Launch {
    async fn run(self, session: &Session, options: &Options) -> Result<Exit> {
        // These are not left to clap, whose errors repeat the argument, which may hold a secret.
        let parse = |texts: &[String]| launch::by_name(texts.iter().map(|text| text.parse()).collect::<Result<_>>()?);
        let references = parse(&self.secret_variables)?;
        let spec = LaunchSpec {
            variables: parse(&self.variables)?,
            template: self.name,
            inventory: self.inventory,
            limit: self.limit,
            tags: self.tags,
            check: self.check,
            all_hosts: self.all_hosts,
            ..LaunchSpec::default()
        };

        let row = launch::launch(session, spec, references, self.reason).await?;
        let id = row.job.id;
        if !self.wait {
            let sentence = format!("launched {} as {id}; `hostgate logs {id} -f` follows it", row.job.name);
            print::outcome(options, &row, &sentence)?;
            return Ok(Exit::Success);
        }

        print::note(&format!("launched {} as {id}", row.job.name));
        let row = wait::for_job(session, id)
            .await
            .map_err(|problem| problem.about(format!("cannot wait for {id}, which was launched")))?;
        print::outcome(options, &row, format!("{id} {} {}", row.state(), row.note()).trim_end())?;
        Ok(Exit::success_if(row.job.status == JobStatus::Successful))
    }
}
