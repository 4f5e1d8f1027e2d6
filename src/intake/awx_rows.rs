//! What the listener shows to AWX's clients, in AWX's shapes. Only a job stands for something real: its callback.

use jiff::Timestamp;
use serde_json::{Map, Value, json};

use crate::domain::callback::{Callback, State};
use crate::domain::time::elapsed;

/// The lists in which clients look up an id before they launch, with the `type` of their rows.
pub const LOOKUPS: [(&str, &str); 6] = [
    ("organizations", "organization"),
    ("inventories", "inventory"),
    ("credentials", "credential"),
    ("labels", "label"),
    ("instance_groups", "instance_group"),
    ("execution_environments", "execution_environment"),
];

/// Each field of a launch, with its type and the word in its `ask_…_on_launch` flag.
/// Clients refuse to send a field that a template does not prompt for, so ours prompts for all.
const PROMPTS: [(&str, &str, &str); 16] = [
    ("extra_vars", "json", "variables"),
    ("inventory", "id", "inventory"),
    ("credentials", "list_of_ids", "credential"),
    ("limit", "string", "limit"),
    ("job_tags", "string", "tags"),
    ("skip_tags", "string", "skip_tags"),
    ("job_type", "string", "job_type"),
    ("verbosity", "integer", "verbosity"),
    ("diff_mode", "boolean", "diff_mode"),
    ("scm_branch", "string", "scm_branch"),
    ("execution_environment", "id", "execution_environment"),
    ("labels", "list_of_ids", "labels"),
    ("forks", "integer", "forks"),
    ("job_slice_count", "integer", "job_slice_count"),
    ("timeout", "integer", "timeout"),
    ("instance_groups", "list_of_ids", "instance_groups"),
];

/// Which of AWX's two kinds of template, and of job, a client speaks of. Here they mean the same.
#[derive(Clone, Copy)]
pub enum Kind {
    Job,
    Workflow,
}

impl Kind {
    /// From the name of a list of templates or of jobs.
    pub fn of(list: &str) -> Self {
        if list.starts_with("workflow") {
            Self::Workflow
        } else {
            Self::Job
        }
    }

    fn job_type(self) -> &'static str {
        match self {
            Self::Job => "job",
            Self::Workflow => "workflow_job",
        }
    }
}

/// What a client asked for. Every name and id exists.
#[derive(Default)]
pub struct Sought<'a> {
    pub id: Option<&'a str>,
    pub name: Option<&'a str>,
}

impl<'a> Sought<'a> {
    /// From a path, which may also hold one of AWX's named URLs.
    pub fn by_id(id: &'a str) -> Self {
        Self {
            id: Some(id),
            name: None,
        }
    }

    fn number(&self) -> u64 {
        self.id.and_then(|id| id.parse().ok()).unwrap_or(1)
    }
}

pub fn list(rows: impl IntoIterator<Item = Value>) -> Value {
    let rows = Vec::from_iter(rows);
    json!({"count": rows.len(), "next": null, "previous": null, "results": rows})
}

/// The links from which the `awx` command builds its subcommands.
pub fn index(api: &str) -> Map<String, Value> {
    let launching = [
        "ping",
        "me",
        "job_templates",
        "workflow_job_templates",
        "jobs",
        "workflow_jobs",
        "bulk",
    ];
    let lists = launching.into_iter().chain(LOOKUPS.map(|(list, _)| list));
    // AWX names this one link in the singular.
    let key = |list: &str| {
        if list == "inventories" {
            "inventory".to_owned()
        } else {
            list.to_owned()
        }
    };
    lists.map(|list| (key(list), format!("{api}{list}/").into())).collect()
}

/// The answer to OPTIONS on a launch route, from which the `awx` command builds its flags.
pub fn launch_options() -> Value {
    let prompts = PROMPTS.into_iter().map(|(field, field_type, _)| (field, field_type));
    let fields = prompts.chain([("credential_passwords", "json"), ("jobs", "json"), ("name", "string")]);
    let fields: Map<_, _> = fields
        .map(|(field, field_type)| (field.to_owned(), json!({"type": field_type})))
        .collect();
    json!({"actions": {"POST": fields}})
}

pub fn lookup(api: &str, (list, row_type): (&str, &str), sought: &Sought) -> Value {
    let id = sought.number();
    json!({"id": id, "type": row_type, "name": sought.name.unwrap_or("Default"), "url": format!("{api}{list}/{id}/")})
}

pub fn template(api: &str, kind: Kind, sought: &Sought) -> Value {
    let id = sought.number();
    let job_type = kind.job_type();
    let url = format!("{api}{job_type}_templates/{id}/");
    let mut row = json!({
        "id": id,
        "type": format!("{job_type}_template"),
        "name": sought.name.unwrap_or("Provision Servers"),
        "url": url,
        "related": {
            "launch": format!("{url}launch/"),
            "credentials": format!("{url}credentials/"),
            format!("{job_type}s"): format!("{url}{job_type}s/"),
        },
        "summary_fields": {"credentials": []},
        "extra_vars": "",
        "survey_enabled": false,
        "can_start_without_user_input": true,
        "passwords_needed_to_start": [],
        "variables_needed_to_start": [],
    });
    for (_, _, word) in PROMPTS {
        row[format!("ask_{word}_on_launch")] = true.into();
    }
    row
}

/// All that a caller is told: reasons can quote an operator or a job's output.
pub fn explanation(callback: &Callback) -> String {
    format!("hostgate: the callback is {}", callback.state)
}

/// With AWX's six decimals, which is all that Python's `strptime` reads.
fn time(time: Timestamp) -> String {
    format!("{time:.6}")
}

pub fn job(api: &str, kind: Kind, callback: &Callback) -> Value {
    let status = match callback.state {
        State::Pending | State::Queued => "pending",
        State::Running => "running",
        State::Done => "successful",
        State::Canceled => "canceled",
        State::Failed | State::Denied | State::Expired => "failed",
    };
    let id = callback.id.0;
    let job_type = kind.job_type();
    let url = format!("{api}{job_type}s/{id}/");
    let started = callback.evidence.first_seen;
    let has_ended = !callback.state.is_open();
    json!({
        "id": id,
        job_type: id,
        "type": job_type,
        "name": format!("callback {id}"),
        "url": url,
        "related": {"job_events": format!("{url}job_events/")},
        "status": status,
        "failed": has_ended && callback.state != State::Done,
        "job_explanation": explanation(callback),
        "created": time(started),
        "started": time(started),
        "finished": callback.closed_at.map(time),
        "elapsed": callback.closed_at.map_or(0.0, |closed| elapsed(started, closed).as_secs_f64()),
        "event_processing_finished": has_ended,
        "ignored_fields": {},
    })
}
