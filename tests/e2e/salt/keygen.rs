//! `salt keygen` and `snippet salt`.

use serde_json::json;

use super::{WEB, record_of, site_with_salt};
use crate::support::salt::{ACCEPTED, FakeSalt, PENDING, Twist, public_key};
use crate::support::site::{Ran, Site};
use crate::support::{assert_contains, column, eventually, wait_until};

fn site_in(mode: &str) -> (FakeSalt, Site) {
    let (salt, site) = site_with_salt(&format!(
        "[salt_keygen]\nmode = \"{mode}\"\nencrypt_with = \"file:wrap\""
    ));
    site.write("wrap", "a long and random secret");
    (salt, site)
}

fn keygen(site: &Site, host: &str, at: &str) -> Ran {
    site.run_with_input(&["salt", "keygen"], &format!("{:#}", json!({"host": host, "site": at})))
}

/// A refusal leaves standard output empty, since Terraform would parse it.
#[track_caller]
fn assert_refused(ran: Ran, code: i32, words: &str) {
    assert_eq!(ran.expect(code, words).out, "");
}

fn public_half(ran: &Ran) -> String {
    ran.json()["salt_public_key"].as_str().unwrap().replace("    ", "")
}

#[test]
fn parallel_and_later_runs_give_one_pair_whose_lines_are_indented_and_which_is_kept_encrypted() {
    for (mode, made_by_master) in [("master", 1), ("local", 0)] {
        let (salt, site) = site_in(mode);
        let runs = std::thread::scope(|scope| {
            [(); 4]
                .map(|()| scope.spawn(|| keygen(&site, "web1", "dc1")))
                .map(|run| run.join().unwrap())
        });
        let last = keygen(&site, "web1", "dc1").expect(0, "salt_private_key");
        assert!(runs.iter().all(|run| run.out == last.out), "{runs:#?}");
        assert_eq!(salt.master().calls_of("key.gen_accept").len(), made_by_master);
        let audit = site.json(&["audit"]);
        let actions = if mode == "master" {
            &["intent", "approve"][..]
        } else {
            &["expect"]
        };
        assert_eq!(column(&audit, "action"), actions);
        assert_eq!(column(&audit, "target"), vec!["web1.dc1.internal"; actions.len()]);

        let pair = last.json();
        assert_eq!(
            Vec::from_iter(pair.as_object().unwrap().keys()),
            ["salt_private_key", "salt_public_key"]
        );
        for pem in pair.as_object().unwrap().values().map(|pem| pem.as_str().unwrap()) {
            assert!(
                pem.ends_with("KEY-----\n") && pem.lines().all(|line| line.len() == line.trim().len() + 4),
                "{pem}"
            );
        }
        let secret_line = pair["salt_private_key"]
            .as_str()
            .unwrap()
            .lines()
            .nth(1)
            .unwrap()
            .trim();
        let copy = site.read("state/salt-keys/web1.dc1.internal.json");
        assert!(
            copy.contains("PUBLIC KEY") && !copy.contains(secret_line) && !copy.contains(&hex::encode(secret_line))
        );
    }
}

#[test]
fn names_are_exact_when_a_pair_is_made_and_when_it_is_removed() {
    let (salt, site) = site_in("master");
    let (longer, shorter) = (
        keygen(&site, "web1", "dc10").expect(0, ""),
        keygen(&site, "web1", "dc1").expect(0, ""),
    );
    assert_ne!(longer.out, shorter.out);
    assert_refused(
        site.run(&["salt", "keygen", "-d", "web1.*"]),
        2,
        "cannot be in a minion's id",
    );
    assert_refused(
        keygen(&site, "web_1", "dc1"),
        2,
        "host: `web_1` cannot be in a minion's id",
    );

    assert_eq!(site.run(&["salt", "keygen", "-d", "web1.dc1"]).expect(0, "").out, "");
    assert_eq!(salt.master().ids(ACCEPTED), ["web1.dc10.internal"]);
    assert_eq!(keygen(&site, "web1", "dc10").out, longer.out);
    assert_ne!(keygen(&site, "web1", "dc1").expect(0, "").out, shorter.out);
    site.run(&["salt", "keygen", "-d", "web1.dc1", "--domain", "example"])
        .expect(0, "no key for web1.dc1.example");
}

