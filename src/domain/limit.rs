//! Decides whether a job's Ansible limit may select a host. In any doubt the answer is yes.

use wildmatch::WildMatch;

/// `groups` are all the groups that the host is in, directly or not.
pub fn may_touch(limit: &str, host: &str, groups: &[String]) -> bool {
    // Regular expressions, files, subscripts and Jinja cannot be resolved here, and colons inside them split wrongly.
    if limit.contains(['~', '@', '[', '{']) {
        return true;
    }

    // If the limit has a comma, Ansible splits it at commas alone, so a name may hold colons or spaces. Both ways of
    // splitting are tried.
    let between_separators = limit.split(|c: char| c == ',' || c == ':' || c.is_whitespace());
    let between_commas = limit.split(',').map(str::trim);
    let patterns: Vec<&str> = between_separators
        .chain(between_commas.clone())
        .filter(|term| selects_hosts(term))
        .collect();

    // A limit with only exclusions and intersections starts from all hosts.
    let only_narrows = patterns.is_empty() || (limit.contains(',') && !between_commas.clone().any(selects_hosts));
    if only_narrows {
        return true;
    }

    let mut names = vec![host, "all", "ungrouped"];
    names.extend(groups.iter().map(String::as_str));
    patterns
        .into_iter()
        .map(WildMatch::new)
        .any(|pattern| names.iter().any(|name| pattern.matches(name)))
}

/// Whether a term adds hosts. An exclusion (`!`) or an intersection (`&`) only takes some away.
fn selects_hosts(term: &str) -> bool {
    !term.is_empty() && !term.starts_with(['!', '&'])
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn limits_that_may_reach_the_host() {
        let groups = ["linux".to_owned(), "rack 7".to_owned()];
        for limit in [
            "",
            " ",
            ",",
            "all",
            "*",
            "ungrouped",
            "prov_a",
            "web,prov_a",
            "web:prov_a",
            "web prov_a",
            "prov_*",
            "pro?_a",
            "linux",
            "lin*",
            "rack 7,",
            "!web",
            "&linux",
            "!a b,",
            "~web.*",
            "@retry",
            "web[0:2]",
            "{{ x }}",
        ] {
            assert!(may_touch(limit, "prov_a", &groups), "{limit:?}");
        }
    }

    #[test]
    fn limits_that_cannot() {
        for limit in [
            "prov_b",
            "prov_ab",
            "prov_b,",
            "web*",
            "windows",
            "prov_b,!hostgate-1",
            "web:&linux",
        ] {
            assert!(!may_touch(limit, "prov_a", &["linux".to_owned()]), "{limit:?}");
        }
    }

    proptest! {
        #![proptest_config(crate::domain::seeded())]

        #[test]
        fn naming_the_host_always_counts(others in "[a-z!&*,: ]{0,12}", separator in "[,:]") {
            let limit = format!("{others}{separator}prov_a");
            prop_assert!(may_touch(&limit, "prov_a", &[]));
        }
    }
}
