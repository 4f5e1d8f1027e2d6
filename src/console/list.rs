//! An open view: its table of rows, and the requests that fill it.

use std::any::Any;

use jiff::Timestamp;

use super::app::App;
use super::event::{Effect, Id, Tag};
use super::fetch::{FetchKind, FetchState, ReadReply, Refresh};
use super::style::Text;
use super::table::{AnyTable, Sort, Table};
use super::time::DisplayClock;
use super::view::{View, ViewInfo};
use crate::domain::Result;
use crate::protocol::{Reply, Revisions};

/// Older rows are fetched once the cursor is this many rows from the end.
const PREFETCH_ROWS: usize = 10;

pub struct List<V: View> {
    pub view: V,
    pub table: Table<V>,
    pub fetch: FetchState,
    /// Comes from the latest query, because a view can have several kinds of request.
    read_reply: ReadReply<V::Row>,
}

impl<V: View> List<V> {
    pub fn boxed(id: Id, view: V) -> Box<dyn AnyList> {
        Box::new(Self {
            view,
            table: Table::default(),
            fetch: FetchState::new(id),
            read_reply: |_| None,
        })
    }

    fn wants_older_rows(&self) -> bool {
        // A filter or another order gives a wrong picture unless it covers all rows.
        let wants_all = !self.table.filter_text().is_empty() || self.table.sort() != Sort::default();
        let counts = self.table.counts();
        wants_all || counts.cursor + PREFETCH_ROWS >= counts.shown
    }
}

/// What the operator should be told about a reply.
#[derive(Default)]
pub struct ReplyOutcome {
    pub rings_bell: bool,
    pub dropped_marks: bool,
}

/// A `List` of any view.
pub trait AnyList: Any {
    fn info(&self) -> ViewInfo;
    fn heading(&self) -> String;
    fn empty_text(&self, app: &App) -> Vec<Text>;
    fn table(&self) -> &dyn AnyTable;
    fn table_mut(&mut self) -> &mut dyn AnyTable;
    fn fetch(&self) -> &FetchState;
    fn fetch_mut(&mut self) -> &mut FetchState;

    /// The request to send now, if one is due.
    fn next_request(&mut self, revisions: &Revisions, clock: &DisplayClock) -> Option<Effect>;
    fn handle_reply(&mut self, kind: FetchKind, reply: Result<Reply>, now: Timestamp) -> ReplyOutcome;
    /// Called when the operator switches to this list's tab.
    fn handle_return(&mut self);
    /// Called with the reply to every confirmed action.
    fn handle_action_reply(&mut self, reply: &Reply);
}

impl dyn AnyList {
    pub fn downcast<V: View>(&self) -> Option<&List<V>> {
        (self as &dyn Any).downcast_ref()
    }
}

impl<V: View> AnyList for List<V> {
    fn info(&self) -> ViewInfo {
        ViewInfo::of::<V>()
    }

    fn heading(&self) -> String {
        self.view.heading()
    }

    fn empty_text(&self, app: &App) -> Vec<Text> {
        self.view.empty_text(app)
    }

    fn table(&self) -> &dyn AnyTable {
        &self.table
    }

    fn table_mut(&mut self) -> &mut dyn AnyTable {
        &mut self.table
    }

    fn fetch(&self) -> &FetchState {
        &self.fetch
    }

    fn fetch_mut(&mut self) -> &mut FetchState {
        &mut self.fetch
    }

    fn next_request(&mut self, revisions: &Revisions, clock: &DisplayClock) -> Option<Effect> {
        let options = match V::refresh(revisions) {
            Refresh::Whole(refresh) => self.fetch.start_whole(refresh, revisions.epoch, clock)?,
            Refresh::Paged(refresh) => {
                let wants_older_rows = self.wants_older_rows();
                self.fetch
                    .start_page(refresh, revisions.epoch, wants_older_rows, clock)?
            }
        };

        let query = self.view.query(options);
        self.read_reply = query.read_reply;
        Some(Effect::Ask(Tag::List(self.fetch.id, options.kind()), query.request))
    }

    fn handle_reply(&mut self, kind: FetchKind, reply: Result<Reply>, now: Timestamp) -> ReplyOutcome {
        if reply.is_err() && kind == FetchKind::Whole {
            self.fetch.start_over();
        }
        let Some(batch) = self.fetch.finish(reply, now).and_then(self.read_reply) else {
            return ReplyOutcome::default();
        };

        self.fetch.problems = batch.problems.into_iter().map(|problem| problem.message).collect();
        if let Some(position) = batch.position {
            self.fetch.record_page(kind, position);
        }

        let is_news = |row: &V::Row| V::rings_bell(row) && self.table.get(&V::id(row)).is_none();
        let rings_bell = kind == FetchKind::Changes && batch.rows.iter().any(is_news);
        let marks_before = self.table.counts().marked;
        match kind {
            FetchKind::Whole => self.table.replace(batch.rows),
            FetchKind::Changes | FetchKind::Older => self.table.merge(batch.rows),
        }

        // A row that is missing from an unpaged reply no longer exists, so the loss of its mark is no surprise.
        let is_paged = batch.position.is_some();
        ReplyOutcome {
            rings_bell,
            dropped_marks: is_paged && self.table.counts().marked < marks_before,
        }
    }

    fn handle_return(&mut self) {
        if V::refetches_on_return(self.table.all()) {
            self.fetch.force();
        }
    }

    fn handle_action_reply(&mut self, reply: &Reply) {
        if V::refetches_after(reply) {
            self.fetch.force();
        }
    }
}
