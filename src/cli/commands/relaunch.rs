//! `hostgate relaunch` runs jobs again, and can wait for them.

use clap::Args;

use crate::app::targets::Verb;
use crate::app::{Session, wait};
use crate::cli::batch::Batch;
use crate::cli::choices::ChoiceArgs;
use crate::cli::targets::TargetArgs;
use crate::cli::{EngineCommand, Exit, Options, print, progress};
use crate::domain::Result;
use crate::domain::choices::Choices;
use crate::protocol::{self, Effect, Subject};

/// Run jobs again; a callback goes on from the stage that did not succeed
#[derive(Args)]
#[command(after_help = "Examples:\n  hostgate relaunch awx:103 --wait\n  hostgate relaunch 12 --var mirror=backup")]
pub struct Relaunch {
    /// A job such as awx:103, or a callback's id
    #[arg(id = "named", required_unless_present = "filter", value_name = "JOB")]
    subjects: Vec<Subject>,
    #[command(flatten)]
    targets: TargetArgs,
    /// For a callback: provision as this server type instead
    #[arg(long = "type", value_name = "TYPE")]
    server_type: Option<String>,
    /// For a job that hostgate did not start: run it only on the hosts that failed
    #[arg(long)]
    failed_hosts: bool,
    /// A reason to record in the audit trail
    #[arg(long)]
    reason: Option<String>,
    /// Wait until the jobs have ended, and exit 0 only if all succeeded
    #[arg(long)]
    wait: bool,
    /// For a callback: run the stages that are done again too
    #[arg(long)]
    from_start: bool,
    #[command(flatten)]
    choices: ChoiceArgs,
}

impl EngineCommand for Relaunch {
    async fn run(self, session: &Session, options: &Options) -> Result<Exit> {
        let Some(subjects) = self
            .targets
            .subjects(session, options, Verb::Relaunch, self.subjects)
            .await?
        else {
            return Ok(Exit::Success);
        };
        let choices = Choices {
            from_start: self.from_start,
            ..self.choices.into_choices(subjects.len())?
        };
        let request_for = |subject| protocol::Relaunch {
            subject,
            server_type: self.server_type.clone(),
            reason: self.reason.clone(),
            failed_hosts: self.failed_hosts,
            seen: None,
            choices: Box::new(choices.clone()),
        };
        let mut batch = Batch::new(options);
        let effects = batch.ask_each(session, "relaunch", &subjects, request_for).await;

        if self.wait {
            wait_and_report(session, &effects, &mut batch).await?;
            return batch.finish();
        }

        for effect in &effects {
            batch.report_effect(effect)?;
        }
        let has_queued = effects
            .iter()
            .any(|effect| effect.callback.is_some() && !effect.needs_second_approver);
        if has_queued && session.is_standalone() {
            print::note(
                "no engine is running, so the relaunch stays queued; \
                 start `hostgate` or `hostgate serve`, or use --wait",
            );
        }
        batch.finish()
    }
}

/// Waits for the callbacks first, and then for the jobs that belong to no callback.
async fn wait_and_report(session: &Session, effects: &[Effect], batch: &mut Batch) -> Result<()> {
    let (unstarted, effects): (Vec<&Effect>, _) = effects.iter().partition(|effect| effect.needs_second_approver);
    for effect in unstarted {
        batch.report_unstarted(effect)?;
    }

    let callbacks = effects.iter().filter_map(|effect| effect.callback).collect();
    for row in progress::wait_for_callbacks(session, callbacks).await? {
        batch.report_ended_callback(&row)?;
    }

    let others = effects.iter().filter(|effect| effect.callback.is_none());
    for job in others.filter_map(|effect| effect.job) {
        batch.report_ended_job(&wait::for_job(session, job).await?)?;
    }
    Ok(())
}
