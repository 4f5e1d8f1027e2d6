//! Implements [`Launcher`] for the controller: sends an operator's launch, and finds its job if the answer is lost.

use std::time::Duration;

use async_trait::async_trait;
use jiff::Timestamp;
use serde_json::{Value, json};

use super::Awx;
use super::launch::{ignored_at_launch, launched, start_job, was_launched_by};
use super::names::Kind;
use super::template_wire::{number_of, public_id};
use super::templates::list_route;
use super::wire::{JobRow, Object, Related};
use crate::backends::Launched;
use crate::backends::launcher::{FoundInventory, Launcher, PreparedLaunch};
use crate::domain::attempt::Marker;
use crate::domain::host::InventoryRef;
use crate::domain::job::Backend;
use crate::domain::launch::{HostPattern, InventoryLink, Prompt, Reach, SentLaunch, Step, Template};
use crate::domain::plan::Named;
use crate::domain::text::quoted;
use crate::domain::time::elapsed;
use crate::domain::variables::{self, Variables};
use crate::domain::{Code, Problem, ProblemKind, Result};

/// A job with no marker that was created later than this after the launch is taken for someone else's.
const UNMARKED_JOB_WITHIN: Duration = Duration::from_secs(120);

fn number(id: &str) -> Result<u64> {
    number_of(id).ok_or_else(|| Problem::invalid(format!("{} is not an id such as awx:8", quoted(id))))
}

/// The body of the launch, and whether it carries the marker.
fn launch_body(template: &Template, reach: &Reach, mut variables: Variables, marker: &Marker) -> Result<(Value, bool)> {
    let mut limit = reach.sent.limit.clone();
    let terms = HostPattern::terms(reach.settings.limit.as_deref().unwrap_or_default());

    let mut is_marked = true;
    if template.asks(Prompt::Variables) {
        variables.insert(variables::MARKER.into(), marker.as_str().into());
    } else if template.asks(Prompt::Limit) && limit.is_some() {
        // An exclusion that matches nothing. Its comma ends the splitting at colons, so all terms get commas.
        limit = Some(format!("{},!{marker}", terms.join(",")));
    } else {
        is_marked = false;
    }

    let mut body = json!({});
    if !variables.is_empty() {
        body["extra_vars"] = variables.into();
    }
    if let Some(inventory) = &reach.sent.inventory {
        body["inventory"] = number(&inventory.id)?.into();
    }
    if let Some(limit) = limit {
        body["limit"] = limit.into();
    }
    if let Some(tags) = &reach.sent.tags {
        body["job_tags"] = tags.as_str().into();
    }
    if reach.sends_check {
        body["job_type"] = "check".into();
    }
    Ok((body, is_marked))
}

/// The field in which the job differs from what was checked. The template may have been edited in between.
fn differing_field(row: &JobRow, launch: &SentLaunch) -> Option<&'static str> {
    if row.limit().trim() != launch.limit.trim() {
        return Some("limit");
    }
    (row.inventory != launch.inventory_number).then_some("inventory")
}

impl Awx {
    /// A sliced job template starts a workflow, so both kinds are asked for in the list of all jobs.
    async fn jobs_started_from(&self, launch: &SentLaunch) -> Result<Vec<JobRow>> {
        let (template, after) = (launch.template_number.to_string(), launch.after_job.to_string());
        let query = [("unified_job_template", template.as_str()), ("id__gt", after.as_str())];
        self.http.all("unified_jobs/", &query).await
    }

    async fn newest_job_of(&self, template: u64) -> Result<u64> {
        let template = template.to_string();
        let query = [("unified_job_template", template.as_str()), ("order_by", "-id")];
        let newest: Vec<JobRow> = self.http.first("unified_jobs/", &query, 1).await?;
        Ok(newest.first().map_or(0, |row| row.id))
    }

