//! The source's imports, held to the table of folders in docs/architecture.md.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use regex::Regex;

use crate::team::shared::files_under;

#[test]
fn each_folder_uses_only_earlier_ones_that_its_row_names() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let page = std::fs::read_to_string(root.join("docs/architecture.md")).unwrap();
    let table = page
        .split("\n## ")
        .find(|section| section.starts_with("Folders"))
        .unwrap();
    let (row, word) = (
        Regex::new(r"(?m)^\| `([a-z_]+)` \|.*\|(.*)\|$").unwrap(),
        Regex::new(r"[a-z_]+").unwrap(),
    );
    let import = Regex::new(r"crate::([a-z_]+|\{[^}]*\})").unwrap();
    let (mut earlier, mut strays) = (BTreeSet::new(), BTreeSet::new());
    for [folder, also] in row.captures_iter(table).map(|found| found.extract().1) {
        earlier.insert(folder.to_owned());
        let named: Vec<&str> = word.find_iter(also).map(|name| name.as_str()).collect();
        let is_named =
            |name: &str| [folder, "domain", "platform", "files", "clock"].contains(&name) || named.contains(&name);
        let is_allowed = |name: &str| earlier.contains(name) && (is_named(name) || named == ["anything"]);
        for path in files_under(&root.join("src").join(folder)) {
            let source = std::fs::read_to_string(&path).unwrap();
            let used = import
                .captures_iter(&source)
                .flat_map(|found| word.find_iter(found.extract::<1>().1[0]));
            let stray = used.filter(|name| !is_allowed(name.as_str()));
            strays.extend(stray.map(|name| format!("{} uses {}", path.display(), name.as_str())));
        }
    }
    assert_eq!(strays, BTreeSet::new());
    let entries = std::fs::read_dir(root.join("src"))
        .unwrap()
        .flatten()
        .filter(|entry| entry.path().is_dir());
    assert_eq!(
        entries
            .map(|entry| entry.file_name().into_string().unwrap())
            .collect::<BTreeSet<_>>(),
        earlier
    );
}

/// The files of `folder` that hold `text`, as paths from it.
fn holding(folder: &str, text: &str) -> BTreeSet<String> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("src").join(folder);
    let paths = files_under(&folder)
        .into_iter()
        .filter(|path| std::fs::read_to_string(path).unwrap().contains(text));
    paths
        .map(|path| {
            path.strip_prefix(&folder)
                .unwrap()
                .display()
                .to_string()
                .replace('\\', "/")
        })
        .collect()
}

#[test]
fn use_cases_neither_parse_arguments_nor_use_the_terminal() {
    let parsing = ["clap", "env::args"];
    let printing = [
        "print!",
        "println!",
        "stdout",
        "stderr",
        "indicatif",
        "crossterm",
        "ratatui",
        "ExitCode",
        "::exit",
    ];
    let reading = ["stdin()", "IsTerminal", "rpassword"];

    for text in parsing.iter().chain(&printing).chain(&reading) {
        assert_eq!(holding("app", text), BTreeSet::new(), "these use {text}");
    }
}

#[test]
fn commands_leave_the_store_and_the_backends_to_the_use_cases() {
    for text in ["crate::store", "Store::", "rusqlite", "crate::backends"] {
        assert_eq!(holding("cli", text), BTreeSet::new(), "these use {text}");
    }
}

#[test]
fn the_console_asks_only_in_its_runner_and_only_the_local_backend_uses_another() {
    for import in ["crate::api", "crate::app"] {
        assert_eq!(holding("console", import), BTreeSet::from(["runner.rs".to_owned()]));
    }

    let mut pairs = BTreeSet::new();
    for used in ["awx", "local", "puppet", "salt"] {
        let users = holding("backends", &format!("backends::{used}"));
        let others = users
            .iter()
            .filter_map(|path| path.split('/').next())
            .filter(|user| *user != used);
        pairs.extend(others.map(|user| format!("{user} uses {used}")));
    }
    assert_eq!(pairs, BTreeSet::from(["local uses puppet".to_owned()]));
}

/// The source files of the engine's `part`, without their tests.
fn engine_sources(part: &str) -> Vec<(PathBuf, String)> {
    let engine = Path::new(env!("CARGO_MANIFEST_DIR")).join("src/engine");
    let mut paths = files_under(&engine);
    paths.retain(|path| path.starts_with(engine.join(part)) || *path == engine.join(format!("{part}.rs")));
    paths.retain(|path| !path.ends_with("tests.rs"));

    let read = |path: PathBuf| {
        let source = std::fs::read_to_string(&path).unwrap();
        (path, source)
    };
    paths.into_iter().map(read).collect()
}

#[test]
fn each_part_of_the_engine_uses_only_earlier_ones_that_its_row_names() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let page = std::fs::read_to_string(root.join("docs/architecture.md")).unwrap();
    let table = page
        .split("\n## ")
        .find(|section| section.starts_with("Parts of the engine"))
        .unwrap();
    let row = Regex::new(r"(?m)^\| `([a-z_]+)` \|.*\|(.*)\|$").unwrap();
    // In a part's top file, `super` is the engine.
    let import = Regex::new(r"crate::engine::(\w+)").unwrap();
    let top_import = Regex::new(r"(?:crate::engine|super)::(\w+)").unwrap();

    let mut earlier = BTreeSet::new();
    for [part, also] in row.captures_iter(table).map(|found| found.extract().1) {
        let is_named = |name: &str| name == "services" || also.contains(name) || also.trim() == "all of the above";
        let sources = engine_sources(part);
        assert!(!sources.is_empty(), "the engine has no part {part}");

        for (path, source) in sources {
            let is_top = path.ends_with("mod.rs") || path.ends_with(format!("{part}.rs"));
            let pattern = if is_top { &top_import } else { &import };
            for [used] in pattern.captures_iter(&source).map(|found| found.extract().1) {
                let is_allowed = used == part || (earlier.contains(used) && is_named(used));
                assert!(is_allowed, "{} uses {used}", path.display());
            }
        }
        earlier.insert(part.to_owned());
    }

    earlier.extend(["mod", "dispatch", "testing"].map(String::from));
    let entries = std::fs::read_dir(root.join("src/engine")).unwrap().flatten();
    let names = entries.map(|entry| entry.path().file_stem().unwrap().to_str().unwrap().to_owned());
    assert_eq!(names.collect::<BTreeSet<_>>(), earlier);
}

#[test]
fn the_engine_reads_only_its_own_clock_and_names_no_backend() {
    let clocks = ["Timestamp::now", "Instant::now", ".elapsed()", "tokio::time"];
    let backends = [
        "Backend::Awx",
        "Backend::Salt",
        "backends::awx",
        "backends::local",
        "backends::salt",
    ];

    for text in clocks.iter().chain(&backends) {
        assert_eq!(holding("engine", text), BTreeSet::new(), "these use {text}");
    }
}

#[test]
fn only_the_state_machine_sets_the_step_of_an_attempt() {
    for text in ["step: Step::", ".step = "] {
        let mut files = holding(".", text);
        files.retain(|path| !path.starts_with("domain/attempt/") && !path.contains("tests"));
        assert_eq!(files, BTreeSet::new(), "these have {text}");
    }
}
