//! Filtering, ordering and paging for every list, worked on the rows' JSON.

use std::borrow::Borrow;
use std::cmp::Ordering;

use jiff::Timestamp;
use serde_json::{Value, json};

use super::http::{Answer, Reply, Request};
use super::rows::time;

const DEFAULT_PAGE: usize = 25;
const LARGEST_PAGE: usize = 200;
/// Words that never filter. `limit` is among them, which is why `jobs/?limit=x` returns every job.
const RESERVED: &str = "page page_size format order order_by search type host_filter count_disabled no_truncate limit";
const LOOKUPS: &str = "exact iexact contains icontains startswith istartswith endswith in gt gte lt lte isnull";
const COMMON_FIELDS: &str = "id type created modified";

/// What a list can be filtered on. Rows cannot tell: there may be none, and they show more than can be filtered.
pub struct Model {
    pub name: &'static str,
    /// Separated by spaces. A leading `!` marks a field that exists but is protected.
    pub fields: &'static str,
    pub default_order: &'static str,
}

pub fn list<R: Borrow<Value>>(model: &Model, request: &Request, rows: impl IntoIterator<Item = R>) -> Answer {
    page(model, request, rows).map(Reply::ok)
}

pub fn page<R: Borrow<Value>>(
    model: &Model,
    request: &Request,
    rows: impl IntoIterator<Item = R>,
) -> Result<Value, Reply> {
    let mut filters = Vec::new();
    for (key, value) in request.query() {
        if key == "type" {
            filters.push(Filter::parse(model, "type__exact", &value)?.with_any_of(&value));
        } else if !has_word(RESERVED, &key) {
            filters.push(Filter::parse(model, &key, &value)?);
        }
    }
    let (any, all): (Vec<_>, Vec<_>) = filters.into_iter().partition(|filter| filter.alternative);
    let search = request.param("search").map(|text| text.to_lowercase());
    let keep = |row: &Value| {
        let found = |text: &String| {
            ["name", "description"]
                .iter()
                .any(|key| lower(&row[key]).contains(text))
        };
        all.iter().all(|filter| filter.accepts(row))
            && (any.is_empty() || any.iter().any(|filter| filter.accepts(row)))
            && search.as_ref().is_none_or(found)
    };
    let mut rows: Vec<R> = rows.into_iter().filter(|row| keep(row.borrow())).collect();

    let order = request.param("order_by").unwrap_or_else(|| model.default_order.into());
    for key in order.rsplit(',') {
        let field = Field::parse(model, key.trim_start_matches('-'))?;
        let descending = key.starts_with('-');
        rows.sort_by(|a, b| {
            let ordering = compare(field.of(a.borrow()), field.of(b.borrow()));
            if descending { ordering.reverse() } else { ordering }
        });
    }
    cut_page(request, &rows)
}

fn cut_page<R: Borrow<Value>>(request: &Request, rows: &[R]) -> Result<Value, Reply> {
    let asked = request
        .param("page_size")
        .and_then(|size| size.parse().ok())
        .filter(|&size: &usize| size > 0);
    let size = asked.unwrap_or(DEFAULT_PAGE).min(LARGEST_PAGE);
    let uncounted = request.param("count_disabled").is_some();
    let last = rows.len().div_ceil(size).max(1);
    let number = request.param("page").map_or(Some(1), |number| number.parse().ok());
    let number = number.filter(|&number: &usize| number >= 1 && (uncounted || number <= last));
    let number = number.ok_or_else(|| Reply::detail(404, "Invalid page."))?;
    let results: Vec<&Value> = rows
        .iter()
        .skip((number - 1) * size)
        .take(size)
        .map(Borrow::borrow)
        .collect();
    if uncounted {
        return Ok(json!({ "results": results }));
    }
    let link = |number: usize| {
        let mut pairs = request.query();
        pairs.retain(|(key, _)| key != "page" && (key != "page_size" || asked.is_none()));
        pairs.push(("page".into(), number.to_string()));
        pairs.extend(asked.map(|_| ("page_size".into(), size.to_string())));
        pairs.sort_by(|a, b| a.0.cmp(&b.0));
        format!(
            "{}?{}",
            request.path(),
            form_urlencoded::Serializer::new(String::new())
                .extend_pairs(pairs)
                .finish()
        )
    };
    Ok(json!({
        "count": rows.len(),
        "next": (number < last).then(|| link(number + 1)),
        "previous": (number > 1).then(|| link(number - 1)),
        "results": results,
    }))
}

/// A field of the row, or of a related object as `summary_fields` shows it.
struct Field {
    name: String,
    related: Option<String>,
}

