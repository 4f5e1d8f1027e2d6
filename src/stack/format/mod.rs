//! What a stack file may say, read into a `Stack` and checked.

use std::collections::BTreeMap;

use serde_json::Value;

use super::document::{self, Checked, Entry, Fields, Node, Note, Place, Shape, suggestion};
use super::hosts::Hosts;
use super::term::{Scope, Term, Terms};
use super::variables::{self, Variable};
use crate::domain::text::quoted;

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
const PROVIDER_KEYS: &[&str] = &["name", "version", "alias", "arguments"];
const MODULE_KEYS: &[&str] = &[
    "title",
    "arguments",
    "source",
    "version",
    "count",
    "for_each",
    "depends_on",
    "providers",
];
/// What Terraform itself reads in a module call, so that no argument can have the name.
const MODULE_SETTINGS: &[&str] = MODULE_KEYS.split_at(2).1;
/// Starts the names of the outputs that hostgate adds.
pub const OWN_PREFIX: &str = "hostgate_";

pub struct Stack {
    pub project_path: Option<String>,
    pub terraform_version: Option<String>,
    pub provider_upgrade: bool,
    pub absent: bool,
    pub backend: Option<(String, Value)>,
    pub providers: Vec<Provider>,
    pub variables: Vec<Variable>,
    pub modules: Vec<Module>,
    pub outputs: Terms,
    pub hosts: Vec<Hosts>,
    pub warnings: Vec<Note>,
}

pub struct Provider {
    /// The last part of `source`.
    pub name: String,
    pub source: String,
    pub version: Option<String>,
    pub alias: Option<String>,
    pub arguments: Terms,
}

pub struct Module {
    pub title: String,
    pub source: String,
    pub source_place: Place,
    pub version: Option<String>,
    pub count: Option<Term>,
    pub for_each: Option<Term>,
    pub depends_on: Vec<String>,
    pub providers: BTreeMap<String, String>,
    pub arguments: Terms,
}

impl Module {
    pub fn is_local(&self) -> bool {
        ["./", "../"].iter().any(|start| self.source.starts_with(start))
    }
}

pub fn read(text: &str) -> Checked<Stack> {
    let root = document::parse(text)?;
    let top = root.fields("a stack", KEYS)?;
    let variables = variables::read(&top)?;
    let calls: Vec<Fields> = top
        .items("modules")?
        .iter()
        .map(|node| node.fields("a module", MODULE_KEYS))
        .collect::<Checked<_>>()?;
    if calls.is_empty() {
        // Applying what is left of a truncated file would destroy everything.
        return Err(top
            .place
            .note("a stack needs `modules`; to remove them all, use `hostgate stack destroy`"));
    }
    let warnings = top
        .get("input_variables")
        .map(Node::respelled_numbers)
        .unwrap_or_default();
    let mut scope = Scope {
        variables: Vec::new(),
        modules: Vec::new(),
        repeated_by: None,
        warnings,
    };
    for variable in &variables {
        declare(&mut scope.variables, &variable.name, &variable.place)?;
    }
    for call in &calls {
        let title = call.require("title")?;
        declare(&mut scope.modules, title.text("title")?, &title.place)?;
    }
    for node in ["input_variables", "backend"].iter().filter_map(|key| top.get(key)) {
        scope.warnings.extend(scope.slips_in_plain_data(node));
    }
    let providers = providers(&top, &mut scope)?;
    let modules = calls
        .iter()
        .map(|call| module(call, &providers, &mut scope))
        .collect::<Checked<_>>()?;
    let outputs = top
        .entries("outputs")?
        .iter()
        .map(|entry| output(entry, &mut scope))
        .collect::<Checked<_>>()?;
    let hosts = top
        .items("hosts")?
        .iter()
        .map(|node| Hosts::read(node, &mut scope))
        .collect::<Checked<_>>()?;
    Ok(Stack {
        project_path: top.text("project_path")?.map(Into::into),
        terraform_version: top.get("terraform_version").map(constraint).transpose()?,
        provider_upgrade: top.flag("provider_upgrade")?.unwrap_or_default(),
        absent: top.get("state").map_or(Ok(false), is_absent)?,
        backend: top.get("backend").map(backend).transpose()?,
        warnings: scope.warnings,
        providers,
        variables,
        modules,
        outputs,
        hosts,
    })
}

