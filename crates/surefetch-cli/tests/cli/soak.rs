//! Kills, outages, lost answers and a spend cap, mixed by a seed. `SUREFETCH_SOAK_SEEDS=100` runs it for longer.

use std::time::Duration;

use surefetch_sandbox::{Breakdown, Step};

use crate::support::*;

const PAGES: u64 = 900;
const ROUNDS: u64 = 8;

#[test]
fn nothing_is_bought_twice_and_the_bill_lies_within_the_books() {
    let seeds = std::env::var("SUREFETCH_SOAK_SEEDS").map_or(2, |seeds| seeds.parse().unwrap());
    for seed in 0..seeds {
        soak(seed);
    }
}

fn soak(seed: u64) {
    let mut random = fastrand::Rng::with_seed(seed);
    let sandbox = sandbox(Config {
        seed,
        cap: 12,
        flaky: 0.03,
        ..taking(8)
    });
    let user = User::of(sandbox.url()).listing(&urls(PAGES as usize));
    let mut cap = 0;
    for round in 0..ROUNDS {
        let before = sandbox.bill();
        cap += random.u64(40..160);
        let faults = [
            Step::Reset,
            Step::Drop,
            Step::Status(503, None),
            Step::Firewall,
            Step::NotFound,
        ];
        sandbox.set_breakdown(Some(Breakdown {
            step: random.choice(faults).unwrap(),
            after: before.requests + random.u64(..60),
            lasting: Duration::from_millis(random.u64(..300)),
        }));
        let mut run = user.start(&format!(
            "run urls.txt --max-spend {cap}credits --retry-max-wait 250ms"
        ));
        if let Some(signal) = random
            .choice([Some("KILL"), Some("KILL"), Some("HUP"), None])
            .unwrap()
        {
            let due = before.requests + random.u64(1..80);
            until(|| sandbox.bill().requests >= due || run.child().try_wait().unwrap().is_some());
            if run.child().try_wait().unwrap().is_none() {
                run.signal(signal);
            }
        }
        run.wait();
        check(&user, &sandbox, cap, &format!("seed {seed}, round {round}"));
    }

    sandbox.set_breakdown(None);
    user.run("run urls.txt -o out.jsonl --retry-max-wait 250ms");
    check(&user, &sandbox, PAGES, &format!("seed {seed}, at the end"));
    assert_eq!(count(&user.outcomes("out.jsonl"), "pending"), 0);
}

fn check(user: &User, sandbox: &Sandbox, cap: u64, when: &str) {
    until(|| sandbox.bill().in_flight == 0);
    let bill = sandbox.bill();
    let report = user.report("urls.txt.surefetch");
    let charged = credits(&report["charged"]);
    let at_most = charged + credits(&report["unconfirmed"]["possible"]);
    assert!(bill.paid_twice().is_empty(), "{when}");
    assert!(
        (charged..=at_most).contains(&bill.credits),
        "{when}: {} is not in {charged}..={at_most}",
        bill.credits
    );
    assert!(bill.credits <= cap, "{when}");
}
