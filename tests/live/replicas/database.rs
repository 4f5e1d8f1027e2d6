//! How hostgate connects to its database, and what it does and says when that is away or unfit.

use serde_json::{Value, json};

use super::{NOTE, rows, wait_for_alert};
use crate::programs::Daemon;
use crate::support::database::query;
use crate::support::ports::free_address;
use crate::support::postgres::{Postgres, unprivileged};
use crate::support::replicas::Replicas;
use crate::support::rig::text;
use crate::support::site::{Site, client_at, machine, send};
use crate::support::{assert_contains, column, eventually, wait_until};

fn site_on(url: &str) -> Site {
    let mut site = Site::without_config();
    site.env.insert("DATABASE_URL".into(), url.into());
    site.configure(NOTE);
    site
}

/// The status and the message of each finding about the database.
fn findings(site: &Site) -> String {
    let all = site.run(&["doctor", "--json"]).json();
    let of_database = rows(&all).iter().filter(|finding| finding["check"] == "database");
    let line = |finding: &Value| format!("{}: {}\n", text(&finding["status"]), text(&finding["message"]));
    of_database.map(line).collect()
}

#[test]
fn while_the_database_is_away_nothing_is_acknowledged_and_then_all_resumes() {
    let mut replicas = Replicas::start(&Site::new(NOTE), 2);
    let before = replicas[1].listener().call(&replicas.token, "note", 1);
    replicas.all[1].stop();

    replicas.postgres.crash();
    // A replica can also start while it is away.
    let _late = Daemon::start(&replicas[1], &mut replicas[1].command(&["serve"]), "serve.log");
    for replica in &replicas.all {
        let url = |path| format!("http://{}{path}", replica.listener_address);
        let client = client_at(&machine(2).ip);
        wait_until("it listens", || client.get(url("/healthz")).send().is_ok());

        let call = client.post(url("/v1/callbacks")).bearer_auth(&replicas.token);
        let refused = call.json(&json!({"server_type": "note"})).send().unwrap();
        assert_eq!(refused.status(), 503);
        assert_eq!(refused.headers()["retry-after"], "10");

        let (status, answer) = send(client.get(url("/readyz")));
        assert_eq!((status, text(&answer["code"])), (503, "store_unreachable"));
        eventually(|| {
            Some(replica.run(&["status"]))
                .filter(|ran| ran.code != 0)
                .ok_or("it works".into())
        })
        .expect(1, "database cannot be reached");
    }

    replicas.postgres.start();
    replicas.wait_until_whole();
    replicas[1].run(&["approve", &before, "--wait"]).expect(0, "done");
    assert_eq!(column(&replicas[0].json(&["callbacks", "--all"]), "id"), [before]);
    wait_for_alert(&replicas[0], None);
    wait_until("the outage is on record", || {
        super::entries(&replicas[0], "alert_end")
            .iter()
            .any(|entry| entry.starts_with("database"))
    });
}

#[test]
fn a_call_whose_commit_was_not_confirmed_is_refused_and_its_repeat_joins_it() {
    let replicas = Replicas::start(&Site::new(NOTE), 2);
    let (own, body) = (machine(1), json!({"server_type": "note"}));
    let call = || replicas[1].listener().post_callback(&own.ip, &replicas.token, &body);

    replicas[1].network.lose_answer_to_next_commit();
    let (status, answer) = call();
    assert_eq!((status, text(&answer["code"])), (503, "commit_unknown"));

    wait_until("the repeat is taken", || call().0 == 202);
    assert_eq!(column(&replicas[0].json(&["callbacks"]), "calls"), ["2"]);
}

#[test]
fn a_replica_has_five_connections_at_most_however_many_call() {
    let replicas = Replicas::start(&Site::new(NOTE), 1);

    std::thread::scope(|scope| {
        for number in 1..=60 {
            let (listener, token) = (replicas[0].listener(), &replicas.token);
            scope.spawn(move || listener.call(token, "note", number));
        }
    });
    replicas[0].json(&["report"]);

    let sessions = replicas
        .database
        .query("SELECT pid FROM pg_stat_activity WHERE application_name LIKE 'hostgate%'");
    assert!((3..=5).contains(&sessions.len()), "{sessions:?}");
}

