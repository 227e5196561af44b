//! Where a request came from.

use std::net::{IpAddr, SocketAddr};

use ipnet::{IpNet, Ipv6Net};

/// An address or a range, such as `10.0.0.0/8`.
pub fn range(text: &str) -> Option<IpNet> {
    text.parse().ok().or_else(|| text.parse::<IpAddr>().ok().map(IpNet::from))
}

/// Follows `X-Forwarded-For` from the right, for as long as the sender is a trusted proxy. Anyone can write the rest.
pub fn client_address<'a>(
    peer: IpAddr,
    forwarded: impl DoubleEndedIterator<Item = &'a str>,
    trusted: &[String],
) -> IpAddr {
    let is_trusted =
        |address| trusted.iter().filter_map(|text| range(text)).any(|range| range.contains(&address));
    let mut hops = forwarded.rev().flat_map(|header| header.rsplit(',')).map(str::trim);
    let mut address = peer.to_canonical();
    while is_trusted(address) {
        let parse = |hop: &str| hop.parse().ok().or_else(|| Some(hop.parse::<SocketAddr>().ok()?.ip()));
        let Some(hop) = hops.next().and_then(parse) else { break };
        address = hop.to_canonical();
    }
    address
}

/// One subscriber has a whole IPv6 /64 to choose from.
pub fn household(address: IpAddr) -> IpAddr {
    match address {
        IpAddr::V6(full) => Ipv6Net::new(full, 64).map_or(address, |range| range.network().into()),
        IpAddr::V4(_) => address,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_trusted_proxies_are_believed() {
        let trusted = ["10.0.0.0/8".to_owned()];
        for (peer, headers, client) in [
            ("192.0.2.1", &["198.51.100.7"][..], "192.0.2.1"),
            ("10.0.0.1", &["203.0.113.9, 198.51.100.7, 10.0.0.2"], "198.51.100.7"),
            ("::ffff:10.0.0.1", &["203.0.113.9", "198.51.100.7:4711"], "198.51.100.7"),
            ("10.0.0.1", &["203.0.113.9, unknown"], "10.0.0.1"),
        ] {
            assert_eq!(
                client_address(peer.parse().unwrap(), headers.iter().copied(), &trusted).to_string(),
                client
            );
        }
    }
}
