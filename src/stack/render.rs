//! Turns a stack into a root module in Terraform's JSON syntax. It does no I/O.

use serde_json::{Map, Value, json};

use super::format::{Module, Stack, Variable};
use super::term::{Term, Terms};

/// The comment by which hostgate knows a file that it may replace.
pub const SIGNATURE: &str = "Written by `hostgate stack`. Edit the stack file, not this one.";
/// The output that says, for each of the stack's own, whether it may be shown.
pub const VISIBLE: &str = "hostgate_visible";
/// The output that holds what `hosts` asks for.
pub const HOSTS: &str = "hostgate_hosts";

pub fn render(stack: &Stack) -> Value {
    let variables = stack.variables.iter().map(|each| (&each.name, variable(each)));
    let modules = stack.modules.iter().map(|each| (&each.title, module(each)));

    object([
        ("//", Some(SIGNATURE.into())),
        ("terraform", non_empty(settings(stack))),
        ("provider", non_empty(providers(stack))),
        ("variable", non_empty(variables.collect())),
        ("module", non_empty(modules.collect())),
        ("output", non_empty(outputs(stack))),
    ])
}

/// An object of the fields that have a value.
fn object<'a>(fields: impl IntoIterator<Item = (&'a str, Option<Value>)>) -> Value {
    fields
        .into_iter()
        .filter_map(|(key, value)| Some((key, value?)))
        .collect()
}

/// A block with Terraform's own `settings` and the stack's `arguments` side by side.
fn block<'a>(settings: impl IntoIterator<Item = (&'a str, Option<Value>)>, arguments: &'a Terms) -> Value {
    let arguments = arguments
        .iter()
        .map(|(name, term)| (name.as_str(), Some(term.rendered())));
    object(settings.into_iter().chain(arguments))
}

fn non_empty(value: Value) -> Option<Value> {
    (value != json!({}) && value != json!([])).then_some(value)
}

fn settings(stack: &Stack) -> Value {
    let backend = stack
        .backend
        .as_ref()
        .map(|backend| json!({&backend.kind: backend.settings}));
    object([
        ("required_version", stack.terraform_version.as_deref().map(Value::from)),
        ("required_providers", non_empty(required_providers(stack))),
        ("backend", backend),
    ])
}

fn required_providers(stack: &Stack) -> Value {
    let mut required = Map::new();
    for provider in &stack.providers {
        // Any one of a provider's aliases may give the version.
        let mut aliases = stack.providers.iter().filter(|other| other.name == provider.name);
        let version = aliases.find_map(|other| other.version.as_deref());

        let requirement = object([
            ("source", Some(provider.source.as_str().into())),
            ("version", version.map(Value::from)),
        ]);
        required.insert(provider.name.clone(), requirement);
    }
    required.into()
}

/// Under each provider's name is a list of blocks, with one for each alias.
fn providers(stack: &Stack) -> Value {
    let mut by_name = Map::new();
    for provider in &stack.providers {
        let alias = provider.alias.as_deref().map(Value::from);
        if let Value::Array(blocks) = by_name.entry(&provider.name).or_insert(json!([])) {
            blocks.push(block([("alias", alias)], &provider.arguments));
        }
    }
    by_name.into()
}

/// Nothing in a variable's block is a template, so nothing is escaped.
fn variable(variable: &Variable) -> Value {
    object([
        ("description", variable.description.as_deref().map(Value::from)),
        ("type", variable.kind.as_deref().map(Value::from)),
        ("default", variable.default.clone()),
        ("sensitive", variable.sensitive.then_some(true.into())),
        ("ephemeral", variable.ephemeral.then_some(true.into())),
    ])
}

fn module(module: &Module) -> Value {
    let settings = [
        ("source", Some(module.source.as_str().into())),
        ("version", module.version.as_deref().map(Value::from)),
        ("count", module.count.as_ref().map(Term::rendered)),
        ("for_each", module.for_each.as_ref().map(Term::rendered)),
        ("depends_on", non_empty(json!(module.depends_on))),
        ("providers", non_empty(json!(module.providers))),
    ];
    block(settings, &module.arguments)
}

/// Only the tool knows which values are sensitive, and it refuses an output that holds one and is not marked so. So every
/// output is marked sensitive, and the output `VISIBLE` has the tool say which of them did not need it.
fn outputs(stack: &Stack) -> Value {
    let sensitive_output = |value: Value| json!({"value": value, "sensitive": true});

    let mut outputs = Vec::new();
    let mut visible = Map::new();
    for (name, term) in &stack.outputs {
        outputs.push((name.as_str(), Some(sensitive_output(term.rendered()))));
        visible.insert(name.clone(), not_sensitive_condition(term).unwrap_or(true.into()));
    }

    outputs.push((VISIBLE, non_empty(visible.into()).map(sensitive_output)));
    outputs.push((HOSTS, hosts_output(stack)));
    object(outputs)
}

/// An expression that is true if nothing in `term` is sensitive. `None` for plain data, which never is.
fn not_sensitive_condition(term: &Term) -> Option<Value> {
    let all = term.expressions().join(", ");
    if all.is_empty() {
        return None;
    }

    // `issensitive` looks only at the top of a value, and encoding it brings a mark at any depth to the top.
    Some(format!("${{!issensitive(jsonencode([{all}]))}}").into())
}

