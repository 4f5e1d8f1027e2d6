//! Picks the server type that a decision is about, and makes its plan.

use super::{Operator, Types};
use crate::domain::access::Actor;
use crate::domain::callback::Callback;
use crate::domain::plan::Plan;
use crate::domain::provision::SUPPLIED_SECRETS_GONE;
use crate::domain::{Problem, Result, is_default};

impl Types {
    /// The plan for this callback as the `chosen` type, or else as its own.
    pub fn plan(&self, callback: &Callback, chosen: Option<&str>, by: Option<Operator>) -> Result<Plan> {
        if callback.plan().is_some_and(Plan::needs_supplied_secrets) {
            return Err(Problem::refused(SUPPLIED_SECRETS_GONE));
        }

        let server_type = match chosen.or(callback.server_type()) {
            Some(name) => self.require(name),
            None => Err(Problem::refused("the call names no type")),
        };
        server_type
            .map_err(|problem| problem.about("choose its type with --type, or with t in the console's dialog"))?
            .plan_for(callback, by)
    }

    /// As `plan`, but a request at a gate needs no type: letting the machine in may be all that there is to do.
    pub fn optional_plan(
        &self,
        callback: &Callback,
        chosen: Option<&str>,
        by: Option<Operator>,
    ) -> Result<Option<Plan>> {
        if !callback.source.is_gate() || callback.plan().is_some() {
            return self.plan(callback, chosen, by).map(Some);
        }

        let server_type = match chosen {
            Some(name) => Some(self.require(name)?),
            None => self.proposed(callback),
        };
        match server_type {
            Some(server_type) => server_type.plan_for(callback, by).map(Some),
            None if by.is_some_and(|operator| !is_default(operator.choices)) => Err(Problem::invalid(
                "no job runs for this request, so it takes no variables, name or groups; leave them out",
            )),
            None => Ok(None),
        }
    }

    /// The callback, with the limits on its `hostgate provision` settings set by who acts now.
    ///
    /// An operator over the network may run again what was approved on the server. If they choose another type, its
    /// variables and connection count as coming from the network.
    pub fn as_acted_on_by(&self, actor: &Actor, callback: &Callback, chosen: Option<&str>) -> Callback {
        let approved = callback.plan();
        let was_remote = approved
            .and_then(|plan| plan.provision_spec.as_ref())
            .is_none_or(|spec| spec.remote);

        // Compared by the type's own name, since the old name may have become an alias of another type.
        let wanted = chosen.or(callback.server_type()).map(|name| self.canonical(name));
        let is_same_type = approved.is_some_and(|plan| Some(plan.server_type.as_str()) == wanted);

        let mut callback = callback.clone();
        if let Some(spec) = &mut callback.provision_spec {
            spec.remote = actor.remote && (was_remote || !is_same_type);
        }
        callback
    }
}
