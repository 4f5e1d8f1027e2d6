//! The commands that decide and steer. One item's failure never stops the rest, but it does set the exit code.

use std::fmt::Display;

use clap::Args;
use serde::Serialize;
use serde_json::{Value, json};

use super::session::Session;
use super::{Exit, print, wait};
use crate::domain::Result;
use crate::domain::callback::{CallbackId, State};
use crate::domain::job::JobStatus;
use crate::protocol::{self, Ask, CallbackRow, Effect, Subject};

/// The results of one action on many items.
struct Batch<'a> {
    session: &'a Session,
    items: Vec<Value>,
    all_went_well: bool,
}

impl<'a> Batch<'a> {
    /// Asks for each item in turn, and returns the replies of those that worked.
    async fn run<I: Display + Copy, A: Ask>(
        session: &'a Session,
        verb: &str,
        ids: &[I],
        ask: impl Fn(I) -> A,
    ) -> (Self, Vec<A::Reply>) {
        let (mut batch, mut replies) = (
            Self {
                session,
                items: Vec::new(),
                all_went_well: true,
            },
            Vec::new(),
        );
        let bar = print::progress(verb, Some(ids.len()));
        for id in ids {
            match session.ask(ask(*id)).await {
                Ok(reply) => replies.push(reply),
                Err(problem) => {
                    bar.suspend(|| print::complain(&format!("cannot {verb} {id}: {problem}")));
                    batch
                        .items
                        .push(json!({"id": id.to_string(), "error": problem.message}));
                    batch.all_went_well = false;
                }
            }
            bar.inc(1);
        }
        (batch, replies)
    }

    fn report(&mut self, item: &impl Serialize, sentence: &str, went_well: bool) -> Result<()> {
        self.all_went_well &= went_well;
        self.items.push(json!(item));
        if self.session.options.json {
            Ok(())
        } else {
            print::line(sentence)
        }
    }

    fn report_callback(&mut self, row: &CallbackRow, must_be_done: bool) -> Result<()> {
        self.report(row, &row.sentence(), !must_be_done || row.state == State::Done)
    }

    fn report_effect(&mut self, effect: &Effect) -> Result<()> {
        self.report(effect, &format!("{}: {}", effect.id, effect.message), true)
    }

    fn finish(self) -> Result<Exit> {
        if self.session.options.json {
            print::json(&self.items)?;
        }
        Ok(Exit::success_if(self.all_went_well))
    }
}

/// Approve callbacks
#[derive(Args)]
#[command(after_help = "Example:\n  hostgate approve 12 13 --reason \"rack 7\" --wait")]
pub struct Approve {
    /// As `hostgate callbacks` lists them
    #[arg(required = true, value_name = "ID")]
    ids: Vec<CallbackId>,
    /// Provision as this type instead of the one asked for
    #[arg(long = "type", value_name = "TYPE")]
    server_type: Option<String>,
    /// Why, for the audit trail
    #[arg(long)]
    reason: Option<String>,
    /// Accept their warnings
    #[arg(long)]
    force: bool,
    /// Wait for the end, and exit 0 only if every one is done
    #[arg(long)]
    wait: bool,
}

impl Approve {
    pub async fn run(self, session: &Session) -> Result<Exit> {
        let ask = |id| protocol::Approve {
            id,
            server_type: self.server_type.clone(),
            reason: self.reason.clone(),
            force: self.force,
            seen: None,
        };
        let (mut batch, mut rows) = Batch::run(session, "approve", &self.ids, ask).await;
        if self.wait {
            rows = wait::for_callbacks(session, rows.iter().map(|row| row.id).collect()).await?;
        }
        rows.iter().try_for_each(|row| batch.report_callback(row, self.wait))?;
        batch.finish()
    }
}

/// Deny callbacks; a machine's repeated call is denied too, for a day
#[derive(Args)]
#[command(after_help = "Example:\n  hostgate deny 14 --reason \"not one of ours\"")]
pub struct Deny {
    /// As `hostgate callbacks` lists them
    #[arg(required = true, value_name = "ID")]
    ids: Vec<CallbackId>,
    /// Why, for the audit trail
    #[arg(long)]
    reason: Option<String>,
}

