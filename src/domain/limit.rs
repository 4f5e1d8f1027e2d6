//! Whether a job's Ansible limit may reach a host. Every doubt counts as "it may".

use wildmatch::WildMatch;

/// `groups` are all the groups that the host is in, directly or not.
pub fn may_touch(limit: &str, host: &str, groups: &[String]) -> bool {
    // Regular expressions, files and subscripts cannot be resolved here, and colons inside them split wrongly.
    if limit.contains(['~', '@', '[', '{']) {
        return true;
    }
    let terms = limit.split(|c: char| c == ',' || c == ':' || c.is_whitespace());
    // With a comma in the limit Ansible splits on commas alone, so a name may hold colons or spaces.
    let terms = terms
        .chain(limit.split(',').map(str::trim))
        .filter(|term| !term.is_empty());
    // Exclusions and intersections only narrow; with nothing else they narrow "all".
    let mut selecting = terms.filter(|term| !term.starts_with(['!', '&'])).peekable();
    let whole_terms_select = limit
        .split(',')
        .map(str::trim)
        .any(|t| !t.is_empty() && !t.starts_with(['!', '&']));
    if selecting.peek().is_none() || (limit.contains(',') && !whole_terms_select) {
        return true;
    }
    let names = || {
        [host, "all", "ungrouped"]
            .into_iter()
            .chain(groups.iter().map(String::as_str))
    };
    selecting
        .map(WildMatch::new)
        .any(|pattern| names().any(|name| pattern.matches(name)))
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
