//! A store that cannot grow: on a small tmpfs where one can be mounted, and always under a limit on file size.

use std::fs::{self, File};
use std::path::PathBuf;
use std::process::{Command, Stdio};

use rustix::process::{Pid, Resource, Rlimit, prlimit};
use serde_json::json;

use super::shared::{APPROVE_ALL, Process, at_once, claims, text};
use crate::engine::local::wait_until_gone;
use crate::support::awx::{FakeAwx, PROVISIONING};
use crate::support::site::{Listener, Ran, Site, client_at, finish, machine, send};
use crate::support::{assert_contains, column, eventually, wait_until};

/// The state is copied onto a tmpfs that only the engine, in a mount namespace of its own, has in that place.
const ON_TMPFS: &str =
    "cp -a state first && mount -t tmpfs -o size=16m,nr_inodes=500 none state && cp -a first/. state &&";
/// Otherwise a write past the limit would kill the process instead of failing.
const UNDER_A_LIMIT: &str = "trap '' XFSZ;";

struct Engine {
    process: Process,
    listener: Listener,
    /// The state folder as the engine sees it.
    state: PathBuf,
    on_tmpfs: bool,
}

fn can_mount(site: &Site) -> bool {
    let mut probe = Command::new("unshare");
    probe
        .args(["-rm", "mount", "-t", "tmpfs", "none"])
        .arg(site.root())
        .stderr(Stdio::null());
    probe.status().is_ok_and(|status| status.success())
}

impl Engine {
    fn start(site: &Site, on_tmpfs: bool) -> Self {
        let (shell, prelude) = if on_tmpfs {
            (&["unshare", "-rm", "sh"][..], ON_TMPFS)
        } else {
            (&["sh"][..], UNDER_A_LIMIT)
        };
        let mut command = Command::new(shell[0]);
        command
            .args(&shell[1..])
            .args(["-c", &format!("{prelude} exec \"$0\" serve --json"), &site.program]);
        command.env_clear().envs(&site.env).current_dir(site.root());
        let process = Process(
            command
                .stderr(File::create(site.path("serve.log")).unwrap())
                .spawn()
                .unwrap(),
        );
        let url = eventually(|| {
            let log = site.read("serve.log");
            let line = log
                .lines()
                .find(|line| line.contains("listening for machines"))
                .ok_or(log.clone())?;
            Ok(text(&serde_json::from_str::<serde_json::Value>(line).map_err(|e| e.to_string())?["url"]).to_owned())
        });
        let state = format!("/proc/{}/root{}", process.0.id(), site.path("state").display()).into();
        Self {
            process,
            listener: Listener::at(url),
            state,
            on_tmpfs,
        }
    }

    /// Leaves room for this many more bytes, or with none, for plenty.
    fn leave_room(&self, bytes: Option<u64>) {
        let ballast = self.state.join("ballast");
        match bytes {
            _ if !self.on_tmpfs => {
                let log = self.state.join("hostgate.db-wal").metadata().unwrap().len();
                let limit = Rlimit {
                    current: bytes.map(|bytes| log + bytes),
                    maximum: None,
                };
                prlimit(Some(Pid::from_child(&self.process.0)), Resource::Fsize, limit).unwrap();
            }
            None => fs::remove_file(ballast).unwrap(),
            Some(bytes) => {
                let mut file = File::options().create(true).append(true).open(ballast).unwrap();
                let full = std::io::copy(&mut std::io::repeat(1), &mut file).unwrap_err();
                assert_eq!(full.kind(), std::io::ErrorKind::StorageFull);
                file.set_len(file.metadata().unwrap().len() - bytes).unwrap();
            }
        }
    }

    /// Runs a command that sees the state folder as the engine on its tmpfs does.
    fn run(&self, site: &Site, args: &[&str]) -> Ran {
        let mut command = Command::new("nsenter");
        command.args([
            "--user",
            "--mount",
            "--preserve-credentials",
            "--target",
            &self.process.0.id().to_string(),
        ]);
        finish(command.arg(&site.program).args(args).env_clear().envs(&site.env), "")
    }

    /// Waits for the first callback to get there.
    fn wait_for_state(&self, site: &Site, state: &str) {
        wait_until(state, || {
            self.run(site, &["show", "1", "--json"]).json()["state"] == state
        });
    }

    fn readiness(&self) -> u16 {
        send(client_at("127.0.0.1").get(format!("{}/readyz", self.listener.url))).0
    }

    /// `kill -9`, after which the site's own state folder holds exactly what reached the disk.
    fn kill(self, site: &Site) {
        let files = ["hostgate.db", "hostgate.db-wal"].map(|name| (name, File::open(self.state.join(name)).unwrap()));
        drop(self.process);
        for (name, mut file) in files.into_iter().filter(|_| self.on_tmpfs) {
            std::io::copy(&mut file, &mut File::create(site.path("state").join(name)).unwrap()).unwrap();
        }
    }
}

fn on_each_kind_of_disk(test: impl Fn(bool)) {
    test(false);
    if can_mount(&Site::without_config()) {
        println!("and on a tmpfs");
        test(true);
    }
}

