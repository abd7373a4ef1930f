//! `fetch_all` at its edges, and calls whose code panics.

use std::panic::AssertUnwindSafe;

use futures_util::{FutureExt, StreamExt, stream};
use tokio::time::timeout;

use super::*;
use crate::code;

fn urls(count: usize) -> impl futures_util::Stream<Item = String> + Send {
    stream::iter((0..count).map(|n| format!("{URL}/{n}")))
}

/// Time is paused, so a wait that nothing can end reaches this limit at once.
async fn without_hanging<T>(work: impl Future<Output = T>) -> T {
    timeout(secs(1e6), work).await.expect("it hangs")
}

#[tokio::test(start_paused = true)]
async fn an_input_that_is_empty_or_closes_late_ends_the_stream() {
    let client = Network::always(page).client(zenrows());
    assert_eq!(without_hanging(client.fetch_all(urls(0)).count()).await, 0);
    let closes_late = stream::once(sleep(secs(60.0))).filter_map(async |()| None);
    assert_eq!(
        without_hanging(client.fetch_all(urls(3).chain(closes_late)).count()).await,
        3
    );
}

#[tokio::test(start_paused = true)]
async fn the_reader_can_fetch_while_the_stream_waits_for_it() {
    let network = Network::taking(1.0, |_, _| page());
    let client = network.client(zenrows().concurrency(4));
    let mut results = client.fetch_all(urls(300));
    without_hanging(async {
        while let Some((_, result)) = results.next().await {
            result.unwrap();
            sleep(secs(30.0)).await;
            assert_eq!(
                client.load()[0].in_flight,
                0,
                "no slot is held while the reader lags"
            );
            client.fetch(URL).await.unwrap();
        }
    })
    .await;
    assert_eq!(network.count(), 600);
}

#[tokio::test(start_paused = true)]
async fn a_retry_does_not_wait_for_the_reader() {
    // The first request fails only after the others have filled the way to the reader.
    let network = Network::new(|nth, _| {
        Box::pin(async move {
            if nth == 0 {
                sleep(secs(10.0)).await;
                return refused();
            }
            sleep(secs(0.01)).await;
            page()
        })
    });
    let client = network.client(zenrows().concurrency(4));
    let mut results = client.fetch_all(urls(300));
    results.next().await.unwrap().1.unwrap();
    sleep(secs(5.0)).await;
    let sent_before_the_failure = network.count();
    sleep(secs(60.0)).await;
    assert_eq!(network.count(), sent_before_the_failure + 1);
}

#[tokio::test(start_paused = true)]
async fn a_panic_of_the_input_comes_after_the_pages_that_were_bought() {
    let client = Network::taking(1.0, |_, _| page()).client(zenrows());
    let mut results =
        client.fetch_all(urls(3).chain(stream::poll_fn(|_| panic!("the input broke"))));
    for _ in 0..3 {
        results.next().await.unwrap().1.unwrap();
    }
    let payload = AssertUnwindSafe(results.next())
        .catch_unwind()
        .await
        .unwrap_err();
    assert_eq!(payload.downcast_ref(), Some(&"the input broke"));
}

#[tokio::test(start_paused = true)]
async fn a_call_that_panics_in_flight_is_unconfirmed_and_the_others_go_on() {
    let client = Network::taking(
        1.0,
        |nth, _| if nth == 1 { panic!("a bug") } else { page() },
    )
    .client(zenrows());
    let results: Vec<_> = without_hanging(client.fetch_all(urls(9)).collect()).await;
    let errors: Vec<_> = results
        .iter()
        .filter_map(|(_, result)| result.as_ref().err())
        .collect();
    assert_eq!((results.len(), errors.len()), (9, 1));
    assert_eq!(
        (
            errors[0].kind(),
            errors[0].code(),
            errors[0].receipt().attempts
        ),
        (ErrorKind::Unconfirmed, code::PANIC, 1)
    );
    assert_eq!(
        (client.spend()[0].unconfirmed, client.load()[0].in_flight),
        (1, 0)
    );
}

#[cfg(feature = "blocking")]
#[test]
fn a_blocking_input_that_waits_holds_nothing_up_and_its_panic_is_seen() {
    let client =
        crate::blocking::Client::wrap(Network::taking(0.01, |_, _| page()).client(zenrows()))
            .unwrap();
    let (sender, urls) = std::sync::mpsc::channel();
    let mut results = client.fetch_all(
        urls.into_iter()
            .map(|url: Option<&str>| url.expect("the input broke")),
    );
    for position in 0..3 {
        // The input gives its next URL only after the last one's page has come.
        sender.send(Some(URL)).unwrap();
        assert_eq!(results.next().unwrap().0, position);
    }
    sender.send(None).unwrap();
    assert!(std::panic::catch_unwind(AssertUnwindSafe(|| results.next())).is_err());
}
