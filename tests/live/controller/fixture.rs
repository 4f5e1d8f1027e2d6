//! An organization of our own on the real AWX at `AWX_URL`, removed with all that is in it when it is dropped.
//!
//! The superuser's `AWX_TOKEN` builds and inspects. hostgate gets an ordinary user, with only the roles granted here.

use std::cell::RefCell;
use std::fs;
use std::path::Path;
use std::time::{Duration, Instant};

use reqwest::Method;
use reqwest::blocking::{Client, RequestBuilder};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::site::{Site, send};
use crate::support::{PATIENCE, column, eventually};

pub const INVENTORY: &str = "Provisioning Servers";
const PLAYBOOKS: &str = "tests/live/playbooks";

pub struct RealAwx {
    pub url: String,
    /// Of both the organization and hostgate's user.
    pub name: String,
    pub password: String,
    pub inventory: Value,
    admin_token: String,
    client: Client,
    pub organization: Value,
    project: Value,
    user: Value,
    user_token: String,
    /// Where a manual project's playbooks were copied to.
    project_folder: Option<TempDir>,
    /// Routes to delete, oldest first.
    made: RefCell<Vec<String>>,
}

fn merged(mut defaults: Value, changes: Value) -> Value {
    defaults
        .as_object_mut()
        .unwrap()
        .extend(changes.as_object().unwrap().clone());
    defaults
}

fn random_word(length: usize) -> String {
    std::iter::repeat_with(fastrand::lowercase).take(length).collect()
}

/// The route of an object, or of something under it.
pub fn route(object: &Value, below: &str) -> String {
    format!(
        "{}{below}",
        object["url"].as_str().unwrap().trim_start_matches("/api/v2/")
    )
}

impl RealAwx {
    pub fn set_up() -> Self {
        let setting = |name| std::env::var(name).unwrap_or_else(|_| panic!("set {name} to test against a real AWX"));
        let mut awx = Self {
            url: setting("AWX_URL").trim_end_matches('/').to_owned(),
            name: format!("hostgate-test-{}", random_word(8)),
            password: format!("A1-{}", random_word(24)),
            inventory: Value::Null,
            admin_token: setting("AWX_TOKEN"),
            client: Client::builder().timeout(PATIENCE).build().unwrap(),
            organization: Value::Null,
            project: Value::Null,
            user: Value::Null,
            user_token: String::new(),
            project_folder: None,
            made: RefCell::default(),
        };
        awx.organization = awx.make("organizations/", json!({"name": awx.name}));
        awx.add_user();
        awx.add_project();
        awx.inventory = awx.add_inventory(INVENTORY);
        awx.grant(&awx.inventory, "admin");
        awx
    }

    fn add_user(&mut self) {
        self.user = self.make("users/", json!({"username": self.name, "password": self.password}));
        self.user_token = self.make_token("write");
    }

    /// A token of hostgate's user.
    pub fn make_token(&self, scope: &str) -> String {
        let password = &self.password;
        let request = self
            .client
            .post(format!("{}/api/v2/tokens/", self.url))
            .basic_auth(&self.name, Some(password));
        let (status, token) = send(request.json(&json!({"scope": scope})));
        assert_eq!(status, 201, "{token}");
        token["token"].as_str().unwrap().to_owned()
    }

    fn add_project(&mut self) {
        let source = match std::env::var("AWX_SCM_URL") {
            Ok(url) => json!({"scm_type": "git", "scm_url": url}),
            Err(_) => json!({"scm_type": "", "local_path": self.copy_playbooks()}),
        };
        self.project = self.make_in_organization("projects/", "Playbooks", source);
        eventually(|| match self.get(&route(&self.project, "playbooks/")) {
            found if found == json!([]) => Err(format!("no playbooks in {:#}", self.get(&route(&self.project, "")))),
            _ => Ok(()),
        });
    }

