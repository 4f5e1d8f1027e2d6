//! Every relative link in the README and in docs/ leads to a file, and to a heading if it names one.

use std::fs;
use std::path::{Path, PathBuf};

use regex::Regex;

use super::source;

fn pages() -> Vec<PathBuf> {
    let docs = fs::read_dir(source("docs")).unwrap().map(|entry| entry.unwrap().path());
    let markdown = docs.filter(|path| path.extension().is_some_and(|extension| extension == "md"));
    markdown.chain([source("README.md")]).collect()
}

/// The page without its code blocks, in which `#` starts no heading and brackets make no link.
fn prose(page: &Path) -> String {
    let text = fs::read_to_string(page).unwrap();
    let code_block = Regex::new(r"(?ms)^ *```.*?^ *```").unwrap();
    code_block.replace_all(&text, "").into_owned()
}

/// The anchor that GitHub gives to a heading.
fn anchor(heading: &str) -> String {
    let mut anchor = heading.trim().to_lowercase().replace(' ', "-");
    anchor.retain(|letter| letter.is_alphanumeric() || matches!(letter, '-' | '_'));
    anchor
}

fn has_anchor(page: &Path, wanted: &str) -> bool {
    prose(page)
        .lines()
        .filter(|line| line.starts_with('#'))
        .any(|line| anchor(line.trim_start_matches('#')) == wanted)
}

fn relative_links(page: &Path) -> Vec<String> {
    let link = Regex::new(r"\]\(([^)\s]+)\)").unwrap();
    link.captures_iter(&prose(page))
        .map(|found| found[1].to_owned())
        .filter(|target| !target.contains("://"))
        .collect()
}

fn resolves(page: &Path, link: &str) -> bool {
    let (file, wanted) = link.split_once('#').unwrap_or((link, ""));
    let target = match file {
        "" => page.to_owned(),
        _ => page.with_file_name(file),
    };

    target.exists() && (wanted.is_empty() || has_anchor(&target, wanted))
}

#[test]
fn every_relative_link_and_anchor_resolves() {
    let mut broken = Vec::new();
    for page in pages() {
        let links = relative_links(&page).into_iter().filter(|link| !resolves(&page, link));
        broken.extend(links.map(|link| format!("{}: {link}", page.display())));
    }

    assert!(broken.is_empty(), "these links lead nowhere: {broken:#?}");
}

#[test]
fn a_missing_file_or_heading_does_not_resolve() {
    let readme = source("README.md");

    assert!(resolves(&readme, "docs/configuration.md#typesnameconnection"));
    assert!(!resolves(&readme, "docs/configuration.md#no-such-heading"));
    assert!(!resolves(&readme, "docs/no-such-page.md"));
    assert!(!resolves(&readme, "#no-such-heading"));
}

#[test]
fn the_readme_links_to_every_page() {
    let readme = source("README.md");
    let linked: Vec<PathBuf> = relative_links(&readme).iter().map(|link| source(link)).collect();

    for page in pages().into_iter().filter(|page| *page != readme) {
        assert!(linked.contains(&page), "add {} to the README's table", page.display());
    }
}
