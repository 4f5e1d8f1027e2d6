//! Changing the config under a running engine.

use super::{Rig, only_launch, text};
use crate::support::awx::{Behavior, FakeAwx};
use crate::support::site::Site;
use crate::support::{column, wait_until};

const SAY_OLD: &str = "[types.note]\ncommand = [\"echo\", \"old\"]";

#[test]
#[cfg(unix)]
fn what_was_approved_is_what_runs_whatever_the_config_becomes() {
    let rig = Rig::new(Site::new(SAY_OLD));
    rig.run(&["pause"]).expect(0, "");
    let frozen = rig.start("note", 1);
    rig.edit_config("old", "new");
    let later = rig.start("note", 2);
    rig.configure("");
    rig.run(&["resume"]).expect(0, "");
    for (id, output) in [(frozen, "old\n"), (later, "new\n")] {
        rig.ends(&id, "done", "");
        assert_eq!(rig.run(&["logs", &id]).out, output);
    }
}

#[test]
#[cfg(unix)]
fn the_engine_notices_an_edit_by_itself_and_a_new_type_clears_the_warning() {
    let rig = Rig::new(Site::new(""));
    let id = rig.call("note", 1);
    rig.configure(SAY_OLD);
    // A read-only command cannot ask for the reload.
    wait_until("the type is known", || {
        rig.json(&["show", &id, "--read-only"])["warnings"] == serde_json::json!([])
    });
    assert_eq!(
        column(&rig.json(&["audit", "--filter", "action:reload_config"]), "actor"),
        ["hostgate"]
    );
}

#[test]
#[cfg(unix)]
fn a_bad_config_raises_an_alert_and_the_old_one_stays_in_force() {
    let rig = Rig::new(Site::new(SAY_OLD));
    rig.edit_config("command", "comand");
    let alerts = || rig.json(&["status"])["alerts"].to_string();
    wait_until("the alert is raised", || {
        alerts().contains("line 4: unknown key `comand`; did you mean `command`?")
    });
    rig.provision("note", 1).1.expect(0, "keeps its old config");
    rig.edit_config("comand", "command");
    assert_eq!(alerts(), "[]");
}

#[test]
fn a_job_is_never_judged_by_another_controllers_job_of_the_same_number() {
    let (awx, rig) = Rig::behaving(Behavior::succeed().stay_running(), "");
    let (id, job) = rig.start_job("RHEL", 1);
    let other = FakeAwx::start();
    other.set_next_id(only_launch(&awx).id).add_finished_jobs(1);
    rig.write("awx-token", &other.token());
    rig.edit_config(&awx.url(), &other.url());
    rig.ends(&id, "failed", "awx.url is now");
    assert_eq!(text(&rig.job(&job)["callback"]), "");
}