fn constraint(node: &Node) -> Checked<String> {
    match node.text("terraform_version")? {
        text if text.contains(|c: char| c.is_ascii_digit()) => Ok(text.into()),
        _ => Err(node
            .place
            .note("terraform_version is a constraint, such as \">= 1.8\"; leave it out for any")),
    }
}

fn is_absent(state: &Node) -> Checked<bool> {
    match state.text("state")? {
        "present" => Ok(false),
        "absent" => Ok(true),
        _ => Err(state.place.note("state must be present or absent")),
    }
}

fn identifier<'a>(name: &'a str, place: &Place) -> Checked<&'a str> {
    let starts_well = name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_');
    if starts_well && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_' || c == '-') {
        return Ok(name);
    }
    Err(place.note(format!(
        "{} cannot be a name; use letters, digits, _ and -, and start with a letter",
        quoted(name)
    )))
}

fn declare<'a>(names: &mut Vec<&'a str>, name: &'a str, place: &Place) -> Checked<()> {
    if names.contains(&identifier(name, place)?) {
        return Err(place.note(format!("`{name}` is declared twice; rename or remove one")));
    }
    names.push(name);
    Ok(())
}

/// For settings that one tool reads as a template and the other as text, so that no escape is right for both.
fn untemplated(node: &Node, what: &str) -> Checked<Value> {
    let data = node.data();
    if ["${", "%{"].iter().any(|start| data.to_string().contains(start)) {
        return Err(node
            .place
            .note(format!("{what} cannot hold ${{ or %{{; write the value out")));
    }
    Ok(data)
}

fn backend(node: &Node) -> Checked<(String, Value)> {
    let [Entry { key, place, value }] = node.entries("backend")? else {
        return Err(node
            .place
            .note("backend takes one kind with its settings, such as {local: {path: my.tfstate}}"));
    };
    if matches!(value.shape, Shape::Null) {
        return Ok((identifier(key, place)?.into(), serde_json::json!({})));
    }
    value.entries("a backend's settings")?;
    Ok((identifier(key, place)?.into(), untemplated(value, "a backend")?))
}

