//! Runs each command, and says whether it is allowed and worth offering right now.

use super::app::{App, Link, Overlay};
use super::dialog::{Action, Selection};
use super::event::{Effect, Leave, Tag};
use super::keys::{Binding, Command, Group, Motion, PagerCommand};
use super::list::OnAllMatches;
use super::navigation::Screen;
use super::palette::Palette;
use super::style::Tone;
use super::table::Sort;
use super::view::View;
use super::views::callbacks::Callbacks;
use super::views::found::Found;
use super::views::job_details::JobDetails;
use super::views::report;
use super::views::results::Results;
use crate::domain::access::Role;
use crate::domain::text::{clipped, counted, printable};
use crate::protocol::{AddNote, LogQuery, Subject};

/// Tells the operator why a key did nothing, and what to do instead.
pub type Hint = String;
pub type CommandResult = Result<(), Hint>;

const NO_LIST: &str = "this screen has no rows";

impl App {
    /// The engine checks roles too. This check only spares the operator a dialog that cannot work.
    pub(super) fn check_permission(&self, binding: &Binding) -> CommandResult {
        if binding.is_local_only
            && let Link::Remote(server) = &self.site.link
        {
            return Err(format!("the config is on {server}; edit it there"));
        }
        if binding.needs == Role::Viewer {
            return Ok(());
        }
        if binding.command == Command::TakeOver && self.may_take_over() {
            return Ok(());
        }

        let Some(status) = &self.status else {
            return Err("the console is still connecting; try again in a moment".into());
        };
        match &self.disconnection {
            Some(refusal) if refusal.is_refusal => return Err(refusal.reason.clone()),
            Some(_) => return Err("the engine cannot be reached; try again once the console reconnects".into()),
            None => {}
        }
        status.actor.require(binding.needs).map_err(|problem| problem.message)
    }

    pub(super) fn is_in_key_bar(&self, binding: &Binding) -> bool {
        let is_help_only = self
            .list()
            .is_some_and(|list| list.info().help_only.contains(&binding.command));

        !binding.label.is_empty()
            && !is_help_only
            && !self.settings.keymap.keys_of(binding).is_empty()
            && self.check_permission(binding).is_ok()
            && self.is_useful(binding.command)
    }

    /// Whether `command` would do something on this screen, with the cursor where it is.
    fn is_useful(&self, command: Command) -> bool {
        let table = self.table();
        match command {
            Command::Approve
            | Command::Deny
            | Command::Relaunch
            | Command::Cancel
            | Command::Release
            | Command::Acknowledge => self.has_targets(command),
            Command::StopType => self.focused_type().is_some(),
            Command::Close => self.stack.is_empty(),
            Command::Open | Command::Mark | Command::PauseType => table.is_some_and(|table| table.counts().shown > 0),
            Command::TakeOver => self.may_take_over(),
            Command::Output => self.focus().host_id.is_some() || self.related_job().is_some(),
            Command::Results | Command::JobDetails => self.related_job().is_some(),
            Command::Timeline => self.related_callback().is_some(),
            Command::Host => self.focus().host_name.is_some(),
            Command::Pager(PagerCommand::Match(_)) => self.pager().is_some_and(|pager| pager.search_text.is_some()),
            Command::Back => {
                let can_clear = table.is_some_and(|table| table.counts().marked > 0 || !table.filter_text().is_empty());
                can_clear || !self.stack.is_empty()
            }
            Command::Custom(custom) => (custom.is_useful)(self),
            _ => true,
        }
    }

    pub(super) fn run_binding(&mut self, binding: &Binding, command: Command) -> CommandResult {
        self.check_permission(binding)?;

        if binding.group == Group::Act && self.list().is_some_and(|list| list.is_waiting_for_all_matches()) {
            return Err("the matching rows are still being read; try again in a moment".into());
        }
        self.run_command(command)
    }

