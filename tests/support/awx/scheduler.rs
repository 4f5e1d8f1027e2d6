//! The life of jobs: created, started, finished, canceled, and led through a workflow.

use jiff::Timestamp;

use super::behavior::{Pace, Saving};
use super::job::{Job, Kind, Order};
use super::state::State;
use super::{Host, Node, limit, play};

/// What AWX 24.6.1 really says about a job that was canceled while it ran.
const CANCELED_MID_RUN: &str = "Failed to JSON parse a line from worker stream. Error: Expecting value: \
                                line 1 column 1 (char 0) Line with invalid JSON data: b''";

impl State {
    /// What a template runs when a launch changes nothing.
    pub fn order_from(&self, id: u64) -> Order {
        let template = &self.templates[&id];
        Order {
            kind: if template.is_workflow() {
                Kind::Workflow
            } else {
                Kind::Job
            },
            name: template.name.clone(),
            template: Some(id),
            inventory: template.inventory,
            limit: template.limit.clone(),
            credentials: template.credentials.clone(),
            check_mode: template.check_mode,
            nodes: template.nodes.clone().unwrap_or_default(),
            ..Order::default()
        }
    }

    /// Adds a pending job. It starts at the next `advance`, so the reply to a launch never shows more.
    pub fn create_job(&mut self, order: Order, launch_type: &'static str, user: &str) -> &mut Job {
        let behavior = order.template.filter(|_| order.kind == Kind::Job).map(|id| {
            let upcoming = self.upcoming.get_mut(&id).and_then(|queue| queue.pop_front());
            upcoming.unwrap_or_else(|| self.templates[&id].behavior.clone())
        });
        let id = self.take_id();
        self.jobs.entry(id).or_insert(Job {
            id,
            order,
            behavior: behavior.unwrap_or_default(),
            launch_type,
            user: user.into(),
            status: "pending",
            created: Timestamp::now(),
            ..Job::default()
        })
    }

    /// Moves every job as far as it can go now.
    pub fn advance(&mut self) {
        loop {
            let open: Vec<u64> = self
                .jobs
                .values()
                .filter(|job| !job.events_saved)
                .map(|job| job.id)
                .collect();
            let active = open.iter().map(|id| &self.jobs[id]).filter(|job| job.is_active());
            self.peak_active = self
                .peak_active
                .max(active.filter(|job| job.order.kind.runs_on_hosts()).count());
            if open.into_iter().filter(|&id| self.step(id)).count() == 0 {
                return;
            }
        }
    }

    /// Takes one step if one is due.
    pub fn step(&mut self, id: u64) -> bool {
        let now = Timestamp::now();
        let job = &self.jobs[&id];
        let (pace, kind) = (job.behavior.pace, job.order.kind);
        match (job.started, job.finished) {
            (_, Some(finished)) => match job.behavior.saving {
                _ if job.events_saved || job.status == "error" => return false,
                Saving::AtOnce => self.save_events(id),
                Saving::After(delay) if finished + delay <= now => self.save_events(id),
                _ => return false,
            },
            _ if job.cancel_at.is_some_and(|at| at <= now) => self.stop(id),
            _ if kind == Kind::Approval => return false,
            (None, _) if matches!(pace, Pace::StayPending) || self.is_blocked(job) => return false,
            (None, _) => self.start(id),
            (Some(_), _) if kind == Kind::Workflow => return self.step_workflow(id),
            (Some(started), _) => match pace {
                Pace::AtOnce => self.complete(id),
                Pace::Lasting(time) if started + time <= now => self.complete(id),
                _ => return false,
            },
        }
        true
    }

    pub fn cancel(&mut self, id: u64) {
        let job = self.job_mut(id);
        let delay = job.started.map(|_| job.behavior.cancel_takes).unwrap_or_default();
        if job.started.is_some() && job.is_active() {
            job.canceled_on.get_or_insert_with(Timestamp::now);
        }
        job.cancel_at.get_or_insert(Timestamp::now() + delay);
    }

    pub fn decide(&mut self, approval: u64, approved: bool, user: &str) {
        self.job_mut(approval).decided_by = Some(user.into());
        self.end(approval, if approved { "successful" } else { "failed" });
    }

    fn is_blocked(&self, job: &Job) -> bool {
        let is_ahead = |other: &Job| {
            other.is_active() && other.order.template == job.order.template && other.order.kind == job.order.kind
        };
        self.template_of(job)
            .is_some_and(|template| !template.allow_simultaneous)
            && self.jobs.range(..job.id).any(|(_, other)| is_ahead(other))
    }

