//! The local backend: real processes, their output, and their end.

use std::process::Stdio;

use serde_json::json;

use super::Rig;
use crate::support::site::Site;
use crate::support::{column, wait_until};

/// Leaves a child that ignores SIGTERM, then waits. Both give up by themselves if a failed test leaves them behind.
const STUBBORN: &str = "echo run >> runs\n(trap '' TERM; exec sleep 200) &\necho $! > child\nsleep 200\n";

pub(super) fn running(script: &str, more: &str) -> Rig {
    let site = Site::new(&format!("[types.job]\ncommand = [\"sh\", \"job.sh\"]\n{more}"));
    site.write("job.sh", script);
    Rig::new(site)
}

/// The process id of the stubborn child, once it runs.
pub(super) fn child(rig: &Rig) -> String {
    wait_until("the child starts", || rig.read("child").ends_with('\n'));
    rig.read("child").trim().to_owned()
}

pub(crate) fn wait_until_gone(pid: &str) {
    wait_until("the child is gone", || {
        let state = std::process::Command::new("ps")
            .args(["-o", "stat=", "-p", pid])
            .output()
            .unwrap()
            .stdout;
        // A container may have nothing that reaps an orphan.
        matches!(state.trim_ascii().first(), None | Some(b'Z'))
    });
}

#[test]
fn output_can_be_read_and_followed_while_the_job_runs() {
    let script = "echo one\nprintf 'tw' >&2\nwhile [ -e job.sh ] && [ ! -e go ]; do sleep 0.05; done\n\
                  printf 'o\\n\\033[2J\\033]0;title\\007three'\n";
    let rig = running(script, "");
    let (_, job) = rig.start_job("job", 1);
    wait_until("the first lines show", || rig.run(&["logs", &job]).out == "one\ntw");
    let seen = std::fs::File::create(rig.path("seen")).unwrap();
    let mut follower = rig.command(&["logs", &job, "-f"]).stdout(seen).spawn().unwrap();
    wait_until("the follower prints the whole line", || rig.read("seen") == "one\n");
    rig.write("go", "");
    assert!(follower.wait().unwrap().success());
    assert_eq!(rig.read("seen"), "one\ntwo\nthree");
}

#[test]
fn a_command_that_fails_or_cannot_start_says_why() {
    let more = "[types.gone]\ncommand = [\"./gone.sh\"]\n[types.odd]\ncommand = [\"./odd.sh\"]";
    let rig = running("echo starting\necho 'no licence left' >&2\nexit 3\n", more);
    rig.write("odd.sh", "#!/no/such/shell\n");
    rig.provision("job", 1).1.expect(1, "exit 3: no licence left");
    rig.provision("gone", 2).1.expect(1, "./gone.sh was not found");
    rig.provision("odd", 3).1.expect(1, "could not be started");
    assert_eq!(
        column(&rig.json(&["hosts", "local"]), "address"),
        ["127.1.0.1", "127.1.0.3"]
    );
}

#[test]
fn a_job_that_runs_past_its_timeout_is_ended() {
    let rig = running("exec sleep 200\n", "timeout = \"300ms\"");
    rig.provision("job", 1).1.expect(1, "timed out");
    assert_eq!(rig.job("local:1")["status"], "failed");
}

#[test]
fn a_cancel_ends_the_whole_process_group_and_does_not_count_towards_the_brake() {
    let rig = running(STUBBORN, "[jobs]\npause_after_failures = 1");
    let (id, job) = rig.start_job("job", 1);
    let child = child(&rig);
    rig.run(&["cancel", &job]).expect(0, "cancelling");
    rig.ends(&id, "canceled", "by tester");
    wait_until_gone(&child);
    assert_eq!(
        (&rig.job(&job)["status"], &rig.json(&["status"])["pauses"]),
        (&json!("canceled"), &json!([]))
    );
}

#[test]
fn killing_the_engine_leaves_no_process_and_the_job_is_interrupted_and_not_rerun() {
    let mut rig = running(
        STUBBORN,
        "[types.note]\ncommand = [\"true\"]\n[jobs]\npause_after_failures = 1",
    );
    let (id, _) = rig.start_job("job", 1);
    let child = child(&rig);
    rig.crash();
    wait_until_gone(&child);
    rig.restart();
    rig.ends(&id, "failed", "interrupted");
    rig.provision("note", 2).1.expect(0, "done");
    assert_eq!(rig.read("runs"), "run\n");
    assert_eq!(rig.json(&["status"])["pauses"], json!([]));
}

#[test]
fn stopping_the_engine_records_the_interruption_before_it_exits() {
    let mut rig = running(STUBBORN, "");
    let (id, _) = rig.start_job("job", 1);
    let (child, server) = (child(&rig), rig.server.take().unwrap());
    server.send_sigterm();
    assert!(server.wait().success());
    rig.ends(&id, "failed", "interrupted");
    wait_until_gone(&child);
}

#[test]
fn an_engine_that_starts_leaves_a_commands_job_to_it_and_can_still_cancel_it() {
    let mut rig = running(STUBBORN, "");
    let id = rig.call("job", 1);
    rig.crash();
    let mut command = rig.command(&["approve", &id, "--wait"]);
    let mut waiting = command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    let child = child(&rig);
    rig.restart();
    assert_eq!(rig.job("local:1")["status"], "running");
    rig.run(&["cancel", "local:1"]).expect(0, "cancelling");
    assert_eq!(waiting.wait().unwrap().code(), Some(1));
    rig.ends(&id, "canceled", "");
    wait_until_gone(&child);
    assert_eq!(rig.read("runs"), "run\n");
}

#[test]
fn a_job_gets_its_variables_and_none_of_the_secrets_that_the_config_names() {
    let awx = crate::support::awx::FakeAwx::start();
    let mut site = Site::on_awx(
        &awx,
        "[types.job]\ncommand = [\"env\"]\nextra_vars = { site = \"north; $(id)\" }",
    );
    site.edit_config("file:awx-token", "env:AWX_TOKEN");
    site.env
        .extend([("AWX_TOKEN".into(), awx.token()), ("MIRROR".into(), "local".into())]);
    let rig = Rig::new(site);
    let (id, _) = rig.provision("job", 1);
    let log = rig
        .run(&["logs", &id])
        .expect(0, "HOSTGATE_VAR_SITE=north; $(id)\n")
        .expect(0, "MIRROR=local");
    assert!(!log.out.contains(&awx.token()));
}
