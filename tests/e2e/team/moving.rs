//! What a backup brings to another server, or back to its own, besides the store; and that no job id is given twice.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use rusqlite::Connection;

use super::shared::{API, Api, files_under, text};
use crate::support::site::{Ran, Site};
use crate::support::{assert_contains, column};

const TYPES: &str = r#"
[types.echo]
command = ["sh", "-c", "echo output of $HOSTGATE_HOST"]

[types.broken]
command = ["sh", "-c", "seq 400000; exit 3"]
"#;

/// Returns the id of its job.
fn provision(site: &Site, name: &str) -> String {
    let done = site.json(&["provision", "--type", "echo", "--host", "127.0.0.1", "--name", name]);
    text(&done["jobs"][0]).to_owned()
}

fn back_up(site: &Site) -> String {
    site.run(&["backup", "copy.db"]).expect(0, "backed up");
    site.path("copy.db").display().to_string()
}

fn restore(site: &Site, backup: &str) -> Ran {
    let ran = site.run(&["restore", backup]).expect(0, "restored");
    site.run(&["resume"]).expect(0, "resumed");
    ran
}

/// A store as the release wrote it, which is also what its backups held: jobs up to local:10 and salt:1, and no files.
fn released_backup(site: &Site) -> &'static str {
    let store = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/homes/3/home/state/hostgate.db");
    fs::copy(store, site.path("old.db")).unwrap();
    "old.db"
}

#[test]
fn a_backup_holds_all_that_a_new_server_needs() {
    let old = Site::new(&format!("tls = true\n{API}{TYPES}"));
    let server = old.serve();
    let pins = |site: &Site| ["listener", "api"].map(|port| site.json(&["status"])[port]["fingerprint"].clone());
    let viewer = old.token(&["ada", "--role", "viewer"]);
    provision(&old, "first");
    old.run(&["provision", "--type", "broken", "--host", "127.0.0.2", "--name", "kept"])
        .expect(1, "exit 3");
    let planted = [
        "known_hosts/prov_kept",
        "known_hosts/bastions/jump_22",
        "salt-keys/app1.dc1.internal.json",
    ];
    for name in planted {
        old.write(&format!("state/{name}"), name);
    }
    old.write("state/salt-jobs/7/job.json", &old.read("state/jobs/1/job.json"));
    let (old_pins, backup) = (pins(&old), back_up(&old));
    drop(server);

    let new = Site::without_config();
    restore(&new, &backup).expect(0, "the backup's config is at");
    let _server = new.serve();
    assert_eq!(new.read("config.toml"), old.read("config.toml"));
    assert_eq!(pins(&new), old_pins);
    assert_eq!(column(&new.json(&["hosts", "local"]), "name"), ["prov_kept"]);
    assert_eq!(planted.map(|name| new.read(&format!("state/{name}"))), planted);
    assert_eq!(
        new.read("state/salt-jobs/7/job.json"),
        old.read("state/jobs/1/job.json")
    );
    assert!(
        new.read("state/jobs/2/output.log") == old.read("state/jobs/2/output.log"),
        "a file of several pieces"
    );
    for key in ["state/api-tls.pem", "state/listener-tls.pem"] {
        assert_eq!(new.path(key).metadata().unwrap().permissions().mode() & 0o077, 0);
    }

    assert_eq!(provision(&new, "second"), "local:3");
    Api::of(&new)
        .jump_host(&viewer)
        .run(&["logs", "1"])
        .expect(0, "output of first");
    assert_eq!(
        column(&new.json(&["audit", "--filter", "action:restore"]), "target"),
        [backup]
    );
    assert!(
        new.path("state/hostgate.db").metadata().unwrap().len() < 1 << 20,
        "the files are not left in the store"
    );
}