    pub(super) fn run_command(&mut self, command: Command) -> CommandResult {
        match command {
            Command::Approve
            | Command::Deny
            | Command::Relaunch
            | Command::Cancel
            | Command::Release
            | Command::Acknowledge
            | Command::StopType
            | Command::PauseType
            | Command::PauseAll => self.open_dialog(self.selection_for(command)?),
            Command::Note => self.ask_for_note()?,
            Command::TakeOver => self.offer_to_take_over()?,

            Command::Open => self.open_row()?,
            Command::Output => self.open_output()?,
            Command::Timeline => self.open_timeline()?,
            Command::Host => self.open_host()?,
            Command::Results => self.open_view(Results(self.require_related_job()?)),
            Command::JobDetails => self.open_view(JobDetails(self.require_related_job()?)),
            Command::FindHost => self.ask_question(
                "find",
                "a name, address or MAC, among all hosts and callbacks",
                |app, text| {
                    app.open_view(Found(text.into()));
                    Ok(())
                },
            ),
            Command::Report => report::open(self)?,
            Command::OpenLink => self.open_link()?,
            Command::CopyLink => self.copy_link()?,
            Command::Palette => self.overlay = Some(Overlay::Palette(Palette::default())),
            Command::Mouse => self.toggle_mouse(),
            Command::ShowTab(index) => self.show_tab(index),
            Command::CycleTab(direction) => self.cycle_tab(direction),
            Command::Profile => self.open_profile_menu()?,
            Command::Help => self.overlay = Some(Overlay::Help { scroll: 0 }),
            Command::Back => self.go_back(),
            Command::Close if !self.stack.is_empty() => drop(self.stack.pop()),
            Command::Close | Command::Quit => self.leave(Leave::Quit),

            Command::Mark => self.table_mut().ok_or(NO_LIST)?.toggle_mark(),
            Command::MarkAll => self.run_on_all_matches(OnAllMatches::Mark)?,
            Command::Export => self.run_on_all_matches(OnAllMatches::Export)?,
            Command::Filter => self.open_filter_prompt(),
            Command::Since => self.ask_for_period()?,
            Command::Sort => self.sort_by_next_column(),
            Command::Reverse => self.reverse_sort(),
            Command::Move(motion) => self.move_by(motion),
            Command::Copy => self.copy()?,
            Command::Refresh => self.refresh_list(),

            Command::Pager(command) => self.run_pager_command(command)?,
            Command::Custom(custom) => (custom.run)(self)?,
            // An open dialog or form handles its own keys, in `dialog/input.rs` or `form/input.rs`.
            Command::Dialog(_) | Command::Form(_) => {}
        }
        Ok(())
    }

    /// Asks first if leaving would stop the engine while it runs local jobs, or while machines wait for it.
    pub(super) fn leave(&mut self, leave: Leave) {
        let counts = self.status.as_ref().map(|status| status.counts).unwrap_or_default();
        let waiting = if self.site.is_demo {
            0
        } else {
            counts.pending + counts.queued
        };
        // On a screen that is too small for the question, nobody could answer it.
        let has_nothing_to_ask = counts.local_jobs == 0 && (waiting == 0 || self.is_too_small());
        if self.site.link != Link::Own || has_nothing_to_ask {
            self.effects.push(Effect::Leave(leave));
            return;
        }

        let mut object = format!("with {} waiting", counted(waiting as usize, "machine"));
        let mut detail =
            "The engine runs in this console and stops with it. Until hostgate runs again, no machine can \
                          call and nothing is launched. The queue is kept."
                .to_owned();
        if counts.local_jobs > 0 {
            object = format!("and interrupt {}", counted(counts.local_jobs as usize, "local job"));
            detail += " Its local jobs will fail as interrupted, and will not run again unless you relaunch them.";
        }
        self.open_dialog(Selection::without_rows(Action::Leave(leave), &object, &detail));
    }

    fn ask_for_note(&mut self) -> CommandResult {
        let focus = self.focus();
        let subject = focus
            .callback_id
            .map(Subject::Callback)
            .or(focus.job.map(|row| Subject::Job(row.job.id)));
        let subject = subject.ok_or("a note goes on a callback or a job, and this row is neither")?;

        self.awaits_pause = true;
        self.ask_question(
            &format!("note on {subject}"),
            "for its timeline and the shift's report",
            move |app, text| {
                app.require_pause()?;
                app.ask(
                    Tag::Done,
                    AddNote {
                        subject,
                        text: text.into(),
                    },
                );
                Ok(())
            },
        );
        Ok(())
    }

    fn offer_to_take_over(&mut self) -> CommandResult {
        if !self.may_take_over() {
            return Err("there is nothing to take over; T works only after the local service has stopped".into());
        }

        let detail = "The engine will run in this console. Until you quit it, the service cannot start and a backup \
                      cannot be restored.";
        let action = Action::Leave(Leave::TakeOver);
        self.open_dialog(Selection::without_rows(action, "from the service", detail));
        Ok(())
    }

    fn open_profile_menu(&mut self) -> CommandResult {
        let site = &self.site;
        if site.is_demo || site.profiles.len() < 2 {
            return Err("there is no other profile; make one with `hostgate login URL --profile NAME`".into());
        }

        let cursor = site.profiles.iter().position(|name| *name == site.profile).unwrap_or(0);
        self.overlay = Some(Overlay::Profiles { cursor });
        Ok(())
    }

