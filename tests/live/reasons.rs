//! The ways in which a real play goes wrong, and the one line that each must give on any backend.

use crate::support::assert_contains;
use crate::support::site::Site;

/// The value of `trouble` in trouble.yml, and words of the reason.
const TROUBLES: [(&str, &[&str]); 4] = [
    ("loop", &["Install each: ", "no package ngnix"]),
    ("command", &["Register: ", "subscription expired"]),
    ("undefined", &["Greet: ", "'greeting' is undefined"]),
    ("secret", &["Join the domain: ", "no_log"]),
];

/// `runs` gives the keys with which a type runs a playbook.
pub fn config(runs: impl Fn(&str) -> String) -> String {
    let troubled = TROUBLES.iter().map(|(name, _)| *name).chain(["none"]).map(|name| {
        let variables = format!("{{ trouble = \"{name}\", ansible_connection = \"local\" }}");
        format!("[types.{name}]\n{}\nextra_vars = {variables}\n", runs("trouble.yml"))
    });
    troubled
        .chain([format!("[types.broken]\n{}\n", runs("broken.yml"))])
        .collect()
}

/// For a home with that config.
pub fn check(site: &Site) {
    let (server, token) = (site.serve(), site.token(&["rack"]));
    let ending = |name, number| {
        site.run(&["approve", &server.call(&token, name, number), "--wait", "--json"])
            .json()
    };
    assert_eq!(
        ending("none", 99)[0]["state"],
        "done",
        "an ignored failure is no failure"
    );

    let broken = ("broken", &["no_such_module"][..]);
    for ((name, words), number) in TROUBLES.into_iter().chain([broken]).zip(1..) {
        let reason = ending(name, number)[0]["reason"].as_str().unwrap().to_owned();
        words.iter().for_each(|word| assert_contains(&reason, word));
        assert!(!reason.contains('\n') && !reason.contains("hunter2"), "{reason}");
    }
}
