//! The console's whole state, and the one function that changes it.

use std::time::Duration;

use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};

use super::dialog::Dialog;
use super::event::{Effect, Event, Id, Leave, Tag};
use super::input::Prompt;
use super::keys::Place;
use super::pager::Pager;
use super::style::{Fact, Text, Tone};
use super::sync::{Feed, List};
use super::table::AnyTable;
use super::views::{Clock, View};
use crate::domain::Result;
use crate::domain::audit::{AuditEntry, Refusal};
use crate::domain::callback::CallbackId;
use crate::domain::host::Host;
use crate::protocol::{
    CallbackDetail, CallbackRow, InventoryRow, JobRow, PurgeRow, ReloadConfig, Reply, Request, Status, TypeRow,
};

const FLASH_SECONDS: u64 = 8;
/// A restart of the engine is given this long before this console looks for it anew, or takes its place.
const REJOIN_AFTER_SECONDS: u64 = 3;

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Link {
    /// The engine is in this process, and stops with it.
    Own,
    /// The engine is in another console, whose place this one takes if it goes.
    Attached,
    /// The engine is a service, whose place this console takes only when the operator says so.
    Service,
    Remote(String),
}

/// What the console is a console for.
#[derive(Debug, Clone)]
pub struct Site {
    pub profile: String,
    pub profiles: Vec<String>,
    pub is_demo: bool,
    pub link: Link,
}

pub enum HostSource {
    Inventory { id: String, name: String },
    Search(String),
}

pub struct Timeline {
    pub feed: Feed,
    pub callback: CallbackId,
    pub detail: Option<Box<CallbackDetail>>,
    pub scroll: usize,
}

/// Something opened on top of a view.
pub enum Screen {
    Hosts(HostSource, List<Host>),
    Refusals(List<Refusal>),
    Timeline(Timeline),
    Facts {
        title: String,
        facts: Vec<Fact>,
        scroll: usize,
    },
    Output(Pager),
}

/// Something that takes all keys until it closes.
pub enum Overlay {
    Dialog(Dialog),
    Prompt(Prompt),
    Help { scroll: usize },
    Profiles { cursor: usize },
}

pub struct App {
    pub site: Site,
    pub(super) clock: Clock,
    /// The engine's clock less ours, so that ages are right on a console whose own clock is not.
    skew: SignedDuration,
    pub(super) size: (u16, u16),
    pub(super) status: Option<Box<Status>>,
    /// Why the engine cannot be reached, and since when.
    pub(super) lost: Option<(String, Timestamp)>,
    pub(super) view: View,
    pub(super) callbacks: List<CallbackRow>,
    pub(super) jobs: List<JobRow>,
    pub(super) inventories: List<InventoryRow>,
    pub(super) types: List<TypeRow>,
    pub(super) cleanup: List<PurgeRow>,
    pub(super) audit: List<AuditEntry>,
    pub(super) stack: Vec<Screen>,
    pub(super) overlay: Option<Overlay>,
    pub(super) flash: Option<(Text, Timestamp)>,
    pub(super) rang_at: Option<Timestamp>,
    pub(super) effects: Vec<Effect>,
    rejoined_at: Timestamp,
    last_id: u64,
}

impl App {
    pub fn new(site: Site, now: Timestamp, zone: TimeZone) -> Self {
        let mut last_id = 0;
        let mut next_id = || {
            last_id += 1;
            Id(last_id)
        };
        Self {
            site,
            clock: Clock { now, zone },
            skew: SignedDuration::ZERO,
            size: (80, 24),
            status: None,
            lost: None,
            view: View::Callbacks,
            callbacks: List::new(next_id()),
            jobs: List::new(next_id()),
            inventories: List::new(next_id()),
            types: List::new(next_id()),
            cleanup: List::new(next_id()),
            audit: List::new(next_id()),
            stack: Vec::new(),
            overlay: None,
            flash: None,
            rang_at: None,
            effects: Vec::new(),
            rejoined_at: now,
            last_id,
        }
    }

    pub(super) fn update(&mut self, event: Event, now: Timestamp) -> Vec<Effect> {
        if let Event::Status(Ok(status)) = &event {
            // Small differences are only the time that the answer took.
            self.skew = Some(status.now.duration_since(now))
                .filter(|skew| skew.as_secs().abs() > 2)
                .unwrap_or_default();
        }
        self.clock.now = now.checked_add(self.skew).unwrap_or(now);
        self.flash
            .take_if(|(_, at)| self.clock.seconds_since(*at) >= FLASH_SECONDS);
        match event {
            Event::Key(key) => self.press(key),
            Event::Paste(text) => self.paste(&text),
            Event::Resize(width, height) => self.size = (width, height),
            Event::Tick => {}
            Event::Status(status) => self.take_status(status),
            Event::Reply(tag, reply) => self.take_reply(tag, reply),
            Event::LogSaved(saved) => self.tell(saved.map(|path| format!("saved to {}", path.display()))),
            Event::EditorClosed(Ok(())) => self.ask(Tag::Reload, ReloadConfig {}),
            Event::EditorClosed(Err(problem)) => self.tell(Err(problem)),
        }
        self.fetch_what_is_due();
        std::mem::take(&mut self.effects)
    }

    /// How soon the next tick is wanted.
    pub(super) fn patience(&self) -> Duration {
        match self.stack.last() {
            Some(Screen::Output(pager)) if pager.is_live() => super::pager::POLL,
            _ => crate::domain::time::until_next_second(self.clock.now),
        }
    }

