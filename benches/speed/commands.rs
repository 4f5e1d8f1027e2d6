//! Commands against a real AWX, beside awxkit and the bare requests.

use std::collections::BTreeMap;
use std::process::Command;
use std::time::Duration;

use jiff::Timestamp;
use reqwest::Method;
use serde_json::{Value, json};

use crate::fixture::{RealAwx, route};
use crate::measure::{in_turns, median, millis, note, report_faster, report_within, timed};
use crate::support::site::{Site, client_at, finish, send};
use crate::support::{column, eventually};

pub const TEMPLATE: &str = "Benchmark";
/// A full first page, for hostgate and for the peers alike.
const PAST_JOBS: usize = 25;
const MANY_HOSTS: usize = 2000;
const PURGED_HOSTS: usize = 50;

/// Our own organization on the controller. Everything is measured as the same ordinary user.
pub struct Controller {
    pub awx: RealAwx,
    pub template: Value,
    pub site: Site,
}

impl Controller {
    pub fn set_up() -> Self {
        let awx = RealAwx::set_up();
        let template = awx.add_template(TEMPLATE, "provision.yml", json!({}));
        let site = awx.site(&format!("[types.RHEL]\ntemplate = \"{TEMPLATE}\""));
        let controller = Self { awx, template, site };
        (0..PAST_JOBS).for_each(|_| drop(controller.awx.launch(&controller.template, "nobody", json!({}))));
        controller.settle();
        controller
    }

    /// Waits until no job competes for the machine.
    pub fn settle(&self) {
        let active = format!(
            "unified_jobs/?unified_job_template={}&status__in=new,pending,waiting,running",
            self.template["id"]
        );
        eventually(|| {
            if self.awx.get(&active)["count"] == 0 {
                Ok(())
            } else {
                Err("jobs are still active".to_owned())
            }
        });
        std::thread::sleep(Duration::from_secs(2));
    }

    /// A peer's path, and an environment that logs it in at `url`.
    pub fn peer(&self, name: &str, url: &str) -> (String, BTreeMap<String, String>) {
        let folder = std::env::var("HOSTGATE_LIVE_CACHE").expect("benches/run installs the peers");
        let (token, mut env) = (self.site.read("awx-token"), self.site.env.clone());
        let login = [
            ("CONTROLLER_HOST", url),
            ("CONTROLLER_OAUTH_TOKEN", &token),
            ("AWX_HOST", url),
            ("AWX_TOKEN", &token),
        ];
        env.extend(login.map(|(name, value)| (name.to_owned(), value.to_owned())));
        (format!("{folder}/{name}/bin/{name}"), env)
    }

    fn awxkit(&self, args: &[&str], wanted: &str) -> Duration {
        let (program, env) = self.peer("awx", &self.awx.url);
        timed(|| drop(finish(Command::new(program).args(args).env_clear().envs(env), "").expect(0, wanted)))
    }

    fn hostgate(&self, args: &[&str], wanted: &str) -> Duration {
        timed(|| drop(self.site.run(args).expect(0, wanted)))
    }

    /// One request from this process, with no program to start.
    pub fn bare(&self, method: Method, route: &str, body: Option<Value>) -> Duration {
        let request = client_at("127.0.0.1")
            .request(method, format!("{}/api/v2/{route}", self.awx.url))
            .bearer_auth(self.site.read("awx-token"));
        timed(|| assert!(send(body.iter().fold(request, |request, body| request.json(body))).0 < 300))
    }