#[test]
fn a_server_that_was_tried_out_first_gives_way_to_the_backup_and_loses_nothing() {
    let old = Site::new(&format!("{API}{TYPES}"));
    drop(old.serve());
    provision(&old, "first");
    let backup = back_up(&old);

    let new = Site::new(&format!("{API}{TYPES}# its own"));
    drop(new.serve());
    provision(&new, "trial");
    let own_certificate = new.read("state/api-tls.pem");
    restore(&new, &backup)
        .expect(0, "(2 in all)")
        .expect(0, "config-from-backup.toml");

    assert_eq!(new.read("state/api-tls.pem"), old.read("state/api-tls.pem"));
    new.run(&["logs", "1"]).expect(0, "output of first");
    assert_contains(&new.read("config.toml"), "# its own");
    assert_eq!(new.read("state/config-from-backup.toml"), old.read("config.toml"));
    let texts: Vec<_> = files_under(&new.path("state"))
        .iter()
        .filter_map(|file| fs::read_to_string(file).ok())
        .collect();
    assert!(texts.contains(&own_certificate) && texts.contains(&"output of trial\n".to_owned()));
}

#[test]
fn an_older_backup_over_its_own_home_leaves_newer_jobs_and_certificates_alone() {
    let site = Site::new(&format!("{API}{TYPES}"));
    drop(site.serve());
    provision(&site, "first");
    let backup = back_up(&site);
    provision(&site, "second");
    fs::remove_file(site.path("state/api-tls.pem")).unwrap();
    drop(site.serve());
    let renewed = site.read("state/api-tls.pem");
    fs::remove_dir_all(site.path("state/jobs/1")).unwrap();

    assert_eq!(restore(&site, &backup).err, "");
    assert_eq!(site.read("state/api-tls.pem"), renewed);
    assert_eq!(provision(&site, "third"), "local:3");
    site.run(&["logs", "local:1"]).expect(0, "output of first");
    site.run(&["logs", "local:2"]).expect(0, "output of second");
}

#[test]
fn a_backup_with_no_files_keeps_its_job_ids_from_other_jobs() {
    for was_tried_out in [false, true] {
        let site = Site::new(TYPES);
        if was_tried_out {
            provision(&site, "trial");
        }
        site.run(&["restore", released_backup(&site)]).expect(0, "restored");
        site.run(&["resume"]).expect(0, "");

        assert_eq!(provision(&site, "next"), "local:11");
        for lost in ["local:1", "local:10"] {
            site.run(&["logs", lost]).expect(1, "there is no job");
        }
        assert_eq!(column(&site.json(&["jobs"]), "id"), ["local:11"]);
    }
}

#[test]
fn job_ids_go_on_after_their_folders_were_deleted() {
    let site = Site::new(TYPES);
    provision(&site, "first");
    fs::remove_dir_all(site.path("state/jobs")).unwrap();
    assert_eq!(provision(&site, "second"), "local:2");
    site.run(&["logs", "1"]).expect(1, "there is no job local:1");
}

#[test]
fn a_backup_that_was_copied_into_place_by_hand_can_be_backed_up_and_gives_no_job_id_again() {
    let old = Site::new(TYPES);
    provision(&old, "first");
    let new = Site::new(TYPES);
    fs::create_dir(new.path("state")).unwrap();
    fs::copy(back_up(&old), new.path("state/hostgate.db")).unwrap();

    back_up(&new);
    assert_eq!(provision(&new, "second"), "local:2");
}

#[test]
fn a_backup_that_names_a_file_of_no_known_kind_changes_nothing() {
    let site = Site::new(TYPES);
    provision(&site, "first");
    let backup = back_up(&site);
    let outside = site.path("outside.pem").display().to_string();
    for name in [
        "../outside.pem",
        "inventory/../../outside.pem",
        "jobs/1/..",
        &outside,
        "hostgate.db",
    ] {
        let rename = "UPDATE backup_files SET name = ? WHERE rowid = 1";
        Connection::open(&backup).unwrap().execute(rename, [name]).unwrap();
        site.run(&["restore", &backup]).expect(1, "use another backup");
    }
    assert!(!site.path("outside.pem").exists());
    assert_eq!(site.json(&["status"])["pauses"], serde_json::json!([]));
}
