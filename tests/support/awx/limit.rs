//! Ansible's host patterns, as far as a limit uses them.

use regex::Regex;
use wildmatch::WildMatch;

use super::Host;

/// The hosts that `limit` selects, and the patterns in it that matched nothing.
pub fn resolve<'a>(
    limit: &'a str,
    hosts: &[&Host],
    groups_of: impl Fn(&Host) -> Vec<String>,
) -> (Vec<Host>, Vec<&'a str>) {
    let matches = |pattern: &str, host: &Host| matches(pattern, &host.name, &groups_of(host));
    // Colons separate only when there is no comma. That is how a MAC address used as a name goes wrong.
    let separator = if limit.contains(',') { ',' } else { ':' };
    let terms: Vec<&str> = limit
        .split(separator)
        .map(str::trim)
        .filter(|term| !term.is_empty())
        .collect();
    let marked = |mark: char| terms.iter().filter_map(move |term| term.strip_prefix(mark));
    let plain: Vec<&str> = terms
        .iter()
        .copied()
        .filter(|term| !term.starts_with(['!', '&']))
        .collect();

    let selected = hosts.iter().copied().filter(|host| {
        (plain.is_empty() || plain.iter().any(|pattern| matches(pattern, host)))
            && marked('&').all(|pattern| matches(pattern, host))
            && !marked('!').any(|pattern| matches(pattern, host))
    });
    let patterns = terms.iter().map(|term| term.trim_start_matches(['!', '&']));
    let unmatched = patterns.filter(|pattern| !hosts.iter().any(|host| matches(pattern, host)));
    (selected.cloned().collect(), unmatched.collect())
}

fn matches(pattern: &str, host: &str, groups: &[String]) -> bool {
    let implicit = ["all"].into_iter().chain(groups.is_empty().then_some("ungrouped"));
    let mut names = implicit.chain([host]).chain(groups.iter().map(String::as_str));
    match pattern.strip_prefix('~') {
        Some(source) => Regex::new(&format!("^(?:{source})")).is_ok_and(|regex| names.any(|name| regex.is_match(name))),
        None if pattern.contains(['*', '?']) => names.any(|name| WildMatch::new(pattern).matches(name)),
        None => names.any(|name| name == pattern),
    }
}
