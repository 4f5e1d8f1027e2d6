//! Builds the backends that a config names, and hands each out by what it can do.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use strum::EnumCount;
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

use super::awx::{Awx, Folders, Websocket};
use super::launcher::Launcher;
use super::local::Local;
use super::netbox::Netbox;
use super::puppet::Puppet;
use super::salt::Salt;
use super::sources::InventorySource;
use super::{Gate, Inventory, LastingInventory, MachineSource, Runner, StateFiles};
use crate::config::Config;
use crate::domain::callback::Source;
use crate::domain::connection::Logins;
use crate::domain::expected::ListName;
use crate::domain::health::Finding;
use crate::domain::host::InventoryRef;
use crate::domain::job::Backend;
use crate::domain::plan::Plan;
use crate::domain::type_choices::TypeChoices;
use crate::domain::{Code, Problem, Result};
use crate::secrets::Keys;

/// One signal for each backend, which asks its poller to poll now.
#[derive(Clone, Default)]
pub struct PollSignals([Arc<Notify>; Backend::COUNT]);

impl PollSignals {
    pub fn of(&self, backend: Backend) -> &Arc<Notify> {
        &self.0[backend as usize]
    }
}

/// What backends need of their process. It stays the same when the config is reloaded.
pub struct BackendContext {
    pub files: StateFiles,
    /// Removed when this process ends.
    pub scratch_dir: PathBuf,
    pub poll_signals: PollSignals,
    /// Interrupts the jobs that this process has started on its own machine.
    pub interrupt: CancellationToken,
    /// The secrets that `hostgate provision` was given.
    pub supplied_secrets: Keys,
}

/// The AWX or AAP that hostgate is logged in to. The header and `doctor` report on the link to it.
pub struct Controller {
    pub backend: Backend,
    pub url: String,
    /// Its host and port, for the header.
    pub name: String,
    client: Arc<Awx>,
}

impl Controller {
    pub async fn diagnose_link(&self) -> Vec<Finding> {
        self.client.diagnose_link().await
    }

    pub async fn open_websocket(&self) -> Result<Websocket> {
        self.client.open_websocket().await
    }

    pub fn is_behind_gateway(&self) -> bool {
        self.client.is_behind_gateway()
    }

    pub async fn type_choices(&self, provisioning: &[InventoryRef], check_templates: bool) -> Result<TypeChoices> {
        self.client.type_choices(provisioning, check_templates).await
    }

    pub async fn create_inventory(&self, name: &str, organization: &str) -> Result<()> {
        self.client.create_inventory(name, organization).await
    }

    pub async fn has_inventory(&self, name: &str, organization: &str) -> Result<bool> {
        self.client.has_inventory(name, organization).await
    }
}

/// The clients that hold a login and caches, and so are kept over a reload that leaves their settings alone.
#[derive(Default)]
struct Clients {
    awx: Option<Arc<Awx>>,
    salt: Option<Arc<Salt>>,
    puppet: Option<Arc<Puppet>>,
}

#[derive(Default)]
pub struct Backends {
    runners: BTreeMap<Backend, Arc<dyn Runner>>,
    inventories: BTreeMap<Backend, Arc<dyn Inventory>>,
    lasting_inventories: BTreeMap<Backend, Arc<dyn LastingInventory>>,
    gates: Vec<Arc<dyn Gate>>,
    sources: BTreeMap<ListName, Arc<dyn MachineSource>>,
    controller: Option<Controller>,
    supplied_secrets: Logins<bool>,
    clients: Clients,
}

/// The config and the backends from before a reload.
type Previous<'a> = Option<(&'a Config, &'a Backends)>;

impl Backends {
    /// Makes no request. To add a backend, add a line here and a method like those below.
    pub fn build(config: &Config, previous: Previous, context: &BackendContext) -> Self {
        let mut backends = Self::default();
        backends.add_awx(config, previous, context);
        backends.add_salt(config, previous, context);
        backends.add_puppet(config, previous);
        backends.add_local(config, context);
        backends.add_sources(config);
        backends
    }

