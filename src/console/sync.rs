//! Keeping lists up to date. The status says what changed; each list then has at most one request under way.

use jiff::Timestamp;

use super::app::{App, HostSource, Overlay, Screen};
use super::event::{Effect, Fetch, Id, Tag};
use super::table::{AnyTable, Item, Sort, Table};
use super::views::{Clock, View};
use crate::domain::Result;
use crate::domain::callback::State;
use crate::protocol::*;

const FIRST_PAGE: usize = 300;
const PAGE: usize = 1000;
/// Older rows are fetched once the cursor is this close to the end.
const NEAR_THE_END: usize = 10;
/// In seconds. What the engine gets from a backend is not fetched at every change of a busy queue.
const SHORTEST_GAP: u64 = 2;
const RETRY_AFTER: u64 = 5;
const REFRESH_AFTER: u64 = 30;
/// Checking a type takes several requests, and mappings seldom change.
const RECHECK_TYPES_AFTER: u64 = 300;
const QUIET_BETWEEN_BELLS: u64 = 3;

/// Two revisions which, while they stay the same, mean that the rows held are still good.
type Stamp = (u64, u64);

/// How a list stands with the engine.
pub struct Feed {
    pub id: Id,
    busy: Option<Fetch>,
    stamp: Option<Stamp>,
    revision: u64,
    /// Where older rows go on.
    pub next: Option<crate::protocol::Cursor>,
    answered_at: Option<Timestamp>,
    pub loaded_at: Option<Timestamp>,
    pub problems: Vec<String>,
    failed: bool,
    /// The operator asked for a refresh.
    forced: bool,
    /// How many more older pages may be fetched unasked. The controller's history can be endless.
    pub pages_allowed: u32,
}

impl Feed {
    pub fn new(id: Id) -> Self {
        let (busy, loaded_at, failed, forced) = Default::default();
        Self {
            id,
            busy,
            stamp: None,
            revision: 0,
            next: None,
            answered_at: None,
            loaded_at,
            problems: Vec::new(),
            failed,
            forced,
            pages_allowed: 0,
        }
    }

    pub fn is_busy(&self) -> bool {
        self.busy.is_some()
    }

    pub fn is_paging(&self) -> bool {
        self.busy == Some(Fetch::Older)
    }

    pub fn force(&mut self) {
        (self.forced, self.failed) = (true, false);
    }

    fn rested(&self, clock: &Clock, seconds: u64) -> bool {
        self.answered_at.is_none_or(|at| clock.seconds_since(at) >= seconds)
    }

    fn may_ask(&self, clock: &Clock) -> bool {
        !self.is_busy() && (!self.failed || self.rested(clock, RETRY_AFTER))
    }

    /// For a list that is fetched whole. If a fetch is due, says whether it must be a fresh one.
    fn whole_is_due(&mut self, stamp: Stamp, clock: &Clock, gap: u64, refresh_after: u64) -> Option<bool> {
        let is_new_epoch = self.stamp.is_none_or(|(epoch, _)| epoch != stamp.0);
        let changed = self.stamp != Some(stamp) && self.rested(clock, gap);
        if !self.may_ask(clock)
            || !(self.forced || self.failed || is_new_epoch || changed || self.rested(clock, refresh_after))
        {
            return None;
        }
        (self.busy, self.stamp) = (Some(Fetch::Whole), Some(stamp));
        Some(std::mem::take(&mut self.forced))
    }

    /// Notes an answer, and hands on its reply if it has one.
    fn answered(&mut self, reply: Result<Reply>, now: Timestamp) -> Option<Reply> {
        (self.busy, self.answered_at, self.failed) = (None, Some(now), reply.is_err());
        self.problems = reply
            .as_ref()
            .err()
            .map(|problem| problem.message.clone())
            .into_iter()
            .collect();
        self.loaded_at = reply.as_ref().map_or(self.loaded_at, |_| Some(now));
        reply.ok()
    }
}

pub struct List<T: Item> {
    pub table: Table<T>,
    pub feed: Feed,
}

impl<T: Item> List<T> {
    pub fn new(id: Id) -> Self {
        Self {
            table: Table::default(),
            feed: Feed::new(id),
        }
    }

    pub fn parts(&self) -> (&dyn AnyTable, &Feed) {
        (&self.table, &self.feed)
    }

    pub fn parts_mut(&mut self) -> (&mut dyn AnyTable, &mut Feed) {
        (&mut self.table, &mut self.feed)
    }

