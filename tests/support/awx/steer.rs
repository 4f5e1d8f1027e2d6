//! What a test can do to the site, as its administrator and its other users would.

use std::time::Duration;

use jiff::SignedDuration;
use serde_json::{Value, json};

use super::behavior::{Pace, Saving};
use super::job::{Job, Kind, Order};
use super::routes::launch;
use super::state::State;
use super::{Behavior, Credential, FakeAwx, Host, Inventory, Outcome, OutsideJob, Settings, Template};

impl FakeAwx {
    pub fn configure(&self, change: impl FnOnce(&mut Settings)) {
        change(&mut self.state().settings);
    }

    /// Sets the controller's clock this far ahead, or behind if negative. Its `Date` header and every row show it.
    pub fn set_clock(&self, ahead: SignedDuration) {
        let mut state = self.state();
        state.clock_ahead = ahead;
        state.jobs.values_mut().for_each(|job| drop(job.final_row.take()));
    }

    /// Revokes every token. Basic authentication is a separate setting.
    pub fn revoke_tokens(&self) {
        self.state().valid_tokens.clear();
    }

    /// Revokes every token and returns a new one, which `token` gives from now on.
    pub fn replace_token(&self) -> String {
        let mut state = self.state();
        state.valid_tokens.clear();
        state.token = state.issue_token().1;
        state.token.clone()
    }

    /// The next object of any kind gets this id, and later ones count up from it.
    pub fn set_next_id(&self, id: u64) -> &Self {
        self.state().next_id = id;
        self
    }

    pub fn add_inventory(&self, inventory: Inventory) -> u64 {
        let mut state = self.state();
        state.add_organization(&inventory.organization);
        let id = state.take_id();
        state.inventories.insert(id, inventory);
        id
    }

    pub fn add_credential(&self, credential: Credential) -> u64 {
        let mut state = self.state();
        state.add_organization(&credential.organization);
        let id = state.take_id();
        state.credentials.insert(id, credential);
        id
    }

    /// Adds a job template or a workflow.
    pub fn add_template(&self, template: Template) -> u64 {
        let mut state = self.state();
        state.add_organization(&template.organization);
        let id = state.take_id();
        state.templates.insert(id, template);
        id
    }

    pub fn add_host(&self, inventory: u64, host: Host) -> u64 {
        let mut state = self.state();
        assert!(
            state.inventories.contains_key(&inventory),
            "the stand-in has no inventory {inventory}"
        );
        state.add_host(inventory, host)
    }

    pub fn edit_inventory(&self, id: u64, change: impl FnOnce(&mut Inventory)) {
        change(self.state().inventories.get_mut(&id).expect("the inventory exists"));
    }

    pub fn edit_credential(&self, id: u64, change: impl FnOnce(&mut Credential)) {
        change(self.state().credentials.get_mut(&id).expect("the credential exists"));
    }

    pub fn edit_template(&self, id: u64, change: impl FnOnce(&mut Template)) {
        change(self.state().templates.get_mut(&id).expect("the template exists"));
    }

    /// `modified` stays as it is unless `change` sets it.
    pub fn edit_host(&self, id: u64, change: impl FnOnce(&mut Host)) {
        let mut state = self.state();
        let host = state.hosts.get_mut(&id).expect("the host exists");
        change(host);

        let Host { inventory, groups, .. } = host.clone();
        for group in groups {
            state.add_group(inventory, &group);
        }
    }

    /// Adds a group with no hosts, unless it is there already.
    pub fn add_group(&self, inventory: u64, name: &str) -> u64 {
        self.state().add_group(inventory, name)
    }

    pub fn nest_group(&self, inventory: u64, parent: &str, child: &str) {
        self.add_group(inventory, parent);
        self.add_group(inventory, child);
        self.edit_inventory(inventory, |inventory| {
            inventory.nested_groups.push((parent.into(), child.into()))
        });
    }

    pub fn remove_host(&self, id: u64) {
        self.state().hosts.remove(&id).expect("the host exists");
    }

    pub fn remove_all_hosts(&self, inventory: u64) {
        for host in self.hosts(inventory) {
            self.remove_host(host.id);
        }
    }

    /// What this template's jobs do from now on.
    pub fn set_behavior(&self, template: u64, behavior: Behavior) {
        self.edit_template(template, |template| template.behavior = behavior);
    }

    /// What its next `count` jobs do instead. Calls queue up.
    pub fn next_jobs(&self, template: u64, count: usize, behavior: Behavior) {
        self.state()
            .upcoming
            .entry(template)
            .or_default()
            .extend(vec![behavior; count]);
    }

