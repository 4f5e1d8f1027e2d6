//! Which of this machine's interfaces reaches the listener. The kernel is asked by connecting, so no default route
//! is needed.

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
    pub ip: IpAddr,
    /// Loopback and tunnels have none.
    pub mac: Option<Mac>,
}

fn mac_of(ip: IpAddr) -> Option<Mac> {
    let interfaces = NetworkInterface::show().ok().filter(|_| !ip.is_loopback())?;
    let holder = interfaces
        .iter()
        .find(|interface| interface.addr.iter().any(|address| address.ip() == ip))?;
    // An alias such as eth0:1 has the MAC of eth0.
    let device = holder.name.split(':').next()?;
    let named = interfaces.iter().filter(|interface| interface.name == device);
    let listed = std::iter::once(holder)
        .chain(named)
        .find_map(|interface| interface.mac_addr.as_deref())?;
    // That list stops at six octets, which are the same on many InfiniBand ports. Linux has all twenty in a file.
    let whole = std::fs::read_to_string(format!("/sys/class/net/{device}/address")).ok();
    whole
        .as_deref()
        .filter(|whole| whole.starts_with(listed))
        .unwrap_or(listed)
        .parse()
        .ok()
}

async fn source_for(listener: SocketAddr) -> std::io::Result<IpAddr> {
    let stream = timeout(CONNECT_TIMEOUT, TcpStream::connect(listener)).await??;
    Ok(stream.local_addr()?.ip().to_canonical())
}

/// Every failure here may pass: at boot, names, leases and routes come up in any order.
pub async fn find(url: &BaseUrl) -> Result<Route> {
    let unreachable = |why: String| {
        Problem::unavailable(format!(
            "cannot reach {url} ({why}); check its address and that it is up"
        ))
    };
    let (host, port) = (
        url.url().host_str().unwrap_or_default(),
        url.url().port_or_known_default().unwrap_or(443),
    );
    let mut why = "its name has no address".to_owned();
    for listener in lookup_host(format!("{host}:{port}"))
        .await
        .map_err(|error| unreachable(error.to_string()))?
    {
        why = match source_for(listener).await {
            Ok(ip) => match address::unfit_target(ip, true) {
                None => {
                    return Ok(Route {
                        listener,
                        ip,
                        mac: mac_of(ip),
                    });
                }
                Some(unfit) => format!("this machine's address {ip} is {unfit}"),
            },
            Err(error) => error.to_string(),
        };
    }
    Err(unreachable(why))
}
