//! Works out which hosts an Ansible limit selects, as Ansible does.

use std::net::Ipv6Addr;

use regex::bytes::{Regex, RegexBuilder};
use wildmatch::WildMatch;

use crate::domain::host::Host;
use crate::domain::text::{is_unprintable, quoted};
use crate::domain::{Problem, Result};

const MAX_LENGTH: usize = 8192;
/// In bytes of memory, for each regular expression.
const MAX_REGEX_SIZE: usize = 100_000;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Operation {
    Add,
    Intersect,
    Exclude,
}

enum Matcher {
    Name(String),
    Glob(WildMatch),
    Regex(Regex),
}

impl Matcher {
    fn matches(&self, name: &str) -> bool {
        match self {
            Self::Name(own) => own == name,
            Self::Glob(glob) => glob.matches(name),
            Self::Regex(regex) => regex.is_match(name.as_bytes()),
        }
    }

    fn matches_group_of(&self, host: &Host) -> bool {
        let implicit = ["all"].into_iter().chain(host.groups.is_empty().then_some("ungrouped"));
        let mut groups = implicit.chain(host.groups.iter().map(String::as_str));
        groups.any(|group| self.matches(group))
    }
}

pub struct HostPattern(Vec<(Operation, Matcher)>);

impl HostPattern {
    /// The terms of a limit. With a comma, only commas separate them. Without one, colons and spaces do.
    pub fn terms(limit: &str) -> Vec<&str> {
        let splits_at_commas = limit.contains(',') || limit.trim().parse::<Ipv6Addr>().is_ok();
        let is_separator = |c: char| {
            if splits_at_commas {
                return c == ',';
            }
            c == ':' || c.is_whitespace()
        };
        limit
            .split(is_separator)
            .map(str::trim)
            .filter(|term| !term.is_empty())
            .collect()
    }

    /// Refuses a limit whose hosts cannot be known before the job runs.
    pub fn parse(limit: &str) -> Result<Self> {
        if limit.len() > MAX_LENGTH || limit.contains(is_unprintable) {
            return Err(Problem::invalid(format!(
                "a limit is one line of at most {MAX_LENGTH} bytes; for many hosts, name a group or use `*`"
            )));
        }
        Self::terms(limit)
            .into_iter()
            .map(parse_term)
            .collect::<Result<_>>()
            .map(Self)
    }

    /// The hosts that a job would run on. The controller leaves out those that are disabled.
    pub fn select<'a>(&self, hosts: &'a [Host]) -> Vec<&'a Host> {
        let enabled: Vec<&Host> = hosts.iter().filter(|host| host.enabled).collect();
        let adds_hosts = self.0.iter().any(|(operation, _)| *operation == Operation::Add);
        let mut is_selected = vec![!adds_hosts; enabled.len()];

        // Ansible applies the operations in this order, wherever they stand in the limit.
        for wanted in [Operation::Add, Operation::Intersect, Operation::Exclude] {
            for (operation, matcher) in self.0.iter().filter(|(operation, _)| *operation == wanted) {
                // A host's exact name means that host alone, even if a group has the same name.
                let names_a_host = matches!((operation, matcher), (Operation::Add, Matcher::Name(_)))
                    && enabled.iter().any(|host| matcher.matches(&host.name));

                for (host, is_selected) in enabled.iter().zip(&mut is_selected) {
                    let matches = matcher.matches(&host.name) || (!names_a_host && matcher.matches_group_of(host));
                    *is_selected = match operation {
                        Operation::Add => *is_selected || matches,
                        Operation::Intersect => *is_selected && matches,
                        Operation::Exclude => *is_selected && !matches,
                    };
                }
            }
        }

        let selected = enabled.into_iter().zip(is_selected);
        selected
            .filter_map(|(host, is_selected)| is_selected.then_some(host))
            .collect()
    }
}

