//! Reads a stack file into a `Stack`, and checks it.

mod modules;
mod names;
mod providers;
mod variables;

pub use modules::Module;
pub use providers::Provider;
use serde_json::{Value, json};
pub use variables::{Given, Variable, secret_reference};

use super::document::{self, Checked, Entry, Fields, Node, Note, Shape};
use super::hosts::Hosts;
use super::scope::Scope;
use super::term::Terms;
use names::{declare, identifier};

const KEYS: &[&str] = &[
    "project_path",
    "terraform_version",
    "provider_upgrade",
    "state",
    "backend",
    "providers",
    "input_variables",
    "modules",
    "outputs",
    "hosts",
];

/// Starts the names of the outputs that hostgate adds.
pub const OWN_PREFIX: &str = "hostgate_";

pub struct Stack {
    pub project_path: Option<String>,
    pub terraform_version: Option<String>,
    pub provider_upgrade: bool,
    /// Whether the file says `state: absent`.
    pub absent: bool,
    pub backend: Option<Backend>,
    pub providers: Vec<Provider>,
    pub variables: Vec<Variable>,
    pub modules: Vec<Module>,
    pub outputs: Terms,
    pub hosts: Vec<Hosts>,
    pub warnings: Vec<Note>,
}

/// Where the tool keeps its state.
pub struct Backend {
    pub kind: String,
    pub settings: Value,
}

pub fn read(text: &str) -> Checked<Stack> {
    let root = document::parse(text)?;
    let top = root.fields("a stack", KEYS)?;

    let variables = variables::read(&top)?;
    let calls = modules::calls(&top)?;
    let mut scope = declare_names(&variables, &calls)?;
    warn_about_plain_data(&top, &mut scope);

    let providers = providers::read(&top, &mut scope)?;
    let modules = modules::read(&calls, &providers, &mut scope)?;
    let outputs = outputs(&top, &mut scope)?;
    let hosts = hosts(&top, &mut scope)?;

    Ok(Stack {
        project_path: top.text("project_path")?.map(Into::into),
        terraform_version: top.optional("terraform_version", version_constraint)?,
        provider_upgrade: top.flag("provider_upgrade")?.unwrap_or_default(),
        absent: top.optional("state", is_absent)?.unwrap_or_default(),
        backend: top.optional("backend", backend)?,
        warnings: scope.warnings,
        providers,
        variables,
        modules,
        outputs,
        hosts,
    })
}

/// All names are declared before any value is read, since a module may refer to one that comes after it.
fn declare_names<'a>(variables: &'a [Variable], calls: &[Fields<'a>]) -> Checked<Scope<'a>> {
    let mut scope = Scope::default();
    for variable in variables {
        declare(&mut scope.variables, &variable.name, &variable.place)?;
    }
    for call in calls {
        let title = call.require("title")?;
        declare(&mut scope.modules, title.text("title")?, &title.place)?;
    }
    Ok(scope)
}

/// Checks the parts of the file in which nothing is evaluated.
fn warn_about_plain_data(top: &Fields, scope: &mut Scope) {
    if let Some(variables) = top.get("input_variables") {
        scope.warnings.extend(variables.respelled_numbers());
        scope.warnings.extend(scope.near_misses_in_plain_data(variables));
    }
    if let Some(backend) = top.get("backend") {
        scope.warnings.extend(scope.near_misses_in_plain_data(backend));
    }
}

fn version_constraint(node: &Node) -> Checked<String> {
    let text = node.text("terraform_version")?;
    if !text.contains(|c: char| c.is_ascii_digit()) {
        return Err(node.note("terraform_version is a constraint, such as \">= 1.8\"; leave it out for any"));
    }
    Ok(text.into())
}

fn is_absent(state: &Node) -> Checked<bool> {
    match state.text("state")? {
        "present" => Ok(false),
        "absent" => Ok(true),
        _ => Err(state.note("state must be present or absent")),
    }
}

/// For settings that one tool reads as a template and the other as text, so that no escape is right for both.
fn require_no_template(node: &Node, what: &str) -> Checked<()> {
    let text = node.data().to_string();
    if text.contains("${") || text.contains("%{") {
        return Err(node.note(format!("{what} cannot hold ${{ or %{{; write the value out")));
    }
    Ok(())
}

fn backend(node: &Node) -> Checked<Backend> {
    let [Entry { key, place, value }] = node.entries("backend")? else {
        return Err(node.note("backend takes one kind with its settings, such as {local: {path: my.tfstate}}"));
    };

    let has_settings = !matches!(value.shape, Shape::Null);
    if has_settings {
        value.entries("a backend's settings")?;
    }
    let kind = identifier(key, place)?.into();
    require_no_template(value, "a backend")?;

    let settings = if has_settings { value.data() } else { json!({}) };
    Ok(Backend { kind, settings })
}

/// The `arguments` of a provider or a module: a map, or a list of maps that are merged.
///
/// `settings` are the names that Terraform itself reads in that block, which no argument can have.
fn arguments(fields: &Fields, settings: &[&str], scope: &mut Scope) -> Checked<Terms> {
    let Some(node) = fields.get("arguments") else {
        return Ok(Terms::new());
    };
    let maps = match &node.shape {
        Shape::List(maps) => maps.as_slice(),
        _ => std::slice::from_ref(node),
    };

    let mut names = Vec::new();
    let mut terms = Terms::new();
    for map in maps {
        for Entry { key, place, value } in map.entries("arguments")? {
            if settings.contains(&key.as_str()) {
                return Err(place.note(format!("`{key}` is not an argument; put it beside `arguments`")));
            }
            declare(&mut names, key, place)?;
            terms.insert(key.clone(), scope.term(value)?);
        }
    }
    Ok(terms)
}

fn outputs(top: &Fields, scope: &mut Scope) -> Checked<Terms> {
    let mut outputs = Terms::new();
    for Entry { key, place, value } in top.entries("outputs")? {
        if identifier(key, place)?.starts_with(OWN_PREFIX) {
            return Err(place.note(format!(
                "outputs that start with {OWN_PREFIX} are hostgate's own; rename it"
            )));
        }
        // As plain data, its `sensitive` would be printed along with the value that it was meant to hide.
        if looks_like_output_block(value) {
            return Err(value.note("an output is just its value; to hide one, write {ref: 'sensitive(…)'}"));
        }
        outputs.insert(key.clone(), scope.term(value)?);
    }
    Ok(outputs)
}

fn looks_like_output_block(node: &Node) -> bool {
    let Shape::Map(entries) = &node.shape else {
        return false;
    };

    let has = |key: &str| entries.iter().any(|entry| entry.key == key);
    has("value") && (has("sensitive") || has("description"))
}

fn hosts(top: &Fields, scope: &mut Scope) -> Checked<Vec<Hosts>> {
    let entries = top.items("hosts")?;
    entries.iter().map(|node| Hosts::read(node, scope)).collect()
}
