//! Says what the operator is pointing at, so that one command works on every screen.

use super::app::App;
use super::commands::Hint;
use super::links::WebPage;
use super::navigation::Screen;
use super::table::AnyTable;
use super::views::callbacks::Callbacks;
use super::views::jobs::Jobs;
use crate::domain::callback::CallbackId;
use crate::domain::job::JobId;
use crate::protocol::{CallbackRow, JobRow};

/// What a row or a page is about. Fill in the fields that apply.
#[derive(Clone, Copy, Default)]
pub struct Focus<'a> {
    /// The callback to approve, deny, relaunch or cancel.
    pub callback: Option<&'a CallbackRow>,
    /// The job to relaunch or cancel, and whose output to open.
    pub job: Option<&'a JobRow>,
    /// The job whose output to open, where its row is not at hand.
    pub job_id: Option<JobId>,
    /// The callback whose timeline to open.
    pub callback_id: Option<CallbackId>,
    pub host_name: Option<&'a str>,
    /// Set for a host in an inventory. Its backend can then be asked which job last ran on it.
    pub host_id: Option<&'a str>,
    /// The type to pause or resume.
    pub server_type: Option<&'a str>,
    /// Its page in the controller's web UI, if that is not its job's or its host's.
    pub web_page: Option<WebPage<'a>>,
}

impl<'a> Focus<'a> {
    pub fn on_callback(row: &'a CallbackRow) -> Self {
        Self {
            callback: Some(row),
            callback_id: Some(row.id),
            host_name: Some(&row.host_name),
            server_type: row.server_type.as_deref(),
            ..Self::default()
        }
    }

    pub fn on_job(row: &'a JobRow) -> Self {
        let first_host = row.job.limit.split(',').next();
        Self {
            job: Some(row),
            callback_id: row.callback,
            server_type: row.server_type.as_deref(),
            host_name: first_host.filter(|name| !name.is_empty()),
            ..Self::default()
        }
    }

    pub fn on_host(id: &'a str, name: &'a str) -> Self {
        Self {
            host_id: Some(id),
            host_name: Some(name),
            ..Self::default()
        }
    }

    /// The host's name, if the row is a host in an inventory.
    pub fn inventory_host_name(self) -> Option<&'a str> {
        self.host_id.and(self.host_name)
    }
}

impl App {
    /// What the row under the cursor, or the open page, is about.
    pub(super) fn focus(&self) -> Focus<'_> {
        let focus = match self.stack.last() {
            None | Some(Screen::List(_)) => self.table().and_then(AnyTable::focus),
            Some(Screen::Timeline(timeline)) => timeline.row().map(Focus::on_callback),
            Some(Screen::Output(pager)) => self.loaded_job(pager.job).or(pager.row.as_deref()).map(Focus::on_job),
            Some(Screen::Details(_)) => None,
        };
        focus.unwrap_or_default()
    }

    /// The server type in focus, if the config has it.
    pub(super) fn focused_type(&self) -> Option<&str> {
        let name = self.focus().server_type?;
        let is_configured = self.status.as_ref()?.types.iter().any(|known| known == name);
        is_configured.then_some(name)
    }

    pub(super) fn loaded_job(&self, id: JobId) -> Option<&JobRow> {
        self.list_of::<Jobs>()?.table.get(&id)
    }

    /// The callback behind what is in focus. For a host, that is its latest callback among those that are loaded.
    pub(super) fn related_callback(&self) -> Option<CallbackId> {
        let focus = self.focus();
        if focus.callback_id.is_some() {
            return focus.callback_id;
        }

        let name = focus.inventory_host_name()?;
        let callbacks = self.list_of::<Callbacks>()?.table.all();
        callbacks
            .iter()
            .filter(|row| row.host_name == name || row.lasting_name() == Some(name))
            .map(|row| row.id)
            .max()
    }

    /// The related callback's row, if that is loaded.
    pub(super) fn related_callback_row(&self) -> Option<&CallbackRow> {
        let loaded = || self.list_of::<Callbacks>()?.table.get(&self.related_callback()?);
        self.focus().callback.or_else(loaded)
    }

    /// The job in focus, or else the latest job of the related callback.
    pub(super) fn related_job(&self) -> Option<JobId> {
        let focus = self.focus();
        if let Some(job) = focus.job.map(|row| row.job.id).or(focus.job_id) {
            return Some(job);
        }

        let row = self.related_callback_row()?;
        let waiting_workflow = || row.workflow_step.as_ref()?.jobs.first();
        row.jobs.last().or_else(waiting_workflow).copied()
    }

    pub(super) fn require_related_job(&self) -> Result<JobId, Hint> {
        self.related_job().ok_or_else(|| "no job has run for this row".into())
    }
}