    /// Keeps the jobs that our account started by hand just after the launch, and that carry no other launch's marker.
    async fn keep_likely_jobs(&self, rows: &mut Vec<JobRow>, launch: &SentLaunch) -> Result<()> {
        let me: Vec<Related> = self.http.first("me/", &[], 1).await?;
        let account = me.first().and_then(|me| me.username.as_ref());

        rows.retain(|row| {
            row.launch_type == "manual"
                && row.summary_fields.created_by.username.as_ref() == account
                && elapsed(launch.at, self.http.clock.to_ours(row.created)) <= UNMARKED_JOB_WITHIN
                && differing_field(row, launch).is_none()
                && !row.variables().contains_key(variables::MARKER)
        });
        Ok(())
    }
}

#[async_trait]
impl Launcher for Awx {
    async fn templates(&self) -> Result<Vec<Template>> {
        self.all_templates().await
    }

    async fn template(&self, wanted: &str) -> Result<Step> {
        self.template_with_nodes(wanted).await
    }

    async fn find_inventory(&self, wanted: &str) -> Result<FoundInventory> {
        let found: Result<Object> = match number_of(wanted) {
            Some(number) => self.http.get(&format!("inventories/{number}/"), &[]).await,
            None => {
                let named = |organization| Named {
                    name: wanted.into(),
                    organization,
                };
                let find = async |named| self.names.find_afresh(&self.http, Kind::Inventory, &named).await;
                match (find(named(None)).await, &self.http.settings.organization) {
                    (Err(problem), Some(ours)) if problem.code == Code::ControllerNameAmbiguous => {
                        find(named(Some(ours.clone()))).await
                    }
                    (found, _) => found,
                }
            }
        };

        let row = found.map_err(|problem| {
            if problem.kind != ProblemKind::NotFound {
                return problem;
            }
            let fix = "see `hostgate inventories`, or give the account the Use role on it";
            problem.with_message(format!("the controller shows no inventory {}; {fix}", quoted(wanted)))
        })?;
        Ok(FoundInventory {
            link: InventoryLink {
                id: public_id(row.id),
                name: row.name.clone(),
            },
            is_derived: row.kind.is_some_and(|kind| !kind.is_empty()),
            reference: InventoryRef {
                backend: Backend::Awx,
                name: row.name,
                organization: row.summary_fields.organization.name,
            },
        })
    }

    async fn prepare(
        &self,
        template: &Template,
        reach: &Reach,
        variables: Variables,
        marker: &Marker,
        now: Timestamp,
    ) -> Result<PreparedLaunch> {
        let template_number = number(&template.id)?;
        let (body, is_marked) = launch_body(template, reach, variables, marker)?;
        let limit = body["limit"].as_str().or(reach.settings.limit.as_deref());

        let record = SentLaunch {
            marker: marker.clone(),
            is_marked,
            template_name: template.name.clone(),
            template_number,
            after_job: self.newest_job_of(template_number).await?,
            inventory_number: reach.settings.inventory.as_ref().and_then(|link| number_of(&link.id)),
            limit: limit.unwrap_or_default().into(),
            at: now,
            is_reported: false,
        };

        let route = format!("{}{template_number}/launch/", list_route(template.kind));
        let (http, expected) = (self.http.clone(), record.clone());
        let send = Box::pin(async move {
            let row = start_job(&http, &route, &body).await?;
            let mut launched = launched(&row, &http);
            launched.fault = launched
                .fault
                .or_else(|| differing_field(&row, &expected).map(ignored_at_launch));
            Ok(launched)
        });
        Ok(PreparedLaunch { record, send })
    }

    async fn jobs_of_launch(&self, launch: &SentLaunch) -> Result<Vec<Launched>> {
        let mut rows = self.jobs_started_from(launch).await?;
        if launch.is_marked {
            rows.retain(|row| was_launched_by(row, &launch.marker));
        } else {
            self.keep_likely_jobs(&mut rows, launch).await?;
        }

        let to_launched = |row: &JobRow| Launched {
            job: self.to_job(row),
            fault: differing_field(row, launch).map(ignored_at_launch),
        };
        Ok(rows.iter().map(to_launched).collect())
    }
}
