//! Tracks which screen is shown, and moves between tabs and the screens that open on top of them.

use super::app::App;
use super::commands::CommandResult;
use super::event::{Id, Tag};
use super::keys::{self, Direction, KeyContext};
use super::list::{AnyList, List};
use super::pager::Pager;
use super::style::Fact;
use super::table::AnyTable;
use super::timeline::Timeline;
use super::view::View;
use super::views::callbacks::Callbacks;
use super::views::hosts::Hosts;
use super::views::nodes::Nodes;
use crate::domain::job::JobId;
use crate::domain::{Problem, Result};
use crate::protocol::{FindLastJob, JobRow, Reply};

const NO_JOB: &str = "no job has run for this host, so there is no output to show";
/// An operator can go from callback to job to host and round again, so the stack needs a limit.
const MAX_STACK_DEPTH: usize = 8;

/// A screen that is open on top of a tab.
pub enum Screen {
    List(Box<dyn AnyList>),
    Timeline(Timeline),
    Details(Details),
    Output(Pager),
}

/// A page with all facts about one row.
pub struct Details {
    pub title: String,
    pub facts: Vec<Fact>,
    pub scroll: usize,
}

/// What is on the screen.
impl App {
    /// The list on the screen, if it shows one.
    pub(super) fn list(&self) -> Option<&dyn AnyList> {
        match self.stack.last() {
            None => Some(self.tabs[self.current_tab].as_ref()),
            Some(Screen::List(list)) => Some(list.as_ref()),
            Some(_) => None,
        }
    }

    pub(super) fn list_mut(&mut self) -> Option<&mut dyn AnyList> {
        match self.stack.last_mut() {
            None => Some(self.tabs[self.current_tab].as_mut()),
            Some(Screen::List(list)) => Some(list.as_mut()),
            Some(_) => None,
        }
    }

    pub(super) fn table(&self) -> Option<&dyn AnyTable> {
        self.list().map(AnyList::table)
    }

    pub(super) fn table_mut(&mut self) -> Option<&mut dyn AnyTable> {
        self.list_mut().map(AnyList::table_mut)
    }

    /// The list of view `V`: the one on the screen, or else the one in its tab.
    pub(super) fn list_of<V: View>(&self) -> Option<&List<V>> {
        let tabs = self.tabs.iter().map(Box::as_ref);
        self.list().into_iter().chain(tabs).find_map(|list| list.downcast())
    }

    /// The list on the screen, if it is of view `V`.
    pub(super) fn shown_list_mut<V: View>(&mut self) -> Option<&mut List<V>> {
        self.list_mut()?.downcast_mut()
    }

    pub(super) fn all_lists_mut(&mut self) -> impl Iterator<Item = &mut Box<dyn AnyList>> {
        let stacked = self.stack.iter_mut().filter_map(|screen| match screen {
            Screen::List(list) => Some(list),
            _ => None,
        });
        self.tabs.iter_mut().chain(stacked)
    }

    /// The job output on the screen, if it shows one.
    pub(super) fn pager(&self) -> Option<&Pager> {
        match self.stack.last() {
            Some(Screen::Output(pager)) => Some(pager),
            _ => None,
        }
    }

    pub(super) fn pager_mut(&mut self) -> Option<&mut Pager> {
        match self.stack.last_mut() {
            Some(Screen::Output(pager)) => Some(pager),
            _ => None,
        }
    }

    /// The keys of the screen under any overlay.
    pub(super) fn key_context(&self) -> KeyContext {
        match self.stack.last() {
            None => self.tabs[self.current_tab].info().key_context,
            Some(Screen::List(list)) => list.info().key_context,
            Some(Screen::Timeline(_)) => keys::TIMELINE,
            Some(Screen::Details(_)) => keys::DETAILS,
            Some(Screen::Output(_)) => keys::OUTPUT,
        }
    }
}

/// Going to another screen.
impl App {
    pub(super) fn show_tab(&mut self, index: usize) {
        let Some(list) = self.tabs.get_mut(index) else { return };
        list.handle_return();
        self.current_tab = index;
        self.stack.clear();
    }

    pub(super) fn cycle_tab(&mut self, direction: Direction) {
        self.show_tab(direction.cycle(self.current_tab, self.tabs.len()));
    }

    fn show_tab_of<V: View>(&mut self) {
        if let Some(index) = self.tabs.iter().position(|list| list.downcast::<V>().is_some()) {
            self.show_tab(index);
        }
    }

