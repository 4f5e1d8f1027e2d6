//! `store copy`, and what it and `restore` refuse. tests/e2e/surface/homes.rs tries them on every released home.

use serde_json::json;

use super::{NOTE, entries};
use crate::support::postgres::Postgres;
use crate::support::replicas::Replicas;
use crate::support::rig::Rig;
use crate::support::site::{STORE_URL, Site};
use crate::support::{assert_contains, column};

const COPY: [&str; 4] = ["store", "copy", "--to", "env:DATABASE_URL"];

#[test]
fn a_stopped_store_is_copied_into_an_empty_one_either_way_and_numbers_go_on() {
    let postgres = Postgres::started();
    let (first, second) = (postgres.database(), postgres.database());
    let mut rig = Rig::new(Site::new(NOTE));
    rig.wait_for(&rig.provision("note", 1).0, "cleanup", "removed");
    rig.site.env.insert("DATABASE_URL".into(), first.url());
    rig.site.env.insert("SECOND".into(), second.url());

    rig.run(&COPY).expect(1, "an engine is running");
    rig.crash();
    let trail = column(&rig.json(&["audit"]), "id").len();
    let copied = rig.json(&COPY);
    let to = format!("database {} on {}", first.name, postgres.address());
    let from = rig.path("state/hostgate.db");
    assert_eq!(
        copied,
        json!({"from": from, "to": to, "callbacks": 1, "audit_entries": trail, "files": 2})
    );
    rig.run(&COPY).expect(1, "already holds a store");

    rig.use_database();
    rig.run(&COPY).expect(2, "store.url names");
    rig.restart();
    assert_eq!(rig.provision("note", 2).0, "2");
    rig.crash();

    rig.json(&["store", "copy", "--to", "env:SECOND"]);
    rig.site.env.insert("DATABASE_URL".into(), second.url());
    rig.run(&["store", "copy", "--to", "sqlite"])
        .expect(1, "left from an earlier store");
    std::fs::rename(rig.path("state"), rig.path("old-state")).unwrap();
    rig.run(&["store", "copy", "--to", "sqlite"]).expect(0, "2 callbacks");

    rig.edit_config(STORE_URL, "");
    rig.restart();
    assert_eq!(rig.provision("note", 3).0, "3");
    assert_eq!(column(&rig.json(&["jobs"]), "id"), ["local:3", "local:2", "local:1"]);
    rig.run(&["logs", "local:1"]).expect(0, "noted");
    assert_eq!(entries(&rig, "copy_store").len(), 3);
}

#[test]
fn a_url_in_place_of_a_reference_is_refused_and_not_repeated() {
    let ran = Site::new("").run(&["store", "copy", "--to", "postgres://gate:hunter2@localhost/gate"]);

    assert!(!ran.expect(2, "a reference").err.contains("hunter2"));
}

#[test]
fn a_backup_is_made_while_replicas_run_and_is_restored_only_once_all_have_stopped() {
    let mut replicas = Replicas::start(&Site::new(&format!("tls = true\n{NOTE}")), 2);
    let id = replicas[0].listener().call(&replicas.token, "note", 1);
    replicas[0].run(&["approve", &id, "--wait"]).expect(0, "done");

    replicas[1].json(&["backup", "copy.db"]);
    replicas[0].listener().call(&replicas.token, "note", 2);
    replicas[0].json(&["token", "revoke", "rack"]);
    replicas.all[1].stop();
    for command in ["restore copy.db", "store copy --to sqlite"] {
        replicas[1].run_line(command).expect(1, "stop every replica");
    }

    replicas.all[0].stop();
    // A restore that fails near its end leaves the store as it was, with the counters of its ids.
    let refuse_files = "ALTER TABLE hostgate.files ADD CONSTRAINT refuse CHECK (false) NOT VALID";
    replicas.database.query(refuse_files);
    replicas[1]
        .run(&["restore", "copy.db"])
        .expect(1, "violates check constraint");
    replicas
        .database
        .query("ALTER TABLE hostgate.files DROP CONSTRAINT refuse");
    assert_eq!(
        replicas
            .database
            .query("SELECT last_value FROM hostgate.callbacks_id_seq"),
        ["2"]
    );

    let old_store = replicas[1].json(&["restore", "copy.db"])["old_store"].take();
    replicas.all[0].start();
    assert_eq!(column(&replicas[0].json(&["callbacks", "--all"]), "id"), [id.as_str()]);
    assert_contains(&replicas[0].json(&["token", "list"]).to_string(), "revoked");
    replicas[0].run(&["logs", &id]).expect(0, "noted");

    let elsewhere = Site::new(NOTE);
    elsewhere.json(&["restore", old_store.as_str().unwrap()]);
    assert_eq!(column(&elsewhere.json(&["callbacks", "--all"]), "id"), ["1", "2"]);
    assert_eq!(
        elsewhere.read("state/listener-tls.pem"),
        replicas[0].read("state/listener-tls.pem")
    );
    let keys = "SELECT count(*) FROM hostgate.files WHERE position('PRIVATE KEY'::bytea IN data) > 0";
    assert_eq!(replicas.database.query(keys), ["0"]);
}
