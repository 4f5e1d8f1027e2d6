//! Reads the `providers` of a stack.

use super::arguments;
use super::names::identifier;
use crate::stack::document::{Checked, Fields, Node, Place};
use crate::stack::scope::Scope;
use crate::stack::term::Terms;

const KEYS: &[&str] = &["name", "version", "alias", "arguments"];
/// What Terraform itself reads in a provider's block.
const SETTINGS: &[&str] = &["alias", "version"];

pub struct Provider {
    /// The last part of `source`.
    pub name: String,
    pub source: String,
    pub version: Option<String>,
    pub alias: Option<String>,
    pub arguments: Terms,
}

impl Provider {
    /// How a module call names it: `aws`, or with an alias, `aws.west`.
    pub(super) fn address(&self) -> String {
        match &self.alias {
            Some(alias) => format!("{}.{alias}", self.name),
            None => self.name.clone(),
        }
    }

    fn require_compatible_with(&self, earlier: &Self, place: &Place) -> Checked<()> {
        let name = &self.name;
        if *name != earlier.name {
            return Ok(());
        }
        if self.alias == earlier.alias {
            return Err(place.note(format!("provider `{name}` is set up twice; give one another `alias`")));
        }

        let versions_differ = self.version.is_some() && earlier.version.is_some() && self.version != earlier.version;
        if self.source != earlier.source || versions_differ {
            return Err(place.note(format!("every `{name}` provider must have the same name and version")));
        }
        Ok(())
    }
}

pub fn read(top: &Fields, scope: &mut Scope) -> Checked<Vec<Provider>> {
    let mut providers = Vec::new();
    for node in top.items("providers")? {
        providers.push(provider(node, &providers, scope)?);
    }
    Ok(providers)
}

fn provider(node: &Node, earlier: &[Provider], scope: &mut Scope) -> Checked<Provider> {
    let fields = node.fields("a provider", KEYS)?;
    let name_node = fields.require("name")?;
    let source = name_node.text("name")?;
    let name = identifier(source.rsplit('/').next().unwrap_or(source), &name_node.place)?;
    let alias = fields.optional("alias", |alias| identifier(alias.text("alias")?, &alias.place))?;

    let mut provider = Provider {
        name: name.into(),
        source: source.into(),
        version: fields.text("version")?.map(Into::into),
        alias: alias.map(Into::into),
        arguments: Terms::new(),
    };
    for other in earlier {
        provider.require_compatible_with(other, &name_node.place)?;
    }

    provider.arguments = arguments(&fields, SETTINGS, scope)?;
    Ok(provider)
}
