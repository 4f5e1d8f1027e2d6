//! One server type, and the plan that it gives for a callback.

use std::collections::BTreeMap;

use ipnet::IpNet;

use super::connection::merge_connection_vars;
use super::proof::{RequiredProof, pin_host_key};
use super::{Operator, RemoteLimits, expected, naming, operator, provision, relaunch, variables};
use crate::domain::callback::{Callback, Source};
use crate::domain::connection::{Address, Logins};
use crate::domain::handover::Handover;
use crate::domain::job::Backend;
use crate::domain::outline::Outline;
use crate::domain::plan::{JobSpec, Plan};
use crate::domain::provision::SUPPLIED_SECRETS_GONE;
use crate::domain::stages::Stages;
use crate::domain::{Problem, Result};

/// A `[types.NAME]` table of the config, checked and with its defaults filled in.
#[derive(Debug, Clone, PartialEq)]
pub struct ServerType {
    pub name: String,
    pub aliases: Vec<String>,
    /// The networks whose calls are approved without an operator.
    pub auto_approve: Vec<IpNet>,
    /// The first stage.
    pub job_spec: JobSpec,
    /// The stages after the first.
    pub later_stages: Vec<JobSpec>,
    pub handover: Option<Handover>,
    /// Whether an automatic approval may give a lasting name that is built from the machine's claims.
    pub trusts_claims: bool,
    pub needs_two_approvers: bool,
    pub required_proof: RequiredProof,
    pub remote_limits: RemoteLimits,
    /// Globs for names at its gate. A request whose name matches gets this type, unless an operator chooses another.
    pub patterns: Vec<String>,
}

impl ServerType {
    /// A type with one stage, and every other setting at its default.
    pub fn new(name: &str, job_spec: JobSpec) -> Self {
        Self {
            name: name.into(),
            aliases: Vec::new(),
            auto_approve: Vec::new(),
            job_spec,
            later_stages: Vec::new(),
            handover: None,
            trusts_claims: false,
            needs_two_approvers: false,
            required_proof: RequiredProof::default(),
            remote_limits: RemoteLimits::default(),
            patterns: Vec::new(),
        }
    }

