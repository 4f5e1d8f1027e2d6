//! Plans, applies or destroys a stack, as a local job that this process runs and audits.

use std::collections::BTreeMap;
use std::convert::Infallible;

use serde::Serialize;
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use super::echo::Echo;
use super::onboard::{self, HostResult, Onboarding};
use super::{StackFile, bastions, machine};
use crate::app::{Context, remote, signals};
use crate::backends::StateFiles;
use crate::backends::local::OwnJob;
use crate::config::{Config, Home};
use crate::domain::audit::AuditAction;
use crate::domain::job::{JobId, JobStatus};
use crate::domain::text::{counted, printable};
use crate::domain::{Problem, Result};
use crate::engine::{CommandAction, IfUnreachable, open_store};
use crate::platform;
use crate::stack::folder::{self, Folder};
use crate::stack::hosts::OnboardedHosts;
use crate::stack::log::Log;
use crate::stack::run::{self, Plan, Run};
use crate::stack::tool::{Change, Outputs};

#[derive(Clone, Copy, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "snake_case")]
pub enum Goal {
    Plan,
    Apply,
    Destroy,
}

/// How a plan that changes something gets its go-ahead.
pub enum Confirmation<F> {
    /// The operator gave it in advance.
    Given,
    /// The function reads the operator's answer.
    Ask(F),
    /// There is nobody to ask, so such a plan is not applied.
    Unavailable,
}

/// The result of a job that succeeded.
#[derive(Serialize)]
pub struct Report {
    pub changed: bool,
    pub changes: Vec<Change>,
    pub hosts: Vec<HostResult>,
    pub job: JobId,
    /// Sensitive ones are hidden.
    pub outputs: BTreeMap<String, Value>,
    pub warnings: Vec<String>,
}

/// Runs the job, and then provisions the machines that it has made. A signal or `hostgate cancel` stops it.
pub async fn run(
    context: &Context,
    mut file: StackFile,
    goal: Goal,
    confirmation: Confirmation<impl AsyncFn() -> Result<String>>,
) -> Result<Report> {
    file.rebase_sources()?;
    let home = context.home()?;
    let config = local_config(&home)?;
    check(&file, goal, &config)?;

    let tool = file.tool(&config)?;
    let input = run::input(&file.stack, &file.base_dir).await?;
    if goal == Goal::Apply && !file.stack.absent {
        machine::require_secrets(&file).await?;
    }

    // The folder stays claimed until the machines are onboarded.
    let folder = Folder::claim(&file.working_dir)?;
    let store = open_store(&home, &config, IfUnreachable::Fail).await?;
    let files = StateFiles::of(&store, home.state_dir());
    let stop = cancel_on_signal()?;

    let name = format!("stack {goal} {}", folder.path.file_name().unwrap_or_default().display());
    let record = OwnJob::start_stack(&files, name, platform::user_name()).await?;
    let id = record.id();
    let log = Log::open(record.output(), config.jobs.max_output)?;
    let echo = Echo::start(log.reader()?, context.clone());

    let first_entry = (
        AuditAction::Launch,
        format!("stack {goal} in {}", folder.path.display()),
    );
    let job = Job {
        goal,
        run: Run {
            stack: &file.stack,
            folder: &folder,
            tool: &tool,
            input,
            log: &log,
            stop: stop.clone(),
        },
        audit: CommandAction::begin(&home, store, id.to_string(), first_entry, AuditAction::Fail).await?,
        warnings: &file.warnings,
        config: &config,
        files: &files,
    };

    let result = tokio::select! {
        result = job.plan_and_apply(confirmation) => result,
        never = job.watch_for_cancel(&record) => match never {},
    };
    job.run.tidy();
    let recorded = job.record_result(record, &result).await;
    echo.finish().await;

    // A job that has run and failed is a failed action, whatever kind of problem stopped it.
    let finished = result.map_err(|problem| {
        let failed = Problem::refused(format!("job {id}: {problem}"));
        failed.with_code(problem.code).caused_by(problem)
    })?;
    recorded?;

    let onboarding = Onboarding {
        context,
        file: &file,
        job: id,
        stop: &stop,
    };
    onboard_and_report(finished, onboarding).await
}

