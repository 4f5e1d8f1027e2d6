//! Answers "what needs me now?" for the console's first screen.

use std::collections::HashSet;
use std::time::Duration;

use strum::IntoEnumIterator;

use super::Queries;
use crate::domain::Result;
use crate::domain::callback::{Callback, CallbackId, State};
use crate::domain::time::earlier;
use crate::protocol::{AttentionRow, MAX_ATTENTION_ROWS, Need};
use crate::store::Db;

/// Longer than a long weekend.
const UNSEEN_SHOWN_FOR: Duration = Duration::from_hours(7 * 24);
const MAX_ENDED_ROWS: usize = 50;
const ENDED_SHOWN_FOR: Duration = Duration::from_hours(12);

impl Queries {
    pub async fn list_attention(&self) -> Result<Vec<AttentionRow>> {
        if !self.scope.is_serving() {
            self.gates.refresh_all().await;
        }
        let overdue = self.overdue_callbacks().await?;

        let mut rows = self
            .read_with_context(move |db, context| {
                let row = |(need, callback)| {
                    Ok(AttentionRow::Callback {
                        need,
                        row: context.row(db, callback)?.into(),
                    })
                };
                callbacks_with_needs(db, &overdue)?
                    .into_iter()
                    .map(row)
                    .collect::<Result<Vec<_>>>()
            })
            .await?;

        let lists = self.expected.list_lists(false).await?.into_iter();
        let partly_arrived = lists.filter(|list| 0 < list.arrived && list.arrived < list.rows);
        rows.extend(partly_arrived.map(|list| AttentionRow::List(list.into())));
        rows.sort_by_key(AttentionRow::need);
        Ok(rows)
    }

    async fn overdue_callbacks(&self) -> Result<HashSet<CallbackId>> {
        let mut attempts = self.store.read(|db| db.attempts_under_way()).await?;
        attempts.retain(|attempt| {
            let live = attempt.job.and_then(|job| self.jobs.live(job));
            live.is_some_and(|live| attempt.is_overdue(&live.job, self.clock.now()))
        });
        Ok(attempts.iter().map(|attempt| attempt.callback).collect())
    }
}

/// The oldest open callbacks, and the failures that nobody has acknowledged.
pub(super) fn open_and_unseen(db: &Db, limit_per_state: usize) -> Result<Vec<Callback>> {
    let mut callbacks = db.open_callbacks(limit_per_state)?;
    callbacks.extend(db.unseen_failures(earlier(db.now(), UNSEEN_SHOWN_FOR), limit_per_state)?);
    Ok(callbacks)
}

fn callbacks_with_needs(db: &Db, overdue: &HashSet<CallbackId>) -> Result<Vec<(Need, Callback)>> {
    let need_of = |callback: &Callback| match callback.state {
        State::Pending => Need::Decision,
        State::Failed => Need::Acknowledgement,
        _ if overdue.contains(&callback.id) => Need::Overdue,
        _ => Need::InProgress,
    };
    let mut all = Vec::from_iter(
        open_and_unseen(db, MAX_ATTENTION_ROWS)?
            .into_iter()
            .map(|callback| (need_of(&callback), callback)),
    );

    let mut ended = Vec::new();
    for state in State::iter().filter(|state| !state.is_open()) {
        ended.extend(db.first_ids_in(state, MAX_ENDED_ROWS)?);
    }
    ended.retain(|(at, _)| *at >= earlier(db.now(), ENDED_SHOWN_FOR));
    ended.sort_unstable();

    for (_, id) in ended.into_iter().rev().take(MAX_ENDED_ROWS) {
        let callback = db.callback(id)?;
        if callback.state != State::Failed || callback.acknowledged.is_some() {
            all.push((Need::Ended, callback));
        }
    }
    Ok(all)
}