    fn take_status(&mut self, status: Result<Box<Status>>) {
        let status = match status {
            Ok(status) => status,
            Err(problem) => {
                let since = self.lost.take().map_or(self.clock.now, |(_, since)| since);
                self.lost = Some((problem.message, since));
                let waited = self.clock.seconds_since(since.max(self.rejoined_at));
                if matches!(self.site.link, Link::Attached | Link::Service) && waited >= REJOIN_AFTER_SECONDS {
                    self.rejoined_at = self.clock.now;
                    self.effects.push(Effect::Leave(Leave::Rejoin));
                }
                return;
            }
        };
        if self.lost.take().is_some() {
            self.say(Tone::Good.text("connected again"));
            self.forget_requests();
        }
        let pending = status.counts.pending;
        if self.status.as_ref().is_none_or(|old| old.counts.pending != pending) {
            self.effects.push(Effect::Title(if pending == 0 {
                "hostgate".into()
            } else {
                format!("({pending}) hostgate")
            }));
        }
        self.status = Some(status);
    }

    fn take_reply(&mut self, tag: Tag, reply: Result<Reply>) {
        match tag {
            Tag::List(id, fetch) => self.take_rows(id, fetch, reply),
            Tag::Timeline(id) => self.take_timeline(id, reply),
            Tag::Log(id, _) | Tag::LogSearch(id) | Tag::LogJob(id) => {
                let (area, now) = (self.pager_area(), self.clock.now);
                let pager = self.stack.iter_mut().find_map(|screen| match screen {
                    Screen::Output(pager) if pager.id == id => Some(pager),
                    _ => None,
                });
                if let Some(remark) = pager.and_then(|pager| pager.take_reply(tag, reply, area, now)) {
                    self.say(remark);
                }
            }
            Tag::LastJob(id) => self.take_last_job(id, reply),
            Tag::Preview { .. } | Tag::Action { .. } => self.take_dialog_reply(tag, reply),
            Tag::Reload => self.tell(reply.map(|_| "the config is in force".into())),
        }
    }

    pub(super) fn ask(&mut self, tag: Tag, request: impl Into<Request>) {
        self.effects.push(Effect::Ask(tag, request.into()));
    }

    pub(super) fn say(&mut self, text: Text) {
        self.flash = Some((text, self.clock.now));
    }

    pub fn tell(&mut self, result: Result<String>) {
        self.say(result.map_or_else(|problem| Tone::Bad.text(problem), |message| Tone::Good.text(message)));
    }

    /// Whether this console could become the engine in place of a service that has stopped.
    pub(super) fn may_take_over(&self) -> bool {
        let is_read_only = self.status.as_ref().is_some_and(|status| status.actor.read_only);
        self.site.link == Link::Service && self.lost.is_some() && !is_read_only
    }

    pub(super) fn new_id(&mut self) -> Id {
        self.last_id += 1;
        Id(self.last_id)
    }

    /// The screen under any overlay.
    pub(super) fn place(&self) -> Place {
        match self.stack.last() {
            None => self.view.place(),
            Some(Screen::Hosts(..)) => Place::Hosts,
            Some(Screen::Refusals(_)) => Place::Refusals,
            Some(Screen::Timeline(_)) => Place::Timeline,
            Some(Screen::Facts { .. }) => Place::Facts,
            Some(Screen::Output(_)) => Place::Output,
        }
    }

    /// The list on the screen, if it shows one.
    pub(super) fn list(&self) -> Option<(&dyn AnyTable, &Feed)> {
        match (self.stack.last(), self.view) {
            (Some(Screen::Hosts(_, list)), _) => Some(list.parts()),
            (Some(Screen::Refusals(list)), _) => Some(list.parts()),
            (Some(_), _) => None,
            (None, View::Callbacks) => Some(self.callbacks.parts()),
            (None, View::Jobs) => Some(self.jobs.parts()),
            (None, View::Inventories) => Some(self.inventories.parts()),
            (None, View::Types) => Some(self.types.parts()),
            (None, View::Cleanup) => Some(self.cleanup.parts()),
            (None, View::Audit) => Some(self.audit.parts()),
        }
    }

    pub(super) fn list_mut(&mut self) -> Option<(&mut dyn AnyTable, &mut Feed)> {
        match (self.stack.last_mut(), self.view) {
            (Some(Screen::Hosts(_, list)), _) => Some(list.parts_mut()),
            (Some(Screen::Refusals(list)), _) => Some(list.parts_mut()),
            (Some(_), _) => None,
            (None, View::Callbacks) => Some(self.callbacks.parts_mut()),
            (None, View::Jobs) => Some(self.jobs.parts_mut()),
            (None, View::Inventories) => Some(self.inventories.parts_mut()),
            (None, View::Types) => Some(self.types.parts_mut()),
            (None, View::Cleanup) => Some(self.cleanup.parts_mut()),
            (None, View::Audit) => Some(self.audit.parts_mut()),
        }
    }

    /// The name by which dialogs and the header tell one site from another.
    pub(super) fn site_name(&self) -> String {
        let server = if let Link::Remote(server) = &self.site.link {
            Some(server.as_str())
        } else {
            None
        };
        let controller = self
            .status
            .as_ref()
            .and_then(|status| Some(status.controller.as_ref()?.name.as_str()));
        let profile = Some(self.site.profile.as_str()).filter(|name| *name != "default");
        let parts: Vec<&str> = profile.into_iter().chain(server.or(controller)).collect();
        match parts.as_slice() {
            _ if self.site.is_demo => "sample machines".into(),
            [] => "this machine".into(),
            parts => parts.join(" · "),
        }
    }
}