    /// Its name, and then its aliases.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        std::iter::once(&self.name).chain(&self.aliases).map(String::as_str)
    }

    /// The gate whose machines this type is for. A type for machines that call the listener has none.
    pub fn gate(&self) -> Option<Source> {
        self.job_spec.action.backend().gate()
    }

    pub fn stages(&self) -> impl Iterator<Item = &JobSpec> {
        std::iter::once(&self.job_spec).chain(&self.later_stages)
    }

    /// Whether ansible-playbook runs any of its stages here.
    pub fn has_playbook(&self) -> bool {
        self.stages().any(|stage| stage.action.is_playbook())
    }

    /// Whether any of its steps is taken on the controller.
    pub fn uses_controller(&self) -> bool {
        let of_handover = self.handover.iter().map(|handover| handover.inventory.backend);
        let mut backends = self.stages().map(|stage| stage.action.backend()).chain(of_handover);
        backends.any(Backend::is_controller)
    }

    /// Every step in words.
    pub fn outline(&self) -> Outline {
        Outline::of(self.stages(), self.handover.as_ref())
    }

    /// What approving or relaunching `callback` as this type will do. A `{n}` in its lasting name is not filled in yet.
    pub fn plan_for(&self, callback: &Callback, by: Option<Operator>) -> Result<Plan> {
        self.check_source(callback.source)?;
        self.required_proof.check(&self.name, callback)?;
        let mut plan = self.plain_plan(callback)?;

        if let Some(spec) = &callback.provision_spec {
            provision::apply(self, spec, &mut plan)?;
        }
        expected::apply_row(self, callback, &mut plan)?;
        relaunch::keep_choices(self, callback, by, &mut plan)?;
        if let Some(operator) = by {
            operator::apply(self, operator, &mut plan)?;
        }

        finish_stages(&mut plan, callback)?;
        pin_host_key(&mut plan, callback)?;
        self.finish_handover(&mut plan, callback, by)?;

        if let Some(last) = callback.plan() {
            if !by.is_some_and(|operator| operator.choices.from_start) {
                relaunch::skip_finished_stages(callback, last, &mut plan)?;
            }
            if plan.needs_supplied_secrets() {
                return Err(Problem::refused(SUPPLIED_SECRETS_GONE));
            }
        }
        Ok(plan)
    }

    /// The plan as the config has it, before anyone's choices.
    fn plain_plan(&self, callback: &Callback) -> Result<Plan> {
        let plan = Plan {
            server_type: self.name.clone(),
            job_spec: self.job_spec.clone(),
            host_name: callback.host_name.clone(),
            address: target_address(callback),
            fingerprint: callback.claims.fingerprint.clone(),
            mac: callback.claims.mac.clone(),
            ssh_host_keys: callback.claims.ssh_host_keys.clone(),
            provision_spec: None,
            pinned_process: None,
            stages: Stages {
                later: self.later_stages.clone(),
                ..Stages::default()
            },
            handover: self.handover.clone().map(Box::new),
            given_variables: BTreeMap::new(),
            has_proved_host_key: false,
        };

        if self.gate().is_none() {
            plan.require_address()?;
        }
        Ok(plan)
    }

    fn finish_handover(&self, plan: &mut Plan, callback: &Callback, by: Option<Operator>) -> Result<()> {
        let Some(handover) = &mut plan.handover else {
            return Ok(());
        };
        naming::fill_from_callback(handover, callback, &self.name)?;

        let is_asked_remotely = match by.filter(|operator| operator.choices.adopt) {
            Some(operator) => operator.actor.remote,
            None => callback.provision_spec.as_ref().is_some_and(|spec| spec.remote),
        };
        if handover.may_adopt && is_asked_remotely {
            self.check_remote_adoption(&handover.name.to_string())?;
        }
        Ok(())
    }

    /// Refuses a callback that came in by another way than this type's machines do.
    fn check_source(&self, source: Source) -> Result<()> {
        if self.gate() == source.gate() {
            return Ok(());
        }

        let name = &self.name;
        let message = match self.gate() {
            Some(gate) => format!("{name} runs only on machines that come in by {gate}; choose another type"),
            None => format!("{name} cannot run for a {source} request; leave the type out"),
        };
        Err(Problem::refused(message))
    }
}

/// Gives each stage the operators' variables, and settles how it connects.
fn finish_stages(plan: &mut Plan, callback: &Callback) -> Result<()> {
    let given = plan.given_variables.iter();
    let given = given.map(|(name, given)| (name.clone(), given.value.clone())).collect();
    let supplied = supplied_secrets(callback);

    for stage in plan.all_stages_mut() {
        variables::give_to(stage, &given)?;

        let has_connection = !stage.connection.is_empty() || !stage.logins.is_empty() || !supplied.is_empty();
        if has_connection && stage.action.is_playbook() {
            merge_connection_vars(stage, supplied.clone())?;
        }
    }

    // A host key from the config or an operator replaces the keys that the machine claimed.
    let host_key = plan.all_stages().find_map(|stage| stage.connection.host_key.as_ref());
    if let Some(key) = host_key.map(ToString::to_string) {
        plan.ssh_host_keys = vec![key];
    }
    Ok(())
}

/// The address that the job connects to.
fn target_address(callback: &Callback) -> Option<Address> {
    match &callback.provision_spec {
        Some(spec) => Some(spec.host.clone()),
        None => callback.address().map(Address::from),
    }
}

fn supplied_secrets(callback: &Callback) -> Logins<bool> {
    match &callback.provision_spec {
        Some(spec) => spec.supplied_secrets.clone(),
        None => Logins::default(),
    }
}
