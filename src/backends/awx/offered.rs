//! The variables that a launch has to offer a template, and the check that the controller takes them as data.

use reqwest::StatusCode;
use serde::Deserialize;

use super::Awx;
use crate::domain::plan::{JobSpec, Plan};
use crate::domain::variables::{self, holds_template};
use crate::domain::{Code, Problem, Result};

pub struct Offered {
    names: Vec<String>,
    /// A template that would ignore one of these is not launched.
    pub from_operator: Vec<String>,
}

impl Offered {
    /// What every machine of a type has.
    pub fn by_type(job_spec: &JobSpec) -> Self {
        let own = [variables::SERVER_TYPE, variables::MAC_ADDRESS, variables::IP_ADDRESS].map(str::to_owned);
        Self {
            names: job_spec.extra_vars.keys().cloned().chain(own).collect(),
            from_operator: Vec::new(),
        }
    }

    pub fn by_plan(plan: &Plan) -> Self {
        let mut offered = Self::by_type(&plan.job_spec);
        offered.names.extend(plan.data_variables().keys().cloned());
        offered.from_operator = plan.operator_variable_names();
        offered
    }

    /// Whether a launch has a value for the survey question about this variable.
    pub fn can_answer(&self, variable: &str) -> bool {
        self.names.iter().any(|name| name == variable)
    }
}

#[derive(Deserialize)]
struct JobSettings {
    #[serde(rename = "ALLOW_JINJA_IN_EXTRA_VARS")]
    jinja: Option<String>,
}

impl Awx {
    /// Refuses a plan whose data looks like a template, if the controller is set to evaluate a launch's variables.
    ///
    /// By default it evaluates none. Only an auditor or a superuser may read the setting.
    pub(super) async fn require_data_stays_data(&self, plan: &Plan) -> Result<()> {
        let data = plan.data_variables();
        let Some((name, _)) = data.iter().find(|(_, value)| holds_template(value)) else {
            return Ok(());
        };

        let answer = self.http.read("settings/jobs/", &[]).await?;
        if answer.refusal().is_some() {
            return Ok(());
        }
        if answer.json::<JobSettings>(StatusCode::OK)?.jinja.as_deref() != Some("always") {
            return Ok(());
        }

        let message = format!(
            "{name} holds Jinja's braces, which the controller would evaluate; \
             set its ALLOW_JINJA_IN_EXTRA_VARS to `template`, or leave them out"
        );
        Err(Problem::refused(message).with_code(Code::TemplateUnsafe))
    }
}
