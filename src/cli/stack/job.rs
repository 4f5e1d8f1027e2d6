//! `stack plan`, `apply` and `destroy`: a job that this process runs, shows, asks about and audits.

use std::io::IsTerminal;

use serde_json::json;
use tokio_util::sync::CancellationToken;

use super::super::{Exit, Options, input, print, remote, session};
use super::echo::Echo;
use super::{Loaded, bastions, mistake, onboard, print_outputs};
use crate::backends::local::OwnJob;
use crate::config::{Config, Home};
use crate::domain::audit::AuditAction;
use crate::domain::job::{JobId, JobStatus};
use crate::domain::text::{counted, printable};
use crate::domain::{Problem, Result};
use crate::engine::CommandAction;
use crate::platform;
use crate::stack::folder::{self, Folder};
use crate::stack::hosts::OnboardedHosts;
use crate::stack::log::Log;
use crate::stack::run::{self, Plan, Run};
use crate::stack::tool::Outputs;
use crate::store::Store;

#[derive(Clone, Copy, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "snake_case")]
pub enum Goal {
    Plan,
    Apply,
    Destroy,
}

/// All that can be found wrong before anything runs.
fn check(goal: Goal, loaded: &Loaded, home: &Home) -> Result<Config> {
    let config = Config::load(home);
    if let Some(server) = remote::intended_server(home, &config)? {
        return Err(Problem::refused(format!(
            "a stack runs on this machine and is never sent to {}; use a --profile with no server, \
             and leave HOSTGATE_SERVER unset",
            server.url
        )));
    }
    let config = config?;
    if goal == Goal::Destroy && loaded.stack.backend.is_none() {
        folder::require_used(&loaded.dir)?;
    }
    run::require_values(&loaded.stack, &loaded.dir).map_err(|note| mistake(&loaded.name, &note))?;
    // What goes away needs no type, so a change to the config cannot stand in the way of a destroy.
    for hosts in loaded
        .stack
        .hosts
        .iter()
        .filter(|_| goal != Goal::Destroy && !loaded.stack.absent)
    {
        onboard::check(hosts, &config).map_err(|why| mistake(&loaded.name, &hosts.type_place.note(why.message)))?;
    }
    Ok(config)
}

pub async fn run(goal: Goal, loaded: &Loaded, yes: bool, options: &Options) -> Result<Exit> {
    let home = options.home()?;
    let config = check(goal, loaded, &home)?;
    let tool = loaded.tool(&config)?;
    let input = run::input(&loaded.stack, &loaded.base).await?;
    if goal == Goal::Apply && !loaded.stack.absent {
        onboard::require_secrets(loaded).await?;
    }
    let folder = Folder::claim(&loaded.dir)?;
    home.prepare()?;
    let store = Store::open(&home.store_file(), crate::clock::Clock::System)?;
    let (stop, interrupted) = (CancellationToken::new(), session::termination()?);
    let name = format!("stack {goal} {}", folder.path.file_name().unwrap_or_default().display());
    let own = OwnJob::start_stack(&home.state_dir(), name, platform::user_name())?;
    let id = own.id();
    let log = Log::open(own.output(), config.jobs.max_output)?;
    let echo = Echo::start(log.reader()?, options.clone());
    let launch = (
        AuditAction::Launch,
        format!("stack {goal} in {}", folder.path.display()),
    );
    let job = Job {
        run: Run {
            stack: &loaded.stack,
            folder: &folder,
            tool: &tool,
            input,
            log: &log,
            stop: stop.clone(),
        },
        trail: CommandAction::begin(&home, store, id.to_string(), launch, AuditAction::Fail).await?,
        warnings: &loaded.warnings,
        config: &config,
        home: &home,
    };

    let signal = stop.clone();
    tokio::spawn(async move {
        interrupted.await;
        signal.cancel();
    });
    let attend = async {
        stop.run_until_cancelled(own.canceled()).await;
        stop.cancel();
        let _ = log.say(&format!(
            "cancelling; {} is given the time to save its state",
            tool.name()
        ));
        std::future::pending().await
    };
    let result = tokio::select! {
        result = job.work(goal, yes) => result,
        never = attend => never,
    };
    job.run.tidy();

    let (status, deed, reason) = match &result {
        Ok(done) => (JobStatus::Successful, AuditAction::Done, done.plan.summary()),
        Err(problem) if stop.is_cancelled() => (JobStatus::Canceled, AuditAction::Cancel, problem.message.clone()),
        Err(problem) => (JobStatus::Failed, AuditAction::Fail, problem.message.clone()),
    };
    let recorded = own
        .end(status, status.is_failure().then(|| reason.clone()))
        .and(job.trail.end(deed, reason).await);
    echo.finish().await;

    let done = result.map_err(|problem| Problem::refused(format!("job {id}: {problem}")))?;
    recorded?;
    report(goal, id, done, loaded, &stop, options).await
}

