//! The tables of codes have one row for each code in the source, and no other.

use std::collections::BTreeSet;

use regex::Regex;

use super::read;

fn snake_case(name: &str) -> String {
    let word_start = Regex::new("(.)([A-Z])").unwrap();
    word_start.replace_all(name, "${1}_${2}").to_lowercase()
}

/// The variants of an enum, as JSON spells them.
pub fn codes_in_source(path: &str, name: &str) -> BTreeSet<String> {
    let text = read(path);
    let (_, rest) = text
        .split_once(&format!("pub enum {name} {{"))
        .unwrap_or_else(|| panic!("{path} has no enum {name}"));
    let (body, _) = rest.split_once("\n}").unwrap();

    let variant = Regex::new(r"(?m)^    ([A-Z][A-Za-z0-9]*)").unwrap();
    variant.captures_iter(body).map(|found| snake_case(&found[1])).collect()
}

/// The codes in the first column of the tables under a second-level heading.
fn codes_in_page(path: &str, heading: &str) -> BTreeSet<String> {
    let text = read(path);
    let (_, rest) = text
        .split_once(&format!("\n## {heading}\n"))
        .unwrap_or_else(|| panic!("{path} has no section {heading}"));
    let section = rest.split("\n## ").next().unwrap();

    let row = Regex::new(r"(?m)^\| `([a-z0-9_]+)` \|").unwrap();
    row.captures_iter(section).map(|found| found[1].to_owned()).collect()
}

#[track_caller]
fn assert_documented(codes: &BTreeSet<String>, page: &str, heading: &str) {
    let rows = codes_in_page(page, heading);
    let missing: Vec<_> = codes.difference(&rows).collect();
    let unknown: Vec<_> = rows.difference(codes).collect();

    assert!(!codes.is_empty(), "no code was found in the source");
    assert!(missing.is_empty(), "add a row to {page} for each of {missing:?}");
    assert!(
        unknown.is_empty(),
        "{page} has rows for {unknown:?}, which are not in the source"
    );
}

#[test]
fn every_warning_has_a_row() {
    let codes = codes_in_source("src/domain/warning.rs", "WarningCode");
    assert_documented(&codes, "docs/alerts.md", "Warnings");
}

#[test]
fn every_error_code_has_a_row() {
    let codes = codes_in_source("src/domain/problem_code.rs", "Code");
    assert_documented(&codes, "docs/errors.md", "Codes");
}
