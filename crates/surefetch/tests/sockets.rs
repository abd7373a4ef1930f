//! Transport failures, limits and leaks, on real loopback sockets.

use std::io::Write;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use surefetch::{Account, Builder, Client, Error, ErrorKind, Format, Provider, Reach, Request};
use surefetch_sandbox::replay::{Act, Replay};
use surefetch_sandbox::{Config, Sandbox};

const KEY: &str = "k3y-that-must-not-leak";
const URL: &str = "https://shop.example/p/7";

fn at(base: &str) -> Builder {
    Client::builder(Account::new(Provider::ZENROWS, KEY).base_url(base))
        .retry_max_wait(Duration::from_millis(1))
}

fn ok() -> Act {
    Act::answer(200, &[("x-request-credits", "1")], "page")
}

/// What a failure comes to, once it is known not to show the key.
fn summary(error: &Error) -> String {
    let answer = error
        .answer()
        .map(|answer| (answer.text(), &answer.headers));
    let sources: Vec<_> =
        std::iter::successors(std::error::Error::source(error), |cause| (*cause).source())
            .collect();
    let source_texts: Vec<_> = sources.iter().map(ToString::to_string).collect();
    assert!(!format!("{error} {error:?} {answer:?} {sources:?} {source_texts:?}").contains(KEY));
    format!(
        "{} {} {}",
        error.kind().as_str(),
        error.code(),
        error.receipt().attempts
    )
}

#[tokio::test]
async fn anything_that_breaks_after_sending_is_unconfirmed() {
    let head = "HTTP/1.1 200 OK\r\nx-request-credits: 5\r\nx-request-id: r1\r\n";
    let cut = |rest: &str| Act::SendAndClose(format!("{head}{rest}").into(), Duration::ZERO);
    let cases = [
        (Act::close(), "CONNECTION_LOST", "unknown"),
        (Act::Reset, "CONNECTION_LOST", "unknown"),
        (Act::Hang, "TIMEOUT", "unknown"),
        (
            cut("content-length: 99\r\n\r\nhalf"),
            "CONNECTION_LOST",
            "5 credits",
        ),
        (
            cut("transfer-encoding: chunked\r\n\r\n4\r\nhalf\r\n"),
            "CONNECTION_LOST",
            "5 credits",
        ),
        (
            // It begins as gzip does, and is none.
            cut("content-encoding: gzip\r\ncontent-length: 5\r\n\r\n\x1fhalf"),
            "CONNECTION_LOST",
            "5 credits",
        ),
        (
            Act::Send(format!("{head}content-length: 99\r\n\r\nhalf").into()),
            "TIMEOUT",
            "5 credits",
        ),
    ];
    let check = async |(act, code, charge)| {
        let server = Replay::start([act]).await.unwrap();
        let error = at(server.url())
            .timeout(Duration::from_secs(2))
            .build()
            .unwrap()
            .fetch(URL)
            .await
            .unwrap_err();
        assert_eq!(
            (summary(&error), server.seen().len()),
            (format!("unconfirmed {code} 1"), 1)
        );
        assert_eq!(error.receipt().charge.to_string(), charge);
    };
    join_all(cases.map(check)).await;
}

#[tokio::test]
async fn a_refused_or_slow_connection_is_retried_but_not_for_a_post() {
    let closed = tokio::net::TcpSocket::new_v4().unwrap();
    closed.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let client = at(&format!("http://{}", closed.local_addr().unwrap()))
        .build()
        .unwrap();
    assert_eq!(
        summary(&client.fetch(URL).await.unwrap_err()),
        "network CONNECT 3"
    );
    assert_eq!(
        summary(&client.post(URL, "a").await.unwrap_err()),
        "network CONNECT 1"
    );

    // The TLS handshake is never answered.
    let silent = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let client = at(&format!("https://{}", silent.local_addr().unwrap()))
        .timeout(Duration::from_secs(1))
        .build()
        .unwrap();
    assert_eq!(
        summary(&client.fetch(URL).await.unwrap_err()),
        "network CONNECT 3"
    );
}