#[test]
fn the_certificate_and_the_password_are_checked_and_the_password_is_never_shown() {
    let authority = |name: &str| {
        let mut params = rcgen::CertificateParams::default();
        params.distinguished_name.push(rcgen::DnType::CommonName, name);
        params.is_ca = rcgen::IsCa::Ca(rcgen::BasicConstraints::Unconstrained);
        rcgen::CertifiedIssuer::self_signed(params, rcgen::KeyPair::generate().unwrap()).unwrap()
    };
    let (ours, other, key) = (
        authority("ours"),
        authority("other"),
        rcgen::KeyPair::generate().unwrap(),
    );
    let mut postgres = Postgres::new();
    let names = rcgen::CertificateParams::new([postgres.ip.clone()]).unwrap();
    postgres.write("server.crt", &names.signed_by(&key, &ours).unwrap().pem());
    postgres.write("server.key", &key.serialize_pem());
    postgres.configure("ssl = on");
    postgres.start();
    let admin = format!("{}/postgres", postgres.url());
    query(&admin, "CREATE USER gate PASSWORD 'p@ss-of-the-gate'").unwrap();
    query(&admin, "CREATE DATABASE gate OWNER gate").unwrap();

    let under_another_name = crate::support::relay::Relay::to(postgres.address());
    let (right, address) = ("p%40ss-of-the-gate", postgres.address());
    for (password, address, rest, code, words) in [
        (right, &address, "gate?sslrootcert=ours.pem", 0, "can be written"),
        (
            right,
            &address,
            "gate?sslmode=require&sslrootcert=other.pem",
            1,
            "give its CA",
        ),
        (right, &address, "gate?sslmode=prefer", 1, "give its CA"),
        (
            right,
            &under_another_name.address,
            "gate?sslrootcert=ours.pem",
            1,
            "not valid for name",
        ),
        (
            right,
            &address,
            "missing?sslrootcert=ours.pem",
            1,
            "create the database",
        ),
        (
            right,
            &address,
            "postgres?sslrootcert=ours.pem",
            1,
            "make hostgate's user its owner",
        ),
        (
            "not-of-the-gate",
            &address,
            "gate?sslrootcert=ours.pem",
            1,
            "check the user and the password",
        ),
    ] {
        let site = site_on(&format!("postgres://gate:{password}@{address}/{rest}"));
        site.write("ours.pem", &ours.pem());
        site.write("other.pem", &other.pem());

        let ran = site.run(&["doctor", "--json"]).expect(code, words);
        assert!(!format!("{ran:?}").contains("of-the-gate"), "{ran:#?}");
    }
}

#[test]
fn a_server_without_tls_is_refused_unless_the_url_allows_that() {
    let postgres = Postgres::started();
    let site = site_on(&format!("{}/postgres", postgres.url()));

    site.run(&["serve"]).expect(1, "on loopback add sslmode=disable");
}

#[test]
fn doctor_names_each_setting_that_could_lose_a_call() {
    let mut postgres = Postgres::started();
    let database = postgres.database();
    let site = site_on(&database.url());
    assert_contains(&findings(&site), "ok: PostgreSQL 15");

    postgres.configure("synchronous_commit = off\nfsync = off");
    postgres.crash();
    postgres.start();
    let standby = postgres.standby();

    wait_until("the standby is seen", || {
        findings(&site).contains("warning: commits wait for no standby")
    });
    assert_contains(&findings(&site), "warning: synchronous_commit = off");
    assert_contains(&findings(&site), "error: fsync = off");
    let on_standby = site_on(&database.url().replace(&postgres.address(), &standby.address()));
    on_standby.run(&["doctor"]).expect(1, "it is a standby");
    on_standby.run(&["serve"]).expect(1, "it is a standby");
}