    /// For a list that is fetched by pages and kept up by changes.
    fn page_due(&mut self, stamp: Stamp, revision: u64, clock: &Clock) -> Option<(Tag, Window)> {
        let (feed, tally) = (&mut self.feed, self.table.tally());
        if !feed.may_ask(clock) {
            return None;
        }
        // A filter or another order is only right over all rows.
        let wants_all = !self.table.filter_text().is_empty() || self.table.sort() != Sort::default();
        let wants_older = feed.pages_allowed > 0 && (wants_all || tally.position + NEAR_THE_END >= tally.shown);
        let (fetch, window) = if feed.stamp != Some(stamp) || std::mem::take(&mut feed.forced) {
            feed.stamp = Some(stamp);
            (Fetch::Whole, Window::Newest { limit: FIRST_PAGE })
        } else if feed.revision < revision {
            (
                Fetch::Changes,
                Window::Changed {
                    since: feed.revision,
                    limit: PAGE,
                },
            )
        } else {
            let cursor = feed.next.filter(|_| wants_older)?;
            feed.pages_allowed -= 1;
            (Fetch::Older, Window::Older { cursor, limit: PAGE })
        };
        feed.busy = Some(fetch);
        Some((Tag::List(feed.id, fetch), window))
    }

    fn take_page(&mut self, fetch: Fetch, page: Page<T>) {
        match fetch {
            Fetch::Whole => (self.feed.revision, self.feed.next) = (page.revision, page.next),
            Fetch::Changes => self.feed.revision = page.revision,
            Fetch::Older => self.feed.next = page.next,
        }
        if fetch == Fetch::Whole {
            self.table.replace(page.rows)
        } else {
            self.table.merge(page.rows)
        }
    }

    fn take_listing(&mut self, listing: Listing<T>) {
        self.feed.problems = listing.problems.into_iter().map(|problem| problem.message).collect();
        self.table.replace(listing.rows);
    }
}

impl App {
    fn feeds_mut(&mut self) -> impl Iterator<Item = &mut Feed> {
        let of_views = [
            &mut self.callbacks.feed,
            &mut self.jobs.feed,
            &mut self.inventories.feed,
            &mut self.types.feed,
            &mut self.cleanup.feed,
            &mut self.audit.feed,
        ];
        of_views
            .into_iter()
            .chain(self.stack.iter_mut().filter_map(|screen| match screen {
                Screen::Hosts(_, list) => Some(&mut list.feed),
                Screen::Refusals(list) => Some(&mut list.feed),
                Screen::Timeline(timeline) => Some(&mut timeline.feed),
                Screen::Facts { .. } | Screen::Output(_) => None,
            }))
    }

    /// For when the replies that are awaited may never come. Everything is then fetched again.
    pub(super) fn forget_requests(&mut self) {
        self.feeds_mut()
            .for_each(|feed| (feed.busy, feed.failed, feed.stamp) = (None, false, None));
        for screen in &mut self.stack {
            if let Screen::Output(pager) = screen {
                pager.forget_requests();
            }
        }
        if let Some(Overlay::Dialog(dialog)) = &mut self.overlay {
            dialog.forget_requests();
        }
        self.advance_dialog();
    }