#[tokio::test]
async fn a_bad_certificate_is_final_unless_its_root_is_given() {
    use base64::prelude::{BASE64_STANDARD, Engine};
    use tokio_rustls::rustls::ServerConfig;
    let made = rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap();
    let key = made.signing_key.serialize_der().try_into().unwrap();
    let config = ServerConfig::builder_with_provider(
        tokio_rustls::rustls::crypto::aws_lc_rs::default_provider().into(),
    )
    .with_safe_default_protocol_versions()
    .unwrap()
    .with_no_client_auth()
    .with_single_cert(vec![made.cert.der().clone()], key)
    .unwrap();
    let acceptor = tokio_rustls::TlsAcceptor::from(Arc::new(config));
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let builder = at(&format!("https://{}", listener.local_addr().unwrap()));
    let shake_hands = async || {
        acceptor
            .accept(listener.accept().await.unwrap().0)
            .await
            .is_ok()
    };

    let client = builder.clone().build().unwrap();
    let error = tokio::join!(client.fetch(URL), shake_hands())
        .0
        .unwrap_err();
    assert_eq!(
        (summary(&error).as_str(), error.is_free()),
        ("network TLS 1", true)
    );
    assert!(std::error::Error::source(&error).is_some() && error.hint().is_some());

    let pem = format!(
        "-----BEGIN CERTIFICATE-----\n{}\n-----END CERTIFICATE-----\n",
        BASE64_STANDARD.encode(made.cert.der())
    );
    let client = builder.clone().root_certificate(pem).build().unwrap();
    assert!(tokio::join!(client.fetch(URL), shake_hands()).1);
    assert!(
        builder
            .root_certificate("no PEM")
            .build()
            .unwrap_err()
            .to_string()
            .contains("`root_certificate`")
    );
}

#[tokio::test]
async fn requests_go_through_the_proxy_that_is_given() {
    let proxy = Replay::start([ok()]).await.unwrap();
    at("http://api.test/v1/")
        .proxy(proxy.url())
        .build()
        .unwrap()
        .fetch(URL)
        .await
        .unwrap();
    assert!(proxy.seen()[0].target().starts_with("http://api.test/v1/?"));
}

#[tokio::test]
async fn a_kept_alive_connection_hides_no_resend() {
    let server = Replay::start([ok(), Act::close(), ok()]).await.unwrap();
    let client = at(server.url()).build().unwrap();
    client.fetch(URL).await.unwrap();
    assert_eq!(
        summary(&client.fetch(URL).await.unwrap_err()),
        "unconfirmed CONNECTION_LOST 1"
    );
    assert_eq!(server.seen().len(), 2);
}

#[tokio::test]
async fn a_connection_that_the_server_has_closed_is_not_used() {
    let Act::Send(bytes) = ok() else {
        unreachable!()
    };
    let server = Replay::start([Act::SendAndClose(bytes, Duration::from_millis(100))])
        .await
        .unwrap();
    let client = at(server.url()).build().unwrap();
    client.fetch(URL).await.unwrap();
    tokio::time::sleep(Duration::from_millis(300)).await;
    assert_eq!(client.fetch(URL).await.unwrap().receipt.attempts, 1);
}