    /// An operator who has looked into a row, or acted on it, expects to find the cursor on it afterwards.
    pub(super) fn pin_cursor(&mut self) {
        if let Some(table) = self.table_mut() {
            table.pin_cursor();
        }
    }

    fn push_screen(&mut self, screen: Screen) {
        self.pin_cursor();
        if self.stack.len() == MAX_STACK_DEPTH {
            self.stack.remove(0);
        }
        self.stack.push(screen);
    }

    /// Clears the marks, or else the filter, or else closes the screen.
    pub(super) fn go_back(&mut self) {
        match self.table_mut() {
            Some(table) if table.counts().marked > 0 => table.clear_marks(),
            Some(table) if !table.filter_text().is_empty() => self.set_filter(""),
            _ => drop(self.stack.pop()),
        }
    }

    /// Opens a view on top of the current screen.
    pub(super) fn open_view(&mut self, view: impl View) {
        let list = List::boxed(self.new_id(), view);
        self.push_screen(Screen::List(list));
    }

    pub(super) fn open_row(&mut self) -> CommandResult {
        match self.list() {
            Some(list) if list.table().counts().shown > 0 => (list.info().open)(self),
            _ => Err("there is no row to open".into()),
        }
    }

    /// Opens a page with the facts about the row under the cursor.
    pub(super) fn open_details(&mut self) {
        let Some(table) = self.table() else { return };
        let name = self.focus().host_name.or(self.focused_type());

        let details = Details {
            title: name.unwrap_or("details").to_owned(),
            facts: table.facts(&self.clock),
            scroll: 0,
        };
        self.push_screen(Screen::Details(details));
    }

    pub(super) fn open_host(&mut self) -> CommandResult {
        if let Some(handover) = self.related_callback_row().and_then(|row| row.handover.as_ref())
            && let Some(name) = handover.made_host()
        {
            self.open_view(Hosts::Lasting {
                inventory: handover.inventory.clone(),
                name: name.to_owned(),
            });
            return Ok(());
        }

        let name = self
            .focus()
            .host_name
            .ok_or("there is no host to show here; choose a row that names one")?;
        self.open_view(Hosts::Matching(name.to_owned()));
        Ok(())
    }

    pub(super) fn open_timeline(&mut self) -> CommandResult {
        if let Some(callback) = self.related_callback() {
            let timeline = Timeline::new(self.new_id(), callback);
            self.push_screen(Screen::Timeline(timeline));
            return Ok(());
        }

        // The host's callback may be among those that are not loaded yet. A filter finds it.
        let has_older_callbacks = self
            .list_of::<Callbacks>()
            .is_some_and(|list| list.table.all().len() < list.table.counts().all);
        if has_older_callbacks && let Some(name) = self.focus().inventory_host_name() {
            let filter = format!("host:\"{name}\"");
            self.show_tab_of::<Callbacks>();
            self.set_filter(&filter);
            return Ok(());
        }

        Err("there is no timeline, because no callback belongs to this row".into())
    }

    pub(super) fn open_output(&mut self) -> CommandResult {
        if let Some(job) = self.related_job() {
            self.open_output_of(job);
            return Ok(());
        }

        // The host's backend may know of a job that hostgate did not start.
        let host = self.focus().host_id.ok_or(NO_JOB)?.to_owned();
        let list = self.list().ok_or(NO_JOB)?.fetch().id;
        self.ask(Tag::LastJob(list), FindLastJob { host });
        Ok(())
    }

    fn open_output_of(&mut self, job: JobId) {
        self.open_job(job, self.loaded_job(job).cloned());
    }

    /// Opens a job's output. A workflow has none of its own, and opens as its nodes.
    pub(super) fn open_job(&mut self, job: JobId, row: Option<JobRow>) {
        if let Some(row) = row.as_ref().filter(|row| row.job.is_workflow()) {
            let name = row.job.name.clone();
            return self.open_view(Nodes { workflow: job, name });
        }

        let pager = Pager::new(self.new_id(), job, row);
        self.push_screen(Screen::Output(pager));
    }

    pub(super) fn handle_last_job_reply(&mut self, asking_list: Id, reply: Result<Reply>) {
        let is_still_shown = self.list().is_some_and(|list| list.fetch().id == asking_list);
        if !is_still_shown || self.focus().host_id.is_none() {
            return;
        }

        match reply {
            Ok(Reply::FindLastJob(found)) if let Some(job) = *found => self.open_output_of(job),
            Ok(_) => self.tell(Err(Problem::not_found(NO_JOB))),
            Err(problem) => self.tell(Err(problem)),
        }
    }
}