#[test]
fn a_full_disk_answers_503_acknowledges_nothing_falsely_and_recovers() {
    on_each_kind_of_disk(|on_tmpfs| {
        let site = Site::new("");
        let token = site.token(&["rack"]);
        let engine = Engine::start(&site, on_tmpfs);
        let call = |number| {
            engine
                .listener
                .post_callback(&machine(number).ip, &token, &claims("any", number))
        };
        assert_eq!(call(1).0, 202);

        // Space runs out in the middle of a crowd, whose calls share commits.
        engine.leave_room(Some(200 * 1024));
        let answers = at_once(0..8, |caller| {
            (0..25).map(|n| call(2 + caller * 25 + n)).collect::<Vec<_>>()
        })
        .concat();
        let mut acknowledged = vec![machine(1).mac];
        for ((status, answer), number) in answers.iter().zip(2..) {
            match status {
                202 => acknowledged.push(machine(number).mac),
                503 => assert_contains(text(&answer["error"]), "free some space"),
                _ => panic!("{status} {answer}"),
            }
        }
        assert!(
            (2..200).contains(&acknowledged.len()),
            "{} calls were taken",
            acknowledged.len()
        );
        assert_eq!(engine.readiness(), 503);
        engine.leave_room(Some(16 * 1024));
        assert_eq!(engine.readiness(), 503, "room for a probe is not room for a callback");

        engine.leave_room(None);
        assert_eq!((call(500).0, engine.readiness()), (202, 200));
        acknowledged.push(machine(500).mac);
        engine.kill(&site);
        let mut saved = column(&site.json(&["callbacks", "--all"]), "mac");
        saved.sort();
        assert_eq!(saved, acknowledged);
    });
}

#[test]
fn a_launch_whose_answer_cannot_be_saved_is_seen_through_once_space_returns() {
    on_each_kind_of_disk(|on_tmpfs| {
        let awx = FakeAwx::start();
        let site = Site::on_awx(&awx, APPROVE_ALL);
        let token = site.token(&["rack"]);
        let (engine, launch) = (Engine::start(&site, on_tmpfs), awx.hold_after("POST", "/launch/"));
        let id = engine.listener.call(&token, "RHEL", 1);
        launch.wait();
        engine.leave_room(Some(0));
        launch.release();
        wait_until("the fault is logged", || {
            site.read("serve.log").contains("free some space")
        });
        assert!(
            !site.read("serve.log").contains("\"launch\""),
            "the log tells only of what was saved"
        );

        engine.leave_room(None);
        wait_until("the host is removed", || site.read("serve.log").contains("remove_host"));
        engine.kill(&site);
        let callback = site.callback(&id);
        assert_eq!((&callback["state"], awx.launches().len()), (&json!("done"), 1));
        assert!(awx.hosts(PROVISIONING).is_empty());
    });
}

/// An engine on a tmpfs that runs `script` for a machine, and the process id of that script.
fn job_on_tmpfs(site: &Site, script: &str) -> Option<(Engine, String)> {
    if !can_mount(site) {
        println!("NOT RUN: this user cannot mount a tmpfs");
        return None;
    }
    site.configure("[types.job]\ncommand = [\"sh\", \"job.sh\"]\nauto_approve = [\"127.1.0.1/32\"]");
    site.write("job.sh", &format!("{script}\necho $$ >pid\nexec sleep 200"));
    site.write("token", &site.token(&["rack"]));

    let engine = Engine::start(site, true);
    engine.listener.call(&site.read("token"), "job", 1);
    wait_until("the job has printed", || site.read("pid").ends_with('\n'));
    Some((engine, site.read("pid").trim().to_owned()))
}

#[test]
fn a_job_that_prints_more_than_the_disk_holds_leaves_room_for_the_store_and_can_be_canceled() {
    let site = Site::without_config();
    let Some((engine, pid)) = job_on_tmpfs(&site, "yes | head -c 40000000") else {
        return;
    };

    assert_eq!(engine.readiness(), 200);
    engine.listener.call(&site.read("token"), "job", 2);
    engine.run(&site, &["cancel", "local:1"]).expect(0, "cancelling");
    wait_until_gone(&pid);
    engine.wait_for_state(&site, "canceled");

    let output = fs::read_to_string(engine.state.join("jobs/1/output.log")).unwrap();
    assert!(output.contains("the output was cut, since the disk's last 4.0 MiB are kept for the store"));
}

#[test]
fn a_job_is_canceled_on_a_disk_that_cannot_hold_one_more_file() {
    let site = Site::without_config();
    let Some((engine, pid)) = job_on_tmpfs(&site, "") else {
        return;
    };
    engine.wait_for_state(&site, "running");
    let ballast = engine.state.join("ballast");
    fs::create_dir(&ballast).unwrap();
    let full = (0..)
        .find_map(|number| File::create(ballast.join(number.to_string())).err())
        .unwrap();
    assert_eq!(full.kind(), std::io::ErrorKind::StorageFull);

    engine.run(&site, &["cancel", "local:1"]).expect(0, "cancelling");
    wait_until_gone(&pid);

    fs::remove_dir_all(ballast).unwrap();
    engine.wait_for_state(&site, "canceled");
}

#[test]
fn a_job_is_canceled_on_a_disk_that_something_else_has_filled() {
    let site = Site::without_config();
    let Some((engine, pid)) = job_on_tmpfs(&site, "") else {
        return;
    };
    engine.wait_for_state(&site, "running");
    engine.leave_room(Some(0));

    engine.run(&site, &["cancel", "local:1"]).expect(0, "cancelling");
    wait_until_gone(&pid);

    engine.leave_room(None);
    engine.wait_for_state(&site, "canceled");
}