/// Loads the config, and refuses one that is for a remote server.
fn local_config(home: &Home) -> Result<Config> {
    let config = Config::load(home);
    if let Some(server) = remote::intended_server(home, &config)? {
        return Err(Problem::refused(format!(
            "a stack runs on this machine and is never sent to {}; use a --profile with no server, \
             and leave HOSTGATE_SERVER unset",
            server.url
        )));
    }
    config
}

/// Finds the mistakes that can be found before anything runs.
fn check(file: &StackFile, goal: Goal, config: &Config) -> Result<()> {
    if goal == Goal::Destroy && file.stack.backend.is_none() {
        folder::require_used(&file.working_dir)?;
    }
    run::require_values(&file.stack, &file.working_dir).map_err(|note| file.invalid(&note))?;

    // A machine that is being removed needs no type, so a change to the config cannot block a destroy.
    if goal == Goal::Destroy || file.stack.absent {
        return Ok(());
    }
    for entry in &file.stack.hosts {
        if let Err(problem) = onboard::check_entry(entry, config) {
            let note = entry.type_place.note(problem.message.clone());
            return Err(file.invalid(&note).caused_by(problem));
        }
    }
    Ok(())
}

fn cancel_on_signal() -> Result<CancellationToken> {
    let signal = signals::termination()?;
    let stop = CancellationToken::new();

    let to_cancel = stop.clone();
    tokio::spawn(async move {
        signal.await;
        to_cancel.cancel();
    });
    Ok(stop)
}

async fn onboard_and_report(finished: Finished, onboarding: Onboarding<'_>) -> Result<Report> {
    let hosts = match finished.onboarded {
        Some(onboarded) => onboarding.run(onboarded, finished.outputs.hosts()).await?,
        None => Vec::new(),
    };

    Ok(Report {
        changed: finished.plan.changed || !hosts.is_empty(),
        changes: finished.plan.changes,
        hosts,
        job: onboarding.job,
        outputs: finished.outputs.shown(),
        warnings: onboarding.file.warnings.clone(),
    })
}

/// What the tool left behind when it succeeded.
struct Finished {
    plan: Plan,
    outputs: Outputs,
    /// The machines that are provisioned already. It is `None` after a mere plan, which provisions nothing.
    onboarded: Option<OnboardedHosts>,
}

struct Job<'a> {
    goal: Goal,
    run: Run<'a>,
    audit: CommandAction,
    /// About the stack file.
    warnings: &'a [String],
    config: &'a Config,
    files: &'a StateFiles,
}

