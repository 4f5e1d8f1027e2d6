//! A list's `filter`. NetBox ignores a filter that it does not know, so every object that it returns is checked again.

use serde_json::Value;

use super::http::Query;
use crate::config::expected::SourceTable;
use crate::domain::expected::NetboxKind;
use crate::domain::variables;

const ONLY_FOR_DEVICES: [&str; 4] = ["device_type", "location", "manufacturer", "rack"];

fn without_id(filter: &str) -> &str {
    filter.strip_suffix("_id").unwrap_or(filter)
}

/// Where an object shows what a filter selects by.
fn path_of(filter: &str) -> Vec<&str> {
    if let Some(name) = filter.strip_prefix("cf_") {
        return vec!["custom_fields", name];
    }
    match without_id(filter) {
        "manufacturer" => vec!["device_type", "manufacturer"],
        "tag" => vec!["tags"],
        field => vec![field],
    }
}

pub fn can_match(settings: &SourceTable, kind: NetboxKind) -> bool {
    kind == NetboxKind::Devices
        || settings
            .filters()
            .all(|(name, _)| !ONLY_FOR_DEVICES.contains(&without_id(name)))
}

/// The filters, and the fields that are needed of each object. The others take NetBox most of its time.
pub fn query(settings: &SourceTable) -> Query {
    let mut fields = vec!["id", "name", "serial", "custom_fields"];
    let mut query = Query::new();

    for (name, values) in settings.filters() {
        fields.extend(path_of(name).first().filter(|field| !fields.contains(field)));
        query.extend(values.into_iter().map(|value| (name.to_owned(), value)));
    }
    query.push(("fields".into(), fields.join(",")));
    query
}

pub fn admits(settings: &SourceTable, object: &Value) -> bool {
    settings.filters().all(|(name, values)| {
        let found = path_of(name).into_iter().fold(object, |inner, field| &inner[field]);
        let is_by_id = name.ends_with("_id") && !name.starts_with("cf_");
        let has = |wanted: &String| holds(found, wanted, is_by_id);

        // As in NetBox, an object must have all of several tags.
        match without_id(name) {
            "tag" => values.iter().all(has),
            _ => values.iter().any(has),
        }
    })
}

fn holds(found: &Value, wanted: &str, is_by_id: bool) -> bool {
    match found {
        Value::Array(items) if !items.is_empty() => items.iter().any(|item| holds(item, wanted, is_by_id)),
        Value::Object(fields) => {
            let names: &[&str] = if is_by_id { &["id"] } else { &["slug", "value", "name"] };
            names
                .iter()
                .filter_map(|name| fields.get(*name))
                .any(|value| holds(value, wanted, false))
        }
        // `null` is NetBox's own word for "has none".
        Value::Array(_) | Value::Null => wanted == "null",
        plain => variables::shown(plain).eq_ignore_ascii_case(wanted),
    }
}