#[tokio::test]
async fn the_key_follows_no_redirect_and_survives_no_echo() {
    let elsewhere = Replay::start([ok()]).await.unwrap();
    let echo = format!(r#"{{"code":"AUTH003","title":"No key {KEY} in /v1/?apikey={KEY}"}}"#);
    let location = format!("{}/?apikey={KEY}", elsewhere.url());
    let server = Replay::start([
        Act::answer(307, &[("location", &location)], ""),
        Act::answer(401, &[], echo),
    ])
    .await
    .unwrap();
    let builder = at(server.url());
    assert!(!format!("{builder:?}").contains(KEY));
    let client = builder.build().unwrap();
    assert_eq!(
        summary(&client.fetch(URL).await.unwrap_err()),
        "service HTTP_307 1"
    );
    assert_eq!(
        summary(&client.fetch(URL).await.unwrap_err()),
        "account AUTH003 1"
    );
    assert!(elsewhere.seen().is_empty() && !format!("{client:?}").contains(KEY));
}

#[tokio::test]
async fn the_url_the_headers_and_the_body_arrive_unchanged() {
    let server = Replay::start([ok()]).await.unwrap();
    let (url, bytes) = (
        "https://t.example/p?a=1&js_render=true&q=x+y%20z%2F#é",
        (0..=255).collect::<Vec<u8>>(),
    );
    let request = Request::get(url)
        .header("X-Count", 123)
        .header("Accept-Encoding", "br")
        .header("Content-Type", "application/x-thing");
    at(server.url())
        .build()
        .unwrap()
        .post(request, bytes.clone())
        .await
        .unwrap();
    let seen = &server.seen()[0];
    assert_eq!(
        (
            seen.param("url").as_deref(),
            seen.param("js_render"),
            &seen.body
        ),
        (Some(url), None, &bytes)
    );
    assert_eq!(
        (seen.header("x-count"), seen.header("content-type")),
        (Some("123"), Some("application/x-thing"))
    );
    assert_eq!(
        seen.header("accept-encoding"),
        None,
        "no coding is asked for that cannot be decoded"
    );
    assert_eq!(
        seen.head.matches(KEY).count(),
        1,
        "relayed headers hold no key"
    );
}

#[tokio::test]
async fn a_body_is_decoded_whatever_its_content_encoding() {
    use async_compression::tokio::bufread::{
        BrotliEncoder, DeflateEncoder, GzipEncoder, ZlibEncoder, ZstdEncoder,
    };
    use tokio::io::{AsyncRead, AsyncReadExt};
    async fn bytes(mut encoder: impl AsyncRead + Unpin) -> Vec<u8> {
        let mut bytes = Vec::new();
        encoder.read_to_end(&mut bytes).await.unwrap();
        bytes
    }
    let page = &b"<h1>Kettle</h1>"[..];
    let (start, rest) = page.split_at(6);
    for (coding, sent) in [
        ("x-gzip", bytes(GzipEncoder::new(page)).await),
        (
            "gzip",
            [
                bytes(GzipEncoder::new(start)).await,
                bytes(GzipEncoder::new(rest)).await,
            ]
            .concat(),
        ),
        (
            "gzip",
            [bytes(GzipEncoder::new(page)).await, b"\n\0\0".into()].concat(),
        ),
        ("gzip", page.into()),
        ("deflate", bytes(ZlibEncoder::new(page)).await),
        ("deflate", bytes(DeflateEncoder::new(page)).await),
        ("br", bytes(BrotliEncoder::new(page)).await),
        ("zstd", bytes(ZstdEncoder::new(page)).await),
        (
            "br, GZIP",
            bytes(GzipEncoder::new(&bytes(BrotliEncoder::new(page)).await[..])).await,
        ),
    ] {
        let headers = [("content-encoding", coding), ("x-request-credits", "1")];
        let server = Replay::start([Act::answer(200, &headers, sent)])
            .await
            .unwrap();
        let fetched = at(server.url()).build().unwrap().fetch(URL).await.unwrap();
        assert_eq!(fetched.body.bytes, page, "{coding}");
    }
}

#[tokio::test]
async fn the_body_cap_counts_decompressed_bytes() {
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    gzip.write_all(&[b'a'; 100_000]).unwrap();
    let server = Replay::start([Act::answer(
        200,
        &[("content-encoding", "gzip"), ("x-request-credits", "1")],
        gzip.finish().unwrap(),
    )])
    .await
    .unwrap();
    assert_eq!(
        at(server.url())
            .max_body(100_000)
            .build()
            .unwrap()
            .fetch(URL)
            .await
            .unwrap()
            .body
            .bytes
            .len(),
        100_000
    );
    let error = at(server.url())
        .max_body(99_999)
        .resend_unconfirmed(true)
        .build()
        .unwrap()
        .fetch(URL)
        .await
        .unwrap_err();
    assert_eq!(
        (summary(&error).as_str(), error.receipt().charge.is_paid()),
        ("target BODY_TOO_LARGE 1", true)
    );
}

#[tokio::test]
async fn every_wire_format_agrees_with_the_sandboxs_bill() {
    for provider in Provider::ALL
        .iter()
        .filter(|provider| **provider != Provider::DIRECT)
    {
        let sandbox = Sandbox::start(Config {
            key: Some(KEY.into()),
            balance: Some(3),
            ..Config::default()
        })
        .await
        .unwrap();
        let client = |key| {
            Client::new(
                Account::new(*provider, key)
                    .identity("me")
                    .base_url(sandbox.url()),
            )
            .unwrap()
        };
        assert_eq!(
            client("wrong").fetch(URL).await.unwrap_err().kind(),
            ErrorKind::Account,
            "{provider:?}"
        );
        let client = client(KEY);
        let page = client
            .fetch(format!("{URL}?sandbox=blocked,ok"))
            .await
            .unwrap();
        assert!(page.text().contains("Café") || page.text().contains("class=\"price\""));
        assert_eq!(
            (page.receipt.attempts, page.status),
            (2, 200),
            "{provider:?}"
        );
        let missing = client
            .fetch(format!("{URL}?sandbox=404"))
            .await
            .unwrap_err();
        assert_eq!(
            (missing.status(), missing.is_free()),
            (Some(404), false),
            "{provider:?}"
        );
        match client.fetch("https://shop.example/a.pdf").await {
            Ok(pdf) => assert!(
                pdf.body.bytes.ends_with(&Vec::from_iter(0..=255)),
                "{provider:?}"
            ),
            Err(error) => assert_eq!(
                (*provider, error.code()),
                (Provider::WEB_BYPASS, "RUINED_BODY")
            ),
        }
        assert_eq!(
            client.fetch(URL).await.unwrap_err().kind(),
            ErrorKind::Account,
            "{provider:?}"
        );

        let (ours, bill) = (client.spend()[0].charged, sandbox.bill());
        assert!(
            ours.usd.is_none_or(|usd| usd == bill.usd)
                && ours
                    .credits
                    .is_none_or(|credits| credits == bill.credits.into())
        );
        assert_eq!(
            ours.is_paid(),
            !["zyte", "brightdata", "oxylabs"].contains(&provider.name()),
            "{provider:?}"
        );
    }
}

#[tokio::test]
async fn a_screenshot_is_an_image_wherever_it_is_offered() {
    let sandbox = Sandbox::start(Config::default()).await.unwrap();
    for provider in [
        "zenrows",
        "scrapingbee",
        "firecrawl",
        "zyte",
        "brightdata",
        "oxylabs",
    ] {
        let client = Client::new(
            Account::new(provider.parse().unwrap(), KEY)
                .identity("me")
                .base_url(sandbox.url()),
        )
        .unwrap();
        let body = client
            .fetch(Request::get(URL).format(Format::Screenshot))
            .await
            .unwrap()
            .body;
        assert!(
            body.bytes.starts_with(b"\x89PNG") && body.content_type.as_deref() == Some("image/png"),
            "{provider}"
        );
    }
}

#[tokio::test]
async fn a_guarded_direct_fetch_checks_addresses_names_and_redirects() {
    let inner = Replay::start([ok()]).await.unwrap();
    let guarded = |allowed: &[&str]| {
        Client::new(Account::direct(Reach::Public(
            allowed.iter().map(|ip| ip.parse().unwrap()).collect(),
        )))
        .unwrap()
    };
    for url in [
        inner.url().to_owned(),
        inner.url().replace("127.0.0.1", "localhost"),
    ] {
        assert_eq!(
            guarded(&[]).fetch(url).await.unwrap_err().code(),
            "PRIVATE_ADDRESS"
        );
    }
    let next_door = inner.url().replace("127.0.0.1", "127.0.0.2");
    let outer = Replay::start([
        Act::answer(302, &[("location", &next_door)], ""),
        Act::answer(302, &[("location", inner.url())], ""),
    ])
    .await
    .unwrap();
    assert_eq!(
        guarded(&["127.0.0.1"])
            .fetch(outer.url())
            .await
            .unwrap_err()
            .code(),
        "PRIVATE_ADDRESS"
    );
    assert!(inner.seen().is_empty());
    let page = guarded(&["127.0.0.1"]).fetch(outer.url()).await.unwrap();
    assert_eq!(
        (page.final_url, inner.seen()[0].header("referer")),
        (Some(format!("{}/", inner.url())), None)
    );
}
