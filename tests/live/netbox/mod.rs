//! A list that follows a real NetBox. It is one test, since NetBox takes long to start.

use reqwest::Method;
use serde_json::{Value, json};

use crate::programs::{Daemon, installed, program, source};
use crate::support::ports::free_port;
use crate::support::rack::{self, ARRIVING, ORDERED, RULE};
use crate::support::rig::{Rig, row, text};
use crate::support::site::{Site, client_at, machine, send};
use crate::support::{column, eventually, wait_until};

const WEB: &str = "[types.web]\ncommand = [\"true\"]\nhandover = { inventory = \"local:fleet\" }\n";

struct Netbox {
    url: String,
    token: String,
    server: Daemon,
    _folder: Site,
}

impl Drop for Netbox {
    /// The script stops its servers once its input ends.
    fn drop(&mut self) {
        drop(self.server.0.stdin.take());
        let _ = self.server.0.wait();
    }
}

impl Netbox {
    fn start() -> Self {
        let folder = Site::without_config();
        let port = free_port("127.0.0.1");
        let mut command = program(&folder, source("tests/live/netbox/server"));
        command.arg(installed("")).arg(folder.root()).arg(port.to_string());
        let server = Daemon::start(&folder, &mut command, "server.log");

        let url = format!("http://127.0.0.1:{port}");
        eventually(|| {
            let answer = client_at("127.0.0.1").get(format!("{url}/api/")).send();
            answer.map_err(|_| folder.read("server.log") + &folder.read("netbox.log"))
        });
        Self {
            url,
            token: folder.read("token"),
            server,
            _folder: folder,
        }
    }

    #[track_caller]
    fn ask(&self, method: Method, route: &str, body: Value) -> Value {
        let request = client_at("127.0.0.1").request(method, format!("{}/api/{route}", self.url));
        let (status, answer) = send(request.bearer_auth(&self.token).json(&body));
        assert!(status < 300, "{route}: {status} {answer}");
        answer
    }

    #[track_caller]
    fn post(&self, route: &str, body: Value) -> Value {
        self.ask(Method::POST, route, body)
    }

    /// Returns its id.
    fn add_named(&self, route: &str, name: &str) -> Value {
        self.post(route, json!({"name": name, "slug": name}))["id"].clone()
    }

    /// A token that may only read.
    fn read_only_token(&self) -> String {
        let made = self.post("users/tokens/", json!({"user": 1, "write_enabled": false}));
        format!("nbt_{}.{}", text(&made["key"]), text(&made["token"]))
    }

    fn add_macs(&self, interfaces: &Value, kind: &str, macs: impl Iterator<Item = String>) {
        let assign = |(interface, mac): (&Value, String)| json!({"mac_address": mac, "assigned_object_type": kind, "assigned_object_id": interface["id"]});
        self.post(
            "dcim/mac-addresses/",
            interfaces.as_array().unwrap().iter().zip(macs).map(assign).collect(),
        );
    }

    /// The order is planned in dc1. One more device is planned in dc2, where there is a virtual machine too.
    fn plan_order(&self) {
        let sites = ["dc1", "dc2"].map(|name| self.add_named("dcim/sites/", name));
        let role = self.add_named("dcim/device-roles/", "server");
        let maker = self.add_named("dcim/manufacturers/", "dell");
        let model = self.post(
            "dcim/device-types/",
            json!({"manufacturer": maker, "model": "R650", "slug": "r650"}),
        );

        let device = |number: u16| {
            json!({
                "name": rack::name(number), "serial": rack::serial(number), "status": "planned", "role": role,
                "device_type": model["id"], "site": sites[usize::from(number > ORDERED)],
            })
        };
        let devices = self.post("dcim/devices/", (1..=ORDERED + 1).map(device).collect());
        let port = |device: &Value| json!({"device": device["id"], "name": "eth0", "type": "1000base-t"});
        let ports = self.post(
            "dcim/interfaces/",
            devices.as_array().unwrap().iter().map(port).collect(),
        );
        self.add_macs(&ports, "dcim.interface", (1..).map(|number| machine(number).mac));

        let management =
            json!([{"device": devices[0]["id"], "name": "idrac", "type": "1000base-t", "mgmt_only": true}]);
        self.add_macs(
            &self.post("dcim/interfaces/", management),
            "dcim.interface",
            [machine(999).mac].into_iter(),
        );

        let guest = self.post(
            "virtualization/virtual-machines/",
            json!({"name": "guest", "status": "planned", "site": sites[1]}),
        );
        let adapter = self.post(
            "virtualization/interfaces/",
            json!([{"virtual_machine": guest["id"], "name": "eth0"}]),
        );
        self.add_macs(&adapter, "virtualization.vminterface", [machine(300).mac].into_iter());
    }

