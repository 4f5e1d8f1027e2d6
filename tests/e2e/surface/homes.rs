//! Homes that earlier releases wrote, which every later one must open whole.
//!
//! Each folder of tests/fixtures/homes is named for its store's version. Beside the home, `printed.json` has what its
//! own release printed for it, and `notes.json` its tokens and what the stand-in for AWX held.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use regex::Regex;
use rusqlite::Connection;
use serde_json::{Value, json};

use super::story::{KEYGEN_QUERY, Outside, Story, WAITING_MINION, id_of};
use crate::support::awx::{Behavior, Host, PROVISION_LINUX, PROVISIONING};
use crate::support::salt::{PENDING, public_key};
use crate::support::site::{STORE_URL, Site, machine};
use crate::support::{assert_contains, column};
use crate::team::shared::{Api, claims, files_under, rows, text};

/// Records hold the path of their home, so every kept home is written at this one.
const WRITTEN_AT: &str = "/tmp/hostgate-fixture";
const STORE: &str = "state/hostgate.db";

fn homes() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/homes")
}

/// Where a home with this site's version of the store is kept.
fn folder_for(site: &Site) -> PathBuf {
    let store = Connection::open(site.path(STORE)).unwrap();
    homes().join(
        store
            .query_row("PRAGMA user_version", [], |row| row.get::<_, u32>(0))
            .unwrap()
            .to_string(),
    )
}

fn read_json(file: &Path) -> Value {
    fs::read_to_string(file).unwrap().parse().unwrap()
}

/// One line for each entry.
fn write_json(file: &Path, entries: &Value) {
    let lines: Vec<_> = entries
        .as_object()
        .unwrap()
        .iter()
        .map(|(name, value)| format!("{name:?}: {value}"))
        .collect();
    fs::write(file, format!("{{\n{}\n}}\n", lines.join(",\n"))).unwrap();
}

/// Only what the home itself holds, and what does not change as it ages.
fn print(site: &Site, command: &str) -> Value {
    let printed = site.json(&command.split(' ').collect::<Vec<_>>());
    match command {
        "jobs" => rows(&printed)
            .iter()
            .filter(|job| !text(&job["id"]).starts_with("awx:"))
            .cloned()
            .collect(),
        "status" => json!({"pauses": printed["pauses"]}),
        "audit" => rows(&printed)
            .iter()
            .filter(|entry| entry["action"] != "copy_store")
            .cloned()
            .collect(),
        _ => printed,
    }
}

#[test]
#[ignore = "it writes a fixture; docs/architecture.md says when"]
fn write_a_home_for_this_version() {
    let (parent, name) = WRITTEN_AT.rsplit_once('/').unwrap();
    let folder = tempfile::Builder::new()
        .prefix(name)
        .rand_bytes(0)
        .tempdir_in(parent)
        .unwrap();
    let Story {
        server,
        site,
        outside,
        notes,
        ..
    } = Story::play(Site::in_folder(folder));
    server.send_sigterm();
    assert!(server.wait().success());

    let lists = [
        "callbacks --all",
        "callbacks --refused",
        "audit",
        "token list",
        "jobs",
        "hosts local",
        "status",
    ];
    let mut printed = Value::from_iter(lists.map(|command| (command, print(&site, command))));
    for (list, command) in [("callbacks --all", "show"), ("jobs", "logs")] {
        for command in column(&printed[list], "id").iter().map(|id| format!("{command} {id}")) {
            printed[&command] = print(&site, &command);
        }
    }
    let mut notes = json!(notes);
    let host = |host: Host| json!([host.id, host.name, host.description, host.variables]);
    notes["awx hosts"] = outside.awx.hosts(PROVISIONING).into_iter().map(host).collect();
    let running = outside
        .awx
        .launches()
        .into_iter()
        .find(|job| job.status == "running")
        .unwrap();
    notes["awx job"] = json!([running.id, running.body]);

    // Closing the last connection moves the write-ahead log into the file.
    let kept = folder_for(&site);
    assert!(
        !kept.exists(),
        "{} exists. Delete it first, but only if its version was never released",
        kept.display()
    );
    let of_a_process = Regex::new(r"/state/(processes/|engine\.|store\.lock|[a-z-]+\.index)").unwrap();
    let state = files_under(&site.path("state"))
        .into_iter()
        .filter(|file| !of_a_process.is_match(&file.to_string_lossy()));
    for file in state.chain([site.path("config.toml")]) {
        let copy = kept.join("home").join(file.strip_prefix(site.root()).unwrap());
        fs::create_dir_all(copy.parent().unwrap()).unwrap();
        fs::write(copy, fs::read(file).unwrap()).unwrap();
    }
    write_json(&kept.join("printed.json"), &printed);
    write_json(&kept.join("notes.json"), &notes);
    for file in files_under(&kept) {
        let contents = String::from_utf8_lossy(&fs::read(&file).unwrap()).into_owned();
        for ours in [
            env!("CARGO_MANIFEST_DIR"),
            &site.program,
            &std::env::var("PATH").unwrap(),
        ] {
            assert!(!contents.contains(ours), "{} holds {ours}", file.display());
        }
    }
}