    /// The inventory is read here and not at launch, so a host removed in between is missed.
    fn start(&mut self, id: u64) {
        let job = self.job_mut(id);
        job.status = "running";
        job.started = Some(Timestamp::now());
        if !job.order.kind.runs_on_hosts() {
            return;
        }
        let (inventory, limit) = (job.order.inventory.unwrap_or_default(), job.order.limit.clone());
        let mut hosts: Vec<&Host> = self.hosts_of(inventory).filter(|host| host.enabled).collect();
        hosts.sort_by_key(|host| &host.name);
        let inventory_is_empty = hosts.is_empty();
        let (targets, unmatched) = limit::resolve(&limit, &hosts, |host| self.all_groups(host));
        let job = self.job_mut(id);
        job.targets = targets;
        if !play::open(job, inventory_is_empty, &unmatched) {
            self.end(id, "failed");
        }
    }

    fn complete(&mut self, id: u64) {
        let job = self.job_mut(id);
        let status = play::close(job);
        if let (Some(name), Some(target)) = (job.behavior.rename_to.clone(), job.targets.first().map(|host| host.id))
            && let Some(host) = self.hosts.get_mut(&target)
        {
            host.name = name;
            host.modified = Timestamp::now();
        }
        self.end(id, status);
    }

    fn stop(&mut self, id: u64) {
        let job = self.job_mut(id);
        if job.started.is_some() && job.order.kind.runs_on_hosts() {
            job.explanation = CANCELED_MID_RUN.into();
        }
        if let Some(&Some(child)) = job.children.last() {
            self.cancel(child);
        }
        self.end(id, "canceled");
    }

    fn end(&mut self, id: u64, status: &'static str) {
        let job = self.job_mut(id);
        job.status = status;
        job.finished = Some(Timestamp::now());
        job.events_saved = job.events.is_empty();
    }

    fn save_events(&mut self, id: u64) {
        self.job_mut(id).events_saved = true;
        let job = &self.jobs[&id];
        for target in job
            .targets
            .iter()
            .filter(|_| job.order.kind == Kind::Job && job.recap.is_some())
        {
            self.hosts.entry(target.id).and_modify(|host| host.last_job = Some(id));
        }
    }

    fn step_workflow(&mut self, id: u64) -> bool {
        let workflow = &self.jobs[&id];
        let last = workflow
            .children
            .last()
            .copied()
            .flatten()
            .map(|child| &self.jobs[&child]);
        if last.is_some_and(Job::is_active) {
            return false;
        }
        let has_failed = last.is_some_and(Job::failed);
        let is_handler = |index: usize| matches!(workflow.order.nodes.get(index), Some(Node::OnFailure(_)));
        let next = workflow.children.len();
        let has_recovered = last.is_some() && is_handler(next - 1);

        if has_failed && !is_handler(next) {
            self.job_mut(id).explanation = "No error handling paths found, marking workflow as failed".into();
            self.end(id, "failed");
        } else if !has_failed && is_handler(next) {
            self.job_mut(id).children.push(None);
        } else if let Some(node) = workflow.order.nodes.get(next).filter(|_| !has_recovered) {
            let user = workflow.user.clone();
            let child = self.child_order(&workflow.order, node).map(|order| {
                let child = self.create_job(order, "workflow", &user);
                child.workflow = Some(id);
                child.started = (child.order.kind == Kind::Approval).then_some(child.created);
                child.id
            });
            self.job_mut(id).children.push(child);
        } else {
            self.end(id, "successful");
        }
        true
    }

    /// A workflow's limit and inventory reach only the templates that prompt for them. Its variables reach all.
    fn child_order(&self, workflow: &Order, node: &Node) -> Option<Order> {
        match *node {
            Node::ProjectSync(_) => None,
            Node::Approval(name) => Some(Order {
                kind: Kind::Approval,
                name: name.into(),
                template: workflow.template,
                ..Order::default()
            }),
            Node::Template(id) | Node::OnFailure(id) => {
                let (template, mut order) = (&self.templates[&id], self.order_from(id));
                if template.ask_limit && !workflow.limit.is_empty() {
                    order.limit = workflow.limit.clone();
                }
                if template.ask_inventory {
                    order.inventory = workflow.inventory.or(order.inventory);
                }
                order.extra_vars = workflow.extra_vars.clone();
                Some(order)
            }
        }
    }
}
