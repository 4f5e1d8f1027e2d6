//! Local jobs, their output and the local inventories are the same on every replica, and outlive each.

use std::path::Path;

use super::{NOTE, rows};
use crate::support::replicas::Replicas;
use crate::support::rig::text;
use crate::support::site::{Site, machine};
use crate::support::{assert_contains, column, eventually, wait_until};

/// It prints its process id, and then what it finds in the file `say` of the folder `shared`.
fn talking(shared: &Path) -> Site {
    let script = format!(
        "echo pid $$; until cat {}/say 2>/dev/null; do sleep 0.1; done",
        shared.display()
    );
    Site::new(&format!("{NOTE}[types.talk]\ncommand = [\"sh\", \"-c\", {script:?}]\n"))
}

/// Starts the job through the follower. Returns its callback and its process's folder in /proc.
fn start_talking(replicas: &Replicas, number: u16) -> (String, String) {
    let id = replicas[1].listener().call(&replicas.token, "talk", number);
    replicas[1].json(&["approve", &id]);
    replicas[1].wait_for(&id, "state", "running");

    let pid = eventually(|| {
        let output = replicas[1].run(&["logs", &id]).out;
        output
            .trim()
            .strip_prefix("pid ")
            .map(str::to_owned)
            .ok_or(output.clone())
    });
    (id, format!("/proc/{pid}"))
}

#[test]
fn a_follower_shows_output_as_it_comes_and_still_has_it_when_the_leader_has_gone() {
    let shared = tempfile::tempdir().unwrap();
    let mut model = talking(shared.path());
    model.edit_config("[types.note]", "[notify]\nwebhook = \"env:HOOK\"\n[types.note]");
    model
        .env
        .insert("HOOK".into(), "http://127.0.0.1:9/a-secret-path".into());
    let mut replicas = Replicas::start(&model, 2);
    let (id, _) = start_talking(&replicas, 1);

    let long = String::from_iter((0..100_000).map(|line| format!("line {line} http://127.0.0.1:9/a-secret-path\n")));
    std::fs::write(shared.path().join("draft"), &long).unwrap();
    std::fs::rename(shared.path().join("draft"), shared.path().join("say")).unwrap();
    let followed = replicas[1].run(&["logs", &id, "--follow"]).expect(0, "").out;
    replicas[1].wait_for(&id, "cleanup", "removed");
    replicas.all[0].kill();

    let wanted = long.replace("http://127.0.0.1:9/a-secret-path", "<hidden>");
    assert!(followed.ends_with(&wanted), "{} bytes were followed", followed.len());
    assert!(replicas[1].run(&["logs", &id]).out == followed);
    let in_clear = "SELECT count(*) FROM hostgate.files WHERE position('secret'::bytea IN data) > 0";
    assert_eq!(replicas.database.query(in_clear), ["0"]);
    assert!(!replicas[0].path("state/jobs").exists());
}

#[test]
fn a_follower_cancels_a_job_that_runs_on_the_leader() {
    let shared = tempfile::tempdir().unwrap();
    let replicas = Replicas::start(&talking(shared.path()), 2);
    let (id, process) = start_talking(&replicas, 1);

    replicas[1].json(&["cancel", &id]);

    replicas[1].wait_for(&id, "state", "canceled");
    assert!(!Path::new(&process).exists());
}

#[test]
fn a_local_job_ends_with_its_replica_or_its_lease_and_is_not_run_again() {
    let upsets: [fn(&mut Replicas); 4] = [
        |replicas| replicas.all[0].stop(),
        |replicas| replicas.all[0].kill(),
        |replicas| replicas[0].server().freeze(),
        |replicas| replicas[0].network.cut(),
    ];
    for upset in upsets {
        let shared = tempfile::tempdir().unwrap();
        let mut replicas = Replicas::start(&talking(shared.path()), 2);
        let (id, process) = start_talking(&replicas, 1);

        upset(&mut replicas);

        let failed = replicas[1].wait_for(&id, "state", "failed");
        assert_contains(text(&failed["reason"]), "interrupted");
        wait_until("its program has ended", || !Path::new(&process).exists());
        assert_eq!(rows(&replicas[1].json(&["jobs"])).len(), 1);
        replicas[1].run(&["logs", &id]).expect(0, "pid ");

        std::fs::write(shared.path().join("say"), "again").unwrap();
        replicas[1].run(&["relaunch", &id, "--wait"]).expect(0, "done");
        assert_eq!(column(&replicas[1].json(&["jobs"]), "id").len(), 2);
    }
}

#[test]
fn the_next_leader_counts_on_in_the_local_inventory_and_finds_the_hosts_that_were_left() {
    let types = "handover = { inventory = \"local:fleet\", name = \"web{n}\", groups = [\"web\"] }\n\
                 [types.broken]\ncommand = [\"false\"]\n";
    let mut replicas = Replicas::start(&Site::new(&format!("{NOTE}{types}")), 2);
    let provision = |replicas: &Replicas, server_type, number| {
        let id = replicas[1].listener().call(&replicas.token, server_type, number);
        replicas[1].run(&["approve", &id, "--wait"])
    };
    provision(&replicas, "note", 1).expect(0, "web1");
    provision(&replicas, "broken", 2).expect(1, "exit 1");

    replicas.all[0].kill();
    provision(&replicas, "note", 3).expect(0, "web2");

    assert_eq!(
        column(&replicas[1].json(&["hosts", "local:fleet"]), "name"),
        ["web1", "web2"]
    );
    wait_until("only the failed job's host is left", || {
        column(&replicas[1].json(&["hosts", "local"]), "name") == [machine(2).host]
    });
}

#[test]
fn provision_on_a_follower_is_run_by_the_leader() {
    let replicas = Replicas::start(&Site::new(NOTE), 2);

    replicas[1]
        .run(&["provision", "--type", "note", "--host", "127.0.0.9"])
        .expect(0, "noted");

    assert_contains(&replicas[0].read("serve.log"), "action=launch");
}
