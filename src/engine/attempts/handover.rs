//! Takes the last step of a plan: makes the machine's host in its lasting inventory.

use std::time::Duration;

use super::Attempts;
use super::revoked_tokens::revoked_token_of;
use super::transitions::apply_unless_moved;
use crate::domain::attempt::{Attempt, Ending, Event, Marker};
use crate::domain::callback::Callback;
use crate::domain::handover::Handover;
use crate::domain::job::Verdict;
use crate::domain::lasting_host::{HandedOver, LastingHost};
use crate::domain::{Code, Problem, Result};
use crate::engine::names::{self, Lookup};
use crate::secrets::hashing::marker_for;
use crate::store::Db;

impl Attempts {
    pub(super) async fn hand_over(&self, attempt: Attempt) -> Result<()> {
        if attempt.canceled_by.is_some() {
            return self.end_with(&attempt, Verdict::Canceled).await;
        }

        let id = attempt.callback;
        let read = move |db: &Db| {
            let callback = db.callback(id)?;
            Ok((marker_of(&callback), revoked_token_of(db, &callback)?))
        };
        let (marker, revoked_token) = self.store.read(read).await?;
        if let Some(token) = revoked_token {
            return self.record(&attempt, Event::TokenRevoked { token }).await;
        }

        let handover = due_handover(&attempt)?;
        if handover.name.finished().is_none() {
            // The driver reads the attempt again, and so comes back here with the name.
            return match self.name_from_artifacts(&attempt).await {
                Ok(()) => Ok(()),
                Err(problem) => self.handle_failed_handover(&attempt, problem).await,
            };
        }

        match self.make_host(&attempt, marker).await {
            Ok(handed_over) => {
                self.backend_backoff.launch_worked(attempt.plan.backend());
                self.end(&attempt, Ending::HandedOver(handed_over)).await
            }
            Err(problem) => self.handle_failed_handover(&attempt, problem).await,
        }
    }

    /// Checks and reserves the name before any host is made under it.
    async fn name_from_artifacts(&self, attempt: &Attempt) -> Result<()> {
        let config = self.config.get();
        let mut handover = due_handover(attempt)?.clone();
        let name = handover.name_with(&attempt.plan.stages.artifacts)?;

        let lookup = self.names.look_up(&config, &attempt.plan).await?;
        if let Lookup::Unavailable(problem) = lookup {
            return Err(problem);
        }

        let seen = attempt.clone();
        let save = move |db: &Db| {
            let name = names::check_name(db, &config, seen.callback, &mut handover, &name, &lookup)?;
            if apply_unless_moved(db, &config, &seen, Event::Named(name.clone()))?.is_some() {
                db.reserve_lasting_name(seen.callback, &handover.inventory, &name)?;
            }
            Ok(())
        };
        self.store.write(save).await
    }

    async fn make_host(&self, attempt: &Attempt, marker: Marker) -> Result<HandedOver> {
        let config = self.config.get();
        let handover = due_handover(attempt)?;
        config
            .backends
            .require_same_controller(handover.controller.as_deref())?;

        let host = LastingHost {
            inventory: handover.inventory.clone(),
            name: handover.name.to_string().parse()?,
            address: attempt.plan.require_address()?.clone(),
            groups: handover.groups(),
            create_groups: handover.create_groups,
            variables: handover.variables.clone(),
            marker,
            adopt: handover.host_id.clone(),
        };
        let backend = config.backends.lasting_inventory(host.inventory.backend)?;
        backend.hand_over(&host).await
    }

    async fn handle_failed_handover(&self, attempt: &Attempt, problem: Problem) -> Result<()> {
        if problem.is_retryable() {
            self.backend_backoff.launch_failed(attempt.plan.backend(), &problem);
            let reason = format!("its hand-over is waiting: {problem}");
            return self.postpone(attempt, Some(reason), Duration::ZERO).await;
        }

        if matches!(problem.code, Code::HostExists | Code::NameUnusable) {
            let id = attempt.callback;
            let why = format!("{problem} (`hostgate relaunch {id} --name NAME` runs no job again)");
            return self.end(attempt, Ending::NameRefused(why)).await;
        }
        self.end_with(attempt, Verdict::Failed(problem.message)).await
    }
}

fn due_handover(attempt: &Attempt) -> Result<&Handover> {
    let handover = attempt.plan.due_handover();
    handover.ok_or_else(|| Problem::invalid("an attempt is handing over, and its plan has no hand-over"))
}

/// The same for every run of a callback, so that each run knows the host that an earlier one made.
fn marker_of(callback: &Callback) -> Marker {
    marker_for(&format!(
        "{} {} {}",
        callback.id, callback.key, callback.evidence.first_seen
    ))
}