/// A copy of a kept home, in another folder and among new stand-ins.
struct Opened {
    site: Site,
    outside: Outside,
    printed: BTreeMap<String, Value>,
    notes: Value,
}

impl Opened {
    fn all() -> impl Iterator<Item = Self> {
        assert!(homes().join("1").exists());
        fs::read_dir(homes())
            .unwrap()
            .map(|entry| Self::copy_of(&entry.unwrap().path()))
    }

    fn copy_of(kept: &Path) -> Self {
        println!("opening {}", kept.display());
        let (mut site, home) = (Site::without_config(), kept.join("home"));
        let outside = Outside::start(&mut site);
        let url = Regex::new(r#"url = "([^"]+)""#).unwrap();
        let urls = |config: &str| {
            url.captures_iter(config)
                .map(|found| found[1].to_owned())
                .collect::<Vec<_>>()
        };
        let new_urls = outside.tables.iter().flat_map(|(_, table)| urls(table));
        let old_urls = urls(&fs::read_to_string(home.join("config.toml")).unwrap());
        let mut moves: BTreeMap<_, _> = old_urls.into_iter().zip(new_urls).collect();
        moves.insert(WRITTEN_AT.into(), site.root().display().to_string());
        let any_old = Regex::new(&moves.keys().map(|old| regex::escape(old)).collect::<Vec<_>>().join("|")).unwrap();
        let moved = |file: &Path| {
            let text = fs::read_to_string(file).unwrap();
            any_old
                .replace_all(&text, |old: &regex::Captures| moves[&old[0]].clone())
                .into_owned()
        };

        for file in files_under(&home).iter().filter(|file| !file.ends_with(STORE)) {
            site.write(file.strip_prefix(&home).unwrap().to_str().unwrap(), &moved(file));
        }
        fs::copy(home.join(STORE), site.path(STORE)).unwrap();
        let store = Connection::open(site.path(STORE)).unwrap();
        for (table, column) in [
            ("callbacks", "data"),
            ("attempts", "data"),
            ("removals", "data"),
            ("audit", "reason"),
        ] {
            let update = format!("UPDATE {table} SET {column} = replace({column}, ?, ?)");
            moves
                .iter()
                .for_each(|(old, new)| assert!(store.execute(&update, [old, new]).unwrap() > 0));
        }
        drop(store);
        let printed = serde_json::from_str(&moved(&kept.join("printed.json"))).unwrap();
        let opened = Self {
            site,
            outside,
            printed,
            notes: read_json(&kept.join("notes.json")),
        };
        opened.put_back_what_was_outside();

        if opened.site.database.is_some() {
            opened.site.json(&["store", "copy", "--to", "env:DATABASE_URL"]);
            opened.site.use_database();
            set_store_aside(&opened.site);
        }
        opened
    }

    fn put_back_what_was_outside(&self) {
        let Outside { awx, salt, .. } = &self.outside;
        for host in rows(&self.notes["awx hosts"]) {
            let described = Host::new(text(&host[1])).with_description(text(&host[2]));
            awx.set_next_id(host[0].as_u64().unwrap());
            awx.add_host(
                PROVISIONING,
                Host {
                    variables: text(&host[3]).into(),
                    ..described
                },
            );
        }
        let job = &self.notes["awx job"];
        awx.next_jobs(PROVISION_LINUX, 1, Behavior::succeed().stay_running());
        awx.set_next_id(job[0].as_u64().unwrap())
            .launch_as("hostgate", PROVISION_LINUX, job[1].clone());
        awx.set_next_id(10_000);
        salt.master().put(PENDING, WAITING_MINION, public_key(WAITING_MINION));
    }

    fn note(&self, name: &str) -> &str {
        text(&self.notes[name])
    }

    fn ids_in(&self, state: &str) -> Vec<&str> {
        let all = rows(&self.printed["callbacks --all"]).iter();
        all.filter(|row| row["state"] == state)
            .map(|row| text(&row["id"]))
            .collect()
    }
}

/// So that nothing can be read from the state folder by mistake.
fn set_store_aside(site: &Site) {
    let parts = [
        "hostgate.db",
        "hostgate.db-wal",
        "jobs",
        "salt-jobs",
        "inventory",
        "lasting",
        "known_hosts",
    ];
    for name in parts.into_iter().filter(|name| site.path("state").join(name).exists()) {
        fs::rename(site.path("state").join(name), site.path(&format!("old-{name}"))).unwrap();
    }
}

/// Objects may have gained fields. All else is the same.
#[track_caller]
fn assert_holds(now: &Value, then: &Value, place: &str) {
    match (now, then) {
        (Value::Object(now), Value::Object(then)) => {
            for (name, then) in then {
                let now = now.get(name).unwrap_or_else(|| panic!("{place} has lost `{name}`"));
                assert_holds(now, then, &format!("{place}.{name}"));
            }
        }
        (Value::Array(now), Value::Array(then)) if now.len() == then.len() => {
            (0..)
                .zip(now)
                .zip(then)
                .for_each(|((at, now), then)| assert_holds(now, then, &format!("{place}[{at}]")));
        }
        _ => assert_eq!(now, then, "{place} is not what its own release printed"),
    }
}

#[test]
fn all_that_a_release_printed_for_its_home_is_still_there() {
    for Opened {
        site,
        printed,
        outside: _outside,
        ..
    } in Opened::all()
    {
        printed
            .iter()
            .for_each(|(command, then)| assert_holds(&print(&site, command), then, &format!("`{command}` ")));
    }
}

#[test]
fn it_is_still_there_after_a_backup_and_a_restore_and_after_leaving_postgresql() {
    for home in Opened::all() {
        let site = &home.site;
        let assert_whole = || {
            // A restore pauses all launches, which also shows in the trail and in what is queued.
            for (command, then) in &home.printed {
                if ["token list", "jobs", "hosts local", "callbacks --refused"].contains(&command.as_str())
                    || command.starts_with("logs")
                {
                    assert_holds(&print(site, command), then, &format!("`{command}` "));
                }
            }
            let trail = print(site, "audit");
            let (then, now) = (rows(&home.printed["audit"]), rows(&trail));
            assert_holds(&json!(now[..then.len()]), &json!(then), "the audit trail");
            for field in ["id", "state", "host_name", "jobs"] {
                let all = "callbacks --all";
                assert_eq!(column(&print(site, all), field), column(&home.printed[all], field));
            }
        };

        site.json(&["backup", "copy.db"]);
        site.token(&["made-after-the-backup"]);
        site.json(&["restore", "copy.db"]);
        assert_whole();

        if site.database.is_some() {
            site.json(&["store", "copy", "--to", "sqlite"]);
            site.edit_config(STORE_URL, "");
            assert_whole();
        }
    }
}

#[test]
fn old_tokens_keep_their_rights_and_a_repeat_joins_its_old_record() {
    for home in Opened::all() {
        let (site, server) = (&home.site, home.site.serve());
        let repeat = server.call(
            home.note("adopted"),
            "note",
            home.note("pending machine").parse().unwrap(),
        );
        assert_eq!(
            (repeat.as_str(), &site.callback(&repeat)["calls"]),
            (home.note("pending"), &json!(2))
        );

        let call = |token: &str, server_type, number| {
            server.post_callback(&machine(number).ip, home.note(token), &claims(server_type, number))
        };
        let next_id = rows(&home.printed["callbacks --all"]).len() + 1;
        assert_eq!(
            call("rack", "note", 101),
            (202, json!({"id": next_id.to_string(), "state": "pending"}))
        );
        assert_eq!(call("revoked", "note", 102).0, 401);
        assert_eq!(call("narrow", "play", 103).0, 403, "it is for one type");
        assert_eq!(
            call("narrow", "note", 104).1["state"],
            "queued",
            "it approves by itself"
        );
        assert_contains(&call("narrow", "note", 105).1.to_string(), "use");
        let (_, relayed) = server.post_callback("127.0.0.1", home.note("relay"), &claims("note", 106));
        assert_eq!(site.callback(text(&relayed["id"]))["warnings"], json!([]));

        let api = Api::of(site);
        for role in ["viewer", "operator", "admin"] {
            let (_, reply) = api.ask(home.note(role), &json!({"get_status": {}}));
            assert_eq!(reply["get_status"]["actor"]["role"], role, "{reply}");
        }
    }
}

#[test]
fn what_was_queued_running_failed_or_still_to_be_removed_is_carried_on() {
    for home in Opened::all() {
        let (site, awx, _server) = (&home.site, &home.outside.awx, home.site.serve());
        awx.finish_all_jobs();
        for name in ["running", "removal held up"] {
            assert_eq!(site.wait_for(home.note(name), "cleanup", "removed")["state"], "done");
        }
        let queued = home.ids_in("queued");
        assert_eq!(
            column(&site.json(&["callbacks", "--filter", "state:queued"]), "id"),
            queued,
            "the pause holds"
        );

        site.json(&["resume"]);
        queued
            .iter()
            .for_each(|id| assert_eq!(site.wait_for(id, "cleanup", "removed")["state"], "done"));
        site.run(&["logs", queued[0]]).expect(0, "in seven");
        assert_eq!(
            awx.launches().len(),
            1,
            "only the queued one is launched: the running one is followed"
        );
        site.run(&["relaunch", home.note("failed"), "--type", "note", "--wait"])
            .expect(0, "done");
        site.run(&["approve", home.note("pending"), "--force", "--wait"])
            .expect(0, "done");
    }
}

#[test]
fn a_machine_that_failed_halfway_goes_on_with_its_artifacts_under_its_reserved_name() {
    let mut tried = 0;
    for home in Opened::all().filter(|home| home.notes.get("failed at its second stage").is_some()) {
        let (site, id) = (&home.site, home.note("failed at its second stage"));

        site.json(&["resume"]);
        site.run(&["relaunch", id, "--var", "wanted=7", "--wait"])
            .expect(0, "now web02");

        assert_eq!(rows(&site.callback(id)["jobs"]).len(), 3);
        assert_eq!(
            column(&site.json(&["hosts", "local:fleet"]), "name"),
            ["web01", "web02"]
        );
        tried += 1;
    }
    assert!(tried > 0);
}

#[test]
fn an_old_salt_pair_is_still_expected_and_can_still_be_decrypted() {
    let mut tried = 0;
    for home in Opened::all().filter(|home| home.notes.get("expected key").is_some()) {
        let (site, key, _server) = (&home.site, home.note("expected key"), home.site.serve());
        home.outside
            .salt
            .master()
            .put(PENDING, "app1.dc1.internal", key.replace("    ", ""));
        site.wait_for(&id_of(site, "app1.dc1.internal"), "state", "done");
        assert_eq!(
            site.run_with_input(&["salt", "keygen"], KEYGEN_QUERY)
                .expect(0, "")
                .json()["salt_public_key"],
            key
        );
        tried += 1;
    }
    assert!(tried > 0);
}

#[test]
fn a_spent_voucher_stays_spent() {
    let mut tried = 0;
    for home in Opened::all().filter(|home| home.notes.get("spent a voucher").is_some()) {
        drop(home.site.serve());
        // Its token ran out long ago, and would be refused for that, so only the store can tell.
        home.site.json(&["backup", "copy.db"]);
        let store = Connection::open(home.site.path("copy.db")).unwrap();
        let spender: u32 = store
            .query_row("SELECT callback FROM spent", [], |row| row.get(0))
            .unwrap();
        assert_eq!(spender.to_string(), home.note("spent a voucher"));
        tried += 1;
    }
    assert!(tried > 0);
}

#[test]
fn there_is_a_home_for_the_version_of_the_store_that_is_written_today() {
    let site = Site::new("");
    site.token(&["rack"]);
    let folder = folder_for(&site);
    assert!(
        folder.exists(),
        "write {}; docs/architecture.md says how",
        folder.display()
    );
}
