//! Names with several addresses, or with none, on real loopback sockets.

use std::io;
use std::net::{Ipv6Addr, SocketAddr};

use reqwest::ClientBuilder;
use reqwest::dns::{Name, Resolve, Resolving};
use surefetch_sandbox::replay::{Act, Replay};

use super::*;
use crate::transport::{Http, HttpOptions, Peer, Url};

async fn fetch_from_name(port: u16, resolve: impl Fn(ClientBuilder) -> ClientBuilder) -> Error {
    let base: Url = format!("http://api.test:{port}/v1/").parse().unwrap();
    let options = HttpOptions {
        max_body: 1000,
        proxy: None,
        root_certificates: Vec::new(),
    };
    let builder = resolve(reqwest::Client::builder().no_proxy());
    let http = Http::with_builder(builder, Peer::Provider(&base), secs(10.0), &options).unwrap();
    let account = Account::new(Provider::ZENROWS, "key").base_url(base);
    let client = Client::builder(account)
        .retry_max_wait(Duration::from_millis(1))
        .transport(http)
        .build()
        .unwrap();
    client.fetch("https://shop.example/").await.unwrap_err()
}

fn both(builder: ClientBuilder) -> ClientBuilder {
    builder.resolve_to_addrs(
        "api.test",
        &[
            SocketAddr::from((Ipv6Addr::LOCALHOST, 0)),
            ([127, 0, 0, 1], 0).into(),
        ],
    )
}

#[tokio::test]
async fn a_name_refused_on_every_address_was_not_sent() {
    let closed = tokio::net::TcpSocket::new_v4().unwrap();
    closed.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let error = fetch_from_name(closed.local_addr().unwrap().port(), both).await;
    assert_eq!(
        (error.kind(), error.receipt().attempts, error.is_free()),
        (ErrorKind::Network, 3, true)
    );
}

#[tokio::test]
async fn one_address_that_got_as_far_as_sending_makes_it_unconfirmed() {
    let server = Replay::start([Act::close()]).await.unwrap();
    let error = fetch_from_name(server.url().parse::<Url>().unwrap().port().unwrap(), both).await;
    assert_eq!(
        (error.kind(), server.seen().len()),
        (ErrorKind::Unconfirmed, 1)
    );
}

#[tokio::test]
async fn a_failing_resolver_sent_nothing() {
    struct Failing;
    impl Resolve for Failing {
        fn resolve(&self, _: Name) -> Resolving {
            Box::pin(async { Err(io::Error::other("temporary failure in name resolution").into()) })
        }
    }
    let error = fetch_from_name(80, |builder| builder.dns_resolver(Failing)).await;
    assert_eq!(
        (error.kind(), error.receipt().attempts),
        (ErrorKind::Network, 3)
    );
    assert!(error.message().contains("name resolution"));
}
