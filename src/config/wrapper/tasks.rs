//! A wrapper's tasks: the ones that launch something, and a warning for each of the others that hostgate would not do.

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
const NEEDLESS_MODULES: [&str; 4] = ["debug", "meta", "job_wait", "setup"];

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

/// Arguments as a map, or in the form `name=value name="a value"`.
fn arguments_in(value: &Value) -> Variables {
    let Some(text) = value.as_str() else {
        return value.as_object().cloned().unwrap_or_default();
    };
    let mut pairs: Vec<(String, String)> = Vec::new();
    for word in shell_words::split(text).unwrap_or_default() {
        match (pairs.last_mut(), word.split_once('=')) {
            // Ansible does not split at the spaces inside an expression.
            (Some((_, open)), _) if open.matches("{{").count() > open.matches("}}").count() => *open += &word,
            (_, Some((name, value))) => pairs.push((name.into(), value.into())),
            _ => {}
        }
    }
    pairs.into_iter().map(|(name, value)| (name, value.into())).collect()
}

/// The task's module with its own arguments.
fn module_of(task: &Variables) -> Option<(String, Variables)> {
    if let Some(action) = task.get("action").or(task.get("local_action")) {
        let mut arguments = arguments_in(action);
        let module = arguments.remove("module").unwrap_or_else(|| action.clone());
        return Some((module.as_str()?.split_whitespace().next()?.into(), arguments));
    }

    let is_keyword = |key: &str| {
        key.starts_with("with_") || key.starts_with("become") || KEYWORDS.split_whitespace().any(|word| word == key)
    };
    task.iter()
        .find(|(key, _)| !is_keyword(key))
        .map(|(module, arguments)| (module.clone(), arguments_in(arguments)))
}

/// The arguments that `module_defaults` gives a module, from the play inwards.
fn defaults_for(module: &str, ancestry: &[&Variables]) -> Variables {
    let tables = ancestry
        .iter()
        .filter_map(|level| level.get("module_defaults")?.as_object());
    let is_for_it =
        |name: &str| short_name(name) == module || name.starts_with("group/") && name.ends_with(".controller");
    tables
        .flatten()
        .filter(|(name, _)| is_for_it(name))
        .flat_map(|(_, arguments)| arguments_in(arguments))
        .collect()
}

impl Tasks {
    pub fn read_play(&mut self, play: &Variables) {
        for key in play
            .keys()
            .filter(|key| ["roles", "import_playbook"].contains(&short_name(key)))
        {
            self.warnings
                .push(format!("{key} is not followed, so whatever that does is left out"));
        }
        self.read_lists(&TASK_LISTS, &[play]);
    }

    /// `ancestry` is the play, then each enclosing block. The lists are those of its last member.
    fn read_lists(&mut self, lists: &[&str], ancestry: &[&Variables]) {
        let tasks = lists
            .iter()
            .filter_map(|list| ancestry.last()?.get(*list)?.as_array())
            .flatten();
        for task in tasks.filter_map(Value::as_object) {
            let ancestry = [ancestry, &[task]].concat();
            if task.contains_key("block") {
                self.read_lists(&BLOCK_LISTS, &ancestry);
            } else {
                self.read_task(task, &ancestry);
            }
        }
    }

    fn read_task(&mut self, task: &Variables, ancestry: &[&Variables]) {
        let Some((module, own_arguments)) = module_of(task) else {
            return;
        };
        let label = format!(
            "task {}",
            quoted(&task.get("name").map_or_else(|| module.clone(), shown))
        );
        let module = short_name(&module);

        let mut arguments = defaults_for(module, ancestry);
        arguments.extend(task.get("args").map(arguments_in).unwrap_or_default());
        arguments.extend(own_arguments);

        match module {
            "job_launch" | "workflow_launch" => {
                let keys = ancestry.iter().flat_map(|level| level.keys());
                let conditions =
                    keys.filter(|key| ["when", "loop"].contains(&key.as_str()) || key.starts_with("with_"));
                let is_workflow = module == "workflow_launch";
                self.launches.push(Launch {
                    label,
                    is_workflow,
                    arguments,
                    conditions: conditions.cloned().collect(),
                });
            }
            "host" => self.read_host(&label, &arguments),
            _ if NEEDLESS_MODULES.contains(&module) => {}
            _ => self
                .warnings
                .push(format!("{label} ({module}) has no counterpart and is left out")),
        }
    }

    fn read_host(&mut self, label: &str, arguments: &Variables) {
        self.host_inventory = self.host_inventory.take().or(arguments.get("inventory").cloned());

        let names = match arguments.get("variables") {
            Some(Value::Object(variables)) => variables.keys().map(String::as_str).collect(),
            Some(Value::String(_)) => vec!["variables"],
            _ => Vec::new(),
        };
        for name in names.into_iter().filter(|name| *name != "ansible_host") {
            let fix = "set it on the inventory, or under the type's extra_vars";
            self.warnings
                .push(format!("{name} of the host in {label} is left out; {fix}"));
        }
    }
}