impl Field {
    fn parse(model: &Model, path: &str) -> Result<Self, Reply> {
        let (name, related) = path
            .split_once("__")
            .map_or((path, None), |(name, rest)| (name, Some(rest)));
        if let Some(protected) = path
            .split("__")
            .find(|part| has_word(model.fields, &format!("!{part}")))
        {
            let label = if protected == "inputs" { "field " } else { "" };
            return Err(Reply::detail(
                403,
                &format!("Filtering on {label}{protected} is not allowed."),
            ));
        }
        let unknown = if has_word(COMMON_FIELDS, name) || has_word(model.fields, name) {
            related.filter(|related| !has_word("id name username", related))
        } else {
            Some(name)
        };
        match unknown {
            Some(field) => Err(Reply::json(
                400,
                json!({ "error": format!("{} has no field named '{field}'", model.name) }),
            )),
            None => Ok(Self {
                name: name.into(),
                related: related.map(Into::into),
            }),
        }
    }

    fn of<'a>(&self, row: &'a Value) -> &'a Value {
        match &self.related {
            Some(related) => &row["summary_fields"][&self.name][related],
            None => row
                .get(&self.name)
                .unwrap_or_else(|| &row["summary_fields"][&self.name]["id"]),
        }
    }

    /// Turns a filter's text into the form that rows hold.
    fn operand(&self, text: &str) -> Result<Value, Reply> {
        let invalid = |problem| Reply::json(400, json!({ "error": format!("[\"“{text}” value {problem}.\"]") }));
        match self.related.as_deref().unwrap_or(&self.name) {
            "created" | "modified" | "started" | "finished" | "expires" => text
                .parse::<Timestamp>()
                .map(|at| time(at).into())
                .map_err(|_| invalid("has an invalid format")),
            "enabled" | "failed" | "changed" | "do_not_run" => Ok(is_true(text).into()),
            "id"
            | "counter"
            | "inventory"
            | "organization"
            | "created_by"
            | "credential_type"
            | "user"
            | "host"
            | "job"
            | "job_template"
            | "workflow_job_template"
            | "unified_job_template" => text
                .parse::<u64>()
                .map(Value::from)
                .map_err(|_| invalid("must be an integer")),
            _ => Ok(text.into()),
        }
    }
}

struct Filter {
    field: Field,
    lookup: String,
    /// The row passes if any of these fits.
    operands: Vec<Value>,
    alternative: bool,
    negated: bool,
}

impl Filter {
    fn parse(model: &Model, key: &str, value: &str) -> Result<Self, Reply> {
        let (alternative, key) = key.strip_prefix("or__").map_or((false, key), |rest| (true, rest));
        let (negated, key) = key.strip_prefix("not__").map_or((false, key), |rest| (true, rest));
        let (path, lookup) = key
            .rsplit_once("__")
            .filter(|(_, last)| has_word(LOOKUPS, last))
            .unwrap_or((key, "exact"));
        let field = Field::parse(model, path)?;
        let operands = match lookup {
            "in" if value.is_empty() => {
                return Err(Reply::json(
                    400,
                    json!({ "error": "cannot provide empty value for __in" }),
                ));
            }
            // The real filter compares model names here, so no value that a client would send matches.
            "in" if path == "type" => Vec::new(),
            "in" => value
                .split(',')
                .map(|part| field.operand(part))
                .collect::<Result<_, _>>()?,
            "isnull" => vec![is_true(value).into()],
            _ => vec![field.operand(value)?],
        };
        Ok(Self {
            field,
            lookup: lookup.into(),
            operands,
            alternative,
            negated,
        })
    }

    fn with_any_of(self, values: &str) -> Self {
        Self {
            operands: values.split(',').map(Value::from).collect(),
            ..self
        }
    }

    fn accepts(&self, row: &Value) -> bool {
        let value = self.field.of(row);
        let fits = |operand: &Value| match self.lookup.as_str() {
            "isnull" => *operand == value.is_null(),
            _ if value.is_null() => false,
            "iexact" => lower(value) == lower(operand),
            "contains" => text(value).contains(text(operand)),
            "icontains" => lower(value).contains(&lower(operand)),
            "startswith" => text(value).starts_with(text(operand)),
            "istartswith" => lower(value).starts_with(&lower(operand)),
            "endswith" => text(value).ends_with(text(operand)),
            "gt" => compare(value, operand).is_gt(),
            "gte" => compare(value, operand).is_ge(),
            "lt" => compare(value, operand).is_lt(),
            "lte" => compare(value, operand).is_le(),
            _ => value == operand,
        };
        self.operands.iter().any(fits) != self.negated
    }
}

/// Null is the largest value, as in PostgreSQL, so `-finished` lists unfinished jobs first.
fn compare(a: &Value, b: &Value) -> Ordering {
    (a.is_null(), a.as_u64(), a.as_str()).cmp(&(b.is_null(), b.as_u64(), b.as_str()))
}

fn has_word(words: &str, word: &str) -> bool {
    words.split_whitespace().any(|known| known == word)
}

fn is_true(text: &str) -> bool {
    matches!(text, "1" | "true" | "True")
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn lower(value: &Value) -> String {
    text(value).to_lowercase()
}
