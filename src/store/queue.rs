//! Choosing which of the waiting attempts start next.

use std::collections::BTreeSet;
use std::ops::ControlFlow;
use std::sync::Arc;

use jiff::Timestamp;
use strum::IntoEnumIterator;

use super::Db;
use crate::domain::Result;
use crate::domain::attempt::Attempt;
use crate::domain::callback::CallbackId;
use crate::domain::job::Backend;

/// What a waiting attempt must get past before it starts.
pub struct Readiness {
    pub now: Timestamp,
    /// Backends that are down for the moment.
    pub held: Vec<Backend>,
    /// With a list, no other callback's attempt is taken.
    pub only: Option<Arc<BTreeSet<CallbackId>>>,
    /// The process that asks. Attempts that are pinned to another process are not for it.
    pub owner: String,
}

/// A part of the queue that one pause or one backend's fault holds back as a whole.
struct Group<'a> {
    server_type: &'a str,
    backend: Backend,
    is_relaunch: bool,
}

/// Sorts in the order of starting: relaunches first, and then the oldest.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Position {
    is_not_relaunch: bool,
    id: i64,
}

impl Db<'_> {
    /// The first `most` waiting attempts that nothing holds back. A relaunch goes ahead of the queue.
    ///
    /// The queue is read by type and backend, so a part that is paused or held costs nothing however long it is.
    pub fn ready_attempts(&self, readiness: &Readiness, most: usize) -> Result<Vec<Attempt>> {
        let pauses = self.pauses()?;

        let mut ready = Vec::new();
        for server_type in &self.waiting_types()? {
            for is_relaunch in [true, false] {
                if pauses.iter().any(|pause| pause.holds(server_type, is_relaunch)) {
                    continue;
                }
                for backend in Backend::iter().filter(|backend| !readiness.held.contains(backend)) {
                    let group = Group {
                        server_type,
                        backend,
                        is_relaunch,
                    };
                    ready.extend(self.ready_in_group(&group, readiness, most)?);
                }
            }
        }
        ready.sort_unstable();

        let mut attempts = Vec::new();
        for position in ready.iter().take(most) {
            attempts.extend(self.record("SELECT data FROM attempts WHERE id = ?1", &[&position.id])?);
        }
        Ok(attempts)
    }

    /// Jumps from one type to the next in the index, since `SELECT DISTINCT` would read the whole queue.
    fn waiting_types(&self) -> Result<Vec<String>> {
        let mut types: Vec<String> = Vec::new();
        loop {
            let last = types.last().map_or("", String::as_str);
            match self.text(self.dialect().next_waiting_type, &[&last])? {
                Some(next) => types.push(next),
                None => return Ok(types),
            }
        }
    }

    fn ready_in_group(&self, group: &Group, readiness: &Readiness, most: usize) -> Result<Vec<Position>> {
        let mut ready = Vec::new();
        if most == 0 {
            return Ok(ready);
        }

        self.for_each_row(
            self.dialect().ready_attempts,
            &[
                &group.server_type,
                &group.backend.to_string(),
                &group.is_relaunch,
                &readiness.now,
                &readiness.owner,
            ],
            |row| {
                let callback = CallbackId(row.integer(1)?);
                if readiness.only.as_ref().is_none_or(|only| only.contains(&callback)) {
                    ready.push(Position {
                        is_not_relaunch: !group.is_relaunch,
                        id: row.integer(0)?,
                    });
                }

                if ready.len() < most {
                    Ok(ControlFlow::Continue(()))
                } else {
                    Ok(ControlFlow::Break(()))
                }
            },
        )?;
        Ok(ready)
    }
}
