//! What each command of the key table does, and whether it can be done now.

use strum::VariantArray;
use tui_input::Input;

use super::app::{App, HostSource, Link, Overlay, Screen, Timeline};
use super::dialog::{Action, Aim, Dialog, Target};
use super::event::{Effect, Id, Leave, Tag};
use super::focus::Hindrance;
use super::input::{Prompt, Purpose};
use super::keys::{Binding, Command, Key, Motion, Place};
use super::pager::Pager;
use super::style::Tone;
use super::sync::{Feed, List};
use super::table::Sort;
use super::views::View;
use crate::domain::access::Role;
use crate::domain::callback::CallbackId;
use crate::domain::health::Level;
use crate::domain::job::JobId;
use crate::domain::text::{clipped, counted, printable};
use crate::domain::{Problem, Result};
use crate::protocol::{FindLastJob, LogQuery, Reply};

const NO_JOB: &str = "no job has run for it";

const PAN_COLUMNS: usize = 16;
/// Going from callback to job to host and round again must not pile screens up for ever.
const DEEPEST_STACK: usize = 8;

impl App {
    /// The engine enforces this too. Asking here only spares the operator a dialog that cannot work.
    pub(super) fn permission(&self, binding: &Binding) -> Result<(), Hindrance> {
        match &self.status {
            _ if binding.needs == Role::Viewer => Ok(()),
            _ if binding.command == Command::TakeOver && self.may_take_over() => Ok(()),
            Some(_) if self.lost.is_some() => {
                Err("the engine cannot be reached, so nothing can be done for now".into())
            }
            Some(status) => status.actor.require(binding.needs).map_err(|problem| problem.message),
            None => Err("still connecting".into()),
        }
    }

    /// Whether the key bar offers it.
    pub(super) fn is_useful(&self, binding: &Binding) -> bool {
        let has_rows = self.list().is_some_and(|(table, _)| table.tally().shown > 0);
        let is_narrowed = self
            .list()
            .is_some_and(|(table, _)| table.tally().marked > 0 || !table.filter_text().is_empty());
        let useful = match binding.command {
            command @ (Command::Approve | Command::Deny | Command::Relaunch | Command::Cancel | Command::Purge) => {
                self.has_targets(command)
            }
            Command::PauseType => self.place() == Place::Types && has_rows,
            Command::EditConfig => !matches!(self.site.link, Link::Remote(_)),
            Command::TakeOver => self.may_take_over(),
            Command::Open | Command::Mark => has_rows,
            Command::Output => {
                self.place() != Place::Jobs && (self.related_job().is_some() || self.focused_host().is_some())
            }
            Command::Timeline => self.place() != Place::Callbacks && self.related_callback().is_some(),
            Command::Host => self.focused_host_name().is_some(),
            Command::Match { .. } => matches!(self.stack.last(), Some(Screen::Output(pager)) if pager.search.is_some()),
            Command::Back => is_narrowed || !self.stack.is_empty(),
            _ => true,
        };
        useful && !binding.label.is_empty() && self.permission(binding).is_ok()
    }

    pub(super) fn run(&mut self, command: Command, key: Key) -> Result<(), Hindrance> {
        use Command::*;
        match command {
            Approve | Deny | Relaunch | Cancel | Purge | PauseType | PauseAll => {
                let (action, targets, left_out) = self.targets(command)?;
                self.open_dialog(action, targets, left_out);
            }
            EditConfig => match &self.site.link {
                Link::Remote(server) => return Err(format!("the config is on {server}; edit it there")),
                Link::Own | Link::Attached | Link::Service => self.effects.push(Effect::EditConfig),
            },
            TakeOver => self.offer_to_take_over()?,
            Open => self.open_row()?,
            Output => self.open_output()?,
            Timeline => self.open_related_timeline()?,
            Host => self.open_hosts(HostSource::Search(
                self.focused_host_name().ok_or("there is no one host here")?.to_owned(),
            )),
            Refusals => {
                let list = List::new(self.new_id());
                self.push(Screen::Refusals(list));
            }
            Filter => self.prompt(
                Purpose::Filter,
                self.list()
                    .map(|(table, _)| table.filter_text().to_owned())
                    .unwrap_or_default(),
            ),
            Search => self.prompt(Purpose::Search, String::new()),
            Find => self.prompt(Purpose::Find, String::new()),
            Mark | MarkAll | Sort | Reverse => self.arrange_list(command),
            Follow | Match { .. } | Failure { .. } | Wrap | Pan { .. } | Save => self.steer_pager(command)?,
            Move(motion) => self.travel(motion),
            Copy => self.copy()?,
            View => {
                let digit = if let Key::Char(c) = key { c.to_digit(10) } else { None };
                self.show_view(digit.map_or(0, |digit| digit as usize - 1));
            }
            NextView { backwards } => self.show_view(
                self.view as usize
                    + if backwards {
                        super::views::View::VARIANTS.len() - 1
                    } else {
                        1
                    },
            ),
            Refresh => self.list_mut().into_iter().for_each(|(_, feed)| feed.force()),
            Profile if self.site.is_demo || self.site.profiles.len() < 2 => {
                return Err("there is no other profile; make one with `hostgate login URL --profile NAME`".into());
            }
            Profile => {
                let cursor = self
                    .site
                    .profiles
                    .iter()
                    .position(|name| *name == self.site.profile)
                    .unwrap_or_default();
                self.overlay = Some(Overlay::Profiles { cursor });
            }
            Back => self.go_back(),
            Help => self.overlay = Some(Overlay::Help { scroll: 0 }),
            Quit => self.leave(Leave::Quit),
            Confirm | ChooseType { .. } | Reason | FailedHosts | Dismiss => {}
        }
        Ok(())
    }

