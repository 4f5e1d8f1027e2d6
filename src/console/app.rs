//! The console's whole state, and `update`, the one function that changes it.

use std::time::Duration;

use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};
use ratatui::layout::Size;

use super::dialog::Dialog;
use super::event::{Effect, Event, Id, Leave, Tag};
use super::form::OpenForm;
use super::keys::Command;
use super::list::AnyList;
use super::navigation::Screen;
use super::palette::Palette;
use super::prompt::{Prompt, UsedFilter};
use super::settings::Settings;
use super::style::{Text, Tone};
use super::time::DisplayClock;
use super::{pager, views};
use crate::config::console::ConsoleTable;
use crate::domain::time::until_next_second;
use crate::domain::{Code, Problem, ProblemKind, Result};
use crate::protocol::{ReloadConfig, Request, Status};

const FLASH_SECONDS: u64 = 8;
/// The engine's status comes sooner than this, and is drawn too.
const IDLE_TICK: Duration = Duration::from_secs(10);
/// The engine gets this long to restart before the console reconnects or takes its place.
const REJOIN_AFTER_SECONDS: u64 = 3;
/// A smaller difference between the engine's clock and ours is only the time that the reply took.
const IGNORED_SKEW_SECONDS: i64 = 2;

/// Where the engine runs.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Link {
    /// In this process, so it stops with the console.
    Own,
    /// In another console. If that one quits, this one takes its place.
    Attached,
    /// In a service. This console takes its place only when the operator says so.
    Service,
    /// On the server with this address.
    Remote(String),
}

/// The installation that the console shows.
#[derive(Debug, Clone)]
pub struct Site {
    pub profile: String,
    pub profiles: Vec<String>,
    pub is_demo: bool,
    pub link: Link,
}

/// A box or a prompt that takes all keys until it closes.
pub enum Overlay {
    Dialog(Box<Dialog>),
    Prompt(Prompt),
    Palette(Palette),
    Help { scroll: usize },
    Profiles { cursor: usize },
}

/// Why the engine cannot be reached, and since when.
pub struct Disconnection {
    /// The engine answers, but has lost its store.
    pub is_database_down: bool,
    pub reason: String,
    pub since: Timestamp,
    /// The engine answers, and does not accept our token.
    pub is_refusal: bool,
}

/// A message above the key bar. It goes away at the next key, or after a few seconds.
pub struct Flash {
    pub text: Text,
    shown_at: Timestamp,
}

pub struct App {
    pub site: Site,
    pub(super) clock: DisplayClock,
    /// The engine's clock minus ours, so that ages are right even if this machine's clock is wrong.
    skew: SignedDuration,
    pub(super) size: Size,
    pub(super) status: Option<Box<Status>>,
    pub(super) disconnection: Option<Disconnection>,
    /// One list for each of `views::TABS`, in the same order.
    pub(super) tabs: Vec<Box<dyn AnyList>>,
    pub(super) current_tab: usize,
    /// The screens that are open on top of the current tab. The last one is shown.
    pub(super) stack: Vec<Screen>,
    pub(super) overlay: Option<Overlay>,
    /// It is shown in place of any overlay, which comes back when the form closes.
    pub(super) form: Option<OpenForm>,
    pub(super) flash: Option<Flash>,
    pub(super) settings: Settings,
    /// Why the config's `[console]` table is not in use.
    pub(super) settings_problem: Option<String>,
    /// The latest first.
    pub(super) used_filters: Vec<UsedFilter>,
    /// Something that can be confirmed has opened, and no pause in the keys has come since.
    pub(super) awaits_pause: bool,
    /// The screen's row, and when it was clicked.
    pub(super) last_click: Option<(u16, Timestamp)>,
    /// When the last event came that was more than the passing of time.
    last_change_at: Timestamp,
    /// When a row last arrived that deserves the bell.
    pub(super) last_arrival_at: Option<Timestamp>,
    /// What the current call of `update` will return.
    pub(super) effects: Vec<Effect>,
    rejoined_at: Timestamp,
    last_id: u64,
}

impl App {
    pub fn new(site: Site, now: Timestamp, zone: TimeZone) -> Self {
        let mut app = Self {
            site,
            clock: DisplayClock::new(now, zone),
            skew: SignedDuration::ZERO,
            size: Size::new(80, 24),
            status: None,
            disconnection: None,
            tabs: Vec::new(),
            current_tab: 0,
            stack: Vec::new(),
            overlay: None,
            form: None,
            flash: None,
            settings: Settings::default(),
            settings_problem: None,
            used_filters: Vec::new(),
            awaits_pause: false,
            last_click: None,
            last_change_at: now,
            last_arrival_at: None,
            effects: Vec::new(),
            rejoined_at: now,
            last_id: 0,
        };
        for tab in views::TABS {
            let list = (tab.new_list)(app.new_id());
            app.tabs.push(list);
        }
        app
    }

    /// Settings that cannot be used leave the present ones in place, and a banner says why.
    pub fn configure(&mut self, table: &ConsoleTable) {
        self.settings_problem = match Settings::from_config(table) {
            Ok(mut settings) => {
                settings.chosen_mouse = self.settings.chosen_mouse;
                self.settings = settings;
                None
            }
            Err(problem) => Some(format!("[console] in the config is not used: {problem}")),
        };
    }

    /// What to press for `command`, for a hint.
    pub(super) fn key_for(&self, command: Command) -> String {
        self.settings.keymap.key_for(command)
    }