    fn active(&self, route: &str) -> Value {
        self.ask(
            Method::GET,
            &format!("{route}?status=active&brief=1&limit=1"),
            json!({}),
        )["count"]
            .clone()
    }

    fn table(&self, list: &str, site: &str) -> String {
        format!(
            "\n[expected.{list}]\nnetbox = \"{}\"\ntoken = \"file:netbox-token\"\ntype = \"web\"\n\
             filter = {{ status = \"planned\", site = \"{site}\" }}\non_done = {{ status = \"active\" }}\n",
            self.url
        )
    }
}

#[track_caller]
fn wait_for_rows(site: &Site, list: &str, count: usize) -> Value {
    eventually(|| {
        let ran = site.run(&["expected", "--list", list, "--json"]);
        Some(ran.json())
            .filter(|rows| column(rows, "id").len() == count)
            .ok_or(ran.err)
    })
}

#[test]
fn a_rack_goes_from_netbox_to_the_fleet_and_its_devices_end_as_active() {
    let netbox = Netbox::start();
    netbox.plan_order();
    let site = Site::new(&format!("{WEB}{RULE}{}", netbox.table("order", "dc1")));
    site.write("netbox-token", "nbt_wrongwrongwr.wrong");
    site.run(&["doctor"]).expect(1, "Invalid v2 token");
    site.write("netbox-token", &netbox.read_only_token());
    site.run(&["doctor"])
        .expect(1, "gives 40 rows")
        .expect(1, "`on_done` would fail");

    let mut rig = Rig::new(site);
    let rows = wait_for_rows(&rig, "order", ORDERED.into());
    assert_eq!(
        row(&rows, "name", "node01")["macs"],
        json!([machine(1).mac]),
        "with no management port"
    );
    rack::arrive(&rig);
    assert_eq!(
        column(&rig.json(&["hosts", "local:fleet"]), "name"),
        Vec::from_iter((1..=ARRIVING).map(rack::name))
    );

    // The write-backs are still owed after a kill.
    assert_eq!(netbox.active("dcim/devices/"), 0);
    rig.crash();
    rig.write("netbox-token", &netbox.token);
    rig.restart();
    wait_until("the devices are active", || netbox.active("dcim/devices/") == ARRIVING);

    rig.write(
        "config.toml",
        &(rig.read("config.toml") + &netbox.table("others", "dc2")),
    );
    assert_eq!(column(&wait_for_rows(&rig, "others", 2), "name"), ["node41", "guest"]);
    // A reading during the write-backs may have found the list changing, and that alert lasts until the next one.
    eventually(|| {
        Some(rig.run(&["doctor"]))
            .filter(|ran| ran.code == 0)
            .ok_or("doctor finds a fault".into())
    })
    .expect(0, "may make the changes");
    rig.run(&["approve", &rack::call_with(&rig, 300, json!({})), "--wait"])
        .expect(0, "now guest");
    wait_until("the virtual machine is active", || {
        netbox.active("virtualization/virtual-machines/") == 1
    });
    rig.run(&["expected", "lists"]).expect(0, "37 of 40 arrived");
}
