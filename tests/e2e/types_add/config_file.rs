//! What adding a type does to config.toml.

use std::fs;
#[cfg(unix)]
use std::os::unix::fs::{MetadataExt, chown};

use super::*;
use crate::callers::as_windows_saves;
use crate::support::{assert_contains, column};
use crate::team::shared::at_once;

const COMMENTED: &str = "# Büro\n[types.old]   # the first\ncommand = [ 'true' ]\n# timeout = \"2h\"\n\n\
                         [jobs]\nmax_running=3\n# pause_after_failures = 9\n";
const ADDED: &str = "[types.\"RHEL 9.4\"]\ncommand = [\"echo\", \"a b\"]\n";
const ADD: &str = "'RHEL 9.4' --command 'echo \"a b\"'";

#[test]
#[cfg(unix)]
fn the_type_goes_below_all_that_the_file_holds_however_that_ends_or_was_saved() {
    let wanted = format!("{COMMENTED}\n{ADDED}");
    for text in [COMMENTED, COMMENTED.trim_end(), &format!("{COMMENTED}\n")] {
        let site = Site::without_config();
        site.write("config.toml", text);
        add(&site, ADD).expect(0, "added type RHEL 9.4");
        assert_eq!(site.read("config.toml"), wanted);
    }

    for saved in as_windows_saves(COMMENTED) {
        let site = Site::without_config();
        fs::write(site.path("config.toml"), saved).unwrap();
        add(&site, ADD).expect(0, "");
        assert_eq!(site.read("config.toml"), wanted.replace('\n', "\r\n"));
    }
}

#[test]
fn types_that_are_written_inline_or_with_dots_get_another() {
    for text in [
        "types = { old = { command = ['true'] } }\n",
        "types.old.command = ['true']\n",
        "[types]\nold = { command = ['true'] }",
    ] {
        let site = Site::without_config();
        site.write("config.toml", text);
        add(&site, "new --command true --var a=1").expect(0, "");
        add(&site, "old --command 'true x' --var a=1 --replace").expect(0, "");
        assert_eq!(column(&site.json(&["types"]), "name"), ["new", "old"]);
    }
}

#[test]
#[cfg(unix)]
fn with_no_config_it_starts_from_the_starter_and_a_broken_one_is_left_alone() {
    let site = Site::without_config();
    add(&site, ADD).expect(0, "");
    assert_eq!(
        site.read("config.toml"),
        format!("{}\n{ADDED}", include_str!("../../../assets/starter.toml"))
    );

    site.configure("");
    let _server = site.serve();
    site.configure("no_such_key = 1");
    refused(&site, "web --command true", 2, "unknown key `no_such_key`");
}

#[test]
fn a_type_is_overwritten_only_with_replace_and_keeps_its_other_settings() {
    let awx = FakeAwx::start();
    let old = "\n[types.Web] # ours\nplaybook = \"a.yml\"\nallow_localhost = true\naliases = [\"www\"] # old images\n\
               [types.Web.connection]\nuser = \"root\"\n";
    let site = logged_in(&awx, old);

    refused(&site, "web --command true", 1, "the type Web exists already");
    refused(&site, "www --command true --replace", 1, "an alias of the type Web");
    refused(&site, "db --command true --alias WWW", 2, "nothing was written");
    let added = add(&site, "web --template 'Provision Linux' --replace --json").expect(0, "");

    assert_eq!(added.json()["replaced"], true);
    assert_eq!(
        type_tables(&site).trim_end(),
        "[types.Web] # ours\naliases = [\"www\"] # old images\ntemplate = \"Provision Linux\""
    );
}

#[test]
#[cfg(unix)]
fn a_playbook_is_found_from_the_current_folder_and_written_as_the_config_finds_it() {
    let site = Site::new("");
    site.write("plays/site.yml", "");
    let mut command = site.command(&["types", "add", "lab", "--playbook", "site.yml", "--user", "admin"]);

    crate::support::site::finish(command.current_dir(site.path("plays")), "");

    assert_eq!(
        type_tables(&site),
        "[types.lab]\nplaybook = \"plays/site.yml\"\n\n[types.lab.connection]\nuser = \"admin\"\n"
    );
}

#[test]
fn types_that_are_added_at_once_are_all_kept_and_one_name_is_given_once() {
    let site = Site::new("");
    let _server = site.serve();

    let names = ["a", "b", "c", "d", "same", "same"];
    let codes = at_once(names, |name| add(&site, &format!("{name} --command true")).code);

    assert_eq!(codes.iter().sum::<i32>(), 1, "{codes:?}");
    assert_eq!(column(&site.json(&["types"]), "name"), names[..5]);
}

#[test]
#[cfg(unix)]
fn the_file_keeps_its_owner_and_its_mode() {
    let site = Site::new("");
    let path = site.path("config.toml");
    // Only root can give the file away, as the config of a service is.
    let _ = chown(&path, Some(4242), Some(4243));
    let identity = || {
        fs::metadata(&path)
            .map(|file| (file.uid(), file.gid(), file.mode()))
            .unwrap()
    };
    let before = identity();

    add(&site, ADD).expect(0, "");

    assert_contains(&site.read("config.toml"), ADDED);
    assert_eq!(identity(), before);
}