    fn add_awx(&mut self, config: &Config, previous: Previous, context: &BackendContext) {
        let Some(settings) = &config.awx else { return };
        let unchanged = previous.filter(|(old, _)| old.awx == config.awx);
        let awx = unchanged
            .and_then(|(_, old)| old.clients.awx.clone())
            .unwrap_or_else(|| {
                let folders = Folders {
                    config: config.directory.clone(),
                    state: context.files.state_dir.clone(),
                    scratch: context.scratch_dir.clone(),
                };
                Arc::new(Awx::new(settings.clone(), folders))
            });

        self.runners.insert(Backend::Awx, awx.clone());
        self.inventories.insert(Backend::Awx, awx.clone());
        self.lasting_inventories.insert(Backend::Awx, awx.clone());
        if settings.approvals {
            self.gates.push(awx.clone());
        }
        self.controller = Some(Controller {
            backend: Backend::Awx,
            url: settings.url.to_string(),
            name: settings.url.authority().into(),
            client: awx.clone(),
        });
        self.clients.awx = Some(awx);
    }

    fn add_salt(&mut self, config: &Config, previous: Previous, context: &BackendContext) {
        let Some(settings) = &config.salt else { return };
        let unchanged = previous.filter(|(old, _)| old.salt == config.salt);
        let salt = unchanged
            .and_then(|(_, old)| old.clients.salt.clone())
            .unwrap_or_else(|| Arc::new(Salt::new(settings.clone(), &config.directory, context.files.clone())));

        self.runners.insert(Backend::Salt, Arc::new(salt.clone()));
        self.gates.push(salt.clone());
        self.clients.salt = Some(salt);
    }

    fn add_puppet(&mut self, config: &Config, previous: Previous) {
        let Some(settings) = &config.puppet else { return };
        let unchanged = previous.filter(|(old, _)| old.puppet == config.puppet);
        let puppet = unchanged
            .and_then(|(_, old)| old.clients.puppet.clone())
            .unwrap_or_else(|| Arc::new(Puppet::new(settings.clone(), config.directory.clone())));

        self.gates.push(puppet.clone());
        self.clients.puppet = Some(puppet);
    }

    /// Comes after Puppet, since a Puppet enrolment runs as a local playbook.
    fn add_local(&mut self, config: &Config, context: &BackendContext) {
        let mut local = Local::new(
            context.files.clone(),
            config.secret_variables(),
            config.jobs.max_output,
            context.poll_signals.of(Backend::Local).clone(),
            context.interrupt.clone(),
        )
        .enrolling_with(self.clients.puppet.clone());
        local.set_supplied_secrets(context.supplied_secrets.clone());
        self.supplied_secrets = local.supplied_secrets();

        let local = Arc::new(local);
        self.runners.insert(Backend::Local, local.clone());
        self.inventories.insert(Backend::Local, local.clone());
        self.lasting_inventories.insert(Backend::Local, local);
    }

    /// Comes last, since an inventory of any other backend can be a source.
    fn add_sources(&mut self, config: &Config) {
        for (name, table) in &config.expected {
            if let Some(url) = &table.netbox {
                self.sources
                    .insert(name.clone(), Arc::new(Netbox::new(url, table, &config.directory)));
            } else if let Ok(inventory) = table.inventory(config)
                && let Some(backend) = self.inventories.get(&inventory.backend)
            {
                let source = InventorySource {
                    backend: backend.clone(),
                    inventory,
                    fields: table.fields.clone(),
                };
                self.sources.insert(name.clone(), Arc::new(source));
            }
        }
    }

    pub fn source(&self, list: &ListName) -> Result<&dyn MachineSource> {
        self.sources.get(list).map(Arc::as_ref).ok_or_else(|| {
            let message = format!("the config has no [expected.{list}] table");
            Problem::refused(message).with_code(Code::BackendNotSetUp)
        })
    }

    pub fn controller(&self) -> Option<&Controller> {
        self.controller.as_ref()
    }