    fn refresh_list(&mut self) {
        if let Some(list) = self.list_mut() {
            list.fetch_mut().force();
        }
    }

    /// After the last column that the screen shows, the sort returns to the view's default order.
    fn sort_by_next_column(&mut self) {
        let screen_width = self.size.width;
        let Some(table) = self.table_mut() else { return };

        let columns = table.columns();
        let first_candidate = table.sort().column.map_or(0, |index| index + 1);
        let can_sort = |index: &usize| columns[*index].is_shown_at(screen_width) && !columns[*index].is_optional;
        let column = (first_candidate..columns.len()).find(can_sort);
        table.set_sort(Sort {
            column,
            reversed: false,
        });
    }

    fn reverse_sort(&mut self) {
        let Some(table) = self.table_mut() else { return };
        let mut sort = table.sort();
        sort.reversed = !sort.reversed;
        table.set_sort(sort);
    }

    fn move_by(&mut self, motion: Motion) {
        let page_rows = self.list_page_rows();
        if let Some(list) = self.list_mut() {
            list.table_mut().move_cursor(motion, page_rows);
            if matches!(motion, Motion::Down | Motion::PageDown | Motion::Bottom) {
                let fetch = list.fetch_mut();
                fetch.pages_allowed = fetch.pages_allowed.max(1);
            }
            return;
        }

        let viewport = self.viewport();
        let max_scroll = self.max_page_scroll();
        let scroll = match self.stack.last_mut() {
            Some(Screen::Output(pager)) => return pager.scroll(motion, viewport),
            Some(Screen::Timeline(timeline)) => &mut timeline.scroll,
            Some(Screen::Details(details)) => &mut details.scroll,
            Some(Screen::List(_)) | None => return,
        };
        *scroll = motion.apply(*scroll, viewport.height, max_scroll);
    }

    fn run_pager_command(&mut self, command: PagerCommand) -> CommandResult {
        let viewport = self.viewport();
        let [search_key, wrap_key] =
            [PagerCommand::Search, PagerCommand::Wrap].map(|other| self.key_for(Command::Pager(other)));
        let Some(pager) = self.pager_mut() else {
            return Ok(());
        };

        match command {
            PagerCommand::Follow => pager.toggle_follow(viewport),
            PagerCommand::Search => self.ask_question("/", "text to look for in the whole output", |app, text| {
                let viewport = app.viewport();
                if let Some(pager) = app.pager_mut() {
                    pager.search_for_text(text.into(), viewport);
                }
                Ok(())
            }),
            PagerCommand::Match(direction) => {
                let text = pager
                    .search_text
                    .clone()
                    .ok_or_else(|| format!("press {search_key} to search first"))?;
                pager.search(LogQuery::Text(text), direction, viewport);
            }
            PagerCommand::Failure(direction) => pager.search(LogQuery::FailedTask, direction, viewport),
            PagerCommand::Wrap => pager.toggle_wrap(),
            PagerCommand::Pan(_) if pager.is_wrapping => {
                return Err(format!(
                    "lines are wrapped; press {wrap_key} to scroll sideways instead"
                ));
            }
            PagerCommand::Pan(direction) => pager.pan(direction),
            PagerCommand::Save => {
                let job = pager.job;
                self.effects.push(Effect::SaveLog(job));
                self.flash(Tone::Busy.text("saving…"));
            }
        }
        Ok(())
    }

    fn copy(&mut self) -> CommandResult {
        let text = self.text_to_copy().unwrap_or_default();

        // The operator will paste this into a shell, so it must hold no control codes.
        let lines: Vec<_> = text.lines().map(printable).collect();
        let summary = match lines.as_slice() {
            [] => return Err("there is nothing to copy".into()),
            [only] => clipped(only, 60),
            many => counted(many.len(), "line"),
        };

        self.effects.push(Effect::Copy(lines.join("\n")));
        self.flash(Tone::Good.text(format!("copied {summary}")));
        Ok(())
    }

    fn text_to_copy(&self) -> Option<String> {
        match self.stack.last() {
            None | Some(Screen::List(_)) => self.table().map(|table| table.copy_text()),
            Some(Screen::Timeline(timeline)) => timeline.row().map(Callbacks::copy_text),
            Some(Screen::Output(pager)) => Some(pager.job.to_string()),
            Some(Screen::Details(details)) => {
                let facts = details.facts.iter();
                Some(
                    facts
                        .map(|fact| format!("{}: {}\n", fact.label, fact.value.text))
                        .collect(),
                )
            }
        }
    }
}