/// A map, or a list of maps that are merged.
fn arguments(fields: &Fields, settings: &[&str], scope: &mut Scope) -> Checked<Terms> {
    let maps = match fields.get("arguments") {
        Some(Node {
            shape: Shape::List(maps),
            ..
        }) => maps.as_slice(),
        map => map.map_or(&[][..], std::slice::from_ref),
    };
    let (mut names, mut terms) = (Vec::new(), Terms::new());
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

fn providers(top: &Fields, scope: &mut Scope) -> Checked<Vec<Provider>> {
    let mut all: Vec<Provider> = Vec::new();
    for node in top.items("providers")? {
        let fields = node.fields("a provider", PROVIDER_KEYS)?;
        let source = fields.require("name")?;
        let (place, source) = (&source.place, source.text("name")?);
        let name = identifier(source.rsplit('/').next().unwrap_or(source), place)?;
        let alias = fields
            .get("alias")
            .map(|alias| identifier(alias.text("alias")?, &alias.place))
            .transpose()?;
        let version = fields.text("version")?;
        for other in all.iter().filter(|other| other.name == name) {
            if other.alias.as_deref() == alias {
                return Err(place.note(format!("provider `{name}` is set up twice; give one another `alias`")));
            }
            if other.source != source || other.version.as_deref().zip(version).is_some_and(|(a, b)| a != b) {
                return Err(place.note(format!("every `{name}` provider must have the same name and version")));
            }
        }
        all.push(Provider {
            name: name.into(),
            source: source.into(),
            version: version.map(Into::into),
            alias: alias.map(Into::into),
            arguments: arguments(&fields, &["alias", "version"], scope)?,
        });
    }
    Ok(all)
}

fn module(fields: &Fields, providers: &[Provider], scope: &mut Scope) -> Checked<Module> {
    let source = fields.require("source")?;
    untemplated(source, "source")?;
    let depends_on = fields.items("depends_on")?.iter().map(|node| {
        let title = node.text("depends_on")?.trim_start_matches("module.");
        scope
            .unknown("module", title)
            .map_or_else(|| Ok(format!("module.{title}")), |why| Err(node.place.note(why)))
    });
    let module = Module {
        title: fields.require("title")?.text("title")?.into(),
        source: source.text("source")?.into(),
        source_place: source.place.clone(),
        version: fields.text("version")?.map(Into::into),
        depends_on: depends_on.collect::<Checked<_>>()?,
        count: fields.get("count").map(|node| count(node, scope)).transpose()?,
        for_each: fields.get("for_each").map(|node| for_each(node, scope)).transpose()?,
        providers: fields
            .entries("providers")?
            .iter()
            .map(|entry| passed(entry, providers))
            .collect::<Checked<_>>()?,
        arguments: module_arguments(fields, scope)?,
    };
    if let Some(second) = fields.get("count").and(fields.get("for_each")) {
        return Err(second.place.note("give `count` or `for_each`, not both"));
    }
    if let Some(version) = fields.get("version").filter(|_| module.is_local()) {
        return Err(version
            .place
            .note("a module in a local folder has no version; remove it"));
    }
    Ok(module)
}

fn module_arguments(fields: &Fields, scope: &mut Scope) -> Checked<Terms> {
    scope.repeated_by = fields
        .get("for_each")
        .map(|_| "each")
        .or(fields.get("count").map(|_| "count"));
    let terms = arguments(fields, MODULE_SETTINGS, scope);
    scope.repeated_by = None;
    terms
}

fn count(node: &Node, scope: &mut Scope) -> Checked<Term> {
    // Ansible's templates turn numbers into text, and its division gives 2.0.
    let whole = |text: &str| text.strip_suffix(".0").unwrap_or(text).parse::<u32>().ok();
    match (scope.term(node)?, node.text("count").ok().and_then(whole)) {
        (expression @ Term::Expression(_), _) => Ok(expression),
        (_, Some(number)) => Ok(Term::Data(number.into())),
        _ => Err(node
            .place
            .note("count must be a whole number from 0 up, or a reference")),
    }
}

fn for_each(node: &Node, scope: &mut Scope) -> Checked<Term> {
    match scope.term(node)? {
        // Terraform takes no list here, so each name becomes its own key.
        Term::List(terms) => {
            let mut map = Terms::new();
            for (item, term) in node.items("for_each")?.iter().zip(terms) {
                let name = item.text("an item of for_each")?;
                if matches!(term, Term::Expression(_)) || map.insert(name.into(), term).is_some() {
                    return Err(item
                        .place
                        .note("a for_each list takes plain names, each once; else use a map"));
                }
            }
            Ok(Term::Map(map))
        }
        Term::Data(data) if !data.is_object() => Err(node.place.note("for_each must be a map, a list or a reference")),
        term => Ok(term),
    }
}

/// One of the provider settings that a module call hands down.
fn passed(Entry { key, value, .. }: &Entry, providers: &[Provider]) -> Checked<(String, String)> {
    let address = |provider: &Provider| match &provider.alias {
        Some(alias) => format!("{}.{alias}", provider.name),
        None => provider.name.clone(),
    };
    let (wanted, known) = (value.text("a provider")?, Vec::from_iter(providers.iter().map(address)));
    if known.iter().any(|address| address == wanted) {
        return Ok((key.clone(), wanted.into()));
    }
    let fix = suggestion(wanted, known.iter().map(String::as_str));
    Err(value
        .place
        .note(format!("{} is not in `providers`; {fix}", quoted(wanted))))
}

fn output(Entry { key, place, value }: &Entry, scope: &mut Scope) -> Checked<(String, Term)> {
    if identifier(key, place)?.starts_with(OWN_PREFIX) {
        return Err(place.note(format!(
            "outputs that start with {OWN_PREFIX} are hostgate's own; rename it"
        )));
    }
    // As plain data, its `sensitive` would be printed along with the value that it was meant to hide.
    let names = Vec::from_iter(
        value
            .entries("an output")
            .unwrap_or_default()
            .iter()
            .map(|entry| entry.key.as_str()),
    );
    if names.contains(&"value") && names.iter().any(|name| ["sensitive", "description"].contains(name)) {
        return Err(value
            .place
            .note("an output is just its value; to hide one, write {ref: 'sensitive(…)'}"));
    }
    Ok((key.clone(), scope.term(value)?))
}
