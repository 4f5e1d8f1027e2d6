//! Accepting real minions, and running their states as jobs.

use serde_json::json;

use super::{Master, salt};
use crate::programs::run;
use crate::support::{assert_contains, column, wait_until};

const TYPES: &str = r#"
[types.web]
state = "web"
minions = ["web?"]
extra_vars = { greeting = "hello" }
[types.all]
state = "highstate"
[types.slow]
state = ["slow"]
[types.absent]
state = "absent"
"#;

#[test]
fn a_minion_waits_is_approved_and_gets_its_state_and_one_named_like_a_glob_takes_no_other_along() {
    let master = Master::start(TYPES);
    let (site, home) = (&master.site, master.site.root().display());
    let greet = format!("greet:\n  file.managed:\n    - name: {home}/greeted\n");
    site.write(
        "states/web.sls",
        &(greet + "    - contents: {{ pillar.greeting }} {{ grains.id }}\n"),
    );
    let _minions = [master.minion("glob", "web*"), master.minion("plain", "web1")];
    let _server = site.serve();
    site.run(&["doctor"])
        .expect(0, "the account may run state web")
        .expect(0, "list, accept, reject and generate keys");

    let ((glob, _), (plain, row)) = (master.queued("web*"), master.queued("web1"));
    assert_eq!(row["fingerprint"], master.fingerprint("plain"));
    assert_eq!(
        (&row["source"], &row["plan"]),
        (&json!("salt"), &json!("accept the key → state web"))
    );

    site.run(&["approve", &glob, "--wait"]).expect(0, "done");
    let lists = master.lists();
    assert_eq!(
        (&lists["minions"], &lists["minions_pre"]),
        (&json!(["web*"]), &json!(["web1"]))
    );
    assert_eq!(
        (site.read("greeted").as_str(), &site.callback(&plain)["state"]),
        ("hello web*\n", &json!("pending"))
    );

    site.run(&["approve", &plain, "--wait"]).expect(0, "done");
    assert_eq!(site.read("greeted"), "hello web1\n");
    site.run(&["logs", "salt:2"])
        .expect(0, "changed: [greet] file.managed")
        .expect(0, "ok=1 changed=1 failed=0");

    // Now that both are accepted, a job for the one must still leave the other alone.
    site.write(
        "states/web.sls",
        &format!("mark:\n  file.managed:\n    - name: {home}/mark-{{{{ grains.id }}}}\n"),
    );
    site.run(&["relaunch", "salt:1", "--wait"]).expect(0, "done");
    assert_eq!(
        (site.path("mark-web*").exists(), site.path("mark-web1").exists()),
        (true, false)
    );
    assert_eq!(column(&site.json(&["jobs"]), "limit"), ["web*", "web1", "web*"]);
}

#[test]
fn a_state_run_names_its_failure_and_can_be_relaunched_canceled_and_followed_across_a_crash() {
    let master = Master::start(TYPES);
    let (site, home) = (&master.site, master.site.root().display());
    site.write("states/top.sls", "base:\n  '*': [base]\n");
    site.write(
        "states/base.sls",
        &format!("check:\n  cmd.run:\n    - name: ls {home}/repaired\n"),
    );
    let waiting = format!("echo run >> {home}/runs; until [ -e {home}/go ] || [ ! -d {home} ]; do sleep 0.2; done");
    site.write(
        "states/slow.sls",
        &format!("wait:\n  cmd.run:\n    - name: {waiting:?}\n"),
    );
    let _minion = master.minion("db", "db1");
    let (id, row) = master.queued("db1");
    assert_eq!(row["plan"], "accept the key");

    // With no engine running, the command does all of it.
    site.run(&["approve", &id, "--type", "all", "--wait"])
        .expect(1, "[check] cmd.run")
        .expect(1, "No such file");
    site.write("repaired", "");
    site.run(&["relaunch", "salt:1", "--wait"]).expect(0, "done");
    site.run(&["relaunch", &id, "--type", "absent", "--wait"])
        .expect(1, "No matching sls found for 'absent'");

    let server = site.serve();
    site.run(&["relaunch", &id, "--type", "slow"]).expect(0, "");
    wait_until("the state has begun", || site.read("runs") == "run\n");
    site.run(&["cancel", "salt:4"]).expect(0, "salt:4");
    site.wait_for(&id, "state", "canceled");

    site.run(&["relaunch", &id]).expect(0, "");
    wait_until("the state has begun again", || site.read("runs") == "run\nrun\n");
    drop(server);
    site.write("go", "");
    let _server = site.serve();
    assert_eq!(site.wait_for(&id, "state", "done")["jobs"].as_array().unwrap().len(), 5);
    assert_eq!(site.read("runs"), "run\nrun\n");
    assert_contains(&site.run(&["logs", "salt:5"]).out, "changed: [wait] cmd.run");
}

#[test]
fn a_minion_that_is_busy_with_its_startup_states_or_another_job_gets_one_run_with_the_pillar() {
    let master = Master::start(TYPES);
    let (site, home) = (&master.site, master.site.root().display());
    site.write("states/top.sls", "base:\n  '*': [slow]\n");
    let waiting = format!("echo slow >> {home}/runs; until [ -e {home}/go ] || [ ! -d {home} ]; do sleep 0.2; done");
    site.write(
        "states/slow.sls",
        &format!("wait:\n  cmd.run:\n    - name: {waiting:?}\n"),
    );
    site.write(
        "states/web.sls",
        &format!("note:\n  cmd.run:\n    - name: echo {{{{ pillar.greeting }}}} >> {home}/runs\n"),
    );
    let _minion = master.minion_with("web", "web1", "startup_states: highstate\n");
    let _server = site.serve();

    // Held until the highstate has begun, so that it is certainly the first.
    let (id, _) = master.queued("web1");
    site.run(&["pause"]).expect(0, "");
    site.run(&["approve", &id]).expect(0, "");
    wait_until("the highstate has begun", || site.read("runs") == "slow\n");
    site.run(&["resume"]).expect(0, "");
    site.wait_for(&id, "reason", "waiting for the minion to finish its startup_states");
    site.write("go", "");
    assert_eq!(site.wait_for(&id, "state", "done")["jobs"], json!(["salt:1"]));
    assert_eq!(site.read("runs"), "slow\nhello\n");

    std::fs::remove_file(site.path("go")).unwrap();
    run(salt(site, "salt", "master").args(["--async", "web1", "state.apply", "slow"])).expect(0, "");
    wait_until("the other job has begun", || site.read("runs") == "slow\nhello\nslow\n");
    site.run(&["relaunch", &id]).expect(0, "");
    site.wait_for(&id, "reason", "waiting for the minion to finish Salt job 2");
    site.write("go", "");
    assert_eq!(site.wait_for(&id, "state", "done")["jobs"], json!(["salt:1", "salt:2"]));
    assert_eq!(site.read("runs"), "slow\nhello\nslow\nhello\n");
}
