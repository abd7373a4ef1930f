//! Keeps a direct fetch of other people's URLs away from this machine and its network.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use url::{Host, Url};

use crate::error::{Error, ErrorKind};

/// Which addresses a direct fetch may connect to. It is checked after name resolution and on every redirect.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Reach {
    /// Any address. Right when the URLs are your own.
    #[default]
    Anywhere,
    /// Public addresses, and the listed others. Loopback, private and link-local ones are refused.
    Public(Vec<IpAddr>),
}

impl Reach {
    fn check(&self, address: IpAddr) -> Result<(), Error> {
        let address = address.to_canonical();
        match self {
            Reach::Public(allowed) if !is_public(address) && !allowed.contains(&address) => {
                let why = format!(
                    "{address} is not a public address; a direct fetch goes there only if it is allowed"
                );
                Err(Error::unsent(ErrorKind::Request, "PRIVATE_ADDRESS", why))
            }
            _ => Ok(()),
        }
    }

    /// An address written in the URL never meets the resolver, so it is checked here.
    pub(super) fn check_url(&self, url: &Url) -> Result<(), Error> {
        match literal_address(url) {
            Some(address) => self.check(address),
            None => Ok(()),
        }
    }
}

fn literal_address(url: &Url) -> Option<IpAddr> {
    match url.host()? {
        Host::Ipv4(address) => Some(address.into()),
        Host::Ipv6(address) => Some(address.into()),
        Host::Domain(_) => None,
    }
}

pub(super) fn is_loopback(url: &Url) -> bool {
    url.host_str() == Some("localhost")
        || literal_address(url).is_some_and(|ip| ip.to_canonical().is_loopback())
}

fn is_public(address: IpAddr) -> bool {
    match address {
        IpAddr::V4(v4) => {
            let reserved = matches!(
                v4.octets(),
                [0 | 224.., ..] | [100, 64..128, ..] | [192, 0, 0, _] | [198, 18..20, ..]
            );
            !(reserved
                || v4.is_loopback()
                || v4.is_private()
                || v4.is_link_local()
                || v4.is_documentation())
        }
        IpAddr::V6(v6) => match v6.segments() {
            // NAT64 and 6to4 addresses lead to the IPv4 address inside them.
            [0x64, 0xff9b, 0, 0, 0, 0, high, low] | [0x2002, high, low, ..] => {
                is_public(Ipv4Addr::from(u32::from(high) << 16 | u32::from(low)).into())
            }
            [0x2001, 0 | 0xdb8, ..] => false,
            [first, ..] => (0x2000..0x4000).contains(&first),
        },
    }
}

/// Hands the connector only addresses that passed, so a name cannot change its mind between check and use.
pub(super) struct Resolver(pub Reach);

impl Resolve for Resolver {
    fn resolve(&self, name: Name) -> Resolving {
        let reach = self.0.clone();
        Box::pin(async move {
            let found: Vec<SocketAddr> =
                tokio::net::lookup_host((name.as_str(), 0)).await?.collect();
            let (allowed, refused): (Vec<_>, Vec<_>) =
                found.into_iter().partition(|a| reach.check(a.ip()).is_ok());
            if allowed.is_empty()
                && let Some(first) = refused.first()
            {
                reach.check(first.ip())?;
            }
            Ok(Box::new(allowed.into_iter()) as Addrs)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn allows(reach: &Reach, host: &str) -> bool {
        reach
            .check_url(&format!("http://{host}/").parse().unwrap())
            .is_ok()
    }

    #[test]
    fn only_public_addresses_pass() {
        let public = Reach::Public(Vec::new());
        let refused = "127.0.0.1 127.1 2130706433 0x7f.0.0.1 0.0.0.0 10.1.2.3 172.16.0.1 192.168.1.1 169.254.169.254 \
            100.64.0.1 198.18.0.1 224.0.0.1 255.255.255.255 [::1] [::] [fe80::1] [fd00::1] [ff02::1] \
            [::ffff:127.0.0.1] [::127.0.0.1] [64:ff9b::a00:1] [2002:7f00:1::]";
        for host in refused.split_whitespace() {
            assert!(!allows(&public, host), "{host}");
            assert!(allows(&Reach::Anywhere, host));
        }
        for host in "93.184.216.34 172.32.0.1 100.128.0.1 [2606:2800::1] [64:ff9b::5db8:d822]"
            .split_whitespace()
        {
            assert!(allows(&public, host), "{host}");
        }
    }

    #[test]
    fn a_listed_address_passes_and_its_neighbour_does_not() {
        let reach = Reach::Public(vec!["127.0.0.2".parse().unwrap()]);
        assert!(allows(&reach, "127.0.0.2") && !allows(&reach, "127.0.0.1"));
    }
}