impl Job<'_> {
    fn is_destroy(&self) -> bool {
        self.goal == Goal::Destroy || self.run.stack.absent
    }

    async fn plan_and_apply(&self, confirmation: Confirmation<impl AsyncFn() -> Result<String>>) -> Result<Finished> {
        let plan = self.run.plan(self.is_destroy()).await?;
        let mut outputs = self.run.outputs().await?;
        let onboarded = OnboardedHosts::open(self.run.folder, outputs.hosts())?;

        // These are machines of an earlier apply whose provisioning failed.
        let left_to_onboard = if self.is_destroy() {
            0
        } else {
            onboarded.new_among(outputs.hosts()).len()
        };
        let mut summary = plan.summary();
        if left_to_onboard > 0 {
            summary += &format!("; {} still to onboard", counted(left_to_onboard, "machine"));
        }
        self.log_plan(&plan, &summary)?;

        if self.goal == Goal::Plan {
            return Ok(Finished {
                plan,
                outputs,
                onboarded: None,
            });
        }

        if plan.changed || left_to_onboard > 0 {
            self.approve(confirmation, &summary).await?;
        }
        if plan.changed {
            outputs = self.apply(&plan, &outputs, &onboarded).await?;
        }
        self.require_hosts_output(&outputs)?;

        Ok(Finished {
            plan,
            outputs,
            onboarded: Some(onboarded),
        })
    }

    fn log_plan(&self, plan: &Plan, summary: &str) -> Result<()> {
        let log = self.run.log;
        log.say("")?;
        for change in &plan.changes {
            log.say(&format!("  {:7}  {}", change.action, change.address))?;
        }

        // The warnings are repeated, because the plan has scrolled them off the screen.
        for warning in self.warnings {
            log.say(&format!("warning: {}", printable(warning)))?;
        }
        log.say(&format!("plan: {summary}"))
    }

    /// Gets the operator's go-ahead and audits it. Without one, the job is canceled.
    async fn approve(&self, confirmation: Confirmation<impl AsyncFn() -> Result<String>>, summary: &str) -> Result<()> {
        let how = match confirmation {
            Confirmation::Given => Some("--yes"),
            Confirmation::Ask(read_answer) => self.ask(read_answer).await?.then_some("confirmed"),
            Confirmation::Unavailable => None,
        };
        let Some(how) = how else {
            self.run.stop.cancel();
            return Err(Problem::refused(
                "not confirmed, so nothing was changed; --yes goes ahead without asking",
            ));
        };

        self.run.require_not_canceled()?;
        self.audit
            .note(AuditAction::Approve, format!("{summary} ({how})"))
            .await
    }

    /// The question goes into the job's output, so that someone who follows the job elsewhere sees why it waits.
    async fn ask(&self, read_answer: impl AsyncFn() -> Result<String>) -> Result<bool> {
        let question = "Type yes and press Enter to go ahead, in the terminal that started this job.";
        self.run.log.say(question)?;

        match self.run.stop.run_until_cancelled(read_answer()).await {
            Some(answer) => Ok(answer?.trim().eq_ignore_ascii_case("yes")),
            None => Ok(false),
        }
    }

    /// Applies the plan, and returns the new outputs.
    async fn apply(&self, plan: &Plan, before: &Outputs, onboarded: &OnboardedHosts) -> Result<Outputs> {
        let run = &self.run;
        if !run.stack.hosts.is_empty() {
            onboarded.save()?;
        }
        bastions::forget_removed(run, plan, self.is_destroy(), before.hosts(), self.config, self.files).await?;

        run.apply().await?;
        run.outputs()
            .await
            .map_err(|problem| problem.about("the plan was applied, but its outputs were not read"))
    }

    /// A missing output for `hosts` would otherwise look like a stack with no new machines.
    fn require_hosts_output(&self, outputs: &Outputs) -> Result<()> {
        if self.is_destroy() || self.run.stack.hosts.is_empty() || outputs.hosts().is_array() {
            return Ok(());
        }

        Err(Problem::refused(format!(
            "{} gave no output for `hosts`, so no machine was onboarded; remove any -target from TF_CLI_ARGS",
            self.run.tool.name()
        )))
    }

    /// Passes a cancel from another process on to the run. It never returns, because the run has to end by itself.
    async fn watch_for_cancel(&self, record: &OwnJob) -> Infallible {
        let stop = &self.run.stop;
        stop.run_until_cancelled(record.canceled()).await;
        stop.cancel();

        let tool = self.run.tool.name();
        let _ = self
            .run
            .log
            .say(&format!("cancelling; waiting for {tool} to save its state"));
        std::future::pending().await
    }

    /// Writes the result to the job's record and to the audit trail. Each is tried even if the other fails.
    async fn record_result(&self, record: OwnJob, result: &Result<Finished>) -> Result<()> {
        let status = match result {
            Ok(_) => JobStatus::Successful,
            Err(_) if self.run.stop.is_cancelled() => JobStatus::Canceled,
            Err(_) => JobStatus::Failed,
        };
        let action = match status {
            JobStatus::Successful => AuditAction::Done,
            JobStatus::Canceled => AuditAction::Cancel,
            _ => AuditAction::Fail,
        };
        let reason = match result {
            Ok(finished) => finished.plan.summary(),
            Err(problem) => problem.message.clone(),
        };

        let saved = record.end(status, status.is_failure().then(|| reason.clone())).await;
        let audited = self.audit.end(action, reason).await;
        saved.and(audited)
    }
}