    fn open_dialog(&mut self, action: Action, targets: Vec<Target>, left_out: usize) {
        let is_aimed_at_rows = targets.iter().all(|target| target.aim != Aim::Implied);
        let hidden = self
            .list()
            .filter(|_| is_aimed_at_rows)
            .map_or(0, |(table, _)| table.hidden_marks());
        self.overlay = Some(Overlay::Dialog(Dialog::new(
            self.new_id(),
            action,
            targets,
            left_out,
            hidden,
        )));
        self.advance_dialog();
    }

    pub(super) fn leave(&mut self, leave: Leave) {
        let running = self
            .status
            .as_ref()
            .filter(|_| self.site.link == Link::Own)
            .map_or(0, |status| status.counts.local_jobs);
        if running == 0 {
            return self.effects.push(Effect::Leave(leave));
        }
        let name = format!("and interrupt {}", counted(running as usize, "local job"));
        let detail =
            "The engine stops with this console. What it runs will be failed as interrupted, and not rerun unasked."
                .into();
        self.open_dialog(Action::Leave(leave), vec![Target::new(Aim::Implied, name, detail)], 0);
    }

    fn offer_to_take_over(&mut self) -> Result<(), Hindrance> {
        if !self.may_take_over() {
            return Err(
                "there is nothing to take over; this is for when the service on this machine has stopped".into(),
            );
        }

        let detail = "The engine will run in this console. Until you quit it, the service cannot start and a backup \
                      cannot be restored.";
        let target = Target::new(Aim::Implied, "from the service".into(), detail.into());
        self.open_dialog(Action::Leave(Leave::TakeOver), vec![target], 0);
        Ok(())
    }

    fn prompt(&mut self, purpose: Purpose, text: String) {
        self.overlay = Some(Overlay::Prompt(Prompt {
            purpose,
            input: Input::new(text),
        }));
    }

    fn show_view(&mut self, index: usize) {
        self.view = View::VARIANTS[index % View::VARIANTS.len()];
        // Whoever comes back to a broken type has likely just mended it.
        if self.view == View::Types && self.types.table.all().iter().any(|row| row.health != Level::Ok) {
            self.types.feed.force();
        }
        self.stack.clear();
    }

    fn push(&mut self, screen: Screen) {
        if self.stack.len() == DEEPEST_STACK {
            self.stack.remove(0);
        }
        self.stack.push(screen);
    }

    fn go_back(&mut self) {
        match self.list_mut() {
            Some((table, _)) if table.tally().marked > 0 => table.clear_marks(),
            Some((table, _)) if !table.filter_text().is_empty() => self.set_filter(""),
            _ => drop(self.stack.pop()),
        }
    }

    pub(super) fn open_hosts(&mut self, source: HostSource) {
        let list = List::new(self.new_id());
        self.push(Screen::Hosts(source, list));
    }

    fn open_timeline(&mut self, callback: CallbackId) {
        let feed = Feed::new(self.new_id());
        self.push(Screen::Timeline(Timeline {
            feed,
            callback,
            detail: None,
            scroll: 0,
        }));
    }

    fn open_related_timeline(&mut self) -> Result<(), Hindrance> {
        let is_host = matches!(self.place(), Place::Hosts | Place::Cleanup);
        match (self.related_callback(), self.focused_host_name()) {
            (Some(callback), _) => self.open_timeline(callback),
            // Its callback may be among the older ones, which a filter pages in.
            (None, Some(name)) if is_host && self.callbacks.feed.next.is_some() => {
                let filter = format!("host:\"{name}\"");
                self.show_view(View::Callbacks as usize);
                self.set_filter(&filter);
            }
            (None, _) => return Err("this did not come from a callback, so it has no timeline".into()),
        }
        Ok(())
    }

    fn open_output(&mut self) -> Result<(), Hindrance> {
        match (self.related_job(), self.focused_host()) {
            (Some(job), _) => self.show_output(job),
            (None, Some((list, host))) => self.ask(Tag::LastJob(list), FindLastJob { host }),
            (None, None) => return Err(NO_JOB.into()),
        }
        Ok(())
    }

    fn show_output(&mut self, job: JobId) {
        let pager = Pager::new(self.new_id(), job, self.jobs.table.get(&job).cloned());
        self.push(Screen::Output(pager));
    }

