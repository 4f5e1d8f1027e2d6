//! Processes that share a state folder: telling the living from the dead, and sweeping up after the dead.

use std::fs::{self, File};
use std::path::Path;
use std::process::Stdio;

use rusqlite::Connection;

use super::shared::{NOTE, Process};
use crate::support::site::Site;
#[cfg(unix)]
use crate::support::terminal::Terminal;
use crate::support::{column, eventually, wait_until};

const STORE: &str = "state/hostgate.db";
const SLOW: &str =
    "\n[types.slow]\ncommand = [\"sh\", \"-c\", \"touch began; until [ -e go ]; do sleep 0.05; done\"]\n";

/// A `provision` that runs its own engine, and whose job goes on until the file `go` exists.
fn start_slow_provision(site: &Site) -> Process {
    let mut command = site.command(&["provision", "--type", "slow", "--host", "127.0.0.1", "--name", "slow"]);
    let process = Process(command.stdin(Stdio::null()).stdout(Stdio::null()).spawn().unwrap());
    wait_until("the job has begun", || site.path("began").exists());
    process
}

fn lock(path: &Path) -> File {
    let file = File::create(path).unwrap();
    file.lock().unwrap();
    file
}

#[test]
#[cfg(unix)]
fn a_process_whose_lock_cannot_be_opened_keeps_its_work_and_that_is_an_alert() {
    let site = Site::new(SLOW);
    let mut provision = start_slow_provision(&site);
    let folder = fs::read_dir(site.path("state/processes"))
        .unwrap()
        .next()
        .unwrap()
        .unwrap()
        .path();
    // A link to itself cannot be opened even by root.
    fs::remove_file(folder.join("lock")).unwrap();
    std::os::unix::fs::symlink("lock", folder.join("lock")).unwrap();

    let _server = site.serve();
    wait_until("the lock is an alert", || {
        site.run(&["status"]).out.contains("left to it")
    });
    assert!(folder.exists(), "its folder is not swept");

    site.write("go", "");
    assert!(provision.0.wait().unwrap().success());
    assert_eq!(column(&site.json(&["jobs"]), "status"), ["successful"]);
}

#[test]
#[cfg(unix)]
fn a_restore_is_refused_while_any_process_has_the_store_open() {
    let site = Site::new(SLOW);
    site.token(&["rack"]);
    site.run(&["backup", "copy.db"]).expect(0, "");

    let mut provision = start_slow_provision(&site);
    site.run(&["restore", "copy.db"]).expect(1, "the store is in use");
    site.write("go", "");
    assert!(provision.0.wait().unwrap().success());
    assert_eq!(site.callback("1")["state"], "done");

    let mut watcher = Terminal::open(&site, &["--read-only"]);
    watcher.see("prov_slow");
    site.run(&["restore", "copy.db"]).expect(1, "the store is in use");
    watcher.press("q").exit_code();

    // As `stack` of version 0.1.0, which takes no lock of its own for the store.
    let other = Connection::open(site.path(STORE)).unwrap();
    other.query_row("SELECT count(*) FROM audit", [], |_| Ok(())).unwrap();
    site.run(&["restore", "copy.db"]).expect(1, "the store is in use");
    drop(other);
    site.run(&["restore", "copy.db"]).expect(0, "restored");
}

#[test]
fn no_command_opens_the_store_while_it_is_being_restored() {
    let site = Site::new(NOTE);
    site.token(&["rack"]);

    let restoring = lock(&site.path("state/store.lock"));
    for command in [&["callbacks"][..], &["backup", "copy.db"], &["serve"]] {
        site.run(command).expect(1, "a restore is replacing the store");
    }
    drop(restoring);
    site.run(&["callbacks"]).expect(0, "");
}

#[test]
fn an_older_store_is_not_migrated_under_a_process_that_uses_it() {
    let site = Site::new(NOTE);
    fs::create_dir_all(site.path("state/processes/older")).unwrap();
    let released = Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("tests/fixtures/homes/1/home")
        .join(STORE);
    fs::copy(released, site.path(STORE)).unwrap();
    let version = |store: &Connection| {
        store
            .query_row("PRAGMA user_version", [], |row| row.get::<_, u32>(0))
            .unwrap()
    };

    let older_engine = lock(&site.path("state/processes/older/lock"));
    site.run(&["audit"]).expect(1, "an older one is still using it");
    drop(older_engine);

    let older_command = Connection::open(site.path(STORE)).unwrap();
    assert_eq!(version(&older_command), 1);
    site.run(&["audit"]).expect(1, "an older one is still using it");
    assert_eq!(version(&older_command), 1);
    drop(older_command);

    // Newer commands that start together do not take each other for older ones.
    super::shared::at_once(0..6, |_| site.run(&["audit"]).expect(0, "approve"));
    assert!(version(&Connection::open(site.path(STORE)).unwrap()) > 1);
}

#[test]
#[cfg(unix)]
fn drafts_that_kills_left_are_swept_and_those_in_use_are_not() {
    let site = Site::new(NOTE);
    site.run(&["provision", "--type", "note", "--host", "127.0.0.1", "--name", "one"])
        .expect(0, "done");
    let abandoned = [
        ".tmpAb3dEf",
        ".tmpAb3dEf-journal",
        ".tmp-hostgate-Ab3dEf",
        "hostgate.db.restoring",
        "hostgate.db.restoring-wal",
        "inventory/.tmpAb3dEf",
        "known_hosts/bastions/.tmpAb3dEf",
        "salt-keys/.tmpAb3dEf",
        "jobs/1/.tmpAb3dEf",
        "jobs/.tmpAb3dEf/lock",
        "salt-jobs/.tmpAb3dEf/output.log",
        "processes/.0123456789abcdef/lock",
    ];
    let kept = [
        ".tmp-hostgate-InUse1",
        "jobs/.tmp-hostgate-InUse2/lock",
        "salt-keys/.lock-c",
        ".tmp.notes",
        "backup.db",
    ];
    let path = |name: &str| site.path("state").join(name);
    for name in abandoned.iter().chain(&kept) {
        site.write(&format!("state/{name}"), "");
    }
    let _in_use = [lock(&path(kept[0])), lock(&path(kept[1]))];

    let _server = site.serve();
    eventually(|| {
        let drafts = abandoned.map(|name| name.trim_end_matches("/lock").trim_end_matches("/output.log"));
        drafts
            .iter()
            .find(|name| path(name).exists())
            .map_or(Ok(()), |name| Err(format!("{name} is still there")))
    });
    assert_eq!(kept.map(|name| path(name).exists()), [true; 5]);
    site.run(&["logs", "local:1"]).expect(0, "");
}

#[test]
#[cfg(unix)]
fn with_no_service_a_command_sweeps_up_after_one_that_was_killed() {
    let site = Site::new(&format!("{NOTE}{SLOW}"));
    drop(start_slow_provision(&site));
    site.write("state/jobs/1/.tmpAb3dEf", "");

    site.run(&["provision", "--type", "note", "--host", "127.0.0.2", "--name", "two"])
        .expect(0, "done");
    assert_eq!(fs::read_dir(site.path("state/processes")).unwrap().count(), 0);
    assert!(!site.path("state/jobs/1/.tmpAb3dEf").exists());
}