    /// Undoes what is left of `next_jobs`.
    pub fn forget_next_jobs(&self, template: u64) {
        self.state().upcoming.remove(&template);
    }

    /// Nothing is hidden from a superuser, so an unreadable job also makes the account an ordinary one.
    pub fn add_job(&self, job: OutsideJob) -> u64 {
        let mut state = self.state();
        state.settings.superuser &= job.readable;
        add_outside_job(&mut state, job)
    }

    /// Fills the history with successful jobs on Production, which do not count towards `peak_active_jobs`.
    pub fn add_finished_jobs(&self, count: usize) -> Vec<u64> {
        let mut state = self.state();
        let job = OutsideJob::new(super::PRODUCTION, "web01.example.com").behaving(Behavior::succeed());
        let run = |_| {
            let id = add_outside_job(&mut state, job.clone());
            while state.step(id) {}
            id
        };
        (0..count).map(run).collect()
    }

    /// Another user launches a template or a workflow with this body.
    pub fn launch_as(&self, user: &str, template: u64, body: Value) -> u64 {
        let mut state = self.state();
        let (order, _) = launch::prepare(&state, template, &body).expect("the launch is valid");
        state.create_job(order, "manual", user).id
    }

    /// Another user launches a workflow that waits at an approval, whose id this returns.
    pub fn add_approval(&self, workflow: u64, extra_vars: Value) -> u64 {
        let job = self.launch_as("caller", workflow, json!({ "extra_vars": extra_vars }));
        let state = self.state();
        let last = state.jobs[&job].children.last().copied().flatten();
        last.filter(|id| state.jobs[id].order.kind == Kind::Approval)
            .expect("the workflow reaches an approval")
    }

    pub fn approve_as(&self, user: &str, approval: u64) {
        self.state().decide(approval, true, user);
    }

    pub fn deny_as(&self, user: &str, approval: u64) {
        self.state().decide(approval, false, user);
    }

    /// Lets a pending job start. It then runs until `finish_job`.
    pub fn start_job(&self, id: u64) {
        self.change_job(id, |job| job.behavior.pace = Pace::StayRunning);
    }

    /// Lets a pending or running job end as its behavior says.
    pub fn finish_job(&self, id: u64) {
        self.change_job(id, |job| job.behavior.pace = Pace::AtOnce);
    }

    pub fn finish_job_with(&self, id: u64, outcome: Outcome) {
        self.change_job(id, |job| {
            (job.behavior.pace, job.behavior.outcome) = (Pace::AtOnce, outcome)
        });
    }

    /// Finishes the jobs that exist now. Later ones follow their template's behavior.
    pub fn finish_all_jobs(&self) {
        let mut state = self.state();
        state.jobs.values_mut().for_each(|job| job.behavior.pace = Pace::AtOnce);
        state.advance();
    }

    /// Another user cancels the job.
    pub fn cancel_job(&self, id: u64) {
        self.state().cancel(id);
    }

    /// Leaves a job out of every list, as a lagging replica or a cache would, or puts it back.
    pub fn set_listed(&self, id: u64, listed: bool) {
        self.change_job(id, |job| job.unlisted = !listed);
    }

    /// A job that the account may not read is in no list, and its own route gives 403.
    pub fn set_readable(&self, id: u64, readable: bool) {
        self.change_job(id, |job| job.order.hidden = !readable);
    }

    /// An administrator deletes a job that is not part of a workflow.
    pub fn delete_job(&self, id: u64) {
        self.state().jobs.remove(&id).expect("the job exists");
    }

    /// Saves the events that `events_held` or `events_late` keeps back.
    pub fn save_events(&self, id: u64) {
        self.change_job(id, |job| job.behavior.saving = Saving::AtOnce);
    }

    /// Moves a job's times into the past.
    pub fn age_job(&self, id: u64, age: Duration) {
        self.change_job(id, |job| {
            job.created -= age;
            job.started = job.started.map(|at| at - age);
            job.finished = job.finished.map(|at| at - age);
            job.final_row.take();
        });
    }

    fn change_job(&self, id: u64, change: impl FnOnce(&mut Job)) {
        let mut state = self.state();
        change(state.job_mut(id));
        state.advance();
    }
}

fn add_outside_job(state: &mut State, outside: OutsideJob) -> u64 {
    let order = Order {
        kind: if outside.ad_hoc { Kind::AdHoc } else { Kind::Job },
        name: outside.name,
        inventory: Some(outside.inventory),
        limit: outside.limit,
        hidden: !outside.readable,
        ..Order::default()
    };
    let job = state.create_job(order, "manual", &outside.user);
    job.behavior = outside.behavior;
    job.id
}
