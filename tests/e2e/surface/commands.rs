//! Commands, flags, arguments and variables as `--help` gives them, and the man pages and completions for them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use regex::Regex;

use super::lists::Facts;
use crate::support::assert_contains;
use crate::support::site::Site;

/// The long help of every command, by its words: none for the console, or such as `token create`.
pub static HELP: LazyLock<BTreeMap<String, String>> = LazyLock::new(|| {
    let (site, mut found, mut to_read) = (Site::without_config(), BTreeMap::new(), vec![String::new()]);
    while let Some(command) = to_read.pop() {
        let help = site
            .run(&command.split_whitespace().chain(["--help"]).collect::<Vec<_>>())
            .expect(0, "Usage")
            .out;
        to_read.extend(
            subcommands(&help)
                .iter()
                .map(|inner| format!("{command} {inner}").trim().to_owned()),
        );
        found.insert(command, help);
    }
    found
});

fn captured<'a>(pattern: &str, text: &'a str) -> Vec<&'a str> {
    Regex::new(pattern)
        .unwrap()
        .captures_iter(text)
        .map(|found| found.get(1).unwrap().as_str())
        .collect()
}

pub fn subcommands(help: &str) -> Vec<&str> {
    let list = help
        .split("\nCommands:\n")
        .nth(1)
        .unwrap_or_default()
        .split("\n\n")
        .next()
        .unwrap();
    captured("(?m)^  ([a-z][a-z-]*)", list)
        .into_iter()
        .filter(|name| *name != "help")
        .collect()
}

/// Each flag and argument: how it is written, and the text about it on one line.
fn entries(help: &str) -> Vec<(&str, String)> {
    static HEAD: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"^(?:  -[a-zA-Z]|      --[a-z]|  [<\[][A-Z])(?: ?[^ ])*").unwrap());
    let (mut entries, mut is_listing) = (Vec::<(&str, String)>::new(), false);
    for line in help.lines() {
        if line.starts_with(|c: char| c != ' ') {
            is_listing = line.ends_with(':') && !line.starts_with("Example") && line != "The file:";
            entries.push(("", String::new()));
        } else if let Some(head) = HEAD.find(line).filter(|_| is_listing) {
            entries.push((head.as_str().trim(), line[head.end()..].to_owned()));
        } else if let Some((_, text)) = entries.last_mut() {
            *text += &format!(" {}", line.trim());
        }
    }
    entries.into_iter().filter(|(head, _)| !head.is_empty()).collect()
}

/// Each fact is something that a script may rely on, so a command that grows more lenient only gains facts.
fn facts_of(help: &str) -> BTreeSet<String> {
    let (mut facts, mut position) = (BTreeSet::new(), 0);
    for (head, text) in entries(help) {
        let name = match head.split([' ', ',', '[']).find(|word| word.starts_with("--")) {
            Some(flag) => {
                facts.insert(format!(
                    "{flag}: {}",
                    if head.contains('<') {
                        "takes a value"
                    } else {
                        "a switch"
                    }
                ));
                facts.extend((!head.starts_with("--")).then(|| format!("{flag} is also {}", &head[..2])));
                flag.to_owned()
            }
            None => {
                position += 1;
                facts.insert(format!("argument {position}"));
                facts.extend(
                    head.starts_with('[')
                        .then(|| format!("argument {position} may be left out")),
                );
                facts.extend(
                    head.ends_with("...")
                        .then(|| format!("argument {position} may be repeated")),
                );
                format!("argument {position}")
            }
        };
        let between = |start: &str| text.split(start).nth(1).and_then(|rest| rest.split([']', '=']).next());
        facts.extend(between("[env: ").map(|variable| format!("{name} is also ${variable}")));
        let mut values: Vec<&str> = between("[possible values: ")
            .iter()
            .flat_map(|list| list.split(", "))
            .collect();
        values.extend(
            text.split("Possible values:")
                .skip(1)
                .flat_map(|list| captured(" - ([a-z0-9-]+)", list)),
        );
        facts.extend(values.iter().map(|value| format!("{name} may be {value}")));
    }
    let usage = help.split("Usage: ").nth(1).unwrap().lines().next().unwrap();
    facts.extend((!usage.contains("--")).then(|| "needs no flag".to_owned()));
    facts.extend((!usage.contains('<')).then(|| "needs no argument".to_owned()));
    facts
}

#[test]
#[cfg(unix)]
fn every_command_flag_argument_and_variable_is_kept() {
    let all: Vec<_> = HELP
        .iter()
        .map(|(command, help)| (format!("hostgate {command}"), facts_of(help)))
        .collect();
    let mut facts = Facts::default();
    for (command, own) in &all {
        facts.add(command.trim());
        for fact in own {
            let is_global = fact.starts_with("--") && all.iter().all(|(_, other)| other.contains(fact));
            facts.add(format!(
                "{} {fact}",
                if is_global { "every command" } else { command.trim() }
            ));
        }
    }
    captured("(?m)^  (HOSTGATE_[A-Z_]+)  ", &HELP[""])
        .iter()
        .for_each(|name| facts.add(format!("hostgate reads ${name}")));

    let site = Site::new("[types.env]\ncommand = [\"env\"]\nextra_vars = { name = 1 }");
    let id = site.serve().call(&site.token(&["rack"]), "env", 1);
    site.json(&["approve", &id, "--wait"]);
    for name in captured("(?m)^(HOSTGATE_[A-Z_]+)=", &site.run(&["logs", &id]).out) {
        if !site.env.contains_key(name) {
            facts.add(format!("a type's command gets ${name}"));
        }
    }
    facts.pin("commands");
}

#[test]
fn every_command_has_a_man_page_with_its_flags_and_examples_even_when_the_config_is_bad() {
    let site = Site::new("not a config");
    let written = site.json(&["man", "--dir", "man/man1"]);
    assert_eq!(written["files"].as_array().unwrap().len(), HELP.len());
    for (command, help) in HELP.iter() {
        let name = format!("hostgate {command}").trim().replace(' ', "-");
        let page = site.read(&format!("man/man1/{name}.1")).replace("\\-", "-");
        captured("(?m)^      (--[a-z-]+)", help)
            .iter()
            .for_each(|flag| assert_contains(&page, flag));
        for example in captured("(?m)^  (hostgate [a-z -]+)$", help) {
            assert_contains(page.split_once("\n.nf").unwrap().1, &format!("\n{example}\n"));
        }
    }
    assert_eq!(site.run(&["man"]).out, site.read("man/man1/hostgate.1"));
    site.run(&["man", "--dir", "config.toml"])
        .expect(1, "cannot write pages in config.toml");
}

#[test]
#[cfg(unix)]
fn bash_completes_commands_flags_and_values_but_nothing_hidden() {
    let site = Site::without_config();
    let script = site.run(&["completions", "bash"]).expect(0, "").out;
    for (typed, wanted) in [
        ("dem", "demo"),
        ("token cr", "create"),
        ("token create a --role v", "viewer"),
    ] {
        let ask = "COMP_CWORD=$((${#COMP_WORDS[@]} - 1)); _hostgate hostgate ${COMP_WORDS[-1]} ${COMP_WORDS[-2]}";
        let input = format!("{script}\nCOMP_WORDS=(hostgate {typed}); {ask}; echo ${{COMPREPLY[@]}}");
        assert_eq!(
            crate::support::site::finish(&mut std::process::Command::new("bash"), &input)
                .out
                .trim(),
            wanted
        );
    }
}