    /// The answer is dropped if the operator has left that list meanwhile.
    pub(super) fn take_last_job(&mut self, list: Id, reply: Result<Reply>) {
        if self.focused_host().is_none_or(|(shown, _)| shown != list) {
            return;
        }
        match reply {
            Ok(Reply::FindLastJob(found)) if let Some(job) = *found => self.show_output(job),
            Ok(_) => self.tell(Err(Problem::not_found(NO_JOB))),
            Err(problem) => self.tell(Err(problem)),
        }
    }

    fn open_row(&mut self) -> Result<(), Hindrance> {
        let (table, _) = self
            .list()
            .filter(|(table, _)| table.tally().shown > 0)
            .ok_or("there is no row to open")?;
        let facts = table.facts(&self.clock);
        match (self.place(), self.inventories.table.current()) {
            (Place::Callbacks, _) => self.open_related_timeline()?,
            (Place::Jobs, _) => self.open_output()?,
            (Place::Inventories, Some(row)) => {
                self.open_hosts(HostSource::Inventory {
                    id: row.summary.id.clone(),
                    name: row.summary.inventory.name.clone(),
                });
            }
            (place, _) => {
                let name = if place == Place::Types {
                    self.focused_type().map(String::as_str)
                } else {
                    self.focused_host_name()
                };
                self.push(Screen::Facts {
                    title: name.unwrap_or("details").to_owned(),
                    facts,
                    scroll: 0,
                });
            }
        }
        Ok(())
    }

    fn arrange_list(&mut self, command: Command) {
        let width = self.size.0;
        let Some((table, _)) = self.list_mut() else { return };
        let sort = table.sort();
        match command {
            Command::Mark => table.toggle_mark(),
            Command::MarkAll => table.toggle_all_marks(),
            Command::Reverse => table.set_sort(Sort {
                reversed: !sort.reversed,
                ..sort
            }),
            _ => {
                // After the last column on the screen comes the view's own order again.
                let mut later = sort.column.map_or(0, |at| at + 1)..table.columns().len();
                table.set_sort(Sort {
                    column: later.find(|at| table.columns()[*at].from_width <= width),
                    reversed: false,
                });
            }
        }
    }

    fn steer_pager(&mut self, command: Command) -> Result<(), Hindrance> {
        let area = self.pager_area();
        let Some(Screen::Output(pager)) = self.stack.last_mut() else {
            return Ok(());
        };
        match command {
            Command::Follow => pager.toggle_follow(area),
            Command::Match { backwards } => pager.hunt(
                LogQuery::Text(pager.search.clone().ok_or("press / to search first")?),
                backwards,
                area,
            ),
            Command::Failure { backwards } => pager.hunt(LogQuery::FailedTask, backwards, area),
            Command::Wrap => (pager.wrapping, pager.pan) = (!pager.wrapping, 0),
            Command::Pan { .. } if pager.wrapping => {
                return Err("lines are wrapped; press w to scroll sideways instead".into());
            }
            Command::Pan { right } => {
                pager.pan = if right {
                    pager.pan + PAN_COLUMNS
                } else {
                    pager.pan.saturating_sub(PAN_COLUMNS)
                }
            }
            _ => {
                self.effects.push(Effect::SaveLog(pager.job));
                self.say(Tone::Busy.text("saving…"));
            }
        }
        Ok(())
    }

    fn travel(&mut self, motion: Motion) {
        let (area, page, last) = (self.pager_area(), self.list_page(), self.last_page_scroll());
        if let Some((table, feed)) = self.list_mut() {
            table.move_cursor(motion, page);
            feed.pages_allowed = feed
                .pages_allowed
                .max(matches!(motion, Motion::Down | Motion::PageDown | Motion::Bottom).into());
        }
        match self.stack.last_mut() {
            Some(Screen::Output(pager)) => pager.scroll(motion, area),
            Some(Screen::Timeline(Timeline { scroll, .. }) | Screen::Facts { scroll, .. }) => {
                *scroll = motion.apply(*scroll, area.1, last)
            }
            _ => {}
        }
    }

    fn copy(&mut self) -> Result<(), Hindrance> {
        let text = match (self.list(), self.stack.last()) {
            (Some((table, _)), _) => table.copy_text(),
            (_, Some(Screen::Output(pager))) => pager.job.to_string(),
            (_, Some(Screen::Facts { facts, .. })) => facts
                .iter()
                .map(|(label, value)| format!("{label}: {}\n", value.text))
                .collect(),
            _ => self
                .focused_callback()
                .map(super::table::Item::copy_text)
                .unwrap_or_default(),
        };
        // What is copied gets pasted into a shell, so it carries no control codes.
        let lines: Vec<_> = text.lines().map(printable).collect();
        let what = match lines.as_slice() {
            [] => return Err("there is nothing to copy".into()),
            [only] => clipped(only, 60),
            many => counted(many.len(), "line"),
        };
        self.effects.push(Effect::Copy(lines.join("\n")));
        self.say(Tone::Good.text(format!("copied {what}")));
        Ok(())
    }
}