#[test]
fn with_both_servers_in_the_url_a_replica_follows_a_failover_of_the_database() {
    let mut primary = Postgres::started();
    let database = primary.database();
    let standby = primary.standby();
    database.query("ALTER SYSTEM SET synchronous_standby_names = '*'");
    database.query("SELECT pg_reload_conf()");
    wait_until("commits wait", || {
        database.query("SELECT sync_state FROM pg_stat_replication") == ["sync"]
    });

    let both = format!("{},{}", standby.address(), primary.address());
    let site = site_on(&database.url().replace(&primary.address(), &both));
    let (server, token) = (site.serve(), site.token(&["rack"]));
    let id = server.call(&token, "note", 1);

    primary.crash();
    query(&format!("{}/postgres", standby.url()), "SELECT pg_promote()").unwrap();

    wait_until("it is back", || site.run(&["status"]).code == 0);
    site.run(&["approve", &id, "--wait"]).expect(0, "done");
}

/// PgBouncer, with the pool `shared` in transaction mode and the pool `whole` in session mode.
struct Pooler {
    address: String,
    _daemon: Daemon,
    files: Site,
}

impl Pooler {
    fn start(postgres: &Postgres, database: &str, settings: &str) -> Self {
        let (files, (ip, port)) = (Site::without_config(), free_address());
        let target = format!("host={} port={} dbname={database}", postgres.ip, postgres.port);
        let config = format!(
            "[databases]\nshared = {target} pool_mode=transaction\nwhole = {target} pool_mode=session\n\
             [pgbouncer]\nlisten_addr = {ip}\nlisten_port = {port}\nunix_socket_dir =\nauth_type = trust\n\
             auth_file = {}\n{settings}",
            files.write("users", "\"tester\" \"\"\n").display()
        );
        let mut pgbouncer = unprivileged("proxies/usr/sbin/pgbouncer");
        let pooler = Self {
            address: format!("{ip}:{port}"),
            _daemon: Daemon::start(&files, pgbouncer.arg(files.write("pgbouncer.ini", &config)), "log"),
            files,
        };
        eventually(|| query(&pooler.url("shared"), "SELECT 1").map_err(|_| pooler.files.read("log")));
        pooler
    }

    fn url(&self, pool: &str) -> String {
        format!("postgres://tester@{}/{pool}?sslmode=disable", self.address)
    }
}

#[test]
fn a_pooler_that_hands_out_two_sessions_in_rotation_is_refused() {
    let postgres = Postgres::started();
    let database = postgres.database();
    let pooler = Pooler::start(
        &postgres,
        &database.name,
        "server_round_robin = 1\ndefault_pool_size = 2\n",
    );
    let url = pooler.url("shared");

    // Two queries at once make it open its second session.
    std::thread::scope(|scope| {
        for _ in 0..2 {
            scope.spawn(|| query(&url, "SELECT pg_sleep(1)::text").unwrap());
        }
    });
    site_on(&url)
        .run(&["callbacks"])
        .expect(1, "pooler in transaction mode");
}

#[test]
fn a_pooler_in_transaction_mode_is_refused_by_name_and_one_in_session_mode_works() {
    let postgres = Postgres::started();
    let database = postgres.database();
    let pooler = Pooler::start(&postgres, &database.name, "");

    let sites = [(); 2].map(|()| site_on(&pooler.url("shared")));
    for _restart in 0..3 {
        std::thread::scope(|scope| {
            for site in &sites {
                scope.spawn(|| site.run(&["serve"]).expect(1, "pooler in transaction mode"));
            }
        });
    }
    sites[0].run(&["doctor"]).expect(1, "pool_mode = session");

    let sites = [(); 2].map(|()| site_on(&pooler.url("whole")));
    let [first, second] = sites.each_ref().map(Site::serve);
    drop(first);
    let id = second.call(&sites[1].token(&["rack"]), "note", 1);
    sites[1].run(&["approve", &id, "--wait"]).expect(0, "done");
}