    /// Lays them out as in the repository, so that both kinds of project name them alike.
    fn copy_playbooks(&mut self) -> String {
        let base = self.get("config/")["project_base_dir"]
            .as_str()
            .unwrap_or_default()
            .to_owned();
        assert!(
            Path::new(&base).is_dir(),
            "AWX's projects are not on this machine; set AWX_SCM_URL"
        );
        let readable = std::os::unix::fs::PermissionsExt::from_mode(0o755);
        let folder = tempfile::Builder::new()
            .prefix(&self.name)
            .permissions(readable)
            .tempdir_in(base)
            .unwrap();
        let target = folder.path().join(PLAYBOOKS);
        fs::create_dir_all(&target).unwrap();
        for entry in fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join(PLAYBOOKS))
            .unwrap()
            .flatten()
        {
            fs::copy(entry.path(), target.join(entry.file_name())).unwrap();
        }
        self.project_folder
            .insert(folder)
            .path()
            .file_name()
            .unwrap()
            .display()
            .to_string()
    }

    fn request(&self, method: Method, route: &str) -> RequestBuilder {
        self.client
            .request(method, format!("{}/api/v2/{route}", self.url))
            .bearer_auth(&self.admin_token)
    }

    #[track_caller]
    fn succeed(request: RequestBuilder) -> Value {
        let (status, answer) = send(request);
        assert!((200..300).contains(&status), "AWX answered {status}: {answer}");
        answer
    }

    #[track_caller]
    pub fn get(&self, route: &str) -> Value {
        Self::succeed(self.request(Method::GET, route))
    }

    #[track_caller]
    pub fn post(&self, route: &str, body: Value) -> Value {
        Self::succeed(self.request(Method::POST, route).json(&body))
    }

    #[track_caller]
    pub fn change(&self, object: &Value, fields: Value) {
        Self::succeed(self.request(Method::PATCH, &route(object, "")).json(&fields));
    }

    #[track_caller]
    fn make(&self, list: &str, body: Value) -> Value {
        let object = self.post(list, body);
        self.remove_at_the_end(&object);
        object
    }

    pub fn remove_at_the_end(&self, object: &Value) {
        self.made.borrow_mut().push(route(object, ""));
    }

    /// The organization's object of this name.
    pub fn find(&self, list: &str, name: &str) -> Value {
        let query = format!("{list}?name={name}&organization={}", self.organization["id"]);
        self.get(&query)["results"][0].take()
    }

    #[track_caller]
    pub fn make_in_organization(&self, list: &str, name: &str, fields: Value) -> Value {
        self.make(
            list,
            merged(json!({"name": name, "organization": self.organization["id"]}), fields),
        )
    }

    /// Gives hostgate's user a role, such as `execute`, on an object.
    pub fn grant(&self, object: &Value, role: &str) {
        let id = &object["summary_fields"]["object_roles"][format!("{role}_role")]["id"];
        self.post(&route(&self.user, "roles/"), json!({"id": id}));
    }

    /// AWX gives a role on a credential only to members of its organization.
    pub fn grant_as_member(&self, object: &Value, role: &str) {
        self.grant(&self.organization, "member");
        self.grant(object, role);
    }

    /// No job on it connects to anything, whatever address a host has.
    pub fn add_inventory(&self, name: &str) -> Value {
        self.make_in_organization("inventories/", name, json!({"variables": "ansible_connection: local"}))
    }

    /// An inventory to which hostgate's user may hand machines over, and its group `web`.
    pub fn add_production(&self) -> (Value, Value) {
        let production = self.add_inventory("Production");
        self.grant(&production, "admin");
        let web = self.post(&route(&production, "groups/"), json!({"name": "web"}));
        (production, web)
    }

    /// The names in a list below an object, such as a group's `hosts/`, in order.
    pub fn names_in(&self, object: &Value, list: &str) -> Vec<String> {
        let query = format!("{list}?order_by=name&page_size=200");
        column(&self.get(&route(object, &query))["results"], "name")
    }

    pub fn add_host(&self, inventory: &Value, name: &str, variables: Value) -> Value {
        self.post(
            &route(inventory, "hosts/"),
            json!({"name": name, "variables": variables.to_string()}),
        )
    }

    /// The provisioning inventory's hosts, by name.
    pub fn host_names(&self) -> Vec<String> {
        self.names_in(&self.inventory, "hosts/")
    }

    /// What hostgate needs of a template or a workflow.
    fn launch_settings(&self) -> Value {
        json!({
            "inventory": self.inventory["id"],
            "allow_simultaneous": true,
            "ask_limit_on_launch": true,
            "ask_variables_on_launch": true,
            "ask_inventory_on_launch": true,
        })
    }

    /// A template that hostgate's user cannot even read.
    pub fn add_hidden_template(&self, name: &str, playbook: &str, changes: Value) -> Value {
        let source = json!({"project": self.project["id"], "playbook": format!("{PLAYBOOKS}/{playbook}")});
        self.make_in_organization(
            "job_templates/",
            name,
            merged(merged(self.launch_settings(), source), changes),
        )
    }

    pub fn add_template(&self, name: &str, playbook: &str, changes: Value) -> Value {
        let template = self.add_hidden_template(name, playbook, changes);
        self.grant(&template, "execute");
        template
    }

    /// A workflow with no nodes yet.
    pub fn add_workflow(&self, name: &str) -> Value {
        let workflow = self.make_in_organization("workflow_job_templates/", name, self.launch_settings());
        self.grant(&workflow, "execute");
        workflow
    }

    /// Launches as the superuser, so the job is not hostgate's.
    pub fn launch(&self, template: &Value, limit: &str, variables: Value) -> Value {
        self.post(
            &route(template, "launch/"),
            json!({"limit": limit, "extra_vars": variables}),
        )
    }

    /// Oldest first.
    pub fn jobs_of(&self, template: &Value) -> Vec<Value> {
        let query = format!(
            "unified_jobs/?unified_job_template={}&order_by=id&page_size=200",
            template["id"]
        );
        self.get(&query)["results"].as_array().unwrap().clone()
    }

    pub fn wait_for_status(&self, job: &Value, status: &str) {
        eventually(|| match self.get(&route(job, "")) {
            now if now["status"] == status => Ok(()),
            now => Err(format!("job {} is {}, not {status}", now["id"], now["status"])),
        });
    }

    /// A home that is logged in as the ordinary user. `config` goes on from `[awx]`.
    pub fn site(&self, config: &str) -> Site {
        let site = Site::new(&format!(
            "[awx]\nurl = \"{}\"\ntoken = \"file:awx-token\"\n{config}",
            self.url
        ));
        site.write("awx-token", &self.user_token);
        site
    }

    /// One pass over what is left. It never panics, since it also runs after a failure.
    fn remove_what_can_go(&self) -> reqwest::Result<bool> {
        let jobs = format!("unified_jobs/?organization={}&page_size=200", self.organization["id"]);
        let jobs: Value = self.request(Method::GET, &jobs).send()?.json()?;
        let jobs = jobs["results"].as_array().cloned().unwrap_or_default();
        for job in &jobs {
            let (method, below) = if job["finished"].is_null() {
                (Method::POST, "cancel/")
            } else {
                (Method::DELETE, "")
            };
            self.request(method, &route(job, below)).send()?;
        }
        let mut made = self.made.borrow_mut();
        while let Some(newest) = made.last().filter(|_| jobs.is_empty()) {
            let status = self.request(Method::DELETE, newest).send()?.status();
            if !status.is_success() && status != 404 {
                break;
            }
            made.pop();
        }
        Ok(made.is_empty())
    }
}

impl Drop for RealAwx {
    fn drop(&mut self) {
        let started = Instant::now();
        while !self.made.borrow().is_empty() && started.elapsed() < PATIENCE {
            if !self.remove_what_can_go().unwrap_or(false) {
                std::thread::sleep(Duration::from_millis(500));
            }
        }
        // AWX leaves a lock file beside a project's folder.
        if let Some(folder) = &self.project_folder {
            let _ = fs::remove_file(folder.path().with_extension("lock"));
        }
        let left = self.made.borrow();
        assert!(
            left.is_empty() || std::thread::panicking(),
            "{} could not be removed: {left:?}",
            self.name
        );
    }
}
