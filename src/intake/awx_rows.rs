//! Builds the JSON that the listener shows to AWX's clients. Only a job stands for something real, which is a callback.

use jiff::Timestamp;
use serde_json::{Map, Value, json};

use crate::domain::callback::{Callback, State};
use crate::domain::time::elapsed;

/// A list in which clients look up an id before they launch.
#[derive(Clone, Copy)]
pub struct Lookup {
    list: &'static str,
    /// The `type` of its rows.
    row_type: &'static str,
}

const LOOKUPS: [Lookup; 6] = [
    Lookup::new("organizations", "organization"),
    Lookup::new("inventories", "inventory"),
    Lookup::new("credentials", "credential"),
    Lookup::new("labels", "label"),
    Lookup::new("instance_groups", "instance_group"),
    Lookup::new("execution_environments", "execution_environment"),
];

impl Lookup {
    const fn new(list: &'static str, row_type: &'static str) -> Self {
        Self { list, row_type }
    }

    pub fn of(list: &str) -> Option<Self> {
        LOOKUPS.into_iter().find(|lookup| lookup.list == list)
    }

    /// A row with the id or the name that the client wants.
    pub fn row(self, api: &str, wanted: &Wanted) -> Value {
        let id = wanted.number();
        let name = wanted.name.unwrap_or("Default");
        json!({"id": id, "type": self.row_type, "name": name, "url": format!("{api}{}/{id}/", self.list)})
    }
}

/// A field of a launch that a template can prompt for.
struct Prompt {
    field: &'static str,
    field_type: &'static str,
    /// The word in the template's `ask_…_on_launch` flag.
    flag: &'static str,
}

impl Prompt {
    const fn new(field: &'static str, field_type: &'static str, flag: &'static str) -> Self {
        Self {
            field,
            field_type,
            flag,
        }
    }
}

/// Clients refuse to send a field that a template does not prompt for, so the listener's template prompts for all.
const PROMPTS: [Prompt; 16] = [
    Prompt::new("extra_vars", "json", "variables"),
    Prompt::new("inventory", "id", "inventory"),
    Prompt::new("credentials", "list_of_ids", "credential"),
    Prompt::new("limit", "string", "limit"),
    Prompt::new("job_tags", "string", "tags"),
    Prompt::new("skip_tags", "string", "skip_tags"),
    Prompt::new("job_type", "string", "job_type"),
    Prompt::new("verbosity", "integer", "verbosity"),
    Prompt::new("diff_mode", "boolean", "diff_mode"),
    Prompt::new("scm_branch", "string", "scm_branch"),
    Prompt::new("execution_environment", "id", "execution_environment"),
    Prompt::new("labels", "list_of_ids", "labels"),
    Prompt::new("forks", "integer", "forks"),
    Prompt::new("job_slice_count", "integer", "job_slice_count"),
    Prompt::new("timeout", "integer", "timeout"),
    Prompt::new("instance_groups", "list_of_ids", "instance_groups"),
];

/// Which of AWX's two kinds of template, and of job, a client asks about. Both stand for a callback.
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

/// The id or the name that a client looks for. The listener pretends that every one exists.
pub struct Wanted<'a> {
    pub id: Option<&'a str>,
    pub name: Option<&'a str>,
}

impl<'a> Wanted<'a> {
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
    let lists = launching.into_iter().chain(LOOKUPS.map(|lookup| lookup.list));

    let mut links = Map::new();
    for list in lists {
        // AWX names this one link in the singular.
        let key = if list == "inventories" { "inventory" } else { list };
        links.insert(key.into(), format!("{api}{list}/").into());
    }
    links
}

/// The answer to OPTIONS on a launch route, from which the `awx` command builds its flags.
pub fn launch_options() -> Value {
    let prompted = PROMPTS.map(|prompt| (prompt.field, prompt.field_type));
    let others = [("credential_passwords", "json"), ("jobs", "json"), ("name", "string")];

    let mut fields = Map::new();
    for (field, field_type) in prompted.into_iter().chain(others) {
        fields.insert(field.into(), json!({"type": field_type}));
    }
    json!({"actions": {"POST": fields}})
}

pub fn template(api: &str, kind: Kind, wanted: &Wanted) -> Value {
    let id = wanted.number();
    let job_type = kind.job_type();
    let url = format!("{api}{job_type}_templates/{id}/");

    let mut row = json!({
        "id": id,
        "type": format!("{job_type}_template"),
        "name": wanted.name.unwrap_or("Provision Servers"),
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

    for prompt in PROMPTS {
        row[format!("ask_{}_on_launch", prompt.flag)] = true.into();
    }
    row
}

/// A caller is told only the state, because a reason can quote an operator or a job's output.
pub fn explanation(callback: &Callback) -> String {
    format!("hostgate: the callback is {}", callback.state)
}

/// A time with six decimals, as AWX writes it. Python's `strptime` reads no more than that.
fn time(time: Timestamp) -> String {
    format!("{time:.6}")
}

/// The status that a job would have if it were in its callback's state.
fn job_status(state: State) -> &'static str {
    match state {
        State::Pending | State::Queued => "pending",
        State::Running => "running",
        State::Done => "successful",
        State::Canceled => "canceled",
        State::Failed | State::Denied | State::Expired => "failed",
    }
}

pub fn job(api: &str, kind: Kind, callback: &Callback) -> Value {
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
        "status": job_status(callback.state),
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