async fn report(
    goal: Goal,
    id: JobId,
    done: Done,
    loaded: &Loaded,
    stop: &CancellationToken,
    options: &Options,
) -> Result<Exit> {
    let Done { plan, outputs, ledger } = done;
    let hosts = match ledger {
        Some(ledger) => onboard::new_machines(ledger, outputs.hosts(), id, loaded, stop, options).await?,
        None => Vec::new(),
    };
    if options.json {
        let changed = plan.changed || !hosts.is_empty();
        print::json(&json!({
            "job": id,
            "changed": changed,
            "changes": plan.changes,
            "outputs": outputs.shown(),
            "hosts": hosts,
            "warnings": loaded.warnings,
        }))?;
    } else if goal != Goal::Plan {
        hosts.iter().try_for_each(|host| print::line(&host.to_string()))?;
        print_outputs(&outputs.shown())?;
    }
    Ok(Exit::success_if(hosts.iter().all(onboard::Report::is_done)))
}

struct Done {
    plan: Plan,
    outputs: Outputs,
    /// Set where machines may now be onboarded.
    ledger: Option<OnboardedHosts>,
}

struct Job<'a> {
    run: Run<'a>,
    trail: CommandAction,
    /// About the stack file.
    warnings: &'a [String],
    config: &'a Config,
    home: &'a Home,
}

impl Job<'_> {
    async fn work(&self, goal: Goal, yes: bool) -> Result<Done> {
        let run = &self.run;
        let destroy = goal == Goal::Destroy || run.stack.absent;
        let plan = run.plan(destroy).await?;
        let mut outputs = run.outputs().await?;
        let ledger = OnboardedHosts::open(run.folder, outputs.hosts())?;
        let owed = if destroy {
            0
        } else {
            ledger.new_among(outputs.hosts()).len()
        };
        let mut summary = plan.summary();
        if owed > 0 {
            summary += &format!("; {} still to onboard", counted(owed, "machine"));
        }

        run.log.say("")?;
        for change in &plan.changes {
            run.log.say(&format!("  {:7}  {}", change.action, change.address))?;
        }
        // Again, since the plan has scrolled them out of the sight of whoever confirms it.
        for warning in self.warnings {
            run.log.say(&format!("warning: {}", printable(warning)))?;
        }
        run.log.say(&format!("plan: {summary}"))?;
        if goal == Goal::Plan {
            return Ok(Done {
                plan,
                outputs,
                ledger: None,
            });
        }

        if plan.changed || owed > 0 {
            let how = if yes {
                "--yes"
            } else {
                self.confirm().await.map(|()| "confirmed")?
            };
            run.require_not_canceled()?;
            self.trail
                .note(AuditAction::Approve, format!("{summary} ({how})"))
                .await?;
        }
        if plan.changed {
            if !run.stack.hosts.is_empty() {
                ledger.save()?;
            }
            bastions::forget_removed(run, &plan, destroy, outputs.hosts(), self.config, self.home)?;
            run.apply().await?;
            let unread = |problem: Problem| problem.about("the plan was applied, but its outputs were not read");
            outputs = run.outputs().await.map_err(unread)?;
        }

        // Otherwise it would pass for a stack with no new machines.
        if !destroy && !run.stack.hosts.is_empty() && !outputs.hosts().is_array() {
            return Err(Problem::refused(format!(
                "{} gave no output for `hosts`, so no machine was onboarded; take any -target out of TF_CLI_ARGS",
                run.tool.name()
            )));
        }
        Ok(Done {
            plan,
            outputs,
            ledger: Some(ledger),
        })
    }

    async fn confirm(&self) -> Result<()> {
        if std::io::stdin().is_terminal() {
            self.run
                .log
                .say("Type yes and press Enter, where this job was started, to go ahead.")?;
            let typed = self.run.stop.run_until_cancelled(input::line()).await.transpose()?;
            if typed.is_some_and(|typed| typed.trim().eq_ignore_ascii_case("yes")) {
                return Ok(());
            }
        }
        self.run.stop.cancel();
        Err(Problem::refused(
            "not confirmed, so nothing was changed; --yes goes ahead without asking",
        ))
    }
}
