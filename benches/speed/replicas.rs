//! A store in PostgreSQL beside one in SQLite, and how soon another replica takes a leader's place.

use std::time::{Duration, Instant};

use jiff::Timestamp;

use crate::intake::{calls, roomy_site};
use crate::measure::{cpu_time, in_turns, median, millis, note, report, timed, try_cpu_time};
use crate::support::awx::FakeAwx;
use crate::support::database::Database;
use crate::support::postgres::Postgres;
use crate::support::replicas::Replicas;
use crate::support::rig::{Rig, row, text};
use crate::support::site::{Server, Site};

const BATCH: u32 = 10_000;
const ROUNDS: u32 = 7;
const FULL_SITE: u32 = 1_000_000;
const LONGEST_TAKEOVER: Duration = Duration::from_secs(10);

fn on_database(mut site: Site, database: &Database) -> Site {
    site.env.insert("DATABASE_URL".into(), database.url());
    site.use_database();
    site
}

/// Of the server's processes that are running now.
fn database_cpu_time(postgres: &Postgres) -> Duration {
    let pid = postgres.pid();
    let children = std::fs::read_to_string(format!("/proc/{pid}/task/{pid}/children")).unwrap();
    let pids = children.split_whitespace().map(|child| child.parse().unwrap());
    pids.filter_map(try_cpu_time).sum()
}

fn intake(postgres: &Postgres) {
    let database = postgres.database();
    let sites = [on_database(roomy_site(), &database), roomy_site()];
    let engines = sites.each_ref().map(|site| (site.serve(), site.token(&["rack"])));

    let round = |round: u32| {
        let rate = |(server, token): &(Server, String)| calls(server, token, round * BATCH..(round + 1) * BATCH).rate();
        engines.each_ref().map(rate)
    };
    let mut rounds = Vec::from_iter((0..ROUNDS).map(round));
    rounds.sort_by(|[a, b], [c, d]| (a / b).total_cmp(&(c / d)));

    let share = |[ours, sqlite]: [f64; 2]| ours / sqlite;
    let middle @ [ours, sqlite] = rounds[rounds.len() / 2];
    let figure = format!(
        "{ours:.0} a second; SQLite {sqlite:.0}; {:.2} times as many ({:.2} to {:.2})",
        share(middle),
        share(rounds[0]),
        share(rounds[rounds.len() - 1])
    );
    report(
        "callbacks into PostgreSQL",
        figure,
        "2,000 and half",
        ours >= 2000.0 && share(middle) >= 0.5,
    );
}

/// What each call costs, on the way to a store that has a record for every machine of a very large site.
pub fn full_site() {
    let postgres = Postgres::started();
    let database = postgres.database();
    let site = on_database(roomy_site(), &database);
    let (server, token) = (site.serve(), site.token(&["rack"]));
    let number = |sql: &str| database.query(sql)[0].parse::<f64>().unwrap();
    let used = || {
        (
            cpu_time(server.pid()),
            database_cpu_time(&postgres),
            number("SELECT pg_current_wal_lsn() - '0/0'"),
        )
    };

    let (started, last) = (Instant::now(), FULL_SITE - 10 * BATCH);
    calls(&server, &token, 0..last);
    let before = used();
    let rate = calls(&server, &token, last..FULL_SITE).rate();
    let (after, count) = (used(), FULL_SITE - last);

    note(
        "1,000,000 callbacks",
        format!(
            "{:.0} s; the last 100,000 at {rate:.0} a second",
            started.elapsed().as_secs_f64()
        ),
    );
    let micros = |time: Duration| (time / count).as_micros();
    let figure = format!(
        "{} µs in hostgate; {} µs in PostgreSQL; {:.0} bytes of WAL; {:.0} bytes of database",
        micros(after.0 - before.0),
        micros(after.1.saturating_sub(before.1)),
        (after.2 - before.2) / f64::from(count),
        number("SELECT pg_database_size(current_database())") / f64::from(FULL_SITE)
    );
    note("each of those", figure);
    for command in ["status", "show 999999", "approve 999999 --force"] {
        let took = timed(|| drop(site.run_line(command).expect(0, "")));
        note(&format!("`{command}`"), millis(took));
    }
}

/// From the start of `approve` until the launch is on record.
fn time_approval(site: &Site, id: &str) -> Duration {
    std::thread::sleep(Duration::from_millis(300));
    let started = Timestamp::now();
    site.run(&["approve", id]).expect(0, id);

    // Asking sooner would take the processor from what is measured.
    std::thread::sleep(Duration::from_millis(500));
    let timeline = site.wait_for(id, "cleanup", "removed")["timeline"].take();
    let launched: Timestamp = text(&row(&timeline, "action", "launch")["at"]).parse().unwrap();
    launched.duration_since(started).unsigned_abs()
}

fn approval() {
    let (ours, theirs) = (FakeAwx::start(), FakeAwx::start());
    let replicas = Replicas::start(&Site::on_awx(&ours, ""), 2);
    let sqlite = Rig::new(Site::on_awx(&theirs, ""));
    let (mut first, mut second) = (1.., 1..);

    let (follower, alone) = in_turns(
        15,
        || {
            time_approval(
                &replicas[1],
                &replicas[1]
                    .listener()
                    .call(&replicas.token, "RHEL", first.next().unwrap()),
            )
        },
        || time_approval(&sqlite, &sqlite.call("RHEL", second.next().unwrap())),
    );
    let figure = format!("{} through a follower; SQLite {}", millis(follower), millis(alone));
    report(
        "approval to launch",
        figure,
        "100 ms more",
        follower <= alone + Duration::from_millis(100),
    );
}

fn takeover(name: &str, upset: fn(&mut Replicas)) {
    let time = |_| {
        let mut replicas = Replicas::start(&Site::new(""), 2);
        std::thread::sleep(Duration::from_millis(fastrand::u64(..1000)));
        let started = Instant::now();
        upset(&mut replicas);

        while replicas.database.query("SELECT term FROM hostgate.election") == ["1"] {
            std::thread::sleep(Duration::from_millis(10));
        }
        started.elapsed()
    };

    let times = Vec::from_iter((0..5).map(time));
    let longest = times.iter().copied().max().unwrap();
    let figure = format!("{}; at most {}", millis(median(times)), millis(longest));
    report(
        &format!("a new leader, once it is {name}"),
        figure,
        "10 s",
        longest <= LONGEST_TAKEOVER,
    );
}

pub fn run() {
    intake(&Postgres::started());
    approval();

    takeover("stopped", |replicas| replicas.all[0].stop());
    takeover("killed", |replicas| replicas.all[0].kill());
    takeover("frozen", |replicas| replicas[0].server().freeze());
    takeover("cut off", |replicas| replicas[0].network.cut());
}
