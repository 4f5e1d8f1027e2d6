//! Finds which of this machine's interfaces reaches the listener.
//!
//! It asks the kernel by connecting, so the machine needs no default route.

use std::io;
use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use network_interface::{NetworkInterface, NetworkInterfaceConfig};
use tokio::net::{TcpStream, lookup_host};
use tokio::time::timeout;

use crate::config::values::BaseUrl;
use crate::domain::mac::Mac;
use crate::domain::{Problem, Result, address};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

pub struct Route {
    /// The one of the listener's addresses that answered.
    pub listener: SocketAddr,
    /// This machine's address on the way there.
    pub ip: IpAddr,
    /// Loopback and tunnels have none.
    pub mac: Option<Mac>,
}

#[derive(Debug, thiserror::Error)]
enum RouteError {
    #[error("its name has no address")]
    NoAddress,

    #[error("this machine's address {ip} is {why}")]
    UnfitAddress { ip: IpAddr, why: &'static str },

    #[error(transparent)]
    Io(#[from] io::Error),
}

fn mac_of(ip: IpAddr) -> Option<Mac> {
    if ip.is_loopback() {
        return None;
    }

    let interfaces = NetworkInterface::show().ok()?;
    let has_ip = |interface: &&NetworkInterface| interface.addr.iter().any(|address| address.ip() == ip);
    let holder = interfaces.iter().find(has_ip)?;

    // An alias such as eth0:1 has the MAC of eth0.
    let device = holder.name.split(':').next()?;
    let of_device = interfaces.iter().filter(|interface| interface.name == device);
    let listed = std::iter::once(holder)
        .chain(of_device)
        .find_map(|interface| interface.mac_addr.as_deref())?;

    // The listed MAC stops at six octets, which are the same on many InfiniBand ports. Linux has all twenty in a file.
    match std::fs::read_to_string(format!("/sys/class/net/{device}/address")) {
        Ok(whole) if whole.starts_with(listed) => whole.parse().ok(),
        _ => listed.parse().ok(),
    }
}

/// Of the ports that have an address. Bridges and tunnels of containers are left out where Linux tells them apart, since
/// machines often share their MACs.
pub fn own_macs() -> Vec<Mac> {
    let is_port = |interface: &NetworkInterface| {
        !std::path::Path::new("/sys/devices/virtual/net")
            .join(&interface.name)
            .exists()
    };
    let ports = NetworkInterface::show().unwrap_or_default().into_iter().filter(is_port);
    let mut macs = Vec::from_iter(ports.filter_map(|port| port.addr.iter().find_map(|address| mac_of(address.ip()))));
    macs.dedup();
    macs
}

async fn route_to(listener: SocketAddr) -> Result<Route, RouteError> {
    let connected = timeout(CONNECT_TIMEOUT, TcpStream::connect(listener)).await;
    let stream = connected.map_err(io::Error::from)??;
    let ip = stream.local_addr()?.ip().to_canonical();
    drop(stream);

    if let Some(why) = address::unfit_target(ip, true) {
        return Err(RouteError::UnfitAddress { ip, why });
    }
    Ok(Route {
        listener,
        ip,
        mac: mac_of(ip),
    })
}

/// Tries the listener's addresses in turn. If none works, the error is that of the last one.
async fn first_route(url: &BaseUrl) -> Result<Route, RouteError> {
    let host = url.url().host_str().unwrap_or_default();
    let port = url.url().port_or_known_default().unwrap_or(443);

    let mut last_error = RouteError::NoAddress;
    for listener in lookup_host(format!("{host}:{port}")).await? {
        match route_to(listener).await {
            Ok(route) => return Ok(route),
            Err(error) => last_error = error,
        }
    }
    Err(last_error)
}

/// Every failure here is worth a retry, since names, leases and routes come up in any order at boot.
pub async fn find(url: &BaseUrl) -> Result<Route> {
    first_route(url).await.map_err(|error| {
        let message = format!("cannot reach {url} ({error}); check its address and that it is up");
        Problem::unavailable(message).caused_by(error)
    })
}
