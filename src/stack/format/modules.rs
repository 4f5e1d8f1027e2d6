//! Reads the `modules` of a stack. Each becomes one module call in the root module.

use std::collections::BTreeMap;

use super::{Provider, arguments, require_no_template};
use crate::domain::text::quoted;
use crate::stack::document::{Checked, Entry, Fields, Node, Place, suggestion};
use crate::stack::scope::Scope;
use crate::stack::term::{Term, Terms};

const KEYS: &[&str] = &[
    "title",
    "arguments",
    "source",
    "version",
    "count",
    "for_each",
    "depends_on",
    "providers",
];
/// What Terraform itself reads in a module call.
const SETTINGS: &[&str] = &["source", "version", "count", "for_each", "depends_on", "providers"];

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

/// The items of `modules`, with only their keys checked.
pub fn calls<'a>(top: &Fields<'a>) -> Checked<Vec<Fields<'a>>> {
    let items = top.items("modules")?;
    if items.is_empty() {
        // Applying what is left of a truncated file would destroy everything.
        return Err(top
            .place
            .note("a stack needs `modules`; to remove them all, use `hostgate stack destroy`"));
    }
    items.iter().map(|node| node.fields("a module", KEYS)).collect()
}

pub fn read(calls: &[Fields], providers: &[Provider], scope: &mut Scope) -> Checked<Vec<Module>> {
    calls.iter().map(|call| module(call, providers, scope)).collect()
}

fn module(fields: &Fields, providers: &[Provider], scope: &mut Scope) -> Checked<Module> {
    let source = fields.require("source")?;
    require_no_template(source, "source")?;

    let module = Module {
        title: fields.require("title")?.text("title")?.into(),
        source: source.text("source")?.into(),
        source_place: source.place.clone(),
        version: fields.text("version")?.map(Into::into),
        depends_on: depends_on(fields, scope)?,
        count: fields.optional("count", |node| count(node, scope))?,
        for_each: fields.optional("for_each", |node| for_each(node, scope))?,
        providers: passed_providers(fields, providers)?,
        arguments: module_arguments(fields, scope)?,
    };

    if module.count.is_some()
        && let Some(for_each) = fields.get("for_each")
    {
        return Err(for_each.note("give `count` or `for_each`, not both"));
    }
    if module.is_local()
        && let Some(version) = fields.get("version")
    {
        return Err(version.note("a module in a local folder has no version; remove it"));
    }
    Ok(module)
}

fn depends_on(fields: &Fields, scope: &Scope) -> Checked<Vec<String>> {
    let mut addresses = Vec::new();
    for node in fields.items("depends_on")? {
        let title = node.text("depends_on")?.trim_start_matches("module.");
        if let Some(why) = scope.undeclared("module", title) {
            return Err(node.note(why));
        }
        addresses.push(format!("module.{title}"));
    }
    Ok(addresses)
}

/// The arguments of a repeated module may also refer to `each` or `count`.
fn module_arguments(fields: &Fields, scope: &mut Scope) -> Checked<Terms> {
    if fields.get("for_each").is_some() {
        scope.repeated_by = Some("each");
    } else if fields.get("count").is_some() {
        scope.repeated_by = Some("count");
    }

    let terms = arguments(fields, SETTINGS, scope);
    scope.repeated_by = None;
    terms
}

fn count(node: &Node, scope: &mut Scope) -> Checked<Term> {
    if let expression @ Term::Expression(_) = scope.term(node)? {
        return Ok(expression);
    }

    // Ansible's templates turn numbers into text, and its division gives 2.0.
    let text = node.text("count").unwrap_or_default();
    match text.strip_suffix(".0").unwrap_or(text).parse::<u32>() {
        Ok(number) => Ok(Term::Data(number.into())),
        Err(_) => Err(node.note("count must be a whole number from 0 up, or a reference")),
    }
}

fn for_each(node: &Node, scope: &mut Scope) -> Checked<Term> {
    match scope.term(node)? {
        Term::List(terms) => keyed_by_name(node.items("for_each")?, terms).map(Term::Map),
        Term::Data(data) if !data.is_object() => Err(node.note("for_each must be a map, a list or a reference")),
        term => Ok(term),
    }
}

/// Terraform takes no list for `for_each`, so each name becomes its own key.
fn keyed_by_name(items: &[Node], terms: Vec<Term>) -> Checked<Terms> {
    let mut map = Terms::new();
    for (item, term) in items.iter().zip(terms) {
        let name = item.text("an item of for_each")?;
        if matches!(term, Term::Expression(_)) || map.contains_key(name) {
            return Err(item.note("a for_each list takes only plain names, each once; for anything else, use a map"));
        }
        map.insert(name.into(), term);
    }
    Ok(map)
}

/// The providers that the call hands down, by the names that they have inside the module.
fn passed_providers(fields: &Fields, providers: &[Provider]) -> Checked<BTreeMap<String, String>> {
    let known: Vec<String> = providers.iter().map(Provider::address).collect();

    let mut passed = BTreeMap::new();
    for Entry { key, value, .. } in fields.entries("providers")? {
        let wanted = value.text("a provider")?;
        if !known.iter().any(|address| address == wanted) {
            let fix = suggestion(wanted, known.iter().map(String::as_str));
            return Err(value.note(format!("{} is not in `providers`; {fix}", quoted(wanted))));
        }
        passed.insert(key.clone(), wanted.into());
    }
    Ok(passed)
}
