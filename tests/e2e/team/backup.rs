//! Backup, restore, and stores that this version must leave alone.

use std::ffi::OsStr;
#[cfg(unix)]
use std::os::unix::ffi::OsStrExt;
#[cfg(unix)]
use std::os::unix::fs::PermissionsExt;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;
use rusqlite::Connection;
use rusqlite::config::DbConfig;

use super::shared::{APPROVE_ALL, NOTE, claims};
use crate::support::awx::FakeAwx;
use crate::support::site::{Site, finish};
use crate::support::{column, wait_until};

const STORE: &str = "state/hostgate.db";

#[test]
#[cfg(unix)]
fn a_backup_made_while_calls_arrive_restores_on_another_machine() {
    let site = Site::new(NOTE);
    let (server, rack) = (site.serve(), site.token(&["rack"]));
    let (acknowledged, finished) = (Mutex::new(Vec::new()), AtomicBool::new(false));
    let (before, backup) = std::thread::scope(|scope| {
        scope.spawn(|| {
            for number in (1..5000).take_while(|_| !finished.load(Ordering::Relaxed)) {
                let id = server.call(&rack, "note", number);
                acknowledged.lock().push(id);
            }
        });
        wait_until("calls arrive", || acknowledged.lock().len() >= 20);
        let before = acknowledged.lock().clone();
        let backup = site.run(&["backup", "copy.db"]);
        finished.store(true, Ordering::Relaxed);
        (before, backup)
    });
    backup.expect(0, "backed up");
    assert_eq!(site.path("copy.db").metadata().unwrap().permissions().mode() & 0o077, 0);
    site.run(&["backup", "copy.db"]).expect(1, "exists already");
    site.run(&["restore", "copy.db"]).expect(1, "stop it first");

    let spare = Site::new(NOTE);
    spare
        .run(&["restore", site.path("copy.db").to_str().unwrap()])
        .expect(0, "Launches are paused");
    let server = spare.serve();
    assert!(column(&spare.json(&["callbacks"]), "id").starts_with(&before));
    assert_eq!(
        server.call(&rack, "note", 1),
        before[0],
        "its tokens work, and a repeat finds its record"
    );
    spare.run(&["resume"]).expect(0, "resumed");
    spare.run(&["approve", &before[0], "--wait"]).expect(0, "done");
}

#[test]
fn a_restore_neither_repeats_a_launch_unasked_nor_revives_a_revoked_token() {
    let awx = FakeAwx::start();
    let site = Site::on_awx(&awx, &format!("{APPROVE_ALL}{NOTE}"));
    let (server, leaked) = (site.serve(), site.token(&["leaked"]));
    let adding = awx.hold_before("POST", "/hosts/");
    let id = server.call(&leaked, "RHEL", 1);
    adding.wait();
    site.run(&["backup", "copy.db"]).expect(0, "");
    adding.release();
    site.wait_for(&id, "cleanup", "removed");
    site.run(&["token", "revoke", "leaked"]).expect(0, "");
    drop(server);

    let old_store = site.json(&["restore", "copy.db"])["old_store"].clone();
    let server = site.serve();
    assert_eq!(site.wait_for(&id, "reason", "are paused")["state"], "queued");
    assert_eq!(server.post_callback("127.0.0.1", &leaked, &claims("RHEL", 2)).0, 401);
    site.run(&["cancel", &id]).expect(0, "canceled before it started");
    assert_eq!(awx.launches().len(), 1);

    drop(server);
    site.run(&["restore", old_store.as_str().unwrap()])
        .expect(0, "restored");
    assert_eq!(
        site.callback(&id)["state"],
        "done",
        "the store that was replaced is whole"
    );
}

#[test]
fn a_damaged_store_names_the_way_back_and_a_bad_backup_changes_nothing() {
    let site = Site::new(NOTE);
    site.token(&["rack"]);
    site.run(&["backup", "copy.db"]).expect(0, "");
    let whole = std::fs::read(site.path("copy.db")).unwrap();
    std::fs::write(site.path("half.db"), &whole[..whole.len() / 2]).unwrap();
    site.write("empty.db", "");
    Connection::open(site.path("other.db"))
        .unwrap()
        .execute_batch("CREATE TABLE t (a)")
        .unwrap();
    for bad in ["half.db", "empty.db", "other.db", "config.toml", "missing.db"] {
        site.run(&["restore", bad]).expect(1, bad);
        assert_eq!(site.json(&["status"])["pauses"], serde_json::json!([]));
    }

    for leftover in ["-wal", "-shm"] {
        let _ = std::fs::remove_file(site.path(&format!("{STORE}{leftover}")));
    }
    site.write(STORE, &"rubbish ".repeat(1000));
    site.run(&["serve"]).expect(1, "hostgate restore FILE");
    site.run(&["restore", "copy.db"]).expect(0, "restored");
    assert_eq!(column(&site.json(&["token", "list"]), "name"), ["rack"]);
}

#[test]
fn a_store_from_a_newer_version_is_refused_with_its_bytes_untouched() {
    // A newer hostgate that was killed leaves its changes in the write-ahead log.
    for was_killed in [false, true] {
        let site = Site::new(NOTE);
        site.token(&["rack"]);
        let newer = Connection::open(site.path(STORE)).unwrap();
        newer
            .set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, was_killed)
            .unwrap();
        newer
            .execute_batch("CREATE TABLE future (a); PRAGMA user_version = 99")
            .unwrap();
        newer.close().unwrap();
        let bytes = || ["", "-wal"].map(|end| std::fs::read(site.path(&format!("{STORE}{end}"))).unwrap_or_default());
        let before = bytes();
        assert_eq!(before[1].is_empty(), !was_killed);

        for command in [
            &["serve"][..],
            &["callbacks"],
            &["token", "create", "x"],
            &["backup", "copy.db"],
        ] {
            site.run(command).expect(1, "written by a newer hostgate");
        }
        Site::new("")
            .run(&["restore", site.path(STORE).to_str().unwrap()])
            .expect(1, "written by a newer hostgate");
        assert!(bytes() == before, "the store changed (killed: {was_killed})");
    }
}

#[test]
#[cfg(target_os = "linux")]
fn a_file_name_need_not_be_utf_8() {
    let site = Site::new(NOTE);
    site.token(&["rack"]);
    for command in ["backup", "restore"] {
        let ran = finish(
            site.command(&[command, "--json"]).arg(OsStr::from_bytes(b"b\xff.db")),
            "",
        );
        assert_eq!(ran.expect(0, "").json()["file"], "b\u{fffd}.db");
    }
}
