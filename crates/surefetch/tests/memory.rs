//! Measures the whole process's heap, so it is a test program of its own.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use futures_util::future::join_all;
use surefetch::{Account, Call, Client, Observer, Provider};
use surefetch_sandbox::replay::{Act, Replay};

#[global_allocator]
static HEAP: peak_alloc::PeakAlloc = peak_alloc::PeakAlloc;

#[derive(Default)]
struct Waits(AtomicUsize);

impl Observer for Waits {
    fn waiting(&self, _: Duration) {
        self.0.fetch_add(1, Ordering::Relaxed);
    }
}

#[tokio::test]
async fn retried_answers_are_not_kept_while_their_calls_wait() {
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
        HEAP.current_usage() - before
    };
    let (_, held) = tokio::join!(
        join_all((0..10).map(|_| client.fetch_with(&request, &call))),
        measure
    );
    assert!(held < 8 << 20, "ten waiting calls hold {held} bytes");
}
