//! Reads a wrapper's tasks. It keeps those that launch a template, and warns of any other that hostgate would not do.

use serde_json::Value;

use crate::domain::text::quoted;
use crate::domain::variables::{Variables, shown};

const TASK_LISTS: [&str; 4] = ["pre_tasks", "tasks", "post_tasks", "handlers"];
const BLOCK_LISTS: [&str; 3] = ["block", "rescue", "always"];

/// The keys of a task that are not its module.
const KEYWORDS: &str = "any_errors_fatal args async changed_when check_mode collections connection debugger delay \
    delegate_facts delegate_to diff environment failed_when ignore_errors ignore_unreachable listen loop loop_control \
    module_defaults name no_log notify poll port register remote_user retries run_once tags throttle timeout until vars when";

/// Modules that set nothing, or whose work hostgate does by itself.
const IGNORED_MODULES: [&str; 4] = ["debug", "meta", "job_wait", "setup"];

/// A `job_launch` or `workflow_launch` task.
pub struct Launch {
    /// How a warning names the task.
    pub label: String,
    pub is_workflow: bool,
    pub arguments: Variables,
    /// Keywords such as `when` and `loop`, which decide whether and how often it runs.
    pub conditions: Vec<String>,
}

#[derive(Default)]
pub struct Tasks {
    pub launches: Vec<Launch>,
    /// The inventory to which the temporary host is added.
    pub host_inventory: Option<Value>,
    pub warnings: Vec<String>,
}

/// `awx.awx.job_launch`, `ansible.controller.job_launch` and `tower_job_launch` are one module.
fn short_name(module: &str) -> &str {
    module.rsplit('.').next().unwrap_or(module).trim_start_matches("tower_")
}

/// A module's arguments, which are written as a map or as `name=value name="a value"`.
fn arguments_in(value: &Value) -> Variables {
    match value {
        Value::String(text) => free_form_arguments(text),
        Value::Object(map) => map.clone(),
        _ => Variables::new(),
    }
}

fn free_form_arguments(text: &str) -> Variables {
    let has_open_expression = |value: &str| value.matches("{{").count() > value.matches("}}").count();
    let mut pairs: Vec<(String, String)> = Vec::new();

    for word in shell_words::split(text).unwrap_or_default() {
        // Ansible does not split at the spaces inside an expression.
        if let Some((_, value)) = pairs.last_mut()
            && has_open_expression(value)
        {
            value.push_str(&word);
        } else if let Some((name, value)) = word.split_once('=') {
            pairs.push((name.into(), value.into()));
        }
    }

    pairs.into_iter().map(|(name, value)| (name, value.into())).collect()
}

/// The module that a task calls, with the arguments that are written beside it.
struct Module {
    name: String,
    arguments: Variables,
}

impl Module {
    fn of(task: &Variables) -> Option<Self> {
        if let Some(action) = task.get("action").or(task.get("local_action")) {
            return Self::from_action(action);
        }

        let (name, arguments) = task.iter().find(|(key, _)| !is_keyword(key))?;
        Some(Self {
            name: name.clone(),
            arguments: arguments_in(arguments),
        })
    }

    /// Reads `action: NAME key=value`, or `action: { module: NAME, key: value }`.
    fn from_action(action: &Value) -> Option<Self> {
        let mut arguments = arguments_in(action);
        let module = arguments.remove("module").unwrap_or_else(|| action.clone());
        let name = module.as_str()?.split_whitespace().next()?;

        Some(Self {
            name: name.into(),
            arguments,
        })
    }
}

fn is_keyword(key: &str) -> bool {
    key.starts_with("with_") || key.starts_with("become") || KEYWORDS.split_whitespace().any(|word| word == key)
}

fn is_condition(key: &str) -> bool {
    key == "when" || key == "loop" || key.starts_with("with_")
}

/// The arguments that `module_defaults` gives a module. An inner level overrides an outer one.
fn defaults_for(module: &str, levels: &[&Variables]) -> Variables {
    let is_controller_group = |name: &str| name.starts_with("group/") && name.ends_with(".controller");
    let tables = levels
        .iter()
        .filter_map(|level| level.get("module_defaults")?.as_object());

    let mut defaults = Variables::new();
    for (name, arguments) in tables.flatten() {
        if short_name(name) == module || is_controller_group(name) {
            defaults.extend(arguments_in(arguments));
        }
    }
    defaults
}

impl Tasks {
    pub fn read_play(&mut self, play: &Variables) {
        for key in play.keys() {
            if matches!(short_name(key), "roles" | "import_playbook") {
                self.warn(format!("{key} is not followed, so whatever that does is left out"));
            }
        }

        self.read_lists(&TASK_LISTS, &[play]);
    }

    fn warn(&mut self, warning: String) {
        self.warnings.push(warning);
    }

    /// Reads the task lists of the last of `levels`, which are the play and then each enclosing block.
    fn read_lists(&mut self, lists: &[&str], levels: &[&Variables]) {
        let Some(innermost) = levels.last() else { return };
        let items = lists
            .iter()
            .filter_map(|list| innermost.get(*list)?.as_array())
            .flatten();

        for task in items.filter_map(Value::as_object) {
            let levels = [levels, &[task]].concat();
            if task.contains_key("block") {
                self.read_lists(&BLOCK_LISTS, &levels);
            } else {
                self.read_task(task, &levels);
            }
        }
    }

    /// `levels` are the play, each enclosing block, and the task itself.
    fn read_task(&mut self, task: &Variables, levels: &[&Variables]) {
        let Some(module) = Module::of(task) else { return };
        let title = task.get("name").map_or_else(|| module.name.clone(), shown);
        let label = format!("task {}", quoted(&title));
        let name = short_name(&module.name);

        let mut arguments = defaults_for(name, levels);
        arguments.extend(task.get("args").map(arguments_in).unwrap_or_default());
        arguments.extend(module.arguments);

        match name {
            "job_launch" | "workflow_launch" => {
                let keys = levels.iter().flat_map(|level| level.keys());
                self.launches.push(Launch {
                    label,
                    is_workflow: name == "workflow_launch",
                    arguments,
                    conditions: keys.filter(|key| is_condition(key)).cloned().collect(),
                });
            }
            "host" => self.read_host(&label, &arguments),
            _ if IGNORED_MODULES.contains(&name) => {}
            _ => self.warn(format!("{label} ({name}) has no counterpart and is left out")),
        }
    }

    /// Reads a task that adds or removes the temporary host.
    fn read_host(&mut self, label: &str, arguments: &Variables) {
        if self.host_inventory.is_none() {
            self.host_inventory = arguments.get("inventory").cloned();
        }

        let variable_names = match arguments.get("variables") {
            Some(Value::Object(variables)) => variables.keys().map(String::as_str).collect(),
            Some(Value::String(_)) => vec!["variables"],
            _ => Vec::new(),
        };
        for name in variable_names.into_iter().filter(|name| *name != "ansible_host") {
            let fix = "set it on the inventory, or under the type's extra_vars";
            self.warn(format!("{name} of the host in {label} is left out; {fix}"));
        }
    }
}