fn hosts_output(stack: &Stack) -> Option<Value> {
    let entries = stack
        .hosts
        .iter()
        .map(|hosts| Term::Map(hosts.terms.clone()).rendered());
    let value = non_empty(entries.collect())?;

    Some(object([
        ("value", Some(value)),
        ("sensitive", Some(true.into())),
        ("precondition", non_empty(hosts_preconditions(stack).into())),
    ]))
}

/// Most of a machine's settings are shown and kept on record, so the tool is made to refuse a secret among them.
fn hosts_preconditions(stack: &Stack) -> Vec<Value> {
    let mut preconditions = Vec::new();
    for (hosts, number) in stack.hosts.iter().zip(1..) {
        for (key, term) in hosts.recorded() {
            let Some(condition) = not_sensitive_condition(term) else {
                continue;
            };

            let message = format!(
                "Entry {number} of hosts has a sensitive value in `{key}`, which is kept on record in clear. \
                 Name another value, or wrap a harmless one in nonsensitive()."
            );
            preconditions.push(json!({"condition": condition, "error_message": message}));
        }
    }
    preconditions
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::super::format::read;
    use super::*;

    /// What Terraform makes of a template, or None if anything in it would be evaluated.
    fn as_terraform_reads(template: &str) -> Option<String> {
        let mut text = String::new();
        let mut rest = template;
        while let Some(c) = rest.chars().next() {
            if rest.starts_with("$${") || rest.starts_with("%%{") {
                text.push_str(&rest[1..3]);
                rest = &rest[3..];
            } else if rest.starts_with("${") || rest.starts_with("%{") {
                return None;
            } else {
                text.push(c);
                rest = &rest[c.len_utf8()..];
            }
        }
        Some(text)
    }

    fn evaluated(value: &Value) -> Option<Value> {
        match value {
            Value::String(text) => as_terraform_reads(text).map(Value::from),
            Value::Array(items) => items.iter().map(evaluated).collect(),
            Value::Object(map) => map
                .iter()
                .map(|(k, v)| as_terraform_reads(k).zip(evaluated(v)))
                .collect(),
            other => Some(other.clone()),
        }
    }

    fn data() -> impl Strategy<Value = Value> {
        const TEXT: &str = r#"[$%{}"'\\a0.:# \n\té😀~-]{0,10}"#;
        let scalar = prop_oneof![
            Just(Value::Null),
            any::<bool>().prop_map(Value::from),
            any::<i64>().prop_map(Value::from),
            (-4000..4000).prop_map(|eighths| Value::from(f64::from(eighths) / 8.0)),
            TEXT.prop_map(Value::from),
            "true|null|no|1e3|007|~".prop_map(Value::from),
        ];
        scalar.prop_recursive(3, 24, 4, |inner| {
            prop_oneof![
                prop::collection::vec(inner.clone(), 0..4).prop_map(Value::from),
                prop::collection::btree_map(TEXT, inner, 0..4).prop_map(Value::from_iter),
            ]
        })
    }

    fn rendered_with(variable: Value, argument: Value) -> Value {
        let module = json!({"title": "m", "source": "./m", "arguments": {"given": argument}});
        render(&read(&json!({"input_variables": [variable], "modules": [module]}).to_string()).unwrap())
    }

    proptest! {
        #![proptest_config(crate::domain::seeded())]

        #[test]
        fn any_data_reaches_the_module_as_it_was_written(data in data()) {
            let root = rendered_with(json!({"name": "v", "default": data}), data.clone());
            prop_assert_eq!(&root["variable"]["v"]["default"], &data);
            prop_assert_eq!(evaluated(&root["module"]["m"]["given"]), Some(data));
        }

        #[test]
        fn a_variables_value_leaves_no_trace(data in data()) {
            let with = |variable| rendered_with(variable, json!("var.v"));
            prop_assert_eq!(with(json!({"name": "v", "value": data})), with(json!({"name": "v"})));
        }

        #[test]
        fn only_a_whole_string_is_a_reference(before in "[ $a.]?", path in r#"(\.id|\[0\]|\["k"\])?"#, after in "[ }/]?") {
            let text = format!("{before}var.v{path}{after}");
            let wanted = if before.is_empty() && after.is_empty() { format!("${{{text}}}") } else { text.clone() };
            prop_assert_eq!(&rendered_with(json!({"name": "v"}), json!(text))["module"]["m"]["given"], &json!(wanted));
        }

        #[test]
        fn a_damaged_file_is_read_or_refused_with_a_place(at in 0..600usize, cut in 0..9usize, put in r"[-:&*!\[{'é\n ]{0,3}") {
            let mut text: Vec<char> = include_str!("../../docs/terraform/site.yml").chars().collect();
            text.splice(at..at + cut, put.chars());
            match read(&String::from_iter(text)) {
                Ok(stack) => prop_assert!(render(&stack)["module"].is_object()),
                Err(note) => prop_assert!(note.to_string().starts_with("line ")),
            }
        }
    }
}
