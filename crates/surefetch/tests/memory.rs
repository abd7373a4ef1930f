//! Measures the whole process's heap, so it is a test program of its own.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use futures_util::future::join_all;
use futures_util::{StreamExt, stream};
use surefetch::{Account, Call, Client, Observer, Provider};
use surefetch_sandbox::replay::{Act, Replay};

#[global_allocator]
static HEAP: peak_alloc::PeakAlloc = peak_alloc::PeakAlloc;
static HEAP_IN_USE: tokio::sync::Mutex<()> = tokio::sync::Mutex::const_new(());

#[derive(Default)]
struct Waits(AtomicUsize);

impl Observer for Waits {
    fn waiting(&self, _: Duration) {
        self.0.fetch_add(1, Ordering::Relaxed);
    }
}

#[tokio::test]
async fn retried_answers_are_not_kept_while_their_calls_wait() {
    let _alone = HEAP_IN_USE.lock().await;
    let server = Replay::start([Act::answer(
        503,
        &[("retry-after", "30")],
        vec![b'x'; 8 << 20],
    )])
    .await
    .unwrap();
    let client = Client::builder(Account::new(Provider::ZENROWS, "key").base_url(server.url()))
        .concurrency(1)
        .build()
        .unwrap();
    let (waits, request, before) = (
        Arc::new(Waits::default()),
        "https://shop.example/".into(),
        HEAP.current_usage(),
    );
    let mut call = Call::default();
    call.observer = Some(waits.clone());
    let measure = async {
        while waits.0.load(Ordering::Relaxed) < 10 {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
        call.stop.cancel();
        HEAP.current_usage().saturating_sub(before)
    };
    let (_, held) = tokio::join!(
        join_all((0..10).map(|_| client.fetch_with(&request, &call))),
        measure
    );
    assert!(held < 8 << 20, "ten waiting calls hold {held} bytes");
}

#[tokio::test(flavor = "multi_thread")]
async fn large_pages_wait_in_their_sockets_and_none_is_dropped() {
    let _alone = HEAP_IN_USE.lock().await;
    // The server sends one copy to all, so the heap grows by the client's alone.
    let server = Replay::start([Act::answer(
        200,
        &[("concurrency-limit", "200")],
        vec![b'x'; 5 << 20],
    )])
    .await
    .unwrap();
    let client =
        Client::new(Account::new(Provider::ZENROWS, "key").base_url(server.url())).unwrap();
    let urls = (0..150).map(|n| format!("https://shop.example/{n}"));
    HEAP.reset_peak_usage();
    let mut pages = client.fetch_all(stream::iter(urls));
    let mut whole = 0;
    while let Some((_, page)) = pages.next().await {
        whole += usize::from(page.unwrap().body.bytes.len() == 5 << 20);
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
    assert_eq!(whole, 150);
    assert!(HEAP.peak_usage() < 300 << 20, "{}", HEAP.peak_usage());
}