impl Deny {
    pub async fn run(self, session: &Session) -> Result<Exit> {
        let (mut batch, rows) = Batch::run(session, "deny", &self.ids, |id| protocol::Deny {
            id,
            reason: self.reason.clone(),
        })
        .await;
        rows.iter().try_for_each(|row| batch.report_callback(row, false))?;
        batch.finish()
    }
}

/// Cancel jobs, or callbacks that are still queued
#[derive(Args)]
#[command(after_help = "Example:\n  hostgate cancel awx:103 local:7")]
pub struct Cancel {
    /// A job such as awx:103, or a callback's id
    #[arg(required = true, value_name = "JOB")]
    subjects: Vec<Subject>,
    /// Why, for the audit trail
    #[arg(long)]
    reason: Option<String>,
}

impl Cancel {
    pub async fn run(self, session: &Session) -> Result<Exit> {
        let ask = |subject| protocol::Cancel {
            subject,
            reason: self.reason.clone(),
        };
        let (mut batch, effects) = Batch::run(session, "cancel", &self.subjects, ask).await;
        effects.iter().try_for_each(|effect| batch.report_effect(effect))?;
        batch.finish()
    }
}

/// Run jobs again; a callback's host is put back if it is gone
#[derive(Args)]
#[command(after_help = "Example:\n  hostgate relaunch awx:103 --wait")]
pub struct Relaunch {
    /// A job such as awx:103, or a callback's id
    #[arg(required = true, value_name = "JOB")]
    subjects: Vec<Subject>,
    /// For a callback: provision as this type instead
    #[arg(long = "type", value_name = "TYPE")]
    server_type: Option<String>,
    /// For a job that hostgate did not start: only the hosts that failed
    #[arg(long)]
    failed_hosts: bool,
    /// Why, for the audit trail
    #[arg(long)]
    reason: Option<String>,
    /// Wait for the end, and exit 0 only if every one succeeds
    #[arg(long)]
    wait: bool,
}

impl Relaunch {
    pub async fn run(self, session: &Session) -> Result<Exit> {
        let (server_type, reason, failed_hosts) = (&self.server_type, &self.reason, self.failed_hosts);
        let ask = |subject| protocol::Relaunch {
            subject,
            server_type: server_type.clone(),
            reason: reason.clone(),
            failed_hosts,
            seen: None,
        };
        let (mut batch, effects) = Batch::run(session, "relaunch", &self.subjects, ask).await;
        if !self.wait {
            effects.iter().try_for_each(|effect| batch.report_effect(effect))?;
            if session.is_standalone() && effects.iter().any(|effect| effect.callback.is_some()) {
                print::remark("no engine is running, so it waits; start `hostgate` or `hostgate serve`, or use --wait");
            }
            return batch.finish();
        }
        for row in wait::for_callbacks(session, effects.iter().filter_map(|effect| effect.callback).collect()).await? {
            batch.report_callback(&row, true)?;
        }
        for id in effects
            .iter()
            .filter(|effect| effect.callback.is_none())
            .filter_map(|effect| effect.job)
        {
            let row = wait::for_job(session, id).await?;
            batch.report(
                &row,
                format!("{id} {} {}", row.state(), row.note()).trim_end(),
                row.job.status == JobStatus::Successful,
            )?;
        }
        batch.finish()
    }
}

#[derive(Args)]
pub struct Pause {
    /// One server type; without it, all
    #[arg(value_name = "TYPE")]
    server_type: Option<String>,
    /// Why, for the audit trail
    #[arg(long)]
    reason: Option<String>,
}

impl Pause {
    pub async fn run(self, session: &Session, paused: bool) -> Result<Exit> {
        let change = session
            .ask(protocol::SetPause {
                server_type: self.server_type,
                paused,
                reason: self.reason,
            })
            .await?;
        print::outcome(&session.options, &change, &change.message)
    }
}