#[test]
fn a_key_is_removed_by_its_full_id_too_and_no_other_minion_is_taken_for_it() {
    let (salt, site) = site_in("master");
    let delete = |name: &str| site.json(&["salt", "keygen", "-d", name]);
    keygen(&site, "web1", "dc1").expect(0, "");
    keygen(&site, "web1", "dc1.internal").expect(0, "");
    site.run_with_input(
        &["salt", "keygen", "--domain", "example"],
        r#"{"host": "web1", "site": "dc1"}"#,
    )
    .expect(0, "");
    for id in ["old1.dc1.internal", "db1.dc1"] {
        salt.master().put(ACCEPTED, id, public_key(id));
    }

    assert_eq!(delete("web1.dc1.internal")["id"], "web1.dc1.internal.internal");
    for id in ["web1.dc1.internal", "web1.dc1.example", "old1.dc1.internal"] {
        assert_eq!(delete(id)["id"], id);
        assert!(!site.path(&format!("state/salt-keys/{id}.json")).exists());
    }
    assert_eq!(delete("db1.dc1")["removed_key"], json!(null));
    assert_eq!(salt.master().ids(ACCEPTED), ["db1.dc1"]);
}

#[test]
fn a_key_that_the_master_is_asked_for_is_on_record_before_it_is_made_and_so_is_a_failure() {
    let (salt, site) = site_in("master");
    salt.master().twists.insert("key.gen_accept", Twist::Hang);
    let query = std::fs::File::open(site.write("query", r#"{"host": "web1", "site": "dc1"}"#)).unwrap();
    let mut killed = site.command(&["salt", "keygen"]).stdin(query).spawn().unwrap();
    wait_until("the master has made it", || !salt.master().keys.is_empty());
    killed.kill().unwrap();
    killed.wait().unwrap();
    assert_eq!(column(&site.json(&["audit"]), "action"), ["intent"]);

    salt.master()
        .twists
        .extend([("key.gen_accept", Twist::LoseReply), ("key.delete_dict", Twist::Ignore)]);
    assert_refused(keygen(&site, "web2", "dc1"), 1, "may hold a key for web2.dc1.internal");
    assert_eq!(
        column(&site.json(&["audit"]), "action"),
        ["intent", "error", "intent", "error"]
    );
}

#[test]
fn a_key_on_the_master_whose_private_half_is_not_ours_is_an_error() {
    for (mode, list) in [("master", ACCEPTED), ("master", PENDING), ("local", ACCEPTED)] {
        let (salt, site) = site_in(mode);
        salt.master().put(list, "web1.dc1.internal", public_key("someone's"));
        assert_refused(
            keygen(&site, "web1", "dc1"),
            1,
            "run `hostgate salt keygen -d web1.dc1`",
        );
        site.run(&["salt", "keygen", "-d", "web1.dc1"]).expect(0, "");
        keygen(&site, "web1", "dc1").expect(0, "PRIVATE KEY");
    }
}

#[test]
fn a_pair_that_the_old_script_cached_is_taken_over_if_it_is_the_masters() {
    let (salt, site) = site_in("master");
    site.edit_config("encrypt_with", "import_from = \"old\"\nencrypt_with");
    site.write("old/web1.dc1/pub", &public_key("old"));
    site.write("old/web1.dc1/private", "the old\nprivate half");
    salt.master().put(ACCEPTED, "web1.dc1.internal", public_key("newer"));
    assert_refused(keygen(&site, "web1", "dc1"), 1, "is not kept here");

    salt.master().put(ACCEPTED, "web1.dc1.internal", public_key("old"));
    let first = keygen(&site, "web1", "dc1").expect(0, "");
    assert_eq!(first.json()["salt_private_key"], "    the old\n    private half\n");
    std::fs::remove_dir_all(site.path("old")).unwrap();
    assert_eq!(keygen(&site, "web1", "dc1").out, first.out);
}

#[test]
fn no_key_is_made_while_its_copy_could_not_be_kept() {
    let (salt, site) = site_in("master");
    site.edit_config("encrypt_with", "directory = \"wrap/keys\"\nencrypt_with");
    assert_refused(keygen(&site, "web1", "dc1"), 1, "set salt_keygen.directory");
    salt.serve(&site, "");
    assert_refused(
        keygen(&site, "web1", "dc1"),
        1,
        "salt_keygen.encrypt_with is not set: the OS keyring is not usable",
    );
    assert!(salt.master().keys.is_empty());
}

#[test]
fn a_copy_is_never_replaced_because_its_secret_is_wrong_or_a_removal_did_not_take() {
    let (salt, site) = site_in("master");
    let first = keygen(&site, "web1", "dc1").expect(0, "");
    site.write("wrap", "another secret");
    assert_refused(keygen(&site, "web1", "dc1"), 1, "cannot be decrypted");
    site.write("wrap", "a long and random secret");
    salt.master().twists.insert("key.delete_dict", Twist::Ignore);
    assert_refused(site.run(&["salt", "keygen", "-d", "web1.dc1"]), 1, "changed nothing");
    salt.master().keys.clear();
    assert_eq!(
        keygen(&site, "web1", "dc1").expect(0, "will wait in the queue").out,
        first.out
    );
    salt.master()
        .put(PENDING, "web1.dc1.internal", public_key("a stranger's"));
    assert_eq!(
        keygen(&site, "web1", "dc1").expect(0, "will show as a conflict").out,
        first.out
    );
}

#[test]
fn a_kept_pair_is_printed_while_the_master_cannot_be_asked_but_no_new_one_is_made() {
    for mode in ["master", "local"] {
        let (salt, site) = site_in(mode);
        let first = keygen(&site, "web1", "dc1").expect(0, "");
        salt.master().password = "changed".into();
        assert_eq!(keygen(&site, "web1", "dc1").expect(0, "was not checked").out, first.out);
        assert_refused(keygen(&site, "web2", "dc1"), 1, "");
    }
}

#[test]
fn doctor_names_what_keeps_a_pair_from_being_kept() {
    let (_salt, site) = site_in("local");
    site.run(&["doctor"]).expect(0, "encrypted under file:wrap");
    std::fs::remove_file(site.path("wrap")).unwrap();
    site.run(&["doctor"]).expect(1, "salt_keygen.encrypt_with: ");
    site.edit_config("encrypt_with", "#");
    site.run(&["doctor"])
        .expect(1, "`salt keygen` needs salt_keygen.encrypt_with");
}

#[test]
fn a_key_that_arrives_too_late_waits_and_says_so() {
    let (salt, site) = site_in("local");
    site.edit_config("[listener]", "[listener]\nexpire_after = \"1s\"");
    let ours = public_half(&keygen(&site, "web1", "dc1"));
    let late = jiff::Timestamp::now() + jiff::SignedDuration::from_secs(1);
    wait_until("it is too late", || jiff::Timestamp::now() > late);
    salt.master().put(PENDING, "web1.dc1.internal", ours);
    assert_contains(
        record_of(&site, "web1.dc1.internal")["auto_approval"].as_str().unwrap(),
        "more than 1s ago",
    );
}

#[test]
fn a_key_whose_private_half_was_lost_on_the_way_is_taken_back() {
    let (salt, site) = site_in("master");
    salt.master().twists.insert("key.gen_accept", Twist::LoseReply);
    assert_refused(keygen(&site, "web1", "dc1"), 1, "502");
    assert!(salt.master().keys.is_empty());
}

#[test]
fn a_bad_query_says_what_is_wanted() {
    let (_salt, site) = site_in("master");
    for (query, wanted) in [
        ("", "not JSON"),
        ("[]", "no text for `host`"),
        (r#"{"host": "a", "site": 1}"#, "`site`"),
    ] {
        assert_refused(site.run_with_input(&["salt", "keygen"], query), 2, wanted);
    }
    assert_refused(
        site.run(&["--read-only", "salt", "keygen", "-d", "a.b"]),
        1,
        "read-only",
    );
}

#[test]
fn the_engine_accepts_exactly_the_key_that_was_made_here_and_not_again_once_someone_has_deleted_it() {
    let (salt, site) = site_in("local");
    let [ours, _, dropped] = ["web1", "web2", "web3"].map(|host| public_half(&keygen(&site, host, "dc1")));
    site.run(&["salt", "keygen", "-d", "web3.dc1"]).expect(0, "");
    salt.master().put(PENDING, "web2.dc1.internal", ours.as_str());
    salt.master().put(PENDING, "web3.dc1.internal", dropped);
    salt.master().put(PENDING, "web1.dc1.internal", ours.trim_end());
    let _server = site.serve();
    let done = site.wait_for(
        record_of(&site, "web1.dc1.internal")["id"].as_str().unwrap(),
        "state",
        "done",
    );
    assert_eq!(
        done["auto_approval"],
        "approved automatically: tester made this key for it"
    );

    assert_eq!(
        record_of(&site, "web2.dc1.internal")["warnings"][0]["code"],
        "name_taken"
    );

    // Deleted once when accepted and once more when pending, it comes back with no warning.
    salt.master().keys.remove(&(ACCEPTED, "web1.dc1.internal".into()));
    assert_eq!(public_half(&keygen(&site, "web1", "dc1")), ours);
    let comes_back = |before: &serde_json::Value| {
        salt.master().put(PENDING, "web1.dc1.internal", ours.as_str());
        eventually(|| {
            Some(record_of(&site, "web1.dc1.internal"))
                .filter(|row| row["previous"] == before["id"])
                .ok_or("no new record".into())
        })
    };
    let second = comes_back(&done);
    assert_eq!(second["warnings"][0]["code"], "seen_before");
    salt.master().keys.remove(&(PENDING, "web1.dc1.internal".into()));
    site.wait_for(second["id"].as_str().unwrap(), "state", "expired");
    comes_back(&second);
    let polls = || salt.master().calls_of("key.list_all").len();
    let later = polls() + 2;
    wait_until("the engine has been through it", || polls() >= later);
    assert_eq!(salt.master().ids(PENDING).len(), 3);
}

#[test]
fn the_template_names_the_master_and_the_domain_and_takes_a_hosts_overrides() {
    let site = Site::new("[salt_keygen]\ndomain = \"corp.example\"");
    site.run(&["snippet", "salt"]).expect(2, "--master");
    site.write("cloud-config-web.tpl", "packages: [nginx]\r\n");
    let template = |host| {
        site.run(&["snippet", "salt", "--master", "salt.example", "--host", host])
            .expect(0, "")
            .out
    };
    assert_contains(
        &template("db1"),
        "master: \"salt.example\"\n    id: ${hostname}.${site}.corp.example\n",
    );
    assert_eq!(template("web12"), template("db1") + "packages: [nginx]\n");
}

#[test]
fn the_template_leaves_the_first_run_to_a_type_wherever_one_will_run() {
    for (mode, types, runs_itself) in [("local", WEB, false), ("local", "", true), ("master", WEB, true)] {
        let (_salt, site) = site_with_salt(&format!("[salt_keygen]\nmode = \"{mode}\"\n{types}"));
        let startup_states = if runs_itself {
            "    startup_states: highstate\n"
        } else {
            ""
        };
        site.run(&["snippet", "salt"])
            .expect(0, &format!("log_level_logfile: info\n{startup_states}  grains:"));
    }
}

#[test]
fn doctor_warns_that_keygen_would_fail_where_there_is_no_keyring() {
    let (_salt, site) = site_with_salt("");
    let findings = site.json(&["doctor"]);
    let keyring = findings
        .as_array()
        .unwrap()
        .iter()
        .find(|finding| finding["check"] == "keyring")
        .unwrap();
    assert_eq!(keyring["status"], "warning");
    assert_contains(keyring["message"].as_str().unwrap(), "needs salt_keygen.encrypt_with");
}
