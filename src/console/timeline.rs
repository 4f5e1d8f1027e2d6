//! The page for one callback: what happened to it, and then all that is known about it.

use jiff::Timestamp;

use super::event::{Effect, Id, Tag};
use super::fetch::{FetchKind, FetchState, WholeRefresh};
use super::style::{Fact, Tone, fact};
use super::time::DisplayClock;
use super::views::callbacks::state_tone;
use crate::domain::Result;
use crate::domain::audit::{AuditAction, AuditEntry, ENGINE};
use crate::domain::callback::CallbackId;
use crate::protocol::{CallbackDetail, CallbackRow, Reply, Revisions, ShowCallback};

pub struct Timeline {
    pub fetch: FetchState,
    pub callback: CallbackId,
    detail: Option<Box<CallbackDetail>>,
    pub scroll: usize,
}

impl Timeline {
    pub fn new(id: Id, callback: CallbackId) -> Self {
        Self {
            fetch: FetchState::new(id),
            callback,
            detail: None,
            scroll: 0,
        }
    }

    /// None until the first reply has come.
    pub fn row(&self) -> Option<&CallbackRow> {
        self.detail.as_ref().map(|detail| &detail.row)
    }

    pub fn next_request(&mut self, revisions: &Revisions, clock: &DisplayClock) -> Option<Effect> {
        let refresh = WholeRefresh::at_once(revisions.callbacks + revisions.audit);
        self.fetch.start_whole(refresh, revisions.epoch, false, clock)?;

        let request = ShowCallback { id: self.callback };
        Some(Effect::Ask(Tag::Timeline(self.fetch.id), request.into()))
    }

    pub fn handle_reply(&mut self, reply: Result<Reply>, now: Timestamp) {
        if let Some(Reply::ShowCallback(detail)) = self.fetch.finish(FetchKind::Whole, reply, now) {
            self.detail = Some(detail);
        }
    }

    /// The page's contents. None until the first reply has come.
    pub fn facts(&self, clock: &DisplayClock) -> Option<Vec<Fact>> {
        let detail = self.detail.as_ref()?;
        let mut facts: Vec<Fact> = detail.timeline.iter().map(|entry| entry_fact(entry, clock)).collect();

        let blank_line = Fact::default();
        facts.push(blank_line);

        for (label, value) in detail.facts(clock.now) {
            let tone = match label {
                "State" => state_tone(detail.row.state),
                "Warning" => Tone::Attention,
                _ => Tone::Plain,
            };
            facts.push(fact(label, tone.text(value)));
        }
        Some(facts)
    }
}

fn entry_fact(entry: &AuditEntry, clock: &DisplayClock) -> Fact {
    let tone = match entry.action {
        AuditAction::Fail | AuditAction::Error => Tone::Bad,
        AuditAction::Done => Tone::Good,
        _ => Tone::Plain,
    };

    let mut what = entry.action.to_string().replace('_', " ");
    if entry.actor != ENGINE {
        what += &format!(" by {}", entry.actor);
    }
    fact(&clock.format(entry.at), tone.text(format!("{what} · {}", entry.reason)))
}