    /// Returns their ids.
    fn add_hosts(&self, inventory: &Value, prefix: &str, count: usize) -> Vec<String> {
        let host =
            |number| json!({"name": format!("{prefix}{number:04}"), "variables": r#"{"ansible_host": "127.0.0.1"}"#});
        let hosts: Vec<Value> = (0..count).map(host).collect();
        let create = |some| {
            self.awx.post(
                "bulk/host_create/",
                json!({"inventory": inventory["id"], "hosts": some}),
            )
        };
        hosts
            .chunks(100)
            .flat_map(|some| column(&create(some)["hosts"], "id"))
            .collect()
    }
}

fn jobs(controller: &Controller) {
    let (ours, bare) = in_turns(
        9,
        || controller.hostgate(&["jobs"], TEMPLATE),
        || controller.bare(Method::GET, "jobs/", None),
    );
    report_within("jobs, no engine running", ours, "bare request", bare, 1.2);
    let same = "unified_jobs/?not__launch_type=sync&order_by=-finished&page_size=20&count_disabled=1";
    note(
        "  hostgate's own request, bare",
        millis(median((0..5).map(|_| controller.bare(Method::GET, same, None)))),
    );
    note(
        "  awx jobs list",
        millis(median((0..3).map(|_| controller.awxkit(&["jobs", "list"], TEMPLATE)))),
    );
}

pub fn approval(controller: &Controller) {
    let (site, awx) = (&controller.site, &controller.awx);
    let (server, token, mut ours_so_far, mut bare_so_far) = (site.serve(), site.token(&["rack"]), 0, 0);
    let ours = || {
        ours_so_far += 1;
        let id = server.call(&token, "RHEL", ours_so_far);
        // An operator takes a moment too, in which the call's notices are looked up.
        std::thread::sleep(Duration::from_secs(2));
        let started = Timestamp::now();
        site.run(&["approve", &id]).expect(0, "queued");
        // Asking sooner would take the processor from what is measured.
        std::thread::sleep(Duration::from_secs(2));
        let timeline = site.wait_for(&id, "cleanup", "removed")["timeline"].take();
        let launch = timeline
            .as_array()
            .unwrap()
            .iter()
            .find(|entry| entry["action"] == "launch")
            .unwrap();
        controller.settle();
        launch["at"]
            .as_str()
            .unwrap()
            .parse::<Timestamp>()
            .unwrap()
            .duration_since(started)
            .unsigned_abs()
    };
    let bare = || {
        bare_so_far += 1;
        let name = format!("bare{bare_so_far}");
        let host = json!({"name": name, "variables": r#"{"ansible_host": "127.0.0.1"}"#});
        let launch = json!({"limit": name, "inventory": awx.inventory["id"], "extra_vars": {"server_type": "RHEL"}});
        let took = controller.bare(Method::POST, &route(&awx.inventory, "hosts/"), Some(host))
            + controller.bare(Method::POST, &route(&controller.template, "launch/"), Some(launch));
        controller.settle();
        took
    };
    let (ours, bare) = in_turns(7, ours, bare);
    report_within("approval to job created", ours, "bare add and launch", bare, 1.25);
}

/// The requests of a purge: it lists hosts and active jobs, reads and deletes one host, and then all the others.
fn bare_purge(controller: &Controller) -> Duration {
    let inventory = &controller.awx.inventory;
    let ids = controller.add_hosts(inventory, "prov_", PURGED_HOSTS);
    let (first, others) = ids.split_first().unwrap();
    let list = |filter: String| {
        controller.bare(
            Method::GET,
            &route(inventory, &format!("hosts/?page_size=200&{filter}")),
            None,
        )
    };
    let active = "unified_jobs/?status__in=new,pending,waiting,running";

    list("name__startswith=prov_".into())
        + controller.bare(Method::GET, active, None)
        + list(format!("id__in={first}"))
        + controller.bare(Method::DELETE, &format!("hosts/{first}/"), None)
        + list(format!("id__in={}", others.join(",")))
        + controller.bare(Method::POST, "bulk/host_delete/", Some(json!({"hosts": others})))
}

fn purge(controller: &Controller) {
    let awx = &controller.awx;
    let ours = || {
        controller.add_hosts(&awx.inventory, "prov_", PURGED_HOSTS);
        let took = controller.hostgate(&["purge", "--older-than", "0s", "--yes"], "removed");
        assert!(!awx.host_names().iter().any(|name| name.starts_with("prov_")));
        took
    };
    let (ours, bare) = in_turns(3, ours, || bare_purge(controller));
    report_within("purge 50 hosts", ours, "its requests, bare", bare, 1.25);

    let ids = controller.add_hosts(&awx.inventory, "prov_", PURGED_HOSTS);
    let theirs = ids
        .iter()
        .map(|id| controller.awxkit(&["hosts", "delete", id], ""))
        .sum();
    report_faster("  the same", ours, "50 awx hosts delete", theirs, 15.0);
}

fn hosts(controller: &Controller) {
    let inventory = controller.awx.add_inventory("Fleet");
    controller.awx.grant(&inventory, "read");
    let ids = controller.add_hosts(&inventory, "node", MANY_HOSTS);
    controller.settle();
    let script = route(&inventory, "script/?hostvars=1&towervars=1&all=1");
    let (ours, bare) = in_turns(
        7,
        || controller.hostgate(&["hosts", "Fleet"], "node1999"),
        || controller.bare(Method::GET, &script, None),
    );
    let theirs = controller.awxkit(
        &["hosts", "list", "--all", "--inventory", &inventory["id"].to_string()],
        "node1999",
    );
    report_faster("hosts, 2,000 of them", ours, "awx hosts list --all", theirs, 50.0);
    note("  the script/ route", millis(bare));
    // Deleting the inventory whole would keep the controller busy long after the run.
    ids.chunks(250)
        .for_each(|some| drop(controller.awx.post("bulk/host_delete/", json!({"hosts": some}))));
}

pub fn run(controller: &Controller) {
    jobs(controller);
    purge(controller);
    hosts(controller);
}
