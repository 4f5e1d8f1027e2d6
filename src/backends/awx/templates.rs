//! Reads the controller's job templates and workflows, with their surveys and their nodes.

use futures_util::future::BoxFuture;
use futures_util::{StreamExt, TryStreamExt, stream};
use reqwest::StatusCode;

use super::Awx;
use super::http::Query;
use super::names::Kind;
use super::template_wire::{SettingsRow, SurveySpec, TemplateRow, number_of, public_id};
use super::wire::{PLAYBOOK_JOB, WORKFLOW_JOB};
use crate::domain::launch::{Settings, Step, Template, TemplateKind};
use crate::domain::text::{joined, quoted};
use crate::domain::{Code, Problem, Result};

const REQUESTS_AT_ONCE: usize = 8;
const MAX_WORKFLOW_DEPTH: usize = 5;
/// Counted over a workflow and all the workflows inside it.
const MAX_NODES: usize = 500;

pub fn list_route(kind: TemplateKind) -> &'static str {
    match kind {
        TemplateKind::Job => Kind::Template.route(),
        TemplateKind::Workflow => Kind::Workflow.route(),
    }
}

impl Awx {
    async fn template_rows(&self, query: Query<'_>) -> Result<Vec<(TemplateKind, TemplateRow)>> {
        let list = async |kind| {
            let rows: Vec<TemplateRow> = self.http.all(list_route(kind), query).await?;
            Ok::<_, Problem>(rows.into_iter().map(move |row| (kind, row)))
        };
        let (jobs, workflows) = tokio::try_join!(list(TemplateKind::Job), list(TemplateKind::Workflow))?;
        Ok(jobs.chain(workflows).collect())
    }

    async fn with_survey(&self, kind: TemplateKind, row: TemplateRow) -> Result<Template> {
        let mut survey = SurveySpec::default();
        if row.survey_enabled {
            let route = format!("{}{}/survey_spec/", list_route(kind), row.id);
            survey = self.http.get(&route, &[]).await?;
        }
        Ok(row.into_template(kind, survey))
    }

    pub(super) async fn all_templates(&self) -> Result<Vec<Template>> {
        let rows = self.template_rows(&[]).await?.into_iter();
        let requests: Vec<_> = rows.map(|(kind, row)| self.with_survey(kind, row)).collect();
        stream::iter(requests).buffered(REQUESTS_AT_ONCE).try_collect().await
    }

    pub(super) async fn template_with_nodes(&self, wanted: &str) -> Result<Step> {
        let (kind, row) = self.find_template(wanted).await?;
        let number = row.id;
        let template = self.with_survey(kind, row).await?;

        let mut nodes_left = MAX_NODES;
        let nodes = self.nodes_of_template(kind, number, 0, &mut nodes_left).await;
        Ok(Step {
            nodes: nodes.map_err(|problem| problem.about(&template))?,
            node_settings: Settings::default(),
            template,
        })
    }

    async fn find_template(&self, wanted: &str) -> Result<(TemplateKind, TemplateRow)> {
        let number = number_of(wanted).map(|number| number.to_string());
        let filter = number.as_deref().map_or(("name", wanted), |number| ("id", number));
        let mut found = self.template_rows(&[filter]).await?;
        found.retain(|(_, row)| row.name == wanted || public_id(row.id) == wanted);

        let organization = self.http.settings.organization.as_deref();
        if organization.is_some() && found.iter().any(|(_, row)| row.organization() == organization) {
            found.retain(|(_, row)| row.organization() == organization);
        }

        if found.len() > 1 {
            let describe = |(kind, row): &(TemplateKind, TemplateRow)| {
                let organization = row.organization().unwrap_or("no organization");
                format!("{}, a {kind} in {organization}", public_id(row.id))
            };
            let all = joined(found.iter().map(describe), "; ");
            let message = format!(
                "more than one template is named {} ({all}); give its id",
                quoted(wanted)
            );
            return Err(Problem::refused(message).with_code(Code::ControllerNameAmbiguous));
        }
        found.pop().ok_or_else(|| {
            let fix = "see `hostgate templates`, or give the account the Execute role on it";
            Problem::not_found(format!("the controller shows no template {}; {fix}", quoted(wanted)))
                .with_code(Code::ControllerObjectNotFound)
        })
    }

    /// The nodes that run playbooks. Their surveys are left out, because a workflow's launch does not answer them.
    fn nodes_of_template<'a>(
        &'a self,
        kind: TemplateKind,
        number: u64,
        depth: usize,
        nodes_left: &'a mut usize,
    ) -> BoxFuture<'a, Result<Vec<Step>>> {
        Box::pin(async move {
            if kind == TemplateKind::Job {
                return Ok(Vec::new());
            }
            let route = format!("{}{number}/workflow_nodes/", list_route(kind));
            let rows: Vec<SettingsRow> = self.http.all(&route, &[]).await?;

            if depth > MAX_WORKFLOW_DEPTH || rows.len() > *nodes_left {
                let message = format!(
                    "it has over {MAX_NODES} nodes, or its workflows nest over {MAX_WORKFLOW_DEPTH} deep; flatten it"
                );
                return Err(Problem::refused(message).with_code(Code::TemplateUnsafe));
            }
            *nodes_left -= rows.len();

            let requests: Vec<_> = rows.iter().map(|row| self.template_of_node(row)).collect();
            let templates: Vec<_> = stream::iter(requests).buffered(REQUESTS_AT_ONCE).try_collect().await?;

            let mut steps = Vec::new();
            for (node, found) in rows.iter().zip(templates) {
                let Some((kind, row)) = found else { continue };
                steps.push(Step {
                    nodes: self.nodes_of_template(kind, row.id, depth + 1, nodes_left).await?,
                    template: row.into_template(kind, SurveySpec::default()),
                    node_settings: node.settings(),
                });
            }
            Ok(steps)
        })
    }

    /// `None` for an approval, a sync or a management job.
    async fn template_of_node(&self, node: &SettingsRow) -> Result<Option<(TemplateKind, TemplateRow)>> {
        let template = &node.summary_fields.unified_job_template;
        let (kind, number) = match (template.unified_job_type.as_deref(), template.id) {
            (Some(PLAYBOOK_JOB), Some(number)) => (TemplateKind::Job, number),
            (Some(WORKFLOW_JOB), Some(number)) => (TemplateKind::Workflow, number),
            _ => return Ok(None),
        };

        let answer = self.http.read(&format!("{}{number}/", list_route(kind)), &[]).await?;
        if answer.refusal() == Some(StatusCode::FORBIDDEN) {
            let name = quoted(template.name.as_deref().unwrap_or_default());
            let message = format!("node {name} cannot be checked; give the account the Read role on its template");
            return Err(Problem::refused(message).with_code(Code::BackendPermissionMissing));
        }
        Ok(Some((kind, answer.json(StatusCode::OK)?)))
    }
}
