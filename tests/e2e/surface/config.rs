//! Config keys and the kinds of value that they take, found from the binary's answers to wrong ones.

use super::lists::Facts;
use crate::support::site::Site;

/// Too far from every key for a "did you mean", so the answer lists the keys.
const UNKNOWN: &str = "qqqqqqqqqqqqqqqqqqqqqqqq";
const SAMPLES: [(&str, &str); 5] = [
    ("text", "'?'"),
    ("a number", "1"),
    ("a boolean", "true"),
    ("a list", "[]"),
    ("a table", "{}"),
];

fn complaint(site: &Site, key: &str, value: &str) -> String {
    // The second line is always refused, so no sample is ever used as an address or a path.
    site.write("config.toml", &format!("{key} = {value}\nz{UNKNOWN} = 1"));
    site.run(&["serve"]).expect(2, "config.toml").err
}

fn keys_under(site: &Site, prefix: &str) -> Option<Vec<String>> {
    let said = complaint(site, &format!("{prefix}{UNKNOWN}"), "1");
    let keys = said.split_once(&format!("`{UNKNOWN}`; the keys here are "))?.1;
    Some(keys.trim().split(", ").map(str::to_owned).collect())
}

fn explore_table(site: &Site, prefix: &str, facts: &mut Facts) -> Option<()> {
    for name in keys_under(site, prefix)? {
        let key = format!("{prefix}{name}");
        explore_table(site, &format!("{key}."), facts)
            .or_else(|| explore_table(site, &format!("{key}.NAME."), facts))
            .unwrap_or_else(|| explore_value(site, &key, facts));
        assert!(
            facts.lines().any(|line| line.starts_with(&key)),
            "nothing was learnt of {key}"
        );
    }
    Some(())
}

fn explore_value(site: &Site, key: &str, facts: &mut Facts) {
    // No key takes a fraction, so whatever is answered as one is has the wrong kind too.
    let gist = |said: &str| match said.split_once("invalid type") {
        Some(_) => "invalid type".to_owned(),
        None => said.to_owned(),
    };
    let wrong_kind = gist(&complaint(site, key, "1.5"));
    for (kind, sample) in SAMPLES {
        let said = complaint(site, key, sample);
        if let Some((_, choices)) = said.split_once("unknown variant `?`") {
            return choices
                .split('`')
                .skip(1)
                .step_by(2)
                .for_each(|choice| facts.add(format!("{key} may be {choice}")));
        }
        if gist(&said) != wrong_kind && !said.contains("invalid type") {
            facts.add(format!("{key} takes {kind}"));
        }
    }
}

#[test]
fn every_config_key_is_kept_with_the_values_that_it_takes() {
    let mut facts = Facts::default();
    explore_table(&Site::without_config(), "", &mut facts).expect("an unknown key is answered with the known ones");
    facts.pin("config");
}