fn parse_term(term: &str) -> Result<(Operation, Matcher)> {
    let (operation, pattern) = match term.split_at_checked(1) {
        Some(("!", rest)) => (Operation::Exclude, rest),
        Some(("&", rest)) => (Operation::Intersect, rest),
        _ => (Operation::Add, term),
    };
    let cannot_tell = |why: &str| {
        Problem::invalid(format!(
            "hostgate cannot tell which hosts {} selects, because it {why}; use names, groups, `*` or `~REGEX`",
            quoted(term)
        ))
    };

    let matcher = if let Some(source) = pattern.strip_prefix('~') {
        let mut builder = RegexBuilder::new(&format!("^(?:{source})"));
        let regex = builder.unicode(false).size_limit(MAX_REGEX_SIZE).build();
        Matcher::Regex(regex.map_err(|error| cannot_tell("is not a simple regular expression").caused_by(error))?)
    } else if pattern.starts_with('@') {
        return Err(cannot_tell("names a file"));
    } else if pattern.contains(['[', ']']) {
        return Err(cannot_tell("has square brackets"));
    } else if pattern.contains(['*', '?']) {
        Matcher::Glob(WildMatch::new(pattern))
    } else {
        Matcher::Name(pattern.into())
    };
    Ok((operation, matcher))
}

/// The limit that selects exactly these hosts or groups.
pub fn limit_naming(names: &[&str]) -> Result<String> {
    let is_pattern = |name: &str| name.starts_with(['!', '&', '~', '@']) || name.contains([',', '*', '?', '[', ']']);
    if let Some(name) = names.iter().find(|name| is_pattern(name)) {
        let why = format!(
            "a limit cannot name {}, because Ansible would read it as a pattern",
            quoted(name)
        );
        return Err(Problem::invalid(why));
    }

    let mut limit = names.join(",");
    if HostPattern::terms(&limit) != names {
        // A comma keeps Ansible from splitting a name at its colons and spaces.
        limit.push(',');
    }
    HostPattern::parse(&limit).map(|_| limit)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn selected(limit: &str) -> String {
        let host = |name: &str, groups: &[&str], enabled| Host {
            groups: groups.iter().map(ToString::to_string).collect(),
            ..Host::new(String::new(), name.into(), "", enabled, Default::default())
        };
        let hosts = [
            host("web1", &["web", "dc1"], true),
            host("web2", &["web"], true),
            host("web3", &["web"], false),
            host("db1", &["dc1", "db"], true),
            host("db", &[], true),
            host("52:54", &[], true),
        ];

        let names = HostPattern::parse(limit).unwrap().select(&hosts).into_iter();
        crate::domain::text::joined(names.map(|host| &host.name), " ")
    }

    #[test]
    fn a_limit_selects_what_ansible_would() {
        for (limit, wanted) in [
            ("web", "web1 web2"),
            ("web3", ""),
            ("WEB", ""),
            ("web:db1", "web1 web2 db1"),
            ("web1 db1", "web1 db1"),
            ("!web1,web", "web2"),
            ("web:&dc1", "web1"),
            ("!dc1", "web2 db 52:54"),
            ("*1", "web1 db1"),
            (r"~web\d", "web1 web2"),
            ("~eb", ""),
            ("db", "db"),
            ("ungrouped", "db 52:54"),
            ("52:54", ""),
            ("52:54,", "52:54"),
        ] {
            assert_eq!(selected(limit), wanted, "{limit}");
        }
    }

    #[test]
    fn a_limit_that_cannot_be_counted_is_refused() {
        for limit in ["@retry", "web[0:2]", "~(", "web\nall"] {
            assert!(HostPattern::parse(limit).is_err(), "{limit}");
        }
    }

    #[test]
    fn names_never_become_patterns() {
        assert_eq!(limit_naming(&["web1", "db1"]).unwrap(), "web1,db1");
        assert_eq!(limit_naming(&["52:54"]).unwrap(), "52:54,");
        assert!(limit_naming(&["web1", "!db"]).is_err());
    }
}
