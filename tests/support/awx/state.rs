//! Everything that the stand-in remembers, and the site that it starts with.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};

use super::catalog::Group;
use super::job::Job;
use super::{Access, Act, Behavior, Credential, Host, Inventory, Template, Websocket};
use super::{LINUX_ROOT, PRODUCTION, PROVISION_LINUX, PROVISIONING};

/// What a request for a new token gets.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tokens {
    Issued,
    /// 403, as for an account from LDAP.
    Refused,
    /// An HTML 404, as on controllers that dropped OAuth2.
    NoRoute,
}

/// Switches that a test may flip at any time.
#[derive(Clone, Debug)]
pub struct Settings {
    /// Shown by `me/`, and decides who may cancel. Each object's `Access` applies either way.
    pub superuser: bool,
    pub basic_auth: bool,
    pub tokens: Tokens,
    /// Off for a token with the read scope: every write is 403, and rows show the account as unable to act.
    pub write_scope: bool,
    /// When off, `bulk/host_delete/` is an HTML 404, as before 23.6.0.
    pub bulk_delete: bool,
    /// Shifts the `Date` header alone. `FakeAwx::set_clock` shifts the rows too.
    pub clock_behind: Duration,
    /// How long every token has left, as the list of tokens shows it.
    pub tokens_end_in: Duration,
    /// `ALLOW_JINJA_IN_EXTRA_VARS`, which only a superuser can read.
    pub jinja_in_extra_vars: &'static str,
    pub websocket: Websocket,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            superuser: true,
            basic_auth: true,
            tokens: Tokens::Issued,
            write_scope: true,
            bulk_delete: true,
            clock_behind: Duration::ZERO,
            tokens_end_in: Duration::from_hours(1000 * 365 * 24),
            jinja_in_extra_vars: "template",
            websocket: Websocket::Blocked,
        }
    }
}

#[derive(Default)]
pub struct State {
    pub gateway: bool,
    pub settings: Settings,
    pub token: String,
    pub valid_tokens: BTreeMap<u64, String>,
    /// One sequence for every kind of object, so that an id sent to the wrong route finds nothing.
    pub next_id: u64,
    pub organizations: Vec<String>,
    pub inventories: BTreeMap<u64, Inventory>,
    pub hosts: BTreeMap<u64, Host>,
    /// Their ids are a sequence of their own.
    pub groups: BTreeMap<u64, Group>,
    pub credentials: BTreeMap<u64, Credential>,
    pub templates: BTreeMap<u64, Template>,
    /// For each template, behaviors that its next jobs take instead of its own.
    pub upcoming: BTreeMap<u64, VecDeque<Behavior>>,
    pub jobs: BTreeMap<u64, Job>,
    pub peak_active: usize,
    /// How far the controller's clock is ahead. Times are kept true, and shifted as they are shown.
    pub clock_ahead: SignedDuration,
    pub acts: Vec<Act>,
}

impl State {
    /// The ids are those of the recorded site, so recordings replay unedited.
    pub fn fixture(gateway: bool) -> Self {
        let mut state = Self {
            gateway,
            next_id: 1,
            organizations: vec!["Default".into()],
            ..Self::default()
        };
        state
            .inventories
            .insert(PROVISIONING, Inventory::new("Provisioning Servers"));
        state.inventories.insert(PRODUCTION, Inventory::new("Production"));
        for name in ["web01", "web02", "db01"] {
            let host = Host::new(&format!("{name}.example.com")).aged(Duration::from_hours(90 * 24));
            state.add_host(PRODUCTION, host);
        }
        state
            .credentials
            .insert(LINUX_ROOT, Credential::machine("Linux Default Root"));
        let template = Template {
            credentials: vec![LINUX_ROOT],
            ..Template::new("Provision Linux")
        };
        state.templates.insert(PROVISION_LINUX, template);
        state.next_id = 100;
        state.token = state.issue_token().1;
        state
    }

    pub fn root(&self) -> &'static str {
        if self.gateway {
            "/api/controller/v2/"
        } else {
            "/api/v2/"
        }
    }

    /// A time as the controller's rows show it.
    pub fn time(&self, at: Timestamp) -> String {
        super::rows::time(at + self.clock_ahead)
    }

    pub fn date_header(&self) -> Timestamp {
        Timestamp::now() + self.clock_ahead - self.settings.clock_behind
    }

    pub fn take_id(&mut self) -> u64 {
        self.next_id += 1;
        self.next_id - 1
    }

    pub fn issue_token(&mut self) -> (u64, String) {
        let id = self.take_id();
        let token: String = std::iter::repeat_with(fastrand::alphanumeric).take(30).collect();
        self.valid_tokens.insert(id, token.clone());
        (id, token)
    }

    pub fn add_organization(&mut self, name: &str) {
        if !self.organizations.iter().any(|known| known == name) {
            self.organizations.push(name.into());
        }
    }

    pub fn add_host(&mut self, inventory: u64, host: Host) -> u64 {
        let id = self.take_id();
        for group in &host.groups {
            self.add_group(inventory, group);
        }
        self.hosts.insert(id, Host { id, inventory, ..host });
        id
    }

    /// Returns the id of the group, which may have been there already.
    pub fn add_group(&mut self, inventory: u64, name: &str) -> u64 {
        self.group_id(inventory, name).unwrap_or_else(|| {
            let id = self.groups.keys().next_back().map_or(1, |last| last + 1);
            let name = name.into();
            self.groups.insert(id, Group { inventory, name });
            id
        })
    }

    pub fn group_id(&self, inventory: u64, name: &str) -> Option<u64> {
        let is_it = |group: &Group| group.inventory == inventory && group.name == name;
        self.groups.iter().find(|(_, group)| is_it(group)).map(|(id, _)| *id)
    }

    /// Oldest first.
    pub fn group_names(&self, inventory: u64) -> Vec<String> {
        let groups = self.groups.values().filter(|group| group.inventory == inventory);
        groups.map(|group| group.name.clone()).collect()
    }

    pub fn hosts_of(&self, inventory: u64) -> impl Iterator<Item = &Host> {
        self.hosts.values().filter(move |host| host.inventory == inventory)
    }

    /// The host's own groups, and all above them.
    pub fn all_groups(&self, host: &Host) -> Vec<String> {
        let mut groups = host.groups.clone();
        let nesting = &self.inventories[&host.inventory].nested_groups;
        while let Some((parent, _)) = nesting
            .iter()
            .find(|(parent, child)| groups.contains(child) && !groups.contains(parent))
        {
            groups.push(parent.clone());
        }
        groups
    }

    /// Deletes a host for the client.
    pub fn delete_host(&mut self, id: u64) -> Option<Host> {
        let host = self.hosts.remove(&id)?;
        self.acts.push(Act::DeletedHost(host.name.clone()));
        Some(host)
    }

    pub fn template_of(&self, job: &Job) -> Option<&Template> {
        self.templates.get(&job.order.template?)
    }

    pub fn can_read(&self, job: &Job) -> bool {
        !job.order.hidden
            && self
                .template_of(job)
                .is_none_or(|template| template.access >= Access::Read)
    }

    pub fn job_mut(&mut self, id: u64) -> &mut Job {
        self.jobs
            .get_mut(&id)
            .unwrap_or_else(|| panic!("the stand-in has no job {id}"))
    }
}