    pub fn require_controller(&self) -> Result<&Controller> {
        self.controller().ok_or_else(|| not_set_up(Backend::Awx))
    }

    pub fn controller_url(&self) -> Option<String> {
        self.controller().map(|controller| controller.url.clone())
    }

    /// Which secrets this process holds for `hostgate provision`.
    pub fn supplied_secrets(&self) -> Logins<bool> {
        self.supplied_secrets.clone()
    }

    /// The backends that are set up and run jobs.
    pub fn with_jobs(&self) -> Vec<Backend> {
        self.runners.keys().copied().collect()
    }

    /// The backends that are set up and hold hosts.
    pub fn with_hosts(&self) -> Vec<Backend> {
        self.inventories.keys().copied().collect()
    }

    pub fn runner(&self, backend: Backend) -> Result<&dyn Runner> {
        self.runners
            .get(&backend)
            .map(Arc::as_ref)
            .ok_or_else(|| not_set_up(backend))
    }

    pub fn inventory(&self, backend: Backend) -> Result<&dyn Inventory> {
        let found = self.inventories.get(&backend).map(Arc::as_ref);
        found.ok_or_else(|| no_inventories(backend))
    }

    pub fn lasting_inventory(&self, backend: Backend) -> Result<&dyn LastingInventory> {
        let found = self.lasting_inventories.get(&backend).map(Arc::as_ref);
        found.ok_or_else(|| no_inventories(backend))
    }

    pub fn launcher(&self) -> Result<&dyn Launcher> {
        match &self.controller {
            Some(controller) => Ok(controller.client.as_ref()),
            // Unlike a queued attempt, a launch does not wait for a login.
            None => Err(Problem::refused(not_set_up(Backend::Awx).message).with_code(Code::BackendNotSetUp)),
        }
    }

    pub fn gates(&self) -> Vec<&dyn Gate> {
        self.gates.iter().map(Arc::as_ref).collect()
    }

    pub fn gate(&self, source: Source) -> Result<&dyn Gate> {
        self.gates()
            .into_iter()
            .find(|gate| gate.source() == source)
            .ok_or_else(|| {
                let why = format!("{source} is not set up in the config, or is switched off");
                Problem::refused(format!("{why}; set it up, or act at the source")).with_code(Code::BackendNotSetUp)
            })
    }

    /// Fails if the plan's backend has left the config, or has become another controller.
    pub fn require_same_backend(&self, plan: &Plan) -> Result<()> {
        match self.runner(plan.backend()) {
            Err(problem) if !problem.is_retryable() => Err(problem),
            // A controller that is only logged out may come back, so its jobs go on waiting.
            _ => self.require_same_controller(plan.job_spec.controller.as_deref()),
        }
    }

    /// Names and ids that were saved for one controller mean other things on another.
    pub fn require_same_controller(&self, saved_url: Option<&str>) -> Result<()> {
        match (saved_url, self.controller()) {
            (Some(saved), Some(Controller { url, .. })) if saved != url => Err(Problem::refused(format!(
                "it was approved for {saved}, but awx.url is now {url}"
            ))),
            _ => Ok(()),
        }
    }

    #[cfg(test)]
    pub fn replace_runner(&mut self, backend: Backend, runner: Arc<dyn Runner>) {
        self.runners.insert(backend, runner);
    }

    #[cfg(test)]
    pub fn add_gate(&mut self, gate: Arc<dyn Gate>) {
        self.gates.push(gate);
    }
}

fn no_inventories(backend: Backend) -> Problem {
    if backend.is_controller() {
        return not_set_up(backend);
    }
    Problem::invalid(format!("{backend} has no inventories"))
}

fn not_set_up(backend: Backend) -> Problem {
    let problem = if backend.is_controller() {
        // An operator may log in at any moment, so work for the controller waits.
        Problem::unavailable("no controller is set up; run `hostgate login URL`")
    } else {
        Problem::refused(format!("the config has no [{backend}] table"))
    };
    problem.with_code(Code::BackendNotSetUp)
}