    pub(super) fn update(&mut self, event: Event, now: Timestamp) -> Vec<Effect> {
        if let Event::Status(Ok(status)) = &event {
            self.skew = clock_skew(status.now, now);
        }
        self.clock.now = now.checked_add(self.skew).unwrap_or(now);
        self.flash
            .take_if(|flash| self.clock.seconds_since(flash.shown_at) >= FLASH_SECONDS);

        let is_idle = match &event {
            Event::Tick => true,
            Event::Status(Ok(new)) => self.status.as_ref().is_some_and(|old| old.revisions == new.revisions),
            _ => false,
        };
        if !is_idle {
            self.last_change_at = self.clock.now;
        }

        match event {
            Event::Mouse(mouse) => self.handle_mouse(mouse),
            Event::InputPaused => self.awaits_pause = false,
            Event::Key(key) => self.handle_key(key),
            Event::Paste(text) => self.handle_paste(&text),
            Event::Resize(width, height) => self.size = Size::new(width, height),
            Event::Tick => {}
            Event::Status(Ok(status)) => self.handle_status(status),
            Event::Status(Err(problem)) => self.handle_disconnection(problem),
            Event::Reply(tag, reply) => self.handle_reply(tag, reply),
            Event::FileSaved(saved) => self.tell(saved.map(|path| format!("saved to {}", path.display()))),
            Event::EditorClosed(Ok(table)) => {
                table.inspect(|table| self.configure(table));
                self.ask(Tag::Reload, ReloadConfig {});
            }
            Event::FilterSaved(Ok(table)) => {
                self.configure(&table);
                self.tell(Ok("the filter is saved in the config".into()));
            }
            Event::EditorClosed(Err(problem)) | Event::FilterSaved(Err(problem)) => self.tell(Err(problem)),
            Event::LinkOpened(Ok(())) => self.tell(Ok("opened in the browser".into())),
            Event::LinkOpened(Err(url)) => {
                self.tell(Ok(format!("there is no browser here, so the link was copied: {url}")));
                self.effects.push(Effect::Copy(url.into()));
            }
        }

        self.send_due_requests();
        std::mem::take(&mut self.effects)
    }

    pub(super) fn time_until_next_tick(&self) -> Duration {
        match self.pager() {
            Some(pager) if pager.is_live() => pager::POLL_INTERVAL,
            _ if self.clock.has_shown_seconds.get()
                || self.clock.seconds_since(self.last_change_at) <= FLASH_SECONDS =>
            {
                until_next_second(self.clock.now)
            }
            _ => IDLE_TICK,
        }
    }

    fn handle_status(&mut self, status: Box<Status>) {
        if self.disconnection.take().is_some() {
            self.flash(Tone::Good.text("connected again"));
            self.forget_requests();
        }

        let pending = status.counts.pending;
        if self.status.as_ref().is_none_or(|old| old.counts.pending != pending) {
            let title = match pending {
                0 => "hostgate".into(),
                _ => format!("({pending}) hostgate"),
            };
            self.effects.push(Effect::Title(title));
        }

        let newest_known = self.status.as_ref().map(|old| old.newest_pending);
        if newest_known.is_some_and(|known| status.newest_pending > known) {
            self.ring_bell();
        }
        self.status = Some(status);
    }

    fn handle_disconnection(&mut self, problem: Problem) {
        let since = self.disconnection.as_ref().map_or(self.clock.now, |old| old.since);
        self.disconnection = Some(Disconnection {
            is_refusal: matches!(problem.kind, ProblemKind::Unauthorized | ProblemKind::Forbidden),
            is_database_down: matches!(problem.code, Code::StoreUnreachable | Code::StoreUnusable),
            reason: problem.message,
            since,
        });

        let waited = self.clock.seconds_since(since.max(self.rejoined_at));
        if matches!(self.site.link, Link::Attached | Link::Service) && waited >= REJOIN_AFTER_SECONDS {
            self.rejoined_at = self.clock.now;
            self.effects.push(Effect::Leave(Leave::Rejoin));
        }
    }

    pub(super) fn ask(&mut self, tag: Tag, request: impl Into<Request>) {
        self.effects.push(Effect::Ask(tag, request.into()));
    }

    pub(super) fn flash(&mut self, text: Text) {
        self.flash = Some(Flash {
            text,
            shown_at: self.clock.now,
        });
    }

    /// Flashes a message of success, or a problem.
    pub fn tell(&mut self, result: Result<String>) {
        match result {
            Ok(message) => self.flash(Tone::Good.text(message)),
            Err(problem) => self.flash(Tone::Bad.text(problem)),
        }
    }

    /// Whether this console could become the engine in place of a service that has stopped.
    pub(super) fn may_take_over(&self) -> bool {
        let is_read_only = self.status.as_ref().is_some_and(|status| status.actor.read_only);
        let is_engine_gone = self.disconnection.as_ref().is_some_and(|lost| !lost.is_database_down);
        self.site.link == Link::Service && is_engine_gone && !is_read_only
    }

    pub(super) fn new_id(&mut self) -> Id {
        self.last_id += 1;
        Id(self.last_id)
    }

    /// The name by which the header and the dialogs tell one site from another.
    pub(super) fn site_name(&self) -> String {
        if self.site.is_demo {
            return "sample machines".into();
        }

        let mut parts = Vec::new();
        if self.site.profile != "default" {
            parts.push(self.site.profile.as_str());
        }
        if let Link::Remote(server) = &self.site.link {
            parts.push(server);
        } else if let Some(controller) = self.status.as_ref().and_then(|status| status.controller.as_ref()) {
            parts.push(&controller.name);
        }

        if parts.is_empty() {
            return "this machine".into();
        }
        parts.join(" · ")
    }
}

fn clock_skew(engine_time: Timestamp, our_time: Timestamp) -> SignedDuration {
    let skew = engine_time.duration_since(our_time);
    if skew.as_secs().abs() <= IGNORED_SKEW_SECONDS {
        return SignedDuration::ZERO;
    }
    skew
}
