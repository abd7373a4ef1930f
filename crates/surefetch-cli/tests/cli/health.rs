//! Money that buys nothing: what is lost before a run stops, by the sandbox's own bill.

use std::time::Duration;

use surefetch_sandbox::{Breakdown, Step};

use crate::support::*;

const CAP: u64 = 10;
const RUN: &str = "run urls.txt -o out.jsonl";

fn breaking(step: Step, after: u64, lasting: Duration) -> Sandbox {
    sandbox(Config {
        cap: CAP as usize,
        breakdown: Some(Breakdown {
            step,
            after,
            lasting,
        }),
        ..taking(5)
    })
}

#[test]
fn answers_that_are_charged_and_lost_stop_the_run_with_the_rest_pending() {
    std::thread::scope(|scope| {
        for step in [Step::Reset, Step::Drop, Step::Hang] {
            scope.spawn(move || {
                let sandbox = breaking(step, 50, Duration::MAX);
                let user = User::of(sandbox.url()).listing(&urls(2000));
                user.run(&format!("{RUN} --timeout 2s"))
                    .expect(3)
                    .says("single probes")
                    .says("LOSING_MONEY");
                let outcomes = user.outcomes("out.jsonl");
                let lost = sandbox.bill().credits - count(&outcomes, "ok") as u64;
                assert!((20..=CAP + 25).contains(&lost), "{step:?} lost {lost}");
                assert_eq!(
                    count(&outcomes, "pending") as u64,
                    2000 - sandbox.bill().credits
                );

                sandbox.set_breakdown(None);
                user.run(RUN).expect(1);
                assert_eq!(sandbox.bill().credits, 2000);
                assert!(sandbox.bill().paid_twice().is_empty());
            });
        }
    });
}

fn with_a_gone_host() -> (Sandbox, Vec<String>) {
    (
        sandbox(Config {
            cap: CAP as usize,
            gone_hosts: vec!["shop0.example".into()],
            ..taking(2)
        }),
        urls(1500),
    )
}

#[test]
fn a_host_of_charged_404s_is_paused_while_the_others_go_on() {
    let (sandbox, urls) = with_a_gone_host();
    let user = User::of(sandbox.url()).listing(&urls);
    user.run(RUN)
        .expect(4)
        .says("shop0.example is paused")
        .says("--keep-going");
    let outcomes = user.outcomes("out.jsonl");
    let lost = sandbox.bill().credits - 1200;
    assert!((100..=100 + CAP).contains(&lost), "{lost}");
    assert_eq!(
        (count(&outcomes, "ok"), count(&outcomes, "pending") as u64),
        (1200, 300 - lost)
    );

    user.run(&format!("{RUN} --keep-going")).expect(1);
    assert_eq!(sandbox.bill().credits, 1500);
    // Pages that are known to be gone say nothing against their host.
    user.run(&format!("{RUN} --retry-failed all")).expect(1);
    assert_eq!(sandbox.bill().credits, 1800);
}

#[test]
fn an_outage_is_waited_out_with_few_probes_and_fails_no_row() {
    std::thread::scope(|scope| {
        for step in [
            Step::Status(500, None),
            Step::Status(503, None),
            Step::Firewall,
        ] {
            scope.spawn(move || {
                let sandbox = breaking(step, 50, Duration::from_secs(4));
                let user = User::of(sandbox.url()).listing(&urls(500));
                user.run(RUN)
                    .expect(0)
                    .says("seems to be down")
                    .says("works again");
                let bill = sandbox.bill();
                assert_eq!(bill.credits, 500);
                assert!(
                    bill.requests - bill.rejected < 560,
                    "{step:?}: {}",
                    bill.requests
                );
            });
        }
    });
}

#[test]
fn one_dead_site_is_no_outage() {
    let sandbox = sandbox(Config {
        dead_hosts: vec!["shop0.example".into()],
        ..taking(2)
    });
    let user = User::of(sandbox.url()).listing(&urls(500));
    let ran = user
        .run(&format!("{RUN} --retries 0"))
        .expect(1)
        .says("400 ok, 100 failed");
    assert!(!ran.stderr.contains("seems to be down"));
}

#[test]
fn a_price_that_jumps_passes_the_cap_by_one_request_at_the_most() {
    let sandbox = sandbox(Config {
        surge_from: Some(60),
        ..taking(5)
    });
    let user = User::of(sandbox.url()).listing(&urls(1000));
    user.run(&format!("{RUN} --max-spend 140credits")).expect(4);
    assert!(
        sandbox.bill().credits < 140 + 25,
        "{}",
        sandbox.bill().credits
    );
}

#[test]
fn few_open_files_lower_the_limit_and_fail_nothing() {
    let sandbox = sandbox(Config {
        cap: 400,
        ..taking(100)
    });
    let user = User::of(sandbox.url()).listing(&urls(1000));
    let script = format!(
        "ulimit -n 128 && exec {} {RUN}",
        env!("CARGO_BIN_EXE_surefetch")
    );
    user.start_program("sh", ["-c", &script]).wait().expect(0);
    assert_eq!(sandbox.bill().credits, 1000);
}

#[test]
fn a_closed_terminal_keeps_the_pages_in_flight_and_nohup_goes_on() {
    let sandbox = sandbox(taking(200));
    let user = User::of(sandbox.url()).listing(&urls(300));
    let mut run = user.start(RUN);
    until(|| sandbox.bill().in_flight > 5);
    run.signal("HUP");
    run.signal("HUP");
    run.wait().expect(130);
    let bought = sandbox.bill().credits;
    assert_eq!(count(&user.outcomes("out.jsonl"), "ok") as u64, bought);

    let mut run = user.start_program(
        "nohup",
        [env!("CARGO_BIN_EXE_surefetch"), "run", "urls.txt"],
    );
    until(|| sandbox.bill().credits > bought);
    run.signal("HUP");
    run.wait().expect(0);
}

#[test]
fn answers_that_arrive_while_the_process_sleeps_are_kept() {
    let sandbox = sandbox(Config {
        cap: 5,
        ..taking(700)
    });
    let user = User::of(sandbox.url()).listing(&urls(5));
    let mut run = user.start(&format!("{RUN} --timeout 2s"));
    until(|| sandbox.bill().in_flight == 5);
    run.signal("STOP");
    std::thread::sleep(Duration::from_millis(2500));
    run.signal("CONT");
    run.wait().expect(0);
}

#[test]
fn the_gateway_stops_losing_money_too() {
    let sandbox = breaking(Step::Reset, 0, Duration::MAX);
    let user = User::of(sandbox.url());
    let (_server, gateway, _) = user.serve("serve");
    for url in urls(60) {
        assert_eq!(http(|client| client.get(through(&gateway, &url))).0, 424);
    }
    assert!(sandbox.bill().credits <= 25, "{}", sandbox.bill().credits);
}
