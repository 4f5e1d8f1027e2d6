//! What becomes of all that a local job has started or made, however the job ends.

use rustix::process::{Pid, Signal, kill_process};

use super::Rig;
use super::local::{child, running, wait_until_gone};
use crate::support::site::Site;
use crate::support::wait_until;

/// Leaves a child that has no parent, a session of its own and an empty environment, and that ignores SIGTERM.
const DETACHED: &str = r#"(env -i setsid sh -c 'trap "" TERM; echo $$ >child; exec sleep 200' &)
exec sleep 200"#;

#[test]
fn a_cancel_ends_a_descendant_in_a_session_of_its_own() {
    let rig = running(DETACHED, "");
    let (id, job) = rig.start_job("job", 1);
    let child = child(&rig);

    rig.run(&["cancel", &job]).expect(0, "cancelling");
    rig.ends(&id, "canceled", "by tester");
    assert!(
        !std::path::Path::new("/proc").join(child).exists(),
        "the job ended before its child did"
    );
}

#[test]
fn a_timeout_ends_a_descendant_in_a_session_of_its_own() {
    let rig = running(DETACHED, "timeout = \"5s\"");

    rig.provision("job", 1).1.expect(1, "timed out");
    wait_until_gone(&child(&rig));
}

#[test]
fn killing_the_engine_ends_a_descendant_in_a_session_of_its_own() {
    let mut rig = running(DETACHED, "");
    rig.start_job("job", 1);
    let child = child(&rig);

    rig.crash();
    wait_until_gone(&child);
}

#[test]
fn a_daemon_that_a_finished_job_started_lives_on_and_can_still_print() {
    let daemon = "while [ -e job.sh ] && [ ! -e go ]; do sleep 0.05; done; echo still here && echo yes >printed";
    let mut rig = running(&format!("setsid sh -c '{daemon}' &"), "");
    rig.provision("job", 1).1.expect(0, "done");

    rig.crash();
    rig.write("go", "");
    wait_until("the daemon prints", || rig.read("printed") == "yes\n");
    wait_until("its line is saved", || {
        rig.run(&["logs", "local:1"]).out == "still here\n"
    });
}

#[test]
fn a_job_sees_the_end_of_an_orphan_that_it_started() {
    let script = "(sh -c 'echo $$ >orphan' &)\nuntil [ -s orphan ]; do sleep 0.05; done\n\
                  while kill -0 \"$(cat orphan)\" 2>/dev/null; do sleep 0.05; done";
    running(script, "timeout = \"60s\"")
        .provision("job", 1)
        .1
        .expect(0, "done");
}

#[test]
fn the_private_folder_of_a_killed_job_is_removed_and_that_of_a_running_one_is_not() {
    let temp = tempfile::tempdir().unwrap();
    let folders = || std::fs::read_dir(temp.path()).unwrap().count();
    let start = || {
        let mut site = Site::new("[types.job]\ncommand = [\"sh\", \"-c\", \"echo $PPID >child; exec sleep 200\"]");
        site.env.insert("TMPDIR".into(), temp.path().display().to_string());
        let rig = Rig::new(site);
        rig.start_job("job", 1);
        let parent = Pid::from_raw(child(&rig).parse().unwrap()).unwrap();
        (rig, parent)
    };
    let (mut bystander, _) = start();
    let (mut killed, parent) = start();
    assert_eq!(folders(), 2);

    // As when a whole service is killed, so that no process of it is left to clean up.
    kill_process(
        Pid::from_raw(killed.server().pid().try_into().unwrap()).unwrap(),
        Signal::STOP,
    )
    .unwrap();
    kill_process(parent, Signal::KILL).unwrap();
    killed.crash();
    assert_eq!(folders(), 2);
    killed.restart();
    assert_eq!(folders(), 1);

    bystander.crash();
    wait_until("the other folder goes with no restart", || folders() == 0);
}