    pub(super) fn fetch_what_is_due(&mut self) {
        let Some(seen) = self
            .status
            .as_ref()
            .filter(|_| self.lost.is_none())
            .map(|status| status.revisions)
        else {
            return;
        };
        let (clock, area) = (self.clock.clone(), self.pager_area());
        // These two are always kept up, since other screens are reached through them.
        self.callbacks.feed.pages_allowed = u32::MAX;
        if let Some((tag, window)) = self.callbacks.page_due((seen.epoch, 0), seen.callbacks, &clock) {
            self.ask(tag, ListCallbacks { window });
        }
        let fresh = self.jobs.feed.forced;
        if let Some((tag, window)) = self.jobs.page_due((seen.epoch, seen.jobs_epoch), seen.jobs, &clock) {
            self.ask(tag, ListJobs { window, fresh });
        }
        let whole = |feed: &mut Feed, revision, refresh_after, request: &dyn Fn(bool) -> Request| {
            let fresh = feed.whole_is_due((seen.epoch, revision), &clock, SHORTEST_GAP, refresh_after)?;
            Some((Tag::List(feed.id, Fetch::Whole), request(fresh)))
        };
        let due = match (self.stack.last_mut(), self.view) {
            (Some(Screen::Hosts(source, list)), _) => {
                whole(&mut list.feed, seen.hosts, REFRESH_AFTER, &|fresh| match &*source {
                    HostSource::Inventory { id, .. } => ListHosts {
                        inventory: id.clone(),
                        fresh,
                    }
                    .into(),
                    HostSource::Search(text) => FindHosts { text: text.clone() }.into(),
                })
            }
            (Some(Screen::Refusals(list)), _) => {
                whole(&mut list.feed, seen.status, REFRESH_AFTER, &|_| ListRefusals {}.into())
            }
            (Some(Screen::Timeline(timeline)), _) => {
                let due =
                    timeline
                        .feed
                        .whole_is_due((seen.epoch, seen.callbacks + seen.audit), &clock, 0, REFRESH_AFTER);
                due.map(|_| {
                    (
                        Tag::Timeline(timeline.feed.id),
                        ShowCallback { id: timeline.callback }.into(),
                    )
                })
            }
            (Some(Screen::Output(pager)), _) => pager.request_due(area, clock.now),
            (Some(Screen::Facts { .. }), _) | (None, View::Callbacks | View::Jobs) => None,
            (None, View::Inventories) => whole(&mut self.inventories.feed, seen.hosts, REFRESH_AFTER, &|fresh| {
                ListInventories { fresh }.into()
            }),
            (None, View::Types) => whole(&mut self.types.feed, 0, RECHECK_TYPES_AFTER, &|fresh| {
                ListTypes { fresh }.into()
            }),
            (None, View::Cleanup) => whole(&mut self.cleanup.feed, seen.hosts, REFRESH_AFTER, &|fresh| {
                PreviewPurge {
                    older_than: None,
                    fresh,
                }
                .into()
            }),
            (None, View::Audit) => {
                self.audit.feed.pages_allowed = u32::MAX;
                self.audit
                    .page_due((seen.epoch, 0), seen.audit, &clock)
                    .map(|(tag, window)| (tag, ListAudit { window }.into()))
            }
        };
        self.effects.extend(due.map(|(tag, request)| Effect::Ask(tag, request)));
    }

    pub(super) fn take_rows(&mut self, id: Id, fetch: Fetch, reply: Result<Reply>) {
        let now = self.clock.now;
        let Some(feed) = self.feeds_mut().find(|feed| feed.id == id) else {
            return;
        };
        let Some(reply) = feed.answered(reply, now) else {
            feed.stamp.take_if(|_| fetch == Fetch::Whole);
            return;
        };
        let marks = |app: &Self| app.callbacks.table.tally().marked + app.jobs.table.tally().marked;
        let marks_before = marks(self);
        let screen = self.stack.iter_mut().find(|screen| match screen {
            Screen::Hosts(_, list) => list.feed.id == id,
            Screen::Refusals(list) => list.feed.id == id,
            _ => false,
        });
        match (reply, screen) {
            (Reply::ListCallbacks(page), _) => {
                let is_new =
                    |row: &CallbackRow| row.state == State::Pending && self.callbacks.table.get(&row.id).is_none();
                if fetch == Fetch::Changes && page.rows.iter().any(is_new) {
                    self.ring();
                }
                self.callbacks.take_page(fetch, *page);
            }
            (Reply::ListJobs(page), _) => self.jobs.take_page(fetch, *page),
            (Reply::ListAudit(page), _) => self.audit.take_page(fetch, *page),
            (Reply::ListInventories(listing), _) => self.inventories.take_listing(*listing),
            (Reply::PreviewPurge(listing), _) => self.cleanup.take_listing(*listing),
            (Reply::ListTypes(rows), _) => self.types.table.replace(*rows),
            (Reply::ListHosts(rows), Some(Screen::Hosts(_, list))) => list.table.replace(*rows),
            (Reply::FindHosts(listing), Some(Screen::Hosts(_, list))) => list.take_listing(*listing),
            (Reply::ListRefusals(rows), Some(Screen::Refusals(list))) => list.table.replace(*rows),
            _ => {}
        }
        if marks(self) < marks_before {
            self.say(super::style::Tone::Attention.text("the list was reloaded, and marks on older rows were dropped"));
        }
    }

    pub(super) fn take_timeline(&mut self, id: Id, reply: Result<Reply>) {
        let timeline = self.stack.iter_mut().find_map(|screen| match screen {
            Screen::Timeline(timeline) if timeline.feed.id == id => Some(timeline),
            _ => None,
        });
        if let Some(timeline) = timeline
            && let Some(Reply::ShowCallback(detail)) = timeline.feed.answered(reply, self.clock.now)
        {
            timeline.detail = Some(detail);
        }
    }

    /// A rack that boots rings once, not a thousand times.
    fn ring(&mut self) {
        if self
            .rang_at
            .is_none_or(|at| self.clock.seconds_since(at) >= QUIET_BETWEEN_BELLS)
        {
            self.effects.push(Effect::Bell);
        }
        self.rang_at = Some(self.clock.now);
    }
}
