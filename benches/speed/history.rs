//! What a long history costs: jobs beside many old ones, and printing very long lists and logs.

use std::time::Duration;

use crate::bulk::{add_audit_entries, copy_first_callback, copy_first_job, peak_memory_of, write_long_line};
use crate::measure::{cpu_time, in_turns, mebibytes, millis, report, report_within, timed};
use crate::support::site::{Server, Site};
use crate::support::wait_until;

const CONFIG: &str = "[api]\nbind = \"127.0.0.1:0\"\ntls = false\n[retention]\nlogs = \"90d\"\n\
                      [types.web]\ncommand = [\"true\"]\nauto_approve = [\"127.0.0.0/8\"]";
const PROVISION: [&str; 7] = ["provision", "--type", "web", "--host", "127.0.0.1", "--name", "one"];
const MOST_MEMORY_MIB: f64 = 100.0;

/// `HOSTGATE_BENCH_SHRINK=100` makes the histories a hundredth as long, to try the benchmarks themselves.
fn scaled(size: u32) -> u32 {
    size / std::env::var("HOSTGATE_BENCH_SHRINK").map_or(1, |divisor| divisor.parse().unwrap())
}

fn site_with_old_jobs(count: u32) -> Site {
    let site = Site::new(CONFIG);
    site.run(&PROVISION).expect(0, "done");
    copy_first_job(&site, 2..=count);
    // The first command to meet folders that were copied in lists them all.
    site.run(&["jobs"]).expect(0, "local:");
    site
}

/// A service, and a way to have it run more jobs.
struct Worker<'a> {
    site: &'a Site,
    server: Server,
    token: String,
    machines: u16,
}

impl<'a> Worker<'a> {
    fn on(site: &'a Site) -> Self {
        Self {
            server: site.serve(),
            token: site.token(&["rack"]),
            site,
            machines: 0,
        }
    }

    /// The service's processor time for each of a batch of jobs, with its polls.
    fn cost_of_a_job(&mut self) -> Duration {
        const BATCH: u16 = 100;
        let before = cpu_time(self.server.pid());
        for _ in 0..BATCH {
            self.machines += 1;
            self.server.call(&self.token, "web", self.machines);
        }

        wait_until("the jobs have ended", || {
            let counts = &self.site.json(&["status"])["counts"];
            ["queued", "running", "cleanup_pending"]
                .iter()
                .all(|state| counts[state] == 0)
        });
        (cpu_time(self.server.pid()) - before) / u32::from(BATCH)
    }

    /// The service's processor time for a pass of retention, which each change of its setting brings.
    fn cost_of_retention(&self) -> Duration {
        const PASSES: u32 = 4;
        let before = cpu_time(self.server.pid());
        for (old, new) in [("90d", "91d"), ("91d", "90d")].repeat(PASSES as usize / 2) {
            self.site.edit_config(old, new);
            std::thread::sleep(Duration::from_secs(3));
        }
        (cpu_time(self.server.pid()) - before) / PASSES
    }
}

pub fn job_folders() {
    let count = scaled(50_000);
    let many = site_with_old_jobs(count);
    let few = site_with_old_jobs(100);
    let compare = |work: &str, (ours, least): (Duration, Duration)| {
        report_within(&format!("{work}, {count} old jobs"), ours, "with 100", least, 1.5);
    };

    for (work, args) in [("provision", &PROVISION[..]), ("jobs", &["jobs"])] {
        let time = |site: &Site| timed(|| drop(site.run(args).expect(0, "")));
        compare(work, in_turns(9, || time(&many), || time(&few)));
    }

    let mut busy = Worker::on(&many);
    let mut fresh = Worker::on(&few);
    compare(
        "CPU for a job",
        in_turns(5, || busy.cost_of_a_job(), || fresh.cost_of_a_job()),
    );

    // The kernel counts processor time in ticks of 10 ms, which is too coarse for a ratio here.
    let (ours, least) = in_turns(3, || busy.cost_of_retention(), || fresh.cost_of_retention());
    let figure = format!("{}; with 100 {}", millis(ours), millis(least));
    let is_met = ours <= least + Duration::from_millis(10);
    report(
        &format!("CPU for retention, {count} old jobs"),
        figure,
        "at most 10 ms more",
        is_met,
    );
}

fn report_memory(site: &Site, label: &str, command: &str) {
    let args: Vec<&str> = command.split(' ').collect();
    let mut peak = 0.0;
    let took = timed(|| peak = peak_memory_of(site, &args, std::io::sink()));
    let figure = format!("{peak:.0} MiB, in {:.1} s", took.as_secs_f64());
    report(&format!("{command}{label}"), figure, "100 MiB", peak < MOST_MEMORY_MIB);
}

pub fn streaming() {
    let rows = scaled(1_000_000);
    let line_mebibytes = scaled(500);
    let site = site_with_old_jobs(1);
    let token = site.token(&["ada", "--role", "viewer"]);
    add_audit_entries(&site, rows, 40);
    copy_first_callback(&site, rows);
    write_long_line(&site, line_mebibytes);
    println!("{rows} audit entries and callbacks, and one line of {line_mebibytes} MiB");

    let commands = [
        "audit --json",
        "audit",
        "callbacks --all --json",
        "callbacks --all",
        "logs local:1 --json",
    ];
    commands.iter().for_each(|command| report_memory(&site, "", command));
    report_memory(&site, "", "audit --filter action:purge");

    let server = site.serve();
    let mut remote = Site::without_config();
    remote.env.insert(
        "HOSTGATE_SERVER".into(),
        site.json(&["status"])["api"]["url"].as_str().unwrap().into(),
    );
    remote.env.insert("HOSTGATE_TOKEN".into(), token);
    commands
        .iter()
        .filter(|command| command.ends_with("--json"))
        .for_each(|command| report_memory(&remote, ", remote", command));

    let peak = mebibytes(server.pid(), "VmHWM");
    report(
        "the server that answered them",
        format!("{peak:.0} MiB"),
        "100 MiB",
        peak < MOST_MEMORY_MIB,
    );
}
